#include <kernelsweep.hpp>

#include "chain.cuh"

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const int steps = with_extra_work(cell.integer("steps"));
    auto& x = cell.random_input<float>(kCount);
    auto& y = cell.output<float>(kCount, [&](kernelsweep::Expected& want) {
      for (int i = 0; i < kCount; ++i) want.add(i, 2.0 * x.host[i]);
    });
    cell.measure([&] { chain<<<kBlocks, kThreads>>>(x.data(), y.data(), steps); });
  });
}
