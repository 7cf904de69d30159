# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
defaults:
  inputs: rmsnorm.py:make_inputs    # gets `rows` and `width`, which its signature names
  reference: rmsnorm.py:eager
  profile: {metrics: dram__bytes.sum}
  trace: {categories: {elementwise: elementwise, reduction: reduce}}

kernels:
  eager: {call: rmsnorm.py:eager}
  fused: {call: rmsnorm.py:fused}

experiments:
  rmsnorm:
    matrix:
      kernel: [eager, fused]
      passes: {forward: {}, both: {backward: true}}
      rows: 4096
      width: [2048, 4096, 8192, 32768]
    compare: {baseline: {kernel: eager}}

derived:
  traffic: dram__bytes.sum / baseline(dram__bytes.sum)

labels: {traffic: DRAM traffic over eager's, peak_memory_bytes: Peak memory}

figures:
  speedup: {kind: bar, x: width, y: speedup, hue: kernel, col: passes, geomean: true}
  memory: {kind: line, x: width, y: peak_memory_bytes, hue: kernel, col: passes}
  traffic: {kind: bar, x: width, y: traffic, hue: kernel, col: passes, geomean: true}
