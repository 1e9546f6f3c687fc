#pragma once
#include <memory>
#include <vector>

namespace tl::sim::ptx {

class Block;

/// State that one family of instructions keeps in a warp, a block or a cluster, such as its barriers.
struct Extension {
  virtual ~Extension() = default;
  /// Called on a block's and its cluster's extensions when the last thread of one of its warps has exited.
  virtual void warp_exited(Block&) {}
};

/// At most one extension of each type, made on first use.
class Extensions {
 public:
  template <class State>
  State& get() {
    static constexpr char kKey = 0;
    for (const auto& [key, state] : states_) {
      if (key == &kKey) return static_cast<State&>(*state);
    }
    return static_cast<State&>(*states_.emplace_back(&kKey, std::make_unique<State>()).second);
  }
  void warp_exited(Block& block) {
    for (const auto& [key, state] : states_) state->warp_exited(block);
  }
  void clear() { states_.clear(); }

 private:
  std::vector<std::pair<const char*, std::unique_ptr<Extension>>> states_;
};

}  // namespace tl::sim::ptx
