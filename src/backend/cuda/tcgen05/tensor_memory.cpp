#include "backend/cuda/tcgen05/tensor_memory.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/threads.h"
#include "gpu/layout/shared_layouts.h"
#include "ir/inspect/print.h"
#include "ir/instructions/gpu.h"
#include "ir/instructions/hints.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "passes/expand.h"
#include "passes/threads/roles.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;

constexpr int64_t kLanes = 128;
constexpr int64_t kColumns = 512;
constexpr int64_t kFewestColumns = 32;
constexpr int64_t kUpperLanes = 16 << 16;  ///< As an address.

Buffer tile_like(const ir::Region& region, std::string_view suffix, ir::DType dtype, Scope scope, Span span) {
  return Buffer({.name = concat(region.buffer->name, suffix),
                 .dtype = dtype,
                 .scope = scope,
                 .shape = region.squeezed_extents(),
                 .span = span});
}

int64_t columns_of(const Buffer& tile, const ir::Kernel& kernel, Span span) {
  const ir::Exprs vars = passes::loop_vars(tile->shape);
  arith::Analyzer known;
  for (size_t axis = 0; axis < vars.size(); ++axis) known.bind(vars[axis], tile->shape[axis]);
  const ir::Exprs place = known.simplify(place_in_tensor_memory(tile, vars, kernel));
  if (known.bounds(place[0]).max >= kLanes || tile->dtype.bytes() > 4) {
    error("tensor-memory-shape", span, "tensor memory cannot hold `", tile->name, "`, which is ", tile->dtype,
          ' ', ir::shape_text(tile->shape), ": it has 128 lanes of 32-bit cells")
        .help("give the tile 64 rows, or a multiple of 128")
        .raise();
  }
  return ceil_div((known.bounds(place[1]).max + 1) * tile->dtype.bytes(), 4);
}

/// Whether the loop's GEMMs can leave their sums in tensor memory until it ends.
bool can_promote(const ir::For& loop, ThreadRange team, const ir::Kernel& kernel, const Context& context,
                 std::string& obstacle) {
  const auto fixed = gpu::fixed_tiles(kernel);
  for (const Stmt& stmt : loop.body) {
    const auto* gemm = stmt.as<ir::Gemm>();
    if (!gemm) continue;
    const Buffer& c = gemm->c.buffer;
    int uses = 0;
    ir::walk(loop.body, [&](const Stmt& other) {
      uses += other.as<ir::Alloc>() && other.as<ir::Alloc>()->buffer == c;
      ir::for_each_access(other, [&](const Buffer& buffer, ir::Access) {
        uses += buffer.storage() == c && !(other.as<ir::Gemm>() && other.as<ir::Gemm>()->c.buffer == c);
      });
    });
    if (c->scope != Scope::Fragment || c->viewed || !gemm->c.is_whole() ||
        gemm->a.buffer->scope != Scope::Shared || uses > 0) {
      obstacle = "the loop also works on the result, or takes an operand from registers";
    } else if (team.first % 128 != 0 || team.count % 128 != 0 || gemm->n() % (team.count / 16) != 0) {
      obstacle = "its threads are not whole warp groups that can share the result's columns";
    } else if (gemm->a.buffer->dtype.is_float() ? c->dtype != ir::kFloat32 : c->dtype != ir::kInt32) {
      obstacle = "its result is not float32 or int32";
    } else if (fixed.contains(gemm->a.buffer) || fixed.contains(gemm->b.buffer)) {
      obstacle = fixed.at(fixed.contains(gemm->a.buffer) ? gemm->a.buffer : gemm->b.buffer);
    } else {
      obstacle = why_no_tcgen05(*gemm, context.target, context.known);
    }
    if (!obstacle.empty()) return false;
  }
  return true;
}

