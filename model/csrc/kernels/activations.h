// The feed-forward layers' activation functions, and the soft cap of scores and logits.
#pragma once

#include "simd.h"

namespace heedful {
namespace {

inline Floats sigmoid(Floats x) {
  const Floats e = exp_negative(-magnitude(x));
  return (x > 0 ? splat(1) : e) / (1.0f + e);
}

// The normal distribution function, through Abramowitz and Stegun's formula 7.1.26 for erf.
inline Floats normal_cdf(Floats x) {
  const Floats z = magnitude(x) * 0.70710678f;
  const Floats t = 1.0f / fma(z, splat(0.3275911f), splat(1));
  Floats series = splat(1.061405429f);
  series = fma(series, t, splat(-1.453152027f));
  series = fma(series, t, splat(1.421413741f));
  series = fma(series, t, splat(-0.284496736f));
  series = fma(series, t, splat(0.254829592f));
  const Floats tail = 0.5f * t * series * exp_negative(-z * z);
  return x > 0 ? 1.0f - tail : tail;
}

inline Floats activate(Floats x, Activation activation) {
  switch (activation) {
    case Activation::kNone: return x;
    case Activation::kRelu: return max(Floats{}, x);
    case Activation::kGelu: return x * normal_cdf(x);
    case Activation::kGeluTanh: return x * sigmoid(1.59576912f * fma(0.044715f * x, x * x, x));
    case Activation::kSilu: return x * sigmoid(x);
  }
  return x;
}

inline void soft_cap(float* x, int n, float cap) {
  for_vectors(n, [&](int i, auto count) {
    const Floats value = load(x + i, count), e = exp_negative(magnitude(value) * (-2 / cap));
    const Floats capped = cap * (1.0f - e) / (1.0f + e);
    store(value < 0 ? -capped : capped, x + i, count);
  });
}

}  // namespace
}  // namespace heedful
