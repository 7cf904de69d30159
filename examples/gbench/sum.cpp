// An ordinary Google Benchmark program. It knows nothing of kernelsweep.
#include <benchmark/benchmark.h>

#include <numeric>
#include <vector>

static void sum(benchmark::State& state) {
  std::vector<float> values(state.range(0), 1);
  float total = 0;
  for (auto _ : state) {
    benchmark::DoNotOptimize(values.data());
    total = std::accumulate(values.begin(), values.end(), 0.0f);
    benchmark::DoNotOptimize(values.data() + static_cast<int>(total));
  }
  if (total != values.size()) state.SkipWithError("the sum is wrong");
}
BENCHMARK(sum)->Arg(1024)->Arg(16384);

BENCHMARK_MAIN();
