#pragma once
#include <deque>

#include "lang/op.h"
#include "lang/scalar.h"
#include "sandbox/object.h"

namespace tl::sandbox {

/// Evaluates Python syntax. In a *traced* function it reports each statement to a `lang::Builder`, just as
/// the functions that `tilelang.language._rewrite` makes do. It raises a Python exception only where
/// CPython certainly would; whatever it does not model is unknown.
class Interpreter {
 public:
  Interpreter(const syntax::Tree& tree, const Request& request);
  ~Interpreter();

  Report explore();
  Value call(const Value& callee, const Arguments& arguments);

 private:
  enum class Flow : uint8_t { Next, Break, Continue, Return };
  using Action = std::function<void()>;
  using Native = std::function<Value(const Arguments&)>;
  using Named = std::map<std::string, Value>;

  /// One running function, class body or module.
  struct Frame {
    Scope* scope = nullptr;
    const Node* function = nullptr;
    bool traced = false;
    std::set<std::string_view> rebound;  ///< The names whose reads the builder must see.
    std::set<std::string_view> globals;
    std::set<std::string_view> nonlocals;
    const lang::Builder::Loop* loop = nullptr;
    std::optional<Value> result;
    Object* yielded = nullptr;
  };

  /// A call of a kernel that the survey met.
  struct Call {
    Object* function = nullptr;
    Named arguments;
    Value options;  ///< The dict of `jit` and `autotune`.
    Named compile_options;
    bool guessed = false;
    bool borrowed = false;
    bool is_made = false;
    bool is_complete = false;  ///< No required argument is unknown.
  };

  // ---- Values and budgets (values.cpp) ---------------------------------------------------------------
  void charge(size_t steps = 1);
  /// False if `action` was given up for needing more steps.
  bool within_steps(size_t steps, const Action& action);
  void require_size(size_t size);
  Object& make(Type type, List items = {});
  Scope& make_scope(Scope* parent);
  Value unknown();
  Value native(std::string name, Native function, bool sees_unknown = false);
  Value tuple(List items);
  /// Notes that a list, set or dict is about to change.
  Object& touch(Object& container);
  /// Lists and dicts as the builder takes them, at any depth. Unknown if any part is.
  Value frozen(const Value& value, int depth = 0);
  /// Nothing if the items are unknown.
  std::optional<List> iterate(const Value& value);
  /// Nothing if it is unknown.
  std::optional<bool> truth(const Value& value);
  std::optional<bool> equal(const Value& a, const Value& b, int depth = 0);
  std::optional<size_t> find(const List& items, const Value& wanted);
  std::optional<std::string> show(const Value& value, bool quoted = false, int depth = 0);

  // ---- Operators (operators.cpp) ---------------------------------------------------------------------
  Value binary(std::string_view op, const Value& a, const Value& b);
  Value sequence_operator(std::string_view op, const Value& a, const Value& b);
  Value unary(std::string_view op, const Value& a);
  Value contains(const Value& container, const Value& item);
  Value subscript(const Value& base, const Value& key);
  void store_subscript(const Value& base, const Value& key, const Value& value);

  // ---- Expressions (expressions.cpp) -----------------------------------------------------------------
  void move_to(const Node& node, const Frame& frame);
  Value evaluate(const Node& node, Frame& frame);
  Value evaluate_container(const Node& node, Frame& frame);
  Value evaluate_comprehension(const Node& node, Frame& frame);
  Value evaluate_text(const Node& node, Frame& frame);
  Value evaluate_call(const Node& node, Frame& frame, bool is_loop = false);
  Value compare(const Node& node, const Value& left, size_t link, Frame& frame);
  Value logical(bool is_and, const Value& left, const lang::Builder::Thunk& right, const Frame& frame);
  Value conditional(const Node& node, Frame& frame);
  Value look_up(const std::string& name, const Scope& scope);

