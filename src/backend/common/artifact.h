#pragma once
#include <span>

#include "ir/function.h"
#include "layout/fragment.h"
#include "support/diagnostic.h"
#include "support/embedded.h"

namespace tl::backend::ascend {
struct Compiled;
}

namespace tl::backend {

/// Something the compiler decided, for hints, hovers and reports to show.
struct Fact {
  enum class Kind : uint8_t { Layout, Instruction, Conversion, Pipeline, Memory, Access };
  Kind kind;
  Span span;
  std::string subject;  ///< A buffer's name, or empty.
  std::string text;
  std::optional<ir::LayoutMap> storage;  ///< The layout of a shared buffer.
  std::optional<layout::Fragment>
      holders;        ///< The layout of a fragment, or of a loop if there is no subject.
  Span cause;         ///< What decided a fragment's layout.
  int64_t bytes = 0;  ///< Of memory.
};

/// The switches of `pass_configs` that change generated code.
struct Options {
  bool fast_math = false;
  bool guard_global_accesses = true;
  bool plan_barriers = true;
  bool reuse_shared_memory = true;
  bool async_copies = true;
  bool vectorize = true;
  bool tma = true;
  bool specialise_warps = true;
  bool wgmma = true;
  bool auto_schedule = true;
  bool wide_indices = false;
  bool accesses_of_256_bits = true;
  bool elect_leaders = true;
  bool sums_in_pairs = true;
  bool small_partials = true;  ///< A thread keeps only those elements of a reducer that it adds to.
  bool derive_roles = false;
  bool hoist_guards = true;
  /// Asks for the facts that only an editor shows. Those found before a pass fails are left here.
  std::vector<Fact>* explanations = nullptr;

  /// For tensors that may start off a vector's boundary: a number of bytes that their address is a multiple
  /// of.
  std::map<ir::Buffer, int> alignments;

  /// The widest access to a buffer, or to a view of one, that the code may choose. In bytes.
  [[nodiscard]] int alignment_of(const ir::Buffer& buffer) const;
  /// Sets what a key of `pass_configs` stands for, if anything.
  void apply(std::string_view key, int64_t value);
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

/// What TMA is told of a tensor. Axes are innermost first.
struct TensorMap {
  ir::Buffer tensor;
  std::vector<int> box;
  int swizzle_bytes = 0;
  std::optional<int> type;  ///< As the driver numbers them, if the program chose one.

  /// For im2col, where `box` is the channels and the pixels. Along the width and the height alike, the first
  /// tap of the filter moves by `stride`, from `lower_corner` up to the image's size plus `upper_corner`.
  struct Window {
    int lower_corner;
    int upper_corner;
    int stride;

    bool operator==(const Window&) const = default;
  };
  std::optional<Window> window;

  bool operator==(const TensorMap&) const = default;
};

/// A generated function for one `ir::Kernel`.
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
  bool cooperative = false;      ///< All blocks must be resident at once.
  bool may_start_early = false;  ///< It waits by itself for the kernel before it.
  std::vector<TensorMap> maps;   ///< Passed after the arguments.
  int added_threads = 0;         ///< If there are any, the block is launched with one dimension.
  /// If not null, this function is for the calls in which it holds, and the next entry is for the others.
  ir::Expr condition;
  ir::Block requirements;  ///< Assertions about sizes, which each call checks before it launches.
  std::shared_ptr<const ascend::Compiled> ascend;
  Span span;
  /// CUDA: the registers that a thread may use, and how many each of its fragments and local arrays takes.
  int register_budget = 0;
  std::map<std::string, int64_t> registers;
};

/// What a back end makes of a function.
struct Artifact {
  std::string source;
  std::span<const embedded::File> headers;  ///< What `source` includes.
  std::vector<Entry> entries;               ///< For each kernel in order.
  std::vector<Fact> facts;
  std::vector<Diagnostic> warnings;  ///< The code is right, but slower than the program asked for.
};

}  // namespace tl::backend
