#include "backend/cuda/generate.h"
#include <algorithm>
#include "backend/common/arguments.h"
#include "backend/cuda/cache_hints.h"
#include "backend/cuda/check_instructions.h"
#include "backend/cuda/chip.h"
#include "backend/cuda/choose_instructions.h"
#include "backend/cuda/fences.h"
#include "backend/cuda/foreign_calls.h"
#include "backend/cuda/integer_products.h"
#include "backend/cuda/pairs/packed.h"
#include "backend/cuda/pairs/pair_iterations.h"
#include "backend/cuda/print/printer.h"
#include "backend/cuda/print/tile_symbols.h"
#include "backend/cuda/prologue.h"
#include "backend/cuda/tma/im2col.h"
#include "backend/cuda/tma/lower.h"
#include "backend/cuda/tma/rules.h"
#include "backend/cuda/tma/small_loads.h"
#include "backend/cuda/tma/swizzle_atoms.h"
#include "backend/cuda/warp_branches.h"
#include "backend/cuda/wgmma/waits.h"
#include "gpu/distribute/core_operations.h"
#include "gpu/distribute/distribute.h"
#include "gpu/distribute/more_threads.h"
#include "gpu/layout/shared_layouts.h"
#include "gpu/memory/explain.h"
#include "gpu/memory/whole_tiles.h"
#include "gpu/pipeline/async_copies.h"
#include "gpu/pipeline/fewer_stages.h"
#include "gpu/pipeline/pipeline.h"
#include "gpu/pipeline/written_schedules.h"
#include "gpu/sync/barriers.h"
#include "gpu/sync/late_waits.h"
#include "gpu/sync/round_barriers.h"
#include "gpu/vectorize/plain_loads.h"
#include "gpu/vectorize/vectorize.h"
#include "passes/guard.h"
#include "passes/hoist_guards.h"
#include "passes/integers/overflow.h"
#include "passes/integers/positions.h"
#include "passes/repeated_loads.h"
#include "passes/simplify.h"
#include "passes/threads/roles.h"
#include "passes/unroll.h"

