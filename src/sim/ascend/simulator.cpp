// Cores, their pipes, and the flags between those.
#include <algorithm>
#include <deque>
#include <random>

#include "ir/traverse.h"
#include "sim/ascend/engines.h"
#include "sim/ascend/history.h"
#include "sim/ascend/threads.h"
#include "support/integer.h"

namespace tl::sim::ascend {
namespace {

using ir::Access;
using ir::ascend::kCrossCoreIds;
using ir::ascend::kPipes;

constexpr int kCube = 0;  ///< Then come the vector cores.
constexpr int kCoresInBlock = 3;
constexpr int kScalar = static_cast<int>(Pipe::S);
constexpr std::string_view kCoreNames[] = {"AIC", "AIV0", "AIV1"};
constexpr size_t kUsualBacklog = 64;
constexpr int64_t kMostBlocksAtOnce = 256;
constexpr int kScalesPerTileByte = 16;  ///< A tile's scales are at its address divided by this.
/// What unwritten memory holds. The first is NaN in every float type that has one, and the second is large.
constexpr std::byte kUnwritten{0xFF};
constexpr std::byte kOtherUnwritten{0x77};

/// One setting of a flag, with what its pipe knew to be complete by then.
struct Release {
  Clock clock;
  const Site* site = nullptr;
};

struct Flag {
  std::deque<Release> pending;
  std::deque<Visit> last_waits;  ///< As many as it can count.
};

struct Mutex {
  int64_t asked = 0;
  int64_t released = 0;
  Clock clock;
};

/// The hardware's own handshake over one accumulator.
struct UnitFlag {
  bool is_full = false;
  Release last;
};

struct Operation : Issued {
  enum class Kind : uint8_t { Engine, Scope, Set, Wait, Arrive, Pass, Lock, Unlock, Barrier, FullBarrier };
  Kind kind = Kind::Engine;
  int64_t ticket = 0;
  std::shared_ptr<const Clock> issued_after;  ///< What the scalar pipe had waited for.
};

struct Queue {
  std::deque<Operation> waiting;
  Clock clock;
  uint32_t started = 0;
};

struct Core {
  const Routine* routine = nullptr;
  std::vector<Word> frame;
  size_t next = 0;
  bool has_ended = false;
  Registers registers;
  int64_t l1_pitch = 0;
  std::array<Queue, kPipes> queues;
  std::shared_ptr<const Clock> waited_for;
  std::map<int64_t, Flag> flags;  ///< Those that it waits for.
  std::array<Mutex, ir::ascend::kMutexes> mutexes;
  std::array<size_t, kCrossCoreIds> arrivals{};
  std::array<size_t, kCrossCoreIds> passes{};
};

struct Area {
  std::vector<std::byte> bytes;
  std::vector<uint8_t> is_written;
  History history;
};

struct Block {
  int64_t number = 0;
  int first_pipe = 0;
  std::array<Core, kCoresInBlock> cores;
  std::array<Area, 8> areas;  ///< By `ir::Memory`.
  Area second_ub;
  std::map<std::pair<int, int64_t>, UnitFlag> unit_flags;
};

/// One round of a barrier across blocks.
struct Meeting {
  int64_t arrived = 0;
  Clock clock;
};

class Machine final : public Memories {
 public:
  /// The tiles in `varied` start with the other bytes.
  Machine(const ir::ascend::Program& program, const Launch& launch, std::set<ir::Buffer> varied = {})
      : program_(program), launch_(launch), varied_(std::move(varied)), random_(launch.seed) {
    for (const auto& [buffer, placement] : program.placements) storages_.push_back({buffer, placement});
    for (const Argument& each : launch.arguments) {
      if (each.buffer) storages_.push_back({each.buffer, {0, each.bytes}, each.data});
    }
    std::set<ir::Buffer> written;
    for (const bool is_cube : {true, false}) {
      const auto& code = is_cube ? program.cube : program.vector;
      if (!code) continue;
      ir::walk(*code, [&](const ir::Stmt& stmt) {
        ir::for_each_access(stmt, [&](const ir::Buffer& buffer, Access) {
          if (buffer.storage()->address &&
              std::ranges::count(storages_, buffer.storage(), &Storage::buffer) == 0)
            storages_.push_back(
                {buffer.storage(), {0, int64_t{1} << 60}, std::bit_cast<std::byte*>(kLowestAddress)});
        });
      });
      routines_[is_cube ? 0 : 1] = translate(*code, storages_, program.prelude, launch);
      written.merge(ir::effects_of(*code).written);
      blocks_meet_ |= ir::contains(*code, [](const ir::Stmt& stmt) {
        return ir::ascend::match(stmt, ir::ascend::kWaitBlocks) != nullptr;
      });
    }
    for (Storage& storage : storages_) {
      storage.written = std::ranges::any_of(storages_, [&](const Storage& other) {
        return written.contains(other.buffer) &&
               (!storage.data || (other.data && other.data - storage.data < storage.placement.end() &&
                                  storage.data - other.data < other.placement.end()));
      });
    }
    marks_.resize(storages_.size());
    scopes_.emplace(*this, storages_, launch);
  }

