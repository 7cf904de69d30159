"""Applies an experiment's `where` and `computed` while its matrix is expanded, one axis at a time.

A condition removes combinations as soon as its axes are there, so most of a large product is never made. A combination
is a row of indices into the axes' values.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelsweep.config import result_columns
from kernelsweep.config.expression_steps import Step, Steps
from kernelsweep.config.expressions import BadExpression, conjuncts, is_equal
from kernelsweep.config.figure_and_table_checks import expression_errors_at
from kernelsweep.config.models import Experiment
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.plan.cell import NAMED_AXES, member_columns

# The limits of work for one experiment: partial combinations to test, and single operations to evaluate.
MAX_COMBINATIONS, MAX_OPERATIONS = 50_000_000, 1_000_000
_CHUNK_ROWS = 1 << 20
_LARGEST_EXACT_INTEGER = 2**53

# The values of each axis of one Cartesian product.
Product = Mapping[str, Sequence[Any]]
# For each axis, the index of its value in every combination.
_Rows = dict[str, np.ndarray]


class _Coded(NamedTuple):
    """A step's result for many combinations: its distinct values, and which of them each combination has."""

    values: Sequence[Any]
    codes: np.ndarray

    def mask(self, holds: Sequence[bool]) -> np.ndarray:
        return np.take(np.array(holds, bool), self.codes)


class _Expression(NamedTuple):
    step: Step
    text: str
    where: KeyPath


class Constraints:
    """An experiment's `where` and `computed`, compiled, with the work that they have taken so far."""

    def __init__(self, name: str, experiment: Experiment, products: Sequence[Product]) -> None:
        self.where: KeyPath = ("experiments", name)
        self.combinations = self.operations = 0
        columns = [*map(_columns_of, products)]
        steps = Steps(sorted(set[str]().union(*columns)), experiment.computed)
        self.computed: dict[str, _Expression] = {}
        for column, text in experiment.computed.items():
            place: KeyPath = (*self.where, "computed", column)
            if column in {*steps.columns, "revision", *result_columns.COLUMNS, *result_columns.PLACEHOLDERS}:
                raise ConfigError(place, "is the name of an axis, column or placeholder. Rename it.")
            with expression_errors_at(place):
                # Its own text first, so that a mistake in it is quoted as it was written.
                steps.of(text)
                self.computed[column] = _Expression(steps.named(column), text, place)
                _require_sought_values(steps, columns)
        self.conditions: list[_Expression] = []
        for number, text in enumerate(experiment.where):
            place = (*self.where, "where", *[number] * (len(experiment.where) > 1))
            with expression_errors_at(place):
                steps.of(text)
                self.conditions += [_Expression(steps.of(part), part, place) for part in conjuncts(text)]
                _require_sought_values(steps, columns)


