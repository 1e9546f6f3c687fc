#include <cstdio>

#include "sim/ptx/isa/families.h"
#include "sim/ptx/machine/access.h"
#include "sim/ptx/machine/report.h"
#include "support/integer.h"

namespace tl::sim::ptx::isa {
namespace {

using Bits = uint64_t;

/// One thread's view of a call. It reads memory with all the checks of a load.
class Call {
 public:
  Call(Warp& warp, const Instruction& instruction, int lane)
      : warp_(warp), instruction_(instruction), lane_(lane) {}

  [[nodiscard]] Bits read(Bits address, uint32_t bytes) const {
    Payload payload;
    load(warp_, instruction_, access(address, bytes), payload);
    if (payload.tainted)
      report::undefined_use(warp_, instruction_, lane_, payload.origins[lane_], "is printed");
    Bits value = 0;
    std::memcpy(&value, payload.data[lane_].data(), bytes);
    return value;
  }

  [[nodiscard]] Bits argument(int index, uint32_t bytes) const { return read(parameter(index), bytes); }

  [[nodiscard]] std::string text(Bits address) const {
    if (address == 0) return "(null)";
    std::string result;
    while (const Bits letter = read(address++, 1)) result += static_cast<char>(letter);
    return result;
  }

  void give(uint32_t result) const {
    Payload payload;
    std::memcpy(payload.data[lane_].data(), &result, sizeof result);
    store(warp_, instruction_, access(parameter(static_cast<int>(instruction_.in.size()) - 1), sizeof result),
          payload);
  }

 private:
  [[nodiscard]] Bits parameter(int index) const {
    return window::base(window::kLocal) + warp_[instruction_.in[index]][lane_];
  }
  [[nodiscard]] Access access(Bits address, uint32_t bytes) const {
    return {warp_, lane_bit(lane_), kNoSlot, static_cast<int64_t>(address), Space::Generic, bytes};
  }

  Warp& warp_;
  const Instruction& instruction_;
  int lane_;
};

template <class Value>
std::string formatted(const std::string& specification, Value value) {
  std::string text(std::max(0, std::snprintf(nullptr, 0, specification.c_str(), value)), '\0');
  std::snprintf(text.data(), text.size() + 1, specification.c_str(), value);
  return text;
}

/// Only specifications that are understood reach the host's `snprintf`; others are copied as text.
class Printer {
 public:
  Printer(const Call& call, Bits arguments) : call_(call), next_(arguments) {}

  std::string print(std::string_view format) {
    std::string text;
    for (rest_ = format; !rest_.empty();) {
      const std::string_view start = rest_;
      rest_.remove_prefix(1);
      const std::optional<std::string> converted = start[0] == '%' ? conversion() : std::nullopt;
      text += converted ? *converted : start.substr(0, start.size() - rest_.size());
    }
    return text;
  }

  uint32_t arguments_read = 0;

 private:
  std::string take(std::string_view letters, size_t most) {
    const std::string_view taken = rest_.substr(0, std::min(rest_.find_first_not_of(letters), most));
    rest_.remove_prefix(taken.size());
    return std::string(taken);
  }

  Bits argument(uint32_t bytes) {
    ++arguments_read;
    next_ = round_up(static_cast<int64_t>(next_), bytes) + bytes;
    return call_.read(next_ - bytes, bytes);
  }

  std::string number() {
    constexpr int kLargest = 9999;
    return take("*", 1).empty() ? take("0123456789", 4)
                                : concat(std::clamp(static_cast<int>(argument(4)), -kLargest, kLargest));
  }

  std::optional<std::string> conversion() {
    std::string specification = "%" + take("#0+- ", 5);
    specification += number();
    if (!take(".", 1).empty()) {
      const std::string precision = number();
      if (!precision.starts_with('-')) specification += "." + precision;
    }
    const std::string size = take("hlzjt", 2), letter = take("%cdiouxXpeEfFgGaAs", 1);
    if (letter.empty()) return std::nullopt;
    switch (letter[0]) {
      case '%':
        return "%";
      case 'c':
        return formatted(specification + "c", static_cast<int>(argument(4)));
      case 's':
        return formatted(specification + "s", call_.text(argument(8)).c_str());
      case 'p':
        return formatted("%#llx", static_cast<unsigned long long>(argument(8)));
      default:
        break;
    }
    if (letter.find_first_of("diouxX") != 0)
      return formatted(specification + letter, std::bit_cast<double>(argument(8)));
    if (size.empty() || size == "h" || size == "hh")
      return formatted(specification + size + letter, static_cast<int>(argument(4)));
    return formatted(specification + "ll" + letter, static_cast<long long>(argument(8)));
  }

  const Call& call_;
  Bits next_;
  std::string_view rest_;
};

void vprintf(Warp& warp, const Instruction& instruction, Lanes lanes) {
  for (const int lane : each(lanes)) {
    const Call call(warp, instruction, lane);
    Printer printer(call, call.argument(1, 8));
    const std::string text = printer.print(call.text(call.argument(0, 8)));
    call.give(printer.arguments_read);
    const std::lock_guard lock(warp.block.device.output_mutex);
    warp.block.device.output += text;
  }
}

void assertfail(Warp& warp, const Instruction& instruction, Lanes lanes) {
  const int lane = std::countr_zero(lanes);
  const Call call(warp, instruction, lane);
  report::raise(Fault::Kind::Trap, warp, instruction, lane,
                concat("assertion failed at ", call.text(call.argument(1, 8)), ":", call.argument(2, 4), ": ",
                       call.text(call.argument(0, 8))));
}

constexpr LibraryFunction kFunctions[] = {{"vprintf", 2, 1, vprintf}, {"__assertfail", 5, 0, assertfail}};

}  // namespace

const LibraryFunction* find_library_function(std::string_view name) {
  const auto* found = std::ranges::find(kFunctions, name, &LibraryFunction::name);
  return found == std::end(kFunctions) ? nullptr : found;
}

}  // namespace tl::sim::ptx::isa
