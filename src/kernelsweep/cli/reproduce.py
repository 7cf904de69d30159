"""`kernelsweep reproduce` prints a shell script that runs one stage of one cell.

It plans the sweep again and changes no result, so the script is for the project as and where it is now.
"""

import shlex
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from kernelsweep.backends.instrument import InstrumentFactory
from kernelsweep.backends.nvidia.cupti.instruments import Tracer
from kernelsweep.backends.nvidia.devices import Device, devices_for
from kernelsweep.errors import KernelsweepError, suggestion
from kernelsweep.host.failure_reasons import MachineFault
from kernelsweep.model.builds_and_runs import Build, Run
from kernelsweep.model.timer_registry import source_stage
from kernelsweep.plan.cell import Selection
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.sweep import Sweep, last_request, plan_sweep, require_a_match
from kernelsweep.python_gc import gc_paused
from kernelsweep.results.cell_results import PROBLEM_STATUSES, CellResults, join_results
from kernelsweep.results.failure_scripts import Selections, with_heading
from kernelsweep.results.latest_results import Results
from kernelsweep.results.summary_rows import cases_of
from kernelsweep.runner.job_workspace import Workspace
from kernelsweep.runner.reproduce_scripts import build_script, run_script, temporary_folder_of
from kernelsweep.stages.check import make_checker
from kernelsweep.stages.profile import make_profiler
from kernelsweep.stages.timers import make_timer
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.jobs import Job
from kernelsweep.store.plan_file import read_plan
from kernelsweep.store.records import RawFile, Record

_MAX_CANDIDATES = 10
_INSTRUMENTS: dict[str, Callable[[Workspace], InstrumentFactory]] = {
    "check": lambda workspace: partial(make_checker, workspace),
    "timing": lambda workspace: partial(make_timer, workspace),
    "profile": make_profiler,
    "trace": lambda workspace: partial(Tracer, workspace),
}


@gc_paused()
def run_reproduce(root: Path, config_files: Sequence[Path], selection: Selection, stage: str | None) -> str:
    """Returns the script. Without a stage, it is of the one that went wrong, or else of the timing."""
    sweep = plan_sweep(root, last_request(root, config_files))
    entries, outdated, _ = read_plan(sweep.manifest)
    cells = dict(zip(sweep.cells, join_results(entries, Results(root, sweep.stored, outdated=outdated)), strict=True))
    plan = _only_match(sweep, cells, selection)
    cell, works = cells[plan], _work_by_stage(plan, cells[plan])
    if not works:
        raise KernelsweepError(f"Nothing runs for [{plan.cell}]: {_why_nothing_runs(plan)}.")
    problem = cell.first_stage_with(PROBLEM_STATUSES)
    stage = stage or (problem[0] if problem else "timing" if "timing" in works else [*works][-1])
    if stage not in works:
        why = f": {plan.unavailable[stage]}" if stage in plan.unavailable else ""
        raise KernelsweepError(f"[{plan.cell}] has no stage {stage}{why}. Choose from {', '.join(works)}.")
    result = cell.stages.get(stage)
    try:
        commands = _commands(root, sweep, plan, works[stage])
    except MachineFault as fault:
        # It may have gone wrong on another machine, whose script is still of use there.
        if not (result and result.script):
            raise KernelsweepError(f"This machine cannot run the {stage} of [{plan.cell}]: {fault}.") from None
        commands = result.script
    return with_heading(commands, cell, stage, result)


