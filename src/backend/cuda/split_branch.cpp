#include "backend/cuda/split_branch.h"

#include <utility>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

class Splitter {
 public:
  explicit Splitter(const analysis::Divergence& divergence) : divergence_(divergence) {}

  void split(const Block& block, const Expr& taken, Block& out) {
    for (const Stmt& stmt : block) split(stmt, taken, out);
  }

 private:
  void split(const Stmt& stmt, const Expr& taken, Block& out) {
    const Span span = stmt->span;
    const auto current = [&](const Expr& e) { return ir::substitute(e, values_); };
    const auto guarded = [&](const Stmt& inner) { out.emplace_back(ir::If{taken, {inner}}, span); };
    const auto* loop = stmt.as<ir::For>();
    if (stmt.as<ir::Alloc>()) {
      out.push_back(stmt);
    } else if (const auto* let = stmt.as<ir::Let>()) {
      const ir::Buffer kept({.name = let->var->name, .dtype = let->var->dtype, .scope = ir::Scope::Local});
      out.emplace_back(ir::Alloc{kept}, span);
      guarded({ir::Store{kept, {}, current(let->value)}, span});
      values_.emplace(let->var, ir::load(kept, {}));
    } else if (const auto* branch = stmt.as<ir::If>()) {
      Expr holds = ir::both(taken, current(branch->condition));
      if (!ir::is_pure(holds)) {
        const Expr value = std::exchange(holds, ir::var("taken", ir::kBool));
        out.emplace_back(ir::Let{holds, value}, span);
      }
      split(branch->then, holds, out);
      split(branch->otherwise, ir::both(taken, ir::negation(holds)), out);
    } else if (loop && divergence_.is_uniform(loop->extent) && current(loop->extent) == loop->extent &&
               !ir::has_jump(loop->body)) {
      ir::For outside = *loop;
      outside.body.clear();
      split(loop->body, taken, outside.body);
      out.emplace_back(outside, span);
    } else if (!stmt.as<ir::Assume>()) {
      out.emplace_back(ir::If{taken, with_values(stmt)}, span);
    }
  }

  /// Names the kept values that `stmt` uses, since an extent or an origin may not read memory.
  [[nodiscard]] Block with_values(const Stmt& stmt) const {
    Block out;
    ir::Substitution names;
    const auto name = [&](const Expr& e) {
      if (e->op != ir::Op::Var || !values_.contains(e) || names.contains(e)) return;
      out.emplace_back(ir::Let{names[e] = ir::var(e->name, e->dtype), values_.at(e)}, stmt->span);
    };
    ir::walk({stmt}, [&](const Stmt& each) {
      ir::for_each_expr(each, [&](const Expr& root) { ir::walk(root, name); });
    });
    ir::append(out, ir::substitute(Block{stmt}, names));
    return out;
  }

  const analysis::Divergence& divergence_;
  ir::Substitution values_;
};

}  // namespace

Block split_branch(const Stmt& branch, const analysis::Divergence& divergence) {
  Block out;
  Splitter(divergence).split(Block{branch}, ir::bool_const(true), out);
  return out;
}

}  // namespace tl::backend::cuda
