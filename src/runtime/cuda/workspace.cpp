#include "runtime/cuda/workspace.h"

#include "runtime/cuda/driver.h"
#include "support/text.h"

namespace tl::runtime::cuda {

Workspace::Workspace(size_t bytes, int device, void* stream)
    : context_(primary_context(device)), stream_(stream) {
  if (bytes == 0) return;
  const Driver& driver = Driver::get();
  const CurrentContext current(driver, context_);
  driver.check(driver.allocate(&data_, bytes, stream), concat("allocate ", bytes, " bytes"));
}

Workspace::~Workspace() {
  if (!data_) return;
  const Driver& driver = Driver::get();
  // What fails here has already failed in the launches, which report it.
  if (driver.push_context(context_) != 0) return;
  driver.free(data_, stream_);
  driver.pop_context(&context_);
}

}  // namespace tl::runtime::cuda
