"""Compiles the config's expressions: arithmetic and conditions over a row's columns.

Python's parser reads them, and nothing is passed to `eval`.
"""

import ast
import math
import operator
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any, ClassVar

from kernelsweep.errors import suggestion
from kernelsweep.model.axis_values import as_text

Row = Mapping[str, Any]
# Computes a value from a row and its baseline's row.
Evaluate = Callable[[Row, Row], Any]

_TOKEN = re.compile(
    r"""(?P<kept>'[^']*'|"[^"]*"|[0-9.]+(?:[eE][-+]?[0-9]+)?)|`(?P<quoted>[^`]+)`|(?P<name>[^\W\d][\w.]*)"""
)
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_KEYWORDS = {word: word for word in ("and", "or", "not", "in", "if", "else")} | {"true": "True", "false": "False"}
_ARITHMETIC: dict[type, Callable[..., float]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: math.pow},
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_ORDERINGS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_UNARY_FUNCTIONS: dict[str, Callable[..., float]] = {
    name: getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "ceil", "floor")
} | {"abs": abs}
_VARIADIC_FUNCTIONS: dict[str, Callable[..., float]] = {"min": min, "max": max}
MATH_FUNCTIONS = (*_UNARY_FUNCTIONS, *_VARIADIC_FUNCTIONS)
_MAX_LENGTH = 1000
_MAX_DEPTH = 100


class BadExpression(ValueError):
    """Raised for an expression that cannot be compiled or evaluated, with a message for the user."""


@dataclass
class Formula:
    """A compiled column name or expression, with the columns that it reads."""

    evaluate: Evaluate = lambda _row, _baseline: None
    # The columns that it reads, with derived columns expanded.
    columns: set[str] = field(default_factory=set)
    baseline_columns: set[str] = field(default_factory=set)
    # Each column that it compares with a string literal, and that string.
    sought: list[tuple[str, str]] = field(default_factory=list)

    def evaluate_rows(self, rows: Iterable[tuple[Row, Row]]) -> list[Any]:
        """Evaluates the formula for each pair of a row and its baseline's row.

        Text in place of a number gives None, since an axis may mix both. If that happens in every row, it raises.
        """
        values, problems = list[Any](), []
        for row, baseline in rows:
            try:
                values.append(self.evaluate(row, baseline))
            except BadExpression as problem:
                values.append(None)
                problems.append(problem)
        if problems and len(problems) == len(values):
            raise problems[0]
        return values


class Formulas:
    """Compiles expressions, given the known columns and the config's `derived` ones.

    `may_appear` says whether a name could be a column that only a measurement reveals.
    """

    def __init__(self, derived: Mapping[str, str], known: Collection[str], may_appear: Callable[[str], bool]) -> None:
        self._derived, self._known, self._may_appear = derived, known, may_appear

    def of(self, text: str) -> Formula:
        """Compiles a column's name, or else an expression."""
        formula = Formula()
        is_name = text in self._known or text in self._derived
        compiler = Compiler(self, formula, shared := SubexpressionCache(), ())
        formula.evaluate = shared.around(compiler.column(text) if is_name else compiler.expression(text))
        return formula

    def definition(self, name: str) -> str | None:
        """A derived column's expression, or None for any other column. Raises for an unknown name."""
        if name not in self._known and name not in self._derived and not self._may_appear(name):
            raise BadExpression(f"unknown column '{name}'. {suggestion(name, [*self._known, *self._derived])}")
        return self._derived.get(name)


def numeric(value: Any) -> float | None:
    """The value as a float, or None if it is not a number.

    Numeric text counts, since an attribute from a file's path is text.
    """
    return _number_in(value) if isinstance(value, str) else float(value) if isinstance(value, int | float) else None


def as_number(value: Any) -> float | None:
    """Like `numeric`, but raises BadExpression for a value that is neither a number nor None."""
    if (number := numeric(value)) is None and value is not None:
        raise BadExpression(f"'{value}' is not a number. Name a column of numbers.")
    return number


def is_equal(written: Any, actual: Any) -> bool:
    """Whether a value in the config equals one in a row.

    Two strings are compared as text, so that the version 1.10 is not 1.1.
    """
    if written is None or actual is None or (isinstance(written, str) and isinstance(actual, str)):
        return bool(written == actual)
    if isinstance(written, bool) or isinstance(actual, bool):
        return as_text(written) == as_text(actual)
    return numeric(written) is not None and numeric(written) == numeric(actual)


