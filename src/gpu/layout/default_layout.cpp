#include "gpu/layout/default_layout.h"
#include <algorithm>
#include <bit>
#include <numeric>
#include "layout/map.h"
#include "support/integer.h"

namespace tl::gpu {

namespace {

using ir::Expr;

constexpr int64_t kWidestAccess = 16, kLine = 128;
/// In instructions: two barriers, a function such as `exp`, and passing on one result of a reduction.
constexpr int64_t kBarriers = 40, kFunction = 6, kUseOfResult = 2;

/// One statement's way of touching a buffer, over a tile of rows and columns.
struct Touch {
  enum class Kind : uint8_t { Memory, Registers, Walk, Reduction };
  Kind kind;
  bool by_row;  ///< Whether the element changes with the row, and with the column.
  bool by_column;
  int64_t repeats;
  int64_t step = 0;   ///< Bytes from one column to the next.
  int64_t lanes = 1;  ///< The most columns that one instruction can take.
};

/// A tile dealt to a grid of threads, each of which has runs of `vector` columns.
struct Deal {
  int64_t vector, across, down;
  int64_t rows, columns;  ///< Of one thread.

  /// Instructions, and the cache lines or passes over the banks that each takes.
  [[nodiscard]] int64_t cost(const Touch& touch, int lanes) const {
    const int64_t lanes_across = std::min<int64_t>(across, lanes), lanes_down = lanes / lanes_across;
    const int64_t elements = (touch.by_row ? rows : 1) * (touch.by_column ? columns : 1);
    if (touch.kind == Touch::Kind::Registers) return elements;
    // A serial loop along an axis needs all of it in one thread, or else a detour through shared memory.
    if (touch.kind == Touch::Kind::Walk)
      return (touch.by_row ? across : down) > 1 ? kBarriers + rows * columns : 0;
    if (touch.kind == Touch::Kind::Reduction) {
      const int64_t in_warp = (touch.by_column ? 1 : lanes_across) * (touch.by_row ? 1 : lanes_down);
      const int64_t warps = (touch.by_column ? 1 : across) * (touch.by_row ? 1 : down) / in_warp;
      const int64_t shuffles = std::countr_zero(static_cast<uint64_t>(in_warp));
      return elements * (2 * shuffles + kUseOfResult + (warps > 1 ? 2 * warps : 0)) +
             (warps > 1 ? kBarriers : 0);
    }
    if (!touch.by_column) return 2 * elements;
    const int64_t lines_in_row = std::min(lanes_across, ceil_div(lanes_across * vector * touch.step, kLine));
    // A run that takes several instructions has each of them fetch sectors that it uses only in part.
    const int64_t width = std::min(vector, touch.lanes), waste = touch.lanes > 1 && vector > width ? 2 : 1;
    return elements / width * (1 + waste * lines_in_row * (touch.by_row ? lanes_down : 1));
  }
};

void add_touches(const Follower& follower, const layout::Shape& shape, const Chip& chip,
                 std::vector<Touch>& touches) {
  const size_t last = shape.size() - 1;
  if (const auto* reduce = follower.stmt.as<ir::Reduce>()) {
    const auto extents = *ir::as_ints(reduce->source.extents);
    const bool along_rows = reduce->axis + 1 == std::ssize(extents);
    if (product(extents) == product(shape) && extents.back() == shape[last])
      touches.push_back({Touch::Kind::Reduction,
                         along_rows || product(extents) / shape[last] > extents[reduce->axis], !along_rows,
                         follower.repeats});
    return;
  }
  const ir::Parallel& loop = *follower.stmt.as<ir::Parallel>();
  const auto extents = *ir::as_ints(loop.extents);
  // A loop over one row, or over the rows, follows a part of the layout.
  const bool is_whole = product(extents) == product(shape),
             may_be_rows = product(extents) * shape[last] == product(shape);
  // In a square tile, it is taken for the kind of which the larger loops have used a vector.
  const bool has_vector_of_rows = std::ranges::any_of(touches, [](const Touch& touch) {
    return touch.kind != Touch::Kind::Memory && touch.by_row && !touch.by_column;
  });
  const bool has_columns =
      extents.back() == shape[last] &&
      (is_whole || (product(extents) == shape[last] && !(may_be_rows && has_vector_of_rows)));
  if (!has_columns && !may_be_rows) return;
  const Expr column = has_columns ? loop.vars.back() : ir::var("column");
  std::set<Expr> row_vars(loop.vars.begin(), loop.vars.end());
  row_vars.erase(column);
  const auto add = [&](const ir::Buffer& buffer, const ir::Exprs& indices, Touch::Kind kind, int64_t widest) {
    const auto uses = [&](const std::set<Expr>& vars) {
      return std::ranges::any_of(indices, [&](const Expr& index) { return ir::uses_any(index, vars); });
    };
    Touch touch{kind, uses(row_vars), uses({column}), follower.repeats};
    if (kind == Touch::Kind::Memory && touch.by_column) {
      const auto stride = arith::Analyzer().stride(ir::flatten(indices, buffer->shape), column);
      touch.step = std::min(std::abs(stride.value_or(1)), kLine) * buffer->dtype.bytes();
      if (stride == 1) touch.lanes = std::max<int64_t>(widest / buffer->dtype.bytes(), 1);
      if (buffer->scope == ir::Scope::Global)
        touch.lanes = std::min(touch.lanes, aligned_iterations(loop, buffer, indices));
      // A swizzle takes the conflicts out of a walk across a tile's rows.
      if (stride != 1 && buffer->scope == ir::Scope::Shared) touch.step = 0;
    }
    if (buffer->scope == ir::Scope::Fragment && touch.by_row != touch.by_column &&
        product(ir::static_shape(buffer)) == product(shape))
      touch.kind = Touch::Kind::Walk;
    touches.push_back(touch);
  };
  ir::walk(loop.body, [&](const ir::Stmt& stmt) {
    // Each thread of a row, or of a column, repeats what is computed for it.
    ir::for_each_expr(stmt, [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if (e->op == ir::Op::Math || e->op == ir::Op::Div)
          touches.push_back(
              {Touch::Kind::Registers, !row_vars.empty(), has_columns, follower.repeats * kFunction});
      });
    });
    if (const auto* sum = stmt.as<ir::Accumulate>())
      add(sum->reducer, sum->indices, Touch::Kind::Reduction, 0);
    ir::for_each_element(stmt, [&](const ir::Buffer& buffer, const ir::Exprs& indices, ir::Access access) {
      const int64_t widest = access != ir::Access::ReadWrite ? kWidestAccess
                             : chip.can_widen_atomic(stmt)   ? chip.widest_atomic_add(buffer->dtype)
                                                             : 0;
      add(buffer, indices, is_memory(buffer) ? Touch::Kind::Memory : Touch::Kind::Registers, widest);
    });
  });
}

}  // namespace

