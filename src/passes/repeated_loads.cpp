#include "passes/repeated_loads.h"

#include <algorithm>
#include "ir/build.h"
#include "ir/traverse.h"

namespace tl::passes {
namespace {

using ir::Block;
using ir::Expr;
using ir::Op;
using ir::Stmt;

class Namer {
 public:
  explicit Namer(std::set<ir::Buffer> written) : written_(std::move(written)) {}

  [[nodiscard]] Block run(const Block& block) const {
    Block out;
    for (Stmt stmt : block) {
      // A loop's condition is evaluated anew in each round.
      for (Expr load; !stmt.as<ir::While>() && (load = repeated_in(stmt));) {
        const Expr name = ir::var(load->args[1]->buffer->name + "_value", load->dtype);
        out.emplace_back(ir::Let{name, load}, stmt->span);
        const auto replace = [&](const Expr& root) {
          return root->reads_memory ? ir::rewrite(root, [&](const Expr& e) { return e == load ? name : e; })
                                    : root;
        };
        stmt = ir::rewrite({stmt}, [&](const Stmt& each) { return Block{ir::map_exprs(each, replace)}; })[0];
      }
      out.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return run(inner); }));
    }
    return out;
  }

 private:
  [[nodiscard]] bool is_guarded_input(const Expr& e) const {
    return e->op == Op::Select && e->args[1]->op == Op::Load && !e->has_effects &&
           !ir::contains(e, [&](const Expr& part) {
             return part->buffer &&
                    (part->buffer->scope != ir::Scope::Global || part->buffer.storage()->address ||
                     written_.contains(part->buffer.storage()));
           });
  }

  /// Lists those that are sure to be evaluated, inner ones first.
  void find(const Expr& e, ir::Exprs& found) const {
    if (!e->reads_memory) return;
    for (const Expr& arg : std::span(e->args).first(ir::is_lazy(e) ? 1 : e->args.size())) find(arg, found);
    if (is_guarded_input(e)) found.push_back(e);
  }

  [[nodiscard]] Expr repeated_in(const Stmt& stmt) const {
    ir::Exprs found;
    ir::for_each_expr(stmt, [&](const Expr& e) { find(e, found); });
    for (const Expr& load : found) {
      int count = 0;
      ir::walk({stmt}, [&](const Stmt& each) {
        ir::for_each_expr(
            each, [&](const Expr& root) { ir::walk(root, [&](const Expr& e) { count += e == load; }); });
      });
      if (count > 1) return load;
    }
    return {};
  }

  std::set<ir::Buffer> written_;
};

}  // namespace

Block name_repeated_loads(const ir::Kernel& kernel) {
  const ir::Effects effects = ir::effects_of(kernel.body);
  const bool knows_writes = kernel.may_alias.empty() && !effects.goes_through_pointer(ir::Access::Write);
  return knows_writes ? Namer(effects.written).run(kernel.body) : kernel.body;
}

}  // namespace tl::passes
