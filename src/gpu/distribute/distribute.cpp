#include <algorithm>
#include <utility>

#include "gpu/distribute/cost.h"
#include "gpu/distribute/distributor.h"
#include "gpu/layout/inference.h"
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;

/// Longer loops would cost more compile time than registers could repay; their arrays live in local memory.
constexpr int64_t kLongestUnrolled = 512;

/// An array stays in registers only if its indices are constants once loops are unrolled.
Block unroll_register_loops(const Block& body) {
  std::set<Expr> indexing;
  ir::for_each_element(body, [&](const Buffer& buffer, const ir::Exprs& indices, ir::Access) {
    if (buffer->scope != ir::Scope::Fragment) return;
    ir::walk(indices[0], [&](const Expr& e) {
      if (e->op == ir::Op::Var) indexing.insert(e);
    });
  });
  return ir::rewrite(body, [&](const Stmt& stmt) -> Block {
    const auto* loop = stmt.as<ir::For>();
    if (!loop || loop->kind != ir::For::Kind::Serial || !indexing.contains(loop->var)) return {stmt};
    if (ir::as_int(loop->extent).value_or(INT64_MAX) > kLongestUnrolled) return {stmt};
    return {{ir::For{loop->var, loop->extent, loop->body, ir::For::Kind::Unrolled}, stmt->span}};
  });
}

/// Moves fragments to shared memory. Threads that all stored one value to their own copies now share
/// one, so the first of them stores it, after all have computed it.
Block move_to_shared(const ir::Kernel& kernel, const std::map<Buffer, Span>& demoted) {
  const analysis::Divergence divergence(kernel);
  const std::function<Block(const Block&)> store_once = [&](const Block& block) {
    Block result;
    for (const Stmt& stmt : block) {
      const auto* store = stmt.as<ir::Store>();
      const analysis::Reach& reach = divergence.reach(stmt);
      const auto team = reach.together ? analysis::as_range(reach.threads) : std::nullopt;
      const auto uniform = [&](const Expr& e) { return divergence.is_uniform(e); };
      if (store && team && demoted.contains(store->buffer.storage()) &&
          std::ranges::all_of(store->indices, uniform)) {
        const Expr value = ir::var("value", store->value->dtype);
        result.emplace_back(ir::Let{value, store->value}, stmt->span);
        result.emplace_back(ir::If{ir::eq(kernel.thread_index[0], team->first),
                                   {{ir::Store{store->buffer, store->indices, value}, stmt->span}}},
                            stmt->span);
      } else {
        result.push_back(stmt.as<ir::Parallel>() ? stmt : ir::map_blocks(stmt, store_once));
      }
    }
    return result;
  };
  std::map<Buffer, Buffer> moves;
  for (const auto& [fragment, span] : demoted)
    moves.emplace(fragment, ir::with_scope(fragment, ir::Scope::Shared));
  return ir::replace_storage(store_once(kernel.body), moves);
}

bool must_be_defined(const Buffer& fragment, const Block& block, const Chip& chip) {
  return ir::contains(block, [&](const Stmt& stmt) {
    const auto* gemm = stmt.as<ir::Gemm>();
    return gemm && (gemm->c.buffer.storage() == fragment
                        ? chip.needs_defined_accumulator(*gemm)
                        : gemm->a.buffer.storage() == fragment && chip.needs_defined_left_operand(*gemm));
  });
}

/// Clears the registers before their first use. If one branch has all their uses, only its threads do.
Block with_zeros(Block block, const Buffer& array) {
  const auto uses = [&](const Stmt& stmt) { return ir::effects_of({stmt}).touches(array); };
  const auto first = std::ranges::find_if(block, uses);
  if (first == block.end()) return block;
  const auto* branch = first->as<ir::If>();
  if (branch && !uses({ir::Evaluate{branch->condition}, {}}) && std::none_of(first + 1, block.end(), uses)) {
    *first = ir::map_blocks(*first, [&](const Block& side) { return with_zeros(side, array); });
    return block;
  }
  const Span span = (*first)->span;
  block.insert(first, each_register(array->shape[0]->integer, span, [&](const Expr& reg) {
                 return Block{{ir::Store{array, {reg}, ir::number(0, array->dtype)}, span}};
               }));
  return block;
}

