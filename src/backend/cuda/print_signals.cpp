// The printing of signals, and of what a kernel with background work does first and last.
#include "backend/cuda/printer.h"
#include "support/diagnostic.h"

namespace tl::backend::cuda {

using Kind = ir::Signal::Kind;

namespace {

/// Whether a block may use another's shared or tensor memory, which exists only while that block runs.
bool reaches_other_blocks(const Lowering& lowering) {
  const Background& background = lowering.background;
  return lowering.kernel.cluster_size() > 1 &&
         (!lowering.kernel.barriers.empty() || !background.loaded_early.empty() || background.paired);
}

}  // namespace

void CudaPrinter::fence_tensor_memory(bool before) {
  if (!lowering_->background.tensor_slot) return;
  out_.line(before ? "tl::before_meeting();" : "tl::after_meeting();");
  if (before) mark_line(marked_);  // Or the meeting itself would count as the next line.
}

void CudaPrinter::emit_signal(const ir::Signal& signal) {
  const ir::Exprs& operands = signal.operands;
  const auto plain = [&](std::string_view function) {
    out_.line(call(concat("tl::", function), operands), ";");
  };
  const auto with_constants = [&](std::string_view function, size_t count) {
    out_.line("tl::", function, "<",
              join(std::span(operands).first(count), ", ", [&](const ir::Expr& e) { return print(e); }),
              ">();");
  };
  switch (signal.kind) {
    case Kind::Arrive:
      fence_tensor_memory(true);
      return plain("arrive");
    case Kind::Expect:
      return plain("expect");
    case Kind::ArriveExpecting:
      return plain("arrive_expecting");
    case Kind::Wait:
      plain(lowering_->kernel.cluster_size() > 1 ? "wait_for_cluster" : "wait");
      return fence_tensor_memory(false);
    case Kind::ArriveAfterCopies:
      return plain("arrive_after_copies");
    case Kind::ArriveNamed:
      fence_tensor_memory(true);
      return plain("arrive_named");
    case Kind::WaitForProducts:
      return with_constants("wait_for_products", 1);
    case Kind::CommitStores:
      return plain("commit_stores");
    case Kind::WaitForStores:
      return with_constants("wait_for_stores", 2);
    case Kind::FenceProxy:
      return plain("fence_proxy");
    case Kind::ClusterArrive:
      fence_tensor_memory(true);
      return plain("cluster_arrive");
    case Kind::ClusterWait:
      plain("cluster_wait");
      return fence_tensor_memory(false);
    case Kind::SetRegisters:
      return with_constants("set_registers", 2);
    case Kind::LaunchDependents:
      return plain("launch_dependents");
    case Kind::WaitForPrerequisites:
      return plain("wait_for_prerequisites");
    case Kind::CancelLaunch:
      return plain("cancel_launch");
    case Kind::ArriveAfterProducts:
    case Kind::CopyScales:
      internal_error("a signal reached the printer without being lowered");
  }
}

void CudaPrinter::set_up_background() {
  const ir::Kernel& kernel = lowering_->kernel;
  const Background& background = lowering_->background;
  if (kernel.barriers.empty() && !background.tensor_slot && !reaches_other_blocks(*lowering_)) return;
  mark_line(kernel.span);
  // A pair allocates tensor memory together, so each block must know that the other is running.
  const bool allocates_in_pairs = background.tensor_slot && background.paired;
  if (allocates_in_pairs) out_.line("tl::cluster_arrive_relaxed();");
  out_.open("if (", print(lowering_->thread()), " == 0)");
  for (const auto& [pointer, map] : background.maps) out_.line(call("tl::prefetch_map", {pointer}), ";");
  for (const auto& [array, barriers] : kernel.barriers) {
    for (size_t number = 0; number < barriers.arrivals.size(); ++number)
      out_.line("tl::init_barrier(", pointer(array), " + ", number, ", ", barriers.arrivals[number], ");");
  }
  out_.line("tl::publish_barriers();");
  out_.close();
  if (allocates_in_pairs) out_.line("tl::cluster_wait();");
  if (background.tensor_slot) {
    out_.line("if (", print(lowering_->warp), " == 0) tl::allocate_columns<", background.paired ? 2 : 1, ">(",
              pointer(background.tensor_slot), ", ", background.tensor_columns, ");");
  }
  if (kernel.cluster_size() > 1) {
    emit_signal({Kind::ClusterArrive});
    emit_signal({Kind::ClusterWait});
  } else {
    fence_tensor_memory(true);
    out_.line("__syncthreads();");
    fence_tensor_memory(false);
  }
  if (background.producer) emit_producer(*background.producer);
  if (background.tensor_slot)
    out_.line("const unsigned ", names_.declare(background.tensor_base), " = *",
              pointer(background.tensor_slot), ";");
}

void CudaPrinter::emit_producer(const Producer& producer) {
  const int first_warp = lowering_->kernel.thread_count() / 32;
  const Code warp = print(lowering_->warp);
  out_.open("if (", warp, " >= ", first_warp, ")");
  if (producer.registers) out_.line("tl::set_registers<", producer.registers, ", false>();");
  out_.open("if (", warp, " == ", first_warp, " && tl::elect())");
  emit_block(producer.body);
  out_.close();
  out_.line("return;");
  out_.close();
  if (producer.registers) out_.line("tl::set_registers<", producer.consumer_registers, ", true>();");
}

void CudaPrinter::tear_down_background() {
  const ir::Kernel& kernel = lowering_->kernel;
  const Background& background = lowering_->background;
  if (reaches_other_blocks(*lowering_)) {
    mark_line(kernel.span);
    emit_signal({Kind::ClusterArrive});
    emit_signal({Kind::ClusterWait});
  } else if (background.tensor_slot) {
    emit({ir::Barrier{}, kernel.span});
  }
  if (!background.tensor_slot) return;
  out_.line("if (", print(lowering_->warp), " == 0) tl::free_columns<", background.paired ? 2 : 1, ">(",
            print(background.tensor_base), ", ", background.tensor_columns, ");");
}

}  // namespace tl::backend::cuda
