// The Ascend dialect, apart from `T.simd`. Its entries are named `ascend.NAME`, and hide the common `NAME`.
#include "ir/instructions/ascend.h"

#include "ir/build.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "lang/ops/ascend/scope.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/scalar.h"
#include "layout/map.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace {

using namespace ir::ascend;
using ir::Access;
using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;

constexpr int64_t kMostThreads = 2048;
constexpr int64_t kLastStage = 1000;
constexpr int64_t kMostVersions = 64;
const std::string kOpenScope = "ascend.scope";  ///< The attribute that `open_scope` reads.
const std::string kKernel = "ascend.kernel";    ///< The block's index in the last kernel of the dialect.

bool in_vector_scope(Builder& b) { return open_scope(b) && open_scope(b)->family == Family::VectorScope; }

void require_core_level(Builder& b, std::string_view what) {
  if (in_vector_scope(b))
    mistake("ascend-scope", what, " cannot be inside `T.", open_scope(b)->name, '`').raise();
}

Value emit(Builder& b, const Opcode& opcode, ir::Exprs args, std::vector<Intrinsic::Operand> operands = {}) {
  b.emit(Intrinsic{&opcode, std::move(args), std::move(operands)});
  return {};
}

Expr optional_index(Builder& b, const Args& args, std::string_view name) {
  return args.has(name) ? b.pin(ir::cast(args.index(name), ir::kInt32)) : ir::index(kAbsent);
}

int64_t whole_number(const Args& args, std::string_view name, int64_t low, int64_t high) {
  if (args[name].as<bool>()) args.refuse(name, "an integer");
  return args.integer(name, low, high);
}

// ---- Launches, loops and scopes ----

Value launch(Builder& b, const Args& args, int64_t vector_cores) {
  const List& blocks = *args["blocks"].as<List>();
  if (blocks.size() != 1) args.refuse("blocks", "one extent, since Ascend's grid has one dimension");
  Construct kernel =
      *call(b, *find_op("Kernel"), blocks, {{"threads", 2}, {"prelude", args["prelude"]}}).as<Construct>();
  kernel.open = [open = kernel.open, vector_cores](Builder& builder) {
    const Value block = open(builder);
    builder.attributes()[kKernel] = builder.kernel().block_index[0];
    emit(builder, kCores, {ir::index(vector_cores)});
    return vector_cores == 0 ? block : Value(List{block, builder.kernel().thread_index[0]});
  };
  return kernel;
}

/// The common loop, with the annotations that the scheduler reads.
Value annotated_loop(const Value& common, const Args& args) {
  if (args.has("order") || args.has("stage")) {
    mistake("unsupported", "on Ascend, ", args.callee(), " takes no `order` or `stage`")
        .help("put its statements in `with T.Stage(...)`")
        .raise();
  }
  std::vector<Intrinsic::Operand> eligible;
  if (const Value given = args.hint(kEligible.name, kEligible.name); !given.is_none()) {
    for (const Value& buffer : items_of(given)) {
      if (!buffer.as<ir::Buffer>())
        args.refuse("annotations", "given a list of buffers as `multi_buffer_eligible`");
      eligible.push_back({Region::whole(*buffer.as<ir::Buffer>())});
    }
  }
  const auto offset = known_truth(args.hint(kOffset.name, kOffset.name));
  if (!offset) args.refuse("annotations", "given true or false as `enable_offset`");
  Construct loop = *common.as<Construct>();
  loop.open = [open = loop.open, eligible, offset](Builder& b) {
    Value index = open(b);
    if (*offset && !in_vector_scope(b)) emit(b, kOffset, {});
    if (!eligible.empty() && !in_vector_scope(b)) emit(b, kEligible, {}, eligible);
    return index;
  };
  return loop;
}

/// A scope that is one task, or a part of one.
Value task_scope(const Opcode& opcode, const ir::Exprs& args, int64_t threads = 0) {
  const auto open = [=, scope = &opcode](Builder& b) -> Value {
    if (!b.in_kernel())
      mistake("outside-kernel", "`T.", scope->name, "` must be inside `with T.Kernel(...)`").raise();
    require_core_level(b, concat("`T.", scope->name, '`'));
    ir::Exprs all = args;
    ir::Exprs vars;
    if (threads > 0) {
      vars.push_back(ir::var("thread"));
      b.bound_counter(vars[0], ir::index(threads));
      all.insert(all.end(), {ir::index(threads), vars[0]});
    }
    // Inside, the common operations on threads must see those of the scope rather than the vector cores.
    const auto cores = std::pair(b.kernel().threads[0], b.kernel().thread_index[0]);
    if (threads > 0) {
      b.kernel().threads[0] = static_cast<int>(threads);
      b.kernel().thread_index[0] = vars[0];
      b.kernel_state("rng_seed") = {};  // Registers do not outlive a scope.
    }
    const Value outer = b.attributes()[kOpenScope];
    if (scope != &kCubeOnly && scope != &kVectorOnly) b.attributes()[kOpenScope] = ir::call(*scope, {});
    b.open(Builder::ScopeKind::Branch, vars, [&b, scope, all, outer, cores](ir::Block body, Span span) {
      std::tie(b.kernel().threads[0], b.kernel().thread_index[0]) = cores;
      b.attributes()[kOpenScope] = outer;
      return ir::Block{{Intrinsic{scope, all, {}, std::move(body)}, span}};
    });
    return scope == &kVectorOnly ? Value(b.kernel().thread_index[0]) : Value();
  };
  return Construct{Construct::Statement::With, opcode.name, open};
}

