"""`kernelsweep gate` fails if a cell went wrong or a gated experiment got slower.

It plans the sweep again, so that results from before an edit cannot pass as current.
"""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from kernelsweep.errors import KernelsweepError
from kernelsweep.plan.sweep import last_request, plan_sweep
from kernelsweep.results.cell_results import join_results
from kernelsweep.results.failure_scripts import Selections
from kernelsweep.results.gate import UNMEASURED, GateResult, judge_sweep, ungated_comparisons
from kernelsweep.results.gate_comment import error_comment, gate_comment
from kernelsweep.results.latest_results import Results
from kernelsweep.results.verdict_columns import add_verdicts
from kernelsweep.runner.hooks import unrestored_hosts
from kernelsweep.store.output_freshness import load_verdict_cache
from kernelsweep.store.plan_file import read_plan


def run_gate(root: Path, config_files: Sequence[Path], markdown: Path | None = None) -> GateResult:
    """Judges the sweep. With `markdown`, also writes the outcome to that file, whatever it is."""
    try:
        sweep = plan_sweep(root, last_request(root, config_files))
    except KernelsweepError as error:
        if markdown:
            _write(markdown, error_comment(str(error)))
        raise
    entries, outdated, _ = read_plan(sweep.manifest)
    cells = join_results(entries, Results(root, sweep.stored, outdated=outdated))
    add_verdicts(cells, load_verdict_cache(root))
    works = (work for plan in sweep.cells for work in (plan.runs.get("check"), *plan.baselines) if work)
    due = {work.key for work in works if work.key and work.key in sweep.reasons}
    judgement = judge_sweep(cells, due)
    for search in sweep.searches:
        problem, compare = search.problem, sweep.config.experiments[search.problem.experiment].compare
        if compare and compare.gate:
            judgement.verdicts.setdefault(problem.experiment, Counter())
            name = f"{problem.experiment}: {problem.name}"
            if search.winner is None:
                judgement.failures.append(f"{UNMEASURED}{name} has no winner. Run the sweep, and see why")
            elif search.winner in problem.baselines:
                judgement.notes.append(f"{name}: the winner is the baseline.")
    judgement.warnings += unrestored_hosts(root)
    if sweep.jobs and all(batch.startswith("build/") for batch in sweep.stored):
        judgement.failures.append(f"{UNMEASURED}no cell has been run. Run the sweep, and see why it skips any")
    selections = Selections(cells, config_files)
    judgement.reproduce = selections.command(judgement.faults[0].cell) if judgement.faults else None
    if markdown:
        _write(markdown, gate_comment(judgement, [*ungated_comparisons(cells, due)], cells, selections))
    return judgement


def _write(path: Path, comment: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(comment.encode())
