// Scalar code: its translation to steps, and running those.
#include "sim/ascend/code.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "ir/build.h"
#include "ir/fold.h"
#include "ir/instructions/gpu.h"
#include "ir/tiny_types.h"
#include "ir/traverse.h"
#include "support/integer.h"

namespace tl::sim::ascend {
namespace {

using ir::DType;
using ir::Expr;
using ir::Op;
using Kind = Step::Kind;

/// By `ir::AtomicOp`. An exchange takes its second operand, as `Op::Select` stands for here.
constexpr Op kAtomics[] = {Op::Add, Op::Max, Op::Min, Op::BitAnd, Op::BitOr, Op::BitXor, Op::Select};
constexpr int kJumpsBetweenPolls = 1 << 20;

int words_in(DType dtype) { return dtype.lanes > 1 ? kWordsInRegister : 1; }

class Translator {
 public:
  Translator(const std::vector<Storage>& storages, std::string_view prelude, const Launch& launch)
      : storages_(storages), prelude_(prelude), launch_(launch) {}

  Routine run(const ir::Block& block, const ir::Intrinsic* threads) {
    if (threads) {
      routine_.threads = static_cast<int>(threads->args[1]->integer);
      routine_.thread_word = variables_[threads->args[2]] = allocate(1);
    }
    add(block);
    for (const ir::Buffer& buffer : ir::effects_of(block).written) {
      if (buffer->scope != ir::Scope::Local) routine_.written.insert(storage_of(buffer));
    }
    add({.kind = Kind::End});
    return std::move(routine_);
  }

 private:
  struct Exits {
    std::vector<size_t> breaks;
    std::vector<size_t> continues;
  };

  int allocate(int64_t words) {
    routine_.frame.resize(routine_.frame.size() + words);
    return static_cast<int>(std::ssize(routine_.frame) - words);
  }
  int constant(Word value) {
    const auto [entry, is_new] = constants_.try_emplace(value);
    if (is_new) routine_.frame[entry->second = allocate(1)] = value;
    return entry->second;
  }
  size_t add(Step step) {
    step.span = span_;
    routine_.steps.push_back(step);
    return routine_.steps.size() - 1;
  }
  int produce(Step step) {
    step.to = allocate(step.kind == Kind::LoadLocal ? words_in(step.dtype) : 1);
    add(step);
    return step.to;
  }
  void move(int to, int from, DType dtype) {
    add({.kind = Kind::Move, .to = to, .a = from, .c = words_in(dtype)});
  }
  void land(size_t jump) { routine_.steps[jump].to = static_cast<int>(routine_.steps.size()); }
  [[noreturn]] void refuse(const std::string& what) const {
    throw Fault("unsupported", concat("the pipe simulator cannot run ", what), {{"here", *span_}});
  }

  [[nodiscard]] int storage_of(const ir::Buffer& buffer) const {
    return static_cast<int>(std::ranges::find(storages_, buffer.storage(), &Storage::buffer) -
                            storages_.begin());
  }

  int offset_of(const ir::Buffer& buffer, const ir::Exprs& indices) {
    const Expr& address = buffer.storage()->address;
    if (indices.size() == 1 && buffer->strides.empty() && !address) return value_of(indices[0]);
    Expr offset = address ? (ir::reinterpret(address, ir::kInt64) - kLowestAddress) / buffer->dtype.bytes()
                          : ir::int_const(0, ir::kInt64);
    const ir::Exprs strides = ir::strides_of(buffer);
    for (size_t axis = 0; axis < indices.size(); ++axis)
      offset = offset + ir::cast(indices[axis], ir::kInt64) * strides[axis];
    return value_of(offset);
  }

  Step local_access(Kind kind, const ir::Buffer& buffer, const ir::Exprs& indices) {
    if (buffer->dtype != buffer.storage()->dtype)
      refuse(concat("a view of `", buffer.storage()->name, "` with another type"));
    return {.kind = kind,
            .dtype = buffer->dtype,
            .a = offset_of(buffer, indices),
            .b = locals_.at(buffer.storage()),
            .c = static_cast<int>(product(ir::static_shape(buffer)))};
  }

