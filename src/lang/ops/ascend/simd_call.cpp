#include "lang/ops/ascend/simd_call.h"

#include "ir/build.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace ascend {

using ir::DType;
using ir::Expr;

namespace {

/// "f16 f32" as "float16 or float32".
std::string spelled_out(std::string_view types) {
  std::string text;
  while (!types.empty()) {
    const std::string_view one = types.substr(0, types.find(' '));
    types.remove_prefix(std::min(types.size(), one.size() + 1));
    text += concat(text.empty()    ? ""
                   : types.empty() ? " or "
                                   : ", ",
                   one[0] == 's'   ? "int"
                   : one[0] == 'u' ? "uint"
                   : one[0] == 'b' ? "bfloat"
                                   : "float",
                   one.substr(1));
  }
  return text;
}

Value reinterpret_any(Builder& b, const Args& args) {
  for (const auto& [value, type] : {std::pair("value", "dtype"), {"dtype", "value"}}) {
    if (!is_register(args[value])) continue;
    if (args.dtype(type).bytes() != kRegisterBytes || args.dtype(type).is_bool() ||
        to_expr(args[value])->dtype.is_bool())
      args.refuse(type, "a vector of 256 bytes, such as \"uint16x128\"");
    return ir::reinterpret(to_expr(args[value]), args.dtype(type));
  }
  return call(b, *find_op("reinterpret"), {args["value"], args["dtype"]});
}

}  // namespace

bool is_register(const Value& value) {
  return is_scalar(value) && to_expr(value)->dtype.bytes() == kRegisterBytes;
}

bool is_among(DType dtype, std::string_view names) {
  const char letter = dtype.kind == DType::Kind::BFloat ? 'b'
                      : dtype.is_float()                ? 'f'
                      : dtype.is_signed()               ? 's'
                                                        : 'u';
  return names.find(concat(letter, int{dtype.bits})) != std::string_view::npos;
}

Call::Call(Builder& b, const Args& args) : b(b), args(args) {
  if (open_scope(b) != &kSimd) mistake("ascend-scope", args.callee(), " must be inside `T.SimdVF`").raise();
}

Expr Call::data(std::string_view name, std::string_view types) const {
  if (!is_register(args[name]) || to_expr(args[name])->dtype == kPredicate)
    args.refuse(name, "a vector register of 256 bytes");
  const Expr value = to_expr(args[name]);
  if (!types.empty() && !is_among(value->dtype, types))
    args.refuse(name, "a register of " + spelled_out(types));
  return value;
}

Expr Call::data_like(std::string_view name, const Expr& other) const {
  if (other->dtype == kPredicate) return predicate(name);
  if (data(name)->dtype != other->dtype) args.refuse(name, concat("a register of ", other->dtype.lane()));
  return data(name);
}

Expr Call::predicate(std::string_view name) const {
  if (!is_register(args[name]) || to_expr(args[name])->dtype != kPredicate) args.refuse(name, "a predicate");
  return to_expr(args[name]);
}

Expr Call::data_or_predicate(std::string_view name) const {
  return is_register(args[name]) ? to_expr(args[name]) : data(name);
}

Expr Call::variable(std::string_view name, std::string_view types) const {
  const Expr value = data(name, types);
  if (value->op != ir::Op::Load)
    args.refuse(name, "a variable from `T.simd.alloc_var` or `T.simd.alloc_local`");
  return value;
}

Expr Call::mask(int bits) const {
  if (args.has("mask")) return predicate("mask");
  const Expr all = pattern(std::clamp(bits, 8, 32), "PAT_ALL", kRegisterBytes);
  all->name = "all";
  return all;
}

DType Call::element_type(std::string_view name, std::string_view types) const {
  const DType dtype = args.dtype(name).lane();
  if (types.empty()) types = "s8 u8 s16 u16 s32 u32 s64 u64 f4 f8 f16 b16 f32";
  if (dtype.is_bool() || !is_among(dtype, types)) args.refuse(name, spelled_out(types));
  return dtype;
}

int Call::width(std::string_view name) const {
  const int bits = static_cast<int>(args.integer(name, 8, 32));
  if (!is_power_of_two(bits)) args.refuse(name, "8, 16 or 32");
  return bits;
}

bool Call::merges() const {
  return args.has("mode") && args.choice("mode", {"MODE_ZEROING", "MODE_MERGING"}) == 1;
}

bool Call::means_high_half() const {
  return (args["part"].as<std::string>() ? args.choice("part", {"LOWER", "HIGHER"})
                                         : args.integer("part", 0, 1)) == 1;
}

Expr Call::pattern(int bits, const std::string& name, int lanes) const {
  return b.let(create_mask(bits, ir::ascend::word(name, lanes)));
}

void Call::emit(const Opcode& function, ir::Exprs operands) const {
  for (const Expr& operand : operands) b.use(operand);
  b.emit(ir::Intrinsic{&function, std::move(operands)});
}

Expr Call::result(const Opcode& function, DType dtype, ir::Exprs operands) const {
  const Expr made = b.let(declare_register(dtype));
  operands.insert(operands.begin(), made);
  emit(function, std::move(operands));
  return made;
}

List Call::two_results(const Opcode& function, DType first, DType second, ir::Exprs operands) const {
  const ir::Exprs made{b.let(declare_register(first)), b.let(declare_register(second))};
  operands.insert(operands.begin(), made.begin(), made.end());
  emit(function, std::move(operands));
  return {made[0], made[1]};
}

Expr Call::merged(const Expr& value, const Expr& written) const {
  return merges() ? b.let(ir::call(kMerge, {value, written}, {}, value->dtype)) : value;
}

void add(Table& table, std::string_view name, std::string_view parameters, std::string_view doc,
         std::function<Value(const Call&)> build) {
  table.push_back(
      {intern(concat("ascend.simd.", name)), parameters, Kernel, doc,
       [build = std::move(build)](Builder& b, const Args& args) { return build(Call(b, args)); }});
}

}  // namespace ascend

void add_ascend_simd(Table& table) {
  table.push_back({"ascend.reinterpret", "value, dtype", Anywhere,
                   "The same bits, of a scalar or a vector register, as another type.",
                   ascend::reinterpret_any});
  ascend::add_arithmetic(table);
  ascend::add_predicates(table);
  ascend::add_loads_and_stores(table);
  ascend::add_lane_moves(table);
}

}  // namespace tl::lang::ops
