#include <algorithm>

#include "gpu/layout/default_layout.h"
#include "gpu/layout/fragment_layouts.h"
#include "gpu/layout/inference.h"
#include "ir/build.h"
#include "ir/inspect/print.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "layout/reduction.h"
#include "passes/expand.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tl::gpu {
namespace {

using ir::Buffer;
using ir::Stmt;

/// Up to this size, a fragment that threads index for themselves is kept whole in each of them.
constexpr int64_t kLargestReplicated = 64;
constexpr int64_t kManyRepeats = 1024;

/// A statement that has a say in layouts.
struct Use {
  Stmt stmt;
  ThreadRange team;
  SerialLoops around;
  std::vector<FragmentAccess> accesses;
  int64_t size = 0;
  std::set<Buffer> fragments;
};

bool covers(const ir::Region& region) {
  return region.buffer->scope == ir::Scope::Fragment && region.is_whole();
}

void refuse_if_huge(const Buffer& fragment, Span span) {
  const int64_t elements = product(ir::static_shape(fragment));
  if (elements <= kLargestFragment) return;
  error("fragment-limit", span, "`", fragment->name, "` has ", elements,
        " elements, but on a GPU a fragment may have at most ", kLargestFragment)
      .help("a block has 65,536 registers; work on a smaller tile in a loop")
      .raise();
}

/// A layout that keeps far more than its share in each thread costs more than a detour through shared memory.
bool would_spill(const Buffer& fragment, const Fragment& layout, ThreadRange team) {
  constexpr int64_t kHalfOfAllRegisters = 128;
  return layout.registers() * fragment->dtype.bytes() >= 4 * kHalfOfAllRegisters &&
         layout.registers() >= 4 * ceil_div(product(layout.shape()), team.count);
}

class Inference {
 public:
  Inference(const ir::Kernel& kernel, const Storage& storage, const analysis::Divergence& divergence,
            const Seeds& seeds, const Context& context)
      : kernel_(kernel), storage_(storage), divergence_(divergence), seeds_(seeds), context_(context) {}

  FragmentLayouts run() {
    collect(kernel_.body, {});
    for (const auto& [buffer, annotation] : kernel_.layouts) {
      if (buffer->scope == ir::Scope::Fragment) settle_annotated(buffer, annotation);
    }
    for (const Use& gemm : gemms_) settle_gemm(gemm);
    for (const Use& copy : tensor_copies_) settle_tensor_copy(copy);
    std::map<Buffer, Span> exposed = exposed_fragments(kernel_);
    const auto drop_settled = [&] {
      std::erase_if(exposed, [&](const auto& each) { return layouts_.has(each.first); });
    };
    drop_settled();
    for (const auto& [buffer, span] : scalars_) {
      layouts_.set_cause(span);
      layouts_.settle(buffer, Fragment::replicated(ir::static_shape(buffer), teams_.at(buffer)));
    }

    std::ranges::stable_sort(open_, std::greater<>(), &Use::size);
    while (!open_.empty()) {
      if (std::erase_if(open_, [&](const Use& use) { return pass_on(use, false); }) > 0) continue;
      drop_settled();
      for (const auto& [buffer, span] : exposed) refuse_if_layout_matters(buffer, span);
      auto seed =
          std::ranges::find_if(open_, [](const Use& use) { return use.stmt.as<ir::Parallel>() != nullptr; });
      if (seed == open_.end()) seed = open_.begin();
      // A reduction that is larger than any loop should decide the layout of its result itself.
      if (open_.front().size > seed->size) seed = open_.begin();
      const auto asks = [&](const Use& use) {
        const auto* loop = use.stmt.as<ir::Parallel>();
        return loop && !kernel_.layouts.empty() && partials_of(*loop, kernel_) != nullptr;
      };
      if (const auto chosen = std::ranges::find_if(
              open_, [&](const Use& use) { return seeds_.contains(use.stmt.get()) || asks(use); });
          chosen != open_.end())
        seed = chosen;
      pass_on(*seed, true);
      open_.erase(seed);
    }
    layouts_.set_cause({});
    for (const auto& [buffer, team] : teams_)
      layouts_.settle(buffer, Fragment::spread(ir::static_shape(buffer), team, 1));
    return layouts_;
  }

