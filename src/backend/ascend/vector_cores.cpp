// Scalars that differ between the two vector cores, where the cube core needs them.
#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

/// Variables by their identity, and local buffers by theirs negated. 0 stands for what is not doubled: UB,
/// and arrays.
using Names = std::set<int64_t>;
constexpr int64_t kUb = 0;

int64_t key(const Buffer& buffer) { return -static_cast<int64_t>(buffer.storage()->id) - 1; }

bool overlap(const Names& a, const Names& b) {
  return std::ranges::any_of(a, [&](int64_t name) { return b.contains(name); });
}

Names inputs_of(const Stmt& stmt) {
  Names names;
  for_each_input(stmt, [&](const Expr& root) {
    ir::walk(root, [&](const Expr& e) {
      if (e->op == ir::Op::Var) names.insert(e->integer);
      if (e->buffer && e->buffer->scope == ir::Scope::Local) names.insert(key(e->buffer));
      if (e->buffer &&
          (is_in(e->buffer, ir::Memory::Main) || (e->buffer->scope == ir::Scope::Local && !e->args.empty())))
        names.insert(kUb);
    });
  });
  return names;
}

std::optional<int64_t> output_of(const Stmt& stmt) {
  if (const auto* let = stmt.as<ir::Let>()) return let->var->integer;
  const auto* store = stmt.as<ir::Store>();
  return store && store->buffer->scope == ir::Scope::Local ? std::optional(key(store->buffer)) : std::nullopt;
}

bool is_loop(const Stmt& stmt) { return stmt.as<ir::For>() || stmt.as<ir::While>(); }
bool is_task(const Stmt& stmt) {
  return stmt.as<ir::Intrinsic>() && !match(stmt, kStage) && !match(stmt, kCubeOnly) &&
         !match(stmt, kVectorOnly);
}

/// Finds the scalars that both depend on the vector core and decide what the cube core does.
class Survey {
 public:
  Survey(const Block& body, const Expr& sid) {
    visit(body, {});
    for (size_t known = 0; std::exchange(known, needed_.size()) != needed_.size();) {
      for (const auto& [name, inputs] : inputs_) {
        if (needed_.contains(name)) needed_.insert(inputs.begin(), inputs.end());
      }
    }
    for (const int64_t name : dependents({sid->integer})) {
      if (needed_.contains(name) && name != sid->integer) doubled.insert(name);
    }
    // No other core can compute what comes from UB, which `place_on_cores` reports.
    if (overlap(doubled, dependents({kUb}))) doubled.clear();
  }

  Names doubled;
  /// A loop has a name too, for how often it goes round, and so has a condition that reads memory.
  std::map<const ir::StmtNode*, int64_t> names;

 private:
  [[nodiscard]] Names dependents(Names found) const {
    for (size_t known = 0; std::exchange(known, found.size()) != found.size();) {
      for (const auto& [name, inputs] : inputs_) {
        if (overlap(inputs, found)) found.insert(name);
      }
    }
    return found;
  }

  /// `around` decides whether the block runs, and `inside_loop` is the part of that within the nearest loop.
  void visit(const Block& block, const Names& around, const Names& inside_loop = {}, int64_t loop = 0) {
    for (const Stmt& stmt : block) {
      const Names own = inputs_of(stmt);
      Names all = around;
      all.insert(own.begin(), own.end());
      if (const auto name = output_of(stmt))
        inputs_[*name].merge(stmt.as<ir::Let>() ? Names(own) : Names(all));
      if (stmt.as<ir::Jump>()) inputs_[loop].insert(inside_loop.begin(), inside_loop.end());
      if (const auto agent = agent_of(stmt); agent && agent->side == Side::Cube)
        needed_.insert(all.begin(), all.end());
      if (is_task(stmt)) {
        // What a `T.Task` assigns cannot be assigned twice.
        for (const Buffer& written : ir::effects_of({stmt}).written) {
          if (written->scope == ir::Scope::Local) inputs_[key(written)].insert(kUb);
        }
      }
      if (match(stmt, Family::VectorScope)) continue;

      const auto* branch = stmt.as<ir::If>();
      if (is_loop(stmt) || (branch && !ir::is_pure(branch->condition))) {
        const int64_t name = names[stmt.get()] = ir::var("")->integer;
        inputs_[name] = own;
        all.insert(name);
      }
      Names nearer = is_loop(stmt) ? Names() : inside_loop;
      if (branch) nearer.insert(own.begin(), own.end());
      ir::for_each_block(stmt, [&](const Block& inner) {
        visit(inner, all, nearer, is_loop(stmt) ? names.at(stmt.get()) : loop);
      });
    }
  }

