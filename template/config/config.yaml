# yaml-language-server: $schema=config.schema.json
# Is a transpose faster in tiles? Paths start from the project folder.

flags:
  plain: -O3
  tiled: -O3 -DTILED

x-harness: &harness
  run: "{out} {cells}"                 # these programs use the harness, which takes many cells in one process
  batch: true
  check: {}                            # and checks each of them against a reference

kernels:
  on_gpu:                              # skipped on a machine without a GPU
    <<: *harness
    sources: kernels/transpose.cu
    build: nvcc -std=c++17 {flags} {gpu.gencode} -I{harness} {sources} -o {out}
  on_host:
    <<: *harness
    device: cpu
    sources: kernels/transpose.cpp
    build: c++ -std=c++17 {flags} -I{harness} {sources} -o {out}
    vars: {harness_calls: 8}

  # A program of your own needs no change:
  # mine:
  #   sources: bench.cu
  #   build: nvcc {flags} -lineinfo {gpu.gencode} {sources} -o {out}
  #   run: "{out} {n}"
  #   check: {require: PASSED}
  #   region: {kernel: my_kernel, skip: 1}

experiments:
  tiling:
    matrix: {kernel: [on_gpu, on_host], flags: [plain, tiled], n: [512, 1024]}
    compare: {baseline: {flags: plain}, margin: 0.02}
