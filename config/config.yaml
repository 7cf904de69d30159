# yaml-language-server: $schema=../workflow/schemas/config.schema.json
# Sparse times dense (SpMM) on generated matrices. README.md beside this file explains the kernels.

datasets:
  generated:
    items:
      uniform: {shape: uniform, rows: 4096, per_row: 32, seed: 1}
      banded: {shape: banded, rows: 4096, per_row: 32, seed: 2}
      skewed: {shape: skewed, rows: 4096, per_row: 32, seed: 3}
    generate: python3 config/make_matrix.py {dataset.shape} {dataset.rows} {dataset.per_row} {dataset.seed} {out}

flags:
  O3: -O3
  regs32: -O3 -maxrregcount=32

defaults:
  build: nvcc -std=c++17 {flags} {gpu.gencode} -I{harness} {sources} -o {out}
  run: "{out} {cells}"
  batch: true
  timeout: 60
  check: {}
  profile:
    why: true    # naming metrics would otherwise leave out the counters that explain a verdict
    metrics:
      - dram__bytes.sum
      - l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum
      - l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum
      - smsp__inst_executed.sum
      - sm__warps_active.avg.pct_of_peak_sustained_active

x-host: &host
  device: cpu
  build: c++ -std=c++17 {flags} -I{harness} {sources} -o {out}
  vars: {harness_calls: 8, harness_warm_ups: 1}

kernels:
  cusparse:
    sources: config/kernels/cusparse.cu
    build: nvcc -std=c++17 {flags} {gpu.gencode} -I{harness} {sources} -o {out} -lcusparse
    needs_headers: cusparse.h
  strided: {sources: config/kernels/strided.cu}
  coalesced: {sources: config/kernels/coalesced.cu}
  vectorised: {sources: config/kernels/vectorised.cu}
  host_dot: {<<: *host, sources: config/kernels/host_dot.cpp}
  host_axpy: {<<: *host, sources: config/kernels/host_axpy.cpp}
  host_tiled: {<<: *host, sources: config/kernels/host_tiled.cpp}

experiments:
  spmm_gpu:
    matrix:
      - {kernel: cusparse, dataset: generated, flags: O3, k: [128, 512]}
      - {kernel: [strided, coalesced, vectorised], dataset: generated, flags: [O3, regs32], k: [128, 512]}
    compare: {baseline: {kernel: cusparse, flags: O3}}
  spmm_host:
    matrix: {kernel: [host_dot, host_axpy, host_tiled], dataset: generated, flags: O3, k: 32}
    compare: {baseline: {kernel: host_dot}}
