// CMakeLists.txt gives this file the instruction set that its name says.
#include "runtime/cpu/routines.h"

#ifdef __x86_64__
#include "tl_gemm.h"

const tl::abi::Routines& tl::runtime::cpu::avx2_routines() { return avx2::kRoutines; }
#endif
