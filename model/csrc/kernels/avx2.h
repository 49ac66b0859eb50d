// AVX2, which has no 8-bit dot product. The usual stand-in spends two multiplies on 32 products:
// vpmaddubsw, and then vpmaddwd to widen the result. We keep a block's sums in 16 bits instead
// and widen once, which is 9 multiplies for the usual 16. quantize.h makes that exact.
#pragma once

#include <immintrin.h>

#define HEEDFUL_KERNELS kAvx2Kernels

namespace heedful {
namespace {

constexpr char kIsa[] = "avx2";
constexpr int kLanes = 8;
constexpr int kTileRows = 4, kTileVectors = 2;
constexpr uint8_t kWeightOffset = 128;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));

inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline bool any(Ints mask) { return _mm256_movemask_ps(Floats(mask)); }

inline Floats widen(const Half* p) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
}
inline void narrow(Floats x, Half* p) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

// Adds four products of a weight and a code to each lane: here, two to each of its halves.
inline Ints dot4(Ints sum, Ints weights, Ints codes) {
  return Ints(
      _mm256_add_epi16(__m256i(sum), _mm256_maddubs_epi16(__m256i(weights), __m256i(codes))));
}
inline Ints scale_block(Ints sum, Ints multiplier) {
  return Ints(_mm256_madd_epi16(__m256i(sum), __m256i(multiplier)));
}

// `low` sums the first two of every four codes, and `high` the other two.
inline void seal(Block& block, int low, int high, int multiplier) {
  auto halves = [](int a, int b) { return int32_t(uint16_t(a) | uint32_t(uint16_t(b)) << 16); };
  block.start = halves(-kWeightOffset * low, -kWeightOffset * high);
  block.multiplier = halves(multiplier, multiplier);
}

}  // namespace
}  // namespace heedful
