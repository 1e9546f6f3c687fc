#include "backend/cuda/pairs/pair_iterations.h"

#include <algorithm>

#include "arith/analyzer.h"
#include "backend/common/printer.h"
#include "backend/cuda/pairs/packed.h"
#include "gpu/layout/storage.h"
#include "ir/build.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/unroll.h"
#include "support/integer.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Stmt;

/// Whether it is the float32 of a value of that type.
bool widens(const Expr& e, ir::DType from) {
  return e->op == Op::Cast && e->dtype == ir::kFloat32 && e->args[0]->dtype == from;
}

/// The arrays of 16-bit floats whose values cross a branch or go round a loop, and their copies. NVRTC would
/// keep each in a register of its own there, and spend instructions on splitting and joining them.
std::set<Buffer> halves_that_cross(const Block& body) {
  const auto holds_halves = [](const Buffer& buffer) {
    return is_narrow_float(buffer->dtype) && !gpu::is_memory(buffer);
  };
  std::map<Buffer, std::set<const Block*>> blocks;
  std::vector<std::pair<Buffer, Buffer>> copies;
  const std::function<void(const Block&, const Block*)> visit = [&](const Block& block,
                                                                    const Block* straight) {
    for (const Stmt& stmt : block) {
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (holds_halves(buffer.storage())) blocks[buffer.storage()].insert(straight);
      });
      const auto* store = stmt.as<ir::Store>();
      if (store && store->value->op == Op::Load && holds_halves(store->buffer) &&
          holds_halves(store->value->buffer))
        copies.emplace_back(store->value->buffer, store->buffer);
      const bool goes_on = stmt.as<ir::Lowered>() ||
                           (stmt.as<ir::For>() && stmt.as<ir::For>()->kind == ir::For::Kind::Unrolled &&
                            stmt.as<ir::For>()->factor == 0);
      ir::for_each_block(stmt, [&](const Block& inner) { visit(inner, goes_on ? straight : &inner); });
    }
  };
  visit(body, &body);
  std::set<Buffer> arrays;
  for (const auto& [array, users] : blocks) {
    if (users.size() > 1) arrays.insert(array);
  }
  for (const auto& [from, to] : copies) {
    if (arrays.contains(from)) arrays.insert(to);
  }
  return arrays;
}

/// In a copy from float32 to 16 bits, ptxas pairs the conversions itself, and needs fewer registers for it.
bool rounds_a_load(const Expr& e) {
  return e->op == Op::Cast && e->dtype.bits == 16 && e->args[0]->op == Op::Load;
}

bool is_float32_sum(const Expr& e) {
  return e->dtype == ir::kFloat32 && (e->op == Op::Add || e->op == Op::Sub);
}

/// With its indices as simple as they can be, so that two iterations are seen to load the same element.
Expr with_simple_indices(const Expr& root) {
  const arith::Analyzer known;
  return ir::rewrite(root, [&](const Expr& e) {
    return e->op == Op::Load ? ir::map_args(e, [&](const Expr& index) { return known.simplify(index); }) : e;
  });
}

bool has_packed_form(const Expr& e, const target::Target& target) {
  if (!e->dtype.is_float() || e->dtype.lanes != 1) return false;
  if (e->op != Op::Cast) {
    return computes_in_pairs(e->dtype, target) &&
           (e->dtype == ir::kFloat32 ? ir::is_fma(e) || is_float32_sum(e) || e->op == Op::Mul
                                     : !packed_operation(e).empty());
  }
  const ir::DType from = e->args[0]->dtype;
  if (from == ir::kFloat32) return !converted_as(e->dtype, target).empty();
  return from.is_float8() && !converted_as(from, target).empty();
}

/// The e4m3 and e5m2 types, of which a word is two bytes as they lie in an array.
bool pairs_as_bytes(ir::DType dtype, const target::Target& target) {
  return dtype.is_float8() && dtype.kind != ir::DType::Kind::Float4E2M1Unpacked &&
         !converted_as(dtype, target).empty();
}

