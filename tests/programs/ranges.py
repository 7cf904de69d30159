"""A PyTorch program that knows nothing of kernelsweep, with known launches in two NVTX ranges."""

import torch
import triton
import triton.language as tl


@triton.jit
def add_one(values, BLOCK: tl.constexpr):
    places = values + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(places, tl.load(places) + 1)


x = torch.zeros(1 << 20, device="cuda")
host = torch.zeros(1000).pin_memory()
for _ in range(3):
    x.sub_(1)
    with torch.cuda.nvtx.range("pytorch"):
        x.mul_(2).mul_(2)
        x[:1000].copy_(host, non_blocking=True)
    with torch.cuda.nvtx.range("triton"):
        add_one[(1024,)](x, BLOCK=1024)
torch.cuda.synchronize()
