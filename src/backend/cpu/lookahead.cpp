#include "backend/cpu/lookahead.h"

#include <algorithm>

#include "backend/cpu/buffers.h"
#include "ir/traverse.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

/// A region of global memory as rows of neighbouring elements.
struct Rows {
  ir::Buffer buffer;
  ir::Exprs origin;
  Expr pitch;
  int64_t count = 1;
  int64_t length = 1;
};

std::optional<Rows> as_rows(const ir::Region& region) {
  const auto extents = ir::as_ints(region.extents);
  if (!extents || region.buffer->scope != ir::Scope::Global || region.buffer.storage()->address)
    return std::nullopt;
  const ir::Exprs strides = ir::strides_of(region.buffer);
  Rows rows{region.buffer, region.origin, ir::index(0)};
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t extent = (*extents)[axis];
    if (extent == 1) continue;
    if (ir::is_int(strides[axis], 1)) {
      rows.length = extent;
    } else if (rows.count == 1) {
      rows.count = extent;
      rows.pitch = strides[axis];
    } else {
      return std::nullopt;
    }
  }
  return rows.length > 1 ? std::optional(rows) : std::nullopt;
}

struct Iteration {
  std::vector<Rows> tiles;
  int64_t products = 0;
  ir::Substitution
      values;  ///< What the body reads from global memory to find its tiles, as in paged attention.
};

void survey(const Block& block, Iteration& iteration) {
  for (const Stmt& stmt : block) {
    if (const auto* copy = stmt.as<ir::Copy>()) {
      if (auto rows = as_rows(copy->source)) iteration.tiles.push_back(*std::move(rows));
    } else if (const auto* let = stmt.as<ir::Let>()) {
      const bool repeatable = !let->value->has_effects && !ir::contains(let->value, [](const Expr& e) {
        return e->buffer && (e->buffer->scope != ir::Scope::Global || e->buffer.storage()->address);
      });
      if (repeatable && let->var->dtype.is_integer() && let->value->size < 64) {
        iteration.values[let->var] = ir::substitute(let->value, iteration.values);
      }
    } else if (stmt.as<ir::Gemm>()) {
      ++iteration.products;
    } else if (const auto* branch = stmt.as<ir::If>()) {
      survey(branch->then, iteration);
    }
  }
}

}  // namespace

Block plan_lookahead(const Block& block, const Services& services) {
  return ir::rewrite(block, [&](const Stmt& stmt) -> Block {
    const auto* loop = stmt.as<ir::For>();
    Iteration iteration;
    if (loop) survey(loop->body, iteration);
    if (iteration.products == 0) return {stmt};

    const Span span = stmt->span;
    const std::set<Expr> inner = bound_in(loop->body);
    Block notes;
    int64_t bytes = 0;
    for (const Rows& rows : iteration.tiles) {
      const ir::Exprs origin = ir::substitute(rows.origin, iteration.values);
      const ir::Exprs next = ir::substitute(origin, {{loop->var, loop->var + 1}});
      if (next == origin || std::ranges::any_of(next, [&](const Expr& e) { return ir::uses_any(e, inner); }))
        continue;
      notes.push_back(services.run("look_ahead",
                                   {ir::address(rows.buffer, next, ir::Access::Read), rows.pitch,
                                    ir::index(rows.count), ir::index(rows.length)},
                                   span));
      bytes += rows.count * rows.length * rows.buffer->dtype.bytes();
    }
    if (notes.empty()) return {stmt};
    notes.insert(notes.begin(),
                 services.run("begin_lookahead", {ir::index(bytes / iteration.products)}, span));
    ir::For changed = *loop;
    changed.body.insert(changed.body.begin(), {ir::If{ir::lt(loop->var + 1, loop->extent), notes}, span});
    return {{std::move(changed), span}};
  });
}

}  // namespace tl::backend::cpu
