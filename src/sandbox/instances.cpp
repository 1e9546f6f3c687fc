// Gives a kernel and the functions around it their arguments, and traces it.
#include <algorithm>

#include "ir/build.h"
#include "sandbox/interpreter.h"

namespace tl::sandbox {
namespace {

using syntax::Kind;

constexpr size_t kStepsForInstance = 600'000;
constexpr size_t kMostValuesOfAName = 4;
constexpr size_t kLongestValue = 120;

const Value* default_of(const Object& function, const std::string& parameter) {
  for (size_t i = 0; i < function.items.size(); ++i) {
    if (*function.items[i].as<std::string>() == parameter) return &function.values[i];
  }
  return nullptr;
}

const Argument* last_named(const Given& given, const std::string& name, const std::string& function = "") {
  const auto found = std::find_if(given.rbegin(), given.rend(), [&](const Argument& each) {
    return each.name == name && (each.function.empty() || each.function == function);
  });
  return found == given.rend() ? nullptr : &*found;
}

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

bool holds(const Node& outer, const Node& inner) {
  return outer.span.line <= inner.span.line && inner.span.line <= outer.span.end_line;
}

/// The last statement before `goal` that assigns to the name, at the depth at which it is sure to be passed.
const Node* last_assignment(const Node& owner, const std::string& name, const Node& goal) {
  const Node* found = nullptr;
  for (const auto& [field, statement] : owner.children) {
    if (!statement || statement == &goal || statement->span.line > goal.span.line) continue;
    if (holds(*statement, goal)) {
      if (const Node* inner = last_assignment(*statement, name, goal)) found = inner;
    } else if (std::ranges::count(names_bound_by(*statement), name, &Node::text) > 0 &&
               std::ranges::any_of(owner.many(field), [&](const Node* each) { return holds(*each, goal); })) {
      found = statement;
    }
  }
  return found;
}

}  // namespace

Arguments Interpreter::arguments_for(const Object& function, Named values) {
  Arguments arguments;
  const size_t positional = positional_count(*function.node);
  for (const Node* parameter : parameters_of(*function.node)) {
    const Value* fallback = default_of(function, parameter->text);
    const auto given = values.extract(parameter->text);
    Value value = given ? given.mapped() : fallback ? *fallback : unknown();
    if (arguments.positional.size() < positional) {
      arguments.positional.push_back(std::move(value));
    } else {
      arguments.keywords.emplace_back(parameter->text, std::move(value));
    }
  }
  const Node& signature = *function.node->one(Field::args);
  if (const auto rest = values.extract("*"); rest && signature.one(Field::vararg)) {
    for (const Value& item : lang::items_of(rest.mapped())) arguments.positional.push_back(item);
  }
  if (signature.one(Field::kwarg))
    arguments.keywords.insert(arguments.keywords.end(), values.begin(), values.end());
  return arguments;
}

bool Interpreter::is_compile_time(const Object& function, const std::string& parameter) {
  if (!definition_of(function.node)) return true;
  if (!run_time_.contains(function.node)) {
    const Setting<Instance*> quiet(instance_, nullptr);
    const Setting unheard(at_top_level_, false);
    const Setting no_handler(tries_deep_, 0);
    const Setting place(here_, here_);
    const Setting place_in_main(here_in_main_, here_in_main_);
    run_time_[function.node] = eager_types(function).value_or(Named());
  }
  return !run_time_.at(function.node).contains(parameter);
}

std::vector<std::string> Interpreter::required_by(const Object& function) {
  std::vector<std::string> names;
  for (const Node* parameter : parameters_of(*function.node)) {
    if (!default_of(function, parameter->text) && is_compile_time(function, parameter->text))
      names.push_back(parameter->text);
  }
  return names;
}

std::vector<Interpreter::Named> Interpreter::configs_of(const Object& kernel, Value configs, Named passed) {
  if (const Object* function = object_of(configs); function && function->is_callable()) {
    Arguments arguments;
    if (function->type == Type::Function && !function->node->one(Field::args)->children.empty()) {
      // By position as far as the call gave them, since the two functions may name them differently.
      for (const Node* parameter : parameters_of(*kernel.node)) {
        if (!passed.contains(parameter->text)) break;
        arguments.positional.push_back(passed.extract(parameter->text).mapped());
      }
      arguments.keywords.assign(passed.begin(), passed.end());
    }
    const Setting<Instance*> quiet(instance_, nullptr);
    const Setting unnoted(replaying_, true);
    within_steps(kStepsForInstance / 2, [&] { attempt([&] { configs = call(configs, arguments); }); });
  }
  std::vector<Named> all;
  for (const Value& config : sequence_of(configs) ? *sequence_of(configs) : List())
    all.push_back(entries_of(config));
  return all;
}

void Interpreter::add_pass_configs(Program& program, const Value& configs) {
  const auto* dict = configs.as<lang::Dict>();
  const Object* mapping = object_of(configs, Type::Mapping);
  if (!dict && !mapping) return;
  const List& keys = dict ? dict->keys : mapping->items;
  const List& values = dict ? dict->values : mapping->values;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (!string_of(keys[i])) continue;
    if (real_of(values[i])) program.pass_configs[*string_of(keys[i])] = real_of(values[i]) != 0;
    if (const auto name = string_of(values[i])) program.pass_configs[*string_of(keys[i])] = !name->empty();
  }
}

