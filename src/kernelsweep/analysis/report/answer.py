"""What is faster or slower, and by how much: a finding for each arm of each experiment."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.analysis.overview import counted, duration
from kernelsweep.analysis.views.gaps import gap_notes
from kernelsweep.analysis.views.measure import Mark, Measure
from kernelsweep.analysis.views.naming import Naming
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.analysis.views.significant_digits import plain_text, ratio_texts
from kernelsweep.analysis.views.study import Study
from kernelsweep.config.views import Table
from kernelsweep.grouping import grouped


class Finding(NamedTuple):
    arm: str
    # A verdict, `mixed`, or `none`.
    tone: str
    claim: str
    detail: str


@dataclass
class Answer:
    experiment: str
    statuses: str
    findings: list[Finding]
    notes: list[str]


def answer_of(study: Study, experiment: str) -> Answer:
    # Naming `baseline` brings in the comparisons with every one.
    selection = Selection(study, Table(experiment=[experiment], rows=["baseline"]), ("experiments", experiment))
    reference = "speedup" if selection.has_speedups else "time_ns"
    selection.compute(reference)
    measure, naming = Measure.of(selection, reference, has_intervals=selection.has_speedups), Naming(selection)
    arms = selection.varying(axis for axis in selection.axes if axis in selection.arms and axis != "baseline") or [
        "kernel"
    ]
    findings: list[Finding] = []
    for baseline, entries in grouped(measure.without_baselines(), lambda entry: entry.row["baseline"]).items():
        marks = sorted(measure.marks(arms, arms, entries), key=lambda mark: -(mark.value or 0))
        for mark in marks if selection.has_speedups else reversed(marks):
            said = (
                _compared(mark, measure, naming.value("baseline", baseline)) if selection.has_speedups else _alone(mark)
            )
            findings += [Finding(naming.key(arms, mark.key(arms)), *said)] * bool(measure.numbers)
    statuses = Counter({(e.cell, e.row["case"]): e.row["status"] for e in selection.entries}.values())
    reasons = Counter(entry.row["reason"] for entry in selection.entries if entry.row["status"] == "skipped")
    gaps = measure.gaps if any(study.column("timing_status")[n] for n in _rows_of(study, experiment)) else {}
    notes = [*gap_notes(selection, gaps), *(f"Skipped: {reason}." for reason, _ in reasons.most_common(3))]
    return Answer(experiment, counted(statuses), findings, [*dict.fromkeys([*notes, *measure.caveats])])


def _rows_of(study: Study, experiment: str) -> Iterator[int]:
    return (number for number, name in enumerate(study.column("experiment")) if name == experiment)


def _alone(mark: Mark) -> tuple[str, str, str]:
    if mark.value is None:
        return "none", "has no time", mark.gap or ""
    return "none", f"takes {duration(mark.value)}", f"geomean of {len(mark.used):,}" if mark.used[1:] else ""


def _compared(mark: Mark, measure: Measure, baseline: str) -> tuple[str, str, str]:
    """The claim is only as strong as all of the arm's verdicts, those outside the mean too."""
    speedups = [measure.numbers[entry] for entry in mark.entries if entry in measure.numbers]
    verdicts = Counter(
        entry.row["verdict"] or "without a verdict" for entry in mark.entries if entry in measure.numbers
    )
    if not speedups:
        return "none", f"could not be compared with {baseline}", mark.gap or ""
    tone = "mixed" if len(verdicts) > 1 else "none" if "without a verdict" in verdicts else "".join(verdicts)
    spread = f"{counted(verdicts)}; from {plain_text(min(speedups), 3)}× to {plain_text(max(speedups), 3)}×"
    if mark.value is None:
        return tone, f"has no mean against {baseline}, since its rivals ran other cells", spread
    text = ratio_texts([mark], 3)[mark]
    inverse = Mark(mark.entries, mark.used, 1 / mark.value)
    claim = {
        "faster": f"is {text.value}× as fast as {baseline}",
        "slower": f"takes {ratio_texts([inverse], 3)[inverse].value}× as long as {baseline}",
        "same": f"is as fast as {baseline}, within the margin",
        "unclear": f"cannot be told from {baseline}",
        "mixed": f"averages {text.value}× the speed of {baseline}",
        "none": f"measures {text.value}× the speed of {baseline}, without a verdict",
    }[tone]
    if speedups[1:]:
        of_all = f"of all {len(speedups):,}: " * (len(speedups) > len(mark.used))
        return (
            tone,
            claim,
            f"geomean of {len(mark.used):,}; {of_all}{spread}",
        )
    return tone, claim, f"speedup {text.value}×" + (f", from {' to '.join(text.interval)}" if text.interval else "")
