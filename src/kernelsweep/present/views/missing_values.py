"""Explains missing values: why an entry has none, and the notes that say so under a figure or table."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from kernelsweep.config.expressions import Formula
from kernelsweep.config.result_columns import COMPARISON
from kernelsweep.present.views.intervals import compares_times
from kernelsweep.present.views.rows_with_baselines import Entry
from kernelsweep.present.views.selection import Selection

NOT_MEASURED, NO_BASELINE, OFF_THE_LOG_SCALE = "not measured", "without a baseline", "not above 0"
# Not counted as missing: a baseline has no interval or verdict of its own.
_IS_THE_BASELINE = "baseline"
UNCHECKED = (None, "unchecked", "skipped")
_FROM_THE_PROFILE = re.compile(r"(kernelsweep_)?ncu_|.*__")
_BY_STATUS = {"wrong": "wrong", "failed": "failed", "timeout": "timed out", "unsupported": "unsupported"}


def gap_by_status(entry: Entry) -> str:
    return _BY_STATUS.get(entry.row["status"], NOT_MEASURED)


def gap_of(entry: Entry, formula: Formula) -> str:
    """Why the formula has no value for this entry."""
    if entry.row["status"] != "ok":
        return gap_by_status(entry)
    if (formula.baseline_columns or compares_times(formula)) and entry.baseline.get("status") != "ok":
        return NO_BASELINE
    if entry.is_baseline and formula.columns & COMPARISON.keys() and entry.row["time_ns"]:
        return _IS_THE_BASELINE
    read = [*map(entry.row.get, formula.columns), *map(entry.baseline.get, formula.baseline_columns)]
    return NOT_MEASURED if None in read else "undefined"


def gap_notes(selection: Selection, gaps: Mapping[Entry, str]) -> list[str]:
    """The notes that count a view's missing and questionable values.

    `gaps` has the entries that lack a value. Every other one counts as shown.
    """
    missing = {entry: _gap_of_filtered(entry) for entry in selection.hidden_gaps}
    missing |= {entry: gap for entry, gap in gaps.items() if gap != _IS_THE_BASELINE}
    shown = [entry for entry in selection.entries if entry not in missing]
    if not (missing or shown):
        return ["No cell passes the filters."]
    cells = {entry.cell for entry in selection.entries}
    compared = shown if _uses_baselines(selection) else []
    with_hidden_baseline = [entry for entry in compared if entry.baseline and entry.baseline_cell not in cells]
    warnings = [
        *((entry, "unchecked") for entry in shown if entry.row["check_status"] in UNCHECKED),
        *(
            (entry, "with an unchecked baseline")
            for entry in with_hidden_baseline
            if entry.baseline["check_status"] in UNCHECKED
        ),
        *((entry, f"{gap_by_status(entry)} in some stage") for entry in shown if entry.row["status"] in _BY_STATUS),
        *((entry, "estimated from a sample of launches") for entry in _with_sampled_metrics(selection, shown)),
        *((entry, "with a warning") for entry in shown if selection.own(entry, "warning")),
    ]
    total = len({_identity(entry) for entry in (*shown, *missing)})
    of_all = (
        f"of {total:,} {'case' if any(entry.row['case'] for entry in selection.entries) else 'cell'}{'s' * (total > 1)}"
    )
    notes = [f"Missing, {of_all}: {_counted(missing.items())}."] if missing else []
    return notes + ([f"Caveats, {of_all}: {_counted(warnings)}."] if warnings else [])


def _gap_of_filtered(entry: Entry) -> str:
    lacks_a_baseline = entry.row["status"] == "ok" and entry.baseline and entry.baseline["status"] != "ok"
    return NO_BASELINE if lacks_a_baseline else gap_by_status(entry)


def _with_sampled_metrics(selection: Selection, entries: Iterable[Entry]) -> list[Entry]:
    """The entries for which the view reads a sampled profile: their own, or their baseline's."""
    flag, formulas = selection.study.own("ncu_sampled"), selection.formulas.values()

    def has_a_metric(columns: Iterable[str]) -> bool:
        return any(_FROM_THE_PROFILE.match(name) and name not in selection.study.identity for name in columns)

    reads_own = any(has_a_metric(formula.columns) for formula in formulas)
    reads_other = any(has_a_metric(formula.baseline_columns) for formula in formulas)
    return [entry for entry in entries if (reads_own and entry.row[flag]) or (reads_other and entry.baseline.get(flag))]


def _uses_baselines(selection: Selection) -> bool:
    reads_one = any(formula.baseline_columns or compares_times(formula) for formula in selection.formulas.values())
    return reads_one or bool(getattr(selection.view, "normalise", False))


def _identity(entry: Entry) -> tuple[int, str | None]:
    """The cell and case, by which entries are counted: under several baselines, each pair has several entries."""
    return entry.cell, entry.row["case"]


def _counted(reasons: Iterable[tuple[Entry, str]]) -> str:
    counts = Counter(reason for _, reason in dict.fromkeys((_identity(entry), reason) for entry, reason in reasons))
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common())
