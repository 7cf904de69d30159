"""Which entry may be called the best. The smallest number is not enough: the verdicts must say so."""

from collections.abc import Sequence

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.intervals import TIMED
from kernelsweep.analysis.views.measure import Mark
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.grouping import grouped


class Judge:
    def __init__(self, selection: Selection, rows: Sequence[str]) -> None:
        self._selection, shown = selection, set(selection.entries)
        # A baseline competes even where the table leaves it out.
        timed = [e for e in selection.whole if e.baseline and e.row["time_ns"] and (e in shown or e.is_baseline)]
        contests = grouped(timed, lambda entry: (entry.baseline_cell, entry.row["case"], entry.row["baseline"]))
        self._rivals = {winner: own for own in contests.values() if (winner := self._winner(own))}
        # Arms with different baselines were never compared, and bold would say that they were.
        work = [axis for axis in selection.axes if axis not in selection.arms or axis in ("gpu", "baseline")]
        for neighbours in grouped(selection.entries, lambda entry: entry.key([*rows, *work])).values():
            if len({entry.baseline_cell for entry in neighbours}) > 1:
                for entry in neighbours:
                    self._rivals.pop(entry, None)

    def is_best(self, mark: Mark, reference: str) -> bool:
        """A mean must be in each of its cells. Verdicts are on time, so nothing else may make the value differ."""
        formula = self._selection.formula(reference)
        others = formula.columns - TIMED
        return bool(mark.used and formula.columns & {"time_ns", "speedup"}) and all(
            entry in self._rivals and all(rival.row[n] == entry.row[n] for rival in self._rivals[entry] for n in others)
            for entry in mark.used
        )

    def _winner(self, entries: Sequence[Entry]) -> Entry | None:
        first, *rivals = sorted(entries, key=lambda entry: entry.row["time_ns"])
        return first if rivals and all(self._beats(first, rival) for rival in rivals) else None

    def _beats(self, entry: Entry, rival: Entry) -> bool:
        if entry.is_baseline or rival.is_baseline:
            return bool(rival.row["verdict"] == "slower" if entry.is_baseline else entry.row["verdict"] == "faster")
        # The two were never run side by side, but each was beside the baseline.
        low, high = entry.row["speedup_low"], rival.row["speedup_high"]
        return bool(low and high and low > high * (1 + self._selection.own(entry, "margin")))
