// Quantization, with scales chosen so that no integer sum can go wrong.
//
// An activation is code · its block's multiplier · its row's unit. The multiplier is an integer so
// that a whole row's product is one exact 32-bit sum, whatever tile computes it. A block's sum
// begins at its `start`, which cancels the offset of unsigned weights.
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

#include "panels.h"

namespace heedful {
namespace {

constexpr int kNibbleOffset = 8;  // 4-bit weights run from -8 to 7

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

struct Values {
  Floats parts[kBlockVectors];
};

// The block that starts at x[i], padded with zeros if it is short.
inline Values read_block(const float* x, int i, int n) {
  Values values;
  if (i + kBlock <= n) [[likely]] {
    HEEDFUL_UNROLL
    for (int j = 0; j < kBlockVectors; ++j) values.parts[j] = load(x + i + j * kLanes);
  } else {
    float padded[kBlock] = {};
    std::memcpy(padded, x + i, (n - i) * sizeof(float));
    HEEDFUL_UNROLL
    for (int j = 0; j < kBlockVectors; ++j) values.parts[j] = load(padded + j * kLanes);
  }
  return values;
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
  float single, pair,
      square;  // the largest magnitude, sum of a pair's, and squared length of a half
};

// `square` is not finite if any value is not.
inline Extent measure(const Values& block) {
  Floats singles[kBlockVectors], pairs[kBlockVectors], squares[kBlockVectors];
  HEEDFUL_UNROLL
  for (int i = 0; i < kBlockVectors; ++i) {
    singles[i] = magnitude(block.parts[i]);
    pairs[i] = singles[i] + swap_neighbours(singles[i]);
    squares[i] = singles[i] * singles[i];
  }
  const Floats4 single = fold_block(singles, kGreater), pair = fold_block(pairs, kGreater);
  const Floats4 square = fold_block(squares, kPlus);
  const float low = square[0] + square[1], high = square[2] + square[3];
  return {kGreater(kGreater(single[0], single[1]), kGreater(single[2], single[3])),
          kGreater(pair[0], pair[2]), kGreater(low, high) + 0 * (low + high)};
}

inline Ints round(Floats x) { return Ints(x + kRounder) - Ints(splat(kRounder)); }

// The largest extents of any block. `square` is NaN unless all values are finite.
inline Extent measure_row(const float* weights, int n) {
  Extent most{};
  float total = 0;
  for (int i = 0; i < n; i += kBlock) {
    const Extent extent = measure(read_block(weights, i, n));
    most = {kGreater(extent.single, most.single), 0, kGreater(extent.square, most.square)};
    total += extent.square;
  }
  return {most.single, 0, most.square + 0 * total};
}

// Calls f(step, word) with the four codes that `encode` gives each step of a row of weights.
template <typename Encode, typename F>
inline void for_steps(const float* weights, int n, Encode encode, F f) {
  for (int i = 0, step = 0; i < n; i += kBlock) {
    for (Floats part : read_block(weights, i, n).parts) {
      const Bytes bytes = __builtin_convertvector(encode(part), Bytes);
      for (int k = 0; k < kLanes; k += 4) {
        f(size_t(step++), load<uint32_t>(reinterpret_cast<const char*>(&bytes) + k));
      }
    }
  }
}

void pack_bytes(const float* weights, int n, float bias, uint8_t* panel, int column) {
  const Extent extent = measure_row(weights, n);
  const float least = kGreater(extent.single / kLargestCode, kLeastScale);
  const float scale = kGreater(
      least, __builtin_sqrtf(extent.square) / kWeightLength);  // A NaN in second place wins.
  auto* words = reinterpret_cast<uint32_t*>(panel) + column;
  for_steps(
      weights, n,
      [&](Floats x) { return (scale > 0 ? round(x * (1 / scale)) : Ints{}) + kWeightOffset; },
      [&](size_t step, uint32_t codes) { words[step * kPanel] = codes; });
  seal_column(panel, n, 8, column, scale, bias);
}

// With so few levels it pays to clip the largest weights, so this tries several scales.
void pack_nibbles(const float* weights, int n, float bias, uint8_t* panel, int column) {
  auto encode = [](Floats x, float scale) {
    return round(-max(-max(x * (1 / scale), splat(-8)), splat(-7)));
  };
  const Extent extent = measure_row(weights, n);
  float scale = NAN, least_error = INFINITY;
  for (float share = 1; share > 0.5f; share *= 0.85f) {
    const float tried = kGreater(share * extent.single / 7, kLeastScale);
    Floats4 errors{};
    for (int i = 0; i < n && extent.square >= 0; i += kBlock) {
      Values block = read_block(weights, i, n);
      for (Floats& x : block.parts) {
        x -= __builtin_convertvector(encode(x, tried), Floats) * tried;
        x *= x;
      }
      errors += fold_block(block.parts, kPlus);
    }
    const float error = errors[0] + errors[1] + errors[2] + errors[3] + 0 * extent.square;
    if (error < least_error) scale = tried, least_error = error;
  }
  const int v = column / kLanes;
  auto* words = reinterpret_cast<uint32_t*>(panel) + v / 2 * kLanes + column % kLanes;
  for_steps(
      weights, n, [&](Floats x) { return (scale > 0 ? encode(x, scale) : Ints{}) + kNibbleOffset; },
      [&](size_t step, uint32_t codes) { words[step * kPanel / 2] |= codes << v % 2 * 4; });
  seal_column(panel, n, 4, column, scale, bias);
}

// Stages x · gains for weights that are stored with `Offset` added. The unit is NaN unless all
// values are finite. `gains` is padded to whole blocks.
template <int Offset>
void quantize(const float* x, const float* gains, int n, std::byte* row) {
  const int blocks = ceil_div(n, kBlock);
  const RowLayout<4> layout(blocks);
  // Both are usually in another core's cache.
  for (int i = 0; i < n; i += kLineFloats) __builtin_prefetch(x + i, 0, 2);
  for (size_t i = 0; i < layout.list; i += kLineBytes) __builtin_prefetch(row + i, 1);
  auto read = [&](int b) {
    Values block = read_block(x, b * kBlock, n);
    HEEDFUL_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) block.parts[i] *= load(gains + b * kBlock + i * kLanes);
    return block;
  };