Block promote_accumulators(const Block& block, const ir::Kernel& kernel, const Context& context,
                           const analysis::Divergence& divergence, int64_t& columns) {
  Block out;
  for (const Stmt& stmt : block) {
    const Span span = stmt->span;
    const auto* loop = stmt.as<ir::For>();
    const analysis::Reach& reach = divergence.reach(stmt);
    const auto team = reach.together ? analysis::as_range(reach.threads) : std::nullopt;
    std::map<Buffer, Buffer> moves;
    int64_t more = 0;
    for (const Stmt& inner : loop && loop->kind == ir::For::Kind::Pipelined ? loop->body : Block()) {
      const auto* gemm = inner.as<ir::Gemm>();
      if (!gemm || moves.contains(gemm->c.buffer)) continue;
      moves.emplace(gemm->c.buffer, ir::with_scope(gemm->c.buffer, Scope::TensorMemory));
      more += ceil_div(gemm->m(), kLanes) * gemm->n();
    }
    std::string obstacle = columns + more > kColumns ? "its results need more than 512 columns" : "";
    if (moves.empty() || !team || !obstacle.empty() ||
        !can_promote(*loop, *team, kernel, context, obstacle)) {
      if (!obstacle.empty())
        context.facts.push_back({Fact::Kind::Instruction, span, "", "no tcgen05: " + obstacle});
      out.push_back(ir::map_blocks(stmt, [&](const Block& inner) {
        return promote_accumulators(inner, kernel, context, divergence, columns);
      }));
      continue;
    }
    columns += more;
    for (const auto& [fragment, tile] : moves) {
      out.emplace_back(ir::Alloc{tile}, span);
      out.emplace_back(ir::Copy{ir::Region::whole(fragment), ir::Region::whole(tile)}, span);
    }
    // `T.wait_wgmma` does not wait for these, so none may be left running.
    ir::append(out, ir::rewrite(ir::replace_storage({stmt}, moves), [](const Stmt& inner) -> Block {
                 if (!inner.as<ir::Gemm>()) return {inner};
                 ir::Gemm awaited = *inner.as<ir::Gemm>();
                 awaited.async = false;
                 return {{awaited, inner->span}};
               }));
    for (const auto& [fragment, tile] : moves)
      out.emplace_back(ir::Copy{ir::Region::whole(tile), ir::Region::whole(fragment)}, span);
  }
  return out;
}

/// A 16-bit sum would take a whole cell anyway. GEMMs also decide the layout of their tiles.
Block settle_operands(ir::Kernel& kernel) {
  std::map<Buffer, Buffer> moves;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    const auto* gemm = stmt.as<ir::Gemm>();
    if (!gemm || !is_in_tensor_memory(gemm->c)) return;
    for (const Buffer& tile : {gemm->a.buffer, gemm->c.buffer}) {
      if (tile->scope == Scope::TensorMemory)
        std::erase_if(kernel.layouts,
                      [&](const auto& each) { return each.first.storage() == tile.storage(); });
    }
    if (gemm->c.buffer->dtype != ir::kFloat16 || gemm->c.buffer->viewed) return;
    ir::BufferNode wider = *gemm->c.buffer;
    wider.dtype = ir::kFloat32;
    moves.emplace(gemm->c.buffer, std::move(wider));
  });
  return ir::replace_storage(kernel.body, std::move(moves));
}

/// The instructions for tiles of 64 rows take only powers of two of columns, up to 256.
Block in_powers_of_two(const ir::Copy& copy, Span span) {
  const auto shape = ir::as_ints(copy.source.squeezed_extents());
  if (!shape || shape->size() != 2 || shape->front() != 64) return {{copy, span}};
  const int64_t width = std::gcd<int64_t>(shape->back(), 256);
  Block pieces;
  for (int64_t column = 0; column < shape->back(); column += width) {
    ir::Copy piece = copy;
    for (ir::Region* side : {&piece.source, &piece.destination}) {
      side->origin.back() = side->origin.back() + column;
      side->extents.back() = ir::index(width);
    }
    pieces.emplace_back(piece, span);
  }
  return pieces;
}