Fragment default_layout(const ir::Reduce& reduce, ThreadRange team) {
  const layout::Shape extents = *ir::as_ints(reduce.source.extents);
  int64_t vector = std::max<int64_t>(kWidestAccess / reduce.source.buffer->dtype.bytes(), 1);
  while (vector > 1 && (extents.back() % vector != 0 || product(extents) / vector < team.count)) vector /= 2;
  return Fragment::spread(extents, team, vector);
}

Fragment default_layout(const ir::Parallel& seed, const std::vector<Follower>& followers, ThreadRange team,
                        const Chip& chip) {
  const layout::Shape shape = *ir::as_ints(seed.extents);
  const int64_t columns = shape.back(), rows = product(shape) / columns;
  std::vector<Touch> touches;
  int64_t hint = 0, narrowest = 0;
  for (const Follower& follower : followers) {
    add_touches(follower, shape, chip, touches);
    const auto* loop = follower.stmt.as<ir::Parallel>();
    if (!loop || loop->extents != seed.extents || !ir::contains(loop->body, [](const ir::Stmt& stmt) {
          return ir::touches(stmt, ir::Scope::Global) || ir::touches(stmt, ir::Scope::Shared);
        }))
      continue;
    const int64_t width = preferred_vector_width(*loop, team, chip);
    narrowest = narrowest == 0 ? width : std::min(narrowest, width);
    if (loop->vector_width > 0) hint = width;
  }
  if (narrowest == 0) narrowest = preferred_vector_width(seed, team, chip);

  // Only deals that leave no thread idle are compared. On a tie, a row has one warp or less.
  std::optional<Deal> best;
  int64_t least = INT64_MAX;
  for (int64_t across = 1; team.count % across == 0 && team.count % chip.lanes == 0; across *= 2) {
    for (int64_t vector = 1; vector <= kWidestAccess && columns % (across * vector) == 0; vector *= 2) {
      const int64_t down = team.count / across;
      if (rows % down != 0 || (hint != 0 && vector != hint)) continue;
      const Deal deal{vector, across, down, rows / down, columns / across};
      int64_t cost = 0;
      for (const Touch& touch : touches) cost += touch.repeats * deal.cost(touch, chip.lanes);
      if (cost < least || (cost == least && across <= chip.lanes && vector <= narrowest))
        std::tie(best, least) = std::pair(deal, cost);
    }
  }
  const bool has_one_axis_of_rows =
      rows == 1 || std::ranges::count(shape, 1) + (columns > 1 ? 2 : 1) == std::ssize(shape);
  if (!best || !has_one_axis_of_rows) return Fragment::spread(shape, team, narrowest);
  const Expr &thread = Fragment::thread(), &reg = Fragment::reg();
  const Expr row = reg / best->columns * best->down + thread / best->across;
  const Expr run = reg % best->columns / best->vector * best->across + thread % best->across;
  return Fragment({rows, columns}, team, best->rows * best->columns,
                  {row, run * best->vector + reg % best->vector})
      .reshaped(shape);
}

}  // namespace tl::gpu
