#pragma once
#include <concepts>
#include <string>
#include <string_view>

namespace tl {

namespace detail {
inline void append(std::string& out, std::string_view text) { out += text; }
inline void append(std::string& out, char letter) { out += letter; }
template <std::integral Integer>
void append(std::string& out, Integer number) {
  out += std::to_string(number);
}
/// Any other type takes part through a `to_string` in its own namespace.
template <class T>
  requires(!std::integral<T> && !std::convertible_to<T, std::string_view>)
void append(std::string& out, const T& value) {
  out += to_string(value);
}
}  // namespace detail

/// `concat("tile ", 3, " of ", dtype)`: the parts as text, one after another.
template <class... Parts>
[[nodiscard]] std::string concat(const Parts&... parts) {
  std::string out;
  (detail::append(out, parts), ...);
  return out;
}

/// The items, each passed through `show`, with `separator` between them.
template <class Range, class Show>
[[nodiscard]] std::string join(const Range& items, std::string_view separator, const Show& show) {
  std::string out;
  bool first = true;
  for (const auto& item : items) {
    if (!first) out += separator;
    first = false;
    detail::append(out, show(item));
  }
  return out;
}

template <class Range>
[[nodiscard]] std::string join(const Range& items, std::string_view separator) {
  return join(items, separator, [](const auto& item) { return concat(item); });
}

/// The shortest decimal text that reads back as the same number; always has a `.`, an `e`, or is
/// `inf`, `-inf` or `nan`.
[[nodiscard]] std::string float_text(double value);

/// `text` as a C string literal, quotes included. Any byte is safe inside it.
[[nodiscard]] std::string c_string_literal(std::string_view text);

}  // namespace tl
