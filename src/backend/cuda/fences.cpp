#include <algorithm>

#include "backend/cuda/bulk.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Stmt;
using Kind = ir::Signal::Kind;

bool calls(const Stmt& stmt, std::initializer_list<std::string_view> prefixes) {
  const Expr call = stmt.as<ir::Evaluate>() ? stmt.as<ir::Evaluate>()->value
                    : stmt.as<ir::Let>()    ? stmt.as<ir::Let>()->value
                                            : Expr();
  return call && call->op == ir::Op::Extern && std::ranges::any_of(prefixes, [&](std::string_view prefix) {
           return call->name.starts_with(prefix);
         });
}

bool starts_background_work(const Stmt& stmt) {
  return calls(stmt, {"tl::bulk_", "tl::matrix_start", "tl::copy_scales"}) ||
         ir::is_signal(stmt, Kind::CancelLaunch);
}

/// Whether another thread may go on to start background work because of this statement.
bool releases(const Stmt& stmt) {
  const auto* signal = stmt.as<ir::Signal>();
  if (!signal)
    return stmt.as<ir::Barrier>() ||
           (stmt.as<ir::Evaluate>() && stmt.as<ir::Evaluate>()->value->op == ir::Op::Warp);
  return signal->kind == Kind::Arrive || signal->kind == Kind::ArriveExpecting ||
         signal->kind == Kind::ArriveNamed || signal->kind == Kind::ClusterArrive;
}

class Fencer {
 public:
  explicit Fencer(const Lowering& lowering) {
    for (const SharedPlacement& used : lowering.shared) {
      if (!lowering.background.by_proxy.contains(used.buffer)) continue;
      for (const SharedPlacement& other : lowering.shared) {
        if (other.offset < used.offset + used.bytes && used.offset < other.offset + other.bytes)
          watched_.insert(other.buffer);
      }
    }
    ir::walk(lowering.kernel.body, [&](const Stmt& stmt) {
      lands_late_ |= calls(stmt, {"tl::cp_async"}) && writes_watched(stmt);
      lands_at_barriers_ |= ir::is_signal(stmt, Kind::ArriveAfterCopies);
    });
  }

  /// `unfenced` says whether the thread may have stored to a watched tile since its last fence.
  Block run(const Block& block, bool& unfenced) const {
    Block out;
    for (const Stmt& stmt : block) {
      const bool is_whole = !has_blocks(stmt) || stmt.as<ir::Lowered>();
      if (is_whole && unfenced &&
          ir::contains({stmt}, [](const Stmt& s) { return releases(s) || starts_background_work(s); }) &&
          (!stmt.as<ir::Lowered>() || ir::contains({stmt}, [](const Stmt& s) {
            return s.as<ir::Signal>() || starts_background_work(s);
          }))) {
        out.push_back(signal(Kind::FenceProxy, {}, stmt->span));
        unfenced = false;
      }
      if (is_whole) {
        unfenced = !ir::is_signal(stmt, Kind::FenceProxy) &&
                   (unfenced || ir::contains({stmt}, [&](const Stmt& s) { return stores(s); }));
        out.push_back(stmt);
        continue;
      }
      const bool on_entry = unfenced;
      if (stmt.as<ir::If>()) unfenced = false;
      out.push_back(ir::map_blocks(stmt, [&](const Block& inner) {
        bool inside = on_entry;
        Block fenced = run(inner, inside);
        const bool jumps = ir::contains(inner, [](const Stmt& s) { return s.as<ir::Jump>() != nullptr; });
        inside |= jumps && ir::contains(inner, [&](const Stmt& s) { return stores(s); });
        unfenced |= inside;
        return inside && !on_entry && !stmt.as<ir::If>() ? run(inner, inside) : fenced;
      }));
    }
    return out;
  }

 private:
  static bool has_blocks(const Stmt& stmt) {
    return stmt.as<ir::If>() || stmt.as<ir::For>() || stmt.as<ir::While>();
  }

  [[nodiscard]] bool writes_watched(const Stmt& stmt) const {
    bool found = false;
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access access) {
      found |= ir::writes(access) && watched_.contains(buffer.storage());
    });
    return found;
  }

  /// An asynchronous copy stores when it is awaited, by this thread or through a barrier.
  [[nodiscard]] bool stores(const Stmt& stmt) const {
    if (calls(stmt, {"tl::cp_async_wait"})) return lands_late_;
    if (ir::is_signal(stmt, Kind::Wait)) return lands_late_ && lands_at_barriers_;
    return !starts_background_work(stmt) && !calls(stmt, {"tl::cp_async"}) && writes_watched(stmt);
  }

  std::set<Buffer> watched_;
  bool lands_late_ = false;
  bool lands_at_barriers_ = false;
};

}  // namespace

void fence_proxies(Lowering& lowering) {
  if (lowering.background.by_proxy.empty()) return;
  bool unfenced = false;
  Block& body = lowering.kernel.body;
  body = Fencer(lowering).run(body, unfenced);
}

}  // namespace tl::backend::cuda
