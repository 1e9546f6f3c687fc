// Ascend C: C++ with address spaces, and calls of Huawei's `asc_` interface.
#include "backend/common/printer.h"

#include <algorithm>

#include "backend/ascend/tasks.h"
#include "ir/build.h"
#include "ir/instructions/ascend_simd.h"
#include "ir/instructions/gpu.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::backend::ascend {
namespace {

using ir::Buffer;
using ir::Expr;
using ir::Intrinsic;
using ir::Stmt;

/// The arguments that the interface wants as another type than the IR has.
struct Signature {
  Family family;
  std::array<std::pair<size_t, std::string_view>, 4> casts;
  std::string_view pointee;  ///< Of its pointers, if that is fixed.
};
constexpr std::string_view kLoadMode = "asc_load_l2_cache_mode";
constexpr std::string_view kStoreMode = "asc_store_l2_cache_mode";
constexpr Signature kSignatures[] = {
    {Family::Flag, {{{2, "event_t"}}}},
    {Family::GlobalToUb, {{{7, kLoadMode}}}, "uint8_t"},
    {Family::UbToGlobal, {{{4, kStoreMode}}}, "uint8_t"},
    {Family::GlobalToL1, {{{3, kLoadMode}}}},
    {Family::UbToL1, {}, "void"},
    {Family::FillL1, {}, "uint16_t"},
    {Family::LoadMask, {}, "uint32_t"},
    {Family::StoreMask, {}, "uint32_t"},
    {Family::ScalesToL0, {}, "fp8_e8m0_t"},
    {Family::L0cToGlobal,
     {{{6, kStoreMode}, {7, "asc_unit_flag_mode"}, {8, "asc_quant_mode"}, {9, "asc_relu_pre_mode"}}}},
    {Family::L0cToUb,
     {{{7, "asc_dual_dst_mode"},
       {8, "asc_unit_flag_mode"},
       {9, "asc_quant_mode"},
       {10, "asc_relu_pre_mode"}}}}};

std::string_view qualifier_of(const Buffer& buffer) {
  constexpr std::string_view kQualifiers[] = {"__ubuf__ ", "__cbuf__ ", "__ca__ ",
                                              "__cb__ ",   "__cc__ ",   "volatile __ssbuf__ "};
  if (buffer->scope == ir::Scope::Shared) return kQualifiers[static_cast<int>(memory_of(buffer))];
  return buffer->scope == ir::Scope::Global ? "__gm__ " : "";
}

class AscendPrinter : public Printer {
 public:
  AscendPrinter(const ir::Kernel& kernel, const Entry& entry)
      : kernel_(kernel), entry_(entry), program_(entry.ascend->program) {}

  std::string run() {
    names_.reserve(kernel_);
    names_.reserve(
        "block_idx threadIdx cce half tl tl_vf event_t vcvt vmula vmadd printf VST_VLD VLD_VST VST_VST "
        "VV_ALL");
    for (int math = 0; math < static_cast<int>(ir::Math::Popcount); ++math)
      names_.reserve(concat(name_of(static_cast<ir::Math>(math)), 'f'));
    const std::string parameters = join(entry_.arguments, ", ", [&](const Entry::Argument& each) {
      return each.buffer ? declaration(each.buffer)
                         : concat(type_name(each.var->dtype), ' ', names_.declare(each.var));
    });
    const bool is_mixed = program_.cube && program_.vector;
    out_.open("extern \"C\" __global__ ",
              is_mixed        ? "__mix__(1, 2)"
              : program_.cube ? "__cube__"
                              : "__vector__",
              " void ", entry_.symbol, '(', parameters, ')');
    out_.line("asc_init();");
    out_.line("const int32_t ", names_.declare(program_.block_index), " = block_idx;");
    known_.bind(program_.block_index, kernel_.grid[0]);
    for (const auto* side : {&program_.cube, &program_.vector}) {
      if (*side) written_.merge(ir::effects_of(**side).written);
    }
    if (program_.cube) emit_side(*program_.cube, is_mixed ? "if ASC_IS_AIC" : "", false);
    if (program_.vector) emit_side(*program_.vector, is_mixed ? "if ASC_IS_AIV" : "", is_mixed);
    out_.close();
    return table_definitions("static __gm__ const") + functions_ + out_.text();
  }

