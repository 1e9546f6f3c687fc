#pragma once
#include "gpu/roles/written.h"

namespace tl::gpu::roles {

/// What all the roles of one kernel share while their code is made.
struct Common {
  struct Mbarriers {
    ir::Buffer array;
    int arrivals = 0;
  };

  const ir::Kernel& kernel;
  const WrittenSchedule& schedule;
  std::set<ir::Buffer> written;
  std::map<ir::Buffer, ir::Buffer> versioned;  ///< For the tiles that have several versions.
  /// By the pipeline's number. Producers arrive at the first, and consumers at the second.
  std::vector<std::array<Mbarriers, 2>> mbarriers;
  std::set<std::string> done;  ///< The names whose statements some role runs.
};

struct RoleCode {
  ir::Block body;
  ir::Effects effects;  ///< On the buffers as they were traced.
};

/// The code of one role, which also adds its arrivals to those of the mbarriers. It still shares its
/// variables with the other roles.
///
///   acquire(p); "load"; commit(p)   =>   wait(p_empty[stage], parity ^ 1)
///                                        start_copy(A[...], tile[stage], barrier=p_full[stage])
///                                        arrive(p_full[stage]); go on to the next stage
///
/// Needs: a body without the allocations of shared tiles and tensor memory.
[[nodiscard]] RoleCode code_of_role(int number, const ir::Block& body, int lanes, Common& common);

}  // namespace tl::gpu::roles
