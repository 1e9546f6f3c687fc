// A matrix in L1 or L0 lies as [column group][row][32 bytes]; a group in L0C has 16 columns.
#include "sim/ascend/engines.h"

#include <algorithm>
#include <cmath>

#include "support/integer.h"

namespace tl::sim::ascend {
namespace {

using ir::Access;
using ir::DType;
using ir::ascend::kBlockBytes;
using ir::ascend::kFractalRows;
using Bytes = std::vector<std::byte>;

class Engine {
 public:
  Engine(const Issued& call, Memories& memories) : call_(call), site_(*call.site), memories_(memories) {}

  /// (UB, global, rows, bytes, elements of padding on the left and on the right, pads with the register's
  /// value, cache, global stride, UB stride)
  void load_rows() {
    require_aligned(0);
    const int width = type(0).bytes();
    for (int64_t row = 0; row < at(2); ++row) {
      std::byte* to = reach(0, row * at(9), at(3) + (at(4) + at(5)) * width, Access::Write);
      const std::byte* from = reach(1, row * at(8), at(3), Access::Read);
      std::memcpy(to + at(4) * width, from, at(3));
      // Otherwise the padding repeats the row's first element.
      const Word pad = at(6) != 0 || at(4) == 0 ? call_.registers.pad : read_element(from, type(0));
      for (int64_t element = 0; element < at(4) + at(5); ++element)
        write_element(to + element * width + (element < at(4) ? 0 : at(3)), type(0), pad);
    }
  }

  /// (global, UB, rows, bytes, cache, global stride, UB stride)
  void store_rows() {
    require_aligned(1);
    for (int64_t row = 0; row < at(2); ++row)
      store_global(row * at(5), {reach(1, row * at(6), at(3), Access::Read), static_cast<size_t>(at(3))});
  }

  /// (L1, global, global stride, cache, rows, columns). The last group is filled up with zeros.
  void load_l1() {
    const bool transposes = site_.opcode->has(ir::ascend::kTransposing);
    const int64_t width = type(0).bytes();
    const int64_t group = kBlockBytes / width;
    const int64_t rows = at(4);
    const int64_t columns = at(5);
    std::vector<const std::byte*> lines;
    lines.reserve(std::max<int64_t>(transposes ? columns : rows, 0));
    for (int64_t line = 0; line < (transposes ? columns : rows); ++line)
      lines.push_back(reach(1, line * at(2), (transposes ? rows : columns) * width, Access::Read));
    for (int64_t first = 0; first < columns; first += group) {
      std::byte* to =
          reach(0, first / group * call_.l1_pitch * kBlockBytes, rows * kBlockBytes, Access::Write);
      const int64_t count = std::min(group, columns - first);
      std::memset(to, 0, rows * kBlockBytes);
      for (int64_t row = 0; row < rows; ++row, to += kBlockBytes) {
        if (!transposes) std::memcpy(to, lines[row] + first * width, count * width);
        for (int64_t column = 0; transposes && column < count; ++column)
          std::memcpy(to + column * width, lines[first + column] + row * width, width);
      }
    }
  }

  /// (L1, 0, runs, blocks in each, blocks between)
  void fill_l1() {
    for (int64_t run = 0; run < at(2) && at(3) > 0; ++run)
      std::memset(reach(0, run * (at(3) + at(4)) * kBlockBytes, at(3) * kBlockBytes, Access::Write), 0,
                  at(3) * kBlockBytes);
  }

  /// (L1, UB, runs, blocks in each, blocks between in UB, blocks between in L1)
  void store_l1() {
    require_aligned(1);
    const int64_t bytes = at(3) * kBlockBytes;
    for (int64_t run = 0; run < at(2); ++run)
      write(0, run * (at(3) + at(5)) * kBlockBytes,
            {reach(1, run * (at(3) + at(4)) * kBlockBytes, bytes, Access::Read), static_cast<size_t>(bytes)});
  }

