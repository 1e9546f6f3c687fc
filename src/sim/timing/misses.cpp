#include "sim/timing/misses.h"

#include <algorithm>
#include <cmath>

namespace tl::sim::timing {

std::vector<Misses> misses(const Survey& survey, const Gpu& gpu) {
  const std::vector<Traffic>& buffers = survey.typical.buffers;
  const auto clusters = static_cast<double>(survey.clusters),
             at_once = static_cast<double>(survey.subject.clusters_at_once);
  const double capacity = gpu.l2_megabytes * (1 << 20) * gpu.l2_usable;
  const double scale = survey.scale();

  // What a wave has read is still there for the next, and for a second pass, only if all of it fits.
  double wave_bytes = 0;
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Sharing& sharing = survey.sharing[index];
    wave_bytes += std::min(
        sharing.bytes, (buffers[index].distinct * sharing.new_in_wave + buffers[index].written) * at_once);
  }
  const double kept = std::clamp(2 - wave_bytes / capacity, 0.0, 1.0);

  std::vector<Misses> result(survey.sharing.size());
  for (size_t index = 0; index < buffers.size(); ++index) {
    const Traffic& traffic = buffers[index];
    const Sharing& sharing = survey.sharing[index];
    Misses& misses = result[index];
    if (traffic.written != 0) misses.written = std::min(1.0, sharing.bytes / (traffic.written * scale));
    if (traffic.read == 0) continue;
    const double by_each_wave = std::lerp(1.0, traffic.distinct / traffic.read, kept) * sharing.new_in_wave;
    const double later = std::lerp(1.0, std::min(1.0, sharing.new_in_next_wave / sharing.new_in_wave), kept);
    // Later waves move on to the rest of the buffer, even if the second does not.
    const double once = std::min(by_each_wave, sharing.bytes / (traffic.read * scale));
    misses.read = sharing.bytes < capacity / 2
                      ? once
                      : std::max(once, by_each_wave * std::lerp(later, 1.0, at_once / clusters));
    // Blocks that read the same bytes at about the same time all wait for the first one's miss.
    const double is_fresh = std::min(1.0, misses.read / sharing.new_in_wave);
    misses.delayed = std::lerp(misses.read, is_fresh, gpu.following);
  }

  double fetched = 0;
  for (size_t index = 0; index < buffers.size(); ++index)
    fetched += buffers[index].read * scale * result[index].read;
  const double write_backs = gpu.l2_dirty * std::min(1.0, gpu.l2_megabytes * (1 << 20) / fetched);
  for (Misses& misses : result) misses.read *= 1 + write_backs;
  return result;
}

}  // namespace tl::sim::timing
