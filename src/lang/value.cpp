#include "lang/value.h"

#include <algorithm>

namespace tl::lang {

Value::Value(bool truth) : kinds_(std::make_shared<const Kinds>(Kinds(truth))) {}
Value::Value(int number) : Value(int64_t{number}) {}
Value::Value(int64_t number) : kinds_(std::make_shared<const Kinds>(Kinds(number))) {}
Value::Value(double number) : kinds_(std::make_shared<const Kinds>(Kinds(number))) {}
Value::Value(std::string text) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(text)))) {}
Value::Value(const char* text) : Value(std::string(text)) {}
Value::Value(ir::DType dtype) : kinds_(std::make_shared<const Kinds>(Kinds(dtype))) {}
Value::Value(ir::Expr expr) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(expr)))) {}
Value::Value(ir::Buffer buffer) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(buffer)))) {}
Value::Value(ir::Region region) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(region)))) {}
Value::Value(List items) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(items)))) {}
Value::Value(Slice slice) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(slice)))) {}
Value::Value(Dict dict) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(dict)))) {}
Value::Value(Construct construct) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(construct)))) {}
Value::Value(Host object) : kinds_(std::make_shared<const Kinds>(Kinds(std::move(object)))) {}

std::string quoted(const ir::Buffer& buffer) {
  return buffer->name.empty() ? "an unnamed buffer" : concat('`', buffer->name, '`');
}

std::string describe(const Value& value) {
  constexpr uint32_t kLargestShown = 24;
  if (const auto* truth = value.as<bool>()) return *truth ? "True" : "False";
  if (const auto* number = value.as<int64_t>()) return concat("the number ", *number);
  if (const auto* number = value.as<double>()) return concat("the number ", float_text(*number));
  if (const auto* text = value.as<std::string>()) return concat("the string \"", *text, '"');
  if (const auto* dtype = value.as<ir::DType>()) return concat("the dtype ", *dtype);
  if (const auto* expr = value.as<ir::Expr>()) {
    if ((*expr)->size > kLargestShown) return concat("a run-time ", (*expr)->dtype, " value");
    return concat("the ", (*expr)->dtype, " value `", *expr, '`');
  }
  if (const auto* buffer = value.as<ir::Buffer>()) {
    return (*buffer)->name.empty() ? quoted(*buffer) : concat("the buffer ", quoted(*buffer));
  }
  if (const auto* region = value.as<ir::Region>()) return concat("a slice of ", quoted(region->buffer));
  if (const auto* list = value.as<List>()) return concat("a sequence of length ", list->size());
  if (value.as<Slice>()) return "a slice";
  if (value.as<Dict>()) return "a dict";
  if (const auto* construct = value.as<Construct>()) return concat("`T.", construct->name, "(...)`");
  if (const auto* object = value.as<Host>()) return (*object)->describe();
  return "None";
}

namespace {

template <class Kind>
bool both_equal(const Value& a, const Value& b) {
  return a.as<Kind>() && b.as<Kind>() && *a.as<Kind>() == *b.as<Kind>();
}

}  // namespace

bool same(const Value& a, const Value& b) {
  if (a.as<List>() && b.as<List>()) return std::ranges::equal(*a.as<List>(), *b.as<List>(), same);
  if (a.as<Host>() && b.as<Host>()) return (*a.as<Host>())->equals(**b.as<Host>());
  return (a.is_none() && b.is_none()) || both_equal<bool>(a, b) || both_equal<int64_t>(a, b) ||
         both_equal<double>(a, b) || both_equal<std::string>(a, b) || both_equal<ir::DType>(a, b) ||
         both_equal<ir::Expr>(a, b) || both_equal<ir::Buffer>(a, b);
}

bool is_symbolic(const Value& value) {
  if (const auto* expr = value.as<ir::Expr>()) return !ir::is_constant(*expr);
  if (const auto* list = value.as<List>()) return std::ranges::any_of(*list, is_symbolic);
  return value.as<ir::Buffer>() || value.as<ir::Region>();
}

bool is_variable(const ir::Buffer& buffer) {
  return buffer->scope == ir::Scope::Local && buffer->shape.empty();
}

bool is_scalar(const Value& value) {
  if (const auto* buffer = value.as<ir::Buffer>()) return is_variable(*buffer);
  return value.as<ir::Expr>() || value.as<int64_t>() || value.as<double>() || value.as<bool>();
}

std::optional<int64_t> as_integer(const Value& value) {
  if (const auto* number = value.as<int64_t>()) return *number;
  if (const auto* truth = value.as<bool>()) return *truth;
  if (const auto* expr = value.as<ir::Expr>()) return ir::as_int(*expr);
  return std::nullopt;
}

std::optional<ir::DType> as_dtype(const Value& value) {
  if (const auto* dtype = value.as<ir::DType>()) return *dtype;
  if (const auto* object = value.as<Host>()) return (*object)->as_dtype();
  const auto* name = value.as<std::string>();
  if (!name) return std::nullopt;
  constexpr std::pair<std::string_view, ir::DType> kAliases[] = {
      {"float", ir::kFloat32}, {"half", ir::kFloat16}, {"double", ir::kFloat64}, {"int", ir::kInt32},
      {"uint", ir::kUInt32},   {"short", ir::kInt16},  {"long", ir::kInt64},     {"", ir::kVoid}};
  for (const auto& [alias, dtype] : kAliases) {
    if (*name == alias) return dtype;
  }
  return ir::parse_dtype(*name);
}

List items_of(const Value& value) { return value.as<List>() ? *value.as<List>() : List(1, value); }

List to_list(const ir::Exprs& extents) {
  List list;
  for (const ir::Expr& e : extents) {
    list.push_back(e->op == ir::Op::Int && e->dtype == ir::kInt32 ? Value(e->integer) : Value(e));
  }
  return list;
}

}  // namespace tl::lang
