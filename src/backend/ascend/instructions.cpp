// Copies and GEMMs as calls of Huawei's C interface.
//
// Global memory and UB are row-major. A matrix in L1 or L0 lies as [column group][row][32 bytes], and a group
// in L0C has 16 columns. In L1 the rows are those of the whole buffer. In L0 they are those of the region,
// since the cube unit takes no pitch, and the operands' columns always run along K.
#include <algorithm>

#include "analysis/knowledge.h"

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/inspect/print.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "layout/map.h"
#include "passes/guard.h"
#include "support/integer.h"

namespace tl::backend::ascend {

using ir::Access;
using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;
using ir::Stmt;

/// The selection for one statement.
class Selection {
 public:
  Selection(InstructionSelector& selector, const arith::Analyzer& known,
            const InstructionSelector::Slots& slots, Span span)
      : selector_(selector), context_(selector.context_), known_(known), slots_(slots), span_(span) {}

  Block select(const Stmt& stmt) {
    if (const auto* copy = match(stmt, kCopy)) select_copy(*copy);
    if (const auto* gemm = match(stmt, kGemm)) select_gemm(*gemm);
    if (const auto* fill = stmt.as<ir::Fill>()) select_fill(fill->destination);
    return std::move(out_);
  }

  /// An element of an on-chip buffer, in the flat memory of all its versions. A view of a tensor becomes flat
  /// too, since its strides may use values that are kept in variables by the time that it is printed.
  ir::Place flat_place(const Buffer& buffer, const ir::Exprs& indices) {
    if (is_global(buffer) && !buffer->viewed && !buffer->address && !buffer->dtype.is_sub_byte())
      return {buffer, indices};
    return at_offset(buffer, offset_in_memory(buffer, indices, known_, context_));
  }

 private:
  /// One axis of a copy.
  struct Axis {
    Expr extent;
    int source = 0;
    int destination = 0;
  };
  /// A region as its memory has it.
  struct Matrix {
    Buffer buffer;
    Expr plane;  ///< The offset of the matrix in its stack.
    Expr row;
    Expr column;
    Expr rows;
    Expr columns;
    Expr pitch;  ///< In rows.
    int group = 0;
  };

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... message) const {
    error("ascend-copy", span_, message...).raise();
  }

  [[nodiscard]] Expr simple(const Expr& e) const { return known_.simplify(e); }
  static Expr groups(const Expr& count, int size) { return (count + (size - 1)) / size; }

  void call(const Opcode& opcode, const ir::Exprs& args) {
    out_.emplace_back(
        Intrinsic{&opcode,
                  ir::map_all(args, [&](const Expr& e) { return e->dtype == ir::kPointer ? e : simple(e); })},
        span_);
  }

  Expr named_value(std::string name, const Expr& value) {
    if (value->args.empty()) return value;
    Expr var = ir::var(std::move(name), value->dtype);
    out_.emplace_back(ir::Let{var, value}, span_);
    return var;
  }

  /// Wraps what `emit` adds.
  void nest(const std::function<void()>& emit, const std::function<Stmt(Block)>& wrap) {
    Block outer = std::exchange(out_, {});
    emit();
    outer.push_back(wrap(std::move(out_)));
    out_ = std::move(outer);
  }
  void only_if(const Expr& given, const std::function<void()>& emit) {
    const Expr condition = simple(given);
    if (ir::is_int(condition, 1)) return emit();
    if (!ir::is_int(condition, 0))
      nest(emit, [&](Block body) { return Stmt(ir::If{condition, std::move(body)}, span_); });
  }
  void repeat(std::string name, const Expr& given, const std::function<void(const Expr&)>& emit) {
    const Expr count = simple(given);
    if (ir::is_int(count, 1)) return emit(ir::index(0));
    const Expr var = ir::var(std::move(name), count->dtype);
    known_.bind(var, arith::Interval{0, std::max<int64_t>(known_.bounds(count).max - 1, 0)});
    nest([&] { emit(var); }, [&](Block body) { return Stmt(ir::For{var, count, std::move(body)}, span_); });
  }

  ir::Place at_offset(const Buffer& buffer, Expr offset) {
    const Buffer& storage = buffer.storage();
    const ir::DType dtype = buffer->dtype.is_sub_byte() ? kFloat4Pair : buffer->dtype;
    if (buffer->dtype.is_sub_byte()) {
      require_multiple(offset, 2, "the first element", buffer);
      offset = offset / 2;
    }
    const Placement placement =
        is_global(storage) ? Placement{0, INT64_MAX / 16} : context_.compiled.program.placements.at(storage);
    const int64_t per_slot = placement.slot_bytes / dtype.bytes();
    auto [flat, is_new] = selector_.flat_.try_emplace(buffer);
    if (is_new) {
      flat->second = Buffer({.name = buffer->name,
                             .dtype = dtype,
                             .scope = storage->scope,
                             .shape = {ir::index(per_slot * placement.versions)},
                             .viewed = storage});
    }
    const auto slot = slots_.find(storage);
    return {flat->second, {slot == slots_.end() ? simple(offset) : slot->second * per_slot + simple(offset)}};
  }
  Expr address(const Buffer& buffer, const Expr& offset, Access access) {
    ir::Place place = at_offset(buffer, offset);
    return ir::address(place.buffer, std::move(place.indices), access);
  }
  Expr address(const Region& region, Access access) {
    const ir::Exprs origin = known_.simplify(region.origin);
    if (is_in(region.buffer, Memory::Main)) {
      const Expr byte =
          in_bytes(offset_in_memory(region.buffer, origin, known_, context_), region.buffer->dtype);
      if (const int64_t excess = ir::as_int(simple(byte % kBlockBytes)).value_or(0); excess != 0)
        refuse("a copy needs a 32-byte-aligned start in UB, but this part of `", region.buffer->name,
               "` starts ", excess, " bytes after one");
    }
    ir::Place place = flat_place(region.buffer, origin);
    return ir::address(place.buffer, std::move(place.indices), access);
  }

