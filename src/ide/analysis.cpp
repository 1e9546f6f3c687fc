#include "ide/analysis.h"

#include <algorithm>

#include "ide/arguments/chooser.h"
#include "ide/execution.h"
#include "ide/hints/hints.h"
#include "ir/inspect/print.h"

namespace tl::ide {
namespace {

using sandbox::Definition;
using sandbox::Instance;
using sandbox::Lead;
using syntax::Field;
using syntax::Node;
using Severity = Problem::Severity;

/// Stands in for an unbound `T.const`, to tell which errors are only for want of a value.
constexpr int64_t kSampleConstant = 128;
constexpr size_t kMostConfigs = 300;

bool covers(const Span& outer, int line) { return line >= outer.line && line <= outer.end_line; }

std::string quoted(const std::vector<std::string>& names) {
  return join(names, ", ", [](const std::string& name) { return concat('`', name, '`'); });
}

Severity severity_of(const Diagnostic& mistake, const Attempt& attempt) {
  if (mistake.code == "unsupported" || mistake.code == "unsupported-dtype" || mistake.code == "internal")
    return Severity::Warning;
  if (is_regardless_of_arguments(mistake)) return Severity::Error;
  const Lead& lead = attempt.recipe.trial.lead;
  const bool may_be_stale = attempt.instance.guessed || lead.origin == Lead::Origin::Run;
  return attempt.is_example() || lead.doubtful || (may_be_stale && blames_arguments(mistake))
             ? Severity::Warning
             : Severity::Error;
}

std::vector<Diagnostic> errors_of(const Attempt& attempt) {
  std::vector<Diagnostic> errors = attempt.instance.errors;
  for (const Lowered& lowered : attempt.lowered) {
    if (lowered.failure && attempt.instance.complete) errors.push_back(*lowered.failure);
  }
  return errors;
}

/// One file's analysis.
class File {
 public:
  File(std::string_view text, const std::string& path, const Settings& settings, const ReadFile& read_file)
      : script_(text, path),
        settings_(settings),
        chooser_(script_, settings, read_file, result_.dependencies) {}

  Analysis analyze(const Execution& execution = {}) {
    if (!is_ours()) return {};
    std::map<const Node*, Chooser::Choice> choices = choose_all(execution);
    for (const Diagnostic& mistake : execution.errors) add(Severity::Error, mistake);
    for (const Diagnostic& mistake : script_.tree.errors) add(Severity::Error, mistake);
    if (!script_.kernels.empty()) {
      for (const Diagnostic& mistake : chooser_.report().errors) add(Severity::Error, mistake);
      for (const Diagnostic& gap : chooser_.report().gaps) add(Severity::Information, gap);
    }
    for (const Diagnostic& mistake : script_.directives.mistakes()) add_directive_warning(mistake);
    if (!settings_.kernel.empty() &&
        std::ranges::none_of(script_.kernels, [&](const auto& k) { return is_wanted(k); }))
      add(Severity::Error,
          error("no-such-kernel", {}, "this file has no kernel named `", settings_.kernel, '`'));

    result_.mode = choices.empty() ? Mode::Static : Mode::Full;
    for (const Definition& kernel : script_.kernels) {
      const Node& node = *kernel.node;
      Symbol symbol{node.text, node.span, script_.source.name_of(node), Mode::Static, kernel.key};
      if (choices.contains(&node)) present(kernel, choices.at(&node), symbol);
      if (is_wanted(kernel)) result_.mode = std::max(result_.mode, symbol.mode);
      result_.symbols.push_back(std::move(symbol));
    }
    add_static_findings();
    arrange();
    return std::move(result_);
  }

  std::vector<Unfollowed> unfollowed() {
    std::vector<Unfollowed> kernels;
    const std::vector<Symbol> symbols = analyze().symbols;
    for (size_t i = 0; i < symbols.size(); ++i) {
      if (!symbols[i].needs_a_run()) continue;
      Unfollowed& kernel = kernels.emplace_back(symbols[i].name, symbols[i].span);
      for (const sandbox::Argument& each : script_.directives.arguments_for(script_.kernels[i]))
        kernel.arguments.emplace_back(each.name, each.value);
    }
    return kernels;
  }

