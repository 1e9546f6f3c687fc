#pragma once
#include "ir/instructions/ascend.h"
#include "lang/ops/families.h"

/// The Ascend dialect. Its entries are named `ascend.NAME`, and hide the common `NAME`.
namespace tl::lang::ops::ascend {

using namespace ir::ascend;  // NOLINT(google-build-using-namespace)

/// Whether the kernel that is being traced is written in the dialect.
[[nodiscard]] bool in_ascend_kernel(Builder& b);
/// The entry of the task or vector scope whose body is being traced, or null outside them.
[[nodiscard]] const Opcode* open_scope(Builder& b);
[[nodiscard]] bool in_vector_scope(Builder& b);
/// Refuses `what` inside a vector scope.
void require_core_level(Builder& b, std::string_view what);

Value emit(Builder& b, const Opcode& opcode, ir::Exprs args,
           std::vector<ir::Intrinsic::Operand> operands = {});
/// As `Args::integer`, but a bool does not count.
[[nodiscard]] int64_t whole_number(const Args& args, std::string_view name, int64_t low, int64_t high);
/// Where a region of UB starts in the memory of its tile.
[[nodiscard]] ir::Expr byte_offset(Builder& b, const ir::Region& first);
Value set_padding(Builder& b, const Args& args, const ir::Expr& value);

/// A short vector as a C function takes it: up to four lanes of 32 or 64 bits, into which others are packed.
[[nodiscard]] ir::Expr vector_for_c(Builder& b, const ir::Expr& vector);
/// The element that an argument names, or points to.
[[nodiscard]] ir::Region first_element(Builder& b, const Args& args, std::string_view name);

/// Whether the buffer is in UB, where a view may have strides and an offset, and may leave out some of its
/// tile.
[[nodiscard]] bool is_ub(Builder& b, const ir::Buffer& buffer);
/// Such a view, which starts `offset` elements into its tile. It is a slice unless a buffer can stand for it.
/// As in TileLang, what its shape, strides and offset read from memory is read again at each use.
[[nodiscard]] Value part_of_ub(Builder& b, ir::BufferNode view, const ir::Expr& offset);
/// A buffer, or for a shape that is known only at run time, a slice of one.
[[nodiscard]] Value allocate_on_chip(Builder& b, ir::BufferNode tile);

void add_structure(Table& table);
void add_threads(Table& table);
void add_memories(Table& table);
void add_copies_and_gemms(Table& table);
void add_setters(Table& table);
void add_sync(Table& table);

}  // namespace tl::lang::ops::ascend
