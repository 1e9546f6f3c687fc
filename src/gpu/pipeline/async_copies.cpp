#include "gpu/pipeline/async_copies.h"
#include <algorithm>
#include "analysis/threads.h"
#include "gpu/layout/shared_layouts.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

/// The one store of a loop that the program wants left in flight; null for any other statement.
const ir::Store* store_in_flight(const Stmt& stmt) {
  const auto* loop = stmt.as<ir::Parallel>();
  if (!loop || loop->async_copies != ir::AsyncCopies::InFlight || loop->body.empty()) return nullptr;
  const auto* store = loop->body.back().as<ir::Store>();
  const ir::Effects effects = ir::effects_of(loop->body);
  const bool only_fills = store && store->buffer->scope == ir::Scope::Shared && effects.written.size() == 1 &&
                          !effects.read.contains(store->buffer.storage()) &&
                          std::all_of(loop->body.begin(), loop->body.end() - 1,
                                      [](const Stmt& each) { return each.as<ir::Let>() != nullptr; });
  return only_fills && !store->indices.empty() ? store : nullptr;
}

bool is_async_copy(const Stmt& stmt) {
  return (stmt.as<ir::Copy>() && stmt.as<ir::Copy>()->transfer.async) || store_in_flight(stmt);
}

/// One copy on one path through the kernel, until it is awaited.
struct InFlight {
  ir::Buffer tile;
  Expr slot;                   ///< The one index of the tile's first axis that it fills; null if not known.
  int later_groups = 0;        ///< At least this many have been committed since its own; -1 before that.
  ir::Substitution iteration;  ///< The counters of the loops that were entered since.
};
using Maybe = std::optional<InFlight>;

Maybe either(const Maybe& a, const Maybe& b) {
  if (!a || !b) return a ? a : b;
  return InFlight{a->tile, a->slot == b->slot ? a->slot : Expr(), std::min(a->later_groups, b->later_groups),
                  a->iteration};
}

/// Whether two slots differ, as those of a ring do in `tile[k % 3]` and `tile[(k + 2) % 3]`.
bool are_apart(const Expr& a, const Expr& b, const arith::Analyzer& known) {
  if (!ir::is_pure(a) || !ir::is_pure(b)) return false;
  if (a->op == ir::Op::FloorMod && b->op == ir::Op::FloorMod && a->args[1] == b->args[1]) {
    const auto distance = ir::as_int(known.simplify(a->args[0] - b->args[0])), slots = ir::as_int(a->args[1]);
    if (distance && slots.value_or(0) > 0) return *distance % *slots != 0;
  }
  return known.proves(ir::ne(a, b));
}

Expr slot_of(const ir::Region& region) {
  return !region.buffer->viewed && !region.origin.empty() && ir::is_int(region.extents[0], 1)
             ? region.origin[0]
             : Expr();
}

/// An asynchronous copy as it starts. A loop leaves it to the program to commit the group.
InFlight started_by(const Stmt& stmt) {
  if (const auto* copy = stmt.as<ir::Copy>())
    return {copy->destination.buffer.storage(), slot_of(copy->destination)};
  const ir::Store& store = *store_in_flight(stmt);
  const bool has_slot = !store.buffer->viewed && !ir::uses_any(store.indices[0], ir::bound_in({stmt}));
  return {store.buffer.storage(), has_slot ? store.indices[0] : Expr(), -1};
}

class Starter {
 public:
  Starter(const ir::Kernel& kernel, const Context& context)
      : kernel_(kernel), context_(context), divergence_(kernel) {
    choose(kernel.body);
  }

  Block run(std::set<ir::Buffer>& tiles) {
    ir::walk(kernel_.body, [&](const Stmt& stmt) {
      if (started_.contains(stmt.get())) tiles.insert(started_by(stmt).tile);
    });
    const bool runs_to_the_end = !start_in(kernel_.body).empty();
    Block body = rewrite(kernel_.body);
    if (runs_to_the_end) body.push_back(ir::issue(ir::kAsyncWait, {}, kernel_.span, {0}));
    return body;
  }

 private:
  /// Whether it is a loop or branch through which all threads go the same way. Only those are followed.
  [[nodiscard]] bool is_followed(const Stmt& stmt) const {
    if (const auto* branch = stmt.as<ir::If>()) return divergence_.is_uniform(branch->condition);
    const auto* loop = stmt.as<ir::For>();
    return loop && loop->kind != ir::For::Kind::Vectorized && divergence_.is_uniform(loop->extent) &&
           !ir::has_jump(loop->body);
  }

