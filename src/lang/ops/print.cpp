// Printing from a kernel.
#include "ir/build.h"
#include "ir/instructions/gpu.h"
#include "lang/ops/families.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;

// On the CPU it writes straight to the descriptor, since C's buffer would hold lines back until exit.
constexpr std::string_view kPrintf = R"(
#ifdef __CUDACC__
#define TL_PRINTF printf
#elif !defined(TL_PRINTF)
extern "C" int dprintf(int, const char*, ...);
#define TL_PRINTF(...) dprintf(1, __VA_ARGS__)
#endif
)";

/// The user's text, for the inside of a C format string.
std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    result += c == '%' ? "%%"
              : c == 0 ? "\\\\0"
              : plain  ? std::string(1, static_cast<char>(c))
                       : concat('\\', c / 64, c / 8 % 8, c % 8);
  }
  return result;
}

constexpr std::string_view kPlace = "BlockIdx=(%d, %d, %d), ThreadIdx=(%d, %d, %d)";
constexpr int kColumns = 8;

/// The IR has no strings, so each format becomes a macro in the kernel's prelude. The format starts with the
/// block's indices, and then has the thread's if `names_thread`.
void print_line(Builder& b, const std::string& format, bool names_thread, const ir::Exprs& values) {
  ir::Kernel& kernel = b.kernel();
  const std::string name = concat("TL_PRINT_", std::hash<std::string>()(format));
  const std::string macro =
      concat("#define ", name, names_thread ? "(...)" : "(bx, by, bz, tx, ty, tz, ...)", " TL_PRINTF(\"",
             format, "\\n\", ", names_thread ? "" : "bx, by, bz, ", "__VA_ARGS__)\n");
  for (const std::string_view text : {kPrintf, std::string_view(macro)}) {
    if (kernel.prelude.find(text) == std::string::npos) kernel.prelude += concat('\n', text);
  }
  ir::Exprs operands(kernel.block_index.begin(), kernel.block_index.end());
  operands.insert(operands.end(), kernel.thread_index.begin(), kernel.thread_index.end());
  operands.insert(operands.end(), values.begin(), values.end());
  b.evaluate(ir::call_foreign(name, std::move(operands), ir::kVoid, ir::kPrint));
}

/// The value in the type that `printf` takes it in.
Expr widened(const Expr& value) {
  const ir::DType dtype = value->dtype;
  if (dtype == ir::kPointer) return ir::reinterpret(value, ir::kUInt64);
  return convert(value, dtype.is_float() ? ir::kFloat64 : dtype.is_signed() ? ir::kInt64 : ir::kUInt64);
}

std::string scalar_format(ir::DType dtype) {
  return dtype.is_float() ? "%f" : dtype.is_signed() ? "%lld" : dtype == ir::kPointer ? "%#llx" : "%llu";
}

/// A column that is wide enough for nearly every value of the type.
std::string cell_format(ir::DType dtype) {
  if (dtype.is_float()) return dtype.bits <= 16 ? " %11.5g" : dtype.bits == 32 ? " %13.7g" : " %22.15g";
  return concat(" %", dtype.bits * 3 / 10 + 2, dtype.is_signed() ? "lld" : "llu");
}

std::string index_format(const Expr& extent) {
  return concat('%', concat(ir::as_int(extent).value_or(9999)).size(), 'd');
}