/// The kernel distributed with one choice of seeds.
struct Attempt {
  Attempt(const ir::Kernel& kernel, Storage& storage, const Context& context, Seeds chosen,
          FragmentLayouts partials = {})
      : seeds(std::move(chosen)),
        distributor(std::make_unique<Distributor>(kernel, storage, context, seeds, std::move(partials))),
        inferred(distributor->layouts()),
        body(distributor->name_awaited_operands(distributor->distribute(kernel.body, {}))) {}

  Seeds seeds;
  std::unique_ptr<Distributor> distributor;
  FragmentLayouts inferred;
  Block body;
};

/// Lets each loop that needs a detour choose its layout first, and keeps that choice if the whole kernel
/// gains.
Attempt cheapest_attempt(const ir::Kernel& kernel, Storage& storage, const Context& context) {
  // A kernel with very many detours is slow to distribute, and a few seeds would not cure it.
  constexpr size_t kMostTrials = 3, kMostDetours = 32;
  const auto earlier_facts = std::ssize(context.facts);
  Attempt best(kernel, storage, context, {});
  for (Seeds tried; tried.size() < kMostTrials && best.distributor->demoted().empty();) {
    const auto& detours = best.distributor->detours();
    const auto loop =
        std::ranges::find_if(detours, [&](const ir::StmtNode* each) { return tried.insert(each).second; });
    if (loop == detours.end() || detours.size() > kMostDetours) break;
    Seeds seeds = best.seeds;
    seeds.insert(*loop);
    const auto facts = std::ssize(context.facts);
    Attempt other(kernel, storage, context, std::move(seeds));
    const bool gains = other.distributor->demoted().empty() && rough_cost(other.body) < rough_cost(best.body);
    const auto first = context.facts.begin();
    context.facts.erase(first + (gains ? earlier_facts : facts), gains ? first + facts : context.facts.end());
    if (gains) best = std::move(other);
  }
  return best;
}

}  // namespace

ir::Stmt pin(const Buffer& registers, Span span) {
  const int64_t count = registers->shape[0]->integer;
  return ir::issue(ir::kFenceRegisters,
                   {ir::address(registers, {ir::index(0)}, ir::Access::ReadWrite, count)}, span,
                   {static_cast<int>(count * registers->dtype.bytes() / 4)});
}

Distributor::Distributor(const ir::Kernel& kernel, Storage& storage, const Context& context,
                         const Seeds& seeds, FragmentLayouts partials)
    : kernel_(kernel),
      storage_(storage),
      context_(context),
      divergence_(kernel),
      layouts_(infer_layouts(kernel, storage, divergence_, seeds, context)),
      placed_partials_(partials),
      partials_(std::move(partials)) {}

const Buffer& Distributor::registers(const Buffer& fragment) {
  const Buffer& owner = fragment.storage();
  if (!registers_.contains(owner)) {
    ir::BufferNode array = *owner;
    array.scope = ir::Scope::Fragment;
    array.shape = {
        ir::index((owner->scope == ir::Scope::Reducer ? partials_ : layouts_).of(owner).registers())};
    registers_.emplace(owner, std::move(array));
  }
  return registers_.at(owner);
}

Block Distributor::in_registers(const Block& block, const Served& served, const Expr& reg) {
  return ir::map_places(block, [&](ir::Place place) -> ir::Place {
    const auto found = served.find({place.buffer, place.indices});
    if (found == served.end()) return place;
    return {registers(place.buffer), {ir::substitute(found->second, {{Fragment::reg(), reg}})}};
  });
}

