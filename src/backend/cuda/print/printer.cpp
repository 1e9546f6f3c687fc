#include "backend/cuda/print/printer.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "arith/addressing.h"
#include "backend/common/arguments.h"
#include "backend/cuda/instructions.h"
#include "backend/cuda/pairs/packed.h"
#include "backend/cuda/print/tile_symbols.h"
#include "backend/cuda/print/unrolling.h"
#include "gpu/layout/storage.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/instructions/hints.h"
#include "ir/traverse.h"
#include "passes/types/narrow_operands.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Expr;
using ir::Op;

/// Vector instructions need their tensors aligned to the width of the access.
void require_alignments(const ir::Block& body, std::vector<Entry::Argument>& arguments) {
  ir::walk(body, [&](const ir::Stmt& stmt) {
    const ir::ExprNode* call = ir::issued(stmt, ir::kAligned);
    if (!call) return;
    for (const Expr& arg : call->args) {
      if (arg->op != Op::Address) continue;
      const auto argument = std::ranges::find(arguments, arg->buffer.storage(), &Entry::Argument::buffer);
      if (argument != arguments.end())
        argument->alignment =
            std::max(argument->alignment,
                     arg->integer ? static_cast<int>(arg->integer) * arg->buffer->dtype.bytes() : 16);
    }
  });
}

/// What explains a spill. The threads that are to run at once share a multiprocessor's registers, evenly
/// unless `setmaxnreg` moves some.
void count_registers(const ir::Kernel& kernel, const Context& context, Entry& entry) {
  constexpr int kStep = 8;
  constexpr int64_t kWarpOnEachScheduler = 128;

  const int64_t warps_of_block = ceil_div(kernel.thread_count(), 32);
  const auto threads = static_cast<int>(
      round_up(warps_of_block * 32 * std::max(1, kernel.min_blocks_per_sm), kWarpOnEachScheduler));
  int& budget = entry.register_budget;
  budget = std::min(context.chip.thread_registers, context.chip.block_registers / threads / kStep * kStep);

  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    if (const auto* call = ir::issued(stmt, ir::kSetRegisters)) budget = std::max(budget, call->attribute(0));
    const auto* alloc = stmt.as<ir::Alloc>();
    if (!alloc || !alloc->buffer->span) return;
    const ir::Buffer& array = alloc->buffer;
    if (array->scope == ir::Scope::Fragment || array->scope == ir::Scope::Local)
      entry.registers[array->name] = ceil_div(product(ir::static_shape(array)) * array->dtype.bytes(), 4);
  });
}

/// The float16 that has exactly this value, if there is one at hand.
Expr as_half(const Expr& e) {
  if (e->dtype == ir::kFloat16) return e;
  if (e->dtype != ir::kFloat32) return {};
  if (e->op == Op::Cast && e->args[0]->dtype == ir::kFloat16) return e->args[0];
  const Expr rounded = e->op == Op::Float ? ir::float_const(e->real, ir::kFloat16) : Expr();
  return rounded && rounded->real == e->real ? rounded : Expr();
}

constexpr std::string_view kHalvesOfC = "#include \"tl_c_halves.cuh\"\n";
constexpr std::string_view kFloat8OfC = "#include \"tl_c_float8.cuh\"\n";
constexpr std::string_view kHelpersOfC = "#include \"tl_c_helpers.cuh\"\n";
constexpr std::string_view kWgmmaOfC = "#include \"tl_c_wgmma.cuh\"\n";

