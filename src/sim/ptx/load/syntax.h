#pragma once
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "sim/ptx/program.h"

/// PTX as it was written. Names are views of the text, which must outlive the tree.
namespace tl::sim::ptx::syntax {

struct Operand {
  enum class Kind {
    Name,  ///< `name`, `name+value` or `!name`
    Integer,
    Single,  ///< `0f3F800000`; `value` has the bits
    Double,
    Vector,   ///< `{a, b}`
    Address,  ///< `[a]`
    List,     ///< `(a, b)`
    Pair,     ///< `a|b`
  };

  Kind kind = Kind::Integer;
  std::string_view name;
  uint64_t value = 0;
  bool negated = false;
  std::vector<Operand> items;
};

/// A position in the source that the PTX was compiled from; `line` is 0 if there is none.
struct Source {
  int file = 0;
  int line = 0;
};

struct Operation {
  std::string opcode;  ///< With its modifiers.
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  int line = 0;
  Source source;
};

struct Variable {
  std::string_view name;
  Space space = Space::Register;
  Type type;
  uint64_t elements = 1;
  uint64_t alignment = 1;
  bool external = false;
  std::optional<uint64_t> numbered;  ///< `%r<5>` declares five registers.
  std::vector<Operand> initial;
  int line = 0;

  [[nodiscard]] uint64_t bytes() const { return elements * type.bytes(); }
};

struct Label {
  std::string_view name;
  std::vector<std::string_view> branch_targets;  ///< If it names a `.branchtargets` list.
  int line = 0;
};

struct Scope;
using Statement = std::variant<Operation, Variable, Label, Scope>;
struct Scope {
  std::vector<Statement> statements;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::optional<Scope> body;
  Tuning tuning;
  int line = 0;
};

struct Module {
  std::vector<Variable> variables;
  std::map<std::string_view, Function> functions;
  std::map<int, std::string> files;
  int sm = 80;
};

[[nodiscard]] Module parse(std::string_view text);

}  // namespace tl::sim::ptx::syntax
