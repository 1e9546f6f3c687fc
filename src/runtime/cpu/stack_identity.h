#pragma once

#if defined(__SANITIZE_THREAD__)
#define TL_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define TL_THREAD_SANITIZER
#endif
#endif

#ifdef TL_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>

#include <utility>
#endif

namespace tl::runtime::cpu {

/// ThreadSanitizer must be told of each switch to a fiber's stack and back. Other builds have nothing to do.
class StackIdentity {
 public:
#ifdef TL_THREAD_SANITIZER
  StackIdentity() = default;
  StackIdentity(const StackIdentity&) = delete;
  StackIdentity& operator=(const StackIdentity&) = delete;
  ~StackIdentity() { __tsan_destroy_fiber(own_); }

  void renew() { __tsan_destroy_fiber(std::exchange(own_, __tsan_create_fiber(0))); }
  [[gnu::always_inline]] void enter() {
    host_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(own_, 0);
  }
  [[gnu::always_inline]] void leave() { __tsan_switch_to_fiber(host_, 0); }

 private:
  void* own_ = __tsan_create_fiber(0);
  void* host_ = nullptr;
#else
  void renew() {}
  void enter() {}
  void leave() {}
#endif
};

}  // namespace tl::runtime::cpu
