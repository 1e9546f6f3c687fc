#include "runtime/call.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/overlap.h"
#include "support/tensor_map.h"
#include "support/text.h"

namespace tl::runtime {
namespace {

using Kind = plan::Type::Kind;

constexpr int kForTma = 16;  ///< The alignment that it needs.

std::string tuple_text(std::span<const int64_t> values) {
  return concat("(", join(values, ", "), values.size() == 1 ? ",)" : ")");
}

bool is_empty(const TensorView& tensor) { return std::ranges::count(tensor.shape, 0) > 0; }

/// How far a tensor starts past a multiple of `alignment`, which is a power of two.
int excess(const TensorView& tensor, int alignment) {
  const auto past = static_cast<int>(reinterpret_cast<uintptr_t>(tensor.data) & (alignment - 1));
  return past == 0 || is_empty(tensor) ? 0 : past;
}

int64_t row_major_stride(std::span<const int64_t> shape, size_t axis) {
  int64_t stride = 1;
  for (const int64_t extent : shape.subspan(axis + 1)) stride *= extent;
  return stride;
}

/// Plain bytes stand for bools, and for the types that PyTorch has no dtype of their own for.
bool can_hold(plan::Type given, plan::Type wanted) {
  const bool is_bytes = given.bits == 8 && (given.kind == Kind::Int || given.kind == Kind::UInt);
  const bool takes_bytes =
      wanted.kind == Kind::Bool || (wanted.kind == Kind::Named && !wanted.name.starts_with("float8"));
  return given == wanted || (is_bytes && takes_bytes);
}

bool fits(int64_t value, plan::Type type) {
  if (type.bits == 64) return true;
  if (type.kind == Kind::Int) return value >> (type.bits - 1) == value >> 63;
  return value >> type.bits == 0;
}

/// `value` as a 16-bit float with `digits` bits after the point, rounded to nearest and ties to even.
uint64_t narrow_float_bits(double value, int digits) {
  const int bias = (1 << (14 - digits)) - 1;
  const int64_t infinity = int64_t{2 * bias + 1} << digits;
  const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
  if (!std::isfinite(value)) return sign | infinity | (std::isnan(value) ? 1 << (digits - 1) : 0);
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const int64_t steps = std::llrint(std::ldexp(std::abs(value), digits - exponent));
  return sign | std::min(infinity, (int64_t{exponent + bias - 1} << digits) + steps);
}

uint64_t as_word(plan::Value value, plan::Type type) {
  static_assert(std::endian::native == std::endian::little);
  if (!type.is_float()) return value.integer;
  if (type.bits == 64) return std::bit_cast<uint64_t>(value.real);
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value.real));
  return narrow_float_bits(value.real, type.kind == Kind::BFloat ? 7 : 10);
}

}  // namespace

int64_t TensorView::stride(size_t axis) const {
  if (strides.empty()) return row_major_stride(shape, axis);
  // A division would be a good part of a call's time.
  if (std::has_single_bit<uint64_t>(stride_unit))
    return strides[axis] >> std::countr_zero<uint64_t>(stride_unit);
  return strides[axis] / stride_unit;
}

std::string to_string(Device device) {
  if (device.kind == Device::Kind::Cpu) return "the CPU";
  if (device.kind == Device::Kind::Cuda) return concat("cuda:", device.number);
  if (device.kind == Device::Kind::Npu) return concat("npu:", device.number);
  return concat("a device of DLPack type ", static_cast<int>(device.kind));
}

int64_t extent_in_bytes(const TensorView& tensor) {
  if (is_empty(tensor)) return 0;
  int64_t last = 0;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    last += (tensor.shape[axis] - 1) * std::max<int64_t>(0, tensor.stride(axis));
  }
  return (last + 1) * tensor.type.bytes();
}

