// Hopper's and Blackwell's asynchronous operations, and the mbarriers and fences that order them.
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "ir/instructions/hints.h"
#include "ir/places.h"
#include "lang/ops/families.h"
#include "lang/ops/warp_schedule.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"
#include "support/integer.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;
using ir::Scope;
using Mode = ir::Transfer::Mode;

constexpr int64_t kMostArrivals = (1 << 20) - 1;
constexpr int64_t kScaleWords = 128;

Expr word(Builder& b, const Args& args, std::string_view name) {
  return b.pin(convert(args.scalar(name), ir::kInt32));
}

Expr block_rank(Builder& b, const Args& args, std::string_view name) {
  const int size = b.kernel().cluster_size();
  if (const auto rank = as_integer(args[name]); rank && (*rank < 0 || *rank >= size))
    args.refuse(name, concat("the rank of one of the cluster's ", size, " blocks"));
  return word(b, args, name);
}

// ---- mbarriers ----

Value allocate_barriers(Builder& b, const Args& args, bool cluster_wide) {
  ir::Kernel::Mbarriers barriers{.cluster_wide = cluster_wide};
  for (const Value& count : items_of(args["arrive_count"])) {
    const Args one = args.with("arrive_count", count);
    barriers.arrivals.push_back(static_cast<int>(one.integer("arrive_count", 1, kMostArrivals)));
  }
  if (barriers.arrivals.empty()) args.refuse("arrive_count", "at least one count");
  const ir::Buffer array = b.allocate(
      {.dtype = ir::kUInt64, .scope = Scope::Shared, .shape = {ir::index(std::ssize(barriers.arrivals))}},
      Builder::Lifetime::Kernel);
  b.kernel().mbarriers.emplace(array, std::move(barriers));
  return array;
}

Value arrive(Builder& b, const Args& args) {
  ir::Exprs operands{to_barrier(b, args, "mbarrier")};
  if (args.has("cta_id")) {
    const Expr block = block_rank(b, args, "cta_id");
    if (b.kernel().cluster_size() > 1) operands.push_back(block);
  }
  return issue(b, ir::kMbarrierArrive, std::move(operands));
}

void add_barriers(Table& table) {
  table.push_back({"alloc_barrier", "arrive_count", Tile,
                   "An array of mbarriers, one for each count. A phase of one ends after that many arrivals.",
                   [](Builder& b, const Args& args) { return allocate_barriers(b, args, false); }});
  table.push_back({"alloc_cluster_barrier", "arrive_count", Tile,
                   "An array of mbarriers at which the other blocks of the cluster can arrive too.",
                   [](Builder& b, const Args& args) { return allocate_barriers(b, args, true); }});
  table.push_back({"mbarrier_arrive", "mbarrier, cta_id=None", Tile,
                   "Each thread arrives at an mbarrier of this block, or of block `cta_id`.", arrive});
  add_alias(table, "barrier_arrive", "mbarrier_arrive");
  add_alias(table, "ptx_arrive_cluster_barrier", "mbarrier_arrive");
  table.push_back({"mbarrier_wait_parity", "mbarrier, parity", Tile,
                   "Waits until the mbarrier's phase of this parity is over. The first phase has parity 0.",
                   [](Builder& b, const Args& args) {
                     const Expr parity = ir::binary(ir::Op::BitAnd, word(b, args, "parity"), 1);
                     return issue(b, ir::kMbarrierWait, {to_barrier(b, args, "mbarrier"), parity});
                   }});
  add_alias(table, "barrier_wait", "mbarrier_wait_parity");
  const auto add_expecting = [&](std::string_view name, const ir::Instruction& instruction,
                                 std::string_view doc) {
    table.push_back({name, "mbarrier, tx", Tile, doc, [&instruction](Builder& b, const Args& args) {
                       return issue(b, instruction, {to_barrier(b, args, "mbarrier"), word(b, args, "tx")});
                     }});
  };
  add_expecting("mbarrier_expect_tx", ir::kMbarrierExpect,
                "Makes the mbarrier's phase wait for `tx` more bytes.");
  add_expecting("mbarrier_arrive_expect_tx", ir::kMbarrierArriveExpect,
                "Expects `tx` more bytes, and arrives.");
  table.push_back({"cp_async_barrier_noinc", "barrier", Tile,
                   "Each thread arrives once its own asynchronous copies have landed.",
                   [](Builder& b, const Args& args) {
                     return issue(b, ir::kArriveAfterCopies, {to_barrier(b, args, "barrier")});
                   }});
  table.push_back({"named_barrier_arrive", "barrier_id, thread_count", Tile,
                   "Arrives at a numbered barrier of `T.sync_threads` without waiting.",
                   [](Builder& b, const Args& args) {
                     return issue(b, ir::kBarrierArrive,
                                  {word(b, args, "barrier_id"), word(b, args, "thread_count")});
                   }});
}

