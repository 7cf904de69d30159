"""`kernelsweep gate`. It plans the sweep anew, so that results from before an edit cannot pass for today's."""

import json
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.analysis.cell_results import join_results
from kernelsweep.analysis.gate import Judgement, judge_sweep
from kernelsweep.analysis.parts import Results
from kernelsweep.plan.sweep import config_of_last_run, plan_sweep


def run_gate(root: Path, config_files: Sequence[Path]) -> Judgement:
    sweep = plan_sweep(root, *((config_files, {}) if config_files else config_of_last_run(root)))
    stored = [batch for batch in sweep.batches if batch not in sweep.jobs]
    cells = join_results(json.loads(sweep.manifest)["cells"], Results.from_raw_files(root, stored))
    due = {pair.key for job in sweep.jobs.values() for contest in job.contests for pair in contest.comparisons}
    due |= {run.key for job in sweep.jobs.values() if job.stage == "check" for run in job.runs}
    judgement = judge_sweep(cells, due)
    if sweep.jobs and all(batch.startswith("build/") for batch in stored):
        judgement.failures.append("not measured: no cell has been run. Run the sweep, and see why it skips any")
    return judgement
