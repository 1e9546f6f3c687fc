#include "sim/ptx/isa/families.h"
#include "sim/ptx/machine/cluster.h"

namespace tl::sim::ptx::isa {
namespace {

/// Those of an A100.
constexpr uint64_t kMultiprocessors = 108, kWarpsEach = 64;

const Launch& launch(const Warp& warp) { return warp.block.device.launch; }

template <uint32_t Dim3::* kAxis>
void add_axis(std::unordered_map<std::string, SpecialRegister>& table, std::string_view axis) {
  table[concat("%tid.", axis)] = [](const Warp& w, int lane) -> uint64_t {
    return launch(w).block.position(w.thread(lane)).*kAxis;
  };
  table[concat("%ntid.", axis)] = [](const Warp& w, int) -> uint64_t { return launch(w).block.*kAxis; };
  table[concat("%ctaid.", axis)] = [](const Warp& w, int) -> uint64_t {
    return launch(w).grid.position(w.block.index()).*kAxis;
  };
  table[concat("%nctaid.", axis)] = [](const Warp& w, int) -> uint64_t { return launch(w).grid.*kAxis; };
  table[concat("%cluster_ctaid.", axis)] = [](const Warp& w, int) -> uint64_t {
    return w.block.device.cluster.position(w.block.rank).*kAxis;
  };
  table[concat("%cluster_nctaid.", axis)] = [](const Warp& w, int) -> uint64_t {
    return w.block.device.cluster.*kAxis;
  };
  table[concat("%clusterid.", axis)] = [](const Warp& w, int) -> uint64_t {
    return w.block.device.clusters().position(w.block.cluster.number()).*kAxis;
  };
  table[concat("%nclusterid.", axis)] = [](const Warp& w, int) -> uint64_t {
    return w.block.device.clusters().*kAxis;
  };
}

std::unordered_map<std::string, SpecialRegister> all_special_registers() {
  std::unordered_map<std::string, SpecialRegister> table{
      {"%laneid", [](const Warp&, int lane) -> uint64_t { return lane; }},
      {"%warpid", [](const Warp& w, int) -> uint64_t { return w.index; }},
      {"%nwarpid", [](const Warp&, int) { return kWarpsEach; }},
      {"%smid", [](const Warp& w, int) { return w.block.index() % kMultiprocessors; }},
      {"%nsmid", [](const Warp&, int) { return kMultiprocessors; }},
      {"%lanemask_eq", [](const Warp&, int lane) -> uint64_t { return lane_bit(lane); }},
      {"%lanemask_lt", [](const Warp&, int lane) { return low_bits(lane); }},
      {"%lanemask_le", [](const Warp&, int lane) { return low_bits(lane + 1); }},
      {"%lanemask_gt", [](const Warp&, int lane) { return kAllLanes & ~low_bits(lane + 1); }},
      {"%lanemask_ge", [](const Warp&, int lane) { return kAllLanes & ~low_bits(lane); }},
      {"%envreg1", [](const Warp&, int) { return window::base(window::kGridWorkspace) >> 32; }},
      {"%envreg2", [](const Warp&, int) { return window::base(window::kGridWorkspace) & low_bits(32); }},
      {"%cluster_ctarank", [](const Warp& w, int) -> uint64_t { return w.block.rank; }},
      {"%cluster_nctarank", [](const Warp& w, int) { return w.block.device.cluster.count(); }},
      {"%is_explicit_cluster",
       [](const Warp& w, int) -> uint64_t { return launch(w).cluster || w.program.tuning.required_cluster; }},
      {"%dynamic_smem_size", [](const Warp& w, int) -> uint64_t { return launch(w).shared_bytes; }},
  };
  add_axis<&Dim3::x>(table, "x");
  add_axis<&Dim3::y>(table, "y");
  add_axis<&Dim3::z>(table, "z");
  return table;
}

/// Time is not simulated: a clock moves on each time it is read, so that waits with a limit end.
struct Clock : Extension {
  uint64_t now = 0;
};

void read_clock(Warp& warp, const Instruction& instruction, Lanes lanes) {
  constexpr uint64_t kStep = 1000;
  const uint64_t now = warp.block.extensions.get<Clock>().now += kStep;
  for (const int lane : each(lanes)) warp[instruction.out[0]][lane] = now;
  warp.block.activity.changed = true;
}

}  // namespace

SpecialRegister special_register(std::string_view name) {
  static const auto kTable = all_special_registers();
  const auto found = kTable.find(std::string(name));
  return found == kTable.end() ? nullptr : found->second;
}

Handler clock_register(std::string_view name) {
  return name == "%clock" || name == "%clock64" || name == "%globaltimer" || name == "%globaltimer_lo"
             ? read_clock
             : nullptr;
}

}  // namespace tl::sim::ptx::isa
