#include "passes/threads/scopes.h"

#include <algorithm>
#include <utility>

#include "analysis/threads.h"
#include "arith/analyzer.h"
#include "ir/build.h"
#include "ir/instructions/hints.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "passes/threads/roles.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::passes {
namespace {

using analysis::Divergence;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Scope;
using ir::Stmt;

/// A larger fragment is a tile whatever is stored in it: no thread has the registers for a copy of its own.
constexpr int64_t kLargestPerThreadFragment = 256;

/// Replaces each statement outside parallel loops for which `change` gives something. It sees the originals.
Block rewrite_outside_loops(const Block& block,
                            const std::function<std::optional<Block>(const Stmt&)>& change) {
  Block result;
  for (const Stmt& stmt : block) {
    if (const auto replacement = change(stmt)) {
      ir::append(result, *replacement);
    } else if (stmt.as<ir::Parallel>()) {
      result.push_back(stmt);
    } else {
      result.push_back(
          ir::map_blocks(stmt, [&](const Block& inner) { return rewrite_outside_loops(inner, change); }));
    }
  }
  return result;
}

bool has_uniform_operands(const Stmt& stmt, const Divergence& divergence) {
  bool uniform = true;
  ir::for_each_expr(stmt, [&](const Expr& e) { uniform = uniform && divergence.is_uniform(e); });
  return uniform;
}

/// What a parallel loop writes, apart from its own temporaries.
std::set<Buffer> results_of(const ir::Parallel& loop) {
  std::set<Buffer> results = ir::effects_of(loop.body).written;
  ir::walk(loop.body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) results.erase(alloc->buffer);
  });
  return results;
}

/// The results in which each iteration has an element of its own, with its indices.
std::map<Buffer, Exprs> filled_by(const ir::Parallel& loop) {
  std::map<Buffer, Exprs> filled;
  const std::set<Buffer> results = results_of(loop);
  ir::for_each_element(loop.body, [&](const Buffer& buffer, const Exprs& indices, ir::Access access) {
    if (!writes(access) || indices.empty() || !results.contains(buffer.storage())) return;
    for (size_t axis = 0; axis < loop.vars.size(); ++axis) {
      const auto varies = [&](const Expr& index) { return ir::uses(index, loop.vars[axis]); };
      if (!ir::is_int(loop.extents[axis], 1) && std::ranges::none_of(indices, varies)) return;
    }
    filled.emplace(buffer.storage(), indices);
  });
  return filled;
}

bool is_local(const Buffer& buffer) { return buffer->scope == Scope::Local; }

// ---- Locals that are tiles ---------------------------------------------------------------------------

/// An iteration can count on the elements of a local that the same iteration of an earlier loop wrote.
void refuse_reads_across_iterations(const Block& body, const std::set<Buffer>& tiles) {
  struct Writer {
    Exprs vars;
    Exprs indices;
    Span span;
  };
  std::map<Buffer, Writer> writers;
  walk_outside_loops(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<ir::Parallel>();
    if (!loop) return;
    ir::walk(loop->body, [&](const Stmt& inner) {
      ir::for_each_element(inner, [&](const Buffer& buffer, const Exprs& indices, ir::Access access) {
        const auto writer = writers.find(buffer);
        if (!reads(access) || writer == writers.end() || writer->second.vars.size() != loop->vars.size())
          return;
        const Exprs written =
            ir::substitute(writer->second.indices, ir::pair_up(writer->second.vars, loop->vars));
        const std::set<Expr> vars(loop->vars.begin(), loop->vars.end());
        for (size_t axis = 0; axis < indices.size(); ++axis) {
          if (!ir::uses_any(written[axis], vars) || !ir::uses_any(indices[axis], vars) ||
              arith::Analyzer().proves_equal(written[axis], indices[axis]))
            continue;
          error("local-across-threads", inner->span, "each thread has its own `", buffer->name,
                "`, but this reads an element that another iteration, and so another thread, has written")
              .note(writer->second.span, "written in this loop")
              .help("allocate it with `T.alloc_fragment` or `T.alloc_shared`")
              .raise();
        }
      });
    });
    for (const auto& [buffer, indices] : filled_by(*loop)) {
      if (tiles.contains(buffer)) writers.insert_or_assign(buffer, Writer{loop->vars, indices, stmt->span});
    }
  });
}