/// NVRTC declares C's mathematical functions and its own, some also with an `f`. No kernel can have such a
/// name.
std::string symbol_for(const ir::Function& function, const ir::Kernel& kernel) {
  constexpr std::string_view kFunctions =
      " abs acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh cospi cyl_bessel_i0 "
      "cyl_bessel_i1 erf erfc "
      "erfcinv erfcx erfinv exp exp10 exp2 expm1 fabs fdim fdivide floor fma fmax fmin fmod free frexp hypot "
      "ilogb j0 j1 jn labs "
      "ldexp lgamma llabs llmax llmin llrint llround log log10 log1p log2 logb lrint lround malloc max min "
      "mod modf nan nearbyint "
      "nextafter norm norm3d norm4d normcdf normcdfinv pow rcbrt remainder remquo rhypot rint rnorm rnorm3d "
      "rnorm4d round "
      "rsqrt scalbln scalbn sin sincos sincospi sinh sinpi sqrt tan tanh tgamma trunc ullmax ullmin umax "
      "umin y0 y1 yn ";
  const auto is_listed = [&](std::string_view name) {
    return kFunctions.find(concat(' ', name, ' ')) != std::string_view::npos;
  };
  const std::string& name = kernel.name;
  if (name.empty()) return function.name + "_kernel";
  return is_listed(name) || (name.ends_with('f') && is_listed(name.substr(0, name.size() - 1)))
             ? name + "_kernel"
             : name;
}

/// What C code that was written for nvcc takes for granted. CUDA's headers are slow to read, so only if
/// named.
std::string headers_for(std::string_view prelude) {
  const auto names = [&](std::string_view word) { return prelude.find(word) != std::string_view::npos; };
  return concat("#include \"tl_c_types.cuh\"\n", names("half") || names("bfloat16") ? kHalvesOfC : "",
                names("fp8") ? kFloat8OfC : "",
                names("tl::") || names("namespace tl") || names("smem_ptr_to") || names("CUtensorMap")
                    ? kHelpersOfC
                    : "",
                names("wgmma_ss") || names("wgmma_rs") ? kWgmmaOfC : "");
}

}  // namespace

std::string CudaPrinter::parameter(const Entry::Argument& argument, const ir::Effects& effects,
                                   bool starts_early) {
  if (argument.var) return concat(type_name(argument.var->dtype), " ", names_.declare(argument.var));
  const bool written = effects.written.contains(argument.buffer);
  // The assembler moves loads from read-only tensors freely, even above the wait for the kernel that writes
  // them.
  const bool may_alias = !lowered_->kernel.may_alias.empty() || starts_early;
  // What threads both write and read may pass between them at a barrier, which `restrict` would hide.
  const bool exclusive = !may_alias && !(written && effects.read.contains(argument.buffer));
  return concat(written ? "" : "const ", storage_type_name(argument.buffer->dtype),
                exclusive ? "* __restrict__ " : "* ", names_.declare(argument.buffer));
}

void CudaPrinter::declare_indices(const ir::Kernel& original) {
  const auto& [x, y, z] = original.threads;
  const bool is_flat = lowered_->kernel.thread_count() > original.thread_count();
  has_depth_ = z > 1;
  const std::string thread = names_.declare(lowered_->context.thread);
  out_.line("const int ", thread, " = threadIdx.x", y > 1 && !is_flat ? concat(" + threadIdx.y * ", x) : "",
            z > 1 && !is_flat ? concat(" + threadIdx.z * ", x * y) : "", ";");

  out_.line("__builtin_assume((unsigned)", thread, " < ", lowered_->kernel.thread_count(), "u);");

  std::string block = "blockIdx";
  if (const int width = lowered_->kernel.raster_width; width > 1) {
    block = names_.fresh("block");
    const auto size = [&](int axis) {
      const auto blocks = ir::as_int(original.grid[axis]);
      return blocks.value_or(0) > 0 ? concat(*blocks) : concat("gridDim.", "xy"[axis]);
    };
    out_.line("const uint3 ", block, " = tl::rasterized_block<", width, ", ",
              original.raster_columns ? "true" : "false",
              original.cluster_size() > 1 ? concat(", ", original.cluster[0], ", ", original.cluster[1]) : "",
              ">(", size(0), ", ", size(1), ");");
  }
  for (int axis = 0; axis < 3; ++axis) {
    const Expr& index = original.block_index[axis];
    if (ir::is_int(original.grid[axis], 1)) {
      names_.alias(index, "0");
    } else {
      out_.line("const int ", names_.declare(index), " = ", block, ".", "xyz"[axis], ";");
    }
  }
}

