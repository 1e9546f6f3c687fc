#pragma once
#include <memory>
#include "sim/timing/gpu.h"
#include "sim/timing/recorder.h"

namespace tl::sim::timing {

/// How the clusters of a grid use one buffer.
struct Sharing {
  double bytes = 0;  ///< The buffer's size.
  /// Of the bytes that each cluster reads, the share that no other in its wave has read before it.
  double new_in_wave = 1;
  /// The share that neither its wave nor the one before has.
  double new_in_next_wave = 1;
};

/// All that is learnt of a launch by running parts of it. It depends on how many blocks the GPU holds, but
/// not on its rates or latencies.
struct Survey {
  Subject subject;
  int resident = 0;  ///< Blocks on one SM.
  uint64_t clusters = 0;

  Trace typical;                  ///< Of the cluster that is most like those in which the time is spent.
  double typical_work = 0;        ///< Of that cluster, to its end.
  std::optional<Trace> contrast;  ///< Of the cluster that is least like it, if they differ.
  double contrast_work = 0;
  /// A cluster's size allows for its bytes as well as its work. The typical one's is 1.
  double contrast_size = 0, mean_size = 1;
  /// Of each of the last clusters, in the order in which they start. Empty if all have the same.
  std::vector<double> sizes;
  bool is_sampled = false;       ///< Values in memory decide the sizes, and only some clusters were counted.
  std::vector<Sharing> sharing;  ///< For each of the traces' buffers.
  std::set<std::string> arrays_read;  ///< Those whose values steer threads or form addresses.
  bool waits_for_other_blocks = false;
  bool serialises_mmas = false;

  /// What the whole grid does, as a multiple of the typical trace.
  [[nodiscard]] double scale() const {
    return static_cast<double>(clusters) * mean_size * typical_work / typical.work;
  }
};

/// Throws `ptx::Fault`, or `std::invalid_argument` for a launch that the GPU would refuse.
[[nodiscard]] std::unique_ptr<Survey> survey(const ptx::Module& module, const std::string& kernel,
                                             ptx::Launch launch, const Assembled& assembled, const Gpu& gpu,
                                             ptx::Host host);

}  // namespace tl::sim::timing
