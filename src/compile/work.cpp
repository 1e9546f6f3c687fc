#include "compile/work.h"

#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "support/diagnostic.h"

namespace tl::compile {
namespace {

class Counter {
 public:
  Work work;

  void count(const ir::Kernel& kernel) {
    int64_t blocks = 1;
    for (size_t axis = 0; axis < kernel.grid.size(); ++axis)
      blocks = times(blocks, enter(kernel.block_index[axis], kernel.grid[axis], kernel.span), kernel.span);
    count(kernel.body, blocks);
  }

 private:
  static int64_t times(int64_t a, int64_t b, const Span& span) {
    // The headroom lets the products be summed.
    if (b != 0 && a > (INT64_MAX >> 8) / b)
      error("too-large", span, "this is too much work to count").raise();
    return a * b;
  }

  [[nodiscard]] int64_t longest(const ir::Expr& extent, const Span& span) const {
    const ir::Expr resolved = ir::substitute(extent, values_);
    const auto is_dynamic = [&](const ir::Expr& e) {
      return e->op == ir::Op::Load || (e->op == ir::Op::Var && !indices_.contains(e));
    };
    if (ir::contains(resolved, is_dynamic))
      error("dynamic-size", span, "work cannot be counted when a size is known only at run time").raise();
    return std::max<int64_t>(known_.bounds(resolved).max, 0);
  }

  int64_t enter(const ir::Expr& var, const ir::Expr& extent, const Span& span) {
    const int64_t length = longest(extent, span);
    indices_.insert(var);
    known_.bind(var, std::max<int64_t>(length, 1));
    return length;
  }

  void count(const ir::Block& block, int64_t runs) {
    for (const ir::Stmt& stmt : block) count(stmt, runs);
  }

  void count(const ir::Stmt& stmt, int64_t runs) {
    const auto is_counted = [](const ir::Stmt& each) { return each.as<ir::Copy>() || each.as<ir::Gemm>(); };
    if (const auto* let = stmt.as<ir::Let>()) values_[let->var] = ir::substitute(let->value, values_);
    if (!ir::contains(ir::Block{stmt}, is_counted)) return;
    if (const auto* gemm = stmt.as<ir::Gemm>()) {
      work.operations += times(runs, 2 * gemm->m() * gemm->n() * gemm->k(), stmt->span);
    } else if (const auto* copy = stmt.as<ir::Copy>()) {
      for (const ir::Region* side : {&copy->source, &copy->destination}) {
        if (side->buffer->scope != ir::Scope::Global) continue;
        int64_t bits = int64_t{side->buffer->dtype.bits} * side->buffer->dtype.lanes;
        for (const ir::Expr& extent : side->extents)
          bits = times(bits, longest(extent, stmt->span), stmt->span);
        work.global_bytes += times(runs, (bits + 7) / 8, stmt->span);
      }
    } else if (const auto* loop = stmt.as<ir::For>()) {
      count(loop->body, times(runs, enter(loop->var, loop->extent, stmt->span), stmt->span));
    } else if (stmt.as<ir::While>()) {
      error("dynamic-size", stmt->span, "work cannot be counted in a `while` loop").raise();
    } else {
      ir::for_each_block(stmt, [&](const ir::Block& inner) { count(inner, runs); });
    }
  }

  std::set<ir::Expr> indices_;
  arith::Analyzer known_;
  ir::Substitution values_;
};

}  // namespace

Work count_work(const ir::Function& function) {
  Counter counter;
  for (const ir::Kernel& kernel : function.kernels) counter.count(kernel);
  return counter.work;
}

}  // namespace tl::compile