  int choice(const Expr& condition, const Expr& if_true, const Expr& if_false) {
    const int chosen = allocate(words_in(if_true->dtype));
    const size_t skip = add({.kind = Kind::JumpUnless, .a = value_of(condition)});
    move(chosen, value_of(if_true), if_true->dtype);
    const size_t done = add({.kind = Kind::Jump});
    land(skip);
    move(chosen, value_of(if_false), if_true->dtype);
    land(done);
    return chosen;
  }

  int binary(const Expr& e) {
    const DType dtype = e->args[0]->dtype;
    Step step{.kind = Kind::Binary,
              .op = e->op,
              .dtype = dtype,
              .a = value_of(e->args[0]),
              .b = value_of(e->args[1])};
    const int64_t known = ir::as_int(e->args[1]).value_or(0);
    if (dtype == ir::kInt32 && (e->op == Op::Add || e->op == Op::Mul))
      step.kind = e->op == Op::Add ? Kind::AddInt : Kind::MulInt;
    if (dtype.is_signed() && e->op == Op::Lt) step.kind = Kind::LessInt;
    if (dtype.is_signed() && is_power_of_two(known) && (e->op == Op::FloorDiv || e->op == Op::FloorMod)) {
      step.kind = e->op == Op::FloorDiv ? Kind::ShiftDown : Kind::Mask;
      step.b = constant(e->op == Op::FloorDiv ? std::countr_zero(static_cast<uint64_t>(known)) : known - 1);
    }
    return produce(step);
  }

  /// The prelude defines each `T.print` as a macro. Some of those leave out the thread's indices.
  int add_print(const Expr& e) {
    std::string_view line = prelude_.substr(prelude_.find(concat("#define ", e->name, '(')));
    line = line.substr(0, line.find('\n'));
    const bool names_thread = line.substr(line.find('(')).starts_with("(...)");
    Site site;
    for (size_t at = line.find('"') + 1; line[at] != '"'; ++at) {
      const bool is_octal = line[at] == '\\' && std::isdigit(line[at + 1]) != 0;
      site.message += is_octal ? static_cast<char>(std::stoi(std::string(line.substr(at + 1, 3)), nullptr, 8))
                      : line[at] != '\\'  ? line[at]
                      : line[++at] == 'n' ? '\n'
                                          : line[at];
      at += is_octal ? 3 : 0;
    }
    for (size_t which = 0; which < e->args.size(); ++which) {
      if (names_thread || which < 3 || which >= 6)
        site.operands.push_back({value_of(e->args[which]), e->args[which]->dtype});
    }
    add({.kind = Kind::Print, .c = add_site(std::move(site))});
    return constant(0);
  }

  int exchange(const Expr& e) {
    Step step{.kind = Kind::WarpExchange, .warp_op = e->warp_op()};
    if (e->args.size() > 1) step.a = value_of(e->args[1]);
    if (e->args.size() > 1) step.b = value_of(e->args[e->warp_op() == ir::WarpOp::Ballot ? 0 : 2]);
    if (e->args.size() > 3) step.c = value_of(e->args[3]);
    return produce(step);
  }

  int lookup(const Expr& e) {
    const int first = allocate(std::ssize(*e->table));
    std::ranges::copy(*e->table, routine_.frame.begin() + first);
    return produce({.kind = Kind::LoadLocal,
                    .dtype = e->dtype,
                    .a = value_of(e->args[0]),
                    .b = first,
                    .c = static_cast<int>(e->table->size())});
  }

