#include "ir/dtype.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "ir/tiny_types.h"
#include "support/text.h"

namespace tl::ir {
namespace {

using Kind = DType::Kind;

struct Spelling {
  std::string_view name;
  DType dtype;
};

constexpr Spelling kSpellings[] = {
    {"void", kVoid},
    {"handle", kPointer},
    {"bool", kBool},
    {"int4", {Kind::Int, 4}},
    {"int8", kInt8},
    {"int16", kInt16},
    {"int32", kInt32},
    {"int64", kInt64},
    {"uint4", {Kind::UInt, 4}},
    {"uint8", kUInt8},
    {"uint16", kUInt16},
    {"uint32", kUInt32},
    {"uint64", kUInt64},
    {"float16", kFloat16},
    {"bfloat16", kBFloat16},
    {"float32", kFloat32},
    {"float64", kFloat64},
    {"tfloat32", {Kind::TFloat, 32}},
    {"float8_e4m3", {Kind::Float8E4M3, 8}},
    {"float8_e4m3fn", {Kind::Float8E4M3FN, 8}},
    {"float8_e4m3fnuz", {Kind::Float8E4M3FNUZ, 8}},
    {"float8_e5m2", {Kind::Float8E5M2, 8}},
    {"float8_e5m2fnuz", {Kind::Float8E5M2FNUZ, 8}},
    {"float8_e8m0fnu", {Kind::Float8E8M0FNU, 8}},
    {"float8_e3m4", {Kind::Float8E3M4, 8}},
    {"float8_e4m3b11fnuz", {Kind::Float8E4M3B11FNUZ, 8}},
    {"float6_e2m3fn", {Kind::Float6E2M3FN, 6}},
    {"float6_e3m2fn", {Kind::Float6E3M2FN, 6}},
    {"float4_e2m1_unpacked", {Kind::Float4E2M1Unpacked, 8}},
    {"float4_e2m1fn", {Kind::Float4E2M1FN, 4}},
};

double round_to_format(double value, int mantissa_bits, int min_exponent, int max_exponent) {
  if (!std::isfinite(value) || value == 0) return value;
  const int unit = std::max(std::ilogb(value), min_exponent) - mantissa_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  return std::abs(rounded) >= std::ldexp(2.0, max_exponent) ? std::copysign(INFINITY, value) : rounded;
}

}  // namespace

std::string to_string(DType dtype) {
  for (const auto& [name, scalar] : kSpellings) {
    if (scalar.kind != dtype.kind || scalar.bits != dtype.bits) continue;
    return dtype.lanes == 1 ? std::string(name) : concat(name, 'x', dtype.lanes);
  }
  return "unknown";
}

std::optional<DType> parse_dtype(std::string_view name) {
  uint16_t lanes = 1;
  if (const size_t x = name.rfind('x'); x != std::string_view::npos) {
    const std::string_view count = name.substr(x + 1);
    const auto [end, failure] = std::from_chars(count.data(), count.data() + count.size(), lanes);
    if (failure != std::errc() || end != count.data() + count.size() || lanes == 0) return std::nullopt;
    name = name.substr(0, x);
  }
  for (const auto& spelling : kSpellings) {
    if (spelling.name == name) return DType{spelling.dtype.kind, spelling.dtype.bits, lanes};
  }
  return std::nullopt;
}

bool is_computable(DType dtype) {
  return dtype.lanes == 1 && dtype.kind >= Kind::Bool && dtype.kind != Kind::TFloat;
}

int64_t wrap_to(DType dtype, int64_t value) {
  if (dtype.is_bool()) return value != 0;
  if (dtype.bits >= 64) return value;
  const int unused = 64 - dtype.bits;
  const uint64_t high = static_cast<uint64_t>(value) << unused;
  return dtype.is_signed() ? static_cast<int64_t>(high) >> unused : static_cast<int64_t>(high >> unused);
}

double round_to(DType dtype, double value) {
  if (dtype.is_tiny()) return round_to_tiny(dtype, value);
  if (dtype == kFloat16) return round_to_format(value, 10, -14, 15);
  if (dtype == kBFloat16) return round_to_format(value, 7, -126, 127);
  if (dtype == kFloat32) return round_to_format(value, 23, -126, 127);
  return value;
}

}  // namespace tl::ir
