// Atomic updates of elements and tiles.
#include "ir/build.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang::ops {
namespace {

using ir::AtomicOp;
using ir::Expr;
using ir::MemoryOrder;

MemoryOrder memory_order(const Args& args) {
  if (!args.has("memory_order")) return MemoryOrder::Relaxed;
  constexpr MemoryOrder kOrders[] = {MemoryOrder::Relaxed,        MemoryOrder::Acquire,
                                     MemoryOrder::Acquire,        MemoryOrder::Release,
                                     MemoryOrder::AcquireRelease, MemoryOrder::Sequential};
  return kOrders[args.choice("memory_order",
                             {"relaxed", "consume", "acquire", "release", "acq_rel", "seq_cst"})];
}

Operand target_of(Builder& b, const Args& args, std::string_view name) {
  Operand target = to_operand(b, args, name);
  const ir::Buffer& buffer = target.region.buffer;
  if (buffer->scope != ir::Scope::Global && buffer->scope != ir::Scope::Shared) {
    args.refuse(name, "in global or shared memory");
  }
  require_computable(buffer->dtype);
  if (buffer->dtype.is_bool()) args.refuse(name, "a number, not a bool");
  if (buffer->dtype.is_tiny()) args.refuse(name, "of a wider type than an 8-bit float or a 4-bit integer");
  return target;
}

Expr atomic(Builder& b, const Args& args, AtomicOp op, const ir::Buffer& buffer, const ir::Exprs& indices,
            const Value& operand) {
  return b.expect_use(ir::atomic(op, buffer, indices, convert(operand, buffer->dtype), memory_order(args)));
}

/// Whether each load of a global tensor that `e` makes is inside it. One that has a safe value always counts.
Expr reads_inside(Builder& b, const Expr& e) {
  Expr inside = ir::bool_const(true);
  if (!e->reads_memory || e->has_effects) return inside;
  if (e->op == ir::Op::Select) {
    return ir::both(reads_inside(b, e->args[0]),
                    ir::select(e->args[0], reads_inside(b, e->args[1]), reads_inside(b, e->args[2])));
  }
  for (const Expr& arg : std::span(e->args).first(ir::is_lazy(e) ? 1 : e->args.size()))
    inside = ir::both(inside, reads_inside(b, arg));
  const bool may_stray = e->op == ir::Op::Load && e->buffer->scope == ir::Scope::Global &&
                         !b.kernel().safe_values.contains(e->buffer);
  return may_stray ? ir::both(inside, ir::within(e->args, e->buffer->shape)) : inside;
}

/// The same for all that the indices of `dst` read.
Expr indices_read_inside(Builder& b, const Args& args, const ir::Exprs& indices) {
  // By now the loads in `indices` have been given names.
  const auto* target = args["dst"].as<Expr>();
  Expr inside = ir::bool_const(true);
  for (const Expr& index : target ? (*target)->args : indices)
    inside = ir::both(inside, reads_inside(b, index));
  return inside;
}

/// An atomic statement does nothing if it reads outside a tensor. So `T.atomic_add(counts[x[i]], 1)` does not
/// count a ragged tile's tail as zeros, which programs rely on.
void apply_unless_stray(Builder& b, const Args& args, AtomicOp op, const ir::Buffer& buffer,
                        const ir::Exprs& indices, const Value& value) {
  Expr operand = to_expr(value), inside = indices_read_inside(b, args, indices);
  while (operand->op == ir::Op::Cast) operand = operand->args[0];
  const bool only_adds_zero = op == AtomicOp::Add && operand->op == ir::Op::Load;
  for (const Expr& part : only_adds_zero ? operand->args : ir::Exprs{operand})
    inside = ir::both(inside, reads_inside(b, part));
  const Builder::Branch branch = b.begin_if(inside);
  if (branch.taken) b.evaluate(atomic(b, args, op, buffer, indices, value));
  b.end(branch.scope);
}

Value update(Builder& b, const Args& args, AtomicOp op) {
  Operand target = target_of(b, args, "dst");
  const ir::Region& region = target.region;
  if (op == AtomicOp::BitOr && region.buffer->dtype.is_float()) args.refuse("dst", "an integer");
  const auto* slice = args["value"].as<ir::Region>();
  const bool spreads = slice && slice->squeezed_extents().empty() && !region.squeezed_extents().empty();
  const Value value = spreads ? Value(ir::load(slice->buffer, slice->origin)) : args["value"];
  if (is_scalar(value) && region.squeezed_extents().empty()) {
    if (args.flag("return_prev")) return atomic(b, args, op, region.buffer, region.origin, value);
    apply_unless_stray(b, args, op, region.buffer, region.origin, value);
    return {};
  }
  if (args.flag("return_prev")) args.refuse("return_prev", "false for a tile");

  std::optional<Operand> source;
  if (!is_scalar(value)) {
    source = to_operand(b, args, "value");
    if (target.is_point()) extend_point(target, source->region);
    if (!same_extents(b, region.squeezed_extents(), source->region.squeezed_extents())) {
      mistake("atomic-shape", "cannot combine ", shape_text(source->region.extents), " elements of ",
              quoted(source->region.buffer), " into ", shape_text(region.extents), " elements of ",
              quoted(region.buffer))
          .raise();
    }
  }
  const Expr uniform = source ? Expr() : b.pin(convert(value, region.buffer->dtype));
  if (!needs_loop(b, region) && !(source && needs_loop(b, source->region))) {
    if (source) require_computable(source->region.buffer->dtype);
    b.emit(ir::AtomicUpdate{.destination = region,
                            .source = source ? std::optional(source->region) : std::nullopt,
                            .value = uniform,
                            .condition = to_condition(indices_read_inside(b, args, region.origin)),
                            .op = op,
                            .order = memory_order(args),
                            .prefers_tma = known_truth(args["use_tma"]) == true ||
                                           known_truth(args.hint("", "use_tma")) == true});
    return {};
  }
  const bool per_thread = source && source->region.buffer->scope == ir::Scope::Local;
  for_each_position(b, region.squeezed_extents(), per_thread, [&](const ir::Exprs& position) {
    const ir::Exprs place = region.at_squeezed(position);
    const Builder::Branch inside = b.begin_if(inside_tile(b, region.buffer, place));
    const Expr operand =
        source ? ir::load(source->region.buffer, source->region.at_squeezed(position)) : uniform;
    if (inside.taken) apply_unless_stray(b, args, op, region.buffer, place, operand);
    b.end(inside.scope);
  });
  return {};
}

/// A GPU makes one instruction of this loop, where the addresses are aligned.
void add_in_vector_loop(Builder& b, const Args& args, const ir::Region& target, const ir::Exprs& values) {
  const Expr lane = ir::var("lane"), count = ir::index(std::ssize(values));
  const auto moved = [&](ir::Exprs indices) {
    indices.back() = indices.back() + lane;
    return indices;
  };
  Expr value;
  if (is_vector(args["value"])) {
    const ir::Buffer held = b.allocate(
        {.name = "addends", .dtype = values[0]->dtype, .scope = ir::Scope::Local, .shape = {count}});
    for (size_t at = 0; at < values.size(); ++at) b.emit(ir::Store{held, {ir::index(at)}, values[at]});
    value = ir::load(held, {lane});
  } else {
    value = ir::load(values[0]->buffer, moved(values[0]->args));
  }
  b.bound_counter(lane, count);
  const Builder::ScopeId loop = b.open(Builder::ScopeKind::Loop, {lane}, [=](ir::Block body, Span span) {
    return ir::Block{{ir::For{lane, count, std::move(body), ir::For::Kind::Vectorized}, span}};
  });
  apply_unless_stray(b, args, AtomicOp::Add, target.buffer, moved(target.origin), value);
  b.end(loop);
}

Value add_neighbours(Builder& b, const Args& args, int count) {
  const auto neighbours = [&](std::string_view name) {
    if (is_vector(args[name])) {
      ir::Exprs lanes = lanes_of(args[name]);
      if (std::ssize(lanes) != count) args.refuse(name, concat("a vector of ", count, " lanes"));
      return lanes;
    }
    ir::Region first = to_operand(b, args, name).region;
    if (first.origin.empty()) args.refuse(name, concat("the first of ", count, " elements"));
    ir::Exprs lanes;
    for (int lane = 0; lane < count; ++lane, first.origin.back() = first.origin.back() + 1)
      lanes.push_back(ir::load(first.buffer, first.origin));
    return lanes;
  };
  const ir::Exprs targets = neighbours("dst"), values = neighbours("value");
  if (!args.flag("return_prev") && !is_vector(args["dst"])) {
    add_in_vector_loop(b, args, target_of(b, args.with("dst", targets[0]), "dst").region, values);
    return {};
  }
  ir::Exprs previous;
  for (int lane = 0; lane < count; ++lane) {
    const ir::Region target = target_of(b, args.with("dst", targets[lane]), "dst").region;
    if (args.flag("return_prev")) {
      previous.push_back(b.let(atomic(b, args, AtomicOp::Add, target.buffer, target.origin, values[lane])));
    } else {
      apply_unless_stray(b, args, AtomicOp::Add, target.buffer, target.origin, values[lane]);
    }
  }
  return previous.empty() ? Value() : Value(make_vector(previous));
}

ir::Region one_element(Builder& b, const Args& args, std::string_view name) {
  const ir::Region region = target_of(b, args, name).region;
  if (!region.squeezed_extents().empty()) args.refuse(name, "one element");
  return region;
}

}  // namespace

