#pragma once
#include <nlohmann/json.hpp>

namespace tl::lsp {

/// Keeps keys in the order in which they are written, which the analyzer's schema fixes.
using Json = nlohmann::ordered_json;

/// One line of UTF-8. Bytes that are not UTF-8, which a cut message may end in, become U+FFFD.
inline std::string to_line(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tl::lsp
