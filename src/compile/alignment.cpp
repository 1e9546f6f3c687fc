#include "compile/alignment.h"

#include "ir/instructions/gpu.h"
#include "ir/instructions/hints.h"
#include "ir/traverse.h"
#include "passes/types/narrow_operands.h"
#include "support/text.h"

namespace tl::compile {
namespace {

class Collector {
 public:
  void operator()(const ir::Stmt& stmt) {
    span_ = stmt->span;
    ir::for_each_access(stmt, [&](const ir::Buffer& view, ir::Access) {
      if (view->dtype.bytes() > view.storage()->dtype.bytes())
        demand(view, view->dtype.bytes(), concat("views it as ", view->dtype));
    });
    if (const auto* copy = stmt.as<ir::Copy>(); copy && copy->transfer.mode == ir::Transfer::Mode::Started) {
      for (const ir::Buffer& side : {copy->source.buffer, copy->destination.buffer})
        demand(side, passes::is_spread(side) ? 32 : 16, "copies it by TMA");
    }
    ir::for_each_expr(stmt, [&](const ir::Expr& e) { visit(e); });
  }

  std::map<ir::Buffer, Demand> demands;

 private:
  void visit(const ir::Expr& e) {
    // These never access what they point to.
    if (ir::calls(e, ir::kPrefetch) || ir::calls(e, ir::kPersistInL2)) return;
    if (e->op == ir::Op::Address && e->buffer->scope == ir::Scope::Global)
      demands[e->buffer.storage()].exposed = true;
    for (const ir::Expr& arg : e->args) {
      if (ir::calls(e, ir::kAsyncCopy) && arg->op == ir::Op::Address) {
        demand(arg->buffer, static_cast<int>(arg->integer) * arg->buffer->dtype.bytes(),
               "copies it by `T.ptx_cp_async`");
      } else if (ir::calls(e, ir::kTensorMap) && arg->op == ir::Op::Address) {
        demand(arg->buffer, 16, "makes a tensor map of it");
      } else {
        visit(arg);
      }
    }
  }

  void demand(const ir::Buffer& buffer, int bytes, std::string_view use) {
    if (buffer->scope != ir::Scope::Global) return;
    Demand& known = demands[buffer.storage()];
    if (bytes <= known.alignment) return;
    known.alignment = bytes;
    known.reason = concat(span_, ' ', use);
  }

  Span span_;
};

}  // namespace

std::map<ir::Buffer, Demand> alignment_demands(const ir::Function& function) {
  Collector collector;
  for (const ir::Kernel& kernel : function.kernels) ir::walk(kernel.body, std::ref(collector));
  return std::move(collector.demands);
}

}  // namespace tl::compile
