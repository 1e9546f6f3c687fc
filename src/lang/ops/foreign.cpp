// Calling the user's own C code.
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;

/// A C++ name, perhaps qualified and with template arguments. Nothing in it can end the call it starts.
bool is_function_name(std::string_view name) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) ||
           std::string_view("_:<>, ").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return !name.empty() && std::ranges::all_of(name, allowed);
}

/// A function of CUDA that the language has under another name becomes that, so that it runs anywhere.
std::optional<Value> call_builtin(Builder& b, std::string_view name, List operands) {
  using Names = std::map<std::string_view, std::string_view>;
  static const Names kMaskFirst{{"__shfl_sync", "shfl_sync"},     {"__shfl_xor_sync", "shfl_xor"},
                                {"__shfl_up_sync", "shfl_up"},    {"__shfl_down_sync", "shfl_down"},
                                {"__ballot_sync", "ballot_sync"}, {"__any_sync", "any_sync"},
                                {"__all_sync", "all_sync"},       {"__match_any_sync", "match_any_sync"},
                                {"__syncwarp", "sync_warp"}};
  static const Names kPlain{
      {"__activemask", "activemask"}, {"__syncthreads", "sync_threads"}, {"__ffs", "__ffs"}};
  static const std::map<std::string_view, ir::DType> kTruncating{{"__float2half_rz", ir::kFloat16},
                                                                 {"__float2bfloat16_rz", ir::kBFloat16}};
  if (kPlain.contains(name)) return call(b, *find_op(kPlain.at(name)), operands);
  if (kTruncating.contains(name) && operands.size() == 1)
    return call(b, *find_op("cast"),
                {convert(operands[0], ir::kFloat32), kTruncating.at(name), std::string("rz")});
  if (!kMaskFirst.contains(name)) return std::nullopt;
  Value mask;
  if (!operands.empty()) {
    mask = operands.front();
    operands.erase(operands.begin());
  }
  return call(b, *find_op(kMaskFirst.at(name)), operands, {{"mask", mask}});
}

Expr operand_of_call(Builder& b, const Value& given) {
  // C code takes an mbarrier by reference, so a name for one stands for the mbarrier itself.
  const auto* whole = given.as<ir::Buffer>();
  if (whole && b.kernel().mbarriers.contains(*whole)) return ir::load(*whole, {ir::index(0)});
  if (Expr element = b.element_of(given); element && b.kernel().mbarriers.contains(element->buffer))
    return element;
  if (is_vector(given) && ascend::in_ascend_kernel(b)) return ascend::vector_for_c(b, to_expr(given));
  Expr operand = to_expr(given);
  if (operand->op == ir::Op::Address && operand->buffer->scope == ir::Scope::Fragment && b.in_parallel()) {
    mistake("inside-parallel", "C code cannot be given the registers of ", quoted(operand->buffer),
            " inside `T.Parallel`")
        .help("pass one element by value")
        .raise();
  }
  return operand;
}

Value call_extern(Builder& b, const Args& given) {
  // The result's type comes first, or by keyword.
  List rest = *given["args"].as<List>();
  Value dtype = given["dtype"];
  if (dtype.is_none() && !rest.empty()) {
    dtype = rest.front();
    rest.erase(rest.begin());
  }
  const ir::DType result = given.with("dtype", dtype).dtype("dtype");
  const auto* name = rest.empty() ? nullptr : rest.front().as<std::string>();
  if (!name || !is_function_name(*name)) {
    mistake("bad-argument", given.callee(), " needs the name of a C function after the type of its result")
        .raise();
  }
  if (const auto value = call_builtin(b, *name, List(rest.begin() + 1, rest.end())))
    return value->is_none() || result == ir::kVoid ? *value : Value(convert(*value, result));
  ir::Exprs operands;
  for (const Value& operand : std::span(rest).subspan(1)) operands.push_back(operand_of_call(b, operand));
  // TileLang's device library has one function for each `wgmma`, which programs call by name.
  const Expr made = ir::call_foreign(*name, std::move(operands), result,
                                     name->starts_with("tl::wgmma_") ? ir::kForeignMma : ir::kForeignCall);
  if (result != ir::kVoid || !b.in_kernel()) return b.expect_use(made);
  b.evaluate(made);
  return {};
}

