// The parser's tree as plain data, for the tests that compare it with Python's.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "support/overloaded.h"
#include "syntax/tree.h"
#include "values.h"

namespace tl::bindings {
namespace {

nb::object constant_value(const syntax::Constant& constant) {
  const auto bytes = [](const std::string& data) { return nb::bytes(data.data(), data.size()); };
  return std::visit(
      Overloaded{
          [](syntax::None) -> nb::object { return nb::none(); },
          [](syntax::Ellipsis) -> nb::object { return nb::ellipsis(); },
          [](const syntax::LargeInteger& large) {
            return nb::steal(PyLong_FromString(large.digits.c_str(), nullptr, 0));
          },
          [](syntax::Imaginary number) { return nb::steal(PyComplex_FromDoubles(0, number.value)); },
          [&](const syntax::Bytes& text) -> nb::object { return bytes(text.data); },
          [&](const std::string& text) { return bytes(text).attr("decode")("utf-8", "surrogatepass"); },
          [](auto number) { return nb::cast(number); },
      },
      constant);
}

nb::object as_data(const syntax::Node* node) {
  if (!node) return nb::none();
  nb::list children;
  for (const auto& [field, child] : node->children)
    children.append(nb::make_tuple(name_of(field), as_data(child)));
  const Span& span = node->span;
  return nb::make_tuple(name_of(node->kind),
                        nb::make_tuple(span.line, span.column, span.end_line, span.end_column), node->text,
                        constant_value(node->constant), children);
}

}  // namespace

void bind_syntax(nb::module_& module) {
  module.def("parse_python", [](std::string_view text) {
    const syntax::Tree tree = syntax::parse(text, "<text>");
    nb::list errors;
    for (const Diagnostic& mistake : tree.errors)
      errors.append(nb::make_tuple(mistake.span.line, mistake.span.column, mistake.message));
    return nb::make_tuple(as_data(tree.root), errors);
  });
}

}  // namespace tl::bindings
