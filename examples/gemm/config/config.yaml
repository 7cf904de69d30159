# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
flags:
  plain: -O3
  tiled: -O3 -DTILED

kernels:
  gemm:
    sources: gemm.cu
    build: nvcc {flags} -lineinfo {gpu.gencode} {sources} -o {out}
    run: "{out} {n}"
    check: {require: PASSED}           # what the program prints when it is right
    region: {kernel: gemm, skip: 1}    # time this kernel; its first launch is warm-up

experiments:
  tiling:
    matrix: {kernel: gemm, flags: [plain, tiled], n: [256, 1024]}
    compare: {baseline: {flags: plain}}
