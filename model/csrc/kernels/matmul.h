// The 8-bit matrix product: one tile, for every instruction set and row count.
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

template <Prefetch How>
inline void prefetch(const uint8_t* weights) {
  if (How == Prefetch::kFar) return __builtin_prefetch(weights + 4096, 0, 2);
  __builtin_prefetch(weights + 512, 0, How == Prefetch::kOnce ? 0 : 3);
}

constexpr int kNextParts = 4;  // tiles that share the fetching of the next panel

// The exact integer products of `Rows` rows with one panel. Meanwhile it fetches a part of another.
template <int Rows, Prefetch How>
__attribute__((noinline)) void tile(const Block* x, int blocks, const uint8_t* weights,
                                    const uint8_t* next, Ints (*__restrict totals)[kTileVectors]) {
  Ints zero = {};
  pin(zero);  // or this would be a memset, which is slow to start
  HEEDFUL_UNROLL
  for (int i = 0; i < Rows * kTileVectors; ++i) totals[i / kTileVectors][i % kTileVectors] = zero;
  for (int b = 0; b < blocks; ++b, ++x) {
    HEEDFUL_UNROLL
    for (int i = 0; next && i < kPanel * kBlock / kNextParts; i += kLineBytes) {
      __builtin_prefetch(next + b * (kPanel * kBlock / kNextParts) + i, 0, 2);
    }
    Ints sums[Rows][kTileVectors];
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) sums[r][v] = splat_word(&x[r * blocks].start);
    }
    HEEDFUL_UNROLL
    for (int i = 0; i < kBlock; i += 4, weights += 4 * kPanel) {
      Ints w[kTileVectors];
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        if (v * sizeof(Ints) % kLineBytes == 0) prefetch<How>(weights + v * sizeof(Ints));
        w[v] = load<Ints>(weights + v * sizeof(Ints));
      }
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Ints codes = splat_word(x[r * blocks].codes + i);
        HEEDFUL_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
          sums[r][v] = dot4(sums[r][v], w[v], codes);
          pin(sums[r][v]);
        }
      }
    }
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Ints multiplier = splat_word(&x[r * blocks].multiplier);
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) totals[r][v] += scale_block(sums[r][v], multiplier);
    }
  }
}

// Turns one row's totals for a panel into `columns` outputs.
template <typename Count>
inline void finish(const Product& p, const Ints* totals, const float* scales, int row, int column,
                   Count columns) {
  const Floats unit = splat(p.units[row]);
  const size_t first = size_t(row) * p.columns + column;
  for_vectors(columns, [&](int i, auto count) {
    const Floats total = __builtin_convertvector(totals[i / kLanes], Floats);
    Floats y = fma(total, load(scales + i) * unit, load(scales + kPanel + i));
    y = activate(y, p.activation);
    if (p.times) y *= load(p.times + first + i, count);
    if (p.plus) y += load(p.plus + first + i, count);
    store(y, p.out + first + i, count);
  });
}

void multiply(const Product& product, int row_begin, int row_end, int panel_begin, int panel_end) {
  const Product p = product;  // a copy, which stores to `out` cannot alias
  // Only a panel's first tile reads it from memory, and later ones must find it in the cache.
  const bool reread = row_end - row_begin > kTileRows;
  const Prefetch first = reread && p.prefetch == Prefetch::kOnce ? Prefetch::kNear : p.prefetch;
  const size_t bytes = panel_bytes(kPanel, p.blocks);
  for (int panel = panel_begin; panel < panel_end; ++panel) {
    const int column = panel * kPanel;
    const uint8_t* weights = p.panels + panel * bytes;
    const auto* scales = reinterpret_cast<const float*>(weights + kPanel * p.blocks * kBlock);
    for (int row = row_begin; row < row_end; row += kTileRows) {
      const int rows = row_end - row < kTileRows ? row_end - row : kTileRows;
      for (int r = 0; r < rows; ++r) {
        const size_t start = size_t(row + r) * p.columns + column;
        for (int i = 0; i < kPanel; i += kLineFloats) {
          __builtin_prefetch(p.out + start + i, 1);
          if (p.plus) __builtin_prefetch(p.plus + start + i);
        }
      }
      // Tiles that find this panel in the cache leave the memory free to bring the next.
      const int part = (row - row_begin) / kTileRows - 1;
      const bool fetches = part >= 0 && part < kNextParts && panel + 1 < panel_end;
      const uint8_t* next = fetches ? weights + bytes + part * (bytes / kNextParts) : nullptr;
      Ints totals[kTileRows][kTileVectors];
      with_constant<kTileRows>(rows, [&](auto n) {
        using enum Prefetch;
        static constexpr decltype(&tile<n, kNear>) tiles[] = {tile<n, kNear>, tile<n, kFar>,
                                                              tile<n, kOnce>};
        tiles[int(row == row_begin ? first : kNear)](p.x + size_t(row) * p.blocks, p.blocks,
                                                     weights, next, totals);
      });
      for (int r = 0; r < rows; ++r) {
        if (column + kPanel <= p.columns) {
          finish(p, totals[r], scales, row + r, column, Constant<kPanel>());
        } else {
          finish(p, totals[r], scales, row + r, column, p.columns - column);
        }
      }
    }
  }
}

int64_t spin(int64_t rounds) {
  constexpr int kSums = kTileRows * kTileVectors;
  Ints sums[kSums] = {}, operand = {};
  for (int64_t round = 0; round < rounds; ++round) {
    HEEDFUL_UNROLL
    for (Ints& sum : sums) {
      pin(operand);
      sum = dot4(sum, operand, operand);
      pin(sum);
    }
  }
  return rounds * kSums * kLanes * 4;
}

}  // namespace
}  // namespace heedful
