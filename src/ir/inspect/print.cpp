#include "ir/inspect/print.h"

#include "ir/instructions/calls.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tl::ir {
namespace {

struct Spelling {
  std::string_view text;
  int precedence;  ///< Python's; 0 for what is written as a call.
};

Spelling spelling_of(Op op) {
  switch (op) {
    case Op::Or:
      return {"or", 1};
    case Op::And:
      return {"and", 2};
    case Op::Not:
      return {"not ", 3};
    case Op::Eq:
      return {"==", 4};
    case Op::Ne:
      return {"!=", 4};
    case Op::Lt:
      return {"<", 4};
    case Op::Le:
      return {"<=", 4};
    case Op::BitOr:
      return {"|", 5};
    case Op::BitXor:
      return {"^", 6};
    case Op::BitAnd:
      return {"&", 7};
    case Op::Shl:
      return {"<<", 8};
    case Op::Shr:
      return {">>", 8};
    case Op::Add:
      return {"+", 9};
    case Op::Sub:
      return {"-", 9};
    case Op::Mul:
      return {"*", 10};
    case Op::Div:
      return {"/", 10};
    case Op::FloorDiv:
      return {"//", 10};
    case Op::FloorMod:
      return {"%", 10};
    case Op::Neg:
      return {"-", 11};
    case Op::BitNot:
      return {"~", 11};
    case Op::TruncDiv:
      return {"truncdiv", 0};
    case Op::TruncMod:
      return {"truncmod", 0};
    case Op::Min:
      return {"min", 0};
    case Op::Max:
      return {"max", 0};
    case Op::Select:
      return {"if_then_else", 0};
    default:
      return {"", 0};
  }
}

std::string element(const Buffer& buffer, const Exprs& indices) {
  return indices.empty() ? buffer->name : concat(buffer->name, '[', join(indices, ", "), ']');
}

std::string constant_text(const Expr& e) {
  if (e->dtype.is_bool()) return e->integer ? "True" : "False";
  const std::string digits = e->op == Op::Float    ? float_text(e->real)
                             : e->dtype == kUInt64 ? concat(static_cast<uint64_t>(e->integer))
                                                   : concat(e->integer);
  return e->dtype == kInt32 || e->dtype == kFloat32 ? digits : concat(e->dtype, '(', digits, ')');
}

std::string print(const Expr& e, int needed) {
  const auto call = [&](const auto& name) { return concat(name, '(', join(e->args, ", "), ')'); };
  switch (e->op) {
    case Op::Int:
    case Op::Float:
      return constant_text(e);
    case Op::Var:
      return e->name;
    case Op::Cast:
      return call(e->dtype);
    case Op::Reinterpret:
      return concat("reinterpret(", e->args[0], ", ", e->dtype, ')');
    case Op::Math:
      return call(name_of(e->math()));
    case Op::Lookup:
      return concat('[', join(*e->table, ", "), "][", e->args[0], ']');
    case Op::Load:
      return element(e->buffer, e->args);
    case Op::Address:
      return concat("address_of(", element(e->buffer, e->args), ')');
    case Op::Atomic:
      return concat("atomic_", name_of(e->atomic_op()), '(', element(e->buffer, e->indices()), ", ",
                    e->args.back(), ')');
    case Op::Warp:
      return call(name_of(e->warp_op()));
    case Op::Call:
      return call(callee_of(*e));
    case Op::Pack:
      return call(e->dtype);
    case Op::Lane:
      return concat("lane(", e->args[0], ", ", int{e->code}, ')');
    default:
      break;
  }
  const auto [text, precedence] = spelling_of(e->op);
  if (precedence == 0) return call(text);
  const bool chains = e->op >= Op::Eq && e->op <= Op::Le;
  const std::string bare = e->args.size() == 1 ? concat(text, print(e->args[0], precedence))
                                               : concat(print(e->args[0], precedence + chains), ' ', text,
                                                        ' ', print(e->args[1], precedence + 1));
  return precedence < needed ? concat('(', bare, ')') : bare;
}

std::string declaration(const Buffer& buffer) {
  const std::string strides = buffer->strides.empty() ? "" : " strides " + shape_text(buffer->strides);
  return concat(buffer->name, ": ", buffer->scope, ' ', buffer->dtype, shape_text(buffer->shape), strides);
}

std::string_view flag(bool set, std::string_view text) { return set ? text : ""; }

std::string schedule_text(const For::Schedule& schedule) {
  using Step = For::Schedule::Step;
  const auto list = [&](const auto& part) { return concat('[', join(schedule.steps, ", ", part), ']'); };
  return concat(", order=", list([](const Step& step) { return step.order; }),
                ", stage=", list([](const Step& step) { return step.stage; }), ", group=",
                list([](const Step& step) { return concat('[', join(step.statements, ", "), ']'); }));
}

std::string heading(const Stmt& stmt) {
  constexpr std::string_view kLoops[] = {"serial", "unroll", "vectorized", "pipelined"};
  constexpr std::string_view kJumps[] = {"break", "continue", "return"};
  constexpr std::string_view kPolicies[] = {"", ", full_row", ", full_col"};
  constexpr std::string_view kScaleFormats[] = {"", ", row_major", ", chunked"};
  constexpr std::string_view kEvictions[] = {"", ", evict_first", ", evict_last"};
  constexpr std::string_view kOrders[] = {"", ", acquire", ", release", ", acq_rel", ", seq_cst"};

  const auto operand = [](std::string_view name, const Expr& e) {
    return e ? concat(", ", name, '=', e) : "";
  };
  const auto pick = [](const auto& names, auto choice) { return names[static_cast<int>(choice)]; };
  return std::visit(
      Overloaded{
          [](const Let& s) { return concat(s.var, " = ", s.value); },
          [](const Alloc& s) { return declaration(s.buffer); },
          [](const Store& s) { return concat(element(s.buffer, s.indices), " = ", s.value); },
          [](const Evaluate& s) { return concat(s.value); },
          [](const If& s) { return concat("if ", s.condition, ':'); },
          [&](const For& s) {
            return concat("for ", s.var, " in ", pick(kLoops, s.kind), '(', s.extent,
                          s.factor ? concat(", ", s.factor) : "",
                          s.schedule ? schedule_text(*s.schedule) : "", "):");
          },
          [](const While& s) { return concat("while ", s.condition, ':'); },
          [&](const Jump& s) { return concat(pick(kJumps, s.kind)); },
          [](const Assert& s) { return concat("assert ", s.condition, ", ", c_string_literal(s.message)); },
          [](const Assume& s) { return concat("assume(", s.condition, ')'); },
          [](const Barrier& s) {
            return concat(s.whole_grid ? "sync_grid(" : "sync_threads(", s.id ? concat(s.id) : "",
                          s.threads ? concat(", ", s.threads) : "", ')');
          },
          [](const Producer& s) { return concat("producer(", s.threads, "):"); },
          [](const Parallel& s) {
            return concat("for ", join(s.vars, ", "), " in parallel(", join(s.extents, ", "), "):");
          },
          [&](const Copy& s) {
            return concat(flag(s.transfer.mode == Transfer::Mode::Started, "start_"),
                          flag(s.transfer.async, "async_"), "copy(", s.source, ", ", s.destination,
                          operand("barrier", s.transfer.barrier), operand("block", s.transfer.block),
                          flag(s.transfer.mode == Transfer::Mode::Awaited, ", tma"), ')');
          },
          [&](const AtomicUpdate& s) {
            return concat("atomic_", name_of(s.op), '(', s.destination, ", ",
                          s.source ? concat(*s.source) : concat(s.value), pick(kOrders, s.order),
                          flag(s.prefers_tma, ", tma"),
                          is_int(s.condition, 1) ? "" : operand("if", s.condition), ')');
          },
          [&](const Im2col& s) {
            return concat("im2col(", s.source, ", ", s.destination, operand("pixel", s.first_pixel),
                          operand("tap", s.first_tap), ", window=", s.window, ", stride=", s.stride,
                          ", dilation=", s.dilation, ", padding=", s.padding, pick(kEvictions, s.eviction),
                          ')');
          },
          [](const Fill& s) { return concat("fill(", s.destination, ", ", s.value, ')'); },
          [&](const Gemm& s) {
            return concat(
                flag(s.async, "start_"), "gemm(", s.a, flag(s.transpose_a, ".T"), ", ", s.b,
                flag(s.transpose_b, ".T"), ", ", s.c, pick(kPolicies, s.policy),
                is_int(s.clear, 0) ? "" : concat(", clear=", s.clear),
                s.scales ? concat(", scales=(", s.scales->a, ", ", s.scales->b,
                                  operand("k", s.scales->k_start), pick(kScaleFormats, s.scales->format), ')')
                         : "",
                s.sparsity ? concat(", metadata=", s.sparsity->metadata, flag(s.sparsity->transposed, ".T"))
                           : "",
                s.packed ? concat(", packed=", *s.packed) : "", operand("barrier", s.barrier),
                flag(s.by_warp_groups, ", wgmma"), flag(s.paired, ", paired"), ')');
          },
          [](const Reduce& s) {
            return concat("reduce_", flag(s.absolute, "abs"), name_of(s.combiner), '(', s.source, ", ",
                          s.destination, ", dim=", s.axis, flag(!s.clear, ", clear=False"), ')');
          },
          [](const Scan& s) {
            return concat("scan_", name_of(s.combiner), '(', s.source, ", ", s.destination, ", dim=", s.axis,
                          flag(s.reverse, ", reverse=True"), ')');
          },
          [](const Accumulate& s) {
            return concat("accumulate_", name_of(s.combiner), '(', element(s.reducer, s.indices), ", ",
                          s.value, ')');
          },
          [](const FinishReducer& s) {
            return concat("finish_", name_of(s.combiner), '(', s.reducer->name, ", ", s.destination->name,
                          ')');
          },
          [](const Lowered& s) { return concat(s.prefetch ? "prefetch:" : "lowered:"); },
          [](const Intrinsic& s) {
            const std::string regions = join(s.operands, ", ", [](const auto& each) { return each.region; });
            return concat(s.instruction->name, '(', regions, flag(!regions.empty() && !s.args.empty(), ", "),
                          join(s.args, ", "), s.body.empty() ? ")" : "):");
          },
      },
      stmt->kind);
}

void print(const Block& block, size_t depth, std::string& out) {
  const std::string indent(depth * 4, ' ');
  for (const Stmt& stmt : block) {
    out += concat(indent, heading(stmt), '\n');
    std::visit(
        [&](const auto& s) {
          if constexpr (requires { s.body; }) print(s.body, depth + 1, out);
        },
        stmt->kind);
    if (const auto* branch = stmt.as<If>()) {
      print(branch->then, depth + 1, out);
      if (!branch->otherwise.empty()) out += indent + "else:\n";
      print(branch->otherwise, depth + 1, out);
    }
  }
}

}  // namespace

