"""The worker that the rule `tune` starts: `python -m kernelsweep.tuning BATCH CORES`, in the project folder."""

import sys
import time
from dataclasses import replace
from pathlib import Path

from kernelsweep.errors import plain_exit
from kernelsweep.runner.fork_servers import start_ahead
from kernelsweep.runner.worker_start import start_worker
from kernelsweep.store import layout
from kernelsweep.store.durations import note_duration
from kernelsweep.store.progress import progress_of
from kernelsweep.tuning.search_loop import SearchLoop


def main(batch: str, cores: int) -> None:
    root, started = Path.cwd(), time.monotonic() - time.process_time()
    job, _ = start_worker(root, batch)
    if job.is_remote:
        # On the sweep's own host, the sweep has started them.
        start_ahead(root, [here := replace(job, is_remote=False)])
        job.shared_servers = here.shared_servers
    SearchLoop(root, job, cores).run()
    (root / layout.done_file(batch)).touch()
    note_duration(root, job, time.monotonic() - started, progress_of(root, batch, job.size).measured)


if __name__ == "__main__":
    with plain_exit():
        main(sys.argv[1], int(sys.argv[2]))