Value stage(Builder&, const Args& args) {
  const auto open = [number = ir::index(whole_number(args, "stage", 0, kLastStage))](Builder& b) {
    if (!b.in_kernel() || open_scope(b) || b.in_parallel()) {
      mistake("ascend-scope", "`T.Stage` encloses whole tasks of a kernel, so it cannot be ",
              !b.in_kernel()    ? "outside `T.Kernel`"
              : b.in_parallel() ? "inside `T.Parallel`"
                                : concat("inside `T.", open_scope(b)->name, '`'))
          .raise();
    }
    b.open(Builder::ScopeKind::Plain, {}, [number](ir::Block body, Span span) {
      return ir::Block{{Intrinsic{&kStage, {number}, {}, std::move(body)}, span}};
    });
    return Value();
  };
  return Construct{Construct::Statement::With, kStage.name, open};
}

Value task(Builder&, const Args& args) {
  const auto cycles = [&](std::string_view name) {
    return args.has(name) ? whole_number(args, name, 1, INT32_MAX) : 0;
  };
  if (args.has("latency") && cycles("latency") < cycles("ii")) args.refuse("latency", "at least `ii`");
  return task_scope(kTask, ir::indices({cycles("latency"), cycles("ii")}));
}

Value simt_scope(Builder&, const Args& args) {
  const auto counts = ir::as_ints(args.shape("threads"));
  if (!counts || counts->size() != 1 || counts->front() < 1 || counts->front() > kMostThreads)
    args.refuse("threads", concat("one integer from 1 to ", kMostThreads));
  return task_scope(kSimt, {ir::index(args.integer("latency"))}, counts->front());
}

void require_threads(Builder& b, const Args& args) {
  if (open_scope(b) != &kSimt) mistake("ascend-scope", args.callee(), " must be inside `T.SimtVF`").raise();
}

/// Gives the dialect a common operation that needs threads. `special` may build it in a way of its own.
void add_for_threads(Table& table, std::string_view name,
                     const std::function<Value(Builder&, const Args&)>& special = {}) {
  Op op = *std::ranges::find(table, name, &Op::name);
  op.name = intern(concat("ascend.", name));
  op.build = [common = op.build, special](Builder& b, const Args& args) {
    require_threads(b, args);
    const Value own = special ? special(b, args) : Value();
    return own.is_none() ? common(b, args) : own;
  };
  table.push_back(std::move(op));
}

void add_threads(Table& table) {
  constexpr int kWarp = 32;
  for (const auto* name :
       {"get_thread_binding", "get_thread_bindings", "get_thread_extent", "get_thread_extents"})
    add_for_threads(table, name);
  for (const auto& [name, combiner] : {std::pair("warp_reduce_sum", ir::Combiner::Sum),
                                       {"warp_reduce_max", ir::Combiner::Max},
                                       {"warp_reduce_min", ir::Combiner::Min}}) {
    add_for_threads(table, name, [combiner](Builder& b, const Args& args) {
      const Expr value = to_expr(args.scalar("value"));
      const bool has_instruction =
          value->dtype.lanes == 1 && (value->dtype.bits == 32 || value->dtype == ir::kFloat16);
      return has_instruction && b.kernel().thread_count() % kWarp == 0
                 ? Value(b.let(reduce_in_warp(combiner, value)))
                 : Value();
    });
  }
  table.push_back({"ascend.ascend_threadfence", "", Tile,
                   "Makes the thread's earlier stores visible to other threads before its later ones.",
                   [](Builder& b, const Args& args) {
                     require_threads(b, args);
                     b.evaluate(ir::call(kThreadFence, {}));
                     return Value();
                   }});
}

// ---- Memory ----

ir::Buffer allocate(Builder& b, const Args& args, Memory memory, ir::Exprs shape, ir::DType dtype) {
  require_core_level(b, args.callee());
  if (std::ranges::any_of(shape, [](const Expr& e) { return ir::is_int(e, 0); }))
    mistake("empty-tile", "a tile of shape ", shape_text(shape), " has no elements").raise();
  return b.allocate(
      {.dtype = dtype, .scope = ir::Scope::Shared, .shape = std::move(shape), .memory = memory});
}

void add_memory(Table& table, std::string_view name, std::string_view parameters, Memory memory,
                std::string_view scope, std::string_view doc) {
  table.push_back({name, parameters, Tile, doc, [memory, scope](Builder& b, const Args& args) {
                     const ir::DType dtype = args.dtype("dtype");
                     if (args.has("scope")) (void)args.choice("scope", {scope});
                     if (args.has("layout") && !args.flag("layout")) args.refuse("layout", "true");
                     if (memory == Memory::Scalars && dtype != ir::kUInt32 && dtype != ir::kUInt64)
                       args.refuse("dtype", "uint32 or uint64");
                     return allocate(b, args, memory, args.shape("shape"), dtype);
                   }});
}

