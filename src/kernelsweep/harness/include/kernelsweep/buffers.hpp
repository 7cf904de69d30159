// A kernel's input and output buffers, which detect out-of-bounds writes, changed inputs and unwritten outputs.
#pragma once

#include <algorithm>

#include "backend.hpp"
#include "output_check.hpp"
#include "random.hpp"

namespace kernelsweep {

// Memory where the kernel runs, between two guard bands that show a write just past either end.
class Buffer {
 public:
  explicit Buffer(size_t bytes) : bytes_(bytes), memory_(static_cast<char*>(backend::allocate(bytes + 2 * kGuard))) {
    backend::fill(memory_, kPoison[0], bytes + 2 * kGuard);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() { backend::release(memory_); }

  // A copy of the memory, with its guard bands.
  using Snapshot = std::vector<char>;

  void take(Snapshot& all) const {
    // The end first: a thread that outlives its call could keep ahead of a copy from the start.
    char end[2 * kGuard];
    backend::copy(end, memory_ + bytes_, sizeof end);
    all.resize(bytes_ + sizeof end);
    backend::copy(all.data(), memory_, bytes_);
    memcpy(all.data() + bytes_, end, sizeof end);
  }

  bool has_intact_guards(const Snapshot& all) const {
    for (size_t i = 0; i < kGuard; ++i)
      if (all[i] != kPoison[0] || all[kGuard + bytes_ + i] != kPoison[0]) return false;
    return true;
  }

 protected:
  static constexpr size_t kGuard = 256;
  // NaN as a float, then a huge number. Two, because either could be the right answer in an integer type.
  static constexpr char kPoison[2] = {'\xff', '\x7f'};

  char* start() const { return memory_ + kGuard; }

  const size_t bytes_;

 private:
  char* memory_;
};

// An input of any type.
class AnyInput : public Buffer {
 public:
  using Buffer::Buffer;

  // Gives it new values, if it is of a kind that has any. Its copy on the host may lag until update_host().
  virtual void redraw(uint64_t /* seed */) {}
  virtual void update_host() {}
  // The values of the check's second launch.
  virtual void redraw_for_the_check(uint64_t seed) { redraw(seed); }
  virtual bool is_unchanged(const Snapshot& all) const = 0;

  bool has_varied = false;
};

template <class T>
class Input : public AnyInput {
 public:
  explicit Input(std::vector<T> values) : AnyInput(values.size() * sizeof(T)), host(std::move(values)) { upload(); }

  const T* data() const { return reinterpret_cast<const T*>(start()); }
  bool is_unchanged(const Snapshot& all) const override { return equals(all.data() + kGuard); }

  std::vector<T> host;

 protected:
  void upload() { backend::copy(start(), host.data(), bytes_); }
  bool equals(const void* content) const { return !bytes_ || !memcmp(content, host.data(), bytes_); }
};

// Random, since zeros draw less power and run faster.
template <class T>
class RandomInput : public Input<T> {
  static_assert(!std::is_integral_v<T>, "random_input draws from [-1, 1): give integers to input()");

 public:
  RandomInput(size_t count, uint64_t seed) : Input<T>(std::vector<T>(count)), state_(seed << 40) {
    RandomInput::redraw_for_the_check(0);
    this->has_varied = count > 0;
  }

  // These values must not change between releases, or a kernel near its tolerance could stop passing.
  void redraw_for_the_check(uint64_t) override {
    for (T& value : this->host) {
      state_ = state_ * 6364136223846793005u + 1442695040888963407u;
      value = static_cast<T>(static_cast<float>(state_ >> 40) / (1 << 23) - 1);
    }
    this->upload();
  }

  void redraw(uint64_t seed) override {
    seed_ = seed;
    host_lags_ = true;
    if (harness_internal::draw::on_gpu(reinterpret_cast<T*>(this->start()), this->host.size(), seed)) return;
    update_host();
    this->upload();
  }

  void update_host() override {
    if (host_lags_) harness_internal::draw::on_host(this->host, seed_);
    host_lags_ = false;
  }

 private:
  uint64_t state_, seed_ = 0;
  bool host_lags_ = false;
};

// An input whose values a function of the user's makes from a seed.
template <class T>
class GeneratedInput : public Input<T> {
 public:
  using Generator = std::function<std::vector<T>(uint64_t)>;

  GeneratedInput(Generator generate, uint64_t seed) : Input<T>(generate(seed)), generate_(generate) {}

  void redraw(uint64_t seed) override {
    // 31 bits suit any generator.
    const std::vector<T> values = generate_(seed >> 33);
    if (values.size() != this->host.size())
      throw std::runtime_error("the function of input() must return as many values for every seed");
    this->has_varied = this->has_varied || !this->equals(values.data());
    // In place, since the set-up may have kept a pointer.
    std::copy(values.begin(), values.end(), this->host.begin());
    this->upload();
  }

 private:
  Generator generate_;
};

// An output of any type.
class AnyOutput : public Buffer {
 public:
  using Buffer::Buffer;

  void poison(bool as_huge) { backend::fill(start(), poison_ = kPoison[as_huge], bytes_); }

  virtual void run_reference(Expected& want) const = 0;
  // How the values differ from the reference's, or nothing.
  virtual std::string mismatch(const Snapshot& all, const Expected& want) const = 0;
  // Whether two launches gave the same, apart from rounding.
  virtual bool agree(const Snapshot& one, const Snapshot& other) const = 0;

 protected:
  char poison_ = kPoison[0];
};

template <class T>
class Output : public AnyOutput {
 public:
  Output(size_t count, Reference reference, double tolerance)
      : AnyOutput(count * sizeof(T)), count_(count), reference_(std::move(reference)), tolerance_(tolerance) {}

  T* data() const { return reinterpret_cast<T*>(start()); }

  void run_reference(Expected& want) const override {
    want.values.assign(count_, 0);
    want.magnitudes.assign(count_, 0);
    reference_(want);
  }

  std::string mismatch(const Snapshot& all, const Expected& want) const override {
    return harness_internal::mismatch<T>(all.data() + kGuard, count_, want, tolerance_, poison_);
  }

  bool agree(const Snapshot& one, const Snapshot& other) const override {
    return one == other || harness_internal::agree<T>(one.data() + kGuard, other.data() + kGuard, count_, tolerance_);
  }

 private:
  size_t count_;
  Reference reference_;
  double tolerance_;
};

}  // namespace kernelsweep
