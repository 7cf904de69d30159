// Each element of C as one dot product, which walks down a column of B.
#include "spmm.hpp"

static void spmm_dot(const Spmm& p) {
  for (int row = 0; row < p.rows; ++row)
    for (int j = 0; j < p.k; ++j) {
      float sum = 0;
      for (int i = p.offsets[row]; i < p.offsets[row + 1]; ++i) sum += p.values[i] * p.b[size_t(p.columns[i]) * p.k + j];
      p.c[size_t(row) * p.k + j] = sum;
    }
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_dot(p); });
  });
}
