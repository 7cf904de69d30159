"""Why an entry has no value, and the sentence with which a figure or table owns up to it."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.intervals import compares_times
from kernelsweep.analysis.views.selection import Selection
from kernelsweep.config.expressions import Formula

NOT_MEASURED, NO_BASELINE, OFF_THE_LOG_SCALE = "not measured", "without a baseline", "not above 0"
_BY_STATUS = {"wrong": "wrong", "failed": "failed", "timeout": "timed out", "unsupported": "unsupported"}


def gap_by_status(entry: Entry) -> str:
    return _BY_STATUS.get(entry.row["status"], NOT_MEASURED)


def gap_of(entry: Entry, formula: Formula) -> str:
    if entry.row["status"] != "ok":
        return gap_by_status(entry)
    if (formula.baseline_columns or compares_times(formula)) and entry.baseline.get("status") != "ok":
        return NO_BASELINE
    read = [*map(entry.row.get, formula.columns), *map(entry.baseline.get, formula.baseline_columns)]
    return NOT_MEASURED if None in read else "undefined"


def gap_notes(selection: Selection, gaps: Mapping[Entry, str]) -> list[str]:
    """`gaps` has the entries that lack a value. Every other one counts as shown."""
    missing = {entry: gap_by_status(entry) for entry in selection.hidden_gaps} | dict(gaps)
    shown = [entry for entry in selection.entries if entry not in missing]
    if not (missing or shown):
        return ["No cell passes the filters."]
    doubts = [
        *((entry, "unchecked") for entry in shown if entry.row["check_status"] != "ok"),
        *((entry, f"{gap_by_status(entry)} in some stage") for entry in shown if entry.row["status"] in _BY_STATUS),
        *((entry, "with a warning") for entry in shown if selection.own(entry, "warning")),
    ]
    total = len({_identity(entry) for entry in (*shown, *missing)})
    of_all = (
        f"of {total:,} {'case' if any(entry.row['case'] for entry in selection.entries) else 'cell'}{'s' * (total > 1)}"
    )
    notes = [f"Missing, {of_all}: {_counted(missing.items())}."] if missing else []
    return notes + ([f"Shown though in doubt, {of_all}: {_counted(doubts)}."] if doubts else [])


def _identity(entry: Entry) -> tuple[int, str | None]:
    """Under several baselines, it has an entry for each."""
    return entry.cell, entry.row["case"]


def _counted(reasons: Iterable[tuple[Entry, str]]) -> str:
    counts = Counter(reason for _, reason in dict.fromkeys((_identity(entry), reason) for entry, reason in reasons))
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
