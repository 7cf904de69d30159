"""Runs a job's searches in step: it measures all that is due, then lets each search choose, until none has more to do.

So a round's builds run side by side, and have all ended before its first timing starts.
"""

import secrets
from itertools import count
from pathlib import Path

from kernelsweep.host.file_digests import FileDigests
from kernelsweep.invalidation.changed_inputs import ReadChanges
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.plan.cell_plans import CellPlan, CellPlanner
from kernelsweep.plan.commands_and_keys import WorkPlanner
from kernelsweep.plan.deps.project_files import ProjectFiles
from kernelsweep.plan.group_into_jobs import Batcher
from kernelsweep.plan.machine_capabilities import Machine
from kernelsweep.plan.python_runs import share_fork_servers
from kernelsweep.plan.rerun_decisions import DueWork
from kernelsweep.plan.tuning.search_state import SearchState
from kernelsweep.plan.tuning.searches import Searches
from kernelsweep.plan.tuning.tuning_jobs import has_due_work, task_of
from kernelsweep.runner.waves import can_take_turns
from kernelsweep.store import layout
from kernelsweep.store.index import read_index, record_headers
from kernelsweep.store.jobs import Job, write_notice
from kernelsweep.store.progress import ProgressWriter
from kernelsweep.store.records import RawFile
from kernelsweep.tuning.child_jobs import run_jobs
from kernelsweep.tuning.choices import Chooser

# A search without a budget measures its cells in this many steps, of at least this size, to show its progress.
_MOST_STEPS, _FEWEST_CELLS_IN_A_STEP = 16, 64
# What a child job takes over from the tuning job.
_INHERITED = ("commit", "quiet", "users_path", "thread_limits", "is_remote", "shared_servers")


class SearchLoop:
    """The searches of one tuning job, on the machine that runs it."""

    def __init__(self, root: Path, job: Job, cores: int) -> None:
        self._root, self._job, self._cores = root, job, cores
        self._progress, task = ProgressWriter(root, job.batch), task_of(job)
        self._forced = task.forced
        self._changes = ReadChanges(root, digests := FileDigests(root / layout.DIGESTS))
        self._index = read_index(root, self._changes.in_project)
        self._machine = Machine(root, cores)
        work = WorkPlanner(task.config, ProjectFiles(root, [*task.config_paths]), digests)
        planner = CellPlanner(task.config, work, self._machine)
        self._searches = Searches(task.tuned, planner, self._index, root, self._changes)
        self._chooser = Chooser(root, job.batch, self._index, self._searches.choices)
        # Nothing is measured twice in one sweep, even if it failed, was skipped or is forced.
        newer = (record for record in self._index.newest.values() if record.created_ns > job.not_before_ns)
        self._finished = {record.key for record in newer}
        # A cluster may start this job again, and its children need new names then.
        self._names = (f"{job.batch.partition('/')[2]}_{secrets.token_hex(2)}_{number}" for number in count())

    def run(self) -> None:
        while self._measure() or any([*map(self._chooser.choose, self._searches.states.values())]):
            self._searches.update()
        self._explain_what_cannot_run()
        self._chooser.journal.finish()

    def _measure(self) -> bool:
        """Runs the next work that is due, and returns whether there was any."""
        due = self._due(plans := self._searches.measurable())
        if self._withdraw_outdated_finalists(due):
            return True
        waiting = [plan for plan in plans if has_due_work(plan, due)]
        if not waiting:
            return False
        # The comparisons come last, and together, since they share their blocks.
        alone = [plan for plan in waiting if not plan.comparisons]
        if len(alone) > (most := max(_FEWEST_CELLS_IN_A_STEP, len(plans) // _MOST_STEPS)):
            due = self._due(waiting := alone[:most])
        self._run(due)
        for plan in waiting:
            self._count(plan)
        return True

    def _due(self, plans: list[CellPlan]) -> DueWork:
        return self._searches.due_work(plans, self._forced, self._finished)

    def _withdraw_outdated_finalists(self, due: DueWork) -> bool:
        """Withdraws the finalists of each search that has a cell to time again. Returns whether any search had."""
        outdated = [state for state in self._searches.states.values() if state.final_name and self._retimes(state, due)]
        for state in outdated:
            self._chooser.withdraw_finalists(state)
        return bool(outdated)

    def _retimes(self, state: SearchState, due: DueWork) -> bool:
        # A forced cell is not due if another experiment has it too, and has just timed it.
        is_earlier = state.records[-1].created_ns <= self._job.not_before_ns
        return state.can_measure and any(
            plan.runs["timing"].key in due.runs["timing"] or (is_earlier and self._forced.covers("timing", plan.cell))
            for plan in filter(state.timing_of, state.plans.values())
        )

    def _run(self, due: DueWork) -> None:
        jobs = Batcher(due, self._machine, self._names, cores=self._cores).jobs()
        # With the runs that the sweep has started its fork servers for.
        share_fork_servers([*self._job.runs, *(run for job in jobs for run in job.all_runs)])
        for job in jobs:
            vars(job).update({name: getattr(self._job, name) for name in _INHERITED})
            job.hooks = None if job.stage == "build" else self._job.hooks
            job.not_before_ns, job.shares_builds = self._index.latest_ns, job.is_remote
            if job.stage == "check":
                _compile_side_by_side(job.runs, self._cores)
        run_jobs(self._root, jobs, self._cores)
        self._finished |= due.reasons.keys()
        for job in jobs:
            self._index.add([*record_headers(RawFile.of(self._root, job.batch), job.batch)], self._changes.in_project)

    def _count(self, plan: CellPlan) -> None:
        works = (plan.generator, plan.build, *plan.runs.values())
        statuses = [record.status for work in works if work and (record := self._index.record(work.key))]
        status = next((each for each in statuses if each != "ok"), "ok")
        self._progress.count(str(id(plan.trial.cell if plan.trial else plan.cell)), status)

    def _explain_what_cannot_run(self) -> None:
        """Tells the summary what this node lacks, which a cluster's planner cannot know."""
        for _, plan in self._searches.rows() if self._job.is_remote else ():
            for stage, run in plan.runs.items():
                if reason := plan.unavailable.get(stage):
                    write_notice(self._root, self._job.batch, run.key, reason)


def _compile_side_by_side(checks: list[Run], cores: int) -> None:
    """Spreads the checks of a `call` over a wave of processes, since that is where a JIT compiles each cell."""
    for number, run in enumerate(run for run in checks if run.process and can_take_turns([run])):
        run.process = f"{run.process} part {number % cores}"
