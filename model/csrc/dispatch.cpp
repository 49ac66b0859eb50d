#include "dispatch.h"

#if defined(__aarch64__) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace heedful {

std::vector<const Kernels*> supported_kernels() {
  std::vector<const Kernels*> found;
#if defined(HEEDFUL_AVX2)
  // Every CPU with AVX2 and FMA has F16C, and every one with AVX-512BW has DQ and VL.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
#if defined(HEEDFUL_EMULATE)
  found = {&kAvx2Kernels, &kAvx512BwKernels, &kAvx512VnniKernels, &kNeonKernels};
#else
  if (__builtin_cpu_supports("avx512vnni")) found.push_back(&kAvx512VnniKernels);
  if (__builtin_cpu_supports("avx512bw")) found.push_back(&kAvx512BwKernels);
  found.push_back(&kAvx2Kernels);
#endif
#elif defined(HEEDFUL_NEON) && defined(__linux__)
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&kNeonKernels);
#elif defined(HEEDFUL_NEON) && defined(__APPLE__)
  found.push_back(&kNeonKernels);
#endif
  return found;
}

}  // namespace heedful