  /// In elements. The copy engines follow a layout that only moves or pads the rows.
  [[nodiscard]] Expr stride_of(const Buffer& buffer, int axis) const {
    const auto layout = context_.kernel.layouts.find(buffer);
    if (layout == context_.kernel.layouts.end()) return ir::strides_of(buffer)[axis];
    const ir::LayoutMap& map = layout->second.map;
    arith::Analyzer inside;
    for (size_t each = 0; each < map.vars.size(); ++each) inside.bind(map.vars[each], map.shape[each]);
    const auto stride = inside.stride(inside.simplify(layout::linearized(map)), map.vars[axis]);
    if (!stride || *stride < 0)
      refuse("the copy engines cannot follow the layout of `", buffer->name,
             "` here; copy between buffers in UB first");
    return ir::index(*stride);
  }

  void require_multiple(const Expr& value, int64_t unit, std::string_view what, const Buffer& buffer) const {
    if (known_.divisor(simple(value)) % unit != 0)
      refuse(what, " in `", buffer->name, "` must be a multiple of ", unit, ", but is `", simple(value), '`');
  }

  Matrix matrix(const Region& region, const Expr& given_pitch = ir::index(kAbsent)) const {
    const Buffer& buffer = region.buffer;
    const Tile& tile = context_.tiles.at(buffer.storage());
    const size_t rank = region.origin.size();
    if (rank < 2) refuse('`', buffer->name, "` must be a matrix");
    const size_t down = rank - (is_flipped(buffer, context_) ? 1 : 2);
    const size_t across = rank - (is_flipped(buffer, context_) ? 2 : 1);
    const Memory memory = memory_of(buffer);
    const int group = group_of(buffer);
    const int64_t all_rows =
        round_up(buffer->shape[down]->integer, tile.holds_scales            ? 1
                                               : tile.has_k_in_rows == true ? kScaleDepth
                                                                            : kFractalRows);
    const int64_t all_columns =
        round_up(buffer->shape[across]->integer, tile.has_k_in_rows == false ? kScaleDepth : group);
    const ir::Exprs stack(buffer->shape.begin(), buffer->shape.end() - 2);
    const Expr number =
        stack.empty() ? ir::index(0) : ir::flatten({region.origin.begin(), region.origin.end() - 2}, stack);
    Matrix made{buffer,
                number * (all_rows * all_columns),
                region.origin[down],
                region.origin[across],
                region.extents[down],
                region.extents[across],
                ir::index(all_rows),
                group};
    require_multiple(made.column, group, down < across ? "the first column" : "the first row", buffer);
    if (memory == Memory::L1) return made;
    const bool has_pitch = !ir::is_int(given_pitch, kAbsent);
    made.pitch = simple((has_pitch ? given_pitch : groups(made.rows, kFractalRows)) * kFractalRows);
    if (ir::as_int(made.pitch).value_or(0) > all_rows)
      refuse("`l0_pitch` is more than `", buffer->name, "` has room for");
    if (!has_pitch && !ir::is_int(simple(made.row), 0))
      refuse("a part of `", buffer->name, "` that does not start at its first row needs `l0_pitch`");
    require_multiple(made.row, kFractalRows, "the first row", buffer);
    return made;
  }
  Expr address(const Matrix& m, Access access) {
    if (memory_of(m.buffer) != Memory::L1)
      selector_.pitches_.push_back({m.buffer.storage(), m.pitch, ir::writes(access), span_});
    return address(m.buffer, m.plane + (m.column / m.group * m.pitch + m.row) * m.group, access);
  }

  // ---- Copies ----

