// A warp for each row and 32 columns of C. Its lanes read neighbouring elements of B, so a request needs
// few L1 sectors. But each entry of A costs three loads, which shows in the count of requests.
#include "spmm.hpp"

__global__ void spmm_coalesced(Spmm p) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, j = blockIdx.y * 32 + threadIdx.x;
  if (row >= p.rows || j >= p.k) return;
  float sum = 0;
  for (int i = p.offsets[row]; i < p.offsets[row + 1]; ++i) sum += p.values[i] * p.b[size_t(p.columns[i]) * p.k + j];
  p.c[size_t(row) * p.k + j] = sum;
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_coalesced<<<dim3((p.rows + 3) / 4, (p.k + 31) / 32), dim3(32, 4)>>>(p); });
  });
}
