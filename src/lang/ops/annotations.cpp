// What a program says about layouts, scheduling and compilation.
#include "ir/build.h"
#include "ir/instructions/hints.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"
#include "layout/map.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace {

void for_each_buffer(const Args& args, std::string_view name,
                     const std::function<void(const ir::Buffer&, const Value&)>& visit) {
  const Dict entries = args.dict(name);
  for (size_t entry = 0; entry < entries.keys.size(); ++entry) {
    const auto* buffer = entries.keys[entry].as<ir::Buffer>();
    if (!buffer) {
      mistake("bad-argument", "each key in ", args.role(name), " must be a buffer, but one is ",
              describe(entries.keys[entry]))
          .raise();
    }
    visit(*buffer, entries.values[entry]);
  }
}

/// A layout object, or a function from an element's indices to its place.
ir::LayoutMap layout_for(const ir::Buffer& buffer, const Value& given) {
  const auto* object = given.as<Host>();
  if (auto layout = object ? (*object)->as_layout() : std::nullopt) return *std::move(layout);
  if (!object || !(*object)->is_callable()) {
    mistake("bad-argument", "the layout of ", quoted(buffer),
            " must be a `T.Layout` or `T.Fragment`, but is ", describe(given))
        .raise();
  }
  ir::LayoutMap layout{.shape = buffer->shape};
  for (size_t axis = 0; axis < buffer->shape.size(); ++axis)
    layout.vars.push_back(ir::var(concat('i', axis)));
  for (const Value& output : items_of((*object)->call(List(layout.vars.begin(), layout.vars.end())))) {
    layout.outputs.push_back(to_index(output, "a coordinate that a layout gives"));
  }
  return layout;
}

/// A layout may also be written for the last axes of a stack of tiles, or for another shape of the same size.
ir::LayoutMap fit_layout(Builder& b, ir::LayoutMap layout, const ir::Buffer& buffer) {
  if (same_extents(b, layout.shape, buffer->shape)) return layout;
  const ir::Exprs& shape = buffer->shape;
  const size_t stacked = shape.size() - std::min(shape.size(), layout.shape.size());
  const auto sizes = ir::as_ints(shape);
  const auto given_sizes = ir::as_ints(layout.shape);
  ir::Exprs vars;
  for (size_t axis = 0; axis < shape.size(); ++axis) vars.push_back(ir::var(concat('i', axis)));

  ir::Exprs position;
  if (same_extents(b, layout.shape, {shape.begin() + stacked, shape.end()})) {
    position.assign(vars.begin() + stacked, vars.end());
    layout.outputs.insert(layout.outputs.begin(), vars.begin(), vars.begin() + stacked);
  } else if (sizes && given_sizes && product(*sizes) == product(*given_sizes)) {
    position = ir::unflatten(ir::flatten(vars, shape), layout.shape);
  } else {
    mistake("layout-shape", quoted(buffer), " has shape ", shape_text(shape), " but its layout has shape ",
            shape_text(layout.shape))
        .note(buffer->span, "declared here")
        .raise();
  }
  const ir::Substitution values = ir::pair_up(layout.vars, position);
  layout.outputs = ir::substitute(layout.outputs, values);
  if (layout.thread) layout.thread = ir::substitute(layout.thread, values);
  layout.shape = shape;
  layout.vars = vars;
  return layout;
}

/// Whether a layout of one view of some memory puts each bit where that of another view does.
bool agree(const ir::Buffer& first, ir::LayoutMap ours, const ir::Buffer& second, ir::LayoutMap theirs) {
  if (first->dtype.bits < second->dtype.bits) return agree(second, theirs, first, ours);
  ours = layout::reshaped(ours, second->shape, first->dtype.bits, second->dtype.bits);
  for (ir::LayoutMap* map : {&ours, &theirs}) {
    *map = layout::completed(*map);
    map->outputs = {layout::linearized(*map)};
  }
  return layout::is_equal(ours, theirs);
}

