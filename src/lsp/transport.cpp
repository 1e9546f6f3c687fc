#include "lsp/transport.h"

#include <algorithm>
#include <charconv>
#include <cstdio>

#include "support/text.h"

namespace tl::lsp {
namespace {

/// In lower case, without blanks or its ending; of a very long one, only the end.
std::optional<std::string> read_header_line() {
  constexpr size_t kKept = 256;
  std::string line;
  for (int letter = std::getchar(); letter != '\n'; letter = std::getchar()) {
    if (letter == EOF) return std::nullopt;
    if (!std::isspace(letter)) line += static_cast<char>(std::tolower(letter));
    if (line.size() > 2 * kKept) line.erase(0, kKept);
  }
  return line;
}

}  // namespace

std::optional<Frame> read_frame() {
  constexpr std::string_view kLength = "content-length:";
  std::optional<size_t> length;
  for (bool has_header = false;;) {
    const auto line = read_header_line();
    if (!line) return std::nullopt;
    if (line->empty() && has_header) break;
    has_header |= !line->empty();
    // The body of a message that had no length runs on into this header.
    const size_t at = line->rfind(kLength);
    if (at == std::string::npos) continue;
    size_t value = 0;
    const char* end = line->data() + line->size();
    const auto [stop, failure] = std::from_chars(line->data() + at + kLength.size(), end, value);
    length = failure == std::errc() && stop == end ? std::optional(value) : std::nullopt;
  }
  if (!length) return Frame{.problem = "the message has no valid Content-Length"};
  if (*length > kLargestMessage)
    return Frame{.problem = concat("messages are limited to ", kLargestMessage >> 20, " MiB")};
  std::string body(*length, '\0');
  if (std::fread(body.data(), 1, body.size(), stdin) != body.size()) return std::nullopt;
  return Frame{.body = std::move(body)};
}

void write_frame(std::string_view body) {
  const std::string frame = concat("Content-Length: ", body.size(), "\r\n\r\n", body);
  std::fwrite(frame.data(), 1, frame.size(), stdout);
  std::fflush(stdout);
}

}  // namespace tl::lsp