Block settle_locals(const ir::Kernel& kernel) {
  std::set<Buffer> tiles;
  walk_outside_loops(kernel.body, [&](const Stmt& stmt) {
    if (!stmt.as<ir::Parallel>()) return;
    for (const auto& [buffer, indices] : filled_by(*stmt.as<ir::Parallel>())) {
      if (is_local(buffer)) tiles.insert(buffer);
    }
  });
  if (tiles.empty()) return kernel.body;
  if (!uses_threads(kernel)) return with_scope(kernel.body, tiles, Scope::Fragment);

  // Those that hold anything of one thread's stay its own, and so do those that are computed from them.
  const Divergence divergence(kernel);
  for (size_t before = 0; std::exchange(before, tiles.size()) != tiles.size();) {
    walk_outside_loops(kernel.body, [&](const Stmt& stmt) {
      const auto* loop = stmt.as<ir::Parallel>();
      if (!loop) {
        const bool is_own = stmt.as<ir::Store>() || !has_uniform_operands(stmt, divergence);
        ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
          if (writes(access) && is_own) tiles.erase(buffer.storage());
        });
        return;
      }
      std::set<Expr> inner(loop->vars.begin(), loop->vars.end());
      bool is_own = false;
      ir::walk(loop->body, [&](const Stmt& each) {
        if (const auto* let = each.as<ir::Let>()) inner.insert(let->var);
        if (const auto* serial = each.as<ir::For>()) inner.insert(serial->var);
        is_own |= ir::evaluates(each, [&](const Expr& e) {
          if (e->op == ir::Op::Var) return !inner.contains(e) && !divergence.is_uniform(e);
          return e->buffer && !tiles.contains(e->buffer.storage()) && !divergence.is_uniform(e->buffer);
        });
      });
      const std::set<Buffer> results = results_of(*loop);
      if (!is_own || !std::ranges::all_of(results, is_local)) return;
      for (const Buffer& buffer : results) tiles.erase(buffer);
    });
  }
  refuse_reads_across_iterations(kernel.body, tiles);
  return with_scope(kernel.body, tiles, Scope::Fragment);
}

/// Each thread needs every element of its locals.
Block fill_locals_in_each_thread(const Block& body) {
  return rewrite_outside_loops(body, [](const Stmt& stmt) -> std::optional<Block> {
    const auto* loop = stmt.as<ir::Parallel>();
    if (!loop) return std::nullopt;
    const std::map<Buffer, Exprs> filled = filled_by(*loop);
    const bool fills_local =
        std::ranges::any_of(filled, [](const auto& each) { return is_local(each.first); });
    if (!fills_local || !std::ranges::all_of(results_of(*loop), is_local)) return std::nullopt;
    return as_serial(*loop, stmt->span);
  });
}

// ---- Fragments that are each thread's own ------------------------------------------------------------

std::set<Buffer> per_thread_fragments(const ir::Kernel& kernel, const Divergence& divergence) {
  std::set<Buffer> by_each, by_some, used_whole, tiles;
  const auto is_uniform = [&](const Expr& e) { return divergence.is_uniform(e); };
  walk_outside_loops(kernel.body, [&](const Stmt& stmt) {
    const analysis::Reach& reach = divergence.reach(stmt);
    const bool in_several = reach.together && reach.threads.count() > 1;
    if (const auto* loop = stmt.as<ir::Parallel>()) {
      ir::for_each_element(loop->body, [&](const Buffer& buffer, const Exprs& indices, ir::Access access) {
        if (writes(access) || !std::ranges::all_of(indices, is_uniform)) used_whole.insert(buffer.storage());
      });
      const std::set<Buffer> results = results_of(*loop);
      const auto is_in_memory = [](const Buffer& b) { return !is_local(b) && b->scope != Scope::Fragment; };
      if (std::ranges::none_of(results, is_in_memory)) return;
      for (const auto& [buffer, indices] : filled_by(*loop)) tiles.insert(buffer);
      return;
    }
    ir::for_each_element(stmt, [&](const Buffer& buffer, const Exprs& indices, ir::Access) {
      if (!std::ranges::all_of(indices, is_uniform)) tiles.insert(buffer.storage());
    });
    const auto* copy = stmt.as<ir::Copy>();
    if (ir::is_tile_operation(stmt)) {
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
        if (stmt.as<ir::Gemm>() || stmt.as<ir::Scan>() || (reads(access) && !copy))
          tiles.insert(buffer.storage());
        if (reads(access) || (!copy && !stmt.as<ir::Fill>())) used_whole.insert(buffer.storage());
      });
    }
    if (copy && in_several && copy->destination.buffer->scope == Scope::Fragment &&
        std::ranges::all_of(copy->destination.origin, is_uniform) &&
        (!divergence.is_uniform(copy->source.buffer) || !has_uniform_operands(stmt, divergence)))
      by_each.insert(copy->destination.buffer.storage());
    const auto* store = stmt.as<ir::Store>();
    if (!store || store->buffer->scope != Scope::Fragment) return;
    if (in_several && !is_uniform(store->value)) by_each.insert(store->buffer.storage());
    if (!reach.together || std::cmp_less(reach.threads.count(), kernel.thread_count()))
      by_some.insert(store->buffer.storage());
  });
  // What a few threads store is for the others only if an operation on the whole tile takes it from them.
  std::erase_if(by_some, [&](const Buffer& buffer) { return used_whole.contains(buffer); });
  by_each.merge(by_some);
  std::erase_if(by_each, [&](const Buffer& buffer) {
    return tiles.contains(buffer) || product(ir::static_shape(buffer)) > kLargestPerThreadFragment;
  });
  return by_each;
}