void refuse_contradiction(Builder& b, const ir::Buffer& buffer, const ir::LayoutMap& layout) {
  // Each view of an Ascend buffer is a matrix of its own.
  if (buffer.storage()->memory != ir::Memory::Main) return;
  for (const auto& [other, given] : b.kernel().layouts) {
    if (other == buffer || other.storage() != buffer.storage() || agree(buffer, layout, other, given.map))
      continue;
    mistake("layout-conflict", quoted(buffer), " and ", quoted(other),
            " are the same memory, but their layouts put its elements in different places")
        .note(given.span, concat(quoted(other), " gets its layout here"))
        .help("a layout of one reaches the other, so give only one")
        .raise();
  }
}

Value annotate_layout(Builder& b, const Args& args) {
  for_each_buffer(args, "layout_map", [&](const ir::Buffer& buffer, const Value& given) {
    require_computable(buffer->dtype);
    // Each thread has all of a local, and nothing else can see in which order.
    if (buffer->scope == ir::Scope::Local && layout_for(buffer, given).thread) return;
    ir::LayoutMap layout = fit_layout(b, layout_for(buffer, given), buffer);
    const bool in_registers = buffer->scope == ir::Scope::Fragment || buffer->scope == ir::Scope::Reducer;
    if (in_registers != static_cast<bool>(layout.thread)) {
      mistake("layout-kind", quoted(buffer),
              in_registers ? " is a fragment, so it needs a `T.Fragment`"
                           : " is not a fragment, so it needs a `T.Layout`")
          .raise();
    }
    refuse_contradiction(b, buffer, layout);
    b.kernel().layouts[buffer] = {std::move(layout), b.here()};
  });
  return {};
}

Value annotate_safe_value(Builder& b, const Args& args) {
  for_each_buffer(args, "safe_value_map", [&](const ir::Buffer& buffer, const Value& given) {
    const ir::Expr value = convert(given, buffer->dtype.lane());
    b.require_host_value(value, concat("the safe value of ", quoted(buffer)));
    b.kernel().safe_values[buffer] = value;
  });
  return {};
}

Value annotate_pipeline_depth(Builder& b, const Args& args) {
  constexpr int64_t kDeepest = 64;
  for_each_buffer(args, "depth_map", [&](const ir::Buffer& buffer, const Value& given) {
    b.kernel().pipeline_depths[buffer.storage()] =
        static_cast<int>(args.with("depth_map", given).integer("depth_map", 1, kDeepest));
  });
  return {};
}

Value use_swizzle(Builder& b, const Args& args) {
  if (!args.flag("enable")) return {};
  b.kernel().raster_width = static_cast<int>(args.integer("panel_size"));
  b.kernel().raster_columns = args.choice("order", {"row", "column", "col"}) > 0;
  return {};
}

Value allow_aliasing(Builder& b, const Args& args) {
  for (const Value& given : *args["buffers"].as<List>()) {
    b.kernel().may_alias.push_back(args.with("buffers", given).buffer("buffers"));
  }
  return {};
}

Value map_from_host(Builder& b, const Args& args) {
  for (const Value& given : *args["buffers"].as<List>()) {
    const ir::Buffer buffer = args.with("buffers", given).buffer("buffers").storage();
    if (buffer->scope != ir::Scope::Global || buffer->address)
      args.with("buffers", given).refuse("buffers", "tensor parameters");
    b.result().function.host_mapped.push_back(buffer);
  }
  return {};
}

Value annotate_l2_hit_ratio(Builder& b, const Args& args) {
  for_each_buffer(args, "l2_hit_ratio_map", [&](const ir::Buffer& buffer, const Value& given) {
    if (buffer->scope != ir::Scope::Global || buffer.storage()->address)
      mistake("bad-argument", "only a tensor parameter has a hit ratio, and ", quoted(buffer), " is none")
          .raise();
    const ir::Expr ratio = convert(given, ir::kFloat32);
    if (!ir::is_constant(ratio) || !(ratio->real >= 0 && ratio->real <= 1)) {
      mistake("bad-argument", "the hit ratio of ", quoted(buffer), " must be a constant from 0 to 1, but is ",
              describe(given))
          .raise();
    }
    if (b.in_kernel()) issue(b, ir::kPersistInL2, {ir::start_of(buffer.storage(), ir::Access::Read), ratio});
  });
  return {};
}

