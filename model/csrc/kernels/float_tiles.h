// Products in float32. Each output is one chain of fused multiply-adds in the order of its inputs,
// so it rounds the same in any tile. Weights that were trained in 16 bits may be kept in 16.
#pragma once

#include "panels.h"

namespace heedful {
namespace {

template <Format F>
struct FloatTiles {
  using Total = Floats;
  static constexpr int kBits = F == Format::kFloat32 ? 32 : 16, kRows = kFloatTileRows,
                       kSparseCost = 3;
  // A step of a panel is one input's weights. In bfloat16, two vectors of it share their words.
  static constexpr int kStep = 1, kStepBytes = kPanel * kBits / 8;

  static Floats rounded(Floats x) {
    if (F == Format::kBfloat16) return Floats(Words(x) & 0xffff0000);
    if (F == Format::kFloat32) return x;
    Half halves[kLanes];
    narrow(x, halves);
    return widen(halves);
  }

  static bool holds(const float* weights, size_t n) {
    for (size_t i = 0; i < n; i += kLanes) {
      const Floats x = n - i < kLanes ? load(weights + i, int(n - i)) : load(weights + i);
      if (any(Ints(rounded(x)) != Ints(x))) return false;
    }
    return true;
  }

  static void pack(const float* weights, int n, float bias, uint8_t* panel, int column) {
    const int v = column / kLanes, paired = (v / 2 * kLanes + column % kLanes) * 2 + v % 2;
    uint8_t* out = panel + (F == Format::kBfloat16 ? paired : column) * kBits / 8;
    Floats faults{};
    for_vectors(n, [&](int i, auto count) {
      const Floats x = load(weights + i, count);
      Half halves[kLanes];
      narrow(x, halves);
      for (int j = 0; j < count; ++j, out += kStepBytes) {
        if (F == Format::kBfloat16) halves[j] = Half(Words(x)[j] >> 16);
        if (kBits == 16)
          std::memcpy(out, halves + j, sizeof(Half));
        else
          std::memcpy(out, weights + i + j, sizeof(float));
      }
      faults += 0 * x;
    });
    seal_column(panel, n, kBits, column, 1 + sum(faults), bias);
  }

  static void stage(const float* x, const float*, int n, std::byte* row) {
    *reinterpret_cast<RowHead*>(row) = {1, 0, 0};
    auto* values = reinterpret_cast<float*>(row + RowLayout<kStep>::kValues);
    std::memcpy(values, x, n * sizeof(float));
    for (int i = n; i % kBlock; ++i) values[i] = 0;
  }

  static void read_step(const uint8_t* step, Floats (&weights)[kTileVectors]) {
    HEEDFUL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      if constexpr (F == Format::kBfloat16) {
        const Words pairs = load<Words>(step + v / 2 * sizeof(Words));
        weights[v] = Floats(v % 2 ? pairs & 0xffff0000 : pairs << 16);
      } else if constexpr (F == Format::kFloat16) {
        weights[v] = widen(reinterpret_cast<const Half*>(step) + v * kLanes);
      } else {
        weights[v] = load(step + v * sizeof(Floats));
      }
    }
  }

  // The products of `Rows` rows with one panel. Meanwhile it fetches a part of the next.
  template <int Rows, Prefetch How>
  [[gnu::noinline]] static void dense(const Product& p, const std::byte* rows,
                                      const uint8_t* weights, const uint8_t* next,
                                      Total (*__restrict totals)[kTileVectors]) {
    const std::byte* x = rows + RowLayout<kStep>::kValues;
    const size_t stride = p.row_bytes;
    Floats sums[Rows][kTileVectors] = {};
    for (int b = 0, blocks = p.blocks; b < blocks; ++b) {
      prefetch_next<kBits>(next, b);
      HEEDFUL_UNROLL_4
      for (int i = 0; i < kBlock; ++i, weights += kStepBytes, x += sizeof(float)) {
        Floats w[kTileVectors];
        prefetch<How, kStepBytes>(weights);
        read_step(weights, w);
        HEEDFUL_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Floats value = splat(load<float>(x + r * stride));
          HEEDFUL_UNROLL
          for (int v = 0; v < kTileVectors; ++v) sums[r][v] = fma(value, w[v], sums[r][v]);
        }
      }
    }
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) totals[r][v] = sums[r][v];
    }
  }

  // The same totals for one row, from its listed steps.
  static void sparse(const std::byte* row, int blocks, const uint8_t* weights,
                     Total* __restrict totals) {
    const RowLayout<kStep> layout(blocks);
    const auto* list = reinterpret_cast<const uint16_t*>(row + layout.list);
    Floats sums[kTileVectors] = {};
    for (int i = 0; i < head_of(row).listed; ++i) {
      const size_t step = list[i];
      const Floats value = splat(load<float>(row + layout.kValues + 4 * step));
      Floats w[kTileVectors];
      read_step(weights + step * kStepBytes, w);
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) sums[v] = fma(value, w[v], sums[v]);
    }
    for (int v = 0; v < kTileVectors; ++v) totals[v] = sums[v];
  }

  static Floats to_floats(Total total) { return total; }
};

int64_t spin_floats(int64_t rounds) {
  constexpr int kSums = 12;
  Floats sums[kSums] = {}, operand = {};
  pin(operand);
  for (int64_t round = 0; round < rounds; ++round) {
    HEEDFUL_UNROLL
    for (Floats& sum : sums) pin(sum = fma(operand, operand, sum));
  }
  return rounds * kSums * kLanes;
}

}  // namespace
}  // namespace heedful
