#pragma once
#include "ir/function.h"
#include "ir/instructions/warp_schedule.h"
#include "support/diagnostic.h"

/// A `T.WSSchedule` and the statements that it names, as they are read from a traced kernel.
namespace tl::gpu::roles {

struct Role {
  std::string name;
  int first_warp;
  int end_warp;
  int registers;  ///< For each thread; 0 leaves them as they were launched.
};

/// Tiles that go from role to role. They have `depth` versions, each with a *full* and an *empty* mbarrier.
struct Pipeline {
  std::string name;
  int depth;
  std::set<ir::Buffer> tiles;
};

/// One step of a role: the statements or the pipeline of that name.
struct Step {
  std::string name;
  std::optional<ir::Handover> handover;  ///< For a pipeline.
  int stage = 0;
};

struct WrittenSchedule {
  Span span;
  int warps = 0;
  std::vector<Role> roles;
  std::vector<Pipeline> pipelines;
  std::map<std::pair<std::string, int>, std::vector<Step>> steps;  ///< By scope, and the role's number.
};

/// Statements that stand together in a scope, under the conditions of the branches around them.
struct Piece {
  std::string name;  ///< Empty for a statement that has none.
  ir::Block body;
};

/// Nothing if the kernel has no schedule.
[[nodiscard]] std::optional<WrittenSchedule> read_schedule(const ir::Kernel& kernel);

/// A scope's body in the order of the source. `written` is all that the kernel writes.
[[nodiscard]] std::vector<Piece> pieces_of(const ir::Block& body, const std::set<ir::Buffer>& written);

/// Whether an expression has the same value wherever it is evaluated.
[[nodiscard]] bool is_settled(const ir::Expr& e, const std::set<ir::Buffer>& written);

/// Whether the statements only work on each thread's own values, so that every role can run them.
[[nodiscard]] bool is_own_arithmetic(const ir::Block& body, const std::set<ir::Buffer>& written);

/// Gives up on the schedule. The kernel is still right without it.
template <class... Parts>
[[noreturn]] void cannot_follow(Span span, const Parts&... why) {
  error("warp-schedule", span, why...).raise();
}

}  // namespace tl::gpu::roles
