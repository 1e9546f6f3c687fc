#include "sim/ptx/machine/report.h"

#include <cxxabi.h>

#include "sim/ptx/machine/cluster.h"

namespace tl::sim::ptx::report {
namespace {

std::string coordinates(Dim3 extents, uint64_t index) {
  const Dim3 at = extents.position(index);
  if (extents.z > 1) return concat("(", at.x, ", ", at.y, ", ", at.z, ")");
  return extents.y > 1 ? concat("(", at.x, ", ", at.y, ")") : concat(at.x);
}

std::string shape_of(const Array& array) {
  return concat("(", join(array.shape, ", "), array.shape.size() == 1 ? ",)" : ")");
}

/// A named part of shared memory. PTX declares most arrays as bytes, and those have no shape.
struct SharedPart {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  std::optional<Array> elements;
};

std::string demangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, decltype(&std::free)> text(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  return text ? text.get() : name;
}

/// The part that holds the address or, failing that, lies nearest to it. If the address was derived from a
/// tile's symbol, it is that tile.
SharedPart shared_part(const Device& device, uint64_t address, int64_t offset,
                       std::initializer_list<uint32_t> pcs) {
  const Program& program = device.program;
  std::vector<std::pair<SharedPart, int>> parts;  // With how badly each misses the lines of `pcs`.
  for (const Segment& variable : program.shared_variables) {
    SharedPart part{concat("`", demangled(variable.name), "` in shared memory"), variable.offset,
                    variable.bytes};
    if (variable.element_bytes > 1) {
      part.elements = dense_array(demangled(variable.name), nullptr, variable.element_bytes,
                                  {variable.bytes / variable.element_bytes});
    }
    parts.emplace_back(std::move(part), 0);
  }
  for (const SharedBuffer& buffer : device.launch.shared_buffers) {
    int misses = 0;
    for (const uint32_t pc : pcs) {
      const int line = program.positions[pc].line;
      misses = 2 * misses + (line < buffer.first_line || line > buffer.last_line);
    }
    parts.emplace_back(SharedPart{"", program.dynamic_shared_offset + buffer.offset, buffer.bytes,
                                  dense_array(buffer.name, nullptr, buffer.element_bytes, buffer.shape)},
                       misses);
  }
  parts.emplace_back(
      SharedPart{"dynamic shared memory", program.dynamic_shared_offset, device.launch.shared_bytes},
      INT32_MAX);
  if (const uint32_t number = program.tile_of(address)) {
    const Tile& tile = program.tiles[number - 1];
    const SharedPart unnamed{concat("the tile at byte ", tile.offset, " of dynamic shared memory"),
                             program.dynamic_shared_offset + tile.offset, tile.bytes};
    std::erase_if(parts, [&](const auto& other) {
      return other.first.offset != unnamed.offset || other.first.bytes != unnamed.bytes ||
             !other.first.elements;
    });
    parts.emplace_back(unnamed, INT32_MAX);
  }
  return std::ranges::min(parts, {},
                          [&](const auto& candidate) {
                            const auto& [part, misses] = candidate;
                            return std::pair(std::max({part.offset - offset,
                                                       offset - (part.offset + part.bytes - 1), int64_t{0}}),
                                             misses);
                          })
      .first;
}

int64_t offset_in_window(uint64_t address) {
  return static_cast<int64_t>(address - window::base(window::of(address)));
}

/// The block of the cluster whose shared memory the address is in or next to, and the offset there.
std::pair<const Block&, int64_t> shared_owner(const Block& block, uint64_t address) {
  const int64_t offset = offset_in_window(block.device.program.without_tile(address)),
                stride = int64_t{1} << shared_address::kRankShift;
  const int64_t rank =
      std::clamp<int64_t>((offset + stride / 2) / stride, 0, std::ssize(block.cluster.blocks) - 1);
  return {block.cluster.blocks[rank], offset - rank * stride};
}

std::string action(const Touch& touch) {
  if (touch.is(Touch::kByAgent)) return touch.is(Touch::kWrite) ? "asynchronous write" : "asynchronous read";
  if (touch.is(Touch::kInFlight)) return "asynchronous write";
  return concat(touch.is(Touch::kStrong) ? "atomic or volatile " : "",
                touch.is(Touch::kWrite) ? "write" : "read");
}

std::string advice(const Touch& earlier, const Touch& later) {
  if (earlier.is(Touch::kInFlight))
    return "the copy was never waited for; other threads need a barrier after the wait";
  if (earlier.is(Touch::kByAgent))
    return "the asynchronous operation may still be running; wait for its barrier or its group first";
  if (earlier.block != later.block) {
    return earlier.is(Touch::kStrong) && later.is(Touch::kStrong)
               ? "an atomic with block scope is not atomic towards other blocks"
               : "blocks run in any order; use atomics, or a release in one and an acquire in the other";
  }
  return earlier.warp == later.warp ? "threads of one warp also need a barrier between such accesses"
                                    : "a barrier between the two is missing";
}

}  // namespace

std::string threads(const Launch& launch, uint32_t block, std::vector<uint32_t> indices) {
  std::ranges::sort(indices);
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < indices.size(); first = ++last) {
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    ranges.push_back(coordinates(launch.block, indices[first]));
    if (last != first) ranges.back() += concat("-", coordinates(launch.block, indices[last]));
  }
  constexpr size_t kMostRanges = 6;
  if (ranges.size() > kMostRanges) {
    ranges.resize(kMostRanges);
    ranges.back() = "...";
  }
  return concat(indices.size() == 1 ? "thread " : "threads ", join(ranges, ", "), " of block ",
                coordinates(launch.grid, block));
}

