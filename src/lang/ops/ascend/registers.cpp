// The setters of the configuration registers.
#include "ir/build.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops::ascend {
namespace {

using ir::Expr;
using ir::Intrinsic;

Value set_register(Builder& b, const Args& args, Register which, bool is_on, std::vector<Intrinsic> calls) {
  require_core_level(b, args.callee());
  Intrinsic setter{&kSet, ir::indices({static_cast<int>(which), is_on})};
  for (Intrinsic& each : calls) {
    for (const Expr& arg : each.args) b.use(arg);
    setter.body.emplace_back(std::move(each), b.here());
  }
  b.emit(std::move(setter));
  return {};
}

Value set_hf32(Builder& b, const Args& args) {
  if (!args.has("mode")) return set_register(b, args, Register::Hf32, false, {{&kDisableHf32}});
  const int even = args.choice("mode", {"nearest_zero", "nearest_even"});
  const Expr mode = word(concat("asc_hf32_round_mode::NEAREST_", even ? "EVEN" : "AWAY"), even);
  return set_register(b, args, Register::Hf32, true, {{&kEnableHf32}, {&kSetHf32Rounding, {mode}}});
}

Value set_atomic(Builder& b, const Args& args) {
  constexpr std::pair<ir::DType, std::string_view> kTypes[] = {
      {ir::kFloat32, "float"}, {ir::kFloat16, "float16"}, {ir::kBFloat16, "bfloat"},
      {ir::kInt8, "int8"},     {ir::kInt16, "int16"},     {ir::kInt32, "int32"}};
  const ir::Op op =
      std::array{ir::Op::Add, ir::Op::Max, ir::Op::Min}[args.choice("op", {"add", "max", "min"})];
  const auto* type =
      std::ranges::find(kTypes, args.dtype("dtype"), [](const auto& each) { return each.first; });
  if (type == std::end(kTypes)) args.refuse("dtype", "float32, float16, bfloat16, int8, int16 or int32");
  const Expr mode = word(concat(args.text("op"), '_', type->second), static_cast<int>(op));
  return set_register(b, args, Register::Atomic, true, {{&kSetAtomic, {mode, ir::number(0, type->first)}}});
}

}  // namespace

Value set_padding(Builder& b, const Args& args, const ir::Expr& value) {
  const ir::DType dtype = value->dtype;
  if (dtype.bits > 32 || dtype.lanes > 1 || dtype.is_bool() || dtype.bits < 8 || dtype.is_float8()) {
    mistake("ascend-padding",
            "a pad value is an integer of 8 to 32 bits, a float16, a bfloat16 or a float32, not ", dtype)
        .raise();
  }
  const Expr bits = ir::reinterpret(b.once(value), {ir::DType::Kind::UInt, dtype.bits});
  return set_register(b, args, Register::Padding, true, {{&kSetPadding, {bits}}});
}

void add_setters(Table& table) {
  table.push_back({"ascend.set_hf32_mode", "mode=None", Tile,
                   "Makes later GEMMs round float32 operands, by \"nearest_zero\" or \"nearest_even\".",
                   set_hf32});
  table.push_back({"ascend.set_mmad_direction", "direction", Tile,
                   "Makes later GEMMs go along \"m\" or \"n\" first.", [](Builder& b, const Args& args) {
                     const int along_n = args.choice("direction", {"m", "n"});
                     return set_register(b, args, Register::Direction, along_n,
                                         {{along_n ? &kSetDirectionN : &kSetDirectionM}});
                   }});
  table.push_back({"ascend.ascend_set_copy_pad_value", "value, dtype=None", Tile,
                   "Sets what later copies with `data_select=True` pad their rows with.",
                   [](Builder& b, const Args& args) {
                     const Value& value = args.scalar("value");
                     if (!args.has("dtype") &&
                         (value.as<int64_t>() || value.as<double>() || value.as<bool>()))
                       args.refuse("dtype", "given when `value` is a plain number");
                     return set_padding(
                         b, args, args.has("dtype") ? convert(value, args.dtype("dtype")) : to_expr(value));
                   }});
  table.push_back({"ascend.set_atomic", "op='add', dtype='float32'", Tile,
                   "Makes later copies into global memory combine with what is there.", set_atomic});
  table.push_back({"ascend.set_atomic_none", "", Tile,
                   "Makes later copies into global memory overwrite again.",
                   [](Builder& b, const Args& args) {
                     return set_register(b, args, Register::Atomic, false, {{&kClearAtomic}});
                   }});
}

}  // namespace tl::lang::ops::ascend
