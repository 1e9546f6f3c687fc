#pragma once
#include "sim/ptx/machine/block.h"

/// The wording of faults: threads, elements and lines in the user's terms.
namespace tl::sim::ptx::report {

/// `threads 0-31, 64 of block (2, 1)`
[[nodiscard]] std::string threads(const Launch& launch, uint32_t block, std::vector<uint32_t> indices);

/// The element at a generic address. The lines of `pcs` choose among overlapping shared buffers.
[[nodiscard]] std::string place(const Block& block, uint64_t address, std::initializer_list<uint32_t> pcs);

/// `text`, then where the instruction is.
[[nodiscard]] Fault::Note note(const Program& program, uint32_t pc, const std::string& text);

/// `action`, then by whom and where.
[[nodiscard]] Fault::Note note(const Block& block, const Touch& touch, const std::string& action);

/// A fault that involves one thread.
[[noreturn]] void raise(Fault::Kind kind, const Warp& warp, const Instruction& instruction, int lane,
                        std::string message, std::string hint = {});

/// One thread has done something whose outcome the ISA leaves undefined.
template <class... Parts>
[[noreturn]] void invalid(const Warp& warp, const Instruction& instruction, int lane, const Parts&... what) {
  raise(Fault::Kind::Invalid, warp, instruction, lane, concat(what...));
}

[[noreturn]] void out_of_bounds(const Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                                uint32_t bytes, bool writes);
[[noreturn]] void race(const Block& block, uint64_t address, const Conflict& conflict);
[[noreturn]] void missing_proxy_fence(const Block& block, uint64_t address, const Conflict& conflict);
/// As `race`, for something that has no address.
[[noreturn]] void race(const Block& block, const std::string& what, const Conflict& conflict);
/// `use` completes "the value ".
[[noreturn]] void undefined_use(const Warp& warp, const Instruction& instruction, int lane, Origin origin,
                                const std::string& use);

}  // namespace tl::sim::ptx::report
