// The Ascend back end, its scheduler and its simulator.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>

#include "backend/ascend/generate.h"
#include "compile/compile.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "sim/ascend/simulator.h"

namespace tl::bindings {
namespace {

namespace nb = nanobind;
using schedule::Problem;
using schedule::Solution;
using Row = std::vector<int64_t>;
using Rows = std::vector<Row>;

nb::object decoded(std::string_view text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

/// The fields are named as `z3_schedule_loop_python` names its parameters, which has checked them.
Problem problem_from(const nb::dict& given) {
  const auto rows = [&](const char* name) { return nb::cast<Rows>(given[name]); };
  const auto row = [&](const char* name) { return nb::cast<Row>(given[name]); };
  const auto narrow = [](int64_t index) { return static_cast<int>(index); };
  Problem problem{.buffer_bytes = row("buffer_sizes"),
                  .most_versions = nb::cast<int64_t>(given["num_stages"]),
                  .offset = nb::cast<bool>(given["enable_offset"]),
                  .manual = nb::cast<bool>(given["manual_schedule"])};
  if (given.contains("budget")) problem.budget = nb::cast<int64_t>(given["budget"]);
  const Rows columns{row("latencies"), row("iis"), row("resource_flags"), row("manual_stages")};
  for (size_t task = 0; task < columns[0].size(); ++task)
    problem.tasks.push_back({columns[0][task], columns[1][task], static_cast<uint64_t>(columns[2][task]),
                             problem.manual ? columns[3][task] : 0});
  for (const Row& r : rows("data_deps"))
    problem.dependencies.push_back({narrow(r[0]), narrow(r[1]), r[2], r[3]});
  for (const Row& r : rows("register_phase_deps"))
    problem.phase_orders.push_back({narrow(r[0]), narrow(r[1]), r[2], r[3]});
  for (const Row& r : rows("owner_exclusion_deps"))
    problem.owner_exclusions.push_back({narrow(r[0]), narrow(r[1]), r[2], r[3]});
  for (const Row& r : rows("resource_deps")) problem.shared_resources.push_back({narrow(r[0]), narrow(r[1])});
  for (const Row& r : rows("pipe_order_deps")) problem.pipe_order.push_back({narrow(r[0]), narrow(r[1])});
  for (const Row& r : rows("stage_order_deps")) problem.stage_order.push_back({narrow(r[0]), narrow(r[1])});
  for (const Row& r : rows("memory_groups")) problem.memories.push_back({r[0], {r.begin() + 1, r.end()}});
  return problem;
}

nb::dict to_python(const Problem& problem) {
  nb::dict fields;
  const auto list = [&](const char* name, const auto& items, const auto& show) {
    nb::list all;
    for (const auto& item : items) all.append(show(item));
    fields[name] = all;
  };
  const auto pair = [](Problem::Pair each) { return nb::make_tuple(each.first, each.second); };
  const auto four = [](const auto& each) {
    const auto& [a, b, c, d] = each;
    return nb::make_tuple(a, b, c, d);
  };
  fields["num_stages"] = problem.most_versions;
  list("latencies", problem.tasks, [](const Problem::Task& task) { return task.latency; });
  list("iis", problem.tasks, [](const Problem::Task& task) { return task.busy; });
  list("resource_flags", problem.tasks, [](const Problem::Task& task) { return task.pipes; });
  list("manual_stages", problem.tasks, [](const Problem::Task& task) { return task.stage; });
  list("data_deps", problem.dependencies, four);
  list("register_phase_deps", problem.phase_orders, four);
  list("owner_exclusion_deps", problem.owner_exclusions, four);
  list("resource_deps", problem.shared_resources, pair);
  list("pipe_order_deps", problem.pipe_order, pair);
  list("stage_order_deps", problem.stage_order, pair);
  list("memory_groups", problem.memories, [](const Problem::Memory& memory) {
    Row group{memory.capacity};
    group.insert(group.end(), memory.buffers.begin(), memory.buffers.end());
    return group;
  });
  fields["buffer_sizes"] = problem.buffer_bytes;
  fields["enable_offset"] = problem.offset;
  fields["manual_schedule"] = problem.manual;
  return fields;
}

nb::tuple to_python(const Solution& solution, bool offset) {
  constexpr const char* kVerdicts[] = {"feasible", "infeasible", "out of budget"};
  nb::list trials;
  for (const auto& [interval, verdict] : solution.trials)
    trials.append(nb::make_tuple(interval, kVerdicts[static_cast<int>(verdict)]));
  const std::vector<int> order = schedule::issue_order(solution, offset);
  return nb::make_tuple(kVerdicts[static_cast<int>(solution.verdict)], solution.is_least, solution.interval,
                        solution.starts, solution.versions, Row(order.begin(), order.end()), trials);
}

nb::list loops(const compile::Compiled& compiled) {
  nb::list all;
  for (const backend::Entry& entry : compiled.artifact.entries) {
    for (const auto& loop : entry.ascend->loops) {
      nb::list tasks;
      for (const auto& [span, what] : loop.tasks) tasks.append(nb::make_tuple(span.line, decoded(what)));
      all.append(nb::make_tuple(decoded(loop.span.file), loop.span.line, tasks, loop.buffers,
                                to_python(loop.problem), to_python(loop.solution, loop.problem.offset)));
    }
  }
  return all;
}

/// Leaves out the calls of one handshake, to test the simulator with. A `half` of "set" or "wait" leaves out
/// only that half of its flag.
void remove_handshake(std::optional<ir::Block>& code, int number, std::string_view half) {
  if (!code || number == 0) return;
  code = ir::rewrite(*code, [&](const ir::Stmt& stmt) {
    const auto* call = stmt.as<ir::Intrinsic>();
    if (!call || ir::ascend::handshake_of(*call) != number) return ir::Block{stmt};
    const ir::ascend::Opcode& opcode = ir::ascend::opcode_of(*call);
    const bool is_flag =
        opcode.family == ir::ascend::Family::Flag || opcode.family == ir::ascend::Family::CoreFlag;
    const bool goes = half.empty() || (is_flag && opcode.has(ir::ascend::kWaits) == (half == "wait"));
    return goes ? ir::Block() : ir::Block{stmt};
  });
}

nb::list handshakes(const compile::Compiled& compiled) {
  std::set<int> numbers;
  const ir::ascend::Program& program = compiled.artifact.entries.at(0).ascend->program;
  for (const auto* code : {&program.cube, &program.vector}) {
    ir::walk(code->value_or(ir::Block()), [&](const ir::Stmt& stmt) {
      if (const auto* call = stmt.as<ir::Intrinsic>()) numbers.insert(ir::ascend::handshake_of(*call));
    });
  }
  numbers.erase(0);
  nb::list all;
  for (const int number : numbers) all.append(number);
  return all;
}

/// Each argument is a tensor's (address, bytes), or a scalar's bits.
nb::list simulate(const compile::Compiled& compiled, size_t kernel, int64_t blocks, const nb::list& arguments,
                  uint64_t seed, nb::handle ignores_race, bool records, int without, std::string_view half) {
  const backend::Entry& entry = compiled.artifact.entries.at(kernel);
  std::vector<sim::ascend::Reading> readings;
  sim::ascend::Launch launch{.blocks = blocks, .seed = seed, .readings = records ? &readings : nullptr};
  launch.poll = [] {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  };
  launch.print = [](const std::string& text) {
    nb::module_::import_("sys").attr("stdout").attr("write")(decoded(text));
  };
  launch.build = [](const std::string& source, const Span& span) {
    const nb::object built = nb::module_::import_("tilelang._backends.ascend.toolchain")
                                 .attr("build_for_host")(nb::bytes(source.data(), source.size()));
    if (nb::isinstance<nb::int_>(built))
      return std::bit_cast<sim::ascend::HostFunction>(nb::cast<uintptr_t>(built));
    throw sim::ascend::Fault("unsupported", "the pipe simulator runs only C code that the host can compile",
                             {{"it is called here", span}}, nb::cast<std::string>(built));
  };
  launch.ignores_race = [&](const Span& span) {
    return nb::cast<bool>(ignores_race(decoded(span.file), span.line));
  };
  for (size_t which = 0; which < entry.arguments.size(); ++which) {
    sim::ascend::Argument& argument = launch.arguments.emplace_back(
        sim::ascend::Argument{entry.arguments[which].buffer, entry.arguments[which].var});
    if (argument.var) {
      argument.bits = nb::cast<uint64_t>(arguments[which]);
    } else {
      argument.data = std::bit_cast<std::byte*>(nb::cast<uintptr_t>(arguments[which][0]));
      argument.bytes = nb::cast<int64_t>(arguments[which][1]);
    }
  }
  ir::ascend::Program program = entry.ascend->program;
  remove_handshake(program.cube, without, half);
  remove_handshake(program.vector, without, half);
  try {
    sim::ascend::run(program, launch);
  } catch (const sim::ascend::Fault& fault) {
    nb::list notes;
    for (const auto& [text, span] : fault.notes)
      notes.append(nb::make_tuple(decoded(concat(span, ": ", text)), decoded(span.file), span.line));
    const nb::object error = nb::module_::import_("tilelang.simulator._fault")
                                 .attr("describe")(fault.kind, decoded(fault.message), notes, fault.hint);
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
  }
  nb::list rows;
  for (const auto& [block, core, span, r] : readings) {
    rows.append(nb::make_tuple(block, core, span.line,
                               !r.hf32          ? "off"
                               : r.hf32_to_even ? "nearest_even"
                                                : "nearest_zero",
                               std::string(1, r.direction), r.pad, r.atomic.name));
  }
  return rows;
}

}  // namespace

void bind_ascend(nb::module_& module) {
  nb::module_ ascend = module.def_submodule("ascend");
  ascend.def("is_used_by",
             [](const ir::Function& function) { return ir::ascend::find_kernel(function) != nullptr; });
  ascend.def("compile", [](ir::Function function, const std::vector<int>& outputs,
                           const backend::Options& options, int64_t freed_ub) {
    for (ir::Kernel& kernel : function.kernels)
      kernel.body.emplace_back(ir::Intrinsic{&ir::ascend::kFreedUb, {ir::index(freed_ub)}}, kernel.span);
    return compile::compile(function, outputs, {.kind = target::Target::Kind::Ascend}, options);
  });
  ascend.def("solve", [](const nb::dict& given) {
    const Problem problem = problem_from(given);
    return to_python(schedule::solve(problem), problem.offset);
  });
  ascend.def("symbol", [](const compile::Compiled& compiled, size_t kernel) {
    return compiled.artifact.entries.at(kernel).symbol;
  });
  ascend.def("loops", loops);
  ascend.def("handshakes", handshakes);
  ascend.def("simulate", simulate);
}

}  // namespace tl::bindings
