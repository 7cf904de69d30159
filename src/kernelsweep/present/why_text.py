"""The text of `kernelsweep why`: each comparison's sentences, and for a few comparisons their evidence too."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelsweep.backends.nvidia.nvcc import RESOURCES
from kernelsweep.errors import KernelsweepError, UnusableOutput, suggestion
from kernelsweep.model.axis_values import as_text, same_value
from kernelsweep.present.views.explanations import Explainer
from kernelsweep.present.views.labels import one_line
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.units import base_unit, plain_text, with_prefix
from kernelsweep.results.metric_labels import label_of
from kernelsweep.results.why.machine_code import CodeDifference, KernelListing

Selection = Mapping[str, Sequence[str]]

_MAX_WITH_EVIDENCE = 4
_SHOWN_SOURCE_LINES, _SHOWN_DIFF_LINES = 4, 24


class BuiltCode(NamedTuple):
    """A cell's machine code from its build."""

    kernels: Sequence[KernelListing]
    # If not, they are all that the build compiled.
    have_run: bool


class WhyText:
    """Writes the explanations of one study. `metrics` and `listing` are the command's options.

    `built_code` takes a cell's number, and raises UnusableOutput where it has nothing.
    """

    def __init__(
        self, study: Study, built_code: Callable[[int], BuiltCode], metrics: bool = False, listing: bool = False
    ) -> None:
        self._study, self._explainer, self._built_code = study, Explainer(study), built_code
        self._wants_metrics, self._wants_listing = metrics, listing

    def lines(self, selection: Selection) -> Iterator[str]:
        pairs = self._pairs(selection)
        has_evidence = len(pairs) <= _MAX_WITH_EVIDENCE or self._wants_listing
        for number, (row, other) in enumerate(pairs):
            yield from [""] * bool(number)
            yield one_line(self._title(row))
            yield from (one_line(f"  {line}").rstrip() for line in self._comparison(row, other, has_evidence))
        if not has_evidence and any(self._explainer.machine_code(*pair) for pair in pairs):
            yield f"\nSelect up to {_MAX_WITH_EVIDENCE} with AXIS=VALUE to see their source lines and machine code."

    def _pairs(self, selection: Selection) -> list[tuple[int, int]]:
        """The comparisons of the selected cells. A selection of baselines alone gives the comparisons with them."""
        chosen, pairs = self._selected(selection), sorted(self._explainer.comparisons)
        for arm in (0, 1):
            if found := [pair for pair in pairs if pair[arm] in chosen]:
                return found
        if len(chosen) == 2:
            return [(max(chosen), min(chosen))]
        raise KernelsweepError(
            f"{'No selected' if selection else 'No'} cell has a baseline. Add `compare: {{baseline: ...}}` to the "
            "experiment, or select exactly two cells, such as with kernel=a kernel=b."
        )

    def _selected(self, selection: Selection) -> set[int]:
        study, known = self._study, [*self._study.identity, "case"]
        chosen = set(range(len(study.column("status"))))
        for axis, values in selection.items():
            if axis not in known:
                raise KernelsweepError(f"No cell has the axis '{axis}'. {suggestion(axis, known)}")
            column = study.column(axis)
            texts = {own: study.spellings.get((axis, own)) or as_text(own) for own in {*column} - {None}}
            wanted = {own for own, text in texts.items() if any(_means(value, own, text) for value in values)}
            rows = {row for row, own in enumerate(column) if own in wanted}
            rows |= {row for row, suite in enumerate(study.column("suite")) if axis == "dataset" and suite in values}
            if not rows:
                raise KernelsweepError(f"{axis}={values[0]} matches no cell. {suggestion(values[0], texts.values())}")
            chosen &= rows
        if not chosen:
            raise KernelsweepError("This combination matches no cell. Use values from one product of the matrix.")
        return chosen

    def _title(self, row: int) -> str:
        axes = " ".join(f"{axis}={value}" for axis, value in self._explainer.axes(row).items() if axis != "gpu")
        gpus = self._study.column("gpu")
        gpu = f" gpu={gpus[row]}" if len(self._study.ranks("gpu")) > 1 and gpus[row] else ""
        return f"{self._study.column('experiment')[row]}: {axes}{gpu}"

    def _comparison(self, row: int, other: int, has_evidence: bool) -> Iterator[str]:
        study, explanation = self._study, self._explainer.explain(row, other)
        arms = [*zip(self._explainer.names(row, other), (row, other), strict=True)]
        yield from filter(None, (explanation.claim, explanation.reason, explanation.bound))
        if not self._explainer.have_times(row, other):
            statuses, reasons = study.column("status"), study.column("reason")
            yield from (f"{name}: {statuses[at]}: {reasons[at]}" for name, at in arms if reasons[at])
        yield from (f"Warning: {warning}" for warning in filter(None, [study.column(study.own("warning"))[row]]))
        if has_evidence:
            yield from (f"Also: {sentence}" for sentence in explanation.further)
            for name, at in arms:
                yield from self._source_lines(name, at) if self._explainer.has_code(at) else ()
            if code := self._explainer.machine_code(row, other):
                yield from self._machine_code(code, [name for name, _ in arms])
            elif all(study.column("gpu")[at] != "cpu" for _, at in arms):
                yield from self._machine_code_of_builds(arms)
        if self._wants_metrics:
            yield from self._metrics(arms)

    def _source_lines(self, name: str, row: int) -> Iterator[str]:
        yield ""
        if not (lines := self._explainer.source_lines(row)[:_SHOWN_SOURCE_LINES]):
            yield f"{name} has no source lines. Code that is built with -lineinfo has them."
            return
        yield f"Hottest lines of {name}, by their share of warp samples:"
        for line in lines:
            yield f"  {line.share_pct:3.0f}%  {line.place}" + (f", waiting for {line.stall}" if line.stall else "")
            yield from [f"        {line.source}"] * bool(line.source)

    def _machine_code(self, code: CodeDifference, names: Sequence[str]) -> Iterator[str]:
        yield ""
        if code.is_identical:
            yield "The machine code is identical. Launch shapes, inputs and host code may still differ."
            return
        counts = [("All", sum(row[1] for row in code.counts), sum(row[2] for row in code.counts)), *code.counts]
        title = "Instructions in the machine code" + " of the longest kernels" * code.is_partial
        yield from _table([[title, *names], *([f"  {kind}", f"{own:,}", f"{other:,}"] for kind, own, other in counts)])
        yield ""
        yield f"From {names[1]} (-) to {names[0]} (+):"
        yield from (shown := code.listing if self._wants_listing else code.listing[:_SHOWN_DIFF_LINES])
        if rest := len(code.listing) - len(shown):
            yield f"... --listing prints the other {rest:,} lines."

    def _machine_code_of_builds(self, arms: Sequence[tuple[str, int]]) -> Iterator[str]:
        built = {}
        # An arm whose profile has its code is not the one to blame.
        for name, row in sorted(arms, key=lambda arm: self._explainer.has_code(arm[1])):
            try:
                built[row] = self._built_code(self._study.column(self._study.own("cell"))[row])
            except UnusableOutput as problem:
                yield f"The machine code of {name} is unknown: {problem}. The default profile records it."
                yield from filter(None, [self._study.column(self._study.own("ncu_missing"))[row]])
                return
        listings = [built[row] for _, row in arms]
        yield from self._machine_code(CodeDifference(*(own.kernels for own in listings)), [name for name, _ in arms])
        if not all(own.have_run for own in listings):
            yield "Nothing shows which kernels ran, so this covers all that the builds compiled."

    def _metrics(self, arms: Sequence[tuple[str, int]]) -> Iterator[str]:
        study, rows = self._study, [["Metric", *(name for name, _ in arms), "Column"]]
        for name in study.names[len(study.identity) :]:
            own = name.removeprefix("kernelsweep_")
            values = [study.column(name)[row] for _, row in arms]
            is_metric = own in RESOURCES or "__" in own or own.startswith(("ncu_", "trace_", "memory_"))
            if (
                is_metric
                and any(values)
                and not own.endswith(("_advice", "_missing", "_report", "_status", "_version"))
            ):
                rows.append([f"  {label_of(name)}", *(self._with_unit(name, value) for value in values), name])
        yield ""
        yield from _table(rows, text_columns=(0, 3)) if rows[1:] else ["Neither arm has a profile or a trace."]
        missing = study.column(study.own("ncu_missing"))
        yield from (f"{name}: {missing[row]}" for name, row in arms if missing[row])

    def _with_unit(self, column: str, value: float | str | bool | None) -> str:
        if value is None or isinstance(value, str | bool):
            return "" if value is None else as_text(value)
        unit = with_prefix(base_unit(self._study, column), [value])
        scaled = value / unit.size
        digits = f"{scaled:,.0f}" if scaled >= 1000 or scaled.is_integer() else plain_text(scaled, 3)
        return f"{digits} {unit.symbol}".strip()


def _means(typed: str, value: str | float | bool, spelled: str) -> bool:
    """Whether a typed value selects this one. A column of mixed numbers stores 2 as 2.0."""
    return typed == spelled or same_value(typed, value) or (isinstance(value, float) and f"{typed}.0" == spelled)


def _table(rows: Sequence[Sequence[str]], text_columns: Sequence[int] = (0,)) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            field.ljust(width) if at in text_columns else field.rjust(width)
            for at, (field, width) in enumerate(zip(row, widths, strict=True))
        )
