"""How far one problem's search has come, as the stored records show: its tried cells, finalists and winner.

The planner and the worker both read it from here. Only the worker makes new choices.
"""

from dataclasses import replace
from functools import cached_property

from kernelsweep.host.file_digests import digest_value
from kernelsweep.invalidation.compare_tool_and_driver_versions import any_differs
from kernelsweep.model.builds_and_runs import Run
from kernelsweep.plan.baselines import BaselinePair
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.cell_plans import CellPlan, CellPlanner, Trial
from kernelsweep.plan.tuning.problems import Problem
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest, over_all_cases
from kernelsweep.store.index import Index, RecordHeader
from kernelsweep.store.search_choices import Choice, StoredChoices

_SEARCH_STAGES = ("build", "check", "timing")
# Where times drift, every final round could contradict the one before.
_MOST_REPEATS = 4


class SearchState:
    """The state of one problem's search. `update` reads it from the index."""

    def __init__(self, problem: Problem, planner: CellPlanner, index: Index, choices: StoredChoices) -> None:
        self.problem = problem
        self._planner, self._index, self._choices = planner, index, choices
        self._planned: dict[tuple[int, bool], CellPlan] = {}
        self._short_runs: dict[int, Run] = {}
        # The cells that get all their `repeats`, and not one process, even if that is not yet stored.
        self.shortlist = {*problem.baselines}
        self.update()

    def update(self) -> None:
        # The records of the choices that it follows.
        self.records: list[RecordHeader] = []
        # The key of the choice that is to be made next, if any.
        self.next_key: str | None = None
        self.tried = self._follow_rounds()
        self.final = Choice(())
        # Part of the key of every comparison that follows from this choice of finalists, so that each gets new blocks.
        self.final_name = ""
        # The finalists that have been compared with the leader, each with its test.
        self._tests: dict[int, PairedTest] = {}
        self.winner: int | None = None
        if self.next_key is None:
            self._follow_final()
        # By index in the problem.
        self.plans = {index: self._trial(number, index) for number, index in enumerate(self.tried, 1)}
        self._pair_finalists()

    @cached_property
    def samples(self) -> list[CellPlan]:
        """A plan with all stages for each kind of cell. They show a mistake in the config before any job starts."""
        cells = reversed([*enumerate(self.problem.cells)])
        kinds = {(c.settings, c.flags, c.axes.get("revision"), *c.variables): index for index, c in cells}
        return [self._plan(index, has_all_stages=True) for index in sorted(kinds.values())]

    @property
    def can_measure(self) -> bool:
        return any(plan.timed and "timing" not in plan.unavailable for plan in self.samples)

    @property
    def versions(self) -> dict[str, str]:
        """The tool versions that a choice is valid for."""
        return self.samples[0].versions.get("timing", {})

    @property
    def is_searching(self) -> bool:
        return len(self.tried) < self.problem.budget

    def rows(self) -> list[CellPlan]:
        """The cells that have a row. Before any is tried, the first stands for the problem, to say why none was."""
        return [*self.plans.values()] or [self._trial(None, 0)]

    def records_of(self, plan: CellPlan) -> list[RecordHeader | None]:
        """The records of the cell's builds, check and timing, up to the first that is missing or not ok."""
        builds = [build.key for build in (plan.generator, plan.build) if build]
        # A successful build from the GPU's machine stays valid, whatever this machine's compiler made of it.
        elsewhere = {} if plan.can_measure else self._index.newest_good_build
        records = [elsewhere.get(key) or self._index.record(key) for key in builds]
        records += [self._index.record(run.key) for stage, run in plan.runs.items() if stage in _SEARCH_STAGES]
        end = next((n for n, record in enumerate(records) if not record or record.status != "ok"), len(records))
        return records[: end + 1]

    def timing_of(self, plan: CellPlan) -> RecordHeader | None:
        """The cell's timing, if it has one and was wrong in no stage."""
        last = self.records_of(plan)[-1] if plan.timed else None
        is_wrong = any(each.status == "wrong" for run in plan.runs.values() if (each := self._index.record(run.key)))
        return last if last and last.status == "ok" and not is_wrong else None

    def is_pending(self, plan: CellPlan) -> bool:
        """Whether the cell has no result yet, though this machine could give it one."""
        return bool(plan.timed and "timing" not in plan.unavailable and self.records_of(plan)[-1] is None)

    def is_shortlisted(self, index: int) -> bool:
        """Whether the cell's timing is the ordinary one, with all its `repeats`."""
        if not (run := self._plan(index).timed) or run.options["repeats"] == 1:
            return True
        if (short := self._index.record(self._short_run(index).key)) and short.status == "wrong":
            return False
        return index in self.shortlist or index in self.final.cells or self._index.record(run.key) is not None

    def measurement_of(self, index: int) -> str:
        """The key of the cell's ordinary timing. Cells that start a program in the same way share it."""
        return self._plan(index).runs["timing"].key

    def challenger(self) -> int | None:
        """The finalist that has proved to be faster than the leader by most, if any."""
        margin = self.problem.criterion.margin
        faster = {index: test.speedup for index, test in self._tests.items() if test.verdict(margin) == "faster"}
        return max(faster, key=faster.__getitem__, default=None)

    def faulty_finalists(self) -> list[int]:
        return [index for index in self.final.cells if self._has_gone_wrong(index)]

    def _follow_rounds(self) -> list[int]:
        problem = self.problem
        if problem.budget == len(problem.cells):
            return [*dict.fromkeys([*problem.baselines, *range(len(problem.cells))])]
        tried, key = [*problem.baselines], problem.digest
        latest = tried
        while len(tried) < problem.budget:
            key = digest_value(["round", key, [*map(self._identity, latest)]])
            # The first round depends on no result, so problems with one space share it, and its builds.
            if not (choice := self._choice(key, depends_on_results=bool(self.records or tried))):
                self.next_key = key
                break
            tried = tried + (latest := [*choice.cells])
        return tried[: problem.budget]

    def _follow_final(self) -> None:
        key = digest_value(["finalists", [(index, self._identity(index)) for index in self.tried]])
        choice = self._choice(key, depends_on_results=True)
        if not choice or any(self.timing_of(self._trial(None, index)) for index in choice.untimed):
            # A cell that went wrong under the profiler still counts here. The final then finds that out again.
            has_a_candidate = any(self.timing_of(self._trial(None, index)) for index in self.tried)
            self.next_key = key if has_a_candidate else None
            return
        self.final, self.final_name = choice, f"{key} {self.records[-1].created_ns}"
        self._tests = {index: test for index in choice.cells[1:] if (test := self._final_test(index))}
        is_complete = len(self._tests) == len(choice.cells) - 1
        is_contradicted = self.challenger() is not None or (is_complete and self._has_left_out_a_faster_cell())
        if self.faulty_finalists() or (is_contradicted and choice.repeats < _MOST_REPEATS):
            self.next_key = key
        elif is_complete:
            self.winner = choice.cells[0]

    def _has_left_out_a_faster_cell(self) -> bool:
        """Whether the final round shows that a finalist was lucky, and took the place of the true runner-up."""
        if not self.final.next_best_ns:
            return False
        tests = [*self._tests.values()]
        runner_up = sorted([tests[0].baseline_time, *(test.time for test in tests)])[1]
        return self.final.next_best_ns * (1 + self.problem.criterion.margin) < runner_up

    def _choice(self, key: str, depends_on_results: bool) -> Choice | None:
        record = self._index.record(key)
        if not record or (depends_on_results and any_differs(record.tools, self.versions)):
            return None
        self.records.append(record)
        # Any other status withdraws an earlier choice.
        return self._choices.of(record) if record.status == "ok" else None

    def _identity(self, index: int) -> list[str]:
        return [run.key for run in self._plan(index).runs.values()]

    def _has_gone_wrong(self, index: int) -> bool:
        plan = self._plan(index, has_all_stages=True)
        return self.timing_of(plan) is None and self.records_of(plan)[-1] is not None

    def _final_key(self, index: int) -> str:
        return digest_value(["final", self.final_name, index])

    def _final_test(self, index: int) -> PairedTest | None:
        if not (record := self._index.record(self._final_key(index))) or not (blocks := record.blocks):
            return None
        return PairedTest(*over_all_cases(blocks), self.problem.criterion.alpha)

    def _pair_finalists(self) -> None:
        if self.next_key is None:
            for index in self.final.cells[1:]:
                leader, key = self.plans[self.final.cells[0]], self._final_key(index)
                self.plans[index].final = BaselinePair("the leader", leader, key, self.problem.criterion)

    def _trial(self, number: int | None, index: int) -> CellPlan:
        """A new plan for a tried cell, with the stages and the timing that it has now."""
        is_finalist = self.winner is not None and index in self.final.cells
        has_all_stages = is_finalist or index in self.final.faulty or self.problem.tune.profile == "all"
        plan = self._plan(index, has_all_stages)
        runs = plan.runs if self.is_shortlisted(index) else plan.runs | {"timing": self._short_run(index)}
        trial = Trial(self.problem, self.problem.cells[index], number, is_winner=index == self.winner)
        return replace(plan, runs=runs, baselines=[], trial=trial)

    def _plan(self, index: int, has_all_stages: bool = False) -> CellPlan:
        if (name := (index, has_all_stages)) not in self._planned:
            cell = self.problem.cells[index]
            self._planned[name] = self._planner.plan(cell if has_all_stages else _for_the_search(cell))
        return self._planned[name]

    def _short_run(self, index: int) -> Run:
        """The timing with one process. It has a key of its own, so that it never stands in for an ordinary one."""
        if index not in self._short_runs:
            run = self._plan(index).runs["timing"]
            key = digest_value(["one process", run.key])
            self._short_runs[index] = replace(run, key=key, options=run.options | {"repeats": 1})
        return self._short_runs[index]


def _for_the_search(cell: Cell) -> Cell:
    return replace(cell, stages=[stage for stage in cell.stages if stage in _SEARCH_STAGES])
