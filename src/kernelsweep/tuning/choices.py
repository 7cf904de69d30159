"""Makes a search's next choice from its stored times: a round of cells, more samples for some, or the finalists."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING

from kernelsweep.plan.tuning.problems import Problem
from kernelsweep.plan.tuning.search_state import SearchState
from kernelsweep.stats.finalists import finalists_of, worth_more_samples
from kernelsweep.stats.robust_averages import interquartile_mean
from kernelsweep.store import layout
from kernelsweep.store.index import Index, RecordHeader, header_of
from kernelsweep.store.journal import Journal
from kernelsweep.store.records import RawFile, Record, encode
from kernelsweep.store.search_choices import Choice, StoredChoices

if TYPE_CHECKING:
    from kernelsweep.stats.configuration_search import SearchSpace

# For each process, the time of each case.
_Processes = list[dict[str, float]]


class Chooser:
    """Makes the choices of one job's searches, and stores them in its journal."""

    def __init__(self, root: Path, batch: str, index: Index, choices: StoredChoices) -> None:
        self._root, self._batch, self._index, self._choices = root, batch, index, choices
        self.journal = Journal(root / layout.raw_file(batch))
        self._processes: dict[tuple[str, int], _Processes] = {}

    def choose(self, state: SearchState) -> bool:
        """Makes the search's next choice. Returns False if it has none to make, or lacks a result for it."""
        state.update()
        if not (state.next_key and state.can_measure) or any(map(state.is_pending, state.plans.values())):
            return False
        samples = self._samples(state)
        if state.is_searching:
            times = [interquartile_mean(samples[index]) if index in samples else None for index in state.tried]
            cells = _space_of(state.problem).next_round(state.tried, times, state.problem.tune.seed)
            self._store(state, Choice(cells))
            return True
        faulty = [*state.final.faulty, *state.faulty_finalists()]
        samples = _distinct({index: own for index, own in samples.items() if index not in faulty}, state)
        if samples and (more := worth_more_samples(samples, [*filter(state.is_shortlisted, samples)])):
            state.shortlist.update(more)
        else:
            self._store(state, _next_final(state, finalists_of(samples) if samples else [], faulty))
        return True

    def _samples(self, state: SearchState) -> dict[int, list[float]]:
        """Each timed cell's processes, as the geometric mean of their cases. A cell that lacks a case is left out."""
        timings = ((index, state.timing_of(plan)) for index, plan in state.plans.items())
        timed = {index: self._processes_of(record) for index, record in timings if record}
        most = max((len(own[0]) for own in timed.values()), default=0)
        cases = next((own[0].keys() for own in timed.values() if len(own[0]) == most), None)
        return {
            i: [geometric_mean(each.values()) for each in own] for i, own in timed.items() if own[0].keys() == cases
        }

    def _processes_of(self, header: RecordHeader) -> _Processes:
        if (header.key, header.created_ns) not in self._processes:
            for record in RawFile.of(self._root, header.batch).records():
                self._processes[record.key, record.created_ns] = [
                    {case: interquartile_mean(samples) for case, samples in process["samples"].items()}
                    for process in record.evidence.get("processes", ())
                ]
        return self._processes[header.key, header.created_ns]

    def _store(self, state: SearchState, choice: Choice) -> None:
        """Stores a choice with the files and tools of the results behind it, so that it goes out of date with them."""
        assert state.next_key
        behind = (record for plan in state.plans.values() for record in state.records_of(plan) if record)
        created_ns = max(time.time_ns(), self._index.latest_ns + 1)
        record = Record(state.next_key, "ok", created_ns=created_ns, tools=state.versions, evidence=choice._asdict())
        record.reads = sorted({name for each in behind for name in each.reads})
        self.journal.append(record)
        self._choices.add(record.key, created_ns, choice)
        self._index.add([header_of(encode(record).strip(), RawFile(Path()), self._batch)])
        what = f"{len(choice.cells)} more cells" if state.is_searching else f"{len(choice.cells)} finalists"
        print(f"{state.problem.experiment}: {state.problem.name}: {what} after {len(state.tried)} tried", flush=True)


def _next_final(state: SearchState, best: Sequence[int], faulty: Sequence[int]) -> Choice:
    """The finalists. One that has just proved faster than the leader takes its place, for new blocks."""
    earlier = state.final
    if (challenger := state.challenger()) is None or state.faulty_finalists():
        return Choice(best, faulty=faulty)
    others = [index for index in earlier.cells if index != challenger]
    return Choice([challenger, *others], [*earlier.beaten, earlier.cells[0]], faulty)


def _distinct(samples: dict[int, list[float]], state: SearchState) -> dict[int, list[float]]:
    """The samples without cells that repeat another's measurement, as where a kernel ignores a tuned axis."""
    first = {state.measurement_of(index): index for index in reversed(samples)}
    kept = {*first.values()} if len(first) > 1 else {*[*samples][:2]}
    return {index: own for index, own in samples.items() if index in kept}


@cache
def _space_of(problem: Problem) -> "SearchSpace":
    # Imported here, since a search that tries all cells need not wait for scikit-learn.
    from kernelsweep.stats.configuration_search import SearchSpace

    names = sorted({name for cell in problem.cells for name in cell.computed})
    computed = [[cell.computed.get(name) for name in names] for cell in problem.cells] if names else []
    return SearchSpace(problem.configurations, computed)
