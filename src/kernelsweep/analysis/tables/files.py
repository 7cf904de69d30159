"""From a table in the config to its Markdown, LaTeX and CSV files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelsweep.analysis.tables.grid import grid_of
from kernelsweep.analysis.tables.latex import as_latex
from kernelsweep.analysis.tables.markdown import as_markdown
from kernelsweep.analysis.tables.pivot import Pivot, Value
from kernelsweep.analysis.views.measure import Key
from kernelsweep.analysis.views.study import Study
from kernelsweep.formats.spreadsheets import as_csv
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically


def write_table(study: Study, name: str) -> Path:
    markdown, latex, csv = layout.table_files(name, study.results)
    grid = grid_of(pivot := Pivot(study, name))
    write_atomically(markdown, as_markdown(grid).encode(errors="replace"))
    write_atomically(latex, as_latex(grid).encode(errors="replace"))
    write_atomically(csv, as_csv(zip(*_columns(pivot), strict=True)))
    return markdown


def _columns(pivot: Pivot) -> Iterator[list[Any]]:
    """Each under its heading, with every digit and in the summary's units."""
    mean = next((measure.name_of_the_mean for measure in pivot.measures), "all")
    for n, name in enumerate(pivot.rows):
        yield [name, *(pivot.naming.stored(name, key[n]) if key else mean for key in pivot.row_keys)]
    for key in pivot.column_keys:
        chosen = (f"{name}={pivot.naming.written(name, v)}" for name, v in zip(pivot.table.columns, key, strict=True))
        suffix = f" [{', '.join(chosen)}]" if key else ""
        for value in pivot.values:
            for ending, fields in _fields(pivot, value, key).items():
                yield [f"{value.reference}{ending}{suffix}", *fields]


def _fields(pivot: Pivot, value: Value, key: Key) -> dict[str, list[Any]]:
    if not value.measure:
        return {"": [value.words.get((row, key)) for row in pivot.row_keys]}
    marks = [value.marks.get((row, key)) for row in pivot.row_keys]
    fields: dict[str, list[Any]] = {"": [mark and mark.value for mark in marks]}
    if any(mark.interval for mark in value.marks.values()):
        fields |= {end: [m and m.interval and m.interval[n] for m in marks] for n, end in enumerate(("_low", "_high"))}
    if value.best:
        fields["_best"] = [mark and mark in value.best for mark in marks]
    if any(mark.gap for mark in value.marks.values()):
        fields["_status"] = [mark and (mark.gap or "ok") for mark in marks]
    return fields
