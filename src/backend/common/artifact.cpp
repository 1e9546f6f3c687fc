#include "backend/common/artifact.h"

namespace tl::backend {

int Options::alignment_of(const ir::Buffer& buffer) const {
  constexpr int kAllThatCodeAsks = 32;
  const auto found = alignments.find(buffer.storage());
  return found == alignments.end() ? kAllThatCodeAsks : found->second;
}

void Options::apply(std::string_view key, int64_t number) {
  const bool value = number != 0;
  if (key == "tl.config_index_bitwidth") wide_indices = number == 64;
  if (key == "tl.enable_fast_math") fast_math = value;
  if (key == "tl.disable_fast_math") fast_math = !value;
  if (key == "tl.disable_safe_memory_legalize") guard_global_accesses = !value;
  if (key == "tl.disable_thread_storage_sync") plan_barriers = !value;
  if (key == "tl.enable_auto_schedule") auto_schedule = value;
  if (key == "tl.disable_shared_memory_reuse") reuse_shared_memory = !value;
  if (key == "tl.enable_async_copy" || key == "tirx.use_async_copy") async_copies = value;
  if (key == "tl.disable_tma_lower") tma = !value;
  if (key == "tl.disable_warp_specialized") specialise_warps = !value;
  if (key == "tl.disable_wgmma") wgmma = !value;
  if (key == "tl.disable_vectorize_256") accesses_of_256_bits = !value;
  if (key == "tl.disable_shuffle_elect") elect_leaders = !value;
  if (key == "tl.enable_fp32x2_reduction") sums_in_pairs = value;
  if (key == "tl.reducer_force_baseline") small_partials = !value;
  if (key == "tl.enable_auto_warp_specialization") derive_roles = value;
  if (key == "tl.disable_loop_unswitching") hoist_guards = !value;
  if (key == "tirx.disable_vectorize") vectorize = !value;
}

}  // namespace tl::backend
