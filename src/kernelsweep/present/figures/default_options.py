"""Defaults for what a figure's config leaves open: its metric, its kind, and where each varying axis goes."""

from typing import Any

from kernelsweep.config.expressions import numeric
from kernelsweep.config.figure_and_table_models import TUNING_KINDS, Figure
from kernelsweep.present.views.selection import Selection

_MOST_MARKS, _MOST_SERIES, _MOST_PANELS, _FEWEST_IN_A_LINE = 48, 10, 12, 4
_WIDEST_LINEAR_BARS = 30


def with_defaults(figure: Figure, selection: Selection) -> Figure:
    """A copy of the figure with the keys that it leaves open filled in."""
    if figure.kind in TUNING_KINDS:
        return _with_tuning_defaults(figure, selection)
    metric = figure.measures or ["speedup" if selection.has_speedups else "time_ns"]
    keys: dict[str, Any] = {"value": metric, "hue": []} if figure.kind == "heatmap" else {}
    if figure.kind == "roofline":
        own = selection.study.own
        keys = {"x": figure.x or [own("ncu_flops_per_byte")], "y": figure.y or [own("ncu_flops_per_s")]}
        keys["hue"] = figure.hue or selection.varying([a for a in selection.axes if a in selection.arms], figure.groups)
    elif figure.kind not in ("heatmap", "stacked", "forest"):
        keys = {"y": metric, "kind": figure.kind or "bar"}
    selection.compute(*figure.model_copy(update=keys).measures)
    if figure.kind != "roofline" and figure.has_automatic_layout:
        keys |= _assign_axes(figure, selection, metric[0])
    return figure.model_copy(update=keys)


def _with_tuning_defaults(figure: Figure, selection: Selection) -> Figure:
    """Each problem gets a colour of its own, if they are few."""
    selection.compute("time_ns")
    trial, tuned = selection.study.own("trial"), selection.study.tuned_axes
    entries = [entry for entry in selection.entries if entry.row.get(trial)]
    chosen = {"case", *(axis for entry in entries for axis in tuned[entry.row["experiment"]])}
    hue = selection.varying([axis for axis in selection.axes if axis not in chosen], figure.groups, entries)
    is_few = len({entry.key(hue) for entry in entries}) <= _MOST_SERIES
    return figure.model_copy(update={"y": ["time_ns"], "hue": figure.hue or hue * is_few})


def _assign_axes(figure: Figure, selection: Selection, metric: str) -> dict[str, Any]:
    """The keys that place or pool every varying axis, and the kind that suits their number."""

    def count(axes: list[str]) -> int:
        return len({entry.key(axes) for entry in selection.entries})

    unplaced = selection.varying(
        sorted(selection.axes, key=lambda a: a not in selection.arms), [*figure.groups, *figure.over]
    )
    arms, work = [axis for axis in unplaced if axis in selection.arms], [a for a in unplaced if a not in selection.arms]
    is_crowded = count([*unplaced, *figure.hue]) > _MOST_MARKS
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
    if metric == "speedup" and not is_crowded:
        return placed | {"kind": "forest", "y": []}
    for axis in sorted(work, key=lambda axis: -count([axis])) if along == work and not figure.col else ():
        others = [other for other in work if other != axis]
        is_numeric = all(numeric(entry.values[axis]) is not None for entry in selection.entries)
        if is_numeric and count([axis]) >= _FEWEST_IN_A_LINE and count(others) <= _MOST_PANELS:
            return placed | {"kind": "line", "x": [axis], "col": others}
    if is_crowded and work:
        return pooled | {"kind": "box"}
    values = [value for entry in selection.entries if (value := selection.number(entry, metric)) is not None]
    is_wide = figure.log is None and values and 0 < _WIDEST_LINEAR_BARS * min(values) < max(values)
    return placed | ({"log": ["y"]} if is_wide else {})
