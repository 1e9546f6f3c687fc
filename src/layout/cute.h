#pragma once
#include <optional>
#include <string>

#include "ir/stmt.h"

/// CuTe's algebra of layouts. A layout pairs a nested shape with strides. An integer is split over a
/// shape with the first extent fastest, and each part is multiplied by its stride:
///
///   (2,3):(3,1)     x  0  1  2  3  4  5
///                   f  0  3  1  4  2  5
///
/// A stride `k@a` steps axis `a` of a coordinate by `k`, so `(2,3):(1@0,1@1)` gives (x % 2, x / 2).
/// Extents and strides may be symbolic; what must divide is then taken to. Misuse raises a `layout`
/// diagnostic.
namespace tl::layout::cute {

/// An index, possibly along a basis vector, or a list of tuples.
struct Tuple {
  Tuple(int64_t number);  // NOLINT(google-explicit-constructor): shapes are written as numbers.
  Tuple(ir::Expr index, std::vector<int> basis = {})
      : value(std::move(index)), basis(std::move(basis)) {}  // NOLINT(google-explicit-constructor)
  static Tuple of(std::vector<Tuple> items);

  [[nodiscard]] bool is_leaf() const { return static_cast<bool>(value); }
  [[nodiscard]] size_t rank() const { return is_leaf() ? 1 : items.size(); }
  /// A leaf is its own only item.
  [[nodiscard]] const Tuple& operator[](size_t i) const;
  [[nodiscard]] std::vector<Tuple> leaves() const;
  bool operator==(const Tuple&) const = default;

  ir::Expr value;
  std::vector<int> basis;  ///< The axis, then the axis within that one, and so on.
  std::vector<Tuple> items;
};

/// Item by item, where what is missing is 0. A basis vector counts as the coordinate that it names.
[[nodiscard]] Tuple operator+(const Tuple& a, const Tuple& b);
/// One side must be a plain index.
[[nodiscard]] Tuple operator*(const Tuple& a, const Tuple& b);
[[nodiscard]] ir::Expr product(const Tuple& shape);
/// Whether both are nested alike.
[[nodiscard]] bool congruent(const Tuple& a, const Tuple& b);
/// Whether every coordinate of the shape `a` is one of `b`.
[[nodiscard]] bool compatible(const Tuple& a, const Tuple& b);

struct Layout {
  Layout(Tuple shape, Tuple stride);
  /// With these as its modes.
  static Layout of(const std::vector<Layout>& modes);

  [[nodiscard]] size_t rank() const { return shape.rank(); }
  [[nodiscard]] Layout operator[](size_t mode) const { return {shape[mode], stride[mode]}; }
  [[nodiscard]] std::vector<Layout> modes() const;
  [[nodiscard]] std::vector<Layout> leaves() const;
  [[nodiscard]] Tuple operator()(const Tuple& coordinate) const;
  bool operator==(const Layout&) const = default;

  Tuple shape, stride;
};

[[nodiscard]] Layout column_major(const Tuple& shape);
[[nodiscard]] Layout row_major(const Tuple& shape);
/// Gives each coordinate itself.
[[nodiscard]] Layout identity(const Tuple& shape);

[[nodiscard]] inline ir::Expr size(const Layout& layout) { return product(layout.shape); }
/// The span of the values, along each axis.
[[nodiscard]] Tuple coshape(const Layout& layout);

[[nodiscard]] Layout flatten(const Layout& layout);
/// The same function with the fewest modes, of which none is merged beyond `most_extent`.
[[nodiscard]] Layout coalesce(const Layout& layout, std::optional<int64_t> most_extent = {});
/// Without the modes that do not move.
[[nodiscard]] Layout filter(const Layout& layout);
/// The modes that move, by growing stride. The strides must be constants.
[[nodiscard]] Layout sorted(const Layout& layout);

/// `a(b(x))`, shaped like `b`. Each mode of `b` is composed on its own, so their values must add up
/// without a carry between the modes of `a`. Nothing if a mode does not divide those of `a`.
[[nodiscard]] std::optional<Layout> try_composition(const Layout& a, const Layout& b);
[[nodiscard]] Layout composition(const Layout& a, const Layout& b);
/// The copies of `layout` that fill its gaps and reach `cotarget`.
[[nodiscard]] Layout complement(const Layout& layout, const ir::Expr& cotarget);
/// The longest `r` with `layout(r(x)) == x`.
[[nodiscard]] Layout right_inverse(const Layout& layout);
/// `l` with `l(layout(x)) == x`, where `layout` is injective.
[[nodiscard]] Layout left_inverse(const Layout& layout);

/// (within a tile, which tile)
[[nodiscard]] Layout logical_divide(const Layout& layout, const Layout& tiler);
/// (within `block`, which copy), with the copies arranged as `tiler`.
[[nodiscard]] Layout logical_product(const Layout& block, const Layout& tiler);
/// The same, with the modes of the copies at the top.
[[nodiscard]] Layout tiled_product(const Layout& block, const Layout& tiler);
/// The same, with each mode of `block` beside that of the copies.
[[nodiscard]] Layout blocked_product(const Layout& block, const Layout& tiler);

/// A box, as the value at its corner and a layout from there. Modes cut down to one are left out.
[[nodiscard]] std::pair<Tuple, Layout> restricted(const Layout& layout, const ir::Exprs& starts,
                                                  const ir::Exprs& extents);

// cute_text.cpp: `((2,4),8):((1@0,2@0),1@1)`

[[nodiscard]] std::string to_string(const Tuple& tuple);
[[nodiscard]] std::string to_string(const Layout& layout);
[[nodiscard]] Tuple parse_tuple(std::string_view text);
[[nodiscard]] Layout parse_layout(std::string_view text);

}  // namespace tl::layout::cute
