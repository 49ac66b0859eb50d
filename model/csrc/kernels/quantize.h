// Quantization to 8 bits, with scales chosen so that no integer sum can go wrong.
//
// Take a block's codes four at a time. Its low half is the first two of every four, and its high
// half the others. AVX2 sums each half's 16 products in 16 bits, so two things must hold:
//
//  - A half's sum fits. By Cauchy-Schwarz it does if |weights| · |codes| ≤ 32767 in Euclidean
//    length. On the way it may wrap around, which is harmless.
//  - A pair's sum, with the weights offset to 1…255, does not saturate. It does not if the two
//    codes' magnitudes add up to at most 128.
//
// Real weights and activations have outliers, which set their scale anyway, so these bounds cost
// little. All instruction sets share them, and so compute the same integers.
#pragma once

#include "simd.h"

namespace heedful {
namespace {

// Rounding 16 values can lengthen them by 2, and a pair by 1.
constexpr float kWeightLength = 199, kCodeLength = 161, kLargestCode = 127;
static_assert((kWeightLength + 2) * (kCodeLength + 2) <= 32767);

// A block's sum is under 2¹⁶, so a row's fits 32 bits if its multipliers add up to under 2¹⁵.
constexpr int kMultiplierBudget = 32000;

// Scales stay above this, so that their reciprocals are finite and no square underflows unseen.
constexpr float kLeastScale = 1e-18f;

constexpr int kBlockVectors = kBlock / kLanes;

using Ints4 = int32_t __attribute__((vector_size(16)));
using Bytes = int8_t __attribute__((vector_size(kLanes)));

// Returns the block that starts at x[i], copied to `spare` and padded with zeros if it is short.
inline const float* whole_block(const float* x, int i, int n, float (&spare)[kBlock]) {
  if (i + kBlock <= n) return x + i;
  std::memset(spare, 0, sizeof spare);
  std::memcpy(spare, x + i, (n - i) * sizeof(float));
  return spare;
}

// Combines a block's values into four lanes, in an order that no vector width changes.
template <typename V, int N, typename F>
inline auto fold_block(const V (&parts)[N], F f) {
  if constexpr (sizeof parts == 16) {
    return parts[0];
  } else if constexpr (N > 1) {
    V folded[N / 2];
    for (int i = 0; i < N / 2; ++i) folded[i] = f(parts[i], parts[i + N / 2]);
    return fold_block(folded, f);
  } else {
    using Element = std::decay_t<decltype(parts[0][0])>;
    typedef Element Narrower __attribute__((vector_size(sizeof(V) / 2)));
    Narrower halves[2];
    std::memcpy(halves, parts, sizeof halves);
    return fold_block(halves, f);
  }
}

constexpr auto kPlus = [](auto a, auto b) { return a + b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b ? a : b; };

inline Floats swap_neighbours(Floats x) {
  using Pairs = uint64_t __attribute__((vector_size(sizeof x)));
  return Floats(Pairs(x) << 32 | Pairs(x) >> 32);
}

struct Extent {
  float single, pair, half;  // the largest magnitude, sum of a pair's, and length of a half
};

// `half` is not finite if any value is not.
inline Extent measure(const float* block) {
  Floats singles[kBlockVectors], pairs[kBlockVectors], squares[kBlockVectors];
  HEEDFUL_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    singles[i] = magnitude(load(block + i * kLanes));
    pairs[i] = singles[i] + swap_neighbours(singles[i]);
    squares[i] = singles[i] * singles[i];
  }
  const Floats4 single = fold_block(singles, kGreater), pair = fold_block(pairs, kGreater);
  const Floats4 square = fold_block(squares, kPlus);
  const float low = square[0] + square[1], high = square[2] + square[3];
  return {kGreater(kGreater(single[0], single[1]), kGreater(single[2], single[3])),
          kGreater(pair[0], pair[2]), __builtin_sqrtf(kGreater(low, high)) + 0 * (low + high)};
}

inline Ints round(const float* x, float factor) {
  return Ints(load(x) * factor + kRounder) - Ints(splat(kRounder));
}

void pack(const float* weights, int n, float bias, uint8_t* panel, int column) {
  float spare[kBlock];
  float scale = kLeastScale, total = 0;
  for (int i = 0; i < n; i += kBlock) {
    const Extent extent = measure(whole_block(weights, i, n, spare));
    scale = kGreater(kGreater(extent.single / kLargestCode, extent.half / kWeightLength), scale);
    total += extent.half;
  }
  const bool finite = total < INFINITY;
  uint8_t* out = panel + 4 * column;
  for (int i = 0; i < n; i += kBlock) {
    const float* block = whole_block(weights, i, n, spare);
    for (int j = 0; j < kBlock; j += kLanes) {
      const Ints codes = (finite ? round(block + j, 1 / scale) : Ints{}) + kWeightOffset;
      const Bytes bytes = __builtin_convertvector(codes, Bytes);
      for (int k = 0; k < kLanes; k += 4, out += 4 * kPanel) {
        std::memcpy(out, reinterpret_cast<const char*>(&bytes) + k, 4);
      }
    }
  }
  if (!finite) scale = NAN;
  std::memcpy(out, &scale, sizeof scale);
  std::memcpy(out + kPanel * sizeof scale, &bias, sizeof bias);
}

float quantize(const float* x, int n, Block* out) {
  const int blocks = ceil_div(n, kBlock);
  // Both are usually in another core's cache.
  for (int i = 0; i < n; i += kLineFloats) __builtin_prefetch(x + i, 0, 2);
  for (int b = 0; b < blocks; ++b) __builtin_prefetch(out + b, 1);

  float spare[kBlock];
  float total = kLeastScale * kMultiplierBudget;
  for (int b = 0; b < blocks; ++b) {
    const Extent extent = measure(whole_block(x, b * kBlock, n, spare));
    // A NaN in the second place wins.
    const float scale = kGreater(extent.pair * (1 / kLargestCode), extent.half * (1 / kCodeLength));
    std::memcpy(&out[b].multiplier, &scale, sizeof scale);  // parked until the unit is known
    total += scale;
  }
  if (!(total < INFINITY)) {
    std::memset(out, 0, blocks * sizeof(Block));
    return NAN;
  }
  const float unit = total / float(kMultiplierBudget - blocks), per_unit = 1 / unit;
  for (int b = 0; b < blocks; ++b) {
    const int multiplier = int(load<float>(&out[b].multiplier) * per_unit) + 1;
    const float factor = per_unit / float(multiplier);
    const float* block = whole_block(x, b * kBlock, n, spare);
    Ints codes[kBlockVectors];
    HEEDFUL_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) {
      codes[i] = round(block + i * kLanes, factor);
      const Bytes bytes = __builtin_convertvector(codes[i], Bytes);
      std::memcpy(out[b].codes + i * kLanes, &bytes, kLanes);
    }
    const Ints4 sums = fold_block(codes, kPlus);
    seal(out[b], sums[0] + sums[1], sums[2] + sums[3], multiplier);
  }
  return unit;
}

}  // namespace
}  // namespace heedful
