"""Ranks the cells of each tuning problem, and builds its row of the table `best`.

The winner's time and its verdicts come from the final round alone, whose blocks played no part in choosing it.
"""

from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean
from typing import NamedTuple

from kernelsweep.config.result_columns import BEST, COMPARISON
from kernelsweep.grouping import grouped
from kernelsweep.model.axis_values import as_text
from kernelsweep.results.cell_results import CellResults
from kernelsweep.results.record_metrics import Row
from kernelsweep.results.row_warnings import warning_columns
from kernelsweep.stats.finalists import with_all_cases
from kernelsweep.stats.speedup_intervals import intervals
from kernelsweep.stats.verdict_and_stopping_rule import PairedTest, over_all_cases

_ESTIMATE = ("speedup", "speedup_low", "speedup_high", "verdict")


class Best(NamedTuple):
    """One problem's row of the table `best`."""

    # The number of the winner's cell, or of any of the problem's if it has no winner.
    cell: int
    row: Row
    # The columns that must stay empty, since there is no winner.
    unknown: Sequence[str] = ()


class _Rival(NamedTuple):
    """A finalist other than the winner, with the test of the winner against it."""

    cell: int
    test: PairedTest
    verdict: str


def rank_cells(cells: Sequence[CellResults], rows: Sequence[list[Row]]) -> list[Best]:
    """Adds `problem`, `trial` and `rank` to the summary's rows of each tuned cell, and returns each problem's best."""
    tuned = (number for number, cell in enumerate(cells) if cell.entry["trial"])
    problems = grouped(tuned, lambda number: id(cells[number].entry["trial"].problem))
    return [_Ranking({number: cells[number] for number in own}, rows).best() for own in problems.values()]