void add_atomics(Table& table) {
  const auto add = [&](std::string_view name, std::string_view parameters, AtomicOp op,
                       std::string_view doc) {
    table.push_back(
        {name, parameters, Kernel, doc, [op](Builder& b, const Args& args) { return update(b, args, op); }});
  };
  constexpr std::string_view kUpdate = "dst, value, memory_order=None, return_prev=False, annotations=None";
  add("atomic_add", "dst, value, memory_order=None, return_prev=False, use_tma=False, annotations=None",
      AtomicOp::Add, "Adds to an element or a tile atomically.");
  add("atomic_max", kUpdate, AtomicOp::Max, "Raises an element or a tile to `value` atomically.");
  add("atomic_min", kUpdate, AtomicOp::Min, "Lowers an element or a tile to `value` atomically.");
  add("atomic_or", kUpdate, AtomicOp::BitOr, "Sets bits of an element or a tile atomically.");
  table.push_back({"atomic_addx2", "dst, value, return_prev=False", Kernel,
                   "Adds two neighbouring elements, each atomically.",
                   [](Builder& b, const Args& args) { return add_neighbours(b, args, 2); }});
  table.push_back({"atomic_addx4", "dst, value, return_prev=False", Kernel,
                   "Adds four neighbouring elements, each atomically.",
                   [](Builder& b, const Args& args) { return add_neighbours(b, args, 4); }});
  table.push_back({"atomic_load", "src, memory_order='seq_cst'", Kernel, "Reads an element atomically.",
                   [](Builder& b, const Args& args) -> Value {
                     const ir::Region element = one_element(b, args, "src");
                     return atomic(b, args, AtomicOp::Load, element.buffer, element.origin, 0);
                   }});
  table.push_back(
      {"atomic_store", "dst, src, memory_order='seq_cst'", Kernel, "Writes an element atomically.",
       [](Builder& b, const Args& args) {
         const ir::Region element = one_element(b, args, "dst");
         b.evaluate(atomic(b, args, AtomicOp::Store, element.buffer, element.origin, args.scalar("src")));
         return Value();
       }});
}

}  // namespace tl::lang::ops
