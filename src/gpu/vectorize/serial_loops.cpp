#include "gpu/vectorize/serial_loops.h"
#include <numeric>
#include "analysis/knowledge.h"

namespace tl::gpu {

namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

/// Whether the body only computes, and each memory that it writes has that one access.
bool can_move_accesses(const Block& body) {
  std::map<ir::Buffer, int> accesses;
  const bool does_more = ir::contains(body, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) { ++accesses[buffer.storage()]; });
    return !(stmt.as<ir::Let>() || stmt.as<ir::Store>() || stmt.as<ir::If>()) ||
           ir::evaluates(stmt, [](const Expr& e) {
             return e->has_effects || (e->buffer && e->buffer.storage()->address);
           });
  });
  return !does_more && std::ranges::all_of(ir::effects_of(body).written, [&](const ir::Buffer& buffer) {
    return !is_memory(buffer) || (accesses[buffer] == 1 && !buffer->address);
  });
}

/// The iterations that fill the widest access of a run that the loop walks along; 1 if there is none.
int64_t lanes_of(const ir::For& loop, const Storage& storage, arith::Analyzer known) {
  known.bind(loop.var, loop.extent);
  int64_t lanes = 1;
  ir::for_each_element(loop.body, [&](const ir::Buffer& buffer, const ir::Exprs& indices, ir::Access) {
    if (!is_memory(buffer) || indices.empty() || known.stride(indices.back(), loop.var) != 1) return;
    const int64_t width = std::gcd<int64_t>(loop.extent->integer, 16 / buffer->dtype.bytes());
    const Expr strip = ir::var("strip"), lane = ir::var("lane");
    arith::Analyzer split = known;
    split.bind(strip, loop.extent->integer / 2);
    split.bind(lane, 2);
    if (width > lanes && storage.is_aligned_run(
                             buffer, ir::substitute(indices, {{loop.var, strip * 2 + lane}}), lane, 2, split))
      lanes = width;
  });
  return lanes;
}

}  // namespace

Block vectorize_serial_loops(const ir::Kernel& kernel, const Storage& storage, const Context& context) {
  using Kind = ir::For::Kind;
  const auto is_candidate = [](const Stmt& stmt) {
    const auto* loop = stmt.as<ir::For>();
    if (!loop || loop->kind == Kind::Vectorized || loop->factor != 0 || loop->var->dtype != ir::kInt32 ||
        ir::as_int(loop->extent).value_or(0) < 2 || ir::contains<ir::For>(loop->body))
      return false;
    bool walks = false;
    ir::for_each_element(loop->body, [&](const ir::Buffer& buffer, const ir::Exprs& indices, ir::Access) {
      walks |= is_memory(buffer) && !indices.empty() && ir::uses(indices.back(), loop->var);
    });
    return walks && can_move_accesses(loop->body);
  };
  return analysis::rewrite_knowing(
      kernel.body, context.known,
      [&](const Stmt& stmt, const arith::Analyzer& known) -> std::optional<Block> {
        if (!ir::contains({stmt}, is_candidate)) return Block{stmt};
        if (!is_candidate(stmt)) return std::nullopt;
        const ir::For& loop = *stmt.as<ir::For>();
        const int64_t lanes = lanes_of(loop, storage, known);
        if (lanes == 1) return Block{stmt};
        // Written out, a short walk has constant addresses even in a swizzled tile.
        constexpr int64_t kMostStrips = 32;
        const Kind kind = loop.extent->integer <= kMostStrips * lanes ? Kind::Unrolled : loop.kind;
        return Block{
            ir::in_strips({loop.var, loop.extent, loop.body, kind}, lanes, Kind::Vectorized, stmt->span)};
      });
}

}  // namespace tl::gpu
