#pragma once
#include <optional>
#include <stdexcept>

#include "plan/plan.h"

namespace tl::runtime {

/// The arguments of a call do not suit the function. Nothing has been written when this is thrown.
class ArgumentError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Numbered as DLPack numbers them. PyTorch gives an NPU the number for devices that DLPack does not know.
struct Device {
  enum class Kind : int32_t { Cpu = 1, Cuda = 2, Npu = 12 };
  Kind kind = Kind::Cpu;
  int32_t number = 0;

  bool operator==(const Device&) const = default;
};
[[nodiscard]] std::string to_string(Device device);

/// A tensor that someone else owns. The spans must stay valid for the whole call.
struct TensorView {
  void* data = nullptr;
  Device device;
  plan::Type type;
  std::span<const int64_t> shape;
  std::span<const int64_t> strides;  ///< Empty means row-major.
  int64_t stride_unit = 1;  ///< What a step of one element adds to a stride: 1, or its size in bytes.
  bool read_only = false;

  /// In elements.
  [[nodiscard]] int64_t stride(size_t axis) const;
};

using Grid = std::array<int64_t, 3>;

/// A `plan::TensorMap` with the values of one call.
struct ReadyMap {
  static constexpr size_t kMostAxes = 5;
  void* address;
  std::array<uint64_t, kMostAxes> sizes;
  std::array<uint64_t, kMostAxes - 1> strides;  ///< Of all axes but the innermost.
};

/// A launch that is ready to go. Each argument is in the first bytes of its word.
struct ReadyLaunch {
  size_t number;  ///< Its place in the plan.
  Grid grid;
  std::vector<uint64_t> arguments;
  std::vector<ReadyMap> maps;
  /// On the CPU, the numbers of the only blocks to run, which must not wait for each other.
  std::optional<std::vector<int64_t>> chosen_blocks;
  std::span<std::byte> persisting;  ///< The memory of `plan::Launch::persisting`.
};

/// One call of a compiled function. Give it every input, `resolve` it, give it the tensors that the plan
/// says to allocate, and take the launches.
class Call {
 public:
  /// With no `device_kind` the call is only asked about, and its tensors may be anywhere.
  Call(const plan::Plan& plan, std::optional<Device::Kind> device_kind, size_t argument_count);

  /// Checks all that does not depend on other arguments.
  void give_tensor(int index, const TensorView& tensor);
  void give_nothing(int index) const;
  void give_scalar(int index, plan::Value value);
  /// Notes the device of a tensor that stands for a pointer.
  void use_device(const std::string& parameter, Device device);

  /// Works out the symbols, and checks shapes, strides, overlaps and the function's own assertions.
  void resolve();

  /// Whether each tensor is as aligned as the plan's code needs. If not, another version must take the call.
  [[nodiscard]] bool is_aligned() const { return misaligned_ < 0; }
  /// For each tensor of the plan, the bytes that it is aligned to, or 0 if no code could ask for more.
  [[nodiscard]] std::vector<int> alignments() const;

  /// Nothing if no argument was a tensor.
  [[nodiscard]] std::optional<Device> device() const { return device_; }
  [[nodiscard]] std::vector<int64_t> shape_of(int index) const;
  /// Empty for a row-major tensor.
  [[nodiscard]] std::vector<int64_t> strides_of(int index) const;
  [[nodiscard]] const std::optional<TensorView>& tensor(int index) const { return tensors_[index]; }

  /// Of that launch of the plan; nothing if its condition does not hold or the grid is empty.
  [[nodiscard]] std::optional<Grid> grid_of(size_t number) const;
  /// Those that have a grid. Refuses a call that is not aligned.
  [[nodiscard]] std::vector<ReadyLaunch> launches() const;

  /// Throws an `ArgumentError`: "`parameter` of `function` must ...".
  [[noreturn]] void refuse(const std::string& parameter, const std::string& requirement) const;

 private:
  [[noreturn]] void refuse_address(int index, int alignment) const;
  void solve_symbols();
  bool try_solution(const plan::Solution& solution, bool trust_every_stride);
  [[nodiscard]] ReadyMap ready(const plan::TensorMap& map) const;
  void check_layout(int index) const;
  void check_overlaps();
  [[nodiscard]] bool is_copied_by_tma(int index) const;
  [[nodiscard]] int64_t evaluate(const plan::Formula& formula) const;
  [[nodiscard]] std::vector<int64_t> evaluate(const std::vector<plan::Formula>& formulas) const;
  [[nodiscard]] std::string explain(const std::vector<plan::Formula>& formulas) const;

  static constexpr int kUnknown = -2;
  static constexpr int kScalar = -1;

  const plan::Plan& plan_;
  std::optional<Device::Kind> device_kind_;
  std::optional<Device> device_;
  const std::string* first_on_device_ = nullptr;
  int misaligned_ = -1;             ///< A tensor that is less aligned than the plan says.
  std::vector<int> kept_from_tma_;  ///< Tensors that count as less aligned than they are.
  std::vector<std::optional<TensorView>> tensors_;
  std::vector<plan::Value> symbols_;
  std::vector<int> sources_;  ///< For each symbol, the tensor that gave its value, or one of the above.
};

/// The bytes from a tensor's first element to the end of its last.
[[nodiscard]] int64_t extent_in_bytes(const TensorView& tensor);

}  // namespace tl::runtime