  std::map<int64_t, Names> inputs_;
  Names needed_;
};

/// For each vector core, whether it has left the nearest loop, or its iteration. Null if both leave together.
struct Exits {
  Buffer stopped;
  Buffer skipped;
};

class Doubler {
 public:
  Doubler(const Survey& survey, Context& context) : survey_(survey), context_(context), sid_(context.sid) {}

  /// `active` says for which of the vector cores the block runs. Where that matters to no doubled scalar, a
  /// statement is just put under it.
  Block rewrite(const Block& block, const Expr& active, const Exits& exits) {
    Block out;
    for (const Stmt& stmt : block) {
      Expr here = active;
      for (const Buffer& left : {exits.stopped, exits.skipped}) {
        if (left) here = ir::both(here, ir::negation(ir::load(left, {sid_})));
      }
      rewrite(stmt, here, exits, out);
    }
    return out;
  }

  /// A variable starts as zero, but an array does not.
  [[nodiscard]] Block zeroed_pairs() const {
    Block out;
    for (const auto& [variable, pair] : pairs_) {
      store_for_both(pair, ir::number(0, pair->dtype), ir::bool_const(true), pair->span, out);
    }
    return out;
  }

 private:
  [[nodiscard]] bool is_doubled(const Stmt& stmt) const {
    const auto found = survey_.names.find(stmt.get());
    const auto name = found != survey_.names.end() ? found->second : output_of(stmt);
    return name && survey_.doubled.contains(*name);
  }

  [[nodiscard]] bool is_doubled(const Expr& e) const {
    return e->op == ir::Op::Load && survey_.doubled.contains(key(e->buffer));
  }

  /// An array with the variable's value for each vector core.
  const Buffer& pair_of(const Buffer& variable) {
    const auto [entry, is_new] = pairs_.try_emplace(variable);
    if (is_new) {
      ir::BufferNode pair = *variable;
      pair.shape = {ir::index(2)};
      entry->second = Buffer(std::move(pair));
    }
    return entry->second;
  }

  /// The expression, with what is doubled looked up by `sid`.
  Expr looked_up(const Expr& root) {
    return ir::rewrite(ir::substitute(root, values_), [&](const Expr& e) {
      return is_doubled(e) ? ir::load(pair_of(e->buffer), {sid_}) : e;
    });
  }

  [[nodiscard]] Expr on_core(const Expr& e, int core) const {
    return context_.known.simplify(ir::substitute(e, {{sid_, ir::index(core)}}));
  }

  /// Computes a value now for both cores, and gives a pure expression in `sid` for it.
  Expr pinned(const Expr& value, const std::string& name, Span span, Block& out) const {
    if (ir::is_pure(value)) return value;
    const ir::Exprs both{ir::var(name, value->dtype), ir::var(name, value->dtype)};
    for (const int core : {0, 1}) out.emplace_back(ir::Let{both[core], on_core(value, core)}, span);
    return ir::select(ir::eq(sid_, 0), both[0], both[1]);
  }

  static void add_if(const Expr& condition, const Stmt& stmt, Block& out) {
    if (!ir::is_int(condition, 0))
      out.push_back(ir::is_int(condition, 1) ? stmt : Stmt(ir::If{condition, {stmt}}, stmt->span));
  }

