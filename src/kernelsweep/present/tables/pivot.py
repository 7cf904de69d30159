"""Arranges a table's entries in rows and columns, and formats them as text.

`Pivot` holds the values. `grid_of` turns them into the `Grid` of texts that Markdown, LaTeX and the report show.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kernelsweep.config.expressions import numeric
from kernelsweep.config.result_columns import SUMMARY
from kernelsweep.grouping import grouped
from kernelsweep.present.views.aggregation import Key, Mark, Metric
from kernelsweep.present.views.intervals import TIME_COLUMNS, compares_times
from kernelsweep.present.views.labels import Naming, one_line
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import gap_by_status, gap_notes
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.present.views.units import ratio_texts, rounded
from kernelsweep.results.terminal_overview import counted

# A row's key, or None for the row of means, and a column's key.
Position = tuple[Key | None, Key]


@dataclass
class Value:
    """One item of the table's `values`, at every position. It has either numbers (`marks`) or `texts`."""

    reference: str
    measure: Metric | None = None
    marks: dict[Position, Mark] = field(default_factory=dict)
    best: set[Mark] = field(default_factory=set)
    texts: dict[Position, str] = field(default_factory=dict)


class Pivot:
    """One table of the config, with its values arranged by row and column but not yet formatted."""

    def __init__(self, study: Study, name: str) -> None:
        self.table = table = study.presentation.tables[name]
        self.selection = selection = Selection(study, table, ("tables", name))
        self.naming = Naming(selection)
        references = table.values or ["time_ns", *["speedup", "verdict"] * selection.has_speedups]
        selection.compute(*references)
        self.rows = table.rows or selection.varying(selection.axes, [*table.columns, *table.over]) or ["experiment"]
        if table.rows:
            selection.reject_implicit_pooling(table)
        self.row_keys: list[Key | None] = [*self.naming.ordered(self.rows, selection.entries, by_sort=True)]
        self.row_keys += [None] * bool(table.geomean and selection.entries)
        self.column_keys = self.naming.ordered(table.columns, selection.entries)
        self._winners = _Winners(selection, self.rows)
        has_ratios = any(compares_times(selection.formula(reference)) for reference in references)
        self.values = [self._value(reference, has_ratios) for reference in dict.fromkeys(references)]
        self.measures = [value.measure for value in self.values if value.measure]

    @property
    def notes(self) -> list[str]:
        gaps = {entry: gap for measure in reversed(self.measures) for entry, gap in measure.gaps.items()}
        if not self.measures:
            gaps = {entry: gap_by_status(entry) for entry in self.selection.entries if entry.row["status"] != "ok"}
        method = self._labelled_notes(lambda measure: measure.notes)
        if any(value.best for value in self.values):
            method.append("Bold: faster than all that share its baseline, beyond the margin.")
        if self.naming.baseline and any(measure.is_relative for measure in self.measures):
            method.insert(0, f"The baseline is {self.naming.baseline}.")
        caveats = self._labelled_notes(lambda measure: measure.caveats)
        return [*gap_notes(self.selection, gaps), *caveats, *method * self.table.notes]

    def _labelled_notes(self, notes_of: Callable[[Metric], list[str]]) -> list[str]:
        """The values' notes. A note on means names the values that it is about, unless it holds for all."""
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
            members = grouped(selection.entries, lambda entry: self._position(entry, False))
            members |= grouped(selection.entries if table.geomean else (), lambda entry: self._position(entry, True))
            return Value(reference, texts={position: self._text(reference, own) for position, own in members.items()})
        # Beside a speedup's interval, a time's range would only crowd the table.
        has_intervals = table.intervals and (compares_times(selection.formula(reference)) or not has_ratios)
        measure = Metric.of(selection, reference, has_intervals=has_intervals)
        marks = measure.marks([*self.rows, *table.columns], table.columns)
        marks += measure.overall(table.columns, table.columns) if table.geomean else []
        positions = {self._position(mark.entries[0], mark.is_overall): mark for mark in marks}
        return Value(reference, measure, positions, {mark for mark in marks if self._winners.is_best(mark, reference)})

    def _position(self, entry: Entry, is_overall: bool) -> Position:
        return None if is_overall else entry.key(self.rows), entry.key(self.table.columns)

    def _text(self, reference: str, entries: Sequence[Entry]) -> str:
        texts = Counter(
            self.naming.value(reference, e.values[reference]) for e in entries if e.values[reference] is not None
        )
        return "".join(texts) if len(entries) == 1 else counted(texts)


