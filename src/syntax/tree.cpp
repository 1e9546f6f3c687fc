#include "syntax/tree.h"

#include <algorithm>

namespace tl::syntax {

#define TL_NAME(name) #name,
std::string_view name_of(Kind kind) {
  constexpr std::string_view kNames[] = {TL_SYNTAX_KINDS(TL_NAME)};
  return kNames[static_cast<int>(kind)];
}

std::string_view name_of(Field field) {
  constexpr std::string_view kNames[] = {TL_SYNTAX_FIELDS(TL_NAME)};
  return kNames[static_cast<int>(field)];
}
#undef TL_NAME

const Node* Node::one(Field field) const {
  const auto found = std::ranges::find(children, field, &std::pair<Field, const Node*>::first);
  return found == children.end() ? nullptr : found->second;
}

Nodes Node::many(Field field) const {
  Nodes found;
  for (const auto& [role, child] : children) {
    if (role == field) found.push_back(child);
  }
  return found;
}

}  // namespace tl::syntax
