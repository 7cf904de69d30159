// The harness for CUDA and host kernels. Needs C++17. Compiled by nvcc, it runs the kernel on the GPU.
//
//   int main(int argc, char** argv) {
//     return kernelsweep::run(argc, argv, [](kernelsweep::Cell& cell) {
//       const int n = cell.integer("n");
//       auto& x = cell.random_input<float>(n);
//       auto& y = cell.output<float>(n, [&](kernelsweep::Expected& want) {
//         for (int i = 0; i < n; ++i) want.add(i, 2.0 * x.host[i]);
//       });
//       cell.measure([&] { twice<<<(n + 255) / 256, 256>>>(x.data(), y.data(), n); });
//     });
//   }
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "kernelsweep/buffers.hpp"
#include "kernelsweep/matrix.hpp"
#include "kernelsweep/protocol.hpp"

namespace kernelsweep {

class Cell {
 public:
  explicit Cell(Request request) : request_(std::move(request)) {}

  // The cell's free axes, variables and dataset attributes.
  bool has(const std::string& name) const { return request_.params.count(name); }
  const std::string& text(const std::string& name) const {
    if (!has(name)) throw std::runtime_error("the cell has no axis, variable or attribute '" + name + "'");
    return request_.params.at(name);
  }
  double number(const std::string& name) const { return parse<double>(name, "a number"); }
  long integer(const std::string& name) const {
    // 1e6 in the config arrives as 1000000.0.
    const double value = number(name);
    return std::abs(value) < 0x1p53 && value == std::floor(value) ? long(value) : parse<long>(name, "a whole number");
  }

  const std::string& path() const {
    if (request_.path.empty()) throw std::runtime_error("the cell has no dataset file");
    return request_.path;
  }
  Matrix matrix() const { return load_matrix(path()); }

  // An input with fixed content.
  template <class T>
  Input<T>& input(std::vector<T> values) {
    return keep(new Input<T>(std::move(values)));
  }

  // An input of seeded values in [-1, 1). The check draws it again between launches, so set-up must not
  // derive anything from it.
  template <class T>
  Input<T>& random_input(size_t count) {
    return keep(new RandomInput<T>(count, buffers_.size()));
  }

  // An output that every launch must write in full. The reference runs in the check only.
  template <class T>
  Output<T>& output(size_t count, Reference reference, double tolerance = default_tolerance<T>()) {
    has_output_ = true;
    return keep(new Output<T>(count, std::move(reference), tolerance));
  }

  [[noreturn]] void unsupported(const std::string& reason) const { throw Unsupported{reason}; }

  // Checks or measures the launch, whichever the stage asks for.
  void measure(const std::function<void()>& launch) {
    if (report_) throw std::runtime_error("measure() may be called only once for a cell");
    report_ = request_.stage == "check" ? check(launch) : repeat(launch);
  }

  const Report& report() const {
    if (!report_) throw std::runtime_error("the set-up returned without calling measure()");
    return *report_;
  }

 private:
  template <class T>
  T parse(const std::string& name, const char* kind) const {
    std::istringstream written(text(name));
    T value;
    if (!(written >> value) || !written.eof())
      throw std::runtime_error("'" + name + "' is '" + text(name) + "', which is not " + kind);
    return value;
  }

  template <class B>
  B& keep(B* buffer) {
    buffers_.emplace_back(buffer);
    return *buffer;
  }

  // The second round, on other inputs, exposes a kernel that remembers its first result.
  Report check(const std::function<void()>& launch) {
    if (!has_output_) throw std::runtime_error("nothing to check: the set-up declares no output()");
    for (int round = 0; round < 2; ++round) {
      for (auto& buffer : buffers_) buffer->prepare(round);
      backend::synchronize();
      launch();
      backend::synchronize();
      for (auto& buffer : buffers_)
        if (std::string fault = buffer->fault(); !fault.empty())
          return {"wrong", fault + (round ? " (second launch, on new inputs)" : "")};
    }
    return {"ok"};
  }

  Report repeat(const std::function<void()>& launch) {
    using Clock = std::chrono::steady_clock;
    // ncu replays each launch itself, so one call is enough.
    const long calls = request_.stage == "profile" ? 1 : setting("harness_calls", 20);
    const bool warm = has("harness_warm_cache") && text("harness_warm_cache") == "true";
    Report report{"ok"};
    report.calls = calls;
    report.cache = warm ? "warm" : "cold";
    backend::synchronize();
    for (long warm_up = setting("harness_warm_ups", 3); warm_up > 0; --warm_up) launch();
    for (long call = 0; call < calls; ++call) {
      backend::synchronize();
      if (!warm) backend::flush_l2();
      backend::Range range(request_.id);
      const auto start = Clock::now();
      launch();
      const auto elapsed = std::chrono::duration_cast<std::chrono::nanoseconds>(Clock::now() - start);
      // On a GPU this is only the time to enqueue. CUPTI times the work.
      if (!backend::kOnGpu) report.time_ns.push_back(elapsed.count());
    }
    backend::synchronize();
    return report;
  }

  long setting(const std::string& name, long fallback) const { return has(name) ? integer(name) : fallback; }

  Request request_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::optional<Report> report_;
  bool has_output_ = false;
};

// Runs `set_up` for each cell of the file that the last argument names. An error ends the process, since
// CUDA may be unusable after one. kernelsweep then blames that cell and starts the others again.
inline int run(int argc, char** argv, const std::function<void(Cell&)>& set_up) {
  try {
    if (argc < 2) throw std::runtime_error("no cells file. Set batch: true and run: \"{out} {cells}\"");
    for (const Request& request : read_requests(argv[argc - 1])) {
      try {
        Cell cell(request);
        set_up(cell);
        print_report(request.id, cell.report());
      } catch (const Unsupported& unsupported) {
        print_report(request.id, {"unsupported", unsupported.reason});
      }
    }
    return 0;
  } catch (const std::exception& error) {
    fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

}  // namespace kernelsweep
