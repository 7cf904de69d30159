"""The Python harness compares a large result in chunks."""

import tracemalloc

import numpy as np

from kernelsweep.harness.python.arrays import arrays_of
from kernelsweep.harness.python.output_check import Expected


def test_comparing_takes_little_more_memory_than_a_copy_of_the_reference():
    want = np.linspace(1, 2, 1 << 23)
    got = want.astype(np.float32)
    got[[-5, -2]] = 0
    expected = Expected(arrays_of(np, "cpu"), lambda: want, None, None, np.float32)
    tracemalloc.start()
    expected.work_out()
    fault = expected.mismatch(got)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fault.startswith(f"2 of {len(want)} output values are wrong: [{len(want) - 5}] is 0, expected 1.99999")
    assert peak < 1.5 * want.nbytes
