#include "harness.h"
#include "sim/ptx/fault.h"
#include "sim/ptx/load/loader.h"
#include "sim/ptx/load/symbols.h"

namespace tl::fuzz {

void try_input(std::string_view text) {
  namespace ptx = sim::ptx;
  try {
    const ptx::syntax::Module module = ptx::syntax::parse(text);
    (void)ptx::module_variables(module);
    for (const auto& [name, function] : module.functions) {
      if (function.is_kernel && function.body) (void)ptx::load(module, function);
    }
  } catch (const ptx::Fault& refusal) {
    if (refusal.kind != ptx::Fault::Kind::Malformed && refusal.kind != ptx::Fault::Kind::Unsupported) throw;
  }
}

}  // namespace tl::fuzz
