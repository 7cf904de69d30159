"""The report's first screen: each experiment's fastest right arm, by how much, on which cells, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from kernelsweep.config.result_columns import BEST
from kernelsweep.present.report.ranking_section import RankingTable, coverage_of, ranking_tables, ratio_text, time_text
from kernelsweep.present.report.reasons import Pair, Reason, Reasons
from kernelsweep.present.views.load_results import Study
from kernelsweep.present.views.missing_values import UNCHECKED
from kernelsweep.present.views.ranking import Arm, Contest, Ranking
from kernelsweep.results.terminal_overview import counted
from kernelsweep.results.winner_sentences import describe_winner

_MIRRORED = {"faster": "slower", "slower": "faster"}


@dataclass
class Headline:
    """The outcome of one ranking, or of one problem of a search."""

    scope: str
    # `fastest`, `unconfirmed`, `tied`, `mixed`, `only one` or `no winner`; or the outcome of a search.
    badge: str
    winner: str
    claim: str
    details: list[str] = field(default_factory=list)
    reason: Reason | None = None


@dataclass
class Answer:
    """What the report says of one experiment."""

    experiment: str
    statuses: str
    headlines: list[Headline]
    tables: list[RankingTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def answer_of(study: Study, experiment: str, reasons: Reasons) -> Answer:
    rows = [rest for name, *rest in study.own_rows("summary", "experiment", "status", "reason") if name == experiment]
    skipped = Counter(why for status, why in rows if status == "skipped")
    answer = Answer(experiment, counted(Counter(status for status, _ in rows)), [])
    if experiment in study.tuned_axes:
        answer.headlines = _winners(study, experiment, reasons)
    else:
        contest = Contest(study, experiment)
        for ranking in contest.rankings():
            answer.headlines.append(_headline(contest, ranking, reasons))
            answer.tables += ranking_tables(contest, ranking)
        answer.notes = contest.caveats()
    answer.notes += [f"Skipped: {reason}." for reason, _ in skipped.most_common(3)]
    answer.headlines = answer.headlines or [Headline("", "no winner", "", "No cell has a time.")]
    return answer


def _headline(contest: Contest, ranking: Ranking, reasons: Reasons) -> Headline:
    unranked = [f"{arm.name} ({counted(arm.gaps)})" for arm in ranking.unranked]
    details = [f"Not ranked: {_first_few(unranked)}."] * bool(unranked)
    if not ranking.ranked:
        return Headline(ranking.scope, "no winner", "", "No kernel is both right and timed.", details)
    if not ranking.shared:
        names = _first_few([arm.name for arm in ranking.ranked])
        return Headline(ranking.scope, "no winner", "", f"No cell has a time for all of these: {names}.", details)
    winner, *rivals = ranking.ranked
    if winner.has(["failed", "timeout"]):
        details.append(f"It has no time for some cells: {counted(winner.gaps)}.")
    if any(entry.row["check_status"] in UNCHECKED for cell, entry in winner.entries.items() if cell in winner.timed):
        details.append(f"The results of {winner.name} were not checked.")
    if not rivals:
        among = "the only one left to rank" if unranked else "the only one measured"
        claim = f"is {among}, at {time_text(contest, winner, ranking.shared)}."
        return Headline(ranking.scope, "only one", winner.name, claim, [coverage_of(contest, ranking), *details])

    runner_up = rivals[0]
    opponent = next((arm for arm in rivals if arm.is_baseline), runner_up)
    leads = {arm: ratio_text(ranking.means[winner] / ranking.means[arm]) for arm in (opponent, runner_up)}
    versus = ", and ".join(
        f"{lead} as fast as the {'baseline' if arm.is_baseline else 'runner-up'} {arm.name}"
        for arm, lead in leads.items()
    )
    verdicts, by_cell = _verdicts(winner, opponent), _lead_by_cell(ranking, contest.margin)
    if _is_tied(ranking, contest.margin):
        badge, standing = "tied", "is tied for fastest"
    elif "faster" in verdicts:
        badge, standing = "fastest", "is the fastest"
    else:
        badge, standing = "unconfirmed", "measures fastest"
    claim = "is the baseline, and " * winner.is_baseline + standing + " on average" * bool(by_cell) + f": {versus}."
    if objection := _objection(contest, winner, opponent):
        badge, claim = "mixed", f"{claim} {objection}"
    details = [coverage_of(contest, ranking), _evidence(ranking, opponent, verdicts), *by_cell, *details]
    return Headline(ranking.scope, badge, winner.name, claim, details, reasons.of_ranking(contest, ranking, opponent))


def _is_tied(ranking: Ranking, margin: float) -> bool:
    """Whether the lead over the runner-up is within the margin, or the two arms' intervals overlap."""
    winner, runner_up = ranking.ranked[:2]
    pairs = [(winner.entries[cell].row, runner_up.entries[cell].row) for cell in ranking.shared]
    if ranking.means[winner] <= ranking.means[runner_up] * (1 + margin):
        return True
    lows = [1 if winner.is_baseline else own["speedup_low"] for own, _ in pairs]
    highs = [1 if runner_up.is_baseline else other["speedup_high"] for _, other in pairs]
    return all(lows) and all(highs) and geometric_mean(lows) <= geometric_mean(highs)


