#include "gpu/roles/role_code.h"

#include <algorithm>
#include <utility>

#include "gpu/sync/mbarriers.h"
#include "ir/instructions/gpu.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/unroll.h"

namespace tl::gpu::roles {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Handover;
using ir::Scope;
using ir::Stmt;

bool opens(Handover handover) {
  return handover == Handover::ProducerAcquire || handover == Handover::ConsumerWait;
}
bool is_consumers(Handover handover) { return handover >= Handover::ConsumerWait; }

const ir::Gemm* as_tensor_memory_gemm(const Stmt& stmt) {
  const auto* gemm = stmt.as<ir::Gemm>();
  return gemm && gemm->c.buffer->scope == Scope::TensorMemory ? gemm : nullptr;
}

/// A role's place in one pipeline, as its producer or as a consumer.
struct End {
  int pipeline;
  bool consumes;
  Buffer stage;  ///< Of the version that it holds, or will take next.
  Buffer parity;
  bool is_open = false;
  bool used_by_mma = false;  ///< By one that is left running.
  bool used_by_threads = false;
};

class RoleWriter {
 public:
  RoleWriter(int number, int lanes, Common& common)
      : number_(number),
        role_(common.schedule.roles[number]),
        threads_((role_.end_warp - role_.first_warp) * lanes),
        first_thread_(role_.first_warp * lanes),
        common_(common),
        schedule_(common.schedule) {}

