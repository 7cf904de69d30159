"""Prints in the manner of llama.cpp's test-backend-ops: backend_ops.py test|perf OPERATION

FUSE=1 switches an optimisation on, and FUSE_TRACE=1 makes it say so. FAULT names something that goes wrong.
"""

import os
import sys

mode, operation = sys.argv[1:3]
fault = os.environ.get("FAULT")
is_fused = os.environ.get("FUSE") == "1" and fault != "never_fuses"
with open(os.environ["STARTS"], "a") as log:
    log.write(f"{mode} FUSE={os.environ.get('FUSE')} FUSE_TRACE={os.environ.get('FUSE_TRACE')}\n")

count = 0 if operation != "ADD" else 50 if mode == "test" else 17 if fault == "drops_a_case" else 18
print("Testing 2 devices\n\nBackend 1/2: CUDA0")
for number in range(1, count + 1):
    print(f"  ADD(type=f32,ne=[{number},1,1,1]): ", end="", flush=True)
    print("ggml_cuda_graph: 99.00 us/run spent on capture", file=sys.stderr, flush=True)
    if is_fused and os.environ.get("FUSE_TRACE"):
        print("fusion ran", file=sys.stderr)
    if mode == "test":
        print("\x1b[1;31mFAIL\x1b[0m" if fault == "fails" and number == 7 else "\x1b[1;32mOK\x1b[0m")
    elif number == 3:
        print("not supported")
    else:
        time_us = number * (1 if is_fused else 2)
        print(f"    {1000:8d} runs - {time_us:8.2f} us/run - {48:8d} kB/run - \x1b[1;34m{16.11:7.2f} GB/s\x1b[0m")
if mode == "test":
    print(f"  {count}/{count} tests passed")
print("  Backend CUDA0: \x1b[1;32mOK\x1b[0m\nBackend 2/2: CPU\n  Skipping CPU backend\n2/2 backends passed")
