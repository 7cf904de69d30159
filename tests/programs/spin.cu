// A program that knows nothing of kernelsweep, with GPU work of known length: spin MODE
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <string>
#include <vector>

__device__ void wait_ns(unsigned long long duration) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < duration);
}

__global__ void outside() { wait_ns(1000000); }

namespace demo {
template <int kMicroseconds>
__global__ void spin() { wait_ns(kMicroseconds * 1000); }
}  // namespace demo

int main(int, char** argv) {
  const std::string mode = argv[1];
  if (mode == "no_cuda") return 0;
  nvtxRangePushA("before CUDA starts");
  cudaStream_t streams[2];
  for (auto& stream : streams) cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  std::vector<char> host(1 << 20);
  void* device;
  cudaMalloc(&device, host.size());

  for (int call = 0; call < 5; ++call) {
    // Still running when the range closes, so the range's kernels start after it.
    outside<<<1, 1, 0, streams[0]>>>();
    if (mode == "overlap") cudaDeviceSynchronize();
    if (mode == "profiler") cudaProfilerStart();
    nvtxRangePushA("work");
    demo::spin<200><<<1, 1, 0, streams[0]>>>();
    demo::spin<200><<<1, 1, 0, streams[mode == "overlap"]>>>();
    if (mode == "copy") cudaMemcpyAsync(device, host.data(), host.size(), cudaMemcpyHostToDevice, streams[0]);
    nvtxRangePop();
    if (mode == "profiler") cudaProfilerStop();
    cudaDeviceSynchronize();
  }
  nvtxRangePop();
  if (mode == "hang") pause();
  if (mode == "cut_off") _exit(0);
  return cudaGetLastError() != cudaSuccess;
}