Call::Call(const plan::Plan& plan, std::optional<Device::Kind> device_kind, size_t argument_count)
    : plan_(plan),
      device_kind_(device_kind),
      tensors_(plan.tensors.size()),
      symbols_(plan.symbols.size()),
      sources_(plan.symbols.size(), kUnknown) {
  const size_t expected = plan.inputs.size();
  if (argument_count == expected) return;
  const std::string names = join(plan.inputs, ", ", [&](plan::Slot slot) {
    return slot.is_tensor ? plan.tensors[slot.index].name : plan.symbols[slot.index].name;
  });
  const std::string results = join(plan.outputs, ", ", [&](int index) { return plan.tensors[index].name; });
  throw ArgumentError(concat(
      "`", plan.name, "` takes ", expected, expected == 1 ? " argument (" : " arguments (", names,
      "), but got ", argument_count, results.empty() ? "" : concat("; it allocates and returns ", results)));
}

void Call::refuse(const std::string& parameter, const std::string& requirement) const {
  throw ArgumentError(concat("argument `", parameter, "` of `", plan_.name, "` must ", requirement));
}

void Call::use_device(const std::string& parameter, Device device) {
  if (!device_kind_) return;
  if (device.kind != device_kind_ && device_kind_ == Device::Kind::Npu)
    refuse(parameter, concat("be on an NPU, but it is on ", device,
                             "; move it there, or set TILELANG_SIMULATE=1 to run in the pipe simulator"));
  if (device.kind != device_kind_) {
    refuse(parameter,
           device_kind_ == Device::Kind::Cpu
               ? concat("be on the CPU, but it is on ", device, "; the kernel was compiled for target=\"c\"")
               : concat("be on a CUDA device, but it is on ", device,
                        "; move it there, or compile with target=\"c\" to run on the CPU"));
  }
  if (!device_) {
    device_ = device;
    first_on_device_ = &parameter;
  } else if (device != *device_) {
    refuse(parameter, concat("be on ", *device_, ", as `", *first_on_device_, "` is, but it is on ", device));
  }
}

void Call::give_tensor(int index, const TensorView& tensor) {
  const plan::Tensor& wanted = plan_.tensors[index];
  if (!can_hold(tensor.type, wanted.type)) {
    refuse(wanted.name, concat("have dtype ", wanted.type, ", but it has ", tensor.type));
  }
  if (tensor.shape.size() != wanted.shape.size()) {
    refuse(wanted.name,
           concat("have ", wanted.shape.size(), wanted.shape.size() == 1 ? " dimension" : " dimensions",
                  ", but it has shape ", tuple_text(tensor.shape)));
  }
  use_device(wanted.name, tensor.device);
  if (wanted.written && tensor.read_only) {
    refuse(wanted.name, "be writable, since the kernel stores to it, but it is read-only");
  }
  if (!tensor.data && !is_empty(tensor))
    refuse(wanted.name, "have memory of its own, but it has only a shape");
  for (size_t axis = 0; tensor.stride_unit > 1 && axis < tensor.strides.size(); ++axis) {
    if (tensor.shape[axis] > 1 && tensor.strides[axis] % tensor.stride_unit != 0) {
      refuse(wanted.name,
             concat("have strides of whole elements, but in bytes they are ", tuple_text(tensor.strides)));
    }
  }
  tensors_[index] = tensor;
  if (excess(tensor, wanted.alignment) == 0) return;
  if (excess(tensor, wanted.least_alignment) != 0) refuse_address(index, wanted.least_alignment);
  misaligned_ = index;
}

void Call::refuse_address(int index, int alignment) const {
  const plan::Tensor& wanted = plan_.tensors[index];
  const bool has_reason = alignment == wanted.least_alignment && !wanted.why_aligned.empty();
  refuse(wanted.name, concat("start at a multiple of ", alignment, " bytes",
                             has_reason ? ", since " + wanted.why_aligned : "", ", but it starts ",
                             excess(*tensors_[index], alignment), " past one; pass a copy"));
}

