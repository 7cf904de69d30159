// Pairs of kernels that compute the same result. In each, `Slow` plants one cause of lost time.
#pragma once

#include <cuda_fp16.h>
#include <mma.h>

__device__ inline int thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// The same values, stored in a wide or a narrow type.
template <class Stored>
__global__ void sum_eight(const Stored* in, float* out, int n) {
  float total = 0;
  for (int part = 0; part < 8; part++) total += float(in[size_t(part) * n + thread_number()]);
  out[thread_number()] = total;
}

// Every thread reads the same 32 kB, through L1 or past it.
template <bool Slow>
__global__ void table_sum(const float* in, float* out) {
  float total = 0;
  for (int at = threadIdx.x; at < 8192; at += 256) total += Slow ? __ldcg(in + at) : __ldca(in + at);
  out[thread_number()] = total;
}

template <bool Slow>
__global__ void scale_matrix(const float* in, float* out, int side) {
  const int across = thread_number() % side, down = thread_number() / side;
  const int at = Slow ? across * side + down : down * side + across;
  out[at] = 2 * in[at];
}

template <bool Slow>
__global__ void transpose(const float* in, float* out, int side) {
  __shared__ float tile[32][Slow ? 32 : 33];
  const int x = blockIdx.x * 32, y = blockIdx.y * 32;
  for (int row = threadIdx.y; row < 32; row += 8) tile[row][threadIdx.x] = in[(y + row) * side + x + threadIdx.x];
  __syncthreads();
  for (int row = threadIdx.y; row < 32; row += 8) out[(x + row) * side + y + threadIdx.x] = tile[threadIdx.x][row];
}

// Its pairs differ only in how it is launched.
__global__ void twice(const float* in, float* out, int n) {
  for (int at = thread_number(); at < n; at += gridDim.x * blockDim.x) out[at] = 2 * in[at];
}

template <int Registers>
__global__ __maxnreg__(Registers) void rotate_state(const float* in, float* out, int steps) {
  float state[64];
#pragma unroll
  for (int at = 0; at < 64; at++) state[at] = in[thread_number()] + at;
  for (int step = 0; step < steps; step++)
#pragma unroll
    for (int at = 0; at < 64; at++) state[at] = fmaf(state[(at + 17) % 64], 0.001f, state[at]);
  float total = 0;
#pragma unroll
  for (int at = 0; at < 64; at++) total += state[at];
  out[thread_number()] = total;
}

// Each warp computes a 16 x 16 tile.
template <bool Slow>
__global__ void multiply(const __half* a, const __half* b, float* c, int side) {
  namespace wmma = nvcuda::wmma;
  const int tile = thread_number() / 32, row = tile / (side / 16) * 16, column = tile % (side / 16) * 16;
  if constexpr (Slow) {
    const int x = column + threadIdx.x % 16, y = row + threadIdx.x % 32 / 16 * 8;
    float totals[8] = {};
    for (int k = 0; k < side; k++)
      for (int i = 0; i < 8; i++) totals[i] += float(a[(y + i) * side + k]) * float(b[k * side + x]);
    for (int i = 0; i < 8; i++) c[(y + i) * side + x] = totals[i];
  } else {
    wmma::fragment<wmma::matrix_a, 16, 16, 16, __half, wmma::row_major> left;
    wmma::fragment<wmma::matrix_b, 16, 16, 16, __half, wmma::row_major> right;
    wmma::fragment<wmma::accumulator, 16, 16, 16, float> total;
    wmma::fill_fragment(total, 0);
    for (int k = 0; k < side; k += 16) {
      wmma::load_matrix_sync(left, a + row * side + k, side);
      wmma::load_matrix_sync(right, b + k * side + column, side);
      wmma::mma_sync(total, left, right, total);
    }
    wmma::store_matrix_sync(c + row * side + column, total, side, wmma::mem_row_major);
  }
}

// A block's first 64 items are long. They are dealt to every fourth lane, or to two whole warps.
template <bool Slow>
__global__ void uneven_work(const float* in, float* out, int steps) {
  const int item = Slow ? threadIdx.x % 4 * 64 + threadIdx.x / 4 : threadIdx.x;
  float value = in[blockIdx.x * 256 + item];
  if (item < 64)
    for (int step = 0; step < steps; step++) value = fmaf(value, 0.999f, 0.01f);
  out[blockIdx.x * 256 + item] = value;
}

template <bool Slow>
__global__ void group_sums(const float* in, float* out) {
  float value = in[thread_number()];
  if (!Slow)
    for (int offset = 16; offset; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
  if (Slow || threadIdx.x % 32 == 0) atomicAdd(out + blockIdx.x % 64 * 64, value);
}

// `Constant` is the type of a literal: 0.999 for 0.999f is a common slip.
template <class Constant>
__global__ void decay(const float* in, float* out, int steps) {
  float value = in[thread_number()];
  for (int step = 0; step < steps; step++) value = value * Constant(0.999) + Constant(0.01);
  out[thread_number()] = value;
}

template <bool Slow>
__global__ void wrap_around(const float* in, float* out, unsigned size, int steps) {
  unsigned position = in[thread_number()] * 64;
  for (int step = 0; step < steps; step++) position = Slow ? (position * 5 + 1) % size : (position * 5 + 1) & (size - 1);
  out[thread_number()] = position;
}