/// Keeps operations on the whole of such a fragment operations of the block. They come before it moves.
Block separate_tile_operations(const ir::Kernel& kernel, const Divergence& divergence,
                               const std::set<Buffer>& own) {
  return rewrite_outside_loops(kernel.body, [&](const Stmt& stmt) -> std::optional<Block> {
    if (const auto* copy = stmt.as<ir::Copy>()) {
      // One copy reaches memory: the first thread's.
      const analysis::Reach& reach = divergence.reach(stmt);
      const auto team = reach.together ? analysis::as_range(reach.threads) : std::nullopt;
      const Scope to = copy->destination.buffer->scope;
      if (!own.contains(copy->source.buffer.storage()) || (to != Scope::Global && to != Scope::Shared) ||
          !team || !has_uniform_operands(stmt, divergence))
        return std::nullopt;
      return Block{{ir::If{ir::eq(kernel.thread_number(), team->first), {stmt}}, stmt->span}};
    }
    const auto* reduce = stmt.as<ir::Reduce>();
    const auto* finish = stmt.as<ir::FinishReducer>();
    const Buffer result = reduce ? reduce->destination.buffer : finish ? finish->destination : Buffer();
    if (!result || !own.contains(result.storage())) return std::nullopt;
    const Buffer common({.name = result->name + "_common",
                         .dtype = result->dtype,
                         .scope = Scope::Fragment,
                         .shape = result->shape,
                         .span = result->span});
    const ir::Region to = reduce ? reduce->destination : ir::Region::whole(result);
    const ir::Region from{common, to.origin, to.extents};
    Block steps{{ir::Alloc{common}, stmt->span}};
    ir::append(steps, ir::map_places({stmt}, [&](ir::Place place) {
                 return place.buffer == result ? ir::Place{common, std::move(place.indices)} : place;
               }));
    steps.emplace_back(ir::Copy{from, to}, stmt->span);
    return steps;
  });
}

Block settle_fragments(ir::Kernel kernel) {
  const auto stores_element = [](const Stmt& stmt) {
    const auto* store = stmt.as<ir::Store>();
    const auto* copy = stmt.as<ir::Copy>();
    return (store && store->buffer->scope == Scope::Fragment) ||
           (copy && copy->destination.buffer->scope == Scope::Fragment &&
            product(ir::static_shape(copy->destination.buffer)) <= kLargestPerThreadFragment);
  };
  bool may_have_any = false;
  walk_outside_loops(kernel.body, [&](const Stmt& stmt) { may_have_any |= stores_element(stmt); });
  // What is computed from a thread's own values is its own too, which shows only once they are in a local.
  while (may_have_any) {
    const Divergence divergence(kernel);
    const std::set<Buffer> own = per_thread_fragments(kernel, divergence);
    if (own.empty()) break;
    kernel.body = with_scope(separate_tile_operations(kernel, divergence, own), own, Scope::Local);
  }
  return kernel.body;
}

// ---- What a GPU would do in every thread -------------------------------------------------------------

Block update_memory_once(const ir::Kernel& kernel) {
  std::optional<Divergence> divergence;
  const std::set<Buffer> read = ir::effects_of(kernel.body).read;
  return rewrite_outside_loops(kernel.body, [&](const Stmt& stmt) -> std::optional<Block> {
    const auto* store = stmt.as<ir::Store>();
    if (!store || ir::is_constant(store->value)) return std::nullopt;
    // Barriers part the reads of a shared tile from a later statement's store, but not those of a tensor.
    const Buffer& storage = store->buffer.storage();
    const bool updates = storage->scope == Scope::Global ? read.contains(storage)
                                                         : storage->scope == Scope::Shared &&
                                                               ir::effects_of({stmt}).read.contains(storage);
    if (!updates) return std::nullopt;
    if (!divergence) divergence.emplace(kernel);
    const analysis::Reach& reach = divergence->reach(stmt);
    if (!reach.together || reach.threads.count() < 2 || !analysis::as_range(reach.threads) ||
        !has_uniform_operands(stmt, *divergence) ||
        (storage->address && !divergence->is_uniform(storage->address)))
      return std::nullopt;
    return Block{{ir::Parallel{{ir::var("once")}, {ir::index(1)}, {stmt}}, stmt->span}};
  });
}

