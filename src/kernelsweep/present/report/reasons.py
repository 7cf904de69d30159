"""Chooses the reason that the report gives for a winner: the commonest cause, as a typical cell shows it."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from kernelsweep.present.views.explanations import Explainer
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.ranking import Arm, Contest, Ranking


class Pair(NamedTuple):
    """Two row numbers of the summary. If one is the other's baseline, it comes second."""

    row: int
    other: int


class Reason(NamedTuple):
    """Why an arm won."""

    cause: str | None
    # In how many cells that is the cause, and which cell `text` is about. Empty if there is only one.
    extent: str
    text: str
    pair: Pair


class Reasons:
    """The explanations of one study."""

    def __init__(self, study: Study) -> None:
        self.explainer = Explainer(study)
        self.row_numbers = {key: n for n, key in enumerate(study.own_rows("summary", "cell", "case"))}
        # The pairs that the first screen links to.
        self.featured: dict[Pair, None] = {}

    @cached_property
    def _of_comparisons(self) -> dict[tuple[int, int], tuple[str | None, str]]:
        return self.explainer.of_comparisons()

    @cached_property
    def _first_rows(self) -> dict[int, int]:
        return {cell: number for (cell, _), number in reversed(self.row_numbers.items())}

    def first_row_of(self, cell: int) -> int:
        return self._first_rows[cell]

    def of_pair(self, pair: Pair, name: str, other_name: str, extent: str = "") -> Reason:
        found = self.explainer.explain(*pair, name, other_name)
        self.featured[pair] = None
        text = " ".join(filter(None, (found.reason or found.claim, found.bound)))
        # Advice on what to measure holds for every cell.
        is_general = found.reason and not (found.cause or found.bound or any(map(str.isdigit, found.reason)))
        return Reason(found.cause, "" if is_general else extent, text, pair)

    def of_ranking(self, contest: Contest, ranking: Ranking, opponent: Arm) -> Reason:
        winner = ranking.ranked[0]
        arms = (opponent, winner) if winner.is_baseline else (winner, opponent)
        leads = {cell: ranking.speed(winner, cell) / ranking.speed(opponent, cell) for cell in ranking.shared}
        # Where the winner lost, the cause is that of its loss.
        won = sorted((cell for cell, lead in leads.items() if lead > 1), key=leads.__getitem__) or ranking.shared
        entries = {cell: [arm.entries[cell] for arm in arms] for cell in won}
        pairs = {cell: Pair(*(self.row_numbers[e.cell, e.row["case"]] for e in own)) for cell, own in entries.items()}
        causes = {cell: self.cause_and_text(pair)[0] for cell, pair in pairs.items()}
        cause, count = next(iter(Counter(filter(None, causes.values())).most_common(1)), (None, 0))
        alike = [cell for cell in won if causes[cell] == cause]
        typical = alike[len(alike) // 2]
        extent = ""
        if ranking.shared[1:]:
            share = f"all {count:,}" if count == len(won) else f"{count:,} of the {len(won):,}"
            extent = f"In {share} cells{' where it is ahead' * (len(won) < len(ranking.shared))}. " * bool(
                cause and won[1:]
            )
            extent += f"At {contest.name_cell(typical, ranking.shared)}:"
        return self.of_pair(pairs[typical], arms[0].name, arms[1].name, extent)

    def cause_and_text(self, pair: Pair) -> tuple[str | None, str]:
        if pair in self._of_comparisons:
            return self._of_comparisons[pair]
        found = self.explainer.explain(*pair)
        return found.cause, found.text
