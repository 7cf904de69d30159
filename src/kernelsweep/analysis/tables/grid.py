"""A pivot as the texts that a reader sees, before any format's escaping."""

from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.analysis.tables.pivot import Pivot, Place, Value
from kernelsweep.analysis.views.measure import Key
from kernelsweep.analysis.views.naming import one_line
from kernelsweep.analysis.views.significant_digits import ratio_texts, rounded


class Field(NamedTuple):
    text: str = ""
    interval: str = ""
    is_best: bool = False


class Column(NamedTuple):
    # The name above this column and its neighbours, if there are two tiers.
    group: str
    title: str
    is_numeric: bool
    fields: list[Field]


@dataclass
class Grid:
    title: str
    columns: list[Column]
    # Whether the last row has the means.
    has_footer: bool
    notes: list[str]

    @property
    def rows(self) -> list[tuple[Field, ...]]:
        return [*zip(*(column.fields for column in self.columns), strict=True)]


def grid_of(pivot: Pivot) -> Grid:
    naming, table = pivot.naming, pivot.table
    means = " or ".join(dict.fromkeys(measure.name_of_the_mean for measure in pivot.measures)) or "all"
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
            if len(shown) == 1 or not _says_nothing(pivot, value, key):
                own = [fields.get((row, key), Field()) for row in pivot.row_keys]
                heading = (title, name) if name and len(shown) == 1 else (name, title)
                columns.append(Column(*heading, value.measure is not None, own))
    return Grid(one_line(table.title or ""), columns, None in pivot.row_keys, pivot.notes)


def _says_nothing(pivot: Pivot, value: Value, key: Key) -> bool:
    """As a baseline's speedups and verdicts do."""
    own = [entry for entry in pivot.selection.entries if entry.key(pivot.table.columns) == key]
    is_comparison = value.measure.is_relative if value.measure else value.reference == "verdict"
    return is_comparison and all(entry.is_baseline for entry in own)


def _fields(pivot: Pivot, value: Value) -> tuple[str, dict[Place, Field]]:
    """With their title."""
    if not (measure := value.measure):
        return pivot.naming.title(value.reference), {place: Field(words) for place, words in value.words.items()}
    (title, unit), digits, fields = pivot.naming.of_measure(measure, names_the_baseline=False), pivot.table.digits, {}
    ratios = ratio_texts([*value.marks.values()], digits) if measure.is_relative else {}
    # Counts get no decimals.
    digits = 1 if unit.size == 1 and all((m.value or 0.0).is_integer() for m in value.marks.values()) else digits
    for place, mark in value.marks.items():
        if mark.value is None:
            fields[place] = Field(mark.gap or "")
            continue
        ends = mark.interval and (mark.interval[0] / unit.size, mark.interval[1] / unit.size)
        text = ratios.get(mark) or rounded(mark.value / unit.size, ends, digits)
        fields[place] = Field(text.value, f"[{', '.join(text.interval)}]" if text.interval else "", mark in value.best)
    return title, fields
