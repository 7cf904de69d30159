"""What an author writes without kernelsweep: do_bench.py ROWS..."""

import sys

import torch
from rmsnorm import eager, fused, make_inputs
from triton.testing import do_bench

for rows in map(int, sys.argv[1:]):
    with torch.device("cuda"):
        inputs = make_inputs(rows)
    torch.testing.assert_close(fused(*inputs), eager(*inputs))
    print(rows, *(do_bench(lambda: each(*inputs)) for each in (eager, fused)))  # noqa: B023