  std::vector<Generated> generate() {
    std::vector<Generated> all;
    for (const auto& [node, choice] : choose_all({})) {
      const Attempt& attempt = choice.attempt;
      for (size_t i = 0; attempt.instance.complete && i < attempt.lowered.size(); ++i) {
        chooser_.poll();
        const sandbox::Program& program = attempt.instance.programs[i];
        Lowered lowered = lower(program, {attempt.lowered[i].target, true});
        if (lowered.failure) continue;
        all.push_back({node->text, node->span,
                       lowered.is_cpu()      ? "c"
                       : lowered.is_ascend() ? "ascend"
                                             : "cuda",
                       std::move(lowered.source), to_string(program.function), attempt.is_example()});
      }
    }
    std::ranges::stable_sort(all, {}, [](const Generated& each) { return each.span.line; });
    return all;
  }

  std::string explain_configs(int line) {
    const auto kernel = std::ranges::find_if(script_.kernels, [&](const Definition& each) {
      return std::ranges::any_of(each.node->many(Field::decorator_list), [&](const Node* decorator) {
        return covers(decorator->span, line) && sandbox::final_name(*decorator) == "autotune";
      });
    });
    if (kernel == script_.kernels.end()) return "";
    const Attempt shown = chooser_.choose(*kernel).attempt;
    size_t checked = 0;
    std::vector<std::string> failures;
    for (size_t config = 0; config < std::min(shown.instance.configs, kMostConfigs); ++config) {
      Recipe recipe = shown.recipe;
      recipe.trial.config = config;
      recipe.keeps_to_its_chip = true;
      const Attempt tried = chooser_.attempt(*kernel, recipe);
      if (tried.instance.config.empty() || (!tried.instance.complete && !tried.failure())) continue;
      ++checked;
      if (tried.failure())
        failures.push_back(concat('\n', tried.instance.config, "\n    ", tried.failure()->message));
    }
    if (checked == 0) return "";
    return fenced(concat(failures.size(), " of the ", checked, " configurations checked cannot be compiled",
                         failures.empty() ? "." : ":", join(failures, "")));
  }

 private:
  [[nodiscard]] bool is_ours() const {
    const sandbox::Imports imports(*script_.tree.root);
    return !script_.kernels.empty() || !settings_.kernel.empty() ||
           std::ranges::any_of(imports.origins(),
                               [](const auto& entry) { return entry.second.starts_with("tilelang"); });
  }

  [[nodiscard]] bool is_wanted(const Definition& kernel) const {
    return settings_.kernel.empty() || settings_.kernel == kernel.node->text ||
           settings_.kernel == kernel.outermost().text;
  }

  /// A factory that only other kernels call is traced as a part of them, so it comes last.
  std::map<const Node*, Chooser::Choice> choose_all(const Execution& execution) {
    std::map<const Node*, Chooser::Choice> choices;
    std::map<const Node*, bool> parts;  // Whether the whole is an example.
    for (const bool is_last : {false, true}) {
      for (const Definition& kernel : script_.kernels) {
        const bool may_be_part =
            kernel.style == Definition::Style::Factory && script_.directives.arguments_for(kernel).empty();
        if (!is_wanted(kernel) ||
            is_last != (may_be_part && (parts.contains(kernel.node) || !chooser_.is_called(kernel))) ||
            choices.contains(kernel.node))
          continue;
        Chooser::Choice& choice = choices[kernel.node];
        const auto run =
            std::ranges::find(execution.kernels, kernel.node->span.line, &Execution::Kernel::line);
        if (run != execution.kernels.end()) {
          Instance instance{kernel.node, {run->program}, run->target};
          instance.programs[0].events = events_of(run->program.function);
          choice.attempt = chooser_.lowered(
              kernel, {.trial = {.lead = {.origin = Lead::Origin::Run, .program = "this file"}}},
              std::move(instance));
        } else if (is_last && parts.contains(kernel.node)) {
          choice.attempt.instance = {.definition = kernel.node, .invented = parts.at(kernel.node)};
          continue;
        } else {
          choice = chooser_.choose(kernel);
        }
        for (const Node* part : choice.attempt.instance.parts) {
          if (choice.attempt.compiled()) parts.emplace(part, choice.attempt.is_example());
        }
      }
    }
    return choices;
  }