/// The word that two elements of an array in registers make up, if they do. NVRTC spends several
/// instructions on values that are split and joined again, so they are better loaded and stored together.
std::optional<ir::Place> as_one_word(const ir::Place& low, const ir::Place& high) {
  const Buffer& array = low.buffer;
  const bool in_registers = array->scope == ir::Scope::Fragment || array->scope == ir::Scope::Local;
  if (!in_registers || array != high.buffer || product(ir::static_shape(array)) % 2 != 0) return std::nullopt;
  const arith::Analyzer known;
  const Expr first = ir::flatten(low.indices, array->shape), second = ir::flatten(high.indices, array->shape);
  if (!ir::is_pure(first) || known.divisor(first) % 2 != 0 || !ir::is_int(known.simplify(second - first), 1))
    return std::nullopt;
  return ir::Place{ir::flat_view(array, array->dtype.bytes() == 1 ? ir::kUInt16 : ir::kUInt32),
                   {known.simplify(first / 2)}};
}

/// Whether the statement only computes, so that its loads and stores are all that orders it.
bool is_plain(const Stmt& stmt) {
  bool plain = stmt.as<ir::Let>() || stmt.as<ir::Store>() || stmt.as<ir::If>() ||
               (stmt.as<ir::Alloc>() && stmt.as<ir::Alloc>()->buffer->scope == ir::Scope::Local);
  if (plain) ir::for_each_expr(stmt, [&](const Expr& e) { plain &= !e->has_effects; });
  return plain;
}

/// Whether the address or the sizes of a tensor change with the loop, which `iteration` cannot follow.
bool declares_tensor(const ir::For& loop) {
  std::set<Expr> changing = ir::named_in(loop.body);
  changing.insert(loop.var);
  const auto changes = [&](const Expr& e) { return e && ir::uses_any(e, changing); };
  bool found = false;
  ir::for_each_element(loop.body, [&](const Buffer& buffer, const Exprs&, ir::Access) {
    found |= changes(buffer.storage()->address) || std::ranges::any_of(buffer->shape, changes) ||
             std::ranges::any_of(buffer->strides, changes);
  });
  return found;
}

/// The loop's body for one value of its variable, with variables and arrays of its own.
Block iteration(const ir::For& loop, const Expr& number) {
  return passes::with_fresh_variables(ir::substitute(loop.body, {{loop.var, number}}));
}

/// The storages through which an odd iteration may depend on the one before it.
std::set<Buffer> carried_by(const ir::For& loop) {
  std::set<Buffer> written = ir::effects_of(loop.body).written;
  const std::set<Expr> inner = ir::named_in(loop.body);
  ir::walk(loop.body, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) written.erase(alloc->buffer);
  });
  const auto is_settled = [&](const Expr& e) { return ir::is_pure(e) && !ir::uses_any(e, inner); };
  const auto moves_on = [&](const Expr& e) {
    const auto at = [&](int odd) { return ir::substitute(e, {{loop.var, loop.var * 2 + odd}}); };
    const arith::Analyzer known;
    return known.stride(e, loop.var).value_or(0) != 0 ||
           ir::as_int(known.simplify(at(1) - at(0))).value_or(0) != 0;
  };
  const auto is_global = [](const Buffer& buffer) { return buffer->scope == ir::Scope::Global; };
  const bool writes_global = std::ranges::any_of(written, is_global);

  std::set<Buffer> carried;
  std::map<Buffer, ir::Place> first_accesses;
  ir::for_each_element(loop.body, [&](const Buffer& buffer, const Exprs& indices, ir::Access) {
    const Buffer& storage = buffer.storage();
    // Two tensors may be one piece of memory.
    if (writes_global && is_global(buffer)) carried.insert(storage);
    if (!written.contains(storage)) return;
    const auto [first, is_first] = first_accesses.try_emplace(storage, ir::Place{buffer, indices});
    if (is_first) return;
    const bool has_own_element = first->second.buffer == buffer && first->second.indices == indices &&
                                 std::ranges::all_of(indices, is_settled) &&
                                 std::ranges::any_of(indices, moves_on);
    if (!has_own_element) carried.insert(storage);
  });
  return carried;
}

/// Merges two iterations statement by statement. Once a statement of the second has to wait for the end of
/// the first, so do those after it, and only their parts that need nothing late are computed early.
class Merger {
 public:
  Merger(const target::Target& target, const std::set<Buffer>& in_words, std::set<Buffer> carried)
      : target_(target), in_words_(in_words), late_storages_(std::move(carried)) {}

