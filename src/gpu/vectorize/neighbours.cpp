#include "gpu/vectorize/neighbours.h"
#include <algorithm>
#include <utility>
#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "gpu/vectorize/vector_loop.h"

namespace tl::gpu {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

struct Access {
  size_t at;       ///< Its statement's position in the run.
  Expr element;    ///< As a load.
  Expr condition;  ///< It happens only if this holds.
};
using Neighbours = std::vector<Access>;

/// The aligned runs among some accesses, each in the order of its addresses.
std::vector<Neighbours> find_neighbours(const std::vector<Access>& accesses, const Context& context,
                                        const Analyzer& known) {
  std::map<std::tuple<Buffer, Expr, Expr>, std::map<int64_t, Access>> rows;
  for (const Access& access : accesses) {
    const Buffer& buffer = access.element->buffer;
    if (std::ranges::count(accesses, buffer, [](const Access& each) { return each.element->buffer; }) < 2)
      continue;
    const Expr offset = arith::element_offset(buffer, access.element->args, known);
    arith::Sum base = known.normalize(offset);
    const int64_t distance = std::exchange(base.constant, 0);
    rows[{buffer, base.to_expr(offset->dtype), access.condition}].emplace(distance, access);
  }
  std::vector<Neighbours> found;
  for (auto& [key, row] : rows) {
    const auto& [buffer, base, condition] = key;
    for (int64_t width = widest_access(buffer, context) / buffer->dtype.bytes(); width > 1; width /= 2) {
      if (std::ssize(row) < width || known.divisor(base) % width != 0) continue;
      for (auto first = row.begin(); first != row.end();) {
        const auto end = row.lower_bound(first->first + width);
        if (first->first % width != 0 || std::distance(first, end) != width) {
          ++first;
          continue;
        }
        Neighbours& run = found.emplace_back();
        for (; first != end; first = row.erase(first)) run.push_back(first->second);
      }
    }
  }
  return found;
}

/// A run of `Let`s and `Store`s without other effects.
class StraightCode {
 public:
  StraightCode(Block run, const Context& context, const Analyzer& known)
      : run_(std::move(run)), context_(context), known_(known) {}

  Block merge() {
    std::vector<Access> loads, stores;
    for (size_t at = 0; at < run_.size(); ++at) {
      ir::for_each_expr(run_[at], [&](const Expr& e) { find_loads(e, at, ir::bool_const(true), loads); });
      const auto* store = run_[at].as<ir::Store>();
      if (store && can_move(store->buffer, store->indices))
        stores.push_back({at, ir::load(store->buffer, store->indices), ir::bool_const(true)});
    }
    for (const Neighbours& run : find_neighbours(loads, context_, known_)) load_together(run);
    for (const Neighbours& run : find_neighbours(stores, context_, known_)) store_together(run);
    Block out;
    for (size_t at = 0; at < run_.size(); ++at) {
      ir::append(out, before_[at]);
      out.push_back(run_[at]);
      ir::append(out, after_[at]);
    }
    return out;
  }

 private:
  [[nodiscard]] static bool can_move(const Buffer& buffer, const ir::Exprs& indices) {
    return buffer->scope == ir::Scope::Global && !buffer.storage()->address &&
           std::ranges::all_of(indices, ir::is_pure);
  }

  void find_loads(const Expr& e, size_t at, const Expr& condition, std::vector<Access>& loads) const {
    if (!e->reads_memory) return;
    if (e->op == ir::Op::Load && can_move(e->buffer, e->args)) return loads.push_back({at, e, condition});
    if (!ir::is_lazy(e)) {
      for (const Expr& arg : e->args) find_loads(arg, at, condition, loads);
      return;
    }
    find_loads(e->args[0], at, condition, loads);
    if (e->op == ir::Op::Select && ir::is_pure(e->args[0]))
      find_loads(e->args[1], at, ir::both(condition, e->args[0]), loads);
  }

  [[nodiscard]] static std::pair<size_t, size_t> extent_of(const Neighbours& run) {
    const auto [first, last] = std::ranges::minmax(run, {}, &Access::at);
    return {first.at, last.at};
  }

  /// Whether a statement from `first` to `last` accesses global memory in a way that `matters`. A tensor at a
  /// computed address may be any other.
  [[nodiscard]] bool is_touched(const Buffer& buffer, size_t first, size_t last,
                                const std::function<bool(size_t, ir::Access)>& matters) const {
    bool touched = false;
    for (size_t at = first; at <= last; ++at) {
      ir::for_each_access(original_[at], [&](const Buffer& other, ir::Access how) {
        touched |= (other.storage() == buffer.storage() || other.storage()->address) && matters(at, how);
      });
    }
    return touched;
  }

