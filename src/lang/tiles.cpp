#include "lang/tiles.h"

#include <algorithm>
#include <utility>

#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang {
namespace {

ir::Exprs loop_variables(Builder& b, const ir::Exprs& extents) {
  ir::Exprs vars;
  for (const ir::Expr& extent : extents) {
    b.use(extent);
    vars.push_back(ir::var("", extent->dtype));
    b.bound_counter(vars.back(), extent);
  }
  return vars;
}

void name_indices(const ir::Exprs& vars) {
  for (size_t axis = 0; axis < vars.size(); ++axis) {
    if (vars[axis]->name.empty()) vars[axis]->name = concat('i', axis);
  }
}

ir::Block nest_serially(const ir::Exprs& vars, const ir::Exprs& extents, ir::Block body, Span span) {
  for (size_t axis = vars.size(); axis-- > 0;) {
    body = {ir::Stmt(ir::For{vars[axis], extents[axis], std::move(body)}, span)};
  }
  return body;
}

/// Merges the parallel loop that is the whole body of `loop` into it, and makes any other one serial.
void absorb_inner_loops(ir::Parallel& loop) {
  while (const auto* inner = loop.body.size() == 1 ? loop.body[0].as<ir::Parallel>() : nullptr) {
    const std::set<ir::Expr> outer(loop.vars.begin(), loop.vars.end());
    if (std::ranges::any_of(inner->extents, [&](const ir::Expr& e) { return ir::uses_any(e, outer); })) break;
    loop.vars.insert(loop.vars.end(), inner->vars.begin(), inner->vars.end());
    loop.extents.insert(loop.extents.end(), inner->extents.begin(), inner->extents.end());
    loop.vector_width = std::max(loop.vector_width, inner->vector_width);
    if (loop.async_copies == ir::AsyncCopies::Any) loop.async_copies = inner->async_copies;
    loop.body = ir::Block(inner->body);
  }
  if (!ir::contains<ir::Parallel>(loop.body)) return;
  loop.body = ir::rewrite(loop.body, [](const ir::Stmt& stmt) {
    const auto* inner = stmt.as<ir::Parallel>();
    return inner ? nest_serially(inner->vars, inner->extents, inner->body, stmt->span) : ir::Block{stmt};
  });
}

bool is_barrier(const ir::Stmt& stmt) { return stmt.as<ir::Barrier>() != nullptr; }

/// Whether `later` uses a value of `earlier`, or a local that it writes.
bool is_needed_by(const ir::Block& earlier, const ir::Block& later) {
  std::set<ir::Expr> values;
  for (const ir::Stmt& stmt : earlier) {
    if (const auto* let = stmt.as<ir::Let>()) values.insert(let->var);
  }
  const ir::Effects effects = ir::effects_of(later);
  bool needed = std::ranges::any_of(ir::effects_of(earlier).written, [&](const ir::Buffer& buffer) {
    return buffer->scope == ir::Scope::Local && effects.touches(buffer);
  });
  for (const ir::Stmt& stmt : earlier)
    needed |= stmt.as<ir::Alloc>() && effects.touches(stmt.as<ir::Alloc>()->buffer);
  ir::walk(later, [&](const ir::Stmt& stmt) {
    ir::for_each_expr(stmt, [&](const ir::Expr& e) { needed |= ir::uses_any(e, values); });
  });
  return needed;
}

/// All iterations come to a barrier before any goes on, so it ends one loop and begins another.
ir::Block split_at_barriers(ir::Parallel loop, Span span) {
  if (!ir::contains(loop.body, is_barrier)) return {ir::Stmt(loop, span)};
  const ir::Block body = std::exchange(loop.body, {});
  ir::Block out;
  for (auto first = body.begin();;) {
    const auto barrier = std::find_if(first, body.end(), is_barrier);
    loop.body.assign(first, barrier);
    if (ir::contains(loop.body, is_barrier) || is_needed_by(loop.body, {barrier, body.end()}) ||
        (barrier != body.end() && (*barrier).as<ir::Barrier>()->id)) {
      error("inside-parallel", span, "this loop cannot be split at its barriers")
          .help(
              "inside `T.Parallel`, a barrier must be unnumbered and unconditional, and no name can cross it")
          .raise();
    }
    if (!loop.body.empty()) out.emplace_back(loop, span);
    if (barrier == body.end()) return out;
    out.push_back(*barrier);
    first = barrier + 1;
  }
}

}  // namespace

