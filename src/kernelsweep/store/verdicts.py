"""Intervals and verdicts that the summary has worked out. Testing 33,000 comparisons again would take a minute."""

import json
from pathlib import Path
from typing import Any, Protocol

from kernelsweep import __version__
from kernelsweep.stats.sequential import PairedTest
from kernelsweep.store import layout
from kernelsweep.store.atomic import write_atomically


class Compared(Protocol):
    key: str
    created_ns: int
    blocks: dict[str, list[list[float]]]


class KnownVerdicts:
    def __init__(self, root: Path) -> None:
        self._path = root / layout.VERDICTS
        self._used: dict[str, dict[str, list[Any]]] = {}
        try:
            self._known: dict[str, dict[str, list[Any]]] = json.loads(self._path.read_bytes())[__version__]
        except (OSError, ValueError, KeyError):
            self._known = {}

    def recall(self, comparison: Compared, alpha: float, margin: float) -> dict[str, str]:
        """Each case's verdict, or nothing."""
        return {case: found[-1] for case, found in self._known.get(_name(comparison, alpha, margin), {}).items()}

    def of(self, comparison: Compared, alpha: float, margin: float) -> dict[str, list[Any]]:
        """Each case's two times, the ends of its interval, and its verdict."""
        if (name := _name(comparison, alpha, margin)) not in self._known:
            tests = {case: PairedTest(times, others, alpha) for case, (times, others) in comparison.blocks.items()}
            self._known[name] = {
                case: [test.time, test.baseline_time, *(test.interval() or (None, None)), test.verdict(margin)]
                for case, test in tests.items()
            }
        self._used[name] = self._known[name]
        return self._known[name]

    def save(self) -> None:
        write_atomically(self._path, json.dumps({__version__: self._used}).encode())


def _name(comparison: Compared, alpha: float, margin: float) -> str:
    """A record never changes."""
    return f"{comparison.key} {comparison.created_ns} {alpha} {margin}"