Buffer Distributor::new_fragment(std::string name, ir::DType dtype, const Fragment& layout, const Site& site,
                                 Block& out) {
  Buffer fragment({.name = std::move(name),
                   .dtype = dtype,
                   .scope = ir::Scope::Fragment,
                   .shape = ir::indices(layout.shape()),
                   .span = site.span});
  layouts_.settle(fragment, layout);
  out.emplace_back(ir::Alloc{registers(fragment)}, site.span);
  return fragment;
}

Buffer Distributor::new_shared(std::string name, ir::DType dtype, const ir::Exprs& shape, const Site& site,
                               Block& out) {
  Buffer tile({.name = std::move(name),
               .dtype = dtype,
               .scope = ir::Scope::Shared,
               .shape = shape,
               .span = site.span});
  out.emplace_back(ir::Alloc{tile}, site.span);
  return tile;
}

void Distributor::copy(const ir::Region& from, const ir::Region& to, const Site& site, Block& out) {
  ir::append(out, distribute_loop(passes::plain_copy(from, to, site.span), site));
}

ir::Region Distributor::spill(const ir::Region& region, std::string_view reason, const Site& site,
                              Block& out) {
  const Buffer& fragment = region.buffer;
  const Buffer tile = new_shared(fragment->name + "_shared", fragment->dtype, fragment->shape, site, out);
  storage_.swizzle(tile);
  ++spills_;
  if (!reason.empty()) {
    context_.facts.push_back(
        {Fact::Kind::Conversion, site.span, fragment->name, concat("goes through shared memory: ", reason)});
  }
  const Fragment held = layouts_.of(fragment);
  if (site.team.contains(held.threads())) {
    copy(ir::Region::whole(fragment), ir::Region::whole(tile), site, out);
  } else {
    demoted_.emplace(fragment.storage(), site.span);
  }
  return {tile, region.origin, region.extents};
}

Buffer Distributor::spill_early(const Buffer& fragment, std::string_view reason, const Site& site,
                                Block& out) {
  const auto keeps_it = [&](OpenLoop& loop) {
    const analysis::Reach& reach = divergence_.reach(loop.stmt);
    if (!loop.effects) loop.effects = ir::effects_of({loop.stmt});
    const ir::Effects& effects = *loop.effects;
    // A GEMM that is awaited in the loop may still be writing it.
    return reach.together && analysis::as_range(reach.threads) == site.team &&
           effects.read.contains(fragment) && !effects.written.contains(fragment) &&
           !ir::contains({loop.stmt}, [&](const Stmt& stmt) {
             return ir::issued(stmt, ir::kMmaWait) ||
                    (stmt.as<ir::Alloc>() && stmt.as<ir::Alloc>()->buffer == fragment);
           });
  };
  const auto loop = std::ranges::find_if(open_loops_, keeps_it);
  if (loop == open_loops_.end()) return spill(ir::Region::whole(fragment), reason, site, out).buffer;
  if (!loop->copies.contains(fragment))
    loop->copies.emplace(fragment, spill(ir::Region::whole(fragment), reason, site, loop->before).buffer);
  return loop->copies.at(fragment);
}

Stmt each_register(int64_t count, Span span, const std::function<Block(const Expr&)>& body) {
  const Expr reg = ir::var("r");
  return {ir::For{reg, ir::index(count), body(reg),
                  count <= kLongestUnrolled ? ir::For::Kind::Unrolled : ir::For::Kind::Serial},
          span};
}

Stmt Distributor::lowered(Block body, ThreadRange threads, const Site& site) const {
  const Expr& thread = context_.thread;
  if (threads != site.team) {
    body = {{ir::If{ir::both(ir::ge(thread, threads.first), ir::lt(thread, threads.end())), std::move(body)},
             site.span}};
  }
  return {ir::Lowered{std::move(body)}, site.span};
}

