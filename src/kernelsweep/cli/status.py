"""`kernelsweep status` prints the counts of cells, what would run next and why, the failures, and the files in keys.

It plans the sweep again and changes no result, so it may run beside a sweep.
"""

import json
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from kernelsweep.config.load import DEFAULT_CONFIG
from kernelsweep.grouping import grouped
from kernelsweep.model.builds_and_runs import Build, Files, Run
from kernelsweep.model.stage_registry import FAULTS, STAGES
from kernelsweep.model.timer_registry import source_stage
from kernelsweep.plan.cell import Selection
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.config_warnings import config_warnings
from kernelsweep.plan.deps.frozen_harness_digests import is_harness_file
from kernelsweep.plan.rerun_decisions import NOT_STORED
from kernelsweep.plan.sweep import Sweep, last_request, plan_sweep, require_a_match
from kernelsweep.present.progress import format_count, progress_line
from kernelsweep.python_gc import gc_paused
from kernelsweep.results.cell_results import CellResults, join_results, log_path, write_logs
from kernelsweep.results.failure_scripts import Selections
from kernelsweep.results.latest_results import Results
from kernelsweep.runner.hooks import unrestored_hosts
from kernelsweep.store import layout
from kernelsweep.store.file_reads import ReadLists, Reads, unobserved_warnings
from kernelsweep.store.plan_file import planned_cells, read_plan
from kernelsweep.store.progress import is_running, read_progress

_STATUSES = ("ok", "unchecked", "wrong", "failed", "timeout", "unsupported", "skipped", "due")
_MAX_NAMES = 4
_MAX_FILES = 8

_Cells = dict[CellPlan, CellResults]
_Due = dict[tuple[str, str], list[CellPlan]]


class _StageStatus(NamedTuple):
    plan: CellPlan
    stage: str
    status: str
    reason: str | None


