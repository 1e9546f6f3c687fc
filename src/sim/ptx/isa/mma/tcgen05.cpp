#include "sim/ptx/isa/families.h"
#include "sim/ptx/isa/mma/tensor_memory.h"

// Blackwell's tensor cores. One thread issues an MMA or a copy for its block or for a pair of
// blocks, and `commit` makes an mbarrier tell when all that it has issued is over.
namespace tl::sim::ptx::isa {
namespace {

using Address = TensorMemory::Address;

struct Pipelines : Extension {
  std::array<Agent, kWarpSize> agents;
};

Agent& pipeline_of(const Issuer& by) { return by.warp.extensions.get<Pipelines>().agents[by.lane]; }
TensorMemory::Use pipelined_use(const Issuer& by) { return {by.touch(pipeline_of(by)), by.touch(), true}; }

/// The issuer's block or, for a pair, the even one and the odd one.
std::vector<Block*> blocks_of(const Issuer& by, bool paired) {
  Block& block = by.warp.block;
  if (!paired) return {&block};
  if ((block.rank | 1) >= block.cluster.blocks.size())
    by.invalid("an instruction for two blocks needs a cluster of an even size");
  return {&block.cluster.blocks[block.rank & ~1U], &block.cluster.blocks[block.rank | 1]};
}

Descriptor descriptor_in(const Issuer& by, size_t input) {
  constexpr std::array<uint32_t, 8> kSpans{16, 128, 128, 0, 64, 0, 32, 0};
  const uint64_t bits = by.input(input);
  Descriptor descriptor(bits);
  descriptor.span = kSpans[bits >> 61];
  descriptor.unit = bits >> 61 == 1 ? 32 : 16;
  if (descriptor.span == 0 || (bits >> 46 & 7) != 1)
    by.invalid("a matrix descriptor has no valid swizzle, or lacks its fixed bit 46");
  if ((bits >> 52 & 1) != 0)
    by.raise(Fault::Kind::Unsupported,
             "matrix descriptors with an absolute leading address are not simulated");
  return descriptor;
}

enum class Kind : uint8_t { F16, Tf32, F8F6F4, I8, MxF8F6F4, MxF4, MxF4NvF4 };

/// What the instruction's text says. The inputs are D, A, B, the instruction descriptor, then the two
/// scales or the mask of lanes, if any, and last whether to accumulate.
struct Form {
  Kind kind;
  bool paired, weight_stationary, a_in_memory;
  uint8_t scales = 0;  ///< For each row and MMA.
  uint8_t mask_words = 0, halvings = 0;
  int32_t d_offset, a_offset;
  std::array<int32_t, 2> scale_offsets;
};

/// One MMA, as its instruction descriptor completes it.
class Mma {
 public:
  explicit Mma(const Issuer& by)
      : by_(by), form_(by.instruction.options<Form>()), bits_(by.word(3)), use_(pipelined_use(by)) {
    if (field(2, 1) != 0 || (form_.kind >= Kind::MxF4 && field(31, 1) != 0))
      by.raise(Fault::Kind::Unsupported, "sparse MMAs, and those of depth 96, are not simulated");
    const int m = field(24, 5) << 4, n = columns_ = field(17, 6) << 3;
    rows_ = form_.paired ? m / 2 : m;
    const int step = (form_.paired ? 16 : 8) * (form_.kind == Kind::I8 && (form_.paired || n > 32) ? 2 : 1);
    const bool exists = form_.weight_stationary
                            ? (m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || n == 256)
                            : (rows_ == 128 || (rows_ == 64 && (form_.scales == 0 || form_.paired))) &&
                                  n % step == 0 && n != 0 && n <= 256;
    if (!exists) by.invalid("the tensor cores have no such MMA of ", m, " by ", n);
    if (form_.scales != 0 && rows_ != 128)
      by.raise(Fault::Kind::Unsupported, "scaled MMAs with 64 rows in each block are not simulated");
    parts_ = form_.paired || form_.weight_stationary ? 128 / rows_ : 1;
  }

