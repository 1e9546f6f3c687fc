#include "lsp/document.h"

#include <algorithm>
#include <charconv>

namespace tl::lsp {

Document::Document(std::string text, Encoding encoding) : text_(std::move(text)), encoding_(encoding) {
  index_lines();
}

void Document::index_lines() {
  line_starts_ = {0};
  for (size_t offset = 0; offset < text_.size(); ++offset) {
    if (text_[offset] == '\n' || (text_[offset] == '\r' && text_[offset + 1] != '\n'))
      line_starts_.push_back(offset + 1);
  }
}

/// A character's units are all counted at its first byte.
int Document::units_of(char byte) const {
  const auto bits = static_cast<unsigned char>(byte);
  if (encoding_ == Encoding::Utf8) return 1;
  if ((bits & 0xC0) == 0x80) return 0;
  return encoding_ == Encoding::Utf16 && bits >= 0xF0 ? 2 : 1;
}

size_t Document::first_column_of(size_t line_index) const {
  return line_index == 0 && text_.starts_with("\xEF\xBB\xBF") ? 3 : line_starts_[line_index];
}

size_t Document::end_of(size_t line_index) const {
  return std::min(text_.find_first_of("\r\n", line_starts_[line_index]), text_.size());
}

size_t Document::offset_of(Place place) const {
  if (place.line < 0) return 0;
  if (place.line >= std::ssize(line_starts_)) return text_.size();
  size_t offset = line_starts_[place.line];
  const size_t end = end_of(place.line);
  for (int64_t units = 0; offset < end && (units < place.character || units_of(text_[offset]) == 0); ++offset)
    units += units_of(text_[offset]);
  return offset;
}

void Document::replace(Place start, Place end, std::string_view replacement) {
  const auto [first, last] = std::minmax({offset_of(start), offset_of(end)});
  text_.replace(first, last - first, replacement);
  index_lines();
}

ide::Position Document::position_of(Place place) const {
  const size_t offset = offset_of(place);
  const size_t index = std::ranges::upper_bound(line_starts_, offset) - line_starts_.begin() - 1;
  return {static_cast<int>(index) + 1, static_cast<int>(offset - std::min(offset, first_column_of(index)))};
}

Place Document::place_of(ide::Position position) const {
  const auto index = std::clamp<int64_t>(position.line - 1, 0, std::ssize(line_starts_) - 1);
  const size_t offset = std::min(first_column_of(index) + std::max(position.column, 0), end_of(index));
  Place place{index};
  for (size_t at = line_starts_[index]; at < offset; ++at) place.character += units_of(text_[at]);
  return place;
}

std::string_view Document::line(int number) const {
  if (number < 1 || number > std::ssize(line_starts_)) return {};
  const size_t first = first_column_of(number - 1);
  return std::string_view(text_).substr(first, end_of(number - 1) - first);
}

std::string path_of_uri(std::string_view uri) {
  if (!uri.starts_with("file:")) return {};
  uri.remove_prefix(uri.starts_with("file://") ? std::min(uri.find('/', 7), uri.size()) : 5);
  std::string path;
  for (size_t at = 0; at < uri.size(); ++at) {
    uint8_t byte = 0;
    const bool escaped = uri[at] == '%' && at + 2 < uri.size() &&
                         std::from_chars(&uri[at + 1], &uri[at + 2] + 1, byte, 16).ptr == &uri[at + 2] + 1;
    path += escaped ? static_cast<char>(byte) : uri[at];
    if (escaped) at += 2;
  }
  return path;
}

std::string uri_of_path(std::string_view path) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string uri = "file://";
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    if ((byte < 0x80 && std::isalnum(byte)) ||
        std::string_view("/-._~").find(letter) != std::string_view::npos) {
      uri += letter;
    } else {
      uri += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return uri;
}

}  // namespace tl::lsp
