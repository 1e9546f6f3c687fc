#include "runtime/ascend/module.h"

#include <algorithm>
#include <cstring>

#include "support/integer.h"
#include "support/text.h"

namespace tl::runtime::ascend {
namespace {

/// Makes an NPU the thread's current one, and then puts back the one that the program had chosen.
class OnDevice {
 public:
  OnDevice(const Acl& acl, int device) : acl_(acl) {
    // A thread that has never chosen an NPU gets an error here, and has nothing to go back to.
    const bool has_one = acl.get_device(&before_) == 0;
    if (has_one && before_ == device) return;
    acl.check(acl.set_device(device), concat("select npu:", device));
    goes_back_ = has_one;
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (goes_back_) acl_.set_device(before_);
  }

 private:
  const Acl& acl_;
  int32_t before_ = 0;
  bool goes_back_ = false;
};

/// A kernel finds each argument at a multiple of its own size, and of at least 4 bytes.
std::vector<std::byte> packed(const std::vector<uint64_t>& arguments, const std::vector<size_t>& sizes) {
  std::vector<std::byte> bytes;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const size_t start = round_up(std::ssize(bytes), std::max<int64_t>(static_cast<int64_t>(sizes[i]), 4));
    bytes.resize(start + sizes[i]);
    std::memcpy(&bytes[start], &arguments[i], sizes[i]);
  }
  bytes.resize(round_up(std::max<int64_t>(std::ssize(bytes), 1), 8));
  return bytes;
}

}  // namespace

Module::Module(const plan::Plan& plan, std::string binary, const std::string& library)
    : acl_(Acl::at(library)), binary_(std::move(binary)) {
  for (const plan::Launch& launch : plan.launches) {
    Kernel& kernel = kernels_.emplace_back(Kernel{launch.entry, static_cast<uint32_t>(launch.shared_bytes)});
    for (const plan::Slot slot : launch.arguments)
      kernel.argument_bytes.push_back(slot.is_tensor ? sizeof(void*) : plan.symbols[slot.index].type.bytes());
  }
}

Module::~Module() {
  for (const auto& [device, loaded] : loaded_) acl_.unload_binary(loaded.binary);
}

const Module::Loaded& Module::loaded_on(int device) {
  const std::scoped_lock lock(mutex_);
  Loaded& loaded = loaded_[device];
  if (!loaded.binary) {
    const int result = acl_.load_binary(binary_.data(), binary_.size(), nullptr, &loaded.binary);
    if (result != 0) loaded_.erase(device);
    acl_.check(result, concat("load a kernel on npu:", device));
  }
  while (loaded.functions.size() < kernels_.size()) {
    const std::string& entry = kernels_[loaded.functions.size()].entry;
    void* function = nullptr;
    acl_.check(acl_.get_function(loaded.binary, entry.c_str(), &function), concat("find `", entry, '`'));
    loaded.functions.push_back(function);
  }
  return loaded;
}

void Module::run(const std::vector<ReadyLaunch>& launches, int device, void* stream) {
  if (launches.empty()) return;
  const OnDevice current(acl_, device);
  const Loaded& loaded = loaded_on(device);
  for (const ReadyLaunch& launch : launches) {
    const Kernel& kernel = kernels_[launch.number];
    std::vector<std::byte> arguments = packed(launch.arguments, kernel.argument_bytes);
    // What is left of UB becomes the data cache of the threads of a SIMT scope.
    Acl::LaunchAttribute ub{Acl::LaunchAttribute::kDynamicUbSize, {kernel.ub_bytes}};
    Acl::LaunchConfig config{&ub, 1};
    const int result =
        acl_.launch(loaded.functions[launch.number], static_cast<uint32_t>(launch.grid[0]), stream,
                    kernel.ub_bytes > 0 ? &config : nullptr, arguments.data(), arguments.size(), nullptr, 0);
    if (result != 0) acl_.check(result, concat("launch ", launch.grid[0], " blocks of `", kernel.entry, '`'));
  }
}

}  // namespace tl::runtime::ascend
