#include "analysis/data.h"

#include <utility>

#include "arith/hashes.h"
#include "ir/traverse.h"

namespace tl::analysis {

Data::Data(const ir::Block& body, arith::Analyzer known, std::set<ir::Expr> given)
    : known_(std::move(known)), values_(std::move(given)) {
  const auto count = [&] { return values_.size() + variables_.size(); };
  for (size_t before = SIZE_MAX; std::exchange(before, count()) != count();) {
    ir::walk(body, [&](const ir::Stmt& stmt) {
      if (const auto* let = stmt.as<ir::Let>(); let && reaches(let->value)) values_.insert(let->var);
      const auto* store = stmt.as<ir::Store>();
      if (store && store->indices.empty() && reaches(store->value)) variables_.insert(store->buffer);
    });
  }
}

bool Data::reaches(const ir::Expr& e) const {
  return arith::wraps_on_purpose(e, known_) || ir::contains(e, [&](const ir::Expr& part) {
           if (part->op == ir::Op::Load) return !part->args.empty() || variables_.contains(part->buffer);
           return part->op == ir::Op::Atomic || (part->op == ir::Op::Var && values_.contains(part));
         });
}

ir::Expr value_of(const ir::Stmt& stmt) {
  const auto operand = [](const auto& s) -> ir::Expr {
    if constexpr (requires { s.value; }) return s.value;
    return {};
  };
  return std::visit(operand, stmt->kind);
}

}  // namespace tl::analysis