  void run() {
    const std::vector<Block*> blocks = blocks_of(by_, form_.paired);
    const Encoding left = encoding(field(7, 3)), right = encoding(field(10, 3));
    const int width = columns_ / static_cast<int>(blocks.size());
    if (Tracer* tracer = by_.warp.block.device.tracer)
      return tracer->multiply(by_.warp, by_.instruction, rows_, columns_,
                              width + (form_.a_in_memory ? 0 : rows_));
    Factor b(columns_, right.depth());
    for (size_t i = 0; i < blocks.size(); ++i)
      read_shared(2, right, *blocks[i], width, b, static_cast<int>(i) * width);

    for (Block* block : blocks) {
      TensorMemory& memory = TensorMemory::of(*block);
      Factor a(rows_, left.depth());
      if (!form_.a_in_memory) read_shared(1, left, *block, rows_, a, 0);
      std::vector<float> product;
      Factor scaled_b = b;
      for (int part = 0; part < parts_; ++part) {
        if (form_.a_in_memory) read_memory(memory, left, part, a);
        if (form_.scales != 0) scale(memory, 0, a), scale(memory, 1, scaled_b);
        if (part == 0 || form_.a_in_memory) product = multiply(a, scaled_b);
        accumulate(memory, block == blocks[0] ? 0 : 4, part, a, scaled_b, product);
      }
    }
    by_.warp.block.ledger.counts[by_.instruction.pc].tensor_core_ops +=
        blocks.size() * (rows_ / 16) * (columns_ / 8);
  }

 private:
  [[nodiscard]] int field(int first, int count) const {
    return static_cast<int>(bits_ >> first & low_bits(count));
  }

  [[nodiscard]] Encoding encoding(int code) const {
    using enum FloatFormat::Specials;
    constexpr std::array<FloatFormat, 6> kNarrow{
        {{4, 3, NanOnly}, {5, 2}, {}, {2, 3, None}, {3, 2, None}, {2, 1, None}}};
    const auto floating = [](FloatFormat format) {
      return Type{Type::Kind::Float, static_cast<uint8_t>(1 + format.exponent_bits + format.mantissa_bits), 1,
                  format};
    };
    const Kind kind = form_.kind;
    if (kind == Kind::F16 && code <= 1) return {floating(code == 0 ? kHalf : kBfloat)};
    if (kind == Kind::Tf32 && code == 2) return {floating(kSingle)};
    if (kind == Kind::I8 && code <= 1) return {{code == 0 ? Type::Kind::Unsigned : Type::Kind::Signed, 8}};
    if ((kind == Kind::F8F6F4 || kind == Kind::MxF8F6F4) && code <= 5 && code != 2)
      return {floating(kNarrow[code]), code > 2};
    if (kind >= Kind::MxF4 && code == 1) return {floating(kNarrow[5])};
    by_.invalid("the instruction descriptor has the operand type ", code, ", which this kind of MMA lacks");
  }

  [[nodiscard]] Accumulation accumulation() const {
    constexpr std::array<Type, 3> kTypes{
        {{Type::Kind::Float, 16}, {Type::Kind::Float, 32}, {Type::Kind::Signed, 32}}};
    const int code = form_.scales != 0 ? 1 : field(4, 2);
    if (code == 3 || (code == 2) != (form_.kind == Kind::I8))
      by_.invalid("the instruction descriptor has the result type ", code, ", which this kind of MMA lacks");
    const bool adds = (by_.input(by_.instruction.in.size() - 1) & 1) != 0;
    return {kTypes[code], field(13, 1) != field(14, 1), field(3, 1) != 0,
            adds ? std::ldexp(1.0F, -form_.halvings) : 0};
  }