def _verdicts(winner: Arm, opponent: Arm) -> Counter[str]:
    """The winner's verdicts against its opponent, on every cell that has one, and not only those in the mean."""
    if winner.is_baseline:
        return Counter(_MIRRORED.get(each) or each for e in opponent.entries.values() if (each := e.row["verdict"]))
    return Counter(each for e in winner.entries.values() if opponent.is_baseline and (each := e.row["verdict"]))


def _evidence(ranking: Ranking, opponent: Arm, verdicts: Counter[str]) -> str:
    if not verdicts:
        return "No verdict: the difference was not tested."
    extent = f", on all {verdicts.total():,} cells that the two have" * (verdicts.total() > len(ranking.shared))
    return f"Verdicts against {opponent.name}{extent}: {counted(verdicts)}."


def _objection(contest: Contest, winner: Arm, opponent: Arm) -> str:
    """Says so if another measure, such as latency, contradicts a cell that the winner won."""
    if not (winner.is_baseline or opponent.is_baseline):
        return ""
    judged, won = (opponent, "slower") if winner.is_baseline else (winner, "faster")
    objections = contest.objections(entry for entry in judged.entries.values() if entry.row["verdict"] == won)
    return f"But {judged.name} is {' and '.join(objections)}." * bool(objections)


def _lead_by_cell(ranking: Ranking, margin: float) -> list[str]:
    """Says so if the arm with the best mean trails another in some cell, by more than the margin."""
    speed, winner = ranking.speed, ranking.ranked[0]
    leaders = {cell: max(ranking.ranked, key=lambda arm: speed(arm, cell)) for cell in ranking.shared}
    if all(speed(leader, cell) <= speed(winner, cell) * (1 + margin) for cell, leader in leaders.items()):
        return []
    counts = [f"{arm.name} in {count:,}" for arm, count in Counter(leaders.values()).most_common()]
    return [f"Fastest cell by cell: {_first_few(counts)}."]


def _first_few(names: Sequence[str], most: int = 4) -> str:
    return "; ".join(names[:most]) + f"; and {len(names) - most:,} more" * (len(names) > most)


def _winners(study: Study, experiment: str, reasons: Reasons) -> list[Headline]:
    headlines = []
    baseline_cells = dict(study.own_rows("summary", "cell", "baseline_cell"))
    for name, cell, *own in study.own_rows("best", "experiment", "cell", *BEST):
        if name != experiment:
            continue
        text = describe_winner(row := dict(zip(BEST, own, strict=True)))
        winner = row["winner"] or ""
        details = [f"{each[0].upper()}{each[1:].removesuffix('.')}." for each in text.details if each]
        headline = Headline(text.problem, text.outcome, winner, f"{text.claim.removeprefix(winner).strip()}.", details)
        if row["baseline_verdict"] == "slower":
            lead = ratio_text(1 / row["baseline_speedup"])
            claim = f"is the baseline, and is the fastest: {lead} as fast as the best of {text.problem}."
            headline = Headline("", "fastest", row["baseline"], claim, [f"In the search, {text.claim}.", *details])
        rivals = [(baseline_cells.get(cell), row["baseline"]), (row["runner_up_cell"], row["runner_up"])]
        other, other_name = next(((n, label) for n, label in rivals if n not in (None, cell)), (None, ""))
        if winner and other is not None:
            pair = Pair(reasons.first_row_of(cell), reasons.first_row_of(other))
            headline.reason = reasons.of_pair(pair, winner, other_name)
        headlines.append(headline)
    return headlines