  RoleCode run(const Block& body) {
    find_ends();
    // The first pass only learns what the role touches, which decides how its GEMMs run and how it arrives.
    std::ignore = scope(std::string(ir::kRootScope), body, nullptr);
    settle_arrivals();
    Block out;
    for (const End& end : ends_) {
      if (end.is_open) refuse(schedule_.span, "never hands on `", pipeline_of(end).name, '`');
      out.insert(out.end(),
                 {{ir::Alloc{end.stage}, schedule_.span}, {ir::Alloc{end.parity}, schedule_.span}});
    }
    ir::append(out, scope(std::string(ir::kRootScope), body, nullptr));
    return {with_own_thread_index(out), effects_};
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(Span span, const Parts&... why) const {
    cannot_follow(span, "the role `", role_.name, "` ", why...);
  }

  [[nodiscard]] const Pipeline& pipeline_of(const End& end) const {
    return schedule_.pipelines[end.pipeline];
  }

  End* find_end(const Step& step) {
    const auto found = std::ranges::find_if(ends_, [&](const End& end) {
      return pipeline_of(end).name == step.name && end.consumes == is_consumers(*step.handover);
    });
    return found == ends_.end() ? nullptr : &*found;
  }

  void find_ends() {
    for (const auto& [where, steps] : schedule_.steps) {
      for (const Step& step : steps) {
        if (where.second != number_ || !step.handover || find_end(step)) continue;
        const auto pipeline = std::ranges::find(schedule_.pipelines, step.name, &Pipeline::name);
        const auto counter = [&](std::string_view suffix) {
          return Buffer({.name = concat(step.name, suffix), .dtype = ir::kInt32, .scope = Scope::Local});
        };
        ends_.push_back({static_cast<int>(pipeline - schedule_.pipelines.begin()),
                         is_consumers(*step.handover), counter("_stage"), counter("_parity")});
      }
    }
  }

  /// An MMA may be left running unless the role's threads use one of its tiles themselves.
  [[nodiscard]] bool runs_on(const ir::Gemm& gemm) const {
    return !gemm.barrier && !by_threads_.contains(gemm.a.buffer.storage()) &&
           !by_threads_.contains(gemm.b.buffer.storage()) && !by_threads_.contains(gemm.c.buffer.storage());
  }

  void settle_arrivals() {
    for (End& end : ends_) {
      for (const Buffer& tile : pipeline_of(end).tiles) {
        end.used_by_threads |= by_threads_.contains(tile);
        for (const Stmt& gemm : gemms_) {
          if (ir::effects_of({gemm}).touches(tile))
            (runs_on(*gemm.as<ir::Gemm>()) ? end.used_by_mma : end.used_by_threads) = true;
        }
      }
      end.used_by_threads |= !end.used_by_mma;
      common_.mbarriers[end.pipeline][end.consumes].arrivals +=
          end.used_by_mma + end.used_by_threads * threads_;
    }
  }

  [[nodiscard]] Expr stage_of(const End& end) const {
    return pipeline_of(end).depth > 1 ? ir::load(end.stage, {}) : ir::index(0);
  }
  [[nodiscard]] Expr mbarrier(const End& end, bool is_empty, const Expr& stage) const {
    return mbarrier_at(common_.mbarriers[end.pipeline][is_empty].array, stage);
  }

  Block hand_over(const Step& step) {
    const Span span = schedule_.span;
    End& end = *find_end(step);
    if (std::exchange(end.is_open, opens(*step.handover)) == end.is_open)
      refuse(span, "does not take and hand on `", step.name, "` by turns");
    const Expr stage = stage_of(end), parity = ir::load(end.parity, {});
    if (end.is_open) {
      return {ir::issue(ir::kMbarrierWait,
                        {mbarrier(end, !end.consumes, stage), end.consumes ? parity : parity ^ 1}, span)};
    }
    Block out;
    const Expr arrival = mbarrier(end, end.consumes, stage);
    if (end.used_by_mma)
      out.push_back(ir::issue(ir::kArriveAfterMma, {arrival, ir::bool_const(false)}, span));
    if (end.used_by_threads) out.push_back(ir::issue(ir::kMbarrierArrive, {arrival}, span));
    const Expr is_last = ir::eq(stage, pipeline_of(end).depth - 1);
    out.emplace_back(ir::Store{end.parity, {}, ir::select(is_last, parity ^ 1, parity)}, span);
    out.emplace_back(ir::Store{end.stage, {}, ir::select(is_last, ir::index(0), stage + 1)}, span);
    return out;
  }

  /// The role's end of each pipeline that the tile is in. It must hold at least one of them.
  std::vector<const End*> ends_for(const Buffer& tile, Span span) const {
    std::vector<const End*> found;
    bool is_in_any = false;
    for (int number = 0; number < std::ssize(schedule_.pipelines); ++number) {
      const Pipeline& pipeline = schedule_.pipelines[number];
      if (!pipeline.tiles.contains(tile.storage())) continue;
      is_in_any = true;
      const End* own = nullptr;
      for (const End& end : ends_) {
        if (end.pipeline == number && (!own || end.is_open)) own = &end;
      }
      if (pipeline.depth > 1 && (!own || tile->viewed))
        refuse(span, "cannot tell which version of `", tile->name, "` this is");
      if (own) found.push_back(own);
    }
    if (is_in_any && std::ranges::none_of(found, &End::is_open))
      refuse(span, "uses `", tile->name, "` here without holding its pipeline");
    return found;
  }

  /// Statements as this role runs them: on the versions that it holds, and asynchronously where they can be.
  Block own_statements(const Block& given) {
    Block out;
    std::map<Buffer, Expr> versions;
    std::map<const End*, Expr> stages;
    const auto named_stage = [&](const End* end, Span span) {
      const int depth = pipeline_of(*end).depth;
      if (depth == 1) return ir::index(0);
      const auto [found, is_new] = stages.try_emplace(end, ir::var("stage"));
      if (is_new) {
        out.emplace_back(ir::Let{found->second, stage_of(*end)}, span);
        out.emplace_back(ir::Assume{ir::within({found->second}, {ir::index(depth)})}, span);
      }
      return found->second;
    };
    const Block started = ir::rewrite(given, [&](const Stmt& stmt) -> Block {
      if (ir::is_of_warp_schedule(stmt)) return {};
      const ir::Gemm* gemm = as_tensor_memory_gemm(stmt);
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
        if (reads(access)) effects_.read.insert(buffer.storage());
        if (writes(access)) effects_.written.insert(buffer.storage());
        if (!gemm) by_threads_.insert(buffer.storage());
        Expr version = ir::index(0);
        for (const End* end : ends_for(buffer, stmt->span))
          version = version * pipeline_of(*end).depth + named_stage(end, stmt->span);
        versions[buffer] = version;
      });
      if (gemm) {
        gemms_.push_back(stmt);
        ir::Gemm running = *gemm;
        running.async |= runs_on(*gemm);
        return {{running, stmt->span}};
      }
      const auto* copy = stmt.as<ir::Copy>();
      const End* end = copy ? end_that_awaits(*copy, stmt->span) : nullptr;
      if (!end) return {stmt};
      ir::Copy load = *copy;
      load.transfer = {.mode = ir::Transfer::Mode::Started,
                       .eviction = copy->transfer.eviction,
                       .barrier = mbarrier(*end, false, named_stage(end, stmt->span))};
      return {{load, stmt->span}};
    });
    ir::append(out, ir::map_places(started, [&](ir::Place place) {
                 const auto found = common_.versioned.find(place.buffer);
                 if (found == common_.versioned.end()) return place;
                 place.indices.insert(place.indices.begin(), versions.at(place.buffer));
                 return ir::Place{found->second, std::move(place.indices)};
               }));
    return out;
  }

