"""Checks the figures and tables against the planned cells, so that a mistake in them costs no GPU time."""

import ast
import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.config import figure_and_table_checks, result_columns
from kernelsweep.config.expressions import Formula, Row, numeric
from kernelsweep.config.figure_and_table_checks import AXES, expression_errors_at, is_chosen, require_value
from kernelsweep.config.figure_and_table_models import TUNING_KINDS, Condition, Figure, View
from kernelsweep.config.models import Config
from kernelsweep.errors import ConfigError, KeyPath, suggestion
from kernelsweep.plan.cell import Cell
from kernelsweep.plan.cell_plans import CellPlan
from kernelsweep.plan.deps.project_files import ProjectFiles, path_hint

# Columns that split one cell into several rows. Grouping by them separates no other axis.
_WITHIN_A_CELL = ("case", "baseline")


def check_views(config: Config, plans: Sequence[tuple[Cell, CellPlan | None]], project: ProjectFiles) -> None:
    """Takes every cell of the matrix. One that a search has not tried has no plan."""
    if not (config.derived or config.labels or config.figures or config.tables):
        return
    checker = _ViewChecker(config, plans)
    for name in config.derived:
        with expression_errors_at(("derived", name)):
            checker.check_formula(checker.formulas.of(name))
    checker.check_labels(config.labels, ("labels",), set())
    for section in ("figures", "tables"):
        for name, view in getattr(config, section).items():
            checker.check(view, (section, name))
    for name, figure in config.figures.items():
        script_sources(figure, project, ("figures", name))


def script_sources(figure: Figure, project: ProjectFiles, where: KeyPath) -> tuple[str, ...]:
    """A figure's script and the files that its `sources` name.

    Raises ConfigError if one is missing, or the script is not valid Python.
    """
    if not figure.script:
        return ()
    if not os.path.isfile(script := project.absolute(figure.script)):
        problem = f"there is no file '{figure.script}'. {path_hint(Path(project.root), figure.script)}"
        raise ConfigError((*where, "script"), problem)
    try:
        ast.parse(Path(script).read_bytes())
    except (SyntaxError, ValueError) as error:
        raise ConfigError((*where, "script"), f"{figure.script} is not valid Python: {error}.") from None
    for entry in (entry for entry in figure.sources if not project.matching(entry)):
        raise ConfigError((*where, "sources"), f"no file matches '{entry}'. {path_hint(Path(project.root), entry)}")
    return script, *(
        file for entry in figure.sources for each in project.matching(entry) for file in project.expand(each)
    )


