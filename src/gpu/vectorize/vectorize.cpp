#include <algorithm>

#include <numeric>
#include "analysis/knowledge.h"
#include "analysis/threads.h"
#include "gpu/vectorize/interior.h"
#include "gpu/vectorize/neighbours.h"
#include "gpu/vectorize/serial_loops.h"
#include "gpu/vectorize/vector_loop.h"
#include "gpu/vectorize/vectorize.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"

namespace tl::gpu {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

constexpr int64_t kLongestVectorLoop = 64;

/// The more bytes each instruction moves, the higher.
int64_t merit(const Block& block) {
  int64_t total = 0;
  ir::walk(block, [&](const Stmt& stmt) {
    if (!ir::issued(stmt, ir::kAligned)) return;
    for (const Expr& arg : stmt.as<ir::Evaluate>()->value->args) {
      if (arg->op == ir::Op::Address && arg->buffer->scope == ir::Scope::Global)
        total += arg->integer * arg->integer;
    }
  });
  return total;
}

/// What would have to hold of run-time sizes and addresses for the rows of the block's tensors to be aligned.
Expr alignment_condition(const Block& block, const Options& options, const Analyzer& known) {
  std::map<Expr, int64_t> multiples;
  const std::set<Expr> inner = ir::named_in(block);
  ir::for_each_element(block, [&](const Buffer& buffer, const ir::Exprs&, ir::Access) {
    if (buffer->scope != ir::Scope::Global || buffer->shape.empty()) return;
    ir::Exprs sizes = buffer->strides;
    if (!sizes.empty()) sizes.pop_back();
    sizes.push_back(buffer->shape.back());
    const int64_t width = std::max(1, std::min(16, options.alignment_of(buffer)) / buffer->dtype.bytes());
    if (const Expr& address = buffer.storage()->address;
        address && !inner.contains(address) && known.divisor(address_of(buffer)) % 16 != 0)
      multiples[address_of(buffer)] = 16;
    for (const Expr& size : sizes) {
      if (size->op == ir::Op::Var && !inner.contains(size) && known.divisor(size) % width != 0)
        multiples[size] = std::max(multiples[size], width);
    }
  });
  Expr condition = ir::bool_const(true);
  for (const auto& [size, width] : multiples) condition = ir::both(condition, ir::eq(size % width, 0));
  return condition;
}

/// The version for odd sizes is kept small, since its code is built whether or not it ever runs.
Block rolled_up(const Block& block) {
  const auto* loop = block.size() == 1 ? block[0].as<ir::For>() : nullptr;
  if (!loop) return block;
  bool indexes_registers = false;
  ir::for_each_element(block, [&](const Buffer& buffer, const ir::Exprs& indices, ir::Access) {
    indexes_registers |= !is_memory(buffer) &&
                         std::ranges::any_of(indices, [&](const Expr& e) { return ir::uses(e, loop->var); });
  });
  if (indexes_registers) return block;
  return {{ir::For{loop->var, loop->extent, loop->body, ir::For::Kind::Unrolled, 1}, block[0]->span}};
}

/// A vector loop that is too long to hold in registers, as a loop over shorter ones.
std::optional<Stmt> in_short_strips(const ir::For& loop, Span span) {
  constexpr int64_t kLongestUnrolled = 1024;
  const int64_t lanes = ir::as_int(loop.extent).value_or(0), width = std::gcd(lanes, kLongestVectorLoop);
  if (lanes <= kLongestVectorLoop || width == 1 || ir::has_jump(loop.body)) return std::nullopt;
  const auto kind = lanes <= kLongestUnrolled ? ir::For::Kind::Unrolled : ir::For::Kind::Serial;
  return ir::in_strips({loop.var, loop.extent, loop.body, kind}, width, ir::For::Kind::Vectorized, span);
}

class Vectorizer {
 public:
  Vectorizer(const ir::Kernel& kernel, const Storage& storage, const Context& context)
      : kernel_(kernel),
        storage_(storage),
        context_(context),
        written_(ir::effects_of(kernel.body).written) {}

