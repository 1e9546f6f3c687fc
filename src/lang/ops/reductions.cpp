// Reductions, scans and reducers.
#include "ir/build.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang {
namespace {

using ir::Combiner;
using ir::Expr;
using Stage = Builder::Reducer::Stage;

Builder::Reducer& collecting(Builder& b, const ir::Buffer& buffer) {
  Builder::Reducer& reducer = b.reducer(buffer);
  if (reducer.stage != Stage::Collecting) {
    mistake("reducer-not-started", "the reducer ", quoted(buffer), " has not been started")
        .help("call `T.reducer_init` on it first")
        .raise();
  }
  return reducer;
}

void contribute(Builder& b, const Expr& element, const Value& value) {
  const Combiner combiner = collecting(b, element->buffer).combiner;
  if (!b.in_parallel()) {
    mistake("outside-parallel", "the reducer ", quoted(element->buffer),
            " can be updated only inside `T.Parallel`")
        .raise();
  }
  b.emit(ir::Accumulate{element->buffer, element->args, convert(value, element->dtype), combiner});
}

Expr without_casts(Expr e) {
  while (e->op == ir::Op::Cast) e = Expr(e->args[0]);
  return e;
}

}  // namespace

void start_reducer(Builder& b, const ir::Buffer& reducer, const Value& seed) {
  if (b.in_parallel()) mistake("inside-parallel", "a reducer cannot be started inside `T.Parallel`").raise();
  Builder::Reducer& state = b.reducer(reducer);
  const Expr identity = ir::identity(state.combiner, reducer->dtype);
  state.seed = seed.is_none() ? identity : b.pin(convert(seed, reducer->dtype));
  state.stage = Stage::Collecting;
  b.emit(ir::Fill{ir::Region::whole(reducer), identity});
}

void update_reducer_in_place(Builder& b, const Expr& element, const Value& value) {
  const Combiner combiner = collecting(b, element->buffer).combiner;
  const Expr update = without_casts(to_expr(value));
  if (update == element) return;
  if (update->args.size() == 2 && update->op == ir::combine(combiner, element, element)->op) {
    for (const int side : {0, 1}) {
      if (without_casts(update->args[side]) == element) return contribute(b, element, update->args[1 - side]);
    }
  }
  mistake("reducer-update", "an element of the reducer ", quoted(element->buffer),
          " can only be combined with a value by its own operation, ", name_of(combiner))
      .help("use `T.reducer_update(element, value)`")
      .raise();
}

