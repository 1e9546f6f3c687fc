#include "ide/hints.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/print.h"
#include "lang/indexing.h"
#include "layout/map.h"

namespace tl::ide {
namespace {

using backend::Fact;
using sandbox::Event;

constexpr size_t kLongestLayout = 72;

std::string bracketed(const std::string& text) { return concat("⟨", text, "⟩"); }

std::string type_of(const ir::Buffer& buffer) {
  const std::string shape = lang::is_variable(buffer) ? "(1,)" : ir::shape_text(buffer->shape);
  return bracketed(concat(shape, ' ', buffer->dtype, " @", lang::scope_name(buffer)));
}

/// ` ⇒ Fragment(...…`, or nothing for no layout.
std::string leading_to(const std::string& layout) {
  if (layout.empty()) return "";
  if (layout.size() <= kLongestLayout) return " ⇒ " + layout;
  size_t kept = kLongestLayout - 1;
  while ((static_cast<unsigned char>(layout[kept]) & 0xC0) == 0x80) --kept;
  return concat(" ⇒ ", trimmed(std::string_view(layout).substr(0, kept)), "…");
}

/// The name of the IR's operation, which several functions may share.
std::string_view tile_operation(std::string_view function) {
  if (function == "clear") return "fill";
  if (function.starts_with("reduce_")) return "reduce";
  return function.starts_with("gemm_v") ? "gemm" : function;
}

/// The argument of this name, or else the positional one at `position`.
std::optional<std::string> argument(const Event& event, std::string_view name, size_t position = SIZE_MAX) {
  for (size_t i = 0; i < event.arguments.size(); ++i) {
    const auto& [given, text] = event.arguments[i];
    if (given == name || (given.empty() && i == position)) return text;
  }
  return std::nullopt;
}

class Hinter {
 public:
  Hinter(const sandbox::Program& program, const Lowered& lowered, std::string_view file, bool as_recorded)
      : program_(program), lowered_(lowered), file_(file), as_recorded_(as_recorded) {}

  std::vector<Hint> run() {
    for (const ir::Param& param : program_.function.params) {
      if (param.buffer) add_buffer(param.buffer, Hint::Kind::Param);
    }
    std::set<std::tuple<std::string_view, int, int>> seen;
    for (const Event& event : program_.events) {
      if (event.span.file != file_ ||
          !seen.emplace(event.operation, event.span.line, event.span.column).second)
        continue;
      if (event.made) add_buffer(event.made, Hint::Kind::Alloc);
      if (event.is_tile_operation) add_operation(event);
      if (event.operation == "Pipelined") add_pipelined(event);
      if (event.operation == "Parallel" || event.operation == "parallel") add_parallel(event);
      if (event.operation == "Kernel" && program_.has_launches) add_kernel(event);
    }
    if (lowered_.is_ascend() && !as_recorded_) add_schedule();
    return std::move(hints_);
  }

 private:
  /// Each task's pipe and stage, and each loop's interval. A macro's line shows those of all its uses.
  void add_schedule() {
    std::map<int, std::vector<std::string>> lines;
    for (const Fact& fact : lowered_.facts) {
      if (fact.kind != Fact::Kind::Pipeline || fact.span.file != file_) continue;
      std::vector<std::string>& labels = lines[fact.span.line];
      if (std::ranges::count(labels, fact.subject) == 0) labels.push_back(fact.subject);
    }
    for (const auto& [line, labels] : lines) {
      const auto own = std::ranges::find(hints_, line, &Hint::line);
      Hint& hint = own != hints_.end() ? *own : hints_.emplace_back(Hint{line, Hint::Kind::Op});
      hint.label += concat(hint.label.empty() ? "" : " ", bracketed(join(labels, "; ")));
    }
  }

  std::string text_of(const Fact& fact) {
    if (fact.storage) return layout::describe(*fact.storage);
    // Most fragments and loops of a kernel share a few layouts.
    for (const auto& [fragment, text] : described_) {
      if (fragment.shape() == fact.holders->shape() && fragment == *fact.holders) return text;
    }
    return described_.emplace_back(*fact.holders, layout::describe(layout::as_map(*fact.holders))).second;
  }

  /// Empty if it has none.
  const std::string& layout_of(const ir::Buffer& buffer) {
    const auto [entry, is_new] = layouts_.try_emplace(buffer);
    if (!is_new) return entry->second;
    if (const Fact* fact = lowered_.layout_of(buffer)) return entry->second = text_of(*fact);
    if (lowered_.is_cpu() && !lowered_.source.empty() && buffer->scope == ir::Scope::Fragment) {
      ir::LayoutMap whole = layout::row_major(buffer->shape);
      whole.outputs = {layout::linearized(whole)};
      whole.thread = ir::index(0);
      entry->second = layout::describe(layout::completed(whole));
    }
    return entry->second;
  }

