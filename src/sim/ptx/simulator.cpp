#include "sim/ptx/simulator.h"

#include <stdexcept>

#include "sim/ptx/load/loader.h"
#include "sim/ptx/load/symbols.h"
#include "sim/ptx/machine/grid.h"

namespace tl::sim::ptx {
namespace {

template <class... Parts>
void require(bool holds, const Parts&... complaint) {
  if (!holds) throw std::invalid_argument(concat(complaint...));
}

std::string text_of(Dim3 size) { return concat("(", size.x, ", ", size.y, ", ", size.z, ")"); }

void check(const Program& program, const Launch& launch) {
  constexpr int64_t kMostSharedBytes = 227 << 10;
  const Dim3 grid = launch.grid, block = launch.block;
  require(grid.x >> 31 == 0 && grid.y >> 16 == 0 && grid.z >> 16 == 0, "the grid ", text_of(grid),
          " exceeds (2147483647, 65535, 65535)");
  require(grid.count() >> 32 == 0, "the grid ", text_of(grid),
          " has more than the 2^32 blocks that can be simulated");
  const Tuning& tuning = program.tuning;
  const uint64_t most_threads = std::min<uint64_t>(1024, tuning.largest_block.value_or(Dim3{1024}).count());
  require(std::max(block.x, block.y) <= 1024 && block.z <= 64 && block.count() != 0 &&
              block.count() <= most_threads,
          "`", program.name, "` needs blocks of 1 to ", most_threads, " threads, at most 64 deep, not ",
          text_of(block));
  if (tuning.required_block) {
    require(block == *tuning.required_block, "`", program.name, "` needs blocks of ",
            text_of(*tuning.required_block), " threads, not ", text_of(block));
  }
  require(launch.shared_bytes >= 0 && launch.shared_bytes <= kMostSharedBytes, "a block can have 0 to ",
          kMostSharedBytes, " bytes of shared memory, not ", launch.shared_bytes);
}

Dim3 cluster_of(const Program& program, const Launch& launch) {
  const Tuning& tuning = program.tuning;
  require(launch.cluster || tuning.required_cluster || !tuning.needs_cluster, "`", program.name,
          "` must be launched with a cluster size");
  const Dim3 cluster = launch.cluster.value_or(tuning.required_cluster.value_or(Dim3{})), grid = launch.grid;
  require(cluster == tuning.required_cluster.value_or(cluster), "`", program.name, "` needs clusters of ",
          text_of(tuning.required_cluster.value_or(cluster)), " blocks, not ", text_of(cluster));
  require(std::max({cluster.x, cluster.y, cluster.z}) <= tuning.largest_cluster && cluster.count() != 0 &&
              cluster.count() <= tuning.largest_cluster,
          "`", program.name, "` can have clusters of 1 to ", tuning.largest_cluster, " blocks, not ",
          text_of(cluster));
  require(grid.x % cluster.x == 0 && grid.y % cluster.y == 0 && grid.z % cluster.z == 0, "the grid ",
          text_of(grid), " is not a whole number of clusters of ", text_of(cluster));
  return cluster;
}

std::vector<LineCounts> by_line(const Program& program, const std::vector<Counts>& by_instruction) {
  std::map<std::pair<int, int>, Counts> totals;
  for (size_t pc = 0; pc < by_instruction.size(); ++pc) {
    if (by_instruction[pc] == Counts{}) continue;
    const Position& position = program.positions[pc];
    totals[{position.file, position.file < 0 ? position.ptx_line : position.line}] += by_instruction[pc];
  }
  std::vector<LineCounts> lines;
  lines.reserve(totals.size());
  for (const auto& [where, counts] : totals) {
    lines.push_back({where.first < 0 ? "" : program.files[where.first], where.second, counts});
  }
  return lines;
}

}  // namespace

struct Module::State {
  const Program& program(const std::string& name) {
    if (const auto known = programs.find(name); known != programs.end()) return known->second;
    return programs.emplace(name, made_runnable(decoded(name))).first->second;
  }

  [[nodiscard]] Program decoded(const std::string& name) const {
    std::vector<std::string_view> kernels;
    for (const auto& [known_name, function] : syntax.functions) {
      if (!function.is_kernel || !function.body) continue;
      if (known_name == name) return decode(syntax, function);
      kernels.push_back(known_name);
    }
    throw std::invalid_argument(concat("the PTX has no kernel `", name, "`; it has ",
                                       kernels.empty() ? "none" : join(kernels, ", ")));
  }

  const std::string text;
  const syntax::Module syntax = syntax::parse(text);
  std::mutex mutex;  // Guards what follows.
  std::vector<ModuleVariable> variables = module_variables(syntax);
  std::map<std::string, Program> programs;
};

Module::Module(std::string text) : state_(new State{std::move(text)}) {}
Module::~Module() = default;

Kernel Module::inspect(const std::string& kernel, const Launch& launch) const {
  Program program = state_->decoded(kernel);
  check(program, launch);
  const Dim3 cluster = cluster_of(program, launch);
  const std::lock_guard lock(state_->mutex);
  return {std::move(program), state_->variables, cluster};
}

std::vector<LineCounts> Module::run(const std::string& kernel, const Launch& launch, const Host& host) {
  std::unique_lock lock(state_->mutex);
  const Program& program = state_->program(kernel);
  // A copy, so that a run that faults leaves no counter or lock half changed for the next.
  std::vector<ModuleVariable> variables = state_->variables;
  lock.unlock();

  check(program, launch);
  Device device{program, launch, cluster_of(program, launch), {program, launch, variables}};
  if (launch.grid.count() == 0) return {};
  const std::vector<Counts> counts = run_grid(device, host);

  lock.lock();
  state_->variables = std::move(variables);
  return by_line(program, counts);
}

}  // namespace tl::sim::ptx