Block through_fragment(const Stmt& stmt) {
  const Span span = stmt->span;
  ir::for_each_element(stmt, [&](const Buffer& buffer, const ir::Exprs&, ir::Access) {
    if (buffer->scope != Scope::TensorMemory || ir::issued(stmt, ir::kSync)) return;
    error("tensor-memory-access", span, "the elements of `", buffer->name,
          "` are in tensor memory, which only GEMMs and copies can reach")
        .help("copy it to a fragment first")
        .raise();
  });
  if (const auto* fill = stmt.as<ir::Fill>(); fill && is_in_tensor_memory(fill->destination)) {
    const ir::Region held =
        ir::Region::whole(tile_like(fill->destination, "_held", fill->value->dtype, Scope::Fragment, span));
    Block out{{ir::Alloc{held.buffer}, span}, {ir::Fill{held, fill->value}, span}};
    ir::append(out, in_powers_of_two({held, fill->destination}, span));
    return out;
  }
  const ir::Copy* copy = as_tensor_copy(stmt);
  if (!copy) {
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      if (buffer->scope == Scope::TensorMemory && !stmt.as<ir::Gemm>() && !ir::issued(stmt, ir::kSync))
        error("tensor-memory-access", span, "this operation cannot reach `", buffer->name,
              "` in tensor memory")
            .help("copy it to a fragment first")
            .raise();
    });
    return {stmt};
  }
  const bool loads = is_in_tensor_memory(copy->source);
  const ir::Region &tile = loads ? copy->source : copy->destination,
                   &other = loads ? copy->destination : copy->source;
  if (!ir::as_ints(tile.extents))
    error("run-time-tile-size", span, "a copy of tensor memory needs a constant size").raise();
  if (other.buffer->scope == Scope::Fragment && other.buffer->dtype == tile.buffer->dtype)
    return in_powers_of_two(*copy, span);
  const ir::Region held =
      ir::Region::whole(tile_like(tile, "_held", tile.buffer->dtype, Scope::Fragment, span));
  Block out{{ir::Alloc{held.buffer}, span}};
  for (const ir::Copy& step : {ir::Copy{copy->source, held}, ir::Copy{held, copy->destination}})
    ir::append(out, through_fragment({step, span}));
  return out;
}

Block hide_votes(const Block& block, const ir::Kernel& kernel, ir::Substitution& votes,
                 const analysis::Divergence& divergence) {
  Block out;
  for (const Stmt& stmt : block) {
    if (!passes::is_taken_by_warps(stmt, kernel, divergence)) {
      out.push_back(ir::map_blocks(
          stmt, [&](const Block& inner) { return hide_votes(inner, kernel, votes, divergence); }));
      continue;
    }
    const Expr vote = ir::var("vote", ir::kBool), hidden = ir::var("vote", ir::kBool);
    votes.emplace(hidden, vote);
    // A second vote, since a plain value would be inlined and forgotten while it is hidden.
    out.emplace_back(
        ir::Let{vote, ir::ne(ir::warp(ir::WarpOp::Ballot,
                                      {ir::int_const(UINT32_MAX, ir::kUInt32), stmt.as<ir::If>()->condition}),
                             0)},
        stmt->span);
    out.emplace_back(ir::If{hidden, stmt.as<ir::If>()->then}, stmt->span);
  }
  return out;
}

/// A tile of 64 rows fills 16 of each warp's 32 lanes, so another can lie in the rest. A GEMM's left
/// operand must be in the same lanes as its result, so those stay in the lower half.
std::set<Buffer> tiles_of_half_height(const ir::Kernel& kernel) {
  std::set<Buffer> tiles;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == Scope::TensorMemory &&
                                                  ir::is_int(*(alloc->buffer->shape.end() - 2), 64) &&
                                                  !kernel.layouts.contains(alloc->buffer))
      tiles.insert(alloc->buffer);
    if (const auto* gemm = stmt.as<ir::Gemm>(); gemm && is_in_tensor_memory(gemm->a)) {
      tiles.erase(gemm->a.buffer.storage());
      tiles.erase(gemm->c.buffer.storage());
    }
  });
  return tiles;
}

