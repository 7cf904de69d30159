// Memory, synchronisation, the L2 flush and ranges: on the GPU under nvcc, and on the host otherwise.
#pragma once

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#if defined(__CUDACC__) && !defined(KERNELSWEEP_HOST)

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

namespace kernelsweep::backend {

constexpr bool kOnGpu = true;

inline void require(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(result));
}

inline void* allocate(size_t bytes) {
  void* memory = nullptr;
  require(cudaMalloc(&memory, bytes));
  return memory;
}

inline void release(void* memory) { cudaFree(memory); }
inline void fill(void* to, int byte, size_t bytes) { require(cudaMemset(to, byte, bytes)); }
inline void copy(void* to, const void* from, size_t bytes) {
  if (bytes) require(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

// The whole device, so that work on a side stream is waited for too.
inline void synchronize() {
  require(cudaGetLastError());
  require(cudaDeviceSynchronize());
}

static __global__ void kernelsweep_flush(uint4* lines, size_t count) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  const uint4 line = lines[i];
  if (line.x | line.y | line.z | line.w) lines[0] = line;  // Never true; it keeps the load alive.
}

// Reads twice the cache's size. Writing would leave dirty lines for the measured kernel to write back.
inline void flush_l2() {
  static size_t count = 0;
  static uint4* lines = [] {
    int device = 0, bytes = 0;
    require(cudaGetDevice(&device));
    require(cudaDeviceGetAttribute(&bytes, cudaDevAttrL2CacheSize, device));
    count = 2 * size_t(bytes) / sizeof(uint4);
    void* memory = allocate(count * sizeof(uint4));
    fill(memory, 0, count * sizeof(uint4));
    return static_cast<uint4*>(memory);
  }();
  kernelsweep_flush<<<(count + 255) / 256, 256>>>(lines, count);
  synchronize();
}

struct Range {
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~Range() { nvtxRangePop(); }
};

}  // namespace kernelsweep::backend

#else

#include <unistd.h>

namespace kernelsweep::backend {

constexpr bool kOnGpu = false;

inline void* allocate(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, 256, bytes)) throw std::runtime_error("out of memory");
  return memory;
}

inline void release(void* memory) { free(memory); }
inline void fill(void* to, int byte, size_t bytes) { memset(to, byte, bytes); }
inline void copy(void* to, const void* from, size_t bytes) {
  if (bytes) memcpy(to, from, bytes);
}
inline void synchronize() {}

// The core's own L2. A shared L3 is too large to flush before every call.
inline void flush_l2() {
  static std::vector<char> lines = [] {
    long bytes = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    return std::vector<char>(2 * (bytes > 0 ? bytes : 2 << 20), 1);
  }();
  const volatile char* memory = lines.data();
  for (size_t i = 0; i < lines.size(); i += 64) static_cast<void>(char{memory[i]});
}

struct Range {
  explicit Range(const std::string&) {}
};

}  // namespace kernelsweep::backend

#endif