  [[nodiscard]] const std::vector<Storage>& storages() const { return storages_; }
  /// For each tile, the first read of bytes that nothing had written.
  [[nodiscard]] const std::map<ir::Buffer, Fault::Note>& unwritten_reads() const { return unwritten_reads_; }

  void run() {
    const int64_t at_once = blocks_meet_ ? launch_.blocks : 1;
    if (at_once > kMostBlocksAtOnce)
      throw Fault("deadlock",
                  concat("all ", at_once,
                         " blocks must run at once to meet at a barrier, and no chip has so many cores"),
                  {});
    for (int64_t first = 0; first < launch_.blocks; first += at_once) {
      blocks_.clear();
      blocks_.resize(at_once);
      for (int64_t each = 0; each < at_once; ++each)
        start(blocks_[each], first + each, static_cast<int>(each));
      run_blocks();
      for (Block& block : blocks_) finish(block);
    }
  }

 private:
  /// The bytes of a buffer that the running vector scope has read and written.
  struct Marks {
    std::vector<uint8_t> kinds;
    int64_t begin = INT64_MAX;
    int64_t end = 0;
  };

  void start(Block& block, int64_t number, int place) {
    const Clock zero(blocks_.size() * kCoresInBlock * kPipes);
    block.number = number;
    block.first_pipe = place * kCoresInBlock * kPipes;
    for (const Storage& storage : storages_) {
      if (storage.data) continue;
      Area& area = block.areas[static_cast<int>(storage.buffer->memory)];
      area.bytes.resize(std::max<size_t>(area.bytes.size(), storage.placement.end()), kUnwritten);
      area.is_written.resize(area.bytes.size());
      if (varied_.contains(storage.buffer))
        std::fill(area.bytes.begin() + storage.placement.offset, area.bytes.begin() + storage.placement.end(),
                  kOtherUnwritten);
    }
    if (program_.vector_cores == 2) block.second_ub = block.areas[0];
    for (int which = 0; which < kCoresInBlock; ++which) {
      Core& core = block.cores[which];
      core.has_ended = which == kCube ? !program_.cube : !program_.vector || which > program_.vector_cores;
      if (core.has_ended) continue;
      core.routine = &routines_[which == kCube ? 0 : 1];
      core.frame = core.routine->frame;
      for (Queue& queue : core.queues) queue.clock = zero;
      for (const auto& [var, word] : core.routine->inputs) {
        const auto argument = std::ranges::find(launch_.arguments, var, &Argument::var);
        core.frame[word] = argument != launch_.arguments.end()
                               ? ir::wrap_to(var->dtype, static_cast<Word>(argument->bits))
                           : var == program_.block_index ? number
                                                         : which - 1;
      }
    }
  }

  // ---- Turns ----

  [[nodiscard]] Core& core() const { return block_->cores[core_]; }
  [[nodiscard]] Queue& queue() const { return core().queues[pipe_]; }
  [[nodiscard]] int pipe_number() const { return block_->first_pipe + core_ * kPipes + pipe_; }
  void turn_to(int number) {
    block_ = &blocks_[number / (kCoresInBlock * kPipes)];
    core_ = number / kPipes % kCoresInBlock;
    pipe_ = number % kPipes;
    vector_core_ = std::max(core_ - 1, 0);
  }

