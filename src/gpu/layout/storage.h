#pragma once
#include <set>

#include "arith/analyzer.h"
#include "ir/stmt.h"

namespace tl::gpu {

/// Whether the buffer is in memory rather than in registers.
[[nodiscard]] inline bool is_memory(const ir::Buffer& buffer) {
  return buffer->scope == ir::Scope::Shared || buffer->scope == ir::Scope::Global;
}

/// For a tensor from `T.make_tensor`: its address as a number, whose alignment only a test can tell.
[[nodiscard]] ir::Expr address_of(const ir::Buffer& tensor);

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

  /// Stores the tile as copy engines and tensor cores address it by themselves, in *swizzle atoms*: strips of
  /// `span` bytes from every row, one strip after the other, each swizzled as wide as it is.
  ///
  ///   64 x 128 halves, span 128:   [rows 0..63, columns 0..63] [rows 0..63, columns 64..127]
  void set_swizzle_atoms(const ir::Buffer& owner, int span);
  /// Keeps the tile row-major, for hardware that was told so.
  void keep_in_order(const ir::Buffer& owner) { swizzle_bytes_.emplace(owner, 0); }
  [[nodiscard]] bool is_settled(const ir::Buffer& buffer) const {
    return has_layout(buffer) || swizzle_bytes_.contains(buffer.storage());
  }
  /// The span of its swizzle atoms, or 0 if it has none.
  [[nodiscard]] int swizzle_bytes(const ir::Buffer& buffer) const;
  /// For a tile in swizzle atoms or in order: where an element would be without the swizzle, which the
  /// hardware applies.
  [[nodiscard]] ir::Expr unswizzled_bytes(const ir::Buffer& tile, const ir::Exprs& indices,
                                          const arith::Analyzer& known) const;

  /// In elements of `buffer`, which may be a view, from the start of the memory.
  [[nodiscard]] ir::Expr offset(const ir::Buffer& buffer, const ir::Exprs& indices,
                                const arith::Analyzer& known) const;
  [[nodiscard]] int64_t bytes(const ir::Buffer& shared) const;

  /// Whether `buffer[indices]` is one aligned run in memory as `lane` goes from 0 to `width`.
  [[nodiscard]] bool is_aligned_run(const ir::Buffer& buffer, const ir::Exprs& indices, const ir::Expr& lane,
                                    int64_t width, const arith::Analyzer& known) const;

  /// For dumps.
  friend std::string to_string(const Storage& storage);

 private:
  std::map<ir::Buffer, Layout> layouts_;
  std::map<ir::Buffer, int> swizzle_bytes_;
};

}  // namespace tl::gpu
