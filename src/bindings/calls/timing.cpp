#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "gil.h"
#include "launch.h"
#include "signals.h"
#include "sim/timing/estimate.h"

namespace nb = nanobind;
namespace ptx = tl::sim::ptx;
namespace timing = tl::sim::timing;

namespace {

using tl::bindings::decoded;

std::unique_ptr<timing::Survey> survey(const ptx::Module& module, const std::string& kernel,
                                       nb::handle described, const timing::Gpu& gpu,
                                       std::optional<int> registers, std::optional<int> spilled_bytes,
                                       bool serialises_mmas) {
  ptx::Launch launch = tl::bindings::launch_of(described);
  const tl::bindings::WithoutGil others_may_run;
  return timing::survey(module, kernel, std::move(launch), {registers, spilled_bytes, serialises_mmas}, gpu,
                        {.poll = tl::bindings::run_signal_handlers});
}

/// Those that are zero are left out.
template <class Key, size_t kCount>
nb::dict by_name(const std::array<double, kCount>& values) {
  nb::dict named;
  for (size_t index = 0; index < kCount; ++index) {
    if (values[index] != 0) named[nb::cast(name_of(static_cast<Key>(index)))] = values[index];
  }
  return named;
}

nb::list spans(const std::vector<timing::Span>& timeline) {
  nb::list list;
  for (const auto& [start, end, activity] : timeline)
    list.append(nb::make_tuple(start, end, name_of(activity)));
  return list;
}

timing::Estimate replayed(const timing::Survey& survey, const timing::Gpu& gpu) {
  const tl::bindings::WithoutGil others_may_run;
  return timing::estimate(survey, gpu);
}

nb::dict estimate(const timing::Survey& survey, const timing::Gpu& gpu) {
  const timing::Estimate estimate = replayed(survey, gpu);
  nb::list roles, advice, arrays;
  for (const timing::RoleEstimate& role : estimate.roles) {
    nb::list lines;
    for (const auto& [place, seconds] : role.seconds)
      lines.append(nb::make_tuple(decoded(place.file), place.line, by_name<timing::Activity>(seconds)));
    roles.append(nb::make_tuple(role.warps, lines, spans(role.timeline)));
  }
  for (const auto& [place, text] : estimate.advice)
    advice.append(nb::make_tuple(decoded(place.file), place.line, text));
  for (const std::string& name : survey.arrays_read) arrays.append(decoded(name));

  nb::dict result;
  result["seconds"] = estimate.seconds;
  result["bound"] = estimate.bound;
  result["peak_share"] = estimate.peak_share;
  result["use"] = by_name<timing::Resource>(estimate.use);
  result["dram_bytes"] = estimate.dram_bytes;
  result["blocks"] = survey.subject.launch.grid.count();
  result["resident_blocks"] = survey.resident;
  result["registers"] = survey.subject.code.registers;
  result["steered_by"] = arrays;
  result["waits_for_other_blocks"] = survey.waits_for_other_blocks;
  result["is_sampled"] = survey.is_sampled;
  result["roles"] = roles;
  result["tensor_timeline"] = spans(estimate.tensor_timeline);
  result["advice"] = advice;
  return result;
}

}  // namespace

void bind_timing(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<timing::Gpu> gpu(module, "Gpu");
  gpu.def(nb::init<const timing::Gpu&>())
      .def_rw("name", &timing::Gpu::name)
      .def_rw("basis", &timing::Gpu::basis)
      .def_ro("sm", &timing::Gpu::sm)
      .def_rw("multiprocessors", &timing::Gpu::multiprocessors);
  nb::list names;
  for (const auto& [name, member] : timing::constants()) {
    gpu.def_rw(name, member);
    names.append(name);
  }
  gpu.attr("CONSTANTS") = nb::tuple(names);
  module.def("gpu_models", [] { return timing::gpus(); });

  nb::class_<timing::Survey>(module, "Survey")
      .def("estimate", estimate)
      .def("seconds",
           [](const timing::Survey& self, const timing::Gpu& chip) { return replayed(self, chip).seconds; });
  module.def("survey", survey, "module"_a, "kernel"_a, "launch"_a, "gpu"_a, "registers"_a.none(),
             "spilled_bytes"_a.none(), "serialises_mmas"_a);
}
