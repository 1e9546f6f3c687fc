#include "passes/jumps.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::passes {

using ir::Block;
using ir::Stmt;

Block remove_jumps(std::span<const Stmt> block, ir::Jump::Kind kind, const ir::Buffer& left,
                   const Block& instead) {
  const auto remove = [&](std::span<const Stmt> inner) { return remove_jumps(inner, kind, left, instead); };
  const auto always_jumps = [&](const Block& inner) {
    return !inner.empty() && inner.back().as<ir::Jump>() && has_jump({inner.back()}, kind);
  };
  const auto first = std::ranges::find_if(block, [&](const Stmt& stmt) { return has_jump({stmt}, kind); });
  Block result(block.begin(), first);
  if (first == block.end()) return result;
  const Stmt& stmt = *first;
  const Block rest(first + 1, block.end());
  if (stmt.as<ir::Jump>()) {
    ir::append(result, instead);
    result.push_back({ir::Store{left, {}, ir::bool_const(true)}, stmt->span});
  } else if (const auto* branch = stmt.as<ir::If>(); branch && always_jumps(branch->then)) {
    // With no flag in the way, the threads that go on are still known from the condition.
    Block otherwise = branch->otherwise;
    ir::append(otherwise, rest);
    result.emplace_back(ir::If{branch->condition, remove(branch->then), remove(otherwise)}, stmt->span);
  } else {
    result.push_back(ir::map_blocks(stmt, remove));
    if (!rest.empty())
      result.emplace_back(ir::If{ir::negation(ir::load(left, {})), remove(rest)}, stmt->span);
  }
  return result;
}

}  // namespace tl::passes
