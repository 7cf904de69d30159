// The same kernel under nvbench, with every setting at its default.
#include <nvbench/nvbench.cuh>
#include <vector>

#include "chain.cuh"

static void measure_chain(nvbench::state& state) {
  const int steps = with_extra_work(state.get_int64("steps"));
  std::vector<float> values(kCount);
  for (float& value : values) value = 2.0f * rand() / RAND_MAX - 1;
  float* x = nullptr;
  NVBENCH_CUDA_CALL(cudaMalloc(&x, 2 * kCount * sizeof(float)));
  NVBENCH_CUDA_CALL(cudaMemcpy(x, values.data(), kCount * sizeof(float), cudaMemcpyHostToDevice));
  state.exec([&](nvbench::launch& launch) { chain<<<kBlocks, kThreads, 0, launch.get_stream()>>>(x, x + kCount, steps); });
  NVBENCH_CUDA_CALL(cudaFree(x));
}

NVBENCH_BENCH(measure_chain).add_int64_axis("steps", {1000});
NVBENCH_MAIN
