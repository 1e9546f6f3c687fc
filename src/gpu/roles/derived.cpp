#include "gpu/roles/derived.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"
#include "support/text.h"

namespace tl::gpu::roles {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Handover;
using ir::Scope;
using ir::Stmt;

enum RoleNumber : uint8_t { kOthers, kLoads, kMmas };
constexpr const char *kTileLoop = "the loop over tiles", *kMainLoop = "the main loop", *kLoad = "the loads",
                     *kMma = "the GEMMs", *kOperands = "operands", *kSums = "sums";

bool is_mma(const Stmt& stmt) {
  return stmt.as<ir::Gemm>() && stmt.as<ir::Gemm>()->c.buffer->scope == Scope::TensorMemory;
}

class Deriver {
 public:
  Deriver(const ir::Kernel& kernel, int depth, const WarpLimits& limits) : kernel_(kernel) {
    const int warps = kernel.thread_count() / limits.lanes;
    if (kernel.thread_count() % (limits.lanes * limits.group_warps) != 0) refuse(kernel.span);
    schedule = {kernel.span,
                warps + 2,
                {{"others", 0, warps, 0}, {"loads", warps, warps + 1, 0}, {"MMAs", warps + 1, warps + 2, 0}},
                {{kOperands, 1}, {kSums, depth}}};
    body = name_in(kernel.body, std::string(ir::kRootScope));
    if (loops_ != 2) refuse(kernel.span);
    // Each role has its own copy of a variable, which would miss what only the others do to theirs.
    for (const Buffer& variable : ir::effects_of(of_others_).written) {
      if (ir::effects_of(of_all_).read.contains(variable)) refuse(variable->span);
    }

    const auto between = [](const char* pipeline, bool fills, const char* step) {
      return std::vector<Step>{{pipeline, fills ? Handover::ProducerAcquire : Handover::ConsumerWait},
                               {step},
                               {pipeline, fills ? Handover::ProducerCommit : Handover::ConsumerRelease}};
    };
    for (const int role : {kLoads, kMmas})
      schedule.steps[{std::string(ir::kRootScope), role}] = {{kTileLoop}};
    schedule.steps[{kTileLoop, kLoads}] = {{kMainLoop}};
    schedule.steps[{kTileLoop, kMmas}] = between(kSums, true, kMainLoop);
    schedule.steps[{kMainLoop, kLoads}] = between(kOperands, true, kLoad);
    schedule.steps[{kMainLoop, kMmas}] = between(kOperands, false, kMma);
    std::vector<Step>& others = schedule.steps[{kTileLoop, kOthers}];
    if (uses_of_sums_.empty()) refuse(kernel.span);
    others.insert(others.begin() + uses_of_sums_.back() + 1, {kSums, Handover::ConsumerRelease});
    others.insert(others.begin() + uses_of_sums_.front(), {kSums, Handover::ConsumerWait});
  }

  WrittenSchedule schedule;
  Block body;

 private:
  [[noreturn]] static void refuse(Span span) {
    cannot_follow(
        span,
        "an accumulator gets several versions only in a loop over tiles that has one loop of loads and "
        "GEMMs, and then reads the result");
  }

  Block name_in(const Block& block, const std::string& scope) {
    Block out;
    for (const Stmt& stmt : block) {
      if (ir::is_of_warp_schedule(stmt)) continue;
      const Span span = stmt->span;
      const auto inside = [&](const std::string& inner) {
        return ir::map_blocks(stmt, [&](const Block& part) { return name_in(part, inner); });
      };
      const bool has_mma = ir::contains({stmt}, is_mma);
      if (has_mma && stmt.as<ir::If>()) {
        of_all_.emplace_back(ir::Evaluate{stmt.as<ir::If>()->condition}, span);
        out.push_back(inside(scope));
        continue;
      }
      if (ir::has_jump({stmt})) refuse(span);
      if (is_own_arithmetic({stmt}, written_)) {
        of_all_.push_back(stmt);
        out.push_back(stmt);
        continue;
      }
      const bool is_loop = has_mma && !is_mma(stmt);
      const std::string name = is_loop              ? name_loop(stmt, scope)
                               : scope == kMainLoop ? name_step(stmt)
                                                    : name_other(stmt, scope);
      ir::append(out, {ir::mark(ir::kBeginNamed, name, span), is_loop ? inside(name) : stmt,
                       ir::mark(ir::kEndNamed, name, span)});
    }
    return out;
  }