Entry CudaPrinter::add_kernel(const ir::Function& function, const ir::Kernel& original,
                              const LoweredKernel& lowered) {
  lowered_ = &lowered;
  const ir::Kernel& kernel = lowered.kernel;
  const Context& context = lowered.context;

  names_.reserve(original);
  if (!original.prelude.empty() && preludes_.insert(original.prelude).second)
    out_.verbatim(headers_for(original.prelude) + original.prelude);

  Entry entry{.symbol = names_.fresh(symbol_for(function, original)),
              .arguments = arguments_of(function, original),
              .shared = lowered.shared.tiles,
              .span = original.span};
  require_alignments(kernel.body, entry.arguments);
  entry.cooperative = ir::contains(
      kernel.body, [](const ir::Stmt& s) { return s.as<ir::Barrier>() && s.as<ir::Barrier>()->whole_grid; });
  entry.may_start_early = ir::issues(kernel.body, ir::kWaitForPrerequisites);
  entry.requirements = lowered.maps.requirements;

  const Scope scope(*this);
  known_ = context.known;
  const ir::Effects effects = ir::effects_of(kernel.body);
  std::string parameters = join(entry.arguments, ", ", [&](const Entry::Argument& argument) {
    return parameter(argument, effects, entry.may_start_early);
  });
  for (const auto& [pointer, map] : lowered.maps.all) {
    const std::string name = names_.fresh(pointer->name);
    parameters += ", const __grid_constant__ tl::TensorMap " + name;
    names_.alias(pointer, "&" + name);
    entry.maps.push_back(map);
    int& alignment =
        std::ranges::find(entry.arguments, map.tensor.storage(), &Entry::Argument::buffer)->alignment;
    alignment = std::max(alignment, passes::is_spread(map.tensor) ? 32 : 16);  // As the driver demands.
  }
  entry.added_threads = kernel.thread_count() - original.thread_count();
  if (entry.added_threads > 0) {
    known_.bind(context.thread, kernel.thread_count());
    known_.bind(context.warp, kernel.thread_count() / 32);
  }
  count_registers(kernel, context, entry);
  out_.line();
  mark_line(kernel.span);
  out_.open("extern \"C\" __global__ void __launch_bounds__(", kernel.thread_count(), ", ",
            std::max(1, kernel.min_blocks_per_sm), ") ",
            kernel.cluster_size() > 1 ? concat("__cluster_dims__(", join(kernel.cluster, ", "), ") ") : "",
            entry.symbol, "(", parameters, ")");
  declare_indices(original);
  for (const SharedPlacement& placed : lowered.shared.tiles) {
    const std::string type = storage_type_name(placed.buffer->dtype);
    out_.line(type, "* const ", names_.declare(placed.buffer), " = (", type, "*)(",
              base_of(placed, lowered.may_be_overrun, definitions_), " + ", placed.offset, ");");
    entry.shared_bytes = std::max(entry.shared_bytes, placed.offset + placed.bytes);
  }

  emit_block(kernel.body);

  out_.close();
  return entry;
}

std::string CudaPrinter::source(const target::Target& target) const {
  std::string top =
      concat("#include \"tilewright.cuh\"\n", target.has_tma() ? "#include \"tl_hopper.cuh\"\n" : "",
             target.has_tensor_memory() ? "#include \"tl_blackwell.cuh\"\n" : "");
  if (!instructions_.empty()) top += concat("\nnamespace tl {\n", instructions_, "}  // namespace tl\n");
  return concat(top, table_definitions("static __device__ const"), join(definitions_, ""), out_.text());
}

SharedOffset CudaPrinter::shared_offset(const ir::Buffer& tile, const ir::Exprs& indices) const {
  constexpr int64_t kBaseAlignment = 1024;
  const auto& tiles = lowered_->shared.tiles;
  const auto placed = std::ranges::find(tiles, tile.storage(), &SharedPlacement::buffer);
  return split_offset(lowered_->storage.offset(tile, indices, known_) * tile->dtype.bytes(),
                      lowered_->context.thread,
                      placed == tiles.end() ? 1 : std::gcd(placed->offset, kBaseAlignment), known_);
}

std::string CudaPrinter::operands_of(const ir::Buffer& tile, const SharedOffset& offset) {
  return concat(pointer(tile), ", ", print(offset.own), ", ",
                offset.flip ? concat(print(offset.flip), ", ") : "", print(offset.common));
}

