// AVX2: nearly every x86 CPU since 2013.
#pragma once

#include <immintrin.h>

#define HEEDFUL_KERNELS kAvx2Kernels

namespace heedful {
namespace {

constexpr char kIsa[] = "avx2";
constexpr int kLanes = 8;
constexpr int kTileRows = 4, kFloatTileRows = 6, kTileVectors = 2;
constexpr uint8_t kWeightOffset = 128;

using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Shorts = uint16_t __attribute__((vector_size(32)));

inline Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm256_max_ps(a, b); }
inline bool any(Ints mask) { return _mm256_movemask_ps(Floats(mask)); }

inline Floats widen(const Half* p) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(p)));
}
inline void narrow(Floats x, Half* p) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(p), _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

// Stores a block's codes, which fit in bytes. Compilers would take them out one at a time.
inline void store_codes(const Ints (&codes)[4], void* p) {
  const __m256i mixed =
      _mm256_packs_epi16(_mm256_packs_epi32(__m256i(codes[0]), __m256i(codes[1])),
                         _mm256_packs_epi32(__m256i(codes[2]), __m256i(codes[3])));
  _mm256_storeu_si256(
      static_cast<__m256i*>(p),
      _mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}

// Both add the products of neighbouring elements, into elements that are twice as wide.
inline Shorts multiply_bytes(Ints a, Ints b) {
  return Shorts(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
}
inline Ints multiply_shorts(Ints a, Ints b) {
  return Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

}  // namespace
}  // namespace heedful

#include "short_sums.h"
