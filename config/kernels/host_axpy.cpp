// Adds whole rows of B into a row of C, a loop that the compiler vectorises.
#include "spmm.hpp"

static void spmm_axpy(const Spmm& p) {
  for (int row = 0; row < p.rows; ++row) {
    float* __restrict c = p.c + size_t(row) * p.k;
    std::fill_n(c, p.k, 0.0f);
    for (int i = p.offsets[row]; i < p.offsets[row + 1]; ++i) {
      const float a = p.values[i];
      const float* __restrict b = p.b + size_t(p.columns[i]) * p.k;
      for (int j = 0; j < p.k; ++j) c[j] += a * b[j];
    }
  }
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_axpy(p); });
  });
}
