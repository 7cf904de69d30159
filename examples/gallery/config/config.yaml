# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
# The default study's GPU kernels, drawn in every way. docs/gallery.md shows the figures.

datasets:
  generated:
    items: {uniform: {seed: 1}, banded: {seed: 2}, skewed: {seed: 3}}
    generate: python3 ../../config/make_matrix.py {dataset} 4096 32 {dataset.seed} {out}

defaults:
  sources: ../../config/kernels/{kernel}.cu
  build: nvcc -std=c++17 -O3 {gpu.gencode} -I{harness} {sources} -o {out}
  run: "{out} {cells}"
  batch: true
  timeout: 60
  check: {}
  trace:
    categories: {multiply: csrmm|spmm_, partition: partition, scale: scalar_multiply}

kernels:
  cusparse:
    build: nvcc -std=c++17 -O3 {gpu.gencode} -I{harness} {sources} -o {out} -lcusparse
    needs_headers: cusparse.h
  strided: {}
  coalesced: {}
  vectorised: {}

experiments:
  spmm:
    # `vectorised` needs a multiple of 4, so k: 2 leaves a gap.
    matrix: {kernel: [cusparse, strided, coalesced, vectorised], dataset: generated, k: [2, 8, 32, 128, 512]}
    compare: {baseline: {kernel: cusparse}, margin: 0.02}

derived:
  throughput: {formula: 2 * dataset_nnz * k / time_ns * 1e9, unit: FLOP/s}

labels: {kernel=cusparse: cuSPARSE, throughput: Throughput}

figures:
  bar: {kind: bar, x: dataset, y: speedup, hue: kernel, filter: {k: 128}, geomean: true}
  stacked: {kind: stacked, x: dataset, hue: kernel, filter: {k: 8}, normalise: true}
  line: {kind: line, x: k, y: time_ns, hue: kernel, col: dataset}
  heatmap: {kind: heatmap, x: k, y: [kernel, dataset], value: throughput}
  forest: {kind: forest, y: [dataset, k], hue: kernel, filter: {kernel: [coalesced, vectorised], k: [32, 512]}}
  roofline: {kind: roofline, hue: kernel}
  script: {script: occupancy.py, filter: {k: 512}}

tables:
  speedups: {rows: dataset, columns: kernel, values: [time_ns, speedup], filter: {k: 128}, geomean: true}
