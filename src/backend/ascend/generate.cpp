#include "backend/ascend/generate.h"

#include "analysis/knowledge.h"
#include "backend/ascend/tasks.h"
#include "backend/common/arguments.h"
#include "backend/common/names.h"
#include "ir/build.h"
#include "ir/inspect/verify.h"
#include "ir/traverse.h"
#include "passes/simplify.h"

namespace tl::backend::ascend {
namespace {

Compiled lower(const ir::Function& function, const ir::Kernel& kernel, const Options& options,
               passes::Runner& runner, std::vector<Fact>& facts, std::vector<Diagnostic>& warnings) {
  Context context{.kernel = kernel,
                  .options = options,
                  .facts = facts,
                  .warnings = warnings,
                  .known = analysis::known_at_entry(function, kernel),
                  .sid = kernel.thread_index[0],
                  .other_sid = ir::var("other_sid"),
                  .some_iterations = ir::var("distance"),
                  .some_periods = ir::var("periods")};
  context.known.bind(context.some_periods, arith::Interval{0, 1 << 20});
  context.known.bind(context.some_iterations, arith::Interval{1, 1 << 20});
  for (const ir::Stmt& stmt : kernel.body) {
    if (const auto* fact = stmt.as<ir::Assume>()) context.known.assume(fact->condition);
  }

  const auto find_malformed = [&](const ir::Block& code) {
    return ir::find_malformed(function, kernel, with_declarations(code, true));
  };
  ir::Block body;
  const auto rewrite = [&](std::string_view pass, ir::Block result) {
    body = std::move(result);
    runner.show(pass, [&] { return to_string(body); }, [&] { return find_malformed(body); });
  };
  const auto run = [&](std::string_view pass, const std::function<void(Context&)>& apply) {
    apply(context);
    runner.show(
        pass, [&] { return tasks_as_text(context); },
        [&] { return find_malformed(tasks_as_block(context.root)); });
  };

  // From the dialect to operations that the chip has.
  rewrite("count_cores", count_cores(context));
  rewrite("simplify", passes::simplify(body, context.known));
  rewrite("prepare_operations", prepare_operations(body, context));
  if (options.auto_schedule) rewrite("clear_unwritten_edges", clear_unwritten_edges(body, context));
  if (context.vector_cores == 2)
    rewrite("compute_for_both_vector_cores", compute_for_both_vector_cores(body, context));
  rewrite("settle_scopes", settle_thread_scopes(body, context));

  // From statements to a schedule of tasks.
  run("cut_into_tasks", std::bind_front(cut_into_tasks, body));
  run("place_on_cores", place_on_cores);
  run("measure_tiles", measure_tiles);
  if (options.auto_schedule) run("schedule_tasks", schedule_tasks);
  if (!options.auto_schedule) run("keep_source_order", keep_source_order);
  run("pack_memory", pack_memory);
  if (options.auto_schedule) run("insert_handshakes", insert_handshakes);

  // From the schedule to the code of each kind of core.
  Program& program = context.compiled.program;
  InstructionSelector selector(context);
  if (context.has_cube)
    rewrite("assemble_cube", program.cube.emplace(assemble(Side::Cube, context, selector)));
  if (context.has_vector) {
    ir::append(program.vector.emplace(checks_of_sizes(context)), assemble(Side::Vector, context, selector));
    rewrite("assemble_vector", *program.vector);
  }
  selector.check_pitches();
  program.vector_cores = context.vector_cores;
  program.prelude = kernel.prelude;
  program.block_index = kernel.block_index[0];
  program.vector_core_index = context.sid;
  return std::move(context.compiled);
}

}  // namespace

Artifact generate(const ir::Function& function, const Options& options, passes::Runner& runner) {
  Artifact artifact{.source = "#include \"tl_ascend.h\"\n", .headers = embedded::backend_ascend()};
  std::vector<Fact>& facts = options.explanations ? *options.explanations : artifact.facts;
  Names symbols;
  std::set<std::string> preludes;
  for (const ir::Kernel& kernel : function.kernels) {
    Entry& entry = artifact.entries.emplace_back();
    entry.symbol = symbols.fresh(kernel.name.empty() ? function.name + "_kernel" : kernel.name);
    entry.ascend =
        std::make_shared<const Compiled>(lower(function, kernel, options, runner, facts, artifact.warnings));
    entry.shared_bytes = entry.ascend->ub_bytes;
    entry.arguments = arguments_of(function, kernel);
    if (!kernel.prelude.empty() && preludes.insert(kernel.prelude).second)
      artifact.source += '\n' + kernel.prelude + '\n';
    artifact.source += '\n' + print_kernel(kernel, entry);
  }
  if (options.explanations) artifact.facts = facts;
  return artifact;
}

}  // namespace tl::backend::ascend
