"""Compiles an expression into single operations, so that each can be evaluated once for every distinct input.

A sum over seven axes has millions of inputs, but none of its six additions has more than a few hundred.
"""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kernelsweep.config.expressions import (
    MATH_FUNCTIONS,
    BadExpression,
    Compiler,
    Evaluate,
    Formula,
    Formulas,
    SubexpressionCache,
)


@dataclass(eq=False)
class Step:
    """A column of the matrix, or one operation on the results of other steps."""

    # The columns that it depends on, also through other steps.
    columns: frozenset[str]
    # None for a column. It takes a row that maps each of `inputs` to its value.
    evaluate: Evaluate | None = None
    inputs: Sequence["Step"] = ()


@dataclass
class Steps:
    """Compiles expressions over these columns and the `computed` ones, whose steps they share."""

    columns: Sequence[str]
    computed: Mapping[str, str]
    # Each column that an expression compares with a string literal, and that string.
    sought: list[tuple[str, str]] = field(default_factory=list)
    _named: dict[str, Step] = field(default_factory=dict)

    def named(self, name: str) -> Step:
        """The step of a column, computed or not."""
        if name not in self._named:
            # This finds an unknown name, a loop of definitions, and too long a chain of them.
            self._formulas().of(f"`{name}`")
            self._named[name] = self.of(self.computed[name]) if name in self.computed else Step(frozenset({name}))
        return self._named[name]

    def of(self, text: str) -> Step:
        compiler = _StepCompiler(self._formulas(), Formula(sought=self.sought), SubexpressionCache(), (), steps=self)
        return compiler.step(compiler.expression(text))

    def _formulas(self) -> Formulas:
        return Formulas(self.computed, self.columns, lambda _: False)


@dataclass(kw_only=True)
class _StepCompiler(Compiler):
    """A compiler whose operations read their operands from the row, in place of evaluating them."""

    steps: Steps
    # The operands of the operation that is being compiled.
    _inputs: list[Step] = field(default_factory=list)
    _compiled: dict[ast.expr, Step] = field(default_factory=dict)
    functions = MATH_FUNCTIONS

    def step(self, evaluate: Evaluate) -> Step:
        inputs = [*dict.fromkeys(self._inputs)]
        return Step(frozenset[str]().union(*(each.columns for each in inputs)), evaluate, inputs)

    def column(self, name: str) -> Evaluate:
        return self._reader(self.steps.named(name))

    def _node(self, node: ast.expr) -> Evaluate:
        if isinstance(node, ast.Constant | ast.Name):
            return super()._node(node)
        if node not in self._compiled:
            outer, self._inputs = self._inputs, []
            self._compiled[node], self._inputs = self.step(super()._node(self._in_pairs(node))), outer
        return self._reader(self._compiled[node])

    def _in_pairs(self, node: ast.expr) -> ast.expr:
        """Rewrites `max(a, b, c)` and `a < b < c` as operations on two values, which have far fewer distinct inputs."""
        match node:
            case ast.Call(ast.Name(id=name), [_, _, _, *_], []) if self.names[int(name[1:])] in ("min", "max"):
                return ast.Call(node.func, [ast.Call(node.func, node.args[:-1], []), node.args[-1]], [])
            case ast.Compare(left, ops, rights) if len(ops) > 1:
                parts = zip([left, *rights], ops, rights, strict=False)
                return ast.BoolOp(ast.And(), [ast.Compare(one, [op], [other]) for one, op, other in parts])
        return node

    def _operand(self, node: ast.expr) -> Evaluate:
        return self._node(node)

    def _call(self, name: str, arguments: list[ast.expr]) -> Evaluate:
        if name == "baseline":
            raise BadExpression("baseline() needs results. Use it under `derived`.")
        return super()._call(name, arguments)

    def _reader(self, step: Any) -> Evaluate:
        self._inputs.append(step)
        return lambda row, _: row[step]
