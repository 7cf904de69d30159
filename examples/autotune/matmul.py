"""An fp16 matrix product in Triton: with given tile sizes, and with those that `triton.autotune` picks."""

from itertools import product

import torch
import triton
import triton.language as tl

# Neighbouring programs work on this many rows of tiles, so that they find each other's data in L2.
GROUP = tl.constexpr(8)


@triton.jit
def matmul_kernel(a, b, c, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = n // BN
    tile_row, tile_column = tl.swizzle2d(tl.program_id(0) // across, tl.program_id(0) % across, n // BM, across, GROUP)
    rows, columns, terms = tile_row * BM + tl.arange(0, BM), tile_column * BN + tl.arange(0, BN), tl.arange(0, BK)
    left, right = a + rows[:, None] * n + terms[None, :], b + terms[:, None] * n + columns[None, :]
    sums = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, n, BK):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left, right = left + BK, right + BK * n
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.float16))


# The same space as in the config.
CONFIGS = [
    triton.Config({"BM": bm, "BN": bn, "BK": bk}, num_warps=warps, num_stages=stages)
    for bm, bn, bk, warps, stages in product((64, 128, 256), (64, 128, 256), (32, 64, 128), (4, 8), (3, 4))
    if bm * bn // (32 * warps) <= 128
]
autotuned_kernel = triton.autotune(CONFIGS, key=["n"])(matmul_kernel)


def make_inputs(n):
    return [torch.randn(n, n, device="cuda", dtype=torch.float16) for _ in range(2)]


def tiled(a, b, n, bm, bn, bk, warps, stages):
    c = torch.empty_like(a)
    matmul_kernel[(n // bm * (n // bn),)](a, b, c, n, bm, bn, bk, num_warps=warps, num_stages=stages)
    return c


def autotuned(a, b, n):
    c = torch.empty_like(a)
    autotuned_kernel[lambda chosen: (n // chosen["BM"] * (n // chosen["BN"]),)](a, b, c, n)
    return c


def reference(a, b):
    return a @ b