// ---- Copies ----

void require_scopes(const Args& args, const Operand& source, const Operand& destination, Scope from,
                    Scope to) {
  const auto where = [](Scope scope) { return concat("in ", scope, " memory"); };
  if (source.region.buffer->scope != from) args.refuse("src", where(from));
  if (destination.region.buffer->scope != to) args.refuse("dst", where(to));
}

int multicast_mask(Builder& b, const Args& args) {
  const int64_t all = (int64_t{1} << b.kernel().cluster_size()) - 1;
  return args.has("cluster_mask") ? static_cast<int>(args.integer("cluster_mask", 0, all)) : 0;
}

Value start_copy(Builder& b, const Args& args) {
  const Operand source = to_operand(b, args, "src"), destination = to_operand(b, args, "dst");
  const bool loads = source.region.buffer->scope == Scope::Global;
  require_scopes(args, source, destination, loads ? Scope::Global : Scope::Shared,
                 loads ? Scope::Shared : Scope::Global);
  ir::Transfer transfer = transfer_hints(args);
  transfer.mode = Mode::Started;
  transfer.multicast = multicast_mask(b, args);
  if (loads) transfer.barrier = to_barrier(b, args, "barrier");
  transfer.arrives = loads && known_truth(args.hint("", "emit_arrive")) == true;
  if (!loads && transfer.multicast) args.refuse("cluster_mask", "left out for a store");
  if (args.has("leader_scope_threads")) {
    transfer.leader_every = static_cast<int>(args.integer("leader_scope_threads", 1));
    if (transfer.leader_every % 32 != 0) args.refuse("leader_scope_threads", "a multiple of 32");
  }
  copy(b, source, destination, {}, transfer);
  return {};
}

Value copy_in_cluster(Builder& b, const Args& args) {
  const Operand source = to_operand(b, args, "src"), destination = to_operand(b, args, "dst");
  ir::Transfer transfer = transfer_hints(args);
  if (args.has("dst_block")) {
    if (args.has("cluster_mask")) args.refuse("cluster_mask", "left out when `dst_block` is given");
    require_scopes(args, source, destination, Scope::Shared, Scope::Shared);
    transfer.block = block_rank(b, args, "dst_block");
    if (args.has("remote_barrier")) transfer.barrier = to_barrier(b, args, "remote_barrier");
  } else if (args.has("remote_barrier")) {
    args.refuse("dst_block", "given along with `remote_barrier`");
  } else if (args.has("cluster_mask")) {
    require_scopes(args, source, destination, Scope::Global, Scope::Shared);
    transfer.mode = Mode::Awaited;
    transfer.multicast = multicast_mask(b, args);
  }
  copy(b, source, destination, loop_hints(args), transfer);
  return {};
}

Value copy_four_rows(Builder& b, const Args& args, bool gathers) {
  const std::string_view tensor_name = gathers ? "src" : "dst", tile_name = gathers ? "dst" : "src";
  const ir::Buffer& tensor = args.buffer(tensor_name);
  const ir::Buffer& tile = args.buffer(tile_name);
  if (tensor->scope != Scope::Global || tensor->shape.size() != 2)
    args.refuse(tensor_name, "a tensor with two axes");
  if (tile->scope != Scope::Shared || tile->shape.size() != 2 || !ir::is_int(tile->shape[0], 4) ||
      tile->dtype != tensor->dtype)
    args.refuse(tile_name, concat("a shared tile of four rows of ", tensor->dtype));
  ir::Transfer transfer = transfer_hints(args);
  transfer.mode = Mode::Started;
  transfer.rows = b.pin(args.indices("rows"));
  if (transfer.rows.size() != 4) args.refuse("rows", "four indices");
  if (gathers) transfer.barrier = to_barrier(b, args, "barrier");
  const ir::Region rows{tensor, {ir::index(0), b.pin(args.index("col"))}, tile->shape};
  b.emit(gathers ? ir::Copy{rows, ir::Region::whole(tile), 0, transfer}
                 : ir::Copy{ir::Region::whole(tile), rows, 0, transfer});
  return {};
}

