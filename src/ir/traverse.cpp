#include "ir/traverse.h"

#include <algorithm>

#include "ir/build.h"
#include "support/overloaded.h"

namespace tl::ir {
namespace {

template <class Kind, class... Kinds>
constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<Kind>, Kinds> || ...);

/// The one list of each statement's expressions; `s` is const for a walk and a copy for a rewrite.
template <class Kind, class Each>
void exprs_of(Kind& s, const Each& each) {
  const auto all = [&](auto& list) { std::ranges::for_each(list, each); };
  const auto region = [&](auto& r) {
    all(r.origin);
    all(r.extents);
  };
  if constexpr (kIsOneOf<Kind, Store, Accumulate>) all(s.indices);
  if constexpr (kIsOneOf<Kind, Copy, Im2col, Reduce, Scan>) region(s.source);
  if constexpr (kIsOneOf<Kind, Copy, AtomicUpdate, Im2col, Reduce, Scan, Fill>) region(s.destination);
  if constexpr (kIsOneOf<Kind, Let, Store, Evaluate, Fill, Accumulate>) each(s.value);
  if constexpr (kIsOneOf<Kind, If, While, Assert, Assume, AtomicUpdate>) each(s.condition);
  if constexpr (kIsOneOf<Kind, For>) each(s.extent);
  if constexpr (kIsOneOf<Kind, Parallel>) all(s.extents);

  if constexpr (kIsOneOf<Kind, Barrier>) {
    if (s.id) each(s.id);
    if (s.threads) each(s.threads);
  }
  if constexpr (kIsOneOf<Kind, Copy>) {
    if (s.transfer.barrier) each(s.transfer.barrier);
    if (s.transfer.block) each(s.transfer.block);
    all(s.transfer.rows);
  }
  if constexpr (kIsOneOf<Kind, AtomicUpdate>) s.source ? region(*s.source) : each(s.value);
  if constexpr (kIsOneOf<Kind, Im2col>) {
    each(s.first_pixel);
    each(s.first_tap);
  }
  if constexpr (kIsOneOf<Kind, Gemm>) {
    region(s.a);
    region(s.b);
    region(s.c);
    each(s.clear);
    if (s.barrier) each(s.barrier);
    if (s.sparsity) region(s.sparsity->metadata);
    if (s.scales) {
      region(s.scales->a);
      region(s.scales->b);
      each(s.scales->k_start);
    }
  }
  if constexpr (kIsOneOf<Kind, Intrinsic>) {
    all(s.args);
    for (auto& operand : s.operands) region(operand.region);
  }
}

template <class Kind, class Each>
void blocks_of(Kind& s, const Each& each) {
  if constexpr (kIsOneOf<Kind, For, While, Parallel, Lowered, Producer, Intrinsic>) each(s.body);
  if constexpr (kIsOneOf<Kind, If>) {
    each(s.then);
    each(s.otherwise);
  }
}

}  // namespace

void walk(const Expr& e, const std::function<void(const Expr&)>& visit) {
  visit(e);
  for (const Expr& arg : e->args) walk(arg, visit);
}

bool contains(const Expr& e, const std::function<bool(const Expr&)>& matches) {
  return matches(e) || std::ranges::any_of(e->args, [&](const Expr& arg) { return contains(arg, matches); });
}

bool uses(const Expr& e, const Expr& var) {
  return e.is(var) || std::ranges::any_of(e->args, [&](const Expr& arg) { return uses(arg, var); });
}

bool uses_any(const Expr& e, const std::set<Expr>& vars) {
  return contains(e, [&](const Expr& node) { return node->op == Op::Var && vars.contains(node); });
}

Exprs map_all(const Exprs& list, const ExprMap& change) {
  Exprs changed;
  changed.reserve(list.size());
  for (const Expr& e : list) changed.push_back(change(e));
  return changed;
}

Expr map_args(const Expr& e, const ExprMap& change) {
  Exprs args = map_all(e->args, change);
  const bool same = std::ranges::equal(args, e->args, [](const Expr& a, const Expr& b) { return a.is(b); });
  return same ? e : with_args(e, std::move(args));
}

Expr rewrite(const Expr& e, const ExprMap& change) {
  return change(map_args(e, [&](const Expr& arg) { return rewrite(arg, change); }));
}

Expr substitute(const Expr& e, const Substitution& values) {
  if (e->op != Op::Var) return map_args(e, [&](const Expr& arg) { return substitute(arg, values); });
  const auto found = values.find(e);
  return found == values.end() ? e : cast(found->second, e->dtype);
}

