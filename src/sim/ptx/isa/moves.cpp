#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/lanewise.h"

namespace tl::sim::ptx::isa {
namespace {

using Bits = uint64_t;

void pack(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const int width = instruction.options<int>();
  Register whole{};
  for (size_t i = 0; i < instruction.in.size(); ++i) {
    const Register& part = warp[instruction.in[i]];
    for (int lane = 0; lane < kWarpSize; ++lane) whole[lane] |= (part[lane] & low_bits(width)) << i * width;
  }
  warp.write(instruction.out[0], whole, lanes);
}

void unpack(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const int width = instruction.options<int>();
  Register rest = warp[instruction.in[0]];
  for (const Slot slot : instruction.out) {
    warp.write(slot, rest, lanes);
    for (Bits& value : rest) value >>= width;
  }
}

void copy(Warp& warp, const Instruction& instruction, Lanes lanes) {
  warp.write(instruction.out[0], warp[instruction.in[0]], lanes);
}

void decode_mov(Decoder& d) {
  const Type type = d.type("pred b16 b32 b64 u16 u32 u64 s16 s32 s64 f16 f16x2 bf16 bf16x2 f32 f64");
  const size_t outputs = std::max<size_t>(d.vector_size(0), 1),
               inputs = std::max<size_t>(d.vector_size(1), 1);
  const size_t parts = outputs * inputs;
  if (parts != 1 && (std::min(outputs, inputs) != 1 || (parts != 2 && parts != 4)))
    d.malformed("joins or splits 2 or 4 values");
  d.instruction.run = outputs > 1 ? unpack : inputs > 1 ? pack : copy;
  d.instruction.set_options(static_cast<int>(type.bits() / parts));
  d.outputs(outputs);
  d.inputs(type, inputs);
  d.moves(low_bits(static_cast<int>(inputs)));
}

/// Addresses in the other spaces are generic already.
Bits window_base(Space space) {
  return space == Space::Shared  ? window::base(window::kShared)
         : space == Space::Local ? window::base(window::kLocal)
                                 : 0;
}

void decode_cvta(Decoder& d) {
  const bool from_generic = d.take("to");
  const Bits base = window_base(d.space());
  d.instruction.set_options(from_generic ? -base : base);
  // An offset may have been computed in 32 bits, and be negative on the way to its element.
  const Handler from_offset =
      lanewise_with<Bits, int32_t>([](Bits start, int64_t offset) { return start + offset; });
  const Handler shift = lanewise_with<Bits, Bits>(std::plus<>());
  d.compute(base != 0 && !from_generic ? from_offset : shift, {d.type("u64")});
}

void decode_isspacep(Decoder& d) {
  const Space space = d.space();
  if (space != Space::Global && window_base(space) == 0) d.unsupported("it needs .global, .shared or .local");
  d.instruction.set_options(window::of(window_base(space)));
  d.compute(lanewise_with<Bits, Bits>([](Bits wanted, Bits address) {
              return wanted == 0 ? window::of(address) >= window::kParameters : window::of(address) == wanted;
            }),
            {kU64});
}

constexpr Opcode kOpcodes[] = {{"mov", decode_mov}, {"cvta", decode_cvta}, {"isspacep", decode_isspacep}};

}  // namespace

Family moves() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
