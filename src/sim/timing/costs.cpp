#include "sim/timing/costs.h"

#include <charconv>
#include <ranges>

namespace tl::sim::timing {
namespace {

/// The kinds of type that cost differently, as bits.
enum Types : uint8_t {
  kPredicates = 1,
  kNarrow = 2,
  kWide = 4,
  kHalves = 8,
  kSingles = 16,
  kDoubles = 32,
  kAll = 255
};

Types kind_of(ptx::Type type) {
  if (type.kind == ptx::Type::Kind::Predicate) return kPredicates;
  if (!type.is_float()) return type.bits() <= 32 ? kNarrow : kWide;
  return type.element_bits == 64 ? kDoubles : type.element_bits == 32 ? kSingles : kHalves;
}

std::vector<ptx::Type> types_in(std::string_view opcode) {
  std::vector<ptx::Type> types;
  for (const auto word : std::views::split(opcode, '.')) {
    if (const auto type = ptx::Type::named({word.begin(), word.end()})) types.push_back(*type);
  }
  return types;
}

constexpr Cost kFree{Kind::Rename, Unit::Any, 0, 0, 0};
constexpr Cost on(Unit unit, float slots = 1, Shape shape = Shape::Other) {
  return {Kind::Compute, unit, slots, slots, slots, shape};
}
/// A sequence around some special functions.
constexpr Cost special(float slots, float uses, float steps) {
  return {Kind::Compute, Unit::Special, slots, uses, steps};
}
constexpr Cost of_kind(Kind kind, Queue queue = Queue::Copies, float slots = 1) {
  return {.kind = kind, .slots = slots, .queue = queue};
}

struct Entry {
  std::string_view names;  ///< Separated by spaces. Each is the start of an opcode.
  int types;               ///< Of the opcode's last type.
  Cost cost;
  std::string_view modifier;  ///< If the entry needs one.
};

using enum Unit;
using enum Kind;
using enum Queue;

/// The first entry that fits counts. The sequences are those that ptxas 12.8 writes for ordinary operands.
/// Sums, products and left shifts of integers can go to either of two units.
constexpr Entry kEntries[] = {
    {"mov cvta ld.param ld.const createpolicy prefetch prefetchu griddepcontrol bar.warp.sync", kAll, kFree},
    {"and or xor not", kPredicates, on(Integer, 0.4F)},
    {"and or xor not", kWide, on(Integer, 2, Shape::Logic)},
    {"and or xor not", kAll, on(Integer, 1, Shape::Logic)},
    {"add sub neg", kNarrow, on(Any, 1, Shape::Sum)},
    {"add sub neg", kWide, {Compute, Any, 2, 2, 1.5F, Shape::Sum}},
    {"mul shl", kNarrow, on(Any, 1, Shape::Scale)},
    {"shl", kWide, on(Any, 2, Shape::Scale)},
    {"mul mad", kWide, on(Any, 3)},
    {"mad", kNarrow, on(Any)},
    {"div rem", kNarrow, special(20, 3, 14)},
    {"div rem", kWide, special(30, 3, 18)},
    {"popc clz brev bfind fns", kAll, special(1, 1, 1)},
    {"neg abs", kHalves | kSingles | kDoubles, kFree},
    {"add sub", kHalves | kSingles, on(Float), "rn"},
    {"mul", kHalves | kSingles, on(Float), "rn"},
    {"add sub", kHalves | kSingles, on(Float, 1, Shape::FloatSum)},
    {"mul", kHalves | kSingles, on(Float, 1, Shape::FloatProduct)},
    {"fma mad", kHalves | kSingles, on(Float)},
    {"add sub mul fma mad min max setp", kDoubles, on(Double)},
    {"div rcp sqrt rsqrt", kDoubles, {Compute, Double, 14, 9, 20}},
    {"div", kSingles, special(2, 1, 2), "approx"},
    {"div", kSingles, special(4, 1, 4), "full"},
    {"div", kSingles, special(10, 1, 12)},
    {"rcp sqrt", kSingles, special(1, 1, 1), "approx"},
    {"rcp sqrt", kSingles, special(8, 1, 10)},
    {"ex2 lg2 rsqrt", kSingles, special(1, 1, 1), "ftz"},
    {"ex2 lg2 rsqrt", kSingles, special(4, 1, 4)},
    {"sin cos", kAll, special(2, 1, 2)},
    {"ex2 tanh", kAll, special(1, 1, 1)},
    {"shfl movmatrix redux match", kAll, on(LoadStore)},
    {"tcgen05.ld tcgen05.st", kAll, on(Any, 4)},
    {"bra brx ret exit trap", kAll, of_kind(Branch)},
    {"ld ldu ldmatrix", kAll, of_kind(Load)},
    {"st.async red.async clusterlaunchcontrol.try_cancel", kAll, of_kind(BulkCopy)},
    {"st stmatrix", kAll, of_kind(Store)},
    {"atom red", kAll, of_kind(Atomic)},
    {"cp.async.bulk.commit_group", kAll, of_kind(Commit, BulkStores)},
    {"cp.async.bulk.wait_group", kAll, of_kind(Wait, BulkStores)},
    {"cp.async.bulk.prefetch", kAll, on(Any)},
    {"cp.async.bulk cp.reduce.async.bulk", kAll, of_kind(BulkCopy, BulkStores, 6)},
    {"cp.async.commit_group", kAll, of_kind(Commit)},
    {"cp.async.wait_group", kAll, of_kind(Wait)},
    {"cp.async.wait_all", kAll, of_kind(CommitAndWait, Copies, 2)},
    {"cp.async.mbarrier", kAll, of_kind(ArriveAfter)},
    {"cp.async", kAll, of_kind(AsyncCopy)},
    {"wgmma.mma_async tcgen05.mma", kAll, of_kind(AsyncMma, Mmas, 3)},
    {"wgmma.commit_group", kAll, of_kind(Commit, Mmas, 0)},
    {"wgmma.wait_group", kAll, of_kind(Wait, Mmas)},
    {"tcgen05.commit", kAll, of_kind(ArriveAfter, Mmas)},
    {"bar barrier mbarrier tcgen05.alloc tcgen05.dealloc tensormap fence.proxy.tensormap::generic", kAll,
     of_kind(Barrier)},
    {"fence membar wgmma tcgen05 setmaxnreg", kAll, of_kind(Fence)},
    {"setp selp min max shr", kWide, on(Integer, 2)},
};

bool starts_with_words(std::string_view opcode, std::string_view name) {
  return opcode.starts_with(name) && (opcode.size() == name.size() || opcode[name.size()] == '.');
}

Cost conversion(ptx::Type to, ptx::Type from, int sm) {
  if (!to.is_float() && !from.is_float()) return to.bits() <= from.bits() ? kFree : on(Any, 1, Shape::Scale);
  if (kind_of(from) == kHalves && kind_of(to) == kSingles) return on(Any);
  // Neighbours are narrowed in pairs.
  if (from.is_float() && kind_of(to) == kHalves) return on(Integer, to.elements == 2 ? 1 : 0.6F);
  if (kind_of(from) == kNarrow && kind_of(to) == kSingles && sm > 80) return on(Integer);
  return special(1, 1, 1);
}

/// Such as `m16n8k16`. Each warp of a `wgmma` has 16 of its rows.
Cost multiplication(std::string_view opcode, Cost cost, ptx::Type operand) {
  const std::string_view shape =
      opcode.substr(opcode.find('n', opcode.find_first_of("0123456789", opcode.find(".m"))));
  const auto number_after = [](std::string_view text, char letter) {
    int value = 0;
    std::from_chars(text.data() + text.find(letter) + 1, text.data() + text.size(), value);
    return static_cast<float>(value);
  };
  const float rows = opcode.find(".m8n") != std::string_view::npos ? 8 : 16;
  const bool is_sparse = has_words(opcode, "sp") || has_words(opcode, "sp::ordered_metadata");
  const auto bits = static_cast<float>(operand.bits() == 64 ? 256 : operand.bits());
  cost.unit = Tensor;
  cost.uses = rows * number_after(shape, 'n') * number_after(shape, 'k') * bits / (16 * 8 * 16 * 16) /
              (is_sparse ? 2.0F : 1.0F);
  return cost;
}

}  // namespace

bool has_words(std::string_view opcode, std::string_view words) {
  for (size_t dot = 0; dot != std::string_view::npos; dot = opcode.find('.', dot + 1)) {
    if (starts_with_words(opcode.substr(dot + (dot != 0 ? 1 : 0)), words)) return true;
  }
  return false;
}

Cost cost_of(const ptx::Instruction& instruction, std::string_view opcode, int sm) {
  if (instruction.implicit) return kFree;
  if (instruction.flow == ptx::Flow::Branch || instruction.flow == ptx::Flow::Exit) return of_kind(Branch);
  const std::vector<ptx::Type> types = types_in(opcode);
  if (starts_with_words(opcode, "cvt") && types.size() >= 2) {
    return has_words(opcode, "sat") && types[0].is_float() ? kFree : conversion(types[0], types[1], sm);
  }
  if (starts_with_words(opcode, "mma")) return multiplication(opcode, {}, types[1]);
  if (starts_with_words(opcode, "wgmma.mma_async"))
    return multiplication(opcode, of_kind(AsyncMma, Mmas, 3), types[1]);
  // Halves of a register are put together by an instruction, though often by the one that makes them.
  if (instruction.renames && instruction.in.size() > 1 && !has_words(opcode, "b64")) return on(Integer, 0.3F);

  const int type = types.empty() ? kAll : kind_of(types.back());
  for (const Entry& entry : kEntries) {
    if ((entry.types & type) == 0 || (!entry.modifier.empty() && !has_words(opcode, entry.modifier)))
      continue;
    for (const auto name : std::views::split(entry.names, ' ')) {
      if (starts_with_words(opcode, {name.begin(), name.end()})) return entry.cost;
    }
  }
  return on(Integer);
}

}  // namespace tl::sim::timing
