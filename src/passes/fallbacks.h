#pragma once
#include <functional>

#include "arith/analyzer.h"
#include "ir/function.h"

namespace tl::passes {

/// Whether a target has an instruction for an operation. It is asked about each use, so the answer may depend
/// on types, shapes and scopes. An empty function answers no.
struct NativeOperations {
  /// About an asynchronous `Copy`, an `AtomicUpdate`, an `Im2col`, and a `Gemm` outside tensor memory that
  /// is sparse, has scales or is of 4-bit integers, and about the instructions of `ir/instructions/hints.h`.
  std::function<bool(const ir::Stmt&, const ir::Kernel&)> has_statement;
  /// About an expression that `ir::is_packed`.
  std::function<bool(const ir::Expr&)> has_packed_arithmetic;
};

/// One use of an operation that was expanded. `text` names what it became, and then what it was.
struct Fallback {
  Span span;
  std::string_view text;
};

/// Expands the operations that a target lacks into ones that every target has, and lists them in `used`. With
/// the default `native` it gives their meaning, which the interpreter, the checks and the editor rely on.
///
///   atomic_add(C[r :+ 64, 0 :+ 32], acc)   =>   for i0, i1 in parallel(64, 32):
///                                                   atomic_add(C[r + i0, i1], acc[i0, i1])
///   lane(pack(a, b) + pack(c, d), 1)       =>   b + d
///
/// Needs: a function as it was traced.
/// Gives: only those of the operations above that `native` has. New statements keep the operation's place.
[[nodiscard]] ir::Function expand_missing_operations(ir::Function function,
                                                     const NativeOperations& native = {},
                                                     std::vector<Fallback>* used = nullptr);

/// The same for one statement, which a back end took and then found that it cannot do. `fallback_of` is what
/// to say of it, and is empty for a hint that is merely dropped.
[[nodiscard]] ir::Block expand_operation(const ir::Stmt& stmt, const ir::Kernel& kernel,
                                         const arith::Analyzer& known);
[[nodiscard]] std::string_view fallback_of(const ir::Stmt& stmt);

/// The load of the four scales that one of an operand's `rows` has for step number `step` of 64 along K.
/// `words` is that operand's region of `scales`, which are not in tensor memory.
[[nodiscard]] ir::Expr scale_word(const ir::Gemm::Scales& scales, const ir::Region& words, int64_t rows,
                                  const ir::Expr& row, const ir::Expr& step);

}  // namespace tl::passes
