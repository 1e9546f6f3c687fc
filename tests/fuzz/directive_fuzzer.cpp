#include "harness.h"
#include "ide/directives.h"

namespace tl::fuzz {

void try_input(std::string_view text) {
  const syntax::Tree tree = syntax::parse(text, "fuzzed.py");
  const ide::Directives directives(tree);
  for (const syntax::Node& node : tree.nodes) {
    if (node.kind != syntax::Kind::FunctionDef || !node.span) continue;
    for (const auto& [name, value] : directives.arguments_for(node))
      ensure(!name.empty() && value && value->span, "an argument lacks its name or its value");
    (void)directives.target_for(node);
    ensure(directives.fix_for(node, {"M", "dtype"}, text).edits.size() == 1, "a fix is not one edit");
  }
}

}  // namespace tl::fuzz
