#include "gpu/layout/fragment_layouts.h"

#include <algorithm>

#include <numeric>
#include "arith/addressing.h"
#include "gpu/chip.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "layout/digits.h"
#include "layout/map.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using layout::Shape;

SerialLoops used_by(const Exprs& indices, SerialLoops loops) {
  std::erase_if(loops, [&](const SerialLoop& loop) {
    return std::ranges::none_of(indices, [&](const Expr& index) { return ir::uses(index, loop.var); });
  });
  return loops;
}

void collect(const ir::Stmt& stmt, const SerialLoops& around, bool nested, ir::Scope scope,
             std::vector<FragmentAccess>& found) {
  const auto add = [&](const Buffer& buffer, const Exprs& indices, ir::Access access) {
    if (buffer->scope != scope) return;
    const auto same = std::ranges::find_if(
        found, [&](const auto& seen) { return seen.buffer == buffer && seen.indices == indices; });
    if (same == found.end()) {
      found.push_back({buffer, indices, writes(access), used_by(indices, around)});
    } else {
      same->writes |= writes(access);
    }
  };
  const std::function<void(const Expr&)> visit = [&](const Expr& e) {
    if (e->buffer) add(e->buffer, e->indices(), e->access());
    for (const Expr& arg : e->args) {
      // An address that a call takes stands for the thread's registers, whichever elements they hold.
      if (e->op != ir::Op::Call || arg->op != ir::Op::Address) {
        visit(arg);
      } else {
        std::ranges::for_each(arg->args, visit);
      }
    }
  };
  ir::for_each_expr(stmt, visit);
  if (const auto* store = stmt.as<ir::Store>()) add(store->buffer, store->indices, ir::Access::Write);
  if (!nested) return;
  const SerialLoops inside = entered(around, stmt);
  ir::for_each_block(stmt, [&](const ir::Block& block) {
    for (const ir::Stmt& inner : block) collect(inner, inside, true, scope, found);
  });
}

/// Layouts are tabulated in int32, which a step of a hash may not fit.
bool fits_tables(const Exprs& indices, const Exprs& vars, const Shape& extents) {
  arith::Analyzer known;
  for (size_t axis = 0; axis < vars.size(); ++axis) known.bind(vars[axis], extents[axis]);
  const auto is_large = [&](const Expr& e) {
    return e->op != ir::Op::Var && !known.bounds(e).inside(INT32_MIN, INT32_MAX);
  };
  return std::ranges::none_of(indices, [&](const Expr& index) { return ir::contains(index, is_large); });
}

/// The loop with the access's serial loops as further axes, and where each of its slots points.
struct Demand {
  Fragment loop;
  Fragment wanted;
};

std::optional<Demand> demand_of(const FragmentAccess& access, Exprs vars, const Fragment& loop) {
  Shape more;
  int64_t slots = loop.registers() * loop.threads().count;
  for (const SerialLoop& serial : access.serial) {
    vars.push_back(serial.var);
    more.push_back(serial.extent);
    slots *= serial.extent;
    if (serial.extent <= 0 || slots > Fragment::kMostSlots) return std::nullopt;
  }
  const auto depends_on_run_time = [&](const Expr& e) {
    return e->reads_memory || ir::divides_by_variable(e) || e->dtype.is_float() || e->op == ir::Op::Math ||
           (e->op == ir::Op::Var && std::ranges::find(vars, e) == vars.end());
  };
  if (std::ranges::any_of(access.indices,
                          [&](const Expr& index) { return ir::contains(index, depends_on_run_time); }))
    return std::nullopt;
  const Fragment extended = loop.extended(more);
  if (!fits_tables(access.indices, vars, extended.shape())) return std::nullopt;
  return Demand{extended, extended.through(vars, access.indices, ir::static_shape(access.buffer))};
}

/// The loop's coordinates, if each index is a constant or one loop variable plus a constant.
std::optional<Exprs> invert_window(const Exprs& indices, const Exprs& vars, const Shape& extents,
                                   const Fragment& held) {
  Exprs coordinates(vars.size());
  Expr inside = ir::bool_const(true);
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    const arith::Sum sum = arith::Analyzer().normalize(indices[axis]);
    const Expr moved = held.coordinates()[axis] - sum.constant;
    if (sum.is_constant()) {
      inside = ir::both(inside, ir::eq(moved, 0));
      continue;
    }
    const auto var = std::ranges::find(vars, sum.terms[0].atom);
    if (sum.terms.size() > 1 || sum.terms[0].coefficient != 1 || var == vars.end() ||
        coordinates[var - vars.begin()])
      return std::nullopt;
    coordinates[var - vars.begin()] = moved;
  }
  for (size_t axis = 0; axis < vars.size(); ++axis) {
    if (!coordinates[axis] && extents[axis] != 1) return std::nullopt;
    if (!coordinates[axis]) coordinates[axis] = ir::index(0);
  }
  coordinates[0] = ir::select(inside, coordinates[0], ir::index(-1));
  return coordinates;
}

