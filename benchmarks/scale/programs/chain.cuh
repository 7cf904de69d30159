// A kernel whose time grows in step with `steps`.
#pragma once

#include <cmath>
#include <cstdlib>

constexpr int kBlocks = 128, kThreads = 256, kCount = kBlocks * kThreads;

__global__ void chain(const float* x, float* y, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float addend = x[i];
  float value = 0;
#pragma unroll 16
  for (int step = 0; step < steps; ++step) value = fmaf(value, 0.5f, addend);
  y[i] = value;
}

// EXTRA_WORK=0.02 in the environment gives the cells with an odd number of steps 2% more, in whole
// rounds of the unrolled loop.
inline int with_extra_work(long steps) {
  const char* extra = getenv("EXTRA_WORK");
  return steps + (extra && steps % 2 ? 16 * std::ceil(steps * atof(extra) / 16) : 0);
}