/// A block makes one allocation, which goes back once all its threads have freed every tile.
Block settle_frees(const Block& body, const Context& context) {
  std::set<Buffer> live;
  ir::walk(body, [&](const Stmt& stmt) {
    const auto* alloc = stmt.as<ir::Alloc>();
    if (alloc && alloc->buffer->scope == Scope::TensorMemory) live.insert(alloc->buffer);
  });
  std::map<Buffer, Span> freed;
  Block out;
  for (const Stmt& stmt : body) {
    ir::walk({stmt}, [&](const Stmt& inner) {
      ir::for_each_access(inner, [&](const Buffer& tile, ir::Access) {
        if (!freed.contains(tile.storage())) return;
        error("tensor-memory-freed", inner->span, '`', tile->name, "` is used after it was freed")
            .note(freed.at(tile.storage()), "it is freed here")
            .raise();
      });
    });
    const ir::ExprNode* free = ir::issued(stmt, ir::kFreeTile);
    if (free) {
      freed.emplace(free->args[0]->buffer.storage(), stmt->span);
      live.erase(free->args[0]->buffer.storage());
    }
    out.push_back(free && live.empty() ? ir::issue(kTmemDone, {}, stmt->span) : stmt);
  }
  return ir::rewrite(out, [&](const Stmt& stmt) -> Block {
    const ir::ExprNode* free = ir::issued(stmt, ir::kFreeTile);
    if (!free && !ir::issued(stmt, kTmemDone)) return {stmt};
    context.facts.push_back(
        {Fact::Kind::Instruction, stmt->span, "",
         !free ? "tcgen05.dealloc of the block's tensor memory"
         : freed.contains(free->args[0]->buffer.storage())
             ? "freed later, together with the block's other tiles"
             : "freed when the kernel ends: only a statement outside all loops and branches frees sooner"});
    return free ? Block() : Block{stmt};
  });
}

void place_tiles(const ir::Kernel& kernel, TensorMemory& memory, const Context& context) {
  Diagnostic refusal = error("tensor-memory-limit", kernel.span);
  std::vector<std::pair<Buffer, int64_t>> tiles;  // With their columns.
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const Buffer& view, ir::Access) {
      if (view->scope != Scope::TensorMemory || !view->viewed) return;
      const ir::Exprs &own = view->shape, &owners = view->viewed->shape;
      if (own.size() >= 2 && *(own.end() - 2) == *(owners.end() - 2) &&
          !kernel.layouts.contains(view->viewed) &&
          own.back()->integer * view->dtype.bytes() == owners.back()->integer * view->viewed->dtype.bytes())
        return;
      error("tensor-memory-shape", stmt->span, "a view of tensor memory must keep the rows of `",
            view->viewed->name, "`, and that must have no layout of its own")
          .raise();
    });
    const auto* alloc = stmt.as<ir::Alloc>();
    if (!alloc || alloc->buffer->scope != Scope::TensorMemory) return;
    const int64_t columns = columns_of(alloc->buffer, kernel, stmt->span);
    tiles.emplace_back(alloc->buffer, columns);
    refusal.note(stmt->span, concat('`', alloc->buffer->name, "` takes ", columns, " columns"));
  });
  const auto place = [&](const std::set<Buffer>& halves) {
    // Tiles of full height come first. Each of the others then goes to the half that has more room.
    std::ranges::stable_sort(tiles, std::greater<>(), [&](const auto& each) {
      return halves.contains(each.first) ? each.second : INT64_MAX;
    });
    std::array<int64_t, 2> ends{};
    for (const auto& [tile, columns] : tiles) {
      const int half = ends[1] < ends[0] ? 1 : 0;
      const int64_t first = round_up(ends[half], columns >= kFewestColumns ? kFewestColumns : 4);
      memory.first_columns[tile] = first + half * kUpperLanes;
      ends[half] = first + columns;
      if (!halves.contains(tile)) ends[1] = ends[0];
    }
    return std::max(ends[0], ends[1]);
  };
  int64_t next = place({});
  if (next > kColumns) next = place(tiles_of_half_height(kernel));
  if (next == 0) return;
  refusal.message = concat("this kernel needs ", next, " columns of tensor memory, but there are ", kColumns);
  if (next > kColumns) refusal.raise();
  if (kernel.thread_count() < 32)
    error("tensor-memory-shape", kernel.span, "tensor memory needs a whole warp").raise();
  memory.columns = static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max(next, kFewestColumns)));
  memory.slot = Buffer({.name = "tensor_slot",
                        .dtype = ir::kUInt32,
                        .scope = Scope::Shared,
                        .shape = {ir::index(1)},
                        .span = kernel.span});
  context.facts.push_back(
      {Fact::Kind::Instruction, kernel.span, "", concat(memory.columns, " columns of tensor memory")});
}

}  // namespace

