"""The titles of a view's columns, and the labels and order of their values."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import takewhile
from typing import Any

from kernelsweep.config.expressions import is_equal, numeric
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.present.views.aggregation import Key, Metric
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.present.views.units import Unit, base_unit, with_prefix
from kernelsweep.results.metric_labels import label_of


class Naming:
    """The titles, labels and sort order of one view, from the config's `labels`, `order` and `sort` or by default."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self._study, self._view = selection, selection.study, selection.view
        self._labels = self._study.presentation.labels | self._view.labels
        self._positions = cache(self._positions_of)

    def label(self, name: str) -> str | None:
        return one_line(self._labels[name]) if name in self._labels else None

    def axis_label(self, role: str) -> str | None:
        """The label of a figure's `x`, `y` or `value`; None if it has none, or a column has this name."""
        is_a_column = role in self._study.names or role in self._study.presentation.derived
        return None if is_a_column else self.label(role)

    def title(self, reference: str, role: str = "") -> str:
        """The title of a column or expression. `role` is the figure's key that names it, such as `x`."""
        for label in (self.axis_label(role), self.label(reference)):
            if label is not None:
                return label
        is_attribute = reference in self._study.identity and reference.startswith("dataset_")
        return reference.removeprefix("dataset_") if is_attribute else column_title(self._study, reference)

    def title_and_unit(self, measure: Metric, role: str = "", names_the_baseline: bool = True) -> tuple[str, Unit]:
        """The measure's title, including its unit, and that unit."""
        reference, title = measure.reference, self.title(measure.reference, role)
        if measure.is_relative and title == "Speedup" and self.baseline and names_the_baseline:
            title = f"Speedup over {self.baseline}"
        unit = with_prefix(base_unit(self._study, reference), measure.numbers.values())
        unit = Unit("×") if measure.is_relative else unit
        return with_unit(title, unit), unit

    @cached_property
    def baseline(self) -> str | None:
        """The baseline's label, if all the entries have the same baseline."""
        labels = {entry.row["baseline"] for entry in self._selection.entries} - {None}
        return self.value("baseline", *labels) if len(labels) == 1 else None

    def value(self, reference: str, value: Any) -> str:
        """The text to show for one value of a column: its label, if it has one."""
        written = self.written(reference, value)
        if (label := self._labels.get(f"{reference}={written}")) is not None:
            return one_line(label)
        if reference == "baseline":
            return one_line(self._labels.get(f"kernel={written}", self._labels.get(written, written)))
        if isinstance(value, float) and (reference, value) not in self._study.spellings:
            return f"{value:.10g}" if value.is_integer() or reference in self._study.identity else f"{value:.4g}"
        return one_line(self._short_paths.get(written, written) if reference == "dataset" else written)

    def written(self, reference: str, value: Any) -> str:
        """The value as the config spells it."""
        if isinstance(value, float) and value.is_integer() and (reference, value) not in self._study.spellings:
            return str(int(value))
        return "" if value is None else self._study.spellings.get((reference, value)) or as_text(value)

    def stored(self, reference: str, value: Any) -> Any:
        """The value for a CSV file: as in the summary, and not its label."""
        return self.written(reference, value) if isinstance(value, float | bool) else value

    def key(self, references: Sequence[str], key: Key, is_under_its_title: bool = False) -> str:
        """The label of a combination of values.

        A bare number gets its column's title, unless an axis or a heading already shows it.
        """
        parts = []
        for reference, value in zip(references, key, strict=True):
            text = self.value(reference, value)
            text = f"over {text}" if reference == "baseline" and not is_under_its_title else text
            is_bare = numeric(text) is not None or text in ("true", "false")
            is_titled = is_under_its_title and len(references) == 1
            parts += [f"{self.title(reference)} = {text}" if is_bare and not is_titled else text] * (value is not None)
        return ", ".join(parts) or ("none" if references else "")

    def ordered(self, references: Sequence[str], entries: Iterable[Entry], by_sort: bool = False) -> list[Key]:
        """The distinct keys of these entries, in display order. With `by_sort`, the view's `sort` applies."""
        members = grouped(entries, lambda entry: entry.key(references))
        keys = sorted(members, key=lambda key: [self._positions(r)[v] for r, v in zip(references, key, strict=True)])
        if by_sort and (sort := self._view.sort):
            measure, sign = Metric.of(self._selection, sort.removeprefix("-")), -1 if sort.startswith("-") else 1
            numbers = {key: [measure.numbers[e] for e in own if e in measure.numbers] for key, own in members.items()}
            keys.sort(key=lambda key: (not numbers[key], numbers[key] and sign * measure.mean_of(numbers[key])))
        return keys

    def _positions_of(self, reference: str) -> dict[Any, int]:
        """Each value's position: first those that `order` lists, then numbers rising or names in the config's order."""
        values = [*dict.fromkeys(entry.values[reference] for entry in self._selection.whole)]
        if all(numeric(value) is not None for value in values if value is not None):
            values.sort(key=lambda value: numeric(value) or 0)
        values.sort(key=lambda value: value is not None)
        listed = [v for written in self._view.order.get(reference, ()) for v in values if is_equal(written, v)]
        return {value: position for position, value in enumerate(dict.fromkeys([*listed, *values]))}

    @cached_property
    def _short_paths(self) -> dict[str, str]:
        """Each dataset's path, without the folders and the extension that all of its suite's files share."""
        short: dict[str, str] = {}
        for own in grouped(self._selection.entries, lambda entry: entry.row["suite"]).values():
            paths = {entry.row["dataset"] for entry in own}
            if all(path and "/" in path for path in paths):
                start = _length_of_shared_folders(paths)
                has_one_ending = len({os.path.splitext(path)[1] for path in paths}) == 1
                short |= {path: (os.path.splitext(path)[0] if has_one_ending else path)[start:] for path in paths}
        return short if len({*short.values()}) == len(short) else {}


def column_title(study: Study, name: str) -> str:
    """A column's readable title, without its unit. A user's axis or derived column keeps its name."""
    if name in study.presentation.labels:
        return one_line(study.presentation.labels[name])
    if name in study.identity or name in study.presentation.derived:
        return "GPU" if name == "gpu" else name
    return label_of(name)


def _length_of_shared_folders(paths: Iterable[str]) -> int:
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return sum(len(names[0]) + 1 for names in takewhile(lambda names: len(set(names)) == 1, levels))


def with_unit(title: str, unit: Unit) -> str:
    return f"{title} ({unit.symbol})" if unit.symbol else title


def one_line(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", text)
