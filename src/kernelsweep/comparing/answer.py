"""The answer of `kernelsweep compare`: its text, its JSON and its exit code."""

import json
import math
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from kernelsweep.comparing.arms import printable
from kernelsweep.comparing.study import Study
from kernelsweep.comparing.sweep_process import PROJECT
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import Scalar, as_text
from kernelsweep.model.stage_registry import FAULTS
from kernelsweep.results.row_warnings import differs_from_time
from kernelsweep.results.winner_sentences import duration
from kernelsweep.store import layout

Row = dict[str, Any]

_NUMBER_COLUMNS = ("time", "speedup", "latency", "latency speedup", "peak memory")
_CLOCKS = {"cupti": "GPU time of a call", "ncu": "Kernel time of a call under ncu", "wall": "Wall time of a process"}
# The harness's remedies name a config's settings.
_AS_OPTIONS = {
    "position in `mutates`": "position in --mutates",
    "set `mutates`": "give --mutates",
    "name another `python`": "name another with --python",
    "backward pass with `only`": "backward pass with --backward-only",
}


class _Line(NamedTuple):
    """One arm at one combination of axis values."""

    # The axis values as text, and the GPU if there are several.
    point: dict[str, str]
    # The summary's row, with kernelsweep's own columns under their usual names.
    row: Row

    @property
    def name(self) -> str:
        values = ", ".join(f"{axis}={value}" for axis, value in self.point.items())
        return f"{self.row['kernel']} ({values})" if values else self.row["kernel"]


def answer_text(study: Study, rows: Sequence[Row], started_at: float) -> str:
    lines = _lines(study, rows)
    paragraphs = [
        [*_heading(lines), *study.notes, *_age(lines, started_at)],
        _table(study, lines),
        [*_remarks(sorted(lines, key=lambda line: [*study.kernels].index(line.row["kernel"])))],
        [*_conclusion(study, lines)],
    ]
    if {"profile", "trace"} & {*study.options.stages}:
        paragraphs[-1].append(f"The other metrics are in --json, and in the tables of {PROJECT / layout.RESULTS}/.")
    return "\n\n".join("\n".join(map(printable, paragraph)) for paragraph in paragraphs if paragraph)


def answer_json(rows: Sequence[Row]) -> str:
    def plain(value: object) -> object:
        if isinstance(value, datetime):
            return value.isoformat()
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return json.dumps([{name: plain(value) for name, value in row.items()} for row in rows], indent=1)


def exit_code(study: Study, rows: Sequence[Row]) -> int:
    """1 if an arm went wrong, or is left without a time. A GPU model that only the store knows does not count."""
    cells = grouped(rows, lambda row: (row["kernel"], *(row[axis] for axis in study.options.axes)))
    is_complete = all(any(row["time_ns"] for row in on_each_gpu) for on_each_gpu in cells.values())
    return 0 if is_complete and not any(row["status"] in FAULTS for row in rows) else 1


def _lines(study: Study, rows: Sequence[Row]) -> list[_Line]:
    """The rows, with the arms of each point together."""
    axes = ["gpu"] * (len({row["gpu"] for row in rows}) > 1) + [*study.options.axes]
    lines = []
    for row in rows:
        own = row | {axis: row.get(study.column(axis)) for axis in study.options.axes}
        lines.append(_Line({axis: _as_written(row[axis], study.options.axes.get(axis, ())) for axis in axes}, own))
    return [line for group in grouped(lines, lambda line: tuple(line.point.values())).values() for line in group]


def _as_written(value: Scalar, spellings: Sequence[str]) -> str:
    """An axis value as the user spelled it, so that 1e6 does not become 1000000.0."""
    return next((text for text in spellings if isinstance(value, float) and float(text) == value), as_text(value))


def _heading(lines: Sequence[_Line]) -> Iterator[str]:
    if timed := [line.row for line in lines if line.row["time_ns"]]:
        places = " and ".join(dict.fromkeys(row["gpu_name"] or "the host" for row in timed))
        yield f"{_CLOCKS.get(timed[0]['timer'], 'Time of a call')}, on {places}."


def _age(lines: Sequence[_Line], started_at: float) -> Iterator[str]:
    dated = [line for line in lines if line.row["measured_at"] and line.row["status"] != "failed"]
    if stored := [line for line in dated if line.row["measured_at"].timestamp() < int(started_at)]:
        share = "All results are" if len(stored) == len(lines) else f"{len(stored)} of {len(lines)} results are"
        yield f"{share} from earlier runs. --rerun measures them again."