Stmt Distributor::point_to_registers(const Stmt& stmt) {
  const auto point = [&](const Expr& e) {
    if (e->op != ir::Op::Address || e->buffer->scope != ir::Scope::Fragment) return e;
    const Buffer& array = registers(e->buffer);
    return ir::address(e->buffer->viewed ? ir::flat_view(array, e->buffer->dtype) : array,
                       {ir::flatten(e->args, e->buffer->shape)}, e->access());
  };
  const auto in_call = [&](const Expr& e) { return e->op == ir::Op::Call ? ir::map_args(e, point) : e; };
  Stmt pointing =
      ir::map_exprs(stmt, [&](const Expr& e) { return e->has_effects ? ir::rewrite(e, in_call) : e; });
  const auto* call = pointing.as<ir::Evaluate>();
  if (!call || !ir::calls(call->value, ir::kFenceRegisters)) return pointing;
  const Buffer& array = call->value->args[0]->buffer;
  return pin(array->shape.size() == 1 ? array : ir::flat_view(array, array->dtype), stmt->span);
}

/// A statement that each thread runs for itself, which is a loop of one iteration, replicated.
Block Distributor::distribute_scalar(const Stmt& stmt, const SerialLoops& around) {
  const analysis::Reach& reach = divergence_.reach(stmt);
  const auto team = analysis::as_range(reach.threads);
  const Fragment once = Fragment::replicated({}, team.value_or(ThreadRange{0, kernel_.thread_count()}));
  const auto* store = stmt.as<ir::Store>();
  const bool replicas_agree = !store || (team && reach.together && divergence_.is_uniform(store->value));
  Served served;
  for (const FragmentAccess& access : fragment_accesses(stmt, around, false)) {
    const auto reg =
        access.writes && !(store && replicas_agree) ? std::nullopt : layouts_.find_register(access, {}, once);
    if (!reg) demoted_.emplace(access.buffer.storage(), stmt->span);
    if (reg) served.emplace(std::pair(access.buffer, access.indices), *reg);
  }
  const bool is_loop = stmt.as<ir::For>() || stmt.as<ir::While>();
  if (is_loop) open_loops_.push_back({stmt});
  const bool was_prefetching = is_prefetching_;
  is_prefetching_ |= stmt.as<ir::Lowered>() && stmt.as<ir::Lowered>()->prefetch;
  const Stmt inner =
      ir::map_blocks(stmt, [&](const Block& block) { return distribute(block, entered(around, stmt)); });
  is_prefetching_ = was_prefetching;
  Block out = is_loop ? std::move(open_loops_.back().before) : Block();
  if (is_loop) open_loops_.pop_back();
  const Stmt pointing = point_to_registers(inner);
  ir::append(out, served.empty() ? Block{pointing} : in_registers({pointing}, served, ir::index(0)));
  return out;
}

