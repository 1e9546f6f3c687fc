#include "gpu/roles/warp_schedules.h"

#include <algorithm>
#include <utility>

#include "gpu/memory/whole_tiles.h"
#include "gpu/roles/derived.h"
#include "gpu/roles/role_code.h"
#include "gpu/sync/mbarriers.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/unroll.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Scope;
using ir::Stmt;
using namespace roles;

bool is_common(const Buffer& buffer) {
  return buffer->scope == Scope::Shared || buffer->scope == Scope::TensorMemory;
}

/// Every role runs the statements that have no name, so those may only work on each thread's own values.
void check_pieces(const Block& body, const Common& common) {
  for (const Piece& piece : pieces_of(body, common.written)) {
    const Span span = piece.body[0]->span;
    const bool is_scope = std::ranges::any_of(
        common.schedule.steps, [&](const auto& each) { return each.first.first == piece.name; });
    const bool is_arithmetic = is_own_arithmetic(piece.body, common.written);
    if (piece.name.empty() && !is_arithmetic)
      cannot_follow(span, "this statement has no name, so no role runs it");
    if (!is_arithmetic && !common.done.contains(piece.name))
      cannot_follow(span, "no role runs `", piece.name, '`');
    const std::function<void(const Block&)> check_loops = [&](const Block& block) {
      for (const Stmt& stmt : block)
        ir::for_each_block(stmt, [&](const Block& inner) {
          stmt.as<ir::If>() ? check_loops(inner) : check_pieces(inner, common);
        });
    };
    if (is_scope) check_loops(piece.body);
  }
}

/// Only a pipeline orders what two roles do to a buffer, and registers never pass between roles.
void check_sharing(const std::vector<RoleCode>& codes, const WrittenSchedule& schedule) {
  for (size_t writer = 0; writer < codes.size(); ++writer) {
    for (const Buffer& buffer : codes[writer].effects.written) {
      const auto has_it = [&](const Pipeline& pipeline) { return pipeline.tiles.contains(buffer); };
      if (std::ranges::any_of(schedule.pipelines, has_it)) continue;
      for (size_t other = 0; other < codes.size(); ++other) {
        const ir::Effects& effects = codes[other].effects;
        const bool is_in_memory = is_common(buffer) || buffer->scope == Scope::Global;
        if (other == writer || !effects.read.contains(buffer) ||
            (!is_in_memory && effects.written.contains(buffer)))
          continue;
        cannot_follow(schedule.span, "the role `", schedule.roles[writer].name, "` writes `", buffer->name,
                      "` and `", schedule.roles[other].name, "` reads it, but no pipeline hands it over");
      }
    }
  }
}

/// Drops the values that a role never uses, and refuses it if it uses one that only another role computes.
Block with_only_its_values(const Block& code, const Block& traced, const Role& role) {
  Block kept = code;
  for (bool shrinks = true; std::exchange(shrinks, false);) {
    std::set<Expr> used;
    const ir::Effects effects = ir::effects_of(kept);
    ir::walk(kept, [&](const Stmt& stmt) {
      ir::for_each_expr(stmt, [&](const Expr& root) {
        ir::walk(root, [&](const Expr& e) {
          if (e->op == ir::Op::Var) used.insert(e);
        });
      });
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (buffer.storage()->address) used.insert(buffer.storage()->address);
      });
    });
    kept = ir::rewrite(kept, [&](const Stmt& stmt) {
      const auto* let = stmt.as<ir::Let>();
      const bool is_idle = let ? !let->value->has_effects && !used.contains(let->var)
                               : stmt.as<ir::Alloc>() && !effects.touches(stmt.as<ir::Alloc>()->buffer);
      shrinks |= is_idle;
      return is_idle ? Block() : Block{stmt};
    });
  }
  const std::function<void(const Block&, std::set<Expr>)> check = [&](const Block& block,
                                                                      std::set<Expr> missing) {
    for (const Stmt& stmt : block) {
      if (ir::evaluates(stmt, [&](const Expr& e) { return e->op == ir::Op::Var && missing.contains(e); }))
        cannot_follow(stmt->span, "the role `", role.name, "` needs a value here that it does not compute");
      if (const auto* let = stmt.as<ir::Let>()) missing.erase(let->var);
      ir::for_each_block(stmt, [&](const Block& inner) { check(inner, missing); });
    }
  };
  check(kept, ir::named_in(traced));
  return kept;
}