  // ---- Statements (statements.cpp, control.cpp) --------------------------------------------------------
  Flow run_block(const Node& owner, Field block, Frame& frame);
  Flow run_statement(const Node& node, Frame& frame);
  Flow run(const Node& node, Frame& frame);
  void run_assignment(const Node& node, Frame& frame);
  void run_assert(const Node& node, Frame& frame);
  Flow run_if(const Node& node, Frame& frame);
  Flow run_loop(const Node& node, Frame& frame);
  Flow run_with(const Node& node, size_t item, Frame& frame);
  Flow run_try(const Node& node, Frame& frame);
  Flow run_broken(const Node& node, Frame& frame);
  Flow in_scope(lang::Builder::ScopeId scope, const std::function<Flow()>& body);
  Flow in_unknown_kernel(const std::function<Flow()>& body);
  /// Runs both, since it is not known which would run, and keeps what they agree on.
  Flow run_either(Frame& frame, const std::function<Flow()>& first, const std::function<Flow()>& second);
  void forget_changes(size_t touched, size_t age);
  void unpack(const Node& target, const Value& value, std::vector<std::pair<const Node*, Value>>& leaves);
  void assign(const Node& target, const Value& value, Frame& frame, lang::Builder::Target how);
  void bind(const std::string& name, Value value, Frame& frame, lang::Builder::Target how);
  Value snapshot(const Value& value, const Frame& frame);

  // ---- Functions, classes and attributes (calls.cpp) -------------------------------------------------
  Value define_function(const Node& node, Frame& frame);
  Value define_class(const Node& node, Frame& frame);
  Value decorated(const Node& node, Value value, Frame& frame);
  Frame enter(const Object& function, const Arguments& arguments);
  Value run_function(Object& function, const Arguments& arguments);
  Value run_body(Frame& frame);
  std::optional<Value> class_attribute(const Object& type, const std::string& name);
  std::optional<Value> bound_attribute(const Value& receiver, const Object& type, const std::string& name);
  /// Nothing unless `receiver` is an instance whose class has the method.
  std::optional<Value> call_special(const Value& receiver, const std::string& name, List arguments);
  std::optional<Value> find_attribute(const Value& base, const std::string& name);
  Value attribute(const Value& base, const std::string& name);

  // ---- Modules (modules.cpp, builtins.cpp, language.cpp) ---------------------------------------------
  void run_import(const Node& node, Frame& frame);
  Value import_module(const std::string& name, const Object* importer);
  Object& make_module(const std::string& name, std::string_view path);
  void run_module(Object& module, const Node& root);
  std::optional<Value> module_attribute(Object& module, const std::string& name);
  void add_builtins(Scope& scope);
  void add_containers(Scope& scope);
  void add_reflection(Scope& scope);
  void add_language(Scope& scope);
  std::optional<Value> language_attribute(const std::string& name);
  Value operation(const lang::Op& op);
  Value call_operation(const lang::Op& op, const Arguments& arguments);
  Value layout_value(ir::LayoutMap map);
  Value layout_attribute(const ir::LayoutMap& map, const std::string& name);
  Value trace_layout(const Arguments& arguments);

  // ---- Tracing, and what goes wrong (tracing.cpp) ----------------------------------------------------
  /// False if `action` failed, which has then been reported if it is worth it.
  bool attempt(const Action& action);
  void report(Diagnostic diagnostic);
  void report_gap(Diagnostic diagnostic);
  /// The traced program lacks something, because `cause` is unknown.
  Value skip(const Value& cause);
  Value annotation_of(const Object& function, const Node& parameter);
  Value prim_func(Object& function);
  Value expand_macro(Object& macro, const Arguments& arguments);
  void begin_tracing(Frame& frame, bool is_macro);
  Value run_traced(const Object& function, const Named& types, const Named& values, bool only_declarations);
  Value trace(const Object& function, const Named& types, const Named& values,
              std::map<std::string, int64_t> constants);
  /// The run-time parameters of a function that is itself the kernel. Nothing for a factory.
  std::optional<Named> eager_types(const Object& function);
  void trace_eager(const Object& function, const Named& types, const Named& values);

