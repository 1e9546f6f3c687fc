#include <charconv>
#include <utility>

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/mma/operands.h"
#include "sim/ptx/isa/mma/sparsity.h"
#include "sim/ptx/isa/warp_wide.h"
#include "sim/ptx/machine/undefined.h"

// Four warps multiply together, each for 16 rows of the result, which it holds as `mma` does.
namespace tl::sim::ptx::isa {
namespace {

constexpr int kWarps = 4, kRowsEach = 16;

struct Warpgroup {
  Agent reader;
  std::array<uint32_t, kWarps> committed{};
  std::array<bool, kWarps> fenced{};
  std::array<uint32_t, kWarps> awaited{};  ///< The groups that a suspended warp needs; else 0.

  /// A group is over only when all four warps have issued it.
  [[nodiscard]] uint32_t issued() const { return std::ranges::min(committed); }
};

struct Warpgroups : Extension {
  std::array<Warpgroup, 32 / kWarps> groups;
};

Warpgroup& group_of(Warp& warp) {
  return warp.block.extensions.get<Warpgroups>().groups[warp.index / kWarps];
}

struct Mma {
  Type d, a, b;
  uint16_t columns;
  bool a_in_registers, a_transposed, b_transposed, negates, saturates;
  Sparsity sparsity;

  [[nodiscard]] size_t b_input() const { return a_in_registers ? 4 : 1; }
  [[nodiscard]] size_t scale_input() const { return b_input() + (sparsity ? 2 : 1); }
};

Descriptor descriptor_in(Warp& warp, const Instruction& instruction, size_t input) {
  constexpr std::array<uint32_t, 4> kSpans{16, 128, 64, 32};
  const uint64_t bits = uniform(warp, instruction, input, 64);
  Descriptor descriptor(bits);
  descriptor.span = kSpans[bits >> 62];
  return descriptor;
}

void read_registers(Warp& warp, const Instruction& instruction, Encoding encoding, Factor& a) {
  for (int r = 0; r < 4; ++r) {
    const Slot slot = instruction.in[r];
    for (int first = 0; first < kWarpSize; first += 4) {
      const int row = first / 4 + 8 * (r % 2);
      std::array<uint32_t, 4> words;
      for (int lane = first; lane < first + 4; ++lane) {
        words[lane - first] = warp[slot][lane];
        if (warp.tainted() && undefined::bits(warp, slot)[lane] != 0) a.spoil(row, warp.origins(slot)[lane]);
      }
      a.fill(row, r / 2, encoding, words);
    }
  }
}

/// As `multiply`, where `a` has only the elements that it keeps. Undefined metadata spoils its row of `a`.
std::vector<float> multiply_sparse(Warp& warp, Sparsity sparsity, Slot metadata, Factor& a, Factor& b) {
  std::vector<float> product(static_cast<size_t>(a.rows) * b.rows);
  for (int row = 0; row < a.rows; ++row) {
    if (const std::optional<Origin> origin = sparsity.spoilt(warp, metadata, row)) a.spoil(row, *origin);
    float* sums = &product[static_cast<size_t>(row) * b.rows];
    for (int kept = 0; kept < a.depth; ++kept) {
      const float factor = a.at(row, kept), *right = &b.at(0, sparsity.depth(warp[metadata], row, kept));
      for (int column = 0; column < b.rows; ++column) sums[column] += factor * right[column];
    }
  }
  return product;
}

/// The row and column of element `i` of a lane's accumulator.
std::pair<int, int> position(int lane, int i) {
  return {lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2};
}

/// Takes the result 8 by 8, where each lane has two neighbours: in two registers, or in the halves of one.
void accumulate(Warp& warp, const Instruction& instruction, const std::vector<float>& product,
                const Accumulation& add) {
  const size_t columns = product.size() / kRowsEach, per_register = 32 / add.type.bits();
  for (size_t i = 0; i < columns / 2; i += 2) {
    const auto [row, column] = position(0, static_cast<int>(i));
    std::array<std::array<float, 2>, kWarpSize> terms;
    for (size_t g = 0; g < 8; ++g)
      std::memcpy(&terms[4 * g], &product[(row + g) * columns + column], 4 * sizeof terms[0]);
    Register &even = warp[instruction.out[i / per_register]],
             &odd = warp[instruction.out[(i + 1) / per_register]];
    const auto update = [&](const auto& sum) {
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const uint32_t low = sum(even[lane], terms[lane][0]);
        const uint32_t high = sum(odd[lane] >> (per_register == 2 ? 16 : 0), terms[lane][1]);
        odd[lane] = high;
        even[lane] = per_register == 2 ? low | high << 16 : low;
      }
    };
    add.is_plain() ? update([](uint32_t old, float term) { return Accumulation::plain(old, term); })
                   : update(add);
  }
}

void follow_undefined(Warp& warp, const Instruction& instruction, const Factor& a, const Factor& b,
                      const Accumulation& add) {
  if (!a.origins.empty() || !b.origins.empty()) warp.taint();
  const int per_register = 32 / add.type.bits();
  for (int i = 0; warp.tainted() && i < b.rows / 2; ++i) {
    const Slot slot = instruction.out[i / per_register];
    if (add.keeps == 0 && i % per_register == 0) warp[warp.shadow(slot)] = {};
    for (int lane = 0; lane < kWarpSize && !(a.origins.empty() && b.origins.empty()); ++lane) {
      const auto [row, column] = position(lane, i);
      if (const std::optional<Origin> origin = a.spoilt(row) ? a.spoilt(row) : b.spoilt(column))
        undefined::mark(
            warp, slot, lane,
            undefined::bits(warp, slot)[lane] | low_bits(add.type.bits()) << i % per_register * 16, *origin);
    }
  }
}

void issue(Warp& warp, const Instruction& instruction, Lanes lanes) {
  require_whole_warp(warp, instruction, lanes);
  const auto how = instruction.options<Mma>();
  const Issuer by{warp, instruction, 0};
  const int member = warp.index % kWarps;
  Warpgroup& group = group_of(warp);
  if (!group.fenced[member] && !warp.block.device.ignored.at(instruction.pc))
    by.raise(Fault::Kind::Race, "no `wgmma.fence` comes before the warp's first MMA");
  const uint32_t step = group.reader.step = group.committed[member];
  const Touch reader = warp.block.order.touch(group.reader, warp.index, kAllLanes, instruction.pc);

  const int depth = Encoding{how.a}.depth();
  Factor a(kRowsEach, depth), b(how.columns, how.sparsity ? 2 * depth : depth);
  if (how.a_in_registers) {
    read_registers(warp, instruction, {how.a}, a);
    for (int r = 0; r < 4; ++r)
      warp.loans.lend(warp, instruction, instruction.in[r], Loans::Use::Operand, step);
  } else {
    SharedOperand left{descriptor_in(warp, instruction, 0), {how.a}, how.a_transposed, warp.block.rank};
    left.first_row = member * kRowsEach;
    left.read(by, reader, a, 0, kRowsEach);
  }
  SharedOperand right{
      descriptor_in(warp, instruction, how.b_input()), {how.b}, how.b_transposed, warp.block.rank};
  right.counted = member == 0;  // The hardware reads it once for all four warps.
  right.read(by, reader, b, 0, how.columns);

  const Slot metadata = instruction.in[how.b_input() + 1];
  if (how.sparsity) warp.loans.lend(warp, instruction, metadata, Loans::Use::Operand, step);
  const std::vector<float> product =
      how.sparsity ? multiply_sparse(warp, how.sparsity, metadata, a, b) : multiply(a, b);
  const Accumulation add{how.d, how.negates, how.saturates,
                         static_cast<float>(uniform(warp, instruction, how.scale_input(), 1))};
  accumulate(warp, instruction, product, add);
  for (const Slot slot : instruction.out) warp.loans.lend(warp, instruction, slot, Loans::Use::Result, step);
  follow_undefined(warp, instruction, a, b, add);
  warp.block.ledger.counts[instruction.pc].tensor_core_ops += how.columns / 8;
}

void decode_mma(Decoder& d) {
  constexpr std::string_view kInputs = "f16 bf16 tf32 e4m3 e5m2 s8 u8";
  const bool sparse = d.take("sp");
  const std::string_view shape = d.require_prefix("m64n");
  Mma how{.d = d.type("f16 f32 s32"),
          .a = d.type(kInputs),
          .b = d.type(kInputs),
          .saturates = d.take("satfinite")};
  std::from_chars(shape.data(), shape.data() + shape.size(), how.columns);
  if (how.a.bits() != how.b.bits() || how.a.is_float() != how.d.is_float() ||
      how.b.is_float() != how.d.is_float())
    d.malformed("has types that do not go together");
  if (shape != concat(how.columns, "k", Encoding{how.a}.depth() * (sparse ? 2 : 1)) || how.columns % 8 != 0 ||
      how.columns == 0 || how.columns > 256)
    d.malformed("has a shape that does not exist");

  d.outputs(how.columns * how.d.bits() / 64);
  how.a_in_registers = d.vector_size() != 0;
  how.a_in_registers ? d.inputs(kU32, 4) : d.decisive_input(kU64);
  d.decisive_input(kU64);
  if (sparse) how.sparsity = Sparsity::decode(d, how.a);
  d.decisive_input(kPredicate);
  for (int sign = 0; how.d.is_float() && sign < 2; ++sign) how.negates ^= d.immediate() != 1;
  if (how.a.bits() == 16) {
    how.a_transposed = !how.a_in_registers && d.immediate() != 0;
    how.b_transposed = d.immediate() != 0;
  }
  Instruction& instruction = d.instruction;
  instruction.in.insert(instruction.in.end(), instruction.out.begin(), instruction.out.end());
  instruction.set_options(how);
  instruction.borrows = true;
  instruction.track = nullptr;
  make_warp_wide(d, issue);
}

void finish_groups(Warp& warp, uint32_t groups) {
  warp.block.order.wait(warp.index, kAllLanes, group_of(warp).reader, groups);
  warp.loans.end(groups);
}

void commit(Warp& warp, const Instruction&, Lanes) {
  Warpgroup& group = group_of(warp);
  ++group.committed[warp.index % kWarps];
  for (int member = 0; member < kWarps; ++member) {
    if (group.awaited[member] == 0 || group.awaited[member] > group.issued()) continue;
    Warp& waiter = warp.block.warps[warp.index / kWarps * kWarps + member];
    finish_groups(waiter, std::exchange(group.awaited[member], 0));
    waiter.resume();
  }
}

void wait(Warp& warp, const Instruction& instruction, Lanes) {
  Warpgroup& group = group_of(warp);
  const uint32_t committed = group.committed[warp.index % kWarps];
  const uint32_t needed = committed - std::min(committed, instruction.groups_left);
  if (needed <= group.issued()) return finish_groups(warp, needed);
  group.awaited[warp.index % kWarps] = needed;
  warp.suspend(instruction, [](Warp&) -> std::string {
    return "an MMA that not all four warps of the warpgroup have committed";
  });
}

void decode_wait(Decoder& d) {
  d.groups_left();
  make_warp_wide(d, wait);
}

void fence(Warp& warp, const Instruction&, Lanes) { group_of(warp).fenced[warp.index % kWarps] = true; }

/// The registers of a block, counted for one thread of each warp. Where no directive says how many a
/// thread starts with, it has all that the launch bounds allow, which is what the assembler aims for.
struct RegisterPool : Extension {
  struct Request {
    Warp* warp;
    uint32_t count;
  };

