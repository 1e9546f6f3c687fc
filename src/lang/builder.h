#pragma once
#include <set>
#include <unordered_map>

#include "arith/analyzer.h"
#include "ir/function.h"
#include "lang/value.h"

namespace tl::lang {

/// What tracing a function gives.
struct Traced {
  ir::Function function;
  std::vector<int> outputs;  ///< The parameters made by `T.empty`, in the order of the `return`.
  Dict pass_configs;
  std::vector<std::string> compile_flags;
  std::vector<Diagnostic> warnings;
};

/// Where a call's arguments hold the value of a `T.const`.
struct ConstantSource {
  std::string name;
  int parameter = 0;
  int axis = 0;
  bool is_stride = false;
  int scale = 1;  ///< The constant is this many times what the argument says.
};

/// Turns the statements of a running program into IR. A *driver* evaluates the program and reports each
/// statement here; what the statement means is decided here alone.
///
///   if x < n:       branch = b.begin_if(condition);    trace the body if `branch.taken`
///       y = A[x]    y = b.assign("y", value);
///   else: ...       b.begin_else(branch);              trace the other body if true
///                   b.end(branch.scope);
///
/// Mistakes are thrown as `CompileError`. One without a span is at the place the driver is evaluating.
class Builder {
 public:
  /// Names an open run-time scope. 0 stands for a statement that was decided while tracing.
  using ScopeId = int;
  using Thunk = std::function<Value()>;

  /// `locate` gives the place that the driver is evaluating. Until `begin_function`, only
  /// expressions can be built.
  explicit Builder(std::function<Span()> locate);
  ~Builder();

  // ---- For drivers: the function (function.cpp) ------------------------------------------------------

  /// Without `constants`, each `T.const` is a symbol, for `constant_sources` to find.
  void begin_function(std::string name, Span span, std::optional<std::map<std::string, int64_t>> constants);
  /// For a `T.const` that `constants` lacks, `choose` gives a value, or nothing to leave it a symbol.
  using ConstantChooser = std::function<std::optional<int64_t>(const std::string& name)>;
  void on_unbound_constant(ConstantChooser choose) { choose_constant_ = std::move(choose); }
  /// Adds a parameter, or gives an earlier one of that name its type. Gives the name's value.
  Value declare_parameter(const std::string& name, const Value& annotation, Span span);
  [[nodiscard]] std::vector<ConstantSource> constant_sources() const;
  [[nodiscard]] Traced finish(const Value& returned);

  // ---- For drivers: names (names.cpp) ----------------------------------------------------------------

  enum class Target : uint8_t {
    Local,      ///< `name = value`, or a macro's parameter.
    Nonlocal,   ///< The same after `nonlocal name`.
    Fresh,      ///< The target of a `for` or `with`, which is never a store.
    Reference,  ///< A macro's `T.Ref` parameter.
  };
  /// Gives what the name reads as from now on, or nothing if that is `value` itself.
  std::optional<Value> assign(const std::string& name, const Value& value, Target target = Target::Local);
  /// Refuses if the name's value would depend on run-time control flow. For a variable, which `value` is if
  /// the name is its own, gives a read that no store may come after.
  std::optional<Value> read(const std::string& name, const Value& value);
  /// Changing a list, set or dict binds each of its names again. With `uses_old`, it also reads them.
  void change(const Value& container, bool uses_old);
  /// Fixes a value that a later store might change, as `a, b = b, a` needs. Nothing if there is no need.
  std::optional<Value> snapshot(const Value& value);
  /// A macro has names of its own.
  void begin_macro();
  void end_macro();

  // ---- For drivers: statements (control.cpp) ---------------------------------------------------------

  struct Branch {
    ScopeId scope = 0;
    bool taken = false;
  };
  Branch begin_if(const Value& condition);
  bool begin_else(Branch branch);

  struct Loop {
    ScopeId scope = 0;
    ScopeId outer = 0;
    std::optional<List> indices;  ///< The body is traced once for each. Nothing: the driver iterates.
  };
  Loop begin_for(const Value& iterable, bool has_else);
  /// The body is traced once if there is an index.
  Loop begin_while(const Thunk& condition, bool has_else);
  /// `break` or `continue`. True if the driver is to jump itself.
  bool jump(const Loop& loop, ir::Jump::Kind kind);

  std::pair<ScopeId, Value> begin_with(const Construct& construct);
  void end(ScopeId scope);

  void evaluate(const Value& value);
  /// False if the assertion fails while tracing.
  bool check(const Value& condition, const std::function<std::string()>& message);
  void before_return() const;

  /// `and`, `or` and `x if c else y`, where `known_truth` does not decide them.
  Value short_circuit(ir::Op op, const Value& left, const Thunk& right);
  Value conditional(const Value& condition, const Thunk& if_true, const Thunk& if_false);