  /// (L0, L1, first row, first group, rows, groups, L1's pitch, L0's pitch), with rows counted in sixteens
  void load_l0() {
    const int64_t width = type(0).bytes();
    const int64_t group = kBlockBytes / width;
    const int64_t rows = at(4) * kFractalRows;
    std::vector<const std::byte*> groups;
    groups.reserve(std::max<int64_t>(at(5), 0));
    for (int64_t each = 0; each < at(5); ++each)
      groups.push_back(reach(1, ((at(3) + each) * at(6) + at(2)) * kFractalRows * kBlockBytes,
                             rows * kBlockBytes, Access::Read));
    const bool transposes = site_.opcode->has(ir::ascend::kTransposing);
    // A byte has two 4-bit elements, which are transposed one by one.
    const int64_t parts = transposes && type(0).is_sub_byte() ? 2 : 1;
    const int64_t across = group * parts;
    const int64_t new_rows = transposes ? at(5) * across : rows;
    for (int64_t each = 0; each < (transposes ? rows / across : at(5)); ++each) {
      std::byte* to =
          reach(0, each * at(7) * kFractalRows * kBlockBytes, new_rows * kBlockBytes, Access::Write);
      if (!transposes) std::memcpy(to, groups[each], rows * kBlockBytes);
      for (int64_t element = 0; transposes && element < new_rows * across; ++element) {
        const int64_t row = element / across;
        const std::byte* from = groups[row / across] + (each * across + element % across) * kBlockBytes;
        if (parts == 1) std::memcpy(to + element * width, from + row % across * width, width);
        if (parts == 2) set_half_byte(to, element, half_byte(from, row % across));
      }
    }
  }

  /// (the tile in L0, L1, first 16 rows, first pair, sixteens of rows, pairs, L1's pitch, L0's pitch)
  void load_scales() {
    const int64_t bytes = at(5) * kBlockBytes;
    std::byte* to = scales(0, at(4) * at(7) * kBlockBytes, Access::Write);
    for (int64_t rows = 0; rows < at(4); ++rows)
      std::memcpy(to + rows * at(7) * kBlockBytes,
                  reach(1, ((at(2) + rows) * at(6) + at(3)) * kBlockBytes, bytes, Access::Read), bytes);
  }

  /// (L0C, L0A, L0B, m, k, n, unit flag, true, false, clears)
  void multiply() {
    if (at(3) <= 0 || at(5) <= 0) return;
    if (type(0) == ir::kInt32) return multiply_as<uint32_t>();
    multiply_as<float>();
  }

  /// (global, L0C, columns, rows, global stride in elements, L0C's pitch, ...)
  void drain_to_global() {
    const int64_t length = at(2) * type(0).bytes();
    const Bytes rows = read_result();
    for (int64_t row = 0; row < at(3); ++row)
      store_global(row * at(4) * type(0).bytes(), std::span(rows).subspan(row * length, length));
  }

  /// (UB, L0C, columns, rows, UB's stride in elements, L0C's pitch, vector core, 1 to split rows or 2
  /// columns, ...). Unless operand 12 asks for rows, UB gets fractals, and the stride is that of their
  /// groups.
  void drain_to_ub() {
    require_aligned(0);
    const int64_t width = type(0).bytes();
    const int64_t split = at(7);
    const int64_t rows = split == 1 ? at(3) / 2 : at(3);
    const int64_t columns = split == 2 ? at(2) / 2 : at(2);
    const Bytes all = read_result();
    for (int64_t half = 0; half < (split == 0 ? 1 : 2); ++half) {
      memories_.choose_vector_core(split == 0 ? at(6) : half, site_.span);
      const int64_t first = half * (split == 1 ? rows * columns : columns);
      for (int64_t column = 0; at(12) == 0 && column < columns; column += kFractalRows) {
        for (int64_t row = 0; row < rows; ++row)
          write(0, (column / kFractalRows * at(4) + row * kFractalRows) * width,
                std::span(all).subspan((first + row * at(2) + column) * width,
                                       std::min<int64_t>(kFractalRows, columns - column) * width));
      }
      if (at(12) == 0) continue;
      const int64_t together = at(4) == columns && split != 2 ? rows : 1;
      for (int64_t row = 0; row < rows; row += together)
        write(0, row * at(4) * width,
              std::span(all).subspan((first + row * at(2)) * width, together * columns * width));
    }
  }

 private:
  [[nodiscard]] int64_t at(size_t operand) const { return call_.values[operand]; }
  [[nodiscard]] DType type(size_t operand) const { return site_.operands[operand].dtype; }
  [[nodiscard]] int storage(size_t operand) const { return site_.operands[operand].storage; }
  [[nodiscard]] int64_t start(size_t operand) const { return at(operand) * type(operand).bytes(); }

