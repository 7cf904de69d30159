"""The searches of a sweep or of one job: their cells' plans, the winners' comparisons, and the work that is due."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from kernelsweep.config.models import Config
from kernelsweep.errors import ConfigError
from kernelsweep.invalidation.changed_inputs import ReadChanges
from kernelsweep.model.timer_registry import TIMERS
from kernelsweep.plan.baselines import add_baseline, clock_of
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.cell_plans import CellPlan, CellPlanner
from kernelsweep.plan.rerun_decisions import DueWork, Exempt, Forced
from kernelsweep.plan.tuning.problems import Pairing, Problem, Side, TunedCells
from kernelsweep.plan.tuning.search_state import SearchState
from kernelsweep.store.index import Index
from kernelsweep.store.search_choices import StoredChoices


class Searches:
    """The state of some problems' searches, with the untuned cells beside them."""

    def __init__(self, tuned: TunedCells, planner: CellPlanner, index: Index, root: Path, changes: ReadChanges) -> None:
        self.tuned, self.choices = tuned, StoredChoices(root)
        self._planner, self._index, self._root, self._changes = planner, index, root, changes
        self.states = {problem: SearchState(problem, planner, index, self.choices) for problem in tuned.problems}
        self._untuned = {cell: planner.plan(cell) for cell in tuned.others}
        self._pair()

    def check_settings(self) -> None:
        """Raises for timers and baselines with which a search would be of no use, before it has taken any time."""
        for problem, state in self.states.items():
            where, timed = ("experiments", problem.experiment, "tune"), [p for p in state.samples if p.timed]
            if timer := next((plan.timer for plan in timed if not TIMERS[plan.timer or ""].gives_verdicts), None):
                raise ConfigError(where, f"the {timer} timer gives no verdict on a winner. Set another timing.timer.")
            if len(clocks := sorted({clock_of(plan.runs["timing"]) for plan in timed})) > 1:
                remedy = "Each timer has its own offset, so give all the same timing.timer and settings."
                raise ConfigError(where, f"one problem's cells are timed by {' and by '.join(clocks)}. {remedy}")
        for label, arm, baseline, criterion, place in self.tuned.pairings:
            own, other = (replace(self.samples_of(side)[0], baselines=[]) for side in (arm, baseline))
            add_baseline(own, other, label, criterion, place)

    def count_gated(self, config: Config) -> int:
        """How many comparisons can fail the gate, once all winners are known."""
        gated = [each for each in self.tuned.pairings if _is_gated(each, config)]
        compared = [each.where[1] for each in gated if each.arm is not each.baseline]
        for name in {each.where[1] for each in gated} - {*compared}:
            problem = "this gate could not fail. It needs a cell besides the baseline."
            raise ConfigError(("experiments", name, "compare", "gate"), problem)
        return len(compared)

    def share_the_gate(self, config: Config, share: float) -> None:
        self.tuned.pairings = [
            each._replace(criterion=each.criterion._replace(gate_alpha=share)) if _is_gated(each, config) else each
            for each in self.tuned.pairings
        ]
        self._pair()

    def samples_of(self, side: Side) -> list[CellPlan]:
        if isinstance(side, Problem):
            return self.states[side].samples
        return [self._untuned.get(side) or self._planner.plan(side)]

    def update(self) -> None:
        for state in self.states.values():
            state.update()
        self._pair()

    def _pair(self) -> None:
        """Pairs the cells and the known winners with their baselines."""
        self.others = {cell: replace(plan, baselines=[]) for cell, plan in self._untuned.items()}
        known: dict[Side, CellPlan] = {**self.others}  # type: ignore[dict-item]
        for problem, state in self.states.items():
            known |= {problem.cells[index]: state.plans[index] for index in problem.baselines}
            known |= {} if state.winner is None else {problem: state.plans[state.winner]}
        for plan in known.values():
            plan.baselines, plan.reference = [], None
        for label, arm, baseline, criterion, where in self.tuned.pairings:
            own, other = known.get(arm), known.get(baseline)
            # A winner may be the baseline itself, which has its own pairing.
            if own and other and all(pair.label != label for pair in own.baselines):
                finals = [self.states[side].final_name for side in (arm, baseline) if isinstance(side, Problem)]
                add_baseline(own, other, label, criterion, where, finals)

    def rows(self) -> Iterator[tuple[Cell, CellPlan]]:
        """Each cell of the matrix that has a row in the summary, with its plan."""
        yield from self.others.items()
        for state in self.states.values():
            yield from ((plan.trial.cell, plan) for plan in state.rows() if plan.trial)

    def measurable(self) -> list[CellPlan]:
        """The plans without those of searches that this machine cannot run, which need no builds either."""
        states = (state for state in self.states.values() if state.can_measure)
        return [*self.others.values(), *(plan for state in states for plan in state.plans.values())]

    def due_work(self, plans: Sequence[CellPlan], forced: Forced, finished: Container[str] = ()) -> DueWork:
        failures = {key for state in self.states.values() for key in _lasting_failures(state, forced)}
        exempt = Exempt(finished, failures)
        return DueWork([*plans], self._index, forced, self._planner.machine, self._root, self._changes, exempt)


def _is_gated(pairing: Pairing, config: Config) -> bool:
    compare = config.experiments[str(pairing.where[1])].compare
    return bool(compare and compare.gate)


def _lasting_failures(state: SearchState, forced: Forced) -> list[str]:
    """The failures that are not tried again. Most are configurations that cannot work, unless no cell does."""
    plans = (plan for index, plan in state.plans.items() if index not in state.problem.baselines)
    unforced = (plan for plan in plans if not forced.covers("timing", plan.cell))
    last = [record for plan in unforced for record in state.records_of(plan)[-1:] if record]
    has_a_time = any(map(state.timing_of, state.plans.values()))
    return [record.key for record in last if record.status == "failed"] if has_a_time else []