  [[nodiscard]] Block run(const Block& block, const Analyzer& outside, Async async) const {
    return analysis::rewrite_knowing(
        block, outside, [&](const Stmt& stmt, const Analyzer& known) -> std::optional<Block> {
          if (const auto* operation = stmt.as<ir::Lowered>())
            return rewrite_operation(*operation, stmt->span, known, async);
          const auto* loop = stmt.as<ir::For>();
          if (loop && loop->kind == ir::For::Kind::Vectorized)
            return rewrite_loops({stmt}, stmt->span, known, Async::Never);
          if (const Expr aligned = loop ? pointers_aligned(stmt, known) : Expr()) {
            Analyzer assuming = known;
            assuming.assume(aligned);
            return Block{
                {ir::If{aligned, {inside_of(stmt, assuming, async)}, {inside_of(stmt, known, async)}},
                 stmt->span}};
          }
          return Block{inside_of(stmt, known, async)};
        });
  }

 private:
  [[nodiscard]] Stmt inside_of(const Stmt& stmt, const Analyzer& known, Async async) const {
    const auto* loop = stmt.as<ir::For>();
    // Waiting for a copy of its own would drain the pipeline.
    const Async inside = loop && loop->kind == ir::For::Kind::Pipelined ? Async::Never : async;
    return analysis::map_blocks_knowing(
        stmt, known, [&](const Block& inner, const Analyzer& there) { return run(inner, there, inside); });
  }

  /// For a main loop that loads through pointers from outside it: that they are all aligned. A test in each
  /// iteration would keep their address arithmetic inside too. Null for any other loop.
  [[nodiscard]] Expr pointers_aligned(const Stmt& loop, const Analyzer& known) const {
    if (!has_pointers_ || !ir::issues({loop}, ir::kGemm)) return {};
    const std::set<Expr> inner = ir::bound_in({loop});
    Expr aligned;
    for (const Buffer& tensor : ir::effects_of({loop}).read) {
      if (!tensor->address) continue;
      if (inner.contains(tensor->address) || !analysis::Divergence(kernel_).is_uniform(tensor->address))
        return {};
      const Expr test = ir::eq(address_of(tensor) % 16, 0);
      if (known.divisor(address_of(tensor)) % 16 != 0) aligned = aligned ? ir::both(aligned, test) : test;
    }
    return aligned;
  }

  /// Widening moves loads ahead of stores to other buffers.
  [[nodiscard]] bool may_write_through_alias(const Block& body) const {
    const auto is_global = [](const Buffer& buffer) { return buffer->scope == ir::Scope::Global; };
    ir::Effects effects = ir::effects_of(body);
    effects.read.insert(effects.written.begin(), effects.written.end());
    if (kernel_.may_alias.empty()) {
      if (!effects.goes_through_pointer(ir::Access::Read)) return false;
      if (may_point_to_tiles_) return true;
      // Iterations are independent, so a lone store comes after all the loads that could see it.
      int writes = 0;
      ir::for_each_element(
          body, [&](const Buffer&, const ir::Exprs&, ir::Access how) { writes += ir::writes(how); });
      if (writes == 1 && !ir::contains<ir::For>(body) && !ir::contains<ir::While>(body)) return false;
    }
    return effects.writes_tensor() && std::ranges::count_if(effects.read, is_global) > 1;
  }

  [[nodiscard]] Block rewrite_loop(const ir::For& loop, Span span, const Analyzer& known, Async async) const {
    if (const auto strips = in_short_strips(loop, span)) {
      return {analysis::map_blocks_knowing(*strips, known, [&](const Block& strip, const Analyzer& inside) {
        return rewrite_loop(*strip[0].as<ir::For>(), span, inside, async);
      })};
    }
    ir::For plain = loop;
    if (ir::contains(loop.body, [](const Stmt& s) {
          return s.as<ir::For>() && s.as<ir::For>()->kind == ir::For::Kind::Vectorized;
        })) {
      Analyzer inside = known;
      inside.bind(loop.var, loop.extent);
      plain.body = run(loop.body, inside, Async::Never);
    }
    const int64_t lanes = ir::as_int(loop.extent).value_or(0);
    const bool is_short = lanes >= 1 && lanes <= kLongestVectorLoop;
    if (is_short && context_.options.vectorize && !may_write_through_alias(loop.body))
      return widen_accesses(plain, span, kernel_, storage_, context_, written_, known, async);
    plain.kind = is_short ? ir::For::Kind::Unrolled : ir::For::Kind::Serial;
    return {{plain, span}};
  }