 private:
  std::string pointer_type(const Buffer& buffer) {
    return concat(qualifier_of(buffer), element_type(buffer->dtype), '*');
  }
  std::string declaration(const Buffer& buffer) {
    return concat(pointer_type(buffer), ' ', names_.declare(buffer));
  }

  /// Scalar code has 8-bit floats as bytes, but the cube and vector units know them.
  std::string element_type(ir::DType dtype) {
    if (dtype.is_sub_byte()) return "float4_e2m1x2_t";
    if (!dtype.is_float8()) return storage_type_name({dtype.kind, dtype.bits});
    return dtype.kind == ir::DType::Kind::Float8E5M2 ? "float8_e5m2_t" : "float8_e4m3_t";
  }

  void emit_side(const ir::Block& body, std::string_view condition, bool has_two_cores) {
    const Scope scope(*this);
    if (!condition.empty()) out_.open(condition);
    const bool idles_one = has_two_cores && program_.vector_cores == 1;
    if (idles_one) out_.open("if (asc_get_sub_block_id() == 0)");
    if (has_two_cores && !idles_one) {
      if (program_.vector_core_index->name == "tx") program_.vector_core_index->name = "sid";
      out_.line("const int32_t ", names_.declare(program_.vector_core_index), " = asc_get_sub_block_id();");
      known_.bind(program_.vector_core_index, 2);
    }
    const ir::Effects effects = ir::effects_of(body);
    for (const auto& [buffer, placement] : program_.placements) {
      if (effects.touches(buffer))
        out_.line(declaration(buffer), " = (", pointer_type(buffer), ')', placement.offset, ';');
    }
    for (const Stmt& stmt : body) emit(stmt);
    if (idles_one) out_.close();
    if (!condition.empty()) out_.close();
  }

  std::string type_name(ir::DType dtype) override {
    if (dtype == kPredicate) return "vector_bool";
    if (dtype == ir::kPointer) return "uint64_t";
    if (dtype.is_sub_byte()) return dtype.lanes > 2 ? "vector_f4e2m1x2" : "float4_e2m1x2_t";
    if (dtype == ir::kFloat64) error("unsupported", span_, "Ascend has no float64").raise();
    const std::string_view letters = dtype.kind == ir::DType::Kind::BFloat ? "bf"
                                     : dtype.is_float()                    ? "f"
                                     : dtype.is_signed()                   ? "s"
                                                                           : "u";
    if (dtype.lanes > 1 && dtype.bytes() != kRegisterBytes) {
      error("ascend-simd", span_, "a ", dtype, " is not a vector register, which has 256 bytes")
          .help("use `T.simd.alloc_var`; shorter vectors are for the threads of `T.SimtVF`")
          .raise();
    }
    if (dtype.lanes > 1) {
      const std::string_view format = dtype.kind == ir::DType::Kind::Float8E5M2 ? "e5m2"
                                      : dtype.is_float() && dtype.bits == 8     ? "e4m3"
                                                                                : "";
      return concat("vector_", letters, int{dtype.bits}, format);
    }
    if (dtype.is_integer() || dtype.is_float8())
      return concat(dtype.is_signed() ? "int" : "uint", int{dtype.bits}, "_t");
    return dtype == ir::kFloat16 ? "half" : dtype == ir::kBFloat16 ? "bfloat16_t" : Printer::type_name(dtype);
  }

  Code print_constant(const Expr& e) override {
    return e->name.empty() ? Printer::print_constant(e) : Code{e->name};
  }

