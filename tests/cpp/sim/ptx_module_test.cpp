#include <gtest/gtest.h>

#include <iterator>
#include <random>
#include <sstream>

#include "sim/ptx/machine/global_memory.h"
#include "sim/ptx/simulator.h"

namespace tl::sim::ptx {
namespace {

/// Uses most of the syntax and one instruction of most families, with a space between all tokens.
/// Each block adds the sum of 2 * tid + table[1] over its 64 threads to out[0].
constexpr std::string_view kProgram = R"(
.version 8.0 .target sm_80 .address_size 64
.const .align 4 .u32 table [ 2 ] = { 1 , 5 } ;
.func ( .param .b32 y ) twice ( .param .b32 x ) {
  .reg .b32 v ; ld.param.b32 v , [ x ] ; shl.b32 v , v , 1 ; st.param.b32 [ y ] , v ; ret ;
}
.visible .entry k ( .param .u64 out ) .maxntid 64 , 1 , 1 {
  .reg .b32 %r < 8 > ; .reg .b64 at ; .reg .pred p ; .shared .align 16 .b8 s [ 512 ] ;
  .loc 1 3 0
  ld.param.u64 at , [ out ] ; mov.u32 %r0 , %tid.x ; mad.lo.u32 %r1 , %r0 , 4 , s ;
  { .param .b32 a ; .param .b32 b ; st.param.b32 [ a ] , %r0 ; call.uni ( b ) , twice , ( a ) ;
    ld.param.b32 %r2 , [ b + 0 ] ; }
  ld.const.u32 %r3 , [ table + 4 ] ; add.s32 %r2 , %r2 , %r3 ; st.shared.u32 [ %r1 ] , %r2 ;
  cp.async.ca.shared.global [ %r1 + 256 ] , [ at + 4 ] , 4 , 2 ; cp.async.wait_all ;
  bar.sync 0 ;
  mov.u32 %r4 , s ; ldmatrix.sync.aligned.m8n8.x2.shared.b16 { %r5 , %r6 } , [ %r4 ] ;
  mma.sync.aligned.m16n8k8.row.col.f16.f16.f16.f16 { %r5 , %r6 } , { %r5 , %r6 } , { %r5 } , { 0 , 0 } ;
  cvt.rn.f16x2.f32 %r5 , 1.5 , 0f3F800000 ; fma.rn.f16x2 %r5 , %r5 , %r6 , %r5 ;
  ld.shared.u32 %r2 , [ %r1 ] ; mov.u32 %r7 , 16 ;
again :
  shfl.sync.bfly.b32 %r3 | p , %r2 , %r7 , 31 , - 1 ; add.s32 %r2 , %r2 , %r3 ;
  shr.u32 %r7 , %r7 , 1 ; setp.eq.u32 p , %r7 , 0 ; @ ! p bra again ;
  setp.eq.u32 p , %laneid , 0 ; @ p red.release.gpu.global.add.u32 [ at ] , %r2 ;
}
.file 1 "k.py"
)";

Launch launch_over(int32_t* out, uint32_t blocks, int workers) {
  return {.grid = {blocks},
          .block = {64},
          .arguments = {dense_array("out", reinterpret_cast<std::byte*>(out), 4, {2})},
          .workers = workers};
}

TEST(PtxModule, ResultsAndCountsDoNotDependOnWorkers) {
  Module module{std::string(kProgram)};
  std::vector<Counts> counts;
  for (const int workers : {1, 2, 7}) {
    int32_t out[2] = {};
    const std::vector<LineCounts> lines = module.run("k", launch_over(out, 50, workers));
    EXPECT_EQ(out[0], 50 * (63 * 64 + 5 * 64));
    ASSERT_EQ(lines.size(), 1);
    EXPECT_EQ(lines[0].file, "k.py");
    EXPECT_EQ(lines[0].counts.tensor_core_ops, 100);
    counts.push_back(lines[0].counts);
  }
  EXPECT_EQ(std::ranges::count(counts, counts[0]), 3);
}

TEST(PtxModule, DamagedProgramsFaultCleanlyAndStayInTheirArrays) {
  std::istringstream text{std::string(kProgram)};
  const std::vector<std::string> tokens{std::istream_iterator<std::string>(text), {}};
  struct TooLong : std::exception {};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::map<Fault::Kind, int> faults;
  for (int trial = 0; trial < 3000; ++trial) {
    std::vector<std::string> damaged = tokens;
    std::string& victim = damaged[random() % tokens.size()];
    const std::string choices[] = {"", tokens[random() % tokens.size()], concat(random() >> random() % 32)};
    victim = choices[random() % 3];

    int32_t memory[6] = {};
    try {
      Module(join(damaged, " ")).run("k", launch_over(memory + 2, 2, 2), {.poll = [] { throw TooLong(); }});
    } catch (const Fault& fault) {
      ++faults[fault.kind];
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): the launch no longer fits.
    } catch (const TooLong&) {                // NOLINT(bugprone-empty-catch)
    }
    ASSERT_EQ(memory[0] | memory[1] | memory[4] | memory[5], 0) << victim;
  }
  for (const Fault::Kind kind :
       {Fault::Kind::Malformed, Fault::Kind::Unsupported, Fault::Kind::OutOfBounds}) {
    EXPECT_GT(faults[kind], 0) << to_string(kind);
  }
}

TEST(PtxBuffer, HoldsExactlyItsElements) {
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed)
  for (int trial = 0; trial < 200; ++trial) {
    const int64_t rows = 1 + random() % 4, columns = 1 + random() % 4;
    const int64_t across = 2 * (1 + random() % 3) * (random() % 2 != 0 ? 1 : -1);
    const int64_t down = (columns * std::abs(across) + 2 * (random() % 3)) * (random() % 2 != 0 ? 1 : -1);
    const Buffer buffer({"A", nullptr, 2, {rows, columns}, {down, across}});

    std::map<int64_t, std::string> elements;
    for (int64_t i = 0; i < rows * columns; ++i) {
      elements[i / columns * down + i % columns * across] =
          concat("`A[", i / columns, ", ", i % columns, "]`");
    }
    for (int64_t offset = -200; offset < 200; offset += 2) {
      const auto [first, last] = buffer.run_around(offset, 2);
      ASSERT_EQ(first != last, elements.contains(offset));
      if (first == last) continue;
      ASSERT_EQ(buffer.element(offset), elements[offset]);
    }
  }
}

}  // namespace
}  // namespace tl::sim::ptx
