#include "sim/ptx/load/loader.h"

#include <span>
#include <utility>

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/lanewise.h"
#include "sim/ptx/machine/undefined.h"
#include "support/overloaded.h"

namespace tl::sim::ptx {
namespace {

using syntax::Function;
using syntax::Operand;
using syntax::Operation;

class Loader {
 public:
  explicit Loader(const syntax::Module& module) : module_(module), symbols_(module, program_) {
    for (const auto& [number, path] : module.files) {
      file_indices_[number] = static_cast<int>(program_.files.size());
      program_.files.push_back(path);
    }
  }

  Program load(const Function& kernel) {
    program_.name = kernel.name;
    program_.tuning = kernel.tuning;
    program_.sm = module_.sm;

    symbols_.open_scope(true);
    for (const syntax::Variable& parameter : kernel.parameters) symbols_.declare_kernel_parameter(parameter);
    frames_.push_back({&kernel});
    scope(*kernel.body);
    emit({.flow = Flow::Exit}, {.opcode = "exit", .line = kernel.line});
    symbols_.finish();
    return std::move(program_);
  }

 private:
  struct Frame {
    const Function* function;
    std::optional<Symbols::LabelId> end;
    syntax::Source call_site;
  };

  void scope(const syntax::Scope& body) {
    symbols_.open_scope(false);
    for (const syntax::Statement& statement : body.statements) {
      if (const auto* label = std::get_if<syntax::Label>(&statement)) symbols_.declare(*label);
    }
    for (const syntax::Statement& statement : body.statements) {
      std::visit(
          Overloaded{
              [&](const Operation& operation) { decode(operation); },
              [&](const syntax::Variable& variable) { symbols_.declare(variable); },
              [&](const syntax::Label& label) { symbols_.place(symbols_.label(label.name, label.line)); },
              [&](const syntax::Scope& inner) { scope(inner); },
          },
          statement);
    }
    symbols_.close_scope();
  }

  [[nodiscard]] syntax::Source source_of(const Operation& operation) const {
    return frames_.back().call_site.line != 0 ? frames_.back().call_site : operation.source;
  }

  void emit(Instruction instruction, const Operation& operation) {
    instruction.pc = program_.code.size();
    if (instruction.pc >> Program::kPcBits != 0) {
      unsupported(operation.line, "the kernel has more than ", 1 << Program::kPcBits, " instructions");
    }
    program_.code.push_back(std::move(instruction));
    const syntax::Source source = source_of(operation);
    const auto file = file_indices_.find(source.file);
    const bool known = source.line != 0 && file != file_indices_.end();
    program_.positions.push_back({operation.opcode, operation.line, known ? file->second : -1, source.line});
  }

  void decode(const Operation& operation) {
    if (operation.opcode == "call" || operation.opcode == "call.uni") return call(operation);
    const isa::Opcode* opcode = isa::find_opcode(operation.opcode);
    if (opcode == nullptr)
      unsupported(operation.line, "the instruction `", operation.opcode, "` is not simulated");
    Decoder decoder(operation, opcode->name, symbols_);
    decoder.return_label = frames_.back().end;
    opcode->decode(decoder);
    for (Instruction& instruction : decoder.finish()) emit(std::move(instruction), operation);
  }

  /// `call (results), function, (arguments);`
  void call(const Operation& operation) {
    std::span<const Operand> rest = operation.operands;
    const auto take_list = [&]() -> std::span<const Operand> {
      if (rest.empty() || rest[0].kind == Operand::Kind::Name) return {};
      const Operand& list = std::exchange(rest, rest.subspan(1))[0];
      return list.kind == Operand::Kind::List ? std::span(list.items) : std::span(&list, 1);
    };
    const std::span<const Operand> results = take_list();
    if (rest.empty()) malformed(operation.line, "`call` needs a function");
    const std::string_view name = std::exchange(rest, rest.subspan(1))[0].name;
    const std::span<const Operand> arguments = take_list();

    if (!rest.empty()) unsupported(operation.line, "calls through pointers are not simulated");
    const auto found = module_.functions.find(name);
    if (found == module_.functions.end() || found->second.is_kernel) {
      malformed(operation.line, "there is no function `", name, "`");
    }
    const Function& callee = found->second;
    if (arguments.size() != callee.parameters.size() || results.size() != callee.results.size()) {
      malformed(operation.line, "`", name, "` takes ", callee.parameters.size(), " arguments and gives ",
                callee.results.size(), " results");
    }

    const Symbols::LabelId after = symbols_.new_label();
    if (operation.guard) {
      emit({.guard = symbols_.value(operation.guard->name, operation.line).slot,
            .guard_negated = !operation.guard->negated,
            .flow = Flow::Branch,
            .targets = {after}},
           operation);
    }
    if (callee.body) {
      inline_call(operation, callee, results, arguments);
    } else {
      library_call(operation, name, results, arguments);
    }
    symbols_.place(after);
  }