  /// Pairs the axes of the two sides: those that are not 1, or else the last ones.
  std::vector<Axis> pair_axes(const Region& source, const Region& destination, bool transposes) const {
    const auto is_matrix = [](const Region& side) {
      return side.buffer->scope == ir::Scope::Shared && !is_in(side.buffer, Memory::Main);
    };
    const auto axes_of = [&](const Region& side, size_t count) {
      std::vector<int> axes;
      const size_t rank = side.extents.size();
      for (size_t axis = 0; axis < rank; ++axis) {
        if (!ir::is_int(side.extents[axis], 1) ||
            axis + std::max<size_t>(count, is_matrix(side) ? 2 : 0) >= rank)
          axes.push_back(static_cast<int>(axis));
      }
      return axes;
    };
    std::vector<int> from = axes_of(source, 0);
    std::vector<int> to = axes_of(destination, 0);
    if (from.size() != to.size()) {
      const size_t count = std::max(from.size(), to.size());
      from = axes_of(source, count);
      to = axes_of(destination, count);
    }
    if (transposes && from.size() >= 2) std::swap(from.back(), *(from.end() - 2));
    std::vector<Axis> axes;
    bool fits = from.size() == to.size();
    for (size_t n = 0; fits && n < from.size(); ++n) {
      const Expr& read = source.extents[from[n]];
      const Expr& written = destination.extents[to[n]];
      fits = is_in(source.buffer, Memory::L0C) || !ir::is_constant(read) || !ir::is_constant(written) ||
             read->integer <= written->integer;
      axes.push_back({simple(ir::min(read, written)), from[n], to[n]});
    }
    if (fits) return axes;
    error("copy-shape", span_, "cannot copy ", ir::shape_text(source.extents), " elements of `",
          source.buffer->name, "` to ", ir::shape_text(destination.extents), " elements of `",
          destination.buffer->name, '`')
        .raise();
  }

  /// By how many elements the on-chip side of a copy can start later along an axis.
  [[nodiscard]] int64_t step_along(const Region& side, int axis, bool loads) const {
    const Buffer& tile = side.buffer;
    const int from_end = static_cast<int>(side.origin.size()) - axis;
    if (is_in(tile, Memory::L0C)) return from_end <= 2 ? kFractalRows : 1;
    if (is_in(tile, Memory::L1)) return from_end == (is_flipped(tile, context_) ? 2 : 1) ? group_of(tile) : 1;
    if (context_.kernel.layouts.contains(tile)) return group_of(tile);
    // A load can start anywhere in a row, since it can pad the row on its left.
    if (loads && from_end == 1 && tile->dtype.bits >= 8 && tile->dtype.bits <= 32 &&
        is_contiguous(side, axis))
      return 1;
    return group_of(tile) / std::gcd<int64_t>(group_of(tile), known_.divisor(stride_of(tile, axis)));
  }

  /// How much of a copy lies before the start of its tensor.
  Expr skipped_before(const Region& tensor, int axis, int64_t step) {
    const Expr& origin = tensor.origin[axis];
    if (known_.divisor(origin) % step != 0) {
      out_.emplace_back(ir::Assert{ir::either(ir::ge(origin, 0), ir::eq(origin % step, 0)),
                                   concat("this copy starts before `", tensor.buffer->name,
                                          "` by other than a multiple of ", step,
                                          " elements, which the copy engines cannot leave out")},
                        span_);
    }
    const Expr steps = named_value("skipped", simple(ir::max(ir::unary(ir::Op::Neg, origin), 0) / step));
    if (steps->op == ir::Op::Var) known_.bind(steps, arith::Interval{0, INT32_MAX / step});
    return steps * step;
  }

  /// Leaves out what lies outside a tensor. Gives whether anything is left.
  Expr clip(Region& source, Region& destination, std::vector<Axis>& axes) {
    Expr any = ir::bool_const(true);
    for (const bool is_source : {true, false}) {
      const Region& side = is_source ? source : destination;
      for (int axis = 0; axis < std::ssize(side.origin); ++axis) {
        const Expr& size = side.buffer->shape[axis];
        if (side.buffer->scope != ir::Scope::Global) {
          if (known_.proves(ir::lt(size, side.origin[axis] + side.extents[axis])))
            error("slice-range", span_, "this copy reaches outside `", side.buffer->name,
                  "`, whose shape is ", ir::shape_text(side.buffer->shape))
                .raise();
          continue;
        }
        const auto paired = std::ranges::find(axes, axis, is_source ? &Axis::source : &Axis::destination);
        if (paired == axes.end()) {
          any = ir::both(any, ir::within({side.origin[axis]}, {size}));
          continue;
        }
        if (!known_.proves(ir::ge(side.origin[axis], 0))) {
          const Expr origin = side.origin[axis];
          const int64_t step = step_along(is_source ? destination : source,
                                          is_source ? paired->destination : paired->source, is_source);
          const int64_t length = ir::as_int(paired->extent).value_or(0);
          if (length > 0 && known_.divisor(origin) % length == 0) {
            any = ir::both(any, ir::ge(origin, 0));
          } else {
            const Expr skipped = skipped_before(side, axis, step);
            source.origin[paired->source] = source.origin[paired->source] + skipped;
            destination.origin[paired->destination] = destination.origin[paired->destination] + skipped;
            paired->extent = paired->extent - skipped;
            if (is_source && paired->destination + 1 == std::ssize(destination.origin))
              skipped_columns_ = skipped;
          }
        }
        if (known_.proves(ir::le(side.origin[axis] + paired->extent, size))) continue;
        const bool is_all_or_nothing =
            ir::as_int(paired->extent).value_or(0) > 0 &&
            known_.divisor(simple(size - side.origin[axis])) % paired->extent->integer == 0;
        if (is_all_or_nothing) any = ir::both(any, ir::lt(side.origin[axis], size));
        if (!is_all_or_nothing) paired->extent = simple(ir::min(paired->extent, size - side.origin[axis]));
      }
    }
    for (Axis& axis : axes) {
      const Expr is_positive = simple(ir::lt(ir::index(0), axis.extent));
      axis.extent = named_value(&axis == &axes.back() ? "columns" : "rows", axis.extent);
      if (!ir::is_int(is_positive, 1)) any = ir::both(any, ir::lt(ir::index(0), axis.extent));
    }
    return simple(any);
  }

