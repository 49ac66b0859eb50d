// For tests: another CPU's intrinsics, through SIMDe, so that its kernels run on any AVX2 machine.
#pragma once

#include <immintrin.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#ifdef HEEDFUL_NEON
#include <simde/arm/neon.h>
#else
#include <simde/x86/avx512.h>

// SIMDe 0.7 gives this alias the wrong arguments.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16

// And it lacks these two.
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps(x)                                                                         \
  __builtin_shufflevector(_mm256_cvtph_ps(_mm256_castsi256_si128(x)),                              \
                          _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1)), 0, 1, 2, 3, 4, 5, 6, 7, \
                          8, 9, 10, 11, 12, 13, 14, 15)
#define _mm512_cvtps_ph(x, mode)                                                          \
  _mm256_set_m128i(                                                                       \
      _mm256_cvtps_ph(__builtin_shufflevector(x, x, 8, 9, 10, 11, 12, 13, 14, 15), mode), \
      _mm256_cvtps_ph(__builtin_shufflevector(x, x, 0, 1, 2, 3, 4, 5, 6, 7), mode))
#endif
