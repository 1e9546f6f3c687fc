// Imports: of the library, which is Python that the sandbox carries, and of the user's other files.
#include <algorithm>

#include "sandbox/interpreter.h"
#include "support/embedded.h"

namespace tl::sandbox {
namespace {

constexpr size_t kLargestImport = size_t{1} << 20;
constexpr size_t kMostModules = 400;
constexpr size_t kStepsForTopLevelStatement = 400'000;
constexpr int kFoldersAbove = 4;

const Node* library_module(const std::string& name) {
  static const auto trees = [] {
    std::map<std::string, syntax::Tree> parsed;
    for (const embedded::File& file : embedded::sandbox_library())
      parsed.emplace(file.name, syntax::parse(file.text, intern(file.name)));
    return parsed;
  }();
  const auto found = trees.find(name + ".py");
  return found == trees.end() ? nullptr : found->second.root;
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, slash);
}

}  // namespace

std::vector<std::string> module_paths(std::string_view module, const std::string& importer,
                                      const std::vector<std::string>& import_paths) {
  const size_t dots = std::min(module.find_first_not_of('.'), module.size());
  std::string relative(module.substr(dots));
  std::ranges::replace(relative, '.', '/');
  std::vector<std::string> folders;
  std::string folder = importer;
  for (size_t level = 1; folder.find('/') != std::string::npos || (level == 1 && !folder.empty()); ++level) {
    folder = folder_of(folder);
    if (dots == 0 ? level <= kFoldersAbove + 1 : level == dots) folders.push_back(folder);
  }
  if (dots == 0) folders.insert(folders.end(), import_paths.begin(), import_paths.end());
  std::vector<std::string> paths;
  for (const std::string& each : folders) {
    if (!relative.empty()) paths.push_back(concat(each, '/', relative, ".py"));
    paths.push_back(concat(each, '/', relative, relative.empty() ? "" : "/", "__init__.py"));
  }
  return paths;
}

Object& Interpreter::make_module(const std::string& name, std::string_view path) {
  Object& module = make(Type::Module);
  module.name = name;
  module.span = {.file = path};
  module.scope = &make_scope(nullptr);
  module.scope->module = &module;
  module.scope->names["__name__"] = name;
  return module;
}

void Interpreter::run_module(Object& module, const Node& root) {
  const Setting place(here_, here_);
  const Setting<Instance*> surveying(instance_, nullptr);
  const Setting<lang::Builder*> idle(builder_, &idle_);
  const Setting no_handler(tries_deep_, 0);
  const Setting certain(guesses_deep_, 0);
  const Setting top(at_top_level_, &module == main_);
  Frame frame{.scope = module.scope};
  for (const Node* statement : root.many(Field::body)) {
    if (within_steps(kStepsForTopLevelStatement, [&] { run_statement(*statement, frame); })) continue;
    move_to(*statement, frame);
    for (const Node* name : names_bound_by(*statement)) module.scope->names[name->text] = unknown();
    if (&module == main_) report(lang::mistake("budget", "this statement runs too long to follow"));
  }
}

Value Interpreter::import_module(const std::string& name, const Object* importer) {
  const std::string package = name.substr(0, name.find('.'));
  if (package == "tvm") return import_module("tilelang." + name, importer);
  if (name == "tilelang.tvm.tir") return import_module(name + 'x', importer);
  if (name == "tilelang.cpu.language" || name == "tilelang.cuda.language" ||
      name == "tilelang.language.common")
    return import_module("tilelang.language", importer);
  if (library_module(package)) {
    if (const auto found = modules_.find(name); found != modules_.end()) return found->second;
    const Node* root = library_module(name);
    if (!root) return unknown();
    Object& module = make_module(name, "");
    module.is_library = true;
    modules_[name] = module.value();
    if (name == "builtins") add_builtins(*(builtins_ = module.scope));
    if (name == "tilelang._core") add_language(*module.scope);
    // Half a library module would be of no use, so it is not paid for by whoever asked first.
    const Setting unpaid(steps_, 0);
    const Setting unlimited(step_limit_, SIZE_MAX);
    run_module(module, *root);
    return module.value();
  }
  if (!importer || importer->is_library || !request_.read_file) return unknown();
  std::vector<std::string> roots = request_.import_paths;
  if (importer != main_ && !request_.path.empty()) roots.insert(roots.begin(), folder_of(request_.path));
  for (const std::string& path : module_paths(name, std::string(importer->span.file), roots)) {
    if (const auto found = modules_.find(path); found != modules_.end()) {
      if (found->second.is_none()) continue;
      return found->second;
    }
    if (trees_.size() > kMostModules) break;
    Value& known = modules_[path];
    const auto text = request_.read_file(path);
    if (!text) continue;
    if (text->size() > kLargestImport) return known = unknown();
    Object& module = make_module(name, intern(path));
    known = module.value();
    run_module(module, *trees_.emplace_back(syntax::parse(*text, module.span.file)).root);
    return known;
  }
  return unknown();
}

std::optional<Value> Interpreter::module_attribute(Object& module, const std::string& name) {
  charge();
  auto& names = module.scope->names;
  if (const auto found = names.find(name); found != names.end()) return found->second;
  const Deeper deeper(depth_, kDeepestEvaluation);
  const std::string_view family = module.name == "tilelang.ascend.language"        ? "ascend."
                                  : module.name == "tilelang.ascend.language.simd" ? "ascend.simd."
                                                                                   : "";
  if (module.name == "tilelang.language" || !family.empty()) {
    if (const auto found = language_attribute(concat(family, name)))
      return is_unknown(*found) ? *found : names[name] = *found;
  }
  if (module.is_library && library_module(concat(module.name, '.', name)))
    return import_module(concat(module.name, '.', name), nullptr);
  for (const Value& source : List(module.scope->starred)) {
    Object* other = object_of(source, Type::Module);
    if (auto found = other && other != &module ? module_attribute(*other, name) : std::nullopt) return found;
  }
  if (const auto fallback = names.find("__getattr__"); fallback != names.end()) {
    Value found;
    const Setting trying(tries_deep_, tries_deep_ + 1);
    try {
      found = call(Value(fallback->second), {{name}, {}});
    } catch (const Raised&) {
      return std::nullopt;
    }
    if (module.is_library && !found.is_none() && !is_unknown(found)) names[name] = found;
    if (!found.is_none()) return found;
  }
  if (module.span.file.ends_with("/__init__.py")) return import_module('.' + name, &module);
  return std::nullopt;
}

void Interpreter::run_import(const Node& node, Frame& frame) {
  const Object* importer = frame.scope->module;
  for (const Node* alias : node.many(Field::names)) {
    const Node* renamed = alias->one(Field::asname);
    const std::string first = alias->text.substr(0, alias->text.find('.'));
    move_to(*alias, frame);
    Value value;
    if (node.kind == syntax::Kind::Import) {
      value = import_module(renamed ? alias->text : first, importer);
    } else if (value = import_module(node.text, importer); alias->text == "*") {
      importer->scope->starred.push_back(value);
      continue;
    } else if (const auto found = is_unknown(value) ? std::nullopt : find_attribute(value, alias->text)) {
      value = *found;
    } else {
      value = import_module(concat(node.text, node.text.ends_with('.') ? "" : ".", alias->text), importer);
    }
    frame.scope->names[renamed ? renamed->text : first] = value;
  }
}

}  // namespace tl::sandbox
