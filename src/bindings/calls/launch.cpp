#include "launch.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

namespace nb = nanobind;

namespace tl::bindings {
namespace {

namespace ptx = sim::ptx;

ptx::Argument argument(nb::handle value) {
  if (nb::isinstance<nb::bytes>(value)) {
    const auto bytes = nb::borrow<nb::bytes>(value);
    const auto* first = static_cast<const std::byte*>(bytes.data());
    return std::vector(first, first + bytes.size());
  }
  return ptx::Array{field<std::string>(value, "name"),
                    std::bit_cast<std::byte*>(field<uintptr_t>(value, "address")),
                    field<int64_t>(value, "element_bytes"),
                    field<std::vector<int64_t>>(value, "shape"),
                    field<std::vector<int64_t>>(value, "byte_strides"),
                    field<bool>(value, "writable")};
}

ptx::SharedBuffer shared_buffer(nb::handle value) {
  return {field<std::string>(value, "name"),
          field<int64_t>(value, "offset"),
          field<int64_t>(value, "bytes"),
          field<int64_t>(value, "element_bytes"),
          field<std::vector<int64_t>>(value, "shape"),
          field<int>(value, "first_line"),
          field<int>(value, "last_line")};
}

ptx::Dim3 extents(nb::handle value) {
  const auto [x, y, z] = nb::cast<std::array<uint32_t, 3>>(value);
  return {x, y, z};
}

}  // namespace

nb::object decoded(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

ptx::Launch launch_of(nb::handle described) {
  ptx::Launch launch{.grid = extents(described.attr("grid")),
                     .block = extents(described.attr("block")),
                     .shared_bytes = field<int64_t>(described, "shared_bytes"),
                     .multiprocessors = field<int>(described, "multiprocessors"),
                     .registers = field<int>(described, "registers")};
  if (!described.attr("cluster").is_none()) launch.cluster = extents(described.attr("cluster"));
  for (const nb::handle value : described.attr("arguments")) launch.arguments.push_back(argument(value));
  for (const nb::handle value : described.attr("mapped_arrays"))
    launch.mapped_arrays.push_back(std::get<ptx::Array>(argument(value)));
  for (const nb::handle value : described.attr("shared_buffers"))
    launch.shared_buffers.push_back(shared_buffer(value));
  for (const nb::handle lines : described.attr("ignored_races"))
    launch.ignored_races.push_back(
        {field<std::string>(lines, "file"), field<int>(lines, "first"), field<int>(lines, "last")});
  launch.find_array = [described](uint64_t address) -> std::optional<ptx::Array> {
    const nb::gil_scoped_acquire python;
    const nb::object found = described.attr("find_array")(address);
    if (found.is_none()) return std::nullopt;
    return std::get<ptx::Array>(argument(found));
  };
  return launch;
}

}  // namespace tl::bindings