Value allocate_scales(Builder& b, const Args& args, Memory data, Memory scales) {
  const ir::Buffer& tile = args.buffer("buf");
  if (tile->scope != ir::Scope::Shared || memory_of(tile) != data)
    args.refuse("buf", data == Memory::L0A ? "a tile in L0A" : "a tile in L0B");
  const ir::DType dtype = args.dtype("sf_dtype");
  if (!dtype.is_integer() || dtype.bits != 16)
    args.refuse("sf_dtype", "uint16 or int16, which holds two scales");
  ir::Exprs shape = tile->shape;
  shape.back() = (shape.back() + (kScaleDepth - 1)) / kScaleDepth;
  if (args.has("sf_shape")) shape = args.shape("sf_shape");
  if (shape.size() != tile->shape.size()) args.refuse("sf_shape", "of the tile's rank");
  const ir::Buffer handle = allocate(b, args, scales, shape, dtype);
  emit(b, kScalesOf, {}, {{Region::whole(handle)}, {Region::whole(tile)}});
  return handle;
}

void for_each_tile(const Args& args, std::string_view name,
                   const std::function<void(const Region&, const Args& with_value)>& visit) {
  const Dict entries = args.dict(name);
  for (size_t entry = 0; entry < entries.keys.size(); ++entry) {
    const auto* buffer = entries.keys[entry].as<ir::Buffer>();
    if (!buffer || (*buffer)->scope != ir::Scope::Shared)
      args.with(name, entries.keys[entry]).refuse(name, "keyed by on-chip buffers");
    visit(Region::whole(*buffer), args.with(name, entries.values[entry]));
  }
}

Value annotate_versions(Builder& b, const Args& args) {
  constexpr std::string_view kName = "buffer_versions_map";
  for_each_tile(args, kName, [&](const Region& tile, const Args& entry) {
    int64_t count = 0;
    bool keeps_values = false;
    const List parts = items_of(entry[kName]);
    if (parts.empty() || parts.size() > 2) entry.refuse(kName, "a count, a mode, or both");
    for (const Value& part : parts) {
      const Args one = entry.with(kName, part);
      if (part.as<std::string>()) {
        keeps_values = one.choice(kName, {"write_counter", "auto", "iteration", "counter"}) == 0;
      } else {
        count = whole_number(one, kName, 1, kMostVersions);
      }
    }
    if (keeps_values && count == 0) entry.refuse(kName, "a count along with \"write_counter\"");
    emit(b, kVersions, ir::indices({count, keeps_values}), {{tile}});
  });
  return {};
}

/// The indices of such a ring are analysed as any others are, so it only must not be given versions too.
Value annotate_manual_rings(Builder& b, const Args& args) {
  for (const Value& item : *args["items"].as<List>()) {
    const Value ring = item.as<Dict>() ? item : Value(Dict{{item}, {1}});
    for_each_tile(args.with("items", ring), "items", [&](const Region& tile, const Args& entry) {
      (void)whole_number(entry, "items", 1, INT32_MAX);
      emit(b, kVersions, ir::indices({1, 0}), {{tile}});
    });
  }
  return {};
}

Value annotate_unlimited(Builder& b, const Args& args) {
  for (const Value& scope : *args["scopes"].as<List>()) {
    const int choice = args.with("scopes", scope)
                           .choice("scopes", {"shared", "shared.dyn", "shared.l1", "shared.l0a", "shared.l0b",
                                              "shared.l0c", "shared.ss"});
    emit(b, kUnlimited, {ir::index(std::max(choice - 1, 0))});
  }
  return {};
}

Value conflict_hint(Builder& b, const Args& args, bool forces) {
  require_core_level(b, args.callee());
  if (args.has("group") && args.has("b")) args.refuse("b", "left out when `group` pairs two declarations");
  std::vector<Intrinsic::Operand> regions{{to_operand(b, args, "a").region}};
  if (args.has("b")) regions.push_back({to_operand(b, args, "b").region});
  const auto applies = [&](bool across) {
    return ir::index(!args.has("cross") || args.flag("cross") == across);
  };
  return emit(
      b, kConflict,
      {ir::index(forces), ir::index(args.has("level") ? whole_number(args, "level", -1, INT32_MAX) : kAbsent),
       applies(false), applies(true), word(args.has("group") ? args.text("group") : "")},
      std::move(regions));
}

// ---- Registers ----

Value set_register(Builder& b, const Args& args, Register which, bool is_on, std::vector<Intrinsic> calls) {
  require_core_level(b, args.callee());
  Intrinsic setter{&kSet, ir::indices({static_cast<int>(which), is_on})};
  for (Intrinsic& each : calls) {
    for (const Expr& arg : each.args) b.use(arg);
    setter.body.emplace_back(std::move(each), b.here());
  }
  b.emit(std::move(setter));
  return {};
}

