# The default study's GPU kernels on pruned ResNet-50 weights. ../README.md says where the data goes.

datasets:
  dlmc:
    files: data/rn50/{method}/{sparsity}/{layer}.smtx

defaults:
  sources: ../../config/kernels/{kernel}.cu
  build: nvcc -std=c++17 -O3 {gpu.gencode} -I{harness} {sources} -o {out}
  run: "{out} {cells}"
  batch: true
  timeout: 60
  check: {}
  profile:
    # Few enough for one pass, so that ncu replays nothing.
    metrics: [dram__bytes_read.sum, dram__bytes_write.sum, smsp__inst_executed.sum]

kernels:
  cusparse:
    build: nvcc -std=c++17 -O3 {gpu.gencode} -I{harness} {sources} -o {out} -lcusparse
    needs_headers: cusparse.h
  strided: {}
  coalesced: {}
  vectorised: {}

experiments:
  dlmc:
    matrix: {kernel: [cusparse, strided, coalesced, vectorised], dataset: dlmc, k: 256}
    compare: {baseline: {kernel: cusparse}, margin: 0.02, max_blocks: 20}

figures:
  speedup: {kind: box, x: dataset_sparsity, y: speedup, hue: kernel}
