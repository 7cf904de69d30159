# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
defaults:
  sources: gemm.cu
  run: "{out} {n} {stage}"
  check: {require: PASSED}
  region: {nvtx: gemm, skip: 1}

kernels:
  cublas: {build: "nvcc -O3 {gpu.gencode} -DCUBLAS {sources} -lcublas -o {out}", needs_headers: cublas_v2.h}
  tiled:
    build: >-
      nvcc -O3 {gpu.gencode} -DBM={bm} -DBN={bn} -DBK={bk} -DTM={tm} -DTN={tn} -DTHREADS={threads}
      -DPAD={pad} -DSTAGES={stages} -DUNROLL={unroll} {sources} -o {out}
    unsupported: too much shared data

experiments:
  gemm:
    matrix:
      - {kernel: cublas, n: 4096}
      - {kernel: tiled, n: 4096, bm: [32, 64, 128, 256], bn: [32, 64, 128, 256], bk: [8, 16, 32],
         tm: [4, 8, 16], tn: [4, 8, 16], pad: [0, 4], stages: [1, 2], unroll: [2, 8]}
    computed: {threads: bm * bn // (tm * tn)}
    where: [64 <= threads <= 1024, tm * tn <= 128]
    tune: {over: [bm, bn, bk, tm, tn, pad, stages, unroll], budget: 64}
    compare: {baseline: {kernel: cublas}}