  void store_for_both(const Buffer& pair, const Expr& value, const Expr& active, Span span,
                      Block& out) const {
    for (const int core : {0, 1}) {
      add_if(on_core(active, core), {ir::Store{pair, {ir::index(core)}, on_core(value, core)}, span}, out);
    }
  }

  void rewrite_loop(const Stmt& stmt, const Expr& active, Block& out) {
    const Span span = stmt->span;
    const auto* counted = stmt.as<ir::For>();
    Block body = counted ? counted->body : stmt.as<ir::While>()->body;
    const Expr for_either = ir::either(on_core(active, 0), on_core(active, 1));
    if (!is_doubled(stmt)) {
      const Stmt loop = ir::map_exprs(stmt, [&](const Expr& e) { return looked_up(e); });
      return add_if(for_either, ir::map_blocks(loop, [&](const Block&) { return rewrite(body, active, {}); }),
                    out);
    }
    const auto flags = [&](std::string name) {
      return Buffer({.name = std::move(name),
                     .dtype = ir::kBool,
                     .scope = ir::Scope::Local,
                     .shape = {ir::index(2)},
                     .span = span});
    };
    const Exits exits{flags("stopped"),
                      has_jump(body, ir::Jump::Kind::Continue) ? flags("skipped") : Buffer()};
    const Expr always = ir::bool_const(true);
    store_for_both(exits.stopped, ir::negation(active), always, span, out);
    const Expr extent = counted ? looked_up(counted->extent) : Expr();
    const Expr ends =
        counted ? ir::le(counted->extent, counted->var) : ir::negation(stmt.as<ir::While>()->condition);
    body.insert(body.begin(), {ir::If{ends, {{ir::Jump{ir::Jump::Kind::Break}, span}}}, span});
    Block round;
    if (exits.skipped) store_for_both(exits.skipped, ir::bool_const(false), always, span, round);
    ir::append(round, rewrite(body, always, exits));
    const Expr stopped = ir::load(exits.stopped, {sid_});
    round.emplace_back(
        ir::If{ir::both(on_core(stopped, 0), on_core(stopped, 1)), {{ir::Jump{ir::Jump::Kind::Break}, span}}},
        span);
    if (!counted) return (void)out.emplace_back(ir::While{always, std::move(round)}, span);
    ir::For loop = *counted;
    loop.extent = ir::max(on_core(extent, 0), on_core(extent, 1));
    loop.body = std::move(round);
    out.emplace_back(std::move(loop), span);
  }

  void rewrite(const Stmt& stmt, const Expr& given, const Exits& exits, Block& out) {
    const Span span = stmt->span;
    if (match(stmt, kOffset) || match(stmt, kEligible) || match(stmt, kConflict)) return out.push_back(stmt);
    const bool is_plain = !ir::contains(
        Block{stmt}, [&](const Stmt& inner) { return is_doubled(inner) || inner.as<ir::Jump>(); });
    const Expr active = pinned(given, "active", span, out);
    if (const auto* let = stmt.as<ir::Let>()) {
      const Expr runs = is_doubled(stmt) ? active : ir::either(on_core(active, 0), on_core(active, 1));
      const Expr value = ir::select(runs, looked_up(let->value), ir::number(0, let->var->dtype));
      if (is_doubled(stmt)) values_[let->var] = pinned(value, let->var->name, span, out);
      if (!is_doubled(stmt)) out.emplace_back(ir::Let{let->var, value}, span);
    } else if (is_plain || is_task(stmt)) {
      ir::Substitution variables;
      ir::walk(Block{stmt}, [&](const Stmt& inner) {
        ir::for_each_expr(inner, [&](const Expr& root) {
          ir::walk(root, [&](const Expr& e) {
            if (is_doubled(e) && !variables.contains(e))
              variables[e] = pinned(looked_up(e), e->buffer->name, span, out);
          });
        });
      });
      const auto pin = [&](const Expr& e) { return is_doubled(e) ? variables.at(e) : e; };
      const Block one = ir::rewrite({stmt}, [&](const Stmt& inner) {
        return Block{ir::map_exprs(inner, [&](const Expr& e) { return ir::rewrite(e, pin); })};
      });
      add_if(active, with_values(one, values_)[0], out);
    } else if (const auto* store = stmt.as<ir::Store>()) {
      store_for_both(pair_of(store->buffer), looked_up(store->value), active, span, out);
    } else if (const auto* jump = stmt.as<ir::Jump>()) {
      const Buffer& left = jump->kind == ir::Jump::Kind::Break ? exits.stopped : exits.skipped;
      if (left) store_for_both(left, ir::bool_const(true), active, span, out);
      if (!left) add_if(ir::either(on_core(active, 0), on_core(active, 1)), stmt, out);
    } else if (const auto* branch = stmt.as<ir::If>()) {
      const Expr taken = pinned(ir::both(active, looked_up(branch->condition)), "taken", span, out);
      ir::append(out, rewrite(branch->then, taken, exits));
      ir::append(out, rewrite(branch->otherwise, ir::both(active, ir::negation(taken)), exits));
    } else if (is_loop(stmt)) {
      rewrite_loop(stmt, active, out);
    } else {
      out.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return rewrite(inner, active, exits); }));
    }
  }

  const Survey& survey_;
  Context& context_;
  Expr sid_;
  ir::Substitution values_;
  std::map<Buffer, Buffer> pairs_;
};

}  // namespace