class LegalCombinations:
    """The combinations of one product that meet the conditions. `count` is known before they are listed."""

    def __init__(self, constraints: Constraints, product: Product) -> None:
        self._constraints, self._product, self._columns = constraints, product, _columns_of(product)
        self._rows: _Rows = {}
        self._size = 1
        waiting = [*constraints.conditions]
        while waiting and self._size:
            # The condition that can be tested with the fewest further combinations.
            missing = min(map(self._missing_axes, waiting), key=self._product_of)
            self._charge(self._size * self._product_of(missing), missing)
            ready = [each for each in waiting if {*self._missing_axes(each)} <= {*missing}]
            waiting = [each for each in waiting if each not in ready]
            self._extend(missing, ready)
        self.count = self._size * self._product_of([axis for axis in product if axis not in self._rows])

    def __iter__(self) -> Iterator[tuple[tuple[Any, ...], dict[str, Scalar]]]:
        """Yields each combination's values and its computed ones, in the order of the whole product."""
        if not self.count:
            return
        self._extend([axis for axis in self._product if axis not in self._rows], [])
        order = np.lexsort([self._rows[axis] for axis in reversed([*self._product])])
        rows = {axis: self._rows[axis][order] for axis in self._product}
        computed = {name: self._computed(each, rows) for name, each in self._constraints.computed.items()}
        values = zip(*([self._product[axis][n] for n in own.tolist()] for axis, own in rows.items()), strict=True)
        for number, combination in enumerate(values):
            yield combination, {name: value for name, own in computed.items() if (value := own[number]) is not None}

    def _missing_axes(self, condition: _Expression) -> list[str]:
        axes = {self._columns[name][0] for name in condition.step.columns if name in self._columns}
        return [axis for axis in self._product if axis in axes and axis not in self._rows]

    def _product_of(self, axes: Sequence[str]) -> int:
        return math.prod(len(self._product[axis]) for axis in axes)

    def _charge(self, combinations: int, added: Sequence[str]) -> None:
        self._constraints.combinations += combinations
        if self._constraints.combinations > MAX_COMBINATIONS:
            axes = ", ".join(axis for axis in (*self._rows, *added) if len(self._product[axis]) > 1)
            problem = f"this would test {self._constraints.combinations:,} combinations of {axes}"
            remedy = "Shorten an axis, or add conditions on fewer axes, which are tested first."
            raise ConfigError(
                (*self._constraints.where, "where"), f"{problem}, and the limit is {MAX_COMBINATIONS:,}. {remedy}"
            )

    def _extend(self, axes: Sequence[str], conditions: Sequence[_Expression]) -> None:
        """Combines the rows with all values of these axes, and keeps what meets the conditions."""
        kept, sizes = [], []
        for start in range(0, total := self._size * self._product_of(axes), _CHUNK_ROWS):
            # The limits keep these within 32 bits, where division is several times as fast as np.unravel_index.
            numbers, rows = np.arange(start, min(total, start + _CHUNK_ROWS), dtype=np.int32), {}
            for axis in reversed(axes):
                quotients = numbers // (count := len(self._product[axis]))
                rows[axis], numbers = (numbers - quotients * count).astype(np.min_scalar_type(count)), quotients
            rows, size = {axis: own[numbers] for axis, own in self._rows.items()} | rows, len(numbers)
            for condition in conditions:
                holds = self._holds(condition, rows, size)
                rows, size = {axis: own[holds] for axis, own in rows.items()}, int(holds.sum())
            kept.append(rows)
            sizes.append(size)
        self._rows, self._size = {axis: np.concatenate([each[axis] for each in kept]) for axis in kept[0]}, sum(sizes)

    def _holds(self, condition: _Expression, rows: _Rows, size: int) -> np.ndarray:
        result, is_undefined, lacks_a_column = self._evaluate(condition, rows, size)
        if text := next((value for value in result.values if isinstance(value, str)), None):
            raise ConfigError(condition.where, f"gives the text '{text}', and not true or false. Compare it with ==.")
        holds: np.ndarray = result.mask([*map(bool, result.values)]) | (is_undefined & lacks_a_column)
        return holds

    def _computed(self, expression: _Expression, rows: _Rows) -> list[Scalar | None]:
        result, is_undefined, lacks_a_column = self._evaluate(expression, rows, self.count)
        for row in np.flatnonzero(is_undefined & ~lacks_a_column)[:1]:
            inputs = {name: self._column(name, rows, self.count) for name in sorted(expression.step.columns)}
            shown = " ".join(f"{name}={as_text(each.values[each.codes[row]])}" for name, each in inputs.items())
            remedy = "Leave such cells out with `where`."
            raise ConfigError(expression.where, f"{expression.text} has no finite value for [{shown}]. {remedy}")
        values = [*map(_whole_if_exact, result.values)]
        return [values[code] for code in result.codes.tolist()]

    def _evaluate(self, expression: _Expression, rows: _Rows, size: int) -> tuple[_Coded, np.ndarray, np.ndarray]:
        """The expression's result, where it has none, and where a column that it reads is missing."""
        known, problems = dict[Step, _Coded](), list[BadExpression]()
        result = self._result_of(expression.step, rows, size, known, problems)
        is_undefined, lacks_a_column = result.mask([value is None for value in result.values]), np.zeros(size, bool)
        for column in (
            (self._column(name, rows, size) for name in expression.step.columns) if is_undefined.any() else ()
        ):
            lacks_a_column |= column.mask([value is None for value in column.values])
        if problems and (is_undefined & ~lacks_a_column).any():
            raise ConfigError(expression.where, str(problems[0]))
        return result, is_undefined, lacks_a_column

    def _column(self, name: str, rows: _Rows, size: int) -> _Coded:
        if name not in self._columns:
            return _Coded([None], np.zeros(size, np.uint8))
        axis, values = self._columns[name]
        return _Coded(values, rows[axis])

    def _result_of(
        self, step: Step, rows: _Rows, size: int, known: dict[Step, _Coded], problems: list[BadExpression]
    ) -> _Coded:
        if step.evaluate is None:
            return self._column(min(step.columns), rows, size)
        if step in known:
            return known[step]
        inputs = [self._result_of(each, rows, size, known, problems) for each in step.inputs]
        count, distinct, codes = _distinct(inputs, size)
        self._constraints.operations += count
        if self._constraints.operations > MAX_OPERATIONS:
            problem = f"`where` and `computed` would take over {MAX_OPERATIONS:,} operations on distinct values"
            raise ConfigError(self._constraints.where, f"{problem}, which is the limit. Shorten an axis that they use.")
        operands = [[each.values[code] for code in own.tolist()] for each, own in zip(inputs, distinct, strict=True)]
        numbered, numbers = dict[object, tuple[int, Any]](), []
        for number in range(count):
            row: dict[Any, Any] = {each: own[number] for each, own in zip(step.inputs, operands, strict=True)}
            try:
                value = step.evaluate(row, {})
            except BadExpression as problem:
                # Another operand may decide without it, as in `tile == 'auto' or tile > 8`.
                problems[:], value = problems or [problem], None
            # 1, 1.0, 1.00 and true are equal, but are written differently.
            numbers.append(numbered.setdefault((type(value), getattr(value, "text", value)), (len(numbered), value))[0])
        renumbered = np.array(numbers, np.min_scalar_type(len(numbered))).take(codes)
        known[step] = _Coded([value for _, value in numbered.values()], renumbered)
        return known[step]


