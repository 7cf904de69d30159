// A kernel's inputs and outputs, and the strict check on each.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <sstream>

#include "backend.hpp"

namespace kernelsweep {

// The reference result, in double precision. It starts at zero.
struct Expected {
  explicit Expected(size_t count) : values(count), magnitudes(count) {}

  // Add a sum term by term: rounding error grows with the terms' size, even where they cancel.
  void add(size_t index, double term) {
    values.at(index) += term;
    magnitudes[index] += std::abs(term);
  }

  std::vector<double> values, magnitudes;
};

using Reference = std::function<void(Expected&)>;

// Relative to the sum of the terms' magnitudes. Exact for integers, and for types without numeric_limits.
template <class T>
double default_tolerance() {
  return 64 * static_cast<double>(std::numeric_limits<T>::epsilon());
}

// By its bits, because -ffast-math lets the compiler assume that std::isfinite is true.
inline bool is_finite(double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  volatile uint64_t opaque = bits;
  return (opaque >> 52 & 0x7ff) != 0x7ff;
}

// Memory where the kernel runs, between two guard bands that show a write just past either end.
class Buffer {
 public:
  explicit Buffer(size_t bytes) : bytes_(bytes), memory_(static_cast<char*>(backend::allocate(bytes + 2 * kGuard))) {
    backend::fill(memory_, kPoison[0], bytes + 2 * kGuard);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() { backend::release(memory_); }

  virtual void prepare(int round) = 0;

  // What the launch did wrong, or nothing.
  std::string fault() const {
    std::vector<char> all(bytes_ + 2 * kGuard);
    backend::copy(all.data(), memory_, all.size());
    for (size_t i = 0; i < kGuard; ++i)
      if (all[i] != kPoison[0] || all[kGuard + bytes_ + i] != kPoison[0]) return "wrote outside a buffer";
    return fault_in(all.data() + kGuard);
  }

 protected:
  static constexpr size_t kGuard = 256;
  // NaN as a float, then a huge number. Two, because either could be the right answer in an integer type.
  static constexpr char kPoison[2] = {'\xff', '\x7f'};

  virtual std::string fault_in(const char* content) const = 0;
  char* start() const { return memory_ + kGuard; }

  const size_t bytes_;

 private:
  char* memory_;
};

template <class T>
class Input : public Buffer {
 public:
  explicit Input(std::vector<T> values) : Buffer(values.size() * sizeof(T)), host(std::move(values)) { upload(); }

  const T* data() const { return reinterpret_cast<const T*>(start()); }
  void prepare(int) override {}

  std::vector<T> host;

 protected:
  void upload() { backend::copy(start(), host.data(), bytes_); }
  std::string fault_in(const char* content) const override {
    return bytes_ && memcmp(content, host.data(), bytes_) ? "changed an input" : "";
  }
};

// Random, since zeros draw less power and run faster.
template <class T>
class RandomInput : public Input<T> {
  static_assert(!std::is_integral_v<T>, "random_input draws from [-1, 1): give integers to input()");

 public:
  RandomInput(size_t count, uint64_t seed) : Input<T>(std::vector<T>(count)), state_(seed << 40) { draw(); }

  void prepare(int round) override {
    if (round) draw();
  }

 private:
  void draw() {
    for (T& value : this->host) {
      state_ = state_ * 6364136223846793005u + 1442695040888963407u;
      value = static_cast<T>(static_cast<float>(state_ >> 40) / (1 << 23) - 1);
    }
    this->upload();
  }

  uint64_t state_;
};

template <class T>
class Output : public Buffer {
 public:
  Output(size_t count, Reference reference, double tolerance)
      : Buffer(count * sizeof(T)), reference_(std::move(reference)), tolerance_(tolerance) {}

  T* data() const { return reinterpret_cast<T*>(start()); }
  void prepare(int round) override { backend::fill(start(), poison_ = kPoison[round], bytes_); }

 private:
  std::string fault_in(const char* content) const override {
    const size_t count = bytes_ / sizeof(T);
    Expected want(count);
    reference_(want);
    size_t bad = 0, first = 0;
    for (size_t i = 0; i < count; ++i) {
      if (!is_finite(want.values[i])) throw std::runtime_error("the reference gives NaN or infinity");
      if (std::is_integral_v<T> && std::abs(want.values[i]) >= 0x1p53)
        throw std::runtime_error("the reference is a double, and cannot check integers of 2^53 or more");
      const double got = element(content, i);
      const double allowed = tolerance_ * std::max(want.magnitudes[i], std::abs(want.values[i]));
      if ((!is_finite(got) || std::abs(got - want.values[i]) > allowed) && !bad++) first = i;
    }
    if (!bad) return "";
    const char* bytes = content + first * sizeof(T);
    std::ostringstream fault;
    fault.precision(9);
    fault << bad << " of " << count << " output values are wrong: [" << first << "] ";
    if (std::all_of(bytes, bytes + sizeof(T), [&](char byte) { return byte == poison_; }))
      fault << "was never written";
    else
      fault << "is " << element(content, first);
    fault << ", expected " << want.values[first];
    return fault.str();
  }

  static double element(const char* content, size_t index) {
    T value;
    memcpy(static_cast<void*>(&value), content + index * sizeof(T), sizeof(T));
    return static_cast<double>(value);
  }

  Reference reference_;
  double tolerance_;
  char poison_ = kPoison[0];
};

}  // namespace kernelsweep
