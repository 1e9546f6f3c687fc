#pragma once
#include <array>
#include <cstring>
#include <string>
#include <vector>

#include "sim/ptx/simulator.h"
#include "sim/ptx/types.h"

namespace tl::sim::ptx {

class Warp;
struct Instruction;

constexpr int kWarpSize = 32;

/// A set of a warp's threads.
using Lanes = uint32_t;
constexpr Lanes kAllLanes = ~Lanes{0};
constexpr Lanes lane_bit(int lane) { return Lanes{1} << lane; }

/// `for (int lane : each(lanes))` visits the set bits.
struct EachBit {
  uint32_t rest;
  [[nodiscard]] EachBit begin() const { return *this; }
  [[nodiscard]] static EachBit end() { return {0}; }
  int operator*() const { return std::countr_zero(rest); }
  void operator++() { rest &= rest - 1; }
  bool operator==(const EachBit&) const = default;
};
constexpr EachBit each(uint32_t bits) { return {bits}; }

/// An index into a warp's registers. Constants and special registers have slots too, so that every
/// operand is read in the same way.
using Slot = uint32_t;
constexpr Slot kNoSlot = 0;
constexpr Slot kSinkSlot = 1;          ///< Takes results that nobody reads.
constexpr Slot kFirstStagingSlot = 2;  ///< Operands of threads that meet from different instructions.
constexpr Slot kFirstFreeSlot = 10;

/// The generic address space is cut into windows, one for each buffer and each far from the next,
/// so a stray access cannot land in a neighbour. They lie above all addresses of the host, since a kernel
/// may load one of those from a tensor.
namespace window {
constexpr int kBits = 40;
constexpr uint64_t kShared = 513, kLocal = 514, kParameters = 515, kGridWorkspace = 516, kFirstVariable = 517;
constexpr uint64_t of(uint64_t address) { return address >> kBits; }
/// A buffer starts in the middle of its window, so that negative offsets still point at it.
constexpr uint64_t base(uint64_t index) { return (2 * index + 1) << (kBits - 1); }
}  // namespace window

/// As on the chip, a shared address has its block's rank in the cluster above the offset.
namespace shared_address {
constexpr int kRankShift = 24;
constexpr uint32_t rank(uint64_t address) { return static_cast<uint32_t>(address) >> kRankShift; }
constexpr uint32_t offset(uint64_t address) { return address & low_bits(kRankShift); }
constexpr uint64_t in_rank(uint64_t address, uint64_t rank) {
  return (address & ~(low_bits(8) << kRankShift)) | (rank & low_bits(8)) << kRankShift;
}
/// The generic address of a byte of some block's shared memory.
constexpr uint64_t generic(uint32_t offset, uint32_t rank) {
  return in_rank(window::base(window::kShared) + offset, rank);
}
}  // namespace shared_address

using Handler = void (*)(Warp&, const Instruction&, Lanes);

enum class Flow : uint8_t {
  Straight,
  Branch,  ///< To `targets[0]`, or to the one that `in[0]` picks.
  Exit,
  Collective,  ///< Runs once every live thread of `members` has arrived.
};

struct Instruction {
  Handler run = nullptr;
  /// Called before `run` in a warp that holds undefined values (machine/undefined.h). Null if `run`
  /// looks after them itself.
  Handler track = nullptr;
  Slot guard = kNoSlot;
  bool guard_negated = false;
  Flow flow = Flow::Straight;
  bool aligned = false;           ///< A collective whose threads must all be at this very instruction.
  bool has_effect = false;        ///< It does more than compute outputs from inputs.
  bool renames = false;           ///< A move, which the assembler removes by giving two values one register.
  bool implicit = false;          ///< It only prepares an operand of the next one.
  bool borrows = false;           ///< It goes on using its registers after it has been issued.
  bool in_generic_proxy = false;  ///< Even where an `Agent` makes its accesses, as for `cp.async`.
  bool writes_control_word = false;  ///< An `mbarrier`, a tensor map, or an address of tensor memory.
  uint32_t pc = 0;
  Slot members = kNoSlot;    ///< The whole warp if there is none.
  uint32_t decisive = 0;     ///< Bit i: an undefined value in `in[i]` is a fault.
  uint32_t moved = 0;        ///< Bit i: bits of `in[i]` reach the outputs unchanged.
  uint32_t groups_left = 0;  ///< Of a wait: how many of the newest groups may stay in flight.
  std::vector<Slot> out;
  std::vector<Slot> in;
  std::vector<uint32_t> targets;