  /// The pipeline whose consumers can wait for a load in the role's stead, if there is one.
  [[nodiscard]] const End* end_that_awaits(const ir::Copy& copy, Span span) const {
    const Buffer &from = copy.source.buffer, &to = copy.destination.buffer;
    if (from->scope != Scope::Global || to->scope != Scope::Shared || from->dtype != to->dtype ||
        common_.written.contains(from.storage()) || effects_.read.contains(to.storage()) ||
        copy.transfer.mode == ir::Transfer::Mode::ByThreads ||
        copy.transfer.mode == ir::Transfer::Mode::Started || copy.transfer.multicast)
      return nullptr;
    const std::vector<const End*> ends = ends_for(to, span);
    return ends.size() == 1 && !ends[0]->consumes ? ends[0] : nullptr;
  }

  /// The role's part of a piece. The loop of a scope has the role's steps for that scope.
  Block piece_for_role(const Piece& piece) {
    common_.done.insert(piece.name);
    const bool is_scope = std::ranges::any_of(
        schedule_.steps, [&](const auto& each) { return each.first.first == piece.name; });
    return is_scope ? with_own_loop(piece.name, piece.body) : own_statements(piece.body);
  }

  Block with_own_loop(const std::string& name, const Block& block) {
    Block out;
    for (const Stmt& stmt : block) {
      const auto* loop = stmt.as<ir::For>();
      if (loop) {
        ir::append(out, scope(name, loop->body, &stmt));
      } else if (stmt.as<ir::While>()) {
        out.push_back(ir::map_blocks(stmt, [&](const Block& body) { return scope(name, body, nullptr); }));
      } else if (stmt.as<ir::If>()) {
        out.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return with_own_loop(name, inner); }));
      } else {
        ir::append(out, own_statements({stmt}));
      }
    }
    return out;
  }

  /// Each step's stage, from the role's earliest. Statements take that of the pipeline that was taken last.
  static std::vector<int> stages_of(const std::vector<Step>& steps) {
    int earliest = INT32_MAX;
    for (const Step& step : steps) earliest = step.handover ? std::min(earliest, step.stage) : earliest;
    std::vector<int> stages;
    std::vector<const Step*> open;
    for (const Step& step : steps) {
      if (step.handover && opens(*step.handover)) open.push_back(&step);
      const Step* decides = step.handover ? &step : open.empty() ? nullptr : open.back();
      stages.push_back(decides ? decides->stage - earliest : 0);
      if (step.handover && !opens(*step.handover))
        std::erase_if(open, [&](const Step* each) { return each->name == step.name; });
    }
    return stages;
  }

  /// Steps in their order. A statement without a name is a part of every role's own arithmetic, and comes
  /// before the first step that follows it in the source.
  Block run_steps(std::span<const Step> steps, const std::vector<Piece>& pieces) {
    Block out;
    auto unnamed = pieces.begin();
    const auto catch_up = [&](auto end) {
      for (; unnamed < end; ++unnamed) {
        if (unnamed->name.empty()) ir::append(out, unnamed->body);
      }
    };
    for (const Step& step : steps) {
      if (step.handover) {
        ir::append(out, hand_over(step));
        continue;
      }
      if (std::ranges::count(pieces, step.name, &Piece::name) == 0)
        refuse(schedule_.span, "has the step `", step.name, "`, but nothing in that scope has the name");
      for (auto piece = pieces.begin(); piece != pieces.end(); ++piece) {
        if (piece->name != step.name) continue;
        catch_up(piece);
        ir::append(out, piece_for_role(*piece));
      }
    }
    catch_up(pieces.end());
    return out;
  }

  /// The role's code for a scope's body, and with a counted `loop` around that for the whole loop.
  Block scope(const std::string& name, const Block& body, const Stmt* loop) {
    const auto found = schedule_.steps.find({name, number_});
    if (found == schedule_.steps.end() || found->second.empty()) return {};
    const std::vector<Step>& steps = found->second;
    const std::vector<Piece> pieces = pieces_of(body, common_.written);
    const std::vector<int> stages = stages_of(steps);
    const int latest = std::ranges::max(stages);
    if (!loop && latest > 0)
      refuse(schedule_.span, "has several stages in `", name, "`, which is not a `for` loop");
    if (!loop) return run_steps(steps, pieces);

    const Span span = (*loop)->span;
    const ir::For& given = *loop->as<ir::For>();
    const bool is_unrolled = given.kind == ir::For::Kind::Unrolled;
    ir::For own{given.var,
                given.extent + latest,
                {},
                is_unrolled ? given.kind : ir::For::Kind::Serial,
                is_unrolled ? given.factor : 0};
    if (latest == 0) {
      own.body = run_steps(steps, pieces);
      return {{own, span}};
    }
    // Steps of a later stage work on an earlier iteration, for which they compute its values again.
    for (const Piece& piece : pieces) {
      const bool is_values = std::ranges::all_of(piece.body, [&](const Stmt& stmt) {
        return stmt.as<ir::Assume>() ||
               (stmt.as<ir::Let>() && is_settled(stmt.as<ir::Let>()->value, common_.written));
      });
      if (piece.name.empty() && !is_values)
        refuse(piece.body[0]->span, "has several stages, and this statement has no name that says its own");
    }
    for (size_t first = 0, end = 0; first < steps.size(); first = end) {
      while (end < steps.size() && stages[end] == stages[first]) ++end;
      const Expr iteration = given.var - stages[first];
      const Block part = run_steps(std::span(steps).subspan(first, end - first), pieces);
      own.body.emplace_back(
          ir::If{ir::within({iteration}, {given.extent}),
                 passes::with_fresh_variables(ir::substitute(part, {{given.var, iteration}}))},
          span);
    }
    return {{own, span}};
  }

  /// The program counts its threads from 0, wherever the schedule puts them.
  [[nodiscard]] Block with_own_thread_index(const Block& code) const {
    const Expr& thread = common_.kernel.thread_index[0];
    if (threads_ == common_.kernel.thread_count())
      return ir::substitute(code, {{thread, thread - first_thread_}});
    ir::walk(code, [&](const Stmt& stmt) {
      if (ir::evaluates(stmt, [&](const Expr& e) { return e == thread; }))
        refuse(stmt->span, "uses the thread's index, but does not have as many threads as the kernel says");
    });
    return code;
  }

  int number_;
  const Role& role_;
  int threads_;
  int first_thread_;
  Common& common_;
  const WrittenSchedule& schedule_;
  std::vector<End> ends_;
  ir::Effects effects_;
  std::set<Buffer> by_threads_;  ///< What it touches other than by a GEMM into tensor memory.
  Block gemms_;
};

}  // namespace

RoleCode code_of_role(int number, const Block& body, int lanes, Common& common) {
  return RoleWriter(number, lanes, common).run(body);
}

}  // namespace tl::gpu::roles