void add_transfers(Table& table) {
  table.push_back({"tma_copy",
                   "src, dst, *, barrier=None, cluster_mask=None, leader_scope_threads=None, "
                   "eviction_policy=None, annotations=None",
                   Tile,
                   "Starts a copy between global and shared memory. A load holds up the phase of `barrier` "
                   "until it has landed; a store is awaited by `T.tma_store_wait`.",
                   start_copy});
  table.push_back(
      {"copy_cluster",
       "src, dst, *, dst_block=None, cluster_mask=None, remote_barrier=None, eviction_policy=None, "
       "coalesced_width=None, annotations=None, loop_layout=None",
       Tile,
       "Copies to the shared memory of block `dst_block` and arrives at its `remote_barrier`, or "
       "loads one tile for all the blocks in `cluster_mask`.",
       copy_in_cluster});
  table.push_back(
      {"tma_gather4", "src, dst, col, rows, *, barrier, swizzle=None, eviction_policy=None, annotations=None",
       Tile, "Starts loading parts of four rows. The mbarrier must be told to expect their bytes.",
       [](Builder& b, const Args& args) { return copy_four_rows(b, args, true); }});
  table.push_back({"tma_scatter4",
                   "src, dst, col, rows, *, swizzle=None, eviction_policy=None, annotations=None", Tile,
                   "Starts storing parts of four rows.",
                   [](Builder& b, const Args& args) { return copy_four_rows(b, args, false); }});
  table.push_back(
      {"tma_gather4_bytes", "K_box, dtype", Anywhere, "The bytes that `T.tma_gather4` moves.",
       [](Builder&, const Args& args) { return args.integer("K_box", 1) * args.dtype("dtype").bits / 2; }});
  table.push_back(
      {"tma_store_wait", "count=0, read=True", Tile,
       "Waits until at most `count` groups of stores still read their tiles, or still run at all.",
       [](Builder& b, const Args& args) {
         return issue(b, ir::kStoreWait, {},
                      {static_cast<int>(args.integer("count", 0, INT32_MAX)), args.flag("read")});
       }});
}

// ---- Scale factors in tensor memory ----

/// Calls `each` with the number of every run of 128 words in `smem_src`, and a way to index it.
void for_each_scale_chunk(Builder& b, const Args& args,
                          const std::function<void(int64_t, const std::function<Expr(const Expr&)>&)>& each) {
  const ir::Region words = to_tile(b, args, "smem_src");
  const int64_t count = product(*ir::as_ints(words.extents));
  if (words.buffer->scope != Scope::Shared || words.buffer->dtype.bits != 32 || count % kScaleWords != 0)
    args.refuse("smem_src", "a multiple of 128 32-bit words in shared memory");
  for (int64_t chunk = 0; chunk < count / kScaleWords; ++chunk) {
    each(chunk, [&](const Expr& position) {
      return ir::load(words.buffer, words.at(ir::unflatten(position + chunk * kScaleWords, words.extents)));
    });
  }
}

Value copy_scales(Builder& b, const Args& args) {
  const ir::Region columns = to_operand(b, args, "tmem_dst").region;
  if (columns.buffer->scope != Scope::TensorMemory || columns.buffer->dtype.bits != 32)
    args.refuse("tmem_dst", "a tile of 32-bit words in tensor memory");
  if (args.flag("use_2cta") && b.kernel().cluster_size() != 2)
    args.refuse("use_2cta", "false without a pair");
  for_each_scale_chunk(b, args, [&](int64_t chunk, const auto& at) {
    const Expr first = at(ir::index(0));
    ir::Exprs to = columns.origin;
    to.back() = to.back() + b.pin(args.index("tmem_col_offset")) + 4 * chunk;
    issue(b, ir::kCopyScales,
          {ir::address(first->buffer, first->args, ir::Access::Read, kScaleWords),
           ir::address(columns.buffer, to, ir::Access::Write), ir::bool_const(args.flag("use_2cta"))});
  });
  return {};
}

