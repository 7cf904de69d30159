"""A table's entries, arranged in rows and columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kernelsweep.analysis.overview import counted
from kernelsweep.analysis.tables.best import Judge
from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.gaps import gap_by_status, gap_notes
from kernelsweep.analysis.views.intervals import compares_times
from kernelsweep.analysis.views.measure import Key, Mark, Measure
from kernelsweep.analysis.views.naming import Naming
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.analysis.views.study import Study
from kernelsweep.config.expressions import numeric
from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.grouping import grouped

# A row's key, or None for the row of means, and a column's key.
Place = tuple[Key | None, Key]


@dataclass
class Value:
    """One of the table's `values`, in all its places. It has either numbers or words."""

    reference: str
    measure: Measure | None = None
    marks: dict[Place, Mark] = field(default_factory=dict)
    best: set[Mark] = field(default_factory=set)
    words: dict[Place, str] = field(default_factory=dict)


class Pivot:
    def __init__(self, study: Study, name: str) -> None:
        self.table = table = study.presentation.tables[name]
        self.selection = selection = Selection(study, table, ("tables", name))
        self.naming = Naming(selection)
        references = table.values or ["time_ns", *["speedup", "verdict"] * selection.has_speedups]
        selection.compute(*references)
        self.rows = table.rows or selection.varying(selection.axes, [*table.columns, *table.over]) or ["experiment"]
        if table.rows:
            selection.refuse_silent_pooling(table)
        self.row_keys: list[Key | None] = [*self.naming.ordered(self.rows, selection.entries, by_sort=True)]
        self.row_keys += [None] * bool(table.geomean and selection.entries)
        self.column_keys = self.naming.ordered(table.columns, selection.entries)
        self._judge = Judge(selection, self.rows)
        has_ratios = any(compares_times(selection.formula(reference)) for reference in references)
        self.values = [self._value(reference, has_ratios) for reference in dict.fromkeys(references)]
        self.measures = [value.measure for value in self.values if value.measure]

    @property
    def notes(self) -> list[str]:
        gaps = {entry: gap for measure in reversed(self.measures) for entry, gap in measure.gaps.items()}
        if not self.measures:
            gaps = {entry: gap_by_status(entry) for entry in self.selection.entries if entry.row["status"] != "ok"}
        method = self._attributed(lambda measure: measure.notes)
        if any(value.best for value in self.values):
            method.append("Bold: faster than all that share its baseline, beyond the margin.")
        if self.naming.baseline and any(measure.is_relative for measure in self.measures):
            method.insert(0, f"The baseline is {self.naming.baseline}.")
        caveats = self._attributed(lambda measure: measure.caveats)
        return [*gap_notes(self.selection, gaps), *caveats, *method * self.table.notes]

    def _attributed(self, notes_of: Callable[[Measure], list[str]]) -> list[str]:
        """A note on means names the values that it is about, unless it holds for all."""
        owners = grouped(
            ((note, m) for m in self.measures for note in dict.fromkeys(notes_of(m))), lambda pair: pair[0]
        )
        return [
            f"{', '.join(self.naming.title(m.reference) for _, m in own)}: {note}"
            if len(own) < len(self.measures) and "interval" not in note.lower()
            else note
            for note, own in owners.items()
        ]

    def _value(self, reference: str, has_ratios: bool) -> Value:
        selection, table = self.selection, self.table
        values = [entry.values[reference] for entry in selection.entries]
        is_text = SUMMARY.get(reference, "real") not in ("real", "whole") and reference not in selection.study.identity
        if is_text or any(isinstance(v, bool) or (v is not None and numeric(v) is None) for v in values):
            members = grouped(selection.entries, lambda entry: self._place(entry, False))
            members |= grouped(selection.entries if table.geomean else (), lambda entry: self._place(entry, True))
            return Value(reference, words={place: self._words(reference, own) for place, own in members.items()})
        # Beside a speedup's interval, a time's range would only crowd the table.
        has_intervals = table.intervals and (compares_times(selection.formula(reference)) or not has_ratios)
        measure = Measure.of(selection, reference, has_intervals=has_intervals)
        marks = measure.marks([*self.rows, *table.columns], table.columns)
        marks += measure.overall(table.columns, table.columns) if table.geomean else []
        places = {self._place(mark.entries[0], mark.is_overall): mark for mark in marks}
        return Value(reference, measure, places, {mark for mark in marks if self._judge.is_best(mark, reference)})

    def _place(self, entry: Entry, is_overall: bool) -> Place:
        return None if is_overall else entry.key(self.rows), entry.key(self.table.columns)

    def _words(self, reference: str, entries: Sequence[Entry]) -> str:
        words = Counter(
            self.naming.value(reference, e.values[reference]) for e in entries if e.values[reference] is not None
        )
        return "".join(words) if len(entries) == 1 else counted(words)
