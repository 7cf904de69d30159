"""`kernelsweep.compare`. It is apart from `api.py`, so that the sweep can start before pandas is imported."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from kernelsweep.comparing.comparison import run_comparison, study_of
from kernelsweep.comparing.function_objects import name_of, note_the_callers
from kernelsweep.comparing.options import Options, Unquoted
from kernelsweep.errors import KernelsweepError
from kernelsweep.model.axis_values import Scalar, as_text

if TYPE_CHECKING:
    import pandas as pd

Arm = str | os.PathLike[str] | Callable[..., object]


def compare(
    a: Arm,
    b: Arm,
    *more: Arm,
    inputs: Arm | None = None,
    init: Arm | None = None,
    reference: Arm | None = None,
    mutates: int | Iterable[int] = (),
    backward: bool | Literal["only"] = False,
    rtol: float | None = None,
    atol: float | None = None,
    python: str | os.PathLike[str] | None = None,
    preload: str | Iterable[str] | bool | None = None,
    axes: Mapping[str, Scalar | Iterable[Scalar]] | None = None,
    device: Literal["cuda", "cpu"] | None = None,
    timer: str | None = None,
    stages: str | Iterable[str] = (),
    margin: float | None = None,
    timeout: float | None = None,
    rerun: bool = False,
    save: str | os.PathLike[str] | None = None,
) -> "pd.DataFrame":
    """The summary's rows for a comparison of each arm with `a`, as `kernelsweep compare` makes it.

    The arms are all functions or classes, as objects or as "FILE:NAME"; all shell commands; or the files of a
    KernelBench problem and its candidates. An arm that is wrong or fails is a row with that `status`.
    """
    note_the_callers()
    if not isinstance(axes, Mapping | None):
        raise KernelsweepError('axes= takes a mapping of names to values, such as {"n": [256, 1024]}.')
    options = Options(
        inputs=None if inputs is None else _text_of(inputs),
        init=None if init is None else _text_of(init),
        reference=None if reference is None else _text_of(reference),
        mutates=_listed(mutates),
        backward=backward,
        rtol=rtol,
        atol=atol,
        python=None if python is None else os.fspath(python),
        preload=preload if isinstance(preload, bool | None) else _listed(preload),
        axes={name: [_axis_value(name, each) for each in _listed(values)] for name, values in (axes or {}).items()},
        device=device,
        timer=timer,
        stages=stages.split(",") if isinstance(stages, str) else _listed(stages),
        margin=margin,
        timeout=timeout,
        rerun=bool(rerun),
        save=None if save is None else Path(save).expanduser(),
        are_keywords=True,
    )
    study = study_of([*map(_text_of, (a, b, *more))], options)
    outcome = run_comparison(study, needed_afterwards=["pandas"])
    outcome.print_notes()
    return outcome.summary.to_pandas()


def _text_of(arm: Arm) -> str:
    return os.fspath(arm) if isinstance(arm, str | os.PathLike) else name_of(arm)


def _listed(values: Any) -> list[Any]:
    """One value or several as a list, with NumPy's numbers as Python's."""
    is_several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    items = values if is_several else [values]
    return [each.item() if getattr(each, "shape", None) == () else each for each in items]


def _axis_value(axis: str, value: object) -> str:
    if isinstance(value, str) and "\0" not in value:
        return value
    if isinstance(value, int | float) and math.isfinite(value):
        return Unquoted(as_text(value))
    raise KernelsweepError(
        f"The axis '{axis}' has the value {value!r}, but values are text, finite numbers or booleans. "
        "Pass a name for it, and look that up in your function."
    )
