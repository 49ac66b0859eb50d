// Small kernels over one row of floats.
#pragma once

#include "simd.h"

namespace heedful {
namespace {

void normalize(const float* x, int n, const float* weight, const float* bias, float epsilon,
               float* out) {
  Floats total{}, squares{};
  if (bias) for_vectors(n, [&](int i, auto count) { total += load(x + i, count); });
  const float mean = sum(total) / float(n);
  for_vectors(n, [&](int i, auto count) {
    const Floats centred = load(x + i, count, mean) - mean;
    squares = fma(centred, centred, squares);
  });
  const float scale = 1 / __builtin_sqrtf(sum(squares) / float(n) + epsilon);
  for_vectors(n, [&](int i, auto count) {
    const Floats y = (load(x + i, count) - mean) * scale * load(weight + i, count);
    store(bias ? y + load(bias + i, count) : y, out + i, count);
  });
}

// `T` is Half or float.
template <typename T>
void store_row(const float* x, int n, std::byte* out) {
  T* values = reinterpret_cast<T*>(out);
  for_vectors(n, [&](int i, auto count) { store(load(x + i, count), values + i, count); });
}

template <typename T>
void load_row(const std::byte* x, int n, float* out) {
  const T* values = reinterpret_cast<const T*>(x);
  for_vectors(n, [&](int i, auto count) { store(load(values + i, count), out + i, count); });
}

template <typename T>
float dot(const float* x, const std::byte* y, int n) {
  const T* values = reinterpret_cast<const T*>(y);
  Floats total{};
  for_vectors(n, [&](int i, auto count) {
    total = fma(load(x + i, count), load(values + i, count), total);
  });
  return sum(total);
}

Summary summarize(const float* x, int n) {
  Floats most = splat(-INFINITY), total{};
  for_vectors(n, [&](int i, auto count) { most = max(most, load(x + i, count, -INFINITY)); });
  const float peak = largest(most), shift = peak > -INFINITY ? peak : 0;
  for_vectors(
      n, [&](int i, auto count) { total += exp_negative(load(x + i, count, -INFINITY) - shift); });
  return {peak, peak + __builtin_logf(sum(total))};
}

// Deals the values into groups. Each group's highest is a value of its own, so the kth highest of
// those is reached by at least k values, and seldom by many more.
float bound_top(const float* x, int n, int k) {
  constexpr int kGroups = 64, kVectors = kGroups / kLanes;
  Floats highest[kVectors], bound = splat(-INFINITY);
  for (Floats& part : highest) part = bound;
  for (int i = 0; i + kGroups <= n; i += kGroups) {
    HEEDFUL_UNROLL
    for (int v = 0; v < kVectors; ++v) highest[v] = max(highest[v], load(x + i + v * kLanes));
  }
  for (const Floats& part : highest) {
    Ints reached = {};
    for (const Floats& others : highest) {
      for (int lane = 0; lane < kLanes; ++lane) reached -= others[lane] >= part;
    }
    bound = max(bound, reached >= k ? part : bound);
  }
  return largest(bound);
}

int list_reaching(const float* x, int begin, int end, float bound, int32_t* out) {
  int count = 0;
  for (int first = begin; first < end; first += kLanes) {
    const int stop = first + kLanes < end ? first + kLanes : end;
    if (stop - first == kLanes && !any(load(x + first) >= bound)) continue;
    for (int i = first; i < stop; ++i) out[count] = i, count += x[i] >= bound;
  }
  return count;
}

}  // namespace
}  // namespace heedful
