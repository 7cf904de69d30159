// The calls of one cell: each gets new inputs and poisoned outputs, and some are compared with the reference.
#pragma once

#include <chrono>
#include <memory>

#include "buffers.hpp"
#include "l2_flush.hpp"
#include "protocol.hpp"

namespace kernelsweep::harness_internal {

// All that a set-up has declared.
struct Buffers {
  std::vector<std::unique_ptr<AnyInput>> inputs;
  std::vector<std::unique_ptr<AnyOutput>> outputs;
  // A generator may read other inputs' copies on the host.
  bool has_generator = false;
};

struct Settings {
  long warm_ups, calls;
  // Timed calls to compare with the reference: the last, and others at random.
  long checked_calls;
  bool needs_last_check;
  bool warm_cache;
  // Decides the inputs, and which calls are compared.
  uint64_t seed;
};

class Measurement {
 public:
  Measurement(const Request& request, const Settings& settings, Buffers& buffers, const std::function<void()>& launch)
      : request_(request), settings_(settings), buffers_(buffers), launch_(launch), random_(settings.seed) {}

  Report run() {
    if (std::string fault = request_.stage == "check" ? check() : measure(); !fault.empty()) return {"wrong", fault};
    const auto& inputs = buffers_.inputs;
    report_.fixed_inputs = std::none_of(inputs.begin(), inputs.end(), [](auto& input) { return input->has_varied; });
    return report_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  // After this long, only the last call is still compared, so that a slow reference stays within the time limit.
  static constexpr std::chrono::seconds kTimeToCompare{60};
  // Beyond this, comparing would be most of a small cell's cost, and the last call is compared only where needed.
  static constexpr std::chrono::milliseconds kSlowComparison{2};
  static constexpr int kDrawsForTheUsualSize = 4;

  // Kept from cell to cell, since touching new pages costs a quarter of a comparison.
  struct Storage {
    std::vector<Buffer::Snapshot> outputs;
    Buffer::Snapshot other;
    std::vector<Expected> wants;
  };

  static Storage& storage() {
    static thread_local Storage kept;
    return kept;
  }

  // The second launch, on other inputs, exposes a kernel that remembers its first result.
  std::string check() {
    if (buffers_.outputs.empty()) throw std::runtime_error("nothing to check: the set-up declares no output()");
    for (bool is_second : {false, true}) {
      if (is_second)
        for (auto& input : buffers_.inputs) input->redraw_for_the_check(random_());
      poison_outputs(is_second);
      launch_and_wait();
      if (std::string fault = find_fault(); !fault.empty())
        return fault + (is_second ? " (second launch, on new inputs)" : "");
    }
    return "";
  }

  std::string measure() {
    const bool is_timing = request_.stage == "timing", is_traced = is_timing && backend::has_tracer();
    report_.calls = settings_.calls;
    report_.cache = settings_.warm_cache ? "warm" : "cold";
    report_.checked_calls = 0;
    // The tracer slows every launch on the host, so latency needs calls of its own. Its wider margin needs fewer.
    const long untraced_calls = is_traced ? (settings_.calls + 1) / 2 : 0;
    choose_calls_to_compare(untraced_calls, settings_.calls);
    warm_up();
    if (is_traced) {
      backend::pause_tracer(true);
      settle();
      const std::string fault = timed_calls(untraced_calls, &report_.latency_ns, false);
      backend::pause_tracer(false);
      if (!fault.empty()) return fault;
      settle();
    }
    const bool has_latency = is_timing && !is_traced;
    const std::string fault = timed_calls(settings_.calls, has_latency ? &report_.latency_ns : nullptr, true);
    if (!backend::kOnGpu) report_.time_ns = report_.latency_ns;
    return fault;
  }

  // Each pick is as likely to be among the untraced calls as among the others, whichever a kernel cheats in.
  void choose_calls_to_compare(long untraced, long others) {
    const long calls = std::max(untraced + others, 0L);
    is_compared_.assign(calls, false);
    if (buffers_.outputs.empty() || settings_.checked_calls < 1 || !calls) return;
    is_compared_.back() = true;
    for (long left = std::min(calls, settings_.checked_calls) - 1; left > 0;) {
      const long call = untraced && random_() & 1 ? random_() % untraced : untraced + random_() % others;
      left -= !is_compared_[call];
      is_compared_[call] = true;
    }
  }

  void warm_up() {
    long left = settings_.warm_ups;
    if (backend::kOnGpu && !buffers_.has_generator && left >= 2) {
      updates_host_ = launch_reads_host();
      left -= 2;
    }
    for (; left > 0; --left) untimed_call();
  }

  // Drawing on the host for every call would take longer than most kernels, so only a launch that reads an input's
  // `host` gets that. It shows by giving another result once `host` has caught up.
  bool launch_reads_host() {
    updates_host_ = false;
    redraw_inputs();
    poison_outputs(false);
    launch_and_wait();
    const std::vector<Buffer::Snapshot>& first = snapshots_of_outputs();
    for (auto& input : buffers_.inputs) input->update_host();
    poison_outputs(false);
    launch_and_wait();
    for (size_t i = 0; i < buffers_.outputs.size(); ++i)
      if (!buffers_.outputs[i]->agree(first[i], snapshot_of(*buffers_.outputs[i]))) return true;
    return false;
  }

  std::string timed_calls(long calls, std::vector<long long>* latency_ns, bool in_range) {
    for (long call = 0; call < calls; ++call) {
      prepare();
      if (!settings_.warm_cache) backend::flush_l2();
      const auto elapsed = in_range ? call_in_range() : timed_call();
      if (latency_ns) latency_ns->push_back(std::chrono::nanoseconds(elapsed).count());

      const bool is_last = ++calls_made_ == is_compared_.size();
      const bool has_time = is_last ? settings_.needs_last_check || comparing_ <= kSlowComparison
                                    : comparing_ <= kTimeToCompare;
      if (!is_compared_[calls_made_ - 1] || !has_time) continue;
      const auto start = Clock::now();
      if (std::string fault = find_fault(); !fault.empty())
        return fault + " (timed call " + std::to_string(calls_made_) + " of " + std::to_string(is_compared_.size()) +
               ", harness_seed: " + std::to_string(settings_.seed) + ")";
      comparing_ += Clock::now() - start;
      ++report_.checked_calls;
      if (!is_last) settle();
    }
    return "";
  }

  Clock::duration call_in_range() {
    {
      backend::Range range(request_.id);
      // A profile or trace should hold the launch alone, without our wait.
      if (request_.stage == "timing") return timed_call();
      launch_();
    }
    backend::synchronize();
    return {};
  }

  Clock::duration timed_call() {
    const auto start = Clock::now();
    launch_and_wait();
    return Clock::now() - start;
  }

  // Warms up again what a comparison or a switch of the tracer has left cold.
  void settle() {
    if (settings_.warm_ups > 0) untimed_call();
  }

  void untimed_call() {
    prepare();
    launch_and_wait();
  }

  void prepare() {
    redraw_inputs();
    poison_outputs(random_() & 1);
  }

  void redraw_inputs() {
    for (auto& input : buffers_.inputs) {
      input->redraw(random_());
      if (updates_host_) input->update_host();
    }
  }

  void poison_outputs(bool as_huge) {
    for (auto& output : buffers_.outputs) output->poison(as_huge);
    backend::synchronize();
  }

  void launch_and_wait() {
    launch_();
    backend::synchronize();
  }

  const std::vector<Buffer::Snapshot>& snapshots_of_outputs() const {
    std::vector<Buffer::Snapshot>& all = storage().outputs;
    all.resize(buffers_.outputs.size());
    for (size_t i = 0; i < all.size(); ++i) buffers_.outputs[i]->take(all[i]);
    return all;
  }

  // Valid until the next one is taken.
  static const Buffer::Snapshot& snapshot_of(const Buffer& buffer) {
    buffer.take(storage().other);
    return storage().other;
  }

  // What the last launch did wrong, or nothing. Only now does the reference run, so the launch cannot foresee it.
  std::string find_fault() {
    const std::vector<Buffer::Snapshot>& results = snapshots_of_outputs();
    for (auto& input : buffers_.inputs) {
      const Buffer::Snapshot& all = snapshot_of(*input);
      input->update_host();
      if (!input->has_intact_guards(all)) return "wrote outside a buffer";
      if (!input->is_unchanged(all)) return "changed an input";
    }
    std::vector<Expected>& wants = storage().wants;
    wants.resize(results.size(), Expected(0));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!buffers_.outputs[i]->has_intact_guards(results[i])) return "wrote outside a buffer";
      buffers_.outputs[i]->run_reference(wants[i]);
    }
    const std::string fault = first_mismatch(results, wants);
    if (fault.empty() || request_.stage == "check") return fault;
    allow_for_cancellation(wants);
    return first_mismatch(results, wants);
  }

