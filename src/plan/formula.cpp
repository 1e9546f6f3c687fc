#include "plan/formula.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "support/integer.h"
#include "support/text.h"

namespace tl::plan {
namespace {

using Op = Formula::Op;

using NamedFunction = std::pair<std::string_view, HostFunction>;
constexpr NamedFunction kFunctions[] = {
    {"ceil", [](double x, double) { return std::ceil(x); }},
    {"floor", [](double x, double) { return std::floor(x); }},
    {"trunc", [](double x, double) { return std::trunc(x); }},
    {"round", [](double x, double) { return std::round(x); }},
    {"nearbyint", [](double x, double) { return std::nearbyint(x); }},
    {"sqrt", [](double x, double) { return std::sqrt(x); }},
    {"log2", [](double x, double) { return std::log2(x); }},
    {"exp2", [](double x, double) { return std::exp2(x); }},
    {"pow", [](double x, double y) { return std::pow(x, y); }},
};

Value convert(Value value, Type from, Type to) {
  if (to.is_float()) {
    const double real = from.is_float() ? value.real : static_cast<double>(value.integer);
    return {.real = to.bits == 64 ? real : static_cast<float>(real)};
  }
  if (to.kind == Type::Kind::Bool) return {from.is_float() ? value.real != 0 : value.integer != 0};
  const int64_t whole = from.is_float() ? std::llrint(std::trunc(value.real)) : value.integer;
  const int spare = 64 - to.bits;
  if (to.kind == Type::Kind::Int) return {whole << spare >> spare};
  return {static_cast<int64_t>(static_cast<uint64_t>(whole) << spare >> spare)};
}

Value on_floats(Op op, double a, double b) {
  switch (op) {
    case Op::Add:
      return {.real = a + b};
    case Op::Sub:
      return {.real = a - b};
    case Op::Mul:
      return {.real = a * b};
    case Op::Div:
      return {.real = a / b};
    case Op::Min:
      return {.real = std::fmin(a, b)};
    case Op::Max:
      return {.real = std::fmax(a, b)};
    default:
      return {op == Op::Eq ? a == b : op == Op::Lt ? a < b : a <= b};
  }
}

int64_t divide(Op op, int64_t a, int64_t b) {
  if (b == 0) throw std::domain_error("division by zero");
  const bool remainder = op == Op::Mod || op == Op::FloorMod;
  if (b == -1) return remainder ? 0 : static_cast<int64_t>(0 - static_cast<uint64_t>(a));
  if (op == Op::Div || op == Op::Mod) return remainder ? a % b : a / b;
  return remainder ? floor_mod(a, b) : floor_div(a, b);
}

int64_t on_integers(Op op, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  switch (op) {
    case Op::Add:
      return static_cast<int64_t>(x + y);
    case Op::Sub:
      return static_cast<int64_t>(x - y);
    case Op::Mul:
      return static_cast<int64_t>(x * y);
    case Op::Min:
      return std::min(a, b);
    case Op::Max:
      return std::max(a, b);
    case Op::BitAnd:
      return a & b;
    case Op::BitOr:
      return a | b;
    case Op::BitXor:
      return a ^ b;
    case Op::Shl:
      return a << (y % 64);
    case Op::Shr:
      return a >> (y % 64);
    case Op::Eq:
      return a == b;
    case Op::Lt:
      return a < b;
    case Op::Le:
      return a <= b;
    default:
      return divide(op, a, b);
  }
}

}  // namespace

HostFunction function_named(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &NamedFunction::first);
  return found == std::end(kFunctions) ? nullptr : found->second;
}

std::string_view name_of(HostFunction function) {
  const auto* found = std::ranges::find(kFunctions, function, &NamedFunction::second);
  return found == std::end(kFunctions) ? "" : found->first;
}

std::string to_string(Type type) {
  if (type.kind == Type::Kind::Named) return std::string(type.name);
  constexpr std::string_view kNames[] = {"another type", "bool", "int", "uint", "float", "bfloat", "pointer"};
  const std::string_view name = kNames[static_cast<int>(type.kind)];
  const bool sized = type.kind >= Type::Kind::Int && type.kind <= Type::Kind::BFloat;
  return sized ? concat(name, type.bits) : std::string(name);
}

Value Formula::evaluate(std::span<const Value> symbols) const {
  if (op == Op::Constant) return constant;
  if (op == Op::Symbol) return symbols[constant.integer];
  const Value a = args[0].evaluate(symbols);
  if (op == Op::Convert) return convert(a, args[0].type, type);
  if (op == Op::Select) return args[a.integer ? 1 : 2].evaluate(symbols);
  const Value b = args.size() > 1 ? args[1].evaluate(symbols) : Value{};
  if (op == Op::Function) return {.real = function(a.real, b.real)};
  return args[0].type.is_float() ? on_floats(op, a.real, b.real)
                                 : Value{on_integers(op, a.integer, b.integer)};
}

void Formula::collect_symbols(std::vector<int>& numbers) const {
  if (op == Op::Symbol && std::ranges::count(numbers, constant.integer) == 0) {
    numbers.push_back(static_cast<int>(constant.integer));
  }
  for (const Formula& arg : args) arg.collect_symbols(numbers);
}

}  // namespace tl::plan
