// Spellings that TileLang inherited from TVM and that real kernels still use.
#include "ir/build.h"
#include "ir/places.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;

Value thread_binding(Builder& b, const Args& args) {
  const int axis = args.choice("thread", {"threadIdx.x", "threadIdx.y", "threadIdx.z"});
  const bool from_zero = !args.has("stop") || as_integer(args["start"]) == 0;
  const std::string_view extent = args.has("stop") ? "stop" : "start";
  if (!from_zero) args.refuse("start", "0");
  if (as_integer(args[extent]) != b.kernel().threads[axis]) {
    args.refuse(extent, concat(b.kernel().threads[axis], ", the kernel's number of threads along that axis"));
  }
  return b.kernel().thread_index[axis];
}

/// Opens a scope in which the attribute `key` is `value`.
Value open_with_attribute(Builder& b, const std::string& key, const Value& value) {
  const Value outer = std::exchange(b.attributes()[key], value);
  b.open(Builder::ScopeKind::Plain, {}, [&b, key, outer](ir::Block body, Span) {
    b.attributes()[key] = outer;
    return body;
  });
  return {};
}

Value arm_of_if(bool taken) {
  return Construct{Construct::Statement::With, taken ? "Then" : "Else", [taken](Builder& b) {
                     const Value condition = b.attributes()["If"];
                     if (!is_scalar(condition))
                       mistake("bad-call", "this must be inside `with T.If(...)`").raise();
                     b.open_branch(taken ? to_expr(condition) : ir::negation(to_expr(condition)));
                     return Value();
                   }};
}

Value attribute_scope(Builder& outer_builder, const Args& args) {
  if (args.choice("attr_key", {"reduce_scope", "pragma_import_c", "async_scope"}) == 1)
    call(outer_builder, *find_op("import_source"), List(1, args["value"]));
  return Construct{Construct::Statement::With, "attr",
                   [key = args.text("attr_key"), node = args["node"]](Builder& b) {
                     return open_with_attribute(b, key, node);
                   }};
}

/// A safe value belongs to a buffer, so the body gets a view of its own of each one whose value it changed.
Value open_block(Builder& b) {
  b.open(Builder::ScopeKind::Plain, {}, [&b, outer = b.kernel().safe_values](const ir::Block& body, Span) {
    auto& values = b.kernel().safe_values;
    std::map<ir::Buffer, ir::Buffer> views;
    for (const auto& [buffer, value] : std::map(values)) {
      const auto before = outer.find(buffer);
      if (buffer->scope != ir::Scope::Global || (before != outer.end() && before->second == value)) continue;
      ir::BufferNode view = *buffer;
      view.viewed = buffer.storage();
      values[views[buffer] = ir::Buffer(std::move(view))] = value;
      values.erase(buffer);
      if (before != outer.end()) values.insert(*before);
    }
    return ir::map_places(body, [&](ir::Place place) {
      if (views.contains(place.buffer)) place.buffer = views[place.buffer];
      return place;
    });
  });
  return {};
}

/// Each thread publishes its value, then combines those of the threads that differ from it along `axes`.
Value all_reduce(Builder& b, const Args& args) {
  const List reducer = items_of(b.attributes()["reduce_scope"]);
  if (reducer.size() != 2 || !reducer[0].as<Host>()) {
    mistake("bad-call", args.callee(),
            " must be inside `with T.attr(T.comm_reducer(...), \"reduce_scope\", ...)`")
        .raise();
  }
  (void)args.integer("count", 1, 1);
  const ir::Region place = to_operand(b, args, "result").region;
  const Expr result = ir::load(place.buffer, place.origin);
  const Expr identity = convert(items_of(reducer[1]).at(0), result->dtype);

  const ir::Exprs thread(b.kernel().thread_index.rbegin(), b.kernel().thread_index.rend());
  const ir::Exprs counts = ir::indices({b.kernel().threads.rbegin(), b.kernel().threads.rend()});
  std::vector<size_t> axes;
  for (const Expr& index : args.indices("axes")) {
    axes.push_back(std::ranges::find(thread, index) - thread.begin());
    if (axes.back() == thread.size()) args.refuse("axes", "thread indices");
  }

  // The result may be one element for several threads, so each works in a variable of its own.
  const Expr total =
      ir::load(b.allocate({.name = "total", .dtype = result->dtype, .scope = ir::Scope::Local}), {});
  const auto combine_with = [&](const Expr& other) {
    store(b, total, (*reducer[0].as<Host>())->call({total, other}));
  };
  store(b, total, choose(args.scalar("condition"), args.scalar("value"), identity));

  // The lanes of a warp meet by shuffles, which need all of them.
  constexpr int64_t kLanes = 32;
  const bool can_shuffle =
      b.kernel().thread_count() % kLanes == 0 && !b.in_branch() && !result->dtype.is_tiny();
  std::vector<int64_t> in_warp(thread.size(), 1);
  int64_t mask = 1;
  for (size_t axis = thread.size(); can_shuffle && axis-- > 0;) {
    int64_t left = counts[axis]->integer;
    for (; left % 2 == 0 && mask < kLanes; left /= 2, mask *= 2) {
      if (std::ranges::count(axes, axis) == 0) continue;
      combine_with(b.let(ir::warp(ir::WarpOp::ShuffleXor, {ir::int_const(UINT32_MAX, ir::kUInt32), total,
                                                           ir::index(mask), ir::index(kLanes)})));
      in_warp[axis] *= 2;
    }
    if (left > 1) break;
  }
  ir::Exprs extents;
  extents.reserve(axes.size());
  for (const size_t axis : axes) extents.push_back(counts[axis] / in_warp[axis]);
  if (std::ranges::any_of(extents, [](const Expr& extent) { return extent->integer > 1; })) {
    const ir::Buffer values =
        b.allocate({.name = "values", .dtype = result->dtype, .scope = ir::Scope::Shared, .shape = counts});
    store(b, ir::load(values, thread), total);
    b.emit(ir::Barrier{});
    store(b, total, identity);
    for_each_position(b, extents, true, [&](const ir::Exprs& position) {
      ir::Exprs other = thread;
      for (size_t axis = 0; axis < axes.size(); ++axis)
        other[axes[axis]] = position[axis] * in_warp[axes[axis]];
      combine_with(ir::load(values, other));
    });
    b.emit(ir::Barrier{});
  }
  store(b, result, total);
  return {};
}

}  // namespace