  std::byte* reach(size_t operand, int64_t offset, int64_t bytes, Access access) {
    return memories_.reach(storage(operand), start(operand) + offset, bytes, access, site_.span);
  }
  void write(size_t operand, int64_t offset, std::span<const std::byte> bytes) {
    memories_.write(storage(operand), start(operand) + offset, bytes, site_.span);
  }
  void require_aligned(size_t operand) const {
    memories_.require_aligned(storage(operand), start(operand), site_.span);
  }
  std::byte* scales(size_t operand, int64_t bytes, Access access) {
    return memories_.scales(storage(operand), start(operand), bytes, access, site_.span);
  }

  /// The atomic mode's own type decides how the bytes are taken, whatever the tensor's is.
  void store_global(int64_t offset, std::span<const std::byte> bytes) {
    const auto& [name, op, dtype] = call_.registers.atomic;
    if (dtype == ir::kVoid) return write(0, offset, bytes);
    std::byte* to = reach(0, offset, std::ssize(bytes), Access::ReadWrite);
    for (size_t at = 0; at + dtype.bytes() <= bytes.size(); at += dtype.bytes())
      write_element(to + at, dtype,
                    combine(op, dtype, read_element(to + at, dtype), read_element(&bytes[at], dtype)));
  }

  /// Row-major, in the destination's type.
  Bytes read_result() {
    const int64_t columns = at(2);
    const int64_t rows = at(3);
    const int width = type(0).bytes();
    Bytes all(rows * columns * width);
    for (int64_t first = 0; first < columns; first += kFractalRows) {
      const std::byte* from = reach(1, first * at(5) * 4, rows * kFractalRows * 4, Access::Read);
      const int64_t count = std::min<int64_t>(kFractalRows, columns - first);
      for (int64_t row = 0; row < rows; ++row, from += int64_t{kFractalRows} * 4) {
        std::byte* to = &all[(row * columns + first) * width];
        if (width == 4) std::memcpy(to, from, count * 4);
        for (int64_t column = 0; width != 4 && column < count; ++column)
          write_element(to + column * width, type(0),
                        from_real(as_float(read_element(from + column * 4, ir::kFloat32)), type(0)));
      }
    }
    return all;
  }

  [[nodiscard]] float factor(Word bits, DType dtype) const {
    if (dtype == ir::kBFloat16) return as_float(bits << 16);
    if (dtype.bytes() == 1) return tiny_[bits];
    if (dtype == ir::kFloat16) return half_to_float(static_cast<uint32_t>(bits));
    if (dtype != ir::kFloat32 || !call_.registers.hf32) return static_cast<float>(to_real(bits, dtype));
    const auto rounding = call_.registers.hf32_to_even ? Rounding::NearestEven : Rounding::NearestAway;
    return static_cast<float>(decode(encode(as_float(bits), kTensorFloat, rounding), kTensorFloat));
  }

  /// As [16 rows][k][row], with zeros in the rows past the last.
  template <class Number>
  std::vector<Number> read_operand(size_t operand, int64_t rows) {
    constexpr int kScaleDepth = 32;
    constexpr int kScaleBias = 127;
    const DType dtype = type(operand).lane();
    const int64_t depth = std::max<int64_t>(at(4), 0);
    const int64_t group = kBlockBytes * 8 / dtype.bits;
    for (Word code = 0; dtype.is_tiny() && code < 1 << dtype.bits; ++code)
      tiny_[code] = static_cast<float>(to_real(code, dtype));
    const int64_t pitch = round_up(rows, kFractalRows);
    const int64_t pairs = ceil_div(depth, 2 * kScaleDepth);
    const std::byte* exponents =
        site_.opcode == &ir::ascend::kScaledMmad ? scales(operand, pitch * pairs * 2, Access::Read) : nullptr;
    std::vector<Number> all(pitch * depth);
    for (int64_t first = 0; first < depth; first += group) {
      const std::byte* from =
          reach(operand, first / group * pitch * kBlockBytes, rows * kBlockBytes, Access::Read);
      for (int64_t row = 0; row < rows; ++row) {
        Number* to = &all[(row / kFractalRows * depth + first) * kFractalRows + row % kFractalRows];
        const auto scale = [&](int64_t k) {
          const int64_t pair =
              (row / kFractalRows * pairs + k / (2 * kScaleDepth)) * kFractalRows + row % kFractalRows;
          const auto exponent = static_cast<int>(exponents[pair * 2 + k / kScaleDepth % 2]);
          return exponent == UINT8_MAX ? NAN : std::ldexp(1.0F, exponent - kScaleBias);
        };
        const float scales[] = {exponents ? scale(first) : 1,
                                exponents && group > kScaleDepth ? scale(first + kScaleDepth) : 1};
        for (int64_t k = 0; k < std::min(group, depth - first); ++k) {
          const std::byte* line = from + row * kBlockBytes;
          const Word bits =
              dtype.is_sub_byte() ? half_byte(line, k) : read_element(line + k * dtype.bytes(), dtype);
          if constexpr (std::is_same_v<Number, float>) {
            to[k * kFractalRows] = factor(bits, dtype) * scales[k / kScaleDepth];
          } else {
            to[k * kFractalRows] = static_cast<Number>(bits);
          }
        }
      }
    }
    return all;
  }

