#include "exported/tensors.h"

#include <algorithm>

namespace tl::exported {
namespace {

using Kind = plan::Type::Kind;
using runtime::Device;

struct Code {
  uint8_t number;
  Kind kind;
  std::string_view name;
};
constexpr Code kCodes[] = {{TW_INT, Kind::Int},
                           {TW_UINT, Kind::UInt},
                           {TW_FLOAT, Kind::Float},
                           {TW_BFLOAT, Kind::BFloat},
                           {TW_BOOL, Kind::Bool},
                           {7, Kind::Named, "float8_e3m4"},
                           {9, Kind::Named, "float8_e4m3b11fnuz"},
                           {TW_FLOAT8_E4M3FN, Kind::Named, "float8_e4m3fn"},
                           {11, Kind::Named, "float8_e4m3fnuz"},
                           {TW_FLOAT8_E5M2, Kind::Named, "float8_e5m2"},
                           {13, Kind::Named, "float8_e5m2fnuz"},
                           {14, Kind::Named, "float8_e8m0fnu"},
                           {17, Kind::Named, "float4_e2m1fn"}};
constexpr uint8_t kOpaque = 3;
constexpr int32_t kPinnedHost = 3;
constexpr int32_t kManaged = 13;

plan::Type type_of(const tw_tensor& tensor) {
  const Code* code = std::ranges::find(kCodes, tensor.kind, &Code::number);
  const bool is_known =
      code != std::end(kCodes) &&
      (code->kind == Kind::Named ? tensor.bits * tensor.lanes == 8 : tensor.lanes == 1 && tensor.bits >= 8);
  return is_known ? plan::Type{code->kind, tensor.bits, code->name} : plan::Type{Kind::Other, tensor.bits};
}

Device device_of(const tw_tensor& tensor) {
  if (tensor.device == TW_CPU || tensor.device == kPinnedHost) return {};
  return {tensor.device == kManaged ? Device::Kind::Cuda : static_cast<Device::Kind>(tensor.device),
          tensor.device_number};
}

}  // namespace

runtime::TensorView view_of(const tw_tensor& tensor) {
  const auto rank = static_cast<size_t>(tensor.rank);
  return {.data = static_cast<char*>(tensor.data) + tensor.byte_offset,
          .device = device_of(tensor),
          .type = type_of(tensor),
          .shape = {tensor.shape, rank},
          .strides = {tensor.strides, tensor.strides ? rank : 0}};
}

tw_tensor tensor_of(const runtime::TensorView& view) {
  const plan::Type type = view.type;
  const Code* code = std::ranges::find_if(
      kCodes, [&](const Code& each) { return each.kind == type.kind && each.name == type.name; });
  const bool is_known = code != std::end(kCodes);
  const int bits = is_known ? type.bits : type.bytes() * 8;
  return {.data = view.data,
          .device = static_cast<int32_t>(view.device.kind),
          .device_number = view.device.number,
          .rank = static_cast<int32_t>(view.shape.size()),
          .kind = is_known                   ? code->number
                  : type.kind == Kind::Named ? uint8_t{TW_UINT}
                                             : kOpaque,
          .bits = static_cast<uint8_t>(bits),
          .lanes = static_cast<uint16_t>(bits == 4 ? 2 : 1),
          .shape = view.shape.data(),
          .strides = view.strides.empty() ? nullptr : view.strides.data()};
}

}  // namespace tl::exported