class _Ranking:
    """The cells of one problem, by their numbers in the plan."""

    def __init__(self, cells: Mapping[int, CellResults], rows: Sequence[list[Row]]) -> None:
        self._cells, self._rows = cells, rows
        trials = {number: cell.entry["trial"] for number, cell in cells.items()}
        self._problem = next(iter(trials.values())).problem
        for number, trial in trials.items():
            for row in rows[number]:
                row |= {"problem": self._problem["name"], "trial": trial.number}
        # For each timed cell, the time of each case.
        self._cases = {n: timing.metrics["times"] for n, cell in cells.items() if (timing := cell.measured("timing"))}
        self._times = {number: _mean_of(self._cases[number]) for number in with_all_cases(self._cases)}
        finalists = [number for number, trial in trials.items() if trial.final]
        is_complete = all(cells[number].final and number in self._times for number in finalists)
        winners = (number for number, trial in trials.items() if trial.is_winner and number in self._times)
        self._winner = next(winners, None) if is_complete else None
        rivals = [] if self._winner is None else map(self._rival, finalists)
        self._rivals = sorted(rivals, key=lambda rival: rival.test.speedup)

    def best(self) -> Best:
        tried = sum(rows[0]["status"] != "skipped" for rows in map(self._rows.__getitem__, self._cells))
        counts = {"problem": self._problem["name"], "tried": tried, "configurations": self._problem["size"]}
        if (winner := self._winner) is None:
            number, cell = next(iter(self._cells.items()))
            return Best(number, counts | self._why_no_winner(), [*self._problem["over"], *cell.entry["computed"]])
        finalists = [winner, *(rival.cell for rival in self._rivals)]
        for rank, number in enumerate(
            dict.fromkeys([*finalists, *sorted(self._times, key=self._times.__getitem__)]), 1
        ):
            for row in self._rows[number]:
                row["rank"] = rank
        first = self._rows[winner][0]
        row = {name: value for name, value in first.items() if name in BEST or name not in ("case", *COMPARISON)}
        row |= dict.fromkeys((*_ESTIMATE, "blocks")) | self._against_the_baseline(winner)
        row |= counts | {"winner": self._name_of(winner), "time_ns": self._times[winner]}
        row |= self._against_the_runner_up(row) if self._rivals else {}
        return Best(winner, row | {"caveat": ". ".join(self._caveats(finalists, row["time_ns"])) or None})

    def _against_the_baseline(self, winner: int) -> Row:
        """The winner against its first baseline. Several cases count by their mean, if the baseline has them all."""
        cell, (first, *further_cases) = self._cells[winner], self._rows[winner]
        values = {"time_ns": first.get("baseline_time_ns"), **{name: first.get(name) for name in _ESTIMATE}}
        if further_cases and cell.comparisons:
            versus, comparison = cell.entry["baselines"][0], cell.comparisons[0]
            if comparison and len(comparison.blocks) == len(self._cases[winner]):
                test = PairedTest(*over_all_cases(comparison.blocks), versus["alpha"])
                values = {"time_ns": test.baseline_time, **_estimate(test, versus["margin"])}
            else:
                values = dict.fromkeys(values)
                values |= {} if versus["key"] else {"time_ns": self._times[winner], "speedup": 1.0}
        return {"baseline": first.get("baseline"), **{f"baseline_{name}": value for name, value in values.items()}}

    def _caveats(self, finalists: Sequence[int], time_ns: float) -> Iterator[str]:
        others = [number for number in self._times if number not in finalists]
        ahead = [number for number in others if self._times[number] * (1 + self._problem["margin"]) < time_ns]
        for number in [*(rival.cell for rival in self._rivals if rival.verdict == "slower"), *ahead][:1]:
            yield f"the times drift: {self._name_of(number)} was faster in other blocks. Rerun on a quiet machine"
        if incomplete := [number for number in self._cases if number not in self._times]:
            missing = min(self._cases[finalists[0]].keys() - self._cases[incomplete[0]].keys())
            count = f"{len(incomplete):,} of the timed cells"
            yield f"{count} could not win for lack of a case: {self._name_of(incomplete[0])} has no '{missing}'"

    def _rival(self, number: int) -> _Rival:
        final = self._cells[number].final
        assert final
        own, winners = over_all_cases(final.blocks)
        test = PairedTest(winners, own, self._problem["alpha"])
        return _Rival(number, test, test.verdict(self._problem["margin"]))

    def _against_the_runner_up(self, row: Row) -> Row:
        runner_up, tied = self._rivals[0], [rival for rival in self._rivals if rival.verdict != "faster"]
        test = runner_up.test
        final = warning_columns([], [("final round", self._cells[runner_up.cell].final)])
        return {
            **{"time_ns": test.time, "runner_up": self._name_of(runner_up.cell), "runner_up_cell": runner_up.cell},
            **{"runner_up_time_ns": test.baseline_time, "blocks": len(test.ratios)},
            **_estimate(test, self._problem["margin"]),
            **{"margin": self._problem["margin"], "alpha": self._problem["alpha"]},
            "tied": "; ".join(self._name_of(rival.cell) for rival in tied) or None,
            **{name: row.get(name) or value for name, value in final.items()},
        }

    def _why_no_winner(self) -> Row:
        rows = [self._rows[number][0] for number in self._cells]
        if skipped := next((row for row in rows if row["status"] == "skipped"), None):
            return {"status": "skipped", "reason": skipped["reason"]}
        if self._cases and not self._times:
            (one, own), *others = self._cases.items()
            other, case = next((n, min(cases.keys() - own.keys())) for n, cases in others if cases.keys() - own.keys())
            found = f"{self._name_of(other)} has the case '{case}', and {self._name_of(one)} has not"
            remedy = "Keep the tuned values out of the names of the cases"
            return {"status": "failed", "reason": f"no cell has all the cases: {found}. {remedy}"}
        if any(row.get("time_ns") for row in rows):
            skips = (row["reason"] for row in rows if row["status"] == "ok" and row["reason"])
            return {"status": "skipped", "reason": next(skips, "the search has not ended. Run again to go on")}
        # Cells that an input rules out are expected, and must not hide a real fault.
        worst = min(rows, key=lambda row: row["status"] == "unsupported")
        return {"status": worst["status"], "reason": f"no tried cell has a time. {worst['reason']}"}

    def _name_of(self, number: int) -> str:
        entry = self._cells[number].entry
        values = entry["columns"] | entry["spellings"]
        named = (axis for axis in self._problem["over"] if values.get(axis) is not None)
        return " ".join(f"{axis}={as_text(values[axis])}" for axis in named)


def _mean_of(cases: Mapping[str, float]) -> float:
    return geometric_mean(cases.values()) if len(cases) > 1 else sum(cases.values())


def _estimate(test: PairedTest, margin: float) -> Row:
    (interval,) = intervals([test])
    return dict(zip(_ESTIMATE, (test.speedup, *(interval or (None, None)), test.verdict(margin)), strict=True))
