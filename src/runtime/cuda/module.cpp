#include "runtime/cuda/module.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "runtime/cuda/driver.h"
#include "support/tensor_map.h"
#include "support/text.h"

namespace tl::runtime::cuda {
namespace {

constexpr int64_t kLargestGridYOrZ = 65535;

/// On Blackwell, the driver may encode the map of a tensor that spans less than 128 KiB so that TMA faults.
/// The release notes of driver 595.71 give this cure. It is not kept to certain drivers, since those for CUDA
/// 13.2 and 13.3 are reported to have the fault still.
void mend_small_map(Driver::TensorMap& encoded, const plan::TensorMap& map, const ReadyMap& values, int sm) {
  constexpr uint64_t kSmall = uint64_t{128} << 10;
  if (sm < 100 || sm >= 130) return;
  const uint64_t row = values.sizes[0] * map.element_bytes;
  uint64_t span = map.type == kMapOfSpreadHalfBytes ? row / 2 : row;
  for (size_t axis = 1; axis < map.sizes.size(); ++axis)
    span += (values.sizes[axis] - 1) * values.strides[axis - 1];
  if (span < kSmall) encoded.opaque[1] &= ~(uint64_t{1} << 21);
}

int encode(const Driver& driver, Driver::TensorMap& encoded, const plan::TensorMap& map,
           const ReadyMap& values) {
  const auto& [address, sizes, strides] = values;
  if (map.lower_corner.empty()) {
    return driver.encode_tensor_map(&encoded, map.type, map.sizes.size(), address, sizes.data(),
                                    strides.data(), map.box.data(), map.steps.data(), Driver::kNotInterleaved,
                                    map.swizzle, Driver::kPromoteTo128Bytes, Driver::kFillWithZeros);
  }
  return driver.encode_im2col_map(&encoded, map.type, map.sizes.size(), address, sizes.data(), strides.data(),
                                  map.lower_corner.data(), map.upper_corner.data(), map.box[0], map.box[1],
                                  map.steps.data(), Driver::kNotInterleaved, map.swizzle,
                                  Driver::kPromoteTo128Bytes, Driver::kFillWithZeros);
}

/// Also true if the driver cannot say.
bool is_capturing(const Driver& driver, void* stream) {
  int status = Driver::kNotCapturing;
  return driver.capture_status(stream, &status) != 0 || status != Driver::kNotCapturing;
}

/// Lines persist only in a part of L2 that is set aside for them, so this also makes that part large enough,
/// if it may. It is only a hint: the window is empty where the device has no such part, as under MIG.
Driver::Window window_over(std::span<std::byte> memory, float hit_ratio, int ordinal, bool may_set_aside) {
  const Driver& driver = Driver::get();
  int device = 0, most_persisting = 0, largest_window = 0;
  size_t set_aside = 0;
  if (driver.device(&device, ordinal) != 0 ||
      driver.device_attribute(&most_persisting, Driver::kMostPersistingBytes, device) != 0 ||
      driver.device_attribute(&largest_window, Driver::kLargestWindow, device) != 0 || most_persisting <= 0)
    return {};
  const size_t bytes = std::min<size_t>(memory.size(), largest_window);
  const size_t wanted = std::min<size_t>(std::ceil(static_cast<double>(bytes) * hit_ratio), most_persisting);
  if (may_set_aside && driver.limit(&set_aside, Driver::kPersistingBytes) == 0 && set_aside < wanted)
    driver.set_limit(Driver::kPersistingBytes, wanted);
  return {memory.data(), bytes, hit_ratio, Driver::kPersisting, Driver::kStreaming};
}

/// Modules that nothing can launch any more. Unloading must wait for their queued launches, which a
/// destructor cannot do, since it may run during a capture. So they go in batches, when another module is
/// loaded.
class Retired {
 public:
  /// Never destroyed, since a module may outlive every other static object.
  static Retired& get() {
    static auto* const retired = new Retired;
    return *retired;
  }

  void add(void* context, void* module) {
    const std::lock_guard lock(mutex_);
    modules_[context].push_back(module);
  }

  /// `context` is the current one.
  void unload_if_many(const Driver& driver, void* context, void* stream) {
    constexpr size_t kBatch = 64;
    std::unique_lock lock(mutex_);
    if (modules_[context].size() < kBatch || is_capturing(driver, stream)) return;
    const std::vector<void*> batch = std::exchange(modules_[context], {});
    lock.unlock();
    driver.check(driver.wait_for_context(), "wait for earlier kernels");
    for (void* module : batch) driver.check(driver.unload_module(module), "unload an unused kernel");
  }