  /// Null if that has been said already.
  Problem* add(Severity severity, Diagnostic diagnostic, const Node* kernel = nullptr) {
    Span& span = diagnostic.span;
    if (!span || span.file != script_.path) {
      if (span && !span.file.empty()) diagnostic.note(span, "inside this");
      span = kernel ? script_.source.name_of(*kernel) : Span{script_.path, 1, 0, 1, 0};
    }
    if (kernel && span == kernel->span) span = script_.source.name_of(*kernel);
    std::erase_if(diagnostic.notes, [](const Diagnostic::Note& note) { return !note.span; });
    const bool repeats = std::ranges::any_of(result_.problems, [&](const Problem& other) {
      return other.diagnostic.span == span && other.diagnostic.code == diagnostic.code;
    });
    return repeats ? nullptr
                   : &result_.problems.emplace_back(
                         Problem{.severity = severity, .diagnostic = std::move(diagnostic)});
  }

  void add_directive_warning(const Diagnostic& mistake) {
    if (add(Severity::Warning, mistake)) result_.warnings.push_back(mistake.message);
  }

  /// `values` have compiled, if there are any.
  void ask_for(const Definition& kernel, const std::vector<std::string>& names, const sandbox::Given& values,
               bool are_shown) {
    const Node& node = *kernel.node;
    Diagnostic request = error("missing-argument", node.span, "no value was found for the argument",
                               names.size() > 1 ? "s " : " ", quoted(names), " of `", node.text, '`');
    request.message +=
        are_shown
            ? ", so its hints are examples — a `# <typecheck>` comment, a call or a run gives the real ones"
            : " — add a `# <typecheck>` comment or a `.compile(...)` call";
    Problem* problem = add(are_shown ? Severity::Information : Severity::Warning, request, &node);
    const bool are_writable = std::ranges::none_of(
        values, [](const sandbox::Argument& each) { return each.value.starts_with('_'); });
    if (problem && !values.empty() && are_writable)
      problem->fixes.push_back(script_.directives.fix_for(kernel, values, script_.text));
  }

  /// Drops the errors that go away when the instance's unbound constants have values, and asks for those.
  void drop_errors_of_symbols(const Definition& kernel, const Attempt& attempt,
                              std::vector<Diagnostic>& errors) {
    if (errors.empty() || attempt.instance.unbound.empty()) return;
    Recipe recipe = attempt.recipe;
    recipe.trial.sample_constant = kSampleConstant;
    const Attempt sampled = chooser_.attempt(kernel, recipe);
    const std::vector<Diagnostic> lasting = errors_of(sampled);
    const size_t dropped = std::erase_if(errors, [&](const Diagnostic& mistake) {
      return std::ranges::none_of(lasting, [&](const Diagnostic& other) {
        return other.span == mistake.span && other.code == mistake.code;
      });
    });
    if (dropped > 0) ask_for(kernel, attempt.instance.unbound, {}, false);
  }

  void add_problems(const Definition& kernel, const Chooser::Choice& choice) {
    const Attempt& attempt = choice.attempt;
    const Instance& instance = attempt.instance;
    const Node& node = *kernel.node;
    for (const Diagnostic& gap : instance.gaps) {
      const bool is_unbuilt = gap.code.starts_with("unsupported");
      if (is_unbuilt || instance.missing.empty())
        add(is_unbuilt ? Severity::Warning : Severity::Information, gap, &node);
    }
    for (const std::string& name : instance.unusable)
      add_directive_warning(error("directive", script_.directives.place_of(kernel, name),
                                  "skipped non-literal value for '", name, "' in directive"));
    if (!instance.missing.empty()) ask_for(kernel, instance.missing, {}, false);
    if (!instance.examples.empty() && (attempt.failure() || instance.gaps.empty())) {
      sandbox::Given values = attempt.recipe.trial.guesses;
      std::erase_if(values, [&](const auto& each) {
        return !attempt.compiled() || std::ranges::count(instance.examples, each.name) == 0;
      });
      ask_for(kernel, instance.examples, values, attempt.compiled() || !script_.tree.errors.empty());
    }
    if (choice.setback) {
      add(Severity::Warning,
          error("other-instance", node.span, '`', node.text,
                "` does not compile with the first arguments that were found: ", choice.setback->message),
          &node);
    }
    std::vector<Diagnostic> errors = errors_of(attempt);
    if (attempt.is_example() && !errors.empty()) {
      // What is wrong whatever the values are is no fault of the guesses.
      Recipe cautious = attempt.recipe;
      cautious.trial.guesses.clear();
      const Attempt plain = chooser_.attempt(kernel, cautious);
      for (const Diagnostic& mistake : plain.instance.errors)
        add(severity_of(mistake, plain), mistake, &node);
      for (Diagnostic& mistake : errors) {
        if (!is_regardless_of_arguments(mistake))
          mistake.message = "with example arguments: " + mistake.message;
      }
    }
    drop_errors_of_symbols(kernel, attempt, errors);
    if (!instance.programs.empty() && !parse_target(attempt.target)) {
      errors.push_back(error("unsupported", node.span, "cannot build target '", attempt.target,
                             "': the targets are `c`, `ascend`, `cuda` and `cuda -arch=sm_80` or later"));
    }
    for (Diagnostic& mistake : errors) {
      if (const Lead& lead = attempt.recipe.trial.lead; lead.place && lead.place.file != script_.path)
        mistake.note(lead.place, "the arguments come from here");
      add(severity_of(mistake, attempt), mistake, &node);
    }
    // Made-up sizes need not suit each other, or the chip.
    if (attempt.is_example()) return;
    for (const sandbox::Program& program : instance.programs) {
      for (const Diagnostic& warning : program.warnings) add(Severity::Warning, warning, &node);
    }
    for (const Lowered& lowered : attempt.lowered) {
      for (const Diagnostic& warning : lowered.warnings) add(Severity::Warning, warning, &node);
      if (!lowered.needs_later_chip) continue;
      const std::string chip = concat("sm_", lowered.target.sm);
      add(Severity::Warning,
          Diagnostic(*lowered.needs_later_chip)
              .help(concat("it fits on ", chip,
                           "; to say so, write `# <typecheck> target=\"cuda -arch=", chip, "\"`")),
          &node);
    }
  }

