#pragma once
#include <string>

namespace tl::runtime {

/// A shared library, open for as long as this lives. Failures throw `std::runtime_error`.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& path);
  SharedLibrary(const SharedLibrary&) = delete;
  SharedLibrary& operator=(const SharedLibrary&) = delete;
  ~SharedLibrary();

  template <class Thing>
  [[nodiscard]] Thing* find(const std::string& name) const {
    return reinterpret_cast<Thing*>(address_of(name));
  }

 private:
  [[nodiscard]] void* address_of(const std::string& name) const;

  void* handle_;
};

}  // namespace tl::runtime
