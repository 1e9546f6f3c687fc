#include "analysis/unwritten.h"

#include <algorithm>
#include <utility>

#include "analysis/knowledge.h"
#include "analysis/threads.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::analysis {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

bool has_part(const Stmt& stmt, const std::function<bool(const Expr&)>& matches) {
  bool found = false;
  ir::for_each_expr(stmt, [&](const Expr& e) { found |= ir::contains(e, matches); });
  return found;
}

/// Whether the statement, though it counts as reading the buffer, may be what starts it: as a product that
/// can clear its result, or through its address.
bool may_start(const Stmt& stmt, const Buffer& buffer) {
  const auto* gemm = stmt.as<ir::Gemm>();
  return (gemm && buffer == gemm->c.buffer && !ir::is_int(gemm->clear, 0)) ||
         has_part(stmt, [&](const Expr& e) { return e->op == ir::Op::Address && e->buffer == buffer; });
}

bool hands_over(const ir::Kernel& kernel) {
  std::optional<Divergence> divergence;
  return !kernel.barriers.empty() || kernel.cluster_size() > 1 ||
         ir::contains(kernel.body, [&](const Stmt& stmt) {
           const auto* barrier = stmt.as<ir::Barrier>();
           if (!barrier || !barrier->id) return stmt.as<ir::Signal>() != nullptr;
           if (!divergence) divergence.emplace(kernel);
           return divergence->meets_other_roles(stmt);
         });
}

class UnwrittenReads {
 public:
  explicit UnwrittenReads(const ir::Kernel& kernel) {
    if (!hands_over(kernel)) return;
    // Roles and other blocks fill tiles for each other, in an order that the text does not show.
    for (const Buffer& buffer : ir::effects_of(kernel.body).written) {
      if (buffer->scope == ir::Scope::Shared || buffer->scope == ir::Scope::TensorMemory)
        settled_.insert(buffer);
    }
  }

  /// `loop` is the body of the outermost loop around the block, and `guarded` tells of a branch inside that.
  void visit(const Block& block, const Block* loop, bool guarded) {
    for (const Stmt& stmt : block) {
      std::vector<Buffer> written;
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
        if (ir::writes(access)) written.push_back(buffer.storage());
        if (!ir::reads(access) || !is_tile(buffer) || settled_.contains(buffer.storage())) return;
        if (may_start(stmt, buffer)) return written.push_back(buffer.storage());
        // An earlier iteration may have written it.
        if (loop && (guarded || chooses(stmt)) && ir::effects_of(*loop).written.contains(buffer.storage()))
          return;
        settled_.insert(buffer.storage());
        found.push_back({buffer, stmt->span});
      });
      settled_.insert(written.begin(), written.end());
      const bool loops = stmt.as<ir::For>() || stmt.as<ir::While>();
      ir::for_each_block(stmt, [&](const Block& inner) {
        // Threads that take different branches may hand tiles to each other, in any order.
        if (stmt.as<ir::If>() && !loop)
          visit(inner, &block, true);
        else
          visit(inner, loop || !loops ? loop : &inner, guarded || stmt.as<ir::If>());
      });
    }
  }

  std::vector<UnwrittenRead> found;

 private:
  std::set<Buffer> settled_;
};

class DoubtfulReads {
 public:
  explicit DoubtfulReads(const ir::Kernel& kernel)
      : counters_(kernel.thread_index.begin(), kernel.thread_index.end()) {}

  /// `written` has the tiles that are written on every way here.
  void visit(const Block& block, Analyzer known, std::set<Buffer>& written) {
    for (const Stmt& stmt : block) {
      visit_own(stmt, written);
      if (const auto* let = stmt.as<ir::Let>(); let && is_static(let->value)) counters_.insert(let->var);
      if (const auto* branch = stmt.as<ir::If>()) {
        visit_branch(*branch, known, written);
      } else {
        visit_loop(stmt, known, written);
      }
      learn_from(stmt, known);
    }
  }

  std::set<Buffer> found;

 private:
  /// Whether it is the same in every block of every call.
  [[nodiscard]] bool is_static(const Expr& e) const {
    return ir::is_pure(e) && !ir::contains(e, [&](const Expr& part) {
             return part->op == ir::Op::Var && !counters_.contains(part);
           });
  }

  void visit_own(const Stmt& stmt, std::set<Buffer>& written) {
    const auto* copy = stmt.as<ir::Copy>();
    const auto* fill = stmt.as<ir::Fill>();
    const bool is_partial =
        (copy || fill) && !ir::as_ints(copy ? copy->destination.extents : fill->destination.extents);
    std::vector<Buffer> results;
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      if (!is_tile(buffer)) return;
      if (reads(access) && !written.contains(buffer.storage()) && !may_start(stmt, buffer))
        found.insert(buffer.storage());
      if (writes(access) && !is_partial) results.push_back(buffer.storage());
    });
    written.insert(results.begin(), results.end());
  }

  void visit_branch(const ir::If& branch, const Analyzer& known, std::set<Buffer>& written) {
    std::set<Buffer> taken = written, skipped = written;
    // A program that loads under a condition and multiplies under the same one reads nothing unwritten.
    taken.insert(written_if_[branch.condition].begin(), written_if_[branch.condition].end());
    visit(branch.then, known, taken);
    visit(branch.otherwise, known, skipped);
    written_if_[branch.condition] = taken;
    const bool either_counts = is_static(branch.condition) || known.proves(branch.condition);
    for (const Buffer& buffer : taken) {
      if (either_counts || skipped.contains(buffer)) written.insert(buffer);
    }
    if (either_counts) written.merge(skipped);
  }

  void visit_loop(const Stmt& stmt, const Analyzer& known, std::set<Buffer>& written) {
    const auto* serial = stmt.as<ir::For>();
    const auto* parallel = stmt.as<ir::Parallel>();
    if (serial) counters_.insert(serial->var);
    if (parallel) counters_.insert(parallel->vars.begin(), parallel->vars.end());
    const bool always_runs = serial     ? is_static(serial->extent) || known.bounds(serial->extent).min > 0
                             : parallel ? ir::as_ints(parallel->extents).has_value()
                                        : !stmt.as<ir::While>();
    std::ignore = map_blocks_knowing(stmt, known, [&](const Block& body, const Analyzer& inside) {
      std::set<Buffer> in_round = written;
      visit(body, inside, in_round);
      if (always_runs) written = std::move(in_round);
      return body;
    });
  }

  std::set<Expr> counters_;
  std::map<Expr, std::set<Buffer>> written_if_;
};

}  // namespace

bool is_tile(const Buffer& buffer) {
  return buffer->scope != ir::Scope::Global && buffer->scope != ir::Scope::Reducer && !buffer->shape.empty();
}

bool chooses(const Stmt& stmt) { return has_part(stmt, ir::is_lazy); }

std::vector<UnwrittenRead> reads_before_any_write(const ir::Kernel& kernel) {
  UnwrittenReads check(kernel);
  check.visit(kernel.body, nullptr, false);
  return std::move(check.found);
}

std::set<Buffer> may_be_read_unwritten(const ir::Kernel& kernel, const Analyzer& known) {
  DoubtfulReads check(kernel);
  std::set<Buffer> written;
  if (!hands_over(kernel)) check.visit(kernel.body, known, written);
  for (const UnwrittenRead& read : reads_before_any_write(kernel)) check.found.insert(read.buffer.storage());
  return std::move(check.found);
}

}  // namespace tl::analysis
