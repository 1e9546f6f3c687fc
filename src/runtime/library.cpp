#include "runtime/library.h"

#include <dlfcn.h>

#include <stdexcept>

namespace tl::runtime {

SharedLibrary::SharedLibrary(const std::string& path) : handle_(dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) {
  if (!handle_) throw std::runtime_error(dlerror());
}

SharedLibrary::~SharedLibrary() { dlclose(handle_); }

void* SharedLibrary::address_of(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (!address) throw std::runtime_error("a library lacks `" + name + "`");
  return address;
}

}  // namespace tl::runtime
