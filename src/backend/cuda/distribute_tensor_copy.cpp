#include <bit>

#include "backend/cuda/bulk.h"
#include "backend/cuda/distributor.h"
#include "backend/cuda/panels.h"
#include "backend/cuda/tensor_memory.h"
#include "backend/cuda/warp_groups.h"
#include "ir/print.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/diagnostic.h"

namespace tl::backend::cuda {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;

/// Longer instructions would hold too many registers at once for a copy that converts them.
constexpr int64_t kMostWords = 64;

std::string define_instruction(const TensorCopy& way, int64_t words, bool loads, Lowering& lowering) {
  std::string registers, operands;
  for (int64_t word = 0; word < words; ++word) {
    registers += concat(word ? "," : "", '%', word + !loads);
    operands += concat(word ? "," : "", word % 8 == 0 ? "\n        " : " ", loads ? "\"=r\"(w[" : "\"r\"(w[", word, "])");
  }
  const std::string form = concat(way.shape, ".x", words / way.words_per_repetition);
  const std::string body = loads ? concat("ld.sync.aligned.", form, ".b32 {", registers, "}, [%", words, "];\"\n      :", operands, "\n      : \"r\"(at)")
                                 : concat("st.sync.aligned.", form, ".b32 [%0], {", registers, "};\"\n      :: \"r\"(at),", operands);
  return lowering.define(concat(loads ? "tensor_load_" : "tensor_store_", way.shape, "_x", words / way.words_per_repetition),
                         concat("(unsigned tile, int offset, void* words) {\n  auto* w = (unsigned*)words;\n  const unsigned at = tile + offset;\n"
                                "  asm volatile(\"tcgen05.", body, " : \"memory\");\n}\n"));
}

}  // namespace

std::vector<TensorCopy> tensor_copies(const ir::Region& region, ThreadRange team, const ir::Kernel& kernel, Span span) {
  const auto shape = *ir::as_ints(region.squeezed_extents());
  std::vector<TensorCopy> ways;
  const int per = 4 / region.buffer->dtype.bytes();
  const int groups = team.count / 128;
  if (shape.size() == 2 && shape[0] == 128 && groups > 0 && shape[1] % (groups * per) == 0 && !kernel.layouts.contains(region.buffer))
    ways.push_back({Fragment(shape, team, shape[1] / groups, {Fragment::thread() % 128, Fragment::thread() / 128 * (shape[1] / groups) + Fragment::reg()}), "32x32b", 1, shape[1] / groups / per});
  if (ways.empty()) error("tensor-memory-shape", span, "no").raise();
  return ways;
}

Block Distributor::distribute_tensor_copy(const ir::Copy& copy, const Site& site) {
  const bool loads = is_in_tensor_memory(copy.source);
  const ir::Region &tile = loads ? copy.source : copy.destination, &held = loads ? copy.destination : copy.source;
  const std::vector<TensorCopy> ways = tensor_copies(tile, site.team, lowering_.kernel, site.span);
  const Exprs vars = passes::loop_vars(tile.squeezed_extents());
  FragmentAccess access = region_access({held.buffer, held.at_squeezed(vars), held.extents}, {}, site.around);
  access.writes = loads;
  Block out;
  for (const TensorCopy& way : ways) {
    const auto reg = held.buffer->scope == ir::Scope::Fragment ? homes_.find_register(access, vars, way.holders) : std::nullopt;
    if (!reg) continue;
    const int per_word = 4 / tile.buffer->dtype.bytes();
    const Buffer words({.name = "words", .dtype = tile.buffer->dtype, .scope = ir::Scope::Local, .shape = {ir::index(way.holders.registers())}});
    const ir::Stmt move = each_register(way.holders.registers(), site.span, [&](const Expr& slot) -> Block {
      const Exprs home{ir::substitute(*reg, {{Fragment::reg(), slot}})};
      const Buffer& array = registers(held.buffer);
      return {{loads ? ir::Store{array, home, ir::load(words, {slot})} : ir::Store{words, {slot}, ir::load(array, home)}, site.span}};
    });
    Block body{{ir::Alloc{words}, site.span}};
    if (!loads) body.push_back(move);
    for (int64_t word = 0, count = 0; word * per_word < way.holders.registers(); word += count) {
      count = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(way.words_per_run - word % way.words_per_run, kMostWords)));
      // An instruction names the place of the first register of its warp's first thread.
      const Exprs first = tile.at_squeezed(way.holders.at(lowering_.warp * 32, ir::index(word * per_word)));
      const Exprs args{ir::address(tile.buffer, ir::Region::whole(tile.buffer).origin, loads ? ir::Access::Read : ir::Access::Write, count),
                       tensor_offset(tile.buffer, first, lowering_),
                       ir::address(words, {ir::index(word * per_word)}, loads ? ir::Access::Write : ir::Access::Read, count * per_word)};
      body.push_back(call(define_instruction(way, count, loads, lowering_), args, site.span));
    }
    body.push_back(call(loads ? "tl::wait_for_tensor_loads" : "tl::wait_for_tensor_stores", {}, site.span));
    if (loads) ir::append(body, {pin(words, site.span), move});
    lowering_.facts.push_back({Fact::Kind::Instruction, site.span, tile.buffer->name, concat(loads ? "tcgen05.ld." : "tcgen05.st.", way.shape)});
    return {lowered(body, way.holders.threads(), site)};
  }
  const ir::Region between =
      ir::Region::whole(new_fragment(tile.buffer->name + "_held", tile.buffer->dtype, ways.front().holders, site, out));
  if (!loads) this->copy(held, between, site, out);
  ir::append(out, distribute_tensor_copy(loads ? ir::Copy{tile, between} : ir::Copy{between, tile}, site));
  if (loads) this->copy(between, held, site, out);
  return out;
}

}  // namespace tl::backend::cuda