 private:
  [[nodiscard]] Site site_of(const Use& use) const {
    return {kernel_, context_, storage_, use.team, use.around, use.stmt->span};
  }

  void collect(const ir::Block& block, const SerialLoops& around) {
    for (const Stmt& stmt : block) {
      const ThreadRange team = analysis::as_range(divergence_.reach(stmt).threads)
                                   .value_or(ThreadRange{0, kernel_.thread_count()});
      if (const auto* alloc = stmt.as<ir::Alloc>(); alloc && alloc->buffer->scope == ir::Scope::Fragment) {
        refuse_if_huge(alloc->buffer, stmt->span);
        teams_.emplace(alloc->buffer, team);
      } else if (const auto* loop = stmt.as<ir::Parallel>()) {
        const auto extents = ir::as_ints(loop->extents);
        auto accesses = fragment_accesses(stmt, around, true);
        if (!extents || accesses.empty() || product(*extents) <= 0 || product(*extents) > kLargestFragment)
          continue;
        std::set<Buffer> fragments;
        for (const FragmentAccess& access : accesses) fragments.insert(access.buffer.storage());
        open_.push_back({stmt, team, around, std::move(accesses), product(*extents), std::move(fragments)});
      } else if (const auto* reduce = stmt.as<ir::Reduce>()) {
        open_.push_back({stmt,
                         team,
                         around,
                         {},
                         product(*ir::as_ints(reduce->source.extents)),
                         {reduce->source.buffer.storage(), reduce->destination.buffer.storage()}});
      } else if (stmt.as<ir::Copy>()) {
        tensor_copies_.push_back({stmt, team, around});
      } else if (stmt.as<ir::Gemm>()) {
        gemms_.push_back({stmt, team, around});
      } else if (!stmt.as<ir::Lowered>() || stmt.as<ir::Lowered>()->prefetch) {
        for (const FragmentAccess& access : fragment_accesses(stmt, around, false)) {
          const Buffer& owner = access.buffer.storage();
          if (product(ir::static_shape(owner)) <= kLargestReplicated) scalars_.emplace(owner, stmt->span);
        }
        ir::for_each_block(stmt, [&](const ir::Block& inner) { collect(inner, entered(around, stmt)); });
      }
    }
  }

  /// C code counts on a layout, which a default could miss. That is harmless only if no element gets in or
  /// out: other statements fill the fragment with one value, or copy it to tiles that nothing reads.
  void refuse_if_layout_matters(const Buffer& fragment, Span call) const {
    const std::set<Buffer> read = ir::effects_of(kernel_.body).read;
    const auto is_dead = [&](const Buffer& tile) {
      return tile->scope != ir::Scope::Global && !read.contains(tile);
    };
    for (const Use& use : open_) {
      const ir::Effects effects = ir::effects_of({use.stmt});
      if (!effects.touches(fragment) || std::ranges::all_of(effects.written, is_dead)) continue;
      const auto* loop = use.stmt.as<ir::Parallel>();
      const auto* store = loop && loop->body.size() == 1 ? loop->body[0].as<ir::Store>() : nullptr;
      if (store && ir::is_constant(store->value) && use.size == product(ir::static_shape(fragment))) continue;
      error("layout", call, "C code is given the registers of `", fragment->name,
            "`, but nothing says which elements they hold")
          .note(use.stmt->span, "its elements are used here")
          .help("give it a `T.Fragment` with `T.annotate_layout`, or use `T.alloc_local`")
          .raise();
    }
  }

