#include "tensors.h"

#include <nanobind/ndarray.h>

#include <bit>

#include "exported/tensors.h"
#include "runtime/cuda/streams.h"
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
  static constexpr uint64_t kIsCopy = 2;  ///< So what is stored to it would be lost.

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

/// The capsule is not marked as used, so it frees the tensor when it goes.
BorrowedTensor from_dlpack(nb::object capsule, bool is_torch) {
  const nb::dlpack::dltensor* tensor = nullptr;
  bool read_only = false;
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned")) {
    const auto* managed =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed->major != 1) throw nb::buffer_error("only version 1 of DLPack is supported");
    tensor = &managed->tensor;
    read_only = managed->flags & (VersionedTensor::kReadOnly | VersionedTensor::kIsCopy);
  } else {
    tensor = static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
    if (!tensor) throw nb::python_error();
  }
  runtime::TensorView view = exported::view_of(std::bit_cast<tw_tensor>(*tensor));
  view.read_only = read_only;
  return {view, std::move(capsule), is_torch};
}

/// A producer on a GPU makes the stream that it is told of wait for its own work.
nb::dict export_options(nb::handle object, nb::handle host) {
  nb::dict options;
  if (!nb::hasattr(object, "__dlpack_device__")) return options;
  const nb::object device = object.attr("__dlpack_device__")();
  const int kind = nb::cast<int>(nb::int_(nb::object(device[0])));
  if (kind != nb::device::cuda::value && kind != nb::device::cuda_managed::value) return options;
  constexpr uintptr_t kDefaultStream = 1;  // The protocol forbids 0.
  options["stream"] = std::max(kDefaultStream, nb::cast<uintptr_t>(host.attr("current_stream")(device[1])));
  return options;
}

nb::object export_dlpack(nb::handle object, nb::handle host) {
  const nb::dict options = export_options(object, host);
  try {
    return object.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 1), **options);
  } catch (const nb::python_error& error) {
    // The protocol's own way to find that a producer is older than version 1.
    if (!error.matches(PyExc_TypeError)) throw;
  }
  return object.attr("__dlpack__")(**options);
}

BorrowedTensor from_torch(nb::handle tensor, nb::handle to_dlpack) {
  BorrowedTensor borrowed = from_dlpack(to_dlpack(tensor), true);
  // DLPack cannot say that elements stand for their negations. Only the imaginary part of a conjugate does,
  // and it has gaps, so most calls are spared the question.
  const runtime::TensorView& view = borrowed.view;
  const bool is_dense =
      !view.shape.empty() && view.shape.back() > 1 && view.stride(view.shape.size() - 1) == 1;
  if (!is_dense && nb::cast<bool>(tensor.attr("is_neg")())) {
    PyErr_SetString(PyExc_BufferError, "its negation is pending; call `resolve_neg()`");
    throw nb::python_error();
  }
  return borrowed;
}

}  // namespace

std::optional<BorrowedTensor> borrow_tensor(nb::handle object, nb::handle host) {
  static Imported ndarray("numpy", "ndarray");
  static Imported torch_tensor("torch", "Tensor");
  // Many times quicker than `Tensor.__dlpack__`, and it takes tensors that require gradients.
  static Imported torch_to_dlpack("torch.utils.dlpack", "to_dlpack");
  if (ndarray.is_type_of(object)) return from_numpy(object);
  if (torch_tensor.is_type_of(object) && torch_to_dlpack.get())
    return from_torch(object, torch_to_dlpack.get());
  if (!nb::hasattr(object, "__dlpack__")) return std::nullopt;
  BorrowedTensor borrowed = from_dlpack(export_dlpack(object, host), false);
  if (borrowed.view.device.kind == runtime::Device::Kind::Cuda) borrowed.foreign = object;
  return borrowed;
}

void hand_back(const BorrowedTensor& tensor, void* stream, nb::handle host) {
  if (!tensor.foreign) return;
  const nb::object named = host.attr("stream_of")(tensor.foreign);
  std::optional<void*> theirs;
  if (!named.is_none()) theirs = std::bit_cast<void*>(nb::cast<uintptr_t>(named));
  const nb::gil_scoped_release others_may_run;
  runtime::cuda::order_before(tensor.view.device.number, stream, theirs);
}

}  // namespace tl::bindings
