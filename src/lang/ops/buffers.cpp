// Tensor types, symbols, allocations and views.
#include "ir/build.h"
#include "lang/ops/ascend/dialect.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops {
namespace {

using ir::Scope;

constexpr size_t kMaxRank = 16;

ir::BufferNode declaration(const Args& args, Scope scope) {
  ir::BufferNode node{.dtype = args.dtype("dtype"), .scope = scope, .shape = args.shape("shape")};
  if (node.dtype == ir::kVoid) args.refuse("dtype", "the type of an element");
  if (node.dtype == ir::kPointer) node.dtype = ir::kInt64;  // How callers make a table of addresses.
  if (node.shape.size() > kMaxRank) args.refuse("shape", concat("at most ", kMaxRank, " extents"));
  if (args.has("strides")) node.strides = args.indices("strides");
  if (!node.strides.empty() && node.strides.size() != node.shape.size()) {
    args.refuse("strides", concat("one stride for each of the ", node.shape.size(), " axes"));
  }
  return node;
}

Scope scope_argument(const Args& args) {
  constexpr Scope kScopes[] = {Scope::Shared, Scope::Shared, Scope::Fragment,    Scope::Local,
                               Scope::Local,  Scope::Global, Scope::TensorMemory};
  return kScopes[args.choice(
      "scope", {"shared", "shared.dyn", "local.fragment", "local", "local.var", "global", "shared.tmem"})];
}

void pin_extents(Builder& b, ir::BufferNode& node) {
  node.shape = b.pin(node.shape);
  node.strides = b.pin(node.strides);
  node.span = b.here();
  // Ascend's copy engines take their strides with each call.
  const auto varies = [&](const ir::Expr& e) { return b.uses_counter(e) && !ascend::in_ascend_kernel(b); };
  if (std::ranges::any_of(node.shape, varies) || std::ranges::any_of(node.strides, varies)) {
    mistake("varying-shape",
            "a tensor's shape and strides cannot be computed from the index of a thread or a loop")
        .help("they can use constants, parameters, the block's index and values read from memory")
        .raise();
  }
}

Value tensor_at(Builder& b, const Value& pointer, ir::BufferNode node) {
  ir::Expr address = to_expr(pointer);
  if (address->dtype != ir::kPointer) {
    if (!address->dtype.is_integer() || address->dtype.bits != 64) {
      mistake("bad-argument", "an address must be a `T.ptr` or a 64-bit integer, but is ", describe(pointer))
          .raise();
    }
    address = ir::reinterpret(address, ir::kPointer);
  }
  pin_extents(b, node);
  if (const ir::Buffer parameter = b.retype_parameter(address, ir::Buffer(node))) return parameter;
  // A tensor at `A.data` is a view of `A`, so all that is known of `A`'s alignment and uses holds for it.
  const auto is_zero = [](const ir::Expr& index) { return ir::is_int(index, 0); };
  if (address->op == ir::Op::Address && node.scope == address->buffer->scope &&
      (!b.in_kernel() || (node.scope == Scope::Global && !address->buffer.storage()->address &&
                          std::ranges::all_of(address->args, is_zero)))) {
    node.viewed = address->buffer.storage();
    return ir::Buffer(std::move(node));
  }
  node.address = address->op == ir::Op::Var ? address : b.let(address);
  return ir::Buffer(std::move(node));
}

Value tensor_type(Builder& b, const Args& args) {
  ir::BufferNode node = declaration(args, args.has("scope") ? scope_argument(args) : Scope::Global);
  if (args.has("name")) node.name = args.text("name");
  const auto* data = args["data"].as<ir::Expr>();
  const ir::Expr offset = args.has("elem_offset") ? args.index("elem_offset") : ir::index(0);
  if (!args.has("data") && !ir::is_int(offset, 0) && node.scope == Scope::Shared && !b.in_kernel()) {
    node.viewed = ir::Buffer({.dtype = node.dtype, .scope = node.scope, .shape = {ir::var("size")}});
    return ascend::part_of_ub(b, std::move(node), offset);
  }
  const bool in_tile = data && (*data)->op == ir::Op::Address && (*data)->buffer->scope != Scope::Global;
  if (in_tile && !same(*data, *attribute((*data)->buffer, "data")))
    args.refuse("data", "the start of a tile");
  if (in_tile && ascend::is_ub(b, (*data)->buffer)) {
    node.scope = Scope::Shared;
    node.viewed = (*data)->buffer.storage();
    return ascend::part_of_ub(b, std::move(node), offset);
  }
  if (!ir::is_int(offset, 0)) args.refuse("elem_offset", "0");
  if (in_tile) {
    return call(b, *find_op("view"), {(*data)->buffer, args["shape"], args["dtype"], args["strides"]});
  }
  if (args.has("data")) return tensor_at(b, args.scalar("data"), std::move(node));

  pin_extents(b, node);
  return ir::Buffer(std::move(node));
}

Value make_tensor(Builder& b, const Args& args) {
  if (args.has("storage_scope")) (void)args.choice("storage_scope", {"global"});
  return tensor_at(b, args.scalar(args.has("ptr") ? "ptr" : "addr"), declaration(args, Scope::Global));
}

/// One value for one name, and a tuple for several.
Value for_each_name(const Args& args, const std::function<Value(const std::string&)>& make) {
  List values;
  std::string name;
  for (const char letter : args.text("name") + ' ') {
    if (letter != ',' && letter != ' ') {
      name += letter;
    } else if (!name.empty()) {
      values.push_back(make(std::exchange(name, "")));
    }
  }
  if (values.empty()) args.refuse("name", "one or more names");
  return values.size() == 1 ? values[0] : Value(values);
}

ir::DType symbol_type(const Args& args) {
  if (!args.dtype("dtype").is_integer()) args.refuse("dtype", "an integer type");
  return args.dtype("dtype");
}

Value allocate(Builder& b, const Args& args, Scope scope) {
  ir::BufferNode node = declaration(args, scope);
  if (scope == Scope::Global) return b.add_workspace(std::move(node));
  if (!b.in_kernel())
    mistake("outside-kernel", args.callee(), " must be inside `with T.Kernel(...)`").raise();
  if (scope != Scope::Local && b.in_parallel()) {
    mistake("inside-parallel", "a buffer of the whole block cannot be allocated inside `T.Parallel`")
        .help("allocate it before the loop, or use `T.alloc_local`")
        .raise();
  }
  if (std::ranges::any_of(node.shape, [](const ir::Expr& e) { return ir::is_int(e, 0); })) {
    mistake("empty-tile", "a tile of shape ", shape_text(node.shape), " has no elements").raise();
  }
  if (scope == Scope::Shared && ascend::in_ascend_kernel(b))
    return ascend::allocate_on_chip(b, std::move(node));
  return b.allocate(std::move(node));
}

Value allocate_in_scope(Builder& b, const Args& args) {
  // Each of Ascend's other memories, such as "shared.l1", has an operation of that name.
  if (const auto* scope = args["scope"].as<std::string>();
      scope && scope->starts_with("shared.") && ascend::in_ascend_kernel(b)) {
    if (const Op* own = find_op("ascend.alloc_" + scope->substr(scope->find('.') + 1)))
      return call(b, *own, {args["shape"], args["dtype"]});
  }
  return allocate(b, args, scope_argument(args));
}

Value allocate_variable(Builder& b, const Args& args) {
  Value init = args["init"];
  for (const Value& extra : *args["args"].as<List>()) {
    if (extra.as<std::string>()) continue;  // The scope, which older programs pass by position.
    if (!init.is_none()) args.refuse("args", "one initial value");
    init = extra;
  }
  const bool keeps_its_value = init.is_none() && !b.in_parallel();
  const ir::Buffer variable =
      b.allocate({.dtype = args.dtype("dtype"), .scope = Scope::Local},
                 keeps_its_value ? Builder::Lifetime::Kernel : Builder::Lifetime::Scope);
  if (!init.is_none()) store(b, ir::load(variable, {}), init);
  return variable;
}

Value empty(Builder& b, const Args& args) {
  List shape = *args["shape"].as<List>();
  Value dtype = args["dtype"];
  if (shape.size() > 1 && as_dtype(shape.back())) {
    dtype = shape.back();
    shape.pop_back();
  }
  const Args plain = args.with("shape", shape.size() == 1 ? shape[0] : Value(shape)).with("dtype", dtype);
  return b.add_output(declaration(plain, Scope::Global));
}

/// The size in bits, with the run-time factors in a fixed order so that equal products are spelled alike.
ir::Expr size_in_bits(ir::Exprs shape, ir::DType dtype) {
  ir::Expr bits = ir::int_const(dtype.bits * dtype.lanes, ir::kInt64);
  std::multiset<ir::Expr> factors;
  while (!shape.empty()) {
    const ir::Expr factor = shape.back();
    shape.pop_back();
    if (factor->op == ir::Op::Mul || (factor->op == ir::Op::Cast && factor->args[0]->dtype.is_index())) {
      shape.insert(shape.end(), factor->args.begin(), factor->args.end());
    } else if (factor->op == ir::Op::Int) {
      bits = bits * factor;
    } else {
      factors.insert(factor);
    }
  }
  ir::Expr product = ir::int_const(1, ir::kInt64);
  for (const ir::Expr& factor : factors) product = product * factor;
  return product * bits;
}

/// The stride of an axis with one element does not matter.
bool is_row_major(Builder& b, const ir::Exprs& shape, const ir::Exprs& strides) {
  const ir::Exprs dense = ir::strides_of(ir::Buffer({.shape = shape}));
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (!ir::is_int(shape[axis], 1) && !b.facts().proves_equal(strides[axis], dense[axis])) return false;
  }
  return true;
}

