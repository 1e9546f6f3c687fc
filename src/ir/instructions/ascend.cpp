#include "ir/instructions/ascend.h"

#include <algorithm>

#include "ir/build.h"
#include "support/text.h"

namespace tl::ir::ascend {
namespace {

/// Huawei's interface has a function for each value of the attribute, whose name has that `ending`.
Expr call_form(const Instruction& instruction, int attribute, const std::string& ending, const Expr& operand,
               DType result) {
  ExprNode node = *call(instruction, {operand}, {attribute}, result);
  node.name = concat(instruction.name, ending);
  return make(std::move(node));
}

}  // namespace

std::string_view name_of(Pipe pipe) {
  constexpr std::string_view kNames[] = {"MTE1", "MTE2", "MTE3", "M", "V", "FIX", "S", "ALL"};
  return kNames[static_cast<int>(pipe)];
}

Expr word(std::string name, int value, Meaning meaning) {
  return make({.op = Op::Int,
               .dtype = kInt16,
               .code = static_cast<uint8_t>(meaning),
               .integer = value,
               .name = std::move(name)});
}

Expr word(Pipe pipe) { return word(concat("PIPE_", name_of(pipe)), static_cast<int>(pipe), Meaning::Pipe); }

Expr handshake_mark(int number) {
  return make(
      {.op = Op::Int, .dtype = kUInt32, .code = static_cast<uint8_t>(Meaning::Handshake), .integer = number});
}

int handshake_of(const Intrinsic& call) {
  const bool is_marked = !call.args.empty() && meaning_of(call.args.back()) == Meaning::Handshake;
  return is_marked ? static_cast<int>(call.args.back()->integer) : 0;
}

Expr declare_register(DType dtype) { return call(kDeclareRegister, {}, {}, dtype); }

Expr create_mask(int bits, const Expr& pattern) {
  return call_form(kCreateMask, bits, concat("_b", bits), pattern, kPredicate);
}

Expr reduce_in_warp(Combiner combiner, const Expr& value) {
  const Op op = combiner == Combiner::Sum ? Op::Add : combiner == Combiner::Max ? Op::Max : Op::Min;
  return call_form(kWarpReduce, static_cast<int>(op), concat('_', op == Op::Add ? "add" : name_of(combiner)),
                   value, value->dtype);
}

const Intrinsic* match(const Stmt& stmt, const Opcode& opcode) {
  const auto* intrinsic = stmt.as<Intrinsic>();
  return intrinsic && intrinsic->is(opcode) ? intrinsic : nullptr;
}

const Intrinsic* match(const Stmt& stmt, Family family) {
  const auto* intrinsic = stmt.as<Intrinsic>();
  return intrinsic && opcode_of(*intrinsic).family == family ? intrinsic : nullptr;
}

const Kernel* find_kernel(const Function& function) {
  const auto found = std::ranges::find_if(function.kernels, [](const Kernel& kernel) {
    return std::ranges::any_of(kernel.body, [](const Stmt& stmt) { return match(stmt, kCores) != nullptr; });
  });
  return found == function.kernels.end() ? nullptr : &*found;
}

std::string_view memory_name(const Buffer& buffer) {
  constexpr std::string_view kNames[] = {"UB",  "L1", "L0A",          "L0B",
                                         "L0C", "SS", "L0A's scales", "L0B's scales"};
  if (buffer->scope == Scope::Shared) return kNames[static_cast<int>(memory_of(buffer))];
  return buffer->scope == Scope::Global ? "global memory" : "registers";
}

std::string vector_type_name(DType dtype) {
  const std::string name = dtype.is_float() ? "float" : dtype.bits == 64 ? "longlong" : "int";
  return (dtype.is_unsigned() ? "u" : "") + name + std::to_string(dtype.lanes);
}

}  // namespace tl::ir::ascend