Value set_hf32(Builder& b, const Args& args) {
  if (!args.has("mode")) return set_register(b, args, Register::Hf32, false, {{&kDisableHf32}});
  const int even = args.choice("mode", {"nearest_zero", "nearest_even"});
  const Expr mode = word(concat("asc_hf32_round_mode::NEAREST_", even ? "EVEN" : "AWAY"), even);
  return set_register(b, args, Register::Hf32, true, {{&kEnableHf32}, {&kSetHf32Rounding, {mode}}});
}

Value set_padding(Builder& b, const Args& args, const Expr& value) {
  const ir::DType dtype = value->dtype;
  if (dtype.bits > 32 || dtype.lanes > 1 || dtype.is_bool() || dtype.bits < 8 || dtype.is_float8()) {
    mistake("ascend-padding",
            "a pad value is an integer of 8 to 32 bits, a float16, a bfloat16 or a float32, not ", dtype)
        .raise();
  }
  const Expr bits = ir::reinterpret(b.once(value), {ir::DType::Kind::UInt, dtype.bits});
  return set_register(b, args, Register::Padding, true, {{&kSetPadding, {bits}}});
}

Value set_atomic(Builder& b, const Args& args) {
  constexpr std::pair<ir::DType, std::string_view> kTypes[] = {
      {ir::kFloat32, "float"}, {ir::kFloat16, "float16"}, {ir::kBFloat16, "bfloat"},
      {ir::kInt8, "int8"},     {ir::kInt16, "int16"},     {ir::kInt32, "int32"}};
  const ir::Op op =
      std::array{ir::Op::Add, ir::Op::Max, ir::Op::Min}[args.choice("op", {"add", "max", "min"})];
  const auto* type =
      std::ranges::find(kTypes, args.dtype("dtype"), [](const auto& each) { return each.first; });
  if (type == std::end(kTypes)) args.refuse("dtype", "float32, float16, bfloat16, int8, int16 or int32");
  const Expr mode = word(concat(args.text("op"), '_', type->second), static_cast<int>(op));
  return set_register(b, args, Register::Atomic, true, {{&kSetAtomic, {mode, ir::number(0, type->first)}}});
}

// ---- Copies and GEMMs ----

Expr cache_mode(const Args& args) {
  constexpr std::string_view kName = "l2_cache_ctrl";
  // For each mode, its name for loads and its name for stores.
  constexpr std::string_view kModes[][2] = {{"NORMAL_FV"},
                                            {"NORMAL_LV"},
                                            {"NORMAL_PERS"},
                                            {"NORMAL_PREF", "NORMAL_RED"},
                                            {"NOTALLOC_KEEP", "NOTALLOC_CI"},
                                            {"NOTALLOC_CLEAN", "NOTALLOC_PW"},
                                            {"NOTALLOC_DROP", "NOTALLOC_PI"},
                                            {"NOTALLOC_RED"},
                                            {"IDS_FV", "WBH_FV"},
                                            {"IDS_LV", "WBH_LV"},
                                            {"IDS_PERS", "WBH_PERS"},
                                            {"IDS_PREF", "WBH_RED"},
                                            {"EXCLUSIV_FV", "WTS_FV"},
                                            {"EXCLUSIV_LV", "WTS_LV"},
                                            {"EXCLUSIV_PERS", "WTS_PERS"},
                                            {"EXCLUSIV_PREF", "WTS_RED"},
                                            {"INVALID"}};
  if (!args.has(kName)) return ir::index(kAbsent);
  if (!args[kName].as<std::string>()) return ir::index(args.integer(kName, 0, std::ssize(kModes) - 1));
  std::string given = args.text(kName);
  for (char& letter : given) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  for (int mode = 0; mode < std::ssize(kModes); ++mode) {
    for (const std::string_view name : kModes[mode]) {
      if (!name.empty() && given.ends_with(name)) return ir::index(mode);
    }
  }
  args.refuse(kName, "the name or number of a cache mode, such as \"NORMAL_FV\"");
}

Value emit_copy(Builder& b, const Args& args, const Region& source, const Region& destination, bool pads,
                int split_axis) {
  const bool transposes = args.has("transpose") && args.flag("transpose");
  return emit(b, kCopy,
              {ir::index(transposes), ir::index(pads), ir::index(split_axis),
               optional_index(b, args, "unit_flag_ctrl"), optional_index(b, args, "sub_blockid"),
               optional_index(b, args, "l0_pitch"), cache_mode(args)},
              {{source, Access::Read}, {destination, Access::Write}});
}

