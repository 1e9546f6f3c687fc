// Launch plans as plain Python data, which can be read, and sent to another process of the same build.
#include "plan/plan.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "plan/bytes.h"
#include "plan/members.h"
#include "support/span.h"

namespace tl::bindings {

namespace nb = nanobind;

namespace {

template <class T>
concept Plain = std::is_arithmetic_v<T> || std::is_convertible_v<T, std::string_view>;

template <class T>
nb::object to_data(const T& value) {
  if constexpr (std::is_same_v<T, plan::HostFunction>) {
    return nb::cast(plan::name_of(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return nb::bytes(value.data(), value.size());  // A message holds a path, which need not be UTF-8.
  } else if constexpr (Plain<T> || std::is_enum_v<T>) {
    return nb::cast(value);
  } else if constexpr (std::ranges::range<T>) {
    nb::list items;
    for (const auto& item : value) items.append(to_data(item));
    return items;
  } else {
    nb::dict members;
    plan::for_each_member(value,
                          [&](const char* name, const auto& member) { members[name] = to_data(member); });
    if constexpr (std::is_same_v<T, plan::Type>) members["text"] = to_string(value);
    return members;
  }
}

template <class T>
void from_data(nb::handle data, T& value) {
  if constexpr (std::is_same_v<T, plan::HostFunction>) {
    value = plan::function_named(nb::cast<std::string>(data));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto bytes = nb::cast<nb::bytes>(data);
    value.assign(bytes.c_str(), bytes.size());
  } else if constexpr (std::is_same_v<T, std::string_view>) {
    value = intern(nb::cast<std::string>(data));
  } else if constexpr (Plain<T> || std::is_enum_v<T>) {
    value = nb::cast<T>(data);
  } else if constexpr (std::ranges::range<T>) {
    if constexpr (requires { value.resize(0); }) value.resize(nb::len(data));
    for (size_t i = 0; i < value.size(); ++i) from_data(data[i], value[i]);
  } else {
    plan::for_each_member(value, [&](const char* name, auto& member) { from_data(data[name], member); });
  }
}

}  // namespace

void bind_plan(nb::module_& module) {
  using Kind = plan::Type::Kind;
  using Op = plan::Formula::Op;
  using Role = plan::Tensor::Role;
#define TL_VALUE(Enum, name) value(#name, Enum::name)
  // clang-format off
  nb::enum_<Kind>(module, "TypeKind")
      .TL_VALUE(Kind, Other).TL_VALUE(Kind, Bool).TL_VALUE(Kind, Int).TL_VALUE(Kind, UInt)
      .TL_VALUE(Kind, Float).TL_VALUE(Kind, BFloat).TL_VALUE(Kind, Pointer).TL_VALUE(Kind, Named);
  nb::enum_<Role>(module, "TensorRole")
      .TL_VALUE(Role, Given).TL_VALUE(Role, Output).TL_VALUE(Role, Workspace);
  nb::enum_<Op>(module, "FormulaOp")
      .TL_VALUE(Op, Constant).TL_VALUE(Op, Symbol).TL_VALUE(Op, Convert).TL_VALUE(Op, Add).TL_VALUE(Op, Sub)
      .TL_VALUE(Op, Mul).TL_VALUE(Op, Div).TL_VALUE(Op, Mod).TL_VALUE(Op, FloorDiv).TL_VALUE(Op, FloorMod)
      .TL_VALUE(Op, Min).TL_VALUE(Op, Max).TL_VALUE(Op, BitAnd).TL_VALUE(Op, BitOr).TL_VALUE(Op, BitXor)
      .TL_VALUE(Op, Shl).TL_VALUE(Op, Shr).TL_VALUE(Op, Eq).TL_VALUE(Op, Lt).TL_VALUE(Op, Le)
      .TL_VALUE(Op, Select).TL_VALUE(Op, Function);
  // clang-format on
#undef TL_VALUE

  nb::class_<plan::Plan>(module, "Plan")
      .def_static("from_bytes",
                  [](const nb::bytes& data) { return plan::from_bytes({data.c_str(), data.size()}); })
      .def("as_data", to_data<plan::Plan>)
      .def("__getstate__", to_data<plan::Plan>)
      .def("__setstate__", [](plan::Plan& self, nb::handle data) {
        plan::Plan read;
        from_data(data, read);
        new (&self) plan::Plan(std::move(read));
      });

  // One operation on the values of its operands, so that Python need not know what each does to a number.
  module.def("evaluate_formula", [](nb::handle data, nb::handle operands) {
    plan::Formula formula;
    from_data(data, formula);
    for (size_t i = 0; i < formula.args.size(); ++i) {
      plan::Formula& arg = formula.args[i];
      arg = {.type = arg.type};
      if (arg.type.is_float()) arg.constant.real = nb::cast<double>(operands[i]);
      if (!arg.type.is_float()) arg.constant.integer = nb::cast<int64_t>(operands[i]);
    }
    const plan::Value value = formula.evaluate({});
    return formula.type.is_float() ? nb::cast(value.real) : nb::cast(value.integer);
  });
}

}  // namespace tl::bindings
