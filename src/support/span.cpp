#include "support/span.h"

#include <mutex>
#include <set>

#include "support/text.h"

namespace tl {

std::string_view intern(std::string_view text) {
  static std::mutex lock;
  static std::set<std::string, std::less<>> texts;
  const std::scoped_lock held(lock);
  const auto found = texts.find(text);
  return found != texts.end() ? *found : *texts.emplace(text).first;
}

std::string to_string(const Span& span) { return span ? concat(span.file, ':', span.line) : "<unknown>"; }

}  // namespace tl