  void add_buffer(const ir::Buffer& buffer, Hint::Kind kind) {
    if (buffer->span.file != file_) return;
    const std::string type = type_of(buffer);
    const std::string& layout = layout_of(buffer);
    std::string detail = kind == Hint::Kind::Alloc && !as_recorded_ ? type : "";
    if (!layout.empty()) detail = concat(buffer->name, ": ", as_recorded_ ? "" : type + '\n', layout);
    hints_.push_back({buffer->span.line, kind, buffer->name, type + leading_to(layout), detail});
  }

  void add_operation(const Event& event) {
    if (event.operation.starts_with("annotate")) return;
    const auto& operands = event.operands;
    const auto first = std::ranges::find_if(operands, [&](const auto& b) { return !layout_of(b).empty(); });
    const std::string subject = first != operands.end() && !as_recorded_
                                    ? (*first)->name + leading_to(layout_of(*first))
                                    : join(std::span(operands).first(std::min<size_t>(operands.size(), 3)),
                                           ", ", [](const ir::Buffer& buffer) { return buffer->name; });
    const std::string_view name = as_recorded_ ? event.operation : tile_operation(event.operation);
    hints_.push_back({event.span.line, Hint::Kind::Op, "", bracketed(concat(name, ": ", subject)),
                      join(operands, "\n", [&](const ir::Buffer& buffer) {
                        return concat(buffer->name, ": ", type_of(buffer), leading_to(layout_of(buffer)));
                      })});
  }

  void add_pipelined(const Event& event) {
    const auto stages = argument(event, "num_stages", as_recorded_ ? SIZE_MAX : 2);
    hints_.push_back({event.span.line, Hint::Kind::Loop, "",
                      bracketed(stages ? "pipelined, stages=" + *stages : "pipelined"),
                      stages && !as_recorded_ ? "num_stages = " + *stages : ""});
  }

  void add_parallel(const Event& event) {
    std::vector<std::string> extents;
    for (const auto& [name, text] : event.arguments) {
      if (name.empty()) extents.push_back(text);
    }
    // A loop that goes through shared memory brings copies with it, at the same place.
    const auto fact = std::ranges::find_if(lowered_.facts, [&](const Fact& each) {
      return each.holders && each.subject.empty() && each.span == event.span &&
             join(each.holders->shape(), ", ").starts_with(join(extents, ", "));
    });
    Hint& hint = hints_.emplace_back(Hint{event.span.line, Hint::Kind::Loop});
    if (fact == lowered_.facts.end() || as_recorded_) {
      extents.resize(std::min<size_t>(extents.size(), 4));
      hint.label = bracketed(concat("parallel (", join(extents, ", "), ')'));
    } else {
      hint.label = bracketed("parallel" + leading_to(text_of(*fact)));
      hint.detail = "parallel_loop_layout = " + text_of(*fact);
    }
  }

  void add_kernel(const Event& event) {
    const auto& kernels = program_.function.kernels;
    const auto kernel = std::ranges::find(kernels, event.span, &ir::Kernel::span);
    if (kernel == kernels.end()) return;
    const auto axes = std::ranges::count_if(event.arguments, [](const auto& a) { return a.first.empty(); });
    std::vector<std::string> parts;
    if (as_recorded_ || !lowered_.is_cpu()) {
      const auto grid = std::span(kernel->grid).first(std::clamp<size_t>(axes, 1, 3));
      parts.push_back(concat("grid (", join(grid, ", "), ')'));
      if (!lowered_.is_ascend() && (!as_recorded_ || argument(event, "threads")))
        parts.push_back(concat("threads=", kernel->threads[0]));
    }
    hints_.push_back(
        {event.span.line, Hint::Kind::Kernel, "", bracketed(parts.empty() ? "kernel" : join(parts, ", "))});
  }

  const sandbox::Program& program_;
  const Lowered& lowered_;
  std::string_view file_;
  bool as_recorded_;
  std::vector<Hint> hints_;
  std::map<ir::Buffer, std::string> layouts_;
  std::vector<std::pair<layout::Fragment, std::string>> described_;
};

}  // namespace

std::vector<Hint> traced_hints(const sandbox::Program& program, const Lowered& lowered, std::string_view file,
                               bool as_recorded) {
  return Hinter(program, lowered, file, as_recorded).run();
}

}  // namespace tl::ide