  void run_blocks() {
    std::vector<int> pipes;
    for (int number = 0; number < std::ssize(blocks_) * kCoresInBlock * kPipes; ++number) {
      turn_to(number);
      if (core().routine) pipes.push_back(number);
    }
    for (bool is_stuck = false;;) {
      poll();
      std::ranges::shuffle(pipes, random_);
      bool moved = false;
      for (const int number : pipes) {
        for (auto turns = random_() % 8 + 1; turns > 0; --turns) {
          turn_to(number);
          if (!(queue().waiting.empty() ? pipe_ == kScalar && issue(is_stuck) : try_first())) break;
          moved = true;
        }
      }
      if (!moved && is_stuck) break;
      is_stuck = !moved;
    }
    std::vector<Fault::Note> notes;
    std::ranges::sort(pipes);
    for (const int number : pipes) {
      turn_to(number);
      if (!queue().waiting.empty() && notes.size() < kCoresInBlock * kPipes)
        notes.push_back({concat(who(block_->number, number), " waits at ", what(queue().waiting.front())),
                         queue().waiting.front().site->span});
    }
    if (!notes.empty()) throw Fault("deadlock", "no pipe can go on", std::move(notes));
  }

  void finish(Block& block) const {
    for (int which = 0; which < kCoresInBlock; ++which) {
      const Core& each = block.cores[which];
      if (launch_.readings && each.routine)
        launch_.readings->push_back({block.number, kCoreNames[which], {}, each.registers});
      for (const auto& [key, flag] : each.flags) {
        if (flag.pending.empty()) continue;
        throw Fault("unbalanced",
                    concat("a flag for ", kCoreNames[which], " of block ", block.number,
                           " is still set when the kernel ends"),
                    {{"it was set here", flag.pending.front().site->span}},
                    "the next kernel would find it set");
      }
    }
    for (const auto& [place, flag] : block.unit_flags) {
      if (flag.is_full)
        throw Fault("unbalanced", "no copy with `unit_flag_ctrl=3` takes this result",
                    {{"it was made here", flag.last.site->span}});
    }
  }

  static std::string who(int64_t block, int pipe) {
    return concat(name_of(static_cast<Pipe>(pipe % kPipes)), " of ",
                  kCoreNames[pipe / kPipes % kCoresInBlock], " in block ", block);
  }
  static std::string what(const Operation& operation) {
    if (operation.kind == Operation::Kind::Engine) return "a unit flag";
    std::vector<std::string> args;
    for (size_t which = 0; which + (operation.site->handshake != 0) < operation.values.size(); ++which) {
      const std::string_view name = operation.site->operands[which].name;
      args.push_back(name.empty() ? concat(operation.values[which]) : std::string(name));
    }
    return concat('`', operation.site->opcode->name, '(', tl::join(args, ", "), ")`");
  }

  // ---- The scalar pipe ----

  void set_register(const Issued& call) const {
    using namespace ir::ascend;  // NOLINT(google-build-using-namespace)
    const auto& [opcode, operands] = std::tie(call.site->opcode, call.site->operands);
    Registers& registers = core().registers;
    if (opcode == &kEnableHf32 || opcode == &kDisableHf32) registers.hf32 = opcode == &kEnableHf32;
    if (opcode == &kSetHf32Rounding) registers.hf32_to_even = call.values[0] != 0;
    if (opcode == &kSetDirectionM) registers.direction = 'm';
    if (opcode == &kSetDirectionN) registers.direction = 'n';
    if (opcode == &kSetPadding) registers.pad = static_cast<uint32_t>(call.values[0]);
    if (opcode == &kSetAtomic)
      registers.atomic = {operands[0].name, static_cast<ir::Op>(call.values[0]), operands[1].dtype};
    if (opcode == &kClearAtomic) registers.atomic = {};
    if (opcode == &kSetL1Layout) core().l1_pitch = call.values[2];
  }