Value copy_tile(Builder& b, const Args& args) {
  Operand source = to_operand(b, args, "src");
  Operand destination = to_operand(b, args, "dst");
  // A matrix in L1 is always filled up with zeros, so asking for those changes nothing.
  const ir::Buffer& filled = destination.region.buffer;
  const bool has_pad_value =
      args.has("pad_value") &&
      !(filled->scope == ir::Scope::Shared && memory_of(filled) == Memory::L1 &&
        convert(args.scalar("pad_value"), filled->dtype) == ir::number(0, filled->dtype));
  const bool pads = has_pad_value || args.flag("data_select");
  const bool transposes = args.flag("transpose");
  const auto in_registers = [](const Operand& side) { return side.region.buffer->scope > ir::Scope::Shared; };
  if (in_vector_scope(b) || in_registers(source) || in_registers(destination) ||
      (source.is_point() && destination.is_point())) {
    if (pads || transposes || args.has("l0_pitch") || args.has("unit_flag_ctrl") || args.has("sub_blockid"))
      mistake("ascend-copy", "this copy moves single elements, so it takes none of the copy engines' options")
          .raise();
    copy(b, source, destination, loop_hints(args));
    return {};
  }
  const auto seen_from = [&](Region other) {
    if (transposes && other.extents.size() >= 2) std::swap(other.extents.back(), *(other.extents.end() - 2));
    return other;
  };
  if (source.is_point()) extend_point(source, seen_from(destination.region));
  if (destination.is_point()) extend_point(destination, seen_from(source.region));
  if (has_pad_value) {
    if (args.flag("data_select")) args.refuse("data_select", "false when `pad_value` is given");
    set_padding(b, args, convert(args.scalar("pad_value"), destination.region.buffer->dtype));
  }
  return emit_copy(b, args, source.region, destination.region, pads, kAbsent);
}

Value copy_halves(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  const Region source = to_operand(b, args, "src").region;
  const Region destination = to_operand(b, args, "dst").region;
  const bool gathers = source.buffer->scope == ir::Scope::Shared && memory_of(source.buffer) == Memory::Main;
  const ir::Exprs& half = (gathers ? source : destination).extents;
  const ir::Exprs& whole = (gathers ? destination : source).extents;
  std::vector<int> halved;
  bool others_agree = true;
  for (int back = 0; back < std::min({std::ssize(half), std::ssize(whole), std::ptrdiff_t{2}}); ++back) {
    const Expr& part = half.rbegin()[back];
    if (b.facts().proves_equal(part * 2, whole.rbegin()[back])) {
      halved.push_back(back);
    } else {
      others_agree &= b.facts().proves_equal(part, whole.rbegin()[back]);
    }
  }
  if (halved.size() != 1 || !others_agree) {
    mistake("copy-shape",
            "`T.dual_copy` needs exactly one of the last two extents in UB to be half the other side's, ",
            "but copies ", shape_text(source.extents), " to ", shape_text(destination.extents))
        .raise();
  }
  return emit_copy(b, args, source, destination, false, halved[0]);
}

/// The source is the run of UB from the first element to the last that is read.
Value copy_packed(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  Region source = to_operand(b, args, "src").region;
  Region destination = to_operand(b, args, "dst").region;
  const ir::Buffer& tile = destination.buffer;
  if (tile->scope != ir::Scope::Shared || memory_of(tile) != Memory::L1)
    args.refuse("dst", "an element in L1");
  if (source.buffer->scope != ir::Scope::Shared || memory_of(source.buffer) != Memory::Main)
    args.refuse("src", "an element in UB");
  if (args.dtype("dtype") != tile->dtype) args.refuse("dtype", concat(tile->dtype, ", as `dst` is"));
  const int64_t all_rows = round_up(tile->shape.rbegin()[1]->integer, kFractalRows);
  (void)args.integer("dst_pitch", all_rows, all_rows);
  const int64_t rows = args.integer("rows", 1, all_rows);
  const int64_t columns = args.integer("cols", 1, tile->shape.back()->integer);
  const int64_t pitch = args.integer("src_pitch", rows, UINT16_MAX);
  const int64_t group = kBlockBytes * 8 / tile->dtype.bits;
  destination.extents.rbegin()[1] = ir::index(rows);
  destination.extents.back() = ir::index(columns);
  const Expr first = byte_offset(b, source) / tile->dtype.bytes();
  source = {ir::flat_view(source.buffer.storage(), tile->dtype),
            {first},
            {ir::index(((ceil_div(columns, group) - 1) * pitch + rows) * group)}};
  return emit(b, kCopy, ir::indices({0, 0, kAbsent, kAbsent, kAbsent, pitch, kAbsent}),
              {{source, Access::Read}, {destination, Access::Write}});
}

Value multiply(Builder& b, const Args& args) {
  require_core_level(b, args.callee());
  std::vector<Intrinsic::Operand> operands;
  for (const std::string_view name : {"A", "B", "C", "SFA", "SFB"}) {
    if (name.starts_with("SF") && !args.has("SFA") && !args.has("SFB")) break;
    const Region region = to_operand(b, args, name).region;
    const auto is_one = [](const Expr& e) { return ir::is_int(e, 1); };
    if (region.extents.size() < 2 || !std::all_of(region.extents.begin(), region.extents.end() - 2, is_one))
      args.refuse(name, "a matrix");
    operands.push_back({region, name == "C" ? Access::ReadWrite : Access::Read});
  }
  const bool transposed[] = {args.flag("transpose_A"), args.flag("transpose_B"), false};
  const auto shape = [&](int which) {
    const ir::Exprs& extents = operands[which].region.extents;
    return ir::Exprs{extents.rbegin()[transposed[which] ? 0 : 1],
                     extents.rbegin()[transposed[which] ? 1 : 0]};
  };
  if (!same_extents(b, {shape(0)[1], shape(0)[0], shape(1)[1]}, {shape(1)[0], shape(2)[0], shape(2)[1]})) {
    mistake("gemm-shape", "cannot multiply ", quoted(operands[0].region.buffer), ", taken as ",
            shape_text(shape(0)), ", by ", quoted(operands[1].region.buffer), ", taken as ",
            shape_text(shape(1)), ", into ", quoted(operands[2].region.buffer), ", which is ",
            shape_text(shape(2)))
        .raise();
  }
  return emit(
      b, kGemm,
      {ir::index(transposed[0]), ir::index(transposed[1]), b.pin(to_condition(args.scalar("clear_accum"))),
       args.has("unit_flag_ctrl") ? optional_index(b, args, "unit_flag_ctrl") : ir::index(0)},
      std::move(operands));
}

