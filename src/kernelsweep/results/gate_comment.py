"""The gate's outcome as a pull-request comment in Markdown, with the verdicts that matter first."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeVar

from kernelsweep.grouping import grouped
from kernelsweep.model.measure_registry import MEASURES, TIME, Measure
from kernelsweep.model.stage_registry import FAULTS
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.comment_text import code, prose
from kernelsweep.results.failure_scripts import Selections
from kernelsweep.results.gate import UNMEASURED, Compared, Fault, GateResult, display_name
from kernelsweep.results.row_warnings import differs_from_time
from kernelsweep.results.why.comparisons import explain_comparison
from kernelsweep.results.winner_sentences import duration

# A workflow finds its earlier comment by this first line.
MARKER = "<!-- kernelsweep gate -->"

_MAX_ENTRIES = 20
# In bytes. Four long and four short lists leave room for the headings in GitHub's 65,536 characters.
_LONG_LIST, _SHORT_LIST = 12_000, 3_500
_MAX_COMMAND = 600

_Item = TypeVar("_Item")


def gate_comment(
    judgement: GateResult, ungated: Sequence[Compared], cells: Sequence[CellResults], selections: Selections
) -> str:
    """The comment. `ungated` has the comparisons that the gate does not judge."""
    compared = [*judgement.comparisons, *ungated]
    by_kind = grouped(sorted(compared, key=lambda each: each.row[_measure_of(each).columns.speedup]), _kind_of)
    failing, slower, faster, unclear = (by_kind.get(kind, []) for kind in ("failing", "slower", "faster", "unclear"))
    # Cells that share a build or a check went wrong together.
    faults = [*grouped(judgement.faults, lambda fault: (fault.stage, fault.result.key)).values()]
    faults.sort(key=lambda alike: FAULTS.index(alike[0].result.status))
    unmeasured = [each.removeprefix(UNMEASURED) for each in judgement.failures if each.startswith(UNMEASURED)]
    warnings = [*dict.fromkeys([*judgement.warnings, *(note.removeprefix("Warning: ") for note in judgement.notes)])]

    def explained(each: Compared) -> str:
        explanation = explain_comparison(cells, each.cell, each.number, each.case)
        return _comparison(each, explanation.reason if explanation else "")

    causes = {"went wrong": len(judgement.faults), "slower": len(failing), "not measured": len(unmeasured)}
    outcome = f"fails: {_counted(causes)}" if judgement.failures else "passes"
    sections = [
        f"{MARKER}\n### kernelsweep: the gate {outcome}",
        _totals(judgement, by_kind),
        _section("Went wrong", faults, lambda alike: _fault(alike, selections), _LONG_LIST),
        _section("Slower", failing, explained, _LONG_LIST),
        _section("Not measured", unmeasured, code, _SHORT_LIST),
        _section("Slower, without failing the gate", slower, explained, _LONG_LIST),
        _section("Faster", faster[::-1], explained, _LONG_LIST),
        _section("Unclear", unclear, _comparison, _SHORT_LIST, is_folded=True),
        # A pass must not hide what was left out.
        _section("Warnings", warnings, code, _SHORT_LIST, is_folded=bool(judgement.failures)),
        _section("Gated experiments", [*judgement.verdicts.items()], _experiment, _SHORT_LIST, is_folded=True),
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def error_comment(message: str) -> str:
    """The comment of a gate that could not judge the sweep, so that an earlier outcome does not stay on show."""
    return f"{MARKER}\n### kernelsweep: the gate could not run\n\nThe error: {code(message, 2000)}\n"


def _measure_of(compared: Compared) -> Measure:
    """The measure to show: the one that matters to the gate, or else one that is slower, or else one that is faster."""
    if compared.slowdown:
        return compared.slowdown.measure
    verdicts = {compared.row.get(measure.columns.verdict): measure for measure in reversed(MEASURES)}
    return verdicts.get("slower") or verdicts.get("faster") or TIME


def _kind_of(compared: Compared) -> str:
    if compared.slowdown and compared.slowdown.fails_the_gate:
        return "failing"
    return str(compared.row[_measure_of(compared).columns.verdict])


def _totals(judgement: GateResult, by_kind: dict[str, list[Compared]]) -> str:
    counts = {kind: len(by_kind.get(kind, ())) for kind in ("slower", "faster", "unclear", "same")}
    counts["slower"] += len(by_kind.get("failing", ()))
    sentences = [f"Cells: {_counted(dict(judgement.statuses.most_common())) or 'none'}."]
    if by_kind:
        sentences += [f"Comparisons: {_counted(counts)}.", "A speedup under 1x is a slowdown."]
    if not judgement.verdicts:
        sentences.append("No experiment has `gate: true`, so no speed is judged.")
    return " ".join(sentences)


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)


def _section(
    title: str, items: Sequence[_Item], show: Callable[[_Item], str], room: int, is_folded: bool = False
) -> str:
    """A list of the first items that fit into `room` bytes, and a count of the others."""
    if not items:
        return ""
    lines = [*_fitting((f"- {show(item)}" for item in islice(items, _MAX_ENTRIES)), room)]
    lines += [f"- and {len(items) - len(lines):,} more"] * (len(lines) < len(items))
    heading, body = f"{title} ({len(items):,})", "\n".join(lines)
    return (
        f"<details><summary>{heading}</summary>\n\n{body}\n\n</details>" if is_folded else f"#### {heading}\n\n{body}"
    )


def _fitting(lines: Iterable[str], room: int) -> Iterable[str]:
    for line in lines:
        if (room := room - len(line.encode()) - 1) < 0:
            return
        yield line


def _fault(alike: Sequence[Fault], selections: Selections) -> str:
    cell, stage, result = alike[0]
    others = f" and {len(alike) - 1:,} more" * (len(alike) > 1)
    lines = [f"**{result.status}** in {stage}: {code(display_name(cell))}{others}", code(result.reason or "")]
    # A command that is cut short, or put on one line, would select another cell.
    is_shown = len(command := selections.command(cell)) <= _MAX_COMMAND and command in code(command, _MAX_COMMAND)
    return "<br>".join([*lines, *[f"To run it again: {code(command, _MAX_COMMAND)}"] * is_shown])


def _comparison(compared: Compared, reason: str = "") -> str:
    row, shown = compared.row, _measure_of(compared)
    name = f"{code(display_name(compared.cell, compared.case))} against {code(row['baseline'])}"
    lines = [f"**{row[shown.columns.speedup]:.3f}x**{f' by {shown.name}' * (shown is not TIME)}: {name}"]
    for measure in MEASURES:
        is_telling = measure in (TIME, shown) or differs_from_time(row.get(measure.columns.value), row["time_ns"])
        lines += [_numbers(compared, measure)] if is_telling and row.get(measure.columns.verdict) else []
    if _kind_of(compared) == "slower":
        lines.append("It is unclear at the gate's stricter level." if compared.slowdown else "This is not gated.")
    lines += [prose(reason)] if reason else []
    lines += [f"Warning: {prose(row['warning'])}"] if row["warning"] else []
    return "<br>".join(lines)


def _numbers(compared: Compared, measure: Measure) -> str:
    row, names = compared.row, measure.columns
    own, baseline = (
        duration(v) if measure.unit == "ns" else f"{v:.4g} {measure.unit}"
        for v in (row[names.value], row[names.baseline])
    )
    low, high = row[f"{names.speedup}_low"], row[f"{names.speedup}_high"]
    interval = f"{low:.3f} to {high:.3f}, " if low is not None else ""
    speedup = f"{row[names.speedup]:.3f}x ({interval}{row['blocks']} block{'s' * (row['blocks'] != 1)})"
    return f"{measure.name.capitalize()}: {own} against {baseline}, {speedup}, {row[names.verdict]}."


def _experiment(item: tuple[str, Counter[str]]) -> str:
    return f"{code(item[0])}: {_counted(dict(item[1].most_common())) or 'no comparison'}"
