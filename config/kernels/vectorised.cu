// A warp for each row and 128 columns of C. It loads 32 entries of A at once, passes them round by
// shuffles, and reads B as float4, eight rows at a time. That takes far fewer requests, and more registers.
#include "spmm.hpp"

constexpr int kInFlight = 8;

__global__ void spmm_vectorised(Spmm p) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, lane = threadIdx.x, j = (blockIdx.y * 32 + lane) * 4;
  if (row >= p.rows) return;
  const int end = p.offsets[row + 1];
  float4 sum = {};
  for (int first = p.offsets[row]; first < end; first += 32) {
    const int count = min(32, end - first);
    const int own_column = lane < count ? p.columns[first + lane] : 0;
    const float own_value = lane < count ? p.values[first + lane] : 0;
    for (int group = 0; group < count; group += kInFlight) {
      float4 b[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const size_t column = __shfl_sync(~0u, own_column, group + i);
        b[i] = j < p.k && group + i < count ? *reinterpret_cast<const float4*>(p.b + column * p.k + j) : float4{};
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const float a = __shfl_sync(~0u, own_value, group + i);
        sum = {sum.x + a * b[i].x, sum.y + a * b[i].y, sum.z + a * b[i].z, sum.w + a * b[i].w};
      }
    }
  }
  if (j < p.k) *reinterpret_cast<float4*>(p.c + size_t(row) * p.k + j) = sum;
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    if (cell.integer("k") % 4) cell.unsupported("k must be a multiple of 4");
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_vectorised<<<dim3((p.rows + 3) / 4, (p.k + 127) / 128), dim3(32, 4)>>>(p); });
  });
}
