#include "runtime/cuda/driver.h"

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "support/text.h"

namespace tl::runtime::cuda {
namespace {

std::unique_ptr<Driver> start_driver() {
  try {
    auto driver = std::make_unique<Driver>();
    driver->check(driver->init(0), "start");
    return driver;
  } catch (const std::runtime_error& problem) {
    throw std::runtime_error(concat(
        "running a CUDA kernel needs an NVIDIA GPU and its driver, and none works here (", problem.what(),
        "). Install the driver from https://www.nvidia.com/drivers, compile with target=\"c\" to run on "
        "the CPU, or set TILELANG_SIMULATE=1 to run CUDA code in the simulator."));
  }
}

}  // namespace

const Driver& Driver::get() {
  // Never unloaded: other libraries in the process may use the driver until the very end.
  static const Driver* const kDriver = start_driver().release();
  return *kDriver;
}

int Driver::checked_version() const {
  constexpr int kFirstWithTensorMaps = 12000;
  int found = 0;
  read_version(&found);
  if (found >= kFirstWithTensorMaps) return found;
  throw std::runtime_error(concat("the driver is for CUDA ", version_text(found),
                                  ", and the oldest that serves is for ",
                                  version_text(kFirstWithTensorMaps)));
}

void Driver::check(int result, const std::string& action) const {
  if (result == 0) return;
  const char* name = nullptr;
  const char* description = nullptr;
  error_name(result, &name);
  error_string(result, &description);
  throw std::runtime_error(concat("the CUDA driver could not ", action, ": ",
                                  description ? description : "unknown error", " (",
                                  name ? name : concat(result), ")"));
}

void* primary_context(int ordinal) {
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, void*>;
  const std::lock_guard lock(mutex);
  void*& context = contexts[ordinal];
  if (context) return context;
  const Driver& driver = Driver::get();
  int device = 0;
  driver.check(driver.device(&device, ordinal), concat("open cuda:", ordinal));
  driver.check(driver.retain_primary_context(&context, device), concat("open cuda:", ordinal));
  return context;
}

std::vector<Gpu> list_gpus() {
  const Driver& driver = Driver::get();
  const auto check = [&](int result) { driver.check(result, "list its devices"); };
  int count = 0;
  check(driver.device_count(&count));
  std::vector<Gpu> gpus;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    char name[256] = {};
    check(driver.device(&device, ordinal));
    check(driver.device_name(name, sizeof name, device));
    gpus.push_back({name, capability_of(ordinal)});
  }
  return gpus;
}

int capability_of(int ordinal) {
  const Driver& driver = Driver::get();
  const auto check = [&](int result) { driver.check(result, concat("describe cuda:", ordinal)); };
  int device = 0;
  int major = 0;
  int minor = 0;
  check(driver.device(&device, ordinal));
  check(driver.device_attribute(&major, Driver::kCapabilityMajor, device));
  check(driver.device_attribute(&minor, Driver::kCapabilityMinor, device));
  return major * 10 + minor;
}

std::string version_text(int version) { return concat(version / 1000, '.', version % 1000 / 10); }

}  // namespace tl::runtime::cuda
