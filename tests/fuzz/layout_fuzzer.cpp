#include "harness.h"
#include "layout/cute.h"
#include "support/diagnostic.h"

namespace tl::fuzz {
namespace {

template <class Parsed>
void round_trip(Parsed (*parse)(std::string_view), std::string_view text) {
  std::optional<Parsed> parsed;
  try {
    parsed = parse(text);
  } catch (const CompileError& refusal) {
    if (refusal.diagnostic().code != "layout") throw;
    return;
  }
  ensure(parse(to_string(*parsed)) == *parsed, "what was printed reads back as something else");
}

}  // namespace

void try_input(std::string_view text) {
  round_trip(layout::cute::parse_tuple, text);
  round_trip(layout::cute::parse_layout, text);
}

}  // namespace tl::fuzz
