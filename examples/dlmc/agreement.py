"""Shows how well the timing, trace and ncu times of each cell agree: agreement.py RESULTS_FOLDER"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

CELL = ["kernel", "dataset"]


def compare_timers(results: Path) -> pd.DataFrame:
    cells = pd.read_parquet(results / "summary.parquet").set_index(CELL)
    samples = pd.read_parquet(results / "samples.parquet").query("arm == 'cell'")
    calls = samples.groupby(CELL).samples_ns.apply(lambda processes: np.concatenate(processes.tolist()))
    cells["fastest_ns"], cells["slowest_ns"] = calls.map(min), calls.map(max)
    cells["trace_difference_pct"] = 100 * (cells.trace_time_ns / cells.time_ns - 1)
    cells["ncu_offset_ns"] = (cells.ncu_time_ns - cells.time_ns) / cells.ncu_launches
    # ncu measures one call, so it is set against the range of the timed calls and not against their mean.
    typical_offset_ns = cells.groupby("kernel").ncu_offset_ns.transform("median")
    cells["ncu_corrected_ns"] = cells.ncu_time_ns - typical_offset_ns * cells.ncu_launches
    nearest_call_ns = cells.ncu_corrected_ns.clip(cells.fastest_ns, cells.slowest_ns)
    cells["ncu_outside_ns"] = cells.ncu_corrected_ns - nearest_call_ns
    return cells


def main(results: Path) -> None:
    cells = compare_timers(results)
    for column in ("trace_difference_pct", "ncu_offset_ns"):
        print(column, cells.groupby("kernel")[column].describe([0.05, 0.5, 0.95]).round(1), "", sep="\n")
    outside = cells.ncu_outside_ns.abs()
    print(f"ncu, less its offset, is within the range of the timed calls in {(outside == 0).sum()} of {len(cells)}.")
    odd = cells[(cells.trace_difference_pct.abs() > 3) | ((outside > 250) & (outside > 0.01 * cells.time_ns))]
    print(f"{len(odd)} cells differ by over 3% in the trace, or lie over 1% and 250 ns outside that range:")
    print(odd[["time_ns", "fastest_ns", "slowest_ns", "trace_time_ns", "ncu_corrected_ns"]].round().to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
