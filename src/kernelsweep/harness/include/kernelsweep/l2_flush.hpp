// Flushes the L2 cache before a timed call: the GPU's under nvcc, and the CPU core's otherwise.
#pragma once

#include "backend.hpp"

namespace kernelsweep::backend {

#ifdef KERNELSWEEP_ON_GPU

static __global__ void kernelsweep_flush(uint4* lines, size_t count) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  const uint4 line = lines[i];
  if (line.x | line.y | line.z | line.w) lines[0] = line;  // Never true; it keeps the load alive.
}

// Reads twice the cache's size. Writing would leave dirty lines for the measured kernel to write back.
inline void flush_l2() {
  // Lines that a kernel has marked as persisting would outlast any reading.
  static const bool lines_can_persist = attribute(cudaDevAttrMaxPersistingL2CacheSize) > 0;
  if (lines_can_persist) require(cudaCtxResetPersistingL2Cache());
  static size_t count = 0;
  static uint4* lines = [] {
    count = 2 * size_t(attribute(cudaDevAttrL2CacheSize)) / sizeof(uint4);
    void* memory = allocate(count * sizeof(uint4));
    fill(memory, 0, count * sizeof(uint4));
    return static_cast<uint4*>(memory);
  }();
  kernelsweep_flush<<<(count + 255) / 256, 256>>>(lines, count);
  synchronize();
}

#else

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

#endif

}  // namespace kernelsweep::backend
