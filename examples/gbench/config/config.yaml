flags:
  strict: -O3
  fast_math: -O3 -ffast-math

kernels:
  sum:
    device: cpu
    sources: sum.cpp
    build: c++ {flags} {sources} -o {out} -lbenchmark -pthread
    needs_headers: benchmark/benchmark.h
    run: "{out} --benchmark_min_time=0.02 --benchmark_out={scratch}/report.json"
    check: {forbid: ERROR OCCURRED}
    timing: {format: gbench, cases: 2}

experiments:
  reassociation:
    matrix: {kernel: sum, flags: [strict, fast_math]}
    compare: {baseline: {flags: strict}}