  void open(const Block& block, uint32_t each) {
    if (held.empty()) held.assign(block.warps.size(), each), stated.resize(held.size());
  }

  void grant() {
    std::erase_if(requests, [&](const Request& request) {
      uint32_t& count = held[request.warp->index];
      if (request.count > count + spare) return false;
      spare = spare + count - request.count;
      count = request.count;
      request.warp->resume();
      return true;
    });
  }

  std::vector<uint32_t> held;
  std::vector<bool> stated;
  uint32_t spare = 0;
  std::vector<Request> requests;
};

struct Resize {
  uint32_t count;
  bool grows;
};

void resize(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const auto [count, grows] = instruction.options<Resize>();
  const Tuning& tuning = warp.program.tuning;
  const std::optional<Dim3> bound = tuning.required_block ? tuning.required_block : tuning.largest_block;
  if (warp.block.warps.size() < static_cast<size_t>(warp.index / kWarps + 1) * kWarps)
    report::invalid(warp, instruction, std::countr_zero(lanes), "`setmaxnreg` needs a whole warpgroup");
  if (!bound && !tuning.most_registers) return;  // The assembler drops the instruction.

  constexpr uint64_t kRegisterFile = 64 << 10;
  const uint64_t by_bounds =
      kRegisterFile / tuning.fewest_resident_blocks / bound.value_or(Dim3{}).count() / 8 * 8;
  auto& pool = warp.block.extensions.get<RegisterPool>();
  pool.open(warp.block, std::min<uint64_t>({256, by_bounds, tuning.most_registers.value_or(256)}));
  const uint32_t now = pool.held[warp.index];
  if (grows ? count < now && (pool.stated[warp.index] || tuning.most_registers) : count > now) {
    report::invalid(warp, instruction, std::countr_zero(lanes), "a warp with ", now,
                    " registers a thread cannot ", grows ? "grow" : "shrink", " to ", count);
  }
  pool.stated[warp.index] = true;
  pool.requests.insert(grows ? pool.requests.end() : pool.requests.begin(), {&warp, count});
  warp.suspend(instruction, [](Warp&) -> std::string {
    return "more registers than the block's other warps have given up";
  });
  pool.grant();
}

void decode_resize(Decoder& d) {
  const uint64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8 != 0)
    d.malformed("needs a multiple of 8 from 24 to 256, not ", count);
  d.type("u32");
  d.instruction.set_options(Resize{static_cast<uint32_t>(count), d.require_one({"dec", "inc"}) == 1});
  make_warp_wide(d, resize);
}

constexpr Opcode kOpcodes[] = {
    {"wgmma.mma_async", decode_mma},
    {"wgmma.fence", [](Decoder& d) { make_warp_wide(d, fence); }},
    {"wgmma.commit_group", [](Decoder& d) { make_warp_wide(d, commit); }},
    {"wgmma.wait_group", decode_wait},
    {"setmaxnreg", decode_resize},
};

}  // namespace

Family wgmma() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