Value view(Builder& b, const Args& args) {
  const ir::Buffer source = current_form(b, args.buffer("src"));
  ir::BufferNode node{.dtype = args.has("dtype") ? args.dtype("dtype") : source->dtype,
                      .scope = source->scope,
                      .shape = args.has("shape") ? args.shape("shape") : source->shape,
                      .viewed = source.storage()};
  if (source->scope == Scope::Reducer) args.refuse("src", "a buffer that can be read");
  if (args.has("strides")) {
    node.strides = args.shape("strides");
    if (node.strides.size() != node.shape.size()) args.refuse("strides", "one stride for each axis");
    if (is_row_major(b, node.shape, node.strides)) node.strides.clear();
    if (ascend::is_ub(b, source)) return ascend::part_of_ub(b, std::move(node), ir::index(0));
    if (!node.strides.empty() && source->scope != Scope::Global)
      args.refuse("strides", "row-major for a tile");
  } else if (!is_row_major(b, source->shape, source->strides)) {
    args.refuse("src", "contiguous, unless `T.view` is given `strides`");
  }
  if (node.dtype != source->dtype && (node.dtype.bits == 6 || source->dtype.bits == 6))
    args.refuse("dtype", "unchanged for 6-bit floats, which are not packed");
  if (!b.facts().proves_equal(size_in_bits(node.shape, node.dtype),
                              size_in_bits(source->shape, source->dtype))) {
    mistake("view-size", quoted(source), " is ", source->dtype, ' ', shape_text(source->shape),
            ", which does not have the same size as ", node.dtype, ' ', shape_text(node.shape))
        .note(source->span, "declared here")
        .raise();
  }
  if (source->scope != Scope::Global && !ir::as_ints(node.shape)) args.refuse("shape", "constant for a tile");
  pin_extents(b, node);
  return ir::Buffer(std::move(node));
}

}  // namespace