def _only_match(sweep: Sweep, cells: Mapping[CellPlan, CellResults], selection: Selection) -> CellPlan:
    """The one cell that the selection names. Otherwise raises an error that lists the candidates."""
    selections, axes = Selections([*cells.values()]), dict(selection)

    def error(problem: str, candidates: Sequence[CellPlan]) -> KernelsweepError:
        more = [f"and {len(candidates) - _MAX_CANDIDATES:,} more"] * (len(candidates) > _MAX_CANDIDATES)
        listed = [selections.words(cells[plan]) for plan in candidates[:_MAX_CANDIDATES]]
        return KernelsweepError("\n  ".join([problem, *listed, *more]))

    cases = [] if any("case" in plan.cell.variables for plan in cells) else [*map(str, axes.pop("case", ()))]
    try:
        require_a_match(sweep.cells, axes, sweep.searches)
    except KernelsweepError as mismatch:
        closest = sorted(cells, key=lambda plan: sum(not plan.cell.is_in({name: axes[name]}) for name in axes))
        raise error(f"{mismatch} The closest cells are:", closest) from None
    matches = [plan for plan in cells if plan.cell.is_in(axes)]
    if cases:
        # A cell's cases share one process. One without a time may have any case.
        known = {plan: {*cases_of(cells[plan])} if cells[plan].measured("timing") else {*cases} for plan in matches}
        if not (matches := [plan for plan in matches if known[plan] & {*cases}]):
            hint = suggestion(cases[0], set[str]().union(*known.values()) - {""})
            raise error(f"No matching cell reports {shlex.quote(f'case={cases[0]}')}. {hint} These match:", [*known])
    # A cell that lacks an axis cannot be told from those that have it in any other way.
    named_in_full = [plan for plan in matches if selections.of(cells[plan]).keys() <= axes.keys()]
    if len(chosen := named_in_full or matches) > 1:
        raise error(f"{len(matches):,} cells match. Choose one:", matches)
    return chosen[0]


def _work_by_stage(plan: CellPlan, cell: CellResults) -> dict[str, Build | Run]:
    """What each stage runs. The build stage runs the dataset's generator if that failed, or if there is no build."""
    built, generator = cell.stages.get("build"), plan.generator
    build = generator if generator and (not plan.build or (built and built.key == generator.key)) else plan.build
    runs = {stage: plan.runs.get(source_stage(stage, plan.timer)) for stage in (*plan.runs, "timing")}
    return {stage: work for stage, work in {"build": build, **runs}.items() if work}


def _why_nothing_runs(plan: CellPlan) -> str:
    return next(iter(plan.unavailable.values()), "it has no build, and no stage that runs the kernel")


def _commands(root: Path, sweep: Sweep, plan: CellPlan, work: Build | Run) -> str:
    record = _record_of(root, sweep, work.key)
    if isinstance(work, Run) and (reason := plan.unavailable.get(work.stage)):
        raise MachineFault(reason)
    devices = _devices(work, record, sweep.request.on_a_cluster) if isinstance(work, Run) else []
    with tempfile.TemporaryDirectory() as temporary:
        workspace = _ScriptWorkspace(root, sweep, devices, Path(temporary))
        if isinstance(work, Build):
            return build_script(workspace, work, record)
        if work.stage not in _INSTRUMENTS:
            raise KernelsweepError(f"There is no script for the stage {work.stage}. Choose another with --stage.")
        return run_script(workspace, work, _INSTRUMENTS[work.stage](workspace), record)


def _record_of(root: Path, sweep: Sweep, key: str) -> Record | None:
    if not (header := sweep.index.record(key)):
        return None
    file = RawFile.of(root, header.batch)
    records = (file.decode(line) for line in file.lines() if key.encode() in line)
    return next((each for each in records if (each.key, each.created_ns) == (key, header.created_ns)), None)


def _devices(run: Run, record: Record | None, on_a_cluster: bool) -> list[Device]:
    """The GPUs to run on, beginning with those that it last ran on."""
    origin = record.origin if record else {}
    used = origin.get("gpu_uuid", "").split(",")
    if on_a_cluster and "gpu_uuid" in origin:
        return [Device(uuid, origin["gpu_name"], origin["gpu_arch"], origin["driver"]) for uuid in used]
    present = devices_for(run.gpu) if run.gpu else []
    return sorted(present, key=lambda device: used.index(device.uuid) if device.uuid in used else len(used))


class _ScriptWorkspace(Workspace):
    """A workspace that stores nothing, and leaves it to the script to build what is missing or out of date."""

    def __init__(self, root: Path, sweep: Sweep, devices: list[Device], temporary: Path) -> None:
        self._due = sweep.reasons
        super().__init__(root, Job("reproduce/script", is_remote=sweep.request.on_a_cluster), devices, temporary)

    def _open_records(self) -> None:
        pass

    def _folder_of(self, build: Build) -> BuildFolder:
        stored = super()._folder_of(build)
        return stored if build.key not in self._due and stored.is_intact() else temporary_folder_of(build)
