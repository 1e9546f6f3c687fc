#pragma once
#include <algorithm>

#include "plan/plan.h"

namespace tl::plan {

/// Calls `use` with the name and the value of each member of one of the plan's records. A member that is
/// left out here does not compile.
template <class T, class Use>
void for_each_member(T& record, const Use& use) {
  const auto all = [&](std::string_view names, auto&... members) {
    const auto next = [&] {
      const std::string name(names.substr(0, names.find(',')));
      names.remove_prefix(std::min(names.size(), name.size() + 2));
      return name;
    };
    (use(next().c_str(), members), ...);
  };
#define TL_MEMBERS(Record, ...)                                   \
  if constexpr (std::is_same_v<std::remove_const_t<T>, Record>) { \
    auto& [__VA_ARGS__] = record;                                 \
    all(#__VA_ARGS__, __VA_ARGS__);                               \
  }
  TL_MEMBERS(Type, kind, bits, name)
  TL_MEMBERS(Value, integer, real)
  TL_MEMBERS(Formula, op, type, constant, function, args)
  TL_MEMBERS(Symbol, name, type, needed)
  TL_MEMBERS(Tensor, name, role, type, shape, strides, alignment, least_alignment, why_aligned, exposed, used,
             written, was_pointer, host_mapped)
  TL_MEMBERS(Slot, is_tensor, index)
  TL_MEMBERS(Solution, symbol, tensor, axis, from_stride, scale, factor, rest, needs)
  TL_MEMBERS(Separation, written, other, may_coincide)
  TL_MEMBERS(Check, condition, message)
  TL_MEMBERS(TensorMap, tensor, type, swizzle, element_bytes, sizes, strides, box, steps, lower_corner,
             upper_corner)
  TL_MEMBERS(Launch, entry, condition, grid, threads, cluster, shared_bytes, cooperative, may_start_early,
             arguments, maps, persisting, hit_ratio)
  TL_MEMBERS(Plan, name, symbols, tensors, inputs, outputs, solutions, checks, separations, launches)
#undef TL_MEMBERS
}

}  // namespace tl::plan
