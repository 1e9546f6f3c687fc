#pragma once
#include "backend/common/artifact.h"
#include "ide/build.h"
#include "sandbox/sandbox.h"
#include "target/target.h"

namespace tl::ide {

/// A target as a user writes it: `c`, `cuda`, `cuda -arch=sm_90`, `ascend`.
struct NamedTarget {
  target::Target target;
  bool names_chip = false;
};
[[nodiscard]] std::optional<NamedTarget> parse_target(std::string_view name);

/// Tried in this order when a target names no chip, and the oldest lacks an instruction or the room.
inline constexpr int kLaterChips[] = {90, 100, 120};

/// What the compiler's passes made of a program.
struct Lowered {
  target::Target target;
  std::vector<backend::Fact> facts;  ///< As far as they got.
  std::string source;
  PlacedBuild placed;  ///< Its build is null if its time cannot be estimated.
  std::optional<Diagnostic> failure;
  std::vector<Diagnostic> warnings;
  /// Why the program does not fit the oldest chip, if that is why it was compiled for a later one.
  std::optional<Diagnostic> needs_later_chip;

  /// By the number of a fact, the text of its layout and a summary, once they are asked for. Copies share
  /// them.
  std::shared_ptr<std::map<size_t, std::string>> summaries =
      std::make_shared<std::map<size_t, std::string>>();
  std::shared_ptr<std::map<size_t, std::string>> descriptions =
      std::make_shared<std::map<size_t, std::string>>();

  /// The whole layout of one of `facts`.
  [[nodiscard]] const std::string& describe(const backend::Fact& fact) const;
  [[nodiscard]] bool is_cpu() const { return target.kind == target::Target::Kind::Cpu; }
  [[nodiscard]] bool is_ascend() const { return target.kind == target::Target::Kind::Ascend; }
  /// Null if the buffer has no layout.
  [[nodiscard]] const backend::Fact* layout_of(const ir::Buffer& buffer) const;
};
[[nodiscard]] Lowered lower(const sandbox::Program& program, const NamedTarget& target);

}  // namespace tl::ide
