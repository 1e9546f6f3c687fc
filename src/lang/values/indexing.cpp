#include "lang/values/indexing.h"

#include <algorithm>

#include "arith/hashes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"
#include "support/integer.h"

namespace tl::lang {
namespace {

using ir::Expr;

bool may_be_negative(const Expr& index) {
  return ir::contains(index, [](const Expr& e) {
    return e->op == ir::Op::Sub || e->op == ir::Op::Neg || ir::as_int(e).value_or(0) < 0;
  });
}

arith::Interval range_of(const Builder& b, const Expr& index) {
  return b.facts().bounds(arith::without_hashes(index, b.facts()));
}

[[noreturn]] void refuse_index(const ir::Buffer& buffer, const Expr& index, const Expr& extent) {
  mistake("index-range", "the index ", index, " is outside ", quoted(buffer), ", whose extent there is ",
          extent)
      .note(buffer->span, "declared here")
      .raise();
}

/// A view of a part of a tile may be indexed beyond its shape, as far as the tile goes.
bool is_in_rest_of_tile(const ir::Buffer& buffer, size_t axis, int64_t index) {
  const auto bits = [](const ir::Buffer& each) { return product(ir::static_shape(each)) * each->dtype.bits; };
  if (buffer->scope != ir::Scope::Shared || !buffer->viewed || !ir::as_ints(buffer->viewed->shape) ||
      (buffer->strides.empty() && bits(buffer) == bits(buffer->viewed)))
    return false;
  const int64_t stride = std::max<int64_t>(ir::as_int(ir::strides_of(buffer)[axis]).value_or(1), 1);
  return index < ceil_div(bits(buffer->viewed) / buffer->dtype.bits, stride);
}

/// An index counts from the end only if it is certainly negative.
Expr element_index(Builder& b, const ir::Buffer& buffer, size_t axis, const Value& key, const Expr& extent) {
  const auto* given = key.as<Expr>();
  Expr index =
      given && (*given)->dtype.is_index() ? *given : to_index(key, concat("an index of ", quoted(buffer)));
  if (index->has_effects) return b.let(index);  // Guards repeat an index.
  if (may_be_negative(index) && range_of(b, index).max < 0) {
    Expr wrapped = index + extent;
    if (range_of(b, wrapped).max < 0) refuse_index(buffer, index, extent);
    return wrapped;
  }
  const bool past_end = ir::as_int(index) && ir::as_int(extent) && index->integer >= extent->integer;
  if (past_end && buffer->scope != ir::Scope::Global && !is_in_rest_of_tile(buffer, axis, index->integer))
    refuse_index(buffer, index, extent);
  return index;
}

/// The origin and extent that a slice selects. A constant negative bound counts from the end.
std::pair<Expr, Expr> slice_range(Builder& b, const ir::Buffer& buffer, const Slice& slice,
                                  const Expr& extent) {
  if (!slice.parts[2].is_none() && as_integer(slice.parts[2]) != 1) {
    mistake("stepped-slice", "a slice of ", quoted(buffer), " cannot have a step")
        .help("pick the elements in a `T.Parallel` loop")
        .raise();
  }
  const auto bound = [&](const Value& part, const Expr& otherwise) {
    if (part.is_none()) return otherwise;
    const Expr given = to_index(part, concat("a bound of a slice of ", quoted(buffer)));
    return ir::as_int(given).value_or(0) < 0 ? given + extent : given;
  };
  const Expr start = bound(slice.parts[0], ir::index(0));
  const Expr stop = bound(slice.parts[1], extent);
  Expr length = ir::is_int(start, 0) && ir::is_constant(stop)
                    ? stop
                    : arith::simplify_around_hashes(stop - start, b.facts());
  if (const auto constant = ir::as_int(length)) {
    if (*constant < 0) {
      mistake("reversed-slice", "this slice of ", quoted(buffer), " starts at ", start, ", after its end at ",
              stop)
          .raise();
    }
    length = ir::index(*constant);
  }
  return {start, length};
}

/// The part of `outer` that `keys` select, and whether any of them is a slice.
std::pair<ir::Region, bool> select_region(Builder& b, const ir::Region& outer, const List& keys) {
  // A named slice may be indexed without its axes of extent 1.
  const bool squeezed = keys.size() != outer.extents.size();
  if (squeezed && (outer.is_whole() || keys.size() != outer.squeezed_extents().size())) {
    mistake("index-count", quoted(outer.buffer), " has shape ", shape_text(outer.extents), ", so it takes ",
            outer.extents.size(), outer.extents.size() == 1 ? " index" : " indices", ", not ", keys.size())
        .note(outer.buffer->span, "declared here")
        .help(keys.size() < outer.extents.size() ? "write `:` for each axis that is taken whole" : "")
        .raise();
  }
  ir::Region region = outer;
  bool sliced = false;
  auto key = keys.begin();
  for (size_t axis = 0; axis < outer.extents.size(); ++axis) {
    if (squeezed && ir::is_int(outer.extents[axis], 1)) continue;
    Expr offset;
    if (const auto* slice = key->as<Slice>()) {
      std::tie(offset, region.extents[axis]) = slice_range(b, outer.buffer, *slice, outer.extents[axis]);
      sliced = true;
    } else {
      offset = element_index(b, outer.buffer, axis, *key, outer.extents[axis]);
      region.extents[axis] = ir::index(1);
    }
    region.origin[axis] = outer.origin[axis] + offset;
    ++key;
  }
  return {std::move(region), sliced};
}

/// The values that these have now, however long ago they were written down.
ir::Exprs read_again(Builder& b, const ir::Exprs& list) {
  const auto anew = [](const Expr& e) { return e->op == ir::Op::Load ? ir::load(e->buffer, e->args) : e; };
  return ir::map_all(list, [&](const Expr& e) { return ir::is_pure(e) ? e : b.let(ir::rewrite(e, anew)); });
}

}  // namespace

ir::Region current_form(Builder& b, const ir::Region& region) {
  return {current_form(b, region.buffer), read_again(b, region.origin), read_again(b, region.extents)};
}

ir::Buffer current_form(Builder& b, const ir::Buffer& buffer) {
  if (!std::ranges::all_of(buffer->strides, [](const Expr& e) { return ir::is_pure(e); })) {
    ir::BufferNode view = *buffer;
    view.strides = read_again(b, view.strides);
    return ir::Buffer(std::move(view));
  }
  if (buffer->scope != ir::Scope::Reducer || !b.in_kernel()) return buffer;
  const Builder::Reducer& reducer = b.reducer(buffer);
  return reducer.stage == Builder::Reducer::Stage::Finished && reducer.result ? reducer.result : buffer;
}

Value subscript(Builder& b, const Value& base, const Value& key) {
  const List keys = items_of(key);
  if (std::ranges::any_of(keys, is_vector)) {
    return lanewise(keys, [&](List indices) {
      // Unlike a scalar index, a lane counts from the end even if its sign is known only at run time.
      const auto* whole = base.as<ir::Buffer>();
      for (size_t axis = 0; whole && axis < std::min(keys.size(), (*whole)->shape.size()); ++axis) {
        if (!is_vector(keys[axis])) continue;
        const Expr index = to_index(indices[axis], concat("an index of ", quoted(*whole)));
        if (may_be_negative(index) && !index->has_effects && range_of(b, index).min < 0)
          indices[axis] = ir::select(ir::lt(index, 0), index + (*whole)->shape[axis], index);
      }
      return to_expr(subscript(b, base, indices));
    });
  }
  if (is_scalar(base)) {
    const Expr variable = to_expr(base);
    const bool names_itself = keys.empty() || (keys.size() == 1 && as_integer(keys[0]) == 0);
    if (variable->op == ir::Op::Load && is_variable(variable->buffer) && names_itself) return variable;
  }
  const auto* buffer = base.as<ir::Buffer>();
  if (!buffer && !base.as<ir::Region>())
    mistake("not-a-buffer", describe(base), " cannot be indexed").raise();
  auto [region, sliced] =
      select_region(b, current_form(b, buffer ? ir::Region::whole(*buffer) : *base.as<ir::Region>()), keys);
  if (!sliced) return b.expect_no_store(ir::load(region.buffer, std::move(region.origin)));
  region.origin = b.pin(region.origin);
  region.extents = b.pin(region.extents);
  return region;
}

void store(Builder& b, const Expr& element, const Value& value) {
  if (element->buffer->scope == ir::Scope::Reducer) return update_reducer_in_place(b, element, value);
  if (is_vector(element)) return store_lanes(b, element, value);
  const Expr converted = convert(value, element->dtype);
  // A stray store is skipped, but an atomic or a shuffle in its value must still happen.
  b.emit(ir::Store{element->buffer, element->args, b.once(converted)});
}

void store_lanes(Builder& b, const Value& places, const Value& value) {
  const bool is_number = !value.as<Expr>() && !value.as<ir::Region>() && !value.as<ir::Buffer>();
  const Value values = is_number ? value : Value(b.pin(make_vector(lanes_of(value))));
  const ir::Exprs elements =
      ir::map_all(lanes_of(places), [&](const Expr& e) { return ir::load(e->buffer, b.pin(e->args)); });
  if (elements.size() == 1) return store(b, elements[0], values);
  (void)lanewise({make_vector(elements), values}, [&](const List& lane) {
    store(b, to_expr(lane[0]), lane[1]);
    return to_expr(lane[0]);
  });
}

void store_subscript(Builder& b, const Value& base, const Value& key, const Value& assigned) {
  // Python computes what it stores before it computes where.
  const auto has_effects = [](const Value& index) {
    return index.as<Expr>() && (*index.as<Expr>())->has_effects;
  };
  const bool moves = key.as<List>() ? std::ranges::any_of(*key.as<List>(), has_effects) : has_effects(key);
  const Value value = moves ? b.snapshot(assigned).value_or(assigned) : assigned;
  const Value target = subscript(b, base, key);
  const auto* region = target.as<ir::Region>();
  if (is_vector(target) || (region && is_vector(value))) return store_lanes(b, target, value);
  if (!region) return store(b, to_expr(target), value);
  if (is_scalar(value)) return fill(b, *region, value);
  copy(b, to_operand(b, value, "the value assigned to a slice"), {*region, Operand::Form::Slice});
}

bool store_if_variable(Builder& b, const Value& item, const Value& value) {
  const auto* variable = item.as<ir::Buffer>();
  if (!variable || !is_variable(*variable) || !is_scalar(value) || value.as<ir::Buffer>()) return false;
  store(b, to_expr(item), value);
  return true;
}

std::string_view scope_name(const ir::Buffer& buffer) {
  constexpr std::string_view kNames[] = {"global", "shared.dyn",     "local.fragment",
                                         "local",  "local.fragment", "shared.tmem"};
  constexpr std::string_view kMemories[] = {"",           "shared.l1", "shared.l0a",    "shared.l0b",
                                            "shared.l0c", "shared.ss", "shared.l0a.sf", "shared.l0b.sf"};
  if (const ir::Memory memory = buffer.storage()->memory; memory != ir::Memory::Main)
    return kMemories[static_cast<int>(memory)];
  return is_variable(buffer) ? "local.var" : kNames[static_cast<int>(buffer->scope)];
}

std::optional<Value> attribute(const Value& base, std::string_view name) {
  if (const auto* buffer = base.as<ir::Buffer>()) {
    if (name == "shape") return to_list((*buffer)->shape);
    if (name == "strides") return to_list(ir::strides_of(*buffer));
    if (name == "dtype") return (*buffer)->dtype;
    if (name == "name") return (*buffer)->name;
    if (name == "ndim") return std::ssize((*buffer)->shape);
    if (name == "elem_offset") return 0;
    if (name == "data") {
      return ir::address(*buffer, ir::Region::whole(*buffer).origin, ir::Access::ReadWrite);
    }
  } else if (const auto* region = base.as<ir::Region>()) {
    if (name == "shape") return to_list(region->extents);
    if (name == "dtype") return region->buffer->dtype;
    if (name == "buffer") return region->buffer;
    if (name == "strides" || name == "data") return attribute(region->buffer, name);
    if (name == "elem_offset") {
      Expr offset = ir::index(0);
      for (size_t axis = 0; const Expr& stride : ir::strides_of(region->buffer))
        offset = offset + region->origin[axis++] * stride;
      return offset;
    }
  } else if (const auto* expr = base.as<Expr>()) {
    const Expr& e = *expr;
    if (name == "dtype") return e->dtype;
    if (name == "value" && ir::is_constant(e))
      return e->dtype == ir::kUInt64 && e->integer < 0 ? base : require_constant(e);
    if (name == "name" && e->op == ir::Op::Var) return e->name;
    if (name == "buffer" && e->op == ir::Op::Load) return e->buffer;
    if (name == "indices" && e->op == ir::Op::Load) return to_list(e->args);
  }
  return std::nullopt;
}

List unpack(Builder& b, const Value& value) {
  // A grid of one extent may be bound by `as (block,)`, and so may a loop of one index.
  if (const auto* expr = value.as<Expr>();
      expr && b.in_kernel() && (*expr)->op == ir::Op::Var && (*expr)->name.empty()) {
    return List(1, value);
  }
  auto problem = mistake("not-iterable", "Python cannot iterate over or unpack ", describe(value));
  if (value.as<Construct>()) {
    problem.help("it must be directly in a `for` statement of a kernel or of a function with `@T.macro`");
  } else if (!value.as<Expr>()) {
    problem.help("loop over its indices, with `T.Parallel` or `T.serial`");
  }
  problem.raise();
}

}  // namespace tl::lang
