// A batch program whose cells take microseconds: it adds up n numbers, `passes` times over.
#include <chrono>
#include <kernelsweep/protocol.hpp>

int main(int, char** argv) {
  for (const auto& cell : kernelsweep::read_requests(argv[1])) {
    const long n = std::stol(cell.params.at("n")), k = std::stol(cell.params.at("k"));
    const long passes = std::stol(cell.params.at("passes"));
    kernelsweep::Report report{"ok"};
    for (int call = 0; call < 5; ++call) {
      volatile long sum = 0;
      const auto start = std::chrono::steady_clock::now();
      for (long pass = 0; pass < passes; ++pass)
        for (long i = 0; i < n; ++i) sum = sum + k;
      report.time_ns.push_back(std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
      if (sum != passes * n * k) report.status = "wrong";
    }
    kernelsweep::print_report(cell.id, report);
  }
}
