// What the file that is generated for a library tells the runtime that is linked into it.
#pragma once
#include "tilewright.h"

namespace tl::exported {

struct Bytes {
  const char* first;
  unsigned long size;
};

/// One kernel, built for one CPU level or one chip.
struct Build {
  const char* kernel;
  Bytes plan;
  int device;
  int level;                   ///< As `target::CpuLevel` counts, or a compute capability.
  char suffix;                 ///< The last letter of `sm_90a` or `sm_100f`.
  const void* const* entries;  ///< For the CPU: an `abi::Kernel` for each launch.
  Bytes cubin;
  Bytes ptx;
  bool is_fallback;  ///< It takes the calls whose tensors are not aligned enough for the build before it.
};

/// Called once. Each library has a copy of the runtime to itself.
const tw_library* open(const Build* builds, int count);

}  // namespace tl::exported
