"""A call's position in a roofline plot and the ceilings, from ncu's counters, with the reason for each unknown."""

import math
import re
from collections.abc import Iterator, Mapping

from kernelsweep.backends.nvidia.ncu import metric_names as ncu_metrics
from kernelsweep.backends.nvidia.ncu.cause_counters import DRAM_BYTES
from kernelsweep.backends.nvidia.ncu.metric_names import INSTRUCTIONS, PEAK_FMAS, PRECISIONS

Metrics = Mapping[str, float | None]

# Beyond this multiple of its other operations, a call computes in fp16, and a total without it would be far too low.
_MAX_FP16_OVERHEAD = 4
_OPERATIONS_OF_INSTRUCTION = {"add": 1, "mul": 1, "fma": 2}
_PROFILE_AGAIN = "Run with `-R profile` to collect them"


def roofline(metrics: Metrics, arch: str | None = None) -> dict[str, float | None]:
    """The roofline's columns for a call on a GPU of this architecture. Each is None if it lacks a counter."""
    tensor = _tensor_operations(metrics)
    flops = {kind: _flops(metrics, kind, arch) for kind in PRECISIONS}
    flops["tensor"] = sum(tensor.values()) if _counts_every_type(tensor, arch) else None
    # Compilers also use fp16 instructions to convert values and load constants, so they stay out of the total.
    counted = [flops[kind] for kind in ("fp32", "fp64", "tensor")]
    total = None if None in counted else sum(filter(None, counted))
    total = None if (flops["fp16"] or 0) > _MAX_FP16_OVERHEAD * (total or 0) else total
    dram_bytes, clock = metrics.get(DRAM_BYTES), metrics.get(ncu_metrics.SM_CLOCK)
    per_second = _product(1e9, _inverse(metrics[ncu_metrics.DURATION]))
    busiest = max(tensor, key=tensor.__getitem__) if flops["tensor"] else None
    return {
        "ncu_flops": total,
        "ncu_flops_per_byte": _product(total, _inverse(dram_bytes)),
        "ncu_flops_per_s": _product(total, per_second),
        **{f"ncu_flops_{kind}": count for kind, count in flops.items()},
        **{
            f"ncu_peak_{kind}_flops_per_s": _product(2, metrics.get(PEAK_FMAS.format(PRECISIONS[kind])), clock)
            for kind in ("fp32", "fp64")
        },
        "ncu_peak_tensor_flops_per_s": _product(metrics.get(f"{busiest}.peak_sustained"), clock),
        "ncu_dram_bytes_per_s": _product(dram_bytes, per_second),
        "ncu_peak_dram_bytes_per_s": _product(*map(metrics.get, (ncu_metrics.PEAK_DRAM_BYTES, ncu_metrics.DRAM_CLOCK))),
    }


def why_unknown(metrics: Metrics, columns: Metrics) -> Iterator[str]:
    """A reason for each unknown among the roofline's columns, if the profile was taken for a roofline."""
    if ncu_metrics.SM_CLOCK not in metrics or all(columns[f"ncu_flops_{kind}"] is None for kind in PRECISIONS):
        return
    for kind in (kind for kind in PRECISIONS if columns[f"ncu_flops_{kind}"] is None):
        is_older = kind == "fp32" and None not in _instructions(metrics, kind, "")
        lacking = f"fadd2, fmul2 and ffma2. {_PROFILE_AGAIN}" if is_older else "some of their instructions"
        yield f"{kind.upper()} operations are unknown, since the profile has no counters for {lacking}"
    if columns["ncu_flops_tensor"] is None:
        if _tensor_operations(metrics):
            cause = f"the profile has no counters for some of their types. {_PROFILE_AGAIN}"
        else:
            cause = f"the profile has no counters for them. {ncu_metrics.NO_TENSOR_COUNTERS}"
        yield f"Tensor core operations are unknown, since {cause}"
    if columns["ncu_flops"] is None and all(columns[f"ncu_flops_{k}"] is not None for k in (*PRECISIONS, "tensor")):
        yield "The total of operations is unknown, since the call computes in FP16 outside the tensor cores"
    if metrics.get(DRAM_BYTES) is None:
        yield f"DRAM traffic is unknown, since the profile has no counter for it. {ncu_metrics.NO_DRAM_COUNTERS}"
    elif not metrics[DRAM_BYTES]:
        yield "The arithmetic intensity is unbounded, since the call has no DRAM traffic"


def _tensor_operations(metrics: Metrics) -> dict[str, float]:
    return {
        name: count
        for name, count in metrics.items()
        if count is not None and re.fullmatch(ncu_metrics.TENSOR_OPERATIONS, name)
    }


def _counts_every_type(tensor: Metrics, arch: str | None) -> bool:
    """Whether these counters cover all the types of the tensor cores. An unlisted architecture may be like any."""
    known = ncu_metrics.TENSOR_TYPES
    candidates = [known[arch]] if arch and arch in known else known.values()
    return any(all(ncu_metrics.TENSOR_COUNTER.format(each) in tensor for each in types) for types in candidates)


def _flops(metrics: Metrics, precision: str, arch: str | None) -> float | None:
    # An fp16 instruction works on a pair of values.
    counts = [_product(count, 2 if precision == "fp16" else 1) for count in _instructions(metrics, precision, "")]
    pairs = [_product(count, 2) for count in _instructions(metrics, precision, "2")]
    if precision == "fp32" and (arch in ncu_metrics.HAS_FP32_PAIRS or any(pairs)):
        counts += pairs
    return None if None in counts else float(sum(filter(None, counts)))


def _instructions(metrics: Metrics, precision: str, suffix: str) -> list[float | None]:
    """The additions, multiplications and FMAs, each times its number of operations on one value."""
    return [
        _product(operations, metrics.get(INSTRUCTIONS.format(PRECISIONS[precision], kind + suffix)))
        for kind, operations in _OPERATIONS_OF_INSTRUCTION.items()
    ]


def _product(*factors: float | None) -> float | None:
    known = [factor for factor in factors if factor is not None]
    return math.prod(known) if len(known) == len(factors) else None


def _inverse(value: float | None) -> float | None:
    return 1 / value if value else None