ir::Exprs place_in_tensor_memory(const Buffer& tile, const ir::Exprs& indices, const ir::Kernel& kernel) {
  if (const auto given = kernel.layouts.find(tile); given != kernel.layouts.end()) {
    if (given->second.map.outputs.size() != 2)
      error("layout", given->second.span, "the layout of `", tile->name, "` must give a lane and a column")
          .raise();
    return layout::apply(given->second.map, indices);
  }
  const size_t rows = indices.size() - 2;
  const int64_t height = tile->shape[rows]->integer;
  const Expr& row = indices[rows];
  const Expr stack = rows == 0 ? ir::index(0)
                               : ir::flatten({indices.begin(), indices.end() - 2},
                                             {tile->shape.begin(), tile->shape.end() - 2});
  // An MMA of 64 rows leaves 16 of them with each warp.
  if (height == 64) return {row / 16 * 32 + row % 16, stack * tile->shape.back() + indices.back()};
  if (height % kLanes != 0) return {row, stack * tile->shape.back() + indices.back()};
  return {row % kLanes, (stack * (height / kLanes) + row / kLanes) * tile->shape.back() + indices.back()};
}

Expr tensor_offset(const Buffer& tile, const ir::Exprs& indices, const ir::Kernel& kernel,
                   const arith::Analyzer& known) {
  const ir::Exprs place = place_in_tensor_memory(tile, indices, kernel);
  return known.simplify(place[0] * 65536 + place[1] / (4 / tile->dtype.bytes()));
}

ir::Kernel move_into_tensor_memory(ir::Kernel kernel, TensorMemory& memory, const Context& context) {
  const bool has_own = ir::contains(kernel.body, [](const Stmt& stmt) {
    return stmt.as<ir::Alloc>() && stmt.as<ir::Alloc>()->buffer->scope == Scope::TensorMemory;
  });
  // All of a block frees its columns at its end, and until then other blocks may be waiting for them.
  bool may_hold_columns = true;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    const bool returns = stmt.as<ir::Jump>() && stmt.as<ir::Jump>()->kind == ir::Jump::Kind::Return;
    if (returns && has_own)
      error("tensor-memory-return", stmt->span,
            "a thread cannot return from a block that holds tensor memory")
          .help("put the rest of the kernel under an `if`")
          .raise();
    may_hold_columns &= !returns && !(stmt.as<ir::Barrier>() && stmt.as<ir::Barrier>()->whole_grid);
  });
  if (!has_own && may_hold_columns && context.options.plan_barriers && !context.has_handshakes) {
    int64_t columns = 0;
    kernel.body = promote_accumulators(kernel.body, kernel, context, analysis::Divergence(kernel), columns);
  }
  if (has_own) kernel.body = settle_frees(kernel.body, context);
  if (has_own) kernel.body = hide_votes(kernel.body, kernel, memory.votes, analysis::Divergence(kernel));
  kernel.body = ir::rewrite(settle_operands(kernel), through_fragment);
  place_tiles(kernel, memory, context);
  return kernel;
}

}  // namespace tl::backend::cuda