Code CudaPrinter::shared_address(const Expr& address) {
  return {concat("tl::shared_address(",
                 operands_of(address->buffer, shared_offset(address->buffer, address->args)), ')')};
}

/// An access can add a constant to its pointer for free, but NVRTC does not take one out of a 32-bit offset.
/// So an address is built in steps: what no loop changes, what loops do, and what unrolling makes constant.
/// An example is `(A + (row * 4096 + column) + k * 64)[r * 8]`.
Code CudaPrinter::global_element(const ir::Buffer& tensor, const ir::Exprs& indices, bool for_cp_async) {
  const Expr offset = arith::element_offset(tensor, indices, known_);
  const arith::Sum sum = known_.normalize(offset);
  // Taking away only what is not negative keeps the rest inside its type.
  arith::Sum base{.constant = std::min<int64_t>(sum.constant, 0)}, moving,
      fixed{.constant = sum.constant - base.constant};
  for (const arith::Sum::Term& term : sum.terms) {
    bool counts = term.coefficient > 0 && !term.atom->reads_memory, is_fixed = true;
    ir::walk(term.atom, [&](const Expr& e) {
      if (e->op != Op::Var) return;
      counts &= counters_.contains(e);
      is_fixed &= counts && counters_.at(e);
    });
    (!counts || known_.bounds(term.atom).min < 0 ? base : is_fixed ? fixed : moving).terms.push_back(term);
  }
  const auto fits = [&](const arith::Sum& part) {
    return known_.bounds(part.to_expr(ir::kInt64)).inside(0, INT32_MAX);
  };
  // Within 32 bits, one sum is cheaper than two steps.
  if (offset->dtype == ir::kInt32 || !fits(moving)) base.add(std::exchange(moving, {}));
  if (fixed == arith::Sum{}) std::swap(fixed, moving);
  if (base.is_constant() || fixed == arith::Sum{} || !fits(fixed)) return Printer::element(tensor, indices);
  const auto step = [&](const arith::Sum& part, ir::DType type) {
    return part == arith::Sum{} ? "" : concat(" + ", print(part.to_expr(type)).as(Binding::Product));
  };
  const std::string start = concat(pointer(tensor), step(base, offset->dtype), step(moving, ir::kInt32));
  constexpr int64_t kReachOfCpAsync = 2048;
  arith::Sum far;
  for (const arith::Sum::Term& term : fixed.terms) {
    if (term.coefficient * tensor->dtype.bytes() > kReachOfCpAsync) far.terms.push_back(term);
  }
  if (!for_cp_async || has_depth_ || far.is_constant() || !fits(arith::Sum().add(far, tensor->dtype.bytes())))
    return {concat('(', start, ")[", print(fixed.to_expr(ir::kInt32)), ']')};
  return {concat("tl::step_far(", start, ", ", print(far.to_expr(ir::kInt32)), ")[",
                 print(fixed.add(far, -1).to_expr(ir::kInt32)), ']')};
}

/// The program's own C code has CUDA's types for narrow floats, and may take any pointer as mutable.
Code CudaPrinter::call_foreign(const Expr& e) {
  const auto operand = [&](const Expr& arg) {
    const bool is_address = arg->op == Op::Address;
    const ir::DType dtype = is_address ? arg->buffer->dtype : arg->dtype;
    if (is_narrow_float(dtype)) {
      definitions_.emplace(kHalvesOfC);
      return concat("tl::to_c(", print(arg), ")");
    }
    if (!float8_in_c(dtype).empty()) {
      definitions_.emplace(kFloat8OfC);
      return float8_to_c(arg);
    }
    const auto& maps = lowered_->maps.all;
    if (std::ranges::any_of(maps, [&](const auto& map) { return map.first == arg; })) {
      definitions_.emplace(kHelpersOfC);
      return concat("*(const CUtensorMap*)", print(arg));
    }
    return concat(is_address ? concat("(", storage_type_name(dtype), "*)") : "", print(arg));
  };
  const std::string text = concat(e->name, "(", join(e->args, ", ", operand), ")");
  if (e->name.starts_with("tl::"))
    definitions_.emplace(ir::calls(e, ir::kForeignMma) ? kWgmmaOfC : kHelpersOfC);
  if (!float8_in_c(e->dtype).empty()) {
    definitions_.emplace(kFloat8OfC);
    return float8_from_c(text, e->dtype);
  }
  if (!is_narrow_float(e->dtype)) return {text};
  definitions_.emplace(kHalvesOfC);
  return {concat(type_name(e->dtype), "_from_c(", text, ")")};
}

