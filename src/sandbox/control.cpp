// Branches, loops, `with` and `try`: decided here, left to the builder, or not known at all.
#include <algorithm>

#include "sandbox/interpreter.h"

namespace tl::sandbox {

using syntax::Kind;
using Target = lang::Builder::Target;

Interpreter::Flow Interpreter::in_scope(lang::Builder::ScopeId scope, const std::function<Flow()>& body) {
  const Span opened = here_;
  Flow flow = Flow::Next;
  try {
    flow = body();
  } catch (const Exhausted&) {
    builder_->end(scope);
    throw;
  }
  here_ = opened;
  if (!attempt([&] { builder_->end(scope); }) && program_ && !builder_->in_kernel())
    program_->has_launches = false;
  return flow;
}

Interpreter::Flow Interpreter::in_unknown_kernel(const std::function<Flow()>& body) {
  if (program_) program_->has_launches = false;
  const Value launch = lang::call(*builder_, *lang::find_op("Kernel"), {1});
  muted_ = true;
  return in_scope(builder_->begin_with(*launch.as<lang::Construct>()).first, body);
}

void Interpreter::forget_changes(size_t touched, size_t age) {
  for (size_t i = touched; i < touched_.size(); ++i) {
    if (touched_[i]->age <= age) touched_[i]->type = Type::Unknown;
  }
}

Interpreter::Flow Interpreter::run_either(Frame& frame, const std::function<Flow()>& first,
                                          const std::function<Flow()>& second) {
  const Deeper guessing(guesses_deep_);
  const Setting<const lang::Builder::Loop*> no_jumps(frame.loop, nullptr);
  const size_t touched = touched_.size();
  const size_t age = objects_.size();
  auto& names = frame.scope->names;
  charge(names.size());
  const Value doubt = unknown();
  const auto before = names;
  std::optional<decltype(Scope::names)> merged;
  const auto goes_on = [&](const std::function<Flow()>& arm) {
    try {
      return arm() != Flow::Return;
    } catch (const Raised&) {
      // The library's statements leave what they raise to the user's, which cannot tell that it was a guess.
      if (!frame.scope->module->is_library || tries_deep_ > 0) throw;
      return false;
    }
  };
  for (const auto* arm : {&first, &second}) {
    if (goes_on(*arm)) {
      if (!merged) merged = names;
      for (const auto& [name, value] : names) {
        Value& kept = merged->try_emplace(name, value).first->second;
        if (!lang::same(kept, value) && !is_traced(kept) && !kept.as<lang::Construct>()) kept = doubt;
      }
    }
    names = before;
  }
  forget_changes(touched, age);
  if (!merged) return Flow::Return;
  names = *std::move(merged);
  return Flow::Next;
}

Interpreter::Flow Interpreter::run_if(const Node& node, Frame& frame) {
  const Setting nested(at_top_level_, false);
  const auto body = [&] { return run_block(node, Field::body, frame); };
  const auto otherwise = [&] { return run_block(node, Field::orelse, frame); };
  Value test = reported_;
  std::optional<bool> holds;
  lang::Builder::Branch branch;
  attempt([&] {
    test = evaluate(*node.one(Field::test), frame);
    move_to(*node.one(Field::test), frame);
    if (frame.traced && is_traced(test)) {
      branch = builder_->begin_if(test);
      holds = branch.taken;
    } else {
      holds = truth(test);
    }
  });
  if (!holds) {
    if (frame.traced) skip(test);
    return run_either(frame, body, otherwise);
  }
  if (branch.scope == 0) return *holds ? body() : otherwise();
  return in_scope(branch.scope, [&] {
    const Setting no_handler(tries_deep_, 0);
    body();
    if (node.one(Field::orelse) && builder_->begin_else(branch)) otherwise();
    return Flow::Next;
  });
}

Interpreter::Flow Interpreter::run_loop(const Node& node, Frame& frame) {
  const Deeper looping(loops_deep_);
  const Node* target = node.one(Field::target);
  const Node& head = *node.one(target ? Field::iter : Field::test);
  const bool has_else = node.one(Field::orelse) != nullptr;
  lang::Builder::Loop loop;
  Value source = reported_;
  const auto once = [&](const Value& item) {
    charge();
    move_to(target ? *target : head, frame);
    if (target && !attempt([&] { assign(*target, item, frame, Target::Fresh); }))
      assign(*target, reported_, frame, Target::Fresh);
    return run_block(node, Field::body, frame);
  };
  const auto guess = [&] {
    if (frame.traced) skip(source);
    if (!is_unknown(source)) source = unknown();
    if (target) assign(*target, source, frame, Target::Fresh);
    return run_either(frame, [&] { return once(source); }, [] { return Flow::Next; });
  };

  if (!target && !frame.traced) {
    while (true) {
      const auto holds = truth(source = evaluate(head, frame));
      if (!holds) return guess();
      if (!*holds) return run_block(node, Field::orelse, frame);
      const Flow flow = once({});
      if (flow == Flow::Break || flow == Flow::Return) return flow == Flow::Break ? Flow::Next : flow;
    }
  }
  attempt([&] {
    if (!target) {
      move_to(head, frame);
      const auto condition = [&] {
        source = reported_;
        attempt([&] { source = evaluate(head, frame); });
        return !is_unknown(source) && source.as<ir::Expr>() ? source : Value(truth(source) == true);
      };
      loop = builder_->begin_while(condition, has_else);
      if (!is_unknown(source)) return;
      builder_->end(loop.scope);
      loop = {};
      return;
    }
    source = head.kind == Kind::Call ? evaluate_call(head, frame, frame.traced) : evaluate(head, frame);
    move_to(head, frame);
    if (frame.traced) loop = builder_->begin_for(source, has_else);
    if (!loop.indices) loop.indices = iterate(source);
  });
  if (!loop.indices) return guess();
  bool broke = false;
  const Flow result = in_scope(loop.scope, [&] {
    const Setting<const lang::Builder::Loop*> innermost(frame.loop, frame.traced ? &loop : nullptr);
    const Setting no_handler(tries_deep_, loop.scope ? 0 : tries_deep_);
    for (const Value& item : *loop.indices) {
      const Flow flow = once(item);
      broke = flow == Flow::Break;
      if (flow == Flow::Return && loop.scope == 0) return flow;
      if (broke) break;
    }
    return Flow::Next;
  });
  return broke || result == Flow::Return ? result : run_block(node, Field::orelse, frame);
}

Interpreter::Flow Interpreter::run_with(const Node& node, size_t position, Frame& frame) {
  const Deeper nested(depth_, kDeepestEvaluation);
  const syntax::Nodes items = node.many(Field::items);
  if (position == items.size()) return run_block(node, Field::body, frame);
  const Node& context = *items[position]->one(Field::context_expr);
  const Node* target = items[position]->one(Field::optional_vars);
  lang::Builder::ScopeId scope = 0;
  Value bound = reported_;
  Value manager;  // Of a class that the sandbox has the source of.
  attempt([&] {
    const Value value = evaluate(context, frame);
    move_to(context, frame);
    if (const auto* construct = value.as<lang::Construct>()) {
      std::tie(scope, bound) = builder_->begin_with(*construct);
    } else if (const auto entered = call_special(value, "__enter__", {})) {
      manager = value;
      bound = *entered;
    } else {
      bound = is_unknown(value) ? value : unknown();
    }
  });
  const auto body = [&] {
    const Setting no_handler(tries_deep_, scope ? 0 : tries_deep_);
    if (target) move_to(*target, frame);
    if (target && !attempt([&] { assign(*target, bound, frame, Target::Fresh); }))
      assign(*target, reported_, frame, Target::Fresh);
    return run_with(node, position + 1, frame);
  };
  if (!manager.is_none()) {
    const Flow flow = body();
    attempt([&] { call_special(manager, "__exit__", List(3)); });
    return flow;
  }
  if (scope != 0 || !frame.traced) return in_scope(scope, body);
  skip(bound);
  return builder_->in_kernel() ? body() : in_unknown_kernel(body);
}

Interpreter::Flow Interpreter::run_try(const Node& node, Frame& frame) {
  const syntax::Nodes handlers = node.many(Field::handlers);
  Flow flow = Flow::Next;
  try {
    {
      const Setting trying(tries_deep_, tries_deep_ + !handlers.empty());
      flow = run_block(node, Field::body, frame);
    }
    if (flow == Flow::Next) flow = run_block(node, Field::orelse, frame);
  } catch (const Raised& raised) {
    if (handlers.empty()) throw;
    // Exception classes are not modelled, so without an exact match the last handler takes it.
    const auto exact = std::ranges::find_if(handlers, [&](const Node* handler) {
      return handler->one(Field::type) && final_name(*handler->one(Field::type)) == raised.type;
    });
    const Node& handler = exact == handlers.end() ? *handlers.back() : **exact;
    frame.scope->names[handler.text] = unknown();
    flow = run_block(handler, Field::body, frame);
  }
  const Flow last = run_block(node, Field::finalbody, frame);
  return last == Flow::Next ? flow : last;
}

}  // namespace tl::sandbox
