// One warpgroup multiplies a 64 x 16 matrix by a 16 x 8 one with wgmma, and the host checks the product.
#include <cuda_fp16.h>

#include <cstdint>
#include <cstdio>

constexpr int M = 64, N = 8, K = 16, THREADS = 128;

// Small whole numbers, so that the product is exact. Their periods do not divide a tile, so a wrong layout shows.
__host__ __device__ int a_at(int row, int k) { return (row * K + k) % 67 - 33; }
__host__ __device__ int b_at(int column, int k) { return (column * K + k) % 13 - 6; }

// Without swizzling, an operand is stored as tiles of 8 x 8 values, first along K.
constexpr int TILE = 64;
__device__ int tiled(int row, int k) { return (row / 8 * (K / 8) + k / 8) * TILE + row % 8 * 8 + k % 8; }

// The address, the step between tiles along K, and the step along M or N, each in units of 16 bytes.
__device__ uint64_t descriptor(const __half* operand) {
  const uint64_t address = __cvta_generic_to_shared(operand) & 0x3FFFF, step = TILE * sizeof(__half);
  return address / 16 | step / 16 << 16 | step * (K / 8) / 16 << 32;
}

__global__ void multiply(float* product) {
  __shared__ alignas(128) __half a[M * K];
  __shared__ alignas(128) __half b[N * K];
  for (int i = threadIdx.x; i < M * K; i += THREADS) a[tiled(i / K, i % K)] = __int2half_rn(a_at(i / K, i % K));
  for (int i = threadIdx.x; i < N * K; i += THREADS) b[tiled(i / K, i % K)] = __int2half_rn(b_at(i / K, i % K));
  // wgmma reads shared memory through the asynchronous proxy.
  asm volatile("fence.proxy.async;" ::: "memory");
  __syncthreads();

  float d[4] = {};
  asm volatile(
      "wgmma.fence.sync.aligned;\n"
      "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %5, 1, 1, 1, 0, 0;\n"
      "wgmma.commit_group.sync.aligned;\n"
      "wgmma.wait_group.sync.aligned 0;"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "l"(descriptor(a)), "l"(descriptor(b))
      : "memory");

  const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  for (int i = 0; i < 4; ++i) product[(warp * 16 + i / 2 * 8 + lane / 4) * N + lane % 4 * 2 + i % 2] = d[i];
}

int main() {
  float product[M * N], *on_gpu = nullptr;
  cudaMalloc(&on_gpu, sizeof product);
  for (int call = 0; call < 3; ++call) multiply<<<1, THREADS>>>(on_gpu);
  cudaMemcpy(product, on_gpu, sizeof product, cudaMemcpyDeviceToHost);
  if (const cudaError_t error = cudaGetLastError()) {
    std::printf("error: %s\n", cudaGetErrorString(error));
    return 1;
  }
  int wrong = 0;
  for (int i = 0; i < M * N; ++i) {
    int expected = 0;
    for (int k = 0; k < K; ++k) expected += a_at(i / N, k) * b_at(i % N, k);
    wrong += product[i] != expected;
  }
  if (wrong) {
    std::printf("%d of %d values are wrong\n", wrong, M * N);
  } else {
    std::puts("PASSED");
  }
}