  Code print(const Expr& e) override {
    if (e->op == ir::Op::Reinterpret && e->dtype.lanes > 1)
      return {concat('(', type_name(e->dtype), "&)", print(e->args[0]).as(Binding::Unary)), Binding::Unary};
    if (e->op == ir::Op::Call && e->instruction && !ir::is_foreign(e) && e->dtype.lanes == 1)
      require_threads("this operation");
    if (e->op == ir::Op::Lookup)
      return {"::" + Printer::print(e).text};  // A vector function has its own `tl`.
    if (ir::calls(e, ir::kVector)) return call("make_" + vector_type_name(e->dtype), e->args);
    if (ir::calls(e, kThreadFence)) return {"asc_threadfence()"};
    if (ir::calls(e, ir::kPrint)) {
      // The chip has no float64, and its `printf` takes a float.
      return Printer::print(ir::map_args(e, [](const Expr& arg) {
        return arg->dtype != ir::kFloat64
                   ? arg
                   : ir::cast(arg->op == ir::Op::Cast ? arg->args[0] : arg, ir::kFloat32);
      }));
    }
    if (e->op == ir::Op::Call && e->name.empty())
      error("unsupported", span_, "Ascend has no instruction `", e->instruction->name, '`').raise();
    return Printer::print(e);
  }

  void require_threads(std::string_view what) const {
    if (scope_ == &kSimt) return;
    error("ascend-scope", span_, what, " is only for threads on Ascend, so it must be inside `T.SimtVF`")
        .help(scope_ ? "use the operations of `T.simd`"
                     : "the scalar pipe has only arithmetic, `abs` and `sqrt`")
        .raise();
  }

  /// The warp's threads run in step, and its instructions take no mask.
  Code print_warp(const Expr& e) override {
    require_threads("an exchange between a warp's lanes");
    if (e->warp_op() == ir::WarpOp::Sync) return {"asc_threadfence_block()"};
    if (e->warp_op() == ir::WarpOp::Ballot)
      return infix(call("asc_ballot", {ir::cast(e->args[1], ir::kInt32)}), "&", Binding::BitAnd,
                   print(e->args[0]));
    constexpr std::string_view kNames[] = {"asc_shfl", "asc_shfl_xor", "asc_shfl_up", "asc_shfl_down"};
    const ir::DType bits{ir::DType::Kind::UInt, e->dtype.bits};
    const bool is_native = e->dtype.bits >= 32 || e->dtype == ir::kFloat16;
    if (is_native) return call(kNames[static_cast<int>(e->warp_op())], {e->args[1], e->args[2], e->args[3]});
    const Expr word =
        ir::cast(e->dtype.is_bool() ? e->args[1] : ir::reinterpret(e->args[1], bits), ir::kUInt32);
    const Expr moved = ir::warp(e->warp_op(), {e->args[0], word, e->args[2], e->args[3]});
    return print(e->dtype.is_bool() ? ir::ne(moved, 0) : ir::reinterpret(ir::cast(moved, bits), e->dtype));
  }

  /// Threads have C's functions for float32. The scalar pipe has only a square root.
  Code print_math(const Expr& e) override {
    std::string_view name = name_of(e->math());
    if (name.starts_with("fast_")) name.remove_prefix(5);
    const Expr& x = e->args[0];
    const Expr one = ir::number(1, x->dtype);
    if (e->math() == ir::Math::Abs && !x->dtype.is_float())
      return print(ir::max(x, ir::unary(ir::Op::Neg, x)));
    if (e->math() == ir::Math::FastRcp) return print(ir::binary(ir::Op::Div, one, x));
    if (x->dtype != ir::kFloat32 || ir::is_ieee(e->math()))
      error("unsupported", span_, "Tilewright does not support `", name_of(e->math()), "` of ", x->dtype,
            " on Ascend")
          .raise();
    if (scope_ != &kSimt) {
      const Expr magnitude = ir::binary(ir::Op::BitAnd, ir::reinterpret(x, ir::kInt32), INT32_MAX);
      if (e->math() == ir::Math::Abs) return print(ir::reinterpret(magnitude, ir::kFloat32));
      if (!scope_ && e->math() == ir::Math::Sqrt) return call("AscendC::Std::sqrt", e->args);
      if (!scope_ && e->math() == ir::Math::Rsqrt)
        return print(ir::binary(ir::Op::Div, one, ir::math(ir::Math::Sqrt, {x})));
      require_threads(concat('`', name, '`'));
    }
    return call(concat(name, ir::is_predicate(e->math()) ? "" : "f"), e->args);
  }

