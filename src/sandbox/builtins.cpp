// The builtins that `library/builtins.py` cannot write in Python, or not quickly enough.
#include <algorithm>
#include <charconv>
#include <cmath>

#include "sandbox/interpreter.h"

namespace tl::sandbox {
namespace {

std::optional<double> number_in(const Value& value) {
  if (const auto* expr = value.as<ir::Expr>()) return real_of(lang::require_constant(*expr));
  const auto* text = value.as<std::string>();
  if (!text) return real_of(value);
  double number = 0;
  const auto read = std::from_chars(text->data() + std::min(text->find_first_not_of(' '), text->size()),
                                    text->data() + text->size(), number);
  return read.ec == std::errc() && read.ptr == text->data() + text->size() ? std::optional(number)
                                                                           : std::nullopt;
}

/// The names of the builtin types that the value is an instance of, the most exact first.
std::vector<std::string_view> types_of(const Value& value) {
  if (value.as<bool>()) return {"bool", "int"};
  if (value.as<int64_t>()) return {"int"};
  if (value.as<double>()) return {"float"};
  if (value.as<std::string>()) return {"str"};
  if (value.as<ir::DType>()) return {"dtype", "str"};
  if (value.as<List>()) return {"tuple"};
  if (value.as<ir::Expr>()) return {"Expr"};
  if (value.as<ir::Buffer>()) return {"Buffer", "T.Tensor", "T.Buffer"};
  if (value.as<ir::Region>()) return {"Region"};
  if (object_of(value, Type::Sequence)) return {"list"};
  if (object_of(value, Type::Set)) return {"set"};
  if (object_of(value, Type::Mapping)) return {"dict"};
  return {};
}

}  // namespace

void Interpreter::add_builtins(Scope& scope) {
  const auto add = [&](const char* name, const std::function<Value(const List&)>& function) {
    scope.names[name] =
        native(name, [function](const Arguments& given) { return function(given.positional); });
  };
  add("int", [this](const List& a) -> Value {
    if (a.size() == 1 && lang::as_integer(a[0])) return *lang::as_integer(a[0]);
    const auto number = a.size() == 1 ? number_in(a[0]) : std::nullopt;
    return number && std::abs(*number) < 0x1p62 ? Value(static_cast<int64_t>(*number)) : unknown();
  });
  add("float", [this](const List& a) { return number_in(a.at(0)) ? Value(*number_in(a[0])) : unknown(); });
  add("bool", [this](const List& a) {
    const auto holds = truth(a.at(0));
    return holds ? Value(*holds) : unknown();
  });
  for (const bool quoted : {false, true}) {
    add(quoted ? "repr" : "str", [this, quoted](const List& a) {
      const auto text = show(a.at(0), quoted);
      return text ? Value(*text) : unknown();
    });
  }
  add("abs", [this](const List& a) -> Value {
    if (is_traced(a.at(0))) return lang::apply(lang::Unary::Abs, a[0]);
    return !real_of(a[0]) ? unknown() : *real_of(a[0]) < 0 ? unary("-", a[0]) : a[0];
  });
  add("range", [this](const List& a) -> Value {
    std::array<int64_t, 3> parts{0, 0, 1};
    for (size_t i = 0; i < a.size(); ++i) {
      const auto* expr = a[i].as<ir::Expr>();
      const auto number = lang::as_integer(expr ? lang::require_constant(*expr) : a[i]);
      if (!number || *number > INT64_MAX / 4 || *number < INT64_MIN / 4) return unknown();
      parts.at(a.size() == 1 ? 1 : i) = *number;
    }
    const auto [start, stop, step] = parts;
    if (step == 0) return unknown();
    require_size(std::max<int64_t>((stop - start) / step, 0));
    List items;
    for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) items.emplace_back(i);
    return items;
  });
  using Real = double (*)(double);
  static constexpr std::pair<const char*, Real> kFunctions[] = {
      {"_log", std::log},   {"_log2", std::log2}, {"_log10", std::log10},
      {"_exp", std::exp},   {"_sin", std::sin},   {"_floor", std::floor},
      {"_sqrt", std::sqrt}, {"_cos", std::cos},   {"_rint", std::rint}};
  for (const auto& [name, function] : kFunctions) {
    add(name, [this, function = function](const List& a) {
      return number_in(a.at(0)) ? Value(function(*number_in(a[0]))) : unknown();
    });
  }
  add("_dtype", [](const List& a) { return lang::as_dtype(a.at(0)) ? *lang::as_dtype(a[0]) : Value(); });
  add("_bits", [](const List& a) { return int{lang::as_dtype(a.at(0)).value_or(ir::kVoid).bits}; });
  add("_lanes", [](const List& a) { return int{lang::as_dtype(a.at(0)).value_or(ir::kVoid).lanes}; });
  add("_assumed", [this](const List& a) {
    assumed_device_ = true;
    return a.at(0);
  });
  add("_chip", [this](const List&) {
    assumed_device_ = report_.asked_for_chip = true;
    return request_.sm;
  });
  add("_unknown", [this](const List&) { return unknown(); });
  scope.names["print"] = native("print", [](const Arguments&) { return Value(); }, true);
  add_containers(scope);
  add_reflection(scope);
}

