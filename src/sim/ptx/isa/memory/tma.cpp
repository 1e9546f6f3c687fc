#include <utility>

#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/memory/atomics.h"
#include "sim/ptx/isa/memory/tensor_boxes.h"

// Copies by TMA. Those into shared memory count their bytes on an mbarrier; those into global memory are
// waited for in groups.
namespace tl::sim::ptx::isa {
namespace {

constexpr uint32_t kPieceBytes = 16;
constexpr uint8_t kAbsent = 0;

struct TmaCopy {
  int32_t to_offset, from_offset, barrier_offset;
  Space to, from;
  uint8_t rank = 0;  ///< Of the tensor; 0 for a plain run of bytes.
  BoxMode mode = BoxMode::Tile;
  /// Where operands are among the inputs. The destination is first; coordinates follow their map.
  uint8_t source = kAbsent, size = kAbsent, barrier = kAbsent, offsets = kAbsent, mask = kAbsent;
  bool counts_in_pair = false;
  std::optional<Operation> operation;
  Type type;

  [[nodiscard]] bool stores() const { return to == Space::Global; }
  [[nodiscard]] int coordinates() const { return mode == BoxMode::FourRows ? 5 : rank; }
};

/// Each thread's groups of copies.
struct StoreGroups : Extension {
  struct Thread {
    Agent reads, writes;
  };
  std::array<Thread, kWarpSize> threads;
};

/// A block's shared memory goes to another once it exits, so no copy may still be reading it.
struct UnfinishedReads : Extension {
  void warp_exited(Block& block) override {
    if (block.live_warps() != 0) return;
    block.order.synchronise_block();
    for (const auto& [agent, read] : latest) {
      if (block.order.concurrent(read, 0, 0) == 0 || block.device.ignored.at(read.pc)) continue;
      throw Fault(Fault::Kind::Race, "a block exits while a copy may still be reading its shared memory",
                  {report::note(block, read, "asynchronous read")},
                  "commit the copy's group and wait for it; `.read` is enough");
    }
  }

