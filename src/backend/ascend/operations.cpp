// Which operations the chip has.
#include <algorithm>

#include "analysis/knowledge.h"
#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/inspect/print.h"
#include "ir/places.h"
#include "ir/traverse.h"
#include "passes/expand.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Block;
using ir::Expr;
using ir::Intrinsic;
using ir::Memory;
using ir::Region;
using ir::Stmt;

constexpr int kImplicitThreads = 256;

bool is_vector_scope(const Stmt& stmt) { return match(stmt, Family::VectorScope) != nullptr; }

bool is_supported(const ir::Buffer& buffer) {
  using enum ir::DType::Kind;
  // Vectors in registers are taken apart, unless they fill one of the vector unit's.
  if (buffer->dtype.lanes > 1 && buffer->scope <= ir::Scope::Shared) return false;
  const ir::DType dtype = buffer->dtype.lane();
  if (dtype.kind == Float4E2M1FN)
    return buffer->scope <= ir::Scope::Shared || buffer->dtype.bytes() == kRegisterBytes;
  if (dtype.is_tiny())
    return dtype.kind == Float8E4M3 || dtype.kind == Float8E4M3FN || dtype.kind == Float8E5M2;
  return (ir::is_computable(dtype) && dtype != ir::kFloat64) || dtype == ir::kPointer;
}

Stmt in_threads(Block body, Span span, Context& context, const Expr& latency = ir::index(0)) {
  const Expr thread = ir::var("thread");
  context.known.bind(thread, kImplicitThreads);
  context.has_threads = true;
  return {Intrinsic{&kSimt, {latency, ir::index(kImplicitThreads), thread}, {}, std::move(body)}, span};
}

class Preparer {
 public:
  explicit Preparer(Context& context) : context_(context) {}

  Block run(const Block& body) {
    ir::walk(body, [&](const Stmt& stmt) { survey(stmt); });
    count_uses(body, nullptr);
    Block prepared = rewrite_cores(body);
    ir::walk(prepared, [&](const Stmt& stmt) { find_scaled_axes(stmt); });
    return prepared;
  }

 private:
  void bind(const Expr& var, const Expr& extent) {
    context_.known.bind(var, arith::Interval{0, std::max<int64_t>(context_.known.bounds(extent).max - 1, 0)});
  }

  [[noreturn]] static void refuse_half_bytes(Span span) {
    error("unsupported", span, "on Ascend, only the copy engines, GEMMs and `T.simd` take 4-bit floats")
        .help("to reach their bytes, use `T.view` with uint8")
        .raise();
  }

