#include "runtime/cpu/routines.h"

#include "tl_gemm.h"

const tl::abi::Routines& tl::runtime::cpu::portable_routines() { return TL_WIDTH::kRoutines; }