std::string place(const Block& block, uint64_t address, std::initializer_list<uint32_t> pcs) {
  if (const Buffer* buffer = block.device.memory.find(address)) {
    return buffer->element(static_cast<int64_t>(address - buffer->address));
  }
  if (window::of(address) == window::kLocal)
    return concat("byte ", offset_in_window(address), " of local memory");
  if (window::of(address) != window::kShared) return concat("address ", static_cast<int64_t>(address));
  const auto [owner, in_owner] = shared_owner(block, address);
  const SharedPart part = shared_part(block.device, address, in_owner, pcs);
  const int64_t offset = in_owner - part.offset;
  const std::string whose =
      &owner == &block ? "" : concat(" of block ", coordinates(block.device.launch.grid, owner.index()));
  if (!part.elements) return concat("byte ", offset, " of ", part.name, whose);
  return concat(Buffer(*part.elements).element(offset), " in shared memory", whose);
}

Fault::Note note(const Program& program, uint32_t pc, const std::string& text) {
  const Position& position = program.positions[pc];
  const std::string in_ptx = concat("PTX line ", position.ptx_line, ": ", position.opcode);
  if (position.file < 0) return {concat(text, " at ", in_ptx)};
  const std::string& file = program.files[position.file];
  return {concat(text, " at ", file, ":", position.line, " (", in_ptx, ")"), file, position.line};
}

Fault::Note note(const Block& block, const Touch& touch, const std::string& action) {
  const uint32_t thread = touch.warp * kWarpSize + std::countr_zero(touch.lanes);
  return note(block.device.program, touch.pc,
              concat(action, " by ", threads(block.device.launch, touch.block, {thread})));
}

void raise(Fault::Kind kind, const Warp& warp, const Instruction& instruction, int lane, std::string message,
           std::string hint) {
  const std::string who = threads(warp.block.device.launch, warp.block.index(), {warp.thread(lane)});
  throw Fault(kind, std::move(message), {note(warp.program, instruction.pc, concat("in ", who))},
              std::move(hint));
}

