#include "support/diagnostic.h"

namespace tl {

Diagnostic& Diagnostic::note(Span where, std::string text) {
  notes.push_back({where, std::move(text)});
  return *this;
}

Diagnostic& Diagnostic::help(std::string text) {
  hint = std::move(text);
  return *this;
}

void Diagnostic::raise() const { throw CompileError(*this); }

CompileError::CompileError(Diagnostic diagnostic) : diagnostic_(std::move(diagnostic)) {
  const auto place = [](const Span& span) { return span ? concat(span, ": ") : std::string(); };
  text_ = concat(place(diagnostic_.span), diagnostic_.message);
  for (const auto& note : diagnostic_.notes) text_ += concat('\n', place(note.span), "note: ", note.message);
  if (!diagnostic_.hint.empty()) text_ += concat("\nhelp: ", diagnostic_.hint);
}

void internal_error(std::string_view what, std::source_location where) {
  const std::string_view file = where.file_name();
  error("internal", {}, "internal compiler error: ", what, " (", file.substr(file.rfind('/') + 1), ':',
        where.line(), ')')
      .help("this is a bug in Tilewright, not in your program; please report it")
      .raise();
}

}  // namespace tl