  template <class Number>
  void multiply_as() {
    const int64_t rows = at(3);
    const int64_t depth = std::max<int64_t>(at(4), 0);
    const std::vector<Number> a = read_operand<Number>(1, rows);
    const std::vector<Number> b = read_operand<Number>(2, at(5));
    using Row = std::array<Number, kFractalRows>;
    for (int64_t first = 0; first < at(5); first += kFractalRows) {
      std::byte* result =
          reach(0, first * round_up(rows, kFractalRows) * 4, rows * static_cast<int64_t>(sizeof(Row)),
                at(9) == 0 ? Access::ReadWrite : Access::Write);
      for (int64_t row = 0; row < rows; ++row, result += sizeof(Row)) {
        Row sums{};
        if (at(9) == 0) std::memcpy(sums.data(), result, sizeof(Row));
        const Number* left = a.data() + row / kFractalRows * depth * kFractalRows + row % kFractalRows;
        const Number* right = b.data() + first * depth;
        for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
          for (int column = 0; column < kFractalRows; ++column)
            sums[column] += left[k * kFractalRows] * right[k * kFractalRows + column];
        }
        std::memcpy(result, sums.data(), sizeof(Row));
      }
    }
  }

  const Issued& call_;
  const Site& site_;
  Memories& memories_;
  std::array<float, 256> tiny_;  ///< The values of an operand's codes, if it has at most 8 bits.
};

struct Entry {
  Family family;
  Pipe pipe;
  void (Engine::*run)();
};
constexpr Entry kEntries[] = {{Family::GlobalToUb, Pipe::MTE2, &Engine::load_rows},
                              {Family::UbToGlobal, Pipe::MTE3, &Engine::store_rows},
                              {Family::GlobalToL1, Pipe::MTE2, &Engine::load_l1},
                              {Family::FillL1, Pipe::MTE2, &Engine::fill_l1},
                              {Family::UbToL1, Pipe::MTE3, &Engine::store_l1},
                              {Family::L1ToL0, Pipe::MTE1, &Engine::load_l0},
                              {Family::ScalesToL0, Pipe::MTE1, &Engine::load_scales},
                              {Family::Mmad, Pipe::M, &Engine::multiply},
                              {Family::L0cToGlobal, Pipe::FIX, &Engine::drain_to_global},
                              {Family::L0cToUb, Pipe::FIX, &Engine::drain_to_ub}};

}  // namespace

std::optional<Pipe> engine_of(Family family) {
  const Entry* entry = std::ranges::find(kEntries, family, &Entry::family);
  return entry == std::end(kEntries) ? std::nullopt : std::optional(entry->pipe);
}

std::optional<std::pair<int, int>> unit_flag_of(Family family) {
  if (family == Family::Mmad) return std::pair(6, 0);
  if (family == Family::L0cToGlobal) return std::pair(7, 1);
  if (family == Family::L0cToUb) return std::pair(8, 1);
  return std::nullopt;
}

void run_engine(const Issued& call, Memories& memories) {
  Engine engine(call, memories);
  (engine.*std::ranges::find(kEntries, call.site->opcode->family, &Entry::family)->run)();
}

}  // namespace tl::sim::ascend
