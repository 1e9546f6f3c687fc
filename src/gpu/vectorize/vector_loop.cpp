#include "gpu/vectorize/vector_loop.h"

#include <algorithm>

#include "arith/addressing.h"
#include "gpu/chip.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"

namespace tl::gpu {
namespace {

using ir::Access;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Scope;
using ir::Stmt;

bool is_all_zero_bits(const Expr& e) {
  return ir::is_int(e, 0) || (e->op == Op::Float && e->real == 0 && !std::signbit(e->real));
}

/// Whether a condition is the same for each value of `lane` below `width`.
bool is_same_across(const Expr& e, const Expr& lane, int64_t width, const arith::Analyzer& known) {
  if (!ir::uses(e, lane)) return true;
  if (e->op == Op::And || e->op == Op::Or || e->op == Op::Not) {
    return std::ranges::all_of(e->args,
                               [&](const Expr& arg) { return is_same_across(arg, lane, width, known); });
  }
  if ((e->op != Op::Lt && e->op != Op::Le) || !e->args[0]->dtype.is_index())
    return !ir::uses(known.simplify(e), lane);
  // It holds while `slack` is at least 0, so it can only turn where an aligned run ends.
  const Expr slack = e->args[1] - e->args[0] - (e->op == Op::Lt ? 1 : 0);
  const auto stride = known.stride(slack, lane);
  if (stride == 1) return known.divisor(slack - lane) % width == 0;
  if (stride == -1) return known.divisor(slack + lane + 1) % width == 0;
  return stride == 0;
}

class Widener {
 public:
  Widener(const ir::For& loop, Span span, const ir::Kernel& kernel, const Storage& storage,
          const Context& context, const std::set<Buffer>& written_in_kernel, arith::Analyzer known,
          Async async)
      : lane_(loop.var),
        lanes_(loop.extent->integer),
        span_(span),
        kernel_(kernel),
        storage_(storage),
        context_(context),
        written_in_kernel_(written_in_kernel),
        known_(std::move(known)),
        async_(async),
        written_(ir::effects_of(loop.body).written) {
    known_.bind(lane_, lanes_);
  }

  Block run(const Block& body) {
    const auto in_index = [&](const Expr& e) { return e->op == Op::Select ? with_lane_outside(e) : e; };
    return widen(ir::map_places(body, [&](ir::Place place) {
      if (is_memory(place.buffer) && !place.indices.empty() && ir::is_pure(place.indices.back()))
        place.indices.back() = ir::rewrite(place.indices.back(), in_index);
      return place;
    }));
  }

 private:
  Block widen(Block body) {
    Block out;
    while (!body.empty() && body[0].as<ir::Let>() && is_settled(body[0].as<ir::Let>()->value) &&
           !ir::uses(body[0].as<ir::Let>()->value, lane_)) {
      out.push_back(body[0]);
      body.erase(body.begin());
    }
    const auto* branch = body.size() == 1 ? body[0].as<ir::If>() : nullptr;
    if (body.empty()) return out;
    if (branch && is_uniform(branch->condition)) {
      out.emplace_back(ir::If{at(branch->condition, 0), widen(branch->then), widen(branch->otherwise)},
                       span_);
    } else if (const Expr choice = choice_of_place(body)) {
      const auto taking = [&](size_t side) {
        return widen(ir::rewrite(body, [&](const Stmt& stmt) {
          return Block{ir::map_exprs(stmt, [&](const Expr& root) {
            return ir::rewrite(root, [&](const Expr& e) { return e == choice ? e->args[side] : e; });
          })};
        }));
      };
      out.emplace_back(ir::If{at(choice->args[0], 0), taking(1), taking(2)}, span_);
    } else if (const auto copies = body.size() == 1 && body[0].as<ir::Store>()
                                       ? as_copies(*body[0].as<ir::Store>())
                                       : std::nullopt) {
      ir::append(out, *copies);
    } else {
      ir::append(out, through_registers(body));
    }
    return out;
  }

