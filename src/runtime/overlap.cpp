#include "runtime/overlap.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>
#include <numeric>

namespace tl::runtime {
namespace {

/// Asks whether whole multiples of some steps, each within its limits, can add up to a total.
class Equation {
 public:
  explicit Equation(int64_t total) : total_(total) {}

  void add(int64_t step, int64_t least, int64_t most) {
    if (step < 0) return add(-step, -most, -least);
    total_ -= step * least;
    if (step != 0 && most > least) counts_[step] += most - least;
  }

  [[nodiscard]] bool may_hold() { return search(counts_.begin(), total_); }

 private:
  using Counts = std::map<int64_t, int64_t, std::greater<>>;

  bool search(Counts::const_iterator term, int64_t total) {
    if (term == counts_.end()) return total == 0;
    const auto [step, most] = *term++;
    int64_t reach = 0;
    int64_t divisor = step;
    for (auto rest = term; rest != counts_.end(); ++rest) {
      reach += rest->first * rest->second;
      divisor = std::gcd(divisor, rest->first);
    }
    if (total < 0 || total % divisor != 0) return false;
    for (int64_t count = std::min(most, total / step); count >= 0 && total - count * step <= reach; --count) {
      if (--tries_left_ < 0 || search(term, total - count * step)) return true;
    }
    return false;
  }

  int64_t total_;
  Counts counts_;  ///< By step, the largest first: how many times each may be taken.
  int tries_left_ = 1 << 20;
};

/// From the lowest address to past the highest. An empty tensor has no such bytes.
std::pair<intptr_t, intptr_t> bounds_of(const TensorView& tensor) {
  const int64_t bytes = tensor.type.bytes();
  auto low = reinterpret_cast<intptr_t>(tensor.data);
  intptr_t high = low + bytes;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    if (tensor.shape[axis] == 0) return {0, 0};
    const int64_t reach = (tensor.shape[axis] - 1) * tensor.stride(axis) * bytes;
    (reach < 0 ? low : high) += reach;
  }
  return {low, high};
}

}  // namespace

std::span<std::byte> memory_of(const TensorView& tensor) {
  const auto [low, high] = bounds_of(tensor);
  return {std::bit_cast<std::byte*>(low), static_cast<size_t>(high - low)};
}

bool overlap(const TensorView& a, const TensorView& b) {
  const auto [a_low, a_high] = bounds_of(a);
  const auto [b_low, b_high] = bounds_of(b);
  if (a_high <= b_low || b_high <= a_low) return false;
  Equation same_byte(reinterpret_cast<intptr_t>(b.data) - reinterpret_cast<intptr_t>(a.data));
  for (const auto& [tensor, sign] : {std::pair(&a, 1), std::pair(&b, -1)}) {
    const int64_t bytes = tensor->type.bytes();
    same_byte.add(sign, 0, bytes - 1);
    for (size_t axis = 0; axis < tensor->shape.size(); ++axis)
      same_byte.add(sign * bytes * tensor->stride(axis), 0, tensor->shape[axis] - 1);
  }
  return same_byte.may_hold();
}

bool overlaps_itself(const TensorView& tensor) {
  const std::span<const int64_t> shape = tensor.shape;
  int64_t reach = 0;
  bool is_nested = true;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 0) return false;
    is_nested &= shape[axis] == 1 || tensor.stride(axis) > reach;
    reach += (shape[axis] - 1) * tensor.stride(axis);
  }
  // Two elements meet if their indices differ by steps that cancel. `first` is where they first differ.
  for (size_t first = 0; !is_nested && first < shape.size(); ++first) {
    if (shape[first] == 1) continue;
    Equation cancels(0);
    for (size_t axis = first; axis < shape.size(); ++axis)
      cancels.add(tensor.stride(axis), axis == first ? 1 : 1 - shape[axis], shape[axis] - 1);
    if (cancels.may_hold()) return true;
  }
  return false;
}

bool coincide(const TensorView& a, const TensorView& b) {
  if (a.data != b.data || a.type.bytes() != b.type.bytes() || !std::ranges::equal(a.shape, b.shape))
    return false;
  for (size_t axis = 0; axis < a.shape.size(); ++axis) {
    if (a.shape[axis] > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

}  // namespace tl::runtime
