// Compares our declarations of the driver's interface with NVIDIA's. test_driver.py adds a line for each
// constant and function.
#pragma once
#include <cuda.h>

#include <cassert>
#include <cstddef>
#include <string_view>
#include <type_traits>

#include "runtime/cuda/driver.h"
#include "support/tensor_map.h"

using namespace tl;
using runtime::cuda::Driver;

/// Whether both are passed alike, and point to things of one size. Our `void*` stands for any handle.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  if constexpr (std::is_void_v<Ours>) {
    return true;
  } else if constexpr (std::is_pointer_v<Ours> && std::is_pointer_v<Theirs>) {
    return is_alike<std::remove_pointer_t<Ours>, std::remove_pointer_t<Theirs>>();
  } else {
    const bool is_address = std::is_same_v<Ours, void*> && std::is_same_v<Theirs, CUdeviceptr>;
    return sizeof(Ours) == sizeof(Theirs) && alignof(Ours) >= alignof(Theirs) &&
           (is_address || std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>);
  }
}

template <class... Ours, class... Theirs>
constexpr bool take_the_same(int (*)(Ours...), CUresult (*)(Theirs...)) {
  return sizeof(CUresult) == sizeof(int) && (is_alike<Ours, Theirs>() && ...);
}

#define SPELLING(name) #name
// The header renames a function by a macro when its interface changes, so the symbol is checked too.
#define FUNCTION(ours, theirs, symbol)                                  \
  static_assert(take_the_same(decltype(ours)(), decltype (&theirs)())); \
  static_assert(std::string_view(SPELLING(theirs)) == (symbol));
// A stream's constant is a cast to a pointer, which is no constant expression.
#define CONSTANT(ours, theirs) assert((uintptr_t)(theirs) == (ours));

#define MEMBER(Ours, ours, Theirs, theirs)                                  \
  static_assert(offsetof(Driver::Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(Driver::Ours{}.ours) == sizeof(Theirs{}.theirs))

static_assert(is_alike<Driver::TensorMap, CUtensorMap>());
static_assert(is_alike<Driver::LaunchAttribute, CUlaunchAttribute>());
MEMBER(LaunchAttribute, id, CUlaunchAttribute, id);
MEMBER(LaunchAttribute, value, CUlaunchAttribute, value);
MEMBER(LaunchAttribute, value[0], CUlaunchAttribute, value.cooperative);
MEMBER(LaunchAttribute, value[0], CUlaunchAttribute, value.programmaticStreamSerializationAllowed);
MEMBER(LaunchAttribute, window.address, CUlaunchAttribute, value.accessPolicyWindow.base_ptr);
MEMBER(LaunchAttribute, window.bytes, CUlaunchAttribute, value.accessPolicyWindow.num_bytes);
MEMBER(LaunchAttribute, window.hit_ratio, CUlaunchAttribute, value.accessPolicyWindow.hitRatio);
MEMBER(LaunchAttribute, window.on_hit, CUlaunchAttribute, value.accessPolicyWindow.hitProp);
MEMBER(LaunchAttribute, window.on_miss, CUlaunchAttribute, value.accessPolicyWindow.missProp);
static_assert(is_alike<Driver::LaunchConfig, CUlaunchConfig>());
MEMBER(LaunchConfig, grid[0], CUlaunchConfig, gridDimX);
MEMBER(LaunchConfig, grid[1], CUlaunchConfig, gridDimY);
MEMBER(LaunchConfig, grid[2], CUlaunchConfig, gridDimZ);
MEMBER(LaunchConfig, block[0], CUlaunchConfig, blockDimX);
MEMBER(LaunchConfig, block[1], CUlaunchConfig, blockDimY);
MEMBER(LaunchConfig, block[2], CUlaunchConfig, blockDimZ);
MEMBER(LaunchConfig, shared_bytes, CUlaunchConfig, sharedMemBytes);
MEMBER(LaunchConfig, stream, CUlaunchConfig, hStream);
MEMBER(LaunchConfig, attributes, CUlaunchConfig, attrs);
MEMBER(LaunchConfig, attribute_count, CUlaunchConfig, numAttrs);

static_assert(map_type_of_size(1) == CU_TENSOR_MAP_DATA_TYPE_UINT8);
static_assert(map_type_of_size(2) == CU_TENSOR_MAP_DATA_TYPE_UINT16);
static_assert(map_type_of_size(4) == CU_TENSOR_MAP_DATA_TYPE_UINT32);
static_assert(map_type_of_size(8) == CU_TENSOR_MAP_DATA_TYPE_UINT64);
static_assert(map_swizzle_of_span(0) == CU_TENSOR_MAP_SWIZZLE_NONE);
static_assert(map_swizzle_of_span(32) == CU_TENSOR_MAP_SWIZZLE_32B);
static_assert(map_swizzle_of_span(64) == CU_TENSOR_MAP_SWIZZLE_64B);
static_assert(map_swizzle_of_span(128) == CU_TENSOR_MAP_SWIZZLE_128B);
