#include "passes/nested_loads.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Op;
using ir::Stmt;

constexpr int kLongestUnnamedChain = 3;

int chain_length(const Expr& e) {
  if (!e->reads_memory) return 0;
  int longest = 0;
  for (const Expr& arg : e->args) longest = std::max(longest, chain_length(arg));
  return longest + (e->buffer && !e->args.empty() ? 1 : 0);
}

class Namer {
 public:
  explicit Namer(Span span) : span_(span) {}

  /// `e` is evaluated only if `reached` holds.
  Expr rewrite(const Expr& e, const Expr& reached, bool in_index) {
    if (!e->reads_memory) return e;
    Expr test;
    int place = 0;
    const Expr changed = ir::map_args(e, [&](const Expr& arg) {
      if (!ir::is_lazy(e)) return rewrite(arg, reached, in_index || e->buffer);
      if (place++ == 0) return test = name(rewrite(arg, reached, in_index), reached);
      const bool if_true = place == 2 && e->op != Op::Or;
      return rewrite(arg, ir::both(reached, if_true ? test : ir::negation(test)), in_index);
    });
    return in_index && e->buffer && e->op != Op::Address ? name(changed, reached) : changed;
  }

  Block names;

 private:
  Expr name(const Expr& value, const Expr& reached) {
    Expr var = ir::var("link", value->dtype);
    names.emplace_back(ir::Let{var, ir::select(reached, value, ir::number(0, value->dtype))}, span_);
    return var;
  }

  Span span_;
};

Block with_names(const Stmt& original) {
  Namer namer(original->span);
  const Stmt stmt = ir::map_exprs(original, [&](const Expr& e) {
    return chain_length(e) > kLongestUnnamedChain ? namer.rewrite(e, ir::bool_const(true), false) : e;
  });
  Block result = std::move(namer.names);
  const auto* loop = stmt.as<ir::While>();
  if (!loop || result.empty()) {
    result.push_back(stmt);
    return result;
  }
  const Stmt leave{ir::Jump{ir::Jump::Kind::Break}, stmt->span};
  result.emplace_back(ir::If{ir::negation(loop->condition), {leave}}, stmt->span);
  ir::append(result, loop->body);
  return {{ir::While{ir::bool_const(true), result}, stmt->span}};
}

}  // namespace

ir::Function name_nested_loads(ir::Function function) {
  for (ir::Kernel& kernel : function.kernels) kernel.body = ir::rewrite(kernel.body, with_names);
  return function;
}

}  // namespace tl::passes