def conjuncts(text: str) -> list[str]:
    """Splits a condition at its top-level `and`s, into parts that must each hold."""
    depth, cuts = 0, [(0, 0)]
    for token in re.finditer(rf"{_TOKEN.pattern}|[()\[\]]", text):
        depth += (token[0] in "([") - (token[0] in ")]")
        if depth == 0 and token[0] in ("or", "if"):
            return [text]
        cuts += [token.span()] * (depth == 0 and token[0] == "and")
    return [text[start:end].strip() for (_, start), (end, _) in pairwise([*cuts, (len(text), 0)])]


@lru_cache(maxsize=4096)
def _number_in(text: str) -> float | None:
    return float(text) if _NUMBER.fullmatch(text) else None


class SubexpressionCache:
    """Caches, for one row, the subexpressions that a formula may use more than once.

    Without it, the work could double at each level of nesting.
    """

    def __init__(self) -> None:
        self._compiled: dict[Hashable, Evaluate] = {}
        self._values: dict[Evaluate, Any] = {}

    def get(self, identity: Hashable, compile_it: Callable[[], Evaluate]) -> Evaluate:
        if identity not in self._compiled:
            part, values = compile_it(), self._values

            def once(row: Row, baseline: Row) -> Any:
                if part not in values:
                    values[part] = part(row, baseline)
                return values[part]

            self._compiled[identity] = once
        return self._compiled[identity]

    def around(self, whole: Evaluate) -> Evaluate:
        def evaluate(row: Row, baseline: Row) -> Any:
            self._values.clear()
            return whole(row, baseline)

        return evaluate if self._compiled else whole


