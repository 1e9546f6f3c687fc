#include "passes/types/stored_types.h"

#include <algorithm>
#include <utility>

#include "analysis/knowledge.h"
#include "analysis/threads.h"
#include "ir/build.h"
#include "ir/places.h"
#include "ir/tiny_types.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "passes/expand.h"
#include "passes/types/narrow_operands.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::passes {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Buffer;
using ir::DType;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Scope;
using ir::Stmt;

/// The most codes that a loop sets aside before it packs them: for a block, and for one thread.
constexpr int64_t kMostCodesInFragment = 1 << 16;
constexpr int64_t kMostCodesInLocal = 256;

/// The buffer that stands for each one of a function. `change` edits a declaration, and says if it did.
class Replacements {
 public:
  using Change = std::function<bool(const Buffer&, ir::BufferNode&)>;
  explicit Replacements(Change change) : change_(std::move(change)) {}

  Buffer operator()(const Buffer& buffer) {
    if (!buffer) return buffer;
    if (const auto found = made_.find(buffer); found != made_.end()) return found->second;
    ir::BufferNode node = *buffer;
    node.viewed = (*this)(node.viewed);
    const bool changed = change_(buffer, node) || node.viewed != buffer->viewed;
    if (!changed) return made_[buffer] = buffer;
    return made_[buffer] = Buffer(node);
  }

  /// Everywhere but in the kernels' bodies, layouts and safe values.
  void declare_in(ir::Function& function) {
    const auto all = [&](std::vector<Buffer>& list) {
      for (Buffer& buffer : list) buffer = (*this)(buffer);
    };
    for (ir::Param& param : function.params) param.buffer = (*this)(param.buffer);
    all(function.workspaces);
    all(function.host_mapped);
    for (ir::Kernel& kernel : function.kernels) all(kernel.may_alias);
  }

 private:
  Change change_;
  std::map<Buffer, Buffer> made_;
};

bool has_type(const ir::Function& function, bool (*matches)(DType)) {
  bool found = false;
  const auto check = [&](const Buffer& buffer) { found |= buffer && matches(buffer->dtype); };
  for (const ir::Param& param : function.params) check(param.buffer);
  std::ranges::for_each(function.workspaces, check);
  for (const ir::Kernel& kernel : function.kernels) {
    ir::walk(kernel.body, [&](const Stmt& stmt) {
      if (const auto* alloc = stmt.as<ir::Alloc>()) check(alloc->buffer);
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) { check(buffer); });
      found |= ir::evaluates(stmt, [&](const Expr& e) { return matches(e->dtype); });
    });
  }
  return found;
}

void require_dense_rows(const Buffer& buffer) {
  if (buffer->strides.empty() || ir::as_int(buffer->strides.back()).value_or(1) == 1) return;
  error("packed-shape", buffer->span, '`', buffer->name, "` holds ", buffer->dtype,
        ", so its last stride must be 1")
      .raise();
}

bool is_odd(const Expr& e) { return ir::as_int(e).value_or(0) % 2 != 0; }

Expr joined(const Expr& low, const Expr& high) {
  return ir::binary(Op::BitOr, low, ir::binary(Op::Shl, high, 4));
}

/// Both halves of a byte in one iteration: `var` is `2 * pair` for the first and one more for the second.
struct Pairing {
  Expr var;
  Expr pair;
  Analyzer known;

  [[nodiscard]] Expr at(const Expr& e, int half) const { return ir::substitute(e, {{var, pair * 2 + half}}); }
  [[nodiscard]] Exprs first(const Exprs& list) const { return ir::substitute(list, {{var, pair * 2}}); }
  [[nodiscard]] bool is_shared(const Expr& e) const {
    return !e->has_effects && (!ir::uses(e, var) || known.simplify(at(e, 0)) == known.simplify(at(e, 1)));
  }
};

class Packer {
 public:
  Packer(ir::Function function, bool converts_float4)
      : function_(std::move(function)), converts_float4_(converts_float4) {}

  ir::Function run() && {
    for (const ir::Kernel& kernel : function_.kernels) find_exposed(kernel.body);
    for (const ir::Param& param : function_.params) check_sizes(param.buffer);
    for (const Buffer& workspace : function_.workspaces) check_sizes(workspace);
    for (ir::Kernel& kernel : function_.kernels) lower(kernel);
    bytes_.declare_in(function_);
    return std::move(function_);
  }