// ---- Synchronisation by hand ----

Expr pipe_named(const Args& args, std::string_view name, std::string_view text, bool allows_all = false) {
  for (int pipe = 0; pipe < kPipes + allows_all; ++pipe) {
    if (text == name_of(static_cast<Pipe>(pipe))) return word(static_cast<Pipe>(pipe));
  }
  args.refuse(name, name == "hard_event" ? "two pipes, such as \"MTE2_V\"" : "a pipe, such as \"PIPE_MTE2\"");
}

Expr pipe_argument(const Args& args, std::string_view name, bool allows_all = false) {
  const std::string_view text = args.text(name);
  return pipe_named(args, name, text.substr(text.starts_with("PIPE_") ? 5 : 0), allows_all);
}

Value emit_sync(Builder& b, const Args& args, const Opcode& call, ir::Exprs pipes, std::string_view id,
                int ids) {
  require_core_level(b, args.callee());
  if (as_integer(args[id])) (void)args.integer(id, 0, ids - 1);
  pipes.push_back(b.pin(args.index(id)));
  return emit(b, call, std::move(pipes));
}

void add_sync(Table& table, bool sets) {
  table.push_back({sets ? "ascend.ascend_set_flag" : "ascend.ascend_wait_flag", "hard_event, event_id", Tile,
                   "Sets, or waits for, a flag between two pipes of a core, when scheduling is off.",
                   [sets](Builder& b, const Args& args) {
                     const std::string_view event = args.text("hard_event");
                     const size_t cut = std::min(event.find('_'), event.size());
                     return emit_sync(
                         b, args, sets ? kSetFlag : kWaitFlag,
                         {pipe_named(args, "hard_event", event.substr(0, cut)),
                          pipe_named(args, "hard_event", event.substr(std::min(cut + 1, event.size())))},
                         "event_id", kEventIds);
                   }});
  const Opcode* across_blocks = sets ? &kArriveBlocks : &kWaitBlocks;
  table.push_back(
      {sets ? "ascend.ascend_sync_inter_arrive" : "ascend.ascend_sync_inter_wait", "pipe, flag_id", Tile,
       "One half of a barrier for that pipe of all blocks.", [=](Builder& b, const Args& args) {
         return emit_sync(b, args, *across_blocks, {pipe_argument(args, "pipe")}, "flag_id", kCrossCoreIds);
       }});
  table.push_back(
      {sets ? "ascend.ascend_cross_core_set_flag" : "ascend.ascend_cross_core_wait_flag",
       "mode_id, pipe, flag_id", Tile,
       "Sets, or waits for, a flag between all blocks (mode 0) or a block's cube and vector cores (4).",
       [=](Builder& b, const Args& args) {
         const int64_t mode = args.integer("mode_id", 0, 4);
         if (mode != 0 && mode != 4) args.refuse("mode_id", "0 or 4, the modes that Tilewright has");
         const Opcode& in_block = sets ? kSetCoreFlag : kWaitCoreFlag;
         return emit_sync(b, args, mode == 0 ? *across_blocks : in_block, {pipe_argument(args, "pipe")},
                          "flag_id", kCrossCoreIds * (mode == 0 ? 1 : 2));
       }});
  table.push_back(
      {sets ? "ascend.ascend_rls_buf" : "ascend.ascend_get_buf", "pipe, buf_id, mode=False", Tile,
       "Takes or releases a mutex for a pipe, when scheduling is off.", [sets](Builder& b, const Args& args) {
         if (args.flag("mode")) args.refuse("mode", "false, the mode that Tilewright has");
         return emit_sync(b, args, sets ? kUnlock : kLock, {pipe_argument(args, "pipe")}, "buf_id", kMutexes);
       }});
}

