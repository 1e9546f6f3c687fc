// Flags, mutexes and barriers that a program places itself.
#include "ir/build.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Expr;

Expr pipe_named(const Args& args, std::string_view name, std::string_view text, bool allows_all = false) {
  for (int pipe = 0; pipe < kPipes + allows_all; ++pipe) {
    if (text == name_of(static_cast<Pipe>(pipe))) return word(static_cast<Pipe>(pipe));
  }
  args.refuse(name, name == "hard_event" ? "two pipes, such as \"MTE2_V\"" : "a pipe, such as \"PIPE_MTE2\"");
}

Expr pipe_argument(const Args& args, std::string_view name, bool allows_all = false) {
  const std::string_view text = args.text(name);
  return pipe_named(args, name, text.substr(text.starts_with("PIPE_") ? 5 : 0), allows_all);
}

Value emit_sync(Builder& b, const Args& args, const Opcode& call, ir::Exprs pipes, std::string_view id,
                int ids) {
  require_core_level(b, args.callee());
  if (as_integer(args[id])) (void)args.integer(id, 0, ids - 1);
  pipes.push_back(b.pin(args.index(id)));
  return emit(b, call, std::move(pipes));
}

void add_halves(Table& table, bool sets) {
  table.push_back({sets ? "ascend.ascend_set_flag" : "ascend.ascend_wait_flag", "hard_event, event_id", Tile,
                   "Sets, or waits for, a flag between two pipes of a core, when scheduling is off.",
                   [sets](Builder& b, const Args& args) {
                     const std::string_view event = args.text("hard_event");
                     const size_t cut = std::min(event.find('_'), event.size());
                     return emit_sync(
                         b, args, sets ? kSetFlag : kWaitFlag,
                         {pipe_named(args, "hard_event", event.substr(0, cut)),
                          pipe_named(args, "hard_event", event.substr(std::min(cut + 1, event.size())))},
                         "event_id", kEventIds);
                   }});
  const Opcode* across_blocks = sets ? &kArriveBlocks : &kWaitBlocks;
  table.push_back(
      {sets ? "ascend.ascend_sync_inter_arrive" : "ascend.ascend_sync_inter_wait", "pipe, flag_id", Tile,
       "One half of a barrier for that pipe of all blocks.", [=](Builder& b, const Args& args) {
         return emit_sync(b, args, *across_blocks, {pipe_argument(args, "pipe")}, "flag_id", kCrossCoreIds);
       }});
  table.push_back(
      {sets ? "ascend.ascend_cross_core_set_flag" : "ascend.ascend_cross_core_wait_flag",
       "mode_id, pipe, flag_id", Tile,
       "Sets, or waits for, a flag between all blocks (mode 0) or a block's cube and vector cores (4).",
       [=](Builder& b, const Args& args) {
         const int64_t mode = args.integer("mode_id", 0, 4);
         if (mode != 0 && mode != 4) args.refuse("mode_id", "0 or 4, the modes that Tilewright has");
         const Opcode& in_block = sets ? kSetCoreFlag : kWaitCoreFlag;
         return emit_sync(b, args, mode == 0 ? *across_blocks : in_block, {pipe_argument(args, "pipe")},
                          "flag_id", kCrossCoreIds * (mode == 0 ? 1 : 2));
       }});
  table.push_back(
      {sets ? "ascend.ascend_rls_buf" : "ascend.ascend_get_buf", "pipe, buf_id, mode=False", Tile,
       "Takes or releases a mutex for a pipe, when scheduling is off.", [sets](Builder& b, const Args& args) {
         if (args.flag("mode")) args.refuse("mode", "false, the mode that Tilewright has");
         return emit_sync(b, args, sets ? kUnlock : kLock, {pipe_argument(args, "pipe")}, "buf_id", kMutexes);
       }});
}

}  // namespace

void add_sync(Table& table) {
  table.push_back({"ascend.ascend_pipe_barrier", "pipe_t", Tile,
                   "Finishes a pipe's work before it starts more.", [](Builder& b, const Args& args) {
                     require_core_level(b, args.callee());
                     return emit(b, kSyncPipe, {pipe_argument(args, "pipe_t", true)});
                   }});
  add_halves(table, true);
  add_halves(table, false);
}

}  // namespace tl::lang::ops::ascend
