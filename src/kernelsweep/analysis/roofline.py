"""A call's place in a roofline, and the ceilings, from ncu's counters."""

import math
import re
from collections.abc import Mapping

from kernelsweep.formats import ncu_metrics
from kernelsweep.formats.ncu_metrics import INSTRUCTIONS, PEAK_FMAS, PRECISIONS

Figures = Mapping[str, float | None]

# Beyond this multiple of its other operations, a call computes in fp16, and a total without it would be far too low.
_MOST_FP16_OVERHEAD = 4


def roofline(metrics: Figures) -> dict[str, float | None]:
    """A figure is None where a counter that it needs is missing."""
    tensor = {
        name: v for name, v in metrics.items() if re.fullmatch(ncu_metrics.TENSOR_OPERATIONS, name) and v is not None
    }
    flops = {kind: _flops(metrics, kind) for kind in PRECISIONS} | {"tensor": sum(tensor.values()) if tensor else None}
    # Compilers also use fp16 instructions to convert values and load constants, so they stay out of the total.
    counted = [flops[kind] for kind in ("fp32", "fp64", "tensor")]
    total = None if None in counted else sum(filter(None, counted))
    total = None if (flops["fp16"] or 0) > _MOST_FP16_OVERHEAD * (total or 0) else total
    dram_bytes, clock = metrics.get("dram__bytes.sum"), metrics.get(ncu_metrics.SM_CLOCK)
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


def _flops(metrics: Figures, precision: str) -> float | None:
    add, mul, fma = (metrics.get(INSTRUCTIONS.format(PRECISIONS[precision], kind)) for kind in ("add", "mul", "fma"))
    if add is None or mul is None or fma is None:
        return None
    # An fp16 instruction works on a pair of values.
    return (add + mul + 2 * fma) * (2 if precision == "fp16" else 1)


def _product(*factors: float | None) -> float | None:
    known = [factor for factor in factors if factor is not None]
    return math.prod(known) if len(known) == len(factors) else None


def _inverse(value: float | None) -> float | None:
    return 1 / value if value else None
