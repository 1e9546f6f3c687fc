#include "compile/launch_plan.h"

#include <algorithm>

#include "backend/common/arguments.h"
#include "compile/formulas.h"
#include "compile/in_place.h"
#include "compile/size_checks.h"
#include "ir/build.h"
#include "ir/instructions/hints.h"
#include "ir/traverse.h"
#include "passes/types/narrow_operands.h"
#include "support/diagnostic.h"
#include "support/tensor_map.h"

namespace tl::compile {
namespace {

using ir::Expr;
using ir::Op;
using plan::Formula;
using Role = plan::Tensor::Role;

/// Whether `e` is `a * var + b` for some `a` and `b` without `var`.
bool is_linear_in(const Expr& e, const Expr& var) {
  if (e->op == Op::Var || !ir::uses(e, var)) return true;
  if (e->op == Op::Mul && ir::uses(e->args[0], var) && ir::uses(e->args[1], var)) return false;
  const bool linear = e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul || e->op == Op::Neg ||
                      (e->op == Op::Cast && e->dtype.is_integer());
  return linear && std::ranges::all_of(e->args, [&](const Expr& arg) { return is_linear_in(arg, var); });
}

class Planner {
 public:
  Planner(const ir::Function& function, const ir::Function& declared)
      : function_(function),
        declared_(declared),
        symbols_(backend::symbols_of(function)),
        plan_{.name = function.name} {
    for (const Expr& symbol : symbols_) plan_.symbols.push_back({symbol->name, plan_type(symbol->dtype)});
  }

  plan::Plan build(const std::vector<int>& outputs, const backend::Artifact& artifact) && {
    add_parameters(outputs);
    for (size_t i = 0; i < function_.workspaces.size(); ++i)
      add_tensor(function_.workspaces[i], declared_.workspaces[i], Role::Workspace);
    for (const ir::Stmt& check : function_.checks) add_check(check);
    auto entry = artifact.entries.begin();
    for (const ir::Kernel& kernel : function_.kernels) {
      const Expr& special = entry->condition;
      add_launch(kernel, *entry++, special ? ir::both(kernel.condition, special) : kernel.condition);
      if (special) add_launch(kernel, *entry++, ir::both(kernel.condition, ir::negation(special)));
    }
    for (const plan::Tensor& tensor : plan_.tensors) {
      if (!tensor.used && tensor.role == Role::Given) continue;
      for (const Formula& extent : tensor.shape) need(extent);
      for (const Formula& stride : tensor.strides) need(stride);
    }
    for (const ir::Kernel& kernel : function_.kernels) add_size_checks(kernel);
    check_solvable();
    plan_.separations = separations_of(declared_);
    return std::move(plan_);
  }

 private:
  void add_parameters(const std::vector<int>& outputs) {
    for (int position = 0; position < std::ssize(function_.params); ++position) {
      const ir::Param& param = function_.params[position];
      const bool is_output = std::ranges::count(outputs, position) > 0;
      if (is_output && !param.buffer) {
        error("output-not-tensor", param.span, "`out_idx` names `", param.name(), "`, which is not a tensor")
            .raise();
      }
      if (param.buffer)
        add_tensor(param.buffer, declared_.params[position].buffer, is_output ? Role::Output : Role::Given);
      if (param.buffer && param.var) plan_.tensors.back().was_pointer = true;
      if (!is_output) plan_.inputs.push_back(slot_of(param.buffer, param.var));
    }
    for (const int position : outputs) {
      plan_.outputs.push_back(slot_of(function_.params.at(position).buffer, {}).index);
    }
  }

  void add_tensor(const ir::Buffer& buffer, const ir::Buffer& declared, Role role) {
    plan::Tensor tensor{.name = buffer->name, .role = role, .type = plan_type(declared->dtype)};
    tensor.host_mapped = std::ranges::count(function_.host_mapped, buffer) > 0;
    if (tensor.host_mapped && role != Role::Given) {
      error("host-mapped-output", buffer->span, '`', buffer->name,
            "` is host-mapped, so the caller must pass it")
          .raise();
    }
    ir::Exprs shape = buffer->shape;
    ir::Exprs strides = buffer->strides;
    if (buffer->dtype.bits == 4 && !shape.empty()) {
      // The chip has this type itself, so no pass has turned it into the bytes that a call gives.
      shape.back() = (shape.back() + 1) / 2;
      for (size_t axis = 0; axis + 1 < strides.size(); ++axis) strides[axis] = strides[axis] / 2;
    }
    for (const Expr& extent : shape) tensor.shape.push_back(formula(extent, buffer->span));
    for (const Expr& stride : strides) tensor.strides.push_back(formula(stride, buffer->span));
    if (role == Role::Given) {
      add_solutions(declared, false);
      add_solutions(declared, true);
    }
    plan_.tensors.push_back(std::move(tensor));
    buffers_.push_back(buffer);
  }

