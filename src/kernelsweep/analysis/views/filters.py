"""Which entries a view's `filter` and `exclude` leave."""

from collections.abc import Iterable

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.config.view_checks import is_chosen
from kernelsweep.config.views import Condition


def passes(entry: Entry, conditions: Iterable[Condition]) -> bool:
    return all(_holds(entry, condition) == condition.keeps for condition in conditions)


def _holds(entry: Entry, condition: Condition) -> bool:
    if isinstance(condition.test, str):
        return bool(entry.values[condition.test])
    return all(
        is_chosen(entry.values, column, values) or (condition.keeps and column == "case" and entry.lacks_its_cases)
        for column, values in condition.test.items()
    )