@gc_paused()
def run_status(root: Path, config_files: Sequence[Path], selection: Selection, all_files: bool) -> str:
    """Returns the text to print."""
    sweep = plan_sweep(root, last_request(root, config_files))
    require_a_match(sweep.cells, selection, sweep.searches)
    entries, outdated, _ = read_plan(sweep.manifest)
    joined = join_results(entries, Results(root, sweep.stored, outdated=outdated))
    cells = {plan: cell for plan, cell in zip(sweep.cells, joined, strict=True) if plan.cell.is_in(selection)}
    due, jobs = due_cells(sweep, [*cells], root), read_progress(root) if is_running(root) else []
    statuses = [*_statuses(cells, due)]
    reads = reads_by_kernel(sweep, [*cells], root)
    unobserved = {name: why for lists in reads.values() for each in lists for name, why in each.unobserved.items()}
    seen = {kernel: sorted({name for each in lists for name in each.files}) for kernel, lists in reads.items()}
    seen = {kernel: names for kernel, names in seen.items() if names}
    title = f"{format_count(len(cells), 'cell')} in {' and '.join(sweep.request.config_files) or DEFAULT_CONFIG}"
    warnings = config_warnings(sweep.config, sweep.cells)
    to_do = [*_due_lines(due), *_search_lines(sweep)]
    sections = [
        [f"A sweep is running: {progress_line(jobs, time.time())}"] if jobs else [],
        [f"Warning: {warning}" for warning in (*unrestored_hosts(root), *unobserved_warnings(unobserved), *warnings)],
        [title + ", for a cluster" * sweep.request.on_a_cluster, *_count_table(statuses)],
        ["Still to run:" if jobs else "A run would do:", *to_do] if to_do else ["Nothing is due."],
        [*_skipped_lines(statuses)],
        [*_failure_lines(cells, root, Selections(joined, config_files))],
        ["Files in the keys, besides datasets:", *_file_lines(files_by_kernel([*cells], root), all_files)],
        ["Other files that were read:", *_file_lines(seen, all_files)] if seen else [],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def due_cells(sweep: Sweep, plans: Sequence[CellPlan], root: Path) -> dict[tuple[str, str], list[CellPlan]]:
    """The cells that a run would build or measure, by stage and reason."""
    last_run, due = _LastRun(root), defaultdict(list)
    for plan in plans:
        reasons: dict[str, str] = {}
        for stage, work in _work_of(plan):
            if reason := sweep.reasons.get(work.key):
                reasons[stage] = last_run.why_not_stored(plan, stage, work) if reason == NOT_STORED else reason
        for versus in plan.comparisons:
            if reason := sweep.reasons.get(versus.key or ""):
                reasons.setdefault("timing", reason)
        for stage_and_reason in reasons.items():
            due[stage_and_reason].append(plan)
    return dict(sorted(due.items(), key=lambda item: [*STAGES].index(item[0][0])))


def files_by_kernel(plans: Sequence[CellPlan], root: Path) -> dict[str, list[str]]:
    """The files that each kernel's keys cover, without the datasets."""
    covered = defaultdict[str, set[Files]](set)
    for plan in plans:
        covered[plan.cell.kernel].update(user.files for user in (plan.build, *plan.runs.values()) if user)
    return {
        kernel: sorted(
            {_display_path(path, root) for files in distinct for path in _keyed_paths(files)}, key=_project_files_first
        )
        for kernel, distinct in covered.items()
    }


def reads_by_kernel(sweep: Sweep, plans: Sequence[CellPlan], root: Path) -> dict[str, list[Reads]]:
    """The lists of files that were read for each kernel's current results."""
    names, lists = defaultdict[str, set[str]](set), ReadLists(root)
    for plan in plans:
        for record in filter(None, (sweep.index.record(work.key) for _, work in _work_of(plan))):
            names[plan.cell.kernel].update(record.reads)
    return {kernel: [*filter(None, map(lists.get, sorted(own)))] for kernel, own in names.items()}


class _LastRun:
    """The last run's plan and file digests, which explain why a result is not stored."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._entries: dict[str, dict[str, Any]] = {}
        self._digests: dict[str, str] = {}
        self._edited = cache(self._edited_among)
        with suppress(OSError, ValueError, KeyError):
            self._digests = json.loads((root / layout.COVERED_FILES).read_bytes())
            entries = planned_cells((root / layout.PLAN_FILE).read_bytes())
            self._entries = {json.dumps(entry["columns"], sort_keys=True): entry for entry in entries}

    def why_not_stored(self, plan: CellPlan, stage: str, work: Build | Run) -> str:
        if (entry := self._entries.get(json.dumps(plan.cell.columns(), sort_keys=True))) is None:
            return "new"
        keys = (entry["build"], entry["generator"]) if stage == "build" else (entry["runs"].get(stage),)
        if work.key in keys or not any(keys):
            return "not yet measured" if stage != "build" else "not yet built"
        if edited := sorted({name for files in work.inputs for name in self._edited(files)}):
            return f"{_abbreviated(edited)} changed"
        return "a command, a setting or the list of files changed"

    def _edited_among(self, files: Files) -> list[str]:
        known = ((path, self._digests.get(os.path.relpath(path, self._root))) for path in _keyed_paths(files))
        return [_display_path(path, self._root) for path, digest in known if digest != files.digests[path]]


def _keyed_paths(files: Files) -> Iterator[str]:
    return (path for path in files.digests if not is_harness_file(path))


def _work_of(plan: CellPlan) -> Iterator[tuple[str, Build | Run]]:
    yield from (("build", build) for build in (plan.generator, plan.build) if build)
    yield from plan.runs.items()


def _display_path(path: str, root: Path) -> str:
    return os.path.relpath(path, root) if Path(path).is_relative_to(root) else path


def _project_files_first(name: str) -> tuple[bool, str]:
    return os.path.isabs(name), name


def _statuses(cells: _Cells, due: _Due) -> Iterator[_StageStatus]:
    is_due = {(stage, plan) for (stage, _), plans in due.items() for plan in plans}
    for plan, cell in cells.items():
        for stage, result in cell.stages.items():
            source = source_stage(stage, plan.timer)
            status = "due" if result.status == "skipped" and (source, plan) in is_due else result.status
            yield _StageStatus(plan, stage, status, result.reason)


def _count_table(stages: Sequence[_StageStatus]) -> list[str]:
    counts = Counter((each.stage, each.status) for each in stages)
    statuses = [status for status in _STATUSES if any(counts[stage, status] for stage in STAGES)]
    rows = [
        [stage, *(f"{counts[stage, status]:,}" if counts[stage, status] else "-" for status in statuses)]
        for stage in STAGES
        if any(counts[stage, status] for status in statuses)
    ]
    return [f"  {stage:8}" + "".join(f"{each:>12}" for each in rest) for stage, *rest in [["stage", *statuses], *rows]]


def _due_lines(due: _Due) -> Iterator[str]:
    for (stage, reason), plans in due.items():
        yield f"  {stage}, {format_count(len(plans), 'cell')}: {reason}\n    {_describe_cells(plans)}"


def _search_lines(sweep: Sweep) -> Iterator[str]:
    """A line for each experiment whose searches have cells or finalists still to choose."""
    unfinished = (search for search in sweep.searches if search.next_key and search.can_measure)
    for experiment, own in grouped(unfinished, lambda search: search.problem.experiment).items():
        unchosen = sum(search.problem.budget - len(search.tried) for search in own)
        steps = [f"{format_count(unchosen, 'cell')} to choose"] * bool(unchosen) + ["the final round"]
        yield f"  tune, {format_count(len(own), 'problem')} of {experiment}: {', then '.join(steps)}"


def _skipped_lines(stages: Sequence[_StageStatus]) -> Iterator[str]:
    by_reason = defaultdict(set)
    for each in stages:
        if each.status == "skipped":
            by_reason[each.reason].add(each.plan)
    yield from ["Skipped:"] if by_reason else []
    yield from (f"  {format_count(len(plans), 'cell')}: {reason}" for reason, plans in by_reason.items())


def _failure_lines(cells: _Cells, root: Path, selections: Selections) -> Iterator[str]:
    """Lists each failure with its log, once for the cells that share a build or check, and then their commands."""
    faults = defaultdict(list)
    for plan, cell in cells.items():
        if fault := cell.first_stage_with(FAULTS):
            faults[fault[1].status, f"{fault[0]}: {fault[1].reason}", log_path(*fault)].append(plan)
    # A sweep that was stopped has not written its logs.
    write_logs(root, (cells[plans[0]] for plans in faults.values()))
    yield from [f"Went wrong ({len(faults)}):"] if faults else []
    for (status, reason, log), plans in faults.items():
        yield f"  {status}: {_describe_cells(plans)}\n    {reason}\n    {log}"
    yield from ["\nThese print a script that runs each again:"] if faults else []
    yield from (f"  {selections.command(cells[plans[0]])}" for plans in faults.values())


def _file_lines(by_kernel: Mapping[str, list[str]], all_files: bool) -> Iterator[str]:
    for kernel, files in by_kernel.items():
        if all_files:
            yield "\n    ".join([f"  {kernel}:", *files])
        else:
            hint = ". --files lists all" * (len(files) > _MAX_FILES)
            yield f"  {kernel}: {_abbreviated(files, _MAX_FILES) or 'none'}{hint}"


def _abbreviated(names: Sequence[str], limit: int = _MAX_NAMES) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


def _describe_cells(plans: Sequence[CellPlan]) -> str:
    cell = plans[0].cell
    return f"{cell.experiment}: {cell}" + f" and {len(plans) - 1:,} more" * (len(plans) > 1)