  Code print_atomic(const Expr& e) override {
    constexpr std::string_view kNames[] = {"add", "max", "min", "and", "or", "xor", "exch"};
    require_threads("an atomic operation on one element");
    const ir::DType dtype = e->buffer->dtype;
    const bool has_type = dtype.bits == 32 || (dtype.bits == 64 && e->buffer->scope == ir::Scope::Global) ||
                          (is_narrow_float(dtype) && e->atomic_op() <= ir::AtomicOp::Min);
    if (e->atomic_op() > ir::AtomicOp::Exchange || !has_type)
      error("unsupported", span_, "Ascend has no atomic ", name_of(e->atomic_op()), " of ", dtype, " in ",
            memory_name(e->buffer))
          .raise();
    return {concat("asc_atomic_", kNames[static_cast<int>(e->atomic_op())], '(',
                   address_of(e->buffer, e->indices()), ", ", type_name(dtype), '(', print(e->args.back()),
                   "))")};
  }

  Code pointer(const Buffer& buffer) override {
    if (buffer->scope == ir::Scope::Local) return Printer::pointer(buffer);
    const Expr& address = buffer.storage()->address;
    Code name{address ? names_.of(address) : names_.of(buffer.storage())};
    if (!address && buffer->dtype == buffer.storage()->dtype && !buffer->dtype.is_float8()) return name;
    return {concat('(', qualifier_of(buffer), storage_type_name(buffer->dtype), "*)", name), Binding::Unary};
  }

  /// The scalar pipe's cache is not coherent with the other pipes or cores, so what changes goes past it.
  [[nodiscard]] bool bypasses_cache(const Buffer& buffer) const {
    return !scope_ && buffer->scope == ir::Scope::Global &&
           (written_.contains(buffer.storage()) || buffer.storage()->address);
  }

  Code print_load(const Expr& e) override {
    if (e->dtype.lanes > 1) return element(e->buffer, e->args);
    if (!bypasses_cache(e->buffer)) return Printer::print_load(e);
    return {concat(e->dtype.is_bool() ? "!!" : "", "tl::load_uncached(", address_of(e->buffer, e->args), ')'),
            Binding::Unary};
  }

  void emit_store(const ir::Store& store) override {
    if (store.value->dtype.lanes > 1)
      return out_.line(element(store.buffer, store.indices), " = ", print(store.value), ';');
    if (!bypasses_cache(store.buffer)) return Printer::emit_store(store);
    out_.line("tl::store_uncached<", storage_type_name(store.buffer->dtype), ">(",
              address_of(store.buffer, store.indices), ", ", print(store.value), ");");
  }

  void emit_let(const ir::Let& let) override {
    if (let.var->dtype.lanes == 1) return Printer::emit_let(let);
    const std::string value = ir::calls(let.value, kDeclareRegister) ? "" : " = " + print(let.value).text;
    out_.line(type_name(let.var->dtype), ' ', names_.declare(let.var), value, ';');
  }

  void emit_alloc(const Buffer& buffer) override {
    if (buffer->dtype.lanes == 1) return Printer::emit_alloc(buffer);
    const std::string length =
        buffer->shape.empty() ? "" : concat('[', product(ir::static_shape(buffer)), ']');
    out_.line(type_name(buffer->dtype), ' ', names_.declare(buffer), length, ';');
  }