  void read_shared(size_t input, Encoding encoding, const Block& block, int rows, Factor& factor,
                   int into) const {
    const Descriptor descriptor = descriptor_in(by_, input);
    const bool transposed = field(14 + static_cast<int>(input), 1) != 0;
    if (transposed ? (descriptor.unit == 32) != (form_.kind == Kind::Tf32) || form_.kind >= Kind::MxF4
                   : descriptor.unit == 32)
      by_.invalid("the tensor cores cannot read this type with this swizzle",
                  transposed ? " transposed" : "");
    SharedOperand{descriptor, encoding, transposed, block.rank}.read(by_, use_.touch, factor, into, rows);
  }

  /// With fewer than 128 rows, either the columns are cut into parts that lie below each other, or
  /// each warp's 32 lanes hold 16 rows.
  [[nodiscard]] uint32_t lane_of(Address first, int part, int row) const {
    return first.lane + (rows_ * parts_ == 128 ? part * rows_ + row : row / 16 * 32 + row % 16);
  }

  void claim_rows(TensorMemory& memory, Address first, int part, uint32_t columns, bool writes) const {
    for (int row = 0; row < rows_; row += 16)
      memory.claim(by_, use_, {{lane_of(first, part, row), first.column}, 16, columns}, writes);
  }

  void read_memory(TensorMemory& memory, Encoding encoding, int part, Factor& a) const {
    if (encoding.padded)
      by_.raise(Fault::Kind::Unsupported, "padded elements in tensor memory are not simulated");
    if (field(15, 1) != 0) by_.invalid("an operand in tensor memory cannot be transposed");
    constexpr int kCells = 8;
    const Address first = Address::of(by_.input(1) + form_.a_offset);
    claim_rows(memory, first, part, kCells, false);
    for (int row = 0; row < rows_; ++row) {
      std::array<uint32_t, 4> words;
      for (int i = 0; i < kCells; ++i) {
        const uint32_t lane = lane_of(first, part, row), column = first.column + i;
        words[i % 4] = memory.at(lane, column).value;
        if (i % 4 == 3) a.fill(row, i / 4, encoding, words);
        if (memory.at(lane, column).undefined != 0) a.spoil(row, memory.origin(by_, lane, column));
      }
    }
  }

  /// Each warp's lanes have a copy of the scales, with those of 32 rows in a column.
  void scale(TensorMemory& memory, int side, Factor& factor) const {
    const Address first = Address::of(by_.input(4 + side) + form_.scale_offsets[side]);
    const int first_byte = field(side == 0 ? 29 : 4, 2);
    if (first_byte % form_.scales != 0)
      by_.invalid("a run of ", int{form_.scales}, " scales cannot start at byte ", first_byte);
    memory.claim(by_, use_, {first, TensorMemory::kLanes, static_cast<uint32_t>(factor.rows + 31) / 32},
                 false);
    const auto used = static_cast<uint32_t>(low_bits(8 * form_.scales) << 8 * first_byte);
    const int block = factor.depth / form_.scales;
    for (int row = 0; row < factor.rows; ++row) {
      const uint32_t column = first.column + row / 32,
                     bytes = memory.at(side == 0 ? row : row % 32, column).value;
      for (uint32_t lane = side == 0 ? row : row % 32; lane < TensorMemory::kLanes;
           lane += side == 0 ? TensorMemory::kLanes : 32) {
        if ((memory.at(lane, column).undefined & used) != 0) {
          factor.spoil(row, memory.origin(by_, lane, column));
        } else if (((memory.at(lane, column).value ^ bytes) & used) != 0 && !factor.spoilt(row)) {
          by_.invalid("the four copies of the scales in column ", column, " of tensor memory differ");
        }
      }
      for (int i = 0; i < form_.scales; ++i) {
        const int code = static_cast<int>(bytes >> 8 * (first_byte + i) & 0xff);
        const double value = field(23, 1) == 0 ? decode(code & 0x7f, {4, 3, FloatFormat::Specials::NanOnly})
                             : code == 0xff    ? NAN
                                               : std::ldexp(1.0, code - 127);
        for (int k = i * block; k < (i + 1) * block; ++k)
          factor.at(row, k) = static_cast<float>(factor.at(row, k) * value);
      }
    }
  }

