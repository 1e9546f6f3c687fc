#include "compile/compile.h"

#include <ranges>

#include "backend/ascend/generate.h"
#include "backend/cpu/generate.h"
#include "backend/cuda/generate.h"
#include "backend/cuda/native_operations.h"
#include "compile/alignment.h"
#include "compile/launch_plan.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "passes/clear.h"
#include "passes/emulate.h"
#include "passes/fallbacks.h"
#include "passes/integers/overflow.h"
#include "passes/integers/positions.h"
#include "passes/nested_loads.h"
#include "passes/threads/print_once.h"
#include "passes/threads/scopes.h"
#include "passes/types/narrow_operands.h"
#include "passes/types/stored_types.h"
#include "support/diagnostic.h"

namespace tl::compile {
namespace {

void refuse_unless_computable(ir::DType dtype, Span span, std::string_view subject) {
  if (ir::is_computable(dtype) || dtype == ir::kPointer || dtype == ir::kVoid) return;
  error("unsupported-dtype", span, subject, " has the type ", dtype, ", which cannot be used here").raise();
}

void check_dtypes(const ir::Function& function) {
  const auto check_buffer = [](const ir::Buffer& buffer, Span used_at) {
    if (ir::is_computable(buffer->dtype)) return;
    refuse_unless_computable(buffer->dtype, buffer->span ? buffer->span : used_at, "`" + buffer->name + "`");
  };
  for (const ir::Param& param : function.params) {
    if (param.buffer) check_buffer(param.buffer, param.span);
    if (param.var) refuse_unless_computable(param.var->dtype, param.span, "`" + param.name() + "`");
  }
  for (const ir::Buffer& workspace : function.workspaces) check_buffer(workspace, function.span);
  for (const ir::Kernel& kernel : function.kernels) {
    ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
      if (const auto* alloc = stmt.as<ir::Alloc>()) check_buffer(alloc->buffer, stmt->span);
      ir::for_each_access(stmt,
                          [&](const ir::Buffer& buffer, ir::Access) { check_buffer(buffer, stmt->span); });
      ir::for_each_expr(stmt, [&](const ir::Expr& root) {
        ir::walk(root, [&](const ir::Expr& e) {
          if (e->op != ir::Op::Pack && !ir::is_packed(e))
            refuse_unless_computable(e->dtype, stmt->span, "a value here");
        });
      });
    });
  }
}

/// The CPU has no tensor maps, and its threads have no registers of a fragment.
void refuse_what_needs_cuda(const ir::Kernel& kernel) {
  const auto refuse = [](Span span, std::string_view what) {
    error("needs-cuda", span, what, " needs a CUDA target").help("`tilewright run` simulates one").raise();
  };
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    if (stmt.as<ir::Let>() && ir::calls(stmt.as<ir::Let>()->value, ir::kTensorMap))
      refuse(stmt->span, "a tensor map");
  });
  ir::for_each_foreign_call(kernel.body, [&](const ir::Expr& call, Span span) {
    if (ir::calls(call, ir::kForeignMma)) refuse(span, "a `wgmma` that the program issues");
    for (const ir::Expr& arg : call->args) {
      if (arg->op == ir::Op::Address && arg->buffer->scope == ir::Scope::Fragment)
        refuse(span, concat("giving the registers of `", arg->buffer->name, "` to C code"));
    }
  });
}

backend::Artifact generate(const ir::Function& function, const target::Target& target,
                           const backend::Options& options, passes::Runner& runner) {
  switch (target.kind) {
    case target::Target::Kind::Cpu:
      std::ranges::for_each(function.kernels, refuse_what_needs_cuda);
      return backend::cpu::generate(function, target, options, runner);
    case target::Target::Kind::Cuda:
      return backend::cuda::generate(function, target, options, runner);
    case target::Target::Kind::Ascend:
      return backend::ascend::generate(function, options, runner);
  }
  internal_error("unknown kind of target");
}

/// C code may use vectors as wide as the alignment that it is `promised`.
void add_demand(plan::Tensor& tensor, const Demand& demand, int promised) {
  constexpr int kWidestVector = 16;
  tensor.least_alignment = std::max(tensor.least_alignment, demand.alignment);
  tensor.why_aligned = demand.reason;
  tensor.exposed = demand.exposed;
  tensor.alignment = std::max(
      {tensor.alignment, tensor.least_alignment, demand.exposed ? std::min(promised, kWidestVector) : 1});
}

