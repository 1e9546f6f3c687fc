#pragma once
#include <functional>
#include <set>

#include "ir/stmt.h"

/// Generic walks and rewrites. A pass that knows only some kinds of node hands the rest to these.
namespace tl::ir {

using ExprMap = std::function<Expr(const Expr&)>;
using Substitution = std::map<Expr, Expr>;

/// Calls `visit` on `e` and everything in it, parents first.
void walk(const Expr& e, const std::function<void(const Expr&)>& visit);
[[nodiscard]] bool contains(const Expr& e, const std::function<bool(const Expr&)>& matches);
[[nodiscard]] bool uses(const Expr& e, const Expr& var);
[[nodiscard]] bool uses_any(const Expr& e, const std::set<Expr>& vars);

[[nodiscard]] Exprs map_all(const Exprs& list, const ExprMap& change);
/// Applies `change` to each operand. Gives `e` itself if none changes.
[[nodiscard]] Expr map_args(const Expr& e, const ExprMap& change);
/// Applies `change` to every node, operands first.
[[nodiscard]] Expr rewrite(const Expr& e, const ExprMap& change);
[[nodiscard]] Expr substitute(const Expr& e, const Substitution& values);
[[nodiscard]] Exprs substitute(const Exprs& list, const Substitution& values);
[[nodiscard]] Block substitute(const Block& block, const Substitution& values);
[[nodiscard]] Substitution pair_up(const Exprs& vars, const Exprs& values);

/// The expressions that the statement itself evaluates, without those of nested statements.
void for_each_expr(const Stmt& stmt, const std::function<void(const Expr&)>& visit);
[[nodiscard]] Stmt map_exprs(const Stmt& stmt, const ExprMap& change);
/// The blocks directly inside the statement.
void for_each_block(const Stmt& stmt, const std::function<void(const Block&)>& visit);
[[nodiscard]] Stmt map_blocks(const Stmt& stmt, const std::function<Block(const Block&)>& change);

/// Calls `visit` on every statement at any depth, parents first.
void walk(const Block& block, const std::function<void(const Stmt&)>& visit);
[[nodiscard]] bool contains(const Block& block, const std::function<bool(const Stmt&)>& matches);
template <class Kind>
[[nodiscard]] bool contains(const Block& block) {
  return contains(block, [](const Stmt& stmt) { return stmt.as<Kind>() != nullptr; });
}
/// Whether any part of the statement's own expressions matches.
[[nodiscard]] bool evaluates(const Stmt& stmt, const std::function<bool(const Expr&)>& matches);
/// Whether the block has a jump, of this kind or of any, that leaves it.
[[nodiscard]] bool has_jump(const Block& block, std::optional<Jump::Kind> kind = {});
/// Replaces every statement by what `change` gives, inner ones first.
[[nodiscard]] Block rewrite(const Block& block, const std::function<Block(const Stmt&)>& change);

/// A counted loop as one over strips of `width` iterations, which must divide its extent. The loop over the
/// strips keeps its kind, and the loop inside each has the kind `inner`.
[[nodiscard]] Stmt in_strips(const For& loop, int64_t width, For::Kind inner, Span span);

/// The variables that a block's `Let`s name, at any depth. `bound_in` adds the counters of its loops.
[[nodiscard]] std::set<Expr> named_in(const Block& block);
[[nodiscard]] std::set<Expr> bound_in(const Block& block);

/// The storages outside global memory whose address the block keeps in a variable or stores. Such a pointer
/// may be used at any later time, as the address of a tensor.
[[nodiscard]] std::set<Buffer> pointed_to_in(const Block& block);

/// What the statement itself does to memory, without nested statements. Views are not resolved.
void for_each_access(const Stmt& stmt, const std::function<void(const Buffer&, Access)>& visit);

[[nodiscard]] bool touches(const Stmt& stmt, Scope scope);

/// The single elements that the statement itself touches, or that a block does at any depth.
using ElementVisitor = std::function<void(const Buffer&, const Exprs& indices, Access)>;
void for_each_element(const Stmt& stmt, const ElementVisitor& visit);
void for_each_element(const Block& block, const ElementVisitor& visit);

/// The storages that a block reads and writes, at any depth.
struct Effects {
  std::set<Buffer> read;
  std::set<Buffer> written;

  [[nodiscard]] bool touches(const Buffer& buffer) const;
  [[nodiscard]] bool writes_tensor() const;
  /// Whether it has that kind of access to a tensor from `T.make_tensor`, which could be any memory.
  [[nodiscard]] bool goes_through_pointer(Access access) const;
};
[[nodiscard]] Effects effects_of(const Block& block);

}  // namespace tl::ir
