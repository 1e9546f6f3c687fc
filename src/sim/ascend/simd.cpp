// The SIMD calls. A predicate has a byte for each byte of a register; a lane is active if its first one is
// set.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/instructions/ascend_simd.h"
#include "sim/ascend/code.h"

namespace tl::sim::ascend {
namespace {

using ir::Access;
using ir::DType;
using ir::Op;
using ir::ascend::kBlockBytes;
using ir::ascend::kRegisterBytes;
using ir::ascend::Meaning;
using namespace ir::ascend::simd;  // NOLINT(google-build-using-namespace)
using Bytes = std::array<std::byte, kRegisterBytes>;

/// A register as lanes, or a scalar as the same value in all of them.
struct Vector {
  std::byte* data = nullptr;
  DType lane;
  bool is_scalar = false;

  [[nodiscard]] int width() const { return lane.bits / 8; }
  [[nodiscard]] int size() const { return kRegisterBytes / width(); }
  Word operator[](int index) const { return read_element(is_scalar ? data : data + index * width(), lane); }
  void set(int index, Word value) const { write_element(data + index * width(), lane, value); }
  [[nodiscard]] bool selects(int index, int lane_width) const {
    return data[index * lane_width] != std::byte{0};
  }
};

Vector operand(const Lanes& call, size_t which) {
  const Operand& given = call.site.operands[which];
  return {reinterpret_cast<std::byte*>(call.frame + given.word),
          given.dtype.is_sub_byte() ? ir::kUInt8 : given.dtype.lane(), given.dtype.lanes == 1};
}
Vector last_operand(const Lanes& call) { return operand(call, call.site.operands.size() - 1); }

/// Sets each lane of the first operand. The result may be an operand too.
template <class Each>
void generate(const Lanes& call, const Each& each, size_t which = 0) {
  const Vector result = operand(call, which);
  Bytes made;
  const Vector lanes{made.data(), result.lane};
  for (int lane = 0; lane < lanes.size(); ++lane) lanes.set(lane, each(lane));
  std::memcpy(result.data, made.data(), kRegisterBytes);
}
template <class Each>
void generate_masked(const Lanes& call, const Vector& mask, const Each& each) {
  const int width = operand(call, 0).width();
  generate(call, [&](int lane) { return mask.selects(lane, width) ? each(lane) : 0; });
}

void binary(const Lanes& call) {
  const auto op = static_cast<Op>(call.site.opcode->variant);
  Vector x = operand(call, 1);
  Vector y = operand(call, 2);
  if (op >= Op::BitAnd && op <= Op::BitXor && x.lane.is_float())
    x.lane.kind = y.lane.kind = DType::Kind::UInt;
  if (x.lane == ir::kFloat32 && (op == Op::Add || op == Op::Sub || op == Op::Mul)) {
    return generate_masked(call, last_operand(call), [&](int lane) {
      const float a = as_float(x[lane]);
      const float b = as_float(y[lane]);
      return bits_of(op == Op::Add ? a + b : op == Op::Sub ? a - b : a * b);
    });
  }
  generate_masked(call, last_operand(call), [&](int lane) {
    return combine(op == Op::Div && !x.lane.is_float() ? Op::TruncDiv : op, x.lane, x[lane], y[lane]);
  });
}

void compare(const Lanes& call) {
  const bool swaps = call.site.opcode->has(ir::ascend::kSwaps);
  const Vector x = operand(call, swaps ? 2 : 1);
  const Vector y = operand(call, swaps ? 1 : 2);
  const Vector mask = last_operand(call);
  const int width = x.width();
  generate(call, [&](int byte) {
    return byte % width == 0 && mask.selects(byte, 1) &&
           combine(static_cast<Op>(call.site.opcode->variant), x.lane, x[byte / width], y[byte / width]) != 0;
  });
}

void function(const Lanes& call) {
  const Vector x = operand(call, 1);
  const Vector y = operand(call, 2);
  const int which = call.site.opcode->variant;
  generate_masked(call, last_operand(call), [&](int lane) -> Word {
    if (which == Not) return x.lane.is_bool() ? x[lane] == 0 : ~x[lane];
    const auto value = to_real(x[lane], x.lane);
    const auto other = [&] { return to_real(y[lane], y.lane); };
    const auto single = static_cast<float>(value);
    const double result = which == ExpSub      ? std::exp(single - static_cast<float>(other()))
                          : which == Abs       ? std::abs(value)
                          : which == AbsSub    ? std::abs(value - other())
                          : which == Neg       ? -value
                          : which == Relu      ? std::max(value, 0.0)
                          : which == LeakyRelu ? (value > 0 ? value : value * other())
                          : which == Exp       ? std::exp(single)
                          : which == Ln        ? std::log(single)
                                               : std::sqrt(value);
    return x.lane.is_float() ? from_real(result, x.lane) : static_cast<Word>(result);
  });
}

void multiply_add(const Lanes& call) {
  const Vector sum = operand(call, call.site.opcode->variant);
  const Vector x = operand(call, 1);
  const Vector y = operand(call, 2 - call.site.opcode->variant);
  generate_masked(call, operand(call, 3), [&](int lane) {
    if (!x.lane.is_float()) return static_cast<Word>(sum[lane] + static_cast<uint64_t>(x[lane]) * y[lane]);
    return from_real(to_real(sum[lane], x.lane) + to_real(x[lane], x.lane) * to_real(y[lane], x.lane),
                     x.lane);
  });
}

/// A subtraction adds the complement, so its carry says that it did not borrow.
void add_with_carry(const Lanes& call) {
  const bool subtracts = static_cast<Op>(call.site.opcode->variant) == Op::Sub;
  const Vector mask = last_operand(call);
  const auto total = [&](int lane) -> Word {
    const bool carries = call.site.operands.size() > 5 ? operand(call, 4).selects(lane, 4) : subtracts;
    return !mask.selects(lane, 4)
               ? 0
               : operand(call, 2)[lane] + (operand(call, 3)[lane] ^ (subtracts ? UINT32_MAX : 0)) + carries;
  };
  generate(call, [&](int byte) { return byte % 4 == 0 ? total(byte / 4) >> 32 : 0; });
  generate(call, total, 1);
}

void multiply_widely(const Lanes& call) {
  for (const int high : {0, 1}) {
    generate(
        call,
        [&](int lane) -> Word {
          const uint64_t whole = static_cast<uint64_t>(operand(call, 2)[lane]) * operand(call, 3)[lane];
          return last_operand(call).selects(lane, 4) ? static_cast<Word>(whole >> 32 * high) : 0;
        },
        high);
  }
}

void histogram(const Lanes& call) {
  const Vector counts = operand(call, 0);
  const Vector x = operand(call, 1);
  const int first = call.site.opcode->variant % 2 * counts.size();
  const bool is_cumulative = call.site.opcode->variant >= 2;
  generate(call, [&](int lane) {
    Word count = counts[lane];
    for (int byte = 0; byte < x.size(); ++byte)
      count += last_operand(call).selects(byte, 1) &&
               (is_cumulative ? x[byte] <= first + lane : x[byte] == first + lane);
    return count;
  });
}

/// Combines each `group` lanes into one. Over the whole register, an extreme also gives where it is.
void reduce(const Lanes& call, int group) {
  const auto op = static_cast<Op>(call.site.opcode->variant);
  const Vector x = operand(call, 1);
  const Vector mask = operand(call, 2);
  const DType made = operand(call, 0).lane;
  const double largest = made.is_float() ? INFINITY : std::ldexp(1.0, made.bits - made.is_signed()) - 1;
  const double none = op == Op::Add      ? 0
                      : op == Op::Min    ? largest
                      : made.is_float()  ? -largest
                      : made.is_signed() ? -largest - 1
                                         : 0;
  int where = 0;
  generate(call, [&](int part) -> Word {
    if (part == 1 && group == x.size() && op != Op::Add) return where;
    if (part >= x.size() / group) return 0;
    Word all = made.is_float() ? from_real(none, made) : static_cast<Word>(none);
    bool is_first = true;
    for (int lane = part * group; lane < (part + 1) * group; ++lane) {
      if (!mask.selects(lane, x.width())) continue;
      const Word next = combine(op, made, all, x[lane]);
      if (next != all || is_first) where = lane;
      all = next;
      is_first = false;
    }
    return all;
  });
}

void convert(const Lanes& call) {
  constexpr Rounding kRoundings[] = {Rounding::NearestEven, Rounding::NearestAway, Rounding::Down,
                                     Rounding::Up,          Rounding::Zero,        Rounding::Zero};
  constexpr int kToOdd = 5;
  const auto control = [&](Meaning meaning) -> Word {
    const auto found = std::ranges::find(call.site.operands, meaning, &Operand::meaning);
    return found == call.site.operands.end() ? 0 : call.frame[found->word];
  };
  const Word rounding = control(Meaning::Rounding);
  const bool saturates = control(Meaning::Saturation) != 0;
  const auto part = static_cast<int>(control(Meaning::Part));
  const Vector x = operand(call, 1);
  const Vector mask = operand(call, 2);
  const Vector result = operand(call, 0);
  const DType to = result.lane;
  // Two 4-bit floats go with two bfloat16 lanes, and are one of the four bytes of those.
  if (const DType from = call.site.operands[1].dtype; from.is_sub_byte()) {
    return generate(call, [&](int lane) -> Word {
      const int byte = lane / 2 * 4 + part;
      return mask.selects(byte, 1) ? from_real(to_real(half_byte(x.data, byte * 2 + lane % 2), from), to) : 0;
    });
  }
  if (const DType narrow = call.site.operands[0].dtype; narrow.is_sub_byte()) {
    const auto code = [&](int lane) -> Word {
      const double value = to_real(x[lane], x.lane);
      return mask.selects(lane, 2) && !std::isnan(value)
                 ? static_cast<Word>(encode(value, format_of(narrow), kRoundings[rounding], true))
                 : 0;
    };
    return generate(call, [&](int byte) {
      return byte % 4 == part ? code(byte / 4 * 2) | code(byte / 4 * 2 + 1) << 4 : 0;
    });
  }
  generate(call, [&](int lane) -> Word {
    const int ratio = std::max(x.width(), result.width()) / std::min(x.width(), result.width());
    const bool narrows = result.width() < x.width();
    const int from = narrows ? lane / ratio : lane * ratio + part;
    if ((narrows && lane % ratio != part) || !mask.selects(from, x.width())) return 0;
    const double value = to_real(x[from], x.lane);
    if (to.is_float()) {
      const uint64_t code =
          encode(value, format_of(to), kRoundings[rounding], saturates && to.bits < x.lane.bits);
      return static_cast<Word>(code | (rounding == kToOdd && decode(code, format_of(to)) != value ? 1 : 0));
    }
    if (!x.lane.is_float() && !saturates) return x[from];
    const double whole = rounding == 0   ? std::nearbyint(value)
                         : rounding == 1 ? std::round(value)
                         : rounding == 2 ? std::floor(value)
                         : rounding == 3 ? std::ceil(value)
                                         : std::trunc(value);
    const double limit = saturates ? std::ldexp(1.0, to.bits - to.is_signed()) : 0x1p52;
    return std::isnan(whole) ? 0
                             : static_cast<Word>(std::clamp(whole, saturates && to.is_unsigned() ? 0 : -limit,
                                                            std::min(limit - 1, std::nextafter(limit, 0))));
  });
}

// ---- Memory ----

struct Address {
  int storage;
  int64_t offset;
};

Address address_in(const Lanes& call, size_t which, bool is_aligned) {
  const Operand& given = call.site.operands[which];
  const Address address{given.storage, call.frame[given.word] * given.dtype.bytes()};
  if (is_aligned) call.memory.require_aligned(address.storage, address.offset, call.site.span);
  return address;
}

/// What lies past the buffer's end arrives as all ones, which is NaN in every float type.
void fetch(const Lanes& call, Address from, std::byte* to, int64_t bytes) {
  const int64_t inside = std::clamp<int64_t>(call.memory.room(from.storage, from.offset), 1, bytes);
  std::memset(to, 0xFF, bytes);
  std::memcpy(to, call.memory.reach(from.storage, from.offset, inside, Access::Read, call.site.span), inside);
}

void load(const Lanes& call) {
  const int spread = call.site.opcode->variant;
  const Vector result = operand(call, 0);
  const Address from = address_in(call, 1, spread != kElement && spread != kElementPerBlock);
  if (spread == kPlain) return fetch(call, from, result.data, kRegisterBytes);
  const int per_block = kBlockBytes / result.width();
  const int step = spread == kUnpackTwice ? 2 : 4;
  const int count = spread == kElement           ? 1
                    : spread == kBlock           ? per_block
                    : spread == kElementPerBlock ? 8
                    : spread == kEachTwice       ? result.size() / 2
                    : spread == kEveryOther      ? result.size() * 2
                                                 : result.size() / step;
  std::array<std::byte, 2 * kRegisterBytes> bytes;
  fetch(call, from, bytes.data(), int64_t{count} * result.width());
  const Vector read{bytes.data(), result.lane};
  generate(call, [&](int lane) -> Word {
    if (spread >= kUnpackTwice) return lane % step == 0 ? read[lane / step] : 0;
    if (spread >= kEachTwice) return read[spread == kEachTwice ? lane / 2 : lane * 2];
    return read[spread == kElementPerBlock ? lane / per_block : lane % count];
  });
}

void load_two(const Lanes& call) {
  std::array<std::byte, 2 * kRegisterBytes> bytes;
  fetch(call, address_in(call, 2, true), bytes.data(), std::ssize(bytes));
  const Vector read{bytes.data(), operand(call, 0).lane};
  for (const int odd : {0, 1}) generate(call, [&](int lane) { return read[2 * lane + odd]; }, odd);
}

/// The spread of a predicate's load, as how many bits of memory two bits of the predicate stand for.
int bits_for_two(const Lanes& call) {
  const int spread = call.site.opcode->variant;
  return spread == kPlain ? 2 : spread == kEachTwice ? 1 : 4;
}

void load_mask(const Lanes& call) {
  std::array<std::byte, 2 * kBlockBytes> bytes;
  const int step = bits_for_two(call);
  fetch(call, address_in(call, 1, step > 1), bytes.data(), kBlockBytes * step / 2);
  generate(call,
           [&](int bit) { return static_cast<Word>(bytes[bit * step / 16]) >> bit * step / 2 % 8 & 1; });
}

void store_mask(const Lanes& call) {
  const int step = bits_for_two(call) / 2;
  const Address to = address_in(call, 0, step == 1);
  std::byte* bytes =
      call.memory.reach(to.storage, to.offset, kBlockBytes / step, Access::Write, call.site.span);
  std::memset(bytes, 0, kBlockBytes / step);
  for (int bit = 0; bit < kRegisterBytes / step; ++bit)
    bytes[bit / 8] |= static_cast<std::byte>(operand(call, 1)[bit * step] << bit % 8);
}

void gather_blocks(const Lanes& call) {
  const Address base = address_in(call, 1, true);
  const Vector mask = last_operand(call);
  Bytes bytes{};
  for (int block = 0; block < kRegisterBytes / kBlockBytes; ++block) {
    const std::byte* active = mask.data + block * kBlockBytes;
    if (std::count(active, active + kBlockBytes, std::byte{0}) == kBlockBytes) continue;
    const Address from{base.storage, base.offset + operand(call, 2)[block]};
    call.memory.require_aligned(from.storage, from.offset, call.site.span);
    fetch(call, from, &bytes[block * kBlockBytes], kBlockBytes);
  }
  generate_masked(call, mask, [&](int lane) { return Vector{bytes.data(), operand(call, 0).lane}[lane]; });
}

void scatter(const Lanes& call) {
  const Address base = address_in(call, 0, false);
  const Vector x = operand(call, 1);
  const Vector index = operand(call, 2);
  for (int lane = 0; lane < index.size(); ++lane) {
    if (!last_operand(call).selects(lane, index.width())) continue;
    std::memcpy(call.memory.reach(base.storage, base.offset + index[lane] * x.width(), x.width(),
                                  Access::Write, call.site.span),
                x.data + lane * index.width(), x.width());
  }
}

void gather(const Lanes& call) {
  const Address base = address_in(call, 1, false);
  const DType element = call.site.operands[1].dtype;
  const Vector index = operand(call, 2);
  generate_masked(call, operand(call, 3), [&](int lane) {
    // A byte is widened with zeros, even if it is signed.
    return read_element(call.memory.reach(base.storage, base.offset + index[lane] * element.bytes(),
                                          element.bytes(), Access::Read, call.site.span),
                        element.bits == 8 ? ir::kUInt8 : element);
  });
}

/// Writes each run of active lanes among `count` from `first` on, with `kept` bytes of each.
void store_lanes(const Lanes& call, Address to, int first, int count, int kept) {
  const Vector x = operand(call, 1);
  const Vector mask = last_operand(call);
  for (int start = 0, end = 0; start < count; start = ++end) {
    while (end < count && mask.selects(first + end, x.width())) ++end;
    if (end == start) continue;
    std::byte* place = call.memory.reach(to.storage, to.offset + int64_t{start} * kept,
                                         int64_t{end - start} * kept, Access::Write, call.site.span);
    if (kept == x.width())
      std::memcpy(place, x.data + (first + start) * kept, static_cast<size_t>(end - start) * kept);
    for (int lane = start; lane < end && kept != x.width(); ++lane)
      std::memcpy(place + (lane - start) * kept, x.data + (first + lane) * x.width(), kept);
  }
}

void store(const Lanes& call) {
  const Address to = address_in(call, 0, true);
  const Vector x = operand(call, 1);
  if (call.site.operands.size() == 4)
    return store_lanes(call, to, 0, x.size(), x.width() / call.site.opcode->variant);
  const int per_block = kBlockBytes / x.width();
  for (int block = 0; block < kRegisterBytes / kBlockBytes; ++block)
    store_lanes(call, {to.storage, to.offset + operand(call, 2)[0] * block * kBlockBytes}, block * per_block,
                per_block, x.width());
}

void store_first(const Lanes& call) {
  const Address to = address_in(call, 0, false);
  const Vector x = operand(call, 1);
  std::memcpy(call.memory.reach(to.storage, to.offset, x.width(), Access::Write, call.site.span), x.data,
              x.width());
}

void store_two(const Lanes& call) {
  const Address to = address_in(call, 0, true);
  const Vector written{
      call.memory.reach(to.storage, to.offset, int64_t{2} * kRegisterBytes, Access::Write, call.site.span),
      operand(call, 1).lane};
  for (int lane = 0; lane < 2 * written.size(); ++lane)
    written.set(lane, operand(call, 1 + lane % 2)[lane / 2]);
}

// ---- Moves between lanes ----

void duplicate(const Lanes& call) {
  const Vector x = operand(call, 1);
  const Word value = x[call.site.opcode->variant == 0 ? 0 : x.size() - 1];
  generate_masked(call, operand(call, 2), [&](int) { return value; });
}

void count_up(const Lanes& call) {
  const Vector first = operand(call, 1);
  generate(call, [&](int lane) {
    if (call.site.opcode->variant == 1) lane = operand(call, 0).size() - 1 - lane;
    return first.lane.is_float() ? from_real(to_real(first[0], first.lane) + lane, first.lane)
                                 : first[0] + lane;
  });
}

void select(const Lanes& call) {
  const int width = operand(call, 0).width();
  generate(call,
           [&](int lane) { return operand(call, operand(call, 3).selects(lane, width) ? 1 : 2)[lane]; });
}

void shuffle(const Lanes& call) {
  const int variant = call.site.opcode->variant;
  const int width = variant < 2 ? operand(call, 0).width() : variant / 2;
  const int size = kRegisterBytes / width;
  for (int lane = 0; lane < 2 * size; ++lane) {
    const int from = variant % 2 == 0 ? lane % 2 * size + lane / 2 : lane % size * 2 + lane / size;
    std::memcpy(operand(call, lane / size).data + lane % size * width,
                operand(call, 2 + from / size).data + from % size * width, width);
  }
}

void pack(const Lanes& call) {
  const Vector x = operand(call, 1);
  const int step = x.lane.is_bool() ? 2 : 1;
  const int half = x.size() / step;
  generate(call,
           [&](int lane) { return lane / half == call.site.opcode->variant ? x[lane % half * step] : 0; });
}

void unpack(const Lanes& call) {
  const Vector x = operand(call, 1);
  const int step = x.lane.is_bool() ? 2 : 1;
  generate(call, [&](int lane) {
    return lane % step == 0 ? x[call.site.opcode->variant * x.size() / 2 + lane / step] : 0;
  });
}

void gather_lanes(const Lanes& call) {
  const Vector x = operand(call, 1);
  generate(call, [&](int lane) { return x[static_cast<int>(operand(call, 2)[lane] % x.size())]; });
}

void squeeze(const Lanes& call) {
  const Vector x = operand(call, 1);
  int next = 0;
  generate(call, [&](int) -> Word {
    while (next < x.size() && !last_operand(call).selects(next, x.width())) ++next;
    return next < x.size() ? x[next++] : 0;
  });
}

void unsqueeze(const Lanes& call) {
  Word count = 0;
  generate(call, [&](int lane) {
    return std::exchange(count, count + operand(call, 1).selects(lane, operand(call, 0).width()));
  });
}

void first_lanes(const Lanes& call) {
  const int width = call.site.opcode->variant;
  generate(call, [&](int byte) { return byte % width == 0 && byte / width < operand(call, 1)[0]; });
}

}  // namespace

bool bind_simd(Site& site) {
  struct Entry {
    Family family;
    void (*run)(const Lanes&);
  };
  static constexpr Entry kEntries[] = {
      {Family::Binary, binary},
      {Family::Compare, compare},
      {Family::Function, function},
      {Family::MultiplyAdd, multiply_add},
      {Family::Convert, convert},
      {Family::Reduce, [](const Lanes& call) { reduce(call, operand(call, 1).size()); }},
      {Family::ReduceBlocks, [](const Lanes& call) { reduce(call, kBlockBytes / operand(call, 1).width()); }},
      {Family::ReducePairs, [](const Lanes& call) { reduce(call, 2); }},
      {Family::Load, load},
      {Family::LoadTwo, load_two},
      {Family::Gather, gather},
      {Family::Store, store},
      {Family::StoreFirst, store_first},
      {Family::StoreTwo, store_two},
      {Family::Fence, [](const Lanes&) {}},
      {Family::Duplicate, duplicate},
      {Family::Shuffle, shuffle},
      {Family::Pack, pack},
      {Family::Arange, count_up},
      {Family::Select, select},
      {Family::Carry, add_with_carry},
      {Family::WideMultiply, multiply_widely},
      {Family::Histogram, histogram},
      {Family::Squeeze, squeeze},
      {Family::Unsqueeze, unsqueeze},
      {Family::Unpack, unpack},
      {Family::GatherBlocks, gather_blocks},
      {Family::GatherLanes, gather_lanes},
      {Family::Scatter, scatter},
      {Family::FirstLanes, first_lanes},
      {Family::LoadMask, load_mask},
      {Family::StoreMask, store_mask}};
  const Entry* entry = std::ranges::find(kEntries, site.opcode->family, &Entry::family);
  if (entry != std::end(kEntries)) site.on_lanes = entry->run;
  return entry != std::end(kEntries);
}

}  // namespace tl::sim::ascend