  /// Moves `run` to or from a new array of registers, which it declares before statement `declared_at`.
  std::pair<Buffer, Stmt> transfer(const Neighbours& run, bool loads, size_t declared_at) {
    const Span span = run_[run[0].at]->span;
    const Buffer& buffer = run[0].element->buffer;
    const int64_t width = std::ssize(run);
    const Buffer vector({.name = buffer->name + (loads ? "_in" : "_out"),
                         .dtype = buffer->dtype,
                         .scope = ir::Scope::Local,
                         .shape = {ir::index(width)}});
    before_[declared_at].emplace_back(ir::Alloc{vector}, span);
    Expr inside = ir::bool_const(true);
    Block singly;
    for (int64_t lane = 0; lane < width; ++lane) {
      const Expr &element = run[lane].element, held = ir::load(vector, {ir::index(lane)});
      if (context_.options.guard_global_accesses)
        inside = ir::both(inside, arith::in_bounds(buffer, element->args, known_));
      singly.emplace_back(
          loads ? ir::Store{vector, held->args, element} : ir::Store{buffer, element->args, held}, span);
    }
    const Expr memory =
        ir::address(buffer, run[0].element->args, loads ? ir::Access::Read : ir::Access::Write, width);
    const Expr registers =
        ir::address(vector, {ir::index(0)}, loads ? ir::Access::Write : ir::Access::Read, width);
    const Stmt wide = ir::issue(ir::kVectorCopy, {loads ? registers : memory, loads ? memory : registers},
                                span, {static_cast<int>(width) * buffer->dtype.bytes()});
    return {vector, {ir::If{run[0].condition, {{ir::If{inside, {wide}, singly}, span}}}, span}};
  }

  void load_together(const Neighbours& run) {
    const auto [first, last] = extent_of(run);
    // A statement's own store comes after its loads.
    if (is_touched(run[0].element->buffer, first, last,
                   [last = last](size_t at, ir::Access how) { return at != last && writes(how); }))
      return;
    std::set<Expr> later;
    for (size_t at = first; at <= last; ++at) {
      if (const auto* let = run_[at].as<ir::Let>()) later.insert(let->var);
    }
    if (std::ranges::any_of(run, [&](const Access& access) { return ir::uses_any(access.element, later); }))
      return;
    const auto [vector, code] = transfer(run, true, first);
    before_[first].push_back(code);
    for (int64_t lane = 0; lane < std::ssize(run); ++lane) {
      const Expr held = ir::load(vector, {ir::index(lane)});
      run_[run[lane].at] = ir::map_exprs(run_[run[lane].at], [&](const Expr& root) {
        return replace(root, run[lane], held, ir::bool_const(true));
      });
    }
  }

  /// The same element may also be read under another condition, under which it has not been loaded.
  static Expr replace(const Expr& e, const Access& access, const Expr& held, const Expr& condition) {
    if (!e->reads_memory) return e;
    if (e == access.element)
      return ir::is_int(access.condition, 1) || condition == access.condition ? held : e;
    ir::Exprs args = e->args;
    for (size_t number = 0; number < args.size(); ++number) {
      const bool is_chosen = e->op == ir::Op::Select && number == 1;
      args[number] =
          replace(args[number], access, held, is_chosen ? ir::both(condition, e->args[0]) : condition);
    }
    return args == e->args ? e : ir::with_args(e, std::move(args));
  }

  void store_together(const Neighbours& run) {
    const auto [first, last] = extent_of(run);
    const auto is_other = [&, first = first](size_t at, ir::Access how) {
      return reads(how) ? at != first : std::ranges::count(run, at, &Access::at) == 0;
    };
    if (is_touched(run[0].element->buffer, first, last, is_other)) return;
    const auto [vector, code] = transfer(run, false, first);
    after_[last].push_back(code);
    for (int64_t lane = 0; lane < std::ssize(run); ++lane) {
      Stmt& stmt = run_[run[lane].at];
      stmt = {ir::Store{vector, {ir::index(lane)}, stmt.as<ir::Store>()->value}, stmt->span};
    }
  }

  Block run_;
  const Block original_ = run_;
  const Context& context_;
  const Analyzer& known_;
  std::map<size_t, Block> before_, after_;
};

bool is_straight(const Stmt& stmt) {
  bool straight = stmt.as<ir::Let>() || stmt.as<ir::Store>();
  if (straight) ir::for_each_expr(stmt, [&](const Expr& e) { straight &= !e->has_effects; });
  return straight;
}

bool has_two_accesses(const Stmt& stmt) {
  int count = 0;
  ir::for_each_element(Block{stmt}, [&](const Buffer& buffer, const ir::Exprs&, ir::Access) {
    count += buffer->scope == ir::Scope::Global;
  });
  return count > 1;
}

Block merge_in(const Block& block, const Context& context, Analyzer known) {
  // The search is quadratic in a run's length.
  constexpr int64_t kLongestRun = 128;
  Block out;
  for (auto next = block.begin(); next != block.end();) {
    const auto end = std::find_if_not(next, next + std::min(kLongestRun, block.end() - next), is_straight);
    if (end == next) {
      const auto merge_inner = [&](const Block& inner, const Analyzer& there) {
        return merge_in(inner, context, there);
      };
      out.push_back(has_two_accesses(*next) ? analysis::map_blocks_knowing(*next, known, merge_inner)
                                            : *next);
      analysis::learn_from(*next++, known);
      continue;
    }
    const Block run(next, end);
    for (; next != end; ++next) analysis::learn_from(*next, known);
    ir::append(out, StraightCode(run, context, known).merge());
  }
  return out;
}

}  // namespace

Block merge_neighbouring_accesses(const Block& body, const Context& context) {
  return merge_in(body, context, context.known);
}

}  // namespace tl::gpu