/// Whether neighbouring columns can share an atomic add to the tensor. They must also share its conditions.
bool adds_in_vectors(const ir::Block& body, const Buffer& tensor, const Expr& column, const Chip& chip) {
  const auto adds = [&](const ir::Stmt& stmt) {
    return chip.can_widen_atomic(stmt) && stmt.as<ir::Evaluate>()->value->buffer == tensor;
  };
  if (std::ranges::any_of(body, adds)) return true;
  const auto rest = std::ranges::find_if_not(body, [&](const ir::Stmt& stmt) {
    return stmt.as<ir::Let>() && !ir::uses(stmt.as<ir::Let>()->value, column);
  });
  const auto* branch = body.end() - rest == 1 ? rest->as<ir::If>() : nullptr;
  return branch && !ir::uses(branch->condition, column) &&
         adds_in_vectors(branch->then, tensor, column, chip);
}

/// For a loop over rows and columns that adds each row to a reducer with a `T.PartialFragment`: the layout
/// that shares a row among the threads that are to have its partial results.
std::optional<Fragment> layout_of_partials(const ir::Parallel& loop, const ir::Kernel& kernel,
                                           ThreadRange team, const Chip& chip) {
  const ir::LayoutMap* given = partials_of(loop, kernel);
  const int64_t columns = loop.extents.back()->integer;
  if (!given || !given->thread || !given->replica ||
      given->shape != ir::Exprs(loop.extents.begin(), loop.extents.end() - 1) ||
      columns % given->replicas != 0)
    return std::nullopt;
  const int64_t share = columns / given->replicas,
                vector = std::gcd(share, preferred_vector_width(loop, team, chip));
  const Expr column = ir::var("column");
  ir::LayoutMap map = *given;
  map.shape = loop.extents;
  map.vars.push_back(column);
  map.thread = ir::substitute(map.thread, {{map.replica, column / vector % map.replicas}});
  map.outputs.push_back(column / (vector * map.replicas) * vector + column % vector);
  map.replicas = 1;
  Fragment layout = layout::as_fragment(map);
  return team.contains(layout.threads()) ? std::optional(std::move(layout)) : std::nullopt;
}

}  // namespace

const ir::LayoutMap* partials_of(const ir::Parallel& loop, const ir::Kernel& kernel) {
  const ir::LayoutMap* given = nullptr;
  ir::walk(loop.body, [&](const ir::Stmt& stmt) {
    const auto* sum = stmt.as<ir::Accumulate>();
    const auto found = sum ? kernel.layouts.find(sum->reducer) : kernel.layouts.end();
    if (found != kernel.layouts.end() && sum->indices == ir::Exprs(loop.vars.begin(), loop.vars.end() - 1))
      given = &found->second.map;
  });
  return given;
}

SerialLoops entered(SerialLoops outer, const ir::Stmt& stmt) {
  const auto* loop = stmt.as<ir::For>();
  if (loop && loop->extent->op == ir::Op::Int) outer.push_back({loop->var, loop->extent->integer});
  return outer;
}

FragmentAccess region_access(const ir::Region& region, const Exprs& vars, const SerialLoops& around) {
  Exprs position(region.origin.size() - vars.size(), ir::index(0));
  position.insert(position.end(), vars.begin(), vars.end());
  const Exprs indices = region.at(position);
  return {region.buffer, indices, false, used_by(indices, around)};
}

std::vector<FragmentAccess> fragment_accesses(const ir::Stmt& stmt, const SerialLoops& around, bool nested,
                                              ir::Scope scope) {
  std::vector<FragmentAccess> found;
  collect(stmt, around, nested, scope, found);
  return found;
}

Fragment FragmentLayouts::of(const Buffer& buffer) const {
  return layouts_.at(buffer.storage()).reshaped(ir::static_shape(buffer));
}

void FragmentLayouts::settle(const Buffer& buffer, const Fragment& layout) {
  causes_.emplace(buffer.storage(), cause_);
  if (!has(buffer)) layouts_.emplace(buffer.storage(), layout.reshaped(ir::static_shape(buffer.storage())));
}

