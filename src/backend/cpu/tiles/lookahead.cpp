#include "backend/cpu/tiles/lookahead.h"

#include <algorithm>

#include "backend/cpu/buffers.h"
#include "backend/cpu/vectors/streaming.h"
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
  size_t row_axis = 0;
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
      rows.row_axis = axis;
      rows.pitch = strides[axis];
    } else {
      return std::nullopt;
    }
  }
  return rows.length > 1 ? std::optional(rows) : std::nullopt;
}

struct Iteration {
  std::vector<Rows> tiles;
  int64_t gemms = 0;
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
      ++iteration.gemms;
    } else if (const auto* branch = stmt.as<ir::If>()) {
      survey(branch->then, iteration);
    }
  }
}

Stmt note(const Rows& rows, const ir::Exprs& origin, const Services& services, Span span) {
  const int size = rows.buffer->dtype.bytes();
  // Prefetching from pages that are not there is slow.
  const Expr count = ir::min(rows.buffer->shape[rows.row_axis] - origin[rows.row_axis], rows.count);
  return services.run("look_ahead",
                      {ir::address(rows.buffer, origin, ir::Access::Read),
                       ir::cast(rows.pitch, ir::kInt64) * size, count, ir::index(rows.length * size)},
                      span);
}

/// The tiles that the statements after a loop write to global memory, as far as they are known before it.
Block note_results(const Block& after, const Services& services) {
  const std::set<Expr> later = ir::bound_in(after);
  Block notes;
  for (const Stmt& stmt : after) {
    const auto* copy = stmt.as<ir::Copy>();
    const auto rows = copy ? as_rows(copy->destination) : std::nullopt;
    if (!rows || std::ranges::any_of(rows->origin, [&](const Expr& e) { return ir::uses_any(e, later); }))
      continue;
    if (!ir::is_int(is_too_large_to_cache(rows->buffer), 1))
      notes.push_back(note(*rows, rows->origin, services, stmt->span));
  }
  return notes;
}

Stmt with_lookahead(const Stmt& stmt, const Block& after, const Services& services) {
  ir::For loop = *stmt.as<ir::For>();
  Iteration iteration;
  survey(loop.body, iteration);
  if (iteration.gemms == 0) return stmt;

  const Span span = stmt->span;
  const std::set<Expr> inner = ir::bound_in(loop.body);
  Block notes;
  for (const Rows& rows : iteration.tiles) {
    const ir::Exprs origin = ir::substitute(rows.origin, iteration.values);
    const ir::Exprs next = ir::substitute(origin, {{loop.var, loop.var + 1}});
    if (next == origin || std::ranges::any_of(next, [&](const Expr& e) { return ir::uses_any(e, inner); }))
      continue;
    notes.push_back(note(rows, next, services, span));
  }
  if (notes.empty()) return stmt;
  loop.body.insert(loop.body.begin(),
                   {services.run("begin_lookahead", {ir::index(iteration.gemms)}, span),
                    {ir::If{ir::lt(loop.var + 1, loop.extent), notes, note_results(after, services)}, span}});
  return {std::move(loop), span};
}

}  // namespace

Block plan_lookahead(const Block& block, const Services& services) {
  Block result;
  for (auto at = block.begin(); at != block.end(); ++at) {
    const Stmt stmt =
        ir::map_blocks(*at, [&](const Block& inner) { return plan_lookahead(inner, services); });
    result.push_back(stmt.as<ir::For>() ? with_lookahead(stmt, {at + 1, block.end()}, services) : stmt);
  }
  return result;
}

}  // namespace tl::backend::cpu
