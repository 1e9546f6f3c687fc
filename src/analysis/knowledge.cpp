#include "analysis/knowledge.h"

#include <numeric>
#include <utility>

#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::analysis {

using arith::Analyzer;

Analyzer known_at_entry(const ir::Function& function, const ir::Kernel& kernel) {
  Analyzer known;
  for (const ir::Param& param : function.params) {
    if (!param.buffer) continue;
    for (const ir::Expr& extent : param.buffer->shape) {
      if (extent->op != ir::Op::Int) known.assume(ir::ge(extent, 0));
    }
  }
  for (const ir::Stmt& check : function.checks) {
    if (const auto* assertion = check.as<ir::Assert>()) known.assume(assertion->condition);
  }
  known.assume(kernel.condition);
  for (int axis = 0; axis < 3; ++axis) {
    known.bind(kernel.block_index[axis], kernel.grid[axis]);
    known.bind(kernel.thread_index[axis], kernel.threads[axis]);
  }
  return known;
}

void learn_from(const ir::Stmt& stmt, Analyzer& known) {
  if (const auto* assumption = stmt.as<ir::Assume>()) known.assume(assumption->condition);
  const auto* let = stmt.as<ir::Let>();
  if (!let || !let->var->dtype.is_index() || let->value->has_effects) return;
  int64_t divisor = known.divisor(let->value);
  if (arith::fits_its_type(let->value, known)) {
    known.bind(let->var, known.bounds(let->value));
  } else {
    divisor = std::gcd(divisor, int64_t{1} << 30);  // It may wrap, which only powers of two survive.
  }
  if (divisor > 1) known.assume(ir::eq(let->var % divisor, 0));
}

ir::Stmt map_blocks_knowing(const ir::Stmt& stmt, const Analyzer& known,
                            const std::function<ir::Block(const ir::Block&, const Analyzer&)>& change) {
  bool first = true;
  return ir::map_blocks(stmt, [&](const ir::Block& block) {
    const bool is_first = std::exchange(first, false);
    if (block.empty()) return block;
    Analyzer inside = known;
    if (const auto* loop = stmt.as<ir::For>()) inside.bind(loop->var, loop->extent);
    if (const auto* loop = stmt.as<ir::Parallel>()) {
      for (size_t axis = 0; axis < loop->vars.size(); ++axis)
        inside.bind(loop->vars[axis], loop->extents[axis]);
    }
    if (const auto* branch = stmt.as<ir::If>()) {
      inside.assume(is_first ? branch->condition : ir::negation(branch->condition));
    }
    return change(block, inside);
  });
}

ir::Block rewrite_knowing(const ir::Block& block, Analyzer known, const KnowingRewrite& change) {
  ir::Block result;
  for (const ir::Stmt& stmt : block) {
    if (const auto replacement = change(stmt, known)) {
      ir::append(result, *replacement);
    } else {
      result.push_back(map_blocks_knowing(stmt, known, [&](const ir::Block& inner, const Analyzer& inside) {
        return rewrite_knowing(inner, inside, change);
      }));
    }
    learn_from(stmt, known);
  }
  return result;
}

}  // namespace tl::analysis