  /// `c ? a + lane : b + lane` as `(c ? a : b) + lane`, which shows the run, if all lanes agree on `c`.
  [[nodiscard]] Expr with_lane_outside(const Expr& choice) const {
    const Exprs& parts = choice->args;
    if (choice->dtype != lane_->dtype || known_.stride(parts[1], lane_) != 1 ||
        known_.stride(parts[2], lane_) != 1 || !is_same_across(parts[0], lane_, lanes_, known_))
      return choice;
    return ir::select(at(parts[0], 0), known_.simplify(parts[1] - lane_), known_.simplify(parts[2] - lane_)) +
           lane_;
  }

  [[nodiscard]] Expr at(const Expr& e, int64_t lane) const {
    return ir::substitute(e, {{lane_, ir::index(lane)}});
  }
  [[nodiscard]] Exprs at(const Exprs& list, int64_t lane) const {
    return ir::substitute(list, {{lane_, ir::index(lane)}});
  }

  /// Whether it can be evaluated before or after the loop instead of inside it.
  [[nodiscard]] bool is_settled(const Expr& e) const {
    return !e->has_effects && !ir::uses_any(e, inner_values_) && !ir::contains(e, [&](const Expr& node) {
      return node->buffer && written_.contains(node->buffer.storage());
    });
  }

  [[nodiscard]] bool is_uniform(const Expr& condition) const {
    return is_settled(condition) && is_same_across(condition, lane_, lanes_, known_);
  }

  /// In a lone statement, an index `c ? x : y` that hides a run, as a tensor with a layout has at a ragged
  /// edge.
  [[nodiscard]] Expr choice_of_place(const Block& body) const {
    Expr found;
    if (body.size() != 1 || !(body[0].as<ir::Store>() || body[0].as<ir::Evaluate>())) return found;
    ir::for_each_element(body, [&](const Buffer& buffer, const Exprs& indices, Access) {
      const Expr index = indices.empty() ? Expr() : indices.back();
      if (index && buffer->scope == Scope::Global && index->op == Op::Select && ir::is_pure(index) &&
          ir::uses(index->args[1], lane_) && is_uniform(index->args[0]))
        found = index;
    });
    return found;
  }

  [[nodiscard]] Expr guard(const Buffer& buffer, const Exprs& indices, const arith::Analyzer& known) const {
    const bool guarded = buffer->scope == Scope::Global && context_.options.guard_global_accesses;
    return guarded ? arith::in_bounds(buffer, indices, known) : ir::bool_const(true);
  }

  /// The most lanes that one instruction can serve, which are all in bounds or all out; 0 if it cannot move.
  [[nodiscard]] int64_t run_length(const Buffer& buffer, const Exprs& indices) const {
    if (!is_memory(buffer) || !std::ranges::all_of(indices, [&](const Expr& e) { return is_settled(e); }))
      return 0;
    const int widest = widest_access(buffer, context_);
    for (int64_t width = widest / buffer->dtype.bytes(); width > 1; width /= 2) {
      if (lanes_ % width != 0) continue;
      const Expr run = ir::var("run"), lane = ir::var("lane");
      arith::Analyzer known = known_;
      known.bind(run, lanes_ / width);
      known.bind(lane, width);
      const Exprs split = ir::substitute(indices, {{lane_, run * width + lane}});
      if (storage_.is_aligned_run(buffer, split, lane, width, known) &&
          is_same_across(guard(buffer, split, known), lane, width, known))
        return width;
    }
    return 1;
  }

  [[nodiscard]] Stmt copy(const ir::Instruction& instruction, const Expr& to, const Expr& from,
                          const Expr& condition = {}) const {
    Exprs args{to, from};
    if (condition && !ir::is_int(condition, 1)) args.push_back(condition);
    return ir::issue(instruction, args, span_, {static_cast<int>(to->integer) * to->buffer->dtype.bytes()});
  }

  [[nodiscard]] Stmt each_lane(int64_t count, const std::function<Block(const Expr&)>& body) const {
    const Expr lane = ir::var("lane");
    return {ir::For{lane, ir::index(count), body(lane), ir::For::Kind::Unrolled}, span_};
  }