  void survey(const Stmt& stmt) {
    if (const auto* loop = stmt.as<ir::For>()) bind(loop->var, loop->extent);
    if (const auto* loop = stmt.as<ir::Parallel>()) {
      for (size_t axis = 0; axis < loop->vars.size(); ++axis) bind(loop->vars[axis], loop->extents[axis]);
    }
    if (const auto* scope = match(stmt, kSimt)) bind(scope->args[2], scope->args[1]);
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      if (buffer->scope == ir::Scope::Shared) context_.tiles[buffer.storage()];
      if (!is_supported(buffer))
        error("unsupported", stmt->span, "Ascend kernels cannot use `", buffer->name, "`, whose type is ",
              buffer->dtype)
            .raise();
    });
    const auto reaches_half_a_byte = [](const Expr& e) {
      return e->buffer && e->op != ir::Op::Address && e->dtype.bytes() == 1 && e->dtype.is_sub_byte();
    };
    if (ir::evaluates(stmt, reaches_half_a_byte) ||
        (stmt.as<ir::Store>() && stmt.as<ir::Store>()->value->dtype == kFloat4Pair.lane()))
      refuse_half_bytes(stmt->span);
    if (stmt.as<ir::Let>()) analysis::learn_from(stmt, context_.known);
    const auto* note = stmt.as<Intrinsic>();
    if (!note) return;
    if (note->is(kUnlimited)) context_.unlimited.insert(static_cast<Memory>(note->args[0]->integer));
    if (note->is(kFreedUb)) context_.freed_ub = note->args[0]->integer;
    if (!note->is(kVersions) && !note->is(kAddress) && !note->is(kScalesOf) && !note->is(kRunTimeSize))
      return;
    Tile& tile = context_.tiles[note->operands[0].region.buffer.storage()];
    tile.annotated_at = stmt->span;
    if (note->is(kRunTimeSize)) tile.run_time_bytes = note->args[0];
    if (note->is(kScalesOf)) tile.scales_of = note->operands[1].region.buffer;
    if (note->is(kVersions)) {
      const int64_t count = note->args[0]->integer;
      if (count > 0 && tile.fixed_versions > 0 && count != tile.fixed_versions)
        error("ascend-stage", stmt->span, '`', note->operands[0].region.buffer.storage()->name,
              "` is given both ", tile.fixed_versions, " and ", count, " versions")
            .raise();
      tile.fixed_versions = std::max(tile.fixed_versions, count);
      tile.keeps_values |= note->args[1]->integer != 0;
    }
    if (!note->is(kAddress)) return;
    if (tile.run_time_bytes)
      error("ascend-address", stmt->span, '`', note->operands[0].region.buffer->name,
            "` cannot be given an address, since its size has no bound")
          .raise();
    if (tile.address.value_or(note->args[0]->integer) != note->args[0]->integer)
      error("ascend-address", stmt->span, '`', note->operands[0].region.buffer->name,
            "` is given two addresses")
          .raise();
    tile.address = note->args[0]->integer;
  }

  void count_uses(const Block& block, const ir::StmtNode* scope) {
    for (const Stmt& stmt : block) {
      ir::for_each_access(
          stmt, [&](const ir::Buffer& buffer, ir::Access) { users_[buffer.storage()].insert(scope); });
      ir::for_each_block(
          stmt, [&](const Block& inner) { count_uses(inner, is_vector_scope(stmt) ? stmt.get() : scope); });
    }
  }

  /// Moves the declarations of the scope's own registers to its start.
  Stmt prepare_scope(const Stmt& stmt) {
    Intrinsic scope = *stmt.as<Intrinsic>();
    std::set<ir::Buffer> declared;
    bool has_tile_operation = false;
    bool has_call = false;
    bool converts = false;
    Block missing;
    ir::walk(scope.body, [&](const Stmt& inner) {
      has_tile_operation |= ir::is_tile_operation(inner) && !fills_by_registers(inner, context_);
      has_call |= inner.as<Intrinsic>() != nullptr;
      converts |= inner.as<ir::Store>() && ir::evaluates(inner, [](const Expr& e) {
                    return e->op == ir::Op::Cast && e->dtype.is_float();
                  });
      if (const auto* alloc = inner.as<ir::Alloc>()) declared.insert(alloc->buffer);
      if (inner.as<ir::Gemm>() ||
          (inner.as<ir::Barrier>() && (inner.as<ir::Barrier>()->id || inner.as<ir::Barrier>()->whole_grid)))
        error("unsupported", inner->span, "Ascend's vector scopes cannot do this").raise();
      ir::for_each_access(inner, [&](const ir::Buffer& buffer, ir::Access access) {
        const ir::Buffer& storage = buffer.storage();
        if (storage->scope == ir::Scope::Shared && !is_in(storage, Memory::Main)) {
          error("ascend-memory", inner->span, "a vector scope cannot reach `", buffer->name,
                "`, which is in ", memory_name(buffer))
              .raise();
        }
        if (buffer->dtype.is_sub_byte() && ir::is_tile_operation(inner)) refuse_half_bytes(inner->span);
        if (storage->scope <= ir::Scope::Shared || declared.contains(storage)) return;
        if (users_[storage].size() == 1) {
          declared.insert(storage);
          missing.emplace_back(ir::Alloc{storage}, storage->span);
        } else if (ir::writes(access) || storage->scope != ir::Scope::Local) {
          error("ascend-scope", inner->span, '`', buffer->name,
                "` is in registers, so its value cannot leave a vector scope")
              .help("keep it in a buffer from `T.alloc_shared`")
              .raise();
        }
      });
    });
    scope.body = ir::rewrite(scope.body, [](const Stmt& inner) {
      const auto* alloc = inner.as<ir::Alloc>();
      return alloc && alloc->buffer->scope == ir::Scope::Shared ? Block() : Block{inner};
    });
    scope.body.insert(scope.body.begin(), missing.begin(), missing.end());
    // Huawei's compiler has no scalar conversion of floats in a SIMD function, but threads do.
    if (scope.is(kSimd) && (has_tile_operation || (converts && !has_call))) {
      if (has_call) {
        error(
            "unsupported", stmt->span,
            "this scope has both `T.simd` and operations on whole tiles, and a value or a loop joins the two")
            .help("give them a scope each")
            .raise();
      }
      return in_threads(std::move(scope.body), stmt->span, context_, scope.args[0]);
    }
    context_.has_threads |= scope.is(kSimt);
    return {std::move(scope), stmt->span};
  }

  void flip(const ir::Buffer& buffer, bool flipped, Span span) {
    if (context_.flipped.try_emplace(buffer, flipped).first->second != flipped) {
      error("ascend-gemm", span, '`', buffer->name, "` is multiplied both as it is and transposed")
          .help("use a `T.view` of it for the other way")
          .raise();
    }
  }

  /// A scaled GEMM reads K in whole multiples of 64, so the copies into L1 must know which axis to fill up.
  void find_scaled_axes(const Stmt& stmt) {
    const auto* copy = match(stmt, kCopy);
    if (!copy || !scaled_.contains(copy->operands[1].region.buffer)) return;
    const bool transposes =
        ir::is_int(copy->args[kTransposes], 1) != is_flipped(copy->operands[1].region.buffer, context_);
    if (const ir::Buffer& source = copy->operands[0].region.buffer; is_in(source, Memory::L1))
      context_.tiles[source.storage()].has_k_in_rows = transposes;
  }

  void hold_scales(const ir::Buffer& buffer, Span span) {
    if (!is_in(buffer, Memory::L1) || !buffer->dtype.is_integer() || buffer->dtype.bits != 16)
      error("ascend-gemm", span, "scales come from uint16 or int16 buffers in L1, which `", buffer->name,
            "` is not")
          .raise();
    flip(buffer, true, span);
    context_.tiles[buffer.storage()].holds_scales = true;
  }

  void check_gemm(const Intrinsic& gemm, Span span) {
    const auto operand = [&](size_t which) { return gemm.operands[which].region.buffer; };
    const bool from_l1 = is_in(operand(0), Memory::L1) && is_in(operand(1), Memory::L1);
    if (!is_in(operand(2), Memory::L0C) ||
        !(from_l1 || (is_in(operand(0), Memory::L0A) && is_in(operand(1), Memory::L0B)))) {
      error("ascend-gemm", span,
            "a GEMM takes its operands from L0A and L0B, or both from L1, and adds into L0C, but `",
            operand(0)->name, "`, `", operand(1)->name, "` and `", operand(2)->name, "` are in ",
            memory_name(operand(0)), ", ", memory_name(operand(1)), " and ", memory_name(operand(2)))
          .raise();
    }
    const ir::DType a = operand(0)->dtype;
    const ir::DType b = operand(1)->dtype;
    const bool is_scaled = gemm.operands.size() > 3;
    const bool can_multiply = (a.is_float8() && b.is_float8()) ||
                              (a == b && is_scaled == a.is_sub_byte() && (a.is_float() || a == ir::kInt8));
    if (!can_multiply)
      error("gemm-dtype", span, "the cube core cannot multiply ", a, " by ", b,
            is_scaled         ? " with scales"
            : a.is_sub_byte() ? " without scales"
                              : "")
          .raise();
    if (operand(2)->dtype != (a.is_float() ? ir::kFloat32 : ir::kInt32))
      error("gemm-dtype", span, "a GEMM of ", a, " cannot accumulate in ", operand(2)->dtype).raise();
    const bool flips[] = {ir::is_int(gemm.args[kTransposeA], 1), ir::is_int(gemm.args[kTransposeB], 0)};
    if (from_l1 && (flips[0] || flips[1])) {
      error("ascend-gemm", span, "a GEMM from L1 needs `transpose_A=False, transpose_B=True`")
          .help("transpose while loading, with `T.copy(..., transpose=True)`")
          .raise();
    }
    context_.multiplies_from_l1 |= from_l1;
    for (const size_t which : {0, 1}) {
      flip(operand(which), flips[which], span);
      if (is_scaled) scaled_.insert(operand(which));
      if (is_scaled && from_l1) context_.tiles[operand(which).storage()].has_k_in_rows = false;
      if (is_scaled && from_l1) hold_scales(operand(3 + which), span);
      if (is_scaled && !from_l1 && context_.tiles[operand(3 + which).storage()].scales_of != operand(which))
        error("ascend-gemm", span, '`', operand(3 + which)->name, "` is not the scales of `",
              operand(which)->name, '`')
            .raise();
    }
  }

  Block prepare_copy(Intrinsic copy, Span span) {
    Region& source = copy.operands[0].region;
    Region& destination = copy.operands[1].region;
    const bool splits = !ir::is_int(copy.args[kSplitAxis], kAbsent);
    const auto only = [&](CopyArg option, int64_t unset, bool allowed, std::string_view name) {
      if (allowed || ir::is_int(copy.args[option], unset)) return;
      error("ascend-copy", span, "a copy from ", memory_name(source.buffer), " to ",
            memory_name(destination.buffer), " cannot have ", name)
          .raise();
    };
    const bool from_l0c = is_in(source.buffer, Memory::L0C);
    const bool from_ub = is_in(source.buffer, Memory::Main);
    const bool to_ub = is_in(destination.buffer, Memory::Main);
    const bool to_l0 = is_in(destination.buffer, Memory::L0A) || is_in(destination.buffer, Memory::L0B);
    only(kTransposes, 0, to_l0 || (is_global(source.buffer) && !to_ub), "`transpose`");
    only(kPads, 0, to_ub && is_global(source.buffer) && source.buffer->dtype.bits <= 32, "padding");
    only(kSplitAxis, kAbsent, from_ub != to_ub, "two halves");
    only(kVectorCore, kAbsent, from_l0c && to_ub, "`sub_blockid`");
    only(kPitch, kAbsent, from_l0c || to_l0 || (from_ub && source.extents.size() == 1), "`l0_pitch`");
    if (ir::is_int(copy.args[kCopyUnitFlag], kAbsent)) copy.args[kCopyUnitFlag] = ir::index(0);
    only(kCopyUnitFlag, 0, from_l0c, "`unit_flag_ctrl`");
    if (from_ub && to_ub)
      return {prepare_scope(in_threads(copy_elements(source, destination, span), span, context_))};

    (void)route_of(copy, span);
    const ir::DType made = destination.buffer->dtype;
    const bool narrows =
        from_l0c && !splits && source.buffer->dtype == ir::kFloat32 && made.is_float() && made.bits == 16;
    if (source.buffer->dtype != made && from_ub && is_in(destination.buffer, Memory::L1))
      return convert_first(std::move(copy), span);
    if (source.buffer->dtype != made && !narrows) {
      error("ascend-copy", span, "this copy cannot convert ", source.buffer->dtype, " to ", made)
          .help("convert in UB, with `T.copy` between two of its buffers")
          .raise();
    }
    if (memory_of(destination.buffer) >= Memory::ScalesA) hold_scales(source.buffer, span);
    if (splits && !from_l0c) {
      Region& whole = from_ub ? destination : source;
      const size_t back = copy.args[kSplitAxis]->integer;
      const Expr half = (from_ub ? source : destination).extents.rbegin()[static_cast<int>(back)];
      const size_t axis = whole.extents.size() - 1 - back;
      whole.origin[axis] = context_.known.simplify(whole.origin[axis] + half * context_.sid);
      whole.extents[axis] = half;
      copy.args[kSplitAxis] = ir::index(kAbsent);
    }
    return {{std::move(copy), span}};
  }

  /// No copy engine converts on the way from UB to L1, so the threads do that in a tile of its own.
  Block convert_first(Intrinsic copy, Span span) {
    const Region source = copy.operands[0].region;
    ir::Exprs shape;
    for (size_t axis = 0; axis < source.extents.size(); ++axis)
      shape.push_back(ir::index(
          std::min(context_.known.bounds(source.extents[axis]).max, source.buffer->shape[axis]->integer)));
    const ir::Buffer converted({.name = source.buffer->name + "_converted",
                                .dtype = copy.operands[1].region.buffer->dtype,
                                .scope = ir::Scope::Shared,
                                .shape = shape,
                                .span = span});
    context_.tiles[converted];
    copy.operands[0].region = {converted, ir::Exprs(shape.size(), ir::index(0)), source.extents};
    Block both{in_threads({{ir::Copy{source, copy.operands[0].region}, span}}, span, context_)};
    ir::append(both, prepare_copy(std::move(copy), span));
    return both;
  }

  Block copy_elements(Region source, const Region& destination, Span span) const {
    const auto from = ir::as_ints(source.extents);
    const auto to = ir::as_ints(destination.extents);
    if (source.is_whole() && from && to && *from != *to && product(*from) == product(*to) &&
        !context_.kernel.layouts.contains(source.buffer)) {
      ir::BufferNode view = *source.buffer;
      view.shape = destination.extents;
      view.viewed = source.buffer.storage();
      source = Region::whole(ir::Buffer(std::move(view)));
    }
    const auto same = [&](const Expr& a, const Expr& b) { return context_.known.proves_equal(a, b); };
    if (!std::ranges::equal(source.squeezed_extents(), destination.squeezed_extents(), same)) {
      error("copy-shape", span, "cannot copy ", ir::shape_text(source.extents), " elements of `",
            source.buffer->name, "` to ", ir::shape_text(destination.extents), " elements of `",
            destination.buffer->name, '`')
          .raise();
    }
    return {{ir::Copy{source, destination}, span}};
  }

  Block prepare_tile_operation(const Stmt& stmt) {
    const Span span = stmt->span;
    bool has_local = false;
    bool all_in_ub = true;
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      has_local |= buffer->scope == ir::Scope::Local;
      all_in_ub &= is_in(buffer, Memory::Main);
    });
    const auto* copy = stmt.as<ir::Copy>();
    const auto* fill = stmt.as<ir::Fill>();
    if (has_local && (copy || fill)) {
      const ir::Parallel loop = copy ? passes::as_parallel(*copy, context_.kernel, context_.known, span)
                                     : passes::as_parallel(*fill, context_.known, span);
      const Block serial = passes::as_serial(loop, span);
      ir::walk(serial, [&](const Stmt& inner) { survey(inner); });
      return serial;
    }
    if (copy) {
      const ir::Exprs plain = ir::indices({0, 0, kAbsent, kAbsent, kAbsent, kAbsent, kAbsent});
      return prepare_copy({&kCopy, plain, {{copy->source}, {copy->destination, ir::Access::Write}}}, span);
    }
    if (fill && is_in(fill->destination.buffer, Memory::L1) &&
        fill->value == ir::number(0, fill->value->dtype))
      return {stmt};

    if (all_in_ub && !stmt.as<ir::Parallel>() && !stmt.as<ir::Gemm>())
      return {prepare_scope(in_vector_scope(stmt, context_))};
    if (fill && memory_of(fill->destination.buffer) != Memory::Main) {
      const ir::Buffer& tile = fill->destination.buffer;
      error("ascend-memory", span, '`', tile->name, "` is in ", memory_name(tile), ", which no pipe can fill",
            is_in(tile, Memory::L1) ? " with other than zeros" : "")
          .help(is_in(tile, Memory::L0C) ? "give the first `T.gemm` `clear_accum=True`" : "")
          .raise();
    }
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      if (buffer->scope != ir::Scope::Fragment) return;
      error("ascend-scope", span, '`', buffer->name,
            "` is a fragment, so it can be used only inside `T.SimtVF`")
          .help("a GEMM's accumulator comes from `T.alloc_l0c`, and a tile in UB from `T.alloc_shared`")
          .raise();
    });
    error("ascend-scope", span, stmt.as<ir::Parallel>() ? "`T.Parallel`" : "this operation on tiles",
          " must be inside `T.SimtVF` or `T.SimdVF`, and work on UB")
        .raise();
  }

  Block rewrite_cores(const Block& block) {
    Block result;
    for (const Stmt& stmt : block) {
      if (is_vector_scope(stmt)) {
        for (const Stmt& part : split_simd_scope(stmt, context_)) result.push_back(prepare_scope(part));
      } else if (const auto* copy = match(stmt, kCopy)) {
        ir::append(result, prepare_copy(*copy, stmt->span));
      } else if (ir::is_tile_operation(stmt)) {
        ir::append(result, prepare_tile_operation(stmt));
      } else if (const auto* gemm = match(stmt, kGemm)) {
        check_gemm(*gemm, stmt->span);
        result.push_back(stmt);
      } else if (stmt.as<ir::Barrier>() ||
                 (stmt.as<ir::Jump>() && stmt.as<ir::Jump>()->kind == ir::Jump::Kind::Return)) {
        error("ascend-scope", stmt->span, "this is for threads, so it must be inside `T.SimtVF`").raise();
      } else if (!stmt.as<ir::Alloc>() && !is_consumed(stmt)) {
        result.push_back(ir::map_blocks(stmt, [&](const Block& inner) { return rewrite_cores(inner); }));
      }
    }
    return result;
  }

  static bool is_consumed(const Stmt& stmt) {
    return std::ranges::any_of(
        std::array{&kCores, &kVersions, &kAddress, &kUnlimited, &kFreedUb, &kScalesOf, &kRunTimeSize},
        [&](const Opcode* each) { return match(stmt, *each) != nullptr; });
  }

  Context& context_;
  std::set<ir::Buffer> scaled_;  ///< The operands of scaled GEMMs.
  std::map<ir::Buffer, std::set<const ir::StmtNode*>>
      users_;  ///< Vector scopes, or null for the core itself.
};

}  // namespace

Stmt in_vector_scope(const Stmt& operation, Context& context) {
  if (!fills_by_registers(operation, context)) return in_threads({operation}, operation->span, context);
  return {Intrinsic{&kSimd, {ir::index(0)}, {}, {operation}}, operation->span};
}

Block prepare_operations(const Block& body, Context& context) {
  ir::walk(body, [](const Stmt& stmt) {
    if (!ir::is_tile_operation(stmt) && !match(stmt, kCopy) && !match(stmt, kGemm)) return;
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) {
      if (memory_of(buffer) < Memory::L1 || memory_of(buffer) > Memory::L0C || buffer->shape.size() >= 2)
        return;
      error("ascend-copy", stmt->span, '`', buffer->name,
            "` has one axis, but the cube core works on matrices")
          .help("use a `T.view` of it that has two")
          .raise();
    });
  });
  return Preparer(context).run(body);
}

}  // namespace tl::backend::ascend
