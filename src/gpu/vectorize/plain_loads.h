#pragma once
#include "ir/stmt.h"

namespace tl::gpu {

/// Keeps copies to shared memory in registers where an asynchronous copy that is awaited at once would cost
/// more. That is so if each thread has only a few loads, and if it reads its own part back before any
/// barrier, since the value is then at hand.
///
/// Needs: per-thread code with its barriers and vector loops. Gives: `ir::AsyncCopies::Never` on those
/// copies.
[[nodiscard]] ir::Block choose_plain_loads(const ir::Block& body);

}  // namespace tl::gpu