  std::map<uint32_t, Touch> latest;
};

/// What one copy moves, once its operands have been read.
struct Job {
  std::vector<Piece> pieces;
  uint32_t far_bytes = kPieceBytes;  ///< Of a whole piece's counterpart.
  Payload::Row filler{};
  std::optional<Operation> operation;
  Type type;
};

Type type_of(const TensorMap& map) {
  constexpr std::array kNames{"u8",  "u16", "u32",  "s32", "u64", "s64", "f16", "f32",
                              "f32", "f64", "bf16", "f32", "f32", "u8",  "u8",  "u8"};
  return Type::named(kNames[map.element]).value_or(Type{});
}

Job tensor_job(const Issuer& by, const TmaCopy& copy, uint64_t near) {
  const size_t first = copy.stores() ? 0 : copy.source;
  const TensorMap map = fetch_map(by, by.input(first) + (copy.stores() ? copy.to_offset : copy.from_offset));
  if (map.rank() != copy.rank)
    by.invalid("a copy of ", int{copy.rank}, " axes is given a tensor map of ", map.rank());
  std::vector<int64_t> coordinates;
  for (int i = 1; i <= copy.coordinates(); ++i)
    coordinates.push_back(static_cast<int32_t>(by.word(first + i)));
  for (int i = 0; copy.offsets != kAbsent && i < copy.rank - 2; ++i)
    coordinates.push_back(by.word(copy.offsets + i) & 0xffff);
  if (copy.stores() && std::ranges::min(coordinates) < 0)
    by.invalid("a box cannot be stored at the negative coordinate ", std::ranges::min(coordinates));
  if (copy.stores() && map.padded()) by.invalid("padded elements cannot be stored");
  if (copy.operation && (map.element < TensorMap::U32 || map.element >= TensorMap::B4))
    by.invalid("the tensor map's type cannot be reduced");

  Job job{cut_box(by, map, copy.mode, coordinates, shared_address::offset(near)),
          map.padded() ? 8 : kPieceBytes,
          {},
          copy.operation,
          type_of(map)};
  // Measured on an H100, in Triton's issue 11583: loads clip exactly, but stores do not.
  const auto is_cut = [](const Piece& piece) { return piece.bytes % kPieceBytes != 0; };
  if (const auto cut = std::ranges::find_if(job.pieces, is_cut); copy.stores() && cut != job.pieces.end()) {
    report::raise(
        Fault::Kind::OutOfBounds, by.warp, by.instruction, by.lane,
        concat("a TMA store overwrites the ", kPieceBytes - cut->bytes, " bytes after the row that ends at ",
               by.place(cut->address + cut->bytes - std::max<int>(map.element_bits() / 8, 1))),
        "TMA stores whole pieces of 16 bytes, so a tensor's rows must end on a multiple of 16 bytes");
  }
  for (uint32_t byte = 0; map.fill != 0 && byte < kPieceBytes; ++byte)
    job.filler[byte] = std::byte(byte % 2 != 0 ? 0x7f : 0xf7);  // NaN in every type.
  return job;
}

/// `near` is where the pieces' offsets count from.
Job job_of(const Issuer& by, const TmaCopy& copy, uint64_t near) {
  if (copy.rank != 0) return tensor_job(by, copy, near);
  const uint64_t far = copy.stores() ? by.address(0, {copy.to, copy.to_offset})
                                     : by.address(copy.source, {copy.from, copy.from_offset});
  const uint32_t bytes = by.word(copy.size);
  if (bytes % kPieceBytes != 0)
    by.raise(Fault::Kind::Misaligned, "a TMA copy moves a multiple of 16 bytes, not ", bytes);
  if (bytes > by.warp.block.shared.bytes.size())
    by.raise(Fault::Kind::OutOfBounds, "a TMA copy of ", bytes,
             " bytes is larger than the block's shared memory");
  Job job{.operation = copy.operation, .type = copy.type};
  for (uint32_t offset = 0; offset < bytes; offset += kPieceBytes)
    job.pieces.push_back({offset, kPieceBytes, far + offset});
  return job;
}

void deliver(const Issuer& by, const Job& job, Access& access, Payload& payload) {
  if (!job.operation) return store(by.warp, by.instruction, access, payload);
  access.consistency.strong = true;
  const auto apply = [&, operation = *job.operation](int, const Payload::Row& operand, bool is_global,
                                                     Payload::Row& value) {
    combine(operation, job.type, kPieceBytes, operand, is_global, value);
  };
  update(by.warp, by.instruction, access, {std::cref(apply), false, true}, payload);
}

/// Moves the pieces 32 at a time. `near` and `far` are empty accesses, which say who makes them.
void move(const Issuer& by, const Job& job, uint64_t start, const Access& near, const Access& far,
          bool outwards) {
  const Tracer* tracer = by.warp.block.device.tracer;
  if (tracer != nullptr && !tracer->follows_copy(by.instruction)) return;
  for (size_t first = 0; first < job.pieces.size(); first += kWarpSize) {
    Access here = near, there = far;
    Register sizes;
    Payload payload;
    there.partial = &sizes;
    for (const Piece& piece :
         std::span(job.pieces).subspan(first, std::min<size_t>(kWarpSize, job.pieces.size() - first))) {
      const int index = here.add(start + static_cast<int32_t>(piece.offset));
      there.addresses[index] = piece.address;
      there.lanes |= piece.bytes != 0 ? lane_bit(index) : 0;
      sizes[index] = piece.bytes;
      payload.data[index] = job.filler;
    }
    load(by.warp, by.instruction, outwards ? here : there, payload);
    deliver(by, job, outwards ? there : here, payload);
  }
}

void copy_out(const Issuer& by) {
  const auto copy = by.instruction.options<TmaCopy>();
  const uint64_t start = by.address(copy.source, {copy.from, copy.from_offset});
  const Job job = job_of(by, copy, start);
  auto& [reads, writes] = by.warp.extensions.get<StoreGroups>().threads[by.lane];
  const Touch read = by.touch(reads);
  by.warp.block.extensions.get<UnfinishedReads>().latest[read.agent()] = read;
  move(by, job, start, {read, Space::Shared, kPieceBytes}, {by.touch(writes), Space::Global, kPieceBytes},
       true);
}

void copy_in(const Issuer& by) {
  const auto copy = by.instruction.options<TmaCopy>();
  const uint64_t start = by.address(0, {copy.to, copy.to_offset}),
                 mbarrier = by.address(copy.barrier, {copy.to, copy.barrier_offset});
  const Job job = job_of(by, copy, start);
  const uint32_t rank = shared_address::rank(start), mbarrier_rank = shared_address::rank(mbarrier),
                 pair_bit = copy.counts_in_pair ? 1 : 0;
  if (copy.mask == kAbsent && (rank | pair_bit) != (mbarrier_rank | pair_bit))
    by.invalid("a copy's destination and its mbarrier are in different blocks");

  bool counted = true;
  const auto copy_to = [&](uint32_t target) {
    Mbarrier& barrier = Mbarrier::at(
        by, shared_address::in_rank(mbarrier, (target & ~pair_bit) | (mbarrier_rank & pair_bit)));
    const Touch touch = by.touch(barrier.agent_for(by.warp));
    Access source(touch, copy.from, job.far_bytes);
    source.counted = std::exchange(counted, false);
    move(by, job, shared_address::in_rank(start, target), {touch, copy.to, kPieceBytes}, source, false);
    barrier.complete(by, std::ssize(job.pieces) * job.far_bytes);
  };
  if (copy.mask == kAbsent) return copy_to(rank);
  for (const int target : each(by.word(copy.mask) & 0xffff)) copy_to(target);
}

void decode_box_mode(Decoder& d, TmaCopy& copy) {
  using enum BoxMode;
  constexpr std::array kModes{Tile, FourRows, FourRows, Im2col, Im2col};
  copy.rank = 1 + d.require_one({"1d", "2d", "3d", "4d", "5d"});
  copy.mode =
      kModes[d.take_one({"tile", "tile::gather4", "tile::scatter4", "im2col", "im2col_no_offs"}).value_or(0)];
  if ((copy.mode == FourRows && copy.rank != 2) || (copy.mode == Im2col && copy.rank < 3))
    d.malformed("has the wrong number of axes for its mode");
}

template <bool kReduces>
void decode_copy(Decoder& d) {
  TmaCopy copy{.to = d.space(), .from = d.space()};
  if (copy.to == Space::Generic || copy.from == Space::Generic) d.malformed("needs two state spaces");
  if (d.take("tensor")) decode_box_mode(d, copy);
  if (kReduces) {
    copy.operation = decode_operation(d);
    d.take("noftz");
    if (copy.rank == 0) copy.type = d.type("b32 b64 u32 u64 s32 s64 f16 bf16 f32 f64");
  }
  const auto next_input = [&] { return static_cast<uint8_t>(d.instruction.in.size()); };
  const auto address = [&](Space space) {
    const bool is_tensor = copy.rank != 0 && space == Space::Global;
    return static_cast<int32_t>((is_tensor ? d.tensor_address(copy.coordinates()) : d.address(space)).offset);
  };
  copy.to_offset = address(copy.to);
  copy.source = next_input();
  copy.from_offset = address(copy.from);
  if (copy.rank == 0) {
    copy.size = next_input();
    d.decisive_input(kU32);
  }
  if (copy.stores()) {
    d.require_one({"bulk_group"});
  } else {
    d.require_one({"mbarrier::complete_tx::bytes"});
    copy.counts_in_pair = d.take_one({"cta_group::1", "cta_group::2"}) == 1;
    copy.barrier = next_input();
    copy.barrier_offset = address(copy.to);
    if (copy.mode == BoxMode::Im2col) {
      copy.offsets = next_input();
      d.inputs(kU32, copy.rank - 2);
    }
    if (d.take("multicast::cluster")) {
      copy.mask = next_input();
      d.decisive_input(kU32);
    }
  }
  if (d.take("L2::cache_hint")) d.skip_operand();
  d.instruction.set_options(copy);
  d.instruction.run = copy.stores() ? each_thread<copy_out> : each_thread<copy_in>;
}

/// A prefetch changes only timing.
void decode_prefetch(Decoder& d) {
  TmaCopy copy{};
  if (d.take("tensor")) decode_box_mode(d, copy);
  d.ignore({"L2", "global"});
  while (d.peek() != nullptr) d.skip_operand();
  d.instruction.run = [](Warp&, const Instruction&, Lanes) {};
}

void commit(const Issuer& by) {
  auto& [reads, writes] = by.warp.extensions.get<StoreGroups>().threads[by.lane];
  ++reads.step;
  ++writes.step;
}

void wait(const Issuer& by) {
  const uint32_t newest = by.instruction.groups_left;
  const auto reads_only = by.instruction.options<bool>();
  const auto& [reads, writes] = by.warp.extensions.get<StoreGroups>().threads[by.lane];
  if (reads.number == 0 || reads.step <= newest) return;
  const Lanes lane = by.warp.widened(lane_bit(by.lane));
  by.warp.block.order.wait(by.warp.index, lane, reads, reads.step - newest);
  if (!reads_only) by.warp.block.order.wait(by.warp.index, lane, writes, writes.step - newest);
}

void decode_wait(Decoder& d) {
  d.groups_left();
  d.instruction.set_options(d.take("read"));
  d.instruction.run = each_thread<wait>;
}

void clear(const Issuer& by) {
  const uint64_t start = by.address(0, by.instruction.options<Decoder::Address>());
  if (by.input(1) % 8 != 0)
    by.raise(Fault::Kind::Misaligned, "`st.bulk` clears a multiple of 8 bytes, not ", by.input(1));
  const Payload zeros{};
  for (uint64_t done = 0; done < by.input(1);) {
    Access access(by.touch(), Space::Shared, 8);
    for (; done < by.input(1) && access.lanes != kAllLanes; done += 8) access.add(start + done);
    store(by.warp, by.instruction, access, zeros);
  }
}

void decode_clear(Decoder& d) {
  d.take("weak");
  d.instruction.set_options(d.address(d.space()));
  d.decisive_input(kU64);
  if (d.immediate() != 0) d.malformed("can store only zeros");
  d.instruction.run = each_thread<clear>;
}

constexpr Opcode kOpcodes[] = {
    {"cp.async.bulk", decode_copy<false>},
    {"cp.reduce.async.bulk", decode_copy<true>},
    {"cp.async.bulk.prefetch", decode_prefetch},
    {"cp.async.bulk.commit_group", [](Decoder& d) { d.instruction.run = each_thread<commit>; }},
    {"cp.async.bulk.wait_group", decode_wait},
    {"st.bulk", decode_clear},
};

}  // namespace

Family tma() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
