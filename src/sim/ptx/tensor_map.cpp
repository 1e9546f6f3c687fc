#include "sim/ptx/tensor_map.h"

#include <bit>
#include <cstring>
#include <stdexcept>

namespace tl::sim::ptx {
namespace {

template <class... Parts>
void require(bool holds, const Parts&... complaint) {
  if (!holds) throw std::invalid_argument(concat("a tensor map ", complaint...));
}

TensorMap common_fields(const TensorDescription& tensor) {
  const size_t rank = tensor.sizes.size();
  require(rank >= 1 && rank <= TensorMap::kMostAxes, "has 1 to 5 axes, not ", rank);
  require(tensor.byte_strides.size() == rank - 1 && tensor.element_strides.size() == rank, "of ", rank,
          " axes needs ", rank - 1, " strides and ", rank, " element strides");
  const auto code = [](std::string_view what, int value, int last) {
    require(value >= 0 && value <= last, "has no ", what, " with the code ", value);
    return static_cast<uint8_t>(value);
  };
  constexpr int kWidestSwizzle = 3;
  TensorMap map{.address = std::bit_cast<uintptr_t>(tensor.address), .host_mark = TensorMap::kHostMark};
  require(map.address != 0, "needs an address");
  map.last_axis = rank - 1;
  // The driver puts F32Ftz after F64 and Bf16.
  const uint8_t type = code("data type", tensor.data_type, TensorMap::B6Padded);
  map.element = type == 10 ? 8 : type + (type == 8 || type == 9);
  map.interleave = code("interleave", tensor.interleave, 2);
  map.swizzle = std::min<uint8_t>(code("swizzle", tensor.swizzle, 6), kWidestSwizzle);
  map.atomicity = tensor.swizzle - map.swizzle;
  map.fill = code("fill", tensor.fill, 1);
  code("L2 promotion", tensor.l2_promotion, 3);
  for (size_t axis = 0; axis < rank; ++axis) {
    require(tensor.sizes[axis] - 1 < uint64_t{1} << 32, "needs sizes from 1 to 2^32, not ",
            tensor.sizes[axis]);
    map.sizes[axis] = tensor.sizes[axis];
  }
  std::ranges::copy(tensor.byte_strides, map.byte_strides.begin());
  std::ranges::copy(tensor.element_strides, map.element_strides.begin());
  return map;
}

TensorMapBytes checked(const TensorMap& map) {
  const std::string flaw = map.flaw();
  require(flaw.empty(), flaw);
  return std::bit_cast<TensorMapBytes>(map);
}

std::string flaw_of_box(const TensorMap& map) {
  for (int axis = 0; axis < (map.im2col != 0 ? 2 : map.rank()); ++axis) {
    const uint32_t most = map.im2col != 0 && axis == 1 ? 1024 : 256;
    if (map.box[axis] - 1 >= most) return concat("needs box sizes from 1 to ", most, ", not ", map.box[axis]);
  }
  if (map.padded() && map.box[0] != 128)
    return concat("of padded elements needs a box 128 wide, not ", map.box[0]);
  if (map.interleave != 0) return {};
  if (!map.padded() && map.box[0] * map.element_bits() % 128 != 0)
    return concat("needs box rows of a multiple of 16 bytes, not ", map.row_bytes());
  if (map.swizzle != 0 && map.row_bytes() > 16U << map.swizzle)
    return concat("with a swizzle of ", 16 << map.swizzle, " bytes cannot have box rows of ",
                  map.row_bytes());
  return {};
}

}  // namespace

TensorMapBytes encode_tiled(const TensorDescription& tensor, std::span<const uint32_t> box) {
  TensorMap map = common_fields(tensor);
  require(std::ssize(box) == map.rank(), "of ", map.rank(), " axes needs as many box sizes, not ",
          box.size());
  std::ranges::copy(box, map.box.begin());
  return checked(map);
}

TensorMapBytes encode_im2col(const TensorDescription& tensor, std::span<const int> lower_corner,
                             std::span<const int> upper_corner, uint32_t channels, uint32_t pixels) {
  TensorMap map = common_fields(tensor);
  const int spatial = map.rank() - 2;
  require(spatial >= 1, "for im2col has 3 to 5 axes, not ", map.rank());
  require(std::ssize(lower_corner) == spatial && std::ssize(upper_corner) == spatial,
          "for im2col needs corners with ", spatial, " coordinates");
  const int limit = 1 << (16 / spatial - 1);
  for (int axis = 0; axis < spatial; ++axis) {
    for (const int corner : {lower_corner[axis], upper_corner[axis]})
      require(corner >= -limit && corner < limit, "needs corners from ", -limit, " to ", limit - 1, ", not ",
              corner);
    require(lower_corner[axis] < map.size(axis + 1) + upper_corner[axis], "needs a box with some area");
    map.lower_corner[axis] = static_cast<int16_t>(lower_corner[axis]);
    map.upper_corner[axis] = static_cast<int16_t>(upper_corner[axis]);
  }
  map.im2col = 1;
  map.box = {channels, pixels};
  return checked(map);
}

std::optional<TensorMap> TensorMap::made_on_host(std::span<const std::byte> bytes) {
  TensorMap map;
  if (bytes.size() != sizeof map) return std::nullopt;
  std::memcpy(&map, bytes.data(), sizeof map);
  return map.host_mark == kHostMark && map.flaw().empty() ? std::optional(map) : std::nullopt;
}

int TensorMap::element_bits() const {
  constexpr std::array kBits{8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 32, 32, 4, 4, 6};
  return kBits[element];
}

std::string TensorMap::flaw() const {
  if (rank() > kMostAxes || element > B6Padded || interleave > 2 || swizzle > 3 || atomicity > 3 || fill > 1)
    return "has a rank, type, interleave, swizzle or fill that does not exist";
  if ((interleave != 0 || im2col != 0) && rank() < 3) return "needs at least 3 axes to interleave";
  if (interleave == 2 && swizzle != 1) return "that interleaves 32 bytes needs the swizzle of 32 bytes";
  if (element == B6Padded && interleave != 0) return "of 6-bit elements cannot interleave";
  if (padded() && (swizzle == 1 || swizzle == 2 || atomicity == 2 || (atomicity == 3 && element == B4Padded)))
    return "of padded elements cannot have this swizzle";
  if (fill != 0 && (element < F16 || element >= B4))
    return "can fill with NaN only for a floating-point type";
  const int multiple = padded() ? 128 : element == B4 ? 2 : 1;
  if (size(0) % multiple != 0) return concat("of packed elements needs rows of a multiple of ", multiple);

  const uint64_t alignment = interleave == 2 || padded() ? 32 : 16;
  // Host allocators align to 16 bytes only, so more would refuse whole arrays by chance.
  if (address % 16 != 0) return "needs an address that is a multiple of 16";
  for (int axis = 0; axis < rank(); ++axis) {
    if (element_strides[axis] - 1 >= 8)
      return concat("needs element strides from 1 to 8, not ", element_strides[axis]);
    if (axis != 0 && (byte_strides[axis - 1] % alignment != 0 || byte_strides[axis - 1] >> 40 != 0))
      return concat("needs strides that are multiples of ", alignment, " bytes and below 2^40, not ",
                    byte_strides[axis - 1]);
  }
  return flaw_of_box(*this);
}

int64_t TensorMap::reach() const {
  double bytes = static_cast<double>(size(0) * element_bits()) / 8;
  for (int axis = 1; axis < rank(); ++axis)
    bytes += static_cast<double>(size(axis) - 1) * static_cast<double>(byte_strides[axis - 1]);
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

Array TensorMap::tensor(std::string name) const {
  require(reach() >> 39 == 0, "that spans ", reach(), " bytes cannot be simulated");
  const int bytes = std::max(element_bits() / 8, 1);
  Array array{std::move(name), std::bit_cast<std::byte*>(address), bytes};
  for (int axis = rank(); axis-- > 0;) {
    array.shape.push_back(axis == 0 ? size(0) * element_bits() / 8 / bytes : size(axis));
    array.byte_strides.push_back(axis == 0 ? bytes : static_cast<int64_t>(byte_strides[axis - 1]));
  }
  return array;
}

}  // namespace tl::sim::ptx
