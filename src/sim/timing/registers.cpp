#include "sim/timing/registers.h"

#include <algorithm>

namespace tl::sim::timing {

Pressure::Pressure(const Region& region, const std::vector<uint8_t>& slot_bits,
                   const std::vector<bool>& live_in, const std::vector<bool>& live_out)
    : slot_bits_(slot_bits), live_out_(live_out) {
  for (const Op& op : region.ops) {
    for (const ptx::Slot slot : op.in) ++uses_[slot].reads_left;
  }
  for (ptx::Slot slot = 0; slot < live_in.size(); ++slot) {
    if (!live_in[slot]) continue;
    uses_[slot].is_live = true;

    bits_ += slot_bits[slot];
  }
  for (const Op& op : region.ops) {
    for (const ptx::Slot slot : op.out) uses_[slot].is_rewritten = true;
  }
}

void Pressure::issue(const Op& op) {
  for (const ptx::Slot slot : op.in) {
    Use& use = uses_[slot];
    if (--use.reads_left != 0 || !use.is_live || (live_out_[slot] && !use.is_rewritten)) continue;
    use.is_live = false;
    bits_ -= slot_bits_[slot];
  }
  for (const ptx::Slot slot : op.out) {
    Use& use = uses_[slot];
    use.is_rewritten = false;
    if (use.is_live || (use.reads_left == 0 && !live_out_[slot])) continue;
    use.is_live = true;
    bits_ += slot_bits_[slot];
  }
}

Liveness::Liveness(const std::vector<Region>& regions, const ptx::Program& program)
    : regions_(regions),
      slot_bits_(program.slot_bits),
      live_in_(regions.size(), std::vector<bool>(slot_bits_.size())),
      live_out_(live_in_) {
  std::ranges::replace(slot_bits_, 1, 0);
  for (const auto& [slot, special] : program.specials) slot_bits_[slot] = 0;

  std::vector<std::vector<uint32_t>> predecessors(regions.size());
  std::vector<std::vector<bool>> written = live_in_;
  std::vector<std::pair<uint32_t, ptx::Slot>> found;
  for (uint32_t index = 0; index < regions.size(); ++index) {
    for (const uint32_t successor : regions[index].successors) predecessors[successor].push_back(index);
    for (const Op& op : regions[index].ops) {
      for (const ptx::Slot slot : op.in) {
        if (!written[index][slot]) found.emplace_back(index, slot);
      }
      for (const ptx::Slot slot : op.out) written[index][slot] = true;
    }
  }
  while (!found.empty()) {
    const auto [index, slot] = found.back();
    found.pop_back();
    if (live_in_[index][slot]) continue;
    live_in_[index][slot] = true;
    for (const uint32_t before : predecessors[index]) {
      live_out_[before][slot] = true;
      if (!written[before][slot]) found.emplace_back(before, slot);
    }
  }
}

}  // namespace tl::sim::timing
