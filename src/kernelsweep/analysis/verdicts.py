"""Tests each comparison that is shown, unless an earlier summary has."""

from collections.abc import Mapping, Sequence

from kernelsweep.analysis.cell_results import CellResults
from kernelsweep.analysis.results import Result
from kernelsweep.stats.sequential import PairedTest
from kernelsweep.stats.speedup_intervals import intervals
from kernelsweep.store.verdicts import Answer, Question


def add_verdicts(cells: Sequence[CellResults], known: Mapping[Question, Answer]) -> dict[Question, Answer]:
    """Returns all that the cells use."""
    answers, new = dict[Question, Answer](), dict[Question, Result]()
    for cell in cells:
        for versus, comparison in zip(cell.entry["baselines"], cell.comparisons, strict=True):
            if comparison is None:
                cell.verdicts.append({})
                continue
            question = comparison.key, comparison.created_ns, versus["alpha"], versus["margin"]
            cell.verdicts.append(answers.setdefault(question, known.get(question, {})))
            if question not in known:
                new[question] = comparison
    tests = {
        (question, case): PairedTest(times, baseline_times, alpha=question[2])
        for question, comparison in new.items()
        for case, (times, baseline_times) in comparison.blocks.items()
    }
    for ((question, case), test), interval in zip(tests.items(), intervals([*tests.values()]), strict=True):
        low, high = interval or (None, None)
        answers[question][case] = {
            **{"time_ns": test.time, "baseline_time_ns": test.baseline_time, "speedup": test.speedup},
            **{"speedup_low": low, "speedup_high": high, "verdict": test.verdict(margin=question[3])},
            "blocks": len(test.ratios),
        }
    return answers
