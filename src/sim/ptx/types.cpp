#include "sim/ptx/types.h"

#include <unordered_map>

namespace tl::sim::ptx {

std::optional<Type> Type::named(std::string_view name) {
  using enum Kind;
  using enum FloatFormat::Specials;
  constexpr FloatFormat kE4m3{4, 3, NanOnly}, kE5m2{5, 2}, kE2m1{2, 1, None};
  static const std::unordered_map<std::string_view, Type> kTypes{
      {"pred", kPredicate},
      {"b8", {Bits, 8}},
      {"b16", {Bits, 16}},
      {"b32", {Bits, 32}},
      {"b64", {Bits, 64}},
      {"b128", {Bits, 128}},
      {"u4", {Unsigned, 4}},
      {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},
      {"u32", kU32},
      {"u64", kU64},
      {"s4", {Signed, 4}},
      {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},
      {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},
      {"f16", {Float, 16, 1, kHalf}},
      {"f16x2", {Float, 16, 2, kHalf}},
      {"bf16", {Float, 16, 1, kBfloat}},
      {"bf16x2", {Float, 16, 2, kBfloat}},
      {"tf32", {Float, 32, 1, kTensorFloat}},
      {"f32", {Float, 32, 1, kSingle}},
      {"f32x2", {Float, 32, 2, kSingle}},
      {"f64", {Float, 64}},
      {"e4m3", {Float, 8, 1, kE4m3}},
      {"e4m3x2", {Float, 8, 2, kE4m3}},
      {"e5m2", {Float, 8, 1, kE5m2}},
      {"e5m2x2", {Float, 8, 2, kE5m2}},
      {"e2m1", {Float, 4, 1, kE2m1}},
      {"e2m1x2", {Float, 4, 2, kE2m1}},
  };
  const auto found = kTypes.find(name);
  return found == kTypes.end() ? std::nullopt : std::optional(found->second);
}

bool Type::is(std::string_view name) const {
  const Type other = named(name).value();
  return kind == other.kind && element_bits == other.element_bits && elements == other.elements &&
         format.mantissa_bits == other.format.mantissa_bits;
}

}  // namespace tl::sim::ptx