  /// Sets the operation's kind.
  static int pipe_for(Operation& operation) {
    using Kind = Operation::Kind;
    const Site& site = *operation.site;
    const Family family = site.opcode->family;
    if (site.scope) operation.kind = Kind::Scope;
    if (site.scope) return static_cast<int>(Pipe::V);
    if (const auto engine = engine_of(family)) return static_cast<int>(*engine);
    const bool waits = site.opcode->has(ir::ascend::kWaits);
    const auto pipe = static_cast<int>(operation.values[family == Family::Flag && waits ? 1 : 0]);
    operation.kind = family == Family::PipeBarrier    ? (pipe >= kScalar ? Kind::FullBarrier : Kind::Barrier)
                     : family == Family::Mutex        ? (waits ? Kind::Lock : Kind::Unlock)
                     : family == Family::BlockBarrier ? (waits ? Kind::Pass : Kind::Arrive)
                                                      : (waits ? Kind::Wait : Kind::Set);
    return std::min(pipe, kScalar);
  }

  /// Runs on to the next call. It gets far ahead of the other pipes only when nothing else can move.
  bool issue(bool is_stuck) {
    Core& own = core();
    if (own.has_ended || (!is_stuck && std::ranges::any_of(own.queues, [](const Queue& each) {
          return each.waiting.size() > kUsualBacklog;
        })))
      return false;
    begin_work();
    const Step& step = advance(*own.routine, own.frame.data(), own.next, *this);
    own.has_ended = step.kind == Step::Kind::End;
    if (own.has_ended) return true;
    const Site& site = own.routine->sites[step.c];
    Operation operation{{&site, {}, own.registers, own.l1_pitch}};
    operation.issued_after = own.waited_for;
    for (const Operand& operand : site.operands) operation.values.push_back(own.frame[operand.word]);
    if (site.opcode->family == Family::Setter) {
      set_register(operation);
      return true;
    }
    const int pipe = pipe_for(operation);
    if (operation.kind == Operation::Kind::Lock)
      operation.ticket = own.mutexes[id_in(operation, 1, ir::ascend::kMutexes)].asked++;
    if (launch_.readings && operation.kind == Operation::Kind::Engine)
      launch_.readings->push_back({block_->number, kCoreNames[core_], site.span, own.registers});
    own.queues[pipe].waiting.push_back(std::move(operation));
    return true;
  }

  // ---- Flags ----

  static int64_t id_in(const Operation& operation, size_t operand, int64_t count) {
    const int64_t id = operation.values[operand];
    if (id < 0 || id >= count)
      throw Fault("out-of-bounds", concat("there are only ", count, " ids for ", what(operation)),
                  {{"here", operation.site->span}});
    return id;
  }

  /// The cube core has 16 flags from each vector core, and each vector core 16 from it.
  [[nodiscard]] Flag& flag_of(const Operation& operation) const {
    constexpr int kFirstEvent = 2 * kCrossCoreIds;
    if (operation.site->opcode->family == Family::Flag)
      return core()
          .flags[kFirstEvent + (operation.values[0] * kPipes + operation.values[1]) * ir::ascend::kEventIds +
                 id_in(operation, 2, ir::ascend::kEventIds)];
    const int64_t id = id_in(operation, 1, core_ == kCube ? 2 * kCrossCoreIds : kCrossCoreIds);
    if (operation.kind == Operation::Kind::Wait) return core().flags[id];
    return core_ == kCube ? block_->cores[1 + id / kCrossCoreIds].flags[id % kCrossCoreIds]
                          : block_->cores[kCube].flags[(core_ - 1) * kCrossCoreIds + id];
  }

  /// All that this pipe has started is known to have ended by whoever gets this.
  [[nodiscard]] Clock published() const {
    Clock clock = queue().clock;
    clock[pipe_number()] = queue().started;
    return clock;
  }

  /// The copy engines overlap their operations; the other pipes finish each before the next.
  void begin_work() {
    ++queue().started;
    const auto pipe = static_cast<Pipe>(pipe_);
    if (pipe == Pipe::S || pipe == Pipe::V || pipe == Pipe::M) queue().clock[pipe_number()] = queue().started;
  }

