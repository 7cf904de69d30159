// One thread for each element of C, with neighbouring threads on neighbouring rows. The lanes of a warp
// then read 32 different rows of B, so a profile shows many L1 sectors for each request.
#include "spmm.hpp"

__global__ void spmm_strided(Spmm p) {
  const size_t thread = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  const int row = thread % p.rows, j = thread / p.rows;
  if (j >= p.k) return;
  float sum = 0;
  for (int i = p.offsets[row]; i < p.offsets[row + 1]; ++i) sum += p.values[i] * p.b[size_t(p.columns[i]) * p.k + j];
  p.c[size_t(row) * p.k + j] = sum;
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_strided<<<(size_t(p.rows) * p.k + 255) / 256, 256>>>(p); });
  });
}
