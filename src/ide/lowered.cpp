#include "ide/lowered.h"

#include <algorithm>
#include <charconv>

#include "compile/compile.h"
#include "ir/instructions/ascend.h"
#include "layout/map.h"
#include "plan/bytes.h"

namespace tl::ide {
namespace {

constexpr int kOldestChip = 80;

std::shared_ptr<const Build> build_of(const sandbox::Program& program, const compile::Compiled& compiled,
                                      const target::Target& target, bool fast_math) {
  const bool needs_inputs = std::ranges::any_of(compiled.plan.inputs, [&](const plan::Slot& input) {
    return !input.is_tensor ||
           !std::ranges::all_of(compiled.plan.tensors[input.index].shape, [](const plan::Formula& size) {
             return size.op == plan::Formula::Op::Constant;
           });
  });
  if (target.kind != target::Target::Kind::Cuda || !program.is_whole || needs_inputs) return nullptr;
  Build build{.file = std::string(program.function.span.file),
              .arch = concat("sm_", target.sm, target.whole_family ? "f" : ""),
              .fast_math = fast_math,
              .source = compiled.artifact.source,
              .plan = plan::to_bytes(compiled.plan)};
  for (size_t i = 0; i < compiled.artifact.entries.size(); ++i) {
    const backend::Entry& entry = compiled.artifact.entries[i];
    build.kernels.push_back({entry.symbol, compiled.plan.launches[i].threads, entry.shared_bytes,
                             entry.span.file == build.file ? entry.span.line : 0});
  }
  const std::string lines = join(build.kernels, ",", [](const Build::Kernel& kernel) { return kernel.line; });
  build.key = std::hash<std::string>()(concat(build.arch, fast_math, lines, build.plan, build.source));
  return std::make_shared<const Build>(std::move(build));
}

Lowered lower_for(const sandbox::Program& program, const target::Target& target) {
  Lowered lowered{.target = target};
  if (ir::ascend::find_kernel(program.function)) lowered.target = {.kind = target::Target::Kind::Ascend};
  backend::Options options{.explanations = &lowered.facts};
  for (const auto& [key, value] : program.pass_configs) options.apply(key, value);
  try {
    compile::Compiled compiled = compile::compile(program.function, program.outputs, lowered.target, options);
    lowered.placed.build = build_of(program, compiled, lowered.target, options.fast_math);
    lowered.facts = std::move(compiled.artifact.facts);
    lowered.warnings = std::move(compiled.artifact.warnings);
    lowered.source = std::move(compiled.artifact.source);
  } catch (const CompileError& failure) {
    lowered.failure = failure.diagnostic();
  } catch (const std::exception& failure) {
    lowered.failure = error("internal", {}, "internal compiler error: ", failure.what());
  }
  return lowered;
}

bool fails_with(const Lowered& lowered, std::string_view code) {
  return lowered.failure && lowered.failure->code == code;
}

}  // namespace

std::optional<NamedTarget> parse_target(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(' '));
  if (kind == "c" || kind == "cpu" || kind == "llvm") return NamedTarget{};
  if (kind == "ascend" || kind == "pto") return NamedTarget{{.kind = target::Target::Kind::Ascend}};
  if (kind != "cuda" && kind != "auto") return std::nullopt;
  NamedTarget named{.target = {.kind = target::Target::Kind::Cuda, .sm = kOldestChip}};
  const size_t chip = name.find("sm_");
  named.names_chip = chip != std::string_view::npos;
  if (named.names_chip) {
    const char* suffix =
        std::from_chars(name.data() + chip + 3, name.data() + name.size(), named.target.sm).ptr;
    named.target.whole_family = name.substr(suffix - name.data()).starts_with('f');
  }
  return named.target.sm >= kOldestChip ? std::optional(named) : std::nullopt;
}

const backend::Fact* Lowered::layout_of(const ir::Buffer& buffer) const {
  // Passes replace buffers by others, which keep the name and the place.
  const auto found = std::ranges::find_if(facts, [&](const backend::Fact& fact) {
    return (fact.holders || fact.storage) && fact.span == buffer->span && fact.subject == buffer->name;
  });
  return found == facts.end() ? nullptr : &*found;
}

const std::string& Lowered::describe(const backend::Fact& fact) const {
  const auto [entry, is_new] = descriptions->try_emplace(&fact - facts.data());
  if (!is_new) return entry->second;
  if (fact.storage) return entry->second = layout::describe(*fact.storage);
  // Most fragments and loops of a kernel share a few layouts.
  const layout::Fragment& holders = *fact.holders;
  for (const auto& [index, text] : *descriptions) {
    const auto& other = facts[index].holders;
    if (!text.empty() && other && other->shape() == holders.shape() && *other == holders)
      return entry->second = text;
  }
  const ThreadRange threads = holders.threads();
  const layout::Fragment from_zero(holders.shape(), {0, threads.count}, holders.registers(),
                                   holders.coordinates());
  entry->second = layout::describe(layout::as_map(threads.first == 0 ? holders : from_zero));
  if (threads.first > 0)
    entry->second += concat("\nOn ", threads.count, " threads, from ", threads.first, " on.");
  return entry->second;
}

Lowered lower(const sandbox::Program& program, const NamedTarget& target) {
  Lowered lowered = lower_for(program, target.target);
  if (target.names_chip) return lowered;
  auto too_large = fails_with(lowered, "shared-memory-limit") ? lowered.failure : std::nullopt;
  const auto cut_short = std::ranges::find(lowered.warnings, "fewer-stages", &Diagnostic::code);
  if (cut_short != lowered.warnings.end()) too_large = *cut_short;
  for (const int sm : kLaterChips) {
    const bool wants_room = too_large && lowered.target.sm == kOldestChip;
    if (!wants_room && !fails_with(lowered, "missing-instruction")) break;
    lowered = lower_for(program, {.kind = target.target.kind, .sm = sm});
  }
  if (!lowered.failure) lowered.needs_later_chip = std::move(too_large);
  return lowered;
}

}  // namespace tl::ide