namespace ops {
namespace {

struct Reduction {
  std::string_view name;
  std::string_view kind;
  Combiner combiner;
  bool absolute;
  std::string_view doc;
};

constexpr Reduction kReductions[] = {
    {"reduce_sum", "sum", Combiner::Sum, false, "Sums along `dim`, in the type of `out`."},
    {"reduce_abssum", "abssum", Combiner::Sum, true, "Sums absolute values along `dim`."},
    {"reduce_max", "max", Combiner::Max, false, "The maximum along `dim`."},
    {"reduce_min", "min", Combiner::Min, false, "The minimum along `dim`."},
    {"reduce_absmax", "absmax", Combiner::Max, true, "The largest absolute value along `dim`."},
    {"reduce_bitand", "bitand", Combiner::BitAnd, false, "The bitwise and along `dim`."},
    {"reduce_bitor", "bitor", Combiner::BitOr, false, "The bitwise or along `dim`."},
    {"reduce_bitxor", "bitxor", Combiner::BitXor, false, "The bitwise exclusive or along `dim`."},
};

int axis_argument(const Args& args, const ir::Region& region) {
  const int64_t rank = std::ssize(region.extents);
  const int64_t axis = args.integer("dim", -rank, rank - 1);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void check_scopes(const Args& args, const ir::Buffer& source, const ir::Buffer& destination) {
  if ((source->scope == ir::Scope::Local) != (destination->scope == ir::Scope::Local)) {
    mistake("mixed-scopes", args.callee(), " needs ", quoted(source), " and ", quoted(destination),
            " both to be local to a thread, or neither")
        .raise();
  }
}

Value reduce(Builder& b, const Args& args, const Reduction& reduction) {
  const ir::Region source = to_computed_tile(b, args, "buffer", false);
  const ir::Region out = to_computed_tile(b, args, "out", true);
  const int axis = axis_argument(args, source);
  check_scopes(args, source.buffer, out.buffer);
  ir::Region kept = source;
  kept.extents[axis] = ir::index(1);
  if (!same_extents(b, kept.squeezed_extents(), out.squeezed_extents())) {
    kept.extents.erase(kept.extents.begin() + axis);
    mistake("reduce-shape", "reducing ", quoted(source.buffer), ' ', shape_text(source.extents),
            " along axis ", axis, " gives shape ", shape_text(kept.extents), ", but ", quoted(out.buffer),
            " has shape ", shape_text(out.extents))
        .note(out.buffer->span, "allocated here")
        .raise();
  }
  Combiner combiner = reduction.combiner;
  if (combiner >= Combiner::BitAnd && out.buffer->dtype.is_float()) args.refuse("out", "a tile of integers");
  if (known_truth(args.hint("nan_propagate", "nan_propagate")).value_or(false)) {
    if (combiner == Combiner::Max) combiner = Combiner::MaxWithNan;
    if (combiner == Combiner::Min) combiner = Combiner::MinWithNan;
  }
  const Value pairs = args.hint("", "enable_fadd2");
  b.emit(ir::Reduce{source, out, axis, combiner, reduction.absolute, !args.has("clear") || args.flag("clear"),
                    pairs.is_none() || known_truth(pairs).value_or(true)});
  return {};
}

Value scan(Builder& b, const Args& args, Combiner combiner) {
  const ir::Region source = to_computed_tile(b, args, "src", !args.has("dst"));
  const ir::Region destination = args.has("dst") ? to_computed_tile(b, args, "dst", true) : source;
  check_scopes(args, source.buffer, destination.buffer);
  if (!same_extents(b, source.extents, destination.extents)) {
    mistake("scan-shape", quoted(source.buffer), " has shape ", shape_text(source.extents), " but ",
            quoted(destination.buffer), " has shape ", shape_text(destination.extents))
        .raise();
  }
  b.emit(ir::Scan{source, destination, axis_argument(args, source), combiner, args.flag("reverse")});
  return {};
}

Value allocate_reducer(Builder& b, const Args& args) {
  constexpr Combiner kCombiners[] = {Combiner::Sum,    Combiner::Max,   Combiner::Min,
                                     Combiner::BitAnd, Combiner::BitOr, Combiner::BitXor};
  const Combiner combiner = kCombiners[args.choice("op", {"sum", "max", "min", "bitand", "bitor", "bitxor"})];
  const ir::DType dtype = args.dtype("dtype");
  require_computable(dtype);
  if (dtype.is_sub_byte()) args.refuse("dtype", "a type with at least 8 bits");
  if (combiner >= Combiner::BitAnd && dtype.is_float()) args.refuse("dtype", "an integer type");
  const ir::Buffer reducer =
      b.allocate({.dtype = dtype, .scope = ir::Scope::Reducer, .shape = args.shape("shape")});
  b.reducer(reducer).combiner = combiner;
  return reducer;
}

const ir::Buffer& reducer_argument(const Args& args) {
  if (args.buffer("reducer")->scope != ir::Scope::Reducer)
    args.refuse("reducer", "made by `T.alloc_reducer`");
  return args.buffer("reducer");
}

Value finalize_reducer(Builder& b, const Args& args) {
  const ir::Buffer& reducer = reducer_argument(args);
  Builder::Reducer& state = collecting(b, reducer);
  const auto* given = args["dst"].as<ir::Buffer>();
  const bool direct = given && (*given)->dtype == reducer->dtype &&
                      same_extents(b, (*given)->shape, reducer->shape) &&
                      ((*given)->scope == ir::Scope::Fragment || (*given)->scope == ir::Scope::Shared);
  if (!direct && !state.result) {
    state.result = b.allocate_beside({.name = reducer->name,
                                      .dtype = reducer->dtype,
                                      .scope = ir::Scope::Fragment,
                                      .shape = reducer->shape},
                                     reducer);
  }
  const ir::Buffer result = direct ? *given : state.result;
  b.emit(ir::FinishReducer{reducer, result, state.combiner});
  if (state.seed != ir::identity(state.combiner, reducer->dtype)) {
    for_each_position(b, result->shape, false, [&](const ir::Exprs& position) {
      b.emit(
          ir::Store{result, position, ir::combine(state.combiner, ir::load(result, position), state.seed)});
    });
  }
  if (!direct && args.has("dst")) copy(b, {ir::Region::whole(result)}, to_operand(b, args, "dst"));
  state.stage = direct ? Stage::Allocated : Stage::Finished;
  return {};
}

Value update_reducer(Builder& b, const Args& args) {
  const Expr element = b.element_of(args["target"]);
  if (!element || element->buffer->scope != ir::Scope::Reducer)
    args.refuse("target", "an element of a started reducer");
  contribute(b, element, args.scalar("value"));
  return {};
}

/// Each thread tests all the elements for itself.
Value test_elements(Builder& b, const Args& args, ir::Op op) {
  const ir::Region region = to_operand(b, args, "buffer").region;
  const ir::Buffer found =
      b.allocate({.name = op == ir::Op::Or ? "any" : "all", .dtype = ir::kBool, .scope = ir::Scope::Local});
  const Expr so_far = ir::load(found, {});
  store(b, so_far, op == ir::Op::And);
  for_each_position(b, region.squeezed_extents(), true, [&](const ir::Exprs& position) {
    store(b, so_far,
          ir::binary(op, so_far, to_condition(ir::load(region.buffer, region.at_squeezed(position)))));
  });
  return b.let(so_far);
}

}  // namespace

void add_reductions(Table& table) {
  for (const Reduction& reduction : kReductions) {
    const bool is_extreme = reduction.combiner == Combiner::Max || reduction.combiner == Combiner::Min;
    const std::string_view parameters =
        reduction.kind == "abssum" ? "buffer, out, dim=-1, batch=1, annotations=None, *, clear=True"
        : is_extreme ? "buffer, out, dim=-1, clear=True, batch=1, nan_propagate=None, annotations=None"
                     : "buffer, out, dim=-1, clear=True, batch=1, annotations=None";
    table.push_back({reduction.name, parameters, Tile, reduction.doc,
                     [&reduction](Builder& b, const Args& args) { return reduce(b, args, reduction); }});
  }
  table.push_back({"reduce", "buffer, out, reduce_type, dim, clear, batch=1, annotations=None", Tile,
                   "The reduction that `reduce_type` names, such as \"sum\" or \"absmax\".",
                   [](Builder& b, const Args& args) {
                     const auto* found =
                         std::ranges::find(kReductions, args.text("reduce_type"), &Reduction::kind);
                     if (found == std::end(kReductions))
                       args.refuse("reduce_type", "the name of a reduction");
                     return reduce(b, args, *found);
                   }});
  constexpr std::string_view kScan = "src, dst=None, dim=0, reverse=False, annotations=None";
  table.push_back({"cumsum", kScan, Tile, "Inclusive running sums along `dim`; in place without `dst`.",
                   [](Builder& b, const Args& args) { return scan(b, args, Combiner::Sum); }});
  table.push_back({"cummax", kScan, Tile, "Inclusive running maxima along `dim`; in place without `dst`.",
                   [](Builder& b, const Args& args) { return scan(b, args, Combiner::Max); }});
  table.push_back({"alloc_reducer", "shape, dtype, op='sum', replication=None", Tile,
                   "A tile that collects contributions from the iterations of `T.Parallel` loops.",
                   allocate_reducer});
  table.push_back({"reducer_init", "reducer, init=None", Tile,
                   "Starts a reducer; `init` counts once in each element.", [](Builder& b, const Args& args) {
                     start_reducer(b, reducer_argument(args), args["init"]);
                     return Value();
                   }});
  table.push_back({"reducer_update", "target, value", Kernel, "Contributes to one element of a reducer.",
                   update_reducer});
  table.push_back({"finalize_reducer", "reducer, dst=None, batch=1, annotations=None", Tile,
                   "Combines the contributions into `dst`; without it, the reducer becomes readable.",
                   finalize_reducer});
  table.push_back({"any_of", "buffer", Kernel, "Whether any element of a buffer or slice is not zero.",
                   [](Builder& b, const Args& args) { return test_elements(b, args, ir::Op::Or); }});
  table.push_back({"all_of", "buffer", Kernel, "Whether no element of a buffer or slice is zero.",
                   [](Builder& b, const Args& args) { return test_elements(b, args, ir::Op::And); }});
}

}  // namespace ops
}  // namespace tl::lang
