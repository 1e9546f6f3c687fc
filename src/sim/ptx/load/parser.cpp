#include <array>
#include <charconv>

#include "sim/ptx/load/operand_parser.h"

namespace tl::sim::ptx::syntax {
namespace {

constexpr uint64_t kLargestCount = (uint64_t{1} << 31) - 1;

std::optional<Space> space_named(std::string_view directive) {
  using enum Space;
  constexpr std::array<std::pair<std::string_view, Space>, 6> kSpaces{{{".reg", Register},
                                                                       {".global", Global},
                                                                       {".const", Constant},
                                                                       {".param", Parameter},
                                                                       {".shared", Shared},
                                                                       {".local", Local}}};
  for (const auto& [name, space] : kSpaces) {
    if (name == directive) return space;
  }
  return std::nullopt;
}

void flatten(Operand value, std::vector<Operand>& values) {
  if (value.kind != Operand::Kind::Vector) return values.push_back(std::move(value));
  for (Operand& item : value.items) flatten(std::move(item), values);
}

class Parser : OperandParser {
 public:
  using OperandParser::OperandParser;

  Module module() {
    if (!at(".version")) expected("`.version`, with which PTX starts,");
    while (!at(Token::Kind::End)) {
      if (!header() && !debug_directive()) definition();
    }
    return std::move(module_);
  }

 private:
  bool header() {
    if (accept(".version")) {
      expect(Token::Kind::Number, "a version");
    } else if (accept(".target")) {
      do {
        const std::string_view target = expect(Token::Kind::Word, "a target");
        if (target.starts_with("sm_"))
          std::from_chars(target.data() + 3, target.data() + target.size(), module_.sm);
      } while (accept(","));
    } else if (at(".address_size")) {
      const int line = advance().line;
      if (count(64) != 64) unsupported(line, "only 64-bit addresses are simulated");
    } else {
      return false;
    }
    return true;
  }

  bool debug_directive() {
    if (accept(".file")) {
      const int index = static_cast<int>(count(kLargestCount));
      module_.files[index] = string();
      while (accept(",")) expect(Token::Kind::Number, "a number");
    } else if (accept(".loc")) {
      location();
    } else if (accept(".pragma")) {
      skip_past(";");
    } else if (accept(".section")) {
      skip_past("}");
    } else {
      return false;
    }
    return true;
  }

  void skip_past(std::string_view end) {
    while (!at(Token::Kind::End) && !at(end)) advance();
    expect(end);
  }

  using Point = std::array<int, 3>;

  Point point() {
    Point result{};
    for (int& part : result) part = static_cast<int>(count(kLargestCount));
    return result;
  }

  /// Inlined code belongs to its outermost caller. `inlined_at` names only the next one out, whose
  /// own `.loc` came earlier.
  void location() {
    const Point here = point();
    Source source{here[0], here[1]};
    while (accept(",")) {
      if (accept("inlined_at")) {
        const Point caller = point();
        const auto known = outermost_.find(caller);
        source = known != outermost_.end() ? known->second : Source{caller[0], caller[1]};
      } else {
        expect("function_name");
        if (at(Token::Kind::Directive)) advance();
        operand();
      }
    }
    outermost_[here] = source;
    if (source.line != 0) source_ = source;
  }

  void definition() {
    const bool external = accept(".extern");
    while (accept(".visible") || accept(".weak") || accept(".common")) {
    }
    if (at(".entry") || at(".func")) return function();
    if (!space_named(token().text)) unknown("a function or a variable");
    for (Variable& variable : variables(external)) module_.variables.push_back(std::move(variable));
  }

  [[noreturn]] void unknown(std::string_view wanted) const {
    if (!at(Token::Kind::Directive)) expected(wanted);
    unsupported(token().line, "the directive `", token().text, "` is not simulated here");
  }

  void function() {
    Function result{.is_kernel = at(".entry"), .line = advance().line};
    if (at("(")) result.results = parameters();
    result.name = expect(Token::Kind::Word, "the function's name");
    if (at("(")) result.parameters = parameters();
    while (at(Token::Kind::Directive)) tuning_directive(result.tuning);
    source_ = {};
    if (!accept(";")) result.body = scope();

    Function& known = module_.functions[result.name];
    if (known.body && result.body) malformed(result.line, "`", result.name, "` is defined twice");
    if (!known.body) known = std::move(result);
  }