Operand to_operand(Builder& b, const Value& value, std::string_view role) {
  if (const auto* buffer = value.as<ir::Buffer>()) return {ir::Region::whole(current_form(b, *buffer))};
  if (const auto* region = value.as<ir::Region>()) return {current_form(b, *region), Operand::Form::Slice};
  const ir::Expr element = b.element_of(value);
  if (!element) {
    mistake("bad-argument", role, " must be a buffer, a slice or an element, but is ", describe(value))
        .raise();
  }
  const ir::Exprs ones(element->args.size(), ir::index(1));
  return {{element->buffer, b.pin(element->args), ones}, Operand::Form::Point};
}

Operand to_operand(Builder& b, const Args& args, std::string_view name) {
  Operand operand = to_operand(b, args[name], args.role(name));
  if (operand.region.buffer->scope == ir::Scope::Reducer) {
    mistake("reducer-unfinished", quoted(operand.region.buffer), " is used before `T.finalize_reducer`")
        .raise();
  }
  return operand;
}

ir::Region to_tile(Builder& b, const Args& args, std::string_view name) {
  const ir::Region region = to_operand(b, args, name).region;
  const ir::Buffer& buffer = region.buffer;
  if (buffer->scope == ir::Scope::Global) {
    mistake("global-operand", args.callee(), " works on tiles, but ", quoted(buffer), " is in global memory")
        .help("use `T.copy` to move the data through a shared buffer or a fragment")
        .raise();
  }
  require_computable(buffer->dtype);
  for (size_t axis = 0; axis < region.extents.size(); ++axis) {
    const ir::Expr& extent = region.extents[axis];
    if (!ir::as_int(extent)) {
      mistake("run-time-tile-size", args.callee(), " needs tiles of constant size, but ", quoted(buffer),
              " has the extent `", extent, "`, which is known only when the kernel runs")
          .note(buffer->span, "allocated here")
          .raise();
    }
    const auto size = ir::as_int(buffer->shape[axis]);
    const int64_t start = ir::as_int(region.origin[axis]).value_or(0);
    if (size && (start < 0 || start + extent->integer > *size)) {
      mistake("slice-range", "this slice reaches outside ", quoted(buffer), ", whose shape is ",
              shape_text(buffer->shape))
          .note(buffer->span, "allocated here")
          .raise();
    }
  }
  return region;
}

ir::Region to_computed_tile(Builder& b, const Args& args, std::string_view name, bool is_written) {
  ir::Region region = to_tile(b, args, name);
  const ir::DType dtype = region.buffer->dtype;
  if (!dtype.is_sub_byte()) return region;
  if (is_written) args.refuse(name, "of a type with at least 8 bits");
  const ir::Region wide =
      ir::Region::whole(b.allocate({.name = region.buffer->name + "_wide",
                                    .dtype = dtype.is_float() ? ir::kFloat16 : ir::DType{dtype.kind, 8},
                                    .scope = region.buffer->scope,
                                    .shape = region.extents}));
  copy(b, {region, Operand::Form::Slice}, {wide});
  return wide;
}

void extend_point(Operand& point, const ir::Region& other) {
  ir::Exprs& extents = point.region.extents;
  const ir::Exprs wanted = other.extents.size() > extents.size() ? other.squeezed_extents() : other.extents;
  if (wanted.size() > extents.size()) {
    mistake("tile-rank", "a tile of shape ", shape_text(other.extents), " does not fit in ",
            quoted(point.region.buffer), ", whose shape is ", shape_text(point.region.buffer->shape))
        .raise();
  }
  std::ranges::copy_backward(wanted, extents.end());
}

bool same_extents(Builder& b, const ir::Exprs& first, const ir::Exprs& second) {
  return std::ranges::equal(first, second, [&](const ir::Expr& x, const ir::Expr& y) {
    return x == y || b.facts().proves_equal(x, y);
  });
}

ir::Expr inside_tile(Builder& b, const ir::Buffer& buffer, const ir::Exprs& indices) {
  if (buffer->scope == ir::Scope::Global) return ir::bool_const(true);
  return arith::simplify_around_hashes(ir::within(indices, buffer->shape), b.facts());
}

LoopHints loop_hints(const Args& args) {
  LoopHints hints;
  if (const Value width = args.hint("coalesced_width", "coalesced_width"); !width.is_none()) {
    const int64_t elements = as_integer(width).value_or(0);
    if (elements < 1 || elements > INT16_MAX) args.refuse("coalesced_width", "a small positive integer");
    hints.vector_width = static_cast<int>(elements);
  }
  if (const Value given = args.hint("loop_layout", "parallel_loop_layout"); !given.is_none()) {
    auto layout = given.as<Host>() ? (*given.as<Host>())->as_layout() : std::nullopt;
    if (!layout || !layout->thread) args.refuse("loop_layout", "a `T.Fragment`");
    hints.layout = std::make_shared<const ir::LayoutMap>(*std::move(layout));
  }
  if (const Value wanted = args.hint("prefer_async", "parallel_prefer_async"); !wanted.is_none()) {
    const auto prefers = known_truth(wanted);
    if (!prefers) args.refuse("prefer_async", "known when the kernel is built");
    hints.async_copies = *prefers ? ir::AsyncCopies::Preferred : ir::AsyncCopies::Never;
  }
  if (hints.async_copies != ir::AsyncCopies::Never &&
      known_truth(args.hint("", "parallel_async_without_async_commit_wait")).value_or(false))
    hints.async_copies = ir::AsyncCopies::InFlight;
  return hints;
}