  /// Loops over all but the last `kept` axes.
  void for_each_slab(Region source, Region destination, std::span<const Axis> axes, size_t kept,
                     const std::function<void(const Region&, const Region&)>& emit) {
    if (axes.size() <= kept) return emit(source, destination);
    repeat("slab", axes[0].extent, [&](const Expr& slab) {
      source.origin[axes[0].source] = source.origin[axes[0].source] + slab;
      destination.origin[axes[0].destination] = destination.origin[axes[0].destination] + slab;
      for_each_slab(source, destination, axes.subspan(1), kept, emit);
    });
  }

  Expr byte_stride(const Region& side, int axis) const {
    return simple(in_bytes(stride_of(side.buffer, axis), side.buffer->dtype));
  }
  [[nodiscard]] bool is_contiguous(const Region& side, int axis) const {
    return ir::is_int(stride_of(side.buffer, axis), 1);
  }
  void require_rows(const Region& side, int axis, const Axis& columns) const {
    if (!is_contiguous(side, axis) && !ir::is_int(columns.extent, 1))
      refuse("the rows of `", side.buffer->name, "` must be contiguous for this copy");
  }

  static Expr cache_mode(const Intrinsic& copy, int otherwise) {
    return ir::is_int(copy.args[kCacheMode], kAbsent) ? ir::index(otherwise) : copy.args[kCacheMode];
  }

  /// Between global memory and UB: rows of bytes.
  void move_rows(const Intrinsic& copy, const Region& source, const Region& destination,
                 const std::vector<Axis>& axes) {
    constexpr int kStoreWithoutAllocating = 4;
    const bool pads = ir::is_int(copy.args[kPads], 1);
    const ir::DType dtype = source.buffer->dtype;
    const int bytes = dtype.bytes();
    const Expr left =
        skipped_columns_ ? simple(skipped_columns_ % group_of(destination.buffer)) : ir::index(0);
    size_t outer = axes.size();
    Expr elements = ir::index(1);
    const auto continues = [&](const Axis& axis) {
      return ir::is_int(axis.extent, 1) ||
             (known_.proves_equal(stride_of(source.buffer, axis.source), elements) &&
              known_.proves_equal(stride_of(destination.buffer, axis.destination), elements));
    };
    while (outer > 0 && continues(axes[outer - 1]) &&
           ((!pads && ir::is_int(left, 0)) || outer == axes.size()))
      elements = simple(elements * axes[--outer].extent);
    if (dtype.is_sub_byte()) require_multiple(elements, 2, "the length of a row", source.buffer);
    const Expr length = simple(in_bytes(elements, dtype));
    const Expr rows = outer > 0 ? axes[outer - 1].extent : ir::index(1);
    const Expr from_stride = outer > 0 ? byte_stride(source, axes[outer - 1].source) : length;
    const Expr to_stride = outer > 0 ? byte_stride(destination, axes[outer - 1].destination) : length;
    const bool loads = source.buffer->scope == ir::Scope::Global;
    if (outer > 0)
      require_multiple(
          loads ? to_stride : from_stride,
          known_.proves_equal(loads ? to_stride : from_stride, length) && !pads ? 1 : kBlockBytes,
          "the distance in bytes between rows", (loads ? destination : source).buffer);
    for_each_slab(
        source, destination, std::span(axes).first(outer), 1, [&](const Region& from, const Region& to) {
          if (!loads) {
            return call(kUbToGlobal, {address(to, Access::Write), address(from, Access::Read), rows, length,
                                      cache_mode(copy, kStoreWithoutAllocating), to_stride, from_stride});
          }
          const Expr filled = length + left * bytes;
          const Expr padding =
              pads ? (groups(filled, kBlockBytes) * kBlockBytes - filled) / bytes : ir::index(0);
          Region block = to;
          if (!ir::is_int(left, 0)) block.origin.back() = block.origin.back() - left;
          call(kGlobalToUb,
               {address(block, Access::Write), address(from, Access::Read), rows, length, left, padding,
                ir::index(pads), cache_mode(copy, 0), from_stride,
                outer == 0 && !(ir::is_int(left, 0) && !pads) ? groups(filled, kBlockBytes) * kBlockBytes
                                                              : to_stride});
        });
  }

  void select_fill(const Region& region) {
    std::vector<Axis> axes(region.extents.size());
    for (int axis = 0; axis < std::ssize(axes); ++axis) axes[axis] = {region.extents[axis], axis, axis};
    for_each_slab(region, region, axes, 2, [&](const Region& slab, const Region&) {
      const Matrix m = matrix(slab);
      call(kFillL1,
           {address(m, Access::Write), ir::index(0), groups(m.columns, m.group), m.rows, m.pitch - m.rows});
    });
  }

