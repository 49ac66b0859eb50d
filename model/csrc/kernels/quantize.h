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

using Ints4 = int32_t __attribute__((vector_size(16)));

inline Floats4 max4(Floats4 a, Floats4 b) { return a > b ? a : b; }

struct Extent {
  float single, pair, half;  // the largest magnitude, sum of a pair's, and length of a half
};

// Returns the block that starts at x[i], copied to `spare` and padded with zeros if it is short.
inline const float* whole_block(const float* x, int i, int n, float (&spare)[kBlock]) {
  if (i + kBlock <= n) return x + i;
  std::memset(spare, 0, sizeof spare);
  std::memcpy(spare, x + i, (n - i) * sizeof(float));
  return spare;
}

// `half` is not finite if any value is not.
inline Extent measure(const float* block) {
  Floats4 single{}, pair{}, squares{};
  HEEDFUL_UNROLL
  for (int i = 0; i < kBlock; i += 4) {
    const Floats4 v = Floats4(load<Ints4>(block + i) & 0x7fffffff);
    single = max4(single, v);
    pair = max4(pair, v + Floats4{v[1], v[0], v[3], v[2]});
    squares += v * v;
  }
  single = max4(single, Floats4{single[1], single[0], single[3], single[2]});
  const float low = squares[0] + squares[1], high = squares[2] + squares[3];
  return {single[0] > single[2] ? single[0] : single[2], pair[0] > pair[2] ? pair[0] : pair[2],
          __builtin_sqrtf(low > high ? low : high) + 0 * (low + high)};
}

inline Ints4 round4(const float* x, float factor) {
  return Ints4(load<Floats4>(x) * factor + kRounder) - Ints4(kRounder - Floats4{});
}

// Scales stay above this, so that their reciprocals are finite and no square underflows unseen.
constexpr float kLeastScale = 1e-18f;

inline float greater(float a, float b) { return a > b || a != a ? a : b; }  // NaN wins

void pack(const float* weights, int n, float bias, uint8_t* panel, int column) {
  float spare[kBlock];
  float scale = kLeastScale;
  for (int i = 0; i < n; i += kBlock) {
    const Extent extent = measure(whole_block(weights, i, n, spare));
    scale = greater(scale, greater(extent.single / kLargestCode, extent.half / kWeightLength));
  }
  const bool finite = scale < INFINITY;
  uint8_t* out = panel + 4 * column;
  for (int i = 0; i < n; i += kBlock) {
    const float* block = whole_block(weights, i, n, spare);
    for (int j = 0; j < kBlock; j += 4, out += 4 * kPanel) {
      const Ints4 codes = (finite ? round4(block + j, 1 / scale) : Ints4{}) + kWeightOffset;
      for (int k = 0; k < 4; ++k) out[k] = uint8_t(codes[k]);
    }
  }
  if (!finite) scale = NAN;
  std::memcpy(out, &scale, sizeof scale);
  std::memcpy(out + kPanel * sizeof scale, &bias, sizeof bias);
}

float quantize(const float* x, int n, Block* out) {
  const int blocks = ceil_div(n, kBlock);
  float spare[kBlock];
  float total = kLeastScale * kMultiplierBudget;
  for (int b = 0; b < blocks; ++b) {
    const Extent extent = measure(whole_block(x, b * kBlock, n, spare));
    const float scale = greater(extent.pair * (1 / kLargestCode), extent.half * (1 / kCodeLength));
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
    int32_t codes[kBlock];
    Ints4 sums{};
    HEEDFUL_UNROLL
    for (int i = 0; i < kBlock; i += 4) {
      const Ints4 rounded = round4(block + i, factor);
      std::memcpy(codes + i, &rounded, sizeof rounded);
      sums += rounded;
    }
    for (int i = 0; i < kBlock; ++i) out[b].codes[i] = int8_t(codes[i]);
    seal(out[b], sums[0] + sums[1], sums[2] + sums[3], multiplier);
  }
  return unit;
}

}  // namespace
}  // namespace heedful
