#include "sim/ptx/machine/block.h"

#include <map>

#include "sim/ptx/machine/cluster.h"
#include "sim/ptx/machine/report.h"
#include "support/integer.h"

namespace tl::sim::ptx {

uint32_t Device::block_index(uint64_t cluster_number, uint32_t rank) const {
  const Dim3 outer = clusters().position(cluster_number), inner = cluster.position(rank);
  const uint32_t x = outer.x * cluster.x + inner.x, y = outer.y * cluster.y + inner.y,
                 z = outer.z * cluster.z + inner.z;
  return (z * launch.grid.y + y) * launch.grid.x + x;
}

void Scratch::clear() {
  std::ranges::fill(bytes, std::byte{0});
  std::ranges::fill(undefined, std::byte{0xff});
  origins.clear();
}

Block::Block(Cluster& cluster, uint32_t rank)
    : cluster(cluster),
      rank(rank),
      device(cluster.device),
      ledger(cluster.ledger),
      activity(cluster.activity),
      order(static_cast<int>(device.warps_per_block()), rank, cluster.roster, ledger.facts, device.ignored),
      shared(round_up(device.program.dynamic_shared_offset + device.launch.shared_bytes, Page::kBytes)),
      shared_pages(std::make_unique<Page[]>(shared.bytes.size() / Page::kBytes)),
      local(device.program.local_bytes * device.launch.block.count()) {
  warps.reserve(device.warps_per_block());
  for (uint32_t warp = 0; warp < device.warps_per_block(); ++warp) warps.emplace_back(*this, warp);
}

void Block::use_stage(uint32_t pc, uint64_t address) {
  if (device.launch.stage_uses == nullptr) return;
  const Position& position = device.program.positions[pc];
  const std::string file = position.file < 0 ? "" : device.program.files[position.file];
  const std::lock_guard lock(device.stage_uses_mutex);
  ++(*device.launch.stage_uses)[{cluster.number(), file, position.line, address}];
}

void Block::start(uint32_t index) {
  index_ = index;
  live_warps_ = warps.size();
  visits_.clear();
  order.start(index);
  shared.clear();
  // The loser of a race that is let pass may read what has not been written yet.
  if (device.ignored.any()) std::ranges::fill(shared.undefined, std::byte{0});
  local.clear();
  extensions.clear();
  for (size_t page = 0; page < shared.bytes.size() / Page::kBytes; ++page) shared_pages[page].clear();
  for (Warp& warp : warps) warp.start();
}

bool Block::run() {
  bool ran = false;
  for (Warp& warp : warps) ran |= warp.run();
  return ran;
}

void Block::warp_exited() {
  --live_warps_;
  extensions.warp_exited(*this);
  cluster.extensions.warp_exited(*this);
  if (live_warps_ != 0 || visits_.empty()) return;
  order.synchronise_block();
  for (const auto& [touch, address] : visits_) {
    if (order.concurrent(touch, 0, 0) != 0) outlived(touch, address);
  }
}

void Block::require_running(const Warp& user, const Touch& touch,
                            const std::function<std::string()>& what) const {
  if (user.block.order.knows_running(index_, user.index, std::countr_zero(touch.lanes)) ||
      device.ignored.at(touch.pc))
    return;
  throw Fault(Fault::Kind::Race, concat(what(), " is used when that block may not have started"),
              {report::note(*this, touch, "use")}, "a cluster barrier must come first");
}

void Block::receive_visit(const Touch& touch, uint64_t address) {
  if (live_warps_ == 0) outlived(touch, address);
  std::erase_if(visits_, [&](const auto& visit) {
    const Touch& old = visit.first;
    if (old.block != touch.block || old.is(Touch::kByAgent) != touch.is(Touch::kByAgent)) return false;
    return old.is(Touch::kByAgent) ? old.agent() == touch.agent()
                                   : old.warp == touch.warp && (old.lanes & ~touch.lanes) == 0;
  });
  visits_.emplace_back(touch, address);
}

void Block::outlived(const Touch& visit, uint64_t address) const {
  if (device.ignored.at(visit.pc)) return;
  const Block& visitor = *std::ranges::find(cluster.blocks, visit.block, &Block::index);
  throw Fault(
      Fault::Kind::Race,
      concat(report::place(visitor, address, {visit.pc}), " is accessed when that block may have exited"),
      {report::note(*this, visit, "access")},
      "a block must wait for those that use its memory, with a cluster barrier for example");
}

std::vector<Fault::Note> Block::stuck() {
  std::map<std::pair<uint32_t, std::string>, std::vector<uint32_t>> groups;
  for (Warp& warp : warps) {
    for (const Warp::Stuck& stuck : warp.stuck()) {
      for (const int lane : each(stuck.lanes)) groups[{stuck.pc, stuck.why}].push_back(warp.thread(lane));
    }
  }
  std::vector<Fault::Note> notes;
  notes.reserve(groups.size());
  for (const auto& [where, threads] : groups) {
    notes.push_back(
        report::note(device.program, where.first,
                     concat(report::threads(device.launch, index_, threads), ", ", where.second, ",")));
  }
  return notes;
}

}  // namespace tl::sim::ptx
