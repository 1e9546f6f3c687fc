#include <algorithm>

#include "analysis/threads.h"
#include "backend/cuda/foreign_calls.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "support/diagnostic.h"

namespace tl::backend::cuda {
namespace {

TensorMap map_of(const ir::Expr& call, const TensorMaps& maps) {
  TensorMap map{.tensor = call->args[0]->buffer,
                .swizzle_bytes = static_cast<int>(call->args[2]->integer),
                .type = static_cast<int>(call->args[1]->integer)};
  for (const ir::Expr& length : std::span(call->args).subspan(3))
    map.box.push_back(static_cast<int>(length->integer));
  // Each call made a view of its own, but equal maps should be one parameter.
  for (const auto& [pointer, other] : maps.all) {
    const ir::Buffer &ours = map.tensor, &theirs = other.tensor;
    if (ours.storage() == theirs.storage() && ours->dtype == theirs->dtype && ours->shape == theirs->shape &&
        ours->strides == theirs->strides)
      map.tensor = theirs;
  }
  return map;
}

bool passes_tile(const ir::Stmt& stmt) {
  const auto* call = stmt.as<ir::Evaluate>();
  return call && ir::is_foreign(call->value) && std::ranges::any_of(call->value->args, [](const ir::Expr& e) {
           return e->op == ir::Op::Address && e->buffer->scope == ir::Scope::Shared;
         });
}

/// A program that places its own barriers counts on a warp to run in step, as between a `T.copy` to a tile
/// and C code in which the neighbouring lanes read it. Saying so costs next to nothing.
ir::Block converge_around_calls(const ir::Block& block, const analysis::Divergence& divergence) {
  ir::Block out;
  for (const ir::Stmt& stmt : block) {
    const analysis::Reach& reach = divergence.reach(stmt);
    const auto team = passes_tile(stmt) && reach.together ? analysis::as_range(reach.threads) : std::nullopt;
    if (team && team->is_whole_warps(32)) {
      const ir::Stmt meet{ir::Evaluate{ir::warp(ir::WarpOp::Sync, {ir::int_const(UINT32_MAX, ir::kUInt32)})},
                          stmt->span};
      ir::append(out, {meet, stmt, meet});
    } else if (stmt.as<ir::Parallel>()) {
      out.push_back(stmt);
    } else {
      out.push_back(ir::map_blocks(
          stmt, [&](const ir::Block& inner) { return converge_around_calls(inner, divergence); }));
    }
  }
  return out;
}

std::string without_comments(std::string_view code) {
  std::string kept;
  for (char quote = 0; !code.empty();) {
    const std::string_view end = quote                    ? ""
                                 : code.starts_with("//") ? "\n"
                                 : code.starts_with("/*") ? "*/"
                                                          : "";
    if (!end.empty()) {
      code.remove_prefix(std::min(code.find(end, 2), code.size() - end.size()) + end.size());
      kept += ' ';
      continue;
    }
    if (code[0] == quote || (!quote && (code[0] == '"' || code[0] == '\''))) quote ^= code[0];
    const std::string_view taken = code.substr(0, code[0] == '\\' ? 2 : 1);
    kept += taken;
    code.remove_prefix(taken.size());
  }
  return kept;
}

}  // namespace

bool may_count_threads(std::string_view source, const ir::Expr& call) {
  const std::string code = without_comments(source);
  const std::string_view prelude = code;
  constexpr std::string_view kWords[] = {"sync", "bar",        "blockDim",  "threadIdx",
                                         "tid",  "blockIdx",   "ctaid",     "namespace tl",
                                         "##",   "__shared__", "setmaxnreg"};
  constexpr std::string_view kHarmless[] = {"include <cuda_fp",   "include <cuda_bf16.h>",
                                            "include <stdint.h>", "include <cstdint>",
                                            "tl::half",           "tl::convert<"};
  const auto has = [&](std::string_view word) { return prelude.find(word) != std::string_view::npos; };
  for (const std::string_view start : {"include", "tl::"}) {
    for (size_t at = prelude.find(start); at != std::string_view::npos; at = prelude.find(start, at + 1)) {
      if (std::ranges::none_of(kHarmless,
                               [&](std::string_view each) { return prelude.substr(at).starts_with(each); }))
        return true;
    }
  }
  return std::ranges::any_of(kWords, has) ||
         !has(concat(' ', call->name.substr(0, call->name.find('<')), '('));
}

ir::Block prepare_foreign_calls(ir::Kernel kernel, TensorMaps& maps, AsyncTiles& async,
                                const Context& context) {
  ir::Block& body = kernel.body;
  ir::Substitution pointers;
  body = ir::rewrite(body, [&](const ir::Stmt& stmt) -> ir::Block {
    const auto* let = stmt.as<ir::Let>();
    if (!let || !ir::calls(let->value, ir::kTensorMap)) return {stmt};
    if (!context.target.has_tma()) {
      error("missing-instruction", stmt->span, "a tensor map needs sm_90 or later, but the target is sm_",
            context.target.sm)
          .raise();
    }
    pointers[let->var] = maps.pointer_to(map_of(let->value, maps));
    // The call stays for its operand, by which later passes know that the tensor is used.
    return {ir::issue(kUsesTensor, {let->value->args[0]}, stmt->span)};
  });
  if (!pointers.empty()) body = ir::substitute(body, pointers);
  if (!context.options.plan_barriers) body = converge_around_calls(body, analysis::Divergence(kernel));

  const bool awaits_by_hand = ir::issues(body, ir::kSync);
  ir::for_each_foreign_call(body, [&](const ir::Expr& call, Span span) {
    if (ir::calls(call, ir::kForeignMma) && !context.target.has_wgmma())
      error("missing-instruction", span, "`wgmma` needs sm_90, but the target is sm_", context.target.sm)
          .raise();
    if (!context.target.has_tma()) return;
    for (const ir::Expr& arg : call->args) {
      if (arg->op != ir::Op::Address || arg->buffer->scope != ir::Scope::Shared) continue;
      const ir::Buffer& tile = arg->buffer.storage();
      if (kernel.mbarriers.contains(tile)) continue;
      async.handed_out.insert(tile);

      if (awaits_by_hand) async.left_running.insert(tile);
      if (!writes(arg->access())) continue;
      async.filled.insert(tile);
      async.refilled.insert(tile);
    }
  });
  return body;
}

}  // namespace tl::backend::cuda
