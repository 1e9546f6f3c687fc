#include "exported/arguments.h"

#include <algorithm>

#include "exported/tensors.h"
#include "support/text.h"

namespace tl::exported {
namespace {

using Kind = plan::Type::Kind;

bool is_tensor(const tw_argument& argument) {
  return argument.kind == TW_TENSOR || argument.kind == TW_READ_ONLY_TENSOR;
}

size_t count_inputs(const plan::Plan& plan, size_t given, const tw_context& context) {
  if (context.allocate) return given;
  const size_t expected = plan.inputs.size() + plan.outputs.size();
  if (given == expected) return plan.inputs.size();
  throw runtime::ArgumentError(
      concat('`', plan.name, "` takes ", expected, " arguments with its outputs, but got ", given));
}

}  // namespace

Arguments::Arguments(const plan::Plan& plan, runtime::Device device, std::span<const tw_argument> given,
                     const tw_context& context)
    : call(plan, device.kind, count_inputs(plan, given.size(), context)), plan_(plan), device_(device) {
  for (size_t position = 0; position < plan.inputs.size(); ++position) {
    const plan::Slot slot = plan.inputs[position];
    slot.is_tensor ? give_tensor(slot.index, given[position]) : give_scalar(slot.index, given[position]);
  }
  const auto outputs = given.subspan(plan.inputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    give_tensor(plan.outputs[i], outputs[i]);
  }
  call.resolve();
  if (!context.allocate) return;
  for (const int index : plan.outputs) {
    const tw_tensor like = tensor_of(wanted(index));
    const tw_tensor* made =
        context.allocate(context.user, &like, to_string(plan.tensors[index].type).c_str());
    if (!made) throw std::runtime_error(concat("no memory was given for `", plan.tensors[index].name, '`'));
    give_tensor(index, allocated.emplace_back(tw_argument{TW_TENSOR, made}));
  }
  call.resolve();
}

runtime::TensorView Arguments::wanted(int index) {
  const auto& shape = sizes_.emplace_back(call.shape_of(index));
  const auto& strides = sizes_.emplace_back(call.strides_of(index));
  return {nullptr, device_, plan_.tensors[index].type, shape, strides};
}

runtime::TensorView Arguments::checked(const std::string& name, const tw_tensor& tensor) const {
  if (tensor.rank < 0 || (tensor.rank > 0 && !tensor.shape)) call.refuse(name, "have a rank and a shape");
  const runtime::TensorView view = view_of(tensor);
  if (std::ranges::any_of(view.shape, [](int64_t extent) { return extent < 0; }))
    call.refuse(name, concat("have no negative extent, but it has shape (", join(view.shape, ", "), ')'));
  if (!tensor.data && std::ranges::count(view.shape, 0) == 0)
    call.refuse(name, "have memory, but its `data` is null");
  return view;
}

void Arguments::give_tensor(int index, const tw_argument& argument) {
  const plan::Tensor& wanted = plan_.tensors[index];
  if (!is_tensor(argument)) call.refuse(wanted.name, "be a tensor, but it is a number");
  if (!argument.tensor) {
    if (wanted.used) call.refuse(wanted.name, "be a tensor, but it is null");
    return;
  }
  runtime::TensorView view = checked(wanted.name, *argument.tensor);
  view.read_only = argument.kind == TW_READ_ONLY_TENSOR;
  call.give_tensor(index, view);
}

void Arguments::give_scalar(int index, const tw_argument& argument) {
  const plan::Symbol& symbol = plan_.symbols[index];
  plan::Value value{argument.integer, static_cast<double>(argument.integer)};
  if (symbol.type.kind == Kind::Pointer && is_tensor(argument)) {
    if (!argument.tensor) return call.give_scalar(index, {});
    const runtime::TensorView view = checked(symbol.name, *argument.tensor);
    call.use_device(symbol.name, view.device);
    value.integer = reinterpret_cast<int64_t>(view.data);
  } else if (argument.kind == TW_REAL && symbol.type.is_float()) {
    value.real = argument.real;
  } else if (argument.kind != TW_INTEGER) {
    call.refuse(symbol.name,
                concat(symbol.type.is_float() ? "be a number (" : "be an integer (", symbol.type, ')'));
  }
  if (symbol.type.kind == Kind::Bool) value.integer = value.integer != 0;
  call.give_scalar(index, value);
}

}  // namespace tl::exported
