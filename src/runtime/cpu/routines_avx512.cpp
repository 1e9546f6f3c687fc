// CMakeLists.txt gives this file the instruction set that its name says.
#include "runtime/cpu/routines.h"

#ifdef __x86_64__
#include "tl_gemm.h"

const tl::abi::Routines& tl::runtime::cpu::avx512_routines(bool dot_products) {
  return dot_products ? avx512::kDotProductRoutines : avx512::kRoutines;
}
#endif
