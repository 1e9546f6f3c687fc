#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "runtime/library.h"

namespace tl::runtime::cuda {

/// The part of the CUDA driver API that launching needs, declared here so that building needs no toolkit.
/// Handles are opaque pointers, a device is an `int`, and every function returns a `CUresult`.
/// A test checks all of it against `cuda.h`, each constant by the name in its comment.
struct Driver {
  using Handle = void*;

  static constexpr int kNoBinaryForGpu = 209;       // CUDA_ERROR_NO_BINARY_FOR_GPU
  static constexpr int kCapabilityMajor = 75;       // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
  static constexpr int kCapabilityMinor = 76;       // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
  static constexpr int kMostPersistingBytes = 108;  // CU_DEVICE_ATTRIBUTE_MAX_PERSISTING_L2_CACHE_SIZE
  static constexpr int kLargestWindow = 109;        // CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE
  static constexpr int kPersistingBytes = 6;        // CU_LIMIT_PERSISTING_L2_CACHE_SIZE
  static constexpr int kStreaming = 1;              // CU_ACCESS_PROPERTY_STREAMING
  static constexpr int kPersisting = 2;             // CU_ACCESS_PROPERTY_PERSISTING
  static constexpr int kAccessPolicyWindow = 1;     // CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW
  static constexpr int kAllowLargeClusters = 14;    // CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
  static constexpr int kMaxDynamicSharedBytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
  static constexpr int kCooperative = 2;            // CU_LAUNCH_ATTRIBUTE_COOPERATIVE
  static constexpr int kMayStartEarly = 6;          // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
  static constexpr int kNotInterleaved = 0;         // CU_TENSOR_MAP_INTERLEAVE_NONE
  static constexpr int kPromoteTo128Bytes = 2;      // CU_TENSOR_MAP_L2_PROMOTION_L2_128B
  static constexpr int kFillWithZeros = 0;          // CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE
  static constexpr int kNotCapturing = 0;           // CU_STREAM_CAPTURE_STATUS_NONE
  static constexpr int kUntimedEvent = 2;           // CU_EVENT_DISABLE_TIMING
  static constexpr uintptr_t kLegacyStream = 1;     // CU_STREAM_LEGACY

  /// `CUtensorMap`. CUDA 13 declares it with this alignment, and CUDA 12 with half of it.
  struct alignas(128) TensorMap {
    std::array<uint64_t, 16> opaque;
  };
  /// `CUaccessPolicyWindow`.
  struct Window {
    void* address;
    size_t bytes;
    float hit_ratio;
    int on_hit;
    int on_miss;
  };
  /// `CUlaunchAttribute`, for those whose value is an `int` or a window.
  struct LaunchAttribute {
    int id;
    union {
      int value[16];
      Window window;
    };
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
  TL_DRIVER_FUNCTION(read_version, cuDriverGetVersion, int*);
  /// The newest CUDA that it supports: 12080 for 12.8. One that lacks some of the functions is refused here.
  int version = checked_version();
  TL_DRIVER_FUNCTION(init, cuInit, unsigned flags);
  TL_DRIVER_FUNCTION(error_name, cuGetErrorName, int result, const char**);
  TL_DRIVER_FUNCTION(error_string, cuGetErrorString, int result, const char**);
  TL_DRIVER_FUNCTION(device_count, cuDeviceGetCount, int*);
  TL_DRIVER_FUNCTION(device, cuDeviceGet, int*, int ordinal);
  TL_DRIVER_FUNCTION(device_name, cuDeviceGetName, char*, int length, int device);
  TL_DRIVER_FUNCTION(device_attribute, cuDeviceGetAttribute, int*, int attribute, int device);
  TL_DRIVER_FUNCTION(retain_primary_context, cuDevicePrimaryCtxRetain, Handle*, int device);
  TL_DRIVER_FUNCTION(push_context, cuCtxPushCurrent_v2, Handle);
  TL_DRIVER_FUNCTION(pop_context, cuCtxPopCurrent_v2, Handle*);
  TL_DRIVER_FUNCTION(limit, cuCtxGetLimit, size_t* value, int limit);
  TL_DRIVER_FUNCTION(set_limit, cuCtxSetLimit, int limit, size_t value);
  TL_DRIVER_FUNCTION(allocate, cuMemAllocAsync, void** address, size_t bytes, Handle stream);
  TL_DRIVER_FUNCTION(free, cuMemFreeAsync, void* address, Handle stream);
  TL_DRIVER_FUNCTION(capture_status, cuStreamIsCapturing, Handle stream, int* status);
  TL_DRIVER_FUNCTION(synchronize, cuStreamSynchronize, Handle stream);
  TL_DRIVER_FUNCTION(create_event, cuEventCreate, Handle*, unsigned flags);
  TL_DRIVER_FUNCTION(record_event, cuEventRecord, Handle event, Handle stream);
  TL_DRIVER_FUNCTION(wait_for_event, cuStreamWaitEvent, Handle stream, Handle event, unsigned flags);
  TL_DRIVER_FUNCTION(destroy_event, cuEventDestroy_v2, Handle event);
  TL_DRIVER_FUNCTION(load_module, cuModuleLoadData, Handle*, const void* image);
  TL_DRIVER_FUNCTION(unload_module, cuModuleUnload, Handle module);
  TL_DRIVER_FUNCTION(wait_for_context, cuCtxSynchronize, void);
  TL_DRIVER_FUNCTION(module_function, cuModuleGetFunction, Handle*, Handle module, const char* name);
  TL_DRIVER_FUNCTION(set_function_attribute, cuFuncSetAttribute, Handle, int attribute, int value);
  TL_DRIVER_FUNCTION(launch, cuLaunchKernelEx, const LaunchConfig*, Handle function, void** arguments,
                     void** extra);
  TL_DRIVER_FUNCTION(encode_tensor_map, cuTensorMapEncodeTiled, TensorMap* map, int type, uint32_t rank,
                     void* address, const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                     const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill);
  TL_DRIVER_FUNCTION(encode_im2col_map, cuTensorMapEncodeIm2col, TensorMap* map, int type, uint32_t rank,
                     void* address, const uint64_t* sizes, const uint64_t* strides, const int* lower_corner,
                     const int* upper_corner, uint32_t channels, uint32_t pixels, const uint32_t* steps,
                     int interleave, int swizzle, int l2_promotion, int fill);
#undef TL_DRIVER_FUNCTION

 private:
  [[nodiscard]] int checked_version() const;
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
/// The compute capability of one of them.
[[nodiscard]] int capability_of(int ordinal);
/// "12.8" for 12080.
[[nodiscard]] std::string version_text(int version);

}  // namespace tl::runtime::cuda
