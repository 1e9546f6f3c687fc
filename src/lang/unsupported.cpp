// The parts of TileLang that are not built, so that using one is not reported as a misspelling.
#include "lang/op.h"

namespace tl::lang {
namespace {

struct Feature {
  std::string_view what;
  std::string_view names;  ///< Separated by spaces; one that ends in `*` is a prefix.
};

constexpr Feature kFeatures[] = {
    {"Hopper's warp-group products",
     "wgmma_* warpgroup_* wait_wgmma alloc_wgmma_desc initialize_wgmma_descriptor "
     "alloc_descriptor increase_descriptor_offset"},
    {"the tensor memory accelerator", "tma_* create_tma_descriptor fence_proxy_async"},
    {"memory barriers",
     "alloc_barrier mbarrier_* barrier_* create_barriers cp_async_barrier_noinc named_barrier_arrive"},
    {"clusters of blocks",
     "ClusterKernel cluster_* get_cluster_* block_rank_in_cluster copy_cluster alloc_cluster_barrier clc_*"},
    {"Blackwell's tensor cores",
     "tcgen05_* alloc_tmem deallocate_tmem alloc_tcgen05_* initialize_tcgen05_descriptor "
     "gemm_blockscaled make_blockscaled_gemm_layout"},
    {"warp schedules", "WS* ws_op annotate_ws_*"},
    {"this instruction", "ptx_* mma_* shuffle_elect"},
    {"dependent launches", "pdl_*"},
    {"TVM's own constructs",
     "tvm_* let Let bind While If Then Else Assert call_intrin call_packed launch_thread "
     "env_thread sblock* block* allocate"},
};

bool matches(std::string_view patterns, std::string_view name) {
  while (!patterns.empty()) {
    const std::string_view pattern = patterns.substr(0, patterns.find(' '));
    if (pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern)
      return true;
    patterns.remove_prefix(std::min(patterns.size(), pattern.size() + 1));
  }
  return false;
}

}  // namespace

std::optional<std::string> why_unsupported(std::string_view name) {
  for (const Feature& feature : kFeatures) {
    if (matches(feature.names, name)) {
      return concat("`T.", name, "` is not available: Tilewright does not support ", feature.what, " yet");
    }
  }
  return std::nullopt;
}

}  // namespace tl::lang