class _Winners:
    """Decides which entries may be shown as the best. The smallest time is not enough: the verdicts must agree."""

    def __init__(self, selection: Selection, rows: Sequence[str]) -> None:
        self._selection, shown = selection, set(selection.entries)
        # A baseline competes even where the table leaves it out.
        timed = [e for e in selection.whole if e.baseline and e.row["time_ns"] and (e in shown or e.is_baseline)]
        by_baseline = grouped(timed, lambda entry: (entry.baseline_cell, entry.row["case"], entry.row["baseline"]))
        self._rivals = {winner: own for own in by_baseline.values() if (winner := self._winner(own))}
        # Arms with different baselines were never compared, and bold would say that they were.
        work = [axis for axis in selection.axes if axis not in selection.arms or axis in ("gpu", "baseline")]
        for neighbours in grouped(selection.entries, lambda entry: entry.key([*rows, *work])).values():
            if len({entry.baseline_cell for entry in neighbours}) > 1:
                for entry in neighbours:
                    self._rivals.pop(entry, None)

    def is_best(self, mark: Mark, reference: str) -> bool:
        """Whether every entry behind the mark beat all its rivals.

        Verdicts are about time, so the value's other columns must be equal among the rivals.
        """
        formula = self._selection.formula(reference)
        others = formula.columns - TIME_COLUMNS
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
        # The two were never run side by side, but each was run beside the baseline.
        low, high = entry.row["speedup_low"], rival.row["speedup_high"]
        return bool(low and high and low > high * (1 + self._selection.own(entry, "margin")))


class Field(NamedTuple):
    """The text at one row and column of a table."""

    text: str = ""
    interval: str = ""
    is_best: bool = False


class Column(NamedTuple):
    """One column of a formatted table, with its headings."""

    # The heading above this column and its neighbours, if there are two rows of headings.
    group: str
    title: str
    is_numeric: bool
    fields: list[Field]


@dataclass
class Grid:
    """A table as the texts that a reader sees, before any format's escaping."""

    title: str
    columns: list[Column]
    # Whether the last row has the means.
    has_footer: bool
    notes: list[str]

    @property
    def rows(self) -> list[tuple[Field, ...]]:
        return [*zip(*(column.fields for column in self.columns), strict=True)]


def grid_of(pivot: Pivot) -> Grid:
    """Formats a pivot's headings and values as text."""
    naming, table = pivot.naming, pivot.table
    means = " or ".join(dict.fromkeys(measure.mean_name for measure in pivot.measures)) or "all"
    columns = [
        Column(
            "",
            naming.title(name),
            False,
            [Field(naming.value(name, k[n]) if k else means * (n == 0)) for k in pivot.row_keys],
        )
        for n, name in enumerate(pivot.rows)
    ]
    shown = [(value, *_fields(pivot, value)) for value in pivot.values]
    for key in pivot.column_keys:
        name = naming.key(table.columns, key)
        for value, title, fields in shown:
            if len(shown) == 1 or not _is_baselines_comparison(pivot, value, key):
                own = [fields.get((row, key), Field()) for row in pivot.row_keys]
                heading = (title, name) if name and len(shown) == 1 else (name, title)
                columns.append(Column(*heading, value.measure is not None, own))
    return Grid(one_line(table.title or ""), columns, None in pivot.row_keys, pivot.notes)


def _is_baselines_comparison(pivot: Pivot, value: Value, key: Key) -> bool:
    """Whether the column would only compare baselines with themselves, as their speedups and verdicts do."""
    own = [entry for entry in pivot.selection.entries if entry.key(pivot.table.columns) == key]
    is_comparison = value.measure.is_relative if value.measure else value.reference == "verdict"
    return is_comparison and all(entry.is_baseline for entry in own)


def _fields(pivot: Pivot, value: Value) -> tuple[str, dict[Position, Field]]:
    """The value's title, and its formatted field at each position."""
    if not (measure := value.measure):
        return pivot.naming.title(value.reference), {position: Field(texts) for position, texts in value.texts.items()}
    title, unit = pivot.naming.title_and_unit(measure, names_the_baseline=False)
    digits, fields = pivot.table.digits, {}
    ratios = ratio_texts([*value.marks.values()], digits) if measure.is_relative else {}
    # Counts get no decimals.
    digits = 1 if unit.size == 1 and all((m.value or 0.0).is_integer() for m in value.marks.values()) else digits
    for position, mark in value.marks.items():
        if mark.value is None:
            fields[position] = Field(mark.gap or "")
            continue
        ends = mark.interval and (mark.interval[0] / unit.size, mark.interval[1] / unit.size)
        text = ratios.get(mark) or rounded(mark.value / unit.size, ends, digits)
        interval = f"[{', '.join(text.interval)}]" if text.interval else ""
        fields[position] = Field(text.value, interval, mark in value.best)
    return title, fields
