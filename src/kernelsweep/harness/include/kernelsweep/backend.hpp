// Memory, synchronisation, ranges and the tracer: on the GPU under nvcc, and on the host otherwise.
#pragma once

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

#if defined(__CUDACC__) && !defined(KERNELSWEEP_HOST)

#define KERNELSWEEP_ON_GPU

#include <cuda_runtime.h>
#include <dlfcn.h>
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

inline int attribute(cudaDeviceAttr name) {
  int device = 0, value = 0;
  require(cudaGetDevice(&device));
  require(cudaDeviceGetAttribute(&value, name, device));
  return value;
}

struct Range {
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  ~Range() { nvtxRangePop(); }
};

// The function that pauses kernelsweep's tracer, or null if that is not in this process.
inline auto tracer_switch() {
  static void* const found = []() -> void* {
    const char* path = getenv("CUDA_INJECTION64_PATH");
    void* library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    return library ? dlsym(library, "kernelsweep_pause_tracer") : nullptr;
  }();
  return reinterpret_cast<void (*)(int)>(found);
}

inline bool has_tracer() { return tracer_switch() != nullptr; }
inline void pause_tracer(bool is_paused) { tracer_switch()(is_paused); }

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

struct Range {
  explicit Range(const std::string&) {}
};

inline bool has_tracer() { return false; }
inline void pause_tracer(bool) {}

}  // namespace kernelsweep::backend

#endif
