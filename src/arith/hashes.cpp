#include "arith/hashes.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::arith {

bool wraps_on_purpose(const ir::Expr& e, const Analyzer& known) {
  constexpr int64_t kLargestStride = 1 << 20;
  const auto is_large = [](const ir::Expr& factor) {
    return std::abs(ir::as_int(factor).value_or(0)) > kLargestStride;
  };
  return ir::contains(e, [&](const ir::Expr& node) {
    return node->op == ir::Op::Mul && node->dtype == ir::kInt32 &&
           std::ranges::any_of(node->args, is_large) && !known.bounds(node).inside(INT32_MIN, INT32_MAX);
  });
}

}  // namespace tl::arith
