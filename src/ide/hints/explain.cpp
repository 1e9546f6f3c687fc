// What a hover says beyond the hints.
#include <algorithm>

#include "ide/hints/hints.h"
#include "ir/traverse.h"
#include "passes/fallbacks.h"
#include "support/integer.h"

namespace tl::ide {
namespace {

using backend::Fact;

constexpr int64_t kRowsShown = 8;
constexpr int64_t kColumnsShown = 16;

/// The first thread that holds each element of the fragment's top left corner.
std::string ownership_map(const layout::Fragment& fragment) {
  const int64_t width = fragment.shape().empty() ? 1 : fragment.shape().back();
  const int64_t height = product(fragment.shape()) / std::max<int64_t>(width, 1);
  const int64_t rows = std::min(height, kRowsShown);
  const int64_t columns = std::min(width, kColumnsShown);
  std::vector<int> owners(rows * columns, INT32_MAX);
  const arith::Column& table = fragment.table();
  const ThreadRange threads = fragment.threads();
  for (size_t slot = 0; slot < table.size(); ++slot) {
    if (table[slot] < 0 || table[slot] >= rows * width || table[slot] % width >= columns) continue;
    int& owner = owners[table[slot] / width * columns + table[slot] % width];
    owner = std::min(owner, threads.first + static_cast<int>(slot % threads.count));
  }
  std::string text = "The first thread that holds each element:";
  for (size_t cell = 0; cell < owners.size(); ++cell) {
    const std::string number = owners[cell] == INT32_MAX ? "-" : concat(owners[cell]);
    text += concat(cell % columns == 0 ? "\n" : "", std::string(5 - number.size(), ' '), number);
    if ((cell + 1) % columns == 0 && columns < width) text += " …";
  }
  return rows < height ? text + "\n    …" : text;
}

std::string about_kernel(const ir::Kernel& kernel, const Lowered& lowered, const Fact& memory) {
  if (lowered.is_cpu()) return concat("On the CPU: ", memory.text);
  if (lowered.is_ascend()) return concat("On Ascend, ", memory.text);
  std::vector<int64_t> held(kernel.thread_count());
  int64_t largest = 0;
  ir::walk(kernel.body, [&](const ir::Stmt& stmt) {
    const auto* alloc = stmt.as<ir::Alloc>();
    const Fact* fact = alloc ? lowered.layout_of(alloc->buffer) : nullptr;
    if (!fact || !fact->holders) return;
    const int64_t registers = registers_of(*fact->holders, alloc->buffer->dtype);
    const ThreadRange holders = fact->holders->threads();
    for (int thread = holders.first; thread < std::min(holders.first + holders.count, kernel.thread_count());
         ++thread)
      held[thread] += registers;
    largest = std::max(largest, registers);
  });
  const int64_t all = std::ranges::max(held);
  const target::CudaLimits limits = target::cuda_limits(lowered.target.sm);
  const int64_t threads = round_up(int64_t{kernel.thread_count()}, int64_t{32});
  const std::pair<int64_t, std::string_view> bounds[] = {
      {(limits.shared_bytes + limits.reserved_bytes) / (memory.bytes + limits.reserved_bytes),
       "shared memory"},
      {limits.resident_threads / threads, "threads"},
      {limits.registers / std::max<int64_t>(largest * threads, 1), "the registers of the largest fragment"},
      {limits.resident_blocks, "the chip"}};
  const auto [blocks, reason] = *std::ranges::min_element(bounds);
  return concat("On sm_", lowered.target.sm, ":\nShared memory: ", memory.bytes, " of ", limits.shared_bytes,
                " bytes\nFragments: ", all, " registers in a thread, if all of its own are live at once",
                "\nBlocks per SM: at most ", blocks, ", limited by ", reason);
}

std::string about_layout(const Fact& fact, std::string_view file, const Source& source) {
  if (!fact.holders) return concat('`', fact.subject, "`: ", fact.text);
  std::string cause = "No operation constrains it, so it is spread evenly.";
  if (fact.cause.file == file) {
    cause = concat("Decided by line ", fact.cause.line, ": ", trimmed(source.line(fact.cause.line)));
  } else if (fact.cause) {
    cause = concat("Decided at ", fact.cause);
  }
  return concat("The layout of `", fact.subject, "`. ", cause, '\n', ownership_map(*fact.holders));
}

}  // namespace

int64_t registers_of(const layout::Fragment& fragment, ir::DType dtype) {
  return (fragment.registers() * dtype.bytes() + 3) / 4;
}

std::vector<Explanation> explain(const sandbox::Program& program, const Lowered& lowered,
                                 std::string_view file, const Source& source, const std::string& arguments) {
  std::map<int, std::vector<std::string>> lines;
  const auto add = [&](const Span& span, std::string text) {
    if (span.file != file) return;
    std::vector<std::string>& texts = lines[span.line];
    if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  };
  for (const sandbox::Event& event : program.events) {
    const Fact* fact = event.made && event.span.file == file ? lowered.layout_of(event.made) : nullptr;
    if (fact && !lines.contains(event.span.line)) add(event.span, about_layout(*fact, file, source));
  }
  // A fallback may bring fragments of its own.
  const std::vector<ir::Kernel> kernels = passes::expand_missing_operations(program.function).kernels;
  for (const Fact& fact : lowered.facts) {
    if (fact.kind == Fact::Kind::Instruction) add(fact.span, "Instructions: " + fact.text);
    if (fact.kind == Fact::Kind::Pipeline) add(fact.span, "Pipeline: " + fact.text);
    if (fact.kind == Fact::Kind::Conversion) add(fact.span, concat('`', fact.subject, "` ", fact.text));
    if (fact.kind == Fact::Kind::Access) add(fact.span, concat('`', fact.subject, "`: ", fact.text));
    const auto kernel = std::ranges::find(kernels, fact.span, &ir::Kernel::span);
    if (fact.kind != Fact::Kind::Memory || kernel == kernels.end()) continue;
    add(fact.span, about_kernel(*kernel, lowered, fact));
    if (!arguments.empty()) add(fact.span, arguments);
  }
  for (const ir::Kernel& kernel : kernels) {
    for (const auto& [span, text] : explain_barriers(kernel, file)) add(span, text);
  }
  std::vector<Explanation> explanations;
  explanations.reserve(lines.size());
  for (const auto& [line, texts] : lines) explanations.push_back({line, join(texts, "\n")});
  return explanations;
}

std::string fenced(std::string_view text) {
  size_t longest = 2;
  size_t run = 0;
  for (const char letter : text) longest = std::max(longest, run = letter == '`' ? run + 1 : 0);
  const std::string fence(longest + 1, '`');
  return concat(fence, "text\n", text, '\n', fence);
}

std::string hover(const Analysis& analysis, std::string_view text, Position position,
                  const std::vector<Hint>& later) {
  std::vector<std::string> blocks;
  for (const auto& [span, value] : analysis.values) {
    const bool is_here =
        span.line == position.line && span.column <= position.column && position.column < span.end_column;
    if (is_here && std::ranges::count(blocks, fenced(value)) == 0) blocks.push_back(fenced(value));
  }
  for (const Hint& hint : analysis.hints) {
    if (hint.line == position.line && !hint.detail.empty()) blocks.push_back(fenced(hint.detail));
  }
  for (const Explanation& explanation : analysis.explanations) {
    if (explanation.line == position.line) blocks.push_back(fenced(explanation.text));
  }
  for (const Hint& hint : later) {
    if (hint.line == position.line) blocks.push_back(fenced(hint.detail));
  }
  if (const auto manual = documentation_at(text, position)) blocks.push_back(*manual);
  return join(blocks, "\n\n---\n\n");
}

}  // namespace tl::ide
