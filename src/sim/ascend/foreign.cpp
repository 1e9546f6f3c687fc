// The program's own C functions, which the host's compiler builds without Huawei's qualifiers.
#include "ir/instructions/gpu.h"
#include "sim/ascend/code.h"

namespace tl::sim::ascend {
namespace {

using ir::DType;
using ir::Expr;

constexpr std::string_view kPreamble = R"(#include <math.h>
#include <stdint.h>
#include <string.h>
#define __aicore__
#define __callee__
#define __simt_callee__
#define __simd_callee__
#define __gm__
#define __ubuf__
#ifdef __FLT16_MAX__
using half = _Float16;
#endif
#define TL_VECTORS(name, T) \
  struct name##2 { T x, y; }; struct name##3 { T x, y, z; }; struct name##4 { T x, y, z, w; };
TL_VECTORS(float, float) TL_VECTORS(int, int32_t) TL_VECTORS(uint, uint32_t)
TL_VECTORS(longlong, int64_t) TL_VECTORS(ulonglong, uint64_t)
template <class T> T tl_from_word(int64_t word) { T value; memcpy(&value, &word, sizeof(T)); return value; }
template <class T> int64_t tl_to_word(T value) { int64_t word = 0; memcpy(&word, &value, sizeof(T)); return word; }
)";

std::string host_type(DType dtype, const Expr& call, const Span& span) {
  if (dtype == ir::kBool) return "bool";
  if (dtype == ir::kFloat32) return "float";
  if (dtype == ir::kFloat16) return "half";
  if (dtype.is_integer() && dtype.lanes == 1 && dtype.bits >= 8)
    return concat(dtype.is_signed() ? "int" : "uint", int{dtype.bits}, "_t");
  throw Fault(
      "unsupported",
      concat("the pipe simulator cannot call the C function `", ir::callee_of(*call), "` with a ", dtype),
      {{"here", span}});
}

}  // namespace

std::string host_source(const Expr& call, std::string_view prelude, const Span& span) {
  int words = 0;
  const auto next = [&](const Expr& e) {
    const bool points = e->op == ir::Op::Address;
    return concat("tl_from_word<", host_type(points ? e->buffer->dtype : e->dtype, call, span),
                  points ? "*" : "", ">(words[", words++, "])");
  };
  std::string text = concat(ir::callee_of(*call), '(',
                            join(call->args, ", ",
                                 [&](const Expr& arg) {
                                   if (!ir::calls(arg, ir::kVector)) return next(arg);
                                   return concat(ir::ascend::vector_type_name(arg->dtype), '{',
                                                 join(arg->args, ", ", next), '}');
                                 }),
                            ')');
  if (call->dtype != ir::kVoid)
    text = concat("return tl_to_word<", host_type(call->dtype, call, span), ">(", text, ')');
  return concat(kPreamble, prelude, "\nextern \"C\" int64_t tl_call(const int64_t* words) {\n  ", text,
                ";\n  return 0;\n}\n");
}

Word call_on_host(const Site& site, const Word* frame, Memory& memory) {
  std::vector<Word> words;
  for (const Operand& operand : site.operands) {
    words.push_back(frame[operand.word]);
    if (operand.storage < 0) continue;
    // What the function does cannot be seen, so it is taken to do what the pointer says.
    const int bytes = operand.dtype.bytes();
    const int64_t first = words.back() * bytes;
    const int64_t end = first + std::min(operand.elements * bytes, memory.room(operand.storage, first));
    words.back() =
        std::bit_cast<Word>(memory.reach(operand.storage, first, bytes, operand.access, site.span));
    for (int64_t at = first + bytes; at < end; at += bytes)
      memory.reach(operand.storage, at, bytes, operand.access, site.span);
  }
  return site.on_host(words.data());
}

}  // namespace tl::sim::ascend