  std::string name_loop(const Stmt& stmt, const std::string& scope) {
    const auto* loop = stmt.as<ir::For>();
    if (scope != (loops_ == 0 ? ir::kRootScope : kTileLoop) || ++loops_ > 2) refuse(stmt->span);
    of_all_.push_back(ir::map_blocks(stmt, [](const Block&) { return Block(); }));
    if (loops_ == 1) {
      schedule.steps[{scope, kOthers}].push_back({kTileLoop});
      return kTileLoop;
    }
    if (!loop || loop->kind != ir::For::Kind::Pipelined) refuse(stmt->span);
    stages_ = std::max(loop->factor, 1);
    counter_ = loop->var;
    return kMainLoop;
  }

  std::string name_step(const Stmt& stmt) {
    of_all_.push_back(stmt);
    std::set<Buffer>& operands = schedule.pipelines[0].tiles;
    if (const auto* gemm = stmt.as<ir::Gemm>(); gemm && is_mma(stmt)) {
      const bool are_loaded = operands.contains(gemm->a.buffer) && operands.contains(gemm->b.buffer);
      // A version has the sums of an older tile, so the first GEMM must not add to them.
      if (!are_loaded || !clears_first(*gemm)) refuse(stmt->span);
      schedule.pipelines[1].tiles.insert(gemm->c.buffer);
      return kMma;
    }
    const auto* copy = stmt.as<ir::Copy>();
    if (!copy || copy->source.buffer->scope != Scope::Global ||
        copy->destination.buffer->scope != Scope::Shared || !copy->destination.is_whole() ||
        !schedule.pipelines[1].tiles.empty())
      refuse(stmt->span);
    const auto asked = kernel_.pipeline_depths.find(copy->destination.buffer);
    int& depth = schedule.pipelines[0].depth;
    depth = std::max(depth, asked == kernel_.pipeline_depths.end() ? stages_ : asked->second);
    operands.insert(copy->destination.buffer);
    return kLoad;
  }

  [[nodiscard]] bool clears_first(const ir::Gemm& gemm) const {
    return schedule.pipelines[1].tiles.contains(gemm.c.buffer) ||
           ir::is_int(ir::substitute(gemm.clear, {{counter_, ir::number(0, counter_->dtype)}}), 1);
  }

  std::string name_other(const Stmt& stmt, const std::string& scope) {
    if (is_mma(stmt)) refuse(stmt->span);
    std::vector<Step>& steps = schedule.steps[{scope, kOthers}];
    const ir::Effects effects = ir::effects_of({stmt});
    if (scope == kTileLoop && std::ranges::any_of(schedule.pipelines[1].tiles,
                                                  [&](const Buffer& sums) { return effects.touches(sums); }))
      uses_of_sums_.push_back(std::ssize(steps));
    of_others_.push_back(stmt);
    steps.push_back({concat("statement ", of_others_.size())});
    return steps.back().name;
  }

  const ir::Kernel& kernel_;
  std::set<Buffer> written_ = ir::effects_of(kernel_.body).written;
  int loops_ = 0;
  int stages_ = 1;  ///< Of the main loop, as is the next.
  ir::Expr counter_;
  std::vector<int64_t> uses_of_sums_;  ///< Positions among the others' steps for a tile.
  Block of_others_;
  Block of_all_;  ///< What the loads and the MMAs run.
};

}  // namespace

std::optional<WrittenSchedule> derive_schedule(ir::Kernel& kernel, const WarpLimits& limits) {
  int depth = 1;
  for (const auto& [tile, asked] : kernel.pipeline_depths) {
    if (tile->scope == Scope::TensorMemory) depth = std::max(depth, asked);
  }
  if (depth == 1) return std::nullopt;
  const Deriver deriver(kernel, depth, limits);
  kernel.body = deriver.body;
  return deriver.schedule;
}

}  // namespace tl::gpu::roles
