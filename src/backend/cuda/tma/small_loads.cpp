#include "backend/cuda/tma/small_loads.h"

#include <algorithm>

#include "analysis/knowledge.h"
#include "backend/cuda/tma/rules.h"
#include "gpu/memory/whole_tiles.h"
#include "ir/places.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

bool is_pipeline(const Stmt& stmt) {
  const auto* loop = stmt.as<ir::For>();
  return loop && loop->kind == ir::For::Kind::Pipelined && loop->factor > 0 &&
         ir::contains<ir::Gemm>(loop->body);
}

std::optional<ir::Copy> as_copy(const Stmt& stmt, const Analyzer& known) {
  const ir::Store* store = gpu::whole_tile_store(stmt);
  const auto* loop = stmt.as<ir::Parallel>();
  if (!store || loop->body.size() != 1 || loop->layout || loop->async_copies != ir::AsyncCopies::Any ||
      store->value->op != ir::Op::Load || store->value->buffer->scope != ir::Scope::Global)
    return std::nullopt;
  const ir::Region tile = ir::Region::whole(store->buffer);
  ir::Exprs position;
  for (size_t axis = 0; axis < store->indices.size(); ++axis) {
    if (!ir::is_int(tile.extents[axis], 1)) position.push_back(store->indices[axis]);
    if (ir::is_int(tile.extents[axis], 1) && !ir::is_int(store->indices[axis], 0)) return std::nullopt;
  }
  if (position.size() != loop->vars.size()) return std::nullopt;

  // The tile's axes must each move one of the tensor's, in the same order.
  const ir::Exprs extents = tile.squeezed_extents();
  const std::set<Expr> vars(position.begin(), position.end());
  ir::Region source{store->value->buffer};
  size_t next = 0;
  for (const Expr& index : store->value->args) {
    if (!ir::is_pure(index)) return std::nullopt;
    const bool moves = next < position.size() && ir::uses(index, position[next]);
    source.origin.push_back(moves ? known.simplify(index - position[next]) : index);
    source.extents.push_back(moves ? extents[next++] : ir::index(1));
    if (ir::uses_any(source.origin.back(), vars)) return std::nullopt;
  }
  if (next < position.size()) return std::nullopt;
  return ir::Copy{source, tile, loop->vector_width};
}

/// Whether the statement reads the tile only within its bounds, and in a way that a shift does not disturb.
bool can_be_shifted(const Stmt& stmt, const Buffer& tile) {
  const auto* gemm = stmt.as<ir::Gemm>();
  const auto* copy = stmt.as<ir::Copy>();
  bool can = true;
  ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
    if (buffer.storage() != tile) return;
    can &= buffer == tile && access == ir::Access::Read &&
           (gemm   ? gemm->a.buffer != tile && gemm->b.buffer != tile
            : copy ? copy->source.is_whole() && copy->destination.buffer->scope != ir::Scope::Global
                   : !ir::is_tile_operation(stmt));
  });
  return can &&
         !ir::evaluates(stmt, [&](const Expr& e) { return e->op == ir::Op::Address && e->buffer == tile; });
}

class Widener {
 public:
  Widener(const ir::Kernel& kernel, const Context& context) : kernel_(kernel), context_(context) {}

  std::optional<Block> run() {
    const Block body = visit(kernel_.body, context_.known);
    if (wide_.empty()) return std::nullopt;
    return ir::replace_storage(body, wide_);
  }

 private:
  Block visit(const Block& outer, const Analyzer& outside) {
    return analysis::rewrite_knowing(
        outer, outside, [&](const Stmt& stmt, const Analyzer& here) -> std::optional<Block> {
          if (!is_pipeline(stmt)) return std::nullopt;
          return Block{analysis::map_blocks_knowing(stmt, here, [&](Block body, Analyzer known) {
            for (size_t at = 0; at < body.size(); analysis::learn_from(body[at++], known))
              widen(body, at, known);
            return body;
          })};
        });
  }

  static int uses_of(const Buffer& tile, const Block& block) {
    int count = 0;
    ir::walk(block, [&](const Stmt& stmt) {
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) { count += buffer.storage() == tile; });
    });
    return count;
  }

  void widen(Block& body, size_t at, const Analyzer& known) {
    const auto* narrow = body[at].as<ir::Copy>();
    if (!narrow || !is_load(*narrow) || narrow->transfer.mode != ir::Transfer::Mode::Any) return;
    const Buffer tile = narrow->destination.buffer;
    if (tile->scope != ir::Scope::Shared || tile->viewed || tile->shape.size() < 2 ||
        !narrow->destination.is_whole() || kernel_.layouts.contains(tile))
      return;
    const int64_t columns = tile->shape.back()->integer, wanted = kGlobalAlignment / tile->dtype.bytes();
    const Expr& column = narrow->source.origin.back();
    if (columns >= wanted || wanted % columns != 0 || known.divisor(column) % columns != 0 ||
        narrow->source.extents.back() != tile->shape.back() ||
        is_contiguous_run(*narrow, kernel_, context_, known))
      return;

    ir::BufferNode node = *tile;
    node.shape.back() = ir::index(wanted);
    const Buffer wide(std::move(node));
    ir::Copy copy = *narrow;
    copy.destination = ir::Region::whole(wide);
    copy.source.origin.back() = known.simplify(column / wanted * wanted);
    copy.source.extents.back() = ir::index(wanted);
    Block later(body.begin() + at + 1, body.end());
    if (!why_no_tma(copy, kernel_, context_, known).empty() || gpu::bytes_of(copy) % kSharedAlignment != 0 ||
        uses_of(tile, kernel_.body) != 1 + uses_of(tile, later) ||
        ir::contains(later, [&](const Stmt& stmt) { return !can_be_shifted(stmt, tile); }))
      return;

    const Expr shift = known.simplify(column % wanted);
    later = ir::map_places(later, [&](ir::Place place) {
      if (place.buffer == tile) place.indices.back() = place.indices.back() + shift;
      return place;
    });
    body[at] = {copy, body[at]->span};
    std::ranges::copy(later, body.begin() + at + 1);
    wide_.emplace(tile, wide);
  }

  const ir::Kernel& kernel_;
  const Context& context_;
  std::map<Buffer, Buffer> wide_;
};

}  // namespace

Block recognise_copies(const ir::Kernel& kernel, const Context& context) {
  return ir::rewrite(kernel.body, [&](const Stmt& stmt) -> Block {
    if (!is_pipeline(stmt)) return {stmt};
    ir::For loop = *stmt.as<ir::For>();
    for (Stmt& step : loop.body) {
      if (const auto copy = as_copy(step, context.known)) step = {*copy, step->span};
    }
    return {{loop, stmt->span}};
  });
}

std::optional<Block> widen_narrow_tiles(const ir::Kernel& kernel, const Context& context) {
  return Widener(kernel, context).run();
}

}  // namespace tl::backend::cuda