  /// A loop that only moves data from memory to memory needs no registers of its own.
  [[nodiscard]] std::optional<Block> as_copies(const ir::Store& store) const {
    const bool masked = store.value->op == Op::Select && is_all_zero_bits(store.value->args[2]);
    const Expr source = masked ? store.value->args[1] : store.value;
    const Expr mask = masked ? store.value->args[0] : ir::bool_const(true);
    if (source->op != Op::Load || !is_settled(store.value) || !is_same_across(mask, lane_, lanes_, known_))
      return std::nullopt;
    const int64_t width =
        std::min(run_length(store.buffer, store.indices), run_length(source->buffer, source->args));
    // A word that is awaited at once is better moved through a register, which needs less address arithmetic.
    const int64_t least_bytes = async_ == Async::Awaited ? 8 : 4;
    const bool async =
        async_ != Async::Never && store.buffer->scope == Scope::Shared &&
        source->buffer->scope == Scope::Global && width * source->dtype.bytes() >= least_bytes &&
        is_all_zero_bits(kernel_.safe_value(source->buffer)) && (lanes_ == 1 || ir::uses(source, lane_));
    const Expr readable = ir::both(mask, guard(source->buffer, source->args, known_));
    if (!async && (width < 2 || !ir::is_int(readable, 1))) return std::nullopt;
    Block out;
    for (int64_t first = 0; first < lanes_; first += width) {
      const Expr to = ir::address(store.buffer, at(store.indices, first), Access::Write, width);
      const Expr from = ir::address(source->buffer, at(source->args, first), Access::Read, width);
      out.push_back(async ? copy(ir::kAsyncCopy, to, from, at(readable, first))
                          : Stmt(ir::If{at(guard(store.buffer, store.indices, known_), first),
                                        {copy(ir::kVectorCopy, to, from)}},
                                 span_));
    }
    return out;
  }

  Buffer new_vector(const std::string& name, ir::DType dtype, Block& out) const {
    Buffer vector({.name = name, .dtype = dtype, .scope = Scope::Local, .shape = {ir::index(lanes_)}});
    out.emplace_back(ir::Alloc{vector}, span_);
    return vector;
  }

  Expr load_early(const Expr& load, const Expr& wanted, int64_t width, Block& before) const {
    const Buffer vector = new_vector(load->buffer->name + "_in", load->dtype, before);
    arith::Analyzer if_wanted = known_;
    if_wanted.assume(wanted);
    const Expr inside = guard(load->buffer, load->args, if_wanted);
    for (int64_t first = 0; first < lanes_; first += width) {
      const Expr to = ir::address(vector, {ir::index(first)}, Access::Write, width),
                 from = ir::address(load->buffer, at(load->args, first), Access::Read, width),
                 readable = ir::both(at(wanted, 0), at(inside, first));
      const Stmt read = copy(ir::kVectorCopy, to, from);
      // Where the two branches meet, narrow values would each get a register of their own.
      const int64_t in_word = std::max(4 / load->dtype.bytes(), 1);
      const bool pads_words =
          in_word > 1 && width % in_word == 0 && is_all_zero_bits(kernel_.safe_value(load->buffer));
      const bool may_fail =
          !std::ranges::all_of(from->args, ir::is_pure) || ir::contains(from, ir::divides_by_variable);
      if (pads_words && !may_fail && !known_.proves(readable)) {
        before.push_back(copy(kGuardedLoad, to, from, readable));
        continue;
      }
      const Stmt pad = each_lane(pads_words ? width / in_word : width, [&](const Expr& lane) {
        return Block{{pads_words ? ir::Store{ir::flat_view(vector, ir::kUInt32),
                                             {lane + first / in_word},
                                             ir::number(0, ir::kUInt32)}
                                 : ir::Store{vector, {lane + first}, kernel_.safe_value(load->buffer)},
                      span_}};
      });
      before.emplace_back(ir::If{readable, {read}, {pad}}, span_);
    }
    return ir::load(vector, {lane_});
  }