  void tuning_directive(Tuning& tuning) {
    if (accept(".reqntid")) {
      tuning.required_block = extents();
    } else if (accept(".maxntid")) {
      tuning.largest_block = extents();
    } else if (accept(".reqnctapercluster")) {
      tuning.required_cluster = extents();
    } else if (accept(".explicitcluster")) {
      tuning.needs_cluster = true;
    } else if (accept(".maxclusterrank")) {
      tuning.largest_cluster = std::min(tuning.largest_cluster, count(kLargestCount));
    } else if (accept(".minnctapersm") || accept(".maxnctapersm")) {
      tuning.fewest_resident_blocks = std::max<uint64_t>(count(kLargestCount), 1);
    } else if (accept(".maxnreg")) {
      tuning.most_registers = count(kLargestCount);
    } else if (!accept(".noreturn") && !debug_directive()) {
      unknown("the function's body");
    }
  }

  Dim3 extents() {
    const auto extent = [&] { return static_cast<uint32_t>(count(1 << 16)); };
    return {extent(), accept(",") ? extent() : 1, accept(",") ? extent() : 1};
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    expect("(");
    while (!accept(")")) {
      if (!list.empty() && !accept(",")) expected("`,` or `)`");
      list.push_back(declarator(variable_type()));
    }
    return list;
  }

  std::vector<Variable> variables(bool external) {
    Variable common = variable_type();
    common.external = external;
    std::vector<Variable> list;
    do {
      list.push_back(declarator(common));
    } while (accept(","));
    expect(";");
    return list;
  }

  Variable variable_type() {
    const std::optional<Space> space = space_named(token().text);
    if (!space) expected("a state space such as `.param`");
    Variable variable{.space = *space, .line = advance().line};
    bool describes_pointee = false;
    while (at(Token::Kind::Directive)) {
      const std::string_view word = advance().text;
      if (word == ".align") {
        const uint64_t alignment = count(1 << 16);
        if (!std::has_single_bit(alignment)) malformed(variable.line, "an alignment must be a power of two");
        if (!describes_pointee) variable.alignment = alignment;
      } else if (word == ".ptr") {
        describes_pointee = true;
      } else if (const std::optional<Type> type = Type::named(word.substr(1))) {
        variable.type = *type;
      } else if ((word == ".v2" || word == ".v4") && *space != Space::Register) {
        variable.elements = word[2] - '0';
      } else if (!describes_pointee || !space_named(word)) {
        unsupported(variable.line, "variables with `", word, "` are not simulated");
      }
    }
    if (variable.type.bits() < (*space == Space::Register ? 1 : 8)) expected("a type");
    variable.alignment = std::max(variable.alignment, variable.bytes());
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = expect(Token::Kind::Word, "a name");
    if (accept("<")) {
      variable.numbered = count(kLargestCount);
      expect(">");
    }
    bool sized = true;
    while (accept("[")) {
      if (at("]")) {
        sized = false;
      } else {
        variable.elements *= count(kLargestCount / std::max<uint64_t>(variable.bytes(), 1));
      }
      expect("]");
    }
    if (accept("=")) flatten(operand(), variable.initial);
    if (!sized) variable.elements = variable.initial.size();
    if (variable.initial.size() > variable.elements) {
      malformed(variable.line, "`", variable.name, "` has more initial values than elements");
    }
    return variable;
  }

  Scope scope() {
    const Nesting nesting(*this);
    Scope result;
    expect("{");
    while (!accept("}")) {
      if (at("{")) {
        result.statements.emplace_back(scope());
      } else if (at(Token::Kind::Word) || at("@")) {
        result.statements.push_back(label_or_operation());
      } else if (const bool external = accept(".extern"); external || space_named(token().text)) {
        for (Variable& variable : variables(external)) result.statements.emplace_back(std::move(variable));
      } else if (!debug_directive()) {
        unknown("an instruction or `}`");
      }
    }
    return result;
  }

  Statement label_or_operation() {
    Operation operation{.line = token().line, .source = source_};
    if (accept("@")) {
      const bool negated = accept("!");
      operation.guard = {
          .kind = Operand::Kind::Name, .name = expect(Token::Kind::Word, "a predicate"), .negated = negated};
    }
    const std::string_view word = expect(Token::Kind::Word, "an instruction");
    if (!operation.guard && accept(":")) return label(word, operation.line);
    operation.opcode = word;
    while (at(Token::Kind::Directive)) operation.opcode += advance().text;
    operation.operands = operands(";");
    return operation;
  }

  Label label(std::string_view name, int line) {
    Label result{.name = name, .line = line};
    if (accept(".branchtargets")) {
      do {
        result.branch_targets.push_back(expect(Token::Kind::Word, "a label"));
      } while (accept(","));
      expect(";");
    } else if (accept(".callprototype") || accept(".calltargets")) {
      skip_past(";");
    }
    return result;
  }

  Module module_;
  Source source_;
  std::map<Point, Source> outermost_;
};

}  // namespace

Module parse(std::string_view text) { return Parser(text).module(); }

}  // namespace tl::sim::ptx::syntax