  void add_hints(const Attempt& attempt) {
    const Instance& instance = attempt.instance;
    const auto heading = instance_hint(attempt, script_.path);
    if (heading && settings_.ir_spans && !instance.programs.empty()) result_.hints.push_back(*heading);
    for (size_t i = 0; i < instance.programs.size(); ++i) {
      const Lowered lowered = i < attempt.lowered.size()
                                  ? attempt.lowered[i]
                                  : Lowered{.target = {.kind = target::Target::Kind::Cuda}};
      const bool is_here = instance.programs[i].function.span.file == script_.path;
      if (lowered.placed.build && is_here && attempt.compiled() && !attempt.is_example())
        result_.builds.push_back(lowered.placed);
      try {
        for (Hint& hint : traced_hints(instance.programs[i], lowered, script_.path, !settings_.ir_spans)) {
          if (attempt.is_example()) example_lines_.insert(hint.line);
          result_.hints.push_back(std::move(hint));
        }
        std::ranges::move(explain(instance.programs[i], lowered, script_.path, script_.source,
                                  heading ? heading->detail : ""),
                          std::back_inserter(result_.explanations));
      } catch (const CompileError& failure) {
        add(Severity::Information, failure.diagnostic(), instance.definition);
      }
    }
    for (const auto& [span, text] : instance.values) {
      const bool is_example = attempt.is_example() && covers(instance.definition->span, span.line);
      result_.values.push_back({span, is_example ? text + "  (in this example)" : text});
    }
  }

  void present(const Definition& kernel, const Chooser::Choice& choice, Symbol& symbol) {
    const Attempt& attempt = choice.attempt;
    const Instance& instance = attempt.instance;
    const bool has_failed =
        std::ranges::any_of(attempt.lowered, [](const Lowered& each) { return each.failure.has_value(); });
    symbol.mode = !instance.missing.empty() || (instance.programs.empty() && !instance.complete)
                      ? Mode::Static
                  : !instance.complete || !settings_.ir_spans ? Mode::Tracer
                  : has_failed || !attempt.compiled()         ? Mode::Partial
                                                              : Mode::Full;
    symbol.is_example = attempt.is_example();
    const std::string shown = identity_of(attempt.recipe.trial.lead);
    for (const Lead& lead : choice.leads)
      symbol.instances.push_back(
          {identity_of(lead), title_of(lead, script_.path), identity_of(lead) == shown});
    result_.is_provisional |= choice.is_provisional;
    result_.depends_on_workspace |= !attempt.recipe.rank || !attempt.compiled() || attempt.is_example() ||
                                    !attempt.recipe.trial.symbols.empty();
    add_problems(kernel, choice);
    if (symbol.mode != Mode::Static) add_hints(attempt);
    if (attempt.compiled()) return;
    const Diagnostic* obstacle = attempt.failure()       ? attempt.failure()
                                 : instance.gaps.empty() ? nullptr
                                                         : instance.gaps.data();
    symbol.obstacle = !instance.missing.empty() ? "no value was found for " + quoted(instance.missing)
                      : obstacle
                          ? concat(attempt.is_example() ? "with example arguments, " : "", obstacle->message)
                      : !instance.reached ? "the file does not get to its definition"
                      : instance.complete ? concat("there is no target '", attempt.target, '\'')
                                          : "not all of its statements could be followed";
  }