std::vector<int> Call::alignments() const {
  constexpr int kWidestVector = 16;
  std::vector<int> alignments(tensors_.size());
  for (size_t index = 0; index < tensors_.size(); ++index) {
    const plan::Tensor& wanted = plan_.tensors[index];
    if (!tensors_[index] || !wanted.used) continue;
    const int past = excess(*tensors_[index], std::max(kWidestVector, wanted.alignment));
    alignments[index] = past & -past;
  }
  for (const int index : kept_from_tma_) {
    if (alignments[index] % kForTma == 0) alignments[index] = kForTma / 2;
  }
  return alignments;
}

void Call::give_nothing(int index) const {
  if (plan_.tensors[index].used) refuse(plan_.tensors[index].name, "be a tensor, but it is None");
}

void Call::give_scalar(int index, plan::Value value) {
  const plan::Symbol& symbol = plan_.symbols[index];
  if (!symbol.type.is_float() && !fits(value.integer, symbol.type)) {
    refuse(symbol.name, concat("fit in ", symbol.type, ", but it is ", value.integer));
  }
  if (symbol.type == plan::Type{Kind::Float, 32}) value.real = static_cast<float>(value.real);
  symbols_[index] = value;
  sources_[index] = kScalar;
}

void Call::resolve() {
  solve_symbols();
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    if (tensors_[index]) check_layout(index);
  }
  if (device_kind_) check_overlaps();
  for (const plan::Check& check : plan_.checks) {
    if (!evaluate(check.condition)) throw ArgumentError(check.message + explain({check.condition}));
  }
}

void Call::solve_symbols() {
  // The stride of an axis with one element is arbitrary, so it is the last resort.
  for (const bool trust_every_stride : {false, true}) {
    for (bool progress = true; progress;) {
      progress = false;
      for (const plan::Solution& solution : plan_.solutions)
        progress |= try_solution(solution, trust_every_stride);
    }
  }
  for (const plan::Solution& solution : plan_.solutions) {
    const plan::Symbol& symbol = plan_.symbols[solution.symbol];
    if (sources_[solution.symbol] != kUnknown || !symbol.needed || tensors_[solution.tensor]) continue;
    refuse(plan_.tensors[solution.tensor].name,
           concat("be a tensor, since it gives the value of `", symbol.name, "`, but it is None"));
  }
}

bool Call::try_solution(const plan::Solution& solution, bool trust_every_stride) {
  const auto is_unknown = [&](int symbol) { return sources_[symbol] == kUnknown; };
  const std::optional<TensorView>& tensor = tensors_[solution.tensor];
  if (!is_unknown(solution.symbol) || !tensor || std::ranges::any_of(solution.needs, is_unknown))
    return false;
  const int64_t extent = tensor->shape[solution.axis];
  if (solution.from_stride && !trust_every_stride && (extent == 1 || is_empty(*tensor))) return false;
  const int64_t factor = evaluate(solution.factor);
  if (factor == 0) return false;

  const int64_t seen = (solution.from_stride ? tensor->stride(solution.axis) : extent) * solution.scale;
  const int64_t value = (seen - evaluate(solution.rest)) / factor;
  const plan::Symbol& symbol = plan_.symbols[solution.symbol];
  const std::string& parameter = plan_.tensors[solution.tensor].name;
  if (!fits(value, symbol.type)) {
    refuse(parameter,
           concat("give `", symbol.name, "` a value that fits in ", symbol.type, ", but it gives ", value));
  }
  if (value < 0 && !solution.from_stride) {
    refuse(parameter, concat("be large enough that `", symbol.name, "` is not negative, but it has shape ",
                             tuple_text(tensor->shape), explain({solution.rest})));
  }
  symbols_[solution.symbol].integer = value;
  sources_[solution.symbol] = solution.tensor;
  return true;
}