Block count_cores(Context& context) {
  const ir::Kernel& kernel = context.kernel;
  std::optional<int64_t> declared;
  int64_t wanted = 1;
  bool uses_threads = kernel.threads_declared;
  ir::walk(kernel.body, [&](const Stmt& stmt) {
    if (const auto* cores = match(stmt, kCores)) declared = cores->args[0]->integer;
    if (const auto* scope = match(stmt, kVectorOnly)) wanted = std::max(wanted, scope->args[0]->integer);
    const auto* copy = match(stmt, kCopy);
    if (copy && (!ir::is_int(copy->args[kSplitAxis], kAbsent) ||
                 !(ir::is_int(copy->args[kVectorCore], kAbsent) || ir::is_int(copy->args[kVectorCore], 0))))
      wanted = 2;
    ir::for_each_expr(stmt, [&](const Expr& e) {
      uses_threads |= ir::uses_any(e, {kernel.thread_index.begin(), kernel.thread_index.end()});
    });
  });
  if (!declared && (uses_threads || !ir::is_int(kernel.grid[1], 1) || !ir::is_int(kernel.grid[2], 1))) {
    error("ascend-launch", kernel.span,
          "an Ascend kernel has a grid of one dimension, and no threads of its own")
        .help("write it with `import tilelang.ascend.language as T`")
        .raise();
  }
  if (declared == 1 && wanted == 2)
    error("ascend-launch", kernel.span, "this kernel has one vector core, but its work needs two").raise();
  context.has_cube = context.has_vector = declared.value_or(0) > 0;
  context.vector_cores = static_cast<int>(declared.value_or(0) > 0 ? *declared : wanted);
  context.known.bind(context.other_sid, context.vector_cores);
  context.known.bind(context.sid, context.vector_cores);
  ir::Substitution zeros;
  for (const int axis : {1, 2})
    zeros[kernel.block_index[axis]] = zeros[kernel.thread_index[axis]] = ir::index(0);
  if (context.vector_cores == 1) zeros[context.sid] = ir::index(0);
  return with_values(kernel.body, zeros);
}

Block compute_for_both_vector_cores(const Block& body, Context& context) {
  const Survey survey(body, context.sid);
  if (survey.doubled.empty()) return body;
  Doubler doubler(survey, context);
  const Block rewritten = doubler.rewrite(body, ir::bool_const(true), {});
  Block result = doubler.zeroed_pairs();
  ir::append(result, rewritten);
  return result;
}

}  // namespace tl::backend::ascend
