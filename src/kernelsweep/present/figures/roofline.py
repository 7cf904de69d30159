"""Roofline charts: each cell's FLOP rate against its arithmetic intensity, under the ceilings of its GPU."""

from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any, NamedTuple

import seaborn as sns
from matplotlib.lines import Line2D

from kernelsweep.errors import ConfigError
from kernelsweep.grouping import grouped
from kernelsweep.present.figures.chart import Chart, CsvRows
from kernelsweep.present.figures.layout import Panel
from kernelsweep.present.figures.style import BLACK, nth_style
from kernelsweep.present.views.aggregation import Mark, Metric
from kernelsweep.present.views.labels import with_unit
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection
from kernelsweep.present.views.units import base_unit, plain_text, with_prefix

_PRECISIONS = {"fp32": "FP32", "fp64": "FP64", "tensor": "tensor cores"}
_MEASURED = {"DRAM": "ncu_dram_bytes_per_s", "compute": "ncu_flops_per_s"}
COLUMNS = (
    *("ncu_peak_dram_bytes_per_s", "ncu_missing"),
    *(name for kind in _PRECISIONS for name in (f"ncu_flops_{kind}", f"ncu_peak_{kind}_flops_per_s")),
)
_MOST_LARGE_POINTS = 100
_SPARSE_PEAK = "The tensor peak assumes 2:4 sparsity where the GPU and type have it; dense work reaches half at most."


class Ceiling(NamedTuple):
    """A GPU's highest memory bandwidth or FLOP rate, and where that number comes from."""

    gpu: str
    name: str
    # Bytes or FLOP per second.
    rate: float
    source: str

    @property
    def is_of_memory(self) -> bool:
        return self.name == "DRAM"

    @property
    def is_of_tensor_cores(self) -> bool:
        return self.name == _PRECISIONS["tensor"]


def _device_ceilings(selection: Selection, gpu: str, entries: Sequence[Entry]) -> Iterator[Ceiling]:
    """ncu's peaks for DRAM and for the precisions that the kernels use."""
    used = [kind for kind in _PRECISIONS if any(selection.own(entry, f"ncu_flops_{kind}") for entry in entries)]
    peaks = {"DRAM": "ncu_peak_dram_bytes_per_s"} | {
        _PRECISIONS[k]: f"ncu_peak_{k}_flops_per_s" for k in used or ["fp32"]
    }
    for name, column in peaks.items():
        if rates := [rate for entry in entries if (rate := selection.own(entry, column))]:
            # The tensor cores' peak is that of the type which each kernel used most.
            rate = max(rates) if name == _PRECISIONS["tensor"] else median(rates)
            yield Ceiling(gpu, name, rate, "the device's peak by ncu, at the clocks of the profiles")


def _measured_ceilings(selection: Selection, gpu: str, _entries: Sequence[Entry]) -> Iterator[Ceiling]:
    """The highest rates of any cell in the study, so that another experiment can hold the micro-benchmarks."""
    study = selection.study
    for name, column in _MEASURED.items():
        rates = zip(*map(study.column, ("gpu", "kernel", study.own(column))), strict=True)
        if found := [(rate, kernel) for label, kernel, rate in rates if label == gpu and rate]:
            rate, kernel = max(found)
            yield Ceiling(gpu, name, rate, f"the highest measured, by {kernel}")


