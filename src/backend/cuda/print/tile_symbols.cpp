#include "backend/cuda/print/tile_symbols.h"

#include <algorithm>

#include "analysis/knowledge.h"
#include "ir/traverse.h"

namespace tl::backend::cuda {

std::vector<Span> tiles_that_may_be_overrun(const ir::Kernel& kernel, const Context& context) {
  std::vector<Span> found;
  const auto visit = [&](const ir::Stmt& stmt, const arith::Analyzer& known) -> std::optional<ir::Block> {
    const auto check = [&](const ir::Buffer& buffer, const std::function<bool()>& stays_inside) {
      // A fragment counts too, since it may be moved to shared memory.
      const Span span = buffer.storage()->span;
      if (buffer->scope != ir::Scope::Shared && buffer->scope != ir::Scope::Fragment) return;
      if (std::ranges::count(found, span) == 0 && !stays_inside()) found.push_back(span);
    };
    const auto check_element = [&](const ir::Buffer& buffer, const ir::Exprs& indices, ir::Access) {
      check(buffer, [&] { return known.proves(ir::within(indices, buffer->shape)); });
    };
    const auto check_region = [&](const ir::Region& region) {
      check_element(region.buffer, region.origin, ir::Access::Read);
      check_element(region.buffer,
                    region.at(ir::map_all(region.extents, [](const auto& n) { return n - 1; })),
                    ir::Access::Read);
    };
    ir::for_each_element(stmt, check_element);
    if (const auto* gemm = stmt.as<ir::Gemm>()) {
      std::ranges::for_each(std::array{gemm->a, gemm->b}, check_region);
      if (gemm->scales) std::ranges::for_each(std::array{gemm->scales->a, gemm->scales->b}, check_region);
      if (gemm->sparsity) check_region(gemm->sparsity->metadata);
    }
    if (const auto* reduce = stmt.as<ir::Reduce>())
      std::ranges::for_each(std::array{reduce->source, reduce->destination}, check_region);
    if (const auto* scan = stmt.as<ir::Scan>())
      std::ranges::for_each(std::array{scan->source, scan->destination}, check_region);
    if (const auto* copy = stmt.as<ir::Copy>(); copy && copy->transfer.mode == ir::Transfer::Mode::Started)
      std::ranges::for_each(std::array{copy->source, copy->destination}, check_region);
    // Nothing says how far a program goes from a pointer, unless it points to an `mbarrier`.
    ir::for_each_expr(stmt, [&](const ir::Expr& root) {
      ir::walk(root, [&](const ir::Expr& e) {
        if (e->op == ir::Op::Address) check(e->buffer, [&] { return kernel.mbarriers.contains(e->buffer); });
      });
    });
    return std::nullopt;
  };
  std::ignore = analysis::rewrite_knowing(kernel.body, context.known, visit);
  return found;
}

std::string base_of(const SharedPlacement& tile, const std::vector<Span>& may_be_overrun,
                    std::set<std::string>& declarations) {
  if (std::ranges::count(may_be_overrun, tile.buffer->span) == 0) return "tl::shared_memory";
  std::string name = concat("tl_tile_at_", tile.offset, "_of_", tile.bytes);
  declarations.insert(concat("extern \"C\" __shared__ __align__(1024) unsigned char ", name, "[];\n"));
  return "::" + name;
}

}  // namespace tl::backend::cuda
