// The tree of tasks as dumps and the verifier see it.
#include "backend/ascend/tasks.h"
#include "ir/build.h"

namespace tl::backend::ascend {
namespace {

std::string indented(const std::string& lines) {
  std::string result;
  for (const char letter : lines)
    result += concat(result.empty() || result.back() == '\n' ? "  " : "", letter);
  return result;
}

std::string text_of(Agent agent) {
  return concat(agent.side == Side::Cube ? "AIC " : "AIV ", name_of(agent.pipe));
}

std::string text_of(const Loop& loop) {
  std::string text;
  for (const int index : loop.order.empty() ? loop.logical_order() : loop.order) {
    const Task& task = loop.tasks[index];
    text += concat("task ", index, " (", task.what, "):", (task.cores & kAic) != 0 ? " AIC" : "",
                   (task.cores & kAiv0) != 0 ? " AIV0" : "", (task.cores & kAiv1) != 0 ? " AIV1" : "",
                   task.loop ? "" : concat(' ', name_of(task.pipe)),
                   " stage=", loop.order.empty() ? task.written_stage : task.stage, " latency=", task.latency,
                   " busy=", task.busy, task.guard.empty() ? "" : " if ", join(task.guard, " and "), '\n');
    if (!task.loop) text += indented(to_string(task.body));
    if (!task.loop) continue;
    const std::string extent = task.loop->extent ? to_string(task.loop->extent) : "...";
    text +=
        indented(concat("for ", task.loop->var, " in range(", extent, "):\n", indented(text_of(*task.loop))));
  }
  for (const Handshake& h : loop.handshakes) {
    const std::string wait = concat(text_of(h.to), " before task ", loop.order[h.before]);
    text += h.from == h.to
                ? concat("barrier on ", wait, '\n')
                : concat(std::array{"flag", "mutex", "channel"}[static_cast<int>(h.means)], " from ",
                         text_of(h.from), " after task ", loop.order[h.after], " to ", wait,
                         ": rounds=", h.rounds, " ids=", h.first_id, "..", h.first_id + h.ids - 1, '\n');
  }
  return text;
}

}  // namespace

std::string tasks_as_text(const Context& context) {
  std::string text;
  for (const auto& [buffer, tile] : context.tiles) {
    const auto& [offset, bytes, versions] = tile.placement;
    text += concat(buffer->name, " in ", memory_name(buffer), ": bytes=", bytes, " versions=", versions,
                   " offset=", offset, '\n');
  }
  return text + text_of(context.root);
}

ir::Block tasks_as_block(const Loop& loop) {
  ir::Block block;
  for (const Task& task : loop.tasks) {
    for (const ir::Expr& condition : task.guard) block.emplace_back(ir::If{condition}, task.span);
    ir::append(block, task.body);
    if (!task.loop) continue;
    const ir::Block body = tasks_as_block(*task.loop);
    block.push_back(task.loop->extent ? ir::Stmt(ir::For{task.loop->var, task.loop->extent, body}, task.span)
                                      : ir::Stmt(ir::While{ir::bool_const(true), body}, task.span));
  }
  return block;
}

}  // namespace tl::backend::ascend
