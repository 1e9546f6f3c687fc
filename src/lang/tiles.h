#pragma once
#include "lang/op.h"

/// What the tile operations share: their operands, and loops over elements.
namespace tl::lang {

/// A buffer, a slice, or a point `A[i, j]`, which is the origin of a tile whose extents come from elsewhere.
struct Operand {
  enum class Form : uint8_t { Whole, Slice, Point };
  ir::Region region;
  Form form = Form::Whole;

  [[nodiscard]] bool is_point() const { return form == Form::Point; }
};

[[nodiscard]] Operand to_operand(Builder& b, const Value& value, std::string_view role);
[[nodiscard]] Operand to_operand(Builder& b, const Args& args, std::string_view name);
/// An operand of constant size that is not in global memory.
[[nodiscard]] ir::Region to_tile(Builder& b, const Args& args, std::string_view name);
/// The same for a GEMM, reduction or scan, which reads an exact copy of a tile of fewer than 8 bits.
[[nodiscard]] ir::Region to_computed_tile(Builder& b, const Args& args, std::string_view name,
                                          bool is_written);
/// Gives a point the extents of `other`, aligned to its last axes.
void extend_point(Operand& point, const ir::Region& other);
[[nodiscard]] bool same_extents(Builder& b, const ir::Exprs& first, const ir::Exprs& second);

/// Whether an operation on the region cannot stay one statement, and must be spelled out as a loop: inside a
/// `T.Parallel`, for a buffer of vectors, and for a tensor that has been given a layout.
[[nodiscard]] bool needs_loop(Builder& b, const ir::Region& region);

/// Whether the element exists. Always true in global memory, where the back ends guard each access.
[[nodiscard]] ir::Expr inside_tile(Builder& b, const ir::Buffer& buffer, const ir::Exprs& indices);

/// A `T.Parallel`'s `loop_layout` and `coalesced_width`.
struct LoopHints {
  std::shared_ptr<const ir::LayoutMap> layout;
  int vector_width = 0;
  ir::AsyncCopies async_copies = ir::AsyncCopies::Any;
};
[[nodiscard]] LoopHints loop_hints(const Args& args);

/// Each opens a loop over a box and gives its indices. Inside a `T.Parallel`, a parallel loop joins the outer
/// one if it is that loop's whole body, and otherwise runs in order.
ir::Exprs open_serial_loops(Builder& b, const ir::Exprs& extents);
ir::Exprs open_parallel_loop(Builder& b, const ir::Exprs& extents, const LoopHints& hints = {});
/// Emits `body` for each position in a box: in each thread if `per_thread`, else once for the block.
void for_each_position(Builder& b, const ir::Exprs& extents, bool per_thread,
                       const std::function<void(const ir::Exprs&)>& body, const LoopHints& hints = {});

void copy(Builder& b, Operand source, Operand destination, const LoopHints& hints = {},
          const ir::Transfer& transfer = {});
/// `disable_tma`, `prefer_instruction` and `eviction_policy`.
[[nodiscard]] ir::Transfer transfer_hints(const Args& args);
/// The address of an mbarrier, given as an element or as an array of one.
[[nodiscard]] ir::Expr to_barrier(Builder& b, const Args& args, std::string_view name);
void fill(Builder& b, const ir::Region& destination, const Value& value);

/// Starts a round of contributions. `seed` may be `None`.
void start_reducer(Builder& b, const ir::Buffer& reducer, const Value& seed);
/// `r[i] = r[i] + v`, or the same with the reducer's own operation.
void update_reducer_in_place(Builder& b, const ir::Expr& element, const Value& value);

}  // namespace tl::lang