  void load_l1(const Intrinsic& copy, const Region& source, const Region& destination, const Axis& down,
               const Axis& across) {
    const Matrix m = matrix(destination);
    const Axis& rows = is_flipped(destination.buffer, context_) ? across : down;
    const Axis& columns = is_flipped(destination.buffer, context_) ? down : across;
    const bool along_rows = is_contiguous(source, columns.source) || !is_contiguous(source, rows.source);
    require_rows(source, (along_rows ? columns : rows).source, along_rows ? columns : rows);
    const bool has_pairs = source.buffer->dtype.is_sub_byte();
    if (has_pairs && !along_rows)
      refuse("4-bit floats cannot be transposed on their way to L1; transpose them on their way to L0");
    call(kSetL1Layout, {ir::index(1), ir::index(1), m.pitch, ir::index(0)});
    call(along_rows ? kRowsToL1 : kColumnsToL1,
         {address(m, Access::Write), address(source, Access::Read),
          byte_stride(source, (along_rows ? rows : columns).source), cache_mode(copy, 0), rows.extent,
          has_pairs ? groups(columns.extent, 2) : columns.extent, ir::index(0), ir::index(0)});
    fill_up_depth(m, rows.extent, columns.extent);
  }

  /// A scaled GEMM multiplies whole runs of 64 along K, so zeros must follow the last that was loaded.
  void fill_up_depth(Matrix m, const Expr& rows, const Expr& columns) {
    const std::optional<bool> in_rows = context_.tiles.at(m.buffer.storage()).has_k_in_rows;
    // Several copies of constant sizes may make up one tile, and must not clear each other's parts.
    const Expr& size = m.buffer->shape.rbegin()[in_rows == true ? 1 : 0];
    const Expr region_end = simple(in_rows == true ? m.row + m.rows : m.column + m.columns);
    int64_t writers = 0;
    for (const Task& task : context_.root.tasks) {
      writers += std::ranges::count_if(task.touches, [&](const Touch& touch) {
        return touch.storage == m.buffer.storage() && ir::writes(touch.access);
      });
    }
    if (!in_rows || (writers > 1 && ir::is_constant(in_rows == true ? m.rows : m.columns) &&
                     !known_.proves(ir::lt(size - kScaleDepth, region_end))))
      return;
    const Expr end = *in_rows ? m.row + rows : groups(m.column + columns, m.group) * m.group;
    const Expr missing = simple(groups(end, kScaleDepth) * kScaleDepth - end);
    (*in_rows ? m.row : m.column) = end;
    only_if(ir::lt(ir::index(0), missing), [&] {
      const Expr height = *in_rows ? missing : rows;
      call(kFillL1, {address(m, Access::Write), ir::index(0), groups(*in_rows ? columns : missing, m.group),
                     height, m.pitch - height});
    });
  }

  void load_l0(const Matrix& from, const Matrix& to, bool transposes) {
    require_multiple(from.row, kFractalRows, "the first row", from.buffer);
    // It transposes squares, which for narrow types have several fractals and so must fit the destination.
    const int side = transposes ? std::max(from.group, kFractalRows) : 1;
    if (side > kFractalRows)
      require_multiple(from.columns, side, "the number of columns that are transposed", from.buffer);
    const Expr rows = groups(from.rows, side) * side;
    const Expr columns = groups(from.columns, side) * side;
    const bool is_left = is_in(to.buffer, Memory::L0A);
    call(transposes ? (is_left ? kTransposeToL0A : kTransposeToL0B) : (is_left ? kToL0A : kToL0B),
         {address(to, Access::Write), address(from.buffer, from.plane, Access::Read), from.row / kFractalRows,
          from.column / from.group, groups(rows, kFractalRows), groups(columns, from.group),
          from.pitch / kFractalRows, to.pitch / kFractalRows});
  }

  /// The hardware finds a tile's scales by the tile's own address.
  void load_scales(const Matrix& from, const Expr& tile, bool is_left) {
    call(is_left ? kScalesToL0A : kScalesToL0B,
         {tile, address(from.buffer, from.plane, Access::Read), from.column / kFractalRows, from.row,
          groups(from.columns, kFractalRows), from.rows, from.pitch, from.rows});
  }

  void store_l1(const Region& source, const Region& destination, const Axis& rows, const Axis& columns) {
    const Matrix m = matrix(destination);
    if (is_flipped(destination.buffer, context_)) refuse("scales must be loaded from global memory");
    require_multiple(columns.extent, m.group, "the number of columns", source.buffer);
    const auto pitch = fractal_pitch(source.buffer, m.group, context_);
    if (!pitch) {
      require_rows(source, columns.source, columns);
      require_multiple(byte_stride(source, rows.source), kBlockBytes, "the distance in bytes between rows",
                       source.buffer);
      return repeat("group", columns.extent / m.group, [&](const Expr& group) {
        Matrix strip = m;
        Region from = source;
        strip.column = m.column + group * m.group;
        from.origin[columns.source] = from.origin[columns.source] + group * m.group;
        call(kUbToL1, {address(strip, Access::Write), address(from, Access::Read), rows.extent, ir::index(1),
                       byte_stride(source, rows.source) / kBlockBytes - 1, ir::index(0)});
      });
    }
    require_multiple(source.origin.back(), m.group, "the first column", source.buffer);
    store_fractals(address(source, Access::Read), *pitch, m, rows.extent, columns.extent);
  }

