// Compares a kernel's output with its reference, within a tolerance.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace kernelsweep {

// The reference result, in double precision. It starts at zero.
struct Expected {
  explicit Expected(size_t count) : values(count), magnitudes(count) {}

  // Add a sum term by term: rounding error grows with the terms' size, even where they cancel.
  void add(size_t index, double term) {
    values.at(index) += term;
    magnitudes[index] += std::abs(term);
  }

  // Adds `factor` times each of `count` terms to the values from `first` on. With one bounds check for all, the
  // compiler can vectorise it.
  template <class T>
  void add_row(size_t first, double factor, const T* terms, size_t count) {
    if (first > values.size() || count > values.size() - first)
      throw std::out_of_range("the reference adds a row that ends outside its output");
    double* __restrict sums = values.data() + first;
    double* __restrict sizes = magnitudes.data() + first;
    for (size_t i = 0; i < count; ++i) {
      const double term = factor * static_cast<double>(terms[i]);
      sums[i] += term;
      sizes[i] += std::abs(term);
    }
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

namespace harness_internal {

template <class T>
double element(const char* output, size_t index) {
  T value;
  memcpy(static_cast<void*>(&value), output + index * sizeof(T), sizeof(T));
  return static_cast<double>(value);
}

// How an output differs from the reference, or nothing. `poison` is the byte that filled it before the launch.
template <class T>
std::string mismatch(const char* output, size_t count, const Expected& want, double tolerance, char poison) {
  size_t bad = 0, first = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!is_finite(want.values[i])) throw std::runtime_error("the reference gives NaN or infinity");
    if (std::is_integral_v<T> && std::abs(want.values[i]) >= 0x1p53)
      throw std::runtime_error("the reference is a double, and cannot check integers of 2^53 or more");
    const double got = element<T>(output, i);
    const double allowed = tolerance * std::max(want.magnitudes[i], std::abs(want.values[i]));
    if ((!is_finite(got) || std::abs(got - want.values[i]) > allowed) && !bad++) first = i;
  }
  if (!bad) return "";
  const char* bytes = output + first * sizeof(T);
  std::ostringstream fault;
  fault.precision(9);
  fault << bad << " of " << count << " output values are wrong: [" << first << "] ";
  if (std::all_of(bytes, bytes + sizeof(T), [&](char byte) { return byte == poison; }))
    fault << "was never written";
  else
    fault << "is " << element<T>(output, first);
  fault << ", expected " << want.values[first];
  return fault.str();
}

// Whether two launches gave the same output, apart from rounding.
template <class T>
bool agree(const char* one, const char* other, size_t count, double tolerance) {
  double largest = 0, furthest = 0;
  for (size_t i = 0; i < count; ++i) {
    const double distance = std::abs(element<T>(one, i) - element<T>(other, i));
    if (!is_finite(distance)) return false;
    largest = std::max(largest, std::abs(element<T>(one, i)));
    furthest = std::max(furthest, distance);
  }
  return furthest <= tolerance * largest;
}

}  // namespace harness_internal
}  // namespace kernelsweep