 private:
  // ---- Buffers -------------------------------------------------------------------------------------

  void find_exposed(const Block& body) {
    ir::walk(body, [&](const Stmt& stmt) {
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (buffer->dtype.bits != buffer.storage()->dtype.bits) exposed_.insert(buffer.storage());
      });
      ir::for_each_expr(stmt, [&](const Expr& root) {
        ir::walk(root, [&](const Expr& e) {
          if (e->op == Op::Address) exposed_.insert(e->buffer.storage());
        });
      });
    });
  }

  [[nodiscard]] bool is_packed(const Buffer& buffer) const {
    const bool in_memory = buffer->scope == Scope::Global || buffer->scope == Scope::Shared;
    return buffer->dtype.bits == 4 && (in_memory || exposed_.contains(buffer.storage()));
  }
  /// Its rows do not start on bytes, so the bytes have one axis.
  static bool is_flat(const Buffer& buffer) { return buffer->shape.empty() || is_odd(buffer->shape.back()); }

  bool declare_bytes(const Buffer& buffer, ir::BufferNode& node) const {
    if (!buffer->dtype.is_sub_byte()) return false;
    node.dtype = ir::kUInt8;
    if (!is_packed(buffer)) return true;
    require_dense_rows(buffer);
    const bool odd_rows = node.shape.size() > 1 && is_flat(buffer);
    const auto outer = std::span(node.strides).first(node.strides.size() - !node.strides.empty());
    if (buffer->scope == Scope::Global && (odd_rows || std::ranges::any_of(outer, is_odd))) {
      error("packed-shape", buffer->span, '`', buffer->name, "` holds two ", buffer->dtype,
            " in each byte, so its last extent and its other strides must be even")
          .raise();
    }
    for (Expr& stride : outer) stride = stride / 2;
    if (is_flat(buffer)) {
      node.shape = {ir::index(ceil_div(product(ir::static_shape(buffer)), 2))};
    } else {
      node.shape.back() = Analyzer().simplify(node.shape.back() / 2);
    }
    return true;
  }

  void check_sizes(const Buffer& tensor) {
    if (!tensor || !is_packed(tensor) || tensor->shape.empty()) return;
    Expr whole_bytes = ir::bool_const(true);
    const auto even = [&](const Expr& size) {
      if (!ir::is_constant(size)) whole_bytes = ir::both(whole_bytes, ir::eq(size % 2, 0));
    };
    even(tensor->shape.back());
    if (!tensor->strides.empty()) {
      std::for_each(tensor->strides.begin(), tensor->strides.end() - 1, even);
      whole_bytes = ir::both(whole_bytes, ir::eq(tensor->strides.back(), 1));
    }
    if (ir::is_constant(whole_bytes)) return;
    function_.checks.emplace_back(
        ir::Assert{whole_bytes, concat("the rows of `", tensor->name, "` must be whole, contiguous bytes")},
        tensor->span);
  }

  /// The position whose half is the index of the byte.
  static Expr position(const Buffer& packed, const Exprs& indices) {
    return is_flat(packed) ? ir::flatten(indices, packed->shape) : indices.back();
  }
  static Exprs byte_indices(const Buffer& packed, Exprs indices) {
    if (is_flat(packed)) return {position(packed, indices) / 2};
    indices.back() = indices.back() / 2;
    return indices;
  }
  /// A tensor of odd length ends with half a byte that is outside it.
  static Expr not_padding(const Buffer& packed, const Exprs& indices) {
    const bool padded = packed->scope == Scope::Global && !indices.empty() && is_flat(packed);
    return padded ? ir::lt(indices[0], packed->shape[0]) : ir::bool_const(true);
  }
  static Expr shift_of(const Buffer& packed, const Exprs& indices) {
    return ir::cast(position(packed, indices) % 2 * 4, ir::kUInt8);
  }

  // ---- Expressions ---------------------------------------------------------------------------------

  Expr lower(const Expr& e) {
    const bool is_code = e->dtype.is_sub_byte();
    if (is_code && ir::is_constant(e)) return ir::code_of_constant(e);
    if (is_code && e->op == Op::Var)
      return variables_.try_emplace(e, ir::var(e->name, ir::kUInt8)).first->second;
    Exprs args = lower(e->args);
    if (e->op == Op::Cast && converts_float4_) {
      if (e->dtype.kind == DType::Kind::Float4E2M1FN)
        return ir::reinterpret(ir::cast(args[0], kSpreadFloat4), ir::kUInt8);
      if (e->args[0]->dtype.kind == DType::Kind::Float4E2M1FN)
        return ir::cast(ir::reinterpret(args[0], kSpreadFloat4), e->dtype);
    }
    if (e->op == Op::Cast && is_code) return ir::encode(args[0], e->dtype);
    if (e->op == Op::Cast && e->args[0]->dtype.is_sub_byte()) return ir::decode(args[0], e->args[0]->dtype);
    if (e->op == Op::Reinterpret && is_code) return args[0];
    if (e->op == Op::Load && is_packed(e->buffer)) {
      const Expr byte = ir::load(bytes_(e->buffer), byte_indices(e->buffer, args));
      const Expr code = ir::binary(Op::BitAnd, ir::binary(Op::Shr, byte, shift_of(e->buffer, args)), 15);
      return ir::select(not_padding(e->buffer, args), code, lower(kernel_->safe_value(e->buffer)));
    }
    if (e->op == Op::Address && is_packed(e->buffer))
      return ir::address(bytes_(e->buffer), byte_indices(e->buffer, args), e->access(), e->integer / 2);
    if (e->args.empty() && !e->buffer) return e;
    ir::ExprNode node = *e;
    node.args = std::move(args);
    node.buffer = bytes_(e->buffer);
    if (is_code) node.dtype = ir::kUInt8;
    return ir::make(std::move(node));
  }
  Exprs lower(const Exprs& list) {
    return ir::map_all(list, [&](const Expr& e) { return lower(e); });
  }

  // ---- Stores of whole bytes -----------------------------------------------------------------------

  [[nodiscard]] bool are_one_byte(const Buffer& buffer, const Exprs& low, const Exprs& high,
                                  const Analyzer& known) const {
    if (!is_packed(buffer) || is_flat(buffer) || known.divisor(low.back()) % 2 != 0) return false;
    for (size_t axis = 0; axis < low.size(); ++axis) {
      const Expr wanted = low[axis] + (axis + 1 == low.size() ? 1 : 0);
      if (wanted->has_effects || (wanted != high[axis] && !known.proves_equal(wanted, high[axis])))
        return false;
    }
    return true;
  }
  [[nodiscard]] bool fills_bytes(const Buffer& buffer, const Exprs& indices, const Pairing& pairing) const {
    const auto half = [&](int which) {
      return ir::map_all(indices, [&](const Expr& e) { return pairing.at(e, which); });
    };
    return are_one_byte(buffer, half(0), half(1), pairing.known);
  }

  /// The byte that two iterations' values make, if it can be had without taking them apart.
  Expr as_byte(const Expr& value, const Pairing& pairing) {
    if (pairing.is_shared(value)) return lower(pairing.at(value, 0)) * 0x11;
    if (value->op == Op::Load && fills_bytes(value->buffer, value->args, pairing))
      return ir::load(bytes_(value->buffer), byte_indices(value->buffer, lower(pairing.first(value->args))));
    if (value->op != Op::Select || !pairing.is_shared(value->args[0])) return {};
    const Expr if_true = as_byte(value->args[1], pairing), if_false = as_byte(value->args[2], pairing);
    return if_true && if_false ? ir::select(lower(pairing.at(value->args[0], 0)), if_true, if_false) : Expr();
  }

  /// A loop's packed stores are taken out of it, into a second loop of half the length.
  struct Split {
    Exprs vars;
    Exprs extents;
    Scope scope;  ///< Of the codes that the first loop sets aside.
    Pairing pairing;
    ir::Effects effects;
    std::map<Buffer, int> accesses;
    std::set<Expr> inner_values;
    Block before;

    /// Whether it has the same value in the second loop.
    [[nodiscard]] bool is_settled(const Expr& e) const {
      return !e->has_effects && !ir::uses_any(e, inner_values) && !ir::contains(e, [&](const Expr& node) {
        return node->buffer && effects.written.contains(node->buffer.storage());
      });
    }
  };

  /// Gives what stays in the first loop, and adds the rest to `second`.
  Block split_stores(const Block& body, Split& split, Block& second) {
    const auto is_settled = [&](const Expr& e) { return split.is_settled(e); };
    const Pairing& pairing = split.pairing;
    Block first;
    for (const Stmt& stmt : body) {
      const auto* branch = stmt.as<ir::If>();
      const auto* store = stmt.as<ir::Store>();
      if (branch && is_settled(branch->condition) && pairing.is_shared(branch->condition)) {
        ir::If moved{pairing.at(branch->condition, 0)};
        const ir::If kept{branch->condition, split_stores(branch->then, split, moved.then),
                          split_stores(branch->otherwise, split, moved.otherwise)};
        if (!moved.then.empty() || !moved.otherwise.empty()) second.emplace_back(moved, stmt->span);
        if (!kept.then.empty() || !kept.otherwise.empty()) first.emplace_back(kept, stmt->span);
        continue;
      }
      const bool pairs = store && split.accesses[store->buffer.storage()] <= 1 &&
                         std::ranges::all_of(store->indices, is_settled) &&
                         fills_bytes(store->buffer, store->indices, pairing);
      if (Expr byte = pairs && is_settled(store->value) ? as_byte(store->value, pairing) : Expr()) {
        second.push_back(store_byte(store->buffer, pairing.first(store->indices), byte, stmt->span));
      } else if (const auto shape = ir::as_ints(split.extents);
                 pairs && shape && std::ranges::min(*shape) > 0 &&
                 product(*shape) <=
                     (split.scope == Scope::Local ? kMostCodesInLocal : kMostCodesInFragment)) {
        const Buffer codes({.name = store->buffer->name + "_codes",
                            .dtype = ir::kUInt8,
                            .scope = split.scope,
                            .shape = split.extents,
                            .span = stmt->span});
        split.before.emplace_back(ir::Alloc{codes}, stmt->span);
        first.emplace_back(ir::Store{codes, split.vars, lower(store->value)}, stmt->span);
        // As a loop, layout inference sees that one iteration takes two neighbours.
        const Buffer both(
            {.name = "pair", .dtype = ir::kUInt8, .scope = Scope::Local, .shape = {ir::index(2)}});
        const Expr half = ir::var("half");
        const Expr code =
            ir::substitute(ir::load(codes, split.vars), {{pairing.var, pairing.pair * 2 + half}});
        second.emplace_back(ir::Alloc{both}, stmt->span);
        second.emplace_back(
            ir::For{
                half, ir::index(2), {{ir::Store{both, {half}, code}, stmt->span}}, ir::For::Kind::Unrolled},
            stmt->span);
        byte = joined(ir::load(both, {ir::index(0)}), ir::load(both, {ir::index(1)}));
        second.push_back(store_byte(store->buffer, pairing.first(store->indices), byte, stmt->span));
      } else {
        first.push_back(stmt);
      }
    }
    return first;
  }

  Stmt store_byte(const Buffer& packed, const Exprs& first, const Expr& byte, Span span) {
    return {ir::Store{bytes_(packed), byte_indices(packed, first), byte}, span};
  }

  template <class Loop>
  Block pair_iterations(const Loop& loop, const Exprs& vars, const Exprs& extents, Analyzer known,
                        Span span) {
    constexpr bool kParallel = std::is_same_v<Loop, ir::Parallel>;
    // Other threads may look at what a serial loop stores as soon as it has met them.
    const auto leaves_order = [](const Stmt& s) {
      return s.as<ir::Jump>() || s.as<ir::Barrier>() || ir::is_tile_operation(s);
    };
    if (known.divisor(extents.back()) % 2 != 0 || ir::contains(loop.body, leaves_order))
      return {{loop, span}};
    const Expr pair = ir::var(vars.back()->name, vars.back()->dtype);
    const Expr pairs = known.simplify(extents.back() / 2);
    for (size_t axis = 0; axis + 1 < vars.size(); ++axis) known.bind(vars[axis], extents[axis]);
    known.bind(pair, pairs);
    Split split{vars,
                extents,
                kParallel ? Scope::Fragment : Scope::Local,
                {vars.back(), pair, known},
                ir::effects_of(loop.body)};
    ir::walk(loop.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<ir::Let>()) split.inner_values.insert(let->var);
      // A parallel loop's store can wait for the second loop whatever was read before it.
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
        const bool reads_first = access == ir::Access::Read && split.accesses[buffer.storage()] == 0;
        split.accesses[buffer.storage()] += !(kParallel && reads_first);
      });
    });
    Loop first = loop, second = loop;
    second.body.clear();
    first.body = split_stores(loop.body, split, second.body);
    if (second.body.empty()) return {{loop, span}};
    if constexpr (kParallel) {
      second.extents.back() = pairs;
      second.vars = loop_vars(second.extents);
      Exprs used = vars;
      used.back() = pair;
      second.body = ir::substitute(second.body, ir::pair_up(used, second.vars));
      second.layout = nullptr;
    } else {
      second.var = pair;
      second.extent = pairs;
    }
    if (!first.body.empty()) split.before.emplace_back(first, span);
    split.before.emplace_back(second, span);
    return split.before;
  }

  Block pair_stores(const Block& block, Analyzer known) {
    Block out;
    for (size_t at = 0; at < block.size(); ++at) {
      const Stmt stmt = analysis::map_blocks_knowing(
          block[at], known,
          [&](const Block& inner, const Analyzer& there) { return pair_stores(inner, there); });
      const auto* low = stmt.as<ir::Store>();
      const auto* high = at + 1 < block.size() ? block[at + 1].as<ir::Store>() : nullptr;
      if (const auto* tile = stmt.as<ir::Parallel>()) {
        ir::append(out, pair_iterations(*tile, tile->vars, tile->extents, known, stmt->span));
      } else if (const auto* loop = stmt.as<ir::For>()) {
        ir::append(out, pair_iterations(*loop, {loop->var}, {loop->extent}, known, stmt->span));
      } else if (low && high && low->buffer == high->buffer && !low->value->has_effects &&
                 !ir::effects_of({block[at + 1]}).read.contains(low->buffer.storage()) &&
                 are_one_byte(low->buffer, low->indices, high->indices, known)) {
        out.push_back(
            store_byte(low->buffer, low->indices, joined(lower(low->value), lower(high->value)), stmt->span));
        ++at;
      } else {
        out.push_back(stmt);
      }
      analysis::learn_from(stmt, known);
    }
    return out;
  }

  // ---- Statements ----------------------------------------------------------------------------------

  /// The same elements in the buffer of bytes, unless the region cuts through one.
  std::optional<ir::Region> in_bytes(ir::Region region, const Analyzer& known) {
    if (is_packed(region.buffer)) {
      const auto is_even = [&](const Expr& e) { return known.divisor(e) % 2 == 0; };
      if (is_flat(region.buffer) || !is_even(region.origin.back()) || !is_even(region.extents.back()))
        return std::nullopt;
      region.origin.back() = known.simplify(region.origin.back() / 2);
      region.extents.back() = known.simplify(region.extents.back() / 2);
    }
    region.buffer = bytes_(region.buffer);
    return region;
  }

  /// Copies and fills move whole bytes, or else become loops. A GEMM counts its depth in bytes.
  std::optional<Block> lower_transfer(const Stmt& stmt, const Analyzer& known,
                                      const analysis::Divergence& divergence) {
    const auto* copy = stmt.as<ir::Copy>();
    const auto* fill = stmt.as<ir::Fill>();
    if (const auto* gemm = stmt.as<ir::Gemm>(); gemm && is_packed(gemm->a.buffer)) {
      // A target keeps such a GEMM only if its tensor cores take the bytes as they are.
      ir::Gemm of_bytes = *gemm;
      of_bytes.a = in_bytes(gemm->a, known).value();
      of_bytes.b = in_bytes(gemm->b, known).value();
      of_bytes.packed = gemm->a.buffer->dtype;
      return Block{{of_bytes, stmt->span}};
    }
    if (!copy && !fill) return std::nullopt;
    const ir::Region& to = copy ? copy->destination : fill->destination;
    const Buffer& from = copy ? copy->source.buffer : to.buffer;
    if (!to.buffer->dtype.is_sub_byte() && !from->dtype.is_sub_byte()) return std::nullopt;
    if (const auto written = in_bytes(to, known)) {
      if (fill)
        return Block{{ir::Fill{*written, lower(fill->value) * (is_packed(from) ? 0x11 : 1)}, stmt->span}};
      const auto read = in_bytes(copy->source, known);
      if (read && from->dtype == to.buffer->dtype && is_packed(from) == is_packed(to.buffer))
        return Block{{ir::Copy{*read, *written, 0, copy->transfer}, stmt->span}};
    }
    const ir::Parallel loop =
        copy ? as_parallel(*copy, *kernel_, known, stmt->span) : as_parallel(*fill, known, stmt->span);
    const analysis::Reach& reach = divergence.reach(stmt);
    bool collective = reach.together && analysis::as_range(reach.threads) && from->scope != Scope::Local &&
                      to.buffer->scope != Scope::Local;
    ir::for_each_expr(stmt, [&](const Expr& e) { collective &= divergence.is_uniform(e); });
    return collective ? Block{{loop, stmt->span}} : as_serial(loop, stmt->span);
  }

  Block store_half(const ir::Store& store, Span span) {
    Block out;
    const auto settled = [&](const Expr& e) {
      if (ir::is_pure(e)) return e;
      Expr held = ir::var("value", e->dtype);
      out.emplace_back(ir::Let{held, e}, span);
      return held;
    };
    const Exprs indices = ir::map_all(store.indices, settled);
    const Buffer bytes = bytes_(store.buffer);
    const Exprs at = byte_indices(store.buffer, indices);
    const Expr shift = shift_of(store.buffer, indices);
    const Expr code = ir::binary(Op::Shl, settled(store.value), shift);
    const Expr other_half = ir::binary(Op::Shr, ir::int_const(0xf0, ir::kUInt8), shift);
    updated_.insert(bytes.storage());
    if (bytes->scope == Scope::Local) {
      const Expr kept = ir::binary(Op::BitAnd, ir::load(bytes, at), other_half);
      out.emplace_back(ir::Store{bytes, at, ir::binary(Op::BitOr, kept, code)}, span);
      return out;
    }
    if (bytes->scope == Scope::Fragment)
      in_shared_.emplace(bytes.storage(), with_scope(bytes.storage(), Scope::Shared));
    // Neither step undoes anything that another thread's store of the same value has done.
    const Block update{
        {ir::Evaluate{ir::atomic(ir::AtomicOp::BitAnd, bytes, at, ir::binary(Op::BitOr, other_half, code))},
         span},
        {ir::Evaluate{ir::atomic(ir::AtomicOp::BitOr, bytes, at, code)}, span}};
    out.emplace_back(ir::If{not_padding(store.buffer, indices), update}, span);
    return out;
  }

  /// One iteration may read its half of a byte while another updates the other half.
  Block with_atomic_reads(const Stmt& loop) {
    std::set<Buffer> contended;
    ir::walk({loop}, [&](const Stmt& stmt) {
      const auto* effect = stmt.as<ir::Evaluate>();
      if (effect && effect->value->op == Op::Atomic && updated_.contains(effect->value->buffer.storage()))
        contended.insert(effect->value->buffer.storage());
    });
    // Only a load gives the safe value outside a tensor.
    for (const auto& [buffer, value] : kernel_->safe_values) contended.erase(bytes_(buffer).storage());
    const auto atomic = [&](const Expr& e) {
      if (e->op != Op::Load || !contended.contains(e->buffer.storage())) return e;
      return ir::atomic(ir::AtomicOp::BitOr, e->buffer, e->args, ir::number(0, e->dtype));
    };
    return ir::rewrite({loop}, [&](const Stmt& stmt) -> Block {
      return {ir::map_exprs(stmt, [&](const Expr& e) { return ir::rewrite(e, atomic); })};
    });
  }

  void lower(ir::Kernel& kernel) {
    kernel_ = &kernel;
    const Analyzer known = analysis::known_at_entry(function_, kernel);
    kernel.body = separate_overlapping_copies(kernel.body, known);
    const analysis::Divergence divergence(kernel);
    Block body = analysis::rewrite_knowing(kernel.body, known, [&](const Stmt& stmt, const Analyzer& here) {
      return lower_transfer(stmt, here, divergence);
    });
    body = ir::rewrite(pair_stores(body, known), [&](const Stmt& original) -> Block {
      const Stmt stmt = ir::map_exprs(original, [&](const Expr& e) { return lower(e); });
      if (const auto* let = stmt.as<ir::Let>()) return {{ir::Let{lower(let->var), let->value}, stmt->span}};
      const auto* store = stmt.as<ir::Store>();
      return store && is_packed(store->buffer) ? store_half(*store, stmt->span) : Block{stmt};
    });
    body = ir::map_places(body, [&](ir::Place place) {
      if (is_packed(place.buffer)) place.indices = byte_indices(place.buffer, place.indices);
      return ir::Place{bytes_(place.buffer), place.indices};
    });
    // An update reads its byte, which should not be a read of nothing.
    body = ir::rewrite(body, [&](const Stmt& stmt) -> Block {
      if (stmt.as<ir::Parallel>()) return with_atomic_reads(stmt);
      const auto* alloc = stmt.as<ir::Alloc>();
      if (!alloc || !updated_.contains(alloc->buffer)) return {stmt};
      return {stmt,
              {ir::Fill{ir::Region::whole(alloc->buffer), ir::number(0, alloc->buffer->dtype)}, stmt->span}};
    });
    kernel.body = ir::replace_storage(body, in_shared_);
    lower_annotations(kernel);
  }

  void lower_annotations(ir::Kernel& kernel) {
    for (const auto& [buffer, value] : std::exchange(kernel.safe_values, {}))
      kernel.safe_values[bytes_(buffer)] = is_packed(buffer) ? lower(value) * 0x11 : lower(value);
    for (auto [buffer, layout] : std::exchange(kernel.layouts, {})) {
      if (in_shared_.contains(bytes_(buffer).storage())) continue;
      try {
        if (is_packed(buffer)) layout.map = layout::reshaped(layout.map, bytes_(buffer)->shape, 4, 8);
      } catch (const CompileError&) {
        error("layout", layout.span, '`', buffer->name, "` holds two ", buffer->dtype,
              " in each byte, so its layout must keep such pairs together")
            .raise();
      }
      kernel.layouts.emplace(bytes_(buffer), layout);
    }
  }

  ir::Function function_;
  bool converts_float4_;
  const ir::Kernel* kernel_ = nullptr;
  std::set<Buffer> exposed_;
  Replacements bytes_{
      [this](const Buffer& buffer, ir::BufferNode& node) { return declare_bytes(buffer, node); }};
  ir::Substitution variables_;
  std::set<Buffer> updated_;            ///< Half a byte at a time.
  std::map<Buffer, Buffer> in_shared_;  ///< Fragments that are updated atomically.
};

