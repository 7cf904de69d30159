"""A forked process's end, as its client sees it."""

import os
import sys

import psutil

from kernelsweep.host.forked_process import ForkedProcess, count_forked, wait_for_exits
from kernelsweep.runner.fork_servers import ServerSettings, shared_servers

SLOW_TO_EXIT = """
import os
print(os.getpid(), flush=True)
os.write(int(os.environ["KERNELSWEEP_TURN"]), b"done")
open("fifo").read()
"""


def test_the_output_of_a_process_that_is_done_is_read_before_it_has_exited(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with shared_servers() as servers:
        server = servers.server_for(ServerSettings((sys.executable,), (), (), (), str(tmp_path), ""), is_observed=False)
        with ForkedProcess(server, ["-c", SLOW_TO_EXIT], str(tmp_path), {}, tmp_path, takes_turns=True) as process:
            process.wait(60)
            finished = process.finished()
        assert (finished.crash, psutil.pid_exists(int(finished.stdout)), count_forked(0)) == (None, True, 1)
        (tmp_path / "fifo").write_text("")
        wait_for_exits()
        assert (psutil.pid_exists(int(finished.stdout)), count_forked(0)) == (False, 0)