void Interpreter::add_containers(Scope& scope) {
  const auto add = [&](const char* name, const std::function<Value(const List&)>& function) {
    scope.names[name] = native(name, [this, function](const Arguments& given) {
      const auto items = given.positional.empty() ? List() : iterate(given.positional[0]);
      return items ? function(*items) : unknown();
    });
  };
  add("tuple", [this](const List& items) { return tuple(items); });
  add("list", [this](const List& items) { return make(Type::Sequence, items).value(); });
  add("set", [this](const List& items) {
    Object& set = make(Type::Set);
    for (const Value& item : items) {
      if (is_unknown(item)) return item;
      if (!find(set.items, item)) set.items.push_back(item);
    }
    return set.value();
  });
  scope.names["len"] = native("len", [this](const Arguments& given) -> Value {
    const Value& value = given.positional.at(0);
    if (const auto length = call_special(value, "__len__", {})) return *length;
    if (sequence_of(value)) return static_cast<int64_t>(sequence_of(value)->size());
    const auto items = is_traced(value) ? std::nullopt : iterate(value);
    return items ? Value(static_cast<int64_t>(items->size())) : unknown();
  });
  scope.names["dict"] = native("dict", [this](const Arguments& given) {
    Object& result = make(Type::Mapping);
    for (const Value& source : given.positional) {
      const Object* mapping = object_of(source, Type::Mapping);
      const auto entries = iterate(source);
      if (!entries) return unknown();
      for (size_t i = 0; i < entries->size(); ++i) {
        const List* pair = sequence_of((*entries)[i]);
        if (!mapping && !pair) return unknown();
        store_subscript(result.value(), mapping ? (*entries)[i] : pair->at(0),
                        mapping ? mapping->values[i] : pair->at(1));
      }
    }
    for (const auto& [name, value] : given.keywords) store_subscript(result.value(), name, value);
    return result.value();
  });
  scope.names["zip"] = native("zip", [this](const Arguments& given) {
    std::vector<List> columns;
    size_t count = given.positional.empty() ? 0 : SIZE_MAX;
    for (const Value& source : given.positional) {
      const auto items = iterate(source);
      if (!items) return unknown();
      count = std::min(count, columns.emplace_back(*items).size());
    }
    List rows;
    for (size_t i = 0; i < count; ++i) {
      List row;
      for (const List& column : columns) row.push_back(column[i]);
      rows.push_back(tuple(std::move(row)));
    }
    return make(Type::Sequence, std::move(rows)).value();
  });
  scope.names["_values"] = native("_values", [this](const Arguments& given) {
    const Object* mapping = object_of(given.positional.at(0), Type::Mapping);
    return mapping ? make(Type::Sequence, mapping->values).value() : unknown();
  });
  // `_splice(container, start, stop, items)`, with no start for the end.
  const auto splice = [this](const Arguments& given) -> Value {
    const List& a = given.positional;
    Object* container = object_of(a.at(0));
    if (!container || container->type < Type::Sequence || container->type > Type::Mapping) return unknown();
    const int64_t size = std::ssize(touch(*container).items);
    const auto more = iterate(a.at(3));
    if (!more || object_of(a[1]) || object_of(a[2]) || (container->type == Type::Mapping && !more->empty())) {
      container->type = Type::Unknown;
      return {};
    }
    const int64_t start = std::clamp<int64_t>(lang::as_integer(a[1]).value_or(size), 0, size);
    const int64_t stop = std::clamp<int64_t>(lang::as_integer(a[2]).value_or(size), start, size);
    charge((size - start) / 8 + more->size());
    List& items = container->items;
    items.insert(items.erase(items.begin() + start, items.begin() + stop), more->begin(), more->end());
    if (List& values = container->values; container->type == Type::Mapping)
      values.erase(values.begin() + start, values.begin() + stop);
    return {};
  };
  scope.names["_splice"] = native("_splice", splice, true);
}