  void settle_annotated(const Buffer& buffer, const ir::Kernel::AnnotatedLayout& annotation) {
    layouts_.set_cause(annotation.span);
    try {
      if (!annotation.map.thread)
        error("layout", {}, "a fragment needs a `T.Fragment`, not a `T.Layout`").raise();
      const Fragment given = layout::as_fragment(annotation.map);
      if (product(given.shape()) != product(ir::static_shape(buffer))) {
        error("layout", {}, "it is for the shape ", ir::shape_text(annotation.map.shape), ", not ",
              ir::shape_text(buffer->shape))
            .raise();
      }
      if (given.threads().end() > kernel_.thread_count()) {
        error("layout", {}, "it needs ", given.threads().end(), " threads, but the kernel has ",
              kernel_.thread_count())
            .raise();
      }
      layouts_.settle(buffer, given);
      if (layouts_.of(buffer) != given.reshaped(ir::static_shape(buffer))) {
        error("layout", {}, "it contradicts the one given to another view of `", buffer.storage()->name, "`")
            .raise();
      }
    } catch (const CompileError& failure) {
      error("layout", annotation.span, "`", buffer->name,
            "` cannot have this layout: ", failure.diagnostic().message)
          .raise();
    }
  }

  /// The left operand of a GEMM is usually the result of an earlier one, and stays in its registers
  /// only if both give each warp whole rows.
  [[nodiscard]] bool wants_whole_rows(const ir::Gemm& gemm) const {
    return gemm.policy == ir::Gemm::Policy::Square && std::ranges::any_of(gemms_, [&](const Use& use) {
             const ir::Gemm& other = *use.stmt.as<ir::Gemm>();
             return other.a.buffer->scope == ir::Scope::Fragment && other.m() == gemm.m() &&
                    !other.transpose_a;
           });
  }

  void settle_gemm(const Use& use) {
    layouts_.set_cause(use.stmt->span);
    ir::Gemm gemm = *use.stmt.as<ir::Gemm>();
    if (wants_whole_rows(gemm)) gemm.policy = ir::Gemm::Policy::FullRow;
    const GemmPlans ways = context_.chip.plan_gemm(gemm, site_of(use));
    const auto fitting = std::ranges::find_if(ways, [&](const auto& way) {
      return covers(gemm.c) && layouts_.has(gemm.c.buffer) &&
             layouts_.of(gemm.c.buffer).reshaped({gemm.m(), gemm.n()}) == way->accumulator();
    });
    const GemmPlan& tiling = fitting != ways.end() ? **fitting : *ways.front();
    if (covers(gemm.c)) layouts_.settle(gemm.c.buffer, tiling.accumulator());
    if (covers(gemm.a)) layouts_.settle(gemm.a.buffer, tiling.operand(Factor::A));
    if (covers(gemm.b)) layouts_.settle(gemm.b.buffer, tiling.operand(Factor::B));
  }

  /// A fragment that is copied in slices gets the layout of one slice, repeated in further registers.
  void settle_tensor_copy(const Use& use) {
    const ir::Copy& copy = *use.stmt.as<ir::Copy>();
    const bool loads = copy.source.buffer->scope == ir::Scope::TensorMemory;
    const ir::Region &tile = loads ? copy.source : copy.destination,
                     &held = loads ? copy.destination : copy.source;
    if (held.buffer->scope != ir::Scope::Fragment || layouts_.has(held.buffer)) return;
    const layout::Shape whole = ir::static_shape(held.buffer), part = *ir::as_ints(held.extents);
    const Fragment slice = context_.chip.plan_copy(tile, site_of(use), nullptr).holders.reshaped(part);
    layout::Shape repeats;
    for (size_t axis = 0; axis < whole.size(); ++axis) repeats.push_back(ceil_div(whole[axis], part[axis]));
    const ir::Exprs which = ir::unflatten(Fragment::reg() / slice.registers(), ir::indices(repeats));
    ir::Exprs coordinates =
        ir::substitute(slice.coordinates(), {{Fragment::reg(), Fragment::reg() % slice.registers()}});
    for (size_t axis = 0; axis < whole.size(); ++axis)
      coordinates[axis] = which[axis] * part[axis] + coordinates[axis];
    layouts_.set_cause(use.stmt->span);
    layouts_.settle(
        held.buffer,
        Fragment(whole, slice.threads(), slice.registers() * product(repeats), coordinates).compacted());
  }