  /// Whether another lane reads the element after the first lane's, though the lanes are not in order.
  [[nodiscard]] bool is_permuted(const Expr& load) const {
    constexpr int64_t kMostLanes = 16;
    if (load->buffer->scope != Scope::Global || lanes_ > kMostLanes ||
        !std::ranges::all_of(load->args, ir::is_pure))
      return false;
    const Expr offset = arith::element_offset(load->buffer, load->args, known_);
    if (known_.stride(offset, lane_) || known_.divisor(at(offset, 0)) % 2 != 0) return false;
    for (int64_t lane = 1; lane < lanes_; ++lane) {
      if (known_.proves_equal(at(offset, lane), at(offset, 0) + 1)) return true;
    }
    return false;
  }

  /// In straight code, `merge_neighbouring_accesses` can join the loads.
  Expr load_singly(const Expr& load, Block& before) const {
    const Buffer vector = new_vector(load->buffer->name + "_in", load->dtype, before);
    for (int64_t lane = 0; lane < lanes_; ++lane)
      before.emplace_back(ir::Store{vector, {ir::index(lane)}, at(load, lane)}, span_);
    return ir::load(vector, {lane_});
  }

  /// `how` is `kVectorCopy` to store, or `kVectorAtomicAdd`.
  Stmt store_late(const ir::Store& store, const ir::Instruction& how, int64_t width, Block& before,
                  Block& after) const {
    const Buffer vector = new_vector(store.buffer->name + "_out", store.buffer->dtype, before);
    for (int64_t first = 0; first < lanes_; first += width) {
      const Stmt write =
          copy(how,
               ir::address(store.buffer, at(store.indices, first),
                           &how == &kVectorAtomicAdd ? Access::ReadWrite : Access::Write, width),
               ir::address(vector, {ir::index(first)}, Access::Read, width));
      after.emplace_back(ir::If{at(guard(store.buffer, store.indices, known_), first), {write}}, span_);
    }
    return {ir::Store{vector, {lane_}, store.value}, span_};
  }

  /// Whether a store to `buffer` may be put off past the statement: that leaves it alone, or is put off too.
  [[nodiscard]] bool stays_after(const Stmt& later, const Buffer& buffer) const {
    const ir::Effects effects = ir::effects_of({later});
    const auto* store = later.as<ir::Store>();
    return !effects.touches(buffer) || (store && !effects.read.contains(buffer.storage()) &&
                                        std::ranges::all_of(store->indices, ir::is_pure) &&
                                        run_length(store->buffer, store->indices) > 1);
  }