  // The loops that take one number from each block are apart, so that the compiler vectorizes them.
  float scales[kMaxInputs / kBlock], squares[kMaxInputs / kBlock];
  for (int b = 0; b < blocks; ++b) {
    const Extent extent = measure(read(b));
    scales[b] = extent.pair * (1 / kLargestCode), squares[b] = extent.square;
  }
  for (int b = 0; b < blocks; ++b) {  // A NaN in the second place wins.
    scales[b] = kGreater(scales[b], __builtin_sqrtf(squares[b]) * (1 / kCodeLength));
  }
  float total = kLeastScale * kMultiplierBudget;
  for (int b = 0; b < blocks; ++b) total += scales[b];
  auto& head = *reinterpret_cast<RowHead*>(row);
  if (!(total < INFINITY)) {
    std::memset(row, 0, layout.list);
    head.unit = NAN;
    return;
  }

  const float unit = total / float(kMultiplierBudget - blocks), per_unit = 1 / unit;
  auto* starts = reinterpret_cast<int32_t*>(row + layout.starts);
  auto* multipliers = reinterpret_cast<int32_t*>(row + layout.multipliers);
  float factors[kMaxInputs / kBlock];
  for (int b = 0; b < blocks; ++b) {
    multipliers[b] = int(scales[b] * per_unit) + 1;
    factors[b] = per_unit / float(multipliers[b]);
  }
  int32_t sums[kMaxInputs / kBlock][4];
  for (int b = 0; b < blocks; ++b) {
    const Values block = read(b);
    Ints codes[kBlockVectors];
    HEEDFUL_UNROLL
    for (int i = 0; i < kBlockVectors; ++i) codes[i] = round(block.parts[i] * factors[b]);
    store_codes(codes, row + layout.kValues + b * kBlock);
    const Ints4 folded = fold_block(codes, kPlus);
    std::memcpy(sums[b], &folded, sizeof folded);
  }
  uint32_t start = 0;
  for (int b = 0; b < blocks; ++b) {
    const int low = -Offset * (sums[b][0] + sums[b][1]), high = -Offset * (sums[b][2] + sums[b][3]);
    start += uint32_t(low + high) * uint32_t(multipliers[b]);
    starts[b] = block_start(low, high);
    multipliers[b] = block_multiplier(multipliers[b]);
  }
  head.unit = unit, head.start = start;
}

}  // namespace
}  // namespace heedful