def draw_roofline(chart: Chart) -> CsvRows:
    figure, layout, selection = chart.figure, chart.layout, chart.selection
    intensity, speed = (Metric.of(selection, each, is_logarithmic=True) for each in figure.measures)
    for role, measure, needed in (("x", intensity, "FLOP/B"), ("y", speed, "FLOP/s")):
        if (unit_name := base_unit(selection.study, measure.reference)) not in ("", needed):
            problem = f"the ceilings are in {needed}, and this is in {unit_name}. Scale it to {needed}."
            raise ConfigError((*selection.where, role), problem)
    gaps = intensity.gaps | speed.gaps
    source = _device_ceilings if figure.ceilings == "device" else _measured_ceilings
    by_gpu = grouped((entry for entry in selection.entries if entry not in gaps), lambda entry: entry.row["gpu"])
    roofs = {gpu: [*source(selection, gpu, own)] for gpu, own in by_gpu.items()}
    everywhere = [ceiling for own in roofs.values() for ceiling in own]
    unit = with_prefix("FLOP/s", speed.numbers.values())
    layout.labels["x"] = f"{chart.naming.title(intensity.reference, 'x')} (FLOP/B)"
    layout.labels["y"] = with_unit(chart.naming.title(speed.reference, "y"), unit)
    marks = [Mark([entry], [entry], speed.numbers[entry]) for entry in selection.entries if entry not in gaps]
    ridges = [ridge for own in roofs.values() for ridge in _ridge_points(own)]
    reach = [*(intensity.numbers[mark.entries[0]] for mark in marks), *ridges]
    ends = min(reach) / 1.5, max(reach) * 2.5
    lines = {ceiling: _line_props(number) for number, ceiling in enumerate(everywhere)}
    chart.add_panels(selection.entries, marks_across=0, height=None if chart.facets else 1.9)
    for panel, own in chart.by_panel(marks):
        for style, members in chart.by_series(own):
            x = [intensity.numbers[mark.entries[0]] for mark in members]
            y = [(mark.value or 0) / unit.size for mark in members]
            size = 12 if len(own) <= _MOST_LARGE_POINTS else 5
            options = {"color": style.colour, "marker": style.marker, "edgecolor": BLACK, "linewidth": 0.3, "zorder": 3}
            sns.scatterplot(x=x, y=y, s=size, ax=panel.axes, **options)
        for gpu in dict.fromkeys(entry.row["gpu"] for entry in panel.entries):
            _draw_roofs(panel, roofs.get(gpu, []), ends, unit.size, lines)
        panel.axes.set(xscale="log", yscale="log", xlim=ends)
    chart.autoscale("y")
    layout.legend += [(style.line_handle(), name) for style, name in chart.legend_entries(selection.entries)]
    for ceiling, line in lines.items():
        gpu = f"{chart.naming.value('gpu', ceiling.gpu)} " * (len(roofs) > 1)
        layout.legend.append((Line2D([], [], **line), f"{gpu}{_legend_label(ceiling)}"))
    chart.add_notes(gaps)
    layout.notes += why_not_drawn(selection, (entry for entry in selection.entries if entry in gaps))
    layout.notes.append(_note_on_sources(chart, roofs))

    names = [*dict.fromkeys([*figure.groups, "gpu", *selection.varying(selection.axes, figure.groups)])]
    rows: CsvRows = [
        [*names, intensity.reference, speed.reference, "status", "ceiling", "ceiling_per_s", "ceiling_source"]
    ]
    for entry in selection.entries:
        values = (None if entry in gaps else each.numbers[entry] for each in (intensity, speed))
        rows.append([*chart.csv_values(names, entry.key(names)), *values, gaps.get(entry, "ok"), None, None, None])
    return rows + [[*(c.gpu if n == "gpu" else None for n in names), None, None, None, *c[1:]] for c in everywhere]


def why_not_drawn(selection: Selection, entries: Iterable[Entry]) -> list[str]:
    """The distinct reasons why the profiles of these entries give them no point."""
    return [*dict.fromkeys(filter(None, (selection.own(entry, "ncu_missing") for entry in entries)))]


def _ridge_points(roofs: Sequence[Ceiling]) -> list[float]:
    return [top.rate / slope.rate for top in roofs for slope in roofs if slope.is_of_memory and not top.is_of_memory]


def _draw_roofs(
    panel: Panel, roofs: Sequence[Ceiling], ends: tuple[float, float], size: float, lines: dict[Ceiling, Any]
) -> None:
    if ridges := _ridge_points(roofs):
        (bandwidth,) = (ceiling.rate for ceiling in roofs if ceiling.is_of_memory)
        for ceiling in roofs:
            x = [ends[0], max(ridges)] if ceiling.is_of_memory else [ceiling.rate / bandwidth, ends[1]]
            y = [ceiling.rate * (each if ceiling.is_of_memory else 1) / size for each in x]
            panel.axes.plot(x, y, gid="ceiling", **lines[ceiling])


def _line_props(number: int) -> dict[str, Any]:
    return {"color": BLACK if number < 5 else "#888888", "lw": 0.9, "linestyle": nth_style(number % 5).linestyle}


def _legend_label(ceiling: Ceiling) -> str:
    unit = with_prefix("B/s" if ceiling.is_of_memory else "FLOP/s", [ceiling.rate])
    return f"{ceiling.name} {plain_text(ceiling.rate / unit.size, 3)} {unit.symbol}"


def _note_on_sources(chart: Chart, roofs: dict[str, list[Ceiling]]) -> str:
    sources = grouped((ceiling for own in roofs.values() for ceiling in own), lambda ceiling: ceiling.source)
    names = {source: " and ".join(dict.fromkeys(c.name for c in own)) for source, own in sources.items()}
    said = [
        f"Ceiling of {name}: {source}." if len(names) > 1 else f"Ceilings: {source}." for source, name in names.items()
    ]
    said += [_SPARSE_PEAK] * any(ceiling.is_of_tensor_cores for own in roofs.values() for ceiling in own)
    lacking = [chart.naming.value("gpu", gpu) for gpu, own in roofs.items() if not _ridge_points(own)]
    said += [f"No ceilings for {', '.join(lacking)}: its profiles lack the roofline's counters."] * bool(lacking)
    return " ".join(said)