namespace tl::backend::cuda {
namespace {

/// The fast paths that cost shared memory, each with those before it. They are given up one by one until the
/// kernel fits.
enum FastPaths : uint8_t { kPlain, kProducer, kStagedResults };

gpu::Schedule schedule_tma_loads(const ir::Kernel& kernel, const Context& context) {
  if (gpu::most_stages(kernel) == 0) return {};
  const auto fixed = gpu::fixed_tiles(kernel);
  const auto why_not = [&](const ir::Copy& copy, const arith::Analyzer& known) {
    if (is_contiguous_run(copy, kernel, context, known)) return std::string();
    const std::string obstacle = why_no_tma(copy, kernel, context, known);
    return obstacle.empty() ? why_no_layout(copy, fixed, kernel, known) : obstacle;
  };
  const gpu::CopyEngine engine{
      .name = "TMA",
      .is_enabled = context.options.tma,
      .granule_bytes = kSharedAlignment,
      .most_consumers = 4 * kWarpGroupThreads,
      .producer_threads = kWarpGroupThreads,
      .why_not = why_not,
      .may_count_threads = std::bind_front(may_count_threads, std::string_view(kernel.prelude))};
  return gpu::schedule_producer(kernel, engine, context);
}

/// The kernel with a producer, if it can have one.
ir::Kernel pipeline_tma_loads(ir::Kernel kernel, const Context& context) {
  const size_t facts_before = context.facts.size();
  gpu::Schedule schedule = schedule_tma_loads(kernel, context);
  // Wider tiles are of no use without a producer.
  if (auto widened = schedule.loads.empty() ? std::nullopt : widen_narrow_tiles(kernel, context)) {
    kernel.body = *std::move(widened);
    context.facts.erase(context.facts.begin() + facts_before, context.facts.end());
    schedule = schedule_tma_loads(kernel, context);
  }
  return gpu::pipeline(kernel, schedule, context);
}

/// The variables that a kernel may use before it defines them, for the verifier.
ir::Exprs given_to(const LoweredKernel& lowered) {
  ir::Exprs given{lowered.context.warp, lowered.tensor_memory.base};
  for (const auto& [pointer, map] : lowered.maps.all) given.push_back(pointer);
  for (const auto& [hidden, vote] : lowered.tensor_memory.votes) given.push_back(hidden);
  return given;
}

/// All the passes, in order. If the tiles do not fit, it stops once `lowered.shared` says what they need.
void run_passes(const ir::Function& function, LoweredKernel& lowered, int fast_paths,
                passes::Runner& runner) {
  auto& [kernel, context, storage, shared, maps, tensor_memory, may_be_overrun] = lowered;
  const passes::Runner::ForKernel run{runner, function, kernel, [&lowered] { return given_to(lowered); }};
  const target::Target& target = context.target;
  const bool is_last_resort = fast_paths == kPlain && gpu::most_stages(kernel) == 0;
  const std::vector<Span> declared = gpu::declared_tiles(kernel.body);
  const EvictionHints evictions = eviction_hints_of(kernel.body);
  AsyncTiles async;

  // Which instruction does each tile operation.
  run("simplify", passes::simplify(kernel.body, context.known));
  run("follow_written_schedules", gpu::follow_written_schedules(kernel, context));
  may_be_overrun = tiles_that_may_be_overrun(kernel, context);
  run("unroll_fragment_slices", passes::unroll_fragment_slices(kernel.body));
  run("check_instructions", check_instructions(kernel, context));

  context.paired = passes::works_in_pairs(kernel);
  run("split_variables_by_role", passes::split_variables_by_role(kernel));
  run("prepare_foreign_calls", prepare_foreign_calls(kernel, maps, async, context));
  if (target.has_tensor_memory())
    run("move_into_tensor_memory", move_into_tensor_memory(kernel, tensor_memory, context));
  if (tensor_memory.slot) async.reserved.insert(tensor_memory.slot);
  if (ir::contains<ir::Im2col>(kernel.body)) run("name_patch_matrices", name_patch_matrices(kernel, context));
  run("choose_instructions", choose_instructions(kernel, fast_paths >= kStagedResults, context));
  run("await_wgmma_in_use", await_wgmma_in_use(kernel, context));

  // When each load starts.
  if (fast_paths >= kProducer) {
    run("recognise_copies", recognise_copies(kernel, context));
    run("pipeline_tma_loads", pipeline_tma_loads(kernel, context));
  }
  if (!context.patch_matrices.empty()) run("gather_patches", gather_patches(kernel, context));
  run("start_async_copies", gpu::start_async_copies(kernel, async, context));
  run("reduce_to_core_operations", gpu::reduce_to_core_operations(kernel, context));
  run("pipeline_async_copies", gpu::pipeline(kernel, gpu::schedule_async_copies(kernel, context), context));
  run("sink_shared_allocations", gpu::sink_shared_allocations(kernel.body));

  // Where each element lies, and which thread does what.
  storage = gpu::choose_shared_layouts(kernel, choose_swizzle_atoms(kernel, context), context);
  runner.show("choose_shared_layouts", [&lowered] { return to_string(lowered.storage); });
  run("lower_tma_copies", lower_tma_copies(kernel, storage, maps, async, context));
  if (target.has_tensor_memory())
    run("lower_tcgen05_gemms", lower_tcgen05_gemms(kernel, storage, async, context));
  run("distribute_over_threads", gpu::distribute_over_threads(kernel, storage, context));
  if (!tensor_memory.votes.empty()) run("restore_votes", ir::substitute(kernel.body, tensor_memory.votes));
  run("simplify", passes::simplify(kernel.body, context.known));
  shared = gpu::pack_shared_memory(kernel, storage, async, context, is_last_resort);
  runner.show("pack_shared_memory", [&lowered] { return to_string(lowered.shared); });
  if (shared.bytes > context.chip.shared_bytes) return;

  // The order between threads, and the last details of each access.
  run("keep_roles_in_step", gpu::keep_roles_in_step(kernel, context));
  run("plan_barriers", gpu::plan_barriers(kernel, shared, declared, context));
  run("choose_plain_loads", gpu::choose_plain_loads(kernel.body));
  run("vectorize_accesses", gpu::vectorize_accesses(kernel, storage, context));
  run("await_copies_late", gpu::await_copies_late(kernel, context));
  if (target.has_tma()) run("fence_proxies", fence_proxies(kernel.body, shared, async));
  if (context.options.explanations) gpu::explain_accesses(kernel, storage, context);
  if (context.options.guard_global_accesses)
    run("guard_global_accesses", passes::guard_global_accesses(kernel, context.known));
  run("simplify", passes::simplify(kernel.body, context.known));
  if (context.options.hoist_guards) run("hoist_guards", passes::hoist_guards(kernel.body));
  run("name_repeated_loads", passes::name_repeated_loads(kernel));
  run("compute_positions_exactly",
      passes::compute_positions_exactly(kernel.body, context.known, context.scalars));
  run("pair_iterations", pair_iterations(kernel.body, target));
  run("lower_packed_arithmetic", lower_packed_arithmetic(kernel.body));
  run("protect_integer_products", protect_integer_products(kernel.body, context.known));
  run("make_all_wrapping_explicit", passes::make_all_wrapping_explicit(kernel.body, context.known));
  if (!evictions.empty()) run("apply_eviction_hints", apply_eviction_hints(kernel.body, evictions));
  if (target.has_tma()) run("branch_by_warp", branch_by_warp(kernel, context));
  if (target.has_tma())
    run("add_prologue", add_prologue(kernel, shared, async, maps, tensor_memory, context));
}

class Generator {
 public:
  Generator(const ir::Function& function, const target::Target& target, passes::Runner& runner)
      : function_(function), target_(target), chip_(target), runner_(runner) {}

