#include "compile/formulas.h"

#include <algorithm>

#include "ir/build.h"
#include "support/diagnostic.h"

namespace tl::compile {
namespace {

using ir::Math;
using ir::Op;
using plan::Formula;

constexpr std::pair<Op, Formula::Op> kOperations[] = {
    {Op::Cast, Formula::Op::Convert}, {Op::Add, Formula::Op::Add},
    {Op::Sub, Formula::Op::Sub},      {Op::Mul, Formula::Op::Mul},
    {Op::Div, Formula::Op::Div},      {Op::TruncDiv, Formula::Op::Div},
    {Op::TruncMod, Formula::Op::Mod}, {Op::FloorDiv, Formula::Op::FloorDiv},
    {Op::Min, Formula::Op::Min},      {Op::FloorMod, Formula::Op::FloorMod},
    {Op::Max, Formula::Op::Max},      {Op::BitAnd, Formula::Op::BitAnd},
    {Op::BitOr, Formula::Op::BitOr},  {Op::BitXor, Formula::Op::BitXor},
    {Op::Shl, Formula::Op::Shl},      {Op::Shr, Formula::Op::Shr},
    {Op::Eq, Formula::Op::Eq},        {Op::Lt, Formula::Op::Lt},
    {Op::Le, Formula::Op::Le},        {Op::Select, Formula::Op::Select},
};

/// The same value in terms of operations that formulas have; null if `e` needs no such help.
ir::Expr restated(const ir::Expr& e) {
  const auto& args = e->args;
  switch (e->op) {
    case Op::Ne:
      return ir::negation(ir::eq(args[0], args[1]));
    case Op::Not:
      return ir::select(args[0], ir::bool_const(false), ir::bool_const(true));
    case Op::And:
      return ir::select(args[0], args[1], ir::bool_const(false));
    case Op::Or:
      return ir::select(args[0], ir::bool_const(true), args[1]);
    case Op::Neg:
      return args[0] * -1;
    case Op::BitNot:
      return args[0] ^ -1;
    default:
      return e->op == Op::Math && e->math() == Math::Abs ? ir::max(args[0], args[0] * -1) : ir::Expr();
  }
}

}  // namespace

plan::Type plan_type(ir::DType dtype) {
  using Kind = plan::Type::Kind;
  if (dtype.kind == ir::DType::Kind::Float8E4M3) dtype.kind = ir::DType::Kind::Float8E4M3FN;
  if (dtype.is_tiny()) return {Kind::Named, dtype.bits, intern(to_string(dtype))};
  const Kind kind = dtype == ir::kPointer    ? Kind::Pointer
                    : dtype == ir::kBFloat16 ? Kind::BFloat
                    : dtype.is_bool()        ? Kind::Bool
                    : dtype.is_signed()      ? Kind::Int
                    : dtype.is_unsigned()    ? Kind::UInt
                                             : Kind::Float;
  return {kind, dtype.bits};
}

Formula to_formula(const ir::Expr& e, const ir::Exprs& symbols, Span span) {
  if (const ir::Expr simpler = restated(e)) return to_formula(simpler, symbols, span);
  Formula formula{.type = plan_type(e->dtype), .constant = {e->integer, e->real}};
  if (ir::is_constant(e)) return formula;
  if (e->op == Op::Var) {
    const auto found = std::ranges::find(symbols, e);
    if (found == symbols.end()) {
      error("unknown-size", span, "`", e->name, "` is needed here, but no argument gives its value")
          .help("use it in the shape of a tensor parameter, or make it a scalar parameter")
          .raise();
    }
    return {.op = Formula::Op::Symbol, .type = formula.type, .constant = {found - symbols.begin()}};
  }

  const auto* operation = std::ranges::find(kOperations, e->op, &std::pair<Op, Formula::Op>::first);
  if (operation != std::end(kOperations)) {
    formula.op = operation->second;
  } else if (e->op == Op::Math && plan::function_named(name_of(e->math()))) {
    formula.op = Formula::Op::Function;
    formula.function = plan::function_named(name_of(e->math()));
  } else {
    error("host-expression", span, "this value must be known before the launch, but it uses ",
          e->op == Op::Math ? concat("`", name_of(e->math()), "`") : "an operation",
          ", which only a kernel can compute")
        .raise();
  }
  for (const ir::Expr& arg : e->args) formula.args.push_back(to_formula(arg, symbols, span));
  // Sizes stay exact, so that a grid is right where int32 would overflow. The rest narrows as in a kernel.
  if (e->op == Op::Cast || e->op == Op::Select || e->dtype.is_index() || e->dtype.is_bool()) return formula;
  return {.op = Formula::Op::Convert, .type = formula.type, .args = {formula}};
}

}  // namespace tl::compile
