#include "passes/fallbacks.h"

#include <gtest/gtest.h>

#include "ir/build.h"
#include "ir/inspect/print.h"

namespace tl::passes {
namespace {

class Fallbacks : public testing::Test {
 protected:
  /// The text of `body` after the pass.
  std::string expanded(const ir::Block& body, const NativeOperations& native) {
    ir::Kernel kernel{.condition = ir::bool_const(true), .body = body};
    kernel.grid.fill(ir::index(1));
    kernel.block_index = {ir::var("bx"), ir::var("by"), ir::var("bz")};
    kernel.thread_index = {ir::var("tx"), ir::var("ty"), ir::var("tz")};
    return to_string(expand_missing_operations({.kernels = {kernel}}, native, &used).kernels[0].body);
  }

  std::vector<Fallback> used;
};

TEST_F(Fallbacks, KeepsTheUsesThatTheTargetHasAnInstructionFor) {
  const ir::Buffer sums({.name = "sums", .dtype = ir::kInt32, .shape = ir::indices({8})});
  const auto update = [&](ir::AtomicOp op, int line) {
    return ir::Stmt(ir::AtomicUpdate{ir::Region::whole(sums), {}, ir::index(1), ir::bool_const(true), op},
                    Span{.line = line});
  };
  const auto only_sums = [](const ir::Stmt& stmt, const ir::Kernel&) {
    return stmt.as<ir::AtomicUpdate>()->op == ir::AtomicOp::Add;
  };
  EXPECT_EQ(expanded({update(ir::AtomicOp::Add, 1), update(ir::AtomicOp::Max, 2)}, {only_sums}),
            "atomic_add(sums, 1)\nfor i0 in parallel(8):\n    atomic_max(sums[i0], 1)\n");
  ASSERT_EQ(used.size(), 1);
  EXPECT_EQ(used[0].span.line, 2);
}

TEST_F(Fallbacks, UnpacksOnlyTheMissingLinksOfAChain) {
  const auto half = [](const char* name) { return ir::var(name, ir::kFloat16); };
  const ir::Expr x = ir::pack(half("a"), half("b")), y = ir::pack(half("c"), half("d"));
  const ir::Block body{{ir::Let{half("high"), ir::lane_of(ir::max(x + y, y), 1)}, Span()}};
  EXPECT_EQ(expanded(body, {}), "high = max(b + d, d)\n");
  const auto only_sums = [](const ir::Expr& e) { return e->op == ir::Op::Add; };
  EXPECT_EQ(expanded(body, {.has_packed_arithmetic = only_sums}),
            "high = max(lane(float16x2(a, b) + float16x2(c, d), 1), d)\n");
}

}  // namespace
}  // namespace tl::passes
