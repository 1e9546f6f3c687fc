#include "ide/lowered.h"

#include <algorithm>
#include <charconv>

#include "compile/compile.h"
#include "ir/ascend.h"

namespace tl::ide {
namespace {

constexpr int kOldestChip = 80;
constexpr int kRoomiestChip = 90;

}  // namespace

std::optional<NamedTarget> parse_target(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(' '));
  if (kind == "c" || kind == "cpu" || kind == "llvm") return NamedTarget{};
  if (kind == "ascend") return NamedTarget{{.kind = target::Target::Kind::Ascend}};
  if (kind != "cuda" && kind != "auto") return std::nullopt;
  NamedTarget named{.target = {.kind = target::Target::Kind::Cuda, .sm = kOldestChip}};
  const size_t chip = name.find("sm_");
  named.names_chip = chip != std::string_view::npos;
  if (named.names_chip) std::from_chars(name.data() + chip + 3, name.data() + name.size(), named.target.sm);
  return named.target.sm >= kOldestChip ? std::optional(named) : std::nullopt;
}

const backend::Fact* Lowered::layout_of(const ir::Buffer& buffer) const {
  // Passes replace buffers by others, which keep the name and the place.
  const auto found = std::ranges::find_if(facts, [&](const backend::Fact& fact) {
    return (fact.holders || fact.storage) && fact.span == buffer->span && fact.subject == buffer->name;
  });
  return found == facts.end() ? nullptr : &*found;
}

Lowered lower(const sandbox::Program& program, const NamedTarget& target) {
  Lowered lowered{.target = target.target};
  if (ir::ascend::find_kernel(program.function)) lowered.target = {.kind = target::Target::Kind::Ascend};
  backend::Options options{.explanations = &lowered.facts};
  for (const auto& [key, value] : program.pass_configs) options.apply(key, value);
  try {
    compile::Compiled compiled = compile::compile(program.function, program.outputs, lowered.target, options);
    lowered.facts = std::move(compiled.artifact.facts);
    lowered.source = std::move(compiled.artifact.source);
  } catch (const CompileError& failure) {
    lowered.failure = failure.diagnostic();
  } catch (const std::exception& failure) {
    lowered.failure = error("internal", {}, "internal compiler error: ", failure.what());
  }
  if (lowered.failure && lowered.failure->code == "shared-memory-limit" && !target.names_chip) {
    Lowered later = lower(program, {{.kind = target.target.kind, .sm = kRoomiestChip}, true});
    if (later.failure) return later;
    later.needs_later_chip = lowered.failure;
    return later;
  }
  return lowered;
}

}  // namespace tl::ide