  void add_solutions(const ir::Buffer& declared, bool from_stride) {
    const ir::Exprs& sizes = from_stride ? declared->strides : declared->shape;
    const Span span = declared->span;
    for (int axis = 0; axis < std::ssize(sizes); ++axis) {
      for (int symbol = 0; symbol < std::ssize(symbols_); ++symbol) {
        const Expr& var = symbols_[symbol];
        if (!ir::uses(sizes[axis], var) || !is_linear_in(sizes[axis], var)) continue;
        const auto at = [&](int value) { return ir::substitute(sizes[axis], {{var, ir::index(value)}}); };
        plan::Solution solution{.symbol = symbol,
                                .tensor = static_cast<int>(buffers_.size()),
                                .axis = axis,
                                .from_stride = from_stride,
                                .scale = ir::elements_per_unit(declared, axis, from_stride),
                                .factor = formula(at(1) - at(0), span),
                                .rest = formula(at(0), span)};
        solution.factor.collect_symbols(solution.needs);
        plan_.solutions.push_back(std::move(solution));
      }
    }
  }

  void add_check(const ir::Stmt& stmt) {
    const auto* check = stmt.as<ir::Assert>();
    if (!check) return;
    const std::string message = check->message.empty() ? "assertion failed" : check->message;
    plan_.checks.push_back({need(formula(check->condition, stmt->span)), concat(stmt->span, ": ", message)});
  }

  void add_size_checks(const ir::Kernel& kernel) {
    std::set<Expr> unused;
    for (size_t n = 0; n < symbols_.size(); ++n) {
      if (!plan_.symbols[n].needed) unused.insert(symbols_[n]);
    }
    for (const ir::Stmt& check : size_checks(function_, kernel)) {
      if (!ir::uses_any(check.as<ir::Assert>()->condition, unused)) add_check(check);
    }
  }

  plan::TensorMap describe(const backend::TensorMap& map, Span span) {
    const ir::Buffer& tensor = map.tensor;
    plan::TensorMap described{.tensor = slot_of(tensor.storage(), {}).index,
                              .type = map.type.value_or(map_type_of_size(tensor->dtype.bytes())),
                              .swizzle = map_swizzle_of_span(map.swizzle_bytes),
                              .box = {map.box.begin(), map.box.end()}};
    const bool spreads = passes::is_spread(tensor);
    if (spreads) described.type = kMapOfSpreadHalfBytes;
    const ir::Exprs strides = ir::strides_of(tensor);
    for (size_t axis = strides.size(); axis-- > 0;) {
      described.sizes.push_back(need(formula(tensor->shape[axis], span)));
      described.strides.push_back(need(formula(ir::cast(strides[axis], ir::kInt64) * tensor->dtype.bytes() /
                                                   (spreads && axis + 1 < strides.size() ? 2 : 1),
                                               span)));
    }
    described.element_bytes = tensor->dtype.bytes();
    described.steps.assign(strides.size(), 1);
    if (map.window) {
      described.steps[1] = described.steps[2] = map.window->stride;
      described.lower_corner.assign(2, map.window->lower_corner);
      described.upper_corner.assign(2, map.window->upper_corner);
    }
    return described;
  }