Exprs substitute(const Exprs& list, const Substitution& values) {
  return map_all(list, [&](const Expr& e) { return substitute(e, values); });
}

Block substitute(const Block& block, const Substitution& values) {
  return rewrite(block, [&](const Stmt& stmt) -> Block {
    return {map_exprs(stmt, [&](const Expr& e) { return substitute(e, values); })};
  });
}

Substitution pair_up(const Exprs& vars, const Exprs& values) {
  Substitution pairs;
  for (size_t i = 0; i < vars.size(); ++i) pairs.emplace(vars[i], values.at(i));
  return pairs;
}

void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visit) {
  std::visit([&](const auto& s) { exprs_of(s, std::cref(visit)); }, stmt->kind);
}

Stmt map_exprs(const Stmt& stmt, const ExprMap& change) {
  bool changed = false;
  const std::function<void(Expr&)> replace = [&](Expr& e) {
    Expr next = change(e);
    changed |= !next.is(e);
    e = std::move(next);
  };
  return std::visit(
      [&](auto copy) {
        exprs_of(copy, std::cref(replace));
        return changed ? Stmt(std::move(copy), stmt->span) : stmt;
      },
      stmt->kind);
}

void for_each_block(const Stmt& stmt, const std::function<void(const Block&)>& visit) {
  std::visit([&](const auto& s) { blocks_of(s, visit); }, stmt->kind);
}

Stmt map_blocks(const Stmt& stmt, const std::function<Block(const Block&)>& change) {
  return std::visit(
      [&]<class Kind>(const Kind& s) {
        if constexpr (kIsOneOf<Kind, For, While, Parallel, Lowered, Producer, Intrinsic, If>) {
          Kind copy = s;
          blocks_of(copy, [&](Block& block) { block = change(block); });
          return Stmt(std::move(copy), stmt->span);
        } else {
          return stmt;
        }
      },
      stmt->kind);
}

void walk(const Block& block, const std::function<void(const Stmt&)>& visit) {
  for (const Stmt& stmt : block) {
    visit(stmt);
    for_each_block(stmt, [&](const Block& inner) { walk(inner, visit); });
  }
}

bool contains(const Block& block, const std::function<bool(const Stmt&)>& matches) {
  bool found = false;
  walk(block, [&](const Stmt& stmt) { found = found || matches(stmt); });
  return found;
}

bool evaluates(const Stmt& stmt, const std::function<bool(const Expr&)>& matches) {
  bool found = false;
  for_each_expr(stmt, [&](const Expr& root) { found = found || contains(root, matches); });
  return found;
}

bool touches(const Stmt& stmt, Scope scope) {
  bool found = false;
  for_each_access(stmt, [&](const Buffer& buffer, Access) { found |= buffer->scope == scope; });
  return found;
}

Block rewrite(const Block& block, const std::function<Block(const Stmt&)>& change) {
  Block result;
  for (const Stmt& stmt : block) {
    append(result, change(map_blocks(stmt, [&](const Block& inner) { return rewrite(inner, change); })));
  }
  return result;
}

bool has_jump(const Block& block, std::optional<Jump::Kind> kind) {
  return std::ranges::any_of(block, [&](const Stmt& stmt) {
    if (const auto* jump = stmt.as<Jump>()) return jump->kind == kind.value_or(jump->kind);
    const bool is_loop = stmt.as<For>() || stmt.as<While>() || stmt.as<Parallel>();
    if (is_loop && kind.value_or(Jump::Kind::Return) != Jump::Kind::Return) return false;
    bool found = false;
    for_each_block(
        stmt, [&](const Block& inner) { found |= has_jump(inner, is_loop ? Jump::Kind::Return : kind); });
    return found;
  });
}

Stmt in_strips(const For& loop, int64_t width, For::Kind inner, Span span) {
  const DType type = loop.var->dtype;
  const Expr strip = var(loop.var->name, type), lane = var("lane");
  const Block body = substitute(loop.body, {{loop.var, strip * width + cast(lane, type)}});
  return {For{strip, loop.extent / width, {{For{lane, index(width), body, inner}, span}}, loop.kind}, span};
}

std::set<Expr> named_in(const Block& block) {
  std::set<Expr> vars;
  walk(block, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<Let>()) vars.insert(let->var);
  });
  return vars;
}