  void set(const Operation& operation) {
    Flag& flag = flag_of(operation);
    Clock clock = published();
    // The wait that makes room for this must be known to have happened, whichever order the pipes took.
    const int64_t most = operation.site->opcode->family == Family::CoreFlag ? ir::ascend::kMostArrivals : 1;
    const int64_t room_from = std::ssize(flag.last_waits) + std::ssize(flag.pending) - most;
    const bool is_full = std::ssize(flag.pending) >= most;
    if (is_full ||
        (room_from >= 0 && clock[flag.last_waits[room_from].pipe] < flag.last_waits[room_from].time)) {
      throw Fault(
          "unbalanced",
          concat(who(block_->number, pipe_number()), " reaches ", what(operation),
                 most == 1 ? " when that flag may still be set"
                           : concat(" when that flag may have counted to ", most)),
          {{"it is set here", operation.site->span},
           is_full ? Fault::Note{"nothing has waited since it was set here", flag.pending.front().site->span}
                   : Fault::Note{"nothing puts that after the wait here", *flag.last_waits[room_from].span}});
    }
    flag.pending.push_back({std::move(clock), operation.site});
  }

  bool wait(const Operation& operation) {
    Flag& flag = flag_of(operation);
    if (flag.pending.empty()) return false;
    join(queue().clock, flag.pending.front().clock);
    flag.pending.pop_front();
    flag.last_waits.push_back(
        {.pipe = pipe_number(), .time = ++queue().started, .span = &operation.site->span});
    if (flag.last_waits.size() > ir::ascend::kMostArrivals) flag.last_waits.pop_front();
    return true;
  }

  bool meet(const Operation& operation) {
    const int64_t id = id_in(operation, 1, kCrossCoreIds);
    const bool arrives = operation.kind == Operation::Kind::Arrive;
    size_t& count = (arrives ? core().arrivals : core().passes)[id];
    Meeting& meeting = meetings_[{core_ == kCube, id, count}];
    if (arrives) {
      meeting.clock.resize(queue().clock.size());
      join(meeting.clock, published());
      ++meeting.arrived;
    } else {
      if (meeting.arrived < std::ssize(blocks_) * (core_ == kCube ? 1 : program_.vector_cores)) return false;
      join(queue().clock, meeting.clock);
    }
    ++count;
    return true;
  }

  /// With 2 or 3, an MMAD waits until the accumulator has been taken and a copy until it is full. 3 ends a
  /// turn.
  bool run_with_unit_flag(const Operation& operation) {
    UnitFlag* flag = nullptr;
    const auto operands = unit_flag_of(operation.site->opcode->family);
    const bool fills = pipe_ == static_cast<int>(Pipe::M);
    if (operands && operation.values[operands->first] != 0) {
      const Operand& accumulator = operation.site->operands[operands->second];
      const int64_t byte = operation.values[operands->second] * accumulator.dtype.bytes();
      // Each matrix of a stack has a flag of its own.
      const Storage& stack = storages_[accumulator.storage];
      const std::vector<int64_t> shape = ir::static_shape(stack.buffer);
      const int64_t matrices = product(shape) / (shape.back() * shape.rbegin()[1]);
      flag = &block_->unit_flags[{accumulator.storage, byte * matrices / stack.placement.slot_bytes}];
      if (flag->is_full == fills) return false;
      join(queue().clock, flag->last.clock);
    }
    begin_work();
    run_engine(operation, *this);
    if (flag && operation.values[operands->first] == 3) *flag = {fills, {published(), operation.site}};
    return true;
  }

