#include "gpu/distribute/distributor.h"
#include "gpu/layout/default_layout.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "layout/digits.h"
#include "layout/reduction.h"
#include "passes/expand.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;

namespace {

/// A reducer's partial results, with the threads as one more axis to reduce.
Fragment by_thread(const Fragment& partials) {
  layout::Shape shape = partials.shape();
  Exprs coordinates = partials.coordinates();
  shape.insert(shape.begin(), partials.threads().count);
  coordinates.insert(coordinates.begin(), Fragment::thread());
  return {shape, partials.threads(), partials.registers(), coordinates};
}

/// Whether each pair of registers goes to one result, and so many do that two sums for each result pay.
bool sums_many_pairs(const layout::ReductionPlan& plan) {
  constexpr int kFewestTerms = 8;
  const arith::Column& results = plan.result_register;
  bool pays = results.size() % 2 == 0 && std::ssize(results) >= kFewestTerms * plan.result.registers();
  for (size_t reg = 0; pays && reg < results.size(); reg += 2) pays = results[reg] == results[reg + 1];
  return pays;
}

}  // namespace

bool Distributor::reduce_registers(const ir::Reduce& reduce, const Fragment& source,
                                   const std::function<Expr(const Expr&)>& value, const Site& site,
                                   Block& out) {
  const auto plan = layout::plan_reduction(source, reduce.axis, context_.chip.lanes);
  if (!plan) return false;
  const Span span = site.span;
  const Buffer& destination = reduce.destination.buffer;
  const ir::DType dtype = destination->dtype;
  const Fragment& result = plan->result;
  const Buffer partial = new_fragment(destination->name + "_partial", dtype, result, site, out);
  const Buffer array = registers(partial);
  const Expr& thread = context_.thread;
  const auto each_result = [&](const std::function<Block(const Expr&)>& body) {
    return each_register(result.registers(), span, body);
  };
  const auto set = [&](const Expr& reg, const Expr& to) {
    return ir::Stmt(ir::Store{array, {reg}, to}, span);
  };
  const auto add = [&](const Expr& reg, const Expr& more) {
    return set(reg, ir::combine(reduce.combiner, ir::load(array, {reg}), more));
  };

  // -0.0 + x is x for every x, so the compiler can drop the first addition; it cannot for +0.0.
  const bool sums_floats = reduce.combiner == ir::Combiner::Sum && dtype.is_float();
  const Expr neutral = sums_floats ? ir::float_const(-0.0, dtype) : passes::start_of(reduce, dtype);
  // Even and odd registers have sums of their own where one instruction can add to both.
  const bool in_pairs = sums_floats && dtype == ir::kFloat32 && context_.chip.adds_float32_in_pairs &&
                        context_.options.sums_in_pairs && reduce.may_pair && sums_many_pairs(*plan);
  const int sum_count = result.registers() * (in_pairs ? 2 : 1);
  const Buffer sums = in_pairs ? Buffer({.name = destination->name + "_sums",
                                         .dtype = dtype,
                                         .scope = ir::Scope::Local,
                                         .shape = {ir::index(sum_count)}})
                               : array;
  Block own;
  if (in_pairs) own.emplace_back(ir::Alloc{sums}, span);
  own.push_back(each_register(
      sum_count, span, [&](const Expr& reg) { return Block{{ir::Store{sums, {reg}, neutral}, span}}; }));
  own.push_back(each_register(source.registers(), span, [&](const Expr& reg) -> Block {
    Expr term = ir::cast(value(reg), dtype);
    if (reduce.absolute) term = ir::math(ir::Math::Abs, {term});
    const Expr is_held = ir::within(source.at(thread, reg), ir::indices(source.shape()));
    Expr sum = layout::closed_form(plan->result_register, reg);
    if (in_pairs) sum = sum * 2 + reg % 2;
    const ir::Store update{sums, {sum}, ir::combine(reduce.combiner, ir::load(sums, {sum}), term)};
    return {{ir::If{is_held, {{update, span}}}, span}};
  }));
  if (in_pairs) {
    own.push_back(each_result([&](const Expr& reg) {
      return Block{set(reg, ir::load(sums, {reg * 2}) + ir::load(sums, {reg * 2 + 1}))};
    }));
  }
  const auto across_warp = [&](const Expr& reg) {
    return context_.chip.reduce_warp(reduce.combiner, ir::load(array, {reg}));
  };
  const bool in_one_step =
      1 << plan->shuffle_masks.size() == context_.chip.lanes && across_warp(ir::index(0));
  if (in_one_step)
    own.push_back(each_result([&](const Expr& reg) { return Block{set(reg, across_warp(reg))}; }));
  for (const int mask : in_one_step ? std::vector<int>() : plan->shuffle_masks) {
    own.push_back(each_result([&](const Expr& reg) -> Block {
      const Expr other = ir::var("other", dtype);
      const Exprs args{context_.chip.lane_mask(), ir::load(array, {reg}), ir::index(mask),
                       ir::index(context_.chip.lanes)};
      return {{ir::Let{other, ir::warp(ir::WarpOp::ShuffleXor, args)}, span}, add(reg, other)};
    }));
  }
  out.push_back(lowered(own, source.threads(), site));

  if (plan->parts > 0) {
    const Exprs shape = ir::indices(result.shape());
    const Buffer parts = new_shared(destination->name + "_parts", dtype,
                                    ir::indices({plan->parts, product(result.shape())}), site, out);
    const auto where_held = [&](const std::function<Block(const Expr&, const Expr&)>& body) {
      return each_result([&](const Expr& reg) -> Block {
        const Exprs at = result.at(thread, reg);
        return {{ir::If{ir::within(at, shape), body(reg, ir::flatten(at, shape))}, span}};
      });
    };
    const Expr local = thread - source.threads().first;
    const ir::Stmt write = where_held([&](const Expr& reg, const Expr& element) -> Block {
      return {{ir::Store{parts, {layout::closed_form(plan->part, local), element}, ir::load(array, {reg})},
               span}};
    });
    const ir::Stmt read = where_held([&](const Expr& reg, const Expr& element) -> Block {
      return {set(reg, ir::load(parts, {ir::index(0), element})),
              each_register(plan->parts - 1, span, [&](const Expr& part) {
                return Block{add(reg, ir::load(parts, {part + 1, element}))};
              })};
    });
    out.push_back(lowered({{ir::If{ir::eq(layout::closed_form(plan->writer_rank, local), 0), {write}}, span}},
                          source.threads(), site));
    out.push_back(lowered({read}, source.threads(), site));
  }
  context_.facts.push_back(
      {Fact::Kind::Instruction, span, destination->name,
       concat(in_one_step ? "1 warp reduction" : concat(plan->shuffle_masks.size(), " shuffles"),
              plan->parts ? concat(", then ", plan->parts, " parts in shared memory") : "")});

  ir::Parallel finish = passes::plain_copy(ir::Region::whole(partial), reduce.destination, span);
  if (!reduce.clear) {
    ir::Store store = *finish.body[0].as<ir::Store>();
    store.value = ir::combine(reduce.combiner, ir::load(store.buffer, store.indices), store.value);
    finish.body = {{store, span}};
  }
  ir::append(out, distribute_loop(finish, site));
  return true;
}

