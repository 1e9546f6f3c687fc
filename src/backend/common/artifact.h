#pragma once
#include <span>

#include "ir/function.h"
#include "support/embedded.h"

namespace tl::backend {

/// The switches of `pass_configs` that change generated code.
struct Options {
  bool fast_math = false;
  bool guard_global_accesses = true;
  bool plan_barriers = true;
  bool reuse_shared_memory = true;
  bool async_copies = true;
  bool vectorize = true;
};

/// Something the compiler decided, for hints, hovers and reports to show.
struct Fact {
  enum class Kind : uint8_t { Layout, Instruction, Conversion, Pipeline, Memory };
  Kind kind;
  Span span;
  std::string subject;  ///< A buffer's name, or empty.
  std::string text;
};

/// Where a shared buffer lies in the block's dynamic shared memory. Buffers that are never live
/// together may overlap.
struct SharedPlacement {
  ir::Buffer buffer;
  int64_t offset = 0;
  int64_t bytes = 0;
  int first_line = 0;
  int last_line = 0;
};

/// The generated function for one `ir::Kernel`.
struct Entry {
  /// A global buffer's address, or a symbol's value.
  struct Argument {
    ir::Buffer buffer;
    ir::Expr var;
    int alignment = 1;  ///< In bytes; the code relies on it, so the caller must check it.
  };

  std::string symbol;
  std::vector<Argument> arguments;
  int64_t shared_bytes = 0;  ///< CUDA: dynamic shared memory. CPU: one worker's scratch memory.
  std::vector<SharedPlacement> shared;
  bool cooperative = false;  ///< All blocks must be resident at once.
};

/// What a back end makes of a function.
struct Artifact {
  std::string source;
  std::span<const embedded::File> headers;  ///< What `source` includes.
  std::vector<Entry> entries;               ///< One per kernel, in order.
  std::vector<Fact> facts;
};

}  // namespace tl::backend