  /// What the family's decoder leaves for its handler.
  template <class Options>
  [[nodiscard]] Options options() const {
    Options value;
    std::memcpy(static_cast<void*>(&value), option_bytes.data(), sizeof value);
    return value;
  }
  template <class Options>
  void set_options(const Options& value) {
    static_assert(std::is_trivially_copyable_v<Options> && sizeof value <= sizeof option_bytes);
    std::memcpy(option_bytes.data(), &value, sizeof value);
  }
  alignas(8) std::array<std::byte, 40> option_bytes{};
};

/// Where an instruction came from.
struct Position {
  std::string opcode;
  int ptx_line = 0;
  int file = -1;  ///< Into `Program::files`.
  int line = 0;
};

/// A named range of the parameters or of shared memory.
struct Segment {
  std::string name;
  uint32_t offset = 0;
  uint32_t bytes = 0;
  uint32_t element_bytes = 1;
};

/// A `.global` or `.const` variable. The one with index i lives in window `kFirstVariable + i`.
struct ModuleVariable {
  std::string name;
  std::vector<std::byte> bytes;
  uint32_t element_bytes = 1;
  bool writable = true;
};

using SpecialRegister = uint64_t (*)(const Warp&, int lane);

/// What a kernel's directives say about its launch.
struct Tuning {
  std::optional<Dim3> required_block;
  std::optional<Dim3> largest_block;
  std::optional<Dim3> required_cluster;
  bool needs_cluster = false;
  uint64_t largest_cluster = 16;
  uint64_t fewest_resident_blocks = 1;
  std::optional<uint64_t> most_registers;
};

/// A part of dynamic shared memory that the kernel reaches through a symbol of its own, such as
/// `tl_tile_at_512_of_256`. A pointer that comes from that symbol must stay within the part. It carries the
/// tile's number, from 1, in address bits that no offset needs and that matrix descriptors mask off.
struct Tile {
  static constexpr int kShift = 18;
  static constexpr size_t kMost = 31;
  uint32_t offset = 0;
  uint32_t bytes = 0;
};

/// One kernel, decoded, with the functions that it calls inlined.
struct Program {
  static constexpr int kPcBits = 20;

  std::string name;
  std::vector<Instruction> code;
  std::vector<Position> positions;
  std::vector<std::string> files;

  std::vector<uint8_t> slot_bits;  ///< The width of each slot.
  std::vector<std::pair<Slot, uint64_t>> constants;
  std::vector<std::pair<Slot, uint64_t>> shared_addresses;  ///< Constant but for the block's rank.
  std::vector<std::pair<Slot, SpecialRegister>> specials;
  std::vector<Slot> cleared;   ///< Registers that might be read before they are written.
  std::vector<Slot> steering;  ///< Registers that can affect whether a loop ends.

  std::vector<Segment> parameters;
  std::vector<Segment> shared_variables;
  uint32_t dynamic_shared_offset = 0;
  std::vector<Tile> tiles;
  uint32_t local_bytes = 0;
  Tuning tuning;
  int sm = 80;  ///< The compute capability that the PTX names as its target.

  /// Tiles are numbered as far apart as they can be, so that a wild index is still laid to the right one.
  [[nodiscard]] uint32_t tile_step() const {
    return std::bit_floor((Tile::kMost + 1) / (tiles.size() + 1)) << Tile::kShift;
  }
  /// The number of the tile that a shared address was derived from, or 0.
  [[nodiscard]] uint32_t tile_of(uint64_t address) const {
    if (tiles.empty()) return 0;
    constexpr uint32_t kMiddle = 114 << 10;  // Of the largest shared memory.
    return std::min<uint32_t>(shared_address::offset(address - kMiddle + tile_step() / 2) / tile_step(),
                              tiles.size());
  }
  [[nodiscard]] uint64_t without_tile(uint64_t address) const {
    return tiles.empty() ? address : address - uint64_t{tile_of(address)} * tile_step();
  }
};

/// A kernel as a launch would find it. Its slots are the PTX's own registers.
struct Kernel {
  Program program;
  std::vector<ModuleVariable> variables;
  Dim3 cluster;
};

}  // namespace tl::sim::ptx