/// One band of `width` columns after another, each with all its rows. Other blocks print at the same time, so
/// a line is a single call, and says whose it is.
void print_bands(Builder& b, const ir::Region& region, const ir::Region& source, const Expr& first,
                 const Expr& bands, int width) {
  if (ir::is_int(bands, 0) || width == 0) return;
  const ir::Buffer& buffer = region.buffer;
  const bool is_local = buffer->scope == ir::Scope::Local;
  std::string format = concat("(%d, %d, %d) ", is_local ? "(%d, %d, %d) " : "", escaped(buffer->name), '[');
  for (const Expr& extent : std::span(buffer->shape).first(buffer->shape.size() - 1))
    format += index_format(extent) + ", ";
  format += concat(index_format(buffer->shape.back()), ':', index_format(buffer->shape.back()), ']');
  for (int column = 0; column < width; ++column) format += cell_format(buffer->dtype);

  ir::Exprs box{bands};
  box.insert(box.end(), region.extents.begin(), region.extents.end() - 1);
  for_each_position(b, box, true, [&](const ir::Exprs& counters) {
    ir::Exprs position(counters.begin() + 1, counters.end());
    position.push_back(first + counters[0] * width);
    ir::Exprs values = region.at(position);
    values.push_back(values.back() + width);
    for (Expr& index : values) index = ir::cast(index, ir::kInt32);
    for (int column = 0; column < width; ++column) {
      values.push_back(widened(ir::load(source.buffer, source.at(position))));
      position.back() = position.back() + 1;
    }
    print_line(b, format, is_local, values);
  });
}

/// One thread prints, so a tile that is spread over the threads goes through shared memory.
ir::Region within_reach(Builder& b, const ir::Region& region) {
  if (region.buffer->scope != ir::Scope::Fragment && region.buffer->scope != ir::Scope::TensorMemory)
    return region;
  ir::Region gathered = ir::Region::whole(b.allocate({.name = "printed",
                                                      .dtype = region.buffer->dtype,
                                                      .scope = ir::Scope::Shared,
                                                      .shape = region.extents}));
  // The program may place all its own barriers.
  if (!b.in_parallel()) b.emit(ir::Barrier{});
  copy(b, {region, Operand::Form::Slice}, {gathered});
  if (!b.in_parallel()) b.emit(ir::Barrier{});
  return gathered;
}

void print_table(Builder& b, const Args& args, const std::string& heading, const ir::Region& region) {
  const int64_t thread = args.integer("warp_group_id", 0, 7) * 128 + args.integer("warp_id", 0, 31) * 32;
  if (thread >= b.kernel().thread_count()) args.refuse("warp_id", "a warp that the block has");
  const ir::Region source = within_reach(b, region);
  const bool names_warp = thread > 0 && region.buffer->scope != ir::Scope::Local;
  const Builder::ScopeId branch =
      b.open_branch(names_warp ? ir::eq(thread_number(b), thread) : ir::bool_const(true));
  std::string shape;
  ir::Exprs extents;
  for (const Expr& extent : region.extents) {
    shape += shape.empty() ? "%d" : ", %d";
    extents.push_back(ir::cast(extent, ir::kInt32));
  }
  print_line(b,
             concat(heading, ": buffer=", escaped(region.buffer->name), " dtype=", region.buffer->dtype,
                    " shape=(", shape, ')'),
             true, extents);
  const Expr& columns = region.extents.back();
  if (const auto count = ir::as_int(columns)) {
    const auto rest = static_cast<int>(*count % kColumns);
    print_bands(b, region, source, ir::index(0), columns / kColumns, kColumns);
    print_bands(b, region, source, columns - rest, ir::index(1), rest);
  } else {
    print_bands(b, region, source, ir::index(0), columns, 1);
  }
  b.end(branch);
}

Value print(Builder& b, const Args& args) {
  const std::string heading = concat("msg='", escaped(args.text("msg")), "' ", kPlace);
  if (!args.has("obj")) {
    print_line(b, heading, true, {});
    return {};
  }
  Expr value;
  if (is_scalar(args["obj"])) {
    value = to_expr(args["obj"]);
  } else if (const ir::Region region = to_operand(b, args, "obj").region; region.extents.empty()) {
    value = ir::load(region.buffer, {});
  } else {
    print_table(b, args, heading, region);
    return {};
  }
  print_line(b, concat(heading, ": dtype=", value->dtype, " value=", scalar_format(value->dtype)), true,
             {widened(b.pin(value))});
  return {};
}

}  // namespace

void add_print(Table& table) {
  table.push_back(
      {"print", "obj=None, msg='', warp_group_id=0, warp_id=0", Kernel,
       "Prints a scalar, or a buffer as a table: once if all threads have the same, else from each.", print});
}

}  // namespace tl::lang::ops
