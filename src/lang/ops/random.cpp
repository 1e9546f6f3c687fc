// Random numbers: Philox4x32-10 (Salmon et al., 2011), keyed and counted as cuRAND does it.
#include <numbers>

#include "ir/build.h"
#include "lang/ops/families.h"
#include "lang/ops/random.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;
using ir::Math;

Expr low_word(const Expr& wide) { return ir::cast(wide, ir::kUInt32); }
Expr high_word(const Expr& wide) { return low_word(ir::binary(ir::Op::Shr, wide, 32)); }

/// A thread's generator, in variables that live as long as the kernel.
class Generator {
 public:
  explicit Generator(Builder& b) : b_(b) {}

  void start(const Expr& seed, const Expr& sequence, const Expr& offset) {
    store(b_, variable("rng_seed", ir::kUInt64), seed);
    store(b_, variable("rng_sequence", ir::kUInt64), sequence);
    store(b_, position(), offset);
    for (const ir::DType dtype : {ir::kFloat32, ir::kFloat64}) store(b_, has_spare(dtype), false);
    refill();
  }

  Expr word() {
    if (!b_.kernel_state("rng_seed"))
      mistake("bad-call", "random numbers need `T.rng_init` earlier in the kernel").raise();
    const Expr slot = b_.let(low_word(position()) % 4);
    Expr chosen = output(3);
    for (int n = 2; n >= 0; --n) chosen = ir::select(ir::eq(slot, n), output(n), chosen);
    chosen = b_.let(chosen);
    store(b_, position(), position() + 1);
    const Builder::ScopeId exhausted = b_.open_branch(ir::eq(slot, 3));
    refill();
    b_.end(exhausted);
    return chosen;
  }

  /// Above 0 and at most 1.
  Expr uniform(ir::DType dtype) {
    const Expr step = ir::float_const(0x1p-32, dtype);
    return ir::cast(word(), dtype) * step + (dtype == ir::kFloat64 ? step : ir::float_const(0x1p-33, dtype));
  }

  /// The Box-Muller transform gives two at a time, so every second call takes the spare.
  Expr normal(ir::DType dtype) {
    const Expr spare = variable(dtype == ir::kFloat64 ? "rng_spare_double" : "rng_spare", dtype);
    const Expr result =
        ir::load(b_.allocate({.name = "normal", .dtype = dtype, .scope = ir::Scope::Local}), {});
    store(b_, result, spare);
    const Builder::ScopeId fresh = b_.open_branch(ir::negation(has_spare(dtype)));
    const Expr u = b_.let(dtype == ir::kFloat64 ? fine_uniform() : uniform(dtype));
    const Expr v = b_.let(dtype == ir::kFloat64 ? fine_uniform() : uniform(dtype));
    const Expr radius = b_.let(ir::math(Math::Sqrt, {ir::math(Math::Log, {u}) * -2}));
    const Expr angle = v * ir::float_const(2 * std::numbers::pi, dtype);
    store(b_, result, radius * ir::math(Math::Sin, {angle}));
    store(b_, spare, radius * ir::math(Math::Cos, {angle}));
    b_.end(fresh);
    store(b_, has_spare(dtype), ir::negation(has_spare(dtype)));
    return b_.let(result);
  }

 private:
  Expr variable(std::string_view name, ir::DType dtype) {
    ir::Buffer& buffer = b_.kernel_state(name);
    // A new seed variable, as each of Ascend's thread scopes has, starts a new state.
    if (!buffer || buffer < b_.kernel_state("rng_seed")) {
      buffer = b_.allocate({.name = std::string(name), .dtype = dtype, .scope = ir::Scope::Local},
                           Builder::Lifetime::Kernel);
    }
    return ir::load(buffer, {});
  }
  Expr position() { return variable("rng_position", ir::kUInt64); }
  Expr output(int n) {
    constexpr std::string_view kNames[] = {"rng_x", "rng_y", "rng_z", "rng_w"};
    return variable(kNames[n], ir::kUInt32);
  }
  Expr has_spare(ir::DType dtype) {
    return variable(dtype == ir::kFloat64 ? "rng_has_spare_double" : "rng_has_spare", ir::kBool);
  }

