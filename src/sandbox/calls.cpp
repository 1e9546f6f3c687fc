// Functions, classes and attributes.
#include <algorithm>

#include "lang/indexing.h"
#include "sandbox/interpreter.h"

namespace tl::sandbox {
namespace {

using syntax::Kind;

constexpr int kDeepestCall = 120;

/// The class in the library's `builtins` that has the methods of a plain value.
const char* methods_of(const Value& value) {
  if (value.as<ir::DType>()) return "_Dtype";
  if (value.as<std::string>()) return "_Str";
  if (real_of(value)) return "_Number";
  if (object_of(value, Type::Set)) return "_Set";
  if (sequence_of(value)) return "_List";
  return object_of(value, Type::Mapping) ? "_Dict" : nullptr;
}

}  // namespace

Value Interpreter::define_function(const Node& node, Frame& frame) {
  Object& function = make(Type::Function);
  function.name = node.kind == Kind::Lambda ? "<lambda>" : node.text;
  function.node = &node;
  function.scope = frame.scope;
  function.is_traced = frame.traced && node.kind == Kind::Lambda;
  const Node& signature = *node.one(Field::args);
  syntax::Nodes defaults = signature.many(Field::defaults);
  for (const Node* fallback : signature.many(Field::kw_defaults)) defaults.push_back(fallback);
  const syntax::Nodes parameters = defaults.empty() ? syntax::Nodes() : parameters_of(node);
  for (size_t i = 0; i < defaults.size(); ++i) {
    if (!defaults[i]) continue;
    Value value = reported_;
    attempt([&] { value = evaluate(*defaults[i], frame); });
    function.items.emplace_back(parameters.at(parameters.size() - defaults.size() + i)->text);
    function.values.push_back(value);
  }
  if (definition_of(&node)) defined_.try_emplace(&node, Call{.function = &function});
  return function.value();
}

Value Interpreter::define_class(const Node& node, Frame& frame) {
  Object& type = make(Type::Class);
  type.name = node.text;
  for (const Node* base : node.many(Field::bases)) type.items.push_back(evaluate(*base, frame));
  type.scope = &make_scope(frame.scope);
  type.scope->is_class = true;
  type.scope->names["__annotations__"] = make(Type::Mapping).value();
  Frame body{.scope = type.scope};
  run_block(node, Field::body, body);
  return type.value();
}

Value Interpreter::decorated(const Node& node, Value value, Frame& frame) {
  const syntax::Nodes decorators = node.many(Field::decorator_list);
  for (auto each = decorators.rbegin(); each != decorators.rend(); ++each) {
    attempt([&] {
      const Value decorator = evaluate(**each, frame);
      move_to(**each, frame);
      // Most decorators leave what a function computes as it is.
      if (!is_unknown(decorator)) value = call(decorator, {List(1, value), {}});
    });
  }
  return value;
}

Interpreter::Frame Interpreter::enter(const Object& function, const Arguments& arguments) {
  const auto refuse = [&](const std::string& problem) {
    raise("TypeError", concat('`', function.name, "` ", problem));
  };
  Frame frame{.scope = &make_scope(function.scope), .function = function.node, .traced = function.is_traced};
  auto& names = frame.scope->names;
  const Node& signature = *function.node->one(Field::args);
  const syntax::Nodes parameters = parameters_of(*function.node);
  charge(parameters.size());
  const size_t room = parameters.size() - signature.many(Field::kwonlyargs).size();
  const size_t placed = std::min(room, arguments.positional.size());
  for (size_t i = 0; i < placed; ++i) names[parameters[i]->text] = arguments.positional[i];
  if (const Node* rest = signature.one(Field::vararg)) {
    names[rest->text] = tuple(List(arguments.positional.begin() + placed, arguments.positional.end()));
  } else if (placed < arguments.positional.size()) {
    refuse(concat("takes at most ", room, " positional arguments, but got ", arguments.positional.size()));
  }
  Object* others = signature.one(Field::kwarg) ? &make(Type::Mapping) : nullptr;
  for (const auto& [name, value] : arguments.keywords) {
    if (std::ranges::count(parameters, name, &Node::text) > 0) {
      if (!names.emplace(name, value).second) refuse(concat("got `", name, "` twice"));
    } else if (others) {
      others->items.emplace_back(name);
      others->values.push_back(value);
    } else {
      refuse(concat("has no parameter `", name, '`'));
    }
  }
  if (others) names[signature.one(Field::kwarg)->text] = others->value();
  for (size_t i = 0; i < function.items.size(); ++i)
    names.try_emplace(*function.items[i].as<std::string>(), function.values[i]);
  for (const Node* parameter : parameters) {
    if (!names.contains(parameter->text)) refuse(concat("needs the argument `", parameter->text, '`'));
  }
  return frame;
}

Value Interpreter::run_body(Frame& frame) {
  const Deeper deeper(calls_deep_, kDeepestCall);
  const Setting place(here_, here_);
  const Setting place_in_main(here_in_main_, here_in_main_);
  const Setting nested(at_top_level_, false);
  if (frame.function->kind == Kind::Lambda) return evaluate(*frame.function->one(Field::body), frame);
  const bool returned = run_block(*frame.function, Field::body, frame) == Flow::Return;
  if (frame.yielded) return frame.yielded->value();
  if (!frame.result) return {};
  return returned || frame.result->is_none() ? *frame.result : unknown();
}

Value Interpreter::run_function(Object& function, const Arguments& arguments) {
  const Object& module = *function.scope->module;
  if (!instance_ && definition_of(function.node)) return note_call(function, {}, arguments);
  if (instance_) entered_.insert(function.node);
  try {
    Frame frame = enter(function, arguments);
    return run_body(frame);
  } catch (const Raised& raised) {
    // The library models only the common uses of what it stands for.
    if (!module.is_library || (module.name.starts_with("tilelang") && raised.deliberate)) throw;
    return unknown();
  }
}

Value Interpreter::call(const Value& callee, const Arguments& arguments) {
  charge();
  const Deeper deeper(depth_, kDeepestEvaluation);
  if (callee.as<ir::DType>()) {
    const bool has_value = !arguments.positional.empty() && !arguments.positional[0].is_none();
    return call_operation(*lang::find_op(has_value ? "cast" : "var"),
                          {has_value ? List{arguments.positional[0], callee} : List(1, callee), {}});
  }
  Object* object = object_of(callee);
  if (!object) return unknown();
  switch (object->type) {
    case Type::Unknown:
      // It may have been a macro.
      if (builder_->in_kernel() ||
          (builder_->in_function() && std::ranges::any_of(arguments.positional, is_traced)))
        skip(callee);
      return callee;
    case Type::Function:
      return run_function(*object, arguments);
    case Type::Macro:
      return expand_macro(*object, arguments);
    case Type::Native:
      if (const auto hole = std::ranges::find_if(arguments.positional, is_unknown);
          !object->sees_unknown && hole != arguments.positional.end()) {
        return *hole;
      }
      try {
        return object->native(arguments);
      } catch (const std::out_of_range&) {  // Natives take their arguments with `at`.
        return unknown();
      }
    case Type::Method: {
      Arguments bound = arguments;
      bound.positional.insert(bound.positional.begin(), object->items[1]);
      return call(object->items[0], bound);
    }
    case Type::Class: {
      Object& instance = make(Type::Instance, List(1, callee));
      instance.scope = &make_scope(nullptr);
      const auto initialize = bound_attribute(instance.value(), *object, "__init__");
      if (!initialize && !object->items.empty()) return unknown();
      return initialize && is_unknown(call(*initialize, arguments)) && instance.scope->names.empty()
                 ? unknown()
                 : instance.value();
    }
    case Type::Instance:
      if (const auto method = bound_attribute(callee, *object_of(object->items[0]), "__call__"))
        return call(*method, arguments);
      return unknown();
    default:
      return unknown();
  }
}

std::optional<Value> Interpreter::class_attribute(const Object& type, const std::string& name) {
  charge();
  const Deeper deeper(depth_, kDeepestEvaluation);
  if (const auto found = type.scope->names.find(name); found != type.scope->names.end()) return found->second;
  for (const Value& base : type.items) {
    const Object* parent = object_of(base, Type::Class);
    if (auto found = parent ? class_attribute(*parent, name) : std::nullopt) return found;
  }
  return std::nullopt;
}

std::optional<Value> Interpreter::bound_attribute(const Value& receiver, const Object& type,
                                                  const std::string& name) {
  auto found = class_attribute(type, name);
  const Object* member = found ? object_of(*found) : nullptr;
  if (!member) return found;
  const bool on_class = object_of(receiver, Type::Class) != nullptr;
  if (member->type == Type::Wrapper) {
    if (member->name == "property")
      return on_class ? *found : call(member->items[0], {List(1, receiver), {}});
    if (member->name == "staticmethod") return member->items[0];
    const Object* instance = object_of(receiver, Type::Instance);
    return make(Type::Method, {member->items[0], instance ? instance->items[0] : receiver}).value();
  }
  const bool binds = member->type == Type::Function || member->type == Type::Macro ||
                     (member->type == Type::Native && type.scope->module->is_library) ||
                     (member->type == Type::Instance && object_of(member->items[0])->name == "JITImpl");
  return binds && !on_class ? make(Type::Method, {*found, receiver}).value() : *found;
}

std::optional<Value> Interpreter::call_special(const Value& receiver, const std::string& name,
                                               List arguments) {
  const Object* instance = object_of(receiver, Type::Instance);
  const auto method =
      instance ? bound_attribute(receiver, *object_of(instance->items[0]), name) : std::nullopt;
  return method ? std::optional(call(*method, {std::move(arguments), {}})) : std::nullopt;
}

std::optional<Value> Interpreter::find_attribute(const Value& base, const std::string& name) {
  if (is_traced(base)) {
    if (auto data = lang::attribute(base, name)) return data;
    const lang::Op* method = lang::find_method(name);
    return method ? std::optional(make(Type::Method, {operation(*method), base}).value()) : std::nullopt;
  }
  if (const char* methods = methods_of(base)) {
    const auto type = builtins_->names.find(methods);
    const Object* members = type == builtins_->names.end() ? nullptr : object_of(type->second, Type::Class);
    return members ? bound_attribute(base, *members, name) : std::nullopt;
  }
  Object* object = object_of(base);
  if (!object) return std::nullopt;
  if (name == "__name__" && !object->name.empty()) return object->name;
  switch (object->type) {
    case Type::Unknown:
      return base;
    case Type::Module:
      return module_attribute(*object, name);
    case Type::Layout:
      return layout_attribute(*object->layout, name);
    case Type::Class:
      if (name == "__new__") return builtins_->names.at("_new");
      return bound_attribute(base, *object, name);
    case Type::Instance:
      if (const auto own = object->scope->names.find(name); own != object->scope->names.end())
        return own->second;
      if (auto found = bound_attribute(base, *object_of(object->items[0]), name)) return found;
      return call_special(base, "__getattr__", {name});
    default:
      return std::nullopt;
  }
}

Value Interpreter::attribute(const Value& base, const std::string& name) {
  if (const auto found = find_attribute(base, name)) return *found;
  const Object* module = object_of(base, Type::Module);
  if (module && module->name == "tilelang.language" && here_ && !name.starts_with('_'))
    raise("AttributeError", concat("there is no `T.", name, '`'));
  if (base.is_none() || is_traced(base))
    raise("AttributeError", concat(lang::describe(base), " has no attribute `", name, '`'));
  return unknown();
}

}  // namespace tl::sandbox
