#pragma once
#include <functional>

#include "ir/instructions/ascend.h"
#include "support/text.h"

/// Runs an Ascend program as its pipes would.
///
/// Each core's scalar pipe runs the program and issues calls, with the configuration registers of that
/// moment, to the other pipes' queues. Those advance in a random order, as far as flags allow. Every access
/// carries a vector clock, so a missing flag is reported whichever order was taken.
namespace tl::sim::ascend {

/// Why a kernel was stopped.
struct Fault : std::exception {
  struct Note {
    std::string text;
    Span span;
  };

  Fault(std::string_view kind, std::string message, std::vector<Note> notes, std::string hint = {})
      : kind(kind), message(std::move(message)), notes(std::move(notes)), hint(std::move(hint)) {}
  [[nodiscard]] const char* what() const noexcept override { return message.c_str(); }

  std::string_view kind;  ///< "race", "uninitialised", "unbalanced", "deadlock", "out-of-bounds",
                          ///< "misaligned", "trap" or "unsupported".
  std::string message;
  std::vector<Note> notes;
  std::string hint;
};

/// A tensor in the host's memory, or the bits of a scalar.
struct Argument {
  ir::Buffer buffer;
  ir::Expr var;
  std::byte* data = nullptr;
  int64_t bytes = 0;
  uint64_t bits = 0;
};

/// A core's configuration registers.
struct Registers {
  bool hf32 = false;
  bool hf32_to_even = true;
  char direction = 'm';
  uint32_t pad = 0;
  /// How a copy into global memory combines with what is there. Without a type, it overwrites.
  struct Atomic {
    std::string_view name = "none";  ///< Or as in `add_float`.
    ir::Op op = ir::Op::Add;
    ir::DType dtype = ir::kVoid;
  } atomic;
};

/// A call that read the registers, as it was issued. Without a span, a core's end.
struct Reading {
  int64_t block = 0;
  std::string_view core;
  Span span;
  Registers registers;
};

/// One call of a C function of the program's own. It gets a word for each argument, and gives one.
using HostFunction = int64_t (*)(const int64_t* words);

struct Launch {
  int64_t blocks = 1;
  std::vector<Argument> arguments;
  uint64_t seed = 0;
  std::function<void()> poll;  ///< Called now and then; may throw.
  std::function<void(const std::string&)> print;
  std::function<bool(const Span&)> ignores_race;
  /// Builds C++ source for the host, and gives its function `tl_call`. The span is that of the call.
  std::function<HostFunction(const std::string&, const Span&)> build;
  std::vector<Reading>* readings = nullptr;  ///< Filled in if given.
};

/// A kernel may read memory that it never wrote, as with the tail of a ragged tile, so long as no result
/// depends on it. If it does read any, it is therefore run again with other bytes there, and must agree.
void run(const ir::ascend::Program& program, const Launch& launch);

}  // namespace tl::sim::ascend