  int foreign_call(const Expr& e) {
    Site site{.on_host = launch_.build(host_source(e, prelude_, *span_), *span_)};
    for (const Expr& given : e->args) {
      for (const Expr& arg : ir::calls(given, ir::kVector) ? given->args : ir::Exprs{given}) {
        if (arg->op != Op::Address) {
          site.operands.push_back({value_of(arg), arg->dtype});
          continue;
        }
        if (arg->buffer->scope == ir::Scope::Local)
          refuse(
              concat("C code that is given the address of `", arg->buffer->name, "`, which is in registers"));
        site.operands.push_back({.word = offset_of(arg->buffer, arg->args),
                                 .dtype = arg->buffer->dtype,
                                 .storage = storage_of(arg->buffer),
                                 .elements = arg->integer,
                                 .access = arg->access()});
      }
    }
    return produce({.kind = Kind::Foreign, .result = e->dtype, .c = add_site(std::move(site))});
  }

  int external(const Expr& e) {
    if (ir::calls(e, ir::ascend::kWarpReduce)) {
      const auto op = static_cast<Op>(e->attribute(0));
      return produce({.kind = Kind::WarpCombine, .op = op, .dtype = e->dtype, .a = value_of(e->args[0])});
    }
    if (ir::calls(e, ir::ascend::kThreadFence)) return constant(0);
    if (ir::calls(e, ir::kPrint)) return add_print(e);
    if (ir::is_foreign(e)) return foreign_call(e);
    const int first = allocate(kWordsInRegister);
    if (ir::calls(e, ir::ascend::kDeclareRegister)) return first;
    if (!ir::calls(e, ir::ascend::kCreateMask)) refuse(concat("the C function `", ir::callee_of(*e), '`'));
    const int bytes = e->attribute(0) / 8;
    const int64_t lanes = e->args[0]->integer;
    const int64_t end = lanes < 0 ? ir::ascend::kRegisterBytes : lanes * bytes;
    auto* bits = reinterpret_cast<uint8_t*>(&routine_.frame[first]);
    for (int64_t byte = 0; byte < std::min<int64_t>(end, ir::ascend::kRegisterBytes);
         byte += bytes * std::max<int64_t>(-lanes, 1))
      bits[byte] = 1;
    return first;
  }

  int value_of(const Expr& e) {
    switch (e->op) {
      case Op::Int:
        return constant(e->integer);
      case Op::Float:
        return constant(e->dtype.is_float8() ? ir::code_of_constant(e)->integer
                                             : from_real(e->real, e->dtype));
      case Op::Var: {
        const auto [entry, is_new] = variables_.try_emplace(e);
        if (is_new) routine_.inputs.emplace_back(e, entry->second = allocate(1));
        return entry->second;
      }
      case Op::Cast:
        if (const Expr spelled = ir::spell_out_float8_cast(e)) return value_of(spelled);
        return produce(
            {.kind = Kind::Cast, .dtype = e->args[0]->dtype, .result = e->dtype, .a = value_of(e->args[0])});
      case Op::Reinterpret:
        return e->dtype.lanes > 1 || e->dtype.bits == 64
                   ? value_of(e->args[0])
                   : produce({.kind = Kind::Wrap, .result = e->dtype, .a = value_of(e->args[0])});
      case Op::And:
        return choice(e->args[0], e->args[1], ir::bool_const(false));
      case Op::Or:
        return choice(e->args[0], ir::bool_const(true), e->args[1]);
      case Op::Select:
        return choice(e->args[0], e->args[1], e->args[2]);
      case Op::Neg:
      case Op::Not:
      case Op::BitNot:
        return produce({.kind = Kind::Unary, .op = e->op, .dtype = e->dtype, .a = value_of(e->args[0])});
      case Op::Math:
        return produce({.kind = Kind::Math,
                        .math = e->math(),
                        .dtype = e->args[0]->dtype,
                        .result = e->args.back()->dtype,
                        .a = value_of(e->args[0]),
                        .b = e->args.size() > 1 ? value_of(e->args[1]) : 0,
                        .c = e->args.size() > 2 ? value_of(e->args[2]) : 0});
      case Op::Load:
        if (e->buffer->scope != ir::Scope::Local)
          return produce({.kind = Kind::Load,
                          .dtype = e->dtype,
                          .a = offset_of(e->buffer, e->args),
                          .c = storage_of(e->buffer)});
        return e->args.empty() ? locals_.at(e->buffer.storage())
                               : produce(local_access(Kind::LoadLocal, e->buffer, e->args));
      case Op::Atomic:
        return produce({.kind = Kind::Atomic,
                        .op = kAtomics[static_cast<int>(e->atomic_op())],
                        .dtype = e->dtype,
                        .a = offset_of(e->buffer, e->indices()),
                        .b = value_of(e->args.back()),
                        .c = storage_of(e->buffer)});
      case Op::Call:
        return external(e);
      case Op::Lookup:
        return lookup(e);
      case Op::Warp:
        return exchange(e);
      case Op::Address:
      case Op::Pack:
      case Op::Lane:
        refuse("this expression");
      default:
        return binary(e);
    }
  }

