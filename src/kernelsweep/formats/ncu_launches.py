"""Profiled launches, as every page of ncu's output gives them, from its printed values."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.ncu_metrics import DURATION
from kernelsweep.formats.ncu_values import Value, ValueReader, base_unit


class Advice(NamedTuple):
    section: str
    rule: str
    level: str
    text: str
    estimated_speedup_pct: float | None


class Printed(NamedTuple):
    # A metric's name or its label.
    name: str
    unit: str
    text: str
    section: str = ""


@dataclass
class Launch:
    process: int | None
    kernel: str
    grid: str = ""
    block: str = ""
    stream: str = ""
    ranges: list[str] = field(default_factory=list)
    # On a summary page, the number of launches that the values are averages of.
    average_of: int | None = None
    printed: list[Printed] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    # In base units. None where ncu printed no value.
    metrics: dict[str, Value] = field(default_factory=dict)

    @property
    def duration_ns(self) -> float | None:
        duration = self.metrics.get(DURATION)
        return duration if isinstance(duration, float) else None


@dataclass
class Profile:
    launches: list[Launch]
    units: dict[str, str]


def in_base_units(launches: Sequence[Launch]) -> Profile:
    """Fills in each launch's metrics, and refuses a launch that was not measured."""
    values = ValueReader(each.text for launch in launches for each in launch.printed)
    units: dict[str, str] = {}

    # Most values are the same for every launch.
    @cache
    def read(printed: Printed, is_average: bool) -> tuple[str, str, Value]:
        unit = base_unit(printed.unit)
        return _name_of(printed, unit.base), unit.base, values.read(printed.name, printed.text, unit, is_average)

    for launch in launches:
        # A metric's own name outranks a label, which a custom section may give to anything.
        for printed in sorted(launch.printed, key=lambda printed: printed.name != DURATION):
            name, unit, value = read(printed, bool(launch.average_of))
            if name == DURATION:
                _require_a_duration(launch, printed, unit, value)
            elif launch.metrics.get(name, value) != value and "__" not in name:
                name = f"{printed.section}: {name}"
            launch.metrics.setdefault(name, value)
            units[name] = units.get(name) or unit
        if launch.metrics and all(value is None for value in launch.metrics.values()):
            raise UnusableOutput(
                f"ncu has no value for {', '.join([*launch.metrics][:4])} of {launch.kernel}. "
                "Either the launch failed, or there is no such metric"
            )
    return Profile([*launches], units)


def _name_of(printed: Printed, unit: str) -> str:
    if printed.name in ("Duration", f"Duration ({DURATION})", DURATION):
        return DURATION
    # One label can stand for a percentage and for a rate.
    return f"{printed.name} [{unit}]" if unit and printed.section and "_" not in printed.name else printed.name


def _require_a_duration(launch: Launch, printed: Printed, unit: str, value: Value) -> None:
    if not isinstance(value, float) or value <= 0:
        raise UnusableOutput(f"the duration of {launch.kernel} is '{printed.text}', so the launch was not measured")
    if unit != "ns":
        raise UnusableOutput(f"the duration of {launch.kernel} is in '{printed.unit}', which is not a unit of time")