@dataclass
class Compiler:
    """Turns an expression's syntax tree into nested Python functions."""

    formulas: Formulas
    formula: Formula
    shared: SubexpressionCache
    # The derived columns that are being expanded, outermost first.
    within: tuple[str, ...]
    at_baseline: bool = False
    names: list[str] = field(default_factory=list)
    functions: ClassVar[tuple[str, ...]] = ("baseline", *MATH_FUNCTIONS)

    def column(self, name: str) -> Evaluate:
        if (definition := self.formulas.definition(name)) is None:
            (self.formula.baseline_columns if self.at_baseline else self.formula.columns).add(name)
            return (lambda _, baseline: baseline.get(name)) if self.at_baseline else lambda row, _: row.get(name)
        if name in self.within:
            raise BadExpression(
                f"'{name}' is defined by itself: {' uses '.join((*self.within, name))}. Break the loop."
            )
        if len(self.within) >= _MAX_DEPTH:
            raise BadExpression(
                f"'{self.within[0]}' goes through over {_MAX_DEPTH} derived columns. Join some of them."
            )
        inner = Compiler(self.formulas, self.formula, self.shared, (*self.within, name), self.at_baseline)
        return self.shared.get((name, self.at_baseline), partial(inner.expression, definition))

    def expression(self, text: str) -> Evaluate:
        if len(text) > _MAX_LENGTH:
            raise BadExpression(f"an expression has at most {_MAX_LENGTH} characters. Name its parts under `derived`.")
        try:
            return self._node(ast.parse(" ".join(_TOKEN.sub(self._token, text).split("\n")).strip(), mode="eval").body)
        except BadExpression:
            raise
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise BadExpression(
                f"'{text}' is neither a column nor an expression. Use + - * / // % **, comparisons, and, or, not, "
                f"in, if and else, and {', '.join(self.functions)}. A name with other signs goes in `backticks`."
            ) from None

    def _token(self, token: re.Match[str]) -> str:
        """Replaces a name with a safe identifier, since ncu's names hold dots and an axis may be called `lambda`."""
        if token["kept"] or token["name"] in _KEYWORDS:
            return token["kept"].replace("\\", "\\\\") if token["kept"] else _KEYWORDS[token["name"]]
        self.names.append(token["name"] or token["quoted"])
        return f" _{len(self.names) - 1} "

    def _node(self, node: ast.expr) -> Evaluate:
        match node:
            case ast.Constant(value=int() | float() | str() as constant):
                return lambda _row, _baseline: constant
            case ast.Name(id=name):
                return self.column(self.names[int(name[1:])])
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _calculation(_ARITHMETIC[type(op)], [self._node(left), self._node(right)])
            case ast.UnaryOp(op, operand) if type(op) in _ARITHMETIC:
                return _calculation(_ARITHMETIC[type(op)], [self._node(operand)])
            case ast.UnaryOp(ast.Not(), operand):
                return _negation(self._node(operand))
            case ast.BoolOp(op, values):
                return _logical(isinstance(op, ast.Or), [*map(self._node, values)])
            case ast.Compare(left, ops, rights):
                return _logical(False, [*map(self._comparison, [left, *rights], ops, rights)])
            case ast.IfExp(test, body, orelse):
                return _conditional(self._node(test), self._node(body), self._node(orelse))
            case ast.Call(ast.Name(id=name), arguments, []):
                return self._call(self.names[int(name[1:])], arguments)
        raise SyntaxError

    def _comparison(self, left: ast.expr, op: ast.cmpop, right: ast.expr) -> Evaluate:
        if type(op) in _ORDERINGS:
            return _calculation(_ORDERINGS[type(op)], [self._operand(left), self._operand(right)])
        if isinstance(op, ast.In | ast.NotIn) and not isinstance(right, ast.List | ast.Tuple):
            raise SyntaxError
        listed = right.elts if isinstance(right, ast.List | ast.Tuple) else [right]
        if isinstance(left, ast.Name):
            texts = (each.value for each in listed if isinstance(each, ast.Constant) and isinstance(each.value, str))
            self.formula.sought += [(self.names[int(left.id[1:])], text) for text in texts]
        found = _membership(self._operand(left), [*map(self._operand, listed)])
        return found if isinstance(op, ast.Eq | ast.In) else _negation(found)

    def _operand(self, node: ast.expr) -> Evaluate:
        """Compiles one operand of a comparison. It is cached, since in `a < b < c` two comparisons use b."""
        is_simple = isinstance(node, ast.Constant | ast.Name)
        return self._node(node) if is_simple else self.shared.get(node, partial(self._node, node))

    def _call(self, name: str, arguments: list[ast.expr]) -> Evaluate:
        if name not in self.functions:
            raise BadExpression(f"unknown function '{name}'. {suggestion(name, self.functions)}")
        if len(arguments) < 2 if name in _VARIADIC_FUNCTIONS else len(arguments) != 1:
            raise BadExpression(f"{name} takes {'two or more values' if name in _VARIADIC_FUNCTIONS else 'one value'}.")
        if name == "baseline":
            return Compiler(self.formulas, self.formula, self.shared, self.within, True, self.names)._node(arguments[0])
        return _calculation((_UNARY_FUNCTIONS | _VARIADIC_FUNCTIONS)[name], [*map(self._node, arguments)])


def _calculation(function: Callable[..., Any], operands: list[Evaluate]) -> Evaluate:
    """Applies a function to numeric operands. The result is None if an operand is, or if there is no finite answer."""

    def evaluate(row: Row, baseline: Row) -> Any:
        try:
            numbers = [as_number(operand(row, baseline)) for operand in operands]
            result = None if None in numbers else function(*numbers)
        except BadExpression:
            raise
        except (ArithmeticError, ValueError):
            return None
        return result if result is not None and math.isfinite(result) else None

    return evaluate


def _negation(operand: Evaluate) -> Evaluate:
    return lambda row, baseline: None if (value := operand(row, baseline)) is None else not value


def _logical(decides: bool, operands: list[Evaluate]) -> Evaluate:
    """Three-valued `or` (if `decides` is true) or `and`.

    A true operand decides `or`, and a false one `and`, even if others are None.
    """

    def evaluate(row: Row, baseline: Row) -> bool | None:
        values = [operand(row, baseline) for operand in operands]
        if any(value is not None and bool(value) == decides for value in values):
            return decides
        return None if None in values else not decides

    return evaluate


def _conditional(test: Evaluate, if_true: Evaluate, if_false: Evaluate) -> Evaluate:
    return lambda *rows: None if (holds := test(*rows)) is None else (if_true if holds else if_false)(*rows)


def _membership(item: Evaluate, options: list[Evaluate]) -> Evaluate:
    def evaluate(row: Row, baseline: Row) -> bool | None:
        value = item(row, baseline)
        return None if value is None else any(is_equal(option(row, baseline), value) for option in options)

    return evaluate