  bool try_operation(const Operation& operation) {
    using Kind = Operation::Kind;
    switch (operation.kind) {
      case Kind::Engine:
        return run_with_unit_flag(operation);
      case Kind::Scope:
        begin_work();
        run_vector_scope(operation);
        return true;
      case Kind::Set:
        set(operation);
        return true;
      case Kind::Wait:
        return wait(operation);
      case Kind::Arrive:
      case Kind::Pass:
        return meet(operation);
      case Kind::Lock:
      case Kind::Unlock: {
        Mutex& mutex = core().mutexes[id_in(operation, 1, ir::ascend::kMutexes)];
        if (operation.kind == Kind::Unlock) mutex = {mutex.asked, mutex.released + 1, published()};
        if (operation.kind == Kind::Lock && mutex.released != operation.ticket) return false;
        if (operation.kind == Kind::Lock) join(queue().clock, mutex.clock);
        return true;
      }
      case Kind::Barrier:
        queue().clock = published();
        return true;
      case Kind::FullBarrier:
        if (std::any_of(core().queues.begin(), core().queues.begin() + kScalar,
                        [](const Queue& each) { return !each.waiting.empty(); }))
          return false;
        for (pipe_ = 0; pipe_ < kScalar; ++pipe_) join(core().queues[kScalar].clock, published());
        for (Queue& each : core().queues) join(each.clock, core().queues[kScalar].clock);
        return true;
    }
    return false;
  }

  bool try_first() {
    const Operation& operation = queue().waiting.front();
    if (operation.issued_after) join(queue().clock, *operation.issued_after);
    if (!try_operation(operation)) return false;
    if (pipe_ == kScalar) {
      // The scalar pipe's own stores still need a flag.
      Clock others = queue().clock;
      others[pipe_number()] = 0;
      core().waited_for = std::make_shared<const Clock>(std::move(others));
    }
    queue().waiting.pop_front();
    return true;
  }

  // ---- Memory ----

  void poll() override {
    if (launch_.poll && ++polls_ % 16 == 0) launch_.poll();
  }

  void print(const std::string& text) override {
    if (launch_.print) launch_.print(text);
  }

  [[nodiscard]] Area& area_of(const Storage& storage) const {
    const auto memory = static_cast<int>(storage.buffer->memory);
    return memory == 0 && vector_core_ == 1 ? block_->second_ub : block_->areas[memory];
  }

  void choose_vector_core(int64_t which, const Span& span) override {
    if (which < 0 || which >= program_.vector_cores)
      throw Fault("out-of-bounds", concat("there is no vector core ", which), {{"here", span}});
    vector_core_ = static_cast<int>(which);
  }

  [[nodiscard]] int64_t room(int storage, int64_t offset) const override {
    const ir::ascend::Placement& placement = storages_[storage].placement;
    if (offset < 0 || offset >= placement.slot_bytes * placement.versions) return 0;
    return placement.slot_bytes - (placement.versions == 1 ? offset : offset % placement.slot_bytes);
  }

  void require_aligned(int storage, int64_t offset, const Span& span) const override {
    if (offset % ir::ascend::kBlockBytes == 0) return;
    throw Fault("misaligned",
                concat("an access to `", storages_[storage].buffer->name, "` starts at byte ", offset,
                       ", which is not a multiple of 32"),
                {{"here", span}});
  }

  std::byte* locate(int which, int64_t offset, int64_t bytes, const Span& span) const {
    const Storage& storage = storages_[which];
    if (bytes < 0 || bytes > room(which, offset)) {
      const int64_t versions = storage.placement.versions;
      throw Fault("out-of-bounds",
                  concat(who(block_->number, pipe_number()), " reaches bytes ", offset, " to ",
                         offset + bytes, " of `", storage.buffer->name, "`, which has ",
                         versions > 1 ? concat(versions, " versions of ") : "", storage.placement.slot_bytes),
                  {{"here", span}});
    }
    return (storage.data ? storage.data : area_of(storage).bytes.data() + storage.placement.offset) + offset;
  }

  void note_written(int which, int64_t offset, int64_t bytes, Access access, const Span& span) {
    const Storage& storage = storages_[which];
    if (storage.data) return;
    uint8_t* const first = area_of(storage).is_written.data() + storage.placement.offset + offset;
    if (ir::reads(access) && std::memchr(first, 0, bytes) && !unwritten_reads_.contains(storage.buffer)) {
      unwritten_reads_.emplace(storage.buffer,
                               Fault::Note{concat(who(block_->number, pipe_number()), " reads a part of `",
                                                  storage.buffer->name, "` that nothing has written"),
                                           span});
    }
    if (ir::writes(access)) std::memset(first, 1, bytes);
  }

