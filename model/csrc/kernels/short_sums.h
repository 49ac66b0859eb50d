// For x86 without VNNI, which has no 8-bit dot product. The usual stand-in spends two multiplies
// on each vector: vpmaddubsw, and then vpmaddwd to widen the result. We keep a block's sums in 16
// bits instead and widen once, which is 9 multiplies for the usual 16. quantize.h makes that exact.
//
// Include it after `Shorts`, `multiply_bytes` and `multiply_shorts`.
#pragma once

namespace heedful {
namespace {

// Adds four products of a weight and a code to each lane: here, two to each of its halves.
inline Ints dot4(Ints sum, Ints weights, Ints codes) {
  return Ints(Shorts(sum) + multiply_bytes(weights, codes));
}
inline Ints scale_block(Ints sum, Ints multiplier) { return multiply_shorts(sum, multiplier); }

// `low` sums the first two of every four codes, and `high` the other two.
inline void seal(Block& block, int low, int high, int multiplier) {
  auto halves = [](int a, int b) { return int32_t(uint16_t(a) | uint32_t(uint16_t(b)) << 16); };
  block.start = halves(-kWeightOffset * low, -kWeightOffset * high);
  block.multiplier = halves(multiplier, multiplier);
}

}  // namespace
}  // namespace heedful
