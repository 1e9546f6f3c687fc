#pragma once
#include "tl_abi.h"

namespace tl::runtime::cpu {

/// The best level that this processor and its operating system support, as `target::CpuLevel` counts.
[[nodiscard]] int supported_level();

/// The prebuilt routines for kernels of that level, which must be supported.
[[nodiscard]] const abi::Routines& routines_for(int level);

const abi::Routines& portable_routines();
const abi::Routines& avx2_routines();
const abi::Routines& avx512_routines(bool dot_products);

}  // namespace tl::runtime::cpu