std::optional<Fragment> FragmentLayouts::follow(const FragmentAccess& access, const Exprs& vars,
                                                const Shape& extents, ThreadRange team) const {
  if (!has(access.buffer) || vars.empty()) return std::nullopt;
  const Fragment held = of(access.buffer);
  if (!team.contains(held.threads())) return std::nullopt;
  if (product(extents) == product(held.shape())) {
    arith::Analyzer known;
    for (size_t axis = 0; axis < vars.size(); ++axis) known.bind(vars[axis], extents[axis]);
    if (known.proves_equal(ir::flatten(access.indices, access.buffer->shape),
                           ir::flatten(vars, ir::indices(extents))))
      return held.reshaped(extents);
  }
  // An iteration that walks through elements in serial loops goes to the thread that holds them all, if one
  // does.
  int64_t steps = 1;
  for (const SerialLoop& loop : access.serial)
    steps = std::min(steps * std::clamp<int64_t>(loop.extent, 0, kLargestFragment), 2 * kLargestFragment);
  if (steps > 1 && product(extents) * steps == product(held.shape())) {
    SerialLoops axes = access.serial;
    for (size_t axis = 0; axis < vars.size(); ++axis) axes.push_back({vars[axis], extents[axis]});
    const Expr element = ir::flatten(access.indices, access.buffer->shape);
    std::ranges::stable_sort(axes, std::greater<>(), [&](const SerialLoop& axis) {
      return arith::Analyzer().stride(element, axis.var).value_or(0);
    });
    Exprs all;
    Shape longer;
    for (const auto& [var, extent] : axes) {
      all.push_back(var);
      longer.push_back(extent);
    }
    if (const auto whole = follow({access.buffer, access.indices}, all, longer, team)) {
      Fragment walkers = whole->through(all, vars, extents).compacted();
      if (walkers.registers() * steps <= whole->registers()) return walkers;
    }
  }
  const auto coordinates = invert_window(access.indices, vars, extents, held);
  if (!coordinates) return std::nullopt;
  const Fragment window = Fragment(extents, held.threads(), held.registers(), *coordinates).compacted();
  return window.holds_everything() ? std::optional(window) : std::nullopt;
}

std::optional<Expr> FragmentLayouts::find_register(const FragmentAccess& access, const Exprs& vars,
                                                   const Fragment& loop) const {
  // Iterations that write one element would each change their own replica of it.
  for (size_t axis = 0; access.writes && axis < vars.size(); ++axis) {
    const auto varies = [&](const Expr& index) { return ir::uses(index, vars[axis]); };
    if (loop.shape()[axis] > 1 && std::ranges::none_of(access.indices, varies)) return std::nullopt;
  }
  const auto demand = demand_of(access, vars, loop);
  if (!demand) return std::nullopt;
  const auto registers = layout::locate(demand->loop, demand->wanted, of(access.buffer), access.writes);
  if (!registers) return std::nullopt;
  Expr step = Fragment::reg();
  for (const SerialLoop& serial : access.serial) step = step * serial.extent + serial.var;
  return layout::closed_form(*registers, step);
}

std::optional<Fragment> projection(const FragmentAccess& access, const Exprs& vars, const Fragment& loop) {
  const auto demand = demand_of(access, vars, loop);
  if (!demand) return std::nullopt;
  if (demand->wanted == loop) return loop;
  const Fragment touched = demand->wanted.compacted();
  return touched.holds_everything() ? std::optional(touched) : std::nullopt;
}

int64_t aligned_iterations(const ir::Parallel& loop, const Buffer& tensor, const Exprs& indices) {
  constexpr int64_t kMost = 16;
  const arith::Analyzer known;
  const arith::Sum offset = known.normalize(arith::element_offset(tensor, indices, known));
  const std::set<Expr> rows(loop.vars.begin(), loop.vars.end() - 1);
  int64_t count = std::gcd(offset.constant, kMost);
  for (const auto& [atom, coefficient] : offset.terms) {
    // What the kernel computes, or is given, may well be a multiple of more than is known here.
    const bool is_told = atom->op != ir::Op::Mul && !ir::uses(atom, loop.vars.back()) &&
                         (ir::uses_any(atom, rows) || (coefficient % 2 != 0 && std::abs(coefficient) > 1));
    if (is_told && !atom->reads_memory)
      count = std::gcd(count, std::gcd(coefficient, kMost) * std::gcd(known.divisor(atom), kMost));
  }
  return count;
}

