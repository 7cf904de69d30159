"""Fills in what a figure leaves open: its number, its kind, and a place for each axis that varies."""

from typing import Any

from kernelsweep.analysis.views.selection import Selection
from kernelsweep.config.expressions import numeric
from kernelsweep.config.views import Figure

_MOST_MARKS, _MOST_SERIES, _MOST_PANELS, _FEWEST_IN_A_LINE = 48, 10, 12, 4
_WIDEST_LINEAR_BARS = 30


def arranged(figure: Figure, selection: Selection) -> Figure:
    number = figure.measures or ["speedup" if selection.has_speedups else "time_ns"]
    keys: dict[str, Any] = {"value": number, "hue": []} if figure.kind == "heatmap" else {}
    if figure.kind == "roofline":
        own = selection.study.own
        keys = {"x": figure.x or [own("ncu_flops_per_byte")], "y": figure.y or [own("ncu_flops_per_s")]}
        keys["hue"] = figure.hue or selection.varying([a for a in selection.axes if a in selection.arms], figure.groups)
    elif figure.kind not in ("heatmap", "stacked", "forest"):
        keys = {"y": number, "kind": figure.kind or "bar"}
    selection.compute(*figure.model_copy(update=keys).measures)
    if figure.kind != "roofline" and figure.arranges_itself:
        keys |= _places(figure, selection, number[0])
    return figure.model_copy(update=keys)


def _places(figure: Figure, selection: Selection, number: str) -> dict[str, Any]:
    def count(axes: list[str]) -> int:
        return len({entry.key(axes) for entry in selection.entries})

    loose = selection.varying(
        sorted(selection.axes, key=lambda a: a not in selection.arms), [*figure.groups, *figure.over]
    )
    arms, work = [axis for axis in loose if axis in selection.arms], [a for a in loose if a not in selection.arms]
    is_crowded = count([*loose, *figure.hue]) > _MOST_MARKS
    # Rivals get colours, unless the figure has given those away or they are too many.
    hue, along = ([], [*arms, *work]) if figure.hue or not work or count(arms) > _MOST_SERIES else (arms, work)
    placed = {"x": along or figure.hue or ["kernel"], "hue": figure.hue or hue}
    pooled = {"x": arms or figure.hue or ["kernel"], "over": [*figure.over, *work]}
    if figure.kind == "box" or (figure.kind == "stacked" and is_crowded):
        return pooled
    if figure.kind == "stacked" and not figure.model_fields_set - {"experiment", "kind"}:
        return placed | {"normalise": any(entry.baseline for entry in selection.entries) and bool(work)}
    if figure.kind:
        return placed | ({"y": []} if figure.kind == "forest" else {})
    if number == "speedup" and not is_crowded:
        return placed | {"kind": "forest", "y": []}
    for axis in sorted(work, key=lambda axis: -count([axis])) if along == work and not figure.col else ():
        others = [other for other in work if other != axis]
        is_numeric = all(numeric(entry.values[axis]) is not None for entry in selection.entries)
        if is_numeric and count([axis]) >= _FEWEST_IN_A_LINE and count(others) <= _MOST_PANELS:
            return placed | {"kind": "line", "x": [axis], "col": others}
    if is_crowded and work:
        return pooled | {"kind": "box"}
    values = [value for entry in selection.entries if (value := selection.number(entry, number)) is not None]
    is_wide = figure.log is None and values and 0 < _WIDEST_LINEAR_BARS * min(values) < max(values)
    return placed | ({"log": ["y"]} if is_wide else {})
