// Two kernels whose time grows in step with their work: one bound by arithmetic, and one by memory.
// EXTRA_WORK=0.01 in the environment plants a slowdown of 1%.
#include <kernelsweep.hpp>

constexpr int kThreads = 256;
// Work for about one microsecond on an H100.
constexpr double kStepsPerMicrosecond = 470, kVectorsPerMicrosecond = 90000;

// Each step waits for the one before it.
__global__ void chain(const float* x, float* y, int steps) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  const float addend = x[i];
  float value = 0;
#pragma unroll 16
  for (int step = 0; step < steps; ++step) value = fmaf(value, 0.5f, addend);
  y[i] = value;
}

__global__ void stream(const float4* x, float4* y, size_t count) {
  const size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i < count) y[i] = x[i];
}

static void measure_chain(kernelsweep::Cell& cell, int steps) {
  constexpr int kBlocks = 128, kCount = kBlocks * kThreads;
  auto& x = cell.random_input<float>(kCount);
  auto& y = cell.output<float>(kCount, [&](kernelsweep::Expected& want) {
    for (int i = 0; i < kCount; ++i) want.add(i, 2.0 * x.host[i]);
  });
  cell.measure([&] { chain<<<kBlocks, kThreads>>>(x.data(), y.data(), steps); });
}

static void measure_stream(kernelsweep::Cell& cell, size_t count) {
  auto& x = cell.random_input<float>(4 * count);
  auto& y = cell.output<float>(4 * count, [&](kernelsweep::Expected& want) {
    for (size_t i = 0; i < 4 * count; ++i) want.add(i, x.host[i]);
  });
  cell.measure([&] {
    stream<<<(count + kThreads - 1) / kThreads, kThreads>>>(
        reinterpret_cast<const float4*>(x.data()), reinterpret_cast<float4*>(y.data()), count);
  });
}

int main(int argc, char** argv) {
  const char* extra = getenv("EXTRA_WORK");
  const double factor = 1 + (extra ? atof(extra) : 0);
  return kernelsweep::run(argc, argv, [&](kernelsweep::Cell& cell) {
    const double microseconds = cell.number("us") * factor;
    if (cell.text("bound") == "memory") return measure_stream(cell, std::lround(microseconds * kVectorsPerMicrosecond));
    measure_chain(cell, std::lround(microseconds * kStepsPerMicrosecond));
  });
}
