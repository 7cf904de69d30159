"""A residual add and RMSNorm over the rows of an fp16 matrix: fused Triton kernels, or eager PyTorch."""

import torch
import triton
import triton.language as tl

EPSILON = 1e-5
# The kernels keep a whole row in registers.
WIDEST = 16384
# The backward pass has this many programs, each of which sums the weight's gradient over its own rows.
PARTS = 256


def make_inputs(rows=4096, width=4096):
    return [torch.randn(shape, dtype=torch.float16) for shape in ((rows, width), (rows, width), width)]


def eager(x, residual, weight):
    hidden = x.float() + residual
    return (hidden * torch.rsqrt(hidden.square().mean(-1, keepdim=True) + EPSILON) * weight).to(x.dtype)


def fused(x, residual, weight):
    if x.shape[1] > WIDEST:
        raise NotImplementedError(f"a row of over {WIDEST} values does not fit in one block")
    return AddRMSNorm.apply(x, residual, weight)


class AddRMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, residual, weight):
        rows, width = x.shape
        out = torch.empty_like(x)
        forward_kernel[(rows,)](x, residual, weight, out, width, EPSILON, **launch_options(width))
        ctx.save_for_backward(x, residual, weight)
        return out

    @staticmethod
    def backward(ctx, d_out):
        x, residual, weight = ctx.saved_tensors
        rows, width = x.shape
        d_x, d_weight = torch.empty_like(x), x.new_empty((min(rows, PARTS), width), dtype=torch.float32)
        arrays = x, residual, weight, d_out.contiguous(), d_x, d_weight
        backward_kernel[(len(d_weight),)](*arrays, rows, width, EPSILON, **launch_options(width))
        return d_x, d_x, d_weight.sum(0).to(weight.dtype)


def launch_options(width):
    block = triton.next_power_of_2(width)
    return {"BLOCK": block, "num_warps": min(32, max(1, block // 512))}


@triton.jit
def load_row(x, residual, places, inside, width, epsilon):
    hidden = tl.load(x + places, inside, 0).to(tl.float32) + tl.load(residual + places, inside, 0).to(tl.float32)
    scale = tl.rsqrt(tl.sum(hidden * hidden) / width + epsilon)
    return hidden * scale, scale


@triton.jit
def forward_kernel(x, residual, weight, out, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside, places = columns < width, tl.program_id(0) * width + columns
    normed, _ = load_row(x, residual, places, inside, width, epsilon)
    tl.store(out + places, normed * tl.load(weight + columns, inside, 0), inside)


@triton.jit
def backward_kernel(x, residual, weight, d_out, d_x, d_weight, rows, width, epsilon, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    inside = columns < width
    weights, total = tl.load(weight + columns, inside, 0).to(tl.float32), tl.zeros([BLOCK], tl.float32)
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        places = row * width + columns
        normed, scale = load_row(x, residual, places, inside, width, epsilon)
        upstream = tl.load(d_out + places, inside, 0).to(tl.float32)
        total += upstream * normed
        d_normed = upstream * weights
        tl.store(d_x + places, scale * (d_normed - normed * tl.sum(d_normed * normed) / width), inside)
    tl.store(d_weight + tl.program_id(0) * width + columns, total, inside)