  // ---- For operations (builder.cpp, function.cpp) ----------------------------------------------------

  /// From `Branch` on, whether and how often the body runs is decided at run time.
  enum class ScopeKind : uint8_t { Function, Kernel, Plain, Branch, Loop, Grid, Parallel };
  /// Makes the statements that stand for a finished scope, from its body and place.
  using Closer = std::function<ir::Block(ir::Block, Span)>;

  [[nodiscard]] Span here() const { return locate_(); }
  [[nodiscard]] bool in_function() const { return !scopes_.empty(); }
  [[nodiscard]] bool in_kernel() const { return kernel_.has_value(); }
  [[nodiscard]] bool in_parallel() const;
  [[nodiscard]] bool in_branch() const;
  [[nodiscard]] ScopeId innermost_scope() const { return scopes_.back().id; }
  /// What is known about the variables in scope.
  [[nodiscard]] const arith::Analyzer& facts() const { return facts_; }
  /// Facts outlive their scope, so this keeps only the counter's own range. That it is below `extent`
  /// would also say that `extent` is positive, which holds inside the loop alone.
  void bound_counter(const ir::Expr& counter, const ir::Expr& extent);

  ScopeId open(ScopeKind kind, const ir::Exprs& vars, Closer closer);
  /// Opens a scope that runs only if `condition` holds.
  ScopeId open_branch(const ir::Expr& condition);
  /// Opens a loop for a condition that has just been traced at `span`, and is to be computed in each round.
  void open_while(const ir::Expr& condition, Span span);
  /// `break` or `continue` in the innermost run-time loop. False if there is none.
  bool jump_from_innermost(ir::Jump::Kind kind);
  void open_kernel(ir::Kernel kernel);
  /// The open kernel; outside one, the annotations that later kernels start from.
  [[nodiscard]] ir::Kernel& kernel() { return kernel_ ? *kernel_ : kernel_defaults_; }

  template <class Kind>
  void emit(Kind kind) {
    emit(ir::Stmt(std::move(kind), here()));
  }
  void emit(const ir::Stmt& stmt);
  /// A variable that holds the value that `e` has now.
  ir::Expr let(const ir::Expr& e);
  /// `e` in a form that can be used several times in one formula: `let(e)` if it has effects.
  ir::Expr once(const ir::Expr& e);
  /// A literal stays one, so that it can still take its neighbour's type.
  Value once(const Value& value);
  /// `e` if it is pure, else `let(e)`.
  ir::Expr pin(const ir::Expr& e);
  ir::Exprs pin(const ir::Exprs& list);
  /// Checks that all parts of `e` exist here. `emit` does this; a `Closer`'s expressions need it too.
  void use(const ir::Expr& e);
  /// Marks the `Load` that `A[i]` has just given. It is read where it is used, so no store may come between.
  ir::Expr expect_no_store(const ir::Expr& element);
  /// Marks a call that must end up in a statement.
  ir::Expr expect_use(const ir::Expr& call);
  /// The element `A[i]` that `value` is, or was read from by `x = A[i]`. Null for other values.
  [[nodiscard]] ir::Expr element_of(const Value& value) const;
  /// Whether `e` uses the index of a thread or of a loop.
  [[nodiscard]] bool uses_counter(const ir::Expr& e) const;
  /// Refuses unless `e` can be computed before a launch.
  void require_host_value(const ir::Expr& e, std::string_view role);
  void assume(const ir::Expr& condition);

  enum class Lifetime : uint8_t { Scope, Kernel };
  ir::Buffer allocate(ir::BufferNode declaration, Lifetime lifetime = Lifetime::Scope);
  ir::Buffer add_workspace(ir::BufferNode declaration);
  ir::Buffer add_output(ir::BufferNode declaration);
  /// Turns a pointer parameter into a tensor parameter.
  ir::Buffer retype_parameter(const ir::Expr& pointer, const ir::Buffer& annotation);
  Value constant(const std::string& name, ir::DType dtype);
  [[nodiscard]] Traced& result() { return traced_; }
  /// What the enclosing `with T.attr(value, key, ...)` statements have set.
  [[nodiscard]] std::map<std::string, Value>& attributes() { return attributes_; }

  /// A buffer that a family of operations keeps for itself until the kernel ends; null at first.
  [[nodiscard]] ir::Buffer& kernel_state(std::string_view name) { return kernel_state_[name]; }

  struct Reducer {
    enum class Stage : uint8_t { Allocated, Collecting, Finished };
    ir::Combiner combiner = ir::Combiner::Sum;
    Stage stage = Stage::Allocated;
    ir::Expr seed;
    ir::Buffer result;  ///< Stands for the reducer after `T.finalize_reducer(r)`.
  };
  [[nodiscard]] Reducer& reducer(const ir::Buffer& buffer) { return reducers_[buffer]; }
  /// Allocates a buffer that lives as long as `other`.
  ir::Buffer allocate_beside(ir::BufferNode declaration, const ir::Buffer& other);