def _table(study: Study, lines: Sequence[_Line]) -> list[str]:
    has_latency = any(differs_from_time(line.row["latency_ns"], line.row["time_ns"]) for line in lines)
    fields = [_fields(line.row, line.row["kernel"] == study.baseline, has_latency) for line in lines]
    columns = [([axis, *(line.point[axis] for line in lines)], False) for axis in lines[0].point]
    columns += [([title, *(each[title] for each in fields)], title in _NUMBER_COLUMNS) for title in fields[0]]
    padded = []
    for texts, is_number in columns:
        if any(texts[1:]):
            width = max(len(printable(text)) for text in texts)
            padded.append([(str.rjust if is_number else str.ljust)(printable(text), width) for text in texts])
    return ["  ".join(texts).rstrip() for texts in zip(*padded, strict=True)]


def _fields(row: Row, is_baseline: bool, has_latency: bool) -> dict[str, str]:
    verdict = row["status"] if row["status"] != "ok" else "baseline" if is_baseline else row["verdict"]
    fields = {
        "arm": row["kernel"],
        "time": row["time_ns"] and duration(row["time_ns"]),
        "speedup": not is_baseline and _ratio(row["speedup"]),
        f"{1 - (row['alpha'] or 0.01):.0%} interval": _interval(row["speedup_low"], row["speedup_high"]),
        "verdict": verdict,
        "latency": has_latency and row["latency_ns"] and duration(row["latency_ns"]),
        "latency speedup": has_latency and not is_baseline and _ratio(row["latency_speedup"]),
        "latency verdict": has_latency and row["latency_verdict"],
        "peak memory": _size(row.get("peak_memory_bytes")),
    }
    return {title: text or "" for title, text in fields.items()}


def _remarks(lines: Sequence[_Line]) -> Iterator[str]:
    """Each warning and each reason once, with the cells that it applies to."""
    for warning, members in grouped(lines, lambda line: line.row["warning"]).items():
        if warning:
            yield f"Warning for {_names(members)}: {warning}"
    for (status, reason), members in grouped(lines, lambda line: (line.row["status"], line.row["reason"])).items():
        if reason:
            yield f"{_names(members)}: {status}"
            yield from (f"  {text}" for text in _with_options(reason).splitlines())
            yield from (f"  Log: {log}" for log in [members[0].row["log"]] if log)


def _with_options(reason: str) -> str:
    for setting, option in _AS_OPTIONS.items():
        reason = reason.replace(setting, option)
    return reason


def _conclusion(study: Study, lines: Sequence[_Line]) -> Iterator[str]:
    """The verdict as a sentence if there is only one, or why there is none."""
    if (timed := {line.row["kernel"] for line in lines if line.row["time_ns"]}) and study.baseline not in timed:
        yield "There is no speedup, since the baseline has no time."
    if len(lines) != 2 or not (row := lines[1].row)["verdict"]:
        return
    name, baseline, margin = row["kernel"], study.baseline, f"{row['margin'] * 100:g}%"
    if " " in name + baseline:
        name, baseline = f"`{name}`", f"`{baseline}`"
    sentences = {
        "faster": f"{name} is {_ratio(row['speedup'])} as fast as {baseline}",
        "slower": f"{name} is slower: it takes {_ratio(1 / row['speedup'])} as long as {baseline}",
        "same": f"{name} is as fast as {baseline}, to within {margin}",
        "unclear": f"It is unclear whether {name} and {baseline} differ by more than {margin}",
    }
    is_contradicted = row["latency_verdict"] in {"faster", "slower"} - {row["verdict"]}
    objection = f", but by latency {name} is {row['latency_verdict']}" * is_contradicted
    remedy = " A wider --margin may decide it." * (row["verdict"] == "unclear")
    yield f"{sentences[row['verdict']]}{objection}.{remedy}"


def _names(lines: Sequence[_Line]) -> str:
    return "; ".join(line.name for line in lines[:3]) + f" and {len(lines) - 3} more" * (len(lines) > 3)


def _ratio(value: float | None) -> str:
    return f"{_digits(value)}x" if value else ""


def _interval(low: float | None, high: float | None) -> str:
    return f"{_digits(low)} to {_digits(high)}" if low and high else ""


def _digits(value: float) -> str:
    """Enough digits to see the default margin."""
    return f"{value:.3g}" if value < 0.1 else f"{value:.{3 if value < 10 else 1}f}"


def _size(count: float | None) -> str:
    if count is None:
        return ""
    scale, unit = next(pair for pair in ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (0, "B")) if count >= pair[0])
    return f"{count / (scale or 1):.4g} {unit}"