int64_t preferred_vector_width(const ir::Parallel& loop, ThreadRange team, const Chip& chip) {
  // A warp's atomics should cover whole sectors, so a thread takes only as many as one instruction does.
  const auto atomic_bytes = [&](const Buffer& buffer) {
    const bool widens = adds_in_vectors(loop.body, buffer, loop.vars.back(), chip);
    return widens ? 16 * buffer->dtype.bytes() / chip.widest_atomic_add(buffer->dtype) : 16;
  };
  int64_t widest_bytes = 0;
  bool fills_shared_from_global = loop.body.size() == 1 && loop.async_copies >= ir::AsyncCopies::Preferred;
  int64_t aligned = 0;  // For the best of the tensors that the loop runs along.
  ir::for_each_element(loop.body, [&](const Buffer& buffer, const Exprs& indices, ir::Access access) {
    fills_shared_from_global &= buffer->scope == (writes(access) ? ir::Scope::Shared : ir::Scope::Global);
    const bool is_atomic = access == ir::Access::ReadWrite;
    const bool runs_along = !indices.empty() && ir::uses(indices.back(), loop.vars.back());
    if (runs_along && buffer->scope == ir::Scope::Global)
      aligned = std::max(aligned, aligned_iterations(loop, buffer, indices));
    if (is_memory(buffer) && runs_along) {
      widest_bytes =
          std::max<int64_t>(widest_bytes, is_atomic ? atomic_bytes(buffer) : buffer->dtype.bytes());
    }
  });
  fills_shared_from_global &= aligned > 0;
  // An iteration that has a vector loop of its own makes wide accesses by itself. And what an inner loop
  // reads along the rows stays narrow, so neighbouring threads should have neighbouring elements.
  const bool is_scalar = ir::contains(loop.body, [&](const ir::Stmt& stmt) {
    const auto* inner = stmt.as<ir::For>();
    if (!inner) return false;
    bool stays_narrow = false;
    ir::for_each_element(inner->body, [&](const Buffer& buffer, const Exprs& indices, ir::Access) {
      const auto moves = [&](const Expr& index) { return ir::uses(index, inner->var); };
      stays_narrow |= buffer->scope == ir::Scope::Global && std::ranges::any_of(indices, moves) &&
                      ir::uses(indices.back(), loop.vars.back());
    });
    return stays_narrow || inner->kind == ir::For::Kind::Vectorized;
  });
  const auto last = ir::as_int(loop.extents.back());
  if (!last) return 1;
  int64_t width = is_power_of_two(loop.vector_width) ? std::min(loop.vector_width, 16)
                  : is_scalar                        ? 1
                                                     : 16 / (widest_bytes ? widest_bytes : 4);
  // If each lane needs an access of its own, neighbouring threads should have neighbouring elements.
  while (*last % width != 0 || (aligned > 0 && aligned < width && loop.vector_width == 0)) width /= 2;
  // Wide accesses are not worth idle threads, unless the threads only start asynchronous copies.
  const auto extents = ir::as_ints(loop.extents);
  while (extents && !fills_shared_from_global && width > 1 && product(*extents) / width < team.count)
    width /= 2;
  return width;
}

std::vector<Fragment> candidate_layouts(const ir::Parallel& loop, const std::vector<FragmentAccess>& accesses,
                                        const FragmentLayouts& layouts, const Site& site,
                                        const Guess& guess) {
  const ThreadRange team = site.team;
  const Chip& chip = site.context.chip;
  const Shape extents = *ir::as_ints(loop.extents);
  if (loop.layout) {
    const Fragment chosen = layout::as_fragment(*loop.layout);
    if (chosen.shape() != extents || !team.contains(chosen.threads())) {
      error("layout", site.span, "this loop runs [", join(extents, ", "), "] iterations on ", team.count,
            " threads, but its layout is for [", join(chosen.shape(), ", "), "] on ", chosen.threads().end())
          .raise();
    }
    return {chosen};
  }
  std::vector<Fragment> candidates;
  const auto offer = [&](const std::optional<Fragment>& layout) {
    if (layout && std::ranges::find(candidates, *layout) == candidates.end()) candidates.push_back(*layout);
  };
  for (const bool written : {true, false}) {
    for (const FragmentAccess& access : accesses) {
      if (access.writes == written) offer(layouts.follow(access, loop.vars, extents, team));
    }
  }
  if (!candidates.empty() || !guess) return candidates;

  const auto is_settled = [&](const FragmentAccess& access) { return layouts.has(access.buffer); };
  if (std::ranges::none_of(accesses, is_settled)) {
    const auto asked = layout_of_partials(loop, site.kernel, team, chip);
    return {asked ? *asked : guess()};
  }
  for (const auto& [buffer, other] : layouts.all()) {
    if (other.shape() != extents || !team.contains(other.threads())) continue;
    const auto is_served = [&](const FragmentAccess& access) {
      return !is_settled(access) || layouts.find_register(access, loop.vars, other);
    };
    if (std::ranges::all_of(accesses, is_served)) return {other};
  }
  return {in_order(loop, team, chip)};
}

Fragment in_order(const ir::Parallel& loop, ThreadRange team, const Chip& chip) {
  return Fragment::spread(*ir::as_ints(loop.extents), team, preferred_vector_width(loop, team, chip));
}

}  // namespace tl::gpu