 private:
  struct Scope {
    ScopeId id = 0;
    ScopeKind kind = ScopeKind::Function;
    Span span;
    Closer closer;
    ir::Block body;
    ir::Expr condition;                  ///< Of the arm being traced, in an `if`.
    std::optional<ir::Block> first_arm;  ///< Of an `if`, once the `else` has begun.
    ScopeId continued_from = 0;  ///< For an `else`: the scope of the first arm, by which the driver knows it.
    ir::Exprs assumptions;       ///< Made outside kernels.
    bool continues = false;
    ir::Exprs
        picked_earlier;  ///< Of a loop: the elements that it reads, but that were picked before it began.
  };
  /// The reads of a name on one path.
  struct Reading {
    ScopeId newest_at_binding = 0;  ///< Loops that are newer than this do not bind it before they read it.
    ir::Expr reached;               ///< As from `path_condition`.
  };
  struct Binding {
    Value value;
    ir::Expr place;  ///< The element that assignments store to, for a variable or reference.
    ScopeId scope = 0;
    Span span;
    ScopeId newest_at_binding = 0;        ///< The newest scope that had been opened by then.
    std::map<ScopeId, Reading> readings;  ///< By path. Also of the bindings that this one replaced.
    ScopeId path = 0;                     ///< The innermost run-time branch or loop around it.
    bool depends_on_path = false;         ///< On another path, the name has another value.
    bool changed_in_place = false;

    [[nodiscard]] std::string_view last_event() const { return changed_in_place ? "changed" : "bound again"; }
  };
  struct Activation {
    std::unordered_map<std::string, Binding> names;
    size_t depth = 0;  ///< Of the scopes when it began.
  };
  struct Read {
    ir::Expr element;
    size_t time = 0;  ///< The number of statements before it.
    ScopeId newest_scope = 0;
  };
  struct Write {
    Span span;
    size_t time = 0;
  };
  struct Definition {
    ScopeId scope = 0;
    bool is_counter = false;  ///< A loop's index, or a thread's or block's.
    bool used = false;
    ir::Expr element;  ///< What it was read from, if that is one element.
  };

  [[nodiscard]] Scope* find_scope(ScopeId id);
  [[nodiscard]] Scope& innermost(ScopeId expected);
  /// Ends the innermost scope and gives its statements.
  ir::Block take_body();
  ir::Buffer allocate_in(Scope& scope, ir::BufferNode declaration);
  void use(const ir::Buffer& buffer);
  void refuse_if_overwritten(const ir::Expr& element);
  void define_symbols(const ir::Buffer& buffer);
  void close_kernel(ir::Block body);
  [[nodiscard]] ir::Expr host_condition() const;
  /// The innermost run-time branch or loop; 0 if there is none.
  [[nodiscard]] ScopeId current_path() const;
  Value value_to_bind(const Value& value);
  /// Holds wherever the statement being traced runs. Conditions that read memory are left out.
  [[nodiscard]] ir::Expr path_condition() const;
  void note_reading(Binding& binding) const;
  /// Whether `reached` may hold in a round of `loop` after one that gets to the statement being traced.
  [[nodiscard]] bool may_hold_later(const ir::Expr& reached, const Scope& loop) const;
  void refuse_carried_value(const std::string& name, const Binding& old) const;
  /// Traces an operand that is evaluated only on some paths; gives the statements that it needs.
  ir::Block trace_operand(const Thunk& operand, const std::function<void(const Value&)>& consume);

  std::function<Span()> locate_;
  Traced traced_;
  std::optional<std::map<std::string, int64_t>> constants_;
  ConstantChooser choose_constant_;
  ir::Exprs constant_symbols_;
  std::vector<ir::Buffer> outputs_;
  std::optional<ir::Kernel> kernel_;
  ir::Kernel kernel_defaults_;
  std::vector<Scope> scopes_;
  ScopeId newest_scope_ = 0;
  size_t statement_count_ = 0;
  std::vector<Activation> activations_;
  std::unordered_map<int64_t, Definition> variables_;
  std::map<ir::Buffer, ScopeId> buffers_;
  std::map<ir::Buffer, Reducer> reducers_;
  std::vector<std::pair<ir::Expr, Span>> unused_calls_;
  std::unordered_map<const ir::ExprNode*, Read> reads_;
  std::unordered_map<ir::Expr, Write> element_writes_;
  std::map<ir::Buffer, Write> buffer_writes_;
  std::map<std::string, Value> attributes_;
  std::map<std::string_view, ir::Buffer> kernel_state_;
  arith::Analyzer facts_;
};

}  // namespace tl::lang