Value transpose_scales(Builder& b, const Args& args) {
  const Expr lane = thread_number(b) % 32;
  for_each_scale_chunk(b, args, [&](int64_t, const auto& at) {
    // Each quarter of the warp takes the rows in an order of its own, so that stores hit distinct banks.
    const auto row = [&](int step) { return lane / 8 ^ step; };
    ir::Exprs held;
    for (int step = 0; step < 4; ++step) held.push_back(b.let(at(row(step) * 32 + lane)));
    b.evaluate(ir::warp(ir::WarpOp::Sync, {ir::int_const(UINT32_MAX, ir::kUInt32)}));
    for (int step = 0; step < 4; ++step) store(b, at(lane * 4 + row(step)), held[step]);
  });
  return {};
}

void add_tensor_memory(Table& table) {
  table.push_back({"tcgen05_mma_arrive", "mbar, arrive_2cta=False", Tile,
                   "Arrives once, when the MMAs started so far are complete.",
                   [](Builder& b, const Args& args) {
                     return issue(b, ir::kArriveAfterMma,
                                  {to_barrier(b, args, "mbar"), ir::bool_const(args.flag("arrive_2cta"))});
                   }});
  table.push_back({"tcgen05_cp_warpx4", "smem_src, tmem_dst, tmem_col_offset=0, *, use_2cta=False", Tile,
                   "Starts copying scale factors to tensor memory: four columns for each 128 words.",
                   copy_scales});
  table.push_back(
      {"tcgen05_sf_warp_transpose", "smem_src", Tile,
       "One warp puts each 128 words of scale factors in the order that `T.tcgen05_cp_warpx4` reads.",
       transpose_scales});
  table.push_back(
      {"deallocate_tmem", "tmem", Tile,
       "Says that a tile is no longer needed. A block's tensor memory is freed with its last tile.",
       [](Builder& b, const Args& args) {
         if (args.buffer("tmem")->scope != Scope::TensorMemory)
           args.refuse("tmem", "a tile from `T.alloc_tmem`");
         return issue(b, ir::kFreeTile, {ir::start_of(args.buffer("tmem"), ir::Access::Read)});
       }});
}

// ---- Launches and registers ----

Expr launch_answer(Builder& b, const Args& args, ir::Access access) {
  const ir::Region answer = to_tile(b, args, "result");
  if (answer.buffer->scope != Scope::Shared || answer.buffer->dtype.bits != 32 ||
      product(ir::static_shape(answer.buffer)) % 4 != 0)
    args.refuse("result", "four 32-bit words in shared memory");
  return ir::address(answer.buffer, answer.origin, access, 4);
}

void add_launch_control(Table& table) {
  for (const bool everywhere : {false, true}) {
    table.push_back(
        {everywhere ? "clc_try_cancel_multicast" : "clc_try_cancel", "result, mbarrier", Tile,
         "Asks to take over a cluster that has not started. The answer is 16 bytes for the mbarrier.",
         [everywhere](Builder& b, const Args& args) {
           return issue(b, ir::kCancelLaunch,
                        {launch_answer(b, args, ir::Access::Write), to_barrier(b, args, "mbarrier"),
                         ir::bool_const(everywhere)});
         }});
  }
  constexpr std::string_view kQueries[] = {"clc_get_first_ctaid_x", "clc_get_first_ctaid_y",
                                           "clc_get_first_ctaid_z", "clc_is_canceled"};
  for (int field = 0; field < 4; ++field) {
    table.push_back(
        {kQueries[field], "result", Tile, "Reads the answer of `T.clc_try_cancel`.",
         [field](Builder& b, const Args& args) {
           return b.let(ir::call(ir::kCancelledLaunch, {launch_answer(b, args, ir::Access::Read)}, {field}));
         }});
  }
}

int register_count(const Args& args) {
  const int64_t count = args.integer("reg_count", 24, 256);
  if (count % 8 != 0) args.refuse("reg_count", "a multiple of 8");
  return static_cast<int>(count);
}

