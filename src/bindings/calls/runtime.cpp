// Calling compiled kernels with Python arguments.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <list>

#include <bit>
#include <numeric>
#include <variant>

#include "gil.h"
#include "runtime/ascend/module.h"
#include "runtime/cpu/module.h"
#include "runtime/cpu/routines.h"
#include "runtime/cpu/workers.h"
#include "runtime/cuda/driver.h"
#include "runtime/cuda/module.h"
#include "runtime/memory.h"
#include "signals.h"
#include "sim/ptx/tensor_map.h"
#include "support/text.h"
#include "tensors.h"

namespace tl::bindings {

namespace nb = nanobind;

namespace {

using runtime::Device;
using runtime::ReadyLaunch;
using Kind = plan::Type::Kind;

std::string text_of(nb::handle object) { return nb::str(object).c_str(); }
std::string a_type(nb::handle object) {
  return object.is_none() ? "None" : concat("of type ", nb::inst_name(object).c_str());
}

/// A call's arguments, and the Python objects that keep them alive.
class Arguments {
 public:
  Arguments(const plan::Plan& plan, std::optional<Device::Kind> device, const nb::args& given,
            nb::handle host)
      : call(plan, device, given.size()), plan_(plan), host_(host) {
    borrowed_.reserve(given.size() + plan.tensors.size());
    std::vector<size_t> mapped, addressed;
    for (size_t position = 0; position < given.size(); ++position) {
      const plan::Slot slot = plan.inputs[position];
      if (slot.is_tensor && device == Device::Kind::Cuda && plan.tensors[slot.index].host_mapped) {
        mapped.push_back(position);
      } else if (slot.is_tensor && plan.tensors[slot.index].was_pointer &&
                 PyLong_CheckExact(given[position].ptr())) {
        addressed.push_back(position);
      } else if (slot.is_tensor) {
        give_tensor(slot.index, given[position]);
      } else {
        call.give_scalar(slot.index, scalar(slot.index, given[position]));
      }
    }
    for (const size_t position : mapped) give_mapped(plan.inputs[position].index, given[position]);
    call.resolve();
    for (const size_t position : addressed) {
      const bool has_number = device.value_or(Device::Kind::Cpu) != Device::Kind::Cpu;
      const int number = has_number ? nb::cast<int>(host.attr("current_gpu")()) : 0;
      give_address(plan.inputs[position].index, given[position],
                   call.device().value_or(Device{device.value_or(Device::Kind::Cpu), number}));
    }
  }

  void give_address(int index, nb::handle address, Device device) {
    const auto& shape = sizes_.emplace_back(call.shape_of(index));
    const auto& strides = sizes_.emplace_back(call.strides_of(index));
    void* const data = PyLong_AsVoidPtr(address.ptr());
    if (PyErr_Occurred()) throw nb::python_error();
    if (!data) return call.give_nothing(index);
    call.give_tensor(index, {data, device, plan_.tensors[index].type, shape, strides});
  }

  /// With unified addressing, pinned memory has the same address on the GPU that the other tensors chose.
  void give_mapped(int index, nb::handle object) {
    if (object.is_none()) return call.give_nothing(index);
    const std::string& name = plan_.tensors[index].name;
    const runtime::TensorView* view = borrow(name, object);
    if (!view || !nb::hasattr(object, "is_pinned") || !nb::cast<bool>(object.attr("is_pinned")()))
      call.refuse(name, "be a tensor in pinned host memory, since it is host-mapped");
    borrowed_.back().view.device =
        call.device().value_or(Device{Device::Kind::Cuda, nb::cast<int>(host_.attr("current_gpu")())});
    accept(index);
  }

  void give_tensor(int index, nb::handle object) {
    if (object.is_none()) return call.give_nothing(index);
    const plan::Tensor& wanted = plan_.tensors[index];
    const runtime::TensorView* view = borrow(wanted.name, object);
    if (!view) call.refuse(wanted.name, "be a NumPy array or a PyTorch tensor, but it is " + a_type(object));
    if (view->type.kind == Kind::Other && nb::hasattr(object, "dtype")) {
      call.refuse(wanted.name,
                  concat("have dtype ", wanted.type, ", but it has ", text_of(object.attr("dtype"))));
    }
    accept(index);
  }

  /// Whether the first tensor was PyTorch's; None if there was no tensor.
  [[nodiscard]] nb::object came_from_torch() const {
    return borrowed_.empty() ? nb::none() : nb::cast(borrowed_[0].torch.is_valid());
  }

  void hand_back(void* stream) const {
    for (const BorrowedTensor& tensor : borrowed_) bindings::hand_back(tensor, stream, host_);
  }

  void tell_autograd() const { bindings::tell_autograd(plan_.name, borrowed_); }

