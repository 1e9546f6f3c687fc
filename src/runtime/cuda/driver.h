#pragma once
#include <string>
#include <vector>

#include "runtime/library.h"

namespace tl::runtime::cuda {

/// The part of the CUDA driver API that launching needs, declared here so that building needs no toolkit.
/// Handles are opaque pointers, a device is an `int`, and every function returns a `CUresult`.
struct Driver {
  using Handle = void*;

  /// `CUlaunchAttribute`, for those whose value is an `int`.
  struct LaunchAttribute {
    int id;
    alignas(8) int value[16];
  };
  /// `CUlaunchConfig`.
  struct LaunchConfig {
    unsigned grid[3];
    unsigned block[3];
    unsigned shared_bytes;
    Handle stream;
    const LaunchAttribute* attributes;
    unsigned attribute_count;
  };

  /// Loads and starts the driver on first use. Throws `std::runtime_error`, saying how to get one.
  [[nodiscard]] static const Driver& get();
  /// Throws `std::runtime_error` with the driver's own description unless `result` is success.
  void check(int result, const std::string& action) const;

  SharedLibrary library{"libcuda.so.1"};

#define TL_DRIVER_FUNCTION(member, symbol, ...) \
  int (*member)(__VA_ARGS__) = library.find<int(__VA_ARGS__)>(#symbol)
  TL_DRIVER_FUNCTION(init, cuInit, unsigned flags);
  TL_DRIVER_FUNCTION(version, cuDriverGetVersion, int*);
  TL_DRIVER_FUNCTION(error_name, cuGetErrorName, int result, const char**);
  TL_DRIVER_FUNCTION(error_string, cuGetErrorString, int result, const char**);
  TL_DRIVER_FUNCTION(device_count, cuDeviceGetCount, int*);
  TL_DRIVER_FUNCTION(device, cuDeviceGet, int*, int ordinal);
  TL_DRIVER_FUNCTION(device_name, cuDeviceGetName, char*, int length, int device);
  TL_DRIVER_FUNCTION(device_attribute, cuDeviceGetAttribute, int*, int attribute, int device);
  TL_DRIVER_FUNCTION(retain_primary_context, cuDevicePrimaryCtxRetain, Handle*, int device);
  TL_DRIVER_FUNCTION(push_context, cuCtxPushCurrent_v2, Handle);
  TL_DRIVER_FUNCTION(pop_context, cuCtxPopCurrent_v2, Handle*);
  TL_DRIVER_FUNCTION(allocate, cuMemAllocAsync, void** address, size_t bytes, Handle stream);
  TL_DRIVER_FUNCTION(free, cuMemFreeAsync, void* address, Handle stream);
  TL_DRIVER_FUNCTION(load_module, cuModuleLoadData, Handle*, const void* image);
  TL_DRIVER_FUNCTION(module_function, cuModuleGetFunction, Handle*, Handle module, const char* name);
  TL_DRIVER_FUNCTION(set_function_attribute, cuFuncSetAttribute, Handle, int attribute, int value);
  TL_DRIVER_FUNCTION(launch, cuLaunchKernelEx, const LaunchConfig*, Handle function, void** arguments,
                     void** extra);
  TL_DRIVER_FUNCTION(encode_tensor_map, cuTensorMapEncodeTiled, void* map, int type, uint32_t rank,
                     void* address, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                     const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill);
#undef TL_DRIVER_FUNCTION
};

/// The context that PyTorch and the CUDA runtime use on that device. It is never released.
[[nodiscard]] void* primary_context(int ordinal);

/// Makes a context current, and leaves the thread as it found it.
class CurrentContext {
 public:
  CurrentContext(const Driver& driver, void* context) : driver_(driver) {
    if (const int result = driver.push_context(context)) driver.check(result, "enter the device's context");
  }
  CurrentContext(const CurrentContext&) = delete;
  CurrentContext& operator=(const CurrentContext&) = delete;
  ~CurrentContext() {
    void* context = nullptr;
    driver_.pop_context(&context);
  }

 private:
  const Driver& driver_;
};

struct Gpu {
  std::string name;
  int sm = 0;  ///< Compute capability: 80 for sm_80.
};

/// The GPUs that this process may use, in the driver's order.
[[nodiscard]] std::vector<Gpu> list_gpus();
/// The newest CUDA that the driver supports: 12080 for 12.8.
[[nodiscard]] int driver_version();

}  // namespace tl::runtime::cuda
