// Launches kernels in loops. Each thread of `add` does one addition, and each of `scale` one multiplication.
#include <nvtx3/nvToolsExt.h>

#include <string>

__global__ void add(float* x) { x[blockIdx.x * 256 + threadIdx.x] += 1; }
__global__ void scale(float* x) { x[blockIdx.x * 256 + threadIdx.x] *= 0.5f; }

int main(int, char** argv) {
  const std::string mode = argv[1];
  float* x;
  cudaMalloc(&x, 64 << 20);
  // 12,000 launches: 5,950 steps, and then a phase with a far larger grid.
  for (int step = 0; step < 5950; step++) {
    nvtxRangePushA("step");
    add<<<16, 256>>>(x);
    scale<<<8, 256>>>(x);
    nvtxRangePop();
  }
  for (int step = 0; step < 100; step++) add<<<mode == "shrinking" ? 65536 - 600 * step : 65536, 256>>>(x);
  return cudaDeviceSynchronize();
}
