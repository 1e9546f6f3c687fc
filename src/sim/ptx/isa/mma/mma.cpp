#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/memory/memory.h"
#include "sim/ptx/isa/mma/sparsity.h"
#include "sim/ptx/isa/sync/mbarrier.h"
#include "sim/ptx/isa/warp_wide.h"
#include "sim/ptx/machine/undefined.h"

// Lane 4g + t of a warp holds, of each fragment register r with p elements in it:
//
//   A  row g + 8 (r mod 2),  columns 4p (r / 2) + p t ...   (with 8 rows: row g, columns 4p r + p t ...)
//   B  column g,             rows    4p r + p t ...
//   C  element i: row g + 8 (i / 2), column 2t + i mod 2
//
// A sparse A is arranged as a dense one of half the depth, which has only the elements that it keeps.
//
// With block scales, a word has a `ue4m3` for each 16 along K. Of the two lanes of each four that a selector
// names, lane 4g + t has that of A's row g + 8 (t mod 2). The one lane that another names has B's column g.
namespace tl::sim::ptx::isa {
namespace {

using Bits = uint64_t;
constexpr int kColumns = 8, kMostRows = 16, kMostDepth = 64;
constexpr Type kWord{Type::Kind::Bits, 32};

struct Mma {
  Type d, a, b, c;
  uint8_t rows, depth;
  bool saturates;
  Sparsity sparsity{};
  bool is_scaled =
      false;  ///< Then the last six inputs are each operand's scales, byte selector and lane selector.

