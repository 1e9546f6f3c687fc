// The editor's analysis as plain data, for its tests.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ide/analysis.h"
#include "values.h"

namespace tl::bindings {
namespace {

nb::tuple place(const Span& span) {
  return nb::make_tuple(span.line, span.column, span.end_line, span.end_column);
}

/// A file, with a Python function that reads the others.
struct Document {
  std::string text;
  std::string path;
  ide::Settings settings;
  nb::callable read;

  [[nodiscard]] ide::ReadFile reader() const {
    return [this](const std::string& file) { return nb::cast<std::optional<std::string>>(read(file)); };
  }
  [[nodiscard]] ide::Analysis analyze() const { return ide::analyze(text, path, settings, reader()); }
};

nb::tuple as_data(const ide::Analysis& analysis) {
  nb::list hints;
  for (const ide::Hint& hint : analysis.hints)
    hints.append(nb::make_tuple(hint.line, name_of(hint.kind), hint.label));
  nb::list problems;
  for (const ide::Problem& problem : analysis.problems) {
    const Diagnostic& found = problem.diagnostic;
    nb::list notes;
    for (const Diagnostic::Note& note : found.notes)
      notes.append(nb::make_tuple(note.span.file, note.span.line));
    nb::list edits;
    for (const ide::Fix& fix : problem.fixes)
      edits.append(nb::make_tuple(place(fix.edits[0].span), fix.edits[0].text));
    problems.append(nb::make_tuple(static_cast<int>(problem.severity), found.code, place(found.span),
                                   found.message, notes, edits));
  }
  nb::dict modes;
  for (const ide::Symbol& symbol : analysis.symbols) modes[nb::cast(symbol.name)] = name_of(symbol.mode);
  return nb::make_tuple(name_of(analysis.mode), hints, problems, modes);
}

}  // namespace

void bind_ide(nb::module_& module) {
  nb::class_<Document>(module, "Document")
      .def("__init__",
           [](Document* self, std::string text, std::string path, nb::callable read, bool ir_spans) {
             new (self) Document{std::move(text),
                                 std::move(path),
                                 {.check_races = true, .ir_spans = ir_spans},
                                 std::move(read)};
           })
      .def("analyze", [](const Document& self) { return as_data(self.analyze()); })
      .def(
          "traced",
          [](const Document& self) {
            std::map<std::string, std::string> kernels;
            for (const auto& each : ide::generated_source(self.text, self.path, self.settings, self.reader()))
              kernels[each.kernel] = each.ir;
            return kernels;
          })
      .def("hover",
           [](const Document& self, int line, int column) {
             return ide::hover(self.analyze(), self.text, {line, column}) +
                    ide::autotune_hover(self.text, self.path, {line, column}, self.settings, self.reader());
           })
      .def("complete",
           [](const Document& self, int line, int column) {
             nb::list labels;
             for (const ide::Completion& each : ide::complete(self.text, {line, column}))
               labels.append(each.label);
             return labels;
           })
      .def("parameter",
           [](const Document& self, int line, int column) {
             const auto found = ide::signature(self.text, {line, column});
             return found && found->active ? found->parameters[*found->active] : "";
           })
      .def("definition", [](const Document& self, int line, int column) {
        const Span span = ide::definition(self.text, self.path, {line, column}, self.settings, self.reader())
                              .value_or(Span());
        return nb::make_tuple(span.file, span.line, span.column);
      });
}

}  // namespace tl::bindings
