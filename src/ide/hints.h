#pragma once
#include "ide/analysis.h"
#include "ide/lowered.h"
#include "ide/source.h"

namespace tl::ide {

/// The hints for the lines of `file` that a program was traced from. `as_recorded` gives the plainer
/// labels of `TILELANG_ENABLE_IR_SPAN=0`.
[[nodiscard]] std::vector<Hint> traced_hints(const sandbox::Program& program, const Lowered& lowered,
                                             std::string_view file, bool as_recorded);

/// What the compiler decided and why, for the same lines. `arguments` are those of the instance.
[[nodiscard]] std::vector<Explanation> explain(const sandbox::Program& program, const Lowered& lowered,
                                               std::string_view file, const Source& source,
                                               const std::string& arguments);

/// A Markdown block that shows `text` as it is.
[[nodiscard]] std::string fenced(std::string_view text);
/// Markdown about the `T.*` function whose name is at the position.
[[nodiscard]] std::optional<std::string> documentation_at(std::string_view text, Position position);

/// What syntax alone tells.
struct StaticFindings {
  std::vector<std::pair<Span, Hint>> hints;  ///< Each with the call that it is about.
  std::vector<Diagnostic> mismatches;
};
[[nodiscard]] StaticFindings read_statically(const syntax::Node& root, const Source& source);

}  // namespace tl::ide
