#include "ide/directives.h"

#include <algorithm>

#include "ide/source.h"

namespace tl::ide {
namespace {

using syntax::Field;
using syntax::Kind;
using syntax::Node;

constexpr std::string_view kMarker = "<typecheck>";

std::optional<std::string> word_in(const Node& value) {
  if (value.kind == Kind::Name || value.kind == Kind::Attribute) return value.text;
  const auto* text = std::get_if<std::string>(&value.constant);
  return text ? std::optional(*text) : std::nullopt;
}

std::string_view likely_value(std::string_view name) {
  constexpr std::pair<std::string_view, std::string_view> kGuesses[] = {{"accum_dtype", "\"float32\""},
                                                                        {"dtype", "\"float16\""},
                                                                        {"is_", "False"},
                                                                        {"use_", "False"},
                                                                        {"trans", "False"},
                                                                        {"causal", "False"},
                                                                        {"stage", "2"},
                                                                        {"thread", "128"},
                                                                        {"block", "64"},
                                                                        {"BLOCK", "64"},
                                                                        {"tile", "64"}};
  for (const auto& [part, value] : kGuesses) {
    if (name.find(part) != std::string_view::npos) return value;
  }
  return "128";
}

}  // namespace

Directives::Directives(const syntax::Tree& tree) {
  for (const syntax::Comment& comment : tree.comments) {
    const size_t marker = comment.text.find_first_not_of(" \t", comment.text.find_first_not_of('#'));
    if (marker == std::string::npos || comment.text.compare(marker, kMarker.size(), kMarker) != 0) continue;
    Directive& directive = directives_.emplace_back();
    directive.span = comment.span;
    const size_t start = marker + kMarker.size();
    directive.text = comment.text.substr(start);
    // Padded so that each argument has its own place in the file.
    const size_t column = comment.span.column + start - (comment.span.line == 1 ? 2 : 0);
    directive.call = syntax::parse_expression(
        concat("f(", std::string(comment.span.line - 1, '\n'), std::string(column, ' '), directive.text, ')'),
        comment.span.file);
    if (!directive.call.root || directive.call.root->kind != Kind::Call) {
      mistakes_.push_back(error("directive", comment.span, "cannot parse <typecheck> directive: '",
                                trimmed(directive.text), '\''));
      directive.call = {};
      continue;
    }
    for (const Node* keyword : directive.call.root->many(Field::keywords)) {
      const Node* value = keyword->one(Field::value);
      if (keyword->text == "kernel") {
        directive.kernel = word_in(*value).value_or("");
      } else if (keyword->text != "target") {
        if (!keyword->text.empty()) directive.arguments.emplace_back(keyword->text, value);
      } else if (const auto target = word_in(*value)) {
        directive.target = *target;
      } else {
        const std::string written = comment.text.substr(value->span.column - comment.span.column,
                                                        value->span.end_column - value->span.column);
        mistakes_.push_back(
            error("directive", value->span, "ignored non-string target ", written, " in directive"));
      }
    }
  }
}

const Directives::Directive* Directives::nearest(const Node& kernel) const {
  const Directive* found = nullptr;
  for (const Directive& directive : directives_) {
    if (!directive.kernel.empty() && directive.kernel != kernel.text) continue;
    if (!found || directive.span.line < kernel.span.line) found = &directive;
  }
  return found;
}

sandbox::Given Directives::arguments_for(const Node& kernel) const {
  const Directive* directive = nearest(kernel);
  return directive ? directive->arguments : sandbox::Given();
}

std::string Directives::target_for(const Node& kernel) const {
  std::string target;
  for (const Directive& directive : directives_) {
    if (!directive.target.empty() && (directive.kernel.empty() || directive.kernel == kernel.text))
      target = directive.target;
  }
  return target;
}

Fix Directives::fix_for(const Node& kernel, const std::vector<std::string>& names,
                        std::string_view text) const {
  const std::string added =
      join(names, ", ", [](const std::string& name) { return concat(name, '=', likely_value(name)); });
  const auto at = [&](int line, int column) { return Span{kernel.span.file, line, column, line, column}; };
  if (const Directive* directive = nearest(kernel); directive && directive->call.root) {
    const std::string_view written = trimmed(directive->text);
    const char* separator = written.empty() || written.ends_with(',') ? " " : ", ";
    return {concat("Add ", added, " to the <typecheck> directive"),
            {{at(directive->span.line, directive->span.end_column), separator + added}}};
  }
  const Node* decorator = kernel.one(Field::decorator_list);
  const int line = (decorator ? decorator : &kernel)->span.line;
  const std::string_view indent = Source(text).line(kernel.span.line).substr(0, kernel.span.column);
  const char* line_end = text.find("\r\n") == std::string_view::npos ? "\n" : "\r\n";
  return {concat("Add a <typecheck> directive for `", kernel.text, '`'),
          {{at(line, 0), concat(indent, "# ", kMarker, " kernel=", kernel.text, ", ", added, line_end)}}};
}

}  // namespace tl::ide
