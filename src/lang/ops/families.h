#pragma once
#include "lang/op.h"

/// Each file in this folder holds one family of operations and adds it to the table.
namespace tl::lang::ops {

using Table = std::vector<Op>;
using enum Op::Place;

void add_annotations(Table& table);
void add_ascend(Table& table);
void add_ascend_simd(Table& table);
void add_atomics(Table& table);
void add_background(Table& table);
void add_buffers(Table& table);
void add_copies(Table& table);
void add_foreign(Table& table);
void add_gemm(Table& table);
void add_instructions(Table& table);
void add_kernel(Table& table);
void add_lanes(Table& table);
void add_loops(Table& table);
void add_math(Table& table);
void add_print(Table& table);
void add_random(Table& table);
void add_reductions(Table& table);
void add_scalars(Table& table);
void add_tvm_forms(Table& table);
void add_warp(Table& table);

inline constexpr void (*kFamilies[])(Table&) = {
    add_buffers, add_kernel,       add_loops,  add_copies,     add_gemm,        add_reductions, add_atomics,
    add_scalars, add_math,         add_warp,   add_foreign,    add_annotations, add_tvm_forms,  add_lanes,
    add_print,   add_instructions, add_random, add_background, add_ascend,      add_ascend_simd};

/// Adds another name for an operation that is already in the table.
inline void add_alias(Table& table, std::string_view alias, std::string_view original) {
  Op op = *std::ranges::find(table, original, &Op::name);
  op.name = alias;
  table.push_back(std::move(op));
}

/// The number of the calling thread in its block.
[[nodiscard]] ir::Expr thread_number(Builder& b);

}  // namespace tl::lang::ops
