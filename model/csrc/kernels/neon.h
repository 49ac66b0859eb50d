// NEON with the dot product extension: Graviton 2 and later, and Apple silicon.
#pragma once

#ifdef HEEDFUL_EMULATE
#include "emulated.h"
#else
#include <arm_neon.h>
#endif

#define HEEDFUL_KERNELS kNeonKernels

namespace heedful {
namespace {

constexpr char kIsa[] = "neon-dot";
constexpr int kLanes = 4;
constexpr int kTileRows = 4, kFloatTileRows = 6, kTileVectors = 4;
constexpr int kIntegerSparseCost = 3;
constexpr uint8_t kWeightOffset = 0;  // both operands are signed

using Floats = float __attribute__((vector_size(16)));
using Ints = int32_t __attribute__((vector_size(16)));

inline Floats fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
inline Floats max(Floats a, Floats b) { return vmaxq_f32(a, b); }
inline bool any(Ints mask) { return vmaxvq_u32(uint32x4_t(mask)); }

inline Floats widen(const Half* p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
inline void narrow(Floats x, Half* p) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(x))); }

// Stores a block's codes, which fit in bytes.
inline void store_codes(const Ints (&codes)[8], void* p) {
  for (int i = 0; i < 8; i += 2) {
    const int16x8_t shorts = vcombine_s16(vmovn_s32(codes[i]), vmovn_s32(codes[i + 1]));
    vst1_s8(static_cast<int8_t*>(p) + 4 * i, vmovn_s16(shorts));
  }
}

// Adds four products of a weight and a code to each lane.
inline Ints dot4(Ints sum, Ints weights, Ints codes) {
  return vdotq_s32(sum, int8x16_t(weights), int8x16_t(codes));
}
inline Ints scale_block(Ints sum, Ints multiplier) { return sum * multiplier; }
inline int32_t block_start(int low, int high) { return low + high; }
inline int32_t block_multiplier(int multiplier) { return multiplier; }

}  // namespace
}  // namespace heedful