void add_buffers(Table& table) {
  table.push_back({"Tensor", "shape, dtype='float32', data=None, scope=None", Anywhere,
                   "The type of a contiguous tensor parameter.", tensor_type});
  table.push_back({"StridedTensor", "shape, strides, dtype='float32', scope=None, *, data=None", Anywhere,
                   "The type of a tensor parameter with the given strides, in elements.", tensor_type});
  table.push_back({"Buffer",
                   "shape, dtype='float32', data=None, strides=None, elem_offset=None, scope=None, align=0, "
                   "offset_factor=0, buffer_type='', axis_separators=None",
                   Anywhere, "The older spelling of `T.Tensor`.", tensor_type});
  table.push_back({"decl_buffer",
                   "shape, dtype='float32', name=None, data=None, strides=None, elem_offset=None, scope=None",
                   Anywhere, "The type of a buffer, or with `data` a buffer at that address.", tensor_type});
  for (const auto* name : {"SharedBuffer", "FragmentBuffer", "LocalBuffer"}) {
    table.push_back({name, "shape, dtype='float32', *, strides=None, scope=None", Anywhere,
                     "Documents a macro's parameter; it is not checked.",
                     [](Builder&, const Args&) { return Value(); }});
  }
  table.push_back({"dynamic", "name, dtype='int32'", Anywhere,
                   "A size that each call reads from its arguments, with no recompilation.",
                   [](Builder&, const Args& args) {
                     return for_each_name(
                         args, [&](const std::string& name) { return ir::var(name, symbol_type(args)); });
                   }});
  add_alias(table, "symbolic", "dynamic");
  table.push_back({"const", "name, dtype='int32'", Function,
                   "A size that is read from the arguments and compiled in; each new value compiles anew.",
                   [](Builder& b, const Args& args) {
                     return for_each_name(
                         args, [&](const std::string& name) { return b.constant(name, symbol_type(args)); });
                   }});
  table.push_back({"empty", "*shape, dtype='float32'", Function,
                   "An uninitialised output tensor, which the function must return.", empty});
  table.push_back({"alloc_shared", "shape, dtype, scope='shared.dyn'", Function,
                   "An uninitialised tile in the block's shared memory.", allocate_in_scope});
  table.push_back({"alloc_fragment", "shape, dtype, scope='local.fragment'", Function,
                   "An uninitialised tile, spread over the registers of the block's threads.",
                   allocate_in_scope});
  table.push_back({"alloc_local", "shape, dtype, scope='local'", Function,
                   "An uninitialised array of each thread's own.", allocate_in_scope});
  table.push_back({"alloc_tmem", "shape, dtype", Function,
                   "An uninitialised tile in Blackwell's tensor memory, for GEMMs and copies.",
                   [](Builder& b, const Args& args) {
                     if (args.shape("shape").size() < 2) args.refuse("shape", "two extents or more");
                     return allocate(b, args, Scope::TensorMemory);
                   }});
  table.push_back({"alloc_global", "shape, dtype, scope='global'", Function,
                   "An uninitialised workspace in global memory, for the kernels of one call.",
                   allocate_in_scope});
  table.push_back({"alloc_buffer", "shape, dtype='float32', scope='global', annotations=None", Function,
                   "An uninitialised buffer in the given scope.", allocate_in_scope});
  table.push_back({"alloc_var", "dtype, *args, scope='local.var', init=None", Kernel,
                   "A mutable scalar of each thread's own. Without `init` it starts as zero.",
                   allocate_variable});
  table.push_back(
      {"reshape", "src, shape", Anywhere, "The same memory with another shape, in row-major order.", view});
  table.push_back({"view", "src, shape=None, dtype=None, strides=None", Anywhere,
                   "The same memory with another shape or element type.", view});
  table.push_back({"make_tensor", "ptr, shape, dtype='float32', strides=None", Function,
                   "The tensor that starts at a `T.ptr` or an int64 address.", make_tensor});
  table.push_back({"match_buffer", "ptr, shape, dtype='float32', *, strides=None, align=-1, offset_factor=0",
                   Function, "Gives a `T.handle` parameter the type of a tensor.", make_tensor});
  table.push_back({"make_tensor_from_addr",
                   "addr, shape, dtype='float32', strides=None, storage_scope='global'", Function,
                   "The tensor that starts at an int64 address.", make_tensor});
  table.push_back({".scope", "self", Anywhere, "Where the buffer lives, such as `shared.dyn`.",
                   [](Builder&, const Args& args) { return std::string(scope_name(args.buffer("self"))); }});
}

}  // namespace tl::lang::ops
