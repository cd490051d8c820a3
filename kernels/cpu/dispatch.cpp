#include "kernels/cpu/dispatch.h"

#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace dllama {

extern const KernelSet kPortableKernels;
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvxVnniKernels;
extern const KernelSet kAvx512VnniKernels;
extern const KernelSet kAvx512VnniZen5Kernels;
extern const KernelSet kNeonKernels;
extern const KernelSet kNeonDotprodKernels;
extern const KernelSet kNeonI8mmKernels;

namespace {

struct Feature {
  const char* name;
  bool present;
  const KernelSet* unlocks = nullptr;
};

#if defined(__x86_64__)

std::vector<Feature> detect_features() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  // The builtin also checks that the system saves the wide registers; not every compiler knows these two bits.
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  const unsigned family = (eax >> 8U & 0xFU) + (eax >> 20U & 0xFFU);
  const bool avx_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & 1U << 4U) != 0;
  const bool fma = __builtin_cpu_supports("fma");
  const bool avx2 = __builtin_cpu_supports("avx2") && fma && f16c;
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512vl");
  const bool avx512_vnni = avx512 && __builtin_cpu_supports("avx512vnni");
  return {{"sse2", true},
          {"avx", __builtin_cpu_supports("avx") != 0},
          {"f16c", f16c},
          {"fma", fma},
          {"avx2", avx2, &kAvx2Kernels},
          {"avx-vnni", avx2 && avx_vnni, &kAvxVnniKernels},
          {"avx512", avx512},
          {"avx512-vnni", avx512_vnni, &kAvx512VnniKernels},
          {"zen5", avx512_vnni && __builtin_cpu_is("amd") && family >= 0x1A, &kAvx512VnniZen5Kernels}};
}

#else

std::vector<Feature> detect_features() {
  const bool dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return {{"neon", true, &kNeonKernels},
          {"dotprod", dotprod, &kNeonDotprodKernels},
          {"i8mm", dotprod && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0, &kNeonI8mmKernels}};
}

#endif

}  // namespace

std::vector<const KernelSet*> usable_kernel_sets() {
  std::vector<const KernelSet*> sets{&kPortableKernels};
  for (const Feature& feature : detect_features()) {
    if (feature.present && feature.unlocks != nullptr) sets.insert(sets.begin(), feature.unlocks);
  }
  return sets;
}

bool cpu_has_aes() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("aes");
#else
  return (getauxval(AT_HWCAP) & HWCAP_AES) != 0;
#endif
}

std::string cpu_features() {
  std::string names;
  for (const Feature& feature : detect_features()) {
    if (feature.present) names.append(names.empty() ? "" : " ").append(feature.name);
  }
  return names;
}

}  // namespace dllama