Value prefetch(Builder& b, const Args& args, ir::Cache cache) {
  const ir::Region line = to_operand(b, args, "addr").region;
  // A local stays in registers, which it could not if its address were taken.
  if (line.buffer->scope == ir::Scope::Local) return {};
  if (line.buffer->scope != ir::Scope::Global) args.refuse("addr", "an element of a tensor");
  return issue(b, ir::kPrefetch, {ir::address(line.buffer, line.origin, ir::Access::Read, 1)},
               {static_cast<int>(cache)});
}

Value annotate_pass_configs(Builder& b, const Args& args) {
  const Dict given = args.dict("configs");
  Dict& configs = b.result().pass_configs;
  configs.keys.insert(configs.keys.end(), given.keys.begin(), given.keys.end());
  configs.values.insert(configs.values.end(), given.values.begin(), given.values.end());
  return {};
}

Value annotate_compile_flags(Builder& b, const Args& args) {
  for (const Value& flag : items_of(args["flags"]))
    b.result().compile_flags.push_back(args.with("flags", flag).text("flags"));
  return {};
}

}  // namespace

void add_annotations(Table& table) {
  table.push_back({"annotate_layout", "layout_map", Kernel,
                   "Chooses how buffers are stored, and which threads hold a fragment's elements.",
                   annotate_layout});
  table.push_back({"annotate_safe_value", "safe_value_map", Function,
                   "Chooses what a read outside a tensor gives, in place of zero.", annotate_safe_value});
  table.push_back(
      {"annotate_ws_pipeline_depth", "depth_map", Kernel,
       "With `tl.enable_auto_warp_specialization`, sets how many versions each of these tiles has.",
       annotate_pipeline_depth});
  table.push_back({"use_swizzle", "panel_size, order='row', enable=True", Function,
                   "Runs the blocks in panels, so that neighbours share cached data.", use_swizzle});
  table.push_back({"annotate_restrict_buffers", "*buffers", Function,
                   "Allows these tensors to overlap in memory.", allow_aliasing});
  table.push_back({"annotate_host_mapped_buffers", "*buffers", Function,
                   "Says that a GPU finds these parameters in the host's pinned memory.", map_from_host});
  table.push_back({"annotate_min_blocks_per_sm", "n", Function,
                   "Limits registers so that `n` blocks fit on a multiprocessor.",
                   [](Builder& b, const Args& args) {
                     b.kernel().min_blocks_per_sm = static_cast<int>(args.integer("n", 1));
                     return Value();
                   }});
  table.push_back({"annotate_pass_configs", "configs", Function,
                   "Sets options of the compiler; those given to the decorator win.", annotate_pass_configs});
  table.push_back({"annotate_compile_flags", "flags", Function, "Adds flags for the device's compiler.",
                   annotate_compile_flags});
  table.push_back({"annotate_l2_hit_ratio", "l2_hit_ratio_map", Function,
                   "Asks for that share of a tensor to stay in a GPU's L2 cache, from this kernel on.",
                   annotate_l2_hit_ratio});
  table.push_back({"prefetch_l1", "addr", Kernel, "Starts bringing an element's line into a GPU's L1 cache.",
                   [](Builder& b, const Args& args) { return prefetch(b, args, ir::Cache::L1); }});
  table.push_back({"prefetchu_l1", "addr", Kernel, "The same for the uniform cache.",
                   [](Builder& b, const Args& args) { return prefetch(b, args, ir::Cache::Uniform); }});
  table.push_back({"prefetch_l2", "addr, eviction_policy=None", Kernel,
                   "The same for the L2 cache, where the line may be marked to be evicted last.",
                   [](Builder& b, const Args& args) {
                     if (!args.has("eviction_policy")) return prefetch(b, args, ir::Cache::L2);
                     const bool last = args.choice("eviction_policy", {"evict_normal", "evict_last"}) == 1;
                     return prefetch(b, args, last ? ir::Cache::L2EvictLast : ir::Cache::L2EvictNormal);
                   }});
}

}  // namespace tl::lang::ops
