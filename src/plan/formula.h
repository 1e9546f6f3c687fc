#pragma once
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tl::plan {

/// The type of a scalar or of a tensor's elements.
struct Type {
  enum class Kind : uint8_t { Other, Bool, Int, UInt, Float, BFloat, Pointer, Named };
  Kind kind = Kind::Other;
  int bits = 0;
  /// For floats of up to 8 bits and 4-bit integers: `float8_e5m2`. A tensor of 4-bit values counts bytes.
  std::string_view name;

  bool operator==(const Type&) const = default;
  [[nodiscard]] bool is_float() const { return kind == Kind::Float || kind == Kind::BFloat; }
  [[nodiscard]] int bytes() const { return (bits + 7) / 8; }
};
[[nodiscard]] std::string to_string(Type type);

/// A float is in `real`; anything else is in `integer`.
struct Value {
  int64_t integer = 0;
  double real = 0;
};

using HostFunction = double (*)(double, double);
/// The functions of floats that formulas have, by their names in C. Any other name goes with null.
[[nodiscard]] HostFunction function_named(std::string_view name);
[[nodiscard]] std::string_view name_of(HostFunction function);

/// An expression over a function's symbols that the host evaluates at each call. Integers are computed
/// in 64 bits and floats in double precision; only `Convert` narrows.
struct Formula {
  enum class Op : uint8_t {
    Constant,
    Symbol,  ///< Number `constant.integer`.
    Convert,
    Add,
    Sub,
    Mul,
    Div,  ///< Toward zero for integers, as `Mod` is.
    Mod,
    FloorDiv,
    FloorMod,
    Min,
    Max,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Eq,
    Lt,
    Le,
    Select,
    Function,  ///< `function` of one or two floats.
  };

  Op op = Op::Constant;
  Type type{Type::Kind::Int, 64};
  Value constant;
  HostFunction function = nullptr;
  std::vector<Formula> args;

  /// Throws `std::domain_error` on an integer division by zero.
  [[nodiscard]] Value evaluate(std::span<const Value> symbols) const;
  [[nodiscard]] int64_t integer(std::span<const Value> symbols) const {
    return op == Op::Constant ? constant.integer : evaluate(symbols).integer;
  }
  /// Adds the numbers of the symbols that it uses.
  void collect_symbols(std::vector<int>& numbers) const;
};

}  // namespace tl::plan
