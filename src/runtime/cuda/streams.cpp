#include "runtime/cuda/streams.h"

#include <bit>

#include "runtime/cuda/driver.h"

namespace tl::runtime::cuda {

void order_before(int device, void* stream, std::optional<void*> other) {
  if (other == (stream ? stream : std::bit_cast<void*>(Driver::kLegacyStream))) return;
  const Driver& driver = Driver::get();
  const CurrentContext current(driver, primary_context(device));
  const auto check = [&](int result) { driver.check(result, "order the kernel before its tensors' stream"); };
  int capture = 0;
  check(driver.capture_status(stream, &capture));
  if (capture != Driver::kNotCapturing) return;
  if (!other) return check(driver.synchronize(stream));
  void* event = nullptr;
  check(driver.create_event(&event, Driver::kUntimedEvent));
  int result = driver.record_event(event, stream);
  if (result == 0) result = driver.wait_for_event(*other, event, 0);
  driver.destroy_event(event);  // The driver keeps it until it has happened.
  check(result);
}

}  // namespace tl::runtime::cuda
