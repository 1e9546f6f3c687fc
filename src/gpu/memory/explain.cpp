#include <algorithm>

#include "arith/evaluate.h"
#include "gpu/chip.h"
#include "gpu/memory/explain.h"
#include "gpu/vectorize/vector_loop.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::gpu {
namespace {

using ir::Expr;

constexpr int64_t kBankBytes = 4;
constexpr int64_t kWidestBytes = 16;
/// Stands in for the sizes that are known only at run time.
constexpr int64_t kSampleSize = 1024;

std::string coalescing(const arith::Column& elements, int64_t size, int64_t bytes, const Chip& chip) {
  std::set<int64_t> sectors;
  for (const int64_t element : elements) sectors.insert(element * size / chip.sector_bytes);
  const int64_t distinct = std::ssize(std::set(elements.begin(), elements.end()));
  const int64_t fewest = (distinct * bytes + chip.sector_bytes - 1) / chip.sector_bytes;
  if (std::ssize(sectors) <= fewest) return "coalesced";
  return concat("not fully coalesced: a warp touches ", sectors.size(), ' ', chip.sector_bytes,
                "-byte sectors where ", fewest, " would do");
}

/// Shared memory serves a warp in phases of one word from each bank, and conflicts arise only within one.
std::string conflicts(const arith::Column& elements, int64_t size, int64_t bytes, const Chip& chip) {
  const size_t phase = chip.banks * kBankBytes / std::max(bytes, kBankBytes);
  size_t worst = 1;
  for (size_t first = 0; first < elements.size(); first += phase) {
    std::map<int64_t, std::set<int64_t>> words;
    for (size_t lane = first; lane < std::min(first + phase, elements.size()); ++lane) {
      const int64_t word = elements[lane] * size / kBankBytes;
      words[word % chip.banks].insert(word);
      worst = std::max(worst, words[word % chip.banks].size());
    }
  }
  return worst == 1 ? "no bank conflicts" : concat(worst, "-way bank conflicts");
}

class Explainer {
 public:
  Explainer(const ir::Kernel& kernel, const Storage& storage, const Context& context)
      : kernel_(kernel), storage_(storage), context_(context) {
    for (const Expr& index : kernel.block_index) first_[index] = ir::index(0);
  }

  void visit(const ir::Block& block, Span operation) {
    for (const ir::Stmt& stmt : block) {
      if (const auto* loop = stmt.as<ir::For>()) first_[loop->var] = ir::number(0, loop->var->dtype);
      if (const auto* let = stmt.as<ir::Let>(); let && let->var->dtype.is_integer())
        first_[let->var] = at_first_step(let->value);
      if (const auto* store = stmt.as<ir::Store>(); store && operation)
        add(store->buffer, store->indices, 1, "plain stores", operation);
      if (operation) ir::for_each_expr(stmt, [&](const Expr& e) { visit(e, operation); });
      ir::for_each_block(stmt, [&](const ir::Block& inner) {
        visit(inner, stmt.as<ir::Lowered>() ? stmt->span : operation);
      });
    }
  }

 private:
  [[nodiscard]] Expr at_first_step(const Expr& e) const {
    return ir::rewrite(e, [&](const Expr& part) {
      // A counter in a variable, such as the stage of a pipeline.
      if (part->op == ir::Op::Load && part->args.empty() && part->dtype.is_index())
        return ir::number(0, part->dtype);
      if (part->op != ir::Op::Var || part == context_.thread) return part;
      if (const auto found = first_.find(part); found != first_.end()) return found->second;
      return part->dtype.is_index() ? ir::number(kSampleSize, part->dtype) : part;
    });
  }

  void visit(const Expr& e, Span span) {
    if (e->op == ir::Op::Load) add(e->buffer, e->args, 1, "plain loads", span);
    for (const Expr& arg : e->args) {
      if (e->op != ir::Op::Call || arg->op != ir::Op::Address) {
        visit(arg, span);
      } else if (ir::calls(e, ir::kAsyncCopy)) {
        add(arg->buffer, arg->args, arg->integer, context_.chip.async_copy, span);
      } else if (ir::calls(e, kVectorAtomicAdd)) {
        add(arg->buffer, arg->args, arg->integer, "vector atomics", span);
      } else if (ir::calls(e, ir::kVectorCopy) || ir::calls(e, kGuardedLoad)) {
        add(arg->buffer, arg->args, arg->integer,
            ir::writes(arg->access()) ? "vector stores" : "vector loads", span);
      } else if (std::ranges::count(e->instruction->operands, ir::Shared) > 0) {
        add(arg->buffer, arg->args, kWidestBytes / arg->buffer->dtype.bytes(), e->instruction->name, span);
      }
    }
  }

  void add(const ir::Buffer& buffer, const ir::Exprs& indices, int64_t count, std::string_view instruction,
           Span span) {
    const bool is_global = buffer->scope == ir::Scope::Global;
    if (!is_global && buffer->scope != ir::Scope::Shared) return;
    if (!seen_.emplace(span.line, span.column, buffer).second) return;
    const int64_t size = buffer->dtype.bytes();
    std::string text = concat(instruction, " of ", count * size, " bytes");
    const Expr offset = at_first_step(storage_.offset(
        buffer, ir::map_all(indices, [&](const Expr& e) { return at_first_step(e); }), context_.known));
    const int64_t lanes = std::min<int64_t>(context_.chip.lanes, kernel_.thread_count());
    if (const auto elements = arith::evaluate(offset, arith::enumerate({context_.thread}, {lanes}), lanes))
      text += "; " + (is_global ? coalescing : conflicts)(*elements, size, std::max(count * size, size),
                                                          context_.chip);
    if (count * size < kWidestBytes && is_global) {
      text += context_.options.vectorize ? "; not wider, since a thread's neighbouring elements are not "
                                           "known to be one longer aligned run"
                                         : "; not wider, since `pass_configs` turns vectors off";
    }
    context_.facts.push_back({Fact::Kind::Access, span, buffer->name, text});
  }

  const ir::Kernel& kernel_;
  const Storage& storage_;
  const Context& context_;
  ir::Substitution first_;
  std::set<std::tuple<int, int, ir::Buffer>> seen_;
};

}  // namespace

void explain_accesses(const ir::Kernel& kernel, const Storage& storage, const Context& context) {
  Explainer(kernel, storage, context).visit(kernel.body, {});
}

}  // namespace tl::gpu