bool declare_lanes(const Buffer& buffer, ir::BufferNode& node) {
  const int lanes = buffer->dtype.lanes;
  if (lanes == 1) return false;
  require_dense_rows(buffer);
  node.dtype = buffer->dtype.lane();
  if (node.shape.empty()) node.shape = {ir::index(1)};
  node.shape.back() = node.shape.back() * lanes;
  for (size_t axis = 0; axis + 1 < node.strides.size(); ++axis)
    node.strides[axis] = node.strides[axis] * lanes;
  return true;
}

}  // namespace

ir::Function unfold_vectors(const ir::Function& function) {
  if (!has_type(function, [](DType dtype) { return dtype.lanes > 1; })) return function;
  ir::Function unfolded = function;
  Replacements scalars(declare_lanes);
  const auto move = [&](ir::Place place) {
    const size_t rank = place.buffer->shape.size();
    if (const int lanes = place.buffer->dtype.lanes; lanes > 1) {
      const Expr lane = place.indices.size() > rank ? place.indices.back() : ir::index(0);
      place.indices.resize(std::max<size_t>(rank, 1));
      place.indices.back() = rank == 0 ? lane : place.indices.back() * lanes + lane;
    }
    return ir::Place{scalars(place.buffer), place.indices};
  };
  const auto zero_variables = [&](const Stmt& stmt) -> Block {
    const auto* alloc = stmt.as<ir::Alloc>();
    Block out{stmt};
    if (!alloc || alloc->buffer->dtype.lanes == 1 || !alloc->buffer->shape.empty()) return out;
    const DType dtype = alloc->buffer->dtype;
    for (int lane = 0; lane < dtype.lanes; ++lane)
      out.emplace_back(ir::Store{alloc->buffer, {ir::index(lane)}, ir::number(0, dtype.lane())}, stmt->span);
    return out;
  };
  for (ir::Kernel& kernel : unfolded.kernels) {
    kernel.body = ir::map_places(ir::rewrite(kernel.body, zero_variables), move);
    for (const auto& [buffer, value] : std::exchange(kernel.safe_values, {}))
      kernel.safe_values[scalars(buffer)] = value;
    for (const auto& [buffer, layout] : std::exchange(kernel.layouts, {}))
      kernel.layouts.emplace(scalars(buffer), layout);
  }
  scalars.declare_in(unfolded);
  return unfolded;
}

ir::Function store_in_bytes(const ir::Function& function, bool converts_float4) {
  return has_type(function, [](DType dtype) { return dtype.is_sub_byte(); })
             ? Packer(function, converts_float4).run()
             : function;
}

}  // namespace tl::passes