  /// With 53 random bits.
  Expr fine_uniform() {
    const Expr low = ir::cast(word(), ir::kUInt64), high = ir::cast(word(), ir::kUInt64);
    const Expr bits = ir::cast(low ^ ir::binary(ir::Op::Shl, high, 21), ir::kFloat64);
    return bits * ir::float_const(0x1p-53, ir::kFloat64) + ir::float_const(0x1p-54, ir::kFloat64);
  }

  void refill() {
    const Expr seed = variable("rng_seed", ir::kUInt64), sequence = variable("rng_sequence", ir::kUInt64);
    const ir::Exprs counter{low_word(position() / 4), high_word(position() / 4), low_word(sequence),
                            high_word(sequence)};
    for (int n = 0; n < 4; ++n) store(b_, output(n), counter[n]);
    for_each_position(b_, {ir::index(10)}, true, [&](const ir::Exprs& at) {
      const Expr round = low_word(at[0]);
      const Expr first = b_.let(ir::cast(output(0), ir::kUInt64) * 0xd2511f53);
      const Expr second = b_.let(ir::cast(output(2), ir::kUInt64) * 0xcd9e8d57);
      store(b_, output(0), high_word(second) ^ output(1) ^ (low_word(seed) + round * 0x9e3779b9));
      store(b_, output(1), low_word(second));
      store(b_, output(2), high_word(first) ^ output(3) ^ (high_word(seed) + round * 0xbb67ae85));
      store(b_, output(3), low_word(first));
    });
  }

  Builder& b_;
};

Value start(Builder& b, const Args& args) {
  (void)args.choice("generator", {"curandStatePhilox4_32_10_t"});
  const ir::Kernel& kernel = b.kernel();
  const Expr own = ir::cast(kernel.block_index[0], ir::kInt64) * kernel.threads[0] + kernel.thread_index[0];
  const auto whole = [&](std::string_view name) {
    if (to_expr(args.scalar(name))->dtype.is_float()) args.refuse(name, "an integer");
    return b.pin(convert(args[name], ir::kUInt64));
  };
  Generator(b).start(whole("seed"), args.has("seq") ? whole("seq") : own, whole("off"));
  return {};
}

const std::string kLastDraw = "rng.last_draw";  ///< The attribute that `draw_again` reads.

/// `bits` is 0 for a word.
Expr draw(Builder& b, int64_t bits, bool is_normal) {
  const ir::DType dtype = bits == 32 ? ir::kFloat32 : ir::kFloat64;
  Generator generator(b);
  const Expr drawn = bits == 0   ? generator.word()
                     : is_normal ? generator.normal(dtype)
                                 : b.let(generator.uniform(dtype));
  b.attributes()[kLastDraw] = List{drawn, bits, is_normal};
  return drawn;
}

Value random_float(Builder& b, const Args& args) {
  const int64_t bits = args.integer("bit");
  if (bits != 32 && bits != 64) args.refuse("bit", "32 or 64");
  return draw(b, bits, args.choice("dist", {"uniform", "normal"}) == 1);
}

}  // namespace

Expr draw_again(Builder& b, const Expr& value) {
  const auto* last = b.attributes()[kLastDraw].as<List>();
  if (!last || to_expr((*last)[0]) != value || !value->name.empty()) return value;
  return draw(b, *(*last)[1].as<int64_t>(), *(*last)[2].as<bool>());
}

void add_random(Table& table) {
  table.push_back(
      {"rng_init", "seed, seq=None, off=0, generator='curandStatePhilox4_32_10_t'", Kernel,
       "Starts the thread's random numbers at number `off` of sequence `seq`, by default its own.", start});
  table.push_back({"rng_rand", "", Kernel, "The thread's next random uint32.",
                   [](Builder& b, const Args&) { return draw(b, 0, false); }});
  table.push_back({"rng_rand_float", "bit=32, dist='uniform'", Kernel,
                   "A random float: \"uniform\" above 0 and up to 1, or standard \"normal\".", random_float});
}

}  // namespace tl::lang::ops
