#include "lsp/features.h"

#include <algorithm>

#include "lsp/host.h"

namespace tl::lsp {
namespace {

Json from_place(Place place) { return {{"line", place.line}, {"character", place.character}}; }

Json range_in(const Document& document, const Span& span) {
  const ide::Position end =
      span.end_line ? ide::Position{span.end_line, span.end_column} : ide::Position{span.line, INT32_MAX};
  return {{"start", from_place(document.place_of({span.line, span.column}))},
          {"end", from_place(document.place_of(end))}};
}

Json location(const Question& q, const Span& span) {
  if (span.file == q.file.path || span.file.empty() || q.file.path.empty())
    return {{"uri", q.uri}, {"range", range_in(q.file.document, span)}};
  const Document other(q.workspace.reader()(std::string(span.file)).value_or(""), q.client.encoding);
  return {{"uri", uri_of_path(span.file)}, {"range", range_in(other, span)}};
}

const ide::Analysis& analysis(const Question& q) { return q.workspace.analysis_of(q.file, q.cancelled); }
ide::Position position(const Question& q) {
  return q.file.document.position_of(to_place(q.params.at("position")));
}
Json markdown(const std::string& text) { return {{"kind", "markdown"}, {"value", text}}; }

Json documentation(bool in_markdown, const std::string& text) {
  return in_markdown ? markdown(text) : Json(text);
}

bool touches_requested_lines(const Question& q, int first, int last) {
  const Json& range = q.params.at("range");
  return last > to_place(range.at("start")).line && first - 1 <= to_place(range.at("end")).line;
}

Json diagnostic(const Question& q, const ide::Problem& problem) {
  const Diagnostic& found = problem.diagnostic;
  Json json = {{"range", range_in(q.file.document, found.span)},
               {"severity", static_cast<int>(problem.severity) + 1},
               {"code", found.code},
               {"source", problem.source},
               {"message", full_message(found)}};
  for (const Diagnostic::Note& note : found.notes) {
    if (note.span && q.client.shows_related_places) {
      json["relatedInformation"].push_back({{"location", location(q, note.span)}, {"message", note.message}});
    } else {
      json["message"] = concat(json["message"].get<std::string>(), "\nnote: ", note.message,
                               note.span ? concat(" (line ", note.span.line, ")") : "");
    }
  }
  return json;
}

Json inlay_hints(const Question& q) {
  Json hints = Json::array();
  const auto add = [&](const ide::Hint& hint) {
    if (!touches_requested_lines(q, hint.line, hint.line)) return;
    constexpr int kTypeHint = 1;
    hints.push_back({{"position", from_place(q.file.document.place_of({hint.line, INT32_MAX}))},
                     {"label", hint.label},
                     {"kind", kTypeHint},
                     {"paddingLeft", true}});
    if (!hint.detail.empty()) hints.back()["tooltip"] = hint.detail;
  };
  const ide::Analysis& found = analysis(q);
  std::ranges::for_each(found.hints, add);
  std::ranges::for_each(q.estimates.hints(found), add);
  return hints;
}

Json hover(const Question& q) {
  std::string text = ide::autotune_hover(q.file.document.text(), q.file.path, position(q),
                                         q.workspace.settings(q.file, q.cancelled), q.workspace.reader());
  if (text.empty()) {
    const ide::Analysis& found = analysis(q);
    text = ide::hover(found, q.file.document.text(), position(q), q.estimates.hints(found));
  }
  if (text.empty()) return nullptr;
  return {{"contents", {{"kind", q.client.hovers_in_markdown ? "markdown" : "plaintext"}, {"value", text}}}};
}

Json symbols(const Question& q) {
  Json list = Json::array();
  constexpr int kFunction = 12;
  for (const ide::Symbol& symbol : analysis(q).symbols)
    list.push_back({{"name", symbol.name}, {"kind", kFunction}, {"location", location(q, symbol.span)}});
  return list;
}

Json completion(const Question& q) {
  constexpr int kKinds[] = {/*Function*/ 3, /*Class*/ 7, /*Variable*/ 6};
  Json items = Json::array();
  for (const ide::Completion& item : ide::complete(q.file.document.text(), position(q))) {
    items.push_back({{"label", item.label},
                     {"kind", kKinds[static_cast<int>(item.kind)]},
                     {"detail", item.detail},
                     {"documentation", documentation(q.client.completions_in_markdown, item.documentation)}});
  }
  return items;
}

Json signature_help(const Question& q) {
  const auto found = ide::signature(q.file.document.text(), position(q));
  if (!found) return nullptr;
  Json signature = {{"label", found->label},
                    {"documentation", documentation(q.client.signatures_in_markdown, found->documentation)},
                    {"parameters", Json::array()}};
  for (const std::string& parameter : found->parameters)
    signature["parameters"].push_back({{"label", parameter}});
  Json help = {{"signatures", Json::array({signature})}, {"activeSignature", 0}};
  if (found->active) help["activeParameter"] = *found->active;
  return help;
}

Json definition(const Question& q) {
  const auto span = ide::definition(q.file.document.text(), q.file.path, position(q),
                                    q.workspace.settings(q.file, q.cancelled), q.workspace.reader());
  return span ? location(q, *span) : Json();
}

bool wants_quick_fixes(const Json& params) {
  const Json::json_pointer only("/context/only");
  if (!params.contains(only) || !params[only].is_array()) return true;
  const Json& kinds = params[only];
  return std::any_of(kinds.begin(), kinds.end(),
                     [](const Json& kind) { return kind == "quickfix" || kind == ""; });
}

Json choice(const Question& q, const ide::Symbol& kernel, const ide::Symbol::Instance& instance,
            const std::string& title) {
  return {{"title", title},
          {"command", kShowInstance},
          {"arguments", Json::array({q.uri, kernel.qualified_name, instance.id})}};
}

Json code_actions(const Question& q) {
  Json actions = Json::array();
  if (!q.client.takes_edits_as_actions || !wants_quick_fixes(q.params)) return actions;
  for (const ide::Problem& problem : analysis(q).problems) {
    const Span& span = problem.diagnostic.span;
    if (!touches_requested_lines(q, span.line, std::max(span.line, span.end_line))) continue;
    for (const ide::Fix& fix : problem.fixes) {
      Json changes = Json::object();
      for (const ide::Edit& edit : fix.edits)
        changes[q.uri].push_back({{"range", range_in(q.file.document, edit.span)}, {"newText", edit.text}});
      actions.push_back({{"title", fix.title},
                         {"kind", "quickfix"},
                         {"diagnostics", Json::array({diagnostic(q, problem)})},
                         {"edit", {{"changes", changes}}}});
    }
  }
  for (const ide::Symbol& kernel : analysis(q).symbols) {
    if (!touches_requested_lines(q, kernel.name_span.line, kernel.name_span.line)) continue;
    for (const ide::Symbol::Instance& instance : kernel.instances) {
      if (instance.is_shown) continue;
      const std::string title = concat("Show `", kernel.name, "` with ", instance.title);
      actions.push_back(
          {{"title", title}, {"kind", "quickfix"}, {"command", choice(q, kernel, instance, title)}});
    }
  }
  return actions;
}

Json instances(const Question& q) {
  Json kernels = Json::array();
  for (const ide::Symbol& kernel : analysis(q).symbols) {
    Json found = Json::array();
    for (const ide::Symbol::Instance& instance : kernel.instances)
      found.push_back(
          {{"shown", instance.is_shown}, {"command", choice(q, kernel, instance, instance.title)}});
    kernels.push_back({{"kernel", kernel.qualified_name},
                       {"range", range_in(q.file.document, kernel.span)},
                       {"mode", name_of(kernel.mode)},
                       {"example", kernel.is_example},
                       {"instances", found}});
  }
  return kernels;
}

Json generated_source(const Question& q) {
  Json kernels = Json::array();
  for (const ide::Generated& kernel :
       ide::generated_source(q.file.document.text(), q.file.path, q.workspace.settings(q.file, q.cancelled),
                             q.workspace.reader())) {
    kernels.push_back({{"kernel", kernel.kernel},
                       {"range", range_in(q.file.document, kernel.span)},
                       {"target", kernel.target},
                       {"source", kernel.source}});
  }
  return kernels;
}

}  // namespace

Place to_place(const Json& position) { return {position.at("line"), position.at("character")}; }

Feature find_feature(std::string_view method) {
  constexpr std::pair<std::string_view, Feature> kFeatures[] = {
      {"textDocument/inlayHint", inlay_hints},
      {"textDocument/hover", hover},
      {"textDocument/documentSymbol", symbols},
      {"textDocument/completion", completion},
      {"textDocument/signatureHelp", signature_help},
      {"textDocument/definition", definition},
      {"textDocument/codeAction", code_actions},
      {"tilelang/generatedSource", generated_source},
      {"tilelang/instances", instances}};
  for (const auto& [name, feature] : kFeatures) {
    if (name == method) return feature;
  }
  return nullptr;
}

Json capabilities(const Client& client) {
  constexpr const char* kEncodings[] = {"utf-8", "utf-16", "utf-32"};
  constexpr int kIncremental = 2;
  return {{"positionEncoding", kEncodings[static_cast<int>(client.encoding)]},
          {"textDocumentSync", {{"openClose", true}, {"change", kIncremental}, {"save", true}}},
          {"inlayHintProvider", true},
          {"hoverProvider", true},
          {"documentSymbolProvider", true},
          {"definitionProvider", true},
          {"codeActionProvider", true},
          {"executeCommandProvider", {{"commands", Json::array({kShowInstance})}}},
          {"completionProvider", {{"triggerCharacters", Json::array({"."})}}},
          {"signatureHelpProvider", {{"triggerCharacters", Json::array({"(", ","})}}}};
}

Json diagnostics(const Question& question) {
  Json list = Json::array();
  for (const ide::Problem& problem : analysis(question).problems)
    list.push_back(diagnostic(question, problem));
  return list;
}

}  // namespace tl::lsp
