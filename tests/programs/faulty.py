"""y = 2x on the Python harness, with the fault that the cell names: faulty.py MODULE CELLS"""

import importlib
import os
import sys

from kernelsweep import harness

arrays = importlib.import_module(sys.argv[1])


def beyond(y):
    """The output with one more element."""
    if sys.argv[1] == "torch":
        return y.as_strided((len(y) + 1,), (1,))
    return arrays.lib.stride_tricks.as_strided(y, (len(y) + 1,), y.strides)


def set_up(cell):
    fault = cell["fault"]
    if fault == "unsupported":
        cell.unsupported('odd "sizes" only')
    x = cell.random_input(1024, arrays.float32)
    remembered = x * 2

    def reference():
        return x * 2 if fault == "low_precision" else arrays.asarray(x, dtype=arrays.float64) * 2

    if fault == "wipes_own_input":
        x = x + 1
        return cell.measure(lambda: arrays.multiply(x, 0, out=x) * 2, reference)
    if fault in ("masks", "forgets_the_mask"):
        mask = arrays.zeros_like(x)
        mask[5] = -float("inf")
        return cell.measure(lambda: x * 2 + (mask if fault == "masks" else 0), lambda: reference() + mask)
    if fault.startswith("returns"):
        results = {"returns": lambda: x * 2, "returns_wrong": lambda: x * 2.001, "returns_short": lambda: x[1:] * 2}
        return cell.measure(results.get(fault, lambda: remembered), reference)
    y = cell.output(1024, arrays.float32, reference)

    def launch():
        count = 1023 if fault == "partial" else 1024
        y[:count] = (remembered if fault == "remembers" else x * 2)[:count]
        if fault in ("wrong", "nan"):
            y[512] += 0.001 if fault == "wrong" else float("nan")
        elif fault == "input":
            x[7] = 0
        elif fault == "overruns":
            beyond(y)[1024] = 1
        elif fault == "crash":
            os.abort()

    return cell.measure(launch)


harness.run(set_up, arrays)
