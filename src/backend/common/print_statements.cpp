#include "arith/hashes.h"
#include "backend/common/printer.h"

#include <algorithm>

#include "ir/build.h"
#include "support/diagnostic.h"
#include "support/integer.h"
#include "support/overloaded.h"

namespace tl::backend {

void Printer::emit_block(const ir::Block& block) {
  const Scope scope(*this);
  for (const ir::Stmt& stmt : block) emit(stmt);
}

void Printer::emit(const ir::Stmt& stmt) {
  if (const auto* fact = stmt.as<ir::Assume>()) return known_.assume(fact->condition);
  if (!stmt.as<ir::Lowered>()) before(stmt);
  std::visit(Overloaded{
                 [&](const ir::Let& s) { emit_let(s); },
                 [&](const ir::Alloc& s) { emit_alloc(s.buffer); },
                 [&](const ir::Store& s) { emit_store(s); },
                 [&](const ir::Evaluate& s) { out_.line(print(s.value), ";"); },
                 [&](const ir::If& s) { emit_if(s); },
                 [&](const ir::For& s) { emit_for(s); },
                 [&](const ir::Jump& s) { emit_jump(s); },
                 [&](const ir::Assert& s) { emit_assert(s, stmt->span); },
                 [&](const ir::While& s) {
                   out_.open("while (", print(s.condition), ")");
                   emit_block(s.body);
                   out_.close();
                 },
                 [&](const ir::Lowered& s) {
                   const bool declares = std::ranges::any_of(s.body, [](const ir::Stmt& inner) {
                     return inner.as<ir::Let>() || inner.as<ir::Alloc>();
                   });
                   if (declares) out_.open();
                   emit_block(s.body);
                   if (declares) out_.close();
                 },
                 [](const auto&) { internal_error("a statement reached the printer without being lowered"); },
             },
             stmt->kind);
}

void Printer::emit_let(const ir::Let& let) {
  const Code value = print(let.value);
  const std::string type = type_name(let.var->dtype);
  out_.line(let.var->dtype == ir::kPointer ? type + " const " : "const " + type + " ",
            names_.declare(let.var), " = ", value, ";");
  if (let.var->dtype.is_index() && ir::is_pure(let.value) && !arith::wraps_on_purpose(let.value, known_))
    known_.bind(let.var, known_.bounds(let.value));
}

void Printer::emit_alloc(const ir::Buffer& buffer) {
  const std::string declared = concat(storage_type_name(buffer->dtype), " ", names_.declare(buffer));
  if (buffer->scope == ir::Scope::Local && buffer->shape.empty()) return out_.line(declared, " = {};");
  out_.line("alignas(16) ", declared, "[", std::max<int64_t>(1, product(ir::static_shape(buffer))), "];");
}

void Printer::emit_store(const ir::Store& store) {
  out_.line(element(store.buffer, store.indices), " = ", print(store.value), ";");
}

void Printer::emit_if(const ir::If& branch) {
  const auto emit_where = [&](const ir::Expr& condition, const ir::Block& block) {
    const Scope scope(*this);
    known_.assume(condition);
    for (const ir::Stmt& stmt : block) emit(stmt);
  };
  out_.open("if (", print(branch.condition), ")");
  emit_where(branch.condition, branch.then);
  if (!branch.otherwise.empty()) {
    out_.reopen("else");
    emit_where(ir::negation(branch.condition), branch.otherwise);
  }
  out_.close();
}

void Printer::emit_for(const ir::For& loop) {
  const Scope scope(*this);
  // No barrier is planned for a second round that cannot come, so the compiler must not load ahead for one.
  const bool at_most_once =
      !ir::is_constant(loop.extent) && loop.var->dtype.is_index() && known_.bounds(loop.extent).max == 1;
  const std::string extent = print(at_most_once ? ir::min(loop.extent, 1) : loop.extent).as(Binding::Sum);
  const std::string var = names_.declare(loop.var);
  if (const std::string pragma = loop_pragma(loop); !pragma.empty()) out_.line(pragma);
  out_.open("for (", type_name(loop.var->dtype), " ", var, " = 0; ", var, " < ", extent, "; ++", var, ")");
  if (loop.var->dtype.is_index()) known_.bind(loop.var, loop.extent);
  for (const ir::Stmt& stmt : loop.body) emit(stmt);
  out_.close();
}

void Printer::emit_jump(const ir::Jump& jump) {
  constexpr std::string_view kWords[] = {"break;", "continue;", "return;"};
  out_.line(kWords[static_cast<int>(jump.kind)]);
}

void Printer::emit_assert(const ir::Assert& check, Span span) {
  const std::string message = check.message.empty() ? "assertion failed" : check.message;
  out_.line("if (", print(ir::negation(check.condition)), ") tl::fail(",
            c_string_literal(span ? concat(span, ": ", message) : message), ");");
}

}  // namespace tl::backend
