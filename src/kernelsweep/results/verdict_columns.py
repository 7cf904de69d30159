"""Computes the speedup, confidence interval and verdict of each comparison, unless an earlier summary has."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kernelsweep.model.measure_registry import SECONDARY, TIME, Columns
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.latest_results import Result
from kernelsweep.stats.speedup_intervals import intervals
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest
from kernelsweep.store.output_freshness import Answer, VerdictKey


class _Test(NamedTuple):
    """One statistical test to run: one measure of one case of a comparison."""

    question: VerdictKey
    case: str
    test: PairedTest
    margin: float
    # The columns that its results go into.
    columns: Columns


def add_verdicts(cells: Sequence[CellResults], known: Mapping[VerdictKey, Answer]) -> dict[VerdictKey, Answer]:
    """Fills in each cell's `verdicts`, reusing the `known` ones. Returns all that the cells use, for caching."""
    answers, new = dict[VerdictKey, Answer](), dict[VerdictKey, Result]()
    for cell in cells:
        for versus, comparison in zip(cell.entry["baselines"], cell.comparisons, strict=True):
            if comparison is None:
                cell.verdicts.append({})
                continue
            question = (
                comparison.key,
                comparison.created_ns,
                versus["alpha"],
                versus["margin"],
                versus["secondary_margins"],
            )
            cell.verdicts.append(answers.setdefault(question, known.get(question, {})))
            if question not in known:
                new[question] = comparison
    tests = [test for question, comparison in new.items() for test in _tests_of(question, comparison)]
    for (question, case, test, margin, columns), interval in zip(
        tests, intervals([each.test for each in tests]), strict=True
    ):
        values = test.time, test.baseline_time, test.speedup, *(interval or (None, None)), test.verdict(margin)
        answer = answers[question].setdefault(case, {"blocks": len(test.ratios)})
        answer.update(zip(columns, (*values, margin), strict=True))
    return answers


def _tests_of(question: VerdictKey, comparison: Result) -> Iterator[_Test]:
    *_, alpha, margin, secondary_margins = question
    time_tests = {case: PairedTest(times, baseline, alpha) for case, (times, baseline) in comparison.blocks.items()}
    for case, test in time_tests.items():
        yield _Test(question, case, test, margin, TIME.columns)
    secondary = comparison.secondary
    for measure in SECONDARY:
        # A null margin takes the measure out of the gate, and leaves its verdict.
        own_margin = dict(secondary_margins).get(measure.name, measure.default_margin)
        if values := secondary.get(measure.name):
            yield _Test(question, "", PairedTest(values[0], values[1], alpha), own_margin, measure.columns)
        elif measure.is_the_time_flag in comparison.metrics:
            # The same samples must not overrule the slowdown that `margin` accepts.
            yield _Test(question, "", time_tests[""], max(margin, own_margin), measure.columns)
