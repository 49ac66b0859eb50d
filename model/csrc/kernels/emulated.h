// For tests: another CPU's intrinsics, through SIMDe, so that its kernels run on any AVX2 machine.
#pragma once

#include <immintrin.h>

#include <cstring>

#define SIMDE_ENABLE_NATIVE_ALIASES
#ifdef HEEDFUL_AVX512
#include <simde/x86/avx512.h>
#else
#include <simde/arm/neon.h>
#endif