  /// Nothing if the iterations share no instruction.
  std::optional<Block> merge(const Block& firsts, const Block& seconds) && {
    if (firsts.size() != seconds.size()) return std::nullopt;
    Block late;
    for (size_t at = 0; at < firsts.size(); ++at) {
      Stmt first = firsts[at], second = seconds[at];
      span_ = first->span;
      const bool is_early = late.empty() && !touches_late_storage(second);
      if (is_early && store_as_word(first.as<ir::Store>(), second.as<ir::Store>())) continue;
      name_word(first.as<ir::Let>(), second.as<ir::Let>());
      if (!pair_values<ir::Let>(first, second)) pair_values<ir::Store>(first, second);
      out_.push_back(first);
      if (second.as<ir::Alloc>() || is_early) {
        out_.push_back(second);
        continue;
      }
      late.push_back(second);
      late_storages_.merge(ir::effects_of({second}).written);
      if (const auto* let = second.as<ir::Let>()) late_values_.insert(let->var);
    }
    ir::append(out_, late);
    return has_pairs_ ? std::optional(std::move(out_)) : std::nullopt;
  }

 private:
  /// One expression, as each of the two iterations has it.
  struct Twins {
    Expr first, second;

    [[nodiscard]] Twins operand(size_t number) const { return {first->args[number], second->args[number]}; }
    /// Folding the loop's variable into them may have made them differ.
    [[nodiscard]] bool are_alike() const {
      const auto same_type = [](const Expr& a, const Expr& b) { return a->dtype == b->dtype; };
      return first->op == second->op && first->code == second->code &&
             std::ranges::equal(first->args, second->args, same_type);
    }
  };

  template <class Kind>
  bool pair_values(Stmt& first, Stmt& second) {
    if (!first.as<Kind>() || !second.as<Kind>()) return false;
    Kind one = *first.as<Kind>(), other = *second.as<Kind>();
    if (std::is_same_v<Kind, ir::Store> && rounds_a_load(one.value)) return true;
    const bool may_feed_running_sum = std::is_same_v<Kind, ir::Let> && !late_storages_.empty();
    const Twins values = paired({one.value, other.value}, may_feed_running_sum);
    one.value = values.first;
    other.value = values.second;
    first = {one, span_};
    second = {other, span_};
    return true;
  }

  /// Whether they are 16-bit floats in registers, which may be read early and whichever way a choice goes.
  [[nodiscard]] bool are_at_hand(const Twins& twins) const {
    const auto is_risky = [](const Expr& e) {
      return (e->buffer && (gpu::is_memory(e->buffer) || !std::ranges::all_of(e->args, ir::is_pure))) ||
             ir::divides_by_variable(e);
    };
    return is_narrow_float(twins.first->dtype) && twins.are_alike() && !ir::contains(twins.first, is_risky) &&
           !is_late(twins.second);
  }

  /// Later statements can then use two named choices or negations without joining them again.
  void name_word(const ir::Let* low, const ir::Let* high) {
    if (!low || !high || !are_at_hand({low->value, high->value})) return;
    if (const Expr both = chosen_or_negated({low->value, high->value}))
      words_.emplace(std::pair(low->var, high->var), named(both));
  }

  Expr chosen_or_negated(const Twins& twins) {
    const Expr& e = twins.first;
    if (e->op == Op::Neg && are_at_hand(twins)) return word(twins.operand(0)) ^ 0x80008000;
    if (e->op != Op::Select || !are_at_hand(twins) || e->args[0] != twins.second->args[0]) return {};
    const Expr if_true = word(twins.operand(1)), if_false = word(twins.operand(2));
    return ir::select(e->args[0], if_true, if_false);
  }

  bool store_as_word(const ir::Store* low, const ir::Store* high) {
    if (!low || !high || !is_in_words(low->buffer)) return false;
    const Twins values{low->value, high->value};
    const auto place = as_one_word({low->buffer, low->indices}, {high->buffer, high->indices});
    if (!place) return false;
    const Expr loaded = loaded_as_word(values, true);
    const bool is_fill =
        in_words_.contains(low->buffer) && ir::is_constant(low->value) && ir::is_constant(high->value);
    if (!loaded && !is_fill && !can_pack(values)) return false;
    const Expr both = loaded ? loaded : word(values);
    out_.emplace_back(ir::Store{place->buffer, place->indices, both}, span_);
    return has_pairs_ = true;
  }

