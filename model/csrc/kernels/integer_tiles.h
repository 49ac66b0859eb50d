// Exact products of 8-bit activations with 8-bit or 4-bit weights.
#pragma once

#include "panels.h"
#include "quantize.h"

namespace heedful {
namespace {

template <int Bits>
struct IntegerTiles {
  using Total = Words;
  static constexpr int kBits = Bits, kRows = kTileRows, kSparseCost = kIntegerSparseCost;
  // A step of a panel is [column, 4 inputs]. In 4 bits, two vectors of it share their bytes.
  static constexpr int kStep = 4, kStepBytes = kPanel * kStep * Bits / 8;
  static constexpr bool (*holds)(const float*, size_t) = nullptr;
  static constexpr auto pack = Bits == 8 ? pack_bytes : pack_nibbles;
  static constexpr auto stage = quantize < Bits == 8 ? kWeightOffset : kNibbleOffset > ;

  static void read_step(const uint8_t* step, Ints (&weights)[kTileVectors]) {
    HEEDFUL_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      weights[v] = load<Ints>(step + v * Bits / 8 * sizeof(Ints));
      if (Bits == 4) weights[v] = (v % 2 ? weights[v] >> 4 : weights[v]) & 0x0f0f0f0f;
    }
  }

  // The products of `Rows` rows with one panel. Meanwhile it fetches a part of the next.
  template <int Rows, Prefetch How>
  [[gnu::noinline]] static void dense(const Product& p, const std::byte* rows,
                                      const uint8_t* weights, const uint8_t* next,
                                      Total (*__restrict totals)[kTileVectors]) {
    const RowLayout<kStep> layout(p.blocks);
    const std::byte* x = rows + layout.kValues;
    const size_t stride = p.row_bytes;
    Words running[Rows][kTileVectors] = {};
    for (int b = 0, blocks = p.blocks; b < blocks; ++b, x += kBlock, rows += 4) {
      prefetch_next<Bits>(next, b);
      Ints sums[Rows][kTileVectors];
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) {
        HEEDFUL_UNROLL
        for (int v = 0; v < kTileVectors; ++v)
          sums[r][v] = splat_word(rows + layout.starts + r * stride);
      }
      HEEDFUL_UNROLL
      for (int i = 0; i < kBlock; i += kStep, weights += kStepBytes) {
        Ints w[kTileVectors];
        prefetch<How, kStepBytes>(weights);
        read_step(weights, w);
        HEEDFUL_UNROLL
        for (int r = 0; r < Rows; ++r) {
          const Ints codes = splat_word(x + r * stride + i);
          HEEDFUL_UNROLL
          for (int v = 0; v < kTileVectors; ++v) {
            sums[r][v] = dot4(sums[r][v], w[v], codes);
            pin(sums[r][v]);
          }
        }
      }
      HEEDFUL_UNROLL
      for (int r = 0; r < Rows; ++r) {
        const Ints multiplier = splat_word(rows + layout.multipliers + r * stride);
        HEEDFUL_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
          running[r][v] += Words(scale_block(sums[r][v], multiplier));
        }
      }
    }
    HEEDFUL_UNROLL
    for (int r = 0; r < Rows; ++r) {
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) totals[r][v] = running[r][v];
    }
  }

  // The same totals for one row, from its listed steps.
  static void sparse(const std::byte* row, int blocks, const uint8_t* weights,
                     Total* __restrict totals) {
    const RowLayout<kStep> layout(blocks);
    const auto* list = reinterpret_cast<const uint16_t*>(row + layout.list);
    Words sums[kTileVectors];
    for (Words& sum : sums) sum = head_of(row).start + Words{};
    const int listed = head_of(row).listed;
    HEEDFUL_UNROLL_4
    for (int i = 0; i < listed; ++i) {
      const size_t step = list[i];
      const Ints codes = splat_word(row + layout.kValues + 4 * step);
      const Ints multiplier = splat_word(row + layout.multipliers + 4 * (step * kStep / kBlock));
      Ints w[kTileVectors];
      read_step(weights + step * kStepBytes, w);
      HEEDFUL_UNROLL
      for (int v = 0; v < kTileVectors; ++v) {
        sums[v] += Words(scale_block(dot4(Ints{}, w[v], codes), multiplier));
      }
    }
    for (int v = 0; v < kTileVectors; ++v) totals[v] = sums[v];
  }

  static Floats to_floats(Total total) { return __builtin_convertvector(Ints(total), Floats); }
};

int64_t spin_integers(int64_t rounds) {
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
