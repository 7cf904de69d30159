"""Links each due run to the other stages of its cell, whose records its job will need."""

from collections import defaultdict
from collections.abc import Collection

from kernelsweep.model.builds_and_runs import Run
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.store.index import Index
from kernelsweep.store.jobs import Job


class StageLinks:
    """What due runs need from their cells' other stages: the check to agree with, and the files seen to be read.

    A run under ncu or the sanitizer cannot be observed, so it takes another stage's list of reads. So may the
    timing of a `call`, which then needs no warm-up.
    """

    def __init__(self, plans: list[CellPlan], due: Collection[str], index: Index) -> None:
        self._index, self._due = index, due
        self._checked_by: dict[str, str] = {}
        self._reads_from: dict[str, str] = {}
        self._revisions = defaultdict[str, set[str]](set)
        for plan in plans if due else ():
            check, tree = plan.runs.get("check"), plan.build and plan.build.tree
            for run in plan.runs.values():
                if check and run is not check:
                    self._checked_by[run.key] = check.key
                if not run.can_be_observed and (source := self._source_of_reads(run, plan)):
                    self._reads_from[run.key] = source.key
                elif check and run.stage == "timing" and run.is_a_call and _are_started_alike(run, check):
                    self._reads_from[run.key] = check.key
            if plan.build and tree:
                for key in (plan.build.key, *(run.key for run in plan.runs.values())):
                    self._revisions[key].add(tree)

    def add_to(self, job: Job) -> set[str]:
        """Adds the links to a job, and returns the keys whose records it will need from this sweep."""
        keys = {build.key for build in job.builds} | {run.key for run in job.all_runs}
        job.checked_by = {key: self._checked_by[key] for key in keys & self._checked_by.keys()}
        job.reads_from = {key: self._reads_from[key] for key in keys & self._reads_from.keys()}
        job.revisions = {key: self._revisions[key] for key in keys & self._revisions.keys()}
        others = {*job.checked_by.values(), *job.reads_from.values()}
        stored = (self._index.record(key) for key in others if key not in self._due)
        job.stored_reads = {record.key: record.reads for record in stored if record and record.status == "ok"}
        return {key for key in others if key in self._due}

    def _source_of_reads(self, run: Run, plan: CellPlan) -> Run | None:
        """The run whose reads an unobservable run takes: the timing, or else a check with the same command.

        A check cannot take them from a timing that is due, since that runs after it.
        """
        timing, check = plan.runs.get("timing"), plan.runs.get("check")
        if timing and not (run is check and timing.key in self._due):
            return timing
        is_alike = check and check is not run and (check.command, check.env) == (run.command, run.env)
        return check if is_alike else None


def _are_started_alike(one: Run, other: Run) -> bool:
    return all(getattr(one, name) == getattr(other, name) for name in ("prefix", "command", "env", "cwd", "params"))