void Interpreter::add_reflection(Scope& scope) {
  const auto add = [&](const char* name, const std::function<Value(const List&)>& function) {
    scope.names[name] =
        native(name, [function](const Arguments& given) { return function(given.positional); }, true);
  };
  for (const char* name : {"property", "classmethod", "staticmethod"}) {
    add(name, [this, name](const List& a) {
      Object& wrapper = make(Type::Wrapper, List(1, a.at(0)));
      wrapper.name = name;
      return wrapper.value();
    });
  }
  add("_new", [this](const List& a) {
    if (!object_of(a.at(0), Type::Class)) return unknown();
    Object& instance = make(Type::Instance, List(1, a[0]));
    instance.scope = &make_scope(nullptr);
    return instance.value();
  });
  add("_is_unknown", [](const List& a) { return is_unknown(a.at(0)); });
  add("type", [this](const List& a) {
    if (const Object* instance = object_of(a.at(0), Type::Instance)) return instance->items[0];
    const auto names = types_of(a[0]);
    const auto found = builtins_->names.find(std::string(names.empty() ? "" : names[0]));
    return found == builtins_->names.end() ? unknown() : found->second;
  });
  add("callable", [](const List& a) {
    const Object* object = object_of(a.at(0));
    return is_unknown(a[0]) ? a[0] : Value(object && object->is_callable());
  });
  add("isinstance", [this](const List& a) -> Value {
    if (is_unknown(a.at(0))) return a[0];
    const Object* instance = object_of(a[0], Type::Instance);
    const auto descends = [&](const auto& self, const Object* type, const Object* base) -> bool {
      charge();
      const Deeper deeper(depth_, kDeepestEvaluation);
      return type && (type == base || std::ranges::any_of(type->items, [&](const Value& parent) {
                        return self(self, object_of(parent, Type::Class), base);
                      }));
    };
    Value answer = false;
    for (const Value& candidate : lang::items_of(a.at(1))) {
      const Object* type = object_of(candidate);
      if (type && type->type == Type::Native) {
        if (std::ranges::count(types_of(a[0]), type->name) > 0) return true;
      } else if (!type || type->type != Type::Class) {
        answer = unknown();
      } else if (instance && descends(descends, object_of(instance->items[0]), type)) {
        return true;
      }
    }
    return answer;
  });
  add("getattr", [this](const List& a) {
    const auto name = string_of(a.at(1));
    if (!name) return unknown();
    const Object* module = object_of(a[0], Type::Module);
    if (a.size() < 3 || (module && module->is_library))
      return find_attribute(a[0], *name).value_or(unknown());
    return find_attribute(a[0], *name).value_or(a[2]);
  });
  add("hasattr", [this](const List& a) {
    const auto name = string_of(a.at(1));
    const auto found = name ? find_attribute(a[0], *name) : unknown();
    return found && is_unknown(*found) ? *found : Value(found.has_value());
  });
  add("setattr", [](const List& a) {
    const Object* object = object_of(a.at(0));
    const bool has_names = object && object->type >= Type::Module && object->type <= Type::Instance;
    if (has_names && !object->is_library && string_of(a.at(1)))
      object->scope->names[*string_of(a[1])] = a.at(2);
    return Value();
  });
}

}  // namespace tl::sandbox