void add_register_budgets(Table& table) {
  const auto set = [](Builder& b, const Args& args, bool more) {
    return issue(b, ir::kSetRegisters, {}, {register_count(args), more});
  };
  constexpr std::string_view kSetDoc = "Changes how many registers each thread of the warp group may use.";
  table.push_back({"set_max_nreg", "reg_count, is_inc", Tile, kSetDoc,
                   [set](Builder& b, const Args& args) { return set(b, args, args.flag("is_inc")); }});
  table.push_back({"inc_max_nreg", "reg_count", Tile, kSetDoc,
                   [set](Builder& b, const Args& args) { return set(b, args, true); }});
  table.push_back({"dec_max_nreg", "reg_count", Tile, kSetDoc,
                   [set](Builder& b, const Args& args) { return set(b, args, false); }});

  const auto budgets = [](Builder& b) -> std::pair<int, int>& {
    auto& chosen = b.kernel().role_registers;
    return chosen ? *chosen : chosen.emplace(24, 240);
  };
  table.push_back({"annotate_producer_reg_dealloc", "reg_count=24", Function,
                   "Chooses the registers of the warps that the compiler adds to load tiles.",
                   [budgets](Builder& b, const Args& args) {
                     budgets(b).first = register_count(args);
                     return Value();
                   }});
  table.push_back({"annotate_consumer_reg_alloc", "reg_count=240", Function,
                   "Chooses the most registers for the other warps, when the compiler adds some.",
                   [budgets](Builder& b, const Args& args) {
                     budgets(b).second = register_count(args);
                     return Value();
                   }});
  table.push_back({"disable_warp_group_reg_alloc", "", Function,
                   "Leaves every warp the registers that it was launched with.", [](Builder& b, const Args&) {
                     b.kernel().role_registers = {0, 0};
                     return Value();
                   }});
  add_alias(table, "no_set_max_nreg", "disable_warp_group_reg_alloc");
}

void add_fences_and_waits(Table& table) {
  const auto add = [&](std::string_view name, std::vector<const ir::Instruction*> steps,
                       std::string_view doc) {
    table.push_back({name, "", Tile, doc, [steps = std::move(steps)](Builder& b, const Args&) {
                       for (const ir::Instruction* step : steps) issue(b, *step);
                       return Value();
                     }});
  };
  add("tma_store_arrive", {&ir::kStoreCommit}, "Ends a group of stores, for `T.tma_store_wait` to count.");
  add("fence_proxy_async", {&ir::kProxyFence},
      "Shows the thread's stores to TMA and asynchronous MMAs. The compiler adds these where needed.");
  add("cluster_arrive", {&ir::kClusterArrive}, "Arrives at the cluster's barrier.");
  add_alias(table, "cluster_arrive_relaxed", "cluster_arrive");
  add("cluster_wait", {&ir::kClusterWait}, "Waits until every thread of the cluster has arrived.");
  add("cluster_sync", {&ir::kClusterArrive, &ir::kClusterWait}, "Waits for every thread of the cluster.");
  add("pdl_trigger", {&ir::kLaunchDependents}, "Lets the next kernel of the stream start early.");
  add("pdl_sync", {&ir::kWaitForPrerequisites}, "Waits for the kernel before this one in the stream.");
  for (const std::string_view name :
       {"tcgen05_before_thread_sync", "tcgen05_after_thread_sync", "ptx_fence_barrier_init"})
    add(name, {}, "Does nothing, since the compiler puts this instruction wherever it is needed.");
  table.push_back({"wait_wgmma", "id", Tile,
                   "Waits until at most `id` of the started `wgmma` groups still run.",
                   [](Builder& b, const Args& args) {
                     return issue(b, ir::kMmaWait, {}, {static_cast<int>(args.integer("id", 0, 7))});
                   }});
  table.push_back(
      {"warpgroup_wait", "num_mma", Tile, "The same as `T.wait_wgmma`.", [](Builder& b, const Args& args) {
         return issue(b, ir::kMmaWait, {}, {static_cast<int>(args.integer("num_mma", 0, 7))});
       }});
}

}  // namespace

void add_async(Table& table) {
  add_barriers(table);
  add_transfers(table);
  add_tensor_memory(table);
  add_launch_control(table);
  add_register_budgets(table);
  add_fences_and_waits(table);
  add_warp_schedule(table);
}

}  // namespace tl::lang::ops
