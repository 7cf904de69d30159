"""The models of the config's `figures`, `tables`, `derived` and `labels`. A figure or a table is called a view."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from kernelsweep.config.expressions import conjuncts
from kernelsweep.config.result_columns import BUSY_TIMES
from kernelsweep.config.validation import Model, OneOrMore, Text, UnknownKey, listed, scalar
from kernelsweep.model.axis_values import Scalar, as_text

FigureKind = Literal["bar", "stacked", "line", "box", "heatmap", "forest", "roofline", "convergence", "importance"]
TUNING_KINDS = ("convergence", "importance")
# The selected values of each column. None selects the cells that lack the column.
Choice = dict[str, list[str | None]]

# Figure widths in a two-column paper, in inches.
ONE_COLUMN, TWO_COLUMNS = 3.33, 7.0
_WIDTHS = {"single": ONE_COLUMN, "double": TWO_COLUMNS}
_INCHES = {"in": 1.0, "": 1.0, "cm": 1 / 2.54, "mm": 1 / 25.4, "pt": 1 / 72.27}
_MAX_NAME_BYTES = 200
# Snakemake fills in what stands between braces or angle brackets.
_NOT_IN_A_FILE_NAME = r"^\.|[/{}<>\x00-\x1f]"
# The keys that only some kinds of figure use.
_USED_BY = {
    "value": ("heatmap",),
    "normalise": ("stacked",),
    "categories": ("stacked",),
    "ceilings": ("roofline",),
    "geomean": ("bar", "box", "forest"),
    "intervals": ("bar", "line"),
    "log": ("bar", "line", "box", "heatmap", "forest", "convergence"),
    "sort": ("bar", "stacked", "box", "heatmap", "forest"),
}
_SCRIPT_KEYS = {"script", "sources", "experiment", "filter", "exclude", "width", "height", "font"}

_Values = dict[str, Scalar | list[Scalar | None] | None]
Columns = OneOrMore[Annotated[Text, AfterValidator(lambda text: re.sub(r"^`([^`]+)`$", r"\1", text))]]


def _choice(written: Any) -> Choice:
    if not (isinstance(written, dict) and written and all(values != [] for values in written.values())):
        raise ValueError("expected columns with their values, such as {k: [64, 128]}.")
    return {name: [v if v is None else as_text(scalar(v)) for v in listed(values)] for name, values in written.items()}


def _condition(written: Any) -> Choice | str:
    return written if isinstance(written, str) else _choice(written)


def _labels(written: Any) -> dict[str, str]:
    """Flattens nested labels: `kernel: {wmma: Ours}` becomes `kernel=wmma: Ours`."""
    if not isinstance(written, dict):
        raise ValueError("expected columns with their labels, such as {k: Columns, kernel=wmma: Ours}.")
    labels: dict[str, str] = {}
    for name, label in written.items():
        own = {f"{name}={value}": text for value, text in label.items()} if isinstance(label, dict) else {name: label}
        labels |= {str(key): as_text(scalar(text)) for key, text in own.items()}
    return labels


def _inches(written: Any) -> float:
    length = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(in|cm|mm|pt|)", text := as_text(scalar(written)))
    inches = float(length[1]) * _INCHES[length[2]] if length else _WIDTHS.get(text, 0)
    if not 0.5 <= inches <= 40:
        raise ValueError("expected single, double, or a length from 0.5in to 40in, such as 8.5cm or 240pt.")
    return inches


def _file_name(name: str) -> str:
    if not name or re.search(_NOT_IN_A_FILE_NAME, name) or len(name.encode(errors="replace")) > _MAX_NAME_BYTES:
        raise ValueError("this names a file, so it must be short, with none of / { } < > and no leading dot.")
    return name


def file_name_for(name: str) -> str:
    return re.sub(_NOT_IN_A_FILE_NAME, "_", name).encode(errors="replace")[:150].decode(errors="ignore")


Test = Annotated[Choice | str, PlainValidator(_condition, json_schema_input_type=_Values | str)]
Labels = Annotated[dict[str, str], PlainValidator(_labels, json_schema_input_type=dict[str, str | dict[str, str]])]
Length = Annotated[float, PlainValidator(_inches, json_schema_input_type=str)]
FileName = Annotated[str, AfterValidator(_file_name)]


class Condition(NamedTuple):
    """One test from a view's `filter` (which keeps the rows that match) or its `exclude`."""

    keeps: bool
    test: Choice | str

    @property
    def key(self) -> str:
        return "filter" if self.keeps else "exclude"

    @property
    def references(self) -> list[str]:
        return [self.test] if isinstance(self.test, str) else [*self.test]


class View(Model):
    """The keys that figures and tables share: which cells to show, and how to pool, order and label them."""

    experiment: OneOrMore[Text] = []
    filter: OneOrMore[Test] = []
    exclude: OneOrMore[Test] = []
    over: Columns = []
    mean: Literal["geometric", "arithmetic"] | None = None
    same_cells: bool = True
    geomean: bool | None = None
    intervals: bool = True
    order: dict[str, OneOrMore[Text]] = {}
    sort: Text | None = None
    labels: Labels = {}
    title: Text | None = None
    notes: bool = True

    @property
    def groups(self) -> list[str]:
        """The columns that tell its bars, boxes or entries apart."""
        raise NotImplementedError

    @property
    def has_automatic_layout(self) -> bool:
        """Whether the axes that it does not name are laid out automatically."""
        raise NotImplementedError

    @property
    def pooled(self) -> list[str]:
        """The axes that it aggregates over."""
        return self.over

    def conditions(self) -> list[Condition]:
        """The tests under `filter` and `exclude`.

        Filters are split into their parts, since missing results are counted among the cells that pass the parts which
        the plan can decide.
        """
        parts: list[Choice | str] = []
        for test in self.filter:
            parts += conjuncts(test) if isinstance(test, str) else [{name: values} for name, values in test.items()]
        return [*(Condition(True, part) for part in parts), *(Condition(False, test) for test in self.exclude)]

    @property
    def leaves_out_baselines(self) -> bool:
        return False

    def references(self) -> Iterator[tuple[str, str]]:
        """Each column or expression that it reads, as a pair of the config key and the reference."""
        for key in ("x", "y", "value", "hue", "row", "col", "rows", "columns", "values", "over", "order"):
            yield from ((key, reference) for reference in getattr(self, key, ()))
        yield from ((condition.key, reference) for condition in self.conditions() for reference in condition.references)
        if self.sort:
            yield "sort", self.sort.removeprefix("-")


