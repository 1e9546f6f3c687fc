#pragma once
#include "ir/instructions/ascend_simd.h"
#include "lang/ops/ascend/dialect.h"

/// What the operations of `T.simd` share. Each becomes at once the calls of Huawei's interface that do it.
namespace tl::lang::ops::ascend {

using simd::register_of;

[[nodiscard]] constexpr ir::DType unsigned_of(int bits) {
  return {ir::DType::Kind::UInt, static_cast<uint8_t>(bits)};
}
[[nodiscard]] bool is_register(const Value& value);
/// Whether a list such as "s16 u16 f16 b16 f8" has the type of a register's lanes. "b16" is bfloat16.
[[nodiscard]] bool is_among(ir::DType dtype, std::string_view names);

/// One call of a `T.simd` operation.
class Call {
 public:
  Call(Builder& b, const Args& args);

  // ---- Arguments ----
  /// A register, whose lanes have one of the `types` if any are given.
  [[nodiscard]] ir::Expr data(std::string_view name, std::string_view types = {}) const;
  [[nodiscard]] ir::Expr data_like(std::string_view name, const ir::Expr& other) const;
  [[nodiscard]] ir::Expr predicate(std::string_view name) const;
  [[nodiscard]] ir::Expr data_or_predicate(std::string_view name) const;
  /// A register that the call updates.
  [[nodiscard]] ir::Expr variable(std::string_view name, std::string_view types) const;
  /// The argument `mask`, or else all lanes of that width.
  [[nodiscard]] ir::Expr mask(int bits) const;
  [[nodiscard]] ir::DType element_type(std::string_view name, std::string_view types = {}) const;
  /// 8, 16 or 32.
  [[nodiscard]] int width(std::string_view name) const;
  [[nodiscard]] bool merges() const;
  /// The argument `part`: 0 or "LOWER", 1 or "HIGHER".
  [[nodiscard]] bool means_high_half() const;

  // ---- Results ----
  [[nodiscard]] ir::Expr pattern(int bits, const std::string& name, int lanes) const;
  void emit(const Opcode& function, ir::Exprs operands) const;
  [[nodiscard]] ir::Expr result(const Opcode& function, ir::DType dtype, ir::Exprs operands) const;
  [[nodiscard]] List two_results(const Opcode& function, ir::DType first, ir::DType second,
                                 ir::Exprs operands) const;
  /// Under `MODE_MERGING`, marks that the variable which gets `value` keeps its lanes outside `written`.
  [[nodiscard]] ir::Expr merged(const ir::Expr& value, const ir::Expr& written) const;

  Builder& b;
  const Args& args;
};

void add(Table& table, std::string_view name, std::string_view parameters, std::string_view doc,
         std::function<Value(const Call&)> build);

void add_arithmetic(Table& table);
void add_predicates(Table& table);
void add_loads_and_stores(Table& table);
void add_lane_moves(Table& table);

}  // namespace tl::lang::ops::ascend
