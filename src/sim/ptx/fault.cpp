#include "sim/ptx/fault.h"

#include <array>

namespace tl::sim::ptx {

Fault::Fault(Kind kind, std::string message, std::vector<Note> notes, std::string hint)
    : kind(kind), message(std::move(message)), notes(std::move(notes)), hint(std::move(hint)) {
  text_ = concat(kind, ": ", this->message);
  for (const Note& note : this->notes) text_ += concat("\n  ", note.text);
  if (!this->hint.empty()) text_ += concat("\n  help: ", this->hint);
}

std::string to_string(Fault::Kind kind) {
  constexpr std::array kNames{"race",    "out-of-bounds", "misaligned", "uninitialised", "deadlock",
                              "invalid", "unsupported",   "trap",       "malformed"};
  return kNames[static_cast<size_t>(kind)];
}

}  // namespace tl::sim::ptx
