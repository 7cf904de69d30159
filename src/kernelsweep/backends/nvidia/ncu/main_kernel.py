"""Where a call's time goes: its main kernel with what limits its occupancy, and its main stall with its source line."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kernelsweep.backends.nvidia.ncu.cause_counters import NOT_STALLED, STALL_SAMPLES, counts_stalls
from kernelsweep.backends.nvidia.ncu.metric_names import DURATION
from kernelsweep.readers.kernel_names import function_name

# The first wins a tie. The limit on warps is full occupancy.
_LIMITERS = {
    **{"warps": None, "blocks": "block size", "registers": "registers"},
    **{"shared_mem": "shared memory", "barriers": "barriers"},
}
_LAUNCH_SHAPE = {
    **{"ncu_main_blocks": "launch__grid_size", "ncu_main_threads": "launch__block_size"},
    **{"ncu_main_registers": "launch__registers_per_thread", "ncu_main_waves": "launch__waves_per_multiprocessor"},
    "ncu_main_shared_bytes": "launch__shared_mem_per_block",
}
MAIN_KERNEL_NUMBERS = ("ncu_main_kernel_pct", *_LAUNCH_SHAPE)
# With fewer, shares are mostly chance.
_FEWEST_SAMPLES = 30


class WeightedLaunch(NamedTuple):
    """A profiled launch, with the number of launches that it stands for."""

    kernel: str
    metrics: Mapping[str, Any]
    weight: float

    @property
    def time_ns(self) -> float:
        return float(self.metrics[DURATION] * self.weight)


def main_kernel_metrics(launches: Sequence[WeightedLaunch]) -> dict[str, Any]:
    """The columns about the kernel that takes most of the time, from its longest launch."""
    times = Counter[str]()
    for launch in launches:
        times[launch.kernel] += round(launch.time_ns)
    name, time = times.most_common(1)[0]
    metrics = max((each for each in launches if each.kernel == name), key=lambda each: each.time_ns).metrics
    limits = {own: limit for own in _LIMITERS if (limit := metrics.get(f"launch__occupancy_limit_{own}"))}
    return {
        "ncu_main_kernel": function_name(name),
        "ncu_main_kernel_pct": 100 * time / (times.total() or 1),
        "ncu_occupancy_limiter": _LIMITERS[min(limits, key=limits.__getitem__)] if "warps" in limits else None,
        **{column: metrics.get(metric) for column, metric in _LAUNCH_SHAPE.items()},
    }


def stall_metrics(launches: Sequence[WeightedLaunch], source_lines: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """The columns about the stall that holds warps up most, and the line where it does."""
    names = [*filter(counts_stalls, launches[0].metrics)]
    shares, samples, time = dict.fromkeys(names, 0.0), 0.0, sum(launch.time_ns for launch in launches)
    for launch in launches:
        samples += (own := sum(launch.metrics[name] or 0 for name in names))
        for name in names if own else ():
            shares[name] += 100 * (launch.metrics[name] or 0) / own * launch.time_ns / time
    stalls = {name.removeprefix(STALL_SAMPLES): share for name, share in shares.items()}
    stall = max((name for name in stalls if name not in NOT_STALLED), key=stalls.__getitem__, default=None)
    if stall is None or samples < _FEWEST_SAMPLES:
        return {}
    hottest = max(source_lines, key=lambda line: line[-1].get(stall, 0), default=None)
    # Naming one of many equal lines would mislead.
    stands_out = hottest and hottest[-1].get(stall, 0) >= stalls[stall] / 4
    line = f"{os.path.basename(hottest[1])}:{hottest[2]}" if hottest and stands_out else None
    return {"ncu_main_stall": stall, "ncu_main_stall_pct": stalls[stall], "ncu_main_stall_line": line}
