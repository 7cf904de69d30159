"""Decides which builds, runs and comparisons are due: not stored, failed, out of date, or forced to rerun."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kernelsweep.host.file_digests import FileDigests
from kernelsweep.invalidation.changed_inputs import ReadChanges
from kernelsweep.invalidation.compare_tool_and_driver_versions import any_differs, baselines_versions, first_differing
from kernelsweep.model.builds_and_runs import Build, Run, builds_of
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.model.stage_registry import RUN_STAGES, TUNE
from kernelsweep.plan.baselines import BaselinePair
from kernelsweep.plan.cell import Cell, Selection
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.machine_capabilities import Machine
from kernelsweep.plan.stage_links import StageLinks
from kernelsweep.stats.verdict_and_stopping_rule import is_settled, needs_no_test
from kernelsweep.store.builds import BuildFolder
from kernelsweep.store.index import Index
from kernelsweep.store.jobs import Comparison
from kernelsweep.store.layout import DIGESTS
from kernelsweep.store.output_freshness import load_verdict_cache
from kernelsweep.store.records import UNMATCHED, UNSUPPORTED_BY

NOT_STORED = "no stored result"
_FORCED = "asked for again"


@dataclass(frozen=True)
class Forced:
    """The stages and cells that the user asked to measure again, even if they are up to date."""

    stages: frozenset[str] = frozenset()
    cells: Selection = field(default_factory=dict)

    def for_searches(self) -> "Forced":
        """The same for tuned experiments, where forcing the rule `tune` times their cells again."""
        return Forced(self.stages | {"timing"}, self.cells) if TUNE in self.stages else self

    def covers(self, stage: str, cell: Cell) -> bool:
        if not self.stages:
            return False
        times_it = "timing" in self.stages and stage == cell.timed_stage
        return (stage in self.stages or times_it) and cell.is_in(self.cells)


class Exempt(NamedTuple):
    """The keys that a search does not measure again."""

    # Those that this sweep has tried already, whatever came of it.
    finished: Container[str] = ()
    # Those whose failure alone is no reason to.
    failures: Container[str] = ()


class DueWork:
    """The builds, runs and comparisons that a sweep must do, with the reason for each."""

    def __init__(
        self,
        plans: list[CellPlan],
        index: Index,
        forced: Forced,
        machine: Machine,
        root: Path,
        changes: ReadChanges | None = None,
        exempt: Exempt | None = None,
    ) -> None:
        self._index = index
        self._changes = changes or ReadChanges(root, FileDigests(root / DIGESTS))
        self._forced, self._exempt = forced, exempt or Exempt()
        self._machine = machine
        self._root = root
        self._verdicts = load_verdict_cache(root)
        self.builds: dict[str, Build] = {}
        self.runs: dict[str, dict[str, Run]] = {stage: {} for stage in RUN_STAGES}
        self.comparisons: dict[str, Comparison] = {}
        # For a run's key, the due checks of which one must pass first.
        self.required_checks: dict[str, set[str]] = {}
        # Why each key is due.
        self.reasons: dict[str, str] = {}
        # The runs that some cell needs whatever the due checks say.
        self._unconditional: set[str] = set()
        self._timeable: set[CellPlan] = set()
        self._examined: set[object] = set()

        self._outdate_unobserved_runs(plans)
        # Each step needs the whole of the one before, since cells share builds, checks and baselines.
        for plan in plans:
            self._add_builds(plan)
        buildable = [plan for plan in plans if not self._build_stays_failed(plan)]
        for plan in buildable:
            self._add_if_due(plan, "check")
        for plan in buildable:
            self._add_measurements(plan)
        for plan in (plan for plan in plans if plan in self._timeable):
            for pair in plan.comparisons:
                self._add_comparison(plan, pair)
        self.required_checks = {
            key: checks for key, checks in self.required_checks.items() if key not in self._unconditional
        }
        needed = builds_of(self._due_runs())
        needed |= {build.generator.key: build.generator for build in self.builds.values() if build.generator}
        for build in needed.values():
            self._require_build(build)
        self.links = StageLinks(plans, self.reasons, index)

    def _due_runs(self) -> Iterable[Run]:
        for runs in self.runs.values():
            yield from runs.values()
        for comparison in self.comparisons.values():
            yield from (comparison.cell, comparison.baseline)

    def _require_build(self, build: Build) -> None:
        """Makes a build and its dataset's generator due, unless they are already built."""
        if build.key not in self.builds and build.key not in self._exempt.finished and not self._is_built(build):
            self.builds[build.key] = build
            self.reasons[build.key] = "needed for cells that are due"
            if build.generator:
                self._require_build(build.generator)

    def _is_built(self, build: Build) -> bool:
        """Whether the build's folder is intact and up to date.

        The folder holds one state of the files, which need not be that of the newest record.
        """
        folder = BuildFolder(self._root, build.key)
        if not (stamp := folder.stamp()) or any_differs(stamp.tools, self._machine.build_versions(build)):
            return False
        reads = tuple(stamp.reads)
        return not (self._changes.in_project(reads) or self._why_tool_changed(reads)) and folder.is_intact()

    def _outdate_unobserved_runs(self, plans: list[CellPlan]) -> None:
        """Marks results that have no recorded reads as out of date, if a file that their build read has changed.

        They date from before reads were observed, so they are compared with what the build was first seen to read.
        """
        first = self._index.first_observed_build.items() if self._index.without_reads else ()
        changed = {key: change for key, build in first if (change := self._changes.in_project(build.reads))}
        keys: dict[str, str] = {}
        for plan in plans if changed else ():
            stands_for = [(run.key, plan) for run in plan.runs.values()]
            stands_for += [(each.key, arm) for each in plan.baselines for arm in (plan, each.baseline) if each.key]
            keys |= {key: changed[arm.build.key] for key, arm in stands_for if arm.build and arm.build.key in changed}
        self._index.outdate_unobserved(keys)
        self._index.changes = keys | self._index.changes

    def _add_builds(self, plan: CellPlan) -> None:
        can_measure, is_forced = plan.can_measure, self._forced.covers("build", plan.cell)
        builds = (plan.generator if can_measure else None, None if "build" in plan.unavailable else plan.build)
        if (builds, can_measure, is_forced) in self._examined:
            return
        self._examined.add((builds, can_measure, is_forced))
        for build in (each for each in builds if each and each.key not in self._exempt.finished):
            # A successful build from the GPU's machine stays valid, whatever this machine's compiler is.
            is_built_elsewhere = not can_measure and build.key in self._index.newest_good_build
            reason = None if is_built_elsewhere else self._why_due(build, self._machine.build_versions(build), build)
            if reason or is_forced:
                known = self.builds.get(build.key, build)
                self.builds[build.key] = max(known, build, key=lambda each: each.timeout)
                self.reasons[build.key] = reason or _FORCED

    def _build_stays_failed(self, plan: CellPlan) -> bool:
        generator, build = plan.generator, plan.build
        if generator and self._stays_failed(generator.key, self.builds):
            return True
        return build is not None and self._stays_failed(build.key, self.builds)

    def _stays_failed(self, key: str, due: Mapping[str, object]) -> bool:
        """Whether the key has no successful result, and is not due to get one."""
        return key not in due and ((record := self._index.record(key)) is None or record.status != "ok")

    def _add_if_due(self, plan: CellPlan, stage: str) -> None:
        run = plan.runs.get(stage)
        if run is None or stage in plan.unavailable or run.key in self._exempt.finished:
            return
        reason = self._why_due(run, plan.versions[stage], plan.build)
        if reason or self._forced.covers(stage, plan.cell):
            known = self.runs[stage].get(run.key, run)
            self.runs[stage][run.key] = run if run.timeout > known.timeout else known
            self.reasons[run.key] = reason or _FORCED

    def _add_measurements(self, plan: CellPlan) -> None:
        check = plan.runs.get("check")
        if check and self._stays_failed(check.key, self.runs["check"]):
            return
        for stage, run in plan.runs.items():
            if stage == "check" or stage in plan.unavailable:
                continue
            self._add_if_due(plan, stage)
            if check and check.key in self.runs["check"]:
                self.required_checks.setdefault(run.key, set()).add(check.key)
            else:
                self._unconditional.add(run.key)
            if stage == "timing":
                self._timeable.add(plan)

    def _add_comparison(self, plan: CellPlan, pair: BaselinePair) -> None:
        if pair.key is None or pair.key in self._exempt.finished or pair.baseline not in self._timeable:
            return
        cell, baseline, due = plan.runs["timing"], pair.baseline.runs["timing"], self.runs["timing"]
        if self._stays_failed(cell.key, due) or self._stays_failed(baseline.key, due):
            return
        reason = self.reasons[cell.key] if cell.key in due else self._why_compared_again(plan, pair)
        # A search has timed a forced cell before it compares it.
        if reason := reason or (_FORCED if self._forced.covers("timing", plan.cell) else None):
            arms = (due.get(cell.key, cell), due.get(baseline.key, baseline))
            comparison = self.comparisons.setdefault(pair.key, Comparison(pair.key, *arms, set()))
            comparison.criteria.add(pair.criterion)
            stored = self._index.record(pair.key)
            is_forced = any(self._forced.covers("timing", arm.cell) for arm in (plan, pair.baseline))
            comparison.resumes_after_ns = None if is_forced else stored.created_ns if stored else 0
            self.reasons[pair.key] = reason

    def _why_compared_again(self, plan: CellPlan, pair: BaselinePair) -> str | None:
        if (record := self._index.record(pair.key or "")) is None:
            return self._index.changes.get(pair.key or "", "not yet compared with this baseline")
        if reason := self._why_tool_changed(record.reads):
            return reason
        for stored, arm in ((record.tools, plan), (baselines_versions(record.tools), pair.baseline)):
            if any_differs(stored, arm.versions["timing"]):
                return _why_version_changed(stored, arm.versions["timing"])
        criterion = pair.criterion
        verdict_key = record.key, record.created_ns, criterion.alpha, criterion.margin, criterion.secondary_margins
        known = self._verdicts.get(verdict_key, {})
        is_decided = known and all(
            needs_no_test(each["verdict"], each["blocks"], criterion.max_blocks, criterion.gate_alpha)
            and not (criterion.gate_alpha and any(each.get(m.columns.verdict) == "slower" for m in SECONDARY))
            for each in known.values()
        )
        if is_decided or is_settled(record.blocks, *criterion, secondary=record.secondary):
            return None
        return "its stored blocks do not decide"

    def _why_due(self, work: Build | Run, versions: Mapping[str, str], build: Build | None) -> str | None:
        if (record := self._index.record(work.key)) is None:
            return self._index.changes.get(work.key, NOT_STORED)
        if record.status == "failed":
            if work.key not in self._exempt.failures:
                return "failed last time"
            if isinstance(work, Build) and record.origin.get(UNMATCHED, "") != "\n".join(work.unsupported):
                return "failed last time, and `unsupported` has changed"
        if isinstance(work, Build) and record.origin.get(UNSUPPORTED_BY) not in (None, *work.unsupported):
            return "`unsupported` no longer has the pattern that it matched"
        if any_differs(record.tools, versions):
            return _why_version_changed(record.tools, versions)
        if reason := self._why_tool_changed(record.reads):
            return reason
        if build and build.tree and (reason := self._changes.in_revision(record.reads, build.tree)):
            return reason
        is_raised = record.status == "timeout" and work.timeout > (record.timeout or 0)
        return "its time limit was raised" if is_raised else None

    def _why_tool_changed(self, reads: tuple[str, ...]) -> str | None:
        """Why these reads are out of date because a tool has changed, or None."""
        return None if self._machine.is_cluster else self._changes.in_tools(reads)


def _why_version_changed(stored: Mapping[str, str], current: Mapping[str, str]) -> str:
    return f"measured with another {first_differing(stored, current)}"
