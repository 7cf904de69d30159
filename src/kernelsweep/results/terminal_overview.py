"""The overview that is printed at the end of a run: a short table for each experiment, and the list of failures."""

import io
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, takewhile
from statistics import geometric_mean
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.model.measure_registry import SECONDARY, TIME, Measure
from kernelsweep.results.cell_coverage import name_left_out
from kernelsweep.results.cell_results import PROBLEM_STATUSES, CellResults, is_ruled_out
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.row_warnings import differs_from_time
from kernelsweep.results.winner_sentences import describe_winner, duration
from kernelsweep.results.winners import Best

_MAX_LINES = 16
# Wide enough that rich never cuts a name short, which could make two look alike.
_WIDTH = 100_000
# Longer names lose the text that they share, except this much at each end of it.
_LONG_NAME, _CONTEXT = 60, 16
_Values = tuple[str, ...]
# Each line of the table, by its values of the axes shown, and its cells by their values of the others.
_Series = dict[_Values, dict[_Values, Row]]


class Line(NamedTuple):
    """One row of the summary, with the cell that it belongs to."""

    cell: CellResults
    row: Row

    @property
    def axes(self) -> dict[str, str]:
        entry = self.cell.entry
        values = {**entry["columns"], **entry["spellings"], "case": self.row["case"]}
        names = (name for name in _axis_names(*values) if name not in entry["computed"])
        return {name: as_text(values[name]) for name in names if values[name] is not None}

    @property
    def is_ruled_out(self) -> bool:
        return is_ruled_out(self.row["status"], self.row.get("build_status"), bool(self.cell.entry["trial"]))

    @property
    def name(self) -> str:
        return " ".join(f"{axis}={value}" for axis, value in self.axes.items())


@cache
def _axis_names(*columns: str) -> list[str]:
    return [name for name in columns if name not in ("experiment", "suite") and not name.startswith("dataset_")]


def overview(cells: Sequence[CellResults], lines: Sequence[Line], best: Sequence[Best] = ()) -> str:
    console = Console(file=(text := io.StringIO()), width=_WIDTH, markup=False, emoji=False, highlight=False)
    experiments = defaultdict(list)
    for line in lines:
        experiments[line.cell.entry["columns"]["experiment"]].append(line)
    for name, members in experiments.items():
        statuses = Counter(line.row["status"] for line in members)
        console.print(f"\n{name}: {counted(statuses)}")
        if winners := [each.row for each in best if cells[each.cell].entry["columns"]["experiment"] == name]:
            _print_winners(console, winners)
        elif any(line.row.get("time_ns") for line in members):
            _print_times(console, members, _compared_axes(cells, members))
        if ruled_out := [line for line in members if line.is_ruled_out]:
            example = f"{ruled_out[0].name}: {ruled_out[0].row['reason']}"
            console.print(f"  {len(ruled_out):,} x unsupported, such as {example}", soft_wrap=True)
        notes = Counter(line.row["reason"] for line in members if line.row["status"] not in PROBLEM_STATUSES)
        notes["never checked: the kernel has no check block"] = sum(
            line.row.get("check_status") == "unchecked" for line in members
        )
        for note, count in [(note, count) for note, count in notes.most_common() if note and count][:4]:
            console.print(f"  {count} x {note}", soft_wrap=True)
        _print_warnings(console, members)
    problems = (line for line in lines if line.row["status"] in PROBLEM_STATUSES)
    _print_failures(console, [line for line in problems if not line.is_ruled_out])
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()) + "\n"


def _print_winners(console: Console, rows: Sequence[Row]) -> None:
    for text in map(describe_winner, rows[:_MAX_LINES]):
        console.print("\n    ".join([f"  {text.problem}: {text.claim}", *text.details]), soft_wrap=True)
    if len(rows) > _MAX_LINES:
        console.print(f"  and {len(rows) - _MAX_LINES:,} more problems: see best.parquet")