  std::string first_mismatch(const std::vector<Buffer::Snapshot>& results, const std::vector<Expected>& wants) const {
    for (size_t i = 0; i < results.size(); ++i)
      if (std::string fault = buffers_.outputs[i]->mismatch(results[i], wants[i]); !fault.empty()) return fault;
    return "";
  }

  // Among so many inputs, some make a value cancel to almost 0. Its error follows the size that it has for others.
  void allow_for_cancellation(std::vector<Expected>& wants) {
    Expected other(0);
    for (int round = 0; round < kDrawsForTheUsualSize; ++round) {
      redraw_inputs();
      for (auto& input : buffers_.inputs) input->update_host();
      for (size_t i = 0; i < wants.size(); ++i) {
        buffers_.outputs[i]->run_reference(other);
        for (size_t at = 0; at < other.values.size(); ++at)
          if (is_finite(other.values[at]))
            wants[i].magnitudes[at] = std::max(wants[i].magnitudes[at], std::abs(other.values[at]));
      }
    }
  }

  const Request& request_;
  const Settings settings_;
  Buffers& buffers_;
  const std::function<void()>& launch_;
  draw::Sequence random_;
  Report report_{"ok"};
  std::vector<bool> is_compared_;
  size_t calls_made_ = 0;
  Clock::duration comparing_{};
  bool updates_host_ = true;
};

}  // namespace kernelsweep::harness_internal