  void store_fractals(const Expr& source, int64_t pitch, const Matrix& m, const Expr& rows,
                      const Expr& columns) {
    call(kUbToL1, {address(m, Access::Write), source, groups(columns, m.group), rows, ir::index(pitch) - rows,
                   m.pitch - rows});
  }

  void drain_l0c(const Intrinsic& copy, const Region& source, const Region& destination, const Axis& rows,
                 const Axis& columns) {
    constexpr int kToFloat16 = 1;
    constexpr int kToBFloat16 = 16;
    const Matrix m = matrix(source, copy.args[kPitch]);
    const auto pitch = fractal_pitch(destination.buffer, kFractalRows, context_);
    if (!pitch) require_rows(destination, columns.destination, columns);
    if (pitch) {
      require_multiple(destination.origin.back(), kFractalRows, "the first column", destination.buffer);
      require_multiple(columns.extent, kFractalRows, "the number of columns that are stored as fractals",
                       destination.buffer);
    }
    const ir::DType made = destination.buffer->dtype;
    const bool to_global = destination.buffer->scope == ir::Scope::Global;
    const int64_t split = copy.args[kSplitAxis]->integer;
    if (split == 0)
      require_multiple(m.columns, 2 * kFractalRows, "the number of columns that are split", source.buffer);
    if (!to_global && !pitch)
      require_multiple(byte_stride(destination, rows.destination), kBlockBytes,
                       "the distance in bytes between rows", destination.buffer);
    ir::Exprs args{address(destination, Access::Write),
                   address(m, Access::Read),
                   split == 0 ? m.columns : columns.extent,
                   split == 1 ? m.rows : rows.extent,
                   pitch ? ir::index(*pitch * kFractalRows) : stride_of(destination.buffer, rows.destination),
                   m.pitch};
    if (to_global) args.push_back(cache_mode(copy, 0));
    if (!to_global) {
      args.push_back(ir::is_int(copy.args[kVectorCore], kAbsent) ? ir::index(0) : copy.args[kVectorCore]);
      args.push_back(ir::index(split == kAbsent ? 0 : 2 - split));
    }
    args.push_back(copy.args[kCopyUnitFlag]);
    for (const int64_t control : {made == ir::kFloat16    ? kToFloat16
                                  : made == ir::kBFloat16 ? kToBFloat16
                                                          : 0,
                                  0, 0, pitch ? 0 : 1, 0, 0})
      args.push_back(ir::index(control));
    call(kSetL0cLayout, ir::indices({1, 0, 0}));
    call(to_global ? kL0cToGlobal : kL0cToUb, args);
  }

  void move_matrix(const Intrinsic& copy, const Region& source, const Region& destination, const Axis& rows,
                   const Axis& columns) {
    if (source.buffer->scope == ir::Scope::Global) return load_l1(copy, source, destination, rows, columns);
    if (is_in(source.buffer, Memory::Main)) return store_l1(source, destination, rows, columns);
    if (is_in(source.buffer, Memory::L0C)) return drain_l0c(copy, source, destination, rows, columns);
    const Tile& tile = context_.tiles.at(destination.buffer.storage());
    if (!tile.scales_of) {
      const bool transposes =
          ir::is_int(copy.args[kTransposes], 1) != is_flipped(destination.buffer, context_);
      return load_l0(matrix(source), matrix(destination, copy.args[kPitch]), transposes);
    }
    Region data = Region::whole(tile.scales_of);
    std::copy(destination.origin.begin(), destination.origin.end() - 2, data.origin.begin());
    if (!ir::is_int(destination.origin.back(), 0) || !ir::is_int(*(destination.origin.end() - 2), 0))
      refuse("scales must be loaded from their first element on");
    load_scales(matrix(source), address(data.buffer, matrix(data).plane, Access::Write),
                is_in(data.buffer, Memory::L0A));
  }

  /// Two whole buffers need only have as many elements.
  void match_shapes(Region& source, Region& destination) const {
    const auto from = ir::as_ints(source.squeezed_extents());
    const auto to = ir::as_ints(destination.squeezed_extents());
    if (!source.is_whole() || !destination.is_whole() || !from || !to || *from == *to ||
        product(*from) != product(*to))
      return;
    const auto is_plain = [&](const Region& side) {
      return memory_of(side.buffer) == Memory::Main && side.buffer->strides.empty() &&
             !side.buffer->dtype.is_sub_byte() && !context_.kernel.layouts.contains(side.buffer);
    };
    Region& reshaped = is_plain(source) ? source : destination;
    if (!is_plain(reshaped)) return;
    ir::BufferNode view = *reshaped.buffer;
    view.shape = (is_plain(source) ? destination : source).extents;
    view.viewed = reshaped.buffer.storage();
    reshaped = Region::whole(Buffer(std::move(view)));
  }

