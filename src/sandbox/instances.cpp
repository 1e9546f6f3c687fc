// Finds each kernel's arguments, and traces it with them.
#include <algorithm>

#include "ir/build.h"
#include "sandbox/interpreter.h"

namespace tl::sandbox {
namespace {

using syntax::Kind;

constexpr size_t kStepsForSurvey = 1'000'000;
constexpr size_t kStepsForCaller = 100'000;
constexpr size_t kStepsForInstance = 600'000;
/// For all instances together, unless every configuration is wanted.
constexpr size_t kStepsForInstances = 2'000'000;

std::map<std::string, Value> entries_of(const Value& value) {
  std::map<std::string, Value> entries;
  const Object* mapping = object_of(value, Type::Mapping);
  for (size_t i = 0; mapping && i < mapping->items.size(); ++i) {
    if (const auto key = string_of(mapping->items[i])) entries[*key] = mapping->values[i];
  }
  return entries;
}

const Value* default_of(const Object& function, const std::string& parameter) {
  for (size_t i = 0; i < function.items.size(); ++i) {
    if (*function.items[i].as<std::string>() == parameter) return &function.values[i];
  }
  return nullptr;
}

size_t positional_count(const Node& function) {
  return parameters_of(function).size() - function.one(Field::args)->many(Field::kwonlyargs).size();
}

}  // namespace

Interpreter::Interpreter(const syntax::Tree& tree, const Request& request)
    : tree_(tree), request_(request), step_limit_(SIZE_MAX), idle_([this] { return here_; }) {
  reported_ = unknown();
  import_module("builtins", nullptr);
  main_ = &make_module("__main__", intern(request.path));
  modules_[request.path] = main_->value();
  here_in_main_ = {.file = main_->span.file, .line = 1, .end_line = 1};
}

Interpreter::~Interpreter() = default;

const Definition* Interpreter::definition_of(const Node* node) const {
  for (const auto& [definition, given] : request_.kernels) {
    if (definition.node == node) return &definition;
  }
  return nullptr;
}

Value Interpreter::note_call(Object& function, const Value& options, const Arguments& arguments) {
  Call call{.function = &function,
            .options = options,
            .guessed = guesses_deep_ > 0,
            .borrowed = borrowing_,
            .is_made = true};
  const syntax::Nodes parameters = parameters_of(*function.node);
  charge(parameters.size() + arguments.keywords.size());
  const size_t placed = std::min(positional_count(*function.node), arguments.positional.size());
  for (size_t i = 0; i < placed; ++i) call.arguments[parameters[i]->text] = arguments.positional[i];
  if (placed < arguments.positional.size())
    call.arguments["*"] = tuple(List(arguments.positional.begin() + placed, arguments.positional.end()));
  for (const auto& [name, value] : arguments.keywords) call.arguments[name] = value;
  Object& result = make(Type::Unknown);
  result.index = calls_.size();
  calls_.push_back(std::move(call));
  return result.value();
}

void Interpreter::note_options(const Value& kernel, const Value& options) {
  const Object* object = object_of(kernel);
  if (!object) return;
  if (object->type == Type::Function && defined_.contains(object->node)) {
    defined_[object->node] = {.function = object_of(kernel), .options = options};
  } else if (object->type == Type::Program && (object->index || instance_)) {
    apply_options(object->index ? report_.instances[*object->index] : *instance_, entries_of(options));
  } else if (object->type == Type::Unknown && object->index) {
    calls_[*object->index].compile_options = entries_of(options);
  }
}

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

std::vector<std::string> Interpreter::required_by(const Object& function) {
  const Setting<Instance*> quiet(instance_, nullptr);
  const Named run_time = eager_types(function).value_or(Named());
  std::vector<std::string> names;
  for (const Node* parameter : parameters_of(*function.node)) {
    if (!run_time.contains(parameter->text) && !default_of(function, parameter->text))
      names.push_back(parameter->text);
  }
  return names;
}

/// The call about which most is known, and of those the last. Other calls fill in what it lacks.
std::optional<Interpreter::Call> Interpreter::best_call(const Node* definition) {
  if (!defined_.contains(definition)) return std::nullopt;
  const std::vector<std::string> required = required_by(*defined_[definition].function);
  const auto knows = [](const Call& call, const std::string& name) {
    return call.arguments.contains(name) && !is_unknown(call.arguments.at(name));
  };
  const auto doubts = [&](const Call& call) {
    return std::tuple(
        std::ranges::count_if(required, [&](const auto& name) { return !knows(call, name); }),
        std::ranges::count_if(call.arguments, [](const auto& a) { return is_unknown(a.second); }),
        call.guessed);
  };
  std::optional<Call> best;
  for (const Call& call : calls_) {
    if (call.function->node == definition && (!best || doubts(call) <= doubts(*best))) best = call;
  }
  if (!best) return std::nullopt;
  for (auto other = calls_.rbegin(); other != calls_.rend(); ++other) {
    for (const std::string& name : required) {
      if (other->function->node != definition || knows(*best, name) || !knows(*other, name)) continue;
      best->arguments[name] = other->arguments.at(name);
      best->guessed = true;
    }
  }
  best->is_complete = std::get<0>(doubts(*best)) == 0;
  return best;
}

Interpreter::Named Interpreter::borrowed_arguments(const Object& function, const Named& given) {
  Named values;
  for (const Node* parameter : parameters_of(*function.node)) {
    const std::string& name = parameter->text;
    const auto knows = [&](const Named& named) {
      return named.contains(name) && !is_unknown(named.at(name));
    };
    if (knows(given) || default_of(function, name)) continue;
    charge(calls_.size());
    for (const Call& call : calls_) {
      if (call.function->node != function.node && knows(call.arguments))
        values[name] = call.arguments.at(name);
    }
  }
  return values;
}

bool Interpreter::is_mentioned(const Node& definition) const {
  bool found = false;
  walk(*tree_.root, [&](const Node& node) {
    found |= node.kind == Kind::Name && node.text == definition.text;
    return !found && &node != &definition;
  });
  return found;
}

/// Calls the functions and methods that might lead to a kernel whose arguments are still wanted.
void Interpreter::survey_callers() {
  struct Caller {
    const Node* node;
    std::set<std::string_view> mentions;
  };
  std::vector<Caller> callers;
  const auto wanted = [&] {
    std::set<std::string_view> names;
    for (const auto& [definition, given] : request_.kernels) {
      const auto call = best_call(definition.node);
      if (definition.style != Definition::Style::Bare && !(call && call->is_complete))
        names.insert(definition.node->text);
    }
    for (size_t known = 0; std::exchange(known, names.size()) < names.size();) {
      for (const Caller& caller : callers) {
        if (std::ranges::any_of(names, [&](std::string_view name) { return caller.mentions.contains(name); }))
          names.insert(caller.node->text);
      }
    }
    return names;
  };
  if (wanted().empty()) return;
  for (const Node* node : tree_.root->many(Field::body)) {
    if ((!is_function(*node) && node->kind != Kind::ClassDef) || definition_of(node)) continue;
    Caller& caller = callers.emplace_back(node);
    walk(*node, [&](const Node& inner) {
      if (inner.kind == Kind::Name || is_function(inner)) caller.mentions.insert(inner.text);
      return true;
    });
  }
  const auto run = [&](Object* function, const Value& receiver) {
    if (!function || function->type != Type::Function) return;
    move_to(*function->node, {.scope = function->scope});
    const Named borrowed = receiver.is_none() ? borrowed_arguments(*function, {}) : Named();
    const Setting borrowing(borrowing_, !borrowed.empty());
    Arguments arguments = arguments_for(*function, borrowed);
    if (!receiver.is_none() && !arguments.positional.empty()) arguments.positional[0] = receiver;
    within_steps(kStepsForCaller, [&] { attempt([&] { call(function->value(), arguments); }); });
  };
  auto names = wanted();
  for (const bool needs_arguments : {false, true}) {
    for (const Caller& caller : callers) {
      Object* object = object_of(main_->scope->names[caller.node->text]);
      if (!object || !names.contains(caller.node->text)) continue;
      if (object->type == Type::Function) {
        if ((object->items.size() < parameters_of(*object->node).size()) != needs_arguments) continue;
        run(object, {});
      } else if (object->type == Type::Class && needs_arguments) {
        const Value self = call(builtins_->names.at("_new"), {List(1, object->value()), {}});
        for (const Node* method : caller.node->many(Field::body)) {
          Object* member = is_function(*method) ? object_of(object->scope->names[method->text]) : nullptr;
          const bool is_wrapped = member && member->type == Type::Wrapper;
          run(is_wrapped ? object_of(member->items[0]) : member, is_wrapped ? Value() : self);
        }
      }
      names = wanted();
    }
  }
}

std::vector<Interpreter::Named> Interpreter::configs_of(const Call& call) {
  Value configs = entries_of(call.options)["configs"];
  if (const Object* function = object_of(configs); function && function->is_callable()) {
    const bool takes_arguments = function->node && !function->node->one(Field::args)->children.empty();
    Arguments arguments;
    if (takes_arguments) {
      // By position as far as the call gave them, since the two functions may name them differently.
      Named rest = call.arguments;
      for (const Node* parameter : parameters_of(*call.function->node)) {
        if (!rest.contains(parameter->text)) break;
        arguments.positional.push_back(rest.extract(parameter->text).mapped());
      }
      arguments.keywords.assign(rest.begin(), rest.end());
    }
    within_steps(kStepsForInstance, [&] { attempt([&] { configs = this->call(configs, arguments); }); });
  }
  std::vector<Named> all;
  for (const Value& config : sequence_of(configs) ? *sequence_of(configs) : List()) {
    if (all.size() < request_.configs) all.push_back(entries_of(config));
  }
  if (all.empty()) all.emplace_back();
  return all;
}

Interpreter::Named Interpreter::given_arguments(const Given& given) {
  Named values;
  Frame frame{.scope = main_->scope};
  for (const auto& [name, node] : given) {
    Value value = reported_;
    within_steps(kStepsForCaller, [&] { attempt([&] { value = evaluate(*node, frame); }); });
    // An unknown `softmax` or `X.float16` stands for its last word.
    if (is_unknown(value) && (node->kind == Kind::Name || node->kind == Kind::Attribute)) value = node->text;
    if (is_unknown(frozen(value))) {
      report_.unusable.emplace_back(name, node);
    } else {
      values[name] = value;
    }
  }
  return values;
}

void Interpreter::add_pass_configs(Program& program, const Value& configs) {
  const auto* dict = configs.as<lang::Dict>();
  const Object* mapping = object_of(configs, Type::Mapping);
  if (!dict && !mapping) return;
  const List& keys = dict ? dict->keys : mapping->items;
  const List& values = dict ? dict->values : mapping->values;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (string_of(keys[i]) && real_of(values[i]))
      program.pass_configs[*string_of(keys[i])] = real_of(values[i]) != 0;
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
  move_to(*instance.definition, {.scope = main_->scope});
  if (!within_steps(kStepsForInstance, [&] { attempt(action); }))
    report(lang::mistake("budget", "this kernel takes too many steps to follow"));
}

Value Interpreter::trace_bare(Object& function) {
  const auto& done = report_.instances;
  if (std::ranges::count(done, function.node, &Instance::definition) > 0) return unknown();
  Instance instance{.definition = function.node};
  run_instance(instance, [&] { prim_func(function); });
  Object& program = make(Type::Program);
  program.index = done.size();
  report_.instances.push_back(std::move(instance));
  return program.value();
}

Instance Interpreter::trace_call(const Call& call, const Named& config, bool stand_ins) {
  Object& function = *call.function;
  Instance instance{.definition = function.node, .guessed = call.guessed, .borrowed = call.borrowed};
  const std::vector<std::string> required = required_by(function);
  Named values = call.arguments;
  std::erase_if(values, [&](const auto& entry) {
    instance.guessed |= is_unknown(entry.second) && default_of(function, entry.first);
    return is_unknown(entry.second);
  });
  const auto append = [&](std::string& text, const std::string& name, const Value& value) {
    if (const auto shown = show(value)) text += concat(text.empty() ? "" : ", ", name, '=', *shown);
  };
  const bool is_tuned = std::ranges::none_of(config, [&](const auto& e) { return values.contains(e.first); });
  for (const auto& [name, value] : config) {
    const bool applies = is_tuned || std::ranges::count(required, name) > 0;
    if (applies && values.emplace(name, value).second) append(instance.config, name, value);
  }
  for (const auto& [name, value] : values) append(instance.arguments, name, value);

  const Setting symbols(symbols_, {});
  for (const Node* parameter : parameters_of(*function.node)) {
    const std::string& name = parameter->text;
    const Value* fallback = default_of(function, name);
    // An autotuner's factory has `None` for each parameter that a configuration gives.
    const bool is_hole = !stand_ins && fallback && fallback->is_none() &&
                         (!call.is_made || call.arguments.contains(name) ||
                          (config.empty() && entries_of(call.options).contains("configs")));
    if (values.contains(name) || (!is_hole && std::ranges::count(required, name) == 0)) continue;
    if (stand_ins && call.arguments.contains(name)) {
      instance.unbound.push_back(name);
      values[name] =
          request_.sample_constant ? Value(*request_.sample_constant) : symbols_.emplace_back(ir::var(name));
    } else {
      instance.missing.push_back(name);
      values[name] = reported_;
    }
  }
  run_instance(instance, [&] {
    if (const auto types = eager_types(function)) return trace_eager(function, *types, values);
    const Value result = run_function(function, arguments_for(function, values));
    if (instance.programs.empty()) skip(is_unknown(result) ? result : unknown());
  });
  if (instance.complete) instance.missing.clear();
  instance.guessed |= assumed_device_ || !instance.config.empty();
  apply_options(instance, entries_of(call.options));
  apply_options(instance, call.compile_options);
  if (call.arguments.contains("target")) apply_options(instance, {{"target", call.arguments.at("target")}});
  return instance;
}

void Interpreter::trace_definition(const Node* definition, const Given& given) {
  Call call = best_call(definition).value_or(defined_.at(definition));
  if (call.options.is_none()) call.options = defined_.at(definition).options;
  for (const auto& [name, value] : given_arguments(given)) call.arguments[name] = value;
  for (const Named& config : configs_of(call)) {
    Instance instance = trace_call(call, config, true);
    if (!instance.errors.empty() || (!instance.complete && !instance.unbound.empty())) {
      Instance cautious = trace_call(call, config, false);
      if (cautious.errors.size() < instance.errors.size()) instance = std::move(cautious);
    }
    // The file calls this kernel on a path that was not taken, likely with what it gave to its others.
    if (!instance.missing.empty() && is_mentioned(*definition)) {
      Call other = call;
      other.borrowed = true;
      for (const auto& [name, value] : borrowed_arguments(*call.function, call.arguments))
        other.arguments[name] = value;
      if (Instance tried = trace_call(other, config, true); tried.complete) instance = std::move(tried);
    }
    report_.instances.push_back(std::move(instance));
  }
}

Report Interpreter::explore() {
  const bool surveyed = within_steps(kStepsForSurvey, [&] {
    run_module(*main_, *tree_.root);
    survey_callers();
  });
  if (!surveyed)
    report_gap(error("budget", here_in_main_, "this file takes too many steps to follow to its end"));
  // A factory that only other kernels call is traced as a part of them, so it comes last.
  for (const bool is_last : {false, true}) {
    for (const auto& [definition, given] : request_.kernels) {
      const Node* node = definition.node;
      if (definition.style == Definition::Style::Bare || !defined_.contains(node)) continue;
      const bool is_called =
          std::ranges::any_of(calls_, [&](const Call& c) { return c.function->node == node; });
      if (is_last != (definition.style == Definition::Style::Factory && !is_called)) continue;
      if (is_last && entered_.contains(node)) {
        report_.instances.push_back({.definition = node});
        continue;
      }
      const size_t allowed = kStepsForSurvey + kStepsForInstances * (request_.configs > 1 ? 2 : 1);
      if (steps_ < allowed &&
          within_steps(allowed - steps_, [&] { attempt([&] { trace_definition(node, given); }); }))
        continue;
      report_gap(error("budget", node->span, "the file's kernels take too many steps to follow this one"));
    }
  }
  return std::move(report_);
}

Report explore(const syntax::Tree& tree, const Request& request) {
  return Interpreter(tree, request).explore();
}

}  // namespace tl::sandbox
