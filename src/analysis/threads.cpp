#include "analysis/threads.h"

#include <algorithm>
#include <utility>

#include "arith/evaluate.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"

namespace tl::analysis {

using ir::Expr;
using ir::Op;

ir::Block::const_iterator release_of(ir::Block::const_iterator loop, ir::Block::const_iterator end) {
  if (!loop->as<ir::While>()) return end;
  std::set<ir::Buffer> locks;
  ir::walk({*loop}, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::Evaluate>()) return;
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if (e->op == Op::Atomic && writes(e->access()) && e->atomic_op() != ir::AtomicOp::Add)
          locks.insert(e->buffer.storage());
      });
    });
  });
  if (locks.empty()) return end;
  return std::find_if(loop + 1, end, [&](const ir::Stmt& later) {
    return std::ranges::any_of(ir::effects_of({later}).written,
                               [&](const ir::Buffer& written) { return locks.contains(written); });
  });
}

ThreadSet as_set(ThreadRange range) {
  return range.count == 0 ? ThreadSet() : ~ThreadSet() >> (ThreadSet().size() - range.count) << range.first;
}

std::optional<ThreadRange> as_range(const ThreadSet& threads) {
  if (threads.none()) return std::nullopt;
  ThreadRange range{0, static_cast<int>(threads.count())};
  while (!threads[range.first]) ++range.first;
  return as_set(range) == threads ? std::optional(range) : std::nullopt;
}

/// Who is running, and whether some of the threads of the enclosing loop have left it without the rest.
struct Divergence::Flow {
  Reach reach;
  ThreadSet loop_threads;
  Span loop_parted_at;
  bool loop_parted = false;
  bool some_returned = false;
};

Divergence::Divergence(const ir::Kernel& kernel, Returns returns)
    : returns_(returns),
      extents_(kernel.threads),
      thread_index_(kernel.thread_index),
      analysed_(kernel.body) {
  for (int axis = 0; axis < 3; ++axis) {
    if (extents_[axis] > 1) varying_vars_.insert(thread_index_[axis]);
  }
  // A local can turn out to vary after it has been read, in a loop; repeat until none does.
  size_t known = 0;
  do {
    known = varying_locals_.size();
    users_grew_ = false;
    Flow flow{.reach = {as_set({0, kernel.thread_count()})}};
    visit(kernel.body, flow);
  } while (known != varying_locals_.size() || users_grew_);
}

bool Divergence::is_uniform(const ir::Buffer& local) const {
  return !varying_locals_.contains(local.storage());
}

bool Divergence::is_uniform(const Expr& e) const {
  return !e->has_effects && !ir::contains(e, [&](const Expr& node) {
    if (node->op == Op::Var) return varying_vars_.contains(node);
    if (!node->buffer) return false;
    const Expr& base = node->buffer.storage()->address;
    return !is_uniform(node->buffer) || (base && !is_uniform(base));
  });
}

const Reach& Divergence::reach(const ir::Stmt& stmt) const { return reach_.at(stmt.get()); }

bool Divergence::meets_other_roles(const ir::Stmt& stmt) const {
  const auto* barrier = stmt.as<ir::Barrier>();
  if (!barrier || !barrier->id) return ir::issued(stmt, ir::kBarrierArrive);
  const Reach& here = reach(stmt);
  const int64_t needed = barrier->threads ? ir::as_int(barrier->threads).value_or(INT64_MAX)
                                          : int64_t{extents_[0]} * extents_[1] * extents_[2];
  return here.threads.any() && (!here.together || std::cmp_greater(needed, here.threads.count()));
}

std::optional<ThreadSet> Divergence::threads_where(const Expr& condition) const {
  const int count = extents_[0] * extents_[1] * extents_[2];
  const auto columns = arith::enumerate({thread_index_[2], thread_index_[1], thread_index_[0]},
                                        {extents_[2], extents_[1], extents_[0]});
  const auto values = arith::evaluate(condition, columns, count);
  if (!values) return std::nullopt;
  ThreadSet threads;
  for (int thread = 0; thread < count; ++thread) threads[thread] = (*values)[thread] != 0;
  return threads;
}

bool Divergence::is_uniform_among(const Expr& e, const ThreadSet& threads) const {
  return threads.count() == 1 || is_uniform(e);
}

Reach Divergence::narrowed(Reach reach, const Expr& condition, Span span) const {
  if (is_uniform(condition)) return reach;
  if (const auto threads = threads_where(condition)) {
    reach.threads &= *threads;
    reach.together |= reach.threads.any() && (reach.threads & reach.doubtful).none();
    return reach;
  }
  const ir::Exprs& args = condition->args;
  if (condition->op == Op::And) return narrowed(narrowed(reach, args[0], span), args[1], span);
  if (condition->op == Op::Not && args[0]->op == Op::Or) {
    return narrowed(reach, both(negation(args[0]->args[0]), negation(args[0]->args[1])), span);
  }
  if (reach.together && reach.threads.count() > 1) reach = {reach.threads, false, span};
  reach.doubtful.set();
  return reach;
}