  int add_site(Site site) {
    site.span = *span_;
    routine_.sites.push_back(std::move(site));
    return static_cast<int>(routine_.sites.size()) - 1;
  }

  void add_intrinsic(const ir::Intrinsic& call) {
    Site site{.opcode = &ir::ascend::opcode_of(call), .handshake = ir::ascend::handshake_of(call)};
    if (!site.opcode->is_call()) {
      site.scope =
          std::make_shared<const Routine>(Translator(storages_, prelude_, launch_)
                                              .run(call.body, call.is(ir::ascend::kSimt) ? &call : nullptr));
      for (const auto& [var, word] : site.scope->inputs) site.operands.push_back({value_of(var), var->dtype});
    }
    for (const Expr& arg : site.scope ? ir::Exprs() : call.args) {
      site.operands.push_back(
          arg->op == Op::Address
              ? Operand{offset_of(arg->buffer, arg->args), arg->buffer->dtype, storage_of(arg->buffer)}
              : Operand{value_of(arg), arg->dtype, -1, arg->op == Op::Int ? std::string_view(arg->name) : "",
                        ir::ascend::meaning_of(arg)});
    }
    const bool is_simd = !site.scope && bind_simd(site);
    const int result = site.operands.empty() ? 0 : site.operands[0].word;
    add({.kind = is_simd ? Kind::Lanes : Kind::Issue, .c = add_site(std::move(site))});
    // The call has updated a copy of an array's register.
    if (is_simd && call.args[0]->op == Op::Load && !call.args[0]->args.empty()) {
      Step back = local_access(Kind::StoreLocal, call.args[0]->buffer, call.args[0]->args);
      back.to = result;
      add(back);
    }
  }

  void add_loop(const std::function<int()>& goes_on, const ir::Block& body, int counter) {
    const int start = static_cast<int>(routine_.steps.size());
    exits_.push_back({{add({.kind = Kind::JumpUnless, .a = goes_on()})}, {}});
    add(body);
    for (const size_t jump : exits_.back().continues) land(jump);
    if (counter >= 0)
      add({.kind = Kind::Binary,
           .op = Op::Add,
           .dtype = ir::kInt64,
           .to = counter,
           .a = counter,
           .b = constant(1)});
    add({.kind = Kind::Jump, .to = start});
    for (const size_t jump : exits_.back().breaks) land(jump);
    exits_.pop_back();
  }

  void add_store(const ir::Store& store) {
    const int value = value_of(store.value);
    const bool is_local = store.buffer->scope == ir::Scope::Local;
    if (is_local && store.indices.empty())
      return move(locals_.at(store.buffer.storage()), value, store.buffer->dtype);
    Step step = is_local ? local_access(Kind::StoreLocal, store.buffer, store.indices)
                         : Step{.kind = Kind::Store,
                                .dtype = store.buffer->dtype,
                                .a = offset_of(store.buffer, store.indices),
                                .c = storage_of(store.buffer)};
    step.to = value;
    add(step);
  }

