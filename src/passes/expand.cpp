#include "passes/expand.h"

#include "analysis/knowledge.h"
#include "arith/addressing.h"
#include "ir/build.h"

namespace tl::passes {
namespace {

using arith::Analyzer;
using ir::Block;
using ir::Expr;
using ir::Exprs;

/// A loop over `destination` that stores `value(position, what is known there)`.
ir::Parallel store_each(const ir::Region& destination, const Analyzer& outside, Span span,
                        const std::function<Expr(const Exprs&, const Analyzer&)>& value) {
  ir::Parallel loop{.extents = destination.squeezed_extents()};
  const Exprs position = loop.vars = loop_vars(loop.extents);
  if (position.empty()) loop = {.vars = {ir::var("i")}, .extents = {ir::index(1)}};
  Analyzer known = outside;
  for (size_t axis = 0; axis < position.size(); ++axis) known.bind(position[axis], loop.extents[axis]);

  const ir::Buffer& buffer = destination.buffer;
  const Exprs indices = destination.at_squeezed(position);
  loop.body = {{ir::Store{buffer, indices, ir::cast(value(position, known), buffer->dtype)}, span}};
  if (buffer->scope != ir::Scope::Global && !destination.is_whole()) {
    const Expr inside = arith::in_bounds(buffer, indices, known);
    if (!ir::is_int(inside, 1)) loop.body = {{ir::If{inside, loop.body}, span}};
  }
  return loop;
}

bool may_overlap(const ir::Region& a, const ir::Region& b, const Analyzer& known) {
  if (a.buffer != b.buffer) return a.buffer.storage() == b.buffer.storage();
  for (size_t axis = 0; axis < a.origin.size(); ++axis) {
    const auto ends_before = [&](const ir::Region& x, const ir::Region& y) {
      return known.proves(ir::le(x.origin[axis] + x.extents[axis], y.origin[axis]));
    };
    if (ends_before(a, b) || ends_before(b, a)) return false;
  }
  return a.origin != b.origin || a.extents != b.extents;
}

}  // namespace

Exprs loop_vars(const Exprs& extents) {
  Exprs vars;
  for (const Expr& extent : extents) {
    vars.push_back(ir::var(std::string(1, static_cast<char>('i' + vars.size() % 6)), extent->dtype));
  }
  return vars;
}

ir::Parallel as_parallel(const ir::Copy& copy, const ir::Kernel& kernel, const Analyzer& known, Span span) {
  const ir::Buffer& source = copy.source.buffer;
  ir::Parallel loop =
      store_each(copy.destination, known, span, [&](const Exprs& position, const Analyzer& inside) {
        const Exprs indices = copy.source.at_squeezed(position);
        if (source->scope == ir::Scope::Global || copy.source.is_whole()) return ir::load(source, indices);
        return ir::select(arith::in_bounds(source, indices, inside), ir::load(source, indices),
                          kernel.safe_value(source));
      });
  loop.vector_width = copy.vector_width;
  return loop;
}

ir::Parallel as_parallel(const ir::Fill& fill, const Analyzer& known, Span span) {
  return store_each(fill.destination, known, span, [&](const Exprs&, const Analyzer&) { return fill.value; });
}

Block separate_overlapping_copies(const Block& block, const Analyzer& known) {
  return analysis::rewrite_knowing(
      block, known, [](const ir::Stmt& stmt, const Analyzer& here) -> std::optional<Block> {
        const auto* copy = stmt.as<ir::Copy>();
        if (!copy || !may_overlap(copy->source, copy->destination, here)) return std::nullopt;
        const Exprs shape = copy->source.squeezed_extents();
        if (shape.empty() || !ir::as_ints(shape)) return std::nullopt;
        const ir::Buffer& source = copy->source.buffer;
        const ir::Buffer relay(
            {.name = source->name + "_moved",
             .dtype = source->dtype,
             .scope = source->scope == ir::Scope::Local ? ir::Scope::Local : ir::Scope::Fragment,
             .shape = shape,
             .span = stmt->span});
        return Block{{ir::Alloc{relay}, stmt->span},
                     {ir::Copy{copy->source, ir::Region::whole(relay)}, stmt->span},
                     {ir::Copy{ir::Region::whole(relay), copy->destination}, stmt->span}};
      });
}

Block as_serial(const ir::Parallel& loop, Span span) {
  Block nest = loop.body;
  for (size_t axis = loop.vars.size(); axis-- > 0;)
    nest = {{ir::For{loop.vars[axis], loop.extents[axis], nest}, span}};
  return nest;
}

}  // namespace tl::passes
