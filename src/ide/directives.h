#pragma once
#include "ide/analysis.h"
#include "sandbox/sandbox.h"

namespace tl::ide {

/// The `# <typecheck> M=512, kernel=matmul, target=c` comments of a file.
class Directives {
 public:
  explicit Directives(const syntax::Tree& tree);

  /// From the nearest directive that applies: the last one above the kernel, or else the first below it.
  [[nodiscard]] sandbox::Given arguments_for(const syntax::Node& kernel) const;
  /// From the last directive that applies and has one. May be empty.
  [[nodiscard]] std::string target_for(const syntax::Node& kernel) const;
  /// Writes a directive that gives `names` likely values, or adds them to the nearest one.
  [[nodiscard]] Fix fix_for(const syntax::Node& kernel, const std::vector<std::string>& names,
                            std::string_view text) const;
  [[nodiscard]] const std::vector<Diagnostic>& mistakes() const { return mistakes_; }

 private:
  struct Directive {
    Span span;
    std::string text;
    syntax::Tree call;
    std::string kernel;
    std::string target;
    sandbox::Given arguments;
  };

  [[nodiscard]] const Directive* nearest(const syntax::Node& kernel) const;

  std::deque<Directive> directives_;
  std::vector<Diagnostic> mistakes_;
};

}  // namespace tl::ide
