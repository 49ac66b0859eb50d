// AVX-512: with VNNI on Intel from Cascade Lake on and on AMD from Zen 4 on; without it on Skylake.
#pragma once

#ifdef HEEDFUL_EMULATE
#include "emulated.h"
#else
#include <immintrin.h>
#endif

namespace heedful {
namespace {

constexpr int kLanes = 16;
constexpr int kTileRows = 6, kFloatTileRows = 8, kTileVectors = 2;
constexpr uint8_t kWeightOffset = 128;

using Floats = float __attribute__((vector_size(64)));
using Ints = int32_t __attribute__((vector_size(64)));

inline Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
inline Floats max(Floats a, Floats b) { return _mm512_max_ps(a, b); }
inline bool any(Ints mask) { return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask)); }

inline Floats widen(const Half* p) {
  return _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(p)));
}
inline void narrow(Floats x, Half* p) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(p), _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

// Stores a block's codes, which fit in bytes.
inline void store_codes(const Ints (&codes)[2], void* p) {
  using Narrow = int8_t __attribute__((vector_size(16)));
  const Narrow bytes[] = {__builtin_convertvector(codes[0], Narrow),
                          __builtin_convertvector(codes[1], Narrow)};
  __builtin_memcpy(p, bytes, sizeof bytes);
}

#ifdef HEEDFUL_AVX512_VNNI
#define HEEDFUL_KERNELS kAvx512VnniKernels
constexpr char kIsa[] = "avx512-vnni";
constexpr int kIntegerSparseCost = 8;  // since a dense step is so cheap

// Adds four products of a weight and a code to each lane.
inline Ints dot4(Ints sum, Ints weights, Ints codes) {
  return Ints(_mm512_dpbusd_epi32(__m512i(sum), __m512i(weights), __m512i(codes)));
}
inline Ints scale_block(Ints sum, Ints multiplier) { return sum * multiplier; }
inline int32_t block_start(int low, int high) { return low + high; }
inline int32_t block_multiplier(int multiplier) { return multiplier; }

#else
#define HEEDFUL_KERNELS kAvx512BwKernels
constexpr char kIsa[] = "avx512-bw";

using Shorts = uint16_t __attribute__((vector_size(64)));

inline Shorts multiply_bytes(Ints a, Ints b) {
  return Shorts(_mm512_maddubs_epi16(__m512i(a), __m512i(b)));
}
inline Ints multiply_shorts(Ints a, Ints b) {
  return Ints(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}
#endif

}  // namespace
}  // namespace heedful

#ifdef HEEDFUL_AVX512_BW
#include "short_sums.h"
#endif