void Interpreter::apply_options(Instance& instance, Named options) {
  Named target = entries_of(options["target"]);
  if (string_of(options["target"])) instance.target = *string_of(options["target"]);
  if (string_of(target["kind"])) instance.target = *string_of(target["kind"]);
  if (string_of(target["arch"])) instance.target += " -arch=" + *string_of(target["arch"]);
  for (Program& program : instance.programs) add_pass_configs(program, options["pass_configs"]);
}

void Interpreter::run_instance(Instance& instance, const Action& action) {
  const Setting<Instance*> current(instance_, &instance);
  const Setting heard(muted_, false);
  const Setting certain(guesses_deep_, 0);
  const Setting no_handler(tries_deep_, 0);
  const size_t first_scope = scopes_.size();
  move_to(*instance.definition, {.scope = main_->scope});
  if (!within_steps(kStepsForInstance, [&] { attempt(action); }))
    report(lang::mistake("budget", "this kernel takes too many steps to follow"));

  std::map<const Node*, std::vector<std::string>> shown;
  const auto collect = [&](const Scope& scope) {
    for (const auto& [node, value] : scope.seen) {
      std::vector<std::string>& texts = shown[node];
      if (texts.size() <= kMostValuesOfAName)
        add_once(texts, texts.size() < kMostValuesOfAName ? describe(value) : "…");
    }
  };
  for (size_t i = first_scope; i < scopes_.size(); ++i) collect(scopes_[i]);
  for (const Scope* scope = closure_ ? std::exchange(closure_, nullptr) : main_->scope; scope;
       scope = scope->parent)
    collect(*scope);
  for (const auto& [node, texts] : shown) {
    Span span = node->span;
    span.end_line = span.line;
    span.end_column = span.column + static_cast<int>(node->text.size());
    instance.values.emplace_back(span, concat(node->text, " = ", join(texts, ", then ")));
  }
}

std::string Interpreter::describe(const Value& value) {
  if (const Object* instance = instance_of(value); instance && !value.as<ir::DType>() && !value.as<List>()) {
    const auto& names = instance->scope->names;
    const std::string& type = object_of(instance->items[0])->name;
    if (names.contains("_name_")) return concat(type, '.', string_of(names.at("_name_")).value_or(""));
    return type == "Tensor" && names.contains("shape") ? "Tensor" + show(names.at("shape")).value_or("")
                                                       : type + "(…)";
  }
  const Object* object = object_of(value);
  if (object && object->is_callable() && !object->name.empty()) return object->name;
  const auto text = value.as<ir::DType>() ? string_of(value)
                                          : show(value.as<List>() ? List(*value.as<List>()) : value, true);
  return text && text->size() <= kLongestValue ? *text : "…";
}

Value Interpreter::trace_bare(Object& function) {
  if (bare_.contains(function.node)) return unknown();
  Instance instance{.definition = function.node};
  run_instance(instance, [&] { prim_func(function); });
  bare_[function.node] = std::move(instance);
  Object& program = make(Type::Program);
  program.node = function.node;
  return program.value();
}

