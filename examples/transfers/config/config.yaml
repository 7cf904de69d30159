# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
datasets:
  sizes:
    items: {4 MiB: {n: 1048576}, 32 MiB: {n: 8388608}, 256 MiB: {n: 67108864}}

flags:
  O3: -O3
  fast_math: -O3 --use_fast_math

defaults:
  cwd: "{mode}/{kernel}"               # make and the program run in a private copy of the sources
  sources: ["{mode}/{kernel}", common]
  build: make "NVCCFLAGS={flags} {gpu.gencode}"
  run: ./bench {dataset.n}
  check: {require: PASSED}
  trace: {format: cupti-log}           # the programs have a CUPTI client of their own

kernels: {scale: {}, cosines: {}}

experiments:
  transfers:
    matrix: {kernel: [scale, cosines], mode: [pageable, pinned, streamed], dataset: sizes, flags: [O3, fast_math]}
    stages: [check, trace]
    compare: {baseline: {mode: pageable}}

figures:
  breakdown: {kind: stacked, categories: [kernel, copy, allocation], normalise: true, x: dataset, hue: mode, col: kernel, row: flags}
