#pragma once
#include <bit>
#include <cstring>
#include <set>

#include "sim/ascend/simulator.h"
#include "sim/common/floats.h"

/// A program as flat steps over numbered words, so that a core or a thread can stop and go on at any step.
namespace tl::sim::ascend {

using ir::ascend::Family;
using ir::ascend::Opcode;
using ir::ascend::Pipe;

/// An integer, or a float's bits. A vector register or a predicate is 32 words in a row.
using Word = int64_t;
inline constexpr int kWordsInRegister = ir::ascend::kRegisterBytes / sizeof(Word);

inline float as_float(Word bits) { return std::bit_cast<float>(static_cast<uint32_t>(bits)); }
inline Word bits_of(float value) { return std::bit_cast<uint32_t>(value); }

[[nodiscard]] FloatFormat format_of(ir::DType dtype);
/// A number of any type as a double, and the nearest number of a float type.
[[nodiscard]] double to_real(Word value, ir::DType dtype);
[[nodiscard]] Word from_real(double value, ir::DType dtype);
[[nodiscard]] Word combine(ir::Op op, ir::DType dtype, Word a, Word b);

inline Word read_element(const std::byte* from, ir::DType dtype) {
  const auto read = [&]<class T>(T value) -> Word {
    std::memcpy(&value, from, sizeof(T));
    return dtype.is_signed() ? Word{static_cast<std::make_signed_t<T>>(value)} : static_cast<Word>(value);
  };
  if (dtype.bits == 32) return read(uint32_t{});
  if (dtype.is_bool()) return *from != std::byte{0};
  return dtype.bits == 16 ? read(uint16_t{}) : dtype.bits == 8 ? read(uint8_t{}) : read(uint64_t{});
}
inline void write_element(std::byte* to, ir::DType dtype, Word value) {
  if (dtype.bits == 32) {
    std::memcpy(to, &value, 4);
  } else {
    std::memcpy(to, &value, dtype.bits / 8);
  }
}

/// Of two 4-bit elements in a byte, the first is the lower.
inline Word half_byte(const std::byte* bytes, int64_t index) {
  return static_cast<Word>(bytes[index / 2]) >> index % 2 * 4 & 0xF;
}
inline void set_half_byte(std::byte* bytes, int64_t index, Word value) {
  const int shift = index % 2 == 0 ? 0 : 4;
  bytes[index / 2] =
      (bytes[index / 2] & static_cast<std::byte>(0xF0 >> shift)) | static_cast<std::byte>(value << shift);
}

/// A tensor or an on-chip buffer.
struct Storage {
  ir::Buffer buffer;
  ir::ascend::Placement placement;  ///< A tensor is one slot.
  std::byte* data = nullptr;        ///< Of a tensor.
  bool written = false;
};
/// Stands for the `data` of a tensor that is made from an address, so that its offsets count from here.
inline constexpr int64_t kLowestAddress = 4096;

struct Operand {
  int word = 0;
  ir::DType dtype;
  int storage = -1;       ///< For an address, whose word counts elements of `dtype`.
  std::string_view name;  ///< For a constant of the C interface, as the next is.
  ir::ascend::Meaning meaning{};
  int64_t elements = 0;  ///< That an address for C code is said to reach, as the next says how.
  ir::Access access = ir::Access::Read;
};

struct Routine;
struct Lanes;

/// A call of the C interface or of the program's C code, a vector scope, an assertion or a `T.print`.
struct Site {
  const Opcode* opcode = nullptr;
  std::string message;  ///< Of an assertion, or the format of a `T.print`. Neither has an opcode.
  Span span;
  std::vector<Operand> operands;
  int handshake = 0;
  std::shared_ptr<const Routine> scope;  ///< Its operands are the values of the routine's `inputs`.
  void (*on_lanes)(const Lanes&) = nullptr;
  HostFunction on_host = nullptr;
};

struct Step {
  enum class Kind : uint8_t {
    Move,  ///< Of `c` words.
    AddInt,
    MulInt,
    LessInt,
    ShiftDown,
    Mask,
    Binary,
    Unary,
    Cast,
    Wrap,
    Math,
    Jump,
    JumpUnless,
    LoadLocal,  ///< Of the `c` elements from word `b` on, the one that `a` says.
    StoreLocal,
    Load,  ///< From storage `c`.
    Store,
    Atomic,
    Assert,  ///< Site `c`, as for the next four.
    Print,
    Foreign,
    Lanes,
    // The routine stops after these.
    Issue,
    Barrier,
    WarpCombine,
    WarpExchange,  ///< `warp_op` on the value `a`, with the lane `b` and the width `c`.
    End,
  };
  Kind kind = Kind::End;
  ir::Op op = ir::Op::Add;
  ir::Math math = ir::Math::Abs;
  ir::WarpOp warp_op = ir::WarpOp::Sync;
  ir::DType dtype;  ///< Of the operands.
  ir::DType result;
  int to = 0;  ///< A word, or for a jump a step.
  int a = 0;
  int b = 0;
  int c = 0;
  const Span* span = nullptr;
};

struct Routine {
  std::vector<Step> steps;
  std::vector<Word> frame;  ///< To start from; it has the constants.
  std::vector<Site> sites;
  std::vector<std::pair<ir::Expr, int>> inputs;  ///< The variables from outside, and their words.
  int threads = 1;
  int thread_word = -1;
  std::set<int> written;  ///< The storages that it stores to.
};

/// `storages` must have every buffer that is not local. The routine points into `block`.
[[nodiscard]] Routine translate(const ir::Block& block, const std::vector<Storage>& storages,
                                std::string_view prelude, const Launch& launch);

/// Where a routine's loads and stores go.
class Memory {
 public:
  virtual ~Memory() = default;
  /// The first of these bytes of a storage, once the access has been checked and noted.
  virtual std::byte* reach(int storage, int64_t offset, int64_t bytes, ir::Access access,
                           const Span& span) = 0;
  /// The same for a register's load, which may run on past its buffer: how many of the bytes are inside.
  virtual int64_t room(int storage, int64_t offset) const = 0;
  virtual void require_aligned(int storage, int64_t offset, const Span& span) const = 0;
  virtual void poll() = 0;
  virtual void print(const std::string& text) = 0;
};

/// Runs from step `next` on. Gives the step at which it stopped, and leaves `next` after it.
const Step& advance(const Routine& routine, Word* frame, size_t& next, Memory& memory);

/// What `Launch::build` needs for a call of the program's C code. It takes a vector as its lanes.
[[nodiscard]] std::string host_source(const ir::Expr& call, std::string_view prelude, const Span& span);
Word call_on_host(const Site& site, const Word* frame, Memory& memory);

/// One SIMD call.
struct Lanes {
  const Site& site;
  Word* frame;
  Memory& memory;
};
/// Sets the site's `on_lanes`. False if there is no such SIMD call.
bool bind_simd(Site& site);

}  // namespace tl::sim::ascend