/// The `__global__` function becomes a device function, which a kernel with the same grid calls.
Value launch_source(Builder& b, const Args& args) {
  const std::string &source = args.text("source_code_or_path"), &entry = args.text("entry_name");
  if (!is_function_name(entry) || source.find(entry) == std::string::npos)
    args.refuse("entry_name", "the name of a `__global__` function in the source");
  const std::string prelude =
      concat(args.has("prelude") ? args.text("prelude") : "", "\n\n#ifndef __CUDA_ARCH__\n",
             "#error \"`T.CUDASourceCodeKernel` needs a CUDA target\"\n#endif\n",
             "#undef __global__\n#undef __launch_bounds__\n#define __global__ __device__ __forceinline__\n",
             "#define __launch_bounds__(...)\n", source, "\n\n#undef __global__\n#undef __launch_bounds__\n",
             "#define __global__ __attribute__((global))\n",
             "#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))\n");
  const Value launch =
      call(b, *find_op("Kernel"), *args["blocks"].as<List>(),
           {{"threads", args["threads"]}, {"cluster_dims", args["cluster_dims"]}, {"prelude", prelude}});
  const Builder::ScopeId scope = b.begin_with(*launch.as<Construct>()).first;
  ir::Exprs operands, sizes;
  for (const ir::Param& param : b.result().function.params) {
    const ir::Buffer& tensor = param.buffer;
    operands.push_back(tensor ? ir::address(tensor, ir::Region::whole(tensor).origin, ir::Access::ReadWrite)
                              : param.var);
    if (!tensor) continue;
    sizes.insert(sizes.end(), tensor->shape.begin(), tensor->shape.end());
    sizes.insert(sizes.end(), tensor->strides.begin(), tensor->strides.end());
  }
  for (const Expr& size : sizes) {
    ir::walk(size, [&](const Expr& e) {
      if (e->op == ir::Op::Var && !std::ranges::count(operands, e)) operands.push_back(e);
    });
  }
  b.evaluate(ir::call_foreign(entry, std::move(operands)));
  b.end(scope);
  return {};
}

ir::Access access_argument(const Args& args, std::string_view name) {
  if (args[name].as<std::string>()) return static_cast<ir::Access>(args.choice(name, {"r", "w", "rw"}) + 1);
  return static_cast<ir::Access>(args.integer(name, 1, 3));
}

Expr address(Builder& b, const Args& args, std::string_view name, ir::Access access,
             const ir::Exprs& extents) {
  const Operand operand = to_operand(b, args, name);
  const ir::Region& region = operand.region;
  const auto is_zero = [](const Expr& index) { return ir::is_int(index, 0); };
  if (region.buffer->scope == ir::Scope::Fragment && !std::ranges::all_of(region.origin, is_zero))
    args.refuse(name, "in global, shared or local memory, or the start of a fragment");
  ir::Exprs indices = region.origin;
  if (args.has("offset") && as_integer(args["offset"]) != 0) {
    if (!region.buffer->strides.empty()) args.refuse("offset", "0 for a strided tensor");
    indices = ir::unflatten(ir::flatten(indices, region.buffer->shape) + args.index("offset"),
                            region.buffer->shape);
  }
  int64_t elements = operand.is_point() && extents.empty() ? 0 : 1;
  for (const Expr& extent : extents.empty() ? region.extents : extents)
    elements *= ir::as_int(extent).value_or(0);
  return ir::address(region.buffer, std::move(indices), access, elements);
}

}  // namespace

void add_foreign(Table& table) {
  table.push_back(
      {"CUDASourceCodeKernel",
       "*blocks, threads=None, source_code_or_path, entry_name='main_kernel', cluster_dims=None, "
       "prelude=None",
       Function, "Launches a `__global__` function on the parameters, followed by the sizes in their shapes.",
       launch_source});
  table.push_back({"call_extern", "*args, dtype=None", Anywhere,
                   "`T.call_extern(dtype, name, ...)` calls a C function of the kernel's prelude.",
                   call_extern});
  add_alias(table, "call_pure_extern", "call_extern");
  table.push_back({"import_source", "source=None", Function, "Adds C code to the kernel's prelude.",
                   [](Builder& b, const Args& args) {
                     std::string& prelude = b.kernel().prelude;
                     if (args.has("source") && prelude.find(args.text("source")) == std::string::npos) {
                       prelude += concat("\n\n", args.text("source"), "\n\n");
                     }
                     return Value();
                   }});
  table.push_back(
      {"address_of", "obj", Kernel, "A pointer to an element, through which C code may read and write.",
       [](Builder& b, const Args& args) { return address(b, args, "obj", ir::Access::ReadWrite, {}); }});
  table.push_back({"access_ptr", "base, access_type='r', *extents, offset=0, extent=None, ignore_last_ndim=0",
                   Kernel,
                   "A pointer through which C code reads (\"r\"), writes (\"w\") or does both (\"rw\").",
                   [](Builder& b, const Args& args) {
                     if (args.integer("ignore_last_ndim") != 0) args.refuse("ignore_last_ndim", "0");
                     return address(b, args, "base", access_argument(args, "access_type"),
                                    args.shape(args.has("extent") ? "extent" : "extents"));
                   }});
  table.push_back({".access_ptr",
                   "self, access_mask, ptr_type='handle', content_lanes=1, offset=0, extent=None", Kernel,
                   "A pointer into the buffer, as from `T.access_ptr`.", [](Builder& b, const Args& args) {
                     return address(b, args, "self", access_argument(args, "access_mask"),
                                    args.has("extent") ? args.shape("extent") : ir::Exprs());
                   }});
  table.push_back({"__ldg", "load_or_buf, index=None", Kernel,
                   "Reads an element of a tensor that the kernel does not write.",
                   [](Builder&, const Args& args) -> Value {
                     if (!args.has("index")) return args.scalar("load_or_buf");
                     const ir::Buffer& buffer = args.buffer("load_or_buf");
                     if (args.indices("index").size() != buffer->shape.size())
                       args.refuse("index", "one index for each axis");
                     return ir::load(buffer, args.indices("index"));
                   }});
}

}  // namespace tl::lang::ops