/// A guess, or a symbol. Failing those it is unknown, and noted as missing.
Value Interpreter::stand_in(const std::string& name, Filling& filling) {
  if (const Argument* guess = last_named(filling.trial.guesses, name)) {
    filling.differs = true;
    add_once(instance_->examples, name);
    return read_spelling(guess->value);
  }
  if (std::ranges::count(filling.trial.symbols, name) == 0) {
    add_once(instance_->missing, name);
    return reported_;
  }
  filling.differs = true;
  add_once(instance_->unbound, name);
  if (filling.trial.sample_constant) return *filling.trial.sample_constant;
  const auto known =
      std::ranges::find_if(symbols_, [&](const ir::Expr& symbol) { return symbol->name == name; });
  return known != symbols_.end() ? *known : symbols_.emplace_back(ir::var(name));
}

std::optional<Value> Interpreter::given_value(const std::string& name, Filling& filling) {
  const Argument* given = last_named(filling.trial.given, name);
  if (!given) return std::nullopt;
  Value value = read_spelling(given->value);
  if (is_unknown(frozen(value))) return add_once(instance_->unusable, name), std::nullopt;
  filling.differs = true;
  return value;
}

/// An object of a class of the user's, from what is given or guessed for its constructor.
Value Interpreter::invent(Object& type, const std::string& prefix, Filling& filling) {
  std::vector<std::string> required;
  std::vector<std::string> optional;
  const Object* initialize = object_of(class_attribute(type, "__init__").value_or(Value()), Type::Function);
  if (initialize && !initialize->scope->module->is_library) {
    for (const Node* parameter : parameters_of(*initialize->node))
      (default_of(*initialize, parameter->text) ? optional : required).push_back(parameter->text);
    if (!required.empty()) required.erase(required.begin());
  } else if (const Value fields = class_attribute(type, "_required").value_or(Value()); sequence_of(fields)) {
    for (const Value& field : *sequence_of(fields)) required.push_back(string_of(field).value_or(""));
  }
  Arguments arguments;
  for (const std::string& name : required) {
    const auto given = given_value(prefix + name, filling);
    arguments.keywords.emplace_back(name, given ? *given : stand_in(prefix + name, filling));
    filling.show(prefix + name, arguments.keywords.back().second);
  }
  for (const std::string& name : optional) {
    if (const auto given = given_value(prefix + name, filling)) arguments.keywords.emplace_back(name, *given);
  }
  filling.differs = instance_->invented = true;
  Value made = reported_;
  const Setting replaying(replaying_, true);
  attempt([&] { made = construct(type, arguments); });
  return made;
}

/// A copy of the object in which the unknown fields have stand-ins.
Value Interpreter::completed(const Value& value, const std::string& prefix, Filling& filling) {
  const Object* object = object_of(value, Type::Instance);
  if (!object || object_of(object->items[0])->scope->module->is_library) return value;
  Object* copy = nullptr;
  for (const std::string_view key : object->scope->order) {
    const std::string name(key);
    auto field = given_value(prefix + name, filling);
    if (!field && (!is_unknown(object->scope->names.at(name)) || !mentions(*tree_.root, {name}))) continue;
    if (!copy) {
      copy = &make_instance(object->items[0]);
      for (const auto& [each, kept] : object->scope->names) store_name(*copy->scope, each, kept);
    }
    copy->scope->names[name] = field ? *field : stand_in(prefix + name, filling);
  }
  return copy ? copy->value() : value;
}

Interpreter::Named Interpreter::passed_to(const Node& function, const Named* noted, Filling& filling) {
  Named passed = noted ? *noted : Named();
  for (const Argument& argument : filling.trial.lead.arguments) {
    if (noted || argument.function != function.text) continue;
    passed[argument.name] = read_spelling(argument.value);
    if (argument.is_late) filling.late.insert(argument.name);
  }
  if (const auto others = passed.extract("")) {
    for (const Node* parameter : parameters_of(function))
      passed.try_emplace(parameter->text, others.mapped());
  }
  return passed;
}