  void note(int which, int64_t offset, int64_t bytes, Access access, const Span& span,
            bool changes_nothing = false) {
    const Storage& storage = storages_[which];
    if (bytes == 0 || !storage.written) return;
    const int64_t begin =
        offset + (storage.data ? reinterpret_cast<intptr_t>(storage.data) : storage.placement.offset);
    note_in(storage.data ? global_ : area_of(storage).history, begin, bytes, which, access, span,
            changes_nothing);
  }

  void note_in(History& history, int64_t begin, int64_t bytes, int which, Access access, const Span& span,
               bool changes_nothing = false) {
    const Storage& storage = storages_[which];
    const Visit visit{block_->number, pipe_number(), queue().started, access, which, &span};
    const Clock& clock = queue().clock;
    const auto is_before = [&](const Visit& earlier) {
      const bool same_core = earlier.block == visit.block && earlier.pipe / kPipes == visit.pipe / kPipes;
      if (changes_nothing && earlier.access == Access::Write && !same_core) return true;
      return (blocks_meet_ || earlier.block == visit.block) &&
             (earlier.time <= clock[earlier.pipe] ||
              (earlier.pipe == visit.pipe && earlier.time == visit.time));
    };
    const auto earlier = history.add(begin, begin + bytes, visit, is_before);
    if (!earlier ||
        (launch_.ignores_race && (launch_.ignores_race(*earlier->span) || launch_.ignores_race(span))))
      return;
    const auto told = [&](const Visit& each) {
      const std::string_view verb = each.access == Access::Read    ? " reads `"
                                    : each.access == Access::Write ? " writes `"
                                                                   : " updates `";
      return Fault::Note{concat(who(each.block, each.pipe), verb, storages_[each.storage].buffer->name, '`'),
                         *each.span};
    };
    throw Fault("race",
                concat("no flag orders two accesses to `", storage.buffer->name, "` in ",
                       ir::ascend::memory_name(storage.buffer)),
                {told(*earlier), told(visit)});
  }

  std::byte* reach(int storage, int64_t offset, int64_t bytes, Access access, const Span& span) override {
    std::byte* first = locate(storage, offset, bytes, span);
    note_written(storage, offset, bytes, access, span);
    if (!in_scope_ || storages_[storage].data) {
      // Only global memory has atomic updates that several pipes may make at once.
      note(storage, offset, bytes, storages_[storage].data || access == Access::Read ? access : Access::Write,
           span);
      return first;
    }
    Marks& marks = marks_[storage];
    if (marks.kinds.empty())
      marks.kinds.resize(storages_[storage].placement.slot_bytes * storages_[storage].placement.versions);
    marks.begin = std::min(marks.begin, offset);
    marks.end = std::max(marks.end, offset + bytes);
    for (uint8_t& kind : std::span(marks.kinds).subspan(offset, bytes)) kind |= static_cast<uint8_t>(access);
    return first;
  }

  void write(int storage, int64_t offset, std::span<const std::byte> bytes, const Span& span) override {
    std::byte* first = locate(storage, offset, std::ssize(bytes), span);
    note_written(storage, offset, std::ssize(bytes), Access::Write, span);
    note(storage, offset, std::ssize(bytes), Access::Write, span,
         std::memcmp(first, bytes.data(), bytes.size()) == 0);
    std::memcpy(first, bytes.data(), bytes.size());
  }

  std::byte* scales(int storage, int64_t offset, int64_t bytes, Access access, const Span& span) override {
    const Storage& tile = storages_[storage];
    if (bytes * kScalesPerTileByte > room(storage, offset))
      throw Fault("out-of-bounds",
                  concat("these are more scales than `", tile.buffer->name, "` has elements for"),
                  {{"here", span}});
    Area& area = block_->areas[static_cast<int>(
        tile.buffer->memory == ir::Memory::L0A ? ir::Memory::ScalesA : ir::Memory::ScalesB)];
    area.bytes.resize(area_of(tile).bytes.size() / kScalesPerTileByte, kUnwritten);
    const int64_t begin = (tile.placement.offset + offset) / kScalesPerTileByte;
    note_in(area.history, begin, bytes, storage, access, span);
    return area.bytes.data() + begin;
  }

