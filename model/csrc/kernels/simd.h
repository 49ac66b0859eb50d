// Portable vector helpers, on top of the few primitives that each instruction set supplies.
#pragma once

#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "../kernels.h"

#if defined(HEEDFUL_AVX2)
#include "avx2.h"
#elif defined(HEEDFUL_AVX512_BW) || defined(HEEDFUL_AVX512_VNNI)
#include "avx512.h"
#elif defined(HEEDFUL_NEON)
#include "neon.h"
#endif

// Loops over a tile's registers must vanish, or the tile lives in memory.
#define HEEDFUL_UNROLL _Pragma("GCC unroll 16")
#define HEEDFUL_UNROLL_4 _Pragma("GCC unroll 4")

namespace heedful {
namespace {

constexpr int kPanel = kLanes * kTileVectors;
constexpr int kLineBytes = 64, kLineFloats = kLineBytes / sizeof(float);

using Words = uint32_t __attribute__((vector_size(sizeof(Ints))));  // sums that may wrap around
using Floats4 = float __attribute__((vector_size(16)));

template <int N>
using Constant = std::integral_constant<int, N>;

// Calls f(Constant<n>), for an n from 1 to Max that is known only at run time.
template <int Max, typename F>
inline void with_constant(int n, F f) {
  if (n == Max) return f(Constant<Max>());
  if constexpr (Max > 1) with_constant<Max - 1>(n, f);
}

// Calls f(i, count) over n values, a vector at a time. Only the last count can be short.
template <typename F>
inline void for_vectors(int n, F f) {
  int i = 0;
  for (; i + kLanes <= n; i += kLanes) f(i, Constant<kLanes>());
  if (i < n) f(i, n - i);
}

// Makes the compiler finish a value here, in a register. Left alone, it regroups a tile's integer
// sums into a tree, and spills the leaves.
template <typename V>
inline void pin([[maybe_unused]] V& v) {
#if defined(__aarch64__)
  asm volatile("" : "+w"(v));
#elif !defined(HEEDFUL_EMULATE)
  asm volatile("" : "+v"(v));
#endif
}

template <typename V = Floats>
inline V load(const void* p) {
  V v;
  std::memcpy(&v, p, sizeof v);
  return v;
}

inline Floats splat(float x) { return x - Floats{}; }
inline Floats magnitude(Floats x) { return Floats(Ints(x) & 0x7fffffff); }
inline Ints splat_word(const void* p) { return load<int32_t>(p) + Ints{}; }

inline Floats load(const float* p, Constant<kLanes>, float = 0) { return load(p); }
inline Floats load(const float* p, int count, float fill = 0) {
  Floats v = splat(fill);
  std::memcpy(&v, p, count * sizeof(float));
  return v;
}

inline Floats load(const Half* p, Constant<kLanes>) { return widen(p); }
inline Floats load(const Half* p, int count) {
  Half padded[kLanes] = {};
  std::memcpy(padded, p, count * sizeof(Half));
  return widen(padded);
}

inline void store(Floats v, float* p, Constant<kLanes> = {}) { std::memcpy(p, &v, sizeof v); }
inline void store(Floats v, float* p, int count) { std::memcpy(p, &v, count * sizeof(float)); }
template <typename Count>
inline void store(Floats v, Half* p, Count count) {
  Half halves[kLanes];
  narrow(v, halves);
  std::memcpy(p, halves, count * sizeof(Half));
}

// Combines the lanes, in a fixed order.
template <typename F>
inline float fold(Floats v, F f) {
  const auto* quarters = reinterpret_cast<const char*>(&v);
  Floats4 x = load<Floats4>(quarters);
  for (int i = 1; i < kLanes / 4; ++i) x = f(x, load<Floats4>(quarters + 16 * i));
  x = f(x, Floats4{x[2], x[3], x[2], x[3]});
  return f(x[0], x[1]);
}
inline float sum(Floats v) {
  return fold(v, [](auto a, auto b) { return a + b; });
}
inline float largest(Floats v) {
  return fold(v, [](auto a, auto b) { return a > b ? a : b; });
}

// The sums of neighbouring lanes: those of a, and then those of b.
template <int... I>
inline Floats pair_sums(Floats a, Floats b, std::integer_sequence<int, I...>) {
  auto lane = [&](int i) { return i < kLanes ? a[i % kLanes] : b[i % kLanes]; };
  return Floats{lane(2 * I)...} + Floats{lane(2 * I + 1)...};
}

// Lane i is the sum of the lanes of v[i]. It takes far fewer steps than a `sum` of each.
template <int N = kLanes>
inline Floats sums(const Floats* v) {
  if constexpr (N == 1) {
    return *v;
  } else {
    return pair_sums(sums<N / 2>(v), sums<N / 2>(v + N / 2),
                     std::make_integer_sequence<int, kLanes>());
  }
}

// Adding this leaves a small float, rounded to an integer, in the low bits.
constexpr float kRounder = 0x1.8p23f;

// eˣ for x ≤ 0, within 3e-7 of it. NaN stays NaN. Results stop at e⁻⁶⁰: far too small to count,
// yet large enough that products with them are not subnormal, which x86 computes very slowly.
inline Floats exp_negative(Floats x) {
  x = max(splat(-60.0f), x);
  const Floats rounded = fma(x, splat(1.44269504f), splat(kRounder));
  const Floats n = rounded - kRounder;  // x = n·ln 2 + r
  const Floats r = fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), x));
  Floats series = splat(1.0f / 720);
  series = fma(series, r, splat(1.0f / 120));
  series = fma(series, r, splat(1.0f / 24));
  series = fma(series, r, splat(1.0f / 6));
  series = fma(series, r, splat(0.5f));
  series = fma(series, r, splat(1.0f));
  series = fma(series, r, splat(1.0f));
  return series * Floats((Ints(rounded) + 127) << 23);
}

}  // namespace
}  // namespace heedful