/// The same code with variables and registers of its own. Its fragments keep their annotated layouts.
Block with_own_variables(const Block& code, ir::Kernel& kernel) {
  const auto allocated_in = [](const Block& block) {
    std::vector<Buffer> buffers;
    ir::walk(block, [&](const Stmt& stmt) {
      if (const auto* alloc = stmt.as<ir::Alloc>()) buffers.push_back(alloc->buffer);
    });
    return buffers;
  };
  Block own = passes::with_fresh_variables(code);
  const std::vector<Buffer> before = allocated_in(code), after = allocated_in(own);
  for (size_t at = 0; at < before.size(); ++at) {
    if (const auto layout = kernel.layouts.find(before[at]); layout != kernel.layouts.end())
      kernel.layouts.emplace(after[at], layout->second);
  }
  return own;
}

/// The branches of the roles. Those that share a group of warps share its change of registers too.
Block branches(const std::vector<Block>& codes, const WrittenSchedule& schedule, const Expr& thread,
               const WarpLimits& limits) {
  const Span span = schedule.span;
  const auto among = [&](int first_warp, int end_warp, Block body) {
    const Expr inside = ir::both(ir::ge(thread, first_warp * limits.lanes),
                                 ir::lt(thread, ir::index(end_warp * limits.lanes)));
    return Stmt(ir::If{inside, std::move(body)}, span);
  };
  struct Groups {
    int first_warp, end_warp, registers = 0;
    Block body;
  };
  std::vector<Groups> all;
  for (int warp = 0; warp < schedule.warps; warp = all.back().end_warp) {
    Groups groups{warp, warp + limits.group_warps};
    for (int first = warp; first < groups.end_warp; ++first) {
      const auto role = std::ranges::find(schedule.roles, first, &Role::first_warp);
      if (role == schedule.roles.end()) continue;
      while (groups.end_warp < role->end_warp) groups.end_warp += limits.group_warps;
      groups.registers = std::max(groups.registers, role->registers);
      groups.body.push_back(among(role->first_warp, role->end_warp, codes[role - schedule.roles.begin()]));
    }
    all.push_back(std::move(groups));
  }

  constexpr int kFewestRegisters = 24, kMostRegisters = 256, kStep = 8;
  const int at_launch = limits.registers / (schedule.warps * limits.lanes) / kStep * kStep;
  const int most = std::ranges::max(all, {}, &Groups::registers).registers;
  int wanted = 0;
  for (Groups& groups : all) {
    groups.registers = std::max(groups.registers, kFewestRegisters);
    wanted += groups.registers * (groups.end_warp - groups.first_warp);
  }
  const bool moves_registers = std::ranges::any_of(schedule.roles, &Role::registers);
  for (const Role& role : schedule.roles) {
    if (moves_registers &&
        (role.registers < kFewestRegisters || role.registers > kMostRegisters || role.registers % kStep != 0))
      cannot_follow(span,
                    "every role needs a `max_nreg` that is a multiple of 8 from 24 to 256, if any has one");
  }
  if (moves_registers && wanted > at_launch * schedule.warps)
    cannot_follow(span, "its roles want more registers than the block has");
  Block out;
  for (Groups& groups : all) {
    if (moves_registers) {
      const bool gains = groups.registers >= std::min(at_launch, most);
      groups.body.insert(groups.body.begin(),
                         ir::issue(ir::kSetRegisters, {}, span, {groups.registers, gains}));
    }
    out.push_back(among(groups.first_warp, groups.end_warp, std::move(groups.body)));
  }
  // As one chain of branches, so that the assembler sees that no thread runs two of them.
  for (; out.size() > 1; out.pop_back()) {
    ir::If before = *out[out.size() - 2].as<ir::If>();
    before.otherwise = {out.back()};
    out[out.size() - 2] = {before, span};
  }
  return out;
}