  Artifact run(const Options& options) {
    CudaPrinter printer;
    for (ir::Kernel kernel : function_.kernels) {
      if (!options.derive_roles) kernel.pipeline_depths.clear();
      if (constexpr int kDeepestBlock = 64; kernel.threads[2] > kDeepestBlock) {
        error("thread-count", kernel.span, "CUDA allows at most ", kDeepestBlock,
              " threads along the third axis, not ", kernel.threads[2])
            .help("put the long axis first")
            .raise();
      }
      const LoweredKernel lowered = lower_to_fit(kernel, options);
      artifact_.entries.push_back(printer.add_kernel(function_, kernel, lowered));
      artifact_.facts.insert(artifact_.facts.end(), facts_.begin(), facts_.end());
      if (ir::is_int(lowered.maps.strides_suit, 1)) continue;

      // Each call takes the version that its tensors allow.
      artifact_.entries.back().condition = lowered.maps.strides_suit;
      Options by_threads = options;
      by_threads.tma = false;
      artifact_.entries.push_back(printer.add_kernel(function_, kernel, lower_to_fit(kernel, by_threads)));
    }
    artifact_.source = printer.source(target_);
    return std::move(artifact_);
  }

 private:
  LoweredKernel lower(const ir::Kernel& original, const Options& options, int fast_paths) {
    facts_.clear();
    ir::Kernel kernel = gpu::with_linear_threads(original);
    // Where there is tensor memory, the accumulators go there instead.
    if (!target_.has_tensor_memory()) kernel = gpu::with_enough_threads(kernel, chip_, facts_);
    LoweredKernel lowered{kernel, {gpu::make_context(function_, kernel, chip_, options, facts_), target_}};
    for (const ir::Expr& symbol : symbols_of(function_)) lowered.context.symbols.insert(symbol);
    lowered.context.scalars = function_.scalar_parameters();
    if (target_.has_tma() && fast_paths == kPlain)
      facts_.push_back({Fact::Kind::Pipeline, kernel.span, "", "no producer: its tiles would not fit"});
    try {
      run_passes(function_, lowered, fast_paths, runner_);
    } catch (...) {
      if (std::vector<Fact>* facts = options.explanations) {
        *facts = artifact_.facts;
        facts->insert(facts->end(), facts_.begin(), facts_.end());
      }
      throw;
    }
    return lowered;
  }

  /// Gives up fast paths, and then pipeline stages, until the kernel fits.
  LoweredKernel lower_to_fit(const ir::Kernel& kernel, const Options& options) {
    const int best = target_.has_tma() ? kStagedResults : kPlain;
    int64_t bytes_as_written = 0;
    for (int stages = gpu::most_stages(kernel), fast_paths = best;;) {
      LoweredKernel lowered = lower(gpu::with_at_most_stages(kernel, stages), options, fast_paths);
      if (lowered.shared.bytes <= chip_.shared_bytes) {
        for (const Diagnostic& warning : gpu::explain_fewer_stages(kernel, stages, bytes_as_written, chip_)) {
          if (std::ranges::count(artifact_.warnings, warning.span, &Diagnostic::span) == 0)
            artifact_.warnings.push_back(warning);
        }
        return lowered;
      }
      runner_.show("start_again_with_less_memory",
                   [&] { return concat(lowered.shared.bytes, " bytes do not fit\n"); });
      if (fast_paths-- > kPlain) continue;
      fast_paths = best;
      if (stages > 1) bytes_as_written = std::max(bytes_as_written, lowered.shared.bytes);
      // Memory shrinks no faster than the stages do, so more than this many cannot fit.
      // Even one stage keeps its tiles alive throughout the loop, so the last resort is none.
      const int64_t most_that_fit = stages * chip_.shared_bytes / lowered.shared.bytes;
      stages = static_cast<int>(std::max<int64_t>(stages > 1, most_that_fit));
    }
  }

  const ir::Function& function_;
  const target::Target& target_;
  Chip chip_;
  passes::Runner& runner_;
  Artifact artifact_{.headers = embedded::backend_cuda()};
  std::vector<Fact> facts_;  ///< Of the latest attempt.
};

}  // namespace

Artifact generate(const ir::Function& function, const target::Target& target, const Options& options,
                  passes::Runner& runner) {
  return Generator(function, target, runner).run(options);
}

}  // namespace tl::backend::cuda
