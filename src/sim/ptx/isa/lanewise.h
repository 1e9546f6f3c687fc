#pragma once
#include <utility>

#include "sim/ptx/machine/warp.h"

/// Turns a function of one thread's values into a handler for a warp:
///
///   lanewise<int32_t, int32_t>([](int32_t a, int32_t b) { return std::min(a, b); })
///
/// The function runs on idle lanes too, so it must be safe for any input. It may return a pair to
/// set two outputs.
namespace tl::sim::ptx::isa {
namespace detail {

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>) {
    return (bits & 1) != 0;
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<double>(bits);
  } else {
    return static_cast<T>(bits);
  }
}

template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_same_v<T, float>) {
    const auto bits = std::bit_cast<int32_t>(value);
    return (bits & 0x7fffffff) > 0x7f800000 ? 0x7fffffffU
                                            : static_cast<uint32_t>(bits);  // The GPU's only NaN.
  } else if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<uint64_t>(value);
  } else {
    return static_cast<uint64_t>(value);
  }
}

template <class... In, class Function, size_t... I>
[[gnu::always_inline]] inline void apply(Warp& warp, const Instruction& instruction, Lanes lanes,
                                         const Function& function, std::index_sequence<I...>) {
  const std::array<const uint64_t*, sizeof...(In)> in{warp[instruction.in[I]].data()...};
  Register first;
  if constexpr (std::is_arithmetic_v<decltype(function(In()...))>) {
    uint64_t* out = lanes == warp.live() ? warp[instruction.out[0]].data() : first.data();
#pragma GCC ivdep
    for (int lane = 0; lane < kWarpSize; ++lane) out[lane] = to_bits(function(from_bits<In>(in[I][lane])...));
    if (out == first.data()) warp.write(instruction.out[0], first, lanes);
  } else {
    Register second;
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const auto results = function(from_bits<In>(in[I][lane])...);
      first[lane] = to_bits(results.first);
      second[lane] = to_bits(results.second);
    }
    warp.write(instruction.out[0], first, lanes);
    warp.write(instruction.out[1], second, lanes);
  }
}

}  // namespace detail

template <class... In, class Function>
Handler lanewise(Function) {
  return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    detail::apply<In...>(warp, instruction, lanes, Function(), std::index_sequence_for<In...>());
  };
}

/// As `lanewise`, with the instruction's options as the function's first argument.
template <class Options, class... In, class Function>
Handler lanewise_with(Function) {
  return [](Warp& warp, const Instruction& instruction, Lanes lanes) {
    const auto bound = [options = instruction.options<Options>()](In... values) {
      return Function()(options, values...);
    };
    detail::apply<In...>(warp, instruction, lanes, bound, std::index_sequence_for<In...>());
  };
}

/// Calls `choose` with a zero of the C++ type for an integer type of 16, 32 or 64 bits.
template <class Choose>
Handler for_integer(Type type, const Choose& choose) {
  if (type.bits() == 16) return type.is_signed() ? choose(int16_t()) : choose(uint16_t());
  if (type.bits() == 32) return type.is_signed() ? choose(int32_t()) : choose(uint32_t());
  return type.is_signed() ? choose(int64_t()) : choose(uint64_t());
}

constexpr std::string_view kIntegerTypes = "u16 u32 u64 s16 s32 s64";

}  // namespace tl::sim::ptx::isa