  static int per_register(Type type) { return std::max(1, 32 / type.bits()); }
  [[nodiscard]] int a_depth() const { return sparsity ? depth / 2 : depth; }
  [[nodiscard]] int a_registers() const { return rows * a_depth() / kWarpSize / per_register(a); }
  [[nodiscard]] int b_registers() const { return kColumns * depth / kWarpSize / per_register(b); }
  [[nodiscard]] int accumulator_registers(Type type) const { return rows / 4 / per_register(type); }
};

template <class T>
using Fragment = std::array<T, kWarpSize>;

/// Element `index` of the registers that start at `slots`, for every lane.
template <class T>
void unpack(Warp& warp, const Slot* slots, Type type, int index, Fragment<T>& values) {
  const int per_register = Mma::per_register(type), shift = index % per_register * type.bits();
  const Register& bits = warp[slots[index / per_register]];
  const auto fill = [&](const auto& convert) {
    for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = convert(bits[lane]);
  };
  if constexpr (std::is_same_v<T, int64_t>) {
    fill([&](Bits word) { return type.extend(word >> shift); });
  } else if constexpr (std::is_same_v<T, double>) {
    fill([](Bits word) { return std::bit_cast<double>(word); });
  } else if (type.format.exponent_bits == 8) {
    // The top of an `f32`. Tensor cores ignore the low bits of a `tf32`; they do not round.
    const uint32_t mask = ~uint32_t{0} << (23 - type.format.mantissa_bits);
    const int lift = 32 - type.bits() - shift;
    fill([&](uint32_t word) { return std::bit_cast<float>(word << lift & mask); });
  } else if (type.bits() == 16) {
    fill([&](uint32_t word) { return half_to_float(word >> shift); });
  } else {
    fill([&](Bits word) { return static_cast<float>(type.value_of(word >> shift)); });
  }
}

template <class T>
Bits accumulator_bits(const Mma& mma, T value) {
  if constexpr (std::is_integral_v<T>) {
    return mma.saturates ? std::clamp<T>(value, INT32_MIN, INT32_MAX) : value;
  } else {
    return mma.d.bits_of(value);
  }
}

constexpr int kScaleInputs = 3;

/// The lane whose word has the scales of a row of A, or of a column of B.
int lane_with_scales(Warp& warp, const Instruction& instruction, bool of_a, int line) {
  const Slot* inputs = &instruction.in.back() + 1 - (of_a ? 2 : 1) * kScaleInputs;
  const Bits byte = warp[inputs[1]][0] & 0xffff, selector = warp[inputs[2]][0] & 0xffff;
  if (byte != 0 || selector > (of_a ? 1U : 3U))
    Issuer{warp, instruction, 0}.invalid("four scales to a word cannot have the selectors {", byte, ", ",
                                         selector, "}");
  return static_cast<int>(line % 8 * 4 + (of_a ? 2 * selector + line / 8 : selector));
}

Slot scales_of(const Instruction& instruction, bool of_a) {
  return instruction.in[instruction.in.size() - (of_a ? 2 : 1) * size_t{kScaleInputs}];
}

/// Scales what `unpack` gave for one of an operand's registers. Each holds 8 elements, and a scale covers 16.
template <class T>
void apply_scales(Warp& warp, const Instruction& instruction, bool of_a, int first_line, int first_depth,
                  Fragment<T>& values) {
  static const Type kScale = Type::named("e4m3").value();
  const Register& words = warp[scales_of(instruction, of_a)];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Bits word = words[lane_with_scales(warp, instruction, of_a, first_line + lane / 4)];
    values[lane] *= static_cast<T>(kScale.value_of(word >> (first_depth + lane % 4 * 8) / 16 * 8 & 0x7f));
  }
}

/// Products are exact. They are summed in order in `T`; the ISA leaves order and rounding open.
template <class T>
void multiply(Warp& warp, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(warp, instruction, lanes);
  const auto mma = instruction.options<Mma>();
  const int halves = mma.rows / 8, per_register = Mma::per_register(mma.a), steps = mma.depth / 4;
  const Slot *a_slots = instruction.in.data(), *b_slots = a_slots + mma.a_registers(),
             *c_slots = b_slots + mma.b_registers();

  // A and B give depths to lanes in the same way, so depth is numbered here by (step, t).
  std::array<std::array<Fragment<T>, kMostDepth / 4>, kMostRows / 8> a;
  std::array<std::array<T, kColumns>, kMostDepth> b;
  for (int step = 0; step < steps; ++step) {
    for (int half = 0; half < halves && 4 * step < mma.a_depth(); ++half) {
      const int a_register = step / per_register * halves + half;
      unpack(warp, a_slots, mma.a, a_register * per_register + step % per_register, a[half][step]);
      if (mma.is_scaled) apply_scales(warp, instruction, true, 8 * half, step / 8 * 32, a[half][step]);
    }
    Fragment<T> values;
    unpack(warp, b_slots, mma.b, step, values);
    if (mma.is_scaled) apply_scales(warp, instruction, false, 0, step / 8 * 32, values);
    for (int t = 0; t < 4; ++t) {
      // Even columns first, as the accumulator's two elements have them.
      for (int column = 0; column < kColumns; ++column)
        b[4 * step + t][column % 2 * 4 + column / 2] = values[4 * column + t];
    }
  }

  std::array<Fragment<T>, 4> sums;
  for (int i = 0; i < 2 * halves; ++i) unpack(warp, c_slots, mma.c, i, sums[i]);
  const auto numbered = [&](int k) {
    return 4 * (k / (4 * per_register) * per_register + k % per_register) + k / per_register % 4;
  };
  for (int row = 0; mma.sparsity && row < mma.rows; ++row) {
    const int half = row / 8, g = row % 8;
    for (int kept = 0; kept < mma.a_depth(); ++kept) {
      const T factor = a[half][numbered(kept) / 4][4 * g + numbered(kept) % 4];
      const auto& row_of_b = b[numbered(mma.sparsity.depth(warp[instruction.in.back()], row, kept))];
      for (int i = 0; i < kColumns; ++i) sums[2 * half + i / 4][4 * g + i % 4] += factor * row_of_b[i];
    }
  }
  for (int half = 0; !mma.sparsity && half < halves; ++half) {
    Fragment<T> even = sums[2 * half], odd = sums[2 * half + 1];
    for (int k = 0; k < mma.depth; ++k) {
      const T* column_of_a = &a[half][k / 4][k % 4];
#pragma GCC unroll 8
      for (int g = 0; g < 8; ++g) {
        const T factor = column_of_a[4 * g];
        for (int t = 0; t < 4; ++t) even[4 * g + t] += factor * b[k][t];
        for (int t = 0; t < 4; ++t) odd[4 * g + t] += factor * b[k][4 + t];
      }
    }
    sums[2 * half] = even;
    sums[2 * half + 1] = odd;
  }

  for (size_t i = 0; i < instruction.out.size(); ++i) {
    Register& out = warp[instruction.out[i]];
    if (mma.d.bits() == 16) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        out[lane] = accumulator_bits(mma, sums[2 * i][lane]) | accumulator_bits(mma, sums[2 * i + 1][lane])
                                                                   << 16;
      }
    } else if constexpr (std::is_same_v<T, float>) {
      for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = std::bit_cast<uint32_t>(sums[i][lane]);
    } else {
      for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = accumulator_bits(mma, sums[i][lane]);
    }
  }
  ++warp.block.ledger.counts[instruction.pc].tensor_core_ops;
}

