#pragma once
#include "sim/ptx/machine/access.h"

namespace tl::sim::ptx {

/// Follows a run in order to time it. It takes the place of checked memory, and hears of what threads wait
/// for. A `barrier` is of any kind, and is known only by the address of its state.
class Tracer {
 public:
  enum class Wait : uint8_t {
    Passes,   ///< The phase that ended last is the one that it needs.
    Sleeps,   ///< Until the present phase ends.
    Retries,  ///< It has failed, and the warp will come back.
  };

  virtual ~Tracer() = default;

  virtual void load(Warp& warp, const Instruction& instruction, const Access& access, Payload& payload) = 0;
  virtual void store(Warp& warp, const Instruction& instruction, const Access& access,
                     const Payload& payload) = 0;
  virtual void update(Warp& warp, const Instruction& instruction, const Access& access, const Update& change,
                      Payload& payload) = 0;
  /// If not, a bulk copy only counts its bytes on its barrier.
  [[nodiscard]] virtual bool follows_copy(const Instruction& instruction) const = 0;

  virtual void arrive(Warp& warp, const Instruction& instruction, const void* barrier) = 0;
  virtual void end_phase(const void* barrier) = 0;
  virtual void wait(Warp& warp, const Instruction& instruction, const void* barrier, Wait how) = 0;

  /// In place of an MMA whose shape is a run-time operand. The figures are those of one block; `rows_read`
  /// are the rows of 32 bytes that it takes from shared memory.
  virtual void multiply(Warp& warp, const Instruction& instruction, int rows, int columns, int rows_read) = 0;
};

}  // namespace tl::sim::ptx
