#include "plan/bytes.h"

#include <stdexcept>

#include "plan/members.h"
#include "support/span.h"

namespace tl::plan {
namespace {

template <class T>
void write(const T& value, std::string& out) {
  if constexpr (std::is_same_v<T, HostFunction>) {
    write(name_of(value), out);
  } else if constexpr (std::is_scalar_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::ranges::range<T>) {
    write(value.size(), out);
    for (const auto& item : value) write(item, out);
  } else {
    for_each_member(value, [&](const char*, const auto& member) { write(member, out); });
  }
}

template <class T>
void read(T& value, std::string_view& in) {
  if constexpr (std::is_same_v<T, HostFunction> || std::is_same_v<T, std::string_view>) {
    std::string text;
    read(text, in);
    if constexpr (std::is_same_v<T, HostFunction>) {
      value = function_named(text);
    } else {
      value = intern(text);
    }
  } else if constexpr (std::is_scalar_v<T>) {
    if (in.size() < sizeof value) throw std::runtime_error("a launch plan is cut short");
    in.copy(reinterpret_cast<char*>(&value), sizeof value);
    in.remove_prefix(sizeof value);
  } else if constexpr (std::ranges::range<T>) {
    size_t count = 0;
    read(count, in);
    if constexpr (requires { value.resize(count); }) value.resize(count);
    for (auto& item : value) read(item, in);
  } else {
    for_each_member(value, [&](const char*, auto& member) { read(member, in); });
  }
}

}  // namespace

std::string to_bytes(const Plan& plan) {
  std::string bytes;
  write(plan, bytes);
  return bytes;
}

Plan from_bytes(std::string_view bytes) {
  Plan plan;
  read(plan, bytes);
  return plan;
}

}  // namespace tl::plan