void Interpreter::fill(const Object& function, Named& values, Filling& filling, bool may_have_holes) {
  const syntax::Nodes parameters = parameters_of(*function.node);
  const bool is_method = function.scope->is_class && !is_under(*function.node, "staticmethod");
  for (const Node* parameter : parameters) {
    const std::string& name = parameter->text;
    if (!is_compile_time(function, name)) continue;
    const bool is_receiver = is_method && parameter == parameters[0];
    const std::string prefix = is_receiver ? "" : name + "__";
    const Value* fallback = default_of(function, name);
    const bool is_passed = values.contains(name);
    const bool is_hole = !is_passed && may_have_holes && fallback && fallback->is_none();
    if (const auto given = given_value(name, filling)) {
      values[name] = *given;
      filling.late.erase(name);
    } else if (is_receiver && is_under(*function.node, "classmethod")) {
      if (!is_passed || is_unknown(values[name])) values[name] = function.scope->owner->value();
    } else if (is_passed && !is_unknown(values[name]) &&
               !(is_receiver && filling.trial.lead.doubtful && instance_of(values[name]))) {
      values[name] = completed(values[name], prefix, filling);
    } else if (!is_passed && fallback && !(is_hole && filling.trial.holes_are_missing) &&
               !last_named(filling.trial.guesses, name)) {
      add_once(instance_->defaulted, name);
      instance_->has_holes |= is_hole;
      continue;
    } else {
      Value type = is_receiver ? function.scope->owner->value() : Value();
      if (is_receiver && is_passed && instance_of(values[name])) type = instance_of(values[name])->items[0];
      if (!is_receiver && !last_named(filling.trial.guesses, name)) {
        const Setting<Instance*> quiet(instance_, nullptr);
        attempt([&] { type = annotation_of(function, *parameter); });
      }
      Object* own = object_of(type, Type::Class);
      const bool can_invent =
          own && !own->scope->module->is_library && !own->scope->names.contains("__members__");
      values[name] = can_invent ? invent(*own, prefix, filling) : stand_in(name, filling);
      if (can_invent) continue;
    }
    if (!is_receiver) filling.show(name, values[name]);
  }
  // The rest are a kernel's `T.const`s, or go to `**options`.
  for (const Argument& given : filling.trial.given) {
    const bool is_rest =
        definition_of(function.node) && std::ranges::count(parameters, given.name, &Node::text) == 0 &&
        std::ranges::count(filling.shown, given.name, &std::pair<std::string, Value>::first) == 0;
    if (const auto value = is_rest ? given_value(given.name, filling) : std::nullopt)
      values[given.name] = *value;
  }
  for (const auto& [name, value] : values) {
    if (name != "*" && std::ranges::count(parameters, name, &Node::text) == 0) filling.show(name, value);
  }
}

/// A parameter whose value was read late is unknown until the function has done assigning to it.
Interpreter::Frame Interpreter::enter_filled(const Object& function, const Named& values, Filling& filling,
                                             const Node& goal) {
  Frame frame = enter(function, arguments_for(function, values));
  for (const std::string& name : std::exchange(filling.late, {})) {
    const Node* statement = last_assignment(*function.node, name, goal);
    if (statement && frame.scope->names.contains(name))
      frame.late.emplace_back(statement, name, std::exchange(frame.scope->names[name], unknown()));
  }
  return frame;
}

/// Runs a function as far as it matters to `inner`. Null if that is not defined.
Object* Interpreter::replay(const Object& function, const Named& values, Filling& filling,
                            const Node& inner) {
  const Setting replaying(replaying_, true);
  const Deeper deeper(calls_deep_);
  made_.erase(&inner);
  Frame frame = enter_filled(function, values, filling, inner);
  syntax::Nodes body = function.node->many(Field::body);
  const auto matters = [&](const Node& statement) {
    std::set<std::string> names = names_declared_by(statement);
    for (const Node* name : names_bound_by(statement)) names.insert(name->text);
    for (const Node* place : places_changed_by(statement)) names.emplace(final_name(*place));
    return holds(statement, inner) || mentions(inner, names);
  };
  while (!body.empty() && !matters(*body.back())) body.pop_back();
  for (const Node* statement : body) {
    if (run_statement(*statement, frame) >= Flow::Return) break;
  }
  return made_.contains(&inner) ? made_.at(&inner) : nullptr;
}

/// The kernel's function, closed over the arguments of those around it.
Object* Interpreter::reach(const Definition& kernel, const Call* call, Filling& filling) {
  syntax::Nodes nest = kernel.around;
  std::erase_if(nest, [](const Node* node) { return node->kind == Kind::ClassDef; });
  nest.push_back(kernel.node);
  // The noted call has a closure for each level, which serves until an argument differs from its own.
  std::map<const Node*, const Scope*> noted;
  for (const Scope* scope = call ? call->function->scope : nullptr; scope; scope = scope->parent)
    noted[scope->function] = scope;
  const auto as_noted = [&](const Node* node) {
    return node == kernel.node ? call->function : noted.at(node)->owner;
  };
  if (call && !std::ranges::all_of(std::span(nest).first(nest.size() - 1),
                                   [&](const Node* node) { return noted.contains(node); }))
    return call->function;
  Object* function = call ? as_noted(nest[0]) : made_.contains(nest[0]) ? made_.at(nest[0]) : nullptr;
  for (size_t level = 0; function && level + 1 < nest.size(); ++level) {
    Named values = passed_to(*nest[level], call ? &noted.at(nest[level])->arguments : nullptr, filling);
    fill(*function, values, filling, !call && filling.trial.lead.arguments.empty());
    function = call && !filling.differs ? as_noted(nest[level + 1])
                                        : replay(*function, values, filling, *nest[level + 1]);
  }
  return function;
}

