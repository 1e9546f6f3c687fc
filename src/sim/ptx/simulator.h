#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "sim/ptx/fault.h"

/// Runs PTX on the host, and checks every access while it does.
///
///   text ─> load/parser ─> load/loader, with isa/* ─> Program ─> machine/grid ─> cluster ─> block ─> warp
///
/// `isa/` has one file per family of instructions; `machine/` knows no instruction by name.
namespace tl::sim::ptx {

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;
  [[nodiscard]] uint64_t count() const { return uint64_t{x} * y * z; }
  [[nodiscard]] Dim3 position(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
  bool operator==(const Dim3&) const = default;
};

/// Host memory that the kernel gets a pointer to. Only its elements may be accessed, not the gaps
/// between them. Arrays may overlap.
struct Array {
  std::string name;
  std::byte* data = nullptr;  ///< The element whose indices are all zero.
  int64_t element_bytes = 1;
  std::vector<int64_t> shape;
  std::vector<int64_t> byte_strides;
  bool writable = true;
};

/// An array, or the bytes of a value.
using Argument = std::variant<Array, std::vector<std::byte>>;

/// A name for part of dynamic shared memory. Where several overlap, the source line chooses.
struct SharedBuffer {
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  int64_t element_bytes = 1;
  std::vector<int64_t> shape;
  int first_line = 0;
  int last_line = 0;
};

/// By cluster, file, line and address: how often that line started a `cp.async` to that place, or completed a
/// phase of the `mbarrier` there. It shows whether a run went round its rings.
using StageUses = std::map<std::tuple<uint64_t, std::string, int, uint64_t>, int>;

/// Source lines, from the first to the last. `file` may be the end of a path; if empty, the lines are the
/// PTX's.
struct Lines {
  std::string file;
  int first = 0;
  int last = 0;
};

struct Counts {
  uint64_t shared_requests = 0;  ///< Passes through the banks, had there been no conflict.
  uint64_t bank_conflicts = 0;   ///< Further passes.
  uint64_t global_sectors = 0;   ///< 32-byte sectors, counted once per warp and instruction.
  uint64_t global_bytes = 0;     ///< The bytes of those sectors that were asked for.
  uint64_t tensor_core_ops = 0;  ///< MMAs with a result of up to 16 by 8.

  Counts& operator+=(const Counts& other);
  bool operator==(const Counts&) const = default;
};

struct InstructionCounts {
  int ptx_line = 0;
  std::string opcode;
  uint64_t executions = 0;  ///< How often a warp reached it, whatever its guard said.
  Counts counts;
};

struct Launch {
  Dim3 grid;
  Dim3 block;
  int64_t shared_bytes = 0;
  std::vector<Argument> arguments;
  std::vector<SharedBuffer> shared_buffers;
  std::optional<Dim3> cluster;  ///< In blocks. If absent, the kernel's own, or one block.
  /// Arrays that tensor maps point into, where they are not arguments themselves.
  std::vector<Array> mapped_arrays;
  /// The host's array that holds an address which the kernel has loaded from memory. Any thread may call it.
  std::function<std::optional<Array>(uint64_t address)> find_array = [](uint64_t) { return std::nullopt; };
  std::vector<Lines> ignored_races;  ///< A race is let pass if either of its accesses is in these.
  int multiprocessors = 0;           ///< If 0, those of the largest GPU that the PTX's target names.
  int registers = 0;                 ///< For each thread, if known.
  int workers = 1;                   ///< Host threads to spread the blocks over.
  /// Only so many clusters run, evenly spread from the grid's first to its last. If 0, all do.
  uint32_t sampled_clusters = 0;
  StageUses* stage_uses = nullptr;                    ///< Filled in, if given.
  std::vector<InstructionCounts>* profile = nullptr;  ///< Filled in, if given, in the order of the code.
};

/// Without line information `file` is empty and `line` is a line of the PTX.
struct LineCounts {
  std::string file;
  int line = 0;
  Counts counts;
};

/// Both are called on the thread that called `run`, several times a second. An exception from
/// either stops the kernel and is passed on.
struct Host {
  std::function<void(std::string_view)> print = [](std::string_view) {};
  std::function<void()> poll = [] {};
};

struct Kernel;

/// Parsed PTX. Each kernel is decoded on its first run. As on a device, `.global` variables keep
/// their values from one run to the next. Runs may overlap in time.
class Module {
 public:
  explicit Module(std::string text);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  ~Module();

  /// Throws `Fault`, or `std::invalid_argument` for a launch that a driver would refuse.
  std::vector<LineCounts> run(const std::string& kernel, const Launch& launch, const Host& host = {});
  /// Throws as `run` does before it starts a block.
  [[nodiscard]] Kernel inspect(const std::string& kernel, const Launch& launch) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tl::sim::ptx
