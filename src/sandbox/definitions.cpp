#include "sandbox/definitions.h"

#include <algorithm>

namespace tl::sandbox {

using syntax::Field;
using syntax::Kind;
using syntax::Node;
using syntax::Nodes;

void walk(const Node& node, const std::function<bool(const Node&)>& visit) {
  if (!visit(node)) return;
  for (const auto& [field, child] : node.children) {
    if (child) walk(*child, visit);
  }
}

bool is_function(const Node& node) {
  return node.kind == Kind::FunctionDef || node.kind == Kind::AsyncFunctionDef;
}

Nodes parameters_of(const Node& function) {
  Nodes parameters;
  for (const Field group : {Field::posonlyargs, Field::args, Field::kwonlyargs}) {
    for (const auto& [field, child] : function.one(Field::args)->children) {
      if (field == group) parameters.push_back(child);
    }
  }
  return parameters;
}

Nodes names_bound_by(const Node& statement) {
  Nodes names;
  const auto collect = [&](const Node& part) {
    if (part.kind == Kind::Name) names.push_back(&part);
    return part.kind == Kind::Tuple || part.kind == Kind::List || part.kind == Kind::Starred;
  };
  walk(statement, [&](const Node& node) {
    if (is_function(node) || node.kind == Kind::ClassDef) return false;
    if (node.kind == Kind::AnnAssign && !node.one(Field::value)) return false;
    for (const auto& [field, child] : node.children) {
      if (field == Field::target || field == Field::targets || field == Field::optional_vars)
        walk(*child, collect);
    }
    return node.kind != Kind::Assign && node.kind != Kind::Expr;
  });
  return names;
}

std::string_view final_name(const Node& expression) {
  if (expression.kind == Kind::Call) return final_name(*expression.one(Field::func));
  if (expression.kind == Kind::Subscript) return final_name(*expression.one(Field::value));
  const bool is_named = expression.kind == Kind::Name || expression.kind == Kind::Attribute;
  return is_named ? std::string_view(expression.text) : std::string_view();
}

Imports::Imports(const Node& root) {
  walk(root, [&](const Node& node) {
    if (node.kind != Kind::Import && node.kind != Kind::ImportFrom) return node.kind != Kind::Assign;
    for (const Node* alias : node.many(Field::names)) {
      const Node* renamed = alias->one(Field::asname);
      const std::string first = alias->text.substr(0, alias->text.find('.'));
      std::string origin = renamed ? alias->text : first;
      if (node.kind == Kind::ImportFrom)
        origin = concat(node.text, node.text.ends_with('.') ? "" : ".", alias->text);
      std::string& known = origins_[renamed ? renamed->text : first];
      if (!known.starts_with("tilelang")) known = origin;
    }
    return false;
  });
}

std::string Imports::qualified(std::string_view dotted) const {
  const std::string_view first = dotted.substr(0, dotted.find('.'));
  const auto found = origins_.find(first);
  return found == origins_.end() ? "" : concat(found->second, dotted.substr(first.size()));
}

std::string Imports::qualified(const Node& expression) const {
  if (expression.kind == Kind::Name) return qualified(expression.text);
  if (expression.kind != Kind::Attribute) return "";
  const std::string base = qualified(*expression.one(Field::value));
  return base.empty() ? "" : concat(base, '.', expression.text);
}

std::vector<Definition> find_definitions(const Node& root) {
  const Imports imports(root);
  const auto is_under = [&](const Node& node, std::string_view name) {
    return is_function(node) && std::ranges::any_of(node.many(Field::decorator_list), [&](const Node* used) {
             const std::string origin =
                 imports.qualified(used->kind == Kind::Call ? *used->one(Field::func) : *used);
             if (origin.empty()) return final_name(*used) == name;
             return origin.starts_with("tilelang.") && origin.ends_with(concat('.', name));
           });
  };
  std::vector<Definition> found;
  walk(root, [&](const Node& node) {
    if (!is_function(node)) return node.kind != Kind::Assign && node.kind != Kind::Expr;
    bool is_factory = false;
    walk(node, [&](const Node& inner) {
      if (&inner == &node) return true;
      is_factory |= is_under(inner, "prim_func");
      return !is_function(inner);
    });
    if (is_under(node, "prim_func")) {
      found.push_back({&node, Definition::Style::Bare});
    } else if (is_under(node, "jit")) {
      found.push_back({&node, Definition::Style::Jit});
    } else if (is_factory) {
      found.push_back({&node, Definition::Style::Factory});
    } else {
      return true;
    }
    return false;
  });
  return found;
}

}  // namespace tl::sandbox
