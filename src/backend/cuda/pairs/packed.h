#pragma once
#include "ir/stmt.h"
#include "target/target.h"

/// Which operations a chip does on two values at once, and the calls of `device/tl_pairs.cuh` for them. Such
/// a call takes and gives each pair as a *word*: an unsigned integer with the first value in its low bits.
namespace tl::backend::cuda {

/// PTX's name for a float of fewer than 32 bits that the chip converts in pairs, as `e4m3`. Else empty.
[[nodiscard]] std::string_view converted_as(ir::DType dtype, const target::Target& target);
/// Whether the chip has arithmetic on pairs of this type.
[[nodiscard]] bool computes_in_pairs(ir::DType lane, const target::Target& target);
/// The name of the operation of `e`, as `add`, if it is one of those for pairs. Else empty.
[[nodiscard]] std::string_view packed_operation(const ir::Expr& e);

[[nodiscard]] ir::Expr word_of(const ir::Expr& low, const ir::Expr& high);
[[nodiscard]] ir::Expr lane_in(const ir::Expr& word, ir::DType lane, int number);
/// The `packed_operation` of `e` on these words.
[[nodiscard]] ir::Expr compute_words(const ir::Expr& e, ir::Exprs words);
/// The same, but a product of float32 may be fused with a sum, as one of single values may.
[[nodiscard]] ir::Expr compute_fusible_words(const ir::Expr& e, ir::Exprs words);
/// `x * y + z` on words of float32: one instruction, unless the user has forbidden that.
[[nodiscard]] ir::Expr multiply_add_words(ir::Exprs words);
/// Rounds two float32 values to a word of `lane`. An 8-bit float can also be made from one word of float16.
[[nodiscard]] ir::Expr narrow_to_word(ir::Exprs operands, ir::DType lane);
/// A word of 8- or 4-bit floats as one of float16.
[[nodiscard]] ir::Expr widen_word(const ir::Expr& word, ir::DType lane);

/// Whether it is one of the calls above that does the work of two operations.
[[nodiscard]] bool is_packed_call(const ir::Expr& e);

/// Turns the packed arithmetic that the program wrote, as with `T.add2`, into calls. Both lanes of a result
/// repeat its call, which NVRTC then makes once.
///
///   lane(pack(a, b) + pack(c, d), 1)   =>   lane_f16(add_f16x2(pair(a, b), pair(c, d)), 1)
///
/// Needs: packed arithmetic only on types that the chip `computes_in_pairs`. Gives: no pair type.
[[nodiscard]] ir::Block lower_packed_arithmetic(const ir::Block& body);

}  // namespace tl::backend::cuda