  /// For the lines that tracing said nothing about, outside the kernels that it followed in full.
  void add_static_findings() {
    const auto is_settled = [&](const Span& span) {
      return std::ranges::any_of(result_.symbols, [&](const Symbol& symbol) {
        return symbol.mode < Mode::Tracer && covers(symbol.span, span.line);
      });
    };
    // Outside kernels, only a macro could have something to show.
    const bool has_macro = script_.text.find("macro") != std::string_view::npos;
    if (result_.mode < Mode::Tracer && !has_macro && settings_.kernel.empty()) return;
    std::set<int> hinted;
    for (const Hint& hint : result_.hints) hinted.insert(hint.line);
    StaticFindings findings = read_statically(*script_.tree.root, script_.source, is_settled);
    for (auto& [call, hint] : findings.hints) {
      const auto next = hinted.lower_bound(call.line);
      if (!is_settled(call) && (next == hinted.end() || *next > call.end_line))
        result_.hints.push_back(std::move(hint));
    }
    for (const Diagnostic& mismatch : findings.mismatches) {
      if (Problem* problem = is_settled(mismatch.span) ? nullptr : add(Severity::Warning, mismatch))
        problem->source = "tilelang-static";
    }
  }

  void arrange() {
    std::vector<Hint>& hints = result_.hints;
    std::ranges::stable_sort(hints, {}, [](const Hint& hint) { return std::pair(hint.line, hint.kind); });
    std::set<std::tuple<int, Hint::Kind, std::string>> seen;
    std::erase_if(hints, [&](const Hint& hint) {
      return !seen.emplace(hint.line, hint.kind, hint.buffer.empty() ? hint.label : hint.buffer).second;
    });
    for (auto first = hints.begin(); first != hints.end();) {
      const auto last = std::ranges::upper_bound(hints, first->line, {}, &Hint::line);
      if (example_lines_.contains(first->line) && first->kind != Hint::Kind::Instance)
        first->label.insert(0, "e.g. ");
      fit_labels({first, last});
      first = last;
    }
    std::ranges::stable_sort(result_.problems, {}, [](const Problem& problem) {
      return std::pair(problem.severity, problem.diagnostic.span.line);
    });
  }

  Script script_;
  const Settings& settings_;
  Analysis result_;
  Chooser chooser_;
  std::set<int> example_lines_;
};

}  // namespace

bool may_use_tilelang(std::string_view text) {
  return text.find("tilelang") != std::string_view::npos || text.find("prim_func") != std::string_view::npos;
}

Analysis analyze(std::string_view text, const std::string& path, const Settings& settings,
                 const ReadFile& read_file) {
  try {
    return may_use_tilelang(text) || !settings.kernel.empty()
               ? File(text, path, settings, read_file).analyze()
               : Analysis();
  } catch (const std::exception& failure) {
    const Span start{intern(path), 1, 0, 1, 0};
    return {.problems = {{.severity = Severity::Warning,
                          .diagnostic = error("internal", start,
                                              "this file could not be analysed: ", failure.what())}}};
  }
}

std::vector<Unfollowed> find_unfollowed(std::string_view text, const std::string& path,
                                        const Settings& settings, const ReadFile& read_file) {
  return File(text, path, settings, read_file).unfollowed();
}

Analysis analyze_executed(std::string_view text, const std::string& path, const Settings& settings,
                          const ReadFile& read_file, const Execution& execution) {
  return File(text, path, settings, read_file).analyze(execution);
}

std::vector<Generated> generated_source(std::string_view text, const std::string& path,
                                        const Settings& settings, const ReadFile& read_file) {
  return File(text, path, settings, read_file).generate();
}

std::string autotune_hover(std::string_view text, const std::string& path, Position position,
                           const Settings& settings, const ReadFile& read_file) {
  if (text.find("autotune") == std::string_view::npos || !may_use_tilelang(text)) return "";
  return File(text, path, settings, read_file).explain_configs(position.line);
}

}  // namespace tl::ide