def _distinct(inputs: Sequence[_Coded], size: int) -> tuple[int, list[np.ndarray], np.ndarray]:
    """The distinct combinations of the inputs' values: their count, each input's codes in them, and each row's own."""
    count, distinct = min(1, size), list[np.ndarray]()
    codes: np.ndarray = np.zeros(size, np.uint8)
    for each in inputs:
        width, most = len(each.values), count * len(each.values)
        combined = codes.astype(np.min_scalar_type(most + width)) * width + each.codes if distinct else each.codes
        if most > _CHUNK_ROWS:
            found, codes = np.unique(combined, return_inverse=True)
        else:
            # A table is ten times as fast as sorting.
            occurs = np.zeros(most, bool)
            occurs[combined] = True
            found = np.flatnonzero(occurs)
            codes = combined if len(found) == most else (np.cumsum(occurs) - 1).astype(combined.dtype).take(combined)
        count, distinct = len(found), [*(own[found // width] for own in distinct), found % width]
    return count, distinct, codes


def _columns_of(product: Product) -> dict[str, tuple[str, list[Any]]]:
    """The columns that an expression can read: each with its axis, and its value for each of that axis's values."""
    members = [*map(member_columns, product["dataset"])]
    return {
        "kernel": ("kernel", [*product["kernel"]]),
        "gpu": ("gpu", [gpu.label if gpu else "cpu" for gpu in product["gpu"]]),
        "flags": ("flags", [*product["flags"]]),
        **{name: ("dataset", [each.get(name) for each in members]) for name in set[str]().union(*members)},
        **{axis: (axis, [each.value for each in own]) for axis, own in product.items() if axis not in NAMED_AXES},
    }


def _require_sought_values(steps: Steps, columns: Sequence[Mapping[str, tuple[str, list[Any]]]]) -> None:
    """Rejects a comparison with a name that is misspelt, and so would never hold. The GPUs differ between machines."""
    for name, text in (each for each in steps.sought if each[0] in steps.columns and each[0] != "gpu"):
        values = [value for own in columns if name in own for value in own[name][1] if value is not None]
        if not any(is_equal(text, value) for value in values):
            raise BadExpression(f"no cell has {name}={text}. {suggestion(text, {*map(as_text, values)})}")


def _whole_if_exact(value: Any) -> Any:
    """Arithmetic gives floats, and a command needs 256 and not 256.0."""
    is_whole = type(value) is float and value.is_integer() and abs(value) < _LARGEST_EXACT_INTEGER
    return int(value) if is_whole else value
