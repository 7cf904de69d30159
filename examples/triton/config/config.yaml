# yaml-language-server: $schema=../../../workflow/schemas/config.schema.json
defaults:
  run: python3 rmsnorm.py {kernel} {cells}
  batch: true
  check: {}
  packages: [torch, triton]            # another version of either measures again
  trace:
    categories: {elementwise: elementwise, reduction: reduce}

kernels:
  eager: {}
  fused:
    prime: true                        # compile and tune once, outside any measured process
    env: {TRITON_CACHE_DIR: "{cache}", TRITON_CACHE_AUTOTUNING: 1}

experiments:
  rmsnorm:
    matrix: {kernel: [eager, fused], rows: [64, 4096], width: [4096, 8192]}
    compare: {baseline: {kernel: eager}}