  // ---- Kernels and their arguments (instances.cpp) ---------------------------------------------------
  [[nodiscard]] const Definition* definition_of(const Node* node) const;
  Value note_call(Object& function, const Value& options, const Arguments& arguments);
  void survey_callers();
  void note_options(const Value& kernel, const Value& options);
  /// A parameter that has no value here and no default is unknown.
  Arguments arguments_for(const Object& function, Named values);
  /// The compile-time parameters without defaults.
  std::vector<std::string> required_by(const Object& function);
  std::optional<Call> best_call(const Node* definition);
  /// For the parameters that have no default and no value in `given`, what other kernels were called with.
  Named borrowed_arguments(const Object& function, const Named& given);
  [[nodiscard]] bool is_mentioned(const Node& definition) const;
  std::vector<Named> configs_of(const Call& call);
  Named given_arguments(const Given& given);
  Value trace_bare(Object& function);
  /// With `stand_ins`, an argument that is passed but unknown is a symbol, and a default of `None` is
  /// taken at its word. Without, both are missing.
  Instance trace_call(const Call& call, const Named& config, bool stand_ins);
  void trace_definition(const Node* definition, const Given& given);
  void run_instance(Instance& instance, const Action& action);
  static void add_pass_configs(Program& program, const Value& configs);
  static void apply_options(Instance& instance, Named options);

  const syntax::Tree& tree_;
  const Request& request_;
  Report report_;
  std::deque<Object> objects_;
  std::deque<Scope> scopes_;
  std::deque<syntax::Tree> trees_;
  std::map<std::string, Value> modules_;
  Object* main_ = nullptr;
  Scope* builtins_ = nullptr;
  Value reported_;  ///< The unknown value that a reported mistake leaves behind.

  size_t steps_ = 0;
  size_t step_limit_ = 0;
  size_t next_poll_ = 0;
  int depth_ = 0;
  int calls_deep_ = 0;
  int loops_deep_ = 0;
  int tries_deep_ = 0;
  int guesses_deep_ = 0;    ///< In code that may not run at all, where nothing is a mistake.
  bool borrowing_ = false;  ///< In a function that was called with other kernels' arguments.
  bool at_top_level_ = false;
  bool assumed_device_ = false;  ///< The file has asked about the GPU, and been told of a typical one.
  std::vector<Object*> touched_;
  Span here_;
  Span here_in_main_;

  lang::Builder idle_;
  lang::Builder* builder_ = &idle_;
  Instance* instance_ = nullptr;  ///< Null during the survey.
  Program* program_ = nullptr;
  bool muted_ = false;  ///< The real program would have stopped by now.
  ir::Exprs symbols_;   ///< They stand for the arguments that a call computes from data.
  std::vector<Call> calls_;
  std::map<const Node*, Call> defined_;  ///< Each kernel that was reached, as if called with nothing.
  std::set<const Node*> entered_;        ///< The functions that have run on behalf of some kernel.
};

/// Counts how deep the interpreter is in something, for as long as it lives.
class Deeper {
 public:
  explicit Deeper(int& depth, int limit = INT32_MAX) : depth_(depth) {
    if (depth >= limit) lang::mistake("budget", "this is nested too deeply to follow").raise();
    ++depth_;
  }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --depth_; }

 private:
  int& depth_;
};

/// Gives a variable another value for as long as it lives.
template <class T>
class Setting {
 public:
  Setting(T& variable, std::type_identity_t<T> value)
      : variable_(variable), old_(std::exchange(variable, std::move(value))) {}
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { variable_ = std::move(old_); }

 private:
  T& variable_;
  T old_;
};

inline constexpr int kDeepestEvaluation = 1200;
inline constexpr size_t kStepsPerOperation = 8;
inline constexpr int kDeepestValue = 32;

}  // namespace tl::sandbox