ir::Transfer transfer_hints(const Args& args) {
  using Mode = ir::Transfer::Mode;
  ir::Transfer transfer;
  const auto hinted = [&](std::string_view name) { return args.hint(name, name); };
  if (const Value wanted = hinted("prefer_instruction"); !wanted.is_none()) {
    if (!same(wanted, "tma") && !same(wanted, "cp_async") && !same(wanted, "sync"))
      args.refuse("prefer_instruction", R"("tma", "cp_async" or "sync")");
    transfer.mode = same(wanted, "tma") ? Mode::Awaited : Mode::ByThreads;
    if (!same(wanted, "tma"))
      transfer.async_copies = same(wanted, "sync") ? ir::AsyncCopies::Never : ir::AsyncCopies::Preferred;
  }
  if (known_truth(args["disable_tma"]) == true || known_truth(args.hint("", "disable_tma")) == true)
    transfer.mode = Mode::ByThreads;
  if (const Value policy = hinted("eviction_policy"); !policy.is_none()) {
    constexpr const char* kPolicies[] = {"evict_normal", "evict_first", "evict_last"};
    const auto* named = std::ranges::find_if(kPolicies, [&](const char* name) { return same(policy, name); });
    const int64_t number = as_integer(policy).value_or(named - kPolicies);
    if (number < 0 || number > 2) args.refuse("eviction_policy", concat("one of ", join(kPolicies, ", ")));
    transfer.eviction = static_cast<ir::Transfer::Eviction>(number);
  }
  return transfer;
}

ir::Expr to_barrier(Builder& b, const Args& args, std::string_view name) {
  const auto* pointer = args[name].as<ir::Expr>();
  const ir::Region place = pointer && (*pointer)->op == ir::Op::Address
                               ? ir::Region{(*pointer)->buffer, b.pin((*pointer)->args)}
                               : to_operand(b, args, name).region;
  if (!b.kernel().mbarriers.contains(place.buffer)) args.refuse(name, "an mbarrier from `T.alloc_barrier`");
  return ir::address(place.buffer, place.origin, ir::Access::ReadWrite, 1);
}

ir::Exprs open_serial_loops(Builder& b, const ir::Exprs& extents) {
  ir::Exprs vars = loop_variables(b, extents);
  const auto kind = vars.size() == 1 ? Builder::ScopeKind::Loop : Builder::ScopeKind::Grid;
  b.open(kind, vars, [vars, extents](ir::Block body, Span span) {
    name_indices(vars);
    return nest_serially(vars, extents, std::move(body), span);
  });
  return vars;
}

ir::Exprs open_parallel_loop(Builder& b, const ir::Exprs& extents, const LoopHints& hints) {
  ir::Exprs vars = loop_variables(b, extents);
  const bool outermost = !b.in_parallel();
  b.open(Builder::ScopeKind::Parallel, vars, [=](ir::Block body, Span span) {
    name_indices(vars);
    ir::Parallel loop{vars, extents, std::move(body), hints.layout, hints.vector_width, hints.async_copies};
    if (outermost) absorb_inner_loops(loop);
    if (outermost && loop.layout && loop.layout->shape.size() != loop.extents.size()) {
      error("layout-shape", span, "the loop has extents ", shape_text(loop.extents),
            " but its layout has shape ", shape_text(loop.layout->shape))
          .raise();
    }
    return outermost ? split_at_barriers(loop, span) : ir::Block{ir::Stmt(std::move(loop), span)};
  });
  return vars;
}

void for_each_position(Builder& b, const ir::Exprs& extents, bool per_thread,
                       const std::function<void(const ir::Exprs&)>& body, const LoopHints& hints) {
  const ir::Exprs box = extents.empty() ? ir::Exprs{ir::index(1)} : extents;
  const bool serial = per_thread || b.in_parallel();
  const ir::Exprs position = serial ? open_serial_loops(b, box) : open_parallel_loop(b, box, hints);
  const Builder::ScopeId scope = b.innermost_scope();
  body(extents.empty() ? extents : position);
  b.end(scope);
}

}  // namespace tl::lang
