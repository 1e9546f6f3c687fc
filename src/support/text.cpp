#include "support/text.h"

#include <array>
#include <charconv>
#include <cmath>

namespace tl {

std::string float_text(double value) {
  if (std::isnan(value)) return "nan";
  std::array<char, 32> digits{};
  std::string text(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value).ptr);
  if (text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

std::string c_string_literal(std::string_view text) {
  std::string out = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\' || letter == '?') {
      out += {'\\', letter};
    } else if (byte >= 0x20 && byte < 0x7f) {
      out += letter;
    } else {
      // Octal, because a hexadecimal escape would swallow the digits that follow it.
      const auto digit = [&](int shift) { return static_cast<char>('0' + ((byte >> shift) & 7)); };
      out += {'\\', digit(6), digit(3), digit(0)};
    }
  }
  return out + '"';
}

}  // namespace tl
