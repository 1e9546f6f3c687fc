#pragma once
#include "lang/op.h"

namespace tl::lang::ops {

/// Builds an operation whose `annotations=` may give it a name for a `T.WSSchedule`.
[[nodiscard]] Value build_named(Builder& b, const Op& op, const Args& args);

/// `T.ws_op`, and what `T.annotate_ws_schedule` calls.
void add_warp_schedule(std::vector<Op>& table);

}  // namespace tl::lang::ops
