#include "values.h"

#include <nanobind/stl/string.h>

#include "ir/build.h"
#include "lang/op.h"

namespace tl::bindings {
namespace {

using lang::List;
using lang::Value;

constexpr int kMaxContainerDepth = 32;

/// Looked up on first use, since the module imports this one. Never freed, as the module is not.
nb::handle dtypes_module() {
  static PyObject* module = nullptr;
  if (!module) module = nb::module_::import_("tilelang.language.dtypes").release().ptr();
  return module;
}

class PythonObject final : public lang::HostObject {
 public:
  explicit PythonObject(nb::handle object) : object_(nb::borrow(object)) {}
  [[nodiscard]] const nb::object& object() const { return object_; }

  [[nodiscard]] std::string describe() const override {
    if (PyLong_Check(object_.ptr())) return "an integer of more than 64 bits";
    return concat("an object of type `", nb::cast<std::string>(object_.type().attr("__name__")), '`');
  }
  [[nodiscard]] bool equals(const HostObject& other) const override {
    return object_.is(static_cast<const PythonObject&>(other).object_);
  }
  [[nodiscard]] bool truth() const override {
    const int result = PyObject_IsTrue(object_.ptr());
    if (result < 0) throw nb::python_error();
    return result != 0;
  }
  [[nodiscard]] bool is_callable() const override { return PyCallable_Check(object_.ptr()) != 0; }
  [[nodiscard]] Value call(const List& arguments) const override {
    return to_value(object_(*to_python(arguments)));
  }
  [[nodiscard]] std::optional<ir::DType> as_dtype() const override {
    const nb::object name = dtypes_module().attr("_name_of")(object_);
    return name.is_none() ? std::nullopt : ir::parse_dtype(nb::cast<std::string>(name));
  }
  [[nodiscard]] std::optional<ir::LayoutMap> as_layout() const override {
    const nb::object map = nb::getattr(object_, "_map", nb::none());
    return nb::isinstance<ir::LayoutMap>(map) ? std::optional(nb::cast<ir::LayoutMap>(map)) : std::nullopt;
  }

 private:
  nb::object object_;
};

Value opaque(nb::handle object) { return lang::Host(std::make_shared<const PythonObject>(object)); }

Value integer(nb::handle object) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow == 0) return number;
  const uint64_t large = PyLong_AsUnsignedLongLong(object.ptr());
  if (!PyErr_Occurred()) return ir::int_const(static_cast<int64_t>(large), ir::kUInt64);
  PyErr_Clear();
  return opaque(object);
}

bool is_numpy_scalar(nb::handle object) {
  PyObject* const numpy = PyDict_GetItemString(PyImport_GetModuleDict(), "numpy");
  return numpy && nb::isinstance(object, nb::getattr(numpy, "generic", nb::tuple()));
}

Value convert(nb::handle object, bool deep, int depth) {
  PyObject* const raw = object.ptr();
  if (nb::isinstance<ir::Expr>(object)) return *nb::inst_ptr<ir::Expr>(object);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer(object);
  if (nb::isinstance<ir::Buffer>(object)) return *nb::inst_ptr<ir::Buffer>(object);
  if (object.is_none()) return {};
  if (PyFloat_Check(raw)) return PyFloat_AsDouble(raw);
  if (PyUnicode_Check(raw)) return nb::cast<std::string>(object);
  if (nb::isinstance<ir::Region>(object)) return *nb::inst_ptr<ir::Region>(object);
  if (nb::isinstance<PythonConstruct>(object)) return nb::inst_ptr<PythonConstruct>(object)->construct;
  if (depth > kMaxContainerDepth) return opaque(object);

  const auto convert_all = [&](nb::handle items) {
    List list;
    for (const nb::handle item : items) list.push_back(convert(item, deep, depth + 1));
    return list;
  };
  if (PySlice_Check(raw)) {
    const auto* slice = reinterpret_cast<PySliceObject*>(raw);
    return lang::Slice{convert_all(
        nb::make_tuple(nb::handle(slice->start), nb::handle(slice->stop), nb::handle(slice->step)))};
  }
  if (PyTuple_Check(raw) || (deep && PyList_Check(raw))) return convert_all(object);
  if (deep && PyDict_Check(raw)) return lang::Dict{convert_all(object), convert_all(object.attr("values")())};
  if (is_numpy_scalar(object)) return convert(object.attr("item")(), deep, kMaxContainerDepth + 1);
  return opaque(object);
}

}  // namespace

Value to_value(nb::handle object) { return convert(object, true, 0); }
Value to_shallow_value(nb::handle object) { return convert(object, false, 0); }

nb::object to_python(const Value& value) {
  if (const auto* expr = value.as<ir::Expr>()) return nb::cast(*expr, nb::rv_policy::copy);
  if (const auto* number = value.as<int64_t>()) return nb::int_(*number);
  if (const auto* buffer = value.as<ir::Buffer>()) return nb::cast(*buffer, nb::rv_policy::copy);
  if (const auto* region = value.as<ir::Region>()) return nb::cast(*region, nb::rv_policy::copy);
  if (const auto* truth = value.as<bool>()) return nb::bool_(*truth);
  if (const auto* number = value.as<double>()) return nb::float_(*number);
  if (const auto* text = value.as<std::string>()) return nb::cast(*text);
  if (const auto* dtype = value.as<ir::DType>()) return dtypes_module().attr("dtype")(to_string(*dtype));
  if (const auto* construct = value.as<lang::Construct>()) return nb::cast(PythonConstruct{*construct});
  if (const auto* object = value.as<lang::Host>()) return static_cast<const PythonObject&>(**object).object();
  if (const auto* slice = value.as<lang::Slice>())
    return nb::handle(reinterpret_cast<PyObject*>(&PySlice_Type))(*to_python(slice->parts));
  if (const auto* list = value.as<List>()) {
    nb::list items;
    for (const Value& item : *list) items.append(to_python(item));
    return items;
  }
  if (const auto* dict = value.as<lang::Dict>()) {
    nb::dict entries;
    for (size_t entry = 0; entry < dict->keys.size(); ++entry) {
      entries[to_python(dict->keys[entry])] = to_python(dict->values[entry]);
    }
    return entries;
  }
  return nb::none();
}

}  // namespace tl::bindings