void out_of_bounds(const Warp& warp, const Instruction& instruction, int lane, uint64_t address,
                   uint32_t bytes, bool writes) {
  const Device& device = warp.block.device;
  std::string why = window::of(address) == 0 ? "the pointer is null, or belongs to another state space"
                    : window::of(address) < window::kShared ? "no live NumPy array or PyTorch tensor holds it"
                                                            : "no argument or variable is near it";
  if (const Buffer* buffer = device.memory.find(address)) {
    const auto [first, last] = buffer->run_around(static_cast<int64_t>(address - buffer->address), bytes);
    const bool inside = first != last;
    why = concat("`", buffer->array.name, "` ",
                 inside ? "is read-only" : concat("has shape ", shape_of(buffer->array)));
  } else if (window::of(address) == window::kLocal) {
    why = concat("a thread has ", device.program.local_bytes, " bytes");
  } else if (window::of(address) == window::kShared) {
    const auto [owner, offset] = shared_owner(warp.block, address);
    const SharedPart part = shared_part(device, address, offset, {instruction.pc});
    why = part.elements ? concat("`", part.elements->name, "` has shape ", shape_of(*part.elements))
                        : concat("it has ", part.bytes, " bytes");
    if (offset >= part.offset && offset + bytes <= part.offset + part.bytes) {
      why = &owner != &warp.block
                ? "the instruction reaches only its own block's memory"
                : concat("the launch has only ", device.launch.shared_bytes, " bytes of it");
    }
    if (offset >> (shared_address::kRankShift - 1) > 0)
      why = concat("the cluster has no block of rank ", shared_address::rank(address));
  }
  raise(Fault::Kind::OutOfBounds, warp, instruction, lane,
        concat(bytes, "-byte ", writes ? "write to " : "read of ",
               place(warp.block, address, {instruction.pc}), "; ", why));
}

void race(const Block& block, uint64_t address, const Conflict& conflict) {
  const auto& [earlier, later] = conflict;
  const std::string later_place = place(block, address, {later.pc, earlier.pc});
  const std::string earlier_place = place(block, address, {earlier.pc, later.pc});
  const std::string alias =
      earlier_place == later_place ? "" : concat(" of the same bytes as ", earlier_place);
  throw Fault(Fault::Kind::Race, concat("nothing orders two accesses to ", later_place),
              {note(block, earlier, action(earlier) + alias), note(block, later, action(later))},
              advice(earlier, later));
}

void race(const Block& block, const std::string& what, const Conflict& conflict) {
  const auto& [earlier, later] = conflict;
  throw Fault(Fault::Kind::Race, concat("nothing orders two accesses to ", what),
              {note(block, earlier, action(earlier)), note(block, later, action(later))},
              advice(earlier, later));
}

void missing_proxy_fence(const Block& block, uint64_t address, const Conflict& conflict) {
  const auto& [earlier, later] = conflict;
  const bool overwrites = later.is(Touch::kWrite);
  throw Fault(Fault::Kind::Race,
              concat("no proxy fence lies between a ", earlier.is(Touch::kWrite) ? "write to " : "read of ",
                     place(block, address, {later.pc, earlier.pc}), " and its asynchronous ",
                     overwrites ? "overwrite" : "read"),
              {note(block, earlier, action(earlier)), note(block, later, action(later))},
              overwrites
                  ? "a barrier does not keep TMA from overtaking a thread's access; `fence.proxy.async` does"
                  : "TMA and the tensor cores see a thread's stores only after `fence.proxy.async`");
}

void undefined_use(const Warp& warp, const Instruction& instruction, int lane, Origin origin,
                   const std::string& use) {
  const Block& block = warp.block;
  const auto who = [&](uint32_t thread) { return threads(block.device.launch, block.index(), {thread}); };
  const auto pc = static_cast<uint32_t>(origin.pc);
  const uint64_t memory =
      window::base(origin.kind == Origin::SharedMemory ? window::kShared : window::kLocal);
  const std::string source =
      origin.kind == Origin::AbsentLane
          ? concat("a shuffle read lane ", uint64_t{origin.place}, ", which took no part,")
          : concat(origin.kind == Origin::TensorMemory
                       ? concat("column ", uint64_t{origin.place}, " of tensor memory")
                       : place(block, memory + origin.place, {pc}),
                   " was read before it was written,");
  throw Fault(Fault::Kind::Uninitialised, concat(source, " and the value ", use),
              {note(warp.program, pc, concat("read by ", who(origin.thread))),
               note(warp.program, instruction.pc, concat("used by ", who(warp.thread(lane))))});
}

}  // namespace tl::sim::ptx::report
