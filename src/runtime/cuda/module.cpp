#include "runtime/cuda/module.h"

#include <algorithm>

#include "runtime/cuda/driver.h"
#include "support/text.h"

namespace tl::runtime::cuda {
namespace {

constexpr int kNoBinaryForGpu = 209;       // CUDA_ERROR_NO_BINARY_FOR_GPU
constexpr int kAllowLargeClusters = 14;    // CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
constexpr int kMaxDynamicSharedBytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
constexpr int kPromoteTo128Bytes = 2;      // CU_TENSOR_MAP_L2_PROMOTION_L2_128B
constexpr int kCooperative = 2;            // CU_LAUNCH_ATTRIBUTE_COOPERATIVE
constexpr int kMayStartEarly = 6;          // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
constexpr int64_t kLargestGridYOrZ = 65535;

struct alignas(64) EncodedMap {
  std::array<std::byte, 128> opaque;
};

}  // namespace

Module::Module(const plan::Plan& plan, std::string cubin, std::string ptx)
    : kernels_(plan.launches), cubin_(std::move(cubin)), ptx_(std::move(ptx)) {}

const Module::Loaded& Module::loaded_on(int ordinal) {
  const std::lock_guard lock(mutex_);
  if (const auto found = loaded_.find(ordinal); found != loaded_.end()) return found->second;

  const Driver& driver = Driver::get();
  Loaded loaded{primary_context(ordinal)};
  const CurrentContext current(driver, loaded.context);
  void* module = nullptr;
  int result = driver.load_module(&module, cubin_.data());
  if (result == kNoBinaryForGpu) result = driver.load_module(&module, ptx_.c_str());
  driver.check(result, concat("load the kernel on cuda:", ordinal));
  for (const plan::Launch& kernel : kernels_) {
    void*& function = loaded.functions.emplace_back();
    driver.check(driver.module_function(&function, module, kernel.entry.c_str()),
                 concat("find `", kernel.entry, "`"));
    driver.check(driver.set_function_attribute(function, kMaxDynamicSharedBytes,
                                               static_cast<int>(kernel.shared_bytes)),
                 concat("give `", kernel.entry, "` ", kernel.shared_bytes, " bytes of shared memory"));
    // For clusters of more than 8 blocks. Where this is refused, so is a launch that needs it.
    driver.set_function_attribute(function, kAllowLargeClusters, 1);
  }
  return loaded_[ordinal] = std::move(loaded);
}

void Module::run(std::vector<ReadyLaunch>& launches, int device, void* stream) {
  if (launches.empty()) return;
  for (const ReadyLaunch& launch : launches) {
    if (std::max(launch.grid[1], launch.grid[2]) <= kLargestGridYOrZ) continue;
    throw ArgumentError(concat("the grid of `", kernels_[launch.number].entry, "` is (",
                               join(launch.grid, ", "), "), but CUDA allows at most ", kLargestGridYOrZ,
                               " blocks along the second and third axes"));
  }
  const Loaded& loaded = loaded_on(device);
  const Driver& driver = Driver::get();
  const CurrentContext current(driver, loaded.context);
  for (ReadyLaunch& launch : launches) {
    const plan::Launch& kernel = kernels_[launch.number];
    std::vector<void*> arguments;
    arguments.reserve(launch.arguments.size());
    for (uint64_t& word : launch.arguments) arguments.push_back(&word);
    std::vector<EncodedMap> maps(launch.maps.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      constexpr uint32_t kSteps[] = {1, 1, 1, 1, 1};
      const plan::TensorMap& map = kernel.maps[i];
      const ReadyMap& values = launch.maps[i];
      const int result = driver.encode_tensor_map(&maps[i], map.type, map.box.size(), values.address,
                                                  values.sizes.data(), values.strides.data(), map.box.data(),
                                                  kSteps, 0, map.swizzle, kPromoteTo128Bytes, 0);
      if (result != 0) driver.check(result, concat("describe a tensor to `", kernel.entry, "`"));
      arguments.push_back(&maps[i]);
    }
    const Driver::LaunchAttribute attribute{kernel.cooperative ? kCooperative : kMayStartEarly, {1}};
    Driver::LaunchConfig config{.shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                                .stream = stream,
                                .attributes = &attribute,
                                .attribute_count = kernel.cooperative || kernel.may_start_early};
    std::ranges::copy(launch.grid, config.grid);
    std::ranges::copy(kernel.threads, config.block);
    const int result = driver.launch(&config, loaded.functions[launch.number], arguments.data(), nullptr);
    if (result != 0) driver.check(result, concat("launch `", kernel.entry, "`"));
  }
}

}  // namespace tl::runtime::cuda
