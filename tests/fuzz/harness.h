#pragma once
#include <string_view>

namespace tl::fuzz {

/// Each fuzzer defines this. An exception that leaves it is a finding.
void try_input(std::string_view text);

}  // namespace tl::fuzz
