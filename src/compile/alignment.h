#pragma once
#include <map>

#include "ir/function.h"

namespace tl::compile {

/// What a program's own statements ask of where a tensor starts on a GPU. The vectors and the TMA that the
/// compiler chooses are not among them, since it can do without those.
struct Demand {
  int alignment = 1;     ///< In bytes.
  std::string reason;    ///< With the line.
  bool exposed = false;  ///< Its address goes where the compiler cannot follow, such as to C code.
};

/// By the global buffer that owns the memory.
[[nodiscard]] std::map<ir::Buffer, Demand> alignment_demands(const ir::Function& function);

}  // namespace tl::compile