  [[nodiscard]] bool is_in_words(const Buffer& array) const {
    return pairs_as_bytes(array->dtype, target_) || in_words_.contains(array);
  }

  /// Null unless they are neighbours in registers.
  [[nodiscard]] Expr loaded_as_word(const Twins& twins, bool in_any_array = false) const {
    const auto& [low, high] = twins;
    if (low->op != Op::Load || high->op != Op::Load || !(in_any_array || is_in_words(low->buffer))) return {};
    const auto place = as_one_word({low->buffer, low->args}, {high->buffer, high->args});
    return place ? ir::load(place->buffer, place->indices) : Expr();
  }

  [[nodiscard]] bool touches_late_storage(const Stmt& stmt) const {
    const ir::Effects effects = ir::effects_of({stmt});
    return std::ranges::any_of(late_storages_, [&](const Buffer& late) { return effects.touches(late); });
  }

  [[nodiscard]] bool is_late(const Expr& value) const {
    return ir::contains(value, [&](const Expr& e) {
      return e->buffer ? late_storages_.contains(e->buffer.storage())
                       : e->op == Op::Var && late_values_.contains(e);
    });
  }

  /// Null unless they lie in one register, or one instruction makes both.
  Expr ready_word(const Twins& twins) {
    return can_pack(twins) ? packed(twins) : is_late(twins.second) ? Expr() : loaded_as_word(twins, true);
  }

  [[nodiscard]] bool can_pack(const Twins& twins) const {
    return has_packed_form(twins.first, target_) && twins.are_alike() && !is_late(twins.second) &&
           with_simple_indices(twins.first) != with_simple_indices(twins.second);
  }

  /// The same values, with their packed parts computed beforehand. A product of float32 that `is_addend` of
  /// a single sum stays single too, since the two are one instruction.
  Twins paired(const Twins& twins, bool is_addend = false) {
    const Expr& e = twins.first;
    if (const Expr both =
            widens(e, ir::kBFloat16) && twins.are_alike() ? ready_word(twins.operand(0)) : Expr()) {
      // A bfloat16 is the high half of its float32, so each takes one operation on the word.
      const Expr word = named(both);
      return {ir::reinterpret(ir::binary(Op::Shl, word, 16), ir::kFloat32),
              ir::reinterpret(ir::binary(Op::BitAnd, word, 0xffff0000), ir::kFloat32)};
    }
    if (!(is_addend && e->op == Op::Mul && e->dtype == ir::kFloat32) && can_pack(twins)) {
      const bool is_widening = e->op == Op::Cast && e->dtype == ir::kFloat32;
      const Expr word = named(is_widening ? halves_of(twins.operand(0)) : packed(twins));
      const auto lane = [&](int number) {
        return ir::cast(lane_in(word, is_widening ? ir::kFloat16 : e->dtype, number), e->dtype);
      };
      return {lane(0), lane(1)};
    }
    if (e->args.empty() || e->buffer || e->op == Op::Lane || !twins.are_alike()) return twins;
    Exprs firsts = e->args, seconds = twins.second->args;
    // What may not be evaluated must not be loaded early.
    for (size_t number = 0; number < (ir::is_lazy(e) ? 1 : firsts.size()); ++number) {
      const Twins operand =
          paired(twins.operand(number), is_float32_sum(e) || (is_addend && e->op == Op::Neg));
      firsts[number] = operand.first;
      seconds[number] = operand.second;
    }
    if (firsts == e->args) return twins;
    return {ir::with_args(e, std::move(firsts)), ir::with_args(twins.second, std::move(seconds))};
  }

  /// The word of twins that `can_pack`, other than a widening.
  Expr packed(const Twins& twins) {
    const Expr& e = twins.first;
    if (Expr fused = is_float32_sum(e) ? with_fused_product(twins) : Expr()) return fused;
    if (e->op != Op::Cast) {
      Exprs words;
      for (size_t number = 0; number < e->args.size(); ++number) words.push_back(word(twins.operand(number)));
      return compute_fusible_words(e, std::move(words));
    }
    // Casts between narrow floats go through float32, which the instructions can skip.
    const Twins wide = twins.operand(0);
    if (e->dtype == ir::kFloat16 && can_pack(wide) && wide.first->op == Op::Cast)
      return halves_of(wide.operand(0));
    if (pairs_as_bytes(e->dtype, target_) && widens(wide.first, ir::kFloat16) && wide.are_alike())
      return narrow_to_word({word(wide.operand(0))}, e->dtype);
    const Twins values = paired(wide);
    return narrow_to_word({values.first, values.second}, e->dtype);
  }

