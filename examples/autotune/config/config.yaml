# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
defaults:
  inputs: matmul.py:make_inputs
  reference: matmul.py:reference

kernels:
  autotuned: {call: matmul.py:autotuned}
  tiled: {call: matmul.py:tiled, unsupported: out of resource}

experiments:
  matmul:
    matrix:
      - {kernel: autotuned, n: 4096}
      - {kernel: tiled, n: 4096, bm: [64, 128, 256], bn: [64, 128, 256], bk: [32, 64, 128], warps: [4, 8], stages: [3, 4]}
    where: bm * bn // (32 * warps) <= 128    # sums in each thread's registers
    tune: {over: [bm, bn, bk, warps, stages], budget: 32}
    stages: [check, timing]
    compare: {baseline: {kernel: autotuned}}
