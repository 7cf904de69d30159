"""Puts a row of the table `best` into words, for the terminal and the report."""

from typing import NamedTuple

from kernelsweep.results.record_metrics import Row


class WinnerText(NamedTuple):
    """What to say of one problem."""

    problem: str
    # `best`, `tied`, or the status that says why there is no winner.
    outcome: str
    claim: str
    details: list[str]


def describe_winner(row: Row) -> WinnerText:
    tried = f"{row['tried']:,} of {row['configurations']:,} tried"
    if not row.get("winner"):
        return WinnerText(row["problem"], row["status"], f"no winner ({tried})", [row["reason"]])
    details = []
    if row.get("runner_up"):
        details.append(_comparison(row, "", f"the runner-up, {row['runner_up']}"))
    if (tied := row.get("tied")) and tied != row["runner_up"]:
        details.append(f"tied with {tied}")
    if row.get("baseline_verdict"):
        details.append(_comparison(row, "baseline_", f"the baseline, {row['baseline']}"))
    elif row.get("baseline"):
        is_itself = row.get("baseline_speedup") == 1
        details.append("it is the baseline" if is_itself else f"no verdict against the baseline, {row['baseline']}")
    details += filter(None, [row.get("caveat")])
    claim = f"{row['winner']} is {'tied for best' if tied else 'the best'}, at {duration(row['time_ns'])} ({tried})"
    return WinnerText(row["problem"], "tied" if tied else "best", claim, details)


def _comparison(row: Row, prefix: str, other: str) -> str:
    speedup, low, high = (row[f"{prefix}speedup{end}"] for end in ("", "_low", "_high"))
    opening = {
        "faster": f"faster than {other}",
        "slower": f"slower than {other}",
        "same": f"as fast as {other}, within the margin",
        "unclear": f"cannot be told from {other}",
    }[row[f"{prefix}verdict"]]
    return f"{opening}: speedup {speedup:.3f}x" + (f" ({low:.3f} to {high:.3f})" if low else "")


def duration(time_ns: float) -> str:
    """The time as text, in a suitable unit."""
    scale, unit = next(pair for pair in ((1e9, "s"), (1e6, "ms"), (1e3, "us"), (0, "ns")) if time_ns >= pair[0])
    return f"{time_ns / (scale or 1):.4g} {unit}"