  [[nodiscard]] Block rewrite_operation(const ir::Lowered& operation, Span span, const Analyzer& known,
                                        Async async) const {
    if (operation.prefetch) return {{ir::Lowered{run(operation.body, known, Async::Prefetch)}, span}};
    if (async != Async::Prefetch && operation.async_copies != ir::AsyncCopies::Any)
      async = operation.async_copies == ir::AsyncCopies::Never ? Async::Never : Async::Asked;
    const std::set<Buffer> written = ir::effects_of(operation.body).written;
    int shared_accesses = 0;
    ir::for_each_element(operation.body, [&](const Buffer& buffer, const ir::Exprs&, ir::Access) {
      shared_accesses += buffer->scope == ir::Scope::Shared && written.contains(buffer.storage());
    });
    const Block body =
        rewrite_loops(operation.body, span, known, shared_accesses == 1 ? async : Async::Never);
    Block out{{ir::Lowered{body}, span}};
    if (async != Async::Prefetch && async != Async::Never && ir::issues(body, ir::kAsyncCopy))
      out.push_back(ir::issue(ir::kAsyncWaitAll, {}, span));
    return out;
  }

  [[nodiscard]] Block rewrite_loops(const Block& block, Span span, const Analyzer& known, Async async) const {
    const auto rewritten = [&](const Analyzer& assuming) {
      return analysis::rewrite_knowing(block, assuming,
                                       [&](const Stmt& stmt, const Analyzer& here) -> std::optional<Block> {
                                         const auto* loop = stmt.as<ir::For>();
                                         if (!loop || loop->kind != ir::For::Kind::Vectorized)
                                           return std::nullopt;
                                         return rewrite_loop(*loop, stmt->span, here, async);
                                       });
    };
    const auto with_edges_apart = [&](const Block& anywhere, Analyzer assuming) -> Block {
      const Expr inside = interior_condition(block, assuming, context_);
      if (inside->op == ir::Op::Int) return anywhere;
      assuming.assume(inside);
      return {{ir::If{inside, rewritten(assuming), anywhere}, span}};
    };
    const Block body = rewritten(known);
    if (const Expr aligned = alignment_condition(block, context_.options, known); !ir::is_int(aligned, 1)) {
      Analyzer assuming = known;
      assuming.assume(aligned);
      const Block fast = rewritten(assuming);
      if (merit(fast) > merit(body))
        return {{ir::If{aligned, with_edges_apart(fast, assuming), rolled_up(body)}, span}};
    }
    return with_edges_apart(body, known);
  }

  const ir::Kernel& kernel_;
  const Storage& storage_;
  const Context& context_;
  std::set<Buffer> written_;
  bool has_pointers_ = ir::effects_of(kernel_.body).goes_through_pointer(ir::Access::Read);
  bool may_point_to_tiles_ = !ir::pointed_to_in(kernel_.body).empty();
};

}  // namespace

Block vectorize_accesses(const ir::Kernel& kernel, const Storage& storage, const Context& context) {
  const Async async = context.options.async_copies ? Async::Awaited : Async::Never;
  const bool may_reorder = context.options.vectorize && kernel.may_alias.empty();
  const Block loops = may_reorder ? vectorize_serial_loops(kernel, storage, context) : kernel.body;
  const Block body = Vectorizer(kernel, storage, context).run(loops, context.known, async);
  return may_reorder ? merge_neighbouring_accesses(body, context) : body;
}

}  // namespace tl::gpu