  /// The open statements that fragments connect with `seed`, and that one itself.
  [[nodiscard]] std::vector<Follower> followers_of(const Use& seed) const {
    std::set<Buffer> connected = seed.fragments;
    const auto is_connected = [&](const Use& use) {
      return std::ranges::any_of(use.fragments,
                                 [&](const Buffer& fragment) { return connected.contains(fragment); });
    };
    for (size_t before = 0; before != connected.size();) {
      before = connected.size();
      for (const Use& use : open_) {
        if (is_connected(use)) connected.insert(use.fragments.begin(), use.fragments.end());
      }
    }
    std::vector<Follower> followers;
    for (const Use& use : open_) {
      if (!is_connected(use)) continue;
      int64_t repeats = 1;
      for (const SerialLoop& loop : use.around)
        repeats = std::clamp<int64_t>(repeats * std::min(loop.extent, kManyRepeats), 1, kManyRepeats);
      followers.push_back({use.stmt, use.size, repeats});
    }
    std::ranges::stable_sort(followers, std::greater<>(), &Follower::size);
    return followers;
  }

  /// Settles the fragments that follow from those settled already, or with `guess` from a default.
  bool pass_on(const Use& use, bool guess) {
    layouts_.set_cause(use.stmt->span);
    if (const auto* reduce = use.stmt.as<ir::Reduce>()) return pass_on(*reduce, use, guess);
    const auto is_settled = [&](const FragmentAccess& access) { return layouts_.has(access.buffer); };
    if (std::ranges::all_of(use.accesses, is_settled)) return true;
    const ir::Parallel& loop = *use.stmt.as<ir::Parallel>();
    const Guess by_cost = [&] { return default_layout(loop, followers_of(use), use.team, context_.chip); };
    const auto candidates =
        candidate_layouts(loop, use.accesses, layouts_, site_of(use), guess ? by_cost : nullptr);
    if (candidates.empty()) return false;
    // The one with the fewest registers has the least replication to pass on.
    const Fragment& chosen = *std::ranges::min_element(candidates, {}, &Fragment::registers);
    for (const FragmentAccess& access : use.accesses) {
      if (layouts_.has(access.buffer)) continue;
      const auto touched = projection(access, loop.vars, chosen);
      if (touched && !would_spill(access.buffer, *touched, use.team))
        layouts_.settle(access.buffer, *touched);
    }
    return true;
  }

  bool pass_on(const ir::Reduce& reduce, const Use& use, bool guess) {
    if (!covers(reduce.destination) || layouts_.has(reduce.destination.buffer)) return true;
    const ir::Exprs vars = passes::loop_vars(reduce.source.extents);
    const layout::Shape extents = *ir::as_ints(reduce.source.extents);
    const bool from_registers = reduce.source.buffer->scope == ir::Scope::Fragment;
    auto source = from_registers ? layouts_.follow(region_access(reduce.source, vars, use.around), vars,
                                                   extents, use.team)
                                 : std::nullopt;
    if (!source && from_registers && !guess) return false;
    if (!source) source = default_layout(reduce, use.team);
    layouts_.settle(reduce.destination.buffer, layout::without_axis(*source, reduce.axis));
    return true;
  }

  const ir::Kernel& kernel_;
  const Storage& storage_;
  const analysis::Divergence& divergence_;
  const Seeds& seeds_;
  const Context& context_;
  FragmentLayouts layouts_;
  std::vector<Use> open_;
  std::vector<Use> gemms_;
  std::vector<Use> tensor_copies_;
  std::map<Buffer, Span> scalars_;
  std::map<Buffer, ThreadRange> teams_;  ///< Who allocates each fragment.
};

}  // namespace

std::map<Buffer, Span> exposed_fragments(const ir::Kernel& kernel) {
  std::map<Buffer, Span> exposed;
  ir::for_each_foreign_call(kernel.body, [&](const ir::Expr& call, Span span) {
    for (const ir::Expr& arg : call->args) {
      if (arg->op == ir::Op::Address && arg->buffer->scope == ir::Scope::Fragment)
        exposed.emplace(arg->buffer.storage(), span);
    }
  });
  return exposed;
}

FragmentLayouts infer_layouts(const ir::Kernel& kernel, const Storage& storage,
                              const analysis::Divergence& divergence, const Seeds& seeds,
                              const Context& context) {
  return Inference(kernel, storage, divergence, seeds, context).run();
}

}  // namespace tl::gpu
