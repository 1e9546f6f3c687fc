#include "ir/places.h"

#include "ir/build.h"

#include "ir/traverse.h"

namespace tl::ir {
namespace {

using PlaceMap = std::function<Place(Place)>;

Expr move_access(const Expr& e, const PlaceMap& change) {
  if (!e->buffer) return e;
  Place place = change({e->buffer, e->indices()});
  if (place.buffer == e->buffer && place.indices == e->indices()) return e;
  ExprNode node = *e;
  node.buffer = place.buffer;
  node.args = std::move(place.indices);
  if (e->op == Op::Atomic) node.args.push_back(e->args.back());
  return make(std::move(node));
}

template <class Kind>
void move_operands(Kind& s, const PlaceMap& change) {
  const auto element = [&](Buffer& buffer, Exprs& indices) {
    Place place = change({buffer, indices});
    buffer = place.buffer;
    indices = std::move(place.indices);
  };
  const auto region = [&](Region& r) {
    element(r.buffer, r.origin);
    const int added = static_cast<int>(r.origin.size() - r.extents.size());
    r.extents.insert(r.extents.begin(), added, index(1));
    return added;
  };
  const auto whole = [&](Buffer& buffer) { buffer = change({buffer, Region::whole(buffer).origin}).buffer; };
  if constexpr (std::is_same_v<Kind, Alloc>) whole(s.buffer);
  if constexpr (std::is_same_v<Kind, Store>) element(s.buffer, s.indices);
  if constexpr (std::is_same_v<Kind, Accumulate>) element(s.reducer, s.indices);
  if constexpr (std::is_same_v<Kind, Copy> || std::is_same_v<Kind, Im2col>) region(s.source);
  if constexpr (std::is_same_v<Kind, AtomicUpdate>) {
    if (s.source) region(*s.source);
  }
  if constexpr (requires { s.axis; }) s.axis += region(s.source);
  if constexpr (requires { s.destination.origin; }) region(s.destination);
  if constexpr (std::is_same_v<Kind, FinishReducer>) {
    whole(s.reducer);
    whole(s.destination);
  }
  if constexpr (std::is_same_v<Kind, Intrinsic>) {
    for (auto& operand : s.operands) region(operand.region);
  }
  if constexpr (std::is_same_v<Kind, Gemm>) {
    for (Region* operand : {&s.a, &s.b, &s.c}) region(*operand);
    if (s.sparsity) region(s.sparsity->metadata);
    if (s.scales) region(s.scales->a);
    if (s.scales) region(s.scales->b);
  }
}

}  // namespace

Block map_places(const Block& block, const PlaceMap& change) {
  return rewrite(block, [&](const Stmt& stmt) -> Block {
    const Stmt inner = map_exprs(stmt, [&](const Expr& root) {
      return rewrite(root, [&](const Expr& e) { return move_access(e, change); });
    });
    return {std::visit(
        [&](auto copy) {
          move_operands(copy, change);
          return Stmt(std::move(copy), stmt->span);
        },
        inner->kind)};
  });
}

Block replace_storage(const Block& block, std::map<Buffer, Buffer> moves) {
  if (moves.empty()) return block;
  return map_places(block, [&](Place place) {
    const auto owner = moves.find(place.buffer.storage());
    if (owner == moves.end()) return place;
    if (!moves.contains(place.buffer)) {
      BufferNode view = *place.buffer;
      view.viewed = owner->second;
      view.scope = owner->second->scope;
      moves.emplace(place.buffer, std::move(view));
    }
    return Place{moves.at(place.buffer), std::move(place.indices)};
  });
}

Buffer flat_view(const Buffer& buffer, DType dtype) {
  Expr bits = int_const(int64_t{buffer->dtype.bits} * buffer->dtype.lanes, kInt64);
  for (const Expr& extent : buffer->shape) bits = bits * extent;
  const Expr size = bits / (int64_t{dtype.bits} * dtype.lanes);
  return Buffer({.name = buffer->name,
                 .dtype = dtype,
                 .scope = buffer->scope,
                 .shape = {is_constant(size) ? index(size->integer) : size},
                 .viewed = buffer.storage(),
                 .span = buffer->span});
}

Exprs indices_after(const Expr& address, const Expr& distance) {
  const Buffer& buffer = address->buffer;
  Exprs at = address->args;
  if (at.empty() || is_int(distance, 0)) return at;
  at.back() = at.back() + distance;
  return buffer->strides.empty() ? unflatten(flatten(at, buffer->shape), buffer->shape) : at;
}

Buffer with_scope(const Buffer& buffer, Scope scope) {
  BufferNode moved = *buffer;
  moved.scope = scope;
  return Buffer(std::move(moved));
}

Expr start_of(const Buffer& buffer, Access access) {
  return address(buffer, Region::whole(buffer).origin, access);
}

}  // namespace tl::ir
