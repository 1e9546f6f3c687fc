#pragma once
#include <cstdint>

namespace tl {

/// A tensor map cannot be empty. That of an empty tensor has one row of this many elements, which suits every
/// type, and the kernel aims past it.
constexpr int64_t kEmptyMapRow = 128;

/// The driver's `CUtensorMapDataType` for unsigned integers of that size.
constexpr int map_type_of_size(int bytes) { return bytes == 8 ? 4 : bytes / 2; }
constexpr int kMapOfSpreadHalfBytes = 14;  // CU_TENSOR_MAP_DATA_TYPE_16U4_ALIGN16B
/// Only a copy that adds interprets its elements, and needs one of these.
constexpr int kMapOfFloat16 = 6;   // CU_TENSOR_MAP_DATA_TYPE_FLOAT16
constexpr int kMapOfFloat32 = 7;   // CU_TENSOR_MAP_DATA_TYPE_FLOAT32
constexpr int kMapOfBFloat16 = 9;  // CU_TENSOR_MAP_DATA_TYPE_BFLOAT16

/// The driver's `CUtensorMapSwizzle` for a span of 32, 64 or 128 bytes, or for none.
constexpr int map_swizzle_of_span(int bytes) { return bytes == 128 ? 3 : bytes / 32; }

}  // namespace tl
