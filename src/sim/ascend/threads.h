#pragma once
#include <unordered_map>

#include "sim/ascend/code.h"

namespace tl::sim::ascend {

/// Runs vector scopes, and finds the races between the threads of one.
class ScopeRunner final : Memory {
 public:
  ScopeRunner(Memory& memory, const std::vector<Storage>& storages, const Launch& launch)
      : memory_(memory), storages_(storages), launch_(launch), of_tiles_(storages.size()) {}

  void run(const Routine& routine, std::span<const Word> inputs);

 private:
  static constexpr int kWarp = 32;

  /// An access since the last barrier. Of the reads, it keeps the last and one by another thread.
  struct Access {
    int64_t phase = 0;       ///< Counts the barriers of all scopes.
    int32_t warp_phase = 0;  ///< Counts the times that its warp has waited for itself.
    int16_t thread = 0;
    bool is_atomic = false;
    const Span* span = nullptr;
  };
  struct Byte {
    Access write;
    std::array<Access, 2> reads;
  };
  /// A store that met another thread's. It is harmless if it turns out to store the same value.
  struct Overwrite {
    const std::byte* place;
    std::array<std::byte, 8> before;
    int64_t bytes;
    int storage;
    Access earlier;
    Access later;
  };

  void run_warp(int first, int end);
  void exchange(const Step& step, const std::vector<int>& threads);
  [[nodiscard]] Word* frame_of(int thread) { return &frames_[thread * routine_->frame.size()]; }
  [[nodiscard]] bool is_concurrent(const Access& earlier, const Access& now) const;
  void settle_overwrite();
  void report(int storage, const Access& earlier, bool earlier_writes, const Access& later,
              bool later_writes) const;

  std::byte* reach(int storage, int64_t offset, int64_t bytes, ir::Access access, const Span& span) override;
  [[nodiscard]] int64_t room(int storage, int64_t offset) const override {
    return memory_.room(storage, offset);
  }
  void require_aligned(int storage, int64_t offset, const Span& span) const override {
    memory_.require_aligned(storage, offset, span);
  }
  void poll() override { memory_.poll(); }
  void print(const std::string& text) override { memory_.print(text); }

  Memory& memory_;
  const std::vector<Storage>& storages_;
  const Launch& launch_;
  std::vector<std::vector<Byte>> of_tiles_;
  std::unordered_map<const std::byte*, Byte> of_tensors_;
  std::optional<Overwrite> overwrite_;

  const Routine* routine_ = nullptr;
  std::vector<bool> is_written_;
  std::vector<Word> frames_;
  std::vector<size_t> next_;
  std::vector<const Step*> stops_;  ///< Null for a thread that can go on.
  int64_t phase_ = 0;
  int32_t warp_phase_ = 0;
  int thread_ = 0;
};

}  // namespace tl::sim::ascend
