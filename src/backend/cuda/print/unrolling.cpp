#include "backend/cuda/print/unrolling.h"

#include <algorithm>
#include <set>

#include "backend/cuda/pairs/packed.h"
#include "gpu/layout/storage.h"
#include "ir/build.h"
#include "ir/instructions/calls.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "support/integer.h"
#include "support/text.h"

namespace tl::backend::cuda {
namespace {

constexpr int64_t kRegisters = 256;

/// The size of code once its loops are written out.
struct Length {
  int64_t operations = 0;
  int64_t rounds = 1;  ///< The copies of the statement that is repeated most. A packed one counts twice.
};

Length written_out(const ir::For& loop);

Length written_out(const ir::Block& block) {
  Length length;
  const auto add = [&](Length part) {
    length.operations += part.operations;
    length.rounds = std::max(length.rounds, part.rounds);
  };
  for (const ir::Stmt& stmt : block) {
    if (const auto* inner = stmt.as<ir::For>(); inner && inner->kind != ir::For::Kind::Serial) {
      add(written_out(*inner));
      continue;
    }
    ir::for_each_expr(stmt, [&](const ir::Expr& e) { length.operations += e->size; });
    if (ir::evaluates(stmt, is_packed_call)) add({.rounds = 2});
    ir::for_each_block(stmt, [&](const ir::Block& nested) { add(written_out(nested)); });
  }
  return length;
}

Length written_out(const ir::For& loop) {
  const auto capped = [](int64_t count) { return std::min<int64_t>(count, INT32_MAX); };
  const int64_t extent = capped(ir::as_int(loop.extent).value_or(1));
  const Length body = written_out(loop.body);
  return {.operations = capped(capped(body.operations) * extent), .rounds = capped(body.rounds * extent)};
}

/// Rounds count even if each is short: for sm_100a, NVRTC's time can grow with the cube of the conversions of
/// narrow floats in straight code.
bool is_long(const ir::For& loop, int64_t most_operations) {
  const Length length = written_out(loop);
  return length.operations > most_operations || length.rounds > 2 * kRegisters;
}

/// Whether it walks a fragment that is too large for registers. Unrolling that can take NVRTC minutes.
bool is_vain_to_unroll(const ir::For& loop) {
  constexpr int64_t kLongCode = 20'000;
  bool vain = false;
  ir::for_each_element(loop.body, [&](const ir::Buffer& array, const ir::Exprs& at, ir::Access) {
    if (vain || array->scope != ir::Scope::Fragment || at.empty() || !ir::uses(at[0], loop.var)) return;
    // Narrow elements may be packed into words, so their number decides only where the code would be long.
    const int64_t elements = product(ir::static_shape(array));
    vain = elements * array->dtype.bytes() > 8 * kRegisters ||
           (elements > kRegisters && is_long(loop, kLongCode));
  });
  return vain;
}

/// Whether it would be long code, and touches no array that unrolling could keep in registers.
bool is_long_walk_of_memory(const ir::For& loop) {
  constexpr int64_t kLongCode = 8'000;
  if (loop.kind != ir::For::Kind::Unrolled) return false;
  std::set<ir::Buffer> own;
  bool needs_registers = false;
  ir::walk(loop.body, [&](const ir::Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) own.insert(alloc->buffer);
    ir::for_each_access(stmt, [&](const ir::Buffer& array, ir::Access) {
      needs_registers |= !gpu::is_memory(array) && !array->shape.empty() && !own.contains(array.storage());
    });
  });
  return !needs_registers && is_long(loop, kLongCode);
}

/// Whether it has far more rounds than a thread has registers, as when a few threads reduce a large tile.
/// The small arrays that it indexes then go to local memory, which is better than a minute in NVRTC.
bool is_too_long_to_unroll(const ir::For& loop) {
  constexpr int64_t kLongCode = 50'000;
  if (loop.kind != ir::For::Kind::Unrolled) return false;
  const Length length = written_out(loop);
  return length.rounds > 4 * kRegisters && length.operations > kLongCode;
}

/// Whether each of a few rounds would wait for its own load from a tensor. Unrolled, the loads are in flight
/// together, but NVRTC does that unasked only if the body is tiny.
bool is_short_chain_of_loads(const ir::For& loop) {
  constexpr int64_t kFewRounds = 8, kShortCode = 4'000;
  if (ir::as_int(loop.extent).value_or(kFewRounds + 1) > kFewRounds || is_long(loop, kShortCode))
    return false;
  const auto orders_loads = [](const ir::Stmt& stmt) {
    const auto* inner = stmt.as<ir::For>();
    return (inner && inner->kind == ir::For::Kind::Serial) || stmt.as<ir::While>() ||
           stmt.as<ir::Barrier>() || stmt.as<ir::Jump>() || ir::issued(stmt, ir::kMbarrierWait);
  };
  const auto is_tensor = [](const ir::Buffer& buffer) { return buffer->scope == ir::Scope::Global; };
  const ir::Effects effects = ir::effects_of(loop.body);
  return std::ranges::any_of(effects.read, is_tensor) && !effects.writes_tensor() &&
         !ir::contains(loop.body, orders_loads);
}

bool loads_by_threads(const ir::For& loop) {
  return ir::contains(loop.body, [](const ir::Stmt& stmt) {
    const ir::ExprNode* copy = ir::issued(stmt, ir::kVectorCopy);
    return ir::issued(stmt, ir::kAsyncCopy) || (copy && copy->args[0]->buffer->scope == ir::Scope::Shared &&
                                                copy->args[1]->buffer->scope == ir::Scope::Global);
  });
}

}  // namespace

std::string unroll_pragma(const ir::For& loop) {
  constexpr int64_t kShortLoop = 16;
  if (loop.factor == 0 && ir::as_int(loop.extent).value_or(0) > kShortLoop) {
    if (is_vain_to_unroll(loop)) return "#pragma unroll 1";
    if (is_long_walk_of_memory(loop)) return "#pragma unroll 2";
    if (is_too_long_to_unroll(loop)) return "#pragma unroll 1";
  }
  if (loop.kind != ir::For::Kind::Unrolled) {
    if (!ir::issues(loop.body, ir::kGemm))
      return is_short_chain_of_loads(loop) ? std::string(kUnrollFully) : "";
    // Repeating a whole GEMM costs compile time and instruction cache. Only a small one gains, by sharing the
    // addresses of its loads.
    constexpr int64_t kSmallGemm = 800, kMediumGemm = 1200;
    if (ir::as_int(loop.extent).value_or(1) % 4 != 0 || !loads_by_threads(loop)) return "#pragma unroll 1";
    const int64_t operations = written_out(loop.body).operations;
    return concat("#pragma unroll ", operations <= kSmallGemm ? 4 : operations <= kMediumGemm ? 2 : 1);
  }
  return loop.factor > 0 ? concat("#pragma unroll ", loop.factor) : std::string(kUnrollFully);
}

}  // namespace tl::backend::cuda
