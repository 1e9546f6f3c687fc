#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ide/build.h"
#include "sandbox/sandbox.h"

/// What an editor can be told about a file, found without running it. Nothing here does I/O, state
/// between calls is all in a `Memory`, and only `Cancelled` is thrown.
///
/// Places are as in `Span`: lines count from 1, and columns from 0 in UTF-8 bytes. A byte-order mark
/// counts for no column. Lines end at `\n`, `\r\n` or `\r`.
namespace tl::ide {

struct Position {
  int line = 1;
  int column = 0;
};

class Memory;

/// The paths of the workspace's files that have one of these words.
using FilesMentioning = std::function<std::vector<std::string>(const std::set<std::string>& names)>;

/// A recorded compilation of a kernel in the file.
struct Run {
  std::string function;  ///< Qualified, as in `Symbol`. It may be a function inside the kernel.
  sandbox::Lead lead;
};

struct Settings {
  std::string target = "cuda";  ///< For kernels whose source names none.
  std::string kernel;           ///< If not empty, only the kernel of this name is compiled.
  /// Arguments that beat the source's own: a name, and its value as a Python expression.
  std::vector<std::pair<std::string, std::string>> arguments;
  /// Where absolute imports are looked for, after the file's folder and the folders above it.
  std::vector<std::string> import_paths;
  bool check_races = false;  ///< `TILELANG_ENABLE_DATA_RACE_CHECK`.
  bool ir_spans = true;      ///< `TILELANG_ENABLE_IR_SPAN`; false forces `Mode::Tracer`.
  /// Asked often, from the analysing thread. Once it answers true, `Cancelled` is thrown.
  std::function<bool()> cancelled;
  /// Likewise. Once it answers true, searches that can wait are left undone.
  std::function<bool()> hurried;

  std::vector<Run> runs;                      ///< The latest first.
  FilesMentioning files_mentioning;           ///< Without it, no other file's calls are found.
  std::map<std::string, std::string> chosen;  ///< By qualified name, the `id` of the instance to show.
  Memory* memory = nullptr;                   ///< Without one, nothing is kept from call to call.
};

struct Cancelled {};

/// The text of the file at a path, or nothing if there is none.
using ReadFile = std::function<std::optional<std::string>(const std::string& path)>;

/// How far analysis got, from best to worst. A file's mode is that of its worst kernel.
enum class Mode : uint8_t {
  Full,     ///< All passes ran.
  Partial,  ///< The IR was built, then a pass failed.
  Tracer,   ///< The body could be followed only in part.
  Static,   ///< Syntax alone.
};
[[nodiscard]] std::string_view name_of(Mode mode);

/// Shown at the end of a line.
struct Hint {
  enum class Kind : uint8_t { Alloc, Kernel, Loop, Op, Param, Instance };
  int line = 0;
  Kind kind = Kind::Op;
  std::string buffer;  ///< Empty unless `Alloc` or `Param`.
  std::string label;
  std::string detail;  ///< Plain text; may be empty.
};
[[nodiscard]] std::string_view name_of(Hint::Kind kind);

struct Edit {
  Span span;  ///< Of no width for an insertion.
  std::string text;
};

struct Fix {
  std::string title;
  std::vector<Edit> edits;
};

struct Problem {
  enum class Severity : uint8_t { Error, Warning, Information };
  Severity severity = Severity::Error;
  std::string source = "tilelang";  ///< Or `tilelang-static`.
  /// Its span is always in the analysed file; its notes may be in others.
  Diagnostic diagnostic;
  std::vector<Fix> fixes;
};

/// A kernel.
struct Symbol {
  std::string name;
  Span span;  ///< The whole definition, from `def`.
  Span name_span;
  Mode mode = Mode::Static;
  std::string qualified_name;  ///< `Class.method.kernel`, and `#2` for the second of that name.
  bool is_example = false;     ///< Some of its arguments were made up.
  std::string obstacle;        ///< Why it was not compiled; empty if it was.