  /// For the simulator, which must know the bounds of each tensor: a tuple for one, or a scalar's bytes.
  [[nodiscard]] nb::object describe(plan::Slot slot, uint64_t word) const {
    const auto pointee = slot.is_tensor ? pointees_.end() : pointees_.find(slot.index);
    if (!slot.is_tensor && pointee == pointees_.end())
      return nb::bytes(&word, plan_.symbols[slot.index].type.bytes());
    const runtime::TensorView& view = slot.is_tensor ? *call.tensor(slot.index) : *pointee->second;
    std::vector<int64_t> byte_strides;
    byte_strides.reserve(view.shape.size());
    for (size_t axis = 0; axis < view.shape.size(); ++axis)
      byte_strides.push_back(view.stride(axis) * view.type.bytes());
    return nb::make_tuple(slot.is_tensor ? plan_.tensors[slot.index].name : plan_.symbols[slot.index].name,
                          word, view.type.bytes(), std::vector(view.shape.begin(), view.shape.end()),
                          byte_strides, !view.read_only);
  }

  runtime::Call call;

 private:
  /// Gives the call the tensor that was borrowed last.
  void accept(int index) {
    using Use = BorrowedTensor::Use;
    const plan::Tensor& wanted = plan_.tensors[index];
    BorrowedTensor& tensor = borrowed_.back();
    if (wanted.written) tensor.use = Use::Written;
    if (!wanted.used || wanted.role == plan::Tensor::Role::Workspace) tensor.use = Use::None;
    if (wanted.role == plan::Tensor::Role::Output) tensor.use = Use::Returned;
    call.give_tensor(index, tensor.view);
  }

  const runtime::TensorView* borrow(const std::string& name, nb::handle object) {
    try {
      auto tensor = borrow_tensor(object, host_);
      return tensor ? &borrowed_.emplace_back(*std::move(tensor)).view : nullptr;
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      call.refuse(name, "be a dense tensor whose memory can be shared, but: " + text_of(error.value()));
    }
  }

  plan::Value scalar(int index, nb::handle object) {
    const plan::Symbol& symbol = plan_.symbols[index];
    const Kind kind = symbol.type.kind;
    if (kind == Kind::Pointer) {
      if (object.is_none()) return {};
      if (const runtime::TensorView* view = borrow(symbol.name, object)) {
        call.use_device(symbol.name, view->device);
        pointees_[index] = view;
        return {reinterpret_cast<int64_t>(view->data)};
      }
    }
    plan::Value value;
    if (symbol.type.is_float() || kind == Kind::Bool) {
      value.real = PyFloat_AsDouble(object.ptr());
      value.integer = value.real != 0;
    } else if (const nb::object whole = nb::steal(PyNumber_Index(object.ptr())); whole.is_valid()) {
      const bool all_bits = symbol.type.bits == 64 && kind != Kind::Int;
      value.integer = all_bits ? static_cast<int64_t>(PyLong_AsUnsignedLongLong(whole.ptr()))
                               : PyLong_AsLongLong(whole.ptr());
    }
    if (!PyErr_Occurred()) return value;
    const nb::python_error error;
    if (error.matches(PyExc_OverflowError))
      call.refuse(symbol.name, concat("fit in ", symbol.type, ", but it is ", text_of(object)));
    const char* wanted = kind == Kind::Pointer    ? "a tensor or an address"
                         : kind == Kind::Bool     ? "a bool"
                         : symbol.type.is_float() ? "a number"
                                                  : "an integer";
    call.refuse(symbol.name, concat("be ", wanted, " (", symbol.type, "), but it is ", a_type(object)));
  }

  const plan::Plan& plan_;
  nb::handle host_;
  std::vector<BorrowedTensor> borrowed_;  ///< Never grows past its first reservation, so views stay put.
  std::map<int, const runtime::TensorView*> pointees_;
  std::list<std::vector<int64_t>> sizes_;
};

/// A function that is ready to call. `host` is the module `tilelang._runtime.host`.
/// `versions`, unless it is None, takes `Call::alignments` and gives what to call with such tensors instead.
class Executable {
 public:
  template <class Runner, class... Parts>
  Executable(const plan::Plan& plan, nb::handle host, nb::handle versions, std::in_place_type_t<Runner> kind,
             Parts&&... parts)
      : plan_(plan),
        host_(nb::borrow(host)),
        allocate_(host.attr("allocate")),
        versions_(nb::borrow(versions)),
        runner_(kind, std::forward<Parts>(parts)...) {}

