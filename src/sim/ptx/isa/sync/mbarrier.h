#pragma once
#include <map>

#include "sim/ptx/isa/memory/memory.h"
#include "sim/ptx/machine/cluster.h"
#include "sim/ptx/machine/report.h"
#include "sim/ptx/machine/tracer.h"

/// An mbarrier is a barrier in shared memory, which threads and asynchronous operations arrive at.
namespace tl::sim::ptx::isa {

/// One thread at one instruction.
struct Issuer {
  Warp& warp;
  const Instruction& instruction;
  int lane;

  [[nodiscard]] uint64_t input(size_t index) const { return warp[instruction.in[index]][lane]; }
  [[nodiscard]] uint32_t word(size_t index) const { return static_cast<uint32_t>(input(index)); }
  [[nodiscard]] uint64_t address(size_t index, Decoder::Address operand) const {
    return generic_address(input(index) + operand.offset, operand.space);
  }
  [[nodiscard]] Touch touch() const {
    return warp.block.order.touch(warp.index, instruction.pc, 0).by(lane_bit(lane));
  }
  [[nodiscard]] Touch touch(Agent& agent) const {
    return warp.block.order.touch(agent, warp.index, lane_bit(lane), instruction.pc);
  }
  [[nodiscard]] std::string place(uint64_t address) const {
    return report::place(warp.block, address, {instruction.pc});
  }
  template <class... Parts>
  [[noreturn]] void raise(Fault::Kind kind, const Parts&... what) const {
    report::raise(kind, warp, instruction, lane, concat(what...));
  }
  template <class... Parts>
  [[noreturn]] void invalid(const Parts&... what) const {
    raise(Fault::Kind::Invalid, what...);
  }
};

/// Makes a handler of what each thread does on its own.
template <void (*kRun)(const Issuer&)>
void each_thread(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for (const int lane : each(lanes)) kRun({warp, instruction, lane});
}

class Mbarrier {
 public:
  /// The barrier at a generic address. The lanes must be ordered after its initialisation.
  static Mbarrier& at(Warp& warp, const Instruction& instruction, Lanes lanes, uint64_t address, Space space);
  static Mbarrier& at(const Issuer& by, uint64_t address) {
    return at(by.warp, by.instruction, lane_bit(by.lane), address, Space::Cluster);
  }

  void start(const Issuer& by, uint64_t address, uint32_t count);
  void arrive(const Issuer& by, uint32_t count);
  void drop(uint32_t count) { expected_ -= count; }
  /// Adds to the bytes that the phase waits for; bytes that arrive count as negative.
  void expect(const Issuer& by, int64_t bytes);
  /// Makes the accesses of a warp's copies that complete on this mbarrier.
  Agent& agent_for(const Warp& warp) { return agents_[{warp.block.rank, warp.index}]; }
  /// Ends the present step of the issuer's agent, which has moved so many bytes.
  void complete(const Issuer& by, int64_t bytes);

  [[nodiscard]] uint32_t phase() const { return phase_; }
  [[nodiscard]] uint32_t pending() const { return pending_; }
  /// What the present phase still lacks.
  [[nodiscard]] std::string describe() const;

  News gathered;   ///< From all arrivals so far.
  News completed;  ///< From those of the phases that are over.

 private:
  void advance(const Issuer& by);

  uint64_t address_ = 0;
  uint32_t phase_ = 0, expected_ = 0, pending_ = 0;
  int64_t bytes_ = 0;
  std::map<std::pair<uint32_t, int>, Agent> agents_;
};

/// Calls `visit(barrier, lanes)` for each barrier that some lanes name in `in[0]`.
void for_each_mbarrier(Warp& warp, const Instruction& instruction, Lanes lanes, Decoder::Address operand,
                       const std::function<void(Mbarrier&, Lanes)>& visit);

}  // namespace tl::sim::ptx::isa