class Figure(View):
    """One entry of `figures`: a plot of the results, either of a built-in kind or drawn by a script."""

    kind: FigureKind | None = None
    x: Columns = []
    y: Columns = []
    value: Columns = []
    hue: Columns = []
    row: Columns = []
    col: Columns = []
    log: OneOrMore[Literal["x", "y", "value", "none"]] | None = None
    share_y: bool = True
    normalise: bool = False
    categories: OneOrMore[Text] = []
    ceilings: Literal["device", "measured"] = "device"
    width: Length | None = None
    height: Length | None = None
    font: Text | None = None
    script: Text | None = None
    sources: OneOrMore[Text] = []

    @property
    def places(self) -> list[str]:
        """The columns whose values lie along the category axis: x, or the rows of a forest plot."""
        return [name for name in (*self.y, *self.x) if name != "speedup"] if self.kind == "forest" else self.x

    @property
    def measures(self) -> list[str]:
        """The numeric columns that it plots. Empty for the default."""
        by_kind = {"forest": ["speedup"], "heatmap": self.value or self.hue, "roofline": [*self.x, *self.y]}
        return by_kind.get(self.kind or "", self.y)

    @property
    def groups(self) -> list[str]:
        along = [] if self.kind == "roofline" else self.places
        return [*self.row, *self.col, *along, *(self.y if self.kind == "heatmap" else self.hue)]

    @property
    def has_automatic_layout(self) -> bool:
        return self.kind == "roofline" or not self.places

    @property
    def pooled(self) -> list[str]:
        return self.over or (["dataset"] if self.kind == "box" else [])

    @property
    def leaves_out_baselines(self) -> bool:
        return self.kind in ("box", "forest") and self.measures in ([], ["speedup"])

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key in sorted(self.model_fields_set):
            if self.script and key not in _SCRIPT_KEYS:
                raise UnknownKey(key, "a script decides this itself. Remove the key.")
            if key in _USED_BY and (self.kind or "bar") not in _USED_BY[key]:
                raise UnknownKey(key, f"is for the kind {' or '.join(_USED_BY[key])}. Remove it, or change `kind`.")
            if self.kind in TUNING_KINDS and key in ("x", "y", "over", "mean"):
                raise UnknownKey(key, f"a {self.kind} figure decides this itself. Remove the key.")
        if self.sources and not self.script:
            raise UnknownKey("sources", "is for a figure that has a `script`. Remove it.")
        if self.kind in ("line", "heatmap") and not (self.x and (self.y or self.kind == "line")):
            raise ValueError("a line needs x, and a heatmap x and y.")
        if self.kind == "heatmap" and self.hue and self.value:
            raise UnknownKey("hue", "in a heatmap this is another name for `value`. Remove one.")
        if self.kind == "roofline" and (len(self.x) > 1 or len(self.y) > 1):
            raise ValueError("x and y are one column each: FLOP per byte, and FLOP per second.")
        if self.kind not in ("stacked", "roofline") and len(self.measures) > 1:
            raise ValueError(f"one figure shows one number, not {self.measures}. Write several, or use `stacked`.")
        return self

    @model_validator(mode="after")
    def _parts_add_up(self) -> Self:
        if sum(bool(re.fullmatch(r"trace_.*_ns", name)) for name in self.y) > 1:
            busy = [name for name in self.y if name in BUSY_TIMES or name.startswith("trace_category_")]
            names = ", ".join(re.sub(r"^trace_(category_)?|_ns$", "", name) for name in busy or BUSY_TIMES)
            raise UnknownKey("y", f"these times may overlap, and would count twice. Write categories: [{names}].")
        if self.y and self.categories:
            raise ValueError("give either y or categories.")
        if self.kind == "stacked" and self.mean == "geometric":
            raise UnknownKey("mean", "geometric means of the parts do not add up to the total. Remove the key.")
        return self


class Table(View):
    """One entry of `tables`: a pivot table of the results."""

    rows: Columns = []
    columns: Columns = []
    values: Columns = []
    digits: int = Field(default=3, ge=1, le=15)

    @property
    def groups(self) -> list[str]:
        return [*self.rows, *self.columns]

    @property
    def has_automatic_layout(self) -> bool:
        return not self.rows


class Derived(Model):
    """One entry of `derived`: a column that is computed from others by a formula."""

    formula: Text
    unit: Text | None = None


def _derived(entry: Any) -> Any:
    return entry if isinstance(entry, dict | Derived) else {"formula": entry}


class Presentation(Model):
    """The part of the config that says how results are shown, and does not affect what is measured."""

    derived: dict[str, Annotated[Derived, BeforeValidator(_derived, json_schema_input_type=str | Derived)]] = {}
    labels: Labels = {}
    figures: dict[FileName, Figure] = {}
    tables: dict[FileName, Table] = {}
