# Pairs of kernels that differ by one planted cause, which `kernelsweep why` should name.
defaults:
  sources: pairs.cu
  build: nvcc -O3 -std=c++17 -lineinfo -arch={gpu.arch} -I{harness} {sources} -o {out}
  run: "{out} {kernel} {cells}"
  batch: true
  check: {}

kernels:
  slow: {}
  fast: {}

experiments:
  causes:
    matrix:
      kernel: [slow, fast]
      pair: [wide_type, past_l1, by_columns, no_padding, idle_shared_memory, tiny_blocks, register_limit, no_wmma,
             mixed_warps, atomic_each, few_blocks, in_pieces, round_trip, host_pause, double_literal, modulo,
             identical, identical_short]
    compare: {baseline: {kernel: slow}, margin: 0.02, max_blocks: 20}
