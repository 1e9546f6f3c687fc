// Integers wrap in the language, but NVRTC takes signed overflow to be impossible, and has no flag against
// that. So arithmetic on data is made unsigned. Indices stay signed, which lets NVRTC keep them out of 64
// bits.
#include <utility>

#include "arith/hashes.h"
#include "backend/cuda/lowering.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

bool can_overflow(const Expr& e) {
  const bool grows =
      e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul || e->op == Op::Neg || e->op == Op::Shl;
  return grows && e->dtype.is_index();
}

bool drops_high_word(const Expr& e) {
  if (e->op != Op::Cast) return false;
  const ir::DType from = e->args[0]->dtype;
  return (from == ir::kInt64 || from == ir::kUInt64) && e->dtype.is_integer() && e->dtype.bits < 64;
}

class Wrapper {
 public:
  Wrapper(const ir::Block& body, const arith::Analyzer& known) : known_(known) {
    for (size_t before = SIZE_MAX; std::exchange(before, count()) != count();) {
      ir::walk(body, [&](const ir::Stmt& stmt) {
        if (const auto* let = stmt.as<ir::Let>(); let && is_data(let->value)) values_.insert(let->var);
        const auto* store = stmt.as<ir::Store>();
        if (store && store->indices.empty() && is_data(store->value)) variables_.insert(store->buffer);
      });
    }
  }

  ir::Block rewrite(const ir::Block& body) {
    return ir::rewrite(body, [&](const ir::Stmt& stmt) -> ir::Block {
      if (const auto* store = stmt.as<ir::Store>())
        return {{ir::Store{store->buffer, store->indices, wrap(store->value)}, stmt->span}};
      if (stmt.as<ir::For>()) return {stmt};
      return {ir::map_exprs(stmt, [&](const Expr& e) { return wrap(e); })};
    });
  }

 private:
  [[nodiscard]] size_t count() const { return values_.size() + variables_.size(); }

  [[nodiscard]] bool is_data(const Expr& root) const {
    return arith::wraps_on_purpose(root, known_) || ir::contains(root, [&](const Expr& e) {
             if (e->op == Op::Load) return !e->args.empty() || variables_.contains(e->buffer);
             return e->op == Op::Atomic || values_.contains(e);
           });
  }

  Expr as_unsigned(const Expr& e) {
    const ir::DType dtype = e->dtype == ir::kInt32 ? ir::kUInt32 : ir::kUInt64;
    if (!can_overflow(e) || !is_data(e)) return ir::cast(wrap(e), dtype);
    if (e->op == Op::Neg) return ir::number(0, dtype) - as_unsigned(e->args[0]);
    return ir::binary(e->op, as_unsigned(e->args[0]), as_unsigned(e->args[1]));
  }

  Expr wrap(const Expr& e) {
    if (e->op == Op::Load || e->op == Op::Address) return e;
    if (drops_high_word(e) && is_data(e))
      return ir::cast(ir::call_extern("tl::low_word", {wrap(e->args[0])}, ir::kInt32), e->dtype);
    const int64_t most = e->dtype == ir::kInt32 ? INT32_MAX : arith::Interval::kInfinity - 1;
    if (can_overflow(e) && is_data(e) && !known_.bounds(e).inside(-most, most))
      return ir::cast(as_unsigned(e), e->dtype);
    return ir::map_args(e, [&](const Expr& arg) { return wrap(arg); });
  }

  const arith::Analyzer& known_;
  std::set<Expr> values_;
  std::set<ir::Buffer> variables_;
};

}  // namespace

void wrap_arithmetic(Lowering& lowering) {
  lowering.kernel.body = Wrapper(lowering.kernel.body, lowering.known).rewrite(lowering.kernel.body);
}

}  // namespace tl::backend::cuda
