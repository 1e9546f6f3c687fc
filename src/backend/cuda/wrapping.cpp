// Integers wrap in the language, but NVRTC takes signed overflow to be impossible, and has no flag against
// that. So arithmetic on data is made unsigned. Indices stay signed, which lets NVRTC keep them out of 64
// bits.
#include "analysis/data.h"
#include "arith/hashes.h"
#include "backend/cuda/lowering.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

bool can_overflow(const Expr& e) {
  return arith::can_overflow(e) || (e->op == Op::Shl && e->dtype.is_index());
}

bool drops_high_word(const Expr& e) {
  if (e->op != Op::Cast) return false;
  const ir::DType from = e->args[0]->dtype;
  return (from == ir::kInt64 || from == ir::kUInt64) && e->dtype.is_integer() && e->dtype.bits < 64;
}

class Wrapper {
 public:
  Wrapper(const ir::Block& body, const arith::Analyzer& known) : data_(body, known), known_(known) {}

  ir::Block rewrite(const ir::Block& body) {
    const auto in_index = [&](const Expr& e) { return wrap_index(e); };
    return ir::rewrite(body, [&](const ir::Stmt& stmt) -> ir::Block {
      if (const auto* store = stmt.as<ir::Store>())
        return {{ir::Store{store->buffer, ir::map_all(store->indices, in_index), wrap(store->value)},
                 stmt->span}};
      if (stmt.as<ir::For>()) return {stmt};
      return {ir::map_exprs(stmt, [&](const Expr& e) { return wrap(e); })};
    });
  }

 private:
  /// A shift that may push bits out has the whole range of its type.
  [[nodiscard]] bool fits(const Expr& e) const {
    return arith::fits_its_type(e, known_) && (e->op != Op::Shl || known_.bounds(e).min > INT32_MIN);
  }

  Expr as_unsigned(const Expr& e) {
    const ir::DType dtype = e->dtype == ir::kInt32 ? ir::kUInt32 : ir::kUInt64;
    if (!can_overflow(e) || !data_.reaches(e)) return ir::cast(wrap(e), dtype);
    if (e->op == Op::Neg) return ir::number(0, dtype) - as_unsigned(e->args[0]);
    return ir::binary(e->op, as_unsigned(e->args[0]), as_unsigned(e->args[1]));
  }

  Expr wrap_index(const Expr& e) {
    if (drops_high_word(e) && data_.reaches(e)) return wrap(e);
    return ir::map_args(e, [&](const Expr& arg) { return wrap_index(arg); });
  }

  Expr wrap(const Expr& e) {
    if (e->op == Op::Load || e->op == Op::Address) return wrap_index(e);
    if (drops_high_word(e) && data_.reaches(e))
      return ir::cast(ir::call_extern("tl::low_word", {wrap(e->args[0])}, ir::kInt32), e->dtype);
    if (can_overflow(e) && data_.reaches(e) && !fits(e)) return ir::cast(as_unsigned(e), e->dtype);
    return ir::map_args(e, [&](const Expr& arg) { return wrap(arg); });
  }

  analysis::Data data_;
  const arith::Analyzer& known_;
};

}  // namespace

void wrap_arithmetic(Lowering& lowering) {
  lowering.kernel.body = Wrapper(lowering.kernel.body, lowering.known).rewrite(lowering.kernel.body);
}

}  // namespace tl::backend::cuda
