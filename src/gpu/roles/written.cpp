#include "gpu/roles/written.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::gpu::roles {
namespace {

using ir::Block;
using ir::Stmt;

/// The end of what the mark at `first` names.
size_t end_of_name(const Block& block, size_t first) {
  const bool names_loop = ir::issued(block[first], ir::kNameLoop);
  int depth = 1;
  for (size_t at = first + 1; at < block.size(); ++at) {
    depth += (ir::issued(block[at], ir::kBeginNamed) != nullptr) -
             (ir::issued(block[at], ir::kEndNamed) != nullptr);
    if (names_loop ? block[at].as<ir::For>() || block[at].as<ir::Parallel>() : depth == 0) return at + 1;
  }
  return block.size();
}

void split(const Block& block, const ir::Expr& condition, const std::set<ir::Buffer>& written,
           std::vector<Piece>& pieces) {
  const auto add = [&](std::string name, Block body) {
    // A value that is the same everywhere needs no branch, and later pieces can then use it too.
    const auto is_value = [&](const Stmt& stmt) {
      return stmt.as<ir::Let>() && is_settled(stmt.as<ir::Let>()->value, written);
    };
    if (!ir::is_int(condition, 1) && !std::ranges::all_of(body, is_value))
      body = {{ir::If{condition, body}, body[0]->span}};
    pieces.push_back({std::move(name), std::move(body)});
  };
  for (size_t at = 0; at < block.size();) {
    const Stmt& stmt = block[at];
    if (ir::issued(stmt, ir::kBeginNamed) || ir::issued(stmt, ir::kNameLoop)) {
      const size_t end = end_of_name(block, at);
      Block body(block.begin() + at, block.begin() + end);
      std::erase_if(body, ir::is_of_warp_schedule);
      if (!body.empty()) add(ir::issued(stmt)->name, std::move(body));
      at = end;
      continue;
    }
    ++at;
    if (ir::is_of_warp_schedule(stmt)) continue;
    const auto* branch = stmt.as<ir::If>();
    if (!ir::contains({stmt}, ir::is_of_warp_schedule)) {
      add("", {stmt});
    } else if (branch && is_settled(branch->condition, written)) {
      split(branch->then, ir::both(condition, branch->condition), written, pieces);
      split(branch->otherwise, ir::both(condition, ir::negation(branch->condition)), written, pieces);
    } else {
      cannot_follow(stmt->span,
                    branch ? "this condition may change between the steps under it; give its value a name"
                           : "this loop has named statements, but no name of its own");
    }
  }
}

}  // namespace

bool is_settled(const ir::Expr& e, const std::set<ir::Buffer>& written) {
  return !e->has_effects && !ir::contains(e, [&](const ir::Expr& part) {
    return part->buffer &&
           (part->buffer->scope != ir::Scope::Global || written.contains(part->buffer.storage()));
  });
}

bool is_own_arithmetic(const Block& body, const std::set<ir::Buffer>& written) {
  const ir::Effects effects = ir::effects_of(body);
  const auto is_own = [](const ir::Buffer& buffer) { return buffer->scope == ir::Scope::Local; };
  const auto is_known = [&](const ir::Buffer& buffer) {
    return is_own(buffer) || (buffer->scope == ir::Scope::Global && !written.contains(buffer));
  };
  return std::ranges::all_of(effects.written, is_own) && std::ranges::all_of(effects.read, is_known) &&
         !ir::contains(body, [](const Stmt& stmt) {
           return stmt.as<ir::Barrier>() ||
                  ir::evaluates(stmt, [](const ir::Expr& e) { return e->has_effects; });
         });
}

std::optional<WrittenSchedule> read_schedule(const ir::Kernel& kernel) {
  std::optional<WrittenSchedule> schedule;
  std::vector<Step>* steps = nullptr;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* start = ir::issued(stmt, ir::kWarpSchedule)) {
      schedule = {stmt->span, start->attribute(0)};
      steps = nullptr;
    }
    if (!schedule) return;
    if (const auto* role = ir::issued(stmt, ir::kDeclareRole))
      schedule->roles.push_back({role->name, role->attribute(0), role->attribute(1), role->attribute(2)});
    if (const auto* pipeline = ir::issued(stmt, ir::kDeclarePipeline)) {
      schedule->pipelines.push_back({pipeline->name, pipeline->attribute(0)});
      for (const ir::Expr& tile : pipeline->args) schedule->pipelines.back().tiles.insert(tile->buffer);
    }
    if (const auto* scope = ir::issued(stmt, ir::kStepsInScope))
      steps = &schedule->steps[{scope->name, scope->attribute(0)}];
    if (!steps) return;
    if (const auto* step = ir::issued(stmt, ir::kRunStep)) steps->push_back({step->name});
    if (const auto* step = ir::issued(stmt, ir::kHandoverStep))
      steps->push_back({step->name, static_cast<ir::Handover>(step->attribute(0)), step->attribute(1)});
  });
  return schedule;
}

std::vector<Piece> pieces_of(const Block& body, const std::set<ir::Buffer>& written) {
  std::vector<Piece> pieces;
  split(body, ir::bool_const(true), written, pieces);
  return pieces;
}

}  // namespace tl::gpu::roles
