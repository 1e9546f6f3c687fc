#pragma once
#include <set>

#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace tl::backend::cuda {

/// Rather than in registers.
[[nodiscard]] inline bool is_memory(const ir::Buffer& buffer) {
  return buffer->scope == ir::Scope::Shared || buffer->scope == ir::Scope::Global;
}

/// Where the elements of buffers lie: as their strides say, unless they are shared and given a layout.
class Storage {
 public:
  /// `offset` is over `vars`, one for each axis of the owning buffer; the layout spans `elements`.
  struct Layout {
    ir::Exprs vars;
    ir::Expr offset;
    int64_t elements;
  };

  void set_layout(const ir::Buffer& owner, Layout layout) {
    layouts_.insert_or_assign(owner, std::move(layout));
  }
  [[nodiscard]] bool has_layout(const ir::Buffer& buffer) const {
    return layouts_.contains(buffer.storage());
  }
  /// Gives a shared tile whose rows are whole 16-byte chunks the swizzle that suits their length.
  /// Returns its span in bytes, or 0 if the tile is left as it is.
  int swizzle(const ir::Buffer& owner);

  /// See `panels.h`.
  void set_panels(const ir::Buffer& owner, int span);
  void keep_in_order(const ir::Buffer& owner) { panel_spans_.emplace(owner, 0); }
  [[nodiscard]] bool is_settled(const ir::Buffer& buffer) const {
    return has_layout(buffer) || panel_spans_.contains(buffer.storage());
  }
  /// 0 unless it is in panels.
  [[nodiscard]] int panel_span(const ir::Buffer& buffer) const;
  /// For a tile in panels or in order: where an element would be without the swizzle, which hardware applies.
  [[nodiscard]] ir::Expr unswizzled_bytes(const ir::Buffer& tile, const ir::Exprs& indices,
                                          const arith::Analyzer& known) const;

  /// In elements of `buffer`, which may be a view, from the start of the memory.
  [[nodiscard]] ir::Expr offset(const ir::Buffer& buffer, const ir::Exprs& indices,
                                const arith::Analyzer& known) const;
  [[nodiscard]] int64_t bytes(const ir::Buffer& shared) const;

  /// Whether `buffer[indices]` is one aligned run in memory as `lane` goes from 0 to `width`.
  [[nodiscard]] bool is_aligned_run(const ir::Buffer& buffer, const ir::Exprs& indices, const ir::Expr& lane,
                                    int64_t width, const arith::Analyzer& known) const;

 private:
  std::map<ir::Buffer, Layout> layouts_;
  std::map<ir::Buffer, int> panel_spans_;
};

/// The shared tiles in which neighbouring threads touch different rows.
[[nodiscard]] std::set<ir::Buffer> accessed_across_rows(const ir::Block& body);

}  // namespace tl::backend::cuda
