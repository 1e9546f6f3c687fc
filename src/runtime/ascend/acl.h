#pragma once
#include <cstdint>
#include <string>

namespace tl::runtime::ascend {

/// The part of Huawei's ACL runtime that launching needs. It is loaded when first used, so nothing links to
/// CANN. The declarations follow `acl/acl_rt.h`, and each function gives 0 or the number of an error.
struct Acl {
  struct LaunchAttribute {
    static constexpr int32_t kDynamicUbSize = 2;

    int32_t id = 0;
    uint32_t value[4] = {};  ///< A union of 16 bytes.
  };
  struct LaunchConfig {
    LaunchAttribute* attributes = nullptr;
    size_t count = 0;
  };

  /// The library stays loaded for good, since PyTorch may share it. Throws if it cannot be loaded.
  [[nodiscard]] static const Acl& at(const std::string& path);
  /// Throws unless `result` is 0: "ACL could not `action`: ...".
  void check(int result, const std::string& action) const;

  int (*get_version)(int32_t* major, int32_t* minor, int32_t* patch);
  int (*get_device_count)(uint32_t* count);
  int (*get_device)(int32_t* device);
  int (*set_device)(int32_t device);
  int (*load_binary)(const void* data, size_t bytes, const void* options, void** binary);
  int (*unload_binary)(void* binary);
  int (*get_function)(void* binary, const char* name, void** function);
  int (*launch)(void* function, uint32_t blocks, void* stream, LaunchConfig* config, void* arguments,
                size_t bytes, void* placeholders, size_t placeholder_count);
  const char* (*recent_error)();
};

}  // namespace tl::runtime::ascend
