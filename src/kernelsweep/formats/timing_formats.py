"""Chooses the reader for a `timing.format`."""

from collections.abc import Mapping
from typing import Any

from kernelsweep.errors import UnusableOutput
from kernelsweep.formats.backend_ops import read_backend_ops
from kernelsweep.formats.gbench import read_gbench
from kernelsweep.formats.nvbench import read_nvbench
from kernelsweep.formats.timing_csv import read_csv
from kernelsweep.formats.timings import Timings


def read_format(name: str, text: str, unit: str | None = None, columns: Mapping[str, Any] | None = None) -> Timings:
    if name == "csv":
        return read_csv(text, unit, columns or {})
    read = {"gbench": read_gbench, "nvbench": read_nvbench, "test-backend-ops": read_backend_ops}[name]
    try:
        return read(text)
    except (KeyError, TypeError, AttributeError) as error:
        raise UnusableOutput(f"the report is not laid out as {name}'s are ({error!r}). Check timing.format") from None