  void accumulate(TensorMemory& memory, size_t mask_word, int part, const Factor& a, const Factor& b,
                  const std::vector<float>& product) const {
    const Address first = Address::of(by_.input(0) + form_.d_offset);
    const int width = columns_ / parts_;
    const Accumulation add = accumulation();
    claim_rows(memory, first, part, width, true);
    for (int row = 0; row < rows_; ++row) {
      const uint32_t lane = lane_of(first, part, row);
      if (form_.mask_words != 0 && (by_.word(4 + mask_word + lane / 32) >> lane % 32 & 1) != 0) continue;
      TensorMemory::Cell* cells = &memory.at(lane, first.column);
      const float* terms = &product[row * columns_ + part * width];
      if (add.is_plain()) {
        for (int i = 0; i < width; ++i) cells[i].value = Accumulation::plain(cells[i].value, terms[i]);
      } else {
        for (int i = 0; i < width; ++i)
          cells[i] = {add(cells[i].value, terms[i]), add.keeps != 0 ? cells[i].undefined : 0};
      }
      for (int i = 0; i < width && !(a.origins.empty() && b.origins.empty()); ++i) {
        if (const std::optional<Origin> origin = a.spoilt(row) ? a.spoilt(row) : b.spoilt(part * width + i))
          memory.spoil(lane, first.column + i, ~uint32_t{0}, *origin);
      }
    }
  }