  void emit_assert(const ir::Assert& check, Span span) override {
    if (scope_ == &kSimd) error("ascend-scope", span, "an assertion cannot be inside `T.SimdVF`").raise();
    out_.line("assert(", print(check.condition).as(Binding::Equality), " && ",
              c_string_literal(concat(span, ": ", check.message)), ");");
  }

  std::string loop_pragma(const ir::For& loop) override {
    if (loop.kind != ir::For::Kind::Unrolled) return "";
    return loop.factor > 0 ? concat("#pragma unroll ", loop.factor) : "#pragma unroll";
  }

  std::string pointer_argument(const Expr& address, const std::string& pointee) {
    const Code plain = address_of(address->buffer, address->args);
    if (pointee == storage_type_name(address->buffer->dtype)) return plain.text;
    return concat('(', qualifier_of(address->buffer), pointee, "*)", plain.as(Binding::Unary));
  }

  void emit_call(const Intrinsic& call) {
    if (call.is(kSyncPipe) && call.args[0]->integer >= static_cast<int>(Pipe::S))
      return out_.line("asc_sync();");
    if (call.is(kSyncPipe) && call.args[0]->integer == static_cast<int>(Pipe::V)) return;
    const Opcode& opcode = opcode_of(call);
    if (call.is(kSetAtomic)) return out_.line(opcode.name, print(call.args[0]), "();");
    const Signature* signature = std::ranges::find(kSignatures, opcode.family, &Signature::family);
    const auto data = std::ranges::find_if(call.args, [](const Expr& e) { return e->dtype.lanes > 1; });
    std::vector<std::string> args;
    for (const Expr& arg : std::span(call.args).first(call.args.size() - (handshake_of(call) != 0 ? 1 : 0))) {
      if (arg->op != ir::Op::Address) {
        // A scalar beside a register picks among functions that differ only in its type.
        const bool picks = data != call.args.end() && arg->dtype.lanes == 1 && arg->name.empty() &&
                           !arg->dtype.is_float() && arg->dtype != ir::kInt32;
        args.push_back(picks ? concat(type_name(arg->dtype), '(', print(arg), ')') : print(arg).text);
        continue;
      }
      std::string pointee = element_type(
          data == call.args.end() || opcode.family == Family::Gather ? arg->buffer->dtype : (*data)->dtype);
      if (signature != std::end(kSignatures) && !signature->pointee.empty()) pointee = signature->pointee;
      if (opcode.family == Family::GlobalToL1 && arg->buffer->dtype.is_sub_byte()) pointee = "uint8_t";
      // The padding is counted in elements.
      if (call.is(kGlobalToUb) && !(ir::is_int(call.args[4], 0) && ir::is_int(call.args[5], 0)))
        pointee = concat("uint", int{arg->buffer->dtype.bits}, "_t");
      args.push_back(pointer_argument(arg, pointee));
    }
    if (signature != std::end(kSignatures)) {
      for (const auto& [position, type] : signature->casts) {
        if (!type.empty()) args[position] = concat(type, '(', args[position], ')');
      }
    }
    if (opcode.family == Family::Mutex) args.emplace_back("ASC_LOCK_BLOCK");
    if (call.is(kSetPadding)) args[0] = concat(type_name(call.args[0]->dtype), '(', args[0], ')');
    if (opcode.family == Family::ScalesToL0)
      args[0] = concat("(uint64_t)(uintptr_t)", print(call.args[0]), " / 16");
    if (call.is(kFillL1)) {
      args = {args[0], "0u",
              concat("{.repeat = uint64_t(", args[2], "), .blk_num = uint64_t(", args[3],
                     "), .dst_gap = uint64_t(", args[4], ")}")};
    }
    // For bfloat16, only the compiler has this function.
    if (call.is(ir::ascend::simd::kMultiplyThenAdd) && (*data)->dtype.lane() == ir::kBFloat16)
      return out_.line("vmadd(", join(args, ", "), ", MODE_ZEROING);");
    out_.line(opcode.name, '(', join(args, ", "), ");");
  }