ir::Kernel follow(const ir::Kernel& traced, const WrittenSchedule& schedule, const WarpLimits& limits) {
  const Span span = schedule.span;
  if (traced.thread_count() != traced.threads[0]) cannot_follow(span, "the block has more than one axis");
  ir::Kernel kernel = traced;
  Common common{traced, schedule, ir::effects_of(traced.body).written};
  std::map<Buffer, int> versions;
  NewMbarriers mbarriers;
  for (const Pipeline& pipeline : schedule.pipelines) {
    for (const Buffer& tile : pipeline.tiles) {
      if (!is_common(tile))
        cannot_follow(span, '`', tile->name, "` is in a pipeline, but not in shared or tensor memory");
      versions.try_emplace(tile, 1).first->second *= pipeline.depth;
    }
    const auto array = [&](std::string_view suffix) {
      return Common::Mbarriers{mbarriers.add_array(concat(pipeline.name, suffix), pipeline.depth, 1, span)};
    };
    common.mbarriers.push_back({array("_full"), array("_empty")});
  }
  for (const auto& [tile, count] : versions) {
    if (count > 1) common.versioned[tile] = with_versions(kernel, tile, count);
  }

  Block out;
  for (const auto& pair : common.mbarriers) {
    for (const Common::Mbarriers& each : pair) out.emplace_back(ir::Alloc{each.array}, span);
  }
  const Block body = ir::rewrite(traced.body, [&](const Stmt& stmt) -> Block {
    const auto* alloc = stmt.as<ir::Alloc>();
    if (!alloc || !is_common(alloc->buffer)) return {stmt};
    const auto found = common.versioned.find(alloc->buffer);
    out.emplace_back(ir::Alloc{found == common.versioned.end() ? alloc->buffer : found->second}, stmt->span);
    return {};
  });
  std::vector<RoleCode> codes;
  codes.reserve(schedule.roles.size());
  for (int number = 0; number < std::ssize(schedule.roles); ++number)
    codes.push_back(code_of_role(number, body, limits.lanes, common));
  check_pieces(body, common);
  check_sharing(codes, schedule);

  std::vector<Block> bodies;
  bodies.reserve(codes.size());
  for (size_t number = 0; number < codes.size(); ++number)
    bodies.push_back(
        with_own_variables(with_only_its_values(codes[number].body, body, schedule.roles[number]), kernel));
  kernel.threads = {schedule.warps * limits.lanes, 1, 1};
  kernel.threads_declared = true;
  ir::append(out, branches(bodies, schedule, kernel.thread_index[0], limits));
  kernel = mbarriers.declare_in(kernel, out);
  for (size_t number = 0; number < schedule.pipelines.size(); ++number) {
    for (const auto& [array, arrivals] : common.mbarriers[number]) {
      if (arrivals == 0)
        cannot_follow(span, '`', schedule.pipelines[number].name, "` lacks a producer or a consumer");
      std::ranges::fill(kernel.mbarriers.at(array).arrivals, arrivals);
    }
  }
  return kernel;
}

}  // namespace

std::optional<ir::Function> follow_warp_schedules(const ir::Function& function, const WarpLimits& limits,
                                                  bool derive) {
  std::optional<ir::Function> scheduled;
  for (size_t number = 0; number < function.kernels.size(); ++number) {
    ir::Kernel kernel = function.kernels[number];
    auto schedule = read_schedule(kernel);
    if (!schedule && derive) schedule = derive_schedule(kernel, limits);
    if (!schedule) continue;
    if (!scheduled) scheduled = function;
    scheduled->kernels[number] = follow(kernel, *schedule, limits);
  }
  return scheduled;
}

}  // namespace tl::gpu
