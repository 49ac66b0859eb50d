// What the integer and the float tiles share: a staged row's layout, and prefetching.
#pragma once

#include "simd.h"

namespace heedful {
namespace {

// A staged row begins with this.
struct alignas(kLineBytes) RowHead {
  float unit;      // multiplies the row's totals
  uint32_t start;  // what an integer total starts from if it skips the blocks' own starts
  int listed;      // steps
};

// Where the other parts of a staged row are, in bytes. A step of its values is a word of four
// bytes: a float, or four codes.
template <int Step>
struct RowLayout {
  static constexpr size_t kValues = sizeof(RowHead);

  explicit RowLayout(size_t blocks)
      : starts(kValues + 4 * blocks * (kBlock / Step)),
        multipliers(starts + (Step > 1 ? 4 * blocks : 0)),
        list(multipliers + (Step > 1 ? 4 * blocks : 0)) {}

  size_t starts, multipliers;  // a word for each block of codes, as quantize.h describes
  size_t list;                 // of the steps that are not zero, in 16 bits
};

inline const RowHead& head_of(const std::byte* row) {
  return *reinterpret_cast<const RowHead*>(row);
}

// An odd number of lines, so that a tile's rows do not fight for the same sets of the cache.
template <int Step>
size_t row_bytes(int blocks, bool listed) {
  const size_t list = listed ? blocks * (kBlock / Step) * sizeof(uint16_t) : 0;
  return size_t(ceil_div(int(RowLayout<Step>(blocks).list + list), kLineBytes) | 1) * kLineBytes;
}

template <int Step>
int list_nonzero(std::byte* row, int blocks) {
  const RowLayout<Step> layout(blocks);
  auto* list = reinterpret_cast<uint16_t*>(row + layout.list);
  size_t count = 0;
  HEEDFUL_UNROLL_4
  for (size_t step = 0; step < size_t(blocks) * (kBlock / Step); ++step) {
    list[count] = uint16_t(step);
    count += load<int32_t>(row + layout.kValues + 4 * step) != 0;
  }
  return reinterpret_cast<RowHead*>(row)->listed = int(count);
}

// Ends a packed column. One with a weight that is not finite has only NaN for results.
inline void seal_column(uint8_t* panel, int n, int bits, int column, float scale, float bias) {
  uint8_t* scales = panel + size_t(kPanel) * round_up(n, kBlock) * bits / 8;
  std::memcpy(scales + column * sizeof scale, &scale, sizeof scale);
  std::memcpy(scales + (kPanel + column) * sizeof bias, &bias, sizeof bias);
}

inline void prefetch_bytes(const uint8_t* first, size_t bytes) {
  for (size_t i = 0; i < bytes; i += kLineBytes) __builtin_prefetch(first + i, 0, 2);
}

// Fetches the steps of a panel that a sparse row will read.
template <int Step, int StepBytes>
inline void prefetch_listed(const std::byte* row, int blocks, const uint8_t* panel) {
  const auto* list = reinterpret_cast<const uint16_t*>(row + RowLayout<Step>(blocks).list);
  for (int i = 0; i < head_of(row).listed; ++i)
    prefetch_bytes(panel + size_t(list[i]) * StepBytes, StepBytes);
}

// Fetches ahead of the `Bytes` of weights that are about to be read.
template <Prefetch How, int Bytes>
inline void prefetch(const uint8_t* weights) {
  HEEDFUL_UNROLL
  for (int i = 0; How != Prefetch::kNone && i < Bytes; i += kLineBytes) {
    if (How == Prefetch::kFar)
      __builtin_prefetch(weights + i + 4096, 0, 2);
    else
      __builtin_prefetch(weights + i + 512, 0, How == Prefetch::kOnce ? 0 : 3);
  }
}

constexpr int kNextParts = 4;  // tiles that share the fetching of the next panel

// Fetches one block's share of a part of the next panel, if there is a part to fetch.
template <int Bits>
inline void prefetch_next(const uint8_t* part, int block) {
  constexpr int kBytes = kPanel * kBlock * Bits / 8 / kNextParts;
  HEEDFUL_UNROLL
  for (int i = 0; part && i < kBytes; i += kLineBytes) {
    __builtin_prefetch(part + block * kBytes + i, 0, 2);
  }
}

}  // namespace
}  // namespace heedful
