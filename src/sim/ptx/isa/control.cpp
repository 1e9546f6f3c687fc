#include "sim/ptx/isa/families.h"
#include "sim/ptx/machine/report.h"

namespace tl::sim::ptx::isa {
namespace {

void decode_bra(Decoder& d) {
  d.take("uni");
  d.instruction.flow = Flow::Branch;
  d.instruction.targets = {d.symbols.label(d.name(), d.line())};
}

void decode_brx(Decoder& d) {
  d.take("uni");
  d.instruction.flow = Flow::Branch;
  d.input(kU32);
  d.instruction.targets = d.symbols.branch_targets(d.name(), d.line());
}

void decode_ret(Decoder& d) {
  d.take("uni");
  d.instruction.flow = d.return_label ? Flow::Branch : Flow::Exit;
  if (d.return_label) d.instruction.targets = {*d.return_label};
}

void decode_trap(Decoder& d) {
  d.instruction.run = [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    report::raise(Fault::Kind::Trap, warp, instruction, std::countr_zero(lanes), "the kernel stopped itself");
  };
}

/// A sleep may last anything from no time at all.
void decode_nanosleep(Decoder& d) {
  d.input(d.type("u32"));
  d.instruction.run = [](Warp&, const Instruction&, Lanes) {};
}

/// Launches never overlap here, so there is none to wait for or to let start.
void decode_griddepcontrol(Decoder& d) {
  d.require_one({"launch_dependents", "wait"});
  d.instruction.run = [](Warp&, const Instruction&, Lanes) {};
}

constexpr Opcode kOpcodes[] = {
    {"bra", decode_bra},
    {"brx.idx", decode_brx},
    {"ret", decode_ret},
    {"exit", [](Decoder& d) { d.instruction.flow = Flow::Exit; }},
    {"trap", decode_trap},
    {"brkpt", decode_trap},
    {"griddepcontrol", decode_griddepcontrol},
    {"nanosleep", decode_nanosleep},
};

}  // namespace

Family control() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