Block Distributor::distribute_reduce(const ir::Reduce& reduce, const Site& site) {
  const Exprs vars = passes::loop_vars(reduce.source.extents);
  const layout::Shape extents = *ir::as_ints(reduce.source.extents);
  Block out;
  ir::Region source = reduce.source;
  if (source.buffer->scope == ir::Scope::Fragment) {
    const FragmentAccess access = region_access(source, vars, site.around);
    const auto layout = layouts_.follow(access, vars, extents, site.team);
    const auto held_in = layout ? layouts_.find_register(access, vars, *layout) : std::nullopt;
    const auto value = [&](const Expr& reg) {
      return ir::load(registers(source.buffer), {ir::substitute(*held_in, {{Fragment::reg(), reg}})});
    };
    if (held_in && reduce_registers(reduce, *layout, value, site, out)) return out;
    source = spill(source, "its layout is too irregular to reduce in registers", site, out);
  }
  const Fragment layout = default_layout(reduce, site.team);
  const auto value = [&](const Expr& reg) {
    return ir::load(source.buffer, source.at(layout.at(context_.thread, reg)));
  };
  ensure(reduce_registers(reduce, layout, value, site, out), "the default layout cannot be reduced");
  return out;
}

void Distributor::serve_reducers(const ir::Parallel& loop, const std::optional<Fragment>& layout,
                                 const Site& site, Served& served) {
  for (FragmentAccess access : fragment_accesses({loop, site.span}, site.around, true, ir::Scope::Reducer)) {
    access.writes = false;  // Its replicas are addends, so one thread's update need not reach the others.
    const Expr reg = placed_partials_.has(access.buffer)
                         ? partials_.find_register(access, loop.vars, layout.value()).value()
                         : ir::flatten(access.indices, access.buffer->shape);
    served.emplace(std::pair(access.buffer, access.indices), reg);
    contributions_.push_back({std::move(access), loop.vars, layout});
  }
}

FragmentLayouts Distributor::smallest_partials() const {
  FragmentLayouts smallest;
  if (!context_.options.small_partials) return smallest;
  for (const Contribution& first : contributions_) {
    const Buffer& reducer = first.access.buffer;
    const auto layout = first.loop && !smallest.has(reducer)
                            ? projection(first.access, first.vars, *first.loop)
                            : std::nullopt;
    if (!layout || layout->registers() >= partials_.of(reducer).registers() ||
        !layout::plan_reduction(by_thread(*layout), 0, context_.chip.lanes))
      continue;
    FragmentLayouts trial;
    trial.settle(reducer, *layout);
    const auto is_served = [&](const Contribution& other) {
      return other.access.buffer != reducer ||
             (other.loop && trial.find_register(other.access, other.vars, *other.loop));
    };
    if (std::ranges::all_of(contributions_, is_served)) smallest.settle(reducer, *layout);
  }
  return smallest;
}

Block Distributor::finish_reducer(const ir::FinishReducer& finish, const Site& site) {
  const Fragment partials = partials_.of(finish.reducer);
  if (!site.team.contains(partials.threads())) {
    error("divergent-tile-operation", site.span, "all the threads that have `", finish.reducer->name,
          "` must finish it together")
        .raise();
  }
  const auto value = [&](const Expr& reg) { return ir::load(registers(finish.reducer), {reg}); };
  Block out;
  const ir::Reduce reduce{.destination = ir::Region::whole(finish.destination), .combiner = finish.combiner};
  ensure(reduce_registers(reduce, by_thread(partials), value, site, out), "a reducer cannot be reduced");
  return out;
}

}  // namespace tl::gpu