 private:
  std::mutex mutex_;
  std::map<void*, std::vector<void*>> modules_;  ///< By context.
};

}  // namespace

DriverNeeds driver_needs(std::string_view ptx) {
  constexpr std::string_view kBefore = ", release ";
  const size_t at = ptx.substr(0, ptx.find(".version")).find(kBefore);
  if (at == std::string_view::npos) return {};
  const char* const end = ptx.data() + ptx.size();
  int major = 0;
  int minor = 0;
  const char* const point = std::from_chars(&ptx[at] + kBefore.size(), end, major).ptr;
  if (point != end) std::from_chars(point + 1, end, minor);
  return {major * 1000, major * 1000 + minor * 10};
}

Module::Module(const plan::Plan& plan, std::string cubin, std::string ptx)
    : kernels_(plan.launches), cubin_(std::move(cubin)), ptx_(std::move(ptx)) {}

Module::~Module() {
  if (is_captured_) return;
  for (const auto& [ordinal, loaded] : loaded_) Retired::get().add(loaded.context, loaded.module);
}

void* Module::load(int ordinal) const {
  const Driver& driver = Driver::get();
  const auto require = [&](int version, std::string_view when, std::string_view alternative) {
    if (driver.version >= version) return;
    throw std::runtime_error(concat('`', kernels_[0].entry, "` needs a driver for CUDA ",
                                    version_text(version), " or later", when, ", but this one is for ",
                                    version_text(driver.version), "; update the driver, or build the kernel ",
                                    alternative));
  };
  const DriverNeeds needs = driver_needs(ptx_);
  require(needs.for_cubin, "", "with an older NVRTC");
  void* module = nullptr;
  int result = driver.load_module(&module, cubin_.data());
  if (result == Driver::kNoBinaryForGpu) {
    require(needs.for_ptx, " to run as PTX", concat("for sm_", capability_of(ordinal)));
    result = driver.load_module(&module, ptx_.c_str());
  }
  driver.check(result, concat("load the kernel on cuda:", ordinal));
  return module;
}

const Module::Loaded& Module::loaded_on(int ordinal, void* stream) {
  const std::lock_guard lock(mutex_);
  if (const auto found = loaded_.find(ordinal); found != loaded_.end()) return found->second;

  const Driver& driver = Driver::get();
  Loaded loaded{primary_context(ordinal), capability_of(ordinal)};
  const CurrentContext current(driver, loaded.context);
  Retired::get().unload_if_many(driver, loaded.context, stream);
  loaded.module = load(ordinal);
  for (const plan::Launch& kernel : kernels_) {
    void*& function = loaded.functions.emplace_back();
    driver.check(driver.module_function(&function, loaded.module, kernel.entry.c_str()),
                 concat("find `", kernel.entry, "`"));
    driver.check(driver.set_function_attribute(function, Driver::kMaxDynamicSharedBytes,
                                               static_cast<int>(kernel.shared_bytes)),
                 concat("give `", kernel.entry, "` ", kernel.shared_bytes, " bytes of shared memory"));
    // For clusters of more than 8 blocks. Where this is refused, so is a launch that needs it.
    driver.set_function_attribute(function, Driver::kAllowLargeClusters, 1);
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
  const Loaded& loaded = loaded_on(device, stream);
  const Driver& driver = Driver::get();
  const CurrentContext current(driver, loaded.context);
  // The default stream cannot be captured, so most calls need not ask.
  if (stream && !is_captured_ && is_capturing(driver, stream)) is_captured_ = true;
  for (ReadyLaunch& launch : launches) {
    const plan::Launch& kernel = kernels_[launch.number];
    std::vector<void*> arguments;
    arguments.reserve(launch.arguments.size());
    for (uint64_t& word : launch.arguments) arguments.push_back(&word);
    std::vector<Driver::TensorMap> maps(launch.maps.size());
    for (size_t i = 0; i < maps.size(); ++i) {
      const plan::TensorMap& map = kernel.maps[i];
      const ReadyMap& values = launch.maps[i];
      const int result = encode(driver, maps[i], map, values);
      if (result != 0) driver.check(result, concat("describe a tensor to `", kernel.entry, "`"));
      mend_small_map(maps[i], map, values, loaded.sm);
      arguments.push_back(&maps[i]);
    }
    std::array<Driver::LaunchAttribute, 2> attributes{};
    unsigned attribute_count = 0;
    if (kernel.cooperative || kernel.may_start_early)
      attributes[attribute_count++] = {
          .id = kernel.cooperative ? Driver::kCooperative : Driver::kMayStartEarly, .value = {1}};
    if (!launch.persisting.empty()) {
      const Driver::Window window =
          window_over(launch.persisting, kernel.hit_ratio, device, !stream || !is_capturing(driver, stream));
      if (window.bytes > 0)
        attributes[attribute_count++] = {.id = Driver::kAccessPolicyWindow, .window = window};
    }
    Driver::LaunchConfig config{.shared_bytes = static_cast<unsigned>(kernel.shared_bytes),
                                .stream = stream,
                                .attributes = attributes.data(),
                                .attribute_count = attribute_count};
    std::ranges::copy(launch.grid, config.grid);
    std::ranges::copy(kernel.threads, config.block);
    const int result = driver.launch(&config, loaded.functions[launch.number], arguments.data(), nullptr);
    if (result != 0) driver.check(result, concat("launch `", kernel.entry, "`"));
  }
}

}  // namespace tl::runtime::cuda