  /// As in TileLang, a whole tile in fractals goes to and from global memory as it lies, so that a tensor can
  /// be packed beforehand.
  void move_fractals_as_they_lie(Region& tile) const {
    const Buffer& buffer = tile.buffer;
    if (!is_in(buffer, Memory::Main) || !tile.is_whole()) return;
    const auto rows = fractal_pitch(buffer, group_of(buffer), context_);
    if (!rows && !fractal_pitch(buffer, kFractalRows, context_)) return;
    ir::BufferNode plain = *buffer;
    plain.viewed = buffer.storage();
    tile.buffer = Buffer(std::move(plain));
  }

  void select_copy(Intrinsic copy) {
    Region source = copy.operands[0].region;
    Region destination = copy.operands[1].region;
    const bool transposes = ir::is_int(copy.args[kTransposes], 1);
    if (is_in(source.buffer, Memory::Main) && !ir::is_int(copy.args[kPitch], kAbsent)) {
      const Matrix m = matrix(destination);
      return store_fractals(address(source, Access::Read), copy.args[kPitch]->integer, m, m.rows, m.columns);
    }
    if (source.buffer->scope == ir::Scope::Global) move_fractals_as_they_lie(destination);
    if (destination.buffer->scope == ir::Scope::Global) move_fractals_as_they_lie(source);
    // Clipping may move the first row, which must not change how the accumulator lies.
    if (is_in(source.buffer, Memory::L0C))
      copy.args[kPitch] = simple(matrix(source, copy.args[kPitch]).pitch / kFractalRows);
    if (!transposes) match_shapes(source, destination);
    std::vector<Axis> axes = pair_axes(source, destination, transposes);
    Region tile = destination;
    const Expr any = clip(source, destination, axes);
    if (memory_of(source.buffer) == Memory::Main && memory_of(destination.buffer) == Memory::Main)
      return only_if(any, [&] { move_rows(copy, source, destination, axes); });

    if (source.buffer->scope == ir::Scope::Global) {
      Expr is_full = any;
      for (const Axis& axis : std::span(axes).last(2))
        is_full = ir::both(is_full, ir::le(tile.extents[axis.destination], axis.extent));
      // A matrix is filled up with zeros, but one that a batch does not have is left alone.
      for (const Axis& axis : std::span(axes).first(axes.size() - 2)) {
        tile.origin[axis.destination] = destination.origin[axis.destination];
        tile.extents[axis.destination] =
            simple(ir::min(axis.extent, source.buffer->shape[axis.source] - source.origin[axis.source]));
      }
      only_if(ir::negation(is_full), [&] {
        select_fill(tile);
        call(kSyncPipe, {word(Pipe::MTE2)});
      });
    }
    only_if(any, [&] {
      for_each_slab(source, destination, axes, 2, [&](const Region& from, const Region& to) {
        move_matrix(copy, from, to, *(axes.end() - 2), axes.back());
      });
    });
  }

  // ---- GEMMs ----

  void multiply(const Intrinsic& gemm, const Matrix& c, const Expr& a, const Expr& b, const Expr& depth,
                const Expr& unit_flag, const Expr& clears) {
    call(gemm.operands.size() > 3 ? kScaledMmad : kMmad,
         {address(c, Access::ReadWrite), a, b, c.rows, depth, c.columns, unit_flag, ir::bool_const(true),
          ir::bool_const(false), clears});
  }

  void select_gemm(const Intrinsic& gemm) {
    const std::array sides{matrix(gemm.operands[0].region), matrix(gemm.operands[1].region)};
    const Matrix c = matrix(gemm.operands[2].region);
    const Expr& unit_flag = gemm.args[kGemmUnitFlag];
    const Expr& depth = sides[0].columns;
    if (!is_in(sides[0].buffer, Memory::L1))
      return multiply(gemm, c, address(sides[0], Access::Read), address(sides[1], Access::Read), depth,
                      unit_flag, gemm.args[kClears]);

    // K goes through the two halves of the staging memory in steps, each half under a mutex.
    const bool is_scaled = gemm.operands.size() > 3;
    const int bits = sides[0].buffer->dtype.bits;
    const int64_t unit = is_scaled ? kScaleDepth : std::max(kFractalRows, sides[0].group);
    int64_t step = round_up(sides[0].buffer->shape.back()->integer, unit);
    std::array<Buffer, 2> staging;
    for (const int side : {0, 1}) {
      const int64_t rows =
          round_up(std::min(known_.bounds(sides[side].rows).max, sides[side].pitch->integer), kFractalRows);
      const int64_t room = context_.compiled.program.placements.at(context_.staging[side]).slot_bytes;
      step = std::min(step, room * 8 / (std::max<int64_t>(rows, 1) * bits) / unit * unit);
      staging[side] = Buffer(
          {.dtype = sides[side].buffer->dtype, .scope = ir::Scope::Shared, .viewed = context_.staging[side]});
      if (step == 0)
        error("ascend-capacity", span_, memory_name(staging[side]), " has no room for ", rows, " rows of `",
              sides[side].buffer->name, '`')
            .raise();
    }
    const Expr steps = simple(groups(depth, static_cast<int>(step)));
    repeat("step", steps, [&](const Expr& number) {
      const Expr half = number % 2;
      const Expr part =
          simple(known_.divisor(depth) % step == 0 ? ir::index(step) : ir::min(depth - number * step, step));
      std::array<Expr, 2> operands;
      call(kLock, {word(Pipe::MTE1), half});
      for (const int side : {0, 1}) {
        Matrix from = sides[side];
        from.column = from.column + number * step;
        from.columns = part;
        const Expr plane =
            half * (context_.compiled.program.placements.at(context_.staging[side]).slot_bytes * 8 / bits);
        const Expr pitch = groups(from.rows, kFractalRows) * kFractalRows;
        load_l0(from, {staging[side], plane, ir::index(0), ir::index(0), from.rows, part, pitch, from.group},
                false);
        operands[side] = address(staging[side], plane, Access::Read);
        if (!is_scaled) continue;
        Matrix scales = matrix(gemm.operands[3 + side].region);
        scales.row = scales.row + number * (step / kScaleDepth);
        scales.rows = groups(part, kScaleDepth);
        load_scales(scales, operands[side], side == 0);
      }
      call(kUnlock, {word(Pipe::MTE1), half});
      call(kLock, {word(Pipe::M), half});
      // Only the last step may tell the FIX pipe that the result is ready.
      const Expr flag = ir::select(ir::lt(number + 1, steps), ir::min(unit_flag, 2), unit_flag);
      multiply(gemm, c, operands[0], operands[1], part, flag,
               ir::both(gemm.args[kClears], ir::eq(number, 0)));
      call(kUnlock, {word(Pipe::M), half});
    });
  }

