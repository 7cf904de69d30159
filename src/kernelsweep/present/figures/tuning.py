"""The figures of a search: the best time so far against the cells tried, and how much each axis matters."""

from itertools import accumulate
from statistics import geometric_mean, mean
from typing import Any, NamedTuple

from matplotlib.lines import Line2D

from kernelsweep.grouping import grouped
from kernelsweep.present.figures.chart import Chart, CsvRows
from kernelsweep.present.figures.style import BLACK, SeriesStyle
from kernelsweep.present.progress import format_count
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection

COLUMNS = ("problem", "trial", "rank")

_WINNER: dict[str, Any] = {
    "marker": "*",
    "markersize": 7,
    "markeredgecolor": BLACK,
    "markeredgewidth": 0.4,
    "linestyle": "none",
}
_BAR_GROUP_HEIGHT, _INCHES_PER_BAR = 0.8, 0.11


class _Trial(NamedTuple):
    """One tried cell. Its time is the geometric mean of its cases, and None if it lacks any."""

    number: int
    time_ns: float | None
    entry: Entry


def draw_convergence(chart: Chart) -> CsvRows:
    layout, own = chart.layout, chart.selection.own
    layout.labels["x"] = chart.naming.axis_label("x") or "Cells tried"
    unit = chart.naming.title_and_unit(measure := chart.measure("y"), "y")[1]
    layout.labels["y"] = chart.naming.axis_label("y") or f"Best time so far ({unit.symbol})"
    rows: CsvRows = [["experiment", "problem", "trial", "time_ns", "best_time_ns"]]
    for panel in chart.add_panels(_tried(chart), marks_across=0):
        for trials in _by_problem(chart, panel.entries):
            style, best = _style_of(chart, trials[0].entry), [*accumulate((t.time_ns for t in trials), _lower)]
            x, y = [t.number for t in trials], [time / unit.size if time else float("nan") for time in best]
            panel.axes.step(x, y, where="post", color=style.line_colour, linestyle=style.linestyle)
            for winner in (each for each in trials if each.time_ns and own(each.entry, "rank") == 1):
                height = (winner.time_ns or 0) / unit.size
                panel.axes.plot(winner.number, height, markerfacecolor=style.colour, zorder=3, **_WINNER)
            name = trials[0].entry.row["experiment"], own(trials[0].entry, "problem")
            rows += [[*name, each.number, each.time_ns, time] for each, time in zip(trials, best, strict=True)]
    is_logarithmic = chart.is_logarithmic("y", (row[-1] for row in rows[1:]))
    for panel in layout.panels:
        panel.axes.set_yscale("log" if is_logarithmic else "linear")
        # Whole numbers, where the usual ticks would have fractions of a cell.
        panel.measured_at = range(1, most + 1) if (most := max(row[2] for row in rows[1:])) < 10 else ()
    chart.autoscale("x")
    chart.autoscale("y")
    for style, label in chart.legend_entries(_tried(chart)):
        layout.legend.append((Line2D([], [], color=style.line_colour, linestyle=style.linestyle), label))
    layout.legend.append((Line2D([], [], markerfacecolor="white", **_WINNER), "winner"))
    chart.add_notes(measure.gaps)
    return rows


def draw_importance(chart: Chart) -> CsvRows:
    layout, naming, hue = chart.layout, chart.naming, chart.figure.hue
    entries = [entry for entry in _tried(chart) if entry.row["time_ns"]]
    groups = [*dict.fromkeys([*chart.facets, *hue])]
    shares = {key: _mean_shares(chart, own) for key, own in grouped(entries, lambda entry: entry.key(groups)).items()}
    axes = sorted(_tuned_axes(chart), key=lambda axis: -sum(each[axis] for each in shares.values()))
    height = max(0.8, _INCHES_PER_BAR * len(axes) * (len(naming.ordered(hue, entries)) + 0.5))
    for panel in chart.add_panels(entries, marks_across=0, height=height):
        members = grouped(panel.entries, lambda entry: entry.key(hue))
        thickness = _BAR_GROUP_HEIGHT / len(members)
        for number, key in enumerate(naming.ordered(hue, panel.entries)):
            first = members[key][0]
            y = [place + (number - (len(members) - 1) / 2) * thickness for place in range(len(axes))]
            lengths = [100 * shares[first.key(groups)][axis] for axis in axes]
            panel.axes.barh(y, lengths, thickness, zorder=2, **_style_of(chart, first).patch_props)
        panel.set_categories("y", range(len(axes)), map(naming.title, axes))
        panel.axes.set_xlim(0, 105 * max(max(each.values()) for each in shares.values()) or 100)
    layout.labels["x"] = naming.axis_label("x") or "Share of the variation in time (%)"
    layout.legend += [(style.patch_handle(), label) for style, label in chart.legend_entries(entries)]
    problems = _by_problem(chart, entries)
    pooled = f", and averaged over {len(problems):,} problems" * (len(problems) > len(shares))
    chart.notes.append(f"Estimated by a model of {format_count(sum(map(len, problems)), 'timed cell')}{pooled}.")
    chart.add_notes(chart.measure("y").gaps)
    lines = [
        [*chart.csv_values(groups, key), axis, round(own[axis], 4)] for key, own in shares.items() for axis in axes
    ]
    return [[*groups, "axis", "share"], *lines]


def is_tuned(selection: Selection, entry: Entry) -> bool:
    return bool(entry.row.get(selection.study.own("trial")))


def _tried(chart: Chart) -> list[Entry]:
    return [entry for entry in chart.selection.entries if is_tuned(chart.selection, entry)]


def _tuned_axes(chart: Chart) -> list[str]:
    over = chart.selection.study.tuned_axes
    return [*dict.fromkeys(axis for entry in _tried(chart) for axis in over[entry.row["experiment"]])]


def _by_problem(chart: Chart, entries: list[Entry]) -> list[list[_Trial]]:
    own, problems = chart.selection.own, []
    for members in grouped(entries, lambda entry: (entry.row["experiment"], own(entry, "problem"))).values():
        cells = sorted(grouped(members, lambda entry: own(entry, "trial")).items())
        times = [[entry.row["time_ns"] for entry in cases if entry.row["time_ns"]] for _, cases in cells]
        most = max(1, *map(len, times))
        means = [None if len(each) < most else geometric_mean(each) if most > 1 else each[0] for each in times]
        problems.append([_Trial(number, time, cases[0]) for (number, cases), time in zip(cells, means, strict=True)])
    return problems


def _mean_shares(chart: Chart, entries: list[Entry]) -> dict[str, float]:
    # Imported here, so that no other figure waits for scikit-learn.
    from kernelsweep.stats.axis_importance import importance_of_axes

    axes, shares = _tuned_axes(chart), []
    places = [{key[0]: n for n, key in enumerate(chart.naming.ordered([axis], entries))} for axis in axes]
    for trials in _by_problem(chart, entries):
        timed = [each for each in trials if each.time_ns]
        positions = [[own[each.entry.values[axis]] for axis, own in zip(axes, places, strict=True)] for each in timed]
        shares.append(importance_of_axes(positions, [each.time_ns or 0 for each in timed]))
    return dict(zip(axes, map(mean, zip(*shares, strict=True)), strict=True))


def _style_of(chart: Chart, entry: Entry) -> SeriesStyle:
    return chart.styles[entry.key(chart.figure.hue)]


def _lower(one: float | None, other: float | None) -> float | None:
    return min(filter(None, (one, other)), default=None)