  void add(const ir::Block& block) {
    for (const ir::Stmt& stmt : block) {
      span_ = &stmt->span;
      if (const auto* let = stmt.as<ir::Let>()) {
        const int value = value_of(let->value);
        const bool may_change =
            ir::contains(let->value, [](const Expr& e) { return e->op == Op::Load && e->args.empty(); });
        variables_[let->var] = may_change ? allocate(words_in(let->var->dtype)) : value;
        if (may_change) move(variables_[let->var], value, let->var->dtype);
      } else if (const auto* alloc = stmt.as<ir::Alloc>()) {
        const ir::Buffer& buffer = alloc->buffer;
        locals_[buffer] = allocate(product(ir::static_shape(buffer)) * words_in(buffer->dtype));
        if (buffer->shape.empty() && buffer->dtype.lanes == 1)
          move(locals_[buffer], constant(0), buffer->dtype);
      } else if (const auto* store = stmt.as<ir::Store>()) {
        add_store(*store);
      } else if (const auto* evaluate = stmt.as<ir::Evaluate>()) {
        value_of(evaluate->value);
      } else if (const auto* branch = stmt.as<ir::If>()) {
        size_t skip = add({.kind = Kind::JumpUnless, .a = value_of(branch->condition)});
        add(branch->then);
        if (!branch->otherwise.empty()) land(std::exchange(skip, add({.kind = Kind::Jump})));
        add(branch->otherwise);
        land(skip);
      } else if (const auto* counted = stmt.as<ir::For>()) {
        const int extent = value_of(counted->extent);
        const int counter = variables_[counted->var] = allocate(1);
        move(counter, constant(0), ir::kInt64);
        add_loop([&] { return produce({.kind = Kind::LessInt, .a = counter, .b = extent}); }, counted->body,
                 counter);
      } else if (const auto* open = stmt.as<ir::While>()) {
        add_loop([&] { return value_of(open->condition); }, open->body, -1);
      } else if (const auto* jump = stmt.as<ir::Jump>()) {
        const size_t step = add({.kind = jump->kind == ir::Jump::Kind::Return ? Kind::End : Kind::Jump});
        if (jump->kind != ir::Jump::Kind::Return)
          (jump->kind == ir::Jump::Kind::Break ? exits_.back().breaks : exits_.back().continues)
              .push_back(step);
      } else if (const auto* check = stmt.as<ir::Assert>()) {
        add({.kind = Kind::Assert,
             .a = value_of(check->condition),
             .c = add_site({.message = check->message})});
      } else if (stmt.as<ir::Barrier>()) {
        add({.kind = Kind::Barrier});
      } else if (const auto* group = stmt.as<ir::Lowered>()) {
        add(group->body);
      } else if (const auto* call = stmt.as<ir::Intrinsic>()) {
        add_intrinsic(*call);
      }
    }
  }

