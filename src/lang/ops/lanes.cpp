// Making vectors, taking them apart, and the operations on pairs.
#include "ir/build.h"
#include "lang/ops/families.h"
#include "lang/ops/random.h"
#include "lang/tiles.h"
#include "lang/values/indexing.h"
#include "lang/values/scalar.h"
#include "lang/values/vectors.h"

namespace tl::lang::ops {
namespace {

using ir::Expr;

/// Each lane of a packed result repeats all of it, so a long chain that also works on single lanes would
/// double at each step. A result with more nodes than this is given a name.
constexpr uint32_t kLargestPacked = 2000;

/// `operation` gets the first `count` of the arguments `x`, `y` and `z`, each as a pair.
Expr on_pairs(Builder& b, const Args& args, size_t count,
              const std::function<Expr(const ir::Exprs&)>& operation) {
  constexpr std::string_view kNames[] = {"x", "y", "z"};
  ir::Exprs pairs;
  bool has_lanes = true;
  for (const std::string_view name : std::span(kNames).first(count)) {
    const ir::Exprs lanes = args.has(name) ? lanes_of(args[name]) : ir::Exprs();
    // Outside a kernel, a variable can stand for a whole pair.
    const bool is_whole = !b.in_kernel() && lanes.size() == 1 && lanes[0]->dtype.lanes == 2;
    if ((lanes.size() != 2 && !is_whole) || !lanes[0]->dtype.is_float() ||
        (lanes[0]->dtype.bits != 16 && lanes[0]->dtype.bits != 32))
      args.refuse(name, "a float16x2, bfloat16x2 or float32x2");
    const Expr low = b.once(lanes[0]);
    pairs.push_back(is_whole ? low : ir::pack(low, b.once(lanes[1])));
    has_lanes &= !is_whole;
    if (pairs.back()->dtype != pairs[0]->dtype) args.refuse(name, "of the same dtype as `x`");
  }
  const Expr result = operation(pairs);
  if (!b.in_kernel()) return has_lanes ? make_vector(ir::lane_by_lane(result)->args) : result;
  ir::Exprs lanes{ir::lane_of(result, 0), ir::lane_of(result, 1)};
  for (Expr& lane : lanes) lane = result->size > kLargestPacked ? b.let(lane) : lane;
  return make_vector(std::move(lanes));
}

Value ramp(Builder& b, const Args& args) {
  const Expr base = b.once(args.index("base"));
  const Expr stride = b.once(args.index("stride"));
  ir::Exprs lanes;
  for (int64_t lane = 0; lane < args.integer("lanes", 1, kMaxLanes); ++lane)
    lanes.push_back(base + stride * lane);
  const ir::DType dtype = common_type({base, stride});
  for (Expr& lane : lanes) lane = ir::cast(lane, dtype);
  return make_vector(std::move(lanes));
}

Value shuffle(Builder&, const Args& args) {
  ir::Exprs all, chosen;
  for (const Value& vector : items_of(args["vectors"])) {
    for (const Expr& lane : lanes_of(vector)) all.push_back(lane);
  }
  for (const Value& index : items_of(args["indices"])) {
    chosen.push_back(all[args.with("indices", index).integer("indices", 0, std::ssize(all) - 1)]);
    if (chosen.back()->dtype != chosen[0]->dtype) args.refuse("vectors", "of one element type");
  }
  return make_vector(std::move(chosen));
}

/// The elements that fill `bits` bits of memory, from the first of the operand `name` on.
Expr elements_from(Builder& b, const Args& args, std::string_view name, int bits) {
  const ir::Region first = to_operand(b, args, name).region;
  const ir::Buffer& buffer = first.buffer;
  require_computable(buffer->dtype);
  if (buffer->scope > ir::Scope::Shared || first.origin.empty() || buffer->dtype.bits > bits)
    args.refuse(name, concat("in global or shared memory, with elements of at most ", bits, " bits"));
  const ir::Exprs origin = b.pin(first.origin);
  ir::Exprs lanes;
  for (int lane = 0; lane < bits / buffer->dtype.bits; ++lane) {
    ir::Exprs at = origin;
    at.back() = at.back() + lane;
    if (buffer->strides.empty()) at = ir::unflatten(ir::flatten(at, buffer->shape), buffer->shape);
    lanes.push_back(ir::load(buffer, std::move(at)));
  }
  return make_vector(std::move(lanes));
}

Expr predicate(Builder& b, const Args& args) {
  return args.has("pred") ? b.pin(to_condition(args.scalar("pred"))) : ir::bool_const(true);
}

Value load_words(Builder& b, const Args& args, int bits) {
  const ir::DType words{ir::DType::Kind::UInt, 32, static_cast<uint16_t>(bits / 32)};
  const Expr loaded = reinterpret_lanes(elements_from(b, args, "src", bits), words);
  return b.pin(choose(predicate(b, args), loaded, ir::number(0, ir::kUInt32)));
}

Value store_words(Builder& b, const Args& args, int bits) {
  const Expr places = elements_from(b, args, "dst", bits);
  const Expr value = b.pin(make_vector(lanes_of(args["value"])));
  if (value->dtype.bits * value->dtype.lanes != bits) args.refuse("value", concat(bits, " bits wide"));
  const Builder::ScopeId branch = b.open_branch(predicate(b, args));
  store_lanes(b, places, reinterpret_lanes(value, places->dtype));
  b.end(branch);
  return {};
}

struct Width {
  int bits;
  std::array<std::string_view, 2> loads;
  std::array<std::string_view, 2> stores;
};

constexpr Width kWidths[] = {{32, {"ldg32", "lds32"}, {"stg32", "sts32"}},
                             {64, {"ldg64", "lds64"}, {"stg64", "sts64"}},
                             {128, {"ldg128", "lds128"}, {"stg128", "sts128"}},
                             {256, {"ldg256"}, {"stg256"}}};

struct PairOperator {
  std::string_view name;
  ir::Op op;
  std::string_view doc;
};

constexpr PairOperator kPairOperators[] = {
    {"add2", ir::Op::Add, "The sums of two pairs of floats."},
    {"sub2", ir::Op::Sub, "The differences of two pairs of floats."},
    {"mul2", ir::Op::Mul, "The products of two pairs of floats."},
    {"max2", ir::Op::Max, "The larger of two pairs of floats, lane by lane."},
    {"min2", ir::Op::Min, "The smaller of two pairs of floats, lane by lane."},
};

}  // namespace

void add_lanes(Table& table) {
  for (const PairOperator& entry : kPairOperators) {
    table.push_back({entry.name, "x, y", Anywhere, entry.doc, [&entry](Builder& b, const Args& args) {
                       return on_pairs(b, args, 2,
                                       [&](const ir::Exprs& v) { return ir::binary(entry.op, v[0], v[1]); });
                     }});
  }
  table.push_back(
      {"abs2", "x", Anywhere, "The absolute values of a pair of floats.", [](Builder& b, const Args& args) {
         return on_pairs(b, args, 1, [](const ir::Exprs& v) { return ir::math(ir::Math::Abs, v); });
       }});
  table.push_back(
      {"fma2", "x, y, z", Anywhere, "`T.fma` on pairs of floats.", [](Builder& b, const Args& args) {
         return on_pairs(b, args, 3, [](const ir::Exprs& v) { return ir::math(ir::Math::Fma, v); });
       }});
  table.push_back({"extract_lane", "vector, lane", Anywhere, "One lane of a vector, by its constant number.",
                   [](Builder&, const Args& args) {
                     const ir::Exprs lanes = lanes_of(args["vector"]);
                     if (lanes.size() == 1) args.refuse("vector", "a vector");
                     return lanes[args.integer("lane", 0, std::ssize(lanes) - 1)];
                   }});
  table.push_back({"Ramp", "base, stride, lanes", Anywhere,
                   "The vector `base, base + stride, ...`. As an index, it reads or writes a vector.", ramp});
  table.push_back(
      {"Broadcast", "value, lanes", Anywhere,
       "A vector with one value in every lane. A random number is drawn for each, unless it has a name.",
       [](Builder& b, const Args& args) {
         ir::Exprs lanes{b.once(to_expr(args.scalar("value")))};
         while (std::ssize(lanes) < args.integer("lanes", 1, kMaxLanes))
           lanes.push_back(draw_again(b, lanes.back()));
         return make_vector(std::move(lanes));
       }});
  table.push_back({"Shuffle", "vectors, indices", Anywhere,
                   "A vector of the lanes at `indices`, counting through all of `vectors`.", shuffle});
  for (const Width& width : kWidths) {
    for (size_t scope = 0; scope < 2 && !width.loads[scope].empty(); ++scope) {
      table.push_back({width.loads[scope], "src, pred=None", Kernel,
                       "That many bits from `src` on, as uint32 lanes; zero unless `pred` holds.",
                       [&width](Builder& b, const Args& args) { return load_words(b, args, width.bits); }});
      table.push_back({width.stores[scope], "dst, value, pred=None", Kernel,
                       "Stores that many bits from `dst` on, if `pred` holds.",
                       [&width](Builder& b, const Args& args) { return store_words(b, args, width.bits); }});
    }
  }
  add_alias(table, "ramp", "Ramp");
  add_alias(table, "broadcast", "Broadcast");
}

}  // namespace tl::lang::ops