  Symbols::Value actual(const Operand& operand, const syntax::Variable& formal, int line) {
    const Symbols::Value value =
        operand.kind == Operand::Kind::Name
            ? symbols_.value(operand.name, line)
            : Symbols::Value{.slot = symbols_.constant(literal_bits(operand, formal.type, line))};
    if (value.space != (formal.space == Space::Register ? Space::Register : Space::Local)) {
      unsupported(line, "`", formal.name, "` must be passed in the state space in which it is declared");
    }
    return value;
  }

  void copy(Slot to, Slot from, const Operation& operation) {
    const Handler run = isa::lanewise<uint64_t>([](uint64_t value) { return value; });
    emit({.run = run, .track = undefined::move, .moved = 1, .out = {to}, .in = {from}}, operation);
  }

  void inline_call(const Operation& operation, const Function& callee, std::span<const Operand> results,
                   std::span<const Operand> arguments) {
    constexpr size_t kDeepestCall = 64;
    if (std::ranges::count(frames_, &callee, &Frame::function) != 0 || frames_.size() > kDeepestCall) {
      unsupported(operation.line, "`", callee.name, "` is recursive, or more than ", kDeepestCall,
                  " calls deep");
    }

    // A `.param` is the caller's own variable; a `.reg` is copied in or out.
    std::vector<std::pair<std::string_view, Symbols::Value>> formals;
    std::vector<std::pair<Slot, Slot>> copies_out;
    const auto pass = [&](const syntax::Variable& formal, const Operand& operand, bool is_result) {
      const Symbols::Value outer = actual(operand, formal, operation.line);
      if (outer.space != Space::Register) return void(formals.emplace_back(formal.name, outer));
      const Slot inner = symbols_.new_register(formal.type.bits());
      formals.emplace_back(formal.name, Symbols::Value{.slot = inner});
      if (!is_result) return copy(inner, outer.slot, operation);
      if (operand.kind != Operand::Kind::Name)
        malformed(operation.line, "`call` needs a register for its result");
      copies_out.emplace_back(outer.slot, inner);
    };
    for (size_t i = 0; i < arguments.size(); ++i) pass(callee.parameters[i], arguments[i], false);
    for (size_t i = 0; i < results.size(); ++i) pass(callee.results[i], results[i], true);

    const Symbols::LabelId end = symbols_.new_label();
    frames_.push_back({&callee, end, source_of(operation)});
    symbols_.open_scope(true);
    for (const auto& [name, value] : formals) symbols_.bind(name, value);
    scope(*callee.body);
    symbols_.close_scope();
    frames_.pop_back();
    // Emitted even for an empty function, so that the limit on instructions also bounds inlining.
    emit({.flow = Flow::Branch, .targets = {end}}, operation);
    symbols_.place(end);
    for (const auto& [to, from] : copies_out) copy(to, from, operation);
  }

  void library_call(const Operation& operation, std::string_view name, std::span<const Operand> results,
                    std::span<const Operand> arguments) {
    const isa::LibraryFunction* function = isa::find_library_function(name);
    if (function == nullptr || function->arguments != arguments.size() ||
        function->results != results.size()) {
      unsupported(operation.line, "the external function `", name, "` is not simulated");
    }
    const syntax::Variable formal{.name = name, .space = Space::Parameter};
    Instruction instruction{.run = function->run, .has_effect = true};
    for (const auto list : {arguments, results}) {
      for (const Operand& operand : list)
        instruction.in.push_back(actual(operand, formal, operation.line).slot);
    }
    emit(std::move(instruction), operation);
  }

  const syntax::Module& module_;
  Program program_;
  Symbols symbols_;
  std::map<int, int> file_indices_;
  std::vector<Frame> frames_;
};

}  // namespace

Program decode(const syntax::Module& module, const Function& kernel) { return Loader(module).load(kernel); }

Program made_runnable(Program program) {
  drop_unused_vector_ends(program);
  // Before slots are shared, since that would join values that have nothing to do with each other.
  find_steering_registers(program);
  share_temporaries(program);
  return program;
}

}  // namespace tl::sim::ptx