  [[nodiscard]] std::string why_not(const Stmt& stmt) const {
    const ir::Buffer tile = started_by(stmt).tile;
    const auto may_change = [&](const ir::Buffer& source) {
      return source->scope == ir::Scope::Global &&
             (source->address || !kernel_.may_alias.empty() || written_.contains(source));
    };
    const auto declares_it = [&](const Stmt& each) {
      return each.as<ir::Alloc>() && each.as<ir::Alloc>()->buffer == tile;
    };
    const auto parts_threads = [](const Stmt& each) {
      return (each.as<ir::Jump>() && each.as<ir::Jump>()->kind == ir::Jump::Kind::Return) ||
             (each.as<ir::Barrier>() && each.as<ir::Barrier>()->id);
    };
    bool is_uniform = true;
    ir::for_each_expr(stmt, [&](const Expr& e) { is_uniform &= divergence_.is_uniform(e); });
    if (!context_.options.async_copies || !context_.options.plan_barriers)
      return "`pass_configs` turns it off";
    if (!is_uniform || context_.has_handshakes || ir::contains(kernel_.body, parts_threads))
      return "the block's threads do not all work together";
    if (std::ranges::any_of(ir::effects_of({stmt}).read, may_change))
      return "the kernel may write its source";
    if (const auto exposed = exposed_.find(tile); exposed != exposed_.end()) return exposed->second;
    return std::ranges::any_of(kernel_.body, declares_it)
               ? ""
               : concat('`', tile->name, "` is allocated in a loop or branch");
  }

  void choose(const Block& block, bool followed = true) {
    for (const Stmt& stmt : block) {
      ir::for_each_block(stmt, [&](const Block& inner) { choose(inner, followed && is_followed(stmt)); });
      if (!is_async_copy(stmt)) continue;
      const std::string obstacle = followed ? why_not(stmt) : "the block's threads do not all work together";
      if (obstacle.empty()) started_.insert(stmt.get());
      if (!obstacle.empty())
        context_.facts.push_back(
            {Fact::Kind::Instruction, stmt->span, "", "a synchronous copy, since " + obstacle});
    }
  }

  [[nodiscard]] bool may_use(const Stmt& stmt, const InFlight& copy) const {
    return ir::contains({stmt}, [&](const Stmt& inner) {
      int uses = 0;
      ir::for_each_access(
          inner, [&](const ir::Buffer& buffer, ir::Access) { uses += buffer.storage() == copy.tile; });
      const auto discount = [&](const ir::Buffer& buffer, const Expr& slot) {
        uses -= buffer == copy.tile && slot && copy.slot &&
                are_apart(copy.slot, ir::substitute(slot, copy.iteration), context_.known);
      };
      if (const auto* gemm = inner.as<ir::Gemm>()) {
        for (const ir::Region& operand : {gemm->a, gemm->b}) discount(operand.buffer, slot_of(operand));
      } else if (const auto* other = inner.as<ir::Copy>()) {
        for (const ir::Region& side : {other->source, other->destination})
          discount(side.buffer, slot_of(side));
      } else {
        ir::for_each_element(inner, [&](const ir::Buffer& buffer, const ir::Exprs& at, ir::Access) {
          discount(buffer, at.empty() ? Expr() : at[0]);
        });
      }
      return uses > 0;
    });
  }

  /// Follows a copy through one statement, and notes the wait that the statement needs.
  Maybe follow(const Stmt& stmt, InFlight copy) {
    const auto* wait = ir::issued(stmt, ir::kAsyncWait);
    if (wait) return copy.later_groups >= wait->attribute(0) ? Maybe() : copy;
    const auto* branch = is_followed(stmt) ? stmt.as<ir::If>() : nullptr;
    if (may_use(branch ? Stmt(ir::Evaluate{branch->condition}, {}) : stmt, copy) &&
        (branch || !is_followed(stmt))) {
      int& pending = waits_.try_emplace(stmt.get(), copy.later_groups).first->second;
      pending = std::min(pending, copy.later_groups);
      return std::nullopt;
    }
    if (branch) return either(follow(branch->then, copy), follow(branch->otherwise, copy));
    if (!is_followed(stmt)) {
      copy.later_groups +=
          (started_.contains(stmt.get()) && stmt.as<ir::Copy>()) || ir::issued(stmt, ir::kAsyncCommit);
      return copy;
    }
    const ir::For& loop = *stmt.as<ir::For>();
    const Maybe skipping = context_.known.bounds(loop.extent).min > 0 ? Maybe() : copy;
    copy.iteration[loop.var] = ir::number(0, loop.var->dtype);
    return either(skipping, go_round(loop, follow(loop.body, copy)));
  }

