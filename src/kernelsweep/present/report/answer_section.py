"""The report's "Answer" section: which arms of each experiment are faster or slower, and by how much."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from kernelsweep.config.figure_and_table_models import Table
from kernelsweep.config.result_columns import BEST
from kernelsweep.grouping import grouped
from kernelsweep.model.measure_registry import SECONDARY
from kernelsweep.present.views.aggregation import Mark, Metric
from kernelsweep.present.views.labels import Naming
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import gap_by_status, gap_notes
from kernelsweep.present.views.selection import Selection
from kernelsweep.present.views.units import plain_text, ratio_texts
from kernelsweep.results.row_warnings import verdict_conflict
from kernelsweep.results.terminal_overview import counted
from kernelsweep.results.winner_sentences import describe_winner, duration

_NO_VERDICT = "no verdict"


class Conclusion(NamedTuple):
    """One line of the answer: how one arm performed, against its baseline if it has one."""

    arm: str
    # A verdict, `mixed`, `wrong` or _NO_VERDICT; or the outcome of a search.
    badge: str
    claim: str
    detail: str


@dataclass
class Answer:
    """The summary of one experiment: its counts of statuses, a conclusion for each arm, and notes."""

    experiment: str
    statuses: str
    conclusions: list[Conclusion]
    notes: list[str]


def answer_of(study: Study, experiment: str) -> Answer:
    rows = [rest for name, *rest in study.own_rows("summary", "experiment", "status", "reason") if name == experiment]
    statuses, reasons = (
        Counter(status for status, _ in rows),
        Counter(why for status, why in rows if status == "skipped"),
    )
    answer = Answer(experiment, counted(statuses), [], [f"Skipped: {reason}." for reason, _ in reasons.most_common(3)])
    if experiment in study.tuned_axes:
        answer.conclusions = _winners(study, experiment)
        return answer
    # Naming `baseline` brings in the comparisons with every one.
    view = Table(experiment=[experiment], rows=["baseline"], values=["speedup", "time_ns"])
    selection = Selection(study, view, ("experiments", experiment))
    if not any(entry.row["time_ns"] for entry in selection.entries):
        return answer
    is_compared, naming = selection.has_speedups, Naming(selection)
    measure = Metric.of(selection, "speedup" if is_compared else "time_ns", has_intervals=is_compared)
    arms = selection.varying(a for a in selection.axes if a in selection.arms and a != "baseline") or ["kernel"]
    for baseline, entries in grouped(measure.without_baselines(), lambda entry: entry.row["baseline"]).items():
        marks = measure.marks(arms, arms, entries)
        for mark in sorted(marks, key=lambda m: (m.value is None, (m.value or 0) * (-1 if is_compared else 1))):
            wording = (
                _describe_speedup(mark, measure, naming.value("baseline", baseline))
                if is_compared
                else _describe_time(mark, measure)
            )
            conclusion = _with_gaps(Conclusion(naming.key(arms, mark.key(arms)), *wording), mark, measure)
            answer.conclusions.append(_with_disagreements(conclusion, mark, selection))
    answer.notes[:0] = dict.fromkeys([*gap_notes(selection, measure.gaps), *measure.caveats])
    return answer


def _winners(study: Study, experiment: str) -> list[Conclusion]:
    rows = (
        dict(zip(BEST, own, strict=True))
        for name, *own in study.own_rows("best", "experiment", *BEST)
        if name == experiment
    )
    texts = map(describe_winner, rows)
    return [Conclusion(f"{each.problem}:", each.outcome, each.claim, "; ".join(each.details)) for each in texts]


def _with_gaps(conclusion: Conclusion, mark: Mark, measure: Metric) -> Conclusion:
    """Adds the counts of missing values. An arm with a wrong result is marked `wrong`, however fast it is."""
    gaps = Counter(measure.gaps[entry] for entry in mark.entries if entry in measure.gaps)
    if gaps and len(mark.entries) > gaps.total():
        conclusion = conclusion._replace(
            claim=f"{conclusion.claim}, in {len(mark.entries) - gaps.total():,} of {len(mark.entries):,}"
        )
    is_wrong = any(gap_by_status(entry) == "wrong" for entry in mark.entries)
    detail = "; ".join(filter(None, (counted(gaps), conclusion.detail)))
    return conclusion._replace(badge="wrong" if is_wrong else conclusion.badge, detail=detail)


def _with_disagreements(conclusion: Conclusion, mark: Mark, selection: Selection) -> Conclusion:
    """Adds where another measure, such as latency, contradicts the verdict on time.

    A gain on the GPU that the caller does not see must not stand as a plain `faster`.
    """
    disagreements = Counter(
        verdict_conflict(
            each, entry.row["verdict"], entry.row["speedup"], own, selection.own(entry, each.columns.margin)
        )
        for each in SECONDARY
        for entry in mark.entries
        if (own := selection.own(entry, each.columns.verdict))
    )
    del disagreements[None]
    if not disagreements:
        return conclusion
    of_all = f" of {len(mark.entries):,}"
    wording = (
        f"{words} in {count:,}{of_all}" if mark.entries[1:] else f"{words}" for words, count in disagreements.items()
    )
    badge = "wrong" if conclusion.badge == "wrong" else "mixed"
    return conclusion._replace(badge=badge, claim=f"{conclusion.claim}, but {' and '.join(wording)}")


def _describe_time(mark: Mark, measure: Metric) -> tuple[str, str, str]:
    """The badge, claim and detail for an arm without a baseline."""
    if not (times := [measure.numbers[entry] for entry in mark.used or mark.entries if entry in measure.numbers]):
        return _NO_VERDICT, "has no time", ""
    details = [f"geomean of {len(times):,}"] * (len(times) > 1) + ["the others ran other cells"] * (not mark.used)
    return _NO_VERDICT, f"takes {duration(measure.mean_of(times))}", "; ".join(details)


def _describe_speedup(mark: Mark, measure: Metric, baseline: str) -> tuple[str, str, str]:
    """The badge, claim and detail for an arm with a baseline.

    The claim is only as strong as all of the arm's verdicts, including those outside the mean.
    """
    measured = [entry for entry in mark.entries if entry in measure.numbers]
    if not (speedups := [measure.numbers[entry] for entry in measured]):
        return _NO_VERDICT, f"could not be compared with {baseline}", ""
    verdicts = Counter(entry.row["verdict"] or _NO_VERDICT for entry in measured)
    badge = "mixed" if len(verdicts) > 1 else "".join(verdicts)
    mean = mark if mark.used else Mark(mark.entries, measured, measure.mean_of(speedups))
    inverse = Mark(mean.entries, mean.used, 1 / (mean.value or 1))
    texts = ratio_texts([mean, inverse], 3)
    claim = {
        "faster": f"is {texts[mean].value}× as fast as {baseline}",
        "slower": f"takes {texts[inverse].value}× as long as {baseline}",
        "same": f"is as fast as {baseline}, within the margin",
        "unclear": f"cannot be told from {baseline}",
        "mixed": f"averages {texts[mean].value}× the speed of {baseline}",
        _NO_VERDICT: f"measures {texts[mean].value}× the speed of {baseline}",
    }[badge]
    if not speedups[1:]:
        interval = texts[mean].interval
        return badge, claim, f"speedup {texts[mean].value}×" + (f", from {' to '.join(interval)}" if interval else "")
    covered = f"geomean of {len(mean.used):,}" + ", where the others ran other cells" * (not mark.used)
    of_all = f"of all {len(speedups):,}: " * (len(speedups) > len(mean.used))
    spread = f"speedups from {plain_text(min(speedups), 3)}× to {plain_text(max(speedups), 3)}×"
    return badge, claim, f"{covered}; {of_all}{counted(verdicts)}; {spread}"