/// Needs a function that has only operations which the target has.
Compiled lower(const ir::Function& function, const std::vector<int>& outputs, const target::Target& target,
               const backend::Options& options, std::span<const int> alignments, const Instrument& instrument,
               passes::Runner& runner) {
  if (target.kind == target::Target::Kind::Ascend) {
    // Ascend's vector registers and 8-bit floats are the hardware's own, so the passes on types do not apply.
    // It has threads only inside a `T.SimtVF`, so its back end runs the passes on threads for each of those.
    const ir::Function named = runner.after("name_nested_loads", passes::name_nested_loads(function));
    backend::Artifact artifact = generate(named, target, options, runner);
    plan::Plan plan = plan_launches(named, function, outputs, artifact);
    return {std::move(artifact), std::move(plan)};
  }
  if (const ir::Kernel* kernel = ir::ascend::find_kernel(function)) {
    error("wrong-target", kernel->span, "this kernel is written in the Ascend dialect")
        .help("compile it with `target=\"ascend\"`")
        .raise();
  }
  const bool is_gpu = target.kind == target::Target::Kind::Cuda;
  const ir::Function emulated =
      runner.after("emulate_instructions", passes::emulate_instructions(function, is_gpu ? target.sm : 0));
  ir::Function declared = runner.after("unfold_vectors", passes::unfold_vectors(emulated));
  check_dtypes(declared);
  const ir::Function cleared =
      runner.after("clear_unwritten_tiles", passes::clear_unwritten_tiles(declared, options.plan_barriers));
  ir::Function settled = runner.after("settle_scopes", passes::settle_scopes(cleared, is_gpu));
  if (!options.plan_barriers)
    settled = runner.after("join_barriers_of_roles", passes::join_barriers_of_roles(std::move(settled)));
  settled = runner.after("print_uniform_values_once", passes::print_uniform_values_once(std::move(settled)));
  if (instrument) {
    // A probe may read what the kernel itself never does.
    settled = runner.after("clear_unwritten_tiles",
                           passes::clear_unwritten_tiles(instrument(settled), options.plan_barriers));
    declared.params.insert(declared.params.end(), settled.params.begin() + std::ssize(declared.params),
                           settled.params.end());
  }
  ir::Function named = runner.after("name_nested_loads", passes::name_nested_loads(settled));
  if (!is_gpu) {
    // A GPU does this later, once it knows which fragments live in shared memory.
    for (ir::Kernel& kernel : named.kernels) kernel.body = passes::separate_reads_from_writes(kernel.body);
    named = runner.after("separate_reads_from_writes", std::move(named));
  }
  if (options.wide_indices)
    named = runner.after("with_wide_indices", passes::with_wide_indices(std::move(named)));
  const ir::Function wrapped = runner.after("make_wrapping_explicit", passes::make_wrapping_explicit(named));
  const ir::Function widened =
      runner.after("widen_narrow_operands", passes::widen_narrow_operands(wrapped, is_gpu));
  const bool converts_float4 = is_gpu && backend::cuda::converts_float4(target);
  const ir::Function stored =
      runner.after("store_in_bytes", passes::store_in_bytes(widened, converts_float4));
  std::vector<ir::Buffer> tensors;
  for (const ir::Param& param : stored.params) {
    if (param.buffer) tensors.push_back(param.buffer);
  }
  backend::Options for_version = options;
  for (size_t i = 0; i < std::min(tensors.size(), alignments.size()); ++i) {
    if (alignments[i] > 0) for_version.alignments[tensors[i]] = alignments[i];
  }
  backend::Artifact artifact = generate(stored, target, for_version, runner);
  plan::Plan plan = plan_launches(stored, declared, outputs, artifact);
  if (is_gpu) {
    std::map<ir::Buffer, Demand> demands = alignment_demands(stored);
    for (size_t i = 0; i < tensors.size(); ++i)
      add_demand(plan.tensors[i], demands[tensors[i]], for_version.alignment_of(tensors[i]));
  }
  return {std::move(artifact), std::move(plan)};
}

Compiled expand_and_lower(const ir::Function& function, const std::vector<int>& outputs,
                          const target::Target& target, const backend::Options& options,
                          std::span<const int> alignments, const Instrument& instrument,
                          passes::Runner& runner) {
  const passes::NativeOperations native = target.kind == target::Target::Kind::Cuda
                                              ? backend::cuda::native_operations(target, options)
                                              : passes::NativeOperations();
  std::vector<passes::Fallback> fallbacks;
  const ir::Function expanded = runner.after("expand_missing_operations",
                                             passes::expand_missing_operations(function, native, &fallbacks));
  Compiled compiled = lower(expanded, outputs, target, options, alignments, instrument, runner);
  // They come first, since a line's hint shows its first fact.
  std::vector<backend::Fact>& facts = compiled.artifact.facts;
  for (const auto& [span, text] : std::views::reverse(fallbacks))
    facts.insert(facts.begin(), {backend::Fact::Kind::Instruction, span, "", std::string(text)});
  return compiled;
}

}  // namespace

Compiled compile(const ir::Function& function, const std::vector<int>& outputs, const target::Target& target,
                 const backend::Options& options, std::span<const int> alignments,
                 const Instrument& instrument) {
  passes::Runner runner(function, target::name_of(target));
  // A kernel means the same without its warp schedule, so one that cannot be followed costs only speed.
  std::optional<Diagnostic> obstacle;
  try {
    if (const auto scheduled = backend::cuda::follow_warp_schedules(function, target, options)) {
      return expand_and_lower(runner.after("follow_warp_schedules", *scheduled), outputs, target, options,
                              alignments, instrument, runner);
    }
  } catch (const CompileError& failure) {
    if (failure.diagnostic().code == "internal") throw;
    obstacle = failure.diagnostic();
  }
  Compiled compiled = expand_and_lower(function, outputs, target, options, alignments, instrument, runner);
  if (obstacle) {
    obstacle->message = "the warp schedule is not followed: " + obstacle->message;
    compiled.artifact.facts.push_back({backend::Fact::Kind::Pipeline, obstacle->span, "", obstacle->message});
    compiled.artifact.warnings.push_back(*obstacle);
  }
  return compiled;
}

}  // namespace tl::compile
