#pragma once
#include <span>

#include "lang/builder.h"

namespace tl::lang {

class Args;

/// One `T.*` function. Bindings, completion and the reference are all derived from these entries.
struct Op {
  enum class Place : uint8_t {
    Anywhere,  ///< It only makes a value, so it also works outside a traced function.
    Function,
    Kernel,
    Tile,  ///< In a kernel, and not inside `T.Parallel`.
  };

  std::string_view name;  ///< One that starts with `.` is a method, whose first parameter is the receiver.
  /// As in Python: `src, dst, *, width=None`. A default is `None`, a bool, an int or a 'string'.
  std::string_view parameters;
  Place place = Place::Anywhere;
  std::string_view doc;
  std::function<Value(Builder&, const Args&)> build;
  std::string_view family;  ///< Filled in from `ops::kFamilies`.
};

[[nodiscard]] std::span<const Op> all_ops();
[[nodiscard]] const Op* find_op(std::string_view name);
[[nodiscard]] const Op* find_method(std::string_view name);
/// Why `T.name` is missing, if it is a part of TileLang that is not built.
[[nodiscard]] std::optional<std::string> why_unsupported(std::string_view name);

using Keywords = std::vector<std::pair<std::string_view, Value>>;
/// Matches the arguments to the parameters, checks the place, and builds. `op` is from `all_ops`.
Value call(Builder& b, const Op& op, const List& positional, const Keywords& keywords = {});

/// The arguments of one call, by parameter name. Each accessor refuses a value of the wrong kind.
class Args {
 public:
  Args(const Op& op, std::span<const std::string_view> names, List values)
      : op_(op), names_(names), values_(std::move(values)) {}

  /// The same call with one argument replaced.
  [[nodiscard]] Args with(std::string_view name, Value value) const;
  /// `None` for a parameter that the operation does not have, so that related ones can share a handler.
  [[nodiscard]] const Value& operator[](std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return !(*this)[name].is_none(); }
  /// "`T.copy`", and "`src` of `T.copy`".
  [[nodiscard]] std::string callee() const;
  [[nodiscard]] std::string role(std::string_view name) const;
  [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

  [[nodiscard]] const Value& scalar(std::string_view name) const;
  [[nodiscard]] ir::Expr index(std::string_view name) const;
  /// A compile-time integer from `low` to `high`.
  [[nodiscard]] int64_t integer(std::string_view name, int64_t low = 0, int64_t high = INT32_MAX) const;
  [[nodiscard]] bool flag(std::string_view name) const;
  [[nodiscard]] const std::string& text(std::string_view name) const;
  /// The position of the argument among `choices`.
  [[nodiscard]] int choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  [[nodiscard]] ir::DType dtype(std::string_view name) const;
  [[nodiscard]] const ir::Buffer& buffer(std::string_view name) const;
  /// A sequence of integers, or one alone; simplified.
  [[nodiscard]] ir::Exprs indices(std::string_view name) const;
  /// The same, and none is a negative constant.
  [[nodiscard]] ir::Exprs shape(std::string_view name) const;
  /// Empty for `None`.
  [[nodiscard]] Dict dict(std::string_view name) const;
  /// The keyword `name`, or else the entry `key` of the `annotations` argument.
  [[nodiscard]] Value hint(std::string_view name, std::string_view key) const;

 private:
  const Op& op_;
  std::span<const std::string_view> names_;
  List values_;
};

}  // namespace tl::lang