void Divergence::note_local_writes(const ir::Stmt& stmt, const Reach& reach) {
  bool uniform = reach.together;
  ir::for_each_expr(stmt, [&](const Expr& e) { uniform = uniform && is_uniform(e); });
  ir::for_each_access(stmt,
                      [&](const ir::Buffer& buffer, ir::Access) { uniform = uniform && is_uniform(buffer); });
  ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access access) {
    if (buffer->scope != ir::Scope::Local) return;
    ThreadSet& users = users_[buffer.storage()];
    users_grew_ |= users.any() && (reach.threads & ~users).any();
    users |= reach.threads;
    if (writes(access) && (!uniform || users != reach.threads)) varying_locals_.insert(buffer.storage());
  });
}

void Divergence::visit_branch(const ir::If& branch, Span span, Flow& flow) {
  const Reach before = flow.reach;
  const Reach taken = narrowed(before, branch.condition, span);
  Reach skipped = narrowed(before, negation(branch.condition), span);
  // After `if warp == 1 and leader`, an `elif` for other warps still gets all of them.
  if (!skipped.together) skipped.doubtful = before.together ? taken.threads : taken.threads | before.doubtful;
  flow.reach = taken;
  visit(branch.then, flow);
  const Reach after_taken = std::exchange(flow.reach, skipped);
  visit(branch.otherwise, flow);
  const Reach after_skipped = flow.reach;

  const auto unchanged = [](const Reach& a, const Reach& b) {
    return a.threads == b.threads && a.together == b.together;
  };
  flow.reach = before;
  if (unchanged(taken, after_taken) && unchanged(skipped, after_skipped)) return;
  // Some threads jumped. Those that go on are still together if the condition alone says who they are.
  flow.reach.threads = after_taken.threads | after_skipped.threads;
  flow.reach.doubtful.set();
  const bool one_side_left = after_taken.threads.none() || after_skipped.threads.none();
  const bool same_either_way = after_taken.threads == after_skipped.threads;
  const bool sides_are_disjoint = (taken.threads & skipped.threads).none();
  if (before.together && !(after_taken.together && after_skipped.together &&
                           (one_side_left || same_either_way || sides_are_disjoint))) {
    flow.reach = {flow.reach.threads, false, span};
  }
}

void Divergence::visit_loop(const ir::Stmt& loop, bool uniform, Flow& flow) {
  const auto run = [&](const Reach& reach) {
    Flow inside{.reach = reach, .loop_threads = reach.threads};
    ir::for_each_block(loop, [&](const ir::Block& body) { visit(body, inside); });
    return inside;
  };
  const Reach before = flow.reach;
  const auto parted = [&](Span span) {
    return Reach{before.threads, false, before.together ? span : before.parted_at};
  };
  Flow inside = run(uniform && before.together ? before : parted(loop->span));
  if (uniform && before.together && inside.loop_parted) inside = run(parted(inside.loop_parted_at));
  if (inside.some_returned) {
    flow.reach = parted(inside.loop_parted_at);
    flow.loop_parted = flow.some_returned = true;
    flow.loop_parted_at = inside.loop_parted_at;
  }
}

void Divergence::visit(const ir::Block& block, Flow& flow) {
  // Threads pass from taking a lock to giving it back one at a time.
  auto release = block.end();
  Reach before_lock;
  for (auto at = block.begin(); at != block.end(); ++at) {
    const ir::Stmt& stmt = *at;
    if (release == block.end() && flow.reach.threads.count() > 1) {
      release = release_of(at, block.end());
      if (release != block.end())
        before_lock = std::exchange(flow.reach, {flow.reach.threads, false, stmt->span});
    }
    reach_.insert_or_assign(stmt.get(), flow.reach);
    note_local_writes(stmt, flow.reach);
    const ThreadSet threads = flow.reach.threads;
    if (const auto* let = stmt.as<ir::Let>()) {
      if (!is_uniform(let->value) || release != block.end()) varying_vars_.insert(let->var);
    } else if (const auto* branch = stmt.as<ir::If>()) {
      visit_branch(*branch, stmt->span, flow);
    } else if (const auto* loop = stmt.as<ir::For>()) {
      const bool uniform = is_uniform_among(loop->extent, threads);
      if (!uniform) varying_vars_.insert(loop->var);
      visit_loop(stmt, uniform, flow);
    } else if (const auto* repeat = stmt.as<ir::While>()) {
      visit_loop(stmt, is_uniform_among(repeat->condition, threads), flow);
    } else if (const auto* parallel = stmt.as<ir::Parallel>()) {
      varying_vars_.insert(parallel->vars.begin(), parallel->vars.end());
      visit_loop(stmt, false, flow);
    } else if (const auto* lowered = stmt.as<ir::Lowered>()) {
      visit(lowered->body, flow);
    } else if (const auto* producer = stmt.as<ir::Producer>()) {
      // Its one working thread is the first after the kernel's own.
      Flow alone{.reach = {as_set({extents_[0] * extents_[1] * extents_[2], 1})}};
      visit(producer->body, alone);
    } else if (const auto* jump = stmt.as<ir::Jump>()) {
      if (jump->kind == ir::Jump::Kind::Return && returns_ == Returns::Ignored) continue;
      if (!flow.reach.together || threads != flow.loop_threads) {
        flow.loop_parted = true;
        flow.loop_parted_at = stmt->span;
        flow.some_returned |= jump->kind == ir::Jump::Kind::Return;
      }
      flow.reach.threads.reset();
    }
    if (at != release) continue;
    release = block.end();
    if (flow.reach.threads == before_lock.threads && !flow.loop_parted) flow.reach = before_lock;
  }
}

}  // namespace tl::analysis