  InstructionSelector& selector_;
  const Context& context_;
  arith::Analyzer known_;
  const InstructionSelector::Slots& slots_;
  Span span_;
  Expr skipped_columns_;  ///< Of a load, before the start of its tensor.
  Block out_;
};

Block InstructionSelector::select(const Block& task, const arith::Analyzer& known, const Slots& slots) {
  Block body = task;
  const auto reaches_global = [](const Stmt& stmt) {
    bool found = false;
    ir::for_each_element(stmt, [&](const Buffer& buffer, const ir::Exprs&, Access) {
      found |= buffer->scope == ir::Scope::Global;
    });
    return found;
  };
  if (context_.options.guard_global_accesses && ir::contains(body, reaches_global))
    body = passes::guard_global_accesses({.body = body, .safe_values = context_.kernel.safe_values}, known);
  body = analysis::rewrite_knowing(
      body, known, [&](const Stmt& stmt, const arith::Analyzer& here) -> std::optional<Block> {
        if (const auto* setter = match(stmt, kSet)) return setter->body;
        if (!match(stmt, kCopy) && !match(stmt, kGemm) && !stmt.as<ir::Fill>()) return std::nullopt;
        return Selection(*this, here, slots, stmt->span).select(stmt);
      });
  Selection elements(*this, known, slots, {});
  std::set<Buffer> already_flat;
  for (const auto& [buffer, flat] : flat_) already_flat.insert(flat);
  body = ir::map_places(body, [&](const ir::Place& place) {
    const bool stays = place.buffer->scope > ir::Scope::Shared || already_flat.contains(place.buffer);
    return stays ? place : elements.flat_place(place.buffer, place.indices);
  });

  // Each task names the addresses of its tensors anew, since they too may be kept in variables.
  Block named;
  std::map<Buffer, Buffer> renamed;
  std::set<Expr> own;
  ir::walk(body, [&](const Stmt& stmt) {
    if (const auto* let = stmt.as<ir::Let>()) own.insert(let->var);
    ir::for_each_access(stmt, [&](const Buffer& buffer, Access) {
      ir::BufferNode tensor = *buffer.storage();
      if (!tensor.address || own.contains(tensor.address) || renamed.contains(buffer.storage())) return;
      const Expr address = std::exchange(tensor.address, ir::var(tensor.name + "_address", ir::kPointer));
      named.emplace_back(ir::Let{tensor.address, address}, stmt->span);
      renamed.emplace(buffer.storage(), std::move(tensor));
    });
  });
  ir::append(named, renamed.empty() ? body : ir::replace_storage(body, renamed));
  return named;
}

void InstructionSelector::check_pitches() const {
  for (const Pitch& read : pitches_) {
    const auto writes = [&](const Pitch& each) { return each.written && each.tile == read.tile; };
    const auto may_agree = [&](const Pitch& each) {
      return writes(each) &&
             (each.rows == read.rows || !ir::is_constant(each.rows) || !ir::is_constant(read.rows));
    };
    const auto write = std::ranges::find_if(pitches_, writes);
    if (write == pitches_.end() || std::ranges::any_of(pitches_, may_agree)) continue;
    error("ascend-pitch", read.span, "this reads `", read.tile->name, "` as ", read.rows,
          " rows, but it was written as ", write->rows)
        .note(write->span, "written here")
        .help(
            "a tile in L0 is packed by the rows of the region; use the same on both sides, or give "
            "`l0_pitch`")
        .raise();
  }
}

}  // namespace tl::backend::ascend
