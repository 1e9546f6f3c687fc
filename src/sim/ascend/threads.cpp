#include "sim/ascend/threads.h"

#include <algorithm>
#include <utility>

namespace tl::sim::ascend {

using Kind = Step::Kind;

void ScopeRunner::run(const Routine& routine, std::span<const Word> inputs) {
  routine_ = &routine;
  std::vector<Word> start = routine.frame;
  for (size_t input = 0; input < inputs.size(); ++input) start[routine.inputs[input].second] = inputs[input];
  if (routine.thread_word < 0) {
    size_t next = 0;
    advance(routine, start.data(), next, memory_);
    return;
  }
  frames_.clear();
  for (int thread = 0; thread < routine.threads; ++thread) {
    start[routine.thread_word] = thread;
    frames_.insert(frames_.end(), start.begin(), start.end());
  }
  is_written_.assign(storages_.size(), false);
  for (const int storage : routine.written) is_written_[storage] = true;
  next_.assign(routine.threads, 0);
  stops_.assign(routine.threads, nullptr);
  for (bool any_waits = true; std::exchange(any_waits, false);) {
    ++phase_;
    of_tensors_.clear();
    for (int first = 0; first < routine.threads; first += kWarp)
      run_warp(first, std::min(first + kWarp, routine.threads));
    for (const Step*& stop : stops_) {
      if (stop->kind != Kind::Barrier) continue;
      any_waits = true;
      stop = nullptr;
    }
  }
}

/// Runs on until each of the warp's threads has ended or waits at a barrier.
void ScopeRunner::run_warp(int first, int end) {
  std::vector<int> together;
  for (warp_phase_ = 0;;) {
    const Step* earliest = nullptr;
    for (thread_ = first; thread_ < end; ++thread_) {
      const Step*& stop = stops_[thread_];
      if (!stop) stop = &advance(*routine_, frame_of(thread_), next_[thread_], *this);
      settle_overwrite();
      if (stop->kind != Kind::Barrier && stop->kind != Kind::End && (!earliest || stop < earliest))
        earliest = stop;
    }
    if (!earliest) return;
    together.clear();
    for (int thread = first; thread < end; ++thread) {
      if (stops_[thread] == earliest) together.push_back(thread);
    }
    exchange(*earliest, together);
    for (const int thread : together) stops_[thread] = nullptr;
  }
}

void ScopeRunner::exchange(const Step& step, const std::vector<int>& threads) {
  if (step.kind == Kind::WarpExchange && step.warp_op == ir::WarpOp::Sync) return (void)++warp_phase_;
  std::array<Word, kWarp> values{};
  Word all = step.kind == Kind::WarpCombine ? frame_of(threads[0])[step.a] : 0;
  for (const int thread : threads) {
    const Word value = values[thread % kWarp] = frame_of(thread)[step.a];
    if (step.kind == Kind::WarpExchange) all |= Word{value != 0} << thread % kWarp;
    if (step.kind == Kind::WarpCombine && thread != threads[0])
      all = combine(step.op, step.dtype, all, value);
  }
  for (const int thread : threads) {
    Word* const frame = frame_of(thread);
    if (step.kind == Kind::WarpCombine || step.warp_op == ir::WarpOp::Ballot) {
      frame[step.to] = step.kind == Kind::WarpCombine ? all : all & frame[step.b];
      continue;
    }
    const Word lane = thread % kWarp;
    const Word given = frame[step.b] & (kWarp - 1);
    const Word width = std::clamp<Word>(frame[step.c], 1, kWarp);
    const Word first = lane / width * width;
    const Word from = step.warp_op == ir::WarpOp::ShuffleIndex ? first + given % width
                      : step.warp_op == ir::WarpOp::ShuffleXor ? lane ^ given
                      : step.warp_op == ir::WarpOp::ShuffleUp  ? lane - given
                                                               : lane + given;
    const bool is_outside = from >= first + width || (from < first && step.warp_op == ir::WarpOp::ShuffleUp);
    frame[step.to] = values[is_outside ? lane : from];
  }
}

bool ScopeRunner::is_concurrent(const Access& earlier, const Access& now) const {
  return earlier.phase == phase_ && earlier.thread != now.thread && !(earlier.is_atomic && now.is_atomic) &&
         (earlier.thread / kWarp != now.thread / kWarp || earlier.warp_phase == now.warp_phase);
}

void ScopeRunner::report(int storage, const Access& earlier, bool earlier_writes, const Access& later,
                         bool later_writes) const {
  if (launch_.ignores_race && (launch_.ignores_race(*earlier.span) || launch_.ignores_race(*later.span)))
    return;
  const ir::Buffer& buffer = storages_[storage].buffer;
  const auto told = [&](const Access& each, bool writes) {
    return Fault::Note{concat("thread ", each.thread, writes ? " writes `" : " reads `", buffer->name, '`'),
                       *each.span};
  };
  throw Fault("race",
              concat("no barrier orders two threads' accesses to `", buffer->name, "` in ",
                     ir::ascend::memory_name(buffer)),
              {told(earlier, earlier_writes), told(later, later_writes)});
}

void ScopeRunner::settle_overwrite() {
  const std::optional<Overwrite> store = std::exchange(overwrite_, std::nullopt);
  if (store && std::memcmp(store->place, store->before.data(), store->bytes) != 0)
    report(store->storage, store->earlier, true, store->later, true);
}

std::byte* ScopeRunner::reach(int storage, int64_t offset, int64_t bytes, ir::Access access,
                              const Span& span) {
  if (overwrite_) settle_overwrite();
  std::byte* const place = memory_.reach(storage, offset, bytes, access, span);
  if (!is_written_[storage]) return place;
  std::vector<Byte>& tile = of_tiles_[storage];
  if (!storages_[storage].data && tile.empty()) tile.resize(storages_[storage].placement.slot_bytes);
  const Access now{phase_, warp_phase_, static_cast<int16_t>(thread_), access == ir::Access::ReadWrite,
                   &span};
  const int64_t in_slot = tile.empty() ? 0 : offset % std::ssize(tile);
  for (int64_t at = 0; at < bytes; ++at) {
    Byte& byte = tile.empty() ? of_tensors_[place + at] : tile[in_slot + at];
    if (is_concurrent(byte.write, now)) {
      if (access != ir::Access::Write || byte.write.is_atomic)
        report(storage, byte.write, true, now, ir::writes(access));
      overwrite_ = Overwrite{place, {}, bytes, storage, byte.write, now};
      std::memcpy(overwrite_->before.data(), place, bytes);
    }
    if (access == ir::Access::Read) {
      if (byte.reads[0].thread != now.thread) byte.reads[1] = byte.reads[0];
      byte.reads[0] = now;
      continue;
    }
    for (const Access& read : byte.reads) {
      if (is_concurrent(read, now)) report(storage, read, false, now, true);
    }
    byte.write = now;
  }
  return place;
}

}  // namespace tl::sim::ascend