/// An undefined element of A spoils its row of the result, one of B its column, one of C itself.
void track_multiply(Warp& warp, const Instruction& instruction, Lanes) {
  const auto mma = instruction.options<Mma>();
  std::array<std::optional<Origin>, kMostRows> rows;
  std::array<std::optional<Origin>, kColumns> columns;
  const int b_first = mma.a_registers(), c_first = b_first + mma.b_registers();
  for (int input = 0; input < c_first; ++input) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      if (undefined::bits(warp, instruction.in[input])[lane] == 0) continue;
      (input < b_first ? rows[lane / 4 + 8 * input % mma.rows] : columns[lane / 4]) =
          warp.origins(instruction.in[input])[lane];
    }
  }
  for (int row = 0; mma.sparsity && row < mma.rows; ++row) {
    if (!rows[row]) rows[row] = mma.sparsity.spoilt(warp, instruction.in.back(), row);
  }

  const auto spoil_by_scales = [&](bool of_a, std::span<std::optional<Origin>> lines) {
    const Slot words = scales_of(instruction, of_a);
    for (int line = 0; line < std::ssize(lines); ++line) {
      const int lane = lane_with_scales(warp, instruction, of_a, line);
      if (undefined::bits(warp, words)[lane] != 0) lines[line] = warp.origins(words)[lane];
    }
  };
  if (mma.is_scaled) {
    spoil_by_scales(true, rows);
    spoil_by_scales(false, columns);
  }

  const int in_c = Mma::per_register(mma.c), in_d = Mma::per_register(mma.d);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    std::array<Bits, 4> marks{};
    std::array<Origin, 4> origins{};
    for (int i = 0; i < mma.rows / 4; ++i) {
      const Slot c = instruction.in[c_first + i / in_c];
      std::optional<Origin> origin = rows[lane / 4 + 8 * (i / 2)];
      if (!origin) origin = columns[lane % 4 * 2 + i % 2];
      if ((undefined::bits(warp, c)[lane] >> i % in_c * 16 & low_bits(mma.c.bits())) != 0)
        origin = warp.origins(c)[lane];
      if (!origin) continue;
      marks[i / in_d] |= low_bits(mma.d.bits()) << i % in_d * 16;
      origins[i / in_d] = *origin;
    }
    for (size_t i = 0; i < instruction.out.size(); ++i)
      undefined::mark(warp, instruction.out[i], lane, marks[i], origins[i]);
  }
}

void decode_mma(Decoder& d) {
  constexpr std::array<std::pair<uint8_t, uint8_t>, 8> kShapes{
      {{8, 4}, {8, 16}, {8, 32}, {16, 4}, {16, 8}, {16, 16}, {16, 32}, {16, 64}}};
  constexpr std::string_view kInputs = "f16 bf16 tf32 f64 e4m3 e5m2 e2m1 s8 u8 s4 u4",
                             kAccumulators = "f16 f32 f64 s32";
  const bool sparse = d.take("sp") || d.take("sp::ordered_metadata");
  const auto [rows, depth] = kShapes[d.require_one(
      {"m8n8k4", "m8n8k16", "m8n8k32", "m16n8k4", "m16n8k8", "m16n8k16", "m16n8k32", "m16n8k64"})];
  Mma mma{d.type(kAccumulators), d.type(kInputs), d.type(kInputs), d.type(kAccumulators), rows, depth,
          d.take("satfinite")};
  mma.is_scaled = d.take("block_scale");
  if (mma.is_scaled ? !d.take("kind::mxf4nvf4") || !d.take("scale_vec::4X") || !d.take("ue4m3") ||
                          !mma.a.is("e2m1") || sparse || depth != 64
                    : mma.a.is("e2m1"))
    d.unsupported("of the block-scaled and 4-bit float forms, only the dense one with `ue4m3` scales is");
  const auto arithmetic = [](Type type) {
    return !type.is_float() ? multiply<int64_t> : type.bits() == 64 ? multiply<double> : multiply<float>;
  };
  for (const Type type : {mma.b, mma.c, mma.d}) {
    if (arithmetic(type) != arithmetic(mma.a) || mma.a.bits() != mma.b.bits())
      d.malformed("has types that do not go together");
  }
  if (mma.b_registers() == 0 || (sparse && (mma.b_registers() != 4 || mma.a.bits() < 8 || mma.a.bits() > 32)))
    d.unsupported("this shape has a layout of its own");
  d.require_one({"row"});
  d.require_one({"col"});
  if (mma.a.is("f64")) d.take("rn");

  make_warp_wide(d, arithmetic(mma.a));
  d.instruction.track = track_multiply;
  d.outputs(mma.accumulator_registers(mma.d));
  d.inputs(mma.a, mma.a_registers() / (sparse ? 2 : 1));
  d.inputs(mma.b, mma.b_registers());
  d.inputs(mma.c, mma.accumulator_registers(mma.c));
  if (sparse) mma.sparsity = Sparsity::decode(d, mma.a);
  for (int operand = 0; mma.is_scaled && operand < 2; ++operand) {
    d.input(kU32);
    d.inputs(kU32, 2);
  }
  d.instruction.set_options(mma);
}

