"""Makes a search's next choice from its stored times: a round of cells, more samples for some, or the finalists."""

import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING

from kernelsweep.plan.tuning.problems import Problem
from kernelsweep.plan.tuning.search_state import SearchState
from kernelsweep.stats.finalists import finalists_of, with_all_cases, worth_more_samples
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
            self._store(state, _next_final(state, samples, faulty))
        return True

    def withdraw_finalists(self, state: SearchState) -> None:
        """Stores that the finalists no longer count, so that a run that is killed next leaves no outdated winner."""
        chosen = state.records[-1]
        self._append(Record(chosen.key, "skipped", "withdrawn", tools=chosen.tools, reads=[*chosen.reads]))

    def _samples(self, state: SearchState) -> dict[int, list[float]]:
        """Each timed cell's processes, as the geometric mean of their cases. A cell that lacks a case is left out."""
        timings = ((index, state.timing_of(plan)) for index, plan in state.plans.items())
        timed = {index: self._processes_of(record) for index, record in timings if record}
        complete = with_all_cases({index: own[0] for index, own in timed.items()})
        return {index: [geometric_mean(each.values()) for each in timed[index]] for index in complete}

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
        record = Record(state.next_key, "ok", tools=state.versions, evidence=choice._asdict())
        record.reads = sorted({name for each in behind for name in each.reads})
        self._append(record)
        self._choices.add(record.key, record.created_ns, choice)
        what = f"{len(choice.cells)} more cells" if state.is_searching else f"{len(choice.cells)} finalists"
        print(f"{state.problem.experiment}: {state.problem.name}: {what} after {len(state.tried)} tried", flush=True)

    def _append(self, record: Record) -> None:
        record.created_ns = max(time.time_ns(), self._index.latest_ns + 1)
        self.journal.append(record)
        self._index.add([header_of(encode(record).strip(), RawFile(Path()), self._batch)])


def _next_final(state: SearchState, samples: dict[int, list[float]], faulty: Sequence[int]) -> Choice:
    """The finalists. One that has just proved faster than the leader takes its place, for new blocks."""
    cells = finalists_of(samples) if samples else []
    if (challenger := state.challenger()) in samples:
        cells = [*dict.fromkeys([challenger, *cells])]
    untimed = [index for index, plan in state.plans.items() if not state.timing_of(plan) and index not in faulty]
    next_best = min((interquartile_mean(own) for index, own in samples.items() if index not in cells), default=None)
    repeats = state.final.repeats + bool(state.final.cells and not state.faulty_finalists())
    return Choice(cells, faulty, untimed, next_best, repeats)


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