  /// To the other pipes, a scope is one operation, so what it reached in UB is noted once, at its end.
  void run_vector_scope(const Operation& operation) {
    in_scope_ = true;
    scopes_->run(*operation.site->scope, operation.values);
    in_scope_ = false;
    for (int storage = 0; storage < std::ssize(marks_); ++storage) {
      Marks& marks = marks_[storage];
      for (int64_t begin = marks.begin, end = begin; begin < marks.end; begin = end) {
        const uint8_t kind = marks.kinds[begin];
        while (end < marks.end && marks.kinds[end] == kind) marks.kinds[end++] = 0;
        if (kind != 0)
          note(storage, begin, end - begin,
               ir::writes(static_cast<Access>(kind)) ? Access::Write : Access::Read, operation.site->span);
      }
      marks.begin = INT64_MAX;
      marks.end = 0;
    }
  }

  const ir::ascend::Program& program_;
  const Launch& launch_;
  std::set<ir::Buffer> varied_;
  std::mt19937_64 random_;
  std::map<ir::Buffer, Fault::Note> unwritten_reads_;
  std::optional<ScopeRunner> scopes_;
  std::vector<Storage> storages_;
  std::array<Routine, 2> routines_;
  bool blocks_meet_ = false;
  std::deque<Block> blocks_;
  std::map<std::tuple<bool, int64_t, size_t>, Meeting> meetings_;
  History global_;
  std::vector<Marks> marks_;
  bool in_scope_ = false;
  int64_t polls_ = 0;

  // Whose turn it is.
  Block* block_ = nullptr;
  int core_ = 0;
  int pipe_ = 0;
  int vector_core_ = 0;
};

/// The bytes of the tensors that a kernel writes.
class Snapshot {
 public:
  explicit Snapshot(const std::vector<Storage>& storages) {
    for (const Storage& tensor : storages) {
      if (!tensor.data || !tensor.written) continue;
      is_complete &= !tensor.buffer->address;
      if (!tensor.buffer->address)
        tensors_.emplace_back(tensor, std::vector(tensor.data, tensor.data + tensor.placement.end()));
    }
  }

  void restore() const {
    for (const auto& [tensor, bytes] : tensors_) std::ranges::copy(bytes, tensor.data);
  }
  /// The name of one that has changed since.
  [[nodiscard]] std::optional<std::string> changed() const {
    for (const auto& [tensor, bytes] : tensors_) {
      if (!bytes.empty() && std::memcmp(bytes.data(), tensor.data, bytes.size()) != 0)
        return tensor.buffer->name;
    }
    return std::nullopt;
  }

  bool is_complete = true;  ///< The extent of a tensor that is made from an address is not known.

 private:
  std::vector<std::pair<Storage, std::vector<std::byte>>> tensors_;
};

}  // namespace

void run(const ir::ascend::Program& program, const Launch& launch) {
  Machine machine(program, launch);
  const Snapshot before(machine.storages());
  machine.run();
  if (machine.unwritten_reads().empty() || !before.is_complete) return;

  const Snapshot after(machine.storages());
  Launch quiet = launch;
  quiet.print = nullptr;
  quiet.readings = nullptr;
  const auto what_depends_on = [&](std::set<ir::Buffer> tiles) -> std::optional<std::string> {
    before.restore();
    try {
      Machine(program, quiet, std::move(tiles)).run();
    } catch (const Fault&) {
      return "what the kernel does";
    }
    const auto tensor = after.changed();
    return tensor ? std::optional(concat("what is stored to `", *tensor, '`')) : std::nullopt;
  };
  std::set<ir::Buffer> all;
  for (const auto& [tile, note] : machine.unwritten_reads()) all.insert(tile);
  const auto result = what_depends_on(all);
  if (!result) return;
  std::vector<Fault::Note> notes;
  for (const auto& [tile, note] : machine.unwritten_reads()) {
    if (all.size() == 1 || what_depends_on({tile})) notes.push_back(note);
  }
  after.restore();
  throw Fault("uninitialised", *result + " depends on memory that was never written", std::move(notes));
}

}  // namespace tl::sim::ascend
