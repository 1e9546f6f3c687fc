#include "ide/memory.h"

#include <algorithm>

#include "checks/mistakes.h"
#include "ir/inspect/print.h"
#include "ir/traverse.h"

namespace tl::ide {
namespace {

constexpr size_t kLargestImport = size_t{1} << 20;
constexpr size_t kMostNodes = 80'000;
constexpr size_t kMostPrograms = 32;

/// Two programs that print alike have these in the same order.
std::vector<Span> places_in(const sandbox::Program& program) {
  std::vector<Span> places = {program.function.span};
  for (const ir::Param& param : program.function.params)
    places.insert(places.end(), {param.span, param.buffer ? param.buffer->span : Span()});
  for (const sandbox::Event& event : program.events) places.push_back(event.span);
  const auto add = [&](const ir::Stmt& stmt) {
    places.push_back(stmt->span);
    if (const auto* alloc = stmt.as<ir::Alloc>()) places.push_back(alloc->buffer->span);
    ir::for_each_access(stmt, [&](const ir::Buffer& buffer, ir::Access) { places.push_back(buffer->span); });
  };
  ir::walk(program.function.checks, add);
  for (const ir::Kernel& kernel : program.function.kernels) {
    places.push_back(kernel.span);
    for (const auto& [buffer, layout] : kernel.layouts) places.push_back(layout.span);
    ir::walk(kernel.body, add);
  }
  return places;
}

/// Nothing if it speaks of a place that is not among `from`.
std::optional<Lowered> moved(Lowered lowered, const std::vector<Span>& from, const std::vector<Span>& to) {
  if (from == to) return lowered;
  if (from.size() != to.size()) return std::nullopt;
  const auto key = [](const Span& s) {
    return std::tuple(s.line, s.column, s.end_line, s.end_column, s.file);
  };
  std::map<decltype(key(Span())), Span> moves;
  bool is_whole = true;
  for (size_t i = 0; i < from.size(); ++i)
    is_whole &= moves.emplace(key(from[i]), to[i]).first->second == to[i];
  auto& lines = lowered.placed.moved_lines;
  for (const auto& [old, now] : moves) {
    const int line = std::get<0>(old);
    if ((lines.empty() || lines.back().first != line) && now.file == to[0].file)
      lines.emplace_back(line, now.line);
  }
  const auto move = [&](Span& span) {
    const auto found = moves.find(key(span));
    is_whole &= !span || found != moves.end();
    if (found != moves.end()) span = found->second;
  };
  const auto move_all = [&](Diagnostic& diagnostic) {
    move(diagnostic.span);
    for (Diagnostic::Note& note : diagnostic.notes) move(note.span);
  };
  for (backend::Fact& fact : lowered.facts) {
    move(fact.span);
    move(fact.cause);
  }
  std::ranges::for_each(lowered.warnings, move_all);
  if (lowered.failure) move_all(*lowered.failure);
  if (lowered.needs_later_chip) move_all(*lowered.needs_later_chip);
  return is_whole ? std::optional(std::move(lowered)) : std::nullopt;
}

void add_findings(const sandbox::Program& program, bool check_races, std::vector<Diagnostic>& findings) {
  const auto is_off = [&](const char* key) {
    return program.pass_configs.contains(key) && program.pass_configs.at(key);
  };
  const checks::Wanted wanted{.races = check_races && !is_off("tl.disable_data_race_check"),
                              .unwritten_tiles = !is_off("tl.disable_buffer_init_check")};
  try {
    std::ranges::move(checks::find_mistakes(program.function, wanted), std::back_inserter(findings));
  } catch (const CompileError& failure) {
    findings.push_back(failure.diagnostic());
  }
}

}  // namespace

sandbox::SharedTree Memory::parsed(const std::string& path, const std::string& text) {
  if (text.size() > kLargestImport) return std::make_shared<const syntax::Tree>();
  const auto known = std::ranges::find(trees_, path, &Parsed::path);
  if (known != trees_.end() && known->text == text) {
    trees_.splice(trees_.begin(), trees_, known);
    return known->tree;
  }
  if (known != trees_.end()) trees_.erase(known);
  auto tree = std::make_shared<const syntax::Tree>(syntax::parse(text, intern(path)));
  trees_.push_front({path, text, tree});
  size_t nodes = 0;
  trees_.remove_if([&](const Parsed& each) { return (nodes += each.tree->nodes.size()) > kMostNodes; });
  return tree;
}

Lowered Memory::lowered(const sandbox::Program& program, const NamedTarget& target, bool check_races) {
  const auto [kind, sm] = std::pair(static_cast<int>(target.target.kind), target.target.sm);
  std::string key =
      concat(kind, ' ', sm, ' ', target.target.whole_family, target.names_chip, check_races, program.is_whole,
             join(program.outputs, ","), program.options, '\n', program.function);
  for (const auto& [name, value] : program.pass_configs) key += concat(name, value);
  std::vector<Span> places = places_in(program);
  // One that was traced by CPython has no list of its options.
  const auto known =
      program.options.empty() ? programs_.end() : std::ranges::find(programs_, key, &Compiled::key);
  if (known != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, known);
    if (auto result = moved(known->lowered, known->places, places)) return *std::move(result);
    programs_.pop_front();
  }
  ++lowerings_;
  Lowered result = lower(program, target);
  result.source = {};
  if (program.is_whole) add_findings(program, check_races, result.warnings);
  programs_.push_front({std::move(key), std::move(places), result});
  if (programs_.size() > kMostPrograms) programs_.pop_back();
  return result;
}

}  // namespace tl::ide
