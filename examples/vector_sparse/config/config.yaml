# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
datasets:
  dlmc:
    files: data/rn50/{method}/{sparsity}/{layer}.smtx

defaults:
  sources: "{op}.cu"                   # prebuilt programs need neither this line nor the next
  build: nvcc -std=c++17 -O3 {gpu.gencode} {sources} -o {out}
  run: "{out} {dataset.path} {k} {v} {id} {alg} 1 {verify} {sparse} 1"
  vars: {id: 0, alg: [], verify: 0, sparse: 1}      # an empty list is no word
  check: {vars: {verify: 1}, require: Results agree}   # the exit code is 0 whatever happens
  unsupported: ^Unsupported
  region: {profiler: true}
  timing: {timer: ncu}                 # one profile a cell, with flushed caches

kernels:
  dense: {vars: {sparse: 0}}
  wmma: {}
  cuda: {vars: {id: 1}}
  rowsplit: {vars: {id: 2}}
  ell: {vars: {id: 1, sparse: 2}}

x-spmm: &spmm {op: spmm, dataset: dlmc, k: [64, 128, 256], v: [2, 4, 8]}
x-sddmm: &sddmm {<<: *spmm, op: {sddmm: {vars: {alg: 0}}}}

experiments:
  spmm:
    matrix:
      - {<<: *spmm, kernel: [dense, rowsplit], v: 1}
      - {<<: *spmm, kernel: [dense, cuda, wmma, ell]}
    stages: [check, timing]
    compare: {baseline: {kernel: dense}}
  sddmm:
    matrix:
      - {<<: *sddmm, kernel: [dense, cuda], v: [1, 2, 4, 8]}
      - {<<: *sddmm, kernel: wmma, alg: [0, 1, 2, 3]}
    stages: [check, timing]
    compare: {baseline: {kernel: dense}}

labels: {alg: ALG, v: V, k: K}

figures:
  spmm: {experiment: spmm, kind: box, x: dataset_sparsity, y: speedup, hue: kernel, row: v, col: k}
  sddmm: {experiment: sddmm, kind: box, x: dataset_sparsity, y: speedup, hue: [kernel, alg], row: v, col: k}
