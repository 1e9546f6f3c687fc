#include "passes/unroll.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/places.h"
#include "ir/traverse.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Stmt;

constexpr int64_t kMostSlices = 16;
/// For one loop. Nested ones would otherwise multiply.
constexpr int64_t kMostStatements = 4096;

bool slices_a_fragment(const ir::For& loop) {
  const auto moves = [&](const ir::Region& region) {
    return region.buffer->scope == ir::Scope::Fragment &&
           std::ranges::any_of(region.origin, [&](const Expr& start) { return ir::uses(start, loop.var); });
  };
  return ir::contains(loop.body, [&](const Stmt& stmt) {
    const auto* copy = stmt.as<ir::Copy>();
    return copy && (moves(copy->source) || moves(copy->destination));
  });
}

bool can_be_written_out(const ir::For& loop) {
  int64_t statements = 0;
  ir::walk(loop.body, [&](const Stmt&) { ++statements; });
  const int64_t trips = ir::as_int(loop.extent).value_or(INT64_MAX);
  return loop.kind != ir::For::Kind::Pipelined && trips <= kMostSlices &&
         trips * statements <= kMostStatements && !ir::contains(loop.body, [](const Stmt& stmt) {
           return stmt.as<ir::Alloc>() || stmt.as<ir::Jump>();
         });
}

}  // namespace

Block with_fresh_variables(const Block& body) {
  ir::Substitution fresh;
  std::map<ir::Buffer, ir::Buffer> arrays;
  const auto renew = [&](const Expr& var) { fresh.emplace(var, ir::var(var->name, var->dtype)); };
  ir::walk(body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<ir::Let>()) renew(let->var);
    if (const auto* loop = stmt.as<ir::For>()) renew(loop->var);
    if (const auto* loop = stmt.as<ir::Parallel>()) std::ranges::for_each(loop->vars, renew);
    if (const auto* alloc = stmt.as<ir::Alloc>();
        alloc && (alloc->buffer->scope == ir::Scope::Local || alloc->buffer->scope == ir::Scope::Fragment))
      arrays.emplace(alloc->buffer, ir::Buffer(*alloc->buffer));
  });
  const Block own = arrays.empty() ? body : ir::replace_storage(body, arrays);
  return ir::rewrite(ir::substitute(own, fresh), [&](const Stmt& stmt) {
    return std::visit(
        [&](auto kind) {
          if constexpr (requires { kind.var; }) kind.var = fresh.at(kind.var);
          if constexpr (requires { kind.vars; }) kind.vars = ir::substitute(kind.vars, fresh);
          return Block{{std::move(kind), stmt->span}};
        },
        stmt->kind);
  });
}

Block unroll_fragment_slices(const Block& body) {
  return ir::rewrite(body, [](const Stmt& stmt) -> Block {
    const auto* loop = stmt.as<ir::For>();
    if (!loop || !slices_a_fragment(*loop) || !can_be_written_out(*loop)) return {stmt};
    Block out;
    for (int64_t trip = 0; trip < loop->extent->integer; ++trip) {
      const ir::Substitution index{{loop->var, ir::int_const(trip, loop->var->dtype)}};
      ir::append(out, with_fresh_variables(ir::substitute(loop->body, index)));
    }
    return out;
  });
}

}  // namespace tl::passes
