#include "target/target.h"

namespace tl::target {

CudaLimits cuda_limits(int sm) {
  // From the table of compute capabilities in NVIDIA's CUDA C++ Programming Guide, and its data sheets.
  constexpr int64_t kKiB = 1024;
  if (sm <= 80) return {163 * kKiB, 108};                         // A100
  if (sm == 87) return {163 * kKiB, 16, 1536, 16};                // Jetson AGX Orin
  if (sm < 89) return {99 * kKiB, 84, 1536, 16};                  // A40
  if (sm == 89) return {99 * kKiB, 142, 1536, 24};                // L40
  if (sm == 90) return {227 * kKiB, 132};                         // H100, H200
  if (sm == 100) return {227 * kKiB, 152};                        // GB200
  if (sm == 101 || sm == 110) return {227 * kKiB, 20, 1536, 24};  // Jetson Thor
  if (sm < 120) return {227 * kKiB, 160};                         // GB300
  if (sm == 121) return {99 * kKiB, 48, 1536, 24};                // GB10
  return {99 * kKiB, 188, 1536, 24};                              // RTX PRO 6000
}

}  // namespace tl::target
