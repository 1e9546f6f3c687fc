#pragma once
#include "lsp/estimates.h"
#include "lsp/json.h"
#include "lsp/workspace/workspace.h"

/// The answers to the editor's questions about a file, in the protocol's forms.
namespace tl::lsp {

/// What the editor said it can do.
struct Client {
  Encoding encoding = Encoding::Utf16;
  bool refreshes_hints = false;
  bool shows_related_places = false;
  bool completions_in_markdown = false;
  bool signatures_in_markdown = false;
  bool hovers_in_markdown = true;
  bool takes_edits_as_actions = true;
};

struct Question {
  Workspace& workspace;
  const Estimates& estimates;
  const Client& client;
  const std::string& uri;
  Workspace::File& file;
  const Json& params;
  std::function<bool()> cancelled;
};

/// The command that chooses a kernel's arguments. It takes a URI, the kernel and an instance's id.
inline constexpr std::string_view kShowInstance = "tilelang.showInstance";

using Feature = Json (*)(const Question&);
/// Null if the method is not one.
[[nodiscard]] Feature find_feature(std::string_view method);
/// The `capabilities` of the answer to `initialize`.
[[nodiscard]] Json capabilities(const Client& client);
[[nodiscard]] Json diagnostics(const Question& question);

[[nodiscard]] Place to_place(const Json& position);

}  // namespace tl::lsp