std::string CudaPrinter::function_for(const ir::ExprNode& call) {
  const ir::Instruction& instruction = *call.instruction;
  const auto define = &instruction == &ir::kWarpMma        ? define_mma
                      : &instruction == &ir::kLoadMatrices ? define_ldmatrix
                                                           : instruction.define;
  std::string form = ir::callee_of(call);
  if (!define) return form;
  std::string& name = instruction_names_[form];
  if (!name.empty()) return name;
  const std::string text = concat(instruction.name, define(*call.table));
  const std::string stem = text.substr(0, text.find('('));
  const int alike = forms_named_[stem]++;
  name = alike == 0 ? stem : concat(stem, '_', alike);
  instructions_ += concat("TL_INLINE void ", name, text.substr(stem.size()));
  return name;
}

Code CudaPrinter::print_call(const Expr& e) {
  if (ir::is_foreign(e)) return call_foreign(e);
  if (ir::calls(e, ir::kActiveMask)) return call("__activemask", e->args);
  if (ir::calls(e, ir::kMatchAny)) return call("__match_any_sync", e->args);
  if (ir::calls(e, ir::kReduceWarp))
    return print(lowered_->context.chip.reduce_warp(static_cast<ir::Combiner>(e->attribute(0)), e->args[0]));
  if (!e->name.empty()) return Printer::print_call(e);
  std::vector<Code> operands;
  for (const Expr& operand : e->args) {
    const ir::Operand kind = ir::operand_kind(*e->instruction, operands.size());
    if (ir::calls(e, ir::kAsyncCopy) && kind == Address && operand->buffer->scope == ir::Scope::Global) {
      operands.push_back({"&" + global_element(operand->buffer, operand->args, true).as(Binding::Atom)});
      continue;
    }
    if (kind != Tiles) operands.push_back(kind == Shared ? shared_address(operand) : print(operand));
  }
  return {concat("tl::", function_for(*e), '(', join(operands, ", "), ')')};
}

Code CudaPrinter::print(const Expr& e) {
  if (e->op >= Op::Eq && e->op <= Op::Le) {
    constexpr std::string_view kTests[] = {"tl::equal", "tl::unequal", "tl::less", "tl::at_most"};
    const ir::Exprs halves = ir::map_all(e->args, as_half);
    if (halves[0] && halves[1])
      return call(kTests[static_cast<int>(e->op) - static_cast<int>(Op::Eq)], halves);
  }
  if (e->op != Op::Address || e->buffer->scope != ir::Scope::TensorMemory) return Printer::print(e);
  const TensorMemory& memory = lowered_->tensor_memory;
  return print(memory.base + memory.first_columns.at(e->buffer.storage()));
}

/// Written out in place it would repeat its operand, and NVRTC takes minutes over a few nested ones.
std::string CudaPrinter::define_conversion(ir::DType from, ir::DType to) {
  const std::string name = concat(from, "_to_", to);
  if (conversions_.insert(name).second) {
    const Scope scope(*this);
    const Expr value = ir::var("value", from);
    names_.alias(value, "value");
    const Code result = Printer::print_cast(ir::make({.op = Op::Cast, .dtype = to, .args = {value}}));
    definitions_.insert(concat("namespace tl {\nTL_INLINE ", type_name(to), ' ', name, '(', type_name(from),
                               " value) {\n  return ", result, ";\n}\n}  // namespace tl\n"));
  }
  return "tl::" + name;
}

