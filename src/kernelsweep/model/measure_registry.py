"""The registry of measures: the quantities that get a speedup and a verdict. Lower is better in each."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

# A measure's value in each block: the cell's list, then the baseline's.
BlockValues = list[list[float]]


class Columns(NamedTuple):
    """The names of a measure's columns in the summary."""

    value: str
    baseline: str
    speedup: str
    speedup_low: str
    speedup_high: str
    verdict: str
    margin: str


@dataclass(frozen=True)
class Measure:
    """A measured quantity of one call, such as time or latency.

    A batch program reports it in the field that `columns.value` names.
    """

    name: str
    unit: str
    default_margin: float
    # What it counts beyond GPU time, for the sentence that explains why the two disagree.
    also_counts: str = ""

    @cached_property
    def prefix(self) -> str:
        return "" if self.name == "time" else f"{self.name}_"

    @cached_property
    def columns(self) -> Columns:
        value = f"{self.name}_{self.unit}"
        return Columns(value, f"baseline_{value}", *(self.prefix + name for name in Columns._fields[2:]))

    @cached_property
    def samples_column(self) -> str:
        return f"{self.prefix}samples_{self.unit}"

    @cached_property
    def blocks_field(self) -> str:
        """The field of a comparison's record that has its BlockValues."""
        return f"{self.prefix}blocks"

    @cached_property
    def is_the_time_flag(self) -> str:
        """The flag that is set in a comparison's evidence where the timer read this measure's own samples."""
        return f"{self.name}_is_the_time"


TIME = Measure("time", "ns", 0.005)
LATENCY = Measure("latency", "ns", 0.05, also_counts="launches, waits and work on the host")

# Measured with the time, from the same blocks. Each can fail a gate, but never keeps a comparison going by itself.
# Add new ones at the end, since stored records have them in this order.
SECONDARY = (LATENCY,)
MEASURES = (TIME, *SECONDARY)
