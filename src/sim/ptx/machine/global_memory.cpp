#include "sim/ptx/machine/global_memory.h"

#include <stdexcept>

#include "sim/ptx/tensor_map.h"
#include "support/integer.h"

namespace tl::sim::ptx {

Buffer::Buffer(Array described) : array(std::move(described)) {
  if (array.element_bytes < 1 || array.shape.size() != array.byte_strides.size()) {
    throw std::invalid_argument(
        concat("`", array.name, "` needs an element size, and a stride for each axis"));
  }
  if (std::ranges::any_of(array.shape, [](int64_t extent) { return extent <= 0; })) return;
  high_ = array.element_bytes;
  for (size_t axis = 0; axis < array.shape.size(); ++axis) {
    const int64_t reach = (array.shape[axis] - 1) * array.byte_strides[axis];
    (reach < 0 ? low_ : high_) += reach;
    if (reach != 0) axes_.push_back(static_cast<int>(axis));
  }
  std::ranges::sort(axes_, std::greater<>(), [&](int axis) { return std::abs(array.byte_strides[axis]); });

  // Where axes interleave, as in a sliding window, only the two ends are checked.
  int64_t span = array.element_bytes;
  bool nested = true;
  for (auto axis = axes_.rbegin(); axis != axes_.rend(); ++axis) {
    const int64_t stride = std::abs(array.byte_strides[*axis]);
    nested &= stride >= span;
    has_gaps_ |= stride > span;
    span += (array.shape[*axis] - 1) * stride;
  }
  has_gaps_ &= nested;
}

bool Buffer::avoids_gaps(int64_t offset, int64_t bytes) const {
  for (int64_t at = offset; at < offset + bytes;) {
    int64_t rest = at - low_;
    for (const int axis : axes_) {
      const int64_t stride = std::abs(array.byte_strides[axis]);
      if (rest / stride >= array.shape[axis]) return false;
      rest %= stride;
    }
    if (rest >= array.element_bytes) return false;
    at += array.element_bytes - rest;
  }
  return true;
}

std::string Buffer::element(int64_t offset) const {
  std::vector<int64_t> index(array.shape.size());
  int64_t rest = offset - low_;
  for (const int axis : axes_) {
    const int64_t stride = std::abs(array.byte_strides[axis]);
    const int64_t steps = floor_div(rest, stride);
    index[axis] = array.byte_strides[axis] < 0 ? array.shape[axis] - 1 - steps : steps;
    rest -= steps * stride;
  }
  if (axes_.empty() && !index.empty()) {
    index[0] = floor_div(rest, array.element_bytes);
    rest = floor_mod(rest, array.element_bytes);
  }
  const std::string text =
      index.empty() ? concat("`", array.name, "`") : concat("`", array.name, "[", join(index, ", "), "]`");
  return rest == 0 ? text
                   : concat(text, rest < 0 ? " - " : " + ", std::abs(rest),
                            std::abs(rest) == 1 ? " byte" : " bytes");
}

Array dense_array(std::string name, std::byte* data, int64_t element_bytes, std::vector<int64_t> shape) {
  std::vector<int64_t> strides(shape.size(), element_bytes);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return {std::move(name), data, element_bytes, std::move(shape), std::move(strides)};
}

GlobalMemory::GlobalMemory(const Program& program, const Launch& launch,
                           std::vector<ModuleVariable>& variables)
    : launch_(launch) {
  if (launch.arguments.size() != program.parameters.size()) {
    throw std::invalid_argument(concat("`", program.name, "` takes ", program.parameters.size(),
                                       " arguments but got ", launch.arguments.size()));
  }
  if (!program.parameters.empty())
    parameters_.resize(program.parameters.back().offset + program.parameters.back().bytes);

  const auto add_own = [&](const std::string& name, std::vector<std::byte>& bytes, int64_t width,
                           bool writable) {
    Buffer& buffer =
        buffers_.emplace_back(dense_array(name, bytes.data(), width, {std::ssize(bytes) / width}));
    buffer.array.writable = writable;
  };
  add_own("parameters", parameters_, 1, false);
  add_own("grid workspace", grid_workspace_, 4, true);
  for (ModuleVariable& variable : variables)
    add_own(variable.name, variable.bytes, variable.element_bytes, variable.writable);

  std::vector<size_t> buffer_of(launch.arguments.size());
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    if (const auto* array = std::get_if<Array>(&launch.arguments[i])) buffer_of[i] = add(*array);
  }
  add_mapped_memory(launch);
  place_buffers();

  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto* value = std::get_if<std::vector<std::byte>>(&launch.arguments[i]);
    const std::span<const std::byte> bytes =
        value ? *value : std::as_bytes(std::span(&buffers_[buffer_of[i]].address, 1));
    const Segment& parameter = program.parameters[i];
    if (bytes.size() != parameter.bytes) {
      throw std::invalid_argument(concat("argument ", i, " of `", program.name, "` has ", bytes.size(),
                                         " bytes but its parameter `", parameter.name, "` has ",
                                         parameter.bytes));
    }
    std::ranges::copy(bytes, parameters_.begin() + parameter.offset);
  }
}