void Interpreter::trace_kernel(const Definition& kernel, const Call* call, Filling& filling) {
  Instance& instance = *instance_;
  Object* function = reach(kernel, call, filling);
  if (!function) {
    instance.reached = instance.complete = false;
    return;
  }
  closure_ = function->scope;
  const Value options =
      call && !call->options.is_none() && function == call->function ? call->options : options_[function];
  Named values = passed_to(*kernel.node, call ? &call->arguments : nullptr, filling);

  Named passed = values;
  for (const Node* parameter : parameters_of(*kernel.node)) {
    const Argument* guess = last_named(filling.trial.guesses, parameter->text);
    if (const auto given = given_value(parameter->text, filling)) {
      passed[parameter->text] = *given;
    } else if (guess && (!passed.contains(guess->name) || is_unknown(passed[guess->name]))) {
      passed[guess->name] = read_spelling(guess->value);
    }
  }
  const Named tuner = entries_of(options);
  const auto configs =
      tuner.contains("configs") ? configs_of(*function, tuner.at("configs"), passed) : std::vector<Named>();
  instance.configs = configs.size();
  if (filling.trial.config < configs.size()) {
    const Named& config = configs[filling.trial.config];
    const auto knows = [&](const std::string& name) {
      return last_named(filling.trial.given, name) || (values.contains(name) && !is_unknown(values.at(name)));
    };
    const bool is_tuned = std::ranges::none_of(config, [&](const auto& entry) { return knows(entry.first); });
    for (const auto& [name, value] : config) {
      if (knows(name) || (!is_tuned && default_of(*function, name))) continue;
      values[name] = value;
      instance.config += concat(instance.config.empty() ? "" : ", ", name, '=', describe(value));
    }
  }
  const bool is_made = call ? call->is_made : filling.trial.lead.origin != Lead::Origin::Defaults;
  fill(*function, values, filling, !is_made || (configs.empty() && tuner.contains("configs")));

  move_to(*kernel.node, {.scope = main_->scope});
  if (const auto types = eager_types(*function)) {
    trace_eager(*function, *types, values);
  } else {
    const Node* goal = kernel.node;
    walk(*kernel.node, [&](const Node& node) { return !is_under(node, "prim_func") || !(goal = &node); });
    Frame frame = enter_filled(*function, values, filling, *goal);
    const Value result = run_body(frame);
    if (instance.programs.empty()) skip(is_unknown(result) ? result : unknown());
  }
  apply_options(instance, tuner);
  if (call) apply_options(instance, call->compile_options);
  if (values.contains("target")) apply_options(instance, {{"target", values.at("target")}});
}

Instance Interpreter::instantiate(const Definition& kernel, const Trial& trial) {
  Instance instance{.definition = kernel.node, .guessed = trial.lead.guessed};
  if (kernel.style == Definition::Style::Bare) {
    instance.reached = instance.complete = false;
    return bare_.contains(kernel.node) ? bare_.at(kernel.node) : instance;
  }
  const Setting symbols(symbols_, {});
  const Setting current(trial_, &trial);
  const Mark start = mark();
  const auto call = trial.lead.call ? std::optional(calls_.at(*trial.lead.call)) : std::nullopt;
  Filling filling{trial};
  run_instance(instance, [&] { trace_kernel(kernel, call ? &*call : nullptr, filling); });
  changes_.resize(start.changes);
  for (const auto& [name, value] : filling.shown) instance.arguments.emplace_back(name, describe(value));
  if (instance.complete) instance.missing.clear();
  instance.guessed |= assumed_device_ || !instance.config.empty();
  if (!trial.lead.target.empty()) instance.target = trial.lead.target;
  return instance;
}

}  // namespace tl::sandbox
