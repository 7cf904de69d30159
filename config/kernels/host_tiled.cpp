// Keeps a tile of a row of C in registers, so that C is stored once and not once for each entry of A.
#include "spmm.hpp"

constexpr int kTile = 32;

static void spmm_tiled(const Spmm& p) {
  for (int row = 0; row < p.rows; ++row)
    for (int first = 0; first < p.k; first += kTile) {
      float tile[kTile] = {};
      for (int i = p.offsets[row]; i < p.offsets[row + 1]; ++i) {
        const float* b = p.b + size_t(p.columns[i]) * p.k + first;
        for (int j = 0; j < kTile; ++j) tile[j] += p.values[i] * b[j];
      }
      std::copy_n(tile, kTile, p.c + size_t(row) * p.k + first);
    }
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    if (cell.integer("k") % kTile) cell.unsupported("k must be a multiple of 32");
    const Spmm p = set_up_spmm(cell);
    cell.measure([&] { spmm_tiled(p); });
  });
}
