"""Decides what is due: missing from the store, failed, out of date, or asked for again."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.plan import machine
from kernelsweep.plan.cell_plans import CellPlan, Versus
from kernelsweep.plan.matrix import Cell, Selection
from kernelsweep.stats.sequential import is_settled
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.index import Index
from kernelsweep.store.layout import RUN_STAGES
from kernelsweep.store.records import Record, any_differs, baselines_versions
from kernelsweep.store.work import Build, Comparison, Run
from kernelsweep.tools.versions import versions_of


@dataclass(frozen=True)
class Forced:
    stages: frozenset[str] = frozenset()
    cells: Selection = field(default_factory=dict)

    def covers(self, stage: str, cell: Cell) -> bool:
        times_it = stage == "profile" and cell.settings.timing.timer == "ncu" and "timing" in self.stages
        return (stage in self.stages or times_it) and cell.is_in(self.cells)


class Backlog:
    def __init__(self, plans: list[CellPlan], index: Index, forced: Forced, root: Path) -> None:
        self._index = index
        self._forced = forced
        self._root = root
        self.builds: dict[str, Build] = {}
        self.runs: dict[str, dict[str, Run]] = {stage: {} for stage in RUN_STAGES}
        self.comparisons: dict[str, Comparison] = {}
        self.gates: dict[str, set[str]] = {}
        self._ungated: set[str] = set()
        self._timeable: set[CellPlan] = set()

        # Each step needs the whole of the one before, since cells share builds, checks and baselines.
        for plan in plans:
            self._add_builds(plan)
        buildable = [plan for plan in plans if not self._build_stays_bad(plan)]
        for plan in buildable:
            self._add_if_due(plan, "check")
        for plan in buildable:
            self._add_measurements(plan)
        for plan in (plan for plan in plans if plan in self._timeable):
            for versus in plan.baselines:
                self._add_comparison(plan, versus)
        for key in self._ungated:
            self.gates.pop(key, None)
        needed = {build.key: build for run in self.due_runs() for build in run.builds}
        needed |= {build.generator.key: build.generator for build in self.builds.values() if build.generator}
        for build in needed.values():
            self.need_built(build)

    def due_runs(self) -> Iterable[Run]:
        for runs in self.runs.values():
            yield from runs.values()
        for comparison in self.comparisons.values():
            yield from (comparison.cell, comparison.baseline)

    def need_built(self, build: Build) -> None:
        built_with = BuildFolder(self._root, build.key).built_with()
        if built_with is None or any_differs(built_with, versions_of(build.tools)):
            self.builds.setdefault(build.key, build)

    def _add_builds(self, plan: CellPlan) -> None:
        builds = [plan.generator if plan.can_measure else None, None if "build" in plan.unavailable else plan.build]
        for build in filter(None, builds):
            # A good build from the GPU's machine stands, whatever this machine's compiler would say.
            is_settled_elsewhere = not plan.can_measure and build.key in self._index.newest_good_build
            is_due = _is_due(self._index.record(build.key), build.timeout, versions_of(build.tools))
            if (is_due and not is_settled_elsewhere) or self._forced.covers("build", plan.cell):
                known = self.builds.get(build.key, build)
                self.builds[build.key] = max(known, build, key=lambda each: each.timeout)

    def _build_stays_bad(self, plan: CellPlan) -> bool:
        return any(self._stays_bad(build.key, self.builds) for build in (plan.generator, plan.build) if build)

    def _stays_bad(self, key: str, due: Mapping[str, object]) -> bool:
        record = self._index.record(key)
        return key not in due and (record is None or record.status != "ok")

    def _add_if_due(self, plan: CellPlan, stage: str) -> None:
        run = plan.runs.get(stage)
        if run is None or stage in plan.unavailable:
            return
        record = self._index.record(run.key)
        if self._forced.covers(stage, plan.cell) or _is_due(record, run.timeout, machine.current_versions(run)):
            known = self.runs[stage].get(run.key, run)
            self.runs[stage][run.key] = max(known, run, key=lambda each: each.timeout)

    def _add_measurements(self, plan: CellPlan) -> None:
        check = plan.runs.get("check")
        if check and self._stays_bad(check.key, self.runs["check"]):
            return
        for stage, run in plan.runs.items():
            if stage == "check" or stage in plan.unavailable:
                continue
            self._add_if_due(plan, stage)
            if check and check.key in self.runs["check"]:
                self.gates.setdefault(run.key, set()).add(check.key)
            else:
                self._ungated.add(run.key)
            if stage == "timing":
                self._timeable.add(plan)

    def _add_comparison(self, plan: CellPlan, versus: Versus) -> None:
        if versus.key is None or versus.baseline not in self._timeable:
            return
        cell, baseline, due = plan.runs["timing"], versus.baseline.runs["timing"], self.runs["timing"]
        if self._stays_bad(cell.key, due) or self._stays_bad(baseline.key, due):
            return
        record = self._index.record(versus.key)
        is_current = (
            record
            and cell.key not in due
            and not any_differs(record.tools, machine.current_versions(cell))
            and not any_differs(baselines_versions(record.tools), machine.current_versions(baseline))
        )
        if record and is_current and is_settled(record.blocks, *versus.criterion):
            return
        arms = (due.get(cell.key, cell), due.get(baseline.key, baseline))
        self.comparisons.setdefault(versus.key, Comparison(versus.key, *arms, set())).criteria.add(versus.criterion)


def _is_due(record: Record | None, timeout: float, versions: Mapping[str, str]) -> bool:
    if record is None or record.status == "failed" or any_differs(record.tools, versions):
        return True
    return record.status == "timeout" and timeout > (record.timeout or 0)
