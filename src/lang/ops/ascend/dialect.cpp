#include "lang/ops/ascend/dialect.h"

namespace tl::lang::ops {
namespace ascend {

bool in_vector_scope(Builder& b) { return open_scope(b) && open_scope(b)->family == Family::VectorScope; }

void require_core_level(Builder& b, std::string_view what) {
  if (in_vector_scope(b))
    mistake("ascend-scope", what, " cannot be inside `T.", open_scope(b)->name, '`').raise();
}

Value emit(Builder& b, const Opcode& opcode, ir::Exprs args, std::vector<ir::Intrinsic::Operand> operands) {
  b.emit(ir::Intrinsic{&opcode, std::move(args), std::move(operands)});
  return {};
}

int64_t whole_number(const Args& args, std::string_view name, int64_t low, int64_t high) {
  if (args[name].as<bool>()) args.refuse(name, "an integer");
  return args.integer(name, low, high);
}

}  // namespace ascend

void add_ascend(Table& table) {
  ascend::add_structure(table);
  ascend::add_threads(table);
  ascend::add_memories(table);
  ascend::add_copies_and_gemms(table);
  ascend::add_setters(table);
  ascend::add_sync(table);
}

}  // namespace tl::lang::ops
