"""The options of a comparison, and the checks on them that hold for every kind of arm."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelsweep.config.result_columns import COLUMNS, PLACEHOLDERS
from kernelsweep.errors import KernelsweepError, suggestion
from kernelsweep.model.stage_registry import RUN_STAGES

DEVICES = ("cuda", "cpu")
TIMERS = ("cupti", "latency", "wall", "ncu")
_RESERVED_AXES = COLUMNS | PLACEHOLDERS | {"revision"}
# Any other value could be taken for YAML syntax.
_UNQUOTED = re.compile(r"(?!null$)-?[\w.][\w.+-]*", re.ASCII)


class Unquoted(str):
    """An axis value that goes into the config without quotes, and so gets the type that it would have there."""


@dataclass(frozen=True)
class Options:
    """All that the user has said besides the arms. None leaves a choice to kernelsweep."""

    inputs: str | None = None
    init: str | None = None
    reference: str | None = None
    mutates: Sequence[int] = ()
    backward: bool | str = False
    rtol: float | None = None
    atol: float | None = None
    python: str | None = None
    preload: Sequence[str] | bool | None = None
    axes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    device: str | None = None
    timer: str | None = None
    stages: Sequence[str] = ()
    margin: float | None = None
    timeout: float | None = None
    rerun: bool = False
    save: Path | None = None
    # Whether these are the Python function's keyword arguments, which messages then speak of.
    are_keywords: bool = False

    def spelled(self, name: str, value: str | None = None) -> str:
        """An option as the user would write it, such as `--device cpu` or `device="cpu"`."""
        if self.are_keywords:
            return f"{name}=" if value is None else f'{name}="{value}"'
        return f"--{name}" if value is None else f"--{name} {value}"

    def spelled_axis(self, name: str) -> str:
        return f'axes={{"{name}": [...]}}' if self.are_keywords else f"--axis {name}=VALUE,VALUE"


def typed_as_in_a_config(text: str) -> str:
    """An axis value from the command line, marked so that `256` becomes a number and `true` a boolean."""
    return Unquoted(text) if _UNQUOTED.fullmatch(text) else text


def check_options(options: Options) -> None:
    """Raises for a value that no comparison could take."""
    _check_choice(options, "device", options.device, DEVICES)
    _check_choice(options, "timer", options.timer, TIMERS)
    for stage in options.stages:
        _check_choice(options, "stages", stage, RUN_STAGES)
    for name in ("rtol", "atol"):
        if not _is_within(getattr(options, name), 0, math.inf):
            raise KernelsweepError(f"{options.spelled(name)} takes a number that is 0 or more, such as 1e-3.")
    if not _is_within(options.margin, 0, 1):
        raise KernelsweepError(f"{options.spelled('margin')} takes a fraction below 1: 0.02 stands for 2%.")
    if options.timeout == 0 or not _is_within(options.timeout, 0, math.inf):
        raise KernelsweepError(f"{options.spelled('timeout')} takes a number of seconds above 0.")
    if not all(type(position) is int and position >= 0 for position in options.mutates):
        raise KernelsweepError(f"{options.spelled('mutates')} takes positions of arguments, counted from 0.")
    names = options.preload if isinstance(options.preload, Sequence) else ()
    if not all(isinstance(name, str) and all(map(str.isidentifier, name.split("."))) for name in names):
        raise KernelsweepError(f"{options.spelled('preload')} takes modules' names as `import` does, or false.")
    if options.backward not in (True, False, "only"):
        raise KernelsweepError(f'{options.spelled("backward")} takes True, False or "only".')
    for name, values in options.axes.items():
        _check_axis(name, values)


def check_for_device(options: Options, device: str) -> None:
    """Raises for an option that needs a GPU, if the study is on the host."""
    needing = [options.spelled("stages", stage) for stage in options.stages if stage in ("profile", "trace")]
    needing += [options.spelled("timer", options.timer)] if options.timer in ("cupti", "ncu") else []
    if needing and device == "cpu":
        remedy = f"Leave it out, or give {options.spelled('device', 'cuda')}"
        raise KernelsweepError(f"{needing[0]} needs a GPU, and these arms run on the host. {remedy}.")


def _check_choice(options: Options, name: str, value: str | None, known: Sequence[str]) -> None:
    if value is not None and value not in known:
        raise KernelsweepError(f"{options.spelled(name)} does not take '{value}'. {suggestion(str(value), known)}")


def _is_within(number: object, lowest: float, limit: float) -> bool:
    return number is None or (isinstance(number, int | float) and lowest <= number < limit)


def _check_axis(name: str, values: Sequence[str]) -> None:
    if not (isinstance(name, str) and name.isidentifier()):
        raise KernelsweepError(f"'{name}' cannot name an axis. Use letters, digits and _, as for a Python argument.")
    if name in _RESERVED_AXES:
        raise KernelsweepError(f"An axis cannot be named '{name}', since kernelsweep uses that name. Choose another.")
    if not values:
        raise KernelsweepError(f"The axis '{name}' has no value. Give it one or more.")
