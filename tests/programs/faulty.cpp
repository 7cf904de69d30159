// y = 2x through the harness, with the fault that the cell's `fault` names. Builds for the host and the GPU.
#include <unistd.h>

#include <kernelsweep.hpp>

enum Fault { kNone, kWrong, kNan, kPartial, kChangesInput, kOverruns, kCrash };

#ifdef __CUDACC__
__global__
#endif
void twice(float* x, float* y, int n, Fault fault) {
  for (int i = 0; i < n - (fault == kPartial); ++i) y[i] = 2 * x[i];
  if (fault == kWrong) y[n / 2] *= 1.001f;
  if (fault == kNan) y[3] = NAN;
  if (fault == kChangesInput) x[0] += 1;
  if (fault == kOverruns) y[n] = 0;
  if (fault == kCrash) *reinterpret_cast<volatile float*>(size_t(n)) = 0;
}

void launch(const float* x, float* y, int n, Fault fault) {
#ifdef __CUDACC__
  static cudaStream_t side_stream = nullptr;
  if (!side_stream) cudaStreamCreateWithFlags(&side_stream, cudaStreamNonBlocking);
  twice<<<1, 1, 0, side_stream>>>(const_cast<float*>(x), y, n, fault);
#else
  twice(const_cast<float*>(x), y, n, fault);
#endif
}

int main(int argc, char** argv) {
  return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
    const std::string name = cell.text("fault");
    std::map<std::string, Fault> faults = {{"wrong", kWrong},       {"nan", kNan},     {"partial", kPartial},
                                           {"overruns", kOverruns}, {"crash", kCrash}, {"input", kChangesInput}};
    if (name == "unsupported") cell.unsupported("odd \"sizes\" only");
    if (name == "hang") pause();
    if (name == "silent") exit(0);
    if (name == "too_exact") cell.output<int64_t>(1, [](kernelsweep::Expected& want) { want.add(0, 0x1p62); });

    const int n = 1024;
    auto& x = cell.random_input<float>(n);
    auto& y = cell.output<float>(n, [&](kernelsweep::Expected& want) {
      for (int i = 0; i < n; ++i) want.add(i, 2.0 * x.host[i]);
    });
    auto& first_x = cell.input(x.host);
    cell.measure([&] { launch(name == "remembers" ? first_x.data() : x.data(), y.data(), n, faults[name]); });
  });
}
