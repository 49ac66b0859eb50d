// For x86 without VNNI, which has no 8-bit dot product. The usual stand-in spends two multiplies
// on each vector: vpmaddubsw, and then vpmaddwd to widen the result. We keep a block's sums in 16
// bits instead and widen once, which is 9 multiplies for the usual 16. quantize.h makes that exact.
//
// Include it after `Shorts`, `multiply_bytes` and `multiply_shorts`.
#pragma once

namespace heedful {
namespace {

constexpr int kIntegerSparseCost = 3;

// Adds four products of a weight and a code to each lane: here, two to each of its halves.
inline Ints dot4(Ints sum, Ints weights, Ints codes) {
  return Ints(Shorts(sum) + multiply_bytes(weights, codes));
}
inline Ints scale_block(Ints sum, Ints multiplier) { return multiply_shorts(sum, multiplier); }

// `low` belongs to the first two of every four codes, and `high` to the other two.
inline int32_t block_start(int low, int high) {
  return int32_t(uint16_t(low) | uint32_t(uint16_t(high)) << 16);
}
inline int32_t block_multiplier(int multiplier) { return block_start(multiplier, multiplier); }

}  // namespace
}  // namespace heedful