void add_tvm_forms(Table& table) {
  table.push_back({"thread_binding", "start, stop=None, thread=None, *, annotations=None", Kernel,
                   "The thread's index along an axis such as \"threadIdx.x\".", thread_binding});
  table.push_back({"comm_reducer", "combiner, identity", Anywhere,
                   "How `T.tvm_thread_allreduce` combines two values.", [](Builder&, const Args& args) {
                     const auto* combiner = args["combiner"].as<Host>();
                     if (!combiner || !(*combiner)->is_callable()) args.refuse("combiner", "a function");
                     if (items_of(args["identity"]).size() != 1) args.refuse("identity", "one value");
                     return List{args["combiner"], args["identity"]};
                   }});
  table.push_back(
      {"attr", "node, attr_key, value", Kernel,
       "Sets the `T.comm_reducer` for a `with` body. As in TileLang, \"async_scope\" changes nothing.",
       attribute_scope});
  table.push_back(
      {"sblock", "name='', no_realize=False", Kernel,
       "A `with` body that groups statements. Safe values that are set in it end with it.",
       [](Builder&, const Args&) { return Construct{Construct::Statement::With, "sblock", open_block}; }});
  table.push_back(
      {"func_attr", "attrs", Function, "Accepted for `global_symbol` and `tir.noalias`, and ignored.",
       [](Builder&, const Args& args) {
         for (const Value& key : args.dict("attrs").keys)
           (void)args.with("attrs", key).choice("attrs", {"global_symbol", "tir.noalias", "tirx.noalias"});
         return Value();
       }});
  table.push_back({"buffer_store", "buffer, value, indices", Kernel, "`buffer[indices] = value`.",
                   [](Builder& b, const Args& args) {
                     store_subscript(b, args["buffer"], args["indices"], args["value"]);
                     return Value();
                   }});
  table.push_back({"isnullptr", "x", Anywhere, "Whether a pointer is null.", [](Builder&, const Args& args) {
                     const Expr pointer = to_expr(args.scalar("x"));
                     if (pointer->dtype != ir::kPointer) args.refuse("x", "a pointer");
                     return ir::eq(ir::reinterpret(pointer, ir::kUInt64), 0);
                   }});
  table.push_back(
      {"tvm_warp_activemask", "", Tile, "`T.activemask` as a uint32.",
       [](Builder& b, const Args&) { return convert(call(b, *find_op("activemask"), {}), ir::kUInt32); }});
  table.push_back({"If", "condition", Kernel,
                   "A `with` body that holds a `with T.Then()` and a `with T.Else()`.",
                   [](Builder&, const Args& args) {
                     return Construct{Construct::Statement::With, "If",
                                      [condition = to_condition(args.scalar("condition"))](Builder& b) {
                                        return open_with_attribute(b, "If", b.pin(condition));
                                      }};
                   }});
  table.push_back({"While", "condition", Kernel, "A `with` body that repeats while the condition holds.",
                   [](Builder& outer, const Args& args) {
                     return Construct{
                         Construct::Statement::With, "While",
                         [condition = to_condition(args.scalar("condition")), at = outer.here()](Builder& b) {
                           b.open_while(condition, at);
                           return Value();
                         }};
                   }});
  table.push_back({"Then", "", Kernel, "A `with` body that runs if the condition of `T.If` holds.",
                   [](Builder&, const Args&) { return arm_of_if(true); }});
  table.push_back({"Else", "", Kernel, "A `with` body that runs unless the condition of `T.If` holds.",
                   [](Builder&, const Args&) { return arm_of_if(false); }});
  add_alias(table, "block", "sblock");
  for (const auto* name : {"reads", "writes"}) {
    table.push_back({name, "*regions", Kernel,
                     "Accepted and ignored: the compiler finds the accesses itself.",
                     [](Builder&, const Args&) { return Value(); }});
  }
  table.push_back({"tvm_thread_allreduce", "count, value, condition, result, *axes, dtype=None", Tile,
                   "Combines a value over the threads along `axes`; each gets the result.", all_reduce});
  table.push_back({"tvm_storage_sync", "storage_scope", Tile, "The same as `T.sync_threads`.",
                   [](Builder& b, const Args& args) {
                     (void)args.choice("storage_scope", {"shared", "shared.dyn"});
                     b.emit(ir::Barrier{});
                     return Value();
                   }});
  constexpr std::pair<std::string_view, std::string_view> kShuffles[] = {
      {"tvm_warp_shuffle", "shfl_sync"},
      {"tvm_warp_shuffle_up", "shfl_up"},
      {"tvm_warp_shuffle_down", "shfl_down"}};
  for (const auto& [name, modern] : kShuffles) {
    table.push_back({name, "mask, value, lane, width, warp_size", Tile, "A warp shuffle with its mask first.",
                     [modern = modern](Builder& b, const Args& args) {
                       return call(b, *find_op(modern),
                                   {args["value"], args["lane"], args["width"], args["mask"]});
                     }});
  }
}

}  // namespace tl::lang::ops
