"""`make bench-counts` on kernels whose executed instructions can be worked out by hand."""

import subprocess

import pytest
import torch

import tilelang
import tilelang.language as T
from benchmarks.counts import recipes
from benchmarks.counts.executions import PtxLine, executions
from benchmarks.counts.machine_code import Block, Instruction
from benchmarks.counts.measure import measure
from benchmarks.counts.report import Comparison, report
from benchmarks.gpu.upstream import our_build
from benchmarks.gpu.upstream.builds import Build, Launch, Scalar
from benchmarks.gpu.upstream.tracing import Traced
from tilelang._backends.cuda.sass import find_tool

# Each thread adds up `rounds` numbers. Then the first warp's odd lanes store the sum's sine, and all other
# threads its reciprocal.
SUMS = """.version 8.0
.target sm_80
.address_size 64
.visible .entry sums(.param .u64 data, .param .u32 rounds) {
  .reg .pred p; .reg .u32 i, n, t; .reg .u64 at; .reg .f32 x, sum;
  ld.param.u64 at, [data];
  ld.param.u32 n, [rounds];
  mov.u32 t, %tid.x;
  mad.wide.u32 at, t, 4, at;
  mov.u32 i, 0;
  mov.f32 sum, 0f00000000;
LOOP:
  ld.global.f32 x, [at];
  add.f32 sum, sum, x;
  add.u64 at, at, 256;
  add.s32 i, i, 1;
  setp.lt.s32 p, i, {bound};
  @p bra LOOP;
  and.b32 t, t, 33;
  setp.eq.u32 p, t, 1;
  @p bra ODD;
  rcp.rn.f32 sum, sum;
  st.global.f32 [at], sum;
  ret;
ODD:
  sin.approx.f32 sum, sum;
  st.global.f32 [at+256], sum;
  ret;
}
"""


def rows_of(listing):
    rows = [line.partition("//")[0].split(maxsplit=1) for line in listing.splitlines() if line[0] == " "]
    return [(float(times), text) for times, text in rows]


@pytest.mark.parametrize(("rounds", "is_constant"), [(1, False), (23, False), (4, True), (1000, True)])
def test_a_loop_that_ptxas_unrolls_and_a_branch_that_diverges(tmp_path, rounds, is_constant):
    (tmp_path / "a.ptx").write_text(ptx := SUMS.replace("{bound}", str(rounds) if is_constant else "n"))
    command = [find_tool("ptxas"), "-v", "-lineinfo", "-arch=sm_80", "a.ptx", "-o", "a.cubin"]
    log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    launch = Launch("sums", [20, 1, 1], [64, 1, 1], [1, 1, 1], 0, ["data", Scalar("int32", rounds)])
    build = Build((tmp_path / "a.cubin").read_bytes(), ptx.encode(), {}, {}, [launch], "", log)

    figures, listing = measure(build, 0, {"data": torch.ones(rounds + 2, 64)})
    executed, warps = figures["by_opcode"], 20 * 2
    assert listing.count("LDG") > 1
    assert executed["LDG"] == pytest.approx(warps * rounds, rel=1e-3)
    assert executed["STG"] == executed["MUFU"] == warps + 20
    assert figures["sectors"] == 4 * (warps * (rounds + 1) + 20)
    assert "CALL" in listing and "CALL" not in executed  # The reciprocal's slow path.
    assert figures["misfit"] < 1e-3


def test_arithmetic_that_ptxas_moves_behind_a_branch_runs_as_often_as_its_store():
    sums = [Instruction("FADD R0, R0, R1", "FADD", False, line) for line in range(1, 21)]
    leave, store = Instruction("@P0 EXIT", "EXIT", True, 21), Instruction("STG [R2], R0", "STG", False, 22)
    blocks = [Block([], [leave], [None, 1]), Block([], [*sums, store], [None])]
    lines = dict.fromkeys(range(1, 21), PtxLine(["add.f32"], 16))
    lines |= {21: PtxLine(["bra"], 16), 22: PtxLine(["st.global.f32"], 1)}
    assert executions(blocks, lines, warps=16).by_block == [16, 1]


@tilelang.jit
def matmul(rounds, dtype=T.float16):
    @T.prim_func
    def main(A: T.Tensor((128, 64 * rounds), dtype), C: T.Tensor((128, 64), "float32")):
        with T.Kernel(2, threads=128) as block:
            tile, total = T.alloc_shared((64, 64), dtype), T.alloc_fragment((64, 64), "float32")
            T.clear(total)
            for k in T.Pipelined(rounds, num_stages=3):
                T.copy(A[block * 64, k * 64], tile)
                T.gemm(tile, tile, total, transpose_B=True)
            T.copy(total, C[block * 64, 0])

    return main


def test_a_wait_for_an_mbarrier_counts_once():
    build = our_build.build(Traced(matmul.get_tir(20), {}, []), "sm_90a", {})
    figures, listing = measure(build, 0, {"A": torch.ones(128, 1280).half(), "C": torch.ones(128, 64)})
    assert figures["by_opcode"]["HGMMA"] == 2 * 4 * 20 * 4
    assert figures["by_opcode"]["UTMALDG"] == 2 * 20
    # In each round four warps wait for the tile, and the producer waits for its place.
    assert sum(times for times, text in rows_of(listing) if "PHASECHK" in text) == 2 * 20 * 5


def test_a_closure_is_traced_again_from_its_recipe():
    size, length = 3, T.dynamic("length")

    @T.macro
    def put(X, at):
        X[at] = size

    @tilelang.jit
    def fill(threads, dtype):
        @T.prim_func
        def main(X: T.Tensor((length,), dtype)):
            with T.Kernel(length, threads=threads) as block:
                put(X, block)

        return main

    recipe = recipes.Recipe(fill, [32], {"dtype": T.int16})
    again = recipes.loads(recipes.dumps(recipe, []))
    assert again.function is not fill
    assert again.trace().script() == recipe.trace().script()


def test_the_report_has_the_worst_first():
    def side(instructions, sectors, nanoseconds=100):
        others = "bank_conflicts static_instructions registers stack_bytes threads serialised misfit"
        executed = {"instructions": instructions, "sectors": sectors, "by_opcode": {"LDG": instructions}}
        return dict.fromkeys(others.split(), 0) | executed | {"nanoseconds": nanoseconds}

    ours = {
        "good": side(25, 100),
        "wasteful": side(100, 300),
        "long": side(200, 100),
        "slow": side(100, 100, 250),
    }
    text = report(
        [Comparison(name, each, side(100, 100)) for name, each in ours.items()], {"odd": "no build"}
    )
    assert sorted(ours, key=text.index) == ["wasteful", "slow", "long", "good"]
    assert "4 kernels; geometric means 0.841 of instructions" in text
    assert "1 above 1.15 in instructions, 1 above 1.05 in sectors" in text
    assert "estimated time 1.257, with 1 above 1.05" in text
    assert "LDG+100%" in text and "odd: no build" in text
