// The parts of TileLang that are not built, so that using one is not reported as a misspelling.
#include "lang/op.h"

namespace tl::lang {
namespace {

struct Feature {
  std::string_view what;
  std::string_view names;  ///< Separated by spaces; one that ends in `*` is a prefix.
};

constexpr Feature kFeatures[] = {
    {"descriptors of `tcgen05` that a program builds itself",
     "alloc_tcgen05_* initialize_tcgen05_descriptor"},
    {"this instruction",
     "ptx_* mma_* wgmma_gemm_sp tcgen05_gemm_sp wgmma_mma tcgen05_mma* tma_load* create_barriers"},
    {"this emitter",
     "Sparse* TCGEN05* WGMMA* WGSparse* TensorCoreIntrinEmitterSM120 compute_gmma_descriptor "
     "compute_umma_descriptor"},
    {"this internal of TileLang",
     "JITFunc WarpSpecializeFrame get_let_value has_let_value is_f8f6f4_family is_float4_e2m1_unpacked "
     "validate_gemm_ab_dtypes"},
    {"the virtual vector instructions of PTO", "ascend.vmi"},
    {"TVM's own constructs",
     "tvm_* let Let bind Assert call_intrin call_packed launch_thread "
     "env_thread sblock* block* allocate CallEffectKind CommReducer IterVar ProducerLoad Ptr Reduce SizeVar "
     "TVMBackend* anylist_* arg axis boolean buffer buffer_decl buffer_var call_cpacked* call_kernel "
     "call_llvm_* call_packed_lowered end_profile_intrinsic func_name func_ret get_active_lane_mask "
     "handle_add_byte_offset ignore_loop_partition index_map init iter_var llvm_* lookup_param "
     "q_multiply_shift* ret start_profile_intrinsic target undef vectorcombine vectorhigh vectorlow vscale "
     "where"},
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
      if (name.starts_with("ascend.")) name.remove_prefix(name.find('.') + 1);
      return concat("`T.", name, "` is not available: Tilewright does not support ", feature.what, " yet");
    }
  }
  return std::nullopt;
}

}  // namespace tl::lang