  /// A set of arguments that was found for it.
  struct Instance {
    std::string id;
    std::string title;
    bool is_shown = false;
  };
  std::vector<Instance> instances;

  [[nodiscard]] bool needs_a_run() const { return mode >= Mode::Tracer || is_example; }
};

/// What a compile-time name stands for, where it is written.
struct NamedValue {
  Span span;
  std::string text;
};

/// A path that `ReadFile` was asked for, and its answer. An analysis holds while all answers stay the same.
struct Dependency {
  std::string path;
  std::optional<std::string> text;
};

/// What a line's hover shows after the details of its hints.
struct Explanation {
  int line = 0;
  std::string text;  ///< Plain text.
};

/// Plain data, so that it can be cached. `Span::file` must come from `intern` when one is read back.
struct Analysis {
  Mode mode = Mode::Static;
  std::vector<Hint> hints;  ///< By line, then kind.
  std::vector<Explanation> explanations;
  std::vector<Problem> problems;
  std::vector<Symbol> symbols;
  std::vector<std::string> warnings;  ///< About directives; each is also among `problems`.
  std::vector<Dependency> dependencies;
  std::vector<NamedValue> values;
  std::vector<PlacedBuild> builds;  ///< Of the programs whose arguments are not made up. They are not stored.
  bool is_provisional = false;      ///< An analysis that is not hurried may find better arguments.
  bool depends_on_workspace = false;  ///< It rests on, or waits for, what no dependency says.
};

/// False for a text that surely has nothing to do with TileLang. It takes no parsing.
[[nodiscard]] bool may_use_tilelang(std::string_view text);

/// `path` may be empty or name no file, as for an untitled buffer. Needs 8 MB of stack.
[[nodiscard]] Analysis analyze(std::string_view text, const std::string& path, const Settings& settings,
                               const ReadFile& read_file);

// ---- Questions about a place. `analysis` is that of `text`; the others parse anew, which is cheap. ----

/// Markdown, in which text from the file stays text. Empty if there is nothing to show. `later` are hints
/// that were found after the analysis.
[[nodiscard]] std::string hover(const Analysis& analysis, std::string_view text, Position position,
                                const std::vector<Hint>& later = {});

/// On an `@autotune` decorator: Markdown that lists the configurations that cannot be compiled. Empty
/// elsewhere. It compiles each one, so it is kept out of `analyze`.
[[nodiscard]] std::string autotune_hover(std::string_view text, const std::string& path, Position position,
                                         const Settings& settings, const ReadFile& read_file);

struct Completion {
  enum class Kind : uint8_t { Function, Type, Parameter };
  std::string label;
  Kind kind = Kind::Function;
  std::string detail;         ///< The signature.
  std::string documentation;  ///< Markdown.
};
/// The names that can follow `T.`, or the keywords of the `T.*` call around the position.
[[nodiscard]] std::vector<Completion> complete(std::string_view text, Position position);

struct Signature {
  std::string label;                    ///< `T.copy(src, dst, *, width=None)`.
  std::vector<std::string> parameters;  ///< Each is a part of `label`.
  std::optional<int> active;            ///< The parameter that the position is in.
  std::string documentation;            ///< Markdown.
};
[[nodiscard]] std::optional<Signature> signature(std::string_view text, Position position);

/// Where the name at the position is bound, maybe in an imported file.
[[nodiscard]] std::optional<Span> definition(std::string_view text, const std::string& path,
                                             Position position, const Settings& settings,
                                             const ReadFile& read_file);

struct Generated {
  std::string kernel;
  Span span;           ///< As in `Symbol`.
  std::string target;  ///< `cuda` or `c`.
  std::string source;
  std::string ir;  ///< As traced.
  bool is_example = false;
};
/// The source text of each kernel that compiles; `analyze` tells why the others do not.
[[nodiscard]] std::vector<Generated> generated_source(std::string_view text, const std::string& path,
                                                      const Settings& settings, const ReadFile& read_file);

}  // namespace tl::ide