  const std::vector<Storage>& storages_;
  std::string_view prelude_;
  const Launch& launch_;
  Routine routine_;
  std::map<Expr, int> variables_;
  std::map<ir::Buffer, int> locals_;
  std::map<Word, int> constants_;
  std::vector<Exits> exits_;
  const Span* span_ = nullptr;
};

Word convert(Word value, DType from, DType to) {
  if (to.is_bool()) return from.is_float() ? to_real(value, from) != 0 : value != 0;
  if (to.is_float()) return from_real(to_real(value, from), to);
  if (!from.is_float()) return ir::wrap_to(to, value);
  const double real = to_real(value, from);
  return std::abs(real) < 0x1p63 ? ir::wrap_to(to, static_cast<int64_t>(real)) : 0;
}

Word apply_math(const Step& step, const Word* frame) {
  using ir::Math;
  if (!step.dtype.is_float())
    return ir::wrap_to(step.dtype, frame[step.a] < 0 && step.dtype.is_signed()
                                       ? 0 - static_cast<uint64_t>(frame[step.a])
                                       : frame[step.a]);
  const double x = to_real(frame[step.a], step.dtype);
  const double y = to_real(frame[step.b], step.math == Math::Ldexp ? step.result : step.dtype);
  const double result =
      ir::fold_math(step.math, x, y, step.math == Math::Fma ? to_real(frame[step.c], step.dtype) : 0);
  return ir::is_predicate(step.math) ? result != 0 : from_real(result, step.dtype);
}

/// As `printf` would, for the conversions that `T.print` uses.
std::string formatted(const Site& site, const Word* frame) {
  const std::string& format = site.message;
  std::string text;
  auto operand = site.operands.begin();
  for (size_t at = 0; at < format.size(); ++at) {
    const bool is_escape = format[at] == '%';
    if (is_escape) ++at;
    if (!is_escape || format[at] == '%') {
      text += format[at];
      continue;
    }
    const size_t end = format.find_first_of("dufgx", at);
    const std::string flags = '%' + format.substr(at, std::min(end, format.find('l', at)) - at);
    const Word value = frame[operand->word];
    std::array<char, 400> piece{};
    if (operand->dtype.is_float()) {
      std::snprintf(piece.data(), piece.size(), (flags + format[end]).c_str(),
                    to_real(value, operand->dtype));
    } else {
      std::snprintf(piece.data(), piece.size(), (flags + "ll" + format[end]).c_str(),
                    static_cast<long long>(value));
    }
    text += piece.data();
    ++operand;
    at = end;
  }
  return text;
}

[[noreturn]] void refuse_local_index(const Step& step, Word index) {
  throw Fault("out-of-bounds", concat("element ", index, " of an array of ", step.c, " in registers"),
              {{"here", *step.span}});
}

}  // namespace

FloatFormat format_of(DType dtype) {
  if (dtype.bits == 32) return kSingle;
  if (dtype.bits == 4) return {2, 1, FloatFormat::Specials::None};
  if (dtype.bits == 16) return dtype.kind == DType::Kind::BFloat ? kBfloat : kHalf;
  return dtype.kind == DType::Kind::Float8E5M2 ? FloatFormat{5, 2}
                                               : FloatFormat{4, 3, FloatFormat::Specials::NanOnly};
}

double to_real(Word value, DType dtype) {
  if (!dtype.is_float())
    return dtype == ir::kUInt64 ? static_cast<double>(static_cast<uint64_t>(value))
                                : static_cast<double>(value);
  if (dtype.bits == 32) return as_float(value);
  return dtype.bits == 64 ? std::bit_cast<double>(value) : decode(value, format_of(dtype));
}

Word from_real(double value, DType dtype) {
  if (dtype.bits == 32) return bits_of(static_cast<float>(value));
  return dtype.bits == 64
             ? std::bit_cast<Word>(value)
             : static_cast<Word>(encode(value, format_of(dtype), Rounding::NearestEven, dtype.bits <= 8));
}

Word combine(Op op, DType dtype, Word a, Word b) {
  if (!dtype.is_float()) return ir::fold_integers(op, dtype, a, b).value_or(0);
  if (dtype.bits == 32 && (op == Op::Add || op == Op::Mul))
    return bits_of(op == Op::Add ? as_float(a) + as_float(b) : as_float(a) * as_float(b));
  const double result = ir::fold_floats(op, to_real(a, dtype), to_real(b, dtype)).value_or(0);
  return op >= Op::Eq ? static_cast<Word>(result) : from_real(result, dtype);
}

Routine translate(const ir::Block& block, const std::vector<Storage>& storages, std::string_view prelude,
                  const Launch& launch) {
  return Translator(storages, prelude, launch).run(block, nullptr);
}

const Step& advance(const Routine& routine, Word* frame, size_t& next, Memory& memory) {
  int jumps = 0;
  for (const Step* step = &routine.steps[next];; ++step) {
    const auto element = [&](ir::Access access) {
      return memory.reach(step->c, frame[step->a] * step->dtype.bytes(), step->dtype.bytes(), access,
                          *step->span);
    };
    switch (step->kind) {
      case Kind::Move:
        if (step->c == 1) frame[step->to] = frame[step->a];
        if (step->c > 1) std::memmove(frame + step->to, frame + step->a, ir::ascend::kRegisterBytes);
        break;
      case Kind::AddInt:
        frame[step->to] = static_cast<int32_t>(frame[step->a] + frame[step->b]);
        break;
      case Kind::MulInt:
        frame[step->to] = static_cast<int32_t>(frame[step->a] * frame[step->b]);
        break;
      case Kind::LessInt:
        frame[step->to] = frame[step->a] < frame[step->b];
        break;
      case Kind::ShiftDown:
        frame[step->to] = frame[step->a] >> frame[step->b];
        break;
      case Kind::Mask:
        frame[step->to] = frame[step->a] & frame[step->b];
        break;
      case Kind::Binary:
        frame[step->to] = combine(step->op, step->dtype, frame[step->a], frame[step->b]);
        break;
      case Kind::Unary:
        frame[step->to] = step->op == Op::Not      ? frame[step->a] == 0
                          : step->op == Op::BitNot ? ir::wrap_to(step->dtype, ~frame[step->a])
                          : step->dtype.is_float() ? frame[step->a] ^ (Word{1} << (step->dtype.bits - 1))
                                                   : combine(Op::Sub, step->dtype, 0, frame[step->a]);
        break;
      case Kind::Cast:
        frame[step->to] = convert(frame[step->a], step->dtype, step->result);
        break;
      case Kind::Wrap:
        frame[step->to] = ir::wrap_to(step->result, frame[step->a]);
        break;
      case Kind::Math:
        frame[step->to] = apply_math(*step, frame);
        break;
      case Kind::JumpUnless:
        if (frame[step->a] == 0) step = &routine.steps[step->to] - 1;
        break;
      case Kind::Jump:
        if (++jumps % kJumpsBetweenPolls == 0) memory.poll();
        step = routine.steps.data() + step->to - 1;
        break;
      case Kind::LoadLocal:
      case Kind::StoreLocal: {
        const Word index = frame[step->a];
        if (index < 0 || index >= step->c) refuse_local_index(*step, index);
        const int words = words_in(step->dtype);
        Word* const kept = frame + step->b + index * words;
        if (step->kind == Kind::LoadLocal) std::copy_n(kept, words, frame + step->to);
        if (step->kind == Kind::StoreLocal) std::copy_n(frame + step->to, words, kept);
        break;
      }
      case Kind::Load:
        frame[step->to] = read_element(element(ir::Access::Read), step->dtype);
        break;
      case Kind::Store:
        write_element(element(ir::Access::Write), step->dtype, frame[step->to]);
        break;
      case Kind::Atomic: {
        std::byte* place = element(ir::Access::ReadWrite);
        frame[step->to] = read_element(place, step->dtype);
        write_element(place, step->dtype,
                      step->op == Op::Select
                          ? frame[step->b]
                          : combine(step->op, step->dtype, frame[step->to], frame[step->b]));
        break;
      }
      case Kind::Assert:
        if (frame[step->a] == 0)
          throw Fault("trap", concat("an assertion failed: ", routine.sites[step->c].message),
                      {{"here", *step->span}});
        break;
      case Kind::Print:
        memory.print(formatted(routine.sites[step->c], frame));
        break;
      case Kind::Foreign: {
        const Word result = call_on_host(routine.sites[step->c], frame, memory);
        frame[step->to] = step->result.is_integer() ? ir::wrap_to(step->result, result) : result;
        break;
      }
      case Kind::Lanes:
        routine.sites[step->c].on_lanes({routine.sites[step->c], frame, memory});
        break;
      default:
        next = step - routine.steps.data() + 1;
        return *step;
    }
  }
}

}  // namespace tl::sim::ascend
