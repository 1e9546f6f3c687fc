#include "sim/ptx/simulator.h"
#include "gil.h"
#include "signals.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "launch.h"
#include "sim/ptx/tensor_map.h"

namespace nb = nanobind;
namespace ptx = tl::sim::ptx;

namespace {

using tl::bindings::decoded;
using tl::bindings::field;
using tl::bindings::launch_of;

nb::tuple fields(const ptx::Counts& counts) {
  return nb::make_tuple(counts.shared_requests, counts.bank_conflicts, counts.global_sectors,
                        counts.global_bytes, counts.tensor_core_ops);
}

nb::list run(ptx::Module& module, const std::string& kernel, nb::handle described, int workers,
             nb::handle print, nb::handle sample) {
  ptx::Launch launch = launch_of(described);
  launch.workers = workers;

  ptx::StageUses stage_uses;
  std::vector<ptx::InstructionCounts> profile;
  if (!sample.is_none()) {
    launch.sampled_clusters = field<uint32_t>(sample, "clusters");
    if (!sample.attr("profile").is_none()) launch.profile = &profile;
    launch.stage_uses = &stage_uses;
  }

  const ptx::Host host{
      .print =
          [&](std::string_view text) {
            const nb::gil_scoped_acquire python;
            print(decoded(text));
          },
      .poll = tl::bindings::run_signal_handlers,
  };
  const std::vector<ptx::LineCounts> lines = [&] {
    const tl::bindings::WithoutGil others_may_run;
    return module.run(kernel, launch, host);
  }();

  for (const auto& [where, times] : stage_uses) {
    const auto& [number, file, line, address] = where;
    sample.attr("stage_uses").attr("append")(nb::make_tuple(number, decoded(file), line, address, times));
  }
  for (const auto& [line, opcode, executions, counts] : profile)
    sample.attr("profile").attr("append")(nb::make_tuple(line, decoded(opcode), executions, fields(counts)));
  nb::list rows;
  for (const auto& [file, line, counts] : lines)
    rows.append(nb::make_tuple(decoded(file), line, fields(counts)));
  return rows;
}

nb::bytes encode_tensor_map(int data_type, uintptr_t address, std::vector<uint64_t> sizes,
                            std::vector<uint64_t> strides, const std::vector<uint32_t>& box,
                            std::vector<uint32_t> element_strides, int interleave, int swizzle,
                            int l2_promotion, int fill, const std::vector<std::vector<int>>& corners) {
  const ptx::TensorDescription tensor{data_type,
                                      std::bit_cast<const void*>(address),
                                      std::move(sizes),
                                      std::move(strides),
                                      std::move(element_strides),
                                      interleave,
                                      swizzle,
                                      l2_promotion,
                                      fill};
  if (!corners.empty() && (corners.size() != 2 || box.size() != 2))
    throw nb::value_error("a tensor map for im2col needs two corners, and a box of channels and pixels");
  const ptx::TensorMapBytes bytes = corners.empty()
                                        ? ptx::encode_tiled(tensor, box)
                                        : ptx::encode_im2col(tensor, corners[0], corners[1], box[0], box[1]);
  return nb::bytes(bytes.data(), bytes.size());
}

void translate_fault(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const ptx::Fault& fault) {
    nb::list notes;
    for (const auto& [text, file, line] : fault.notes)
      notes.append(nb::make_tuple(decoded(text), decoded(file), line));
    const nb::object error =
        nb::module_::import_("tilelang.simulator._fault")
            .attr("describe")(to_string(fault.kind), decoded(fault.message), notes, decoded(fault.hint));
    PyErr_SetObject(error.type().ptr(), error.ptr());
  }
}

}  // namespace

void bind_simulator(nb::module_& module) {
  using namespace nb::literals;
  nb::register_exception_translator(translate_fault);
  nb::class_<ptx::Module>(module, "PtxModule")
      .def("__init__", [](ptx::Module* self,
                          const nb::bytes& text) { new (self) ptx::Module({text.c_str(), text.size()}); })
      .def("run", run, "kernel"_a, "launch"_a, "workers"_a, "print"_a, "sample"_a.none());
  module.def("encode_tensor_map", encode_tensor_map);
}