Code CudaPrinter::print_cast(const Expr& e) {
  if (const Expr steps = ir::through_word(e)) return print(steps);
  // An integer that float32 holds exactly is rounded only once on its way through.
  if (is_narrow_float(e->dtype) && e->args[0]->dtype.is_integer() &&
      known_.bounds(e->args[0]).inside(-(1 << 24), 1 << 24))
    return call(concat("tl::convert<", type_name(e->dtype), '>'), {ir::cast(e->args[0], ir::kFloat32)});
  const bool narrows = e->dtype.is_float8();
  const ir::DType tiny = narrows ? e->dtype : e->args[0]->dtype;
  if (!tiny.is_float8()) return Printer::print_cast(e);
  const std::string_view format = converted_as(tiny, lowered_->context.target);
  if (format.empty() || e->args[0]->dtype == ir::kFloat64)
    return call(define_conversion(e->args[0]->dtype, e->dtype), e->args);
  return call(concat(narrows ? "tl::to_" : "tl::from_", format), e->args);
}

Code CudaPrinter::print_narrow_float(const Expr& e) {
  if (e->dtype == ir::kFloat16 && (e->op == Op::Add || e->op == Op::Sub || e->op == Op::Mul)) {
    return call(e->op == Op::Add ? "tl::add" : e->op == Op::Sub ? "tl::sub" : "tl::mul", e->args);
  }
  if (e->dtype == ir::kFloat16 && (e->op == Op::Min || e->op == Op::Max || e->op == Op::Neg))
    return call(e->op == Op::Min ? "tl::min_f16" : e->op == Op::Max ? "tl::max_f16" : "tl::negated", e->args);
  return ir::is_fma(e) ? call("tl::fma", e->args) : Printer::print_narrow_float(e);
}

Code CudaPrinter::element(const ir::Buffer& buffer, const ir::Exprs& indices) {
  if (buffer->scope == ir::Scope::Global) return global_element(buffer, indices);
  if (!lowered_->storage.has_layout(buffer)) return Printer::element(buffer, indices);
  if (const SharedOffset offset = shared_offset(buffer, indices); offset.flip)
    return {concat("tl::swizzled(", operands_of(buffer, offset), ')')};
  return {concat(pointer(buffer).as(Binding::Atom), "[",
                 print(lowered_->storage.offset(buffer, indices, known_)), "]")};
}

void CudaPrinter::emit(const ir::Stmt& stmt) {
  if (const auto* alloc = stmt.as<ir::Alloc>();
      alloc && (alloc->buffer->scope == ir::Scope::Shared || alloc->buffer->scope == ir::Scope::TensorMemory))
    return;

  if (const auto* store = stmt.as<ir::Store>();
      store && store->value->op == Op::Shr && store->value->dtype == ir::DType{ir::DType::Kind::Int, 8}) {
    const Expr whole = ir::call_helper("tl::in_word", {store->value}, store->value->dtype);
    return Printer::emit({ir::Store{store->buffer, store->indices, whole}, stmt->span});
  }
  const auto* barrier = stmt.as<ir::Barrier>();
  if (!barrier) return Printer::emit(stmt);
  before(stmt);

  if (barrier->whole_grid) {
    out_.line("tl::sync_grid();");
  } else if (barrier->id) {
    out_.line(
        call("tl::sync_group",
             {barrier->id, barrier->threads ? barrier->threads : ir::index(lowered_->kernel.thread_count())}),
        ";");

  } else {
    out_.line("__syncthreads();");
  }
}

void CudaPrinter::before(const ir::Stmt& stmt) {
  // Line numbers go on counting after a mark, so each statement that does something needs its own.
  if (!stmt.as<ir::Alloc>() && !stmt.as<ir::For>()) mark_line(stmt->span);
}

void CudaPrinter::mark_line(const Span& span) {
  if (!span) return;
  if (std::exchange(marked_, span).file == span.file) return out_.verbatim(concat("#line ", span.line));
  // The name goes on into the PTX, where ptxas ends a string at any quote, escaped or not.
  std::string name(span.file);
  std::ranges::replace(name, '"', '\'');
  out_.verbatim(concat("#line ", span.line, " ", c_string_literal(name)));
}

std::string CudaPrinter::loop_pragma(const ir::For& loop) {
  std::string pragma = unroll_pragma(loop);
  constexpr int64_t kShortLoop = 16;
  counters_[loop.var] =
      pragma == kUnrollFully || (pragma.empty() && ir::as_int(loop.extent).value_or(INT64_MAX) <= kShortLoop);
  return pragma;
}

}  // namespace tl::backend::cuda
