"""Joins each planned cell with its stored results, and writes the logs of the cells that went wrong.

A time is hidden if a failed build or check makes it unreliable.
"""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernelsweep.invalidation.compare_tool_and_driver_versions import any_differs
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.model.stage_registry import FAULTS, RUN_STAGES, STAGES
from kernelsweep.model.timer_registry import TIMERS, Timer, source_stage
from kernelsweep.results.latest_results import Result, Results
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically
from kernelsweep.store.output_freshness import Answer

PROBLEM_STATUSES = (*FAULTS, "unsupported")
NOT_MEASURED = "not measured"

# How much of a log the summary's `log_end` column keeps.
_LAST_LINES, _LAST_CHARACTERS = 20, 2000


@dataclass(eq=False, slots=True)
class CellResults:
    """One planned cell with its result in each stage, and its comparisons with its baselines."""

    # The cell's entry in the plan file.
    entry: dict[str, Any]
    stages: dict[str, Result]
    # For each baseline, in order, the comparison that may be shown, or None.
    comparisons: list[Result | None] = field(default_factory=list)
    # The speedups and verdicts of each of those comparisons.
    verdicts: list[Answer] = field(default_factory=list)
    # Under a timer that has no blocks, each baseline's own result instead.
    unpaired_baselines: list[Result | None] = field(default_factory=list)
    # The rows of the trace's time by category.
    categories: list[dict[str, Any]] = field(default_factory=list)
    mixed_machines: str | None = None
    # For a finalist of a search, its comparison with the winner.
    final: Result | None = None
    _valid: dict[str, Result] = field(init=False)

    def __post_init__(self) -> None:
        is_wrong = any(result.status == "wrong" for result in self.stages.values())
        self._valid = {} if is_wrong else {stage: r for stage, r in self.stages.items() if r.status == "ok"}

    def first_stage_with(self, statuses: tuple[str, ...], among: Container[str] = STAGES) -> tuple[str, Result] | None:
        return next(((stage, r) for stage, r in self.stages.items() if r.status in statuses and stage in among), None)

    def measured(self, stage: str) -> Result | None:
        """The stage's result if it is ok, or None. A kernel that gave a wrong answer in any stage has none."""
        return self._valid.get(stage)


def join_results(entries: list[dict[str, Any]], results: Results) -> list[CellResults]:
    """Looks up the results and the comparisons of each entry of the plan file."""
    cells = [CellResults(entry, _stages(entry, results)) for entry in entries]
    for cell in cells:
        if trial := cell.entry["trial"]:
            cell.final = results.newest.get(trial.final)
        for versus in cell.entry["baselines"]:
            own, comparison = cell.measured("timing"), results.newest.get(versus["key"])
            baseline = cells[versus["row"]].measured("timing")
            # The cell may since have been timed alone, under another compiler or driver.
            is_usable = (
                own and baseline and comparison and not any_differs(comparison.provenance.tools, own.provenance.tools)
            )
            cell.comparisons.append(comparison if is_usable else None)
            is_unpaired = own and baseline and _compares_without_blocks(TIMERS[cell.entry["timer"]], own, baseline)
            cell.unpaired_baselines.append(baseline if is_unpaired else None)
    return cells


def is_ruled_out(status: str, build_status: str | None, is_tuned: bool) -> bool:
    """Whether a cell is a configuration that cannot work. There may be hundreds, so they are counted and not listed."""
    return status == "unsupported" and (is_tuned or build_status == "unsupported")


def is_kernel_missing(entry: dict[str, Any]) -> bool:
    """Whether the kernel is newer than the cell's revision."""
    return "sources" in entry["unavailable"]


def _compares_without_blocks(timer: Timer, own: Result, baseline: Result) -> bool:
    """Whether the timer has no blocks, and both results have the same versions. They may come from two machines."""
    mine, theirs = own.provenance.tools, baseline.provenance.tools
    return not timer.gives_verdicts and all(mine.get(name) == theirs.get(name) for name in timer.tools)


def _stages(entry: dict[str, Any], results: Results) -> dict[str, Result]:
    stages: dict[str, Result] = {}
    if build := _build_result(entry, results):
        stages["build"] = build
    blocker = "build" if build and build.status in PROBLEM_STATUSES else None
    for stage in filter(entry["stages"].__contains__, RUN_STAGES):
        source = source_stage(stage, entry["timer"])
        key = entry["runs"].get(source)
        if stage == "check" and key is None and not is_kernel_missing(entry):
            stages[stage] = Result("unchecked")
        elif blocker:
            stages[stage] = Result("skipped", _why_blocked(blocker, stages[blocker]))
        elif stored := results.newest.get(key):
            stages[stage] = stored
        else:
            notices = (results.notices.get(k) for k in (key, entry["build"], entry["generator"]))
            earlier = stages["check"].reason if "check" in stages else None
            reason = entry["unavailable"].get(source) or next(filter(None, notices), earlier or NOT_MEASURED)
            stages[stage] = Result("skipped", reason)
        if stage == "check" and stages[stage].status in PROBLEM_STATUSES:
            blocker = "check"
        if source != stage and (result := stages[stage]).status == "ok":
            timing = {"times": {"": result.metrics[TIMERS[entry["timer"]].metric]}, "cache": None}
            timing |= {name: result.metrics[name] for name in ("calls", "checked_calls")}
            stages[stage] = replace(result, metrics=timing | {measure.columns.value: None for measure in SECONDARY})
    return stages


def _why_blocked(stage: str, result: Result) -> str:
    return f"the {stage} is unsupported" if result.status == "unsupported" else f"the {stage} went wrong"


def _build_result(entry: dict[str, Any], results: Results) -> Result | None:
    def stored(key: str) -> Result | None:
        from_elsewhere = None if entry["can_measure"] else results.newest_good_build.get(key)
        return from_elsewhere or results.newest.get(key)

    if entry["generator"] and (generated := stored(entry["generator"])) and generated.status != "ok":
        reason = f"generating the dataset: {generated.reason}"
        return Result(generated.status, reason, generated.key, log=generated.log, script=generated.script)
    if entry["build"] is None:
        return None
    why_not = entry["unavailable"].get("build") or results.notices.get(entry["build"])
    # A search builds only what it can time.
    no_timing = entry["unavailable"].get("timing") if entry["trial"] else None
    return stored(entry["build"]) or Result("skipped", why_not or no_timing or "not built")


def log_end(result: Result) -> str | None:
    return "\n".join(result.log.rstrip()[-_LAST_CHARACTERS:].split("\n")[-_LAST_LINES:]) if result.log else None


def log_path(stage: str, result: Result) -> str:
    return f"{layout.CELL_LOGS}/{stage}-{result.key[:16]}.log"


def write_logs(root: Path, cells: Iterable[CellResults]) -> None:
    """Writes a log for each stored result that is not ok.

    The logs come from the records, so a failure on another machine has one here too.
    """
    logs = {
        log_path(stage, result): result
        for cell in cells
        for stage, result in cell.stages.items()
        if result.key and result.status != "ok"
    }
    for path, result in logs.items():
        script = f"--- to run it again\n{result.script}" if result.script else ""
        parts = f"{result.status}: {result.reason}", (result.log or "").rstrip("\n"), script
        write_atomically(root / path, "".join(f"{part}\n" for part in parts if part).encode())
