// Which pipe does each statement.
#include "backend/ascend/tasks.h"
#include "ir/build.h"

namespace tl::backend::ascend {
namespace {

using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Stmt;

constexpr unsigned kVectorPort = 1;
constexpr unsigned kCubePort = 2;
constexpr unsigned kStorePort = 4;

/// The side that alone has a pipe.
std::optional<Side> side_with(Pipe pipe) {
  if (pipe == Pipe::V || pipe == Pipe::MTE3) return Side::Vector;
  if (pipe == Pipe::MTE1 || pipe == Pipe::M || pipe == Pipe::FIX) return Side::Cube;
  return std::nullopt;
}

}  // namespace

Route route_of(const Intrinsic& copy, Span span) {
  const ir::Buffer& source = copy.operands[0].region.buffer;
  const ir::Buffer& destination = copy.operands[1].region.buffer;
  const bool splits = !ir::is_int(copy.args[kSplitAxis], kAbsent);
  if (is_global(source) && is_in(destination, Memory::L1))
    return {{Side::Cube, Pipe::MTE2}, 190, 100, 64, 0, kCubePort};
  if (is_global(source) && is_in(destination, Memory::Main))
    return {{Side::Vector, Pipe::MTE2}, 90, 100, 13, 0, kVectorPort};
  if (is_in(source, Memory::L1)) {
    if (is_in(destination, Memory::L0A) || is_in(destination, Memory::L0B))
      return {{Side::Cube, Pipe::MTE1}, 5, 256, 0, 3};
    if (memory_of(destination) >= Memory::ScalesA) return {{Side::Cube, Pipe::MTE1}, 28, 32, 0, 1};
  } else if (is_in(source, Memory::L0C)) {
    if (is_in(destination, Memory::Main))
      return {{Side::Cube, Pipe::FIX}, splits ? 55 : 58, splits ? 256 : 128, 0, 2};
    if (is_global(destination)) return {{Side::Cube, Pipe::FIX}, 200, 128, 0, 2, kCubePort | kStorePort};
  } else if (is_in(source, Memory::Main)) {
    if (is_global(destination))
      return {{Side::Vector, Pipe::MTE3}, 180, 115, 10, 0, kVectorPort | kStorePort};
    if (is_in(destination, Memory::L1)) return {{Side::Vector, Pipe::MTE3}, 43, 256};
  }
  error("ascend-copy", span, "no pipe copies from ", memory_name(source), " to ", memory_name(destination))
      .note(source->span, concat('`', source->name, "` is declared here"))
      .note(destination->span, concat('`', destination->name, "` is declared here"))
      .raise();
}

std::optional<Agent> agent_of(const Stmt& stmt) {
  if (const auto* fill = stmt.as<ir::Fill>(); fill && is_in(fill->destination.buffer, Memory::L1))
    return Agent{Side::Cube, Pipe::MTE2};
  const auto* work = stmt.as<Intrinsic>();
  if (!work) return std::nullopt;
  if (work->is(kCopy)) return route_of(*work, stmt->span).agent;
  if (work->is(kGemm)) return Agent{Side::Cube, Pipe::M};
  if (match(stmt, Family::VectorScope)) return Agent{Side::Vector, Pipe::V};
  if (!opcode_of(*work).is_sync()) return std::nullopt;
  for (const Expr& arg : work->args) {
    const auto pipe = static_cast<Pipe>(arg->integer);
    if (meaning_of(arg) == Meaning::Pipe && side_with(pipe))
      return Agent{*side_with(pipe), static_cast<Pipe>(work->args[0]->integer)};
  }
  return std::nullopt;
}

bool is_sync(const Stmt& stmt) { return stmt.as<Intrinsic>() && opcode_of(*stmt.as<Intrinsic>()).is_sync(); }

}  // namespace tl::backend::ascend