void Call::check_layout(int index) const {
  const plan::Tensor& wanted = plan_.tensors[index];
  const TensorView& tensor = *tensors_[index];
  const size_t rank = tensor.shape.size();
  const auto is_known = [&](const plan::Formula& formula) {
    std::vector<int> numbers;
    formula.collect_symbols(numbers);
    return std::ranges::none_of(numbers, [&](int symbol) { return sources_[symbol] == kUnknown; });
  };
  // Only a tensor that no kernel uses can have a size that nothing determines.
  const auto differs = [&](const plan::Formula& formula, int64_t seen) {
    return (wanted.used || is_known(formula)) && evaluate(formula) != seen;
  };

  for (size_t axis = 0; axis < rank; ++axis) {
    if (!differs(wanted.shape[axis], tensor.shape[axis])) continue;
    refuse(wanted.name, concat("have shape ", tuple_text(evaluate(wanted.shape)), ", but it has ",
                               tuple_text(tensor.shape), explain(wanted.shape),
                               wanted.type.bits == 4 ? "; each byte holds two elements" : ""));
  }
  for (size_t axis = 0; axis < rank && !is_empty(tensor); ++axis) {
    const int64_t stride = tensor.stride(axis);
    const bool wrong = wanted.strides.empty() ? stride != row_major_stride(tensor.shape, axis)
                                              : differs(wanted.strides[axis], stride);
    if (!wrong || tensor.shape[axis] == 1) continue;
    std::vector<int64_t> strides(rank);
    for (size_t each = 0; each < rank; ++each) strides[each] = tensor.stride(each);
    refuse(wanted.name, wanted.strides.empty()
                            ? concat("be contiguous, but it has shape ", tuple_text(tensor.shape),
                                     " and strides ", tuple_text(strides), "; pass a contiguous copy")
                            : concat("have strides ", tuple_text(strides_of(index)), ", but it has ",
                                     tuple_text(strides), explain(wanted.strides)));
  }
}

bool Call::is_copied_by_tma(int index) const {
  return std::ranges::any_of(plan_.launches, [&](const plan::Launch& launch) {
    return std::ranges::count(launch.maps, index, &plan::TensorMap::tensor) > 0;
  });
}

void Call::check_overlaps() {
  for (int index = 0; index < std::ssize(tensors_); ++index) {
    const plan::Tensor& wanted = plan_.tensors[index];
    if (!wanted.written || wanted.strides.empty() || !tensors_[index] || !overlaps_itself(*tensors_[index]))
      continue;
    refuse(wanted.name,
           concat("have memory for each element, since the kernel stores to it, but it has shape ",
                  tuple_text(tensors_[index]->shape), " and strides ", tuple_text(strides_of(index)),
                  "; pass a contiguous tensor"));
  }
  for (const auto& [written, other, may_coincide] : plan_.separations) {
    const std::optional<TensorView>&a = tensors_[written], &b = tensors_[other];
    if (!a || !b || !overlap(*a, *b)) continue;
    // No proxy fence orders a store by TMA after the other tensor's loads, so a version without TMA must run.
    if (may_coincide && coincide(*a, *b)) {
      if (is_copied_by_tma(written)) kept_from_tma_.push_back(misaligned_ = written);
      continue;
    }
    refuse(plan_.tensors[written].name,
           concat(may_coincide ? "either be exactly `" : "not overlap `", plan_.tensors[other].name,
                  may_coincide ? "` or not overlap it" : "`",
                  ", since the kernel stores to it; pass a copy of one, or name both in "
                  "`T.annotate_restrict_buffers` if the kernel is written for that"));
  }
}

std::vector<int64_t> Call::shape_of(int index) const {
  const plan::Tensor& tensor = plan_.tensors[index];
  std::vector<int64_t> shape = evaluate(tensor.shape);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    throw ArgumentError(concat("`", tensor.name, "` of `", plan_.name, "` would have shape ",
                               tuple_text(shape), explain(tensor.shape)));
  }
  return shape;
}

std::vector<int64_t> Call::strides_of(int index) const { return evaluate(plan_.tensors[index].strides); }

