"""A roofline's ceilings for each GPU, and where each comes from."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from kernelsweep.analysis.views.entries import Entry
from kernelsweep.analysis.views.selection import Selection

_PRECISIONS = {"fp32": "FP32", "fp64": "FP64", "tensor": "tensor cores"}
_ATTAINED = {"DRAM": "ncu_dram_bytes_per_s", "compute": "ncu_flops_per_s"}
COLUMNS = (
    "ncu_peak_dram_bytes_per_s",
    *(name for kind in _PRECISIONS for name in (f"ncu_flops_{kind}", f"ncu_peak_{kind}_flops_per_s")),
)


class Ceiling(NamedTuple):
    gpu: str
    name: str
    # Bytes or FLOP per second.
    rate: float
    source: str

    @property
    def is_of_memory(self) -> bool:
        return self.name == "DRAM"

    @property
    def is_of_tensor_cores(self) -> bool:
        return self.name == _PRECISIONS["tensor"]


def of_the_device(selection: Selection, gpu: str, entries: Sequence[Entry]) -> Iterator[Ceiling]:
    """Those of the precisions that the kernels use."""
    used = [kind for kind in _PRECISIONS if any(selection.own(entry, f"ncu_flops_{kind}") for entry in entries)]
    peaks = {"DRAM": "ncu_peak_dram_bytes_per_s"} | {
        _PRECISIONS[k]: f"ncu_peak_{k}_flops_per_s" for k in used or ["fp32"]
    }
    for name, column in peaks.items():
        if rates := [rate for entry in entries if (rate := selection.own(entry, column))]:
            # The tensor cores' peak is that of the type which each kernel used most.
            rate = max(rates) if name == _PRECISIONS["tensor"] else median(rates)
            yield Ceiling(gpu, name, rate, "the device's peak by ncu, at the clocks of the profiles")


def attained(selection: Selection, gpu: str, _entries: Sequence[Entry]) -> Iterator[Ceiling]:
    """By any cell of the study, so that another experiment can hold the micro-benchmarks."""
    study = selection.study
    for name, column in _ATTAINED.items():
        rates = zip(*map(study.column, ("gpu", "kernel", study.own(column))), strict=True)
        if found := [(rate, kernel) for label, kernel, rate in rates if label == gpu and rate]:
            rate, kernel = max(found)
            yield Ceiling(gpu, name, rate, f"the highest measured, by {kernel}")
