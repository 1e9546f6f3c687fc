#include "gpu/distribute/cost.h"
#include "gpu/layout/storage.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::gpu {

namespace {

constexpr double kAccess = 2, kBarrier = 20, kSpilling = 4;
constexpr int64_t kUnknownTrips = 8, kRegisters = 224;

/// Indices are left out, since most of them become constants. A vector loop's `lanes` share each access.
double cost_of(const ir::Expr& e, int64_t lanes) {
  if (e->buffer) return is_memory(e->buffer) ? kAccess / static_cast<double>(lanes) : 0;
  double cost =
      e->op == ir::Op::Warp ? kAccess : !e->args.empty() && (e->reads_memory || e->dtype.is_float());
  for (const ir::Expr& arg : e->args) cost += cost_of(arg, lanes);
  return cost;
}

double cost_of(const ir::Block& block, int64_t lanes) {
  double cost = 0;
  for (const ir::Stmt& stmt : block) {
    const auto* store = stmt.as<ir::Store>();
    const auto* loop = stmt.as<ir::For>();
    const int64_t trips = loop ? std::max<int64_t>(ir::as_int(loop->extent).value_or(kUnknownTrips), 1)
                          : stmt.as<ir::While>() ? kUnknownTrips
                                                 : 1;
    if (store && is_memory(store->buffer)) cost += kAccess / static_cast<double>(lanes);
    if (stmt.as<ir::Alloc>() && stmt.as<ir::Alloc>()->buffer->scope == ir::Scope::Shared)
      cost += 2 * kBarrier;
    ir::for_each_expr(stmt, [&](const ir::Expr& e) { cost += cost_of(e, lanes); });
    ir::for_each_block(stmt, [&](const ir::Block& inner) {
      cost += static_cast<double>(trips) *
              cost_of(inner, loop && loop->kind == ir::For::Kind::Vectorized ? trips : lanes);
    });
  }
  return cost;
}

}  // namespace

double rough_cost(const ir::Block& body) {
  int64_t bytes = 0;
  ir::walk(body, [&](const ir::Stmt& stmt) {
    const auto* alloc = stmt.as<ir::Alloc>();
    if (alloc && alloc->buffer->scope == ir::Scope::Fragment)
      bytes += product(ir::static_shape(alloc->buffer)) * alloc->buffer->dtype.bytes();
  });
  const double excess = static_cast<double>(std::max<int64_t>(bytes / 4 - kRegisters, 0)) / kRegisters;
  return cost_of(body, 1) * (1 + kSpilling * excess);
}

}  // namespace tl::gpu
