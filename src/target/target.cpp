#include "target/target.h"

namespace tl::target {

CudaLimits cuda_limits(int sm) {
  // From the table of compute capabilities in NVIDIA's CUDA C++ Programming Guide.
  constexpr int64_t kKiB = 1024;
  if (sm == 80) return {163 * kKiB};
  if (sm == 87) return {163 * kKiB, 1536, 16};
  if (sm >= 90 && sm < 120) return {227 * kKiB};
  return {99 * kKiB, 1536, sm == 86 ? 16 : 24};
}

}  // namespace tl::target
