"""The records of what a search chose: the cells of each round, and its finalists.

With them, a planner finds the tried cells without fitting a model, whichever version of scikit-learn it has.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kernelsweep.store.index import RecordHeader
from kernelsweep.store.records import RawFile


class Choice(NamedTuple):
    """Cells that a search chose, by their indices in its problem. Of finalists, the first is the leader."""

    cells: Sequence[int]
    # The rest is for finalists only. Earlier finalists that went wrong, and the cells that had no time.
    faulty: Sequence[int] = ()
    untimed: Sequence[int] = ()
    # The lowest time among the cells that are not finalists.
    next_best_ns: float | None = None
    # How many final rounds before this one gave no winner.
    repeats: int = 0


class StoredChoices:
    """The choices in the store, read a batch at a time."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[tuple[str, int], Choice] = {}

    def add(self, key: str, created_ns: int, choice: Choice) -> None:
        self._known[key, created_ns] = choice

    def of(self, header: RecordHeader) -> Choice:
        if (header.key, header.created_ns) not in self._known:
            for record in RawFile.of(self._root, header.batch).records():
                if record.status == "ok":
                    self.add(record.key, record.created_ns, Choice(**record.evidence))
        return self._known[header.key, header.created_ns]