  const Issuer& by_;
  const Form form_;
  const uint32_t bits_;
  const TensorMemory::Use use_;
  int rows_ = 0;  ///< In each block.
  int columns_ = 0, parts_ = 1;
};

void issue(const Issuer& by) { Mma(by).run(); }

void decode_mma(Decoder& d) {
  if (d.take("sp")) d.unsupported("it is sparse");
  const auto kind = static_cast<Kind>(d.require_one({"kind::f16", "kind::tf32", "kind::f8f6f4", "kind::i8",
                                                     "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  Form form{kind, decode_pairing(d), d.take("ws")};
  d.ignore({"collector::"});
  const auto address = [&] { return static_cast<int32_t>(d.address(Space::Generic).offset); };
  form.d_offset = address();
  form.a_in_memory = d.next_is_address();
  if (form.a_in_memory) {
    form.a_offset = address();
  } else {
    d.decisive_input(kU64);
  }
  d.decisive_input(kU64);
  d.decisive_input(kU32);
  if (kind >= Kind::MxF8F6F4) {
    d.take("block_scale");
    const int vector =
        d.take_one({"scale_vec::1X", "scale_vec::2X", "scale_vec::4X", "block16", "block32"}).value_or(4);
    form.scales = vector < 4 ? 1 << std::min(vector, 2) : kind == Kind::MxF8F6F4 ? 1 : 2;
    form.scale_offsets = {address(), address()};
  } else if (d.vector_size() != 0) {
    form.mask_words = form.paired ? 8 : 4;
    d.inputs(kU32, form.mask_words);
  }
  d.decisive_input(kPredicate);
  if (d.peek() != nullptr && d.peek()->kind != syntax::Operand::Kind::Integer)
    d.unsupported("it masks columns");
  const uint64_t last = d.peek() != nullptr ? d.immediate() : 0;
  if (form.weight_stationary && last != 0) d.unsupported("it masks columns");
  form.halvings = last & 15;
  d.instruction.set_options(form);
  d.instruction.run = each_thread<issue>;
}

struct Copy {
  int64_t offset;
  bool paired;
  uint8_t pieces;  ///< Of 16 bytes, in each row.
  uint8_t rows;
  std::array<uint8_t, 4> sources;  ///< Which 32 rows each warp's lanes get.
};

void copy(const Issuer& by) {
  const auto how = by.instruction.options<Copy>();
  const Address first = Address::of(by.input(0) + how.offset);
  const Descriptor descriptor = descriptor_in(by, 1);
  const TensorMemory::Use use = pipelined_use(by);
  for (Block* block : blocks_of(by, how.paired)) {
    TensorMemory& memory = TensorMemory::of(*block);
    memory.claim(by, use, {first, TensorMemory::kLanes, how.pieces * 4U}, true);
    for (uint32_t batch = 0; batch < how.pieces * 4U; ++batch) {
      const uint32_t piece = batch / 4, quarter = batch % 4;
      Access access(use.touch, Space::Cluster, 16);
      access.counted = quarter * 32 < how.rows;
      for (uint32_t row = 0; row < 32; ++row)
        access.add(shared_address::generic(descriptor.locate(how.sources[quarter] * 32 + row, piece, false),
                                           block->rank));
      Payload payload;
      load(by.warp, by.instruction, access, payload);
      for (size_t cell = 0; cell < size_t{32} * 4; ++cell) {
        const size_t row = cell / 4, byte = cell % 4 * 4;
        const uint32_t lane = quarter * 32 + row, column = first.column + piece * 4 + cell % 4;
        uint32_t value = 0, marks = 0;
        std::memcpy(&value, &payload.data[row][byte], sizeof value);
        if (payload.tainted) std::memcpy(&marks, &payload.undefined[row][byte], sizeof marks);
        memory.at(lane, column) = {value, 0};
        if (marks != 0) memory.spoil(lane, column, marks, payload.origins[row]);
      }
    }
  }
}

void decode_copy(Decoder& d) {
  Copy how{d.address(Space::Generic).offset, decode_pairing(d), 1, 128, {0, 1, 2, 3}};
  const int shape = d.require_one({"128x256b", "128x128b", "64x128b", "32x128b"});
  if (shape == 0) how.pieces = 2;
  if (shape == 2) {
    how.rows = 64;
    how.sources = d.require_one({"warpx2::02_13", "warpx2::01_23"}) == 0 ? std::array<uint8_t, 4>{0, 1, 0, 1}
                                                                         : std::array<uint8_t, 4>{0, 0, 1, 1};
  } else if (shape == 3) {
    d.require_one({"warpx4"});
    how.rows = 32;
    how.sources = {};
  }
  d.decisive_input(kU64);
  d.instruction.set_options(how);
  d.instruction.run = each_thread<copy>;
}

void commit(const Issuer& by) {
  const uint64_t address = by.address(0, by.instruction.options<Decoder::Address>());
  Agent& agent = pipeline_of(by);
  ++agent.step;
  const auto arrive = [&](uint64_t where) {
    Mbarrier& barrier = Mbarrier::at(by, where);
    barrier.gathered.horizon.finish(agent, agent.step);
    by.warp.block.order.release(by.warp.index, by.warp.widened(lane_bit(by.lane)), barrier.gathered);
    barrier.arrive(by, 1);
  };
  if (by.instruction.in.size() == 1) return arrive(address);
  for (const int rank : each(by.word(1) & 0xffff)) arrive(shared_address::in_rank(address, rank));
}

void decode_commit(Decoder& d) {
  decode_pairing(d);
  d.require_one({"mbarrier::arrive::one"});
  d.type("b64");
  d.space();  // Triton gives a shared address without saying so; the hardware reads the low bits.
  d.instruction.set_options(d.address(Space::Cluster));
  if (d.take("multicast::cluster")) d.decisive_input(kU32);
  d.instruction.run = each_thread<commit>;
}

constexpr Opcode kOpcodes[] = {
    {"tcgen05.mma", decode_mma}, {"tcgen05.cp", decode_copy}, {"tcgen05.commit", decode_commit}};

}  // namespace

Family tcgen05() { return kOpcodes; }

}  // namespace tl::sim::ptx::isa
