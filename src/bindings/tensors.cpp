#include "tensors.h"

#include <nanobind/ndarray.h>

#include "support/span.h"

namespace tl::bindings {
namespace {

namespace nb = nanobind;
using Kind = plan::Type::Kind;

/// What NumPy's `__array_struct__` points to. Unlike its other protocols, this one takes any dtype.
struct ArrayInterface {
  static constexpr int kNotSwapped = 0x200;
  static constexpr int kWritable = 0x400;

  int two;
  int rank;
  char kind;
  int item_bytes;
  int flags;
  const int64_t* shape;
  const int64_t* strides;
  void* data;
};
static_assert(sizeof(Py_intptr_t) == sizeof(int64_t));

/// DLPack's `DLManagedTensorVersioned`. Its older `DLManagedTensor` starts with the tensor itself.
struct VersionedTensor {
  static constexpr uint64_t kReadOnly = 1;

  uint32_t major;
  uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

/// An attribute of a module that the program has imported; we never import these ourselves.
class Imported {
 public:
  Imported(const char* module, const char* name) : module_(PyUnicode_InternFromString(module)), name_(name) {}

  nb::handle get() {
    if (found_) return found_;
    if (const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), module_.ptr())) {
      found_ = nb::getattr(module, name_, nb::handle()).release();
    }
    return found_;
  }
  bool is_type_of(nb::handle object) {
    const nb::handle type = get();
    return type && PyObject_TypeCheck(object.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
  }

 private:
  nb::handle module_;
  const char* name_;
  nb::handle found_;
};

BorrowedTensor from_numpy(nb::handle array) {
  static const nb::handle kAttribute = PyUnicode_InternFromString("__array_struct__");
  nb::object capsule = array.attr(kAttribute);
  const auto* info = static_cast<const ArrayInterface*>(PyCapsule_GetPointer(capsule.ptr(), nullptr));
  if (!info) throw nb::python_error();

  const std::string_view codes = "biuf";
  constexpr Kind kKinds[] = {Kind::Bool, Kind::Int, Kind::UInt, Kind::Float};
  const size_t code = codes.find(info->kind);
  plan::Type type{code == std::string_view::npos ? Kind::Other : kKinds[code], info->item_bytes * 8};
  if (info->kind == 'V' || (type.kind == Kind::Float && info->item_bytes == 1)) {
    // ml_dtypes gives a 4-bit value a byte of its own, so those arrays are not packed tensors.
    const nb::str name(array.attr("dtype").attr("type").attr("__name__"));
    const std::string_view text = name.c_str();
    type.kind = text == "bfloat16" ? Kind::BFloat : Kind::Other;
    if (text.starts_with("float8") || text.starts_with("float6"))
      type = {Kind::Named, text[5] - '0', intern(text)};
  }
  if (!(info->flags & ArrayInterface::kNotSwapped)) type.kind = Kind::Other;
  const auto rank = static_cast<size_t>(info->rank);
  return {{.data = info->data,
           .type = type,
           .shape = {info->shape, rank},
           .strides = {info->strides, rank},
           .stride_unit = std::max(1, info->item_bytes),
           .read_only = !(info->flags & ArrayInterface::kWritable)},
          std::move(capsule)};
}

plan::Type type_of(nb::dlpack::dtype dtype) {
  using Code = nb::dlpack::dtype_code;
  constexpr std::pair<Code, Kind> kKinds[] = {{Code::Float, Kind::Float},
                                              {Code::Bfloat, Kind::BFloat},
                                              {Code::Int, Kind::Int},
                                              {Code::UInt, Kind::UInt},
                                              {Code::Bool, Kind::Bool}};
  constexpr std::pair<Code, std::string_view> kNames[] = {
      {Code::Float8_E3M4, "float8_e3m4"},       {Code::Float8_E4M3B11FNUZ, "float8_e4m3b11fnuz"},
      {Code::Float8_E4M3FN, "float8_e4m3fn"},   {Code::Float8_E4M3FNUZ, "float8_e4m3fnuz"},
      {Code::Float8_E5M2, "float8_e5m2"},       {Code::Float8_E5M2FNUZ, "float8_e5m2fnuz"},
      {Code::Float8_E8M0FNU, "float8_e8m0fnu"}, {Code::Float4_E2M1FN, "float4_e2m1fn"}};
  for (const auto& [code, kind] : kKinds) {
    if (dtype.code == static_cast<uint8_t>(code) && dtype.lanes == 1) return {kind, dtype.bits};
  }
  for (const auto& [code, name] : kNames) {
    if (dtype.code == static_cast<uint8_t>(code) && dtype.bits * dtype.lanes == 8)
      return {Kind::Named, dtype.bits, name};
  }
  return {Kind::Other, dtype.bits};
}

/// The capsule is not marked as used, so it frees the tensor when it goes.
BorrowedTensor from_dlpack(nb::object capsule, bool is_torch) {
  const nb::dlpack::dltensor* tensor = nullptr;
  bool read_only = false;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* managed =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed->major != 1) throw nb::buffer_error("only version 1 of DLPack is supported");
    tensor = &managed->tensor;
    read_only = managed->flags & VersionedTensor::kReadOnly;
  } else {
    tensor = static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
    if (!tensor) throw nb::python_error();
  }
  runtime::Device device{static_cast<runtime::Device::Kind>(tensor->device.device_type),
                         tensor->device.device_id};
  if (tensor->device.device_type == nb::device::cuda_host::value) device.kind = runtime::Device::Kind::Cpu;
  if (tensor->device.device_type == nb::device::cuda_managed::value)
    device.kind = runtime::Device::Kind::Cuda;
  if (device.kind == runtime::Device::Kind::Cpu) device.number = 0;
  const auto rank = static_cast<size_t>(tensor->ndim);
  return {{.data = static_cast<char*>(tensor->data) + tensor->byte_offset,
           .device = device,
           .type = type_of(tensor->dtype),
           .shape = {tensor->shape, rank},
           .strides = {tensor->strides, tensor->strides ? rank : 0},
           .read_only = read_only},
          std::move(capsule),
          is_torch};
}

nb::object export_dlpack(nb::handle object) {
  try {
    return object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    // The protocol's own way to find that a producer is older than version 1.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return object.attr("__dlpack__")();
}

}  // namespace

std::optional<BorrowedTensor> borrow_tensor(nb::handle object) {
  static Imported ndarray("numpy", "ndarray");
  static Imported torch_tensor("torch", "Tensor");
  // Many times quicker than `Tensor.__dlpack__`, and it takes tensors that require gradients.
  static Imported torch_to_dlpack("torch.utils.dlpack", "to_dlpack");
  if (ndarray.is_type_of(object)) return from_numpy(object);
  if (torch_tensor.is_type_of(object) && torch_to_dlpack.get())
    return from_dlpack(torch_to_dlpack.get()(object), true);
  if (nb::hasattr(object, "__dlpack__")) return from_dlpack(export_dlpack(object), false);
  return std::nullopt;
}

}  // namespace tl::bindings