def _compared_axes(cells: Sequence[CellResults], lines: Sequence[Line]) -> set[str]:
    """The axes on which a cell differs from its baseline."""
    compared = set()
    for line in lines:
        for versus in line.cell.entry["baselines"][:1]:
            baseline = cells[versus["row"]].entry["columns"]
            compared.update([name for name, value in line.cell.entry["columns"].items() if baseline.get(name) != value])
    return compared


def _print_times(console: Console, lines: Sequence[Line], compared: set[str]) -> None:
    axes = [line.axes for line in lines]
    names = list(dict.fromkeys(chain.from_iterable(axes)))
    varying = [name for name in names if name == "kernel" or len({each.get(name) for each in axes}) > 1]
    one_by_one = len(lines) <= _MAX_LINES // 2
    shown = [name for name in varying if one_by_one or name in {"kernel", "flags", "gpu", *compared}]
    others = [name for name in varying if name not in shown]
    # Where kernels run at different values of an axis, they can be compared only value by value.
    fewest_first = sorted(others, key=lambda name: len({each.get(name) for each in axes}))
    for split in ([], *([name] for name in fewest_first), []):
        series = _series(lines, axes, [*split, *shown], [name for name in others if name not in split])
        shared = _shared_cells(series, len(split))
        if all(shared.values()):
            break
    shown = [*split, *shown]

    measures = [TIME, *(measure for measure in SECONDARY if _differs_from_time_anywhere(measure, lines))]
    titles = ["ok", *(title for measure in measures for title in (measure.name, "speedup", "verdict"))]
    columns = (Column(title, justify="left" if title == "verdict" else "right") for title in titles)
    table = Table(*shown, *columns, box=box.SIMPLE_HEAD, show_edge=False)
    groups = grouped(series.items(), lambda item: item[0][: len(split)])
    listed = [*chain(*groups.values())][:_MAX_LINES]
    short = [_shortened(values) for values in zip(*(label for label, _ in listed), strict=True)]
    for label, rows in listed:
        in_mean = [row for position, row in rows.items() if position in shared.get(label[: len(split)], ())]
        table.add_row(
            *(names.get(value, value) for names, value in zip(short, label, strict=True)),
            f"{sum(row['status'] == 'ok' for row in rows.values())}/{len(rows)}",
            *(field for measure in measures for field in _fields_of(measure, [*rows.values()], in_mean)),
        )
    console.print(table)
    if len(series) > _MAX_LINES:
        console.print(f"  and {len(series) - _MAX_LINES} more lines")
    if baseline := next((line.row["baseline"] for line in lines if line.row.get("baseline")), None):
        console.print(f"  Speedups are over {baseline}.")
    if not all(shared.values()):
        console.print("  The timed lines share no cell, and so have no means. The summary has each cell's time.")
    elif split:
        console.print(f"  Geometric means over the cells that the timed lines of one {split[0]} share.")
    elif others:
        extent = f"{len(shared[()]):,} cells" if len(shared[()]) > 1 else "one cell"
        console.print(f"  Geometric means over the {extent} that all the timed lines share.")
    for group, cells in shared.items() if all(shared.values()) else ():
        every = dict.fromkeys(position for _, rows in groups[group] for position in rows)
        if left_out := [position for position in every if position not in cells]:
            axes_left = [name for name in others if name not in split]
            which = name_left_out(_coordinates(axes_left, left_out), _coordinates(axes_left, cells), "{}={}".format)
            opening = f"At {split[0]}={group[0]} they" if split else "They"
            console.print(
                f"  {opening} cover {len(cells):,} of {len(every):,} cells. Left out: {which}.", soft_wrap=True
            )