std::string to_string(const Expr& e) { return print(e, 0); }

std::string to_string(Scope scope) {
  constexpr std::string_view kNames[] = {"global", "shared", "fragment", "local", "reducer", "tensor_memory"};
  return std::string(kNames[static_cast<int>(scope)]);
}

std::string shape_text(const Exprs& shape) {
  return concat('(', join(shape, ", "), shape.size() == 1 ? ",)" : ")");
}

std::string to_string(const Region& region) {
  if (region.is_whole()) return region.buffer->name;
  std::vector<std::string> axes;
  for (size_t axis = 0; axis < region.origin.size(); ++axis) {
    const Expr& extent = region.extents[axis];
    axes.push_back(concat(region.origin[axis], is_int(extent, 1) ? "" : concat(" :+ ", extent)));
  }
  return concat(region.buffer->name, '[', join(axes, ", "), ']');
}

std::string to_string(const Block& block) {
  std::string out;
  print(block, 0, out);
  return out;
}

std::string to_string(const Function& function) {
  const auto parameter = [](const Param& p) {
    return p.buffer ? declaration(p.buffer) : concat(p.var, ": ", p.var->dtype);
  };
  std::string out = concat("def ", function.name, '(', join(function.params, ", ", parameter), "):\n");
  for (const Buffer& workspace : function.workspaces) out += concat("    ", declaration(workspace), '\n');
  print(function.checks, 1, out);
  for (const Kernel& kernel : function.kernels) {
    out += concat("    with kernel(", join(kernel.grid, ", "), ", threads=(", join(kernel.threads, ", "),
                  ")) as ", join(kernel.block_index, ", "),
                  is_int(kernel.condition, 1) ? "" : concat(" if ", kernel.condition), ":\n");
    if (kernel.raster_width > 1)
      out +=
          concat("        rasterize(", kernel.raster_width, kernel.raster_columns ? ", columns)\n" : ")\n");
    if (kernel.min_blocks_per_sm > 0)
      out += concat("        min_blocks_per_sm(", kernel.min_blocks_per_sm, ")\n");
    for (const auto& [array, barriers] : kernel.mbarriers)
      out += concat("        ", array->name, ": mbarriers(", join(barriers.arrivals, ", "), ")\n");
    print(kernel.body, 2, out);
  }
  return out;
}

}  // namespace tl::ir