void add_structure(Table& table) {
  table.push_back({"ascend.Kernel", "*blocks, prelude=None", Anywhere,
                   "A launch of blocks. Each has a cube core, a vector core or both, as its work needs.",
                   [](Builder& b, const Args& args) { return launch(b, args, 0); }});
  table.push_back(
      {"ascend.MixedKernel", "*blocks, sids=2, prelude=None", Anywhere,
       "A launch of blocks with a cube core and `sids` vector cores; `as` gives (block, vector core).",
       [](Builder& b, const Args& args) { return launch(b, args, whole_number(args, "sids", 1, 2)); }});
  constexpr std::pair<std::string_view, std::string_view> kLoops[] = {
      {"ascend.Pipelined",
       "A loop whose iterations overlap, with up to `num_stages` versions of each buffer."},
      {"ascend.Persistent", "The tiles of `domain` that fall to block `index` of `wave_size` blocks."},
      {"ascend.serial", "A loop that runs in order, like `range`."},
      {"ascend.Serial", "A loop that runs in order, like `range`."}};
  for (const auto& [name, doc] : kLoops) {
    const Op common = *std::ranges::find(table, name.substr(name.find('.') + 1), &Op::name);
    table.push_back(
        {name, common.parameters, Anywhere, doc, [build = common.build](Builder& b, const Args& args) {
           return annotated_loop(build(b, args), args);
         }});
  }
  table.push_back(
      {"ascend.Stage", "stage", Anywhere,
       "Runs the tasks in its body `stage` rounds of the loop late, and makes the loop's schedule manual.",
       stage});
  table.push_back({"ascend.Task", "latency=None, ii=None", Anywhere,
                   "Makes statements of one pipe a single task, perhaps with a cost of its own in cycles.",
                   task});
  table.push_back({"ascend.PerCoreTask", "", Anywhere, "One task, of whose alternatives each core runs one.",
                   [](Builder&, const Args&) { return task_scope(kPerCoreTask, {}); }});
  table.push_back(
      {"ascend.SimtVF", "threads=128, latency=0", Anywhere,
       "Runs its body in threads on a vector core. `latency` replaces the estimate of its cycles.",
       simt_scope});
  table.push_back(
      {"ascend.SimdVF", "latency=0, lanes=128", Anywhere,
       "Runs the `T.simd` operations in its body on a vector core.",
       [](Builder&, const Args& args) { return task_scope(kSimd, {ir::index(args.integer("latency"))}); }});
  table.push_back({"ascend.Cube", "", Anywhere, "Its body is for the cube core.",
                   [](Builder&, const Args&) { return task_scope(kCubeOnly, {}); }});
  table.push_back({"ascend.Vector", "vector=2", Anywhere,
                   "Its body is for `vector` vector cores; `as` gives which.",
                   [](Builder&, const Args& args) {
                     return task_scope(kVectorOnly, {ir::index(whole_number(args, "vector", 1, 2))});
                   }});
}

void add_memories(Table& table) {
  add_memory(table, "ascend.alloc_l1", "shape, dtype, scope='shared.l1'", Memory::L1, "shared.l1",
             "A matrix in the cube core's L1.");
  add_memory(table, "ascend.alloc_l0a", "shape, dtype, scope='shared.l0a'", Memory::L0A, "shared.l0a",
             "A left operand of `T.gemm`.");
  add_memory(table, "ascend.alloc_l0b", "shape, dtype, scope='shared.l0b'", Memory::L0B, "shared.l0b",
             "A right operand of `T.gemm`.");
  add_memory(table, "ascend.alloc_l0c", "shape, dtype, scope='shared.l0c', layout=True", Memory::L0C,
             "shared.l0c", "An accumulator of `T.gemm`.");
  add_memory(table, "ascend.alloc_ss", "shape, dtype='uint32'", Memory::Scalars, "shared.ss",
             "Words that all the cores of a block can read and write.");
  constexpr std::string_view kScales = "buf, sf_dtype='uint16', sf_shape=None";
  table.push_back(
      {"ascend.alloc_l0a_sf", kScales, Tile, "The scales of a tile in L0A, for `T.gemm_blockscaled`.",
       [](Builder& b, const Args& args) { return allocate_scales(b, args, Memory::L0A, Memory::ScalesA); }});
  table.push_back(
      {"ascend.alloc_l0b_sf", kScales, Tile, "The scales of a tile in L0B, for `T.gemm_blockscaled`.",
       [](Builder& b, const Args& args) { return allocate_scales(b, args, Memory::L0B, Memory::ScalesB); }});
  table.push_back({"ascend.annotate_buffer_versions", "buffer_versions_map", Tile,
                   "Fixes how many versions of each buffer its loop rotates through.", annotate_versions});
  table.push_back({"ascend.annotate_manual_multi_buffer", "*items", Tile,
                   "Says that the program rotates through parts of these buffers itself.",
                   annotate_manual_rings});
  table.push_back({"ascend.annotate_buffer_addresses", "buffer_addresses", Tile,
                   "Puts buffers at given bytes of their memories.", [](Builder& b, const Args& args) {
                     for_each_tile(args, "buffer_addresses", [&](const Region& tile, const Args& entry) {
                       emit(b, kAddress, {ir::index(whole_number(entry, "buffer_addresses", 0, INT32_MAX))},
                            {{tile}});
                     });
                     return Value();
                   }});
  table.push_back({"ascend.annotate_unlimit_memory", "*scopes", Tile,
                   "Lifts the check that the buffers fit in these memories.", annotate_unlimited});
  constexpr std::string_view kHint = "a, b=None, *, level=None, cross=None, group=None";
  table.push_back({"ascend.assume_no_conflict", kHint, Tile,
                   "Promises that accesses to two regions never meet.",
                   [](Builder& b, const Args& args) { return conflict_hint(b, args, false); }});
  table.push_back({"ascend.assume_conflict", kHint, Tile, "Orders accesses to two regions as if they met.",
                   [](Builder& b, const Args& args) { return conflict_hint(b, args, true); }});
}

