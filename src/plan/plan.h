#pragma once
#include <array>

#include "plan/formula.h"

/// What the compiler tells the runtime: how to turn a call's arguments into kernel launches.
namespace tl::plan {

/// A scalar parameter, or a size that each call works out from its tensors.
struct Symbol {
  std::string name;
  Type type;
  bool needed = false;  ///< Something other than the shape of an unused tensor depends on it.
};

struct Tensor {
  enum class Role : uint8_t { Given, Output, Workspace };

  std::string name;
  Role role = Role::Given;
  Type type;
  std::vector<Formula> shape;
  std::vector<Formula> strides;  ///< In elements. Empty means row-major.
  int alignment = 1;             ///< Of the first element, in bytes: what this version of the code relies on.
  int least_alignment = 1;       ///< What every version does.
  std::string why_aligned;       ///< The statement that needs that, if one does.
  bool exposed = false;          ///< Code that the compiler cannot follow gets its address.
  bool used = false;             ///< If not, the caller may pass nothing for it.
  bool written = false;
  bool was_pointer = false;  ///< The caller may give its address, and vouches for the rest.
  bool host_mapped = false;  ///< For a GPU, it is given in pinned host memory.
};

/// An index into `Plan::tensors` or `Plan::symbols`.
struct Slot {
  bool is_tensor = false;
  int index = 0;
};

/// One way to find a symbol: an extent or stride of a given tensor, times `scale`, equals `factor * symbol +
/// rest`.
struct Solution {
  int symbol = 0;
  int tensor = 0;
  int axis = 0;
  bool from_stride = false;
  int scale = 1;
  Formula factor;
  Formula rest;
  std::vector<int> needs;  ///< The symbols in `factor` and `rest`.
};

/// Two tensors that must share no memory, since a kernel stores to the first while it uses the other.
struct Separation {
  int written = 0;
  int other = 0;
  bool may_coincide = false;  ///< They may still be the very same elements, for a call in place.
};

struct Check {
  Formula condition;
  std::string message;
};

/// The arguments of `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col`, which each call turns into a
/// kernel's parameter.
struct TensorMap {
  int tensor = 0;
  int type = 0;  ///< As the driver numbers them, like the swizzle.
  int swizzle = 0;
  int element_bytes = 0;
  std::vector<Formula> sizes;     ///< Innermost first.
  std::vector<Formula> strides;   ///< In bytes.
  std::vector<uint32_t> box;      ///< For im2col: the channels, and then the pixels.
  std::vector<uint32_t> steps;    ///< Between the elements that are taken, along each axis.
  std::vector<int> lower_corner;  ///< Of the width and the height. Both are empty unless it is for im2col.
  std::vector<int> upper_corner;
};

struct Launch {
  std::string entry;  ///< The generated function's name.
  Formula condition;
  std::array<Formula, 3> grid;
  std::array<int, 3> threads{};
  std::array<int, 3> cluster{1, 1, 1};  ///< In blocks. The generated code states it to the driver.
  int64_t shared_bytes = 0;
  bool cooperative = false;
  bool may_start_early = false;  ///< The kernel itself waits for the one before it in the stream.
  std::vector<Slot> arguments;
  std::vector<TensorMap> maps;  ///< Passed after the arguments.
  int persisting = -1;          ///< A tensor that is to stay in the L2 cache, if not negative.
  float hit_ratio = 0;          ///< The share of it that is.
};

struct Plan {
  std::string name;
  std::vector<Symbol> symbols;
  std::vector<Tensor> tensors;
  std::vector<Slot> inputs;  ///< What the caller passes, in order.
  std::vector<int> outputs;  ///< The tensors that the caller gets back, in order.
  std::vector<Solution> solutions;
  std::vector<Check> checks;
  std::vector<Separation> separations;
  std::vector<Launch> launches;
};

}  // namespace tl::plan
