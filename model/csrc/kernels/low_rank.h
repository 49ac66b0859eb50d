// What an adapter adds to a few rows of a product, and the epilogue that must then wait for it.
#pragma once

#include "activations.h"

namespace heedful {
namespace {

// The ranks from `first` on. Rows share the loads of the factors, and each rounds as it would
// alone.
template <typename T, int Rows, int Ranks>
inline void add_ranks(const LowRankProduct& p, int first) {
  const T* down = reinterpret_cast<const T*>(p.down) + size_t(first) * p.inputs;
  const T* up = reinterpret_cast<const T*>(p.up) + size_t(first) * p.outputs;
  Floats narrow[Rows][Ranks] = {};
  for_vectors(p.inputs, [&](int i, auto count) {
    Floats x[Rows];
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) x[r] = load(p.x[r] + i, count);
    HEEDFUL_UNROLL
    for (int k = 0; k < Ranks; ++k) {
      const Floats a = load(down + k * p.inputs + i, count);
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) narrow[r][k] = fma(x[r], a, narrow[r][k]);
    }
  });
  HEEDFUL_UNROLL
  for (int r = 0; r < Rows; ++r) {
    HEEDFUL_UNROLL
    for (int k = 0; k < Ranks; ++k) narrow[r][k] = splat(sum(narrow[r][k]) * p.scale);
  }
  for_vectors(p.outputs, [&](int i, auto count) {
    Floats y[Rows];
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) y[r] = load(p.out[r] + i, count);
    HEEDFUL_UNROLL
    for (int k = 0; k < Ranks; ++k) {
      const Floats b = load(up + k * p.outputs + i, count);
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) y[r] = fma(narrow[r][k], b, y[r]);
    }
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) store(y[r], p.out[r] + i, count);
  });
}

// `T` is Half or float. It takes as many ranks at a time as keep their sums in registers.
template <typename T>
void add_low_rank(const LowRankProduct& product) {
  const LowRankProduct p = product;  // a copy, which the stores cannot alias
  constexpr int kRanks = kLanes == 16 ? 8 : 4;
  with_constant<LowRankProduct::kMaxRows>(p.rows, [&](auto rows) {
    int first = 0;
    for (; first + kRanks <= p.rank; first += kRanks) add_ranks<T, rows, kRanks>(p, first);
    for (; first < p.rank; ++first) add_ranks<T, rows, 1>(p, first);
  });
}

// It rounds as `finish` in matmul.h does.
void finish_row(float* x, int n, Activation activation, const float* times, const float* plus) {
  if (activation == Activation::kNone && !times && !plus) return;
  for_vectors(n, [&](int i, auto count) {
    Floats y = activate(load(x + i, count), activation);
    if (times) y *= load(times + i, count);
    if (plus) y += load(plus + i, count);
    store(y, x + i, count);
  });
}

}  // namespace
}  // namespace heedful
