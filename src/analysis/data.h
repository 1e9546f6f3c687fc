#pragma once
#include <set>

#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace tl::analysis {

/// Finds what a block computes from the contents of memory or by hashing, not from sizes and counters alone.
class Data {
 public:
  /// The variables in `given` count as data too.
  Data(const ir::Block& body, arith::Analyzer known, std::set<ir::Expr> given = {});

  [[nodiscard]] bool reaches(const ir::Expr& e) const;

 private:
  arith::Analyzer known_;
  std::set<ir::Expr> values_;
  std::set<ir::Buffer> variables_;
};

/// What the statement names, stores or adds up, as opposed to where; null if it has no such operand.
[[nodiscard]] ir::Expr value_of(const ir::Stmt& stmt);

}  // namespace tl::analysis
