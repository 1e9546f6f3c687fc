// Printing from a kernel.
#include "ir/build.h"
#include "lang/indexing.h"
#include "lang/ops/families.h"
#include "lang/scalar.h"
#include "lang/tiles.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;

// On the CPU it writes straight to the descriptor, since C's buffer would hold lines back until exit.
constexpr std::string_view kPrintf = R"(
#ifdef __CUDACC__
#define TL_PRINTF printf
#else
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

/// The IR has no strings, so each format becomes a macro in the kernel's prelude.
void print_line(Builder& b, const Args& args, std::string format, ir::Exprs numbers, const Expr& value) {
  ir::Kernel& kernel = b.kernel();
  format =
      concat("msg='", escaped(args.text("msg")), "' BlockIdx=(%d, %d, %d), ThreadIdx=(%d, %d, %d)", format);
  numbers.insert(numbers.begin(), kernel.thread_index.begin(), kernel.thread_index.end());
  numbers.insert(numbers.begin(), kernel.block_index.begin(), kernel.block_index.end());
  for (Expr& number : numbers) number = ir::cast(number, ir::kInt32);
  if (value) {
    const ir::DType dtype = value->dtype;
    const ir::DType wide = dtype.is_float() ? ir::kFloat64 : dtype.is_signed() ? ir::kInt64 : ir::kUInt64;
    format += concat(" dtype=", dtype, " value=",
                     dtype.is_float()        ? "%f"
                     : dtype.is_signed()     ? "%lld"
                     : dtype == ir::kPointer ? "%#llx"
                                             : "%llu");
    numbers.push_back(dtype == ir::kPointer ? ir::reinterpret(value, wide) : convert(value, wide));
  }
  const std::string name = concat("TL_PRINT_", std::hash<std::string>()(format));
  const std::string macro = concat("#define ", name, "(...) TL_PRINTF(\"", format, "\\n\", __VA_ARGS__)\n");
  for (const std::string_view text : {kPrintf, std::string_view(macro)}) {
    if (kernel.prelude.find(text) == std::string::npos) kernel.prelude += concat('\n', text);
  }
  b.evaluate(ir::call_extern(name, std::move(numbers)));
}

Value print(Builder& b, const Args& args) {
  if (!args.has("obj") || is_scalar(args["obj"])) {
    print_line(b, args, args.has("obj") ? ":" : "", {},
               args.has("obj") ? b.pin(to_expr(args["obj"])) : Expr());
    return {};
  }
  ir::Region region = to_operand(b, args, "obj").region;
  const std::string format = concat(": buffer=", escaped(region.buffer->name), ", index=%d,");
  const int64_t thread = args.integer("warp_group_id", 0, 7) * 128 + args.integer("warp_id", 0, 31) * 32;
  if (thread >= b.kernel().thread_count()) args.refuse("warp_id", "a warp that the block has");
  if (region.buffer->scope == ir::Scope::Fragment) {
    const ir::Region gathered = ir::Region::whole(b.allocate({.name = "printed",
                                                              .dtype = region.buffer->dtype,
                                                              .scope = ir::Scope::Shared,
                                                              .shape = region.extents}));
    copy(b, {region, Operand::Form::Slice}, {gathered});
    region = gathered;
  }
  const Expr prints =
      region.buffer->scope == ir::Scope::Local ? ir::bool_const(true) : ir::eq(thread_number(b), thread);
  const Builder::ScopeId branch = b.open_branch(prints);
  for_each_position(b, region.extents, true, [&](const ir::Exprs& position) {
    print_line(b, args, format, {ir::flatten(position, region.extents)},
               ir::load(region.buffer, region.at(position)));
  });
  b.end(branch);
  return {};
}

}  // namespace

void add_print(Table& table) {
  table.push_back({"print", "obj=None, msg='', warp_group_id=0, warp_id=0", Kernel,
                   "Prints a scalar or a local buffer from each thread, or any other buffer from one thread.",
                   print});
}

}  // namespace tl::lang::ops
