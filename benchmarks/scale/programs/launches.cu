// Launches an empty kernel as often as its argument says, as fast as it can.
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>

__global__ void nothing() {}

int main(int, char** argv) {
  const long launches = atol(argv[1]);
  nothing<<<1, 1>>>();
  cudaDeviceSynchronize();
  const auto start = std::chrono::steady_clock::now();
  nvtxRangePushA("launches");
  for (long launch = 0; launch < launches; ++launch) nothing<<<1, 1>>>();
  nvtxRangePop();
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  const std::chrono::duration<double, std::micro> elapsed = std::chrono::steady_clock::now() - start;
  printf("%.3f us a launch\n", elapsed.count() / launches);
}