/// With one thread, an atomic addition happens once, and a variable that a parallel loop updates has seen
/// every iteration. With many, neither holds; but adding such a variable atomically comes to the same.
void refuse_if_threads_matter(const ir::Kernel& kernel) {
  if (uses_threads(kernel)) return;
  std::map<Buffer, Span> partial;
  walk_outside_loops(kernel.body, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<ir::Parallel>()) {
      for (const Buffer& buffer : results_of(*loop)) {
        if (is_local(buffer) && !filled_by(*loop).contains(buffer)) partial.emplace(buffer, stmt->span);
      }
      return;
    }
    const auto is_partial = [&](const Expr& e) { return e->buffer && partial.contains(e->buffer.storage()); };
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        const bool counts = e->op == ir::Op::Atomic &&
                            (e->atomic_op() == ir::AtomicOp::Add || e->atomic_op() == ir::AtomicOp::BitXor);
        if (!counts || is_local(e->buffer) || ir::contains(e->args.back(), is_partial)) return;
        error("threads-unstated", stmt->span, "this updates `", e->buffer->name,
              "` once on the CPU, but once for each of ", kernel.thread_count(), " threads on a GPU")
            .help(concat(
                "say which you mean: give `T.Kernel` `threads=1` or `threads=", kernel.thread_count(), '`'))
            .raise();
      });
    });
    const auto* call = stmt.as<ir::Evaluate>();
    if (call && call->value->op == ir::Op::Atomic) return;
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      const auto found = partial.find(buffer.storage());
      if (found == partial.end()) return;
      if (!reads(access)) {
        partial.erase(found);
        return;
      }
      error("threads-unstated", stmt->span, "on a GPU, each thread's `", buffer->name,
            "` has seen only that thread's iterations of a parallel loop")
          .note(found->second, "it is set in this loop")
          .help(
              "use `T.serial` or a reduction; or give `threads=` if each thread's own part is what you mean")
          .raise();
    });
  });
}

}  // namespace

void walk_outside_loops(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    if (!stmt.as<ir::Parallel>())
      ir::for_each_block(stmt, [&](const Block& inner) { walk_outside_loops(inner, visit); });
  }
}

Block with_scope(const Block& body, const std::set<Buffer>& buffers, Scope scope) {
  std::map<Buffer, Buffer> moves;
  for (const Buffer& buffer : buffers) moves.emplace(buffer, ir::with_scope(buffer, scope));
  return ir::replace_storage(body, moves);
}

bool uses_threads(const ir::Kernel& kernel) {
  const auto looks_at_threads = [&](const Expr& e) {
    return e->op == ir::Op::Warp || ir::calls(e, ir::kReduceWarp) ||
           std::ranges::count(kernel.thread_index, e) > 0;
  };
  return kernel.threads_declared || has_handshakes(kernel.body) ||
         ir::contains(kernel.body, [&](const Stmt& stmt) { return ir::evaluates(stmt, looks_at_threads); });
}

ir::Function settle_scopes(ir::Function function, bool for_gpu) {
  for (ir::Kernel& kernel : function.kernels) {
    kernel.body = settle_locals(kernel);
    kernel.body = fill_locals_in_each_thread(settle_fragments(kernel));
    if (!for_gpu) continue;
    refuse_if_threads_matter(kernel);
    kernel.body = update_memory_once(kernel);
  }
  return function;
}

ir::Function join_barriers_of_roles(ir::Function function) {
  for (ir::Kernel& kernel : function.kernels) {
    const Divergence divergence(kernel);
    const auto role_at = [&](const Stmt& stmt) -> std::optional<ThreadRange> {
      const auto* barrier = stmt.as<ir::Barrier>();
      if (!barrier || barrier->id || barrier->whole_grid) return std::nullopt;
      const auto role = analysis::as_range(divergence.reach(stmt).threads);
      return role && role->is_whole_warps(32) && role->count < kernel.thread_count() ? role : std::nullopt;
    };
    std::vector<int> barriers(kernel.thread_count());
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      const ThreadRange role = role_at(stmt).value_or(ThreadRange{0, 0});
      for (int thread = role.first; thread < role.end(); ++thread) ++barriers[thread];
    });
    if (barriers[0] == 0 || std::ranges::count(barriers, barriers[0]) != kernel.thread_count()) continue;
    kernel.body = rewrite_outside_loops(kernel.body, [&](const Stmt& stmt) -> std::optional<Block> {
      if (!role_at(stmt)) return std::nullopt;
      return Block{{ir::Barrier{ir::index(0), ir::index(kernel.thread_count())}, stmt->span}};
    });
  }
  return function;
}

}  // namespace tl::passes