std::set<Expr> bound_in(const Block& block) {
  std::set<Expr> vars = named_in(block);
  walk(block, [&](const Stmt& stmt) {
    if (const auto* loop = stmt.as<For>()) vars.insert(loop->var);
    if (const auto* loop = stmt.as<Parallel>()) vars.insert(loop->vars.begin(), loop->vars.end());
  });
  return vars;
}

std::set<Buffer> pointed_to_in(const Block& block) {
  std::set<Buffer> storages;
  walk(block, [&](const Stmt& stmt) {
    const Expr kept = stmt.as<Let>()     ? stmt.as<Let>()->value
                      : stmt.as<Store>() ? stmt.as<Store>()->value
                                         : Expr();
    if (!kept || kept->dtype.bits != 64) return;
    walk(kept, [&](const Expr& e) {
      if (e->op == Op::Address && e->buffer->scope != Scope::Global) storages.insert(e->buffer.storage());
    });
  });
  return storages;
}

void for_each_access(const Stmt& stmt, const std::function<void(const Buffer&, Access)>& visit) {
  for_each_expr(stmt, [&](const Expr& root) {
    walk(root, [&](const Expr& e) {
      if (e->buffer) visit(e->buffer, e->access());
    });
  });
  const auto transfer = [&](const Buffer& source, const Buffer& destination, bool keeps_old = false) {
    visit(source, Access::Read);
    visit(destination, keeps_old ? Access::ReadWrite : Access::Write);
  };
  std::visit(Overloaded{
                 [&](const Store& s) { visit(s.buffer, Access::Write); },
                 [&](const Fill& s) { visit(s.destination.buffer, Access::Write); },
                 [&](const Accumulate& s) { visit(s.reducer, Access::ReadWrite); },
                 [&](const Copy& s) { transfer(s.source.buffer, s.destination.buffer); },
                 [&](const Im2col& s) { transfer(s.source.buffer, s.destination.buffer); },
                 [&](const AtomicUpdate& s) {
                   if (s.source) visit(s.source->buffer, Access::Read);
                   visit(s.destination.buffer, Access::ReadWrite);
                 },
                 [&](const Scan& s) { transfer(s.source.buffer, s.destination.buffer); },
                 [&](const Reduce& s) { transfer(s.source.buffer, s.destination.buffer, !s.clear); },
                 [&](const FinishReducer& s) { transfer(s.reducer, s.destination); },
                 [&](const Gemm& s) {
                   visit(s.a.buffer, Access::Read);
                   if (s.sparsity) visit(s.sparsity->metadata.buffer, Access::Read);
                   if (s.scales) visit(s.scales->a.buffer, Access::Read);
                   if (s.scales) visit(s.scales->b.buffer, Access::Read);
                   transfer(s.b.buffer, s.c.buffer, !is_int(s.clear, 1));
                 },
                 [&](const Intrinsic& s) {
                   for (const auto& [region, access] : s.operands) visit(region.buffer, access);
                 },
                 [](const auto&) {},
             },
             stmt->kind);
}

void for_each_element(const Stmt& stmt, const ElementVisitor& visit) {
  for_each_expr(stmt, [&](const Expr& root) {
    walk(root, [&](const Expr& e) {
      if (e->buffer) visit(e->buffer, e->op == Op::Atomic ? e->indices() : e->args, e->access());
    });
  });
  if (const auto* store = stmt.as<Store>()) visit(store->buffer, store->indices, Access::Write);
}

void for_each_element(const Block& block, const ElementVisitor& visit) {
  walk(block, [&](const Stmt& stmt) { for_each_element(stmt, visit); });
}

bool Effects::touches(const Buffer& buffer) const {
  return read.contains(buffer.storage()) || written.contains(buffer.storage());
}

bool Effects::writes_tensor() const {
  return std::ranges::any_of(written, [](const Buffer& buffer) { return buffer->scope == Scope::Global; });
}

bool Effects::goes_through_pointer(Access access) const {
  const auto has_address = [](const Buffer& buffer) { return static_cast<bool>(buffer->address); };
  return (reads(access) && std::ranges::any_of(read, has_address)) ||
         (writes(access) && std::ranges::any_of(written, has_address));
}

Effects effects_of(const Block& block) {
  Effects effects;
  walk(block, [&](const Stmt& stmt) {
    for_each_access(stmt, [&](const Buffer& buffer, Access access) {
      if (reads(access)) effects.read.insert(buffer.storage());
      if (writes(access)) effects.written.insert(buffer.storage());
    });
  });
  return effects;
}

}  // namespace tl::ir
