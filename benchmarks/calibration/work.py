"""Triton kernels that double their input, with an amount of work that is known. config/calls.yaml compares them."""

from functools import partial

import torch
import triton
import triton.language as tl

BLOCK = 128
# On an H100, roughly.
STEPS_PER_US, VALUES_PER_US = 400, 1 << 18


@triton.jit(do_not_specialize=["steps"])
def converge(x, out, steps, BLOCK: tl.constexpr):
    """Each step depends on the last, so the time follows their number. After 25, the value no longer changes."""
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    given = tl.load(x + places)
    value = given
    for _ in range(steps):
        value = value * 0.5 + given
    tl.store(out + places, value)


def make_inputs(bound, us, copy):
    """Every `copy` is the same, and makes a further comparison of one kernel."""
    return (torch.randn(BLOCK * 128 if bound == "compute" else us * VALUES_PER_US),)


def doubled(x):
    return x * 2


def baseline(x, bound, us, extra_work=0.0):
    if bound == "memory":
        return x + x
    out = torch.empty_like(x)
    converge[(len(x) // BLOCK,)](x, out, round(us * STEPS_PER_US * (1 + extra_work)), BLOCK)
    return out


# A function of another name is a program of its own, as two arms of `kernelsweep compare` are.
identical = baseline
plus_2_in_1000, plus_1_in_100, plus_5_in_100 = (partial(baseline, extra_work=each) for each in (0.002, 0.01, 0.05))
