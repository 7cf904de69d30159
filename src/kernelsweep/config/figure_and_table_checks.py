"""Validates the config's figures and tables.

The checks run twice: in the planner before any job, and again with the results when drawing.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from kernelsweep.config import result_columns
from kernelsweep.config.expressions import BadExpression, Formula, Formulas, Row, is_equal
from kernelsweep.config.figure_and_table_models import Figure, Presentation, View
from kernelsweep.config.result_columns import ALLOWED_VALUES
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.model.axis_values import as_text

# The columns that tell rows apart, besides the free axes.
AXES = ("experiment", "kernel", "flags", "gpu", "suite", "dataset", "case")


@contextmanager
def expression_errors_at(where: KeyPath) -> Iterator[None]:
    """Turns a BadExpression that is raised inside it into a ConfigError at this key path."""
    try:
        yield
    except BadExpression as problem:
        raise ConfigError(where, str(problem)) from None


def formulas_of(
    presentation: Presentation, identity: Collection[str], known: Collection[str], may_appear: Callable[[str], bool]
) -> Formulas:
    """An expression compiler for the `known` columns and the derived ones.

    `identity` is the columns that identify a cell, whose names no derived column may take.
    """
    for name in presentation.derived:
        if name in identity or name in result_columns.COLUMNS:
            raise ConfigError(("derived", name), "the summary has a column of this name. Rename it.")
    return Formulas({name: entry.formula for name, entry in presentation.derived.items()}, known, may_appear)


def compiled(view: View, where: KeyPath, formulas: Formulas) -> dict[str, Formula]:
    """Compiles each column or expression that a view refers to."""
    found = {}
    for key, reference in view.references():
        with expression_errors_at((*where, key)):
            found[reference] = formulas.of(reference)
    return found


def experiments_of(view: View, where: KeyPath, known: Sequence[str]) -> list[str]:
    """The experiments that a view shows, which must be among the `known` ones."""
    for name in view.experiment:
        if name not in known:
            raise ConfigError((*where, "experiment"), f"unknown experiment '{name}'. {suggestion(name, known)}")
    if not view.experiment and len(known) > 1 and not (isinstance(view, Figure) and view.script):
        raise ConfigError(where, f"say which experiment it shows, such as `experiment: {known[0]}`.")
    return view.experiment or [*known]


def is_chosen(row: Row, column: str, values: Iterable[str | None]) -> bool:
    """Whether the row has one of these values in a column. As in the matrix, a suite's name stands for its datasets."""
    return any(
        is_equal(value, row.get(column)) or (column == "dataset" and value is not None and value == row["suite"])
        for value in values
    )


def require_named_values(
    view: View, formulas: Mapping[str, Formula], rows: Sequence[Row], is_known: Callable[[str], bool], where: KeyPath
) -> None:
    """Raises if a view's `order`, `filter` or `exclude` names a value that cannot occur.

    `is_known` says of a column whether the rows have all its values.
    """
    named: list[tuple[str, str, str | None]] = [("order", c, v) for c, values in view.order.items() for v in values]
    for condition in view.conditions():
        if isinstance(condition.test, str):
            named += [(condition.key, *pair) for pair in formulas[condition.test].sought]
        else:
            named += [(condition.key, column, v) for column, values in condition.test.items() for v in values]
    for key, column, value in named:
        if is_known(column):
            require_value(rows, column, value, (*where, key))
        elif value is not None and value not in (words := ALLOWED_VALUES.get(column, [value])):
            raise ConfigError((*where, key), f"{column} is never '{value}'. {suggestion(value, words)}")


def require_value(rows: Sequence[Row], column: str, value: str | None, where: KeyPath) -> None:
    if not any(is_chosen(row, column, [value]) for row in rows):
        known = {as_text(row[column]) for row in rows if row.get(column) is not None}
        raise ConfigError(where, f"no cell has {column}={value or 'null'}. {suggestion(value or '', known)}")


def varying(rows: Sequence[Row], axes: Iterable[str], within: Iterable[str]) -> list[str]:
    """The axes that still vary among rows which are equal in the columns `within`."""
    columns = {axis: values for axis in axes if len(set(values := [row.get(axis) for row in rows])) > 1}
    known = [[row.get(name) for row in rows] for name in within] if columns else []
    distinct = max(1, len(set(zip(*known, strict=True))))
    return [axis for axis, values in columns.items() if len(set(zip(*known, values, strict=True))) > distinct]


def reject_implicit_pooling(
    rows: Sequence[Row], axes: Iterable[str], groups: Sequence[str], view: View, where: KeyPath
) -> None:
    """Raises if a view would average cells over an axis that the user did not list under `over`."""
    pooled = [*view.pooled, *["suite"] * ("dataset" in view.pooled)]
    loose = varying(rows, axes, [*groups, *pooled])
    if loose := [axis for axis in loose if axis != "suite" or "dataset" not in loose]:
        keys = "x, hue, row or col" if isinstance(view, Figure) else "rows or columns"
        raise ConfigError(
            where,
            f"cells that differ in {' and '.join(loose)} would be pooled. Put {'each' if loose[1:] else 'it'} "
            f"under {keys}, choose a value under filter, or pool with `over: [{', '.join([*view.pooled, *loose])}]`.",
        )
