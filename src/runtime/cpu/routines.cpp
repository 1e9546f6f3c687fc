#include "runtime/cpu/routines.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace tl::runtime::cpu {

#ifdef __x86_64__

int supported_level() {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !f16c) return 0;
  if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return 1;
  }
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vnni") ? 3 : 2;
}

const abi::Routines& routines_for(int level) {
  return level == 0 ? portable_routines() : level == 1 ? avx2_routines() : avx512_routines(level == 3);
}

#else

int supported_level() { return 0; }
const abi::Routines& routines_for(int /*level*/) { return portable_routines(); }

#endif

}  // namespace tl::runtime::cpu