ReadyMap Call::ready(const plan::TensorMap& map) const {
  constexpr int64_t kAlignment = 16;
  ReadyMap ready{tensors_[map.tensor]->data};
  const std::vector<int64_t> sizes = evaluate(map.sizes), strides = evaluate(map.strides);
  const bool is_empty = std::ranges::count(sizes, 0) > 0;
  if (is_empty) ready.address = std::bit_cast<void*>(kEmptyMapRow);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    ready.sizes[axis] = !is_empty ? sizes[axis] : axis == 0 ? kEmptyMapRow : 1;
    if (axis > 0) ready.strides[axis - 1] = is_empty ? kEmptyMapRow * map.element_bytes : strides[axis];
    if (!is_empty && (axis == 0 ? strides[0] != map.element_bytes
                                : strides[axis] <= 0 || strides[axis] % kAlignment != 0)) {
      refuse(plan_.tensors[map.tensor].name,
             concat("have contiguous rows that start a multiple of 16 bytes apart, since TMA "
                    "copies it, but its strides in bytes are ",
                    tuple_text(std::vector(strides.rbegin(), strides.rend()))));
    }
  }
  return ready;
}

std::optional<Grid> Call::grid_of(size_t number) const {
  const plan::Launch& launch = plan_.launches[number];
  if (!evaluate(launch.condition)) return std::nullopt;
  const Grid grid{evaluate(launch.grid[0]), evaluate(launch.grid[1]), evaluate(launch.grid[2])};
  if (std::ranges::min(grid) <= 0) return std::nullopt;
  int64_t blocks = 0;
  if (std::ranges::max(grid) > INT32_MAX || __builtin_mul_overflow(grid[0] * grid[1], grid[2], &blocks))
    throw ArgumentError(concat("the grid ", tuple_text(grid), " of `", launch.entry, "` is too large"));
  return grid;
}

std::vector<ReadyLaunch> Call::launches() const {
  if (!is_aligned()) refuse_address(misaligned_, plan_.tensors[misaligned_].alignment);
  std::vector<ReadyLaunch> ready;
  for (size_t number = 0; number < plan_.launches.size(); ++number) {
    const plan::Launch& launch = plan_.launches[number];
    const std::optional<Grid> grid = grid_of(number);
    if (!grid) continue;
    std::vector<uint64_t> words;
    words.reserve(launch.arguments.size());
    for (const plan::Slot slot : launch.arguments) {
      words.push_back(slot.is_tensor ? reinterpret_cast<uintptr_t>(tensors_[slot.index]->data)
                                     : as_word(symbols_[slot.index], plan_.symbols[slot.index].type));
    }
    ReadyLaunch& added = ready.emplace_back(ReadyLaunch{number, *grid, std::move(words)});
    for (const plan::TensorMap& map : launch.maps) added.maps.push_back(this->ready(map));
    if (launch.persisting >= 0 && tensors_[launch.persisting])
      added.persisting = memory_of(*tensors_[launch.persisting]);
  }
  return ready;
}

int64_t Call::evaluate(const plan::Formula& formula) const {
  try {
    return formula.integer(symbols_);
  } catch (const std::domain_error& problem) {
    throw ArgumentError(concat("a size of `", plan_.name, "` has a ", problem.what(), explain({formula})));
  }
}

std::vector<int64_t> Call::evaluate(const std::vector<plan::Formula>& formulas) const {
  std::vector<int64_t> values;
  values.reserve(formulas.size());
  for (const plan::Formula& formula : formulas) values.push_back(evaluate(formula));
  return values;
}

/// " (n = 4, from `A`; k = 2)" for the symbols in the formulas.
std::string Call::explain(const std::vector<plan::Formula>& formulas) const {
  std::vector<int> numbers;
  for (const plan::Formula& formula : formulas) formula.collect_symbols(numbers);
  if (numbers.empty()) return {};
  const auto describe = [&](int n) {
    const plan::Symbol& symbol = plan_.symbols[n];
    return concat(symbol.name, " = ",
                  symbol.type.is_float() ? float_text(symbols_[n].real) : concat(symbols_[n].integer),
                  sources_[n] < 0 ? "" : concat(", from `", plan_.tensors[sources_[n]].name, "`"));
  };
  return concat(" (", join(numbers, "; ", describe), ")");
}

}  // namespace tl::runtime