// `ldmatrix` and `stmatrix`: lane 8m + r gives the address of row r of matrix m. Lane 4g + t holds
// elements 2t and 2t + 1 of row g or, transposed, of column g.

struct MatrixTransfer {
  Decoder::Address address;
  int count;
  bool transposed;

  [[nodiscard]] Access access(Warp& warp, const Instruction& instruction) const {
    const auto rows = static_cast<Lanes>(low_bits(8 * count));
    if (warp.tainted()) undefined::require_defined(warp, instruction, instruction.in[0], rows);
    return {warp, rows, instruction.in[0], address.offset, address.space, 16};
  }
};

/// Calls `visit(lane, byte in the lane's registers, row, byte in the row)` for each element.
template <class Visit>
void for_each_element(int count, bool transposed, const Visit& visit) {
  for (int matrix = 0; matrix < count; ++matrix) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int i = 0; i < 2; ++i) {
        const int g = lane / 4, along = lane % 4 * 2 + i;
        visit(lane, 4 * matrix + 2 * i, 8 * matrix + (transposed ? along : g), 2 * (transposed ? g : along));
      }
    }
  }
}

template <bool kToRows>
void rearrange(const Payload& from, Payload& to, int count, bool transposed) {
  const auto each_move = [&](const auto& move) {
    for_each_element(count, transposed, [&](int lane, int in_lane, int row, int in_row) {
      kToRows ? move(row, in_row, lane, in_lane) : move(lane, in_lane, row, in_row);
    });
  };
  each_move([&](int to_row, int to_byte, int from_row, int from_byte) {
    std::memcpy(&to.data[to_row][to_byte], &from.data[from_row][from_byte], 2);
  });
  if (!from.tainted) return;
  to.taint();
  each_move([&](int to_row, int to_byte, int from_row, int from_byte) {
    const std::byte* marks = &from.undefined[from_row][from_byte];
    std::memcpy(&to.undefined[to_row][to_byte], marks, 2);
    if ((marks[0] | marks[1]) != std::byte{0}) to.origins[to_row] = from.origins[from_row];
  });
}

void load_matrices(Warp& warp, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(warp, instruction, lanes);
  const auto transfer = instruction.options<MatrixTransfer>();
  Payload rows, fragments;
  load(warp, instruction, transfer.access(warp, instruction), rows);
  rearrange<false>(rows, fragments, transfer.count, transfer.transposed);
  for (int i = 0; i < transfer.count; ++i) fragments.give(warp, instruction.out[i], lanes, 4 * i, kWord);
}

void store_matrices(Warp& warp, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(warp, instruction, lanes);
  const auto transfer = instruction.options<MatrixTransfer>();
  Payload rows, fragments;
  for (int i = 0; i < transfer.count; ++i) fragments.take(warp, instruction.in[1 + i], lanes, 4 * i, kWord);
  rearrange<true>(fragments, rows, transfer.count, transfer.transposed);
  store(warp, instruction, transfer.access(warp, instruction), rows);
}

void transpose_matrix(Warp& warp, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(warp, instruction, lanes);
  Payload before, rows, after;
  before.take(warp, instruction.in[0], lanes, 0, kWord);
  rearrange<true>(before, rows, 1, false);
  rearrange<false>(rows, after, 1, true);
  after.give(warp, instruction.out[0], lanes, 0, kWord);
}

void decode_eight_by_eight(Decoder& d, Handler run) {
  make_warp_wide(d, run);
  d.require_one({"m8n8"});
  d.type("b16");
  d.instruction.track = nullptr;
}

template <bool kStores>
void decode_matrix_transfer(Decoder& d) {
  decode_eight_by_eight(d, kStores ? store_matrices : load_matrices);
  MatrixTransfer transfer{.count = 1 << d.require_one({"x1", "x2", "x4"}), .transposed = d.take("trans")};
  if (!kStores) d.outputs(transfer.count);
  transfer.address = d.address(d.space());
  if (kStores) d.inputs(kWord, transfer.count);
  d.instruction.decisive = 0;  // Only some lanes give an address; `access` checks those.
  d.instruction.set_options(transfer);
}

void decode_movmatrix(Decoder& d) {
  decode_eight_by_eight(d, transpose_matrix);
  d.require_one({"trans"});
  d.output();
  d.input(kWord);
}

constexpr Opcode kOpcodes[] = {
    {"mma", decode_mma},
    {"ldmatrix", decode_matrix_transfer<false>},
    {"stmatrix", decode_matrix_transfer<true>},
    {"movmatrix", decode_movmatrix},
};

}  // namespace

Family mma() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