  Maybe follow(const Block& block, Maybe copy) {
    for (auto stmt = block.begin(); copy && stmt != block.end(); ++stmt) copy = follow(*stmt, *copy);
    return copy;
  }

  /// From the end of one iteration, through any number of further ones, to the loop's end.
  Maybe go_round(const ir::For& loop, Maybe copy) {
    constexpr int kMostRounds = 8;
    const std::set<Expr> named = ir::named_in(loop.body);
    Maybe after;
    for (int round = 0; copy; ++round) {
      // A copy that outlasts so many iterations is followed through one more, as if it filled the whole tile.
      const bool is_last = round == kMostRounds || ++rounds_ > kMostRounds * 1000;
      if (copy->slot && (is_last || ir::uses_any(copy->slot, named))) copy->slot = {};
      InFlight leaving = *copy;
      leaving.iteration.erase(loop.var);
      if (leaving.slot && ir::uses(leaving.slot, loop.var)) leaving.slot = {};
      after = either(after, leaving);
      if (const auto counter = copy->iteration.find(loop.var); counter != copy->iteration.end())
        counter->second = counter->second + 1;
      if (copy->slot) copy->slot = ir::substitute(copy->slot, {{loop.var, loop.var - 1}});
      copy = follow(loop.body, copy);
      if (is_last) break;
    }
    return after;
  }

  /// The copies that start in the block and may still be in flight at its end.
  std::vector<InFlight> start_in(const Block& block) {
    std::vector<InFlight> left;
    for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
      std::vector<InFlight> own;
      if (started_.contains(stmt->get())) own.push_back(started_by(*stmt));
      ir::for_each_block(*stmt, [&](const Block& inner) {
        for (const InFlight& copy : start_in(inner)) {
          if (const Maybe after = stmt->as<ir::For>() ? go_round(*stmt->as<ir::For>(), copy) : copy)
            own.push_back(*after);
        }
      });
      for (const InFlight& copy : own) {
        if (const Maybe at_end = follow(Block(stmt + 1, block.end()), copy)) left.push_back(*at_end);
      }
    }
    return left;
  }

  [[nodiscard]] Block rewrite(const Block& block) const {
    Block out;
    for (const Stmt& stmt : block) {
      const Span span = stmt->span;
      const Stmt commit = ir::issue(ir::kAsyncCommit, {}, span);
      if (const auto wait = waits_.find(stmt.get()); wait != waits_.end()) {
        if (wait->second < 0) out.push_back(commit);
        ir::append(out,
                   {ir::issue(ir::kAsyncWait, {}, span, {std::max(wait->second, 0)}), {ir::Barrier{}, span}});
      }
      if (started_.contains(stmt.get())) {
        out.emplace_back(ir::Lowered{{stmt}, true}, span);
        if (stmt.as<ir::Copy>()) out.push_back(commit);
      } else {
        out.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return rewrite(inner); }));
      }
    }
    return out;
  }

  const ir::Kernel& kernel_;
  const Context& context_;
  analysis::Divergence divergence_;
  std::set<ir::Buffer> written_ = ir::effects_of(kernel_.body).written;
  std::map<ir::Buffer, std::string> exposed_ = exposed_tiles(kernel_);
  std::set<const ir::StmtNode*> started_;
  std::map<const ir::StmtNode*, int> waits_;  ///< How many groups may stay pending before each statement.
  int rounds_ = 0;                            ///< Bounds the work in deep nests of loops.
};

}  // namespace

Block start_async_copies(const ir::Kernel& kernel, AsyncTiles& async, const Context& context) {
  return ir::contains(kernel.body, is_async_copy) ? Starter(kernel, context).run(async.copied) : kernel.body;
}

}  // namespace tl::gpu