  Block through_registers(const Block& body) {
    if (lanes_ == 1) return ir::substitute(body, {{lane_, ir::index(0)}});
    inner_values_.merge(ir::bound_in(body));
    const bool jumps = ir::contains<ir::Jump>(body);
    Block before, inside, after;
    std::map<std::pair<Expr, Expr>, Expr> loaded;
    const Expr always = ir::bool_const(true);
    std::set<Buffer> stored;
    // `e` is evaluated only if `wanted`, and then for `certain` or not. A load that might not have happened
    // is made early only from what no thread ever writes.
    const std::function<Expr(const Expr&, const Expr&, bool)> hoist = [&](const Expr& e, const Expr& wanted,
                                                                          bool certain) -> Expr {
      if (e->op == Op::Load && !stored.contains(e->buffer.storage())) {
        for (const Expr& condition : {always, wanted}) {
          if (const auto found = loaded.find({e, condition}); found != loaded.end()) return found->second;
        }
        const bool harmless = e->buffer->scope == Scope::Global && context_.options.guard_global_accesses &&
                              !e->buffer.storage()->address &&
                              !written_in_kernel_.contains(e->buffer.storage());
        const int64_t width = certain || harmless ? run_length(e->buffer, e->args) : 0;
        if (width > 1) return loaded[{e, wanted}] = load_early(e, wanted, width, before);
        if (width == 1 && ir::is_int(wanted, 1) && is_permuted(e))
          return loaded[{e, wanted}] = load_singly(e, before);
      }
      if (e->op == Op::Select && (e->dtype.is_float() || e->reads_memory) && certain &&
          is_uniform(e->args[0])) {
        const Expr& test = e->args[0];
        return ir::select(at(test, 0), hoist(e->args[1], ir::both(wanted, test), true),
                          hoist(e->args[2], ir::both(wanted, ir::negation(test)), true));
      }
      return ir::map_args(e, [&](const Expr& arg) {
        return hoist(arg, wanted, certain && (!ir::is_lazy(e) || arg.is(e->args[0])));
      });
    };
    for (auto next = body.begin(); next != body.end();) {
      Stmt stmt = ir::map_exprs(*next++, [&](const Expr& e) { return hoist(e, always, !jumps); });
      stored.merge(ir::effects_of({stmt}).written);
      stmt = ir::map_blocks(stmt, [&](const Block& block) {
        return ir::rewrite(block, [&](const Stmt& inner) -> Block {
          return {ir::map_exprs(inner, [&](const Expr& e) { return hoist(e, always, false); })};
        });
      });
      const bool adds = context_.chip.can_widen_atomic(stmt);
      // A store under a condition that all lanes share is made by all of them or by none.
      const auto* branch = stmt.as<ir::If>();
      const bool is_masked = branch && branch->otherwise.empty() && branch->then.size() == 1 &&
                             branch->then[0].as<ir::Store>() && ir::is_pure(branch->condition) &&
                             is_uniform(branch->condition);
      std::optional<ir::Store> store;
      if (const auto* plain = (is_masked ? branch->then[0] : stmt).as<ir::Store>()) store = *plain;
      if (const Expr atomic = adds ? stmt.as<ir::Evaluate>()->value : Expr())
        store = {atomic->buffer, atomic->indices(), atomic->args.back()};
      int64_t width =
          store && !jumps &&
                  std::all_of(next, body.end(),
                              [&](const Stmt& later) { return stays_after(later, store->buffer); })
              ? run_length(store->buffer, store->indices)
              : 0;
      if (adds)
        width = std::min<int64_t>(
            width, context_.chip.widest_atomic_add(store->buffer->dtype) / store->buffer->dtype.bytes());
      if (width < 2) {
        inside.push_back(stmt);
        continue;
      }
      Block stores;
      const Stmt kept = store_late(*store, adds ? kVectorAtomicAdd : ir::kVectorCopy, width, before, stores);
      const auto masked = [&](const Block& block) {
        return is_masked ? Block{{ir::If{at(branch->condition, 0), block}, span_}} : block;
      };
      const bool is_variable =
          store->value->op == Op::Load && !is_memory(store->value->buffer) && ir::as_ints(store->value->args);
      ir::append(inside, is_variable ? Block{kept} : masked({kept}));
      ir::append(after, masked(stores));
    }
    before.emplace_back(ir::For{lane_, ir::index(lanes_), inside, ir::For::Kind::Unrolled}, span_);
    ir::append(before, after);
    return before;
  }

  Expr lane_;
  int64_t lanes_;
  Span span_;
  const ir::Kernel& kernel_;
  const Storage& storage_;
  const Context& context_;
  const std::set<Buffer>& written_in_kernel_;
  arith::Analyzer known_;
  Async async_;
  std::set<Buffer> written_;
  std::set<Expr> inner_values_;
};

}  // namespace

int widest_access(const Buffer& buffer, const Context& context) {
  const bool is_wide = buffer->scope == Scope::Global && context.options.accesses_of_256_bits;
  return std::min(is_wide ? context.chip.widest_global_access : 16, context.options.alignment_of(buffer));
}

Block widen_accesses(const ir::For& loop, Span span, const ir::Kernel& kernel, const Storage& storage,
                     const Context& context, const std::set<Buffer>& written_in_kernel,
                     const arith::Analyzer& known, Async async) {
  return Widener(loop, span, kernel, storage, context, written_in_kernel, known, async).run(loop.body);
}

}  // namespace tl::gpu
