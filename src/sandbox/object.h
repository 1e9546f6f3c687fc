#pragma once
#include <set>
#include <unordered_map>

#include "lang/value.h"
#include "sandbox/sandbox.h"

namespace tl::sandbox {

using lang::List;
using lang::Value;
using syntax::Field;
using syntax::Node;

class Interpreter;
struct Object;

struct Arguments {
  List positional;
  std::vector<std::pair<std::string, Value>> keywords;
};

/// The names of a module, a class, an instance or one call of a function.
struct Scope {
  Scope* parent = nullptr;
  Object* module = nullptr;
  std::unordered_map<std::string, Value> names;
  List starred;  ///< Modules imported with `*`.
  bool is_class = false;
};

/// Every Python value that `lang::Value` has no kind for; a tuple is a `lang::List`. The interpreter owns
/// all objects until it ends, so they may refer to each other freely.
struct Object final : lang::HostObject {
  enum class Type : uint8_t {
    Unknown,   ///< `span` is where it arose. Without one, the cause has been reported already.
    Sequence,  ///< A list: `items`.
    Set,       ///< `items`.
    Mapping,   ///< A dict: `items` are the keys of `values`.
    Function,  ///< `node`, closed over `scope`; `items` name the parameters whose defaults are `values`.
    Macro,     ///< The same, traced when it is called.
    Native,    ///< `native`.
    Method,    ///< `items` are the function and its receiver.
    Wrapper,   ///< `name` is `property`, `classmethod` or `staticmethod`, of `items[0]`.
    Module,    ///< `scope`; `span.file` is its path.
    Class,     ///< `scope`; `items` are the bases.
    Instance,  ///< `scope`; `items[0]` is the class.
    Layout,    ///< `layout`.
    Program,   ///< A traced function; `index` is its instance, if it is a bare `T.prim_func`.
  };

  Interpreter* owner = nullptr;
  Type type = Type::Unknown;
  bool is_library = false;    ///< Of a module: its source is ours, not the user's.
  bool is_traced = false;     ///< Of a lambda: it was written in a kernel or macro.
  bool sees_unknown = false;  ///< Of a native: it is called even with unknown arguments.
  size_t age = 0;
  std::optional<size_t> index;  ///< Also for the unknown result of a noted call: which call.
  std::string name;
  Span span;
  List items;
  List values;
  const Node* node = nullptr;
  Scope* scope = nullptr;
  std::function<Value(const Arguments&)> native;
  std::shared_ptr<const ir::LayoutMap> layout;

  [[nodiscard]] Value value();

  [[nodiscard]] std::string describe() const override;
  [[nodiscard]] bool equals(const HostObject& other) const override { return this == &other; }
  [[nodiscard]] bool truth() const override;
  [[nodiscard]] bool is_callable() const override;
  [[nodiscard]] Value call(const List& arguments) const override;
  [[nodiscard]] std::optional<ir::DType> as_dtype() const override;
  [[nodiscard]] std::optional<ir::LayoutMap> as_layout() const override;
};
using Type = Object::Type;

/// Null unless the value is an object, of that type if one is given.
[[nodiscard]] Object* object_of(const Value& value);
[[nodiscard]] Object* object_of(const Value& value, Type type);
[[nodiscard]] bool is_unknown(const Value& value);
/// The items of a tuple, list or set.
[[nodiscard]] const List* sequence_of(const Value& value);
/// A string; a dtype is one too.
[[nodiscard]] std::optional<std::string> string_of(const Value& value);
/// A bool, an int or a float.
[[nodiscard]] std::optional<double> real_of(const Value& value);
/// An expression, a buffer or a slice of one.
[[nodiscard]] bool is_traced(const Value& value);

/// A Python exception on its way up.
struct Raised : std::exception {
  Raised(std::string type, std::string message, bool deliberate = false)
      : type(std::move(type)), message(std::move(message)), deliberate(deliberate) {}

  std::string type;
  std::string message;
  bool deliberate;  ///< From `raise` or `assert`.
};
[[noreturn]] void raise(std::string type, std::string message);

/// The steps allowed for something have run out.
struct Exhausted : std::exception {};

}  // namespace tl::sandbox
