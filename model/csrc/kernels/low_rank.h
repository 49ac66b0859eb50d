// What an adapter adds to one row of a product, and the epilogue that must then wait for it.
#pragma once

#include "activations.h"

namespace heedful {
namespace {

// `T` is Half or float. A few ranks at a time keep their sums in registers.
template <typename T>
void add_low_rank(const LowRankProduct& product) {
  const LowRankProduct p = product;  // a copy, which the stores cannot alias
  constexpr int kMaxRanks = 8;
  for (int first = 0; first < p.rank; first += kMaxRanks) {
    const T* down = reinterpret_cast<const T*>(p.down) + size_t(first) * p.inputs;
    const T* up = reinterpret_cast<const T*>(p.up) + size_t(first) * p.outputs;
    with_constant<kMaxRanks>(p.rank - first < kMaxRanks ? p.rank - first : kMaxRanks, [&](auto n) {
      constexpr int ranks = n;
      Floats narrow[ranks] = {};
      for_vectors(p.inputs, [&](int i, auto count) {
        const Floats x = load(p.x + i, count);
        HEEDFUL_UNROLL
        for (int r = 0; r < ranks; ++r)
          narrow[r] = fma(x, load(down + r * p.inputs + i, count), narrow[r]);
      });
      HEEDFUL_UNROLL
      for (int r = 0; r < ranks; ++r) narrow[r] = splat(sum(narrow[r]) * p.scale);
      for_vectors(p.outputs, [&](int i, auto count) {
        Floats y = load(p.out + i, count);
        HEEDFUL_UNROLL
        for (int r = 0; r < ranks; ++r) y = fma(narrow[r], load(up + r * p.outputs + i, count), y);
        store(y, p.out + i, count);
      });
    });
  }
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
