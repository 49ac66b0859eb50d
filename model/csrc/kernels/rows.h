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

void to_halves(const float* x, int n, Half* out) {
  for_vectors(n, [&](int i, auto count) {
    Half halves[kLanes];
    narrow(load(x + i, count), halves);
    std::memcpy(out + i, halves, count * sizeof(Half));
  });
}

void to_floats(const Half* x, int n, float* out) {
  for_vectors(n, [&](int i, auto count) { store(load(x + i, count), out + i, count); });
}

float dot(const float* x, const Half* y, int n) {
  Floats total{};
  for_vectors(
      n, [&](int i, auto count) { total = fma(load(x + i, count), load(y + i, count), total); });
  return sum(total);
}

float log_softmax(float* x, int n) {
  Floats most = splat(-INFINITY), total{};
  for_vectors(n, [&](int i, auto count) { most = max(most, load(x + i, count, -INFINITY)); });
  const float shift = largest(most);
  for_vectors(
      n, [&](int i, auto count) { total += exp_negative(load(x + i, count, -INFINITY) - shift); });
  const float log_sum_exp = shift + __builtin_logf(sum(total));
  for_vectors(n, [&](int i, auto count) { store(load(x + i, count) - log_sum_exp, x + i, count); });
  return log_sum_exp;
}

int find_above(const float* x, int begin, int n, float threshold) {
  int i = begin;
  while (i + kLanes <= n && !any(load(x + i) > threshold)) i += kLanes;
  while (i < n && !(x[i] > threshold)) ++i;
  return i;
}

}  // namespace
}  // namespace heedful