  /// Null unless one of the sum's terms is a product to pack. ptxas 12.8 does not fuse packed ones itself.
  Expr with_fused_product(const Twins& sum) {
    for (size_t side = 0; side < 2; ++side) {
      const Twins product = sum.operand(side);
      if (product.first->op != Op::Mul || !can_pack(product)) continue;
      Twins factor = product.operand(1), addend = sum.operand(1 - side);
      Twins& subtracted = side == 0 ? addend : factor;
      if (sum.first->op == Op::Sub)
        subtracted = {ir::unary(Op::Neg, subtracted.first), ir::unary(Op::Neg, subtracted.second)};
      return multiply_add_words({word(product.operand(0)), word(factor), word(addend)});
    }
    return {};
  }

  Expr halves_of(const Twins& tiny) { return widen_word(word(tiny), tiny.first->dtype); }

  Expr word(const Twins& twins) {
    const bool is_widening = twins.first->op == Op::Cast && twins.first->dtype == ir::kFloat32;
    if (!is_widening && can_pack(twins)) return packed(twins);
    if (Expr loaded = loaded_as_word(twins)) return loaded;
    if (const auto found = words_.find({twins.first, twins.second}); found != words_.end())
      return found->second;
    if (Expr both = chosen_or_negated(twins)) return both;
    const Twins values = paired(twins);
    return word_of(values.first, values.second);
  }

  Expr named(const Expr& word) {
    Expr name = ir::var("both", word->dtype);
    out_.emplace_back(ir::Let{name, word}, span_);
    has_pairs_ = true;
    return name;
  }

  const target::Target& target_;
  const std::set<Buffer>& in_words_;
  std::set<Buffer> late_storages_;  ///< What the second iteration must not touch yet.
  std::set<Expr> late_values_;
  std::map<std::pair<Expr, Expr>, Expr> words_;  ///< Of named values.
  Block out_;
  Span span_;
  bool has_pairs_ = false;
};

Block pair_loop(const Stmt& stmt, const std::set<Buffer>& in_words, const target::Target& target) {
  const auto* loop = stmt.as<ir::For>();
  const int64_t extent = loop ? ir::as_int(loop->extent).value_or(0) : 0;
  if (extent < 2 || loop->factor != 0 || loop->kind == ir::For::Kind::Pipelined) return {stmt};
  const auto may_gain = [&](const Stmt& inner) {
    if (inner.as<ir::Store>() && in_words.contains(inner.as<ir::Store>()->buffer)) return true;
    if (inner.as<ir::Store>() && rounds_a_load(inner.as<ir::Store>()->value)) return false;
    return ir::evaluates(inner, [&](const Expr& e) {
      return has_packed_form(e, target) || pairs_as_bytes(e->dtype, target) || widens(e, ir::kBFloat16);
    });
  };
  if (ir::contains(loop->body, std::not_fn(is_plain)) || std::ranges::none_of(loop->body, may_gain) ||
      declares_tensor(*loop))
    return {stmt};

  const ir::DType counter = loop->var->dtype;
  const Expr pair = ir::var(loop->var->name, counter);
  const auto body = Merger(target, in_words, carried_by(*loop))
                        .merge(iteration(*loop, pair * 2), iteration(*loop, pair * 2 + 1));
  if (!body) return {stmt};
  Block out{{ir::For{pair, ir::number(extent / 2, counter), *body, loop->kind}, stmt->span}};
  if (extent % 2 != 0) ir::append(out, iteration(*loop, ir::number(extent - 1, counter)));
  return out;
}

}  // namespace

Block pair_iterations(const Block& body, const target::Target& target) {
  const std::set<Buffer> in_words = halves_that_cross(body);
  return ir::rewrite(body, [&](const Stmt& stmt) { return pair_loop(stmt, in_words, target); });
}

}  // namespace tl::backend::cuda
