#include "runtime/ascend/acl.h"

#include <map>
#include <memory>
#include <mutex>
#include <stdexcept>

#include "runtime/library.h"
#include "support/text.h"

namespace tl::runtime::ascend {
namespace {

Acl load(const std::string& path) {
  std::unique_ptr<SharedLibrary> library;
  try {
    library = std::make_unique<SharedLibrary>(path);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        concat("cannot load Huawei's ACL runtime (", error.what(), "); source CANN's `set_env.sh`"));
  }
  Acl acl{};
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = library->find<Function>(name);
  };
  find(acl.get_version, "aclrtGetVersion");
  find(acl.get_device_count, "aclrtGetDeviceCount");
  find(acl.get_device, "aclrtGetDevice");
  find(acl.set_device, "aclrtSetDevice");
  find(acl.load_binary, "aclrtBinaryLoadFromData");
  find(acl.unload_binary, "aclrtBinaryUnLoad");
  find(acl.get_function, "aclrtBinaryGetFunction");
  find(acl.launch, "aclrtLaunchKernelWithHostArgs");
  find(acl.recent_error, "aclGetRecentErrMsg");
  [[maybe_unused]] const SharedLibrary* never_closed = library.release();
  return acl;
}

}  // namespace

const Acl& Acl::at(const std::string& path) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<std::string, Acl>;  // Modules may be freed after static objects are.
  const std::scoped_lock lock(mutex);
  const auto found = loaded.find(path);
  return found != loaded.end() ? found->second : loaded.emplace(path, load(path)).first->second;
}

void Acl::check(int result, const std::string& action) const {
  if (result == 0) return;
  const char* message = recent_error();
  throw std::runtime_error(
      concat("ACL could not ", action, ": error ", result, message ? concat(", ", message) : ""));
}

}  // namespace tl::runtime::ascend
