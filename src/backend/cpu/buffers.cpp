#include "backend/cpu/buffers.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "support/overloaded.h"

namespace tl::backend::cpu {
namespace {

using ir::Block;
using ir::Buffer;
using ir::Expr;
using ir::Exprs;
using ir::Op;
using ir::Stmt;

Exprs surrounded(Exprs before, const Exprs& middle, const Exprs& after) {
  before.insert(before.end(), middle.begin(), middle.end());
  before.insert(before.end(), after.begin(), after.end());
  return before;
}

class Mover {
 public:
  explicit Mover(Relocations moves) : moves_(std::move(moves)) {}

  Stmt move(const Stmt& original) {
    const Stmt stmt = ir::map_exprs(original, [&](const Expr& root) {
      return ir::rewrite(root, [&](const Expr& e) { return move(e); });
    });
    auto kind = stmt->kind;
    std::visit(Overloaded{
                   [&](ir::Alloc& s) { move(s.buffer); },
                   [&](ir::Store& s) { move(s.buffer, s.indices, s.value); },
                   [&](ir::Accumulate& s) { move(s.reducer, s.indices, s.value); },
                   [&](ir::Copy& s) { move(s.source), move(s.destination); },
                   [&](ir::Fill& s) {
                     move(s.destination), s.value = ir::cast(s.value, s.destination.buffer->dtype);
                   },
                   [&](ir::Gemm& s) { move(s.a), move(s.b), move(s.c); },
                   [&](ir::Reduce& s) { s.axis += move(s.source), move(s.destination); },
                   [&](ir::Scan& s) { s.axis += move(s.source), move(s.destination); },
                   [&](ir::FinishReducer& s) { move(s.reducer), move(s.destination); },
                   [](auto&) {},
               },
               kind);
    return std::visit([&](auto& s) { return Stmt(std::move(s), stmt->span); }, kind);
  }

 private:
  const Relocation* find(const Buffer& buffer) {
    if (const auto found = moves_.find(buffer); found != moves_.end()) return &found->second;
    const Relocation* owner = buffer->viewed ? find(buffer->viewed) : nullptr;
    if (!owner) return nullptr;
    ir::BufferNode view = *buffer;
    view.scope = owner->buffer->scope;
    view.viewed = owner->buffer;
    view.shape.insert(view.shape.begin(), owner->buffer->shape.begin(),
                      owner->buffer->shape.begin() + std::ssize(owner->prefix));
    return &(moves_[buffer] = {Buffer(std::move(view)), owner->prefix});
  }

  void move(Buffer& buffer) {
    if (const Relocation* to = find(buffer)) buffer = to->buffer;
  }

  void move(Buffer& buffer, Exprs& indices, Expr& value) {
    const Relocation* to = find(buffer);
    if (!to) return;
    buffer = to->buffer;
    indices = surrounded(to->prefix, indices, to->suffix);
    value = ir::cast(value, buffer->dtype);
  }

  /// Gives the number of axes that were added in front.
  int move(ir::Region& region) {
    const Relocation* to = find(region.buffer);
    if (!to) return 0;
    const auto ones = [](const Exprs& like) { return Exprs(like.size(), ir::index(1)); };
    region = {to->buffer, surrounded(to->prefix, region.origin, to->suffix),
              surrounded(ones(to->prefix), region.extents, ones(to->suffix))};
    return static_cast<int>(to->prefix.size());
  }

  Expr move(const Expr& e) {
    const Relocation* to = e->buffer ? find(e->buffer) : nullptr;
    if (!to) return e;
    Exprs indices = surrounded(to->prefix, e->indices(), to->suffix);
    if (e->op == Op::Load) return ir::cast(ir::load(to->buffer, std::move(indices)), e->dtype);
    ir::ExprNode node = *e;
    node.buffer = to->buffer;
    node.args = std::move(indices);
    if (e->op == Op::Atomic) node.args.push_back(e->args.back());
    return ir::make(std::move(node));
  }

  Relocations moves_;
};

void for_each_node(const Stmt& stmt, const std::function<void(const Expr&)>& visit) {
  ir::for_each_expr(stmt, [&](const Expr& root) { ir::walk(root, visit); });
}

}  // namespace

Block relocate(const Block& block, Relocations moves) {
  if (moves.empty()) return block;
  Mover mover(std::move(moves));
  return ir::rewrite(block, [&](const Stmt& stmt) -> Block { return {mover.move(stmt)}; });
}

std::set<Buffer> pinned_buffers(const Block& block) {
  std::set<Buffer> pinned;
  ir::walk(block, [&](const Stmt& stmt) {
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      if (buffer->viewed) pinned.insert(buffer.storage());
    });
    for_each_node(stmt, [&](const Expr& e) {
      if (e->op == Op::Address || e->op == Op::Atomic) pinned.insert(e->buffer.storage());
    });
  });
  return pinned;
}

std::set<Buffer> allocated_in(const Block& block) {
  std::set<Buffer> buffers;
  ir::walk(block, [&](const Stmt& stmt) {
    if (const auto* alloc = stmt.as<ir::Alloc>()) buffers.insert(alloc->buffer);
  });
  return buffers;
}

void for_each_var(const Block& block, const std::function<void(const Expr&)>& visit) {
  const auto visit_if_var = [&](const Expr& e) {
    if (e->op == Op::Var) visit(e);
  };
  ir::walk(block, [&](const Stmt& stmt) {
    for_each_node(stmt, visit_if_var);
    ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
      if (buffer->scope != ir::Scope::Global) return;
      if (const Expr& address = buffer.storage()->address) visit(address);
      for (const Expr& size : surrounded(buffer->shape, buffer->strides, {})) ir::walk(size, visit_if_var);
    });
  });
}

std::vector<ElementAccess> element_accesses(const Block& block) {
  std::vector<ElementAccess> accesses;
  ir::walk(block, [&](const Stmt& stmt) {
    for_each_node(stmt, [&](const Expr& e) {
      if (e->buffer) accesses.push_back({e->buffer, e->indices(), writes(e->access())});
    });
    if (const auto* store = stmt.as<ir::Store>()) accesses.push_back({store->buffer, store->indices, true});
    if (const auto* sum = stmt.as<ir::Accumulate>()) accesses.push_back({sum->reducer, sum->indices, true});
  });
  return accesses;
}

Buffer make_local(std::string name, ir::DType dtype, Exprs shape) {
  return Buffer(
      {.name = std::move(name), .dtype = dtype, .scope = ir::Scope::Local, .shape = std::move(shape)});
}

}  // namespace tl::backend::cpu