def _shortened(names: Iterable[str]) -> dict[str, str]:
    """A shorter form of each long name, which keeps all that tells it from the others."""
    long = [name for name in set(names) if len(name) > _LONG_NAME]
    start = _shared_length(long)
    end = _shared_length([name[start:][::-1] for name in long])

    def cut(shared: str) -> str:
        return f"{shared[:_CONTEXT]}...{shared[-_CONTEXT:]}" if len(shared) > 3 * _CONTEXT else shared

    parts = {name: (name[:start], name[start : len(name) - end], name[len(name) - end :]) for name in long}
    return {name: cut(first) + own + cut(last) for name, (first, own, last) in parts.items()} if long[1:] else {}


def _shared_length(texts: Sequence[str]) -> int:
    """The length of the start that all the texts have in common."""
    return len([*takewhile(lambda characters: len({*characters}) == 1, zip(*texts, strict=False))])


def _coordinates(axes: Sequence[str], positions: Iterable[_Values]) -> list[dict[str, str | None]]:
    return [{axis: value or None for axis, value in zip(axes, position, strict=True)} for position in positions]


def _differs_from_time_anywhere(measure: Measure, lines: Sequence[Line]) -> bool:
    return any(differs_from_time(line.row.get(measure.columns.value), line.row.get("time_ns")) for line in lines)


def _fields_of(measure: Measure, rows: Sequence[Row], in_mean: Sequence[Row]) -> tuple[str, str, str]:
    """A table line's value, speedup and verdicts for one measure."""
    value, speedup = _mean(in_mean, measure.columns.value), _mean(in_mean, measure.columns.speedup)
    verdicts = Counter(filter(None, (row.get(measure.columns.verdict) for row in rows)))
    shown = "" if not value else duration(value) if measure.unit == "ns" else f"{value:.4g} {measure.unit}"
    return shown, f"{speedup:.3f}x" if speedup else "", "".join(verdicts) if len(rows) == 1 else counted(verdicts)


def _series(lines: Sequence[Line], axes: Sequence[dict[str, str]], shown: list[str], others: list[str]) -> _Series:
    series: _Series = defaultdict(dict)
    for line, each in zip(lines, axes, strict=True):
        series[tuple([each.get(name, "") for name in shown])][tuple([each.get(name, "") for name in others])] = line.row
    return series


def _shared_cells(series: _Series, leading: int) -> dict[_Values, set[_Values]]:
    """The cells that all timed lines have in common, for each group of lines whose first `leading` values agree.

    Means over different cells cannot be compared.
    """
    shared: dict[_Values, set[_Values]] = {}
    for label, rows in series.items():
        if timed := {position for position, row in rows.items() if row.get("time_ns")}:
            shared[label[:leading]] = shared.get(label[:leading], timed) & timed
    return shared


def _print_warnings(console: Console, lines: Sequence[Line]) -> None:
    warned = defaultdict(list)
    for line in (line for line in lines if line.row.get("warning")):
        warned[line.row["warning"]].append(line)
    for warning, (first, *others) in warned.items():
        console.print(
            f"  WARNING: {warning}\n    {first.name}" + f" and {len(others)} more" * bool(others), soft_wrap=True
        )


def _print_failures(console: Console, failures: Sequence[Line]) -> None:
    # Cells that an input rules out are expected, and must not push real faults off the list.
    ordered = sorted(failures, key=lambda line: line.row["status"] == "unsupported")
    if failures:
        console.print(f"\nWent wrong ({len(failures)}):")
    for line in ordered[:_MAX_LINES]:
        parts = (f"  {line.row['status']}: {line.name}", line.row["reason"], line.row["log"])
        console.print("\n    ".join(filter(None, parts)), soft_wrap=True)
    if len(failures) > _MAX_LINES:
        console.print(f"  and {len(failures) - _MAX_LINES} more: see the summary's columns status, reason and log")


def _mean(rows: Sequence[Row], column: str) -> float | None:
    values = [row[column] for row in rows if row.get(column)]
    return geometric_mean(values) if values and len(values) == len(rows) else None


def counted(counts: Counter[str]) -> str:
    """The counts as text, largest first, such as "3 ok, 1 failed"."""
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())