class _ViewChecker:
    """Checks views against the summary's rows and columns, as far as the plan predicts them."""

    def __init__(self, config: Config, plans: Sequence[tuple[Cell, CellPlan | None]]) -> None:
        cells = [cell for cell, _ in plans]
        self._config, self._rows = config, [cell.columns() for cell in cells]
        self._is_baseline = [bool(plan and plan.reference and plan.reference[1] is plan) for _, plan in plans]
        self._settings = {cell.settings for cell in cells}
        self._axes = [*AXES, *dict.fromkeys(axis for cell in cells for axis in cell.axes)]
        self._identity = set[str]().union(*self._rows)
        own = [result_columns.own_column(name, self._identity) for name in (*result_columns.SUMMARY, "cell")]
        has_files = any(cell.member and (cell.member.file or cell.member.generate) for cell in cells)
        metrics = {entry for settings in self._settings for entry in ncu_metrics.entries_of(settings.profile.metrics)}
        self._known = {*self._identity, *own, *result_columns.SHAPE * has_files, *ncu_metrics.ALWAYS_SHOWN}
        self._known |= {ncu_metrics.DURATION, *(entry for entry in metrics if ":" not in entry)}
        self._known |= {*map(result_columns.category_column, self._categories)}
        self.formulas = figure_and_table_checks.formulas_of(
            config, self._identity, self._known, partial(ncu_metrics.may_produce_metric, metrics)
        )

    def check(self, view: View, where: KeyPath) -> None:
        experiments = figure_and_table_checks.experiments_of(view, where, [*self._config.experiments])
        formulas = figure_and_table_checks.compiled(view, where, self.formulas)
        rows = [row for row in self._rows if row["experiment"] in experiments]
        figure_and_table_checks.require_named_values(view, formulas, rows, self._is_known_in_advance, where)
        for key, reference in view.references():
            with expression_errors_at((*where, key)):
                self.check_formula(formulas[reference])
        self.check_labels(view.labels, (*where, "labels"), {"x", "y", "value", *formulas})
        self._check_baselines(view, where, experiments, formulas)
        is_tuned = any(self._config.experiments[name].tune for name in experiments)
        if isinstance(view, Figure) and view.kind in TUNING_KINDS and not is_tuned:
            raise ConfigError((*where, "kind"), f"shows a search. Give the experiment {experiments[0]} a `tune`.")
        self._check_numbers(view, where, rows)
        with expression_errors_at(where):
            chosen = self._filtered_rows(view, experiments, formulas)
        if chosen == []:
            raise ConfigError(where, "filter and exclude leave no cell. Widen them.")
        if chosen and not view.has_automatic_layout and (groups := self._groups(view, formulas)) is not None:
            drawn = [self._rows[n] for n in chosen if not (view.leaves_out_baselines and self._is_baseline[n])]
            figure_and_table_checks.reject_implicit_pooling(drawn, self._axes, groups, view, where)

    def check_formula(self, formula: Formula) -> None:
        """Evaluates a formula, which raises if it does arithmetic on text.

        One row for each combination of the values that it reads is enough.
        """
        columns = sorted((formula.columns | formula.baseline_columns) & self._identity)
        distinct = {tuple([row.get(column) for column in columns]): row for row in self._rows}
        formula.evaluate_rows((row, row) for row in distinct.values())

    def check_labels(self, labels: dict[str, str], where: KeyPath, extra_names: set[str]) -> None:
        for key in (key for key in labels if key not in extra_names):
            column, equals, value = key.partition("=")
            if column not in self._known and (owner := self._column_with(key)):
                raise ConfigError((*where, key), f"is a value, and not a column. Write {owner}={key}.")
            if column != "category" and column not in extra_names:
                with expression_errors_at((*where, key)):
                    self.formulas.definition(column)
            if equals and self._is_known_in_advance(column):
                require_value(self._rows, column, value, (*where, key))

    def _check_baselines(self, view: View, where: KeyPath, names: list[str], formulas: dict[str, Formula]) -> None:
        compares = any(each.baseline_columns or "speedup" in each.columns for each in formulas.values())
        compares |= isinstance(view, Figure) and (view.normalise or view.kind == "forest")
        if compares and not any(self._config.experiments[name].compare for name in names):
            raise ConfigError(where, f"needs a baseline. Give the experiment {names[0]} a `compare`.")

    def _check_numbers(self, view: View, where: KeyPath, rows: Sequence[Row]) -> None:
        figure = view if isinstance(view, Figure) else Figure()
        for reference in (*figure.measures, *([view.sort.removeprefix("-")] if view.sort else ())):
            values = {row.get(reference) for row in rows} - {None}
            if result_columns.SUMMARY.get(reference) == "text" or (values and all(numeric(v) is None for v in values)):
                raise ConfigError(where, f"{reference} is not a number. Name a column of numbers, such as time_ns.")
        known = [*self._categories, "kernel", "copy", "memset", "allocation"]
        for name in (name for name in figure.categories if name not in known):
            raise ConfigError((*where, "categories"), f"unknown category '{name}'. {suggestion(name, known)}")

    def _is_known_in_advance(self, column: str) -> bool:
        """Whether the plan knows all of a column's values.

        For `gpu` it does only if the GPUs are declared; otherwise they are those that this machine happens to know.
        """
        is_counted = column in result_columns.SHAPE
        return column in self._identity and not is_counted and (column != "gpu" or bool(self._config.gpus))

    def _column_with(self, value: str) -> str | None:
        return next((axis for axis in self._axes if any(is_chosen(row, axis, [value]) for row in self._rows)), None)

    def _filtered_rows(self, view: View, experiments: list[str], formulas: dict[str, Formula]) -> list[int] | None:
        """The indices of the rows that pass the view's filters, or None if that depends on the results."""
        chosen = [number for number, row in enumerate(self._rows) if row["experiment"] in experiments]
        for condition in view.conditions():
            read = [formulas[reference] for reference in condition.references]
            columns = set[str]().union(*(formula.columns for formula in read))
            if condition.keeps and columns <= {*_WITHIN_A_CELL}:
                continue
            if not all(map(self._is_known_in_advance, columns)) or any(formula.baseline_columns for formula in read):
                return None
            holds = _holds(condition, [self._rows[number] for number in chosen], formulas)
            chosen = [number for number, own in zip(chosen, holds, strict=True) if own == condition.keeps]
        return chosen

    def _groups(self, view: View, formulas: dict[str, Formula]) -> list[str] | None:
        """The planned columns that separate the view's bars, points or entries, and possibly more.

        None if that depends on the results.
        """
        groups = set[str]()
        for formula in (formulas[reference] for reference in (*view.groups, *view.over)):
            for column in {*formula.columns, *formula.baseline_columns}.difference(_WITHIN_A_CELL):
                if column not in self._identity and column not in result_columns.SHAPE:
                    return None
                groups |= {"suite", "dataset"} if column in result_columns.SHAPE else {column}
        return sorted(groups)

    @cached_property
    def _categories(self) -> list[str]:
        return sorted({name for settings in self._settings for name in settings.trace.categories})


def _holds(condition: Condition, rows: Sequence[Row], formulas: dict[str, Formula]) -> list[bool]:
    values = {name: formulas[name].evaluate_rows((row, row) for row in rows) for name in condition.references}
    if isinstance(test := condition.test, str):
        return [*map(bool, values[test])]
    computed = ({"suite": row["suite"]} | {name: values[name][n] for name in test} for n, row in enumerate(rows))
    return [all(is_chosen(row, *pair) for pair in test.items()) for row in computed]