  nb::object operator()(const nb::args& given) {
    const Device::Kind kind = std::holds_alternative<runtime::cuda::Module>(runner_)     ? Device::Kind::Cuda
                              : std::holds_alternative<runtime::ascend::Module>(runner_) ? Device::Kind::Npu
                                                                                         : Device::Kind::Cpu;
    Arguments arguments(plan_, kind, given, host_);
    if (!arguments.call.is_aligned() && !versions_.is_none()) return version_for(arguments.call)(*given);
    const auto device = arguments.call.device();
    const nb::object gpu = kind == Device::Kind::Cpu ? nb::none()
                           : device                  ? nb::cast(device->number)
                                                     : host_.attr("current_gpu")();

    std::vector<nb::object> allocated;
    for (int index = 0; index < std::ssize(plan_.tensors); ++index) {
      if (plan_.tensors[index].role == plan::Tensor::Role::Given) continue;
      allocated.resize(plan_.tensors.size());
      allocated[index] = allocate(index, arguments, gpu);
    }
    run(arguments, gpu);
    arguments.tell_autograd();

    if (plan_.outputs.size() <= 1) return plan_.outputs.empty() ? nb::none() : allocated[plan_.outputs[0]];
    nb::list results;
    for (const int index : plan_.outputs) results.append(allocated[index]);
    return results;
  }

  /// On the CPU: given a launch's number and grid, the numbers of the blocks to run, or None for all.
  nb::object choose_blocks;

 private:
  nb::handle version_for(const runtime::Call& call) {
    const std::vector<int> alignments = call.alignments();
    if (const auto found = loaded_versions_.find(alignments); found != loaded_versions_.end())
      return found->second;
    // Building lets other threads run. If one of them is done first, its version stays.
    nb::object version = or_sleep_at_exit([&] { return versions_(alignments); });
    return loaded_versions_.try_emplace(alignments, std::move(version)).first->second;
  }

  nb::object allocate(int index, Arguments& arguments, nb::handle gpu) const {
    const runtime::Call& call = arguments.call;
    const std::vector<int64_t> shape = call.shape_of(index);
    std::vector<int64_t> strides = call.strides_of(index);
    // A small NumPy array is aligned to only 16 bytes, unless its strides are spelt out.
    if (strides.empty() && plan_.tensors[index].alignment > 16) {
      strides.resize(shape.size());
      std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1}, std::multiplies<>());
    }
    nb::object tensor = or_sleep_at_exit([&] {
      return allocate_(shape, strides, to_string(plan_.tensors[index].type), arguments.came_from_torch(),
                       gpu);
    });
    arguments.give_tensor(index, tensor);
    if (gpu.is_none())
      runtime::prefer_huge_pages(call.tensor(index)->data, extent_in_bytes(*call.tensor(index)));
    return tensor;
  }

  void run(const Arguments& arguments, nb::handle gpu) {
    std::vector<ReadyLaunch> launches = arguments.call.launches();
    if (auto* cpu = std::get_if<runtime::cpu::Module>(&runner_)) {
      if (choose_blocks.is_valid()) {
        for (ReadyLaunch& launch : launches)
          launch.chosen_blocks =
              nb::cast<decltype(launch.chosen_blocks)>(choose_blocks(launch.number, launch.grid));
      }
      const WithoutGil others_may_run;
      return cpu->run(launches, run_signal_handlers);
    }
    if (!gpu.is_none()) {
      void* const stream = std::bit_cast<void*>(
          nb::cast<uintptr_t>(or_sleep_at_exit([&] { return host_.attr("current_stream")(gpu); })));
      const int device = nb::cast<int>(gpu);
      {
        const WithoutGil others_may_run;
        if (auto* cuda = std::get_if<runtime::cuda::Module>(&runner_)) cuda->run(launches, device, stream);
        if (auto* npu = std::get_if<runtime::ascend::Module>(&runner_)) npu->run(launches, device, stream);
      }
      if (!launches.empty()) arguments.hand_back(stream);
      return;
    }
    for (const ReadyLaunch& launch : launches) {
      nb::list values;
      for (size_t i = 0; i < launch.arguments.size(); ++i) {
        values.append(arguments.describe(plan_.launches[launch.number].arguments[i], launch.arguments[i]));
      }
      for (size_t i = 0; i < launch.maps.size(); ++i) {
        const plan::TensorMap& map = plan_.launches[launch.number].maps[i];
        const auto& [address, sizes, strides] = launch.maps[i];
        const size_t rank = map.sizes.size();
        const sim::ptx::TensorDescription tensor{
            .data_type = map.type,
            .address = address,
            .sizes = {sizes.begin(), sizes.begin() + rank},
            .byte_strides = {strides.begin(), strides.begin() + rank - 1},
            .element_strides = map.steps,
            .swizzle = map.swizzle};
        const sim::ptx::TensorMapBytes encoded =
            map.lower_corner.empty()
                ? sim::ptx::encode_tiled(tensor, map.box)
                : sim::ptx::encode_im2col(tensor, map.lower_corner, map.upper_corner, map.box[0], map.box[1]);
        values.append(nb::bytes(encoded.data(), encoded.size()));
      }
      or_sleep_at_exit([&] { std::get<nb::callable>(runner_)(launch.number, launch.grid, values); });
    }
  }

