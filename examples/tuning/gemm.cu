// Multiplies two n x n matrices in fp32: with a tiled kernel whose sizes are macros, or with cuBLAS under -DCUBLAS.
// `gemm N check` compares the product with a plain kernel's. Otherwise it runs in an NVTX range, six times.
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#ifdef CUBLAS
#include <cublas_v2.h>

static void gemm(const float* a, const float* b, float* c, int n) {
  static cublasHandle_t handle;
  if (!handle) cublasCreate(&handle);
  const float one = 1, zero = 0;
  // cuBLAS is column-major, so it gets the operands in the other order.
  cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, n, n, n, &one, b, n, a, n, &zero, c, n);
}
#else
static_assert(THREADS == BM * BN / (TM * TN), "a thread computes TM x TN elements");
static_assert(TM % 4 == 0 && TN % 4 == 0 && BK % 4 == 0, "every access is a float4");

constexpr int kUnroll = UNROLL;
constexpr int kLoadsOfA = (BM * BK / 4 + THREADS - 1) / THREADS, kLoadsOfB = (BK * BN / 4 + THREADS - 1) / THREADS;

__device__ float4& four_at(const float& first) { return *(float4*)&first; }

// A block computes BM x BN elements, BK terms at a time. With STAGES = 2, it loads one tile while it uses another.
__global__ void __launch_bounds__(THREADS) tiled(const float* a, const float* b, float* c, int n) {
  __shared__ __align__(16) float tile_a[STAGES][BK][BM + PAD], tile_b[STAGES][BK][BN];
  a += blockIdx.y * BM * n, b += blockIdx.x * BN, c += blockIdx.y * BM * n + blockIdx.x * BN;
  // A thread's rows and columns come in groups of four, spread over the tile, which avoids bank conflicts.
  const int row = threadIdx.x / (BN / TN) * 4, column = threadIdx.x % (BN / TN) * 4;
  constexpr int kRowStep = BM / TM * 4, kColumnStep = BN / TN * 4;
  float4 next_a[kLoadsOfA], next_b[kLoadsOfB];
  float sums[TM][TN] = {};

  auto load = [&](int k) {
#pragma unroll
    for (int i = 0, at = threadIdx.x * 4; i < kLoadsOfA; ++i, at += THREADS * 4)
      if (at < BM * BK) next_a[i] = four_at(a[at / BK * n + k + at % BK]);
#pragma unroll
    for (int i = 0, at = threadIdx.x * 4; i < kLoadsOfB; ++i, at += THREADS * 4)
      if (at < BK * BN) next_b[i] = four_at(b[(k + at / BN) * n + at % BN]);
  };
  auto store = [&](int stage) {
#pragma unroll
    for (int i = 0, at = threadIdx.x * 4; i < kLoadsOfA; ++i, at += THREADS * 4)
#pragma unroll
      for (int j = 0; j < 4; ++j)
        if (at < BM * BK) tile_a[stage][at % BK + j][at / BK] = (&next_a[i].x)[j];
#pragma unroll
    for (int i = 0, at = threadIdx.x * 4; i < kLoadsOfB; ++i, at += THREADS * 4)
      if (at < BK * BN) four_at(tile_b[stage][at / BN][at % BN]) = next_b[i];
  };

  load(0);
  for (int k = 0, stage = 0; k < n; k += BK, stage = (stage + 1) % STAGES) {
    store(stage);
    __syncthreads();
    if (k + BK < n) load(k + BK);
#pragma unroll kUnroll
    for (int term = 0; term < BK; ++term) {
      __align__(16) float x[TM], y[TN];
#pragma unroll
      for (int i = 0; i < TM; i += 4) four_at(x[i]) = four_at(tile_a[stage][term][row + i / 4 * kRowStep]);
#pragma unroll
      for (int j = 0; j < TN; j += 4) four_at(y[j]) = four_at(tile_b[stage][term][column + j / 4 * kColumnStep]);
#pragma unroll
      for (int i = 0; i < TM; ++i)
#pragma unroll
        for (int j = 0; j < TN; ++j) sums[i][j] += x[i] * y[j];
    }
    if (STAGES == 1) __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < TM; ++i)
#pragma unroll
    for (int j = 0; j < TN; j += 4)
      four_at(c[(row + i / 4 * kRowStep + i % 4) * n + column + j / 4 * kColumnStep]) =
          make_float4(sums[i][j], sums[i][j + 1], sums[i][j + 2], sums[i][j + 3]);
}

static void gemm(const float* a, const float* b, float* c, int n) {
  tiled<<<dim3(n / BN, n / BM), THREADS>>>(a, b, c, n);
}
#endif

// Small whole numbers, whose products add up exactly in any order.
__global__ void fill(float* values, unsigned seed) {
  unsigned at = blockIdx.x * blockDim.x + threadIdx.x, bits = (at + seed) * 2654435761u;
  values[at] = (int)((bits ^ bits >> 15) * 2246822519u >> 28) - 8;
}

__global__ void count_errors(const float* a, const float* b, const float* c, int n, int* errors) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int k = 0; k < n; ++k) sum += a[at / n * n + k] * b[k * n + at % n];
  if (c[at] != sum) atomicAdd(errors, 1);
}

int main(int argc, char** argv) {
  const int n = argc > 1 ? atoi(argv[1]) : 0;
  if (n <= 0 || n % 256) return fprintf(stderr, "usage: gemm N [check], where N is a multiple of 256\n"), 2;
  float *a, *b, *c;
  int *errors, found = -1;
  for (float** matrix : {&a, &b, &c}) cudaMalloc(matrix, sizeof(float) * n * n);
  cudaMalloc(&errors, sizeof(int));
  cudaMemset(errors, 0, sizeof(int));
  fill<<<n * n / 256, 256>>>(a, 1), fill<<<n * n / 256, 256>>>(b, 1 << 30), fill<<<n * n / 256, 256>>>(c, 1 << 29);

  if (argc > 2 && !strcmp(argv[2], "check")) {
    gemm(a, b, c, n);
    count_errors<<<n * n / 256, 256>>>(a, b, c, n, errors);
    cudaMemcpy(&found, errors, sizeof(int), cudaMemcpyDeviceToHost);
    puts(found ? "FAILED" : "PASSED");
  } else {
    for (int call = 0; call < 6; ++call) {
      nvtxRangePushA("gemm");
      gemm(a, b, c, n);
      cudaDeviceSynchronize();
      nvtxRangePop();
    }
  }
  const cudaError_t error = cudaGetLastError();
  return error ? fprintf(stderr, "error: %s\n", cudaGetErrorString(error)), 1 : 0;
}
