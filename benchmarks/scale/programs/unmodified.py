"""A script that knows nothing of kernelsweep, and launches one Triton kernel 20 times."""

import torch
from rmsnorm import fused, make_inputs

with torch.device("cuda"):
    inputs = make_inputs()
for _ in range(20):
    fused(*inputs)
torch.cuda.synchronize()