  const plan::Plan plan_;
  nb::object host_;
  nb::object allocate_;
  nb::object versions_;
  std::map<std::vector<int>, nb::object> loaded_versions_;
  std::variant<runtime::cpu::Module, runtime::cuda::Module, runtime::ascend::Module, nb::callable> runner_;
};

nb::list describe_launches(const plan::Plan& plan, const runtime::Call& call) {
  nb::list launches;
  for (size_t number = 0; number < plan.launches.size(); ++number) {
    const plan::Launch& launch = plan.launches[number];
    if (const auto grid = call.grid_of(number))
      launches.append(
          nb::make_tuple(launch.entry, *grid, launch.threads, launch.shared_bytes, launch.cluster));
  }
  return launches;
}

/// What a call would launch. It needs no arguments if no launch depends on them. `plans` takes
/// `Call::alignments`, and gives the plan of the version for such tensors.
nb::list launches_of(const plan::Plan& plan, nb::handle host, nb::handle plans, const nb::args& given) {
  if (given.size() > 0) {
    const Arguments arguments(plan, std::nullopt, given, host);
    if (arguments.call.is_aligned()) return describe_launches(plan, arguments.call);
    const auto other = nb::cast<plan::Plan>(plans(arguments.call.alignments()));
    return describe_launches(other, Arguments(other, std::nullopt, given, host).call);
  }
  for (const plan::Launch& launch : plan.launches) {
    std::vector<int> symbols;
    launch.condition.collect_symbols(symbols);
    for (const plan::Formula& extent : launch.grid) extent.collect_symbols(symbols);
    if (symbols.empty()) continue;
    throw runtime::ArgumentError(concat("the launches of `", plan.name, "` depend on `",
                                        plan.symbols[symbols[0]].name, "`; pass the arguments of a call"));
  }
  return describe_launches(plan, runtime::Call(plan, std::nullopt, plan.inputs.size()));
}

std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

}  // namespace

void bind_runtime(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const runtime::ArgumentError& error) {
      PyErr_Format(nb::module_::import_("tilelang._errors").attr("ArgumentError").ptr(), "%s", error.what());
    }
  });

  nb::class_<Executable>(module, "Executable")
      .def_static("on_cpu",
                  [](const plan::Plan& plan, nb::handle host, const nb::bytes& path) {
                    return new Executable(plan, host, nb::none(), std::in_place_type<runtime::cpu::Module>,
                                          plan, as_string(path));
                  })
      .def_static(
          "on_gpu",
          [](const plan::Plan& plan, nb::handle host, const nb::bytes& cubin, const nb::bytes& ptx,
             nb::handle versions) {
            return new Executable(plan, host, versions, std::in_place_type<runtime::cuda::Module>, plan,
                                  as_string(cubin), as_string(ptx));
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg("versions") = nb::none())
      .def_static(
          "on_npu",
          [](const plan::Plan& plan, nb::handle host, const nb::bytes& binary, const nb::bytes& library) {
            return new Executable(plan, host, nb::none(), std::in_place_type<runtime::ascend::Module>, plan,
                                  as_string(binary), as_string(library));
          })
      .def_static(
          "in_simulator",
          [](const plan::Plan& plan, nb::handle host, const nb::callable& launch, nb::handle versions) {
            return new Executable(plan, host, versions, std::in_place_type<nb::callable>, launch);
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg("versions") = nb::none())
      .def_rw("choose_blocks", &Executable::choose_blocks)
      .def("call", &Executable::operator());

  module.def("launches_of", launches_of);
  module.def("cpu_level", runtime::cpu::supported_level);
  module.def("cpu_threads", runtime::cpu::worker_count);
  module.def("cuda_driver_version", [] { return runtime::cuda::Driver::get().version; });
  module.def("npus", [](const nb::bytes& library) {
    const auto& acl = runtime::ascend::Acl::at(as_string(library));
    std::array<int32_t, 3> version{};
    uint32_t count = 0;
    acl.check(acl.get_version(version.data(), &version[1], &version[2]), "tell its version");
    acl.check(acl.get_device_count(&count), "count the NPUs");
    return nb::make_tuple(concat(version[0], '.', version[1], '.', version[2]), count);
  });
  module.def("gpus", [] {
    nb::list gpus;
    for (const auto& [name, sm] : runtime::cuda::list_gpus()) gpus.append(nb::make_tuple(name, sm));
    return gpus;
  });
}

}  // namespace tl::bindings