  void emit_vector_scope(const Intrinsic& scope) {
    std::set<Expr> used;
    std::set<Expr> bound;
    std::set<Buffer> buffers;
    const auto use = [&](const Expr& root) {
      ir::walk(root, [&](const Expr& e) {
        if (e->op == ir::Op::Var) used.insert(e);
      });
    };
    ir::walk(scope.body, [&](const Stmt& stmt) {
      if (const auto* let = stmt.as<ir::Let>()) bound.insert(let->var);
      if (const auto* loop = stmt.as<ir::For>()) bound.insert(loop->var);
      ir::for_each_expr(stmt, use);
      ir::for_each_access(stmt, [&](const Buffer& buffer, ir::Access) {
        if (const Expr& address = buffer.storage()->address) return use(address);
        if (buffer->scope != ir::Scope::Local) buffers.insert(buffer.storage());
        std::ranges::for_each(ir::strides_of(buffer), use);
      });
    });
    const bool has_threads = scope.is(kSimt);
    if (has_threads) bound.insert(scope.args[2]);
    std::vector<std::string> parameters;
    std::vector<std::string> arguments;
    parameters.reserve(buffers.size() + used.size());
    if (has_threads) arguments.push_back(concat("cce::dim3(", scope.args[1], ')'));
    for (const Buffer& buffer : buffers)
      parameters.push_back(concat(pointer_type(buffer), ' ', arguments.emplace_back(names_.of(buffer))));
    for (const Expr& var : used) {
      if (!bound.contains(var))
        parameters.push_back(concat(type_name(var->dtype), ' ', arguments.emplace_back(names_.of(var))));
    }
    const std::string name = concat(entry_.symbol, has_threads ? "_simt_" : "_simd_", function_count_++);
    out_.line("asc_vf_call<", name, ">(", join(arguments, ", "), ");");

    Writer caller = std::exchange(out_, {});
    const Scope inside(*this);
    scope_ = &opcode_of(scope);
    out_.open(has_threads ? concat("__simt_vf__ __launch_bounds__(", scope.args[1], ')') : "__simd_vf__",
              " inline void ", name, '(', join(parameters, ", "), ')');
    out_.line("namespace tl = tl_vf;");
    if (has_threads) out_.line("const int32_t ", names_.declare(scope.args[2]), " = threadIdx.x;");
    if (has_threads) known_.bind(scope.args[2], scope.args[1]);
    emit_block(scope.body);
    out_.close();
    scope_ = nullptr;
    functions_ += std::exchange(out_, std::move(caller)).text() + '\n';
  }

  void emit(const Stmt& stmt) override {
    span_ = stmt->span;
    const auto* intrinsic = stmt.as<Intrinsic>();
    if (const auto* barrier = stmt.as<ir::Barrier>()) {
      require_threads("a barrier");
      if (barrier->id)
        error("unsupported", span_, "a vector core has no barrier for only some of its threads").raise();
      return out_.line("asc_syncthreads();");
    }
    if (!intrinsic) return Printer::emit(stmt);
    if (match(stmt, Family::VectorScope)) return emit_vector_scope(*intrinsic);
    if (!opcode_of(*intrinsic).is_call())
      error("ascend-scope", stmt->span, "this cannot be inside a task or a vector scope").raise();
    emit_call(*intrinsic);
  }

  const ir::Kernel& kernel_;
  const Entry& entry_;
  const Program& program_;
  std::set<Buffer> written_;
  std::string functions_;
  int function_count_ = 0;
  const Opcode* scope_ = nullptr;  ///< The vector scope that is being printed.
  Span span_;
};

}  // namespace

std::string print_kernel(const ir::Kernel& kernel, const Entry& entry) {
  return AscendPrinter(kernel, entry).run();
}

}  // namespace tl::backend::ascend