Block Distributor::distribute(const Block& block, const SerialLoops& around) {
  Block out;
  std::vector<Buffer> undefined;
  for (const Stmt& stmt : block) {
    const analysis::Reach& reach = divergence_.reach(stmt);
    if (reach.threads.none()) continue;
    if (const auto* alloc = stmt.as<ir::Alloc>()) {
      const ir::Scope scope = alloc->buffer->scope;
      if (scope == ir::Scope::Reducer) {
        // It belongs to the threads that start it, which may be fewer than those that declare it.
        analysis::ThreadSet users;
        ir::walk(block, [&](const Stmt& each) {
          const auto* start = each.as<ir::Fill>();
          if (start && start->destination.buffer == alloc->buffer) users |= divergence_.reach(each).threads;
        });
        const ThreadRange team = analysis::as_range(users.any() ? users : reach.threads)
                                     .value_or(ThreadRange{0, kernel_.thread_count()});
        partials_.settle(alloc->buffer, Fragment::replicated(ir::static_shape(alloc->buffer), team));
      }
      const bool spread = scope == ir::Scope::Fragment || scope == ir::Scope::Reducer;
      out.push_back(spread ? Stmt(ir::Alloc{registers(alloc->buffer)}, stmt->span) : stmt);
      if (scope == ir::Scope::Fragment && must_be_defined(alloc->buffer, block, context_.chip))
        undefined.push_back(registers(alloc->buffer));
    } else if (stmt.as<ir::Producer>()) {
      out.push_back(stmt);
    } else if (!ir::is_tile_operation(stmt)) {
      ir::append(out, distribute_scalar(stmt, around));
    } else {
      const Site site{kernel_,
                      context_,
                      storage_,
                      analysis::as_range(reach.threads).value(),
                      around,
                      stmt->span,
                      !open_loops_.empty()};
      if (const auto* loop = stmt.as<ir::Parallel>()) {
        const int before = spills_;
        ir::Parallel own = *loop;
        if (is_prefetching_) own.async_copies = ir::AsyncCopies::Preferred;
        for (const Stmt& part : distribute_loop(own, site)) {
          const auto* code = part.as<ir::Lowered>();
          out.push_back(code ? Stmt(ir::Lowered{code->body, false, loop->async_copies}, part->span) : part);
        }
        if (spills_ > before) detours_.push_back(stmt.get());
      }
      if (const auto* gemm = stmt.as<ir::Gemm>()) ir::append(out, distribute_gemm(*gemm, site));
      if (const auto* copy = stmt.as<ir::Copy>()) ir::append(out, distribute_tensor_copy(*copy, site));
      if (const auto* reduce = stmt.as<ir::Reduce>()) ir::append(out, distribute_reduce(*reduce, site));
      if (const auto* start = stmt.as<ir::Fill>()) {
        const Buffer& partials = registers(start->destination.buffer);
        out.push_back(each_register(partials->shape[0]->integer, site.span, [&](const Expr& reg) {
          return Block{{ir::Store{partials, {reg}, start->value}, site.span}};
        }));
      }
      if (const auto* finish = stmt.as<ir::FinishReducer>()) ir::append(out, finish_reducer(*finish, site));
    }
  }
  for (const Buffer& array : undefined) out = with_zeros(out, array);
  return out;
}

Block distribute_over_threads(ir::Kernel kernel, Storage& storage, const Context& context) {
  // Each round that fails moves at least one fragment to shared memory, where everything works.
  while (true) {
    const size_t facts = context.facts.size();
    const Attempt best = cheapest_attempt(kernel, storage, context);
    const Distributor& distributor = *best.distributor;
    const FragmentLayouts& inferred = best.inferred;
    Block body = best.body;
    if (distributor.demoted().empty()) {
      // Which elements of a reducer a thread adds to is known only once its loops have their layouts.
      if (FragmentLayouts partials = distributor.smallest_partials(); !partials.all().empty()) {
        context.facts.resize(facts, {});
        body = Attempt(kernel, storage, context, best.seeds, std::move(partials)).body;
      }
      for (const auto& [fragment, held] : inferred.all()) {
        context.facts.push_back({Fact::Kind::Layout, fragment->span, fragment->name, to_string(held),
                                 std::nullopt, held, inferred.cause_of(fragment)});
      }
      return unroll_register_loops(body);
    }
    context.facts.resize(facts, {});
    const std::map<Buffer, Span> exposed = exposed_fragments(kernel);
    for (const auto& [fragment, span] : distributor.demoted()) {
      if (exposed.contains(fragment)) {
        error("layout", span, "threads use elements of `", fragment->name, "` that they do not hold")
            .note(exposed.at(fragment), "it must stay in registers for this call")
            .raise();
      }
      context.facts.push_back(
          {Fact::Kind::Conversion, span, fragment->name,
           "is kept in shared memory: threads that do not hold its elements use them here"});
    }
    Block moved = move_to_shared(kernel, distributor.demoted());
    ensure(!std::ranges::any_of(distributor.demoted(),
                                [&](const auto& each) { return !inferred.has(each.first); }),
           "a temporary does not fit its own layout");
    kernel.body = std::move(moved);
  }
}

}  // namespace tl::gpu