  void add_launch(const ir::Kernel& kernel, const backend::Entry& entry, const Expr& condition) {
    plan::Launch launch{.entry = entry.symbol,
                        .condition = need(formula(condition, kernel.span)),
                        .threads = kernel.threads,
                        .cluster = kernel.cluster,
                        .shared_bytes = entry.shared_bytes,
                        .cooperative = entry.cooperative,
                        .may_start_early = entry.may_start_early};
    for (int axis = 0; axis < 3; ++axis) launch.grid[axis] = need(formula(kernel.grid[axis], kernel.span));
    if (entry.added_threads > 0) launch.threads = {kernel.thread_count() + entry.added_threads, 1, 1};
    for (const backend::TensorMap& map : entry.maps) launch.maps.push_back(describe(map, kernel.span));
    // A launch has one window of memory that persists, so the last annotation wins.
    ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
      const ir::ExprNode* hint = ir::issued(stmt, ir::kPersistInL2);
      if (!hint) return;
      launch.persisting = slot_of(hint->args[0]->buffer, {}).index;
      launch.hit_ratio = static_cast<float>(hint->args[1]->real);
    });
    for (int axis = 0; axis < 3; ++axis) {
      if (kernel.cluster[axis] == 1) continue;
      const Expr divides =
          ir::either(ir::negation(condition), ir::eq(kernel.grid[axis] % kernel.cluster[axis], 0));
      add_check({ir::Assert{divides, "the clusters do not divide the grid"}, kernel.span});
    }
    for (const ir::Stmt& requirement : entry.requirements) {
      const auto& [holds, message] = *requirement.as<ir::Assert>();
      add_check({ir::Assert{ir::either(ir::negation(condition), holds), message}, requirement->span});
    }
    const ir::Effects effects = ir::effects_of(kernel.body);
    for (const backend::Entry::Argument& argument : entry.arguments) {
      const plan::Slot slot = launch.arguments.emplace_back(slot_of(argument.buffer, argument.var));
      if (!slot.is_tensor) {
        plan_.symbols[slot.index].needed = true;
        continue;
      }
      plan::Tensor& tensor = plan_.tensors[slot.index];
      tensor.used = true;
      tensor.written |= effects.written.contains(argument.buffer);
      tensor.alignment = std::max(tensor.alignment, argument.alignment);
      tensor.least_alignment = argument.buffer->dtype.bytes();
    }
    plan_.launches.push_back(std::move(launch));
  }

  void check_solvable() const {
    std::vector<bool> known(symbols_.size());
    for (const plan::Slot input : plan_.inputs) {
      if (!input.is_tensor) known[input.index] = true;
    }
    for (size_t round = 0; round < symbols_.size(); ++round) {
      for (const plan::Solution& solution : plan_.solutions) {
        if (std::ranges::all_of(solution.needs, [&](int n) { return known[n]; }))
          known[solution.symbol] = true;
      }
    }
    for (size_t n = 0; n < symbols_.size(); ++n) {
      if (known[n] || !plan_.symbols[n].needed) continue;
      const auto mentions = [&](const Expr& size) { return ir::uses(size, symbols_[n]); };
      const auto param = std::ranges::find_if(function_.params, [&](const ir::Param& p) {
        return p.buffer && (std::ranges::any_of(p.buffer->shape, mentions) ||
                            std::ranges::any_of(p.buffer->strides, mentions));
      });
      error("unknown-size", param->span, "`", param->name(), "` depends on `", symbols_[n]->name,
            "`, which cannot be worked out from the arguments of a call")
          .help("let it be an extent of an input tensor on its own, or make it a scalar parameter")
          .raise();
    }
  }

  [[nodiscard]] Formula formula(const Expr& e, Span span) const { return to_formula(e, symbols_, span); }

  Formula need(const Formula& formula) {
    std::vector<int> numbers;
    formula.collect_symbols(numbers);
    for (const int n : numbers) plan_.symbols[n].needed = true;
    return formula;
  }

  [[nodiscard]] plan::Slot slot_of(const ir::Buffer& buffer, const Expr& var) const {
    const auto index = buffer ? std::ranges::find(buffers_, buffer) - buffers_.begin()
                              : std::ranges::find(symbols_, var) - symbols_.begin();
    ensure(index < (buffer ? std::ssize(buffers_) : std::ssize(symbols_)),
           "a kernel takes an unknown argument");
    return {static_cast<bool>(buffer), static_cast<int>(index)};
  }

  const ir::Function& function_;
  const ir::Function& declared_;
  const ir::Exprs symbols_;
  std::vector<ir::Buffer> buffers_;  ///< One for each of the plan's tensors.
  plan::Plan plan_;
};

}  // namespace

plan::Plan plan_launches(const ir::Function& function, const ir::Function& declared,
                         const std::vector<int>& outputs, const backend::Artifact& artifact) {
  return Planner(function, declared).build(outputs, artifact);
}

}  // namespace tl::compile