std::optional<uint64_t> GlobalMemory::from_host(uint64_t host_address, int64_t bytes) const {
  std::optional<uint64_t> address;
  std::pair<int64_t, bool> best{};
  for (const Buffer& buffer : buffers_) {
    const auto offset = static_cast<int64_t>(host_address - std::bit_cast<uintptr_t>(buffer.array.data));
    const std::pair merit(std::min(bytes, buffer.high_ - offset), offset == 0);
    if (offset < buffer.low_ || offset >= buffer.high_ || merit <= best) continue;
    best = merit;
    address = buffer.address + offset;
  }
  return address;
}

const Buffer* GlobalMemory::follow(uint64_t host_address) const {
  const auto start_of = [](const Buffer& buffer) { return std::bit_cast<uintptr_t>(buffer.array.data); };
  const auto holds_it = [&](const Buffer& buffer) {
    const auto offset = static_cast<int64_t>(host_address - start_of(buffer));
    return buffer.low_ <= offset && offset < buffer.high_;
  };
  const std::lock_guard lock(mutex_);
  if (const auto known = std::ranges::find_if(followed_, holds_it); known != followed_.end()) return &*known;
  // An argument keeps its history, so that a race between the two ways to reach it is found.
  const auto argument = std::ranges::find_if(
      buffers_, [&](const Buffer& buffer) { return holds_it(buffer) && !buffer.has_gaps_; });
  const std::optional<Array> array =
      argument != buffers_.end() ? argument->array : launch_.find_array(host_address);
  if (!array) return nullptr;
  Buffer& buffer = followed_.emplace_back(argument != buffers_.end() ? *argument : Buffer(*array));
  buffer.address = start_of(buffer);
  if (argument == buffers_.end() && array->writable) {
    buffer.offset_in_pages = static_cast<int64_t>((buffer.address + buffer.low_) % 32) - buffer.low_;
    const int64_t bytes = buffer.offset_in_pages + buffer.high_;
    buffer.pages = pages_.emplace_back(std::make_unique<Page[]>(ceil_div(bytes, Page::kBytes))).get();
  }
  return &buffer;
}

/// A tensor map that points into no known array is believed, as a driver would believe it.
void GlobalMemory::add_mapped_memory(const Launch& launch) {
  for (const Array& array : launch.mapped_arrays) add(array);
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    const auto* value = std::get_if<std::vector<std::byte>>(&launch.arguments[i]);
    const std::optional<TensorMap> map = value != nullptr ? TensorMap::made_on_host(*value) : std::nullopt;
    if (map && !from_host(map->address, 1)) add(map->tensor(concat("tensor of argument ", i)));
  }
}

/// An array that is passed twice gets one address, since a kernel may compare the pointers.
size_t GlobalMemory::add(const Array& array) {
  for (size_t index = 0; index < buffers_.size(); ++index) {
    const Array& known = buffers_[index].array;
    if (array.data != nullptr && known.data == array.data && known.shape == array.shape &&
        known.byte_strides == array.byte_strides && known.element_bytes == array.element_bytes &&
        known.writable == array.writable) {
      return index;
    }
  }
  buffers_.emplace_back(array);
  return buffers_.size() - 1;
}

/// A pointer keeps its host alignment up to 16 bytes and is otherwise aligned
/// as a device allocation is. So sector counts do not depend on the host's allocator.
void GlobalMemory::place_buffers() {
  const auto host = [](const Buffer* buffer, int64_t offset) {
    return std::bit_cast<intptr_t>(buffer->array.data) + offset;
  };
  std::vector<Buffer*> sorted;
  sorted.reserve(buffers_.size());
  for (Buffer& buffer : buffers_) sorted.push_back(&buffer);
  std::ranges::sort(sorted, {}, [&](const Buffer* buffer) { return host(buffer, buffer->low_); });

  for (auto first = sorted.begin(), last = first; first != sorted.end(); first = last) {
    const intptr_t start = host(*first, (*first)->low_) & ~intptr_t{15};
    intptr_t end = start;
    bool writable = false;
    do {
      end = std::max(end, host(*last, (*last)->high_));
      writable |= (*last)->array.writable;
      ++last;
    } while (last != sorted.end() && host(*last, (*last)->low_) < end);

    if (writable) pages_.push_back(std::make_unique<Page[]>(ceil_div(end - start, Page::kBytes)));
    for (Buffer* buffer : std::span(first, last)) {
      buffer->pages = writable ? pages_.back().get() : nullptr;
      buffer->offset_in_pages = host(buffer, 0) - start;
      buffer->address =
          window::base(window::kParameters + (buffer - buffers_.data())) + buffer->offset_in_pages;
    }
  }
}

}  // namespace tl::sim::ptx
