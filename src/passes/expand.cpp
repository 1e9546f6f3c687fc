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

/// An empty loop over a region, and the position in it along the squeezed extents.
std::pair<ir::Parallel, Exprs> loop_over(const ir::Region& region) {
  const Exprs extents = region.squeezed_extents();
  const Exprs position = loop_vars(extents);
  if (position.empty()) return {{.vars = {ir::var("i")}, .extents = {ir::index(1)}}, {}};
  return {{.vars = position, .extents = extents}, position};
}

/// A loop over `destination` that stores `value(position, what is known there)`.
ir::Parallel store_each(const ir::Region& destination, const Analyzer& outside, Span span,
                        const std::function<Expr(const Exprs&, const Analyzer&)>& value) {
  auto [loop, position] = loop_over(destination);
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

/// A GEMM as a parallel loop over the result, each iteration summing one element.
ir::Parallel by_elements(const ir::Gemm& gemm, Span span) {
  const Expr i = ir::var("i"), j = ir::var("j"), k = ir::var("k");
  const Expr c = gemm.c.matrix_element(i, j, false);
  const ir::DType wide = summed_in(c->dtype);
  const ir::Buffer sum({.name = "sum", .dtype = wide, .scope = ir::Scope::Local});
  const ir::Store add{sum, {}, ir::load(sum, {}) + product_term(gemm, i, j, k, wide)};
  return {{i, j},
          ir::indices({gemm.m(), gemm.n()}),
          {{ir::Alloc{sum}, span},
           {ir::Store{sum, {}, ir::select(gemm.clear, ir::number(0, wide), ir::cast(c, wide))}, span},
           {ir::For{k, ir::index(gemm.k()), {{add, span}}}, span},
           {ir::Store{c->buffer, c->args, ir::cast(ir::load(sum, {}), c->dtype)}, span}}};
}

/// A reduction or scan as a parallel loop over its lines, each walked from one end to the other.
template <class Operation>
ir::Parallel by_lines(const Operation& operation, Span span) {
  const ir::Region& source = operation.source;
  const ir::Buffer& destination = operation.destination.buffer;
  const Expr step = ir::var("step");
  const Expr length = source.extents[operation.axis];
  ir::Parallel lines{.extents = source.extents};
  lines.extents[operation.axis] = ir::index(1);
  Exprs position = lines.vars = loop_vars(lines.extents);
  position[operation.axis] = step;

  const ir::Buffer running({.name = "running", .dtype = destination->dtype, .scope = ir::Scope::Local});
  const auto absorb = [&](const Expr& value) {
    return ir::Stmt(ir::Store{running, {}, ir::combine(operation.combiner, ir::load(running, {}), value)},
                    span);
  };
  const auto term = [&] {
    return ir::cast(ir::load(source.buffer, source.at(position)), destination->dtype);
  };
  const auto write = [&](const Exprs& indices) {
    return ir::Stmt(ir::Store{destination, indices, ir::load(running, {})}, span);
  };
  lines.body = {{ir::Alloc{running}, span},
                {ir::Store{running, {}, start_of(operation, destination->dtype)}, span}};
  if constexpr (std::is_same_v<Operation, ir::Scan>) {
    if (operation.reverse) position[operation.axis] = length - 1 - step;
    lines.body.emplace_back(
        ir::For{step, length, {absorb(term()), write(operation.destination.at(position))}}, span);
  } else {
    lines.body.emplace_back(
        ir::For{step, length, {absorb(operation.absolute ? ir::math(ir::Math::Abs, {term()}) : term())}},
        span);
    Exprs kept;
    for (size_t axis = 0; axis < position.size(); ++axis) {
      if (!ir::is_int(lines.extents[axis], 1)) kept.push_back(position[axis]);
    }
    const Exprs indices = operation.destination.at_squeezed(kept);
    if (!operation.clear) lines.body.push_back(absorb(ir::load(destination, indices)));
    lines.body.push_back(write(indices));
  }
  return lines;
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
  loop.async_copies = copy.transfer.async_copies;
  return loop;
}

ir::Parallel as_parallel(const ir::Fill& fill, const Analyzer& known, Span span) {
  return store_each(fill.destination, known, span, [&](const Exprs&, const Analyzer&) { return fill.value; });
}

ir::Parallel plain_copy(const ir::Region& source, const ir::Region& destination, Span span) {
  auto [loop, position] = loop_over(destination);
  const Expr value =
      ir::cast(ir::load(source.buffer, source.at_squeezed(position)), destination.buffer->dtype);
  loop.body = {{ir::Store{destination.buffer, destination.at_squeezed(position), value}, span}};
  return loop;
}

ir::DType summed_in(ir::DType result) {
  return result.is_float() && result.bits < 32 ? ir::kFloat32 : result;
}

Expr element_of_a(const ir::Gemm& gemm, const Expr& i, const Expr& k) {
  if (!gemm.sparsity) return gemm.a.matrix_element(i, k, gemm.transpose_a);
  const auto& [metadata, transposed] = *gemm.sparsity;
  const ir::DType dtype = gemm.a.buffer->dtype;
  const int64_t group = dtype.bits == 32 ? 2 : 4, groups_per_word = metadata.buffer->dtype.bits / 4;
  const Expr number = k / group;
  const Expr word = metadata.matrix_element(i, number / groups_per_word, transposed);
  const Expr shifted = ir::binary(ir::Op::Shr, ir::cast(word, ir::kUInt64),
                                  ir::cast(number % groups_per_word * 4, ir::kUInt64));
  const Expr bits = ir::cast(shifted % 16, ir::kInt32);
  Expr value = ir::number(0, dtype);
  for (int64_t slot = 0; slot < group / 2; ++slot) {
    value = ir::select(ir::eq((slot == 0 ? bits % 4 : bits / 4) / (4 / group), k % group),
                       gemm.a.matrix_element(i, number * (group / 2) + slot, gemm.transpose_a), value);
  }
  return value;
}

Expr product_term(const ir::Gemm& gemm, const Expr& i, const Expr& j, const Expr& k, ir::DType dtype) {
  return ir::cast(element_of_a(gemm, i, k), dtype) *
         ir::cast(gemm.b.matrix_element(k, j, gemm.transpose_b), dtype);
}

Block as_serial(const ir::Stmt& operation) {
  const Span span = operation->span;
  if (const auto* gemm = operation.as<ir::Gemm>()) return as_serial(by_elements(*gemm, span), span);
  if (const auto* reduce = operation.as<ir::Reduce>()) return as_serial(by_lines(*reduce, span), span);
  return as_serial(by_lines(*operation.as<ir::Scan>(), span), span);
}

Block separate_overlapping_copies(const Block& block, const Analyzer& known) {
  return analysis::rewrite_knowing(
      block, known, [](const ir::Stmt& stmt, const Analyzer& here) -> std::optional<Block> {
        const auto* copy = stmt.as<ir::Copy>();
        if (!copy || !may_overlap(copy->source, copy->destination, here)) return std::nullopt;
        const Exprs shape = copy->source.squeezed_extents();
        if (shape.empty() || !ir::as_ints(shape)) return std::nullopt;
        const ir::Buffer& source = copy->source.buffer;
        const ir::Buffer staging(
            {.name = source->name + "_moved",
             .dtype = source->dtype,
             .scope = source->scope == ir::Scope::Local ? ir::Scope::Local : ir::Scope::Fragment,
             .shape = shape,
             .span = stmt->span});
        return Block{{ir::Alloc{staging}, stmt->span},
                     {ir::Copy{copy->source, ir::Region::whole(staging)}, stmt->span},
                     {ir::Copy{ir::Region::whole(staging), copy->destination}, stmt->span}};
      });
}

Block as_serial(const ir::Parallel& loop, Span span) {
  Block nest = loop.body;
  for (size_t axis = loop.vars.size(); axis-- > 0;)
    nest = {{ir::For{loop.vars[axis], loop.extents[axis], nest}, span}};
  return nest;
}

Expr start_of(const ir::Reduce& reduce, ir::DType dtype) {
  return reduce.absolute ? ir::number(0, dtype) : ir::identity(reduce.combiner, dtype);
}

Expr start_of(const ir::Scan& scan, ir::DType dtype) { return ir::identity(scan.combiner, dtype); }

}  // namespace tl::passes
