// Launches one kernel inside an NVTX range, and checks what it wrote.
#include <kernelsweep.hpp>

constexpr int kThreads = 64;

__global__ void probe(int* numbers) { numbers[threadIdx.x] = threadIdx.x; }

int main() try {
  using kernelsweep::backend::require;
  int *numbers, last = 0;
  require(cudaMalloc(&numbers, kThreads * sizeof(int)));
  nvtxRangePushA("probe");
  probe<<<1, kThreads>>>(numbers);
  require(cudaGetLastError());
  nvtxRangePop();
  require(cudaMemcpy(&last, numbers + kThreads - 1, sizeof last, cudaMemcpyDeviceToHost));
  if (last != kThreads - 1) throw std::runtime_error("the kernel did not write its result");
} catch (const std::exception& problem) {
  fprintf(stderr, "error: %s\n", problem.what());
  return 1;
}
