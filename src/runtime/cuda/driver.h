#pragma once
#include <string>
#include <vector>

#include "runtime/library.h"

namespace tl::runtime::cuda {

/// The part of the CUDA driver API that launching needs, declared here so that building needs no toolkit.
/// Handles are opaque pointers, a device is an `int`, and every function returns a `CUresult`.
struct Driver {
  using Handle = void*;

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
  TL_DRIVER_FUNCTION(load_module, cuModuleLoadData, Handle*, const void* image);
  TL_DRIVER_FUNCTION(module_function, cuModuleGetFunction, Handle*, Handle module, const char* name);
  TL_DRIVER_FUNCTION(set_function_attribute, cuFuncSetAttribute, Handle, int attribute, int value);
  TL_DRIVER_FUNCTION(launch, cuLaunchKernel, Handle function, unsigned grid_x, unsigned grid_y,
                     unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                     unsigned shared_bytes, Handle stream, void** arguments, void** extra);
  TL_DRIVER_FUNCTION(launch_cooperative, cuLaunchCooperativeKernel, Handle function, unsigned grid_x,
                     unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z,
                     unsigned shared_bytes, Handle stream, void** arguments);
  TL_DRIVER_FUNCTION(encode_tensor_map, cuTensorMapEncodeTiled, void* map, int type, uint32_t rank,
                     void* address, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                     const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill);
#undef TL_DRIVER_FUNCTION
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
