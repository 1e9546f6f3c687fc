#pragma once
#include <functional>
#include <set>

#include "ir/stmt.h"

namespace tl::backend::cpu {

/// Where a buffer moves to: element `indices` of the old one is `buffer[prefix + indices + suffix]`.
struct Relocation {
  ir::Buffer buffer;
  ir::Exprs prefix;
  ir::Exprs suffix;
};
using Relocations = std::map<ir::Buffer, Relocation>;

/// Moves buffers, and their views, to others of another scope, shape or element type. Values are
/// converted on the way in and out. A buffer that has views may only change scope and gain a prefix.
[[nodiscard]] ir::Block relocate(const ir::Block& block, Relocations moves);

/// The storages whose bytes the program can observe other than element by element and type for type:
/// through a view, an address or an atomic.
[[nodiscard]] std::set<ir::Buffer> pinned_buffers(const ir::Block& block);

/// The buffers that are allocated anywhere in the block.
[[nodiscard]] std::set<ir::Buffer> allocated_in(const ir::Block& block);
/// Calls `visit` on every use of a variable, including those that hold a buffer's address.
void for_each_var(const ir::Block& block, const std::function<void(const ir::Expr&)>& visit);

/// One element that a statement reads or writes.
struct ElementAccess {
  ir::Buffer buffer;
  ir::Exprs indices;
  bool writes = false;
};
/// Those of the block's loads, stores, atomics, addresses and accumulations, at any depth.
[[nodiscard]] std::vector<ElementAccess> element_accesses(const ir::Block& block);

[[nodiscard]] ir::Buffer make_local(std::string name, ir::DType dtype, ir::Exprs shape = {});

}  // namespace tl::backend::cpu
