// Places in Python source, and diagnostics as Python exceptions.
#include "errors.h"

#include <nanobind/stl/string.h>

#include "values.h"

namespace tl::bindings {
namespace {

/// Frames under this folder are the library's own, and are never the place of a mistake.
std::string& library_folder() {
  static std::string folder;
  return folder;
}

nb::object span_to_python(const Span& span) {
  if (!span) return nb::none();
  const auto file = nb::steal(PyUnicode_DecodeFSDefault(std::string(span.file).c_str()));
  return nb::make_tuple(file, span.line, span.column, span.end_line, span.end_column);
}

nb::object text_to_python(const std::string& text) {
  return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

void raise_in_python(const Diagnostic& diagnostic) {
  const nb::object exception = to_exception(diagnostic);
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
}

}  // namespace

nb::object to_exception(const Diagnostic& diagnostic) {
  nb::list notes;
  for (const auto& note : diagnostic.notes) {
    notes.append(nb::make_tuple(span_to_python(note.span), text_to_python(note.message)));
  }
  const nb::object type = nb::module_::import_("tilelang._errors").attr("CompileError");
  return type(text_to_python(diagnostic.message), diagnostic.code,
              span_to_python(diagnostic.span ? diagnostic.span : current_span()), notes,
              text_to_python(diagnostic.hint));
}

Span current_span() {
  nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame.is_valid()) {
    auto* const raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* const code = PyFrame_GetCode(raw);
    const nb::object owner = nb::steal(reinterpret_cast<PyObject*>(code));
    const nb::object encoded = nb::steal(PyUnicode_EncodeFSDefault(code->co_filename));
    if (!encoded.is_valid()) throw nb::python_error();
    const std::string_view file = PyBytes_AsString(encoded.ptr());
    if (library_folder().empty() || !file.starts_with(library_folder())) {
      Span span{.file = intern(file)};
#if PY_VERSION_HEX >= 0x030B0000
      PyCode_Addr2Location(code, PyFrame_GetLasti(raw), &span.line, &span.column, &span.end_line,
                           &span.end_column);
      span.column = std::max(span.column, 0);
      span.end_column = std::max(span.end_column, 0);
#else
      span.line = span.end_line = PyFrame_GetLineNumber(raw);
#endif
      return span;
    }
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

void bind_errors(nb::module_& module) {
  module.def("set_library_folder", [](const nb::bytes& folder) { library_folder() = folder.c_str(); });
  module.def("current_span", [] { return span_to_python(current_span()); });
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const CompileError& failure) {
      raise_in_python(failure.diagnostic());
    }
  });
}

}  // namespace tl::bindings
