#include "ir/functions.h"

namespace tl::ir {
namespace {

struct MathInfo {
  std::string_view name;
  int operands;
};

constexpr MathInfo kMath[] = {
#define TL_INFO(enumerator, name, operands) {name, operands},
    TL_MATH_FUNCTIONS(TL_INFO)
#undef TL_INFO
};

}  // namespace

std::string_view name_of(Math function) { return kMath[static_cast<int>(function)].name; }
int operand_count(Math function) { return kMath[static_cast<int>(function)].operands; }

std::string_view name_of(Combiner combiner) {
  constexpr std::string_view kNames[] = {"sum",     "max",    "min",   "max_nan",
                                         "min_nan", "bitand", "bitor", "bitxor"};
  return kNames[static_cast<int>(combiner)];
}

std::string_view name_of(AtomicOp op) {
  constexpr std::string_view kNames[] = {"add", "max",      "min",  "and",  "or",
                                         "xor", "exchange", "load", "store"};
  return kNames[static_cast<int>(op)];
}

std::string_view name_of(WarpOp op) {
  constexpr std::string_view kNames[] = {"shuffle",      "shuffle_xor", "shuffle_up",
                                         "shuffle_down", "ballot",      "sync_warp"};
  return kNames[static_cast<int>(op)];
}

}  // namespace tl::ir