void add_work(Table& table) {
  table.push_back(
      {"ascend.copy",
       "src, dst, *, coalesced_width=None, transpose=False, l0_pitch=None, l2_cache_ctrl=None, "
       "unit_flag_ctrl=None, sub_blockid=None, pad_value=None, data_select=False, annotations=None, "
       "loop_layout=None",
       Kernel, "Copies a tile, on the pipe that joins the two memories.", copy_tile});
  table.push_back(
      {"ascend.ascend_nd2nz_post_copy", "dst, src, rows, cols, *, src_pitch, dst_pitch, dtype", Tile,
       "Copies to L1 a matrix that lies in UB as [column group][`src_pitch` rows][32 bytes].", copy_packed});
  table.push_back({"ascend.dual_copy", "src, dst, *, unit_flag_ctrl=None, l2_cache_ctrl=0", Tile,
                   "Copies a tile of which each vector core has one half.", copy_halves});
  table.push_back(
      {"ascend.gemm",
       "A, B, C, transpose_A=False, transpose_B=False, policy=0, clear_accum=False, unit_flag_ctrl=None, "
       "annotations=None",
       Tile, "Adds `A @ B` to `C` in L0C. The operands are in L0A and L0B, or both in L1.", multiply});
  table.push_back(
      {"ascend.gemm_blockscaled",
       "A, B, C, SFA, SFB, transpose_A=False, transpose_B=False, clear_accum=False, unit_flag_ctrl=None",
       Tile, "`T.gemm` with a power of two as the scale of each 32 elements along K.", multiply});
  table.push_back({"ascend.set_hf32_mode", "mode=None", Tile,
                   "Makes later GEMMs round float32 operands, by \"nearest_zero\" or \"nearest_even\".",
                   set_hf32});
  table.push_back({"ascend.set_mmad_direction", "direction", Tile,
                   "Makes later GEMMs go along \"m\" or \"n\" first.", [](Builder& b, const Args& args) {
                     const int along_n = args.choice("direction", {"m", "n"});
                     return set_register(b, args, Register::Direction, along_n,
                                         {{along_n ? &kSetDirectionN : &kSetDirectionM}});
                   }});
  table.push_back({"ascend.ascend_set_copy_pad_value", "value, dtype=None", Tile,
                   "Sets what later copies with `data_select=True` pad their rows with.",
                   [](Builder& b, const Args& args) {
                     const Value& value = args.scalar("value");
                     if (!args.has("dtype") &&
                         (value.as<int64_t>() || value.as<double>() || value.as<bool>()))
                       args.refuse("dtype", "given when `value` is a plain number");
                     return set_padding(
                         b, args, args.has("dtype") ? convert(value, args.dtype("dtype")) : to_expr(value));
                   }});
  table.push_back({"ascend.set_atomic", "op='add', dtype='float32'", Tile,
                   "Makes later copies into global memory combine with what is there.", set_atomic});
  table.push_back({"ascend.set_atomic_none", "", Tile,
                   "Makes later copies into global memory overwrite again.",
                   [](Builder& b, const Args& args) {
                     return set_register(b, args, Register::Atomic, false, {{&kClearAtomic}});
                   }});
  table.push_back({"ascend.ascend_pipe_barrier", "pipe_t", Tile,
                   "Finishes a pipe's work before it starts more.", [](Builder& b, const Args& args) {
                     require_core_level(b, args.callee());
                     return emit(b, kSyncPipe, {pipe_argument(args, "pipe_t", true)});
                   }});
  add_sync(table, true);
  add_sync(table, false);
}

}  // namespace

const Opcode* open_scope(Builder& b) {
  const auto* scope = b.attributes()[kOpenScope].as<Expr>();
  return scope ? static_cast<const Opcode*>((*scope)->instruction) : nullptr;
}

Expr byte_offset(Builder& b, const Region& first) {
  const ir::Buffer& tile = first.buffer;
  Expr elements = ir::index(0);
  if (const auto given = b.kernel().layouts.find(tile); given != b.kernel().layouts.end()) {
    const ir::LayoutMap& map = given->second.map;
    elements = ir::substitute(layout::linearized(map), ir::pair_up(map.vars, first.origin));
  } else {
    for (size_t axis = 0; const Expr& stride : ir::strides_of(tile))
      elements = elements + first.origin[axis++] * stride;
  }
  return tile->dtype.is_sub_byte() ? elements / 2 : elements * tile->dtype.bytes();
}

bool in_ascend_kernel(Builder& b) {
  const auto* block = b.attributes()[kKernel].as<Expr>();
  return block && b.in_kernel() && *block == b.kernel().block_index[0];
}

void add_ascend(Table& table) {
  add_structure(table);
  add_threads(table);
  add_memories(table);
  add_work(table);
}

}  // namespace tl::lang::ops
