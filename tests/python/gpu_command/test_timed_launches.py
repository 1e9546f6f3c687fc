"""The sample of measured rows, and the launches that are stored for them."""

import numpy as np
import pytest

from benchmarks.gpu.upstream.builds import Build, Launch, Scalar, TensorMap
from benchmarks.timing import launches, rows
from tilelang.simulator import run_ptx

# Each thread stores `base` plus its own byte of `mask`.
PTX = b""".version 8.0
.target sm_90a
.address_size 64
.visible .entry add(.param .u64 mask, .param .u64 out, .param .u32 base, .param .align 64 .b8 map[128]) {
  .reg .u32 t, x, b; .reg .u64 from, to;
  ld.param.u64 from, [mask];
  ld.param.u64 to, [out];
  ld.param.u32 b, [base];
  mov.u32 t, %tid.x;
  mad.wide.u32 from, t, 1, from;
  mad.wide.u32 to, t, 4, to;
  ld.global.u8 x, [from];
  add.u32 x, x, b;
  st.global.u32 [to], x;
  ret;
}
"""
LOG = """ptxas info    : Function properties for add
    16 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
ptxas info    : Used 24 registers, used 0 barriers, 512 bytes smem
"""


def test_sample_covers_families_operators_and_times(tmp_path):
    lines = ["module\ttest\toperator\tms\tflops\tbytes", "ops.bench_rare\ttest_rare[a]\tRare\t1\t2\t3"]
    lines += [f"ops.bench_common\ttest_common[{n}]\tOp{n % 5}\t{n}\t2\t3" for n in range(100)]
    (table := tmp_path / "times.tsv").write_text("\n".join(lines))
    read = rows.read(table)
    sample = rows.sample(read, seed=1)
    assert sample == rows.sample(read[::-1], seed=1) != rows.sample(read, seed=2)
    assert sample[1].slug == "rare.rare-a"
    common = [row for row in sample if row.family == "common"]
    assert sorted(row.ms // 20 for row in common) == [0, 1, 2, 3, 4]
    assert len({row.operator for row in common}) == 5

    table.write_text("test\tms\n")
    with pytest.raises(ValueError, match="must have the columns"):
        rows.read(table)


def test_stored_launch_runs(tmp_path):
    row = rows.Row("ops.bench_add", "test_add[small]", "Add", 0.5, 8, 40)
    arguments = ["mask", "out", Scalar("int32", 10), TensorMap("x", 7, [64], [], [32], [1], 0, 0, 0, 0)]
    build = Build(b"", PTX, {}, {}, [Launch("add", [1, 1, 1], [8, 1, 1], [1, 1, 1], 0, arguments)], "", LOG)
    tensors = {
        "mask": launches.Tensor([8], [1], "bool", steers=True),
        "out": launches.Tensor([8], [1], "int32"),
        "halves": launches.Tensor([2, 4], [4, 1], "int32", same_as="out"),
        "x": launches.Tensor([64], [1], "float32"),
    }
    values = {"mask": np.array([True, False, False]), "x": np.float32([1.5])}
    launches.save(
        tmp_path / row.slug, {**row._asdict(), "family": "add", "tuned": True}, build, tensors, values
    )
    (tmp_path / "unfinished").mkdir()

    (launch,) = launches.load(tmp_path)
    assert (launch.operator, launch.ms, launch.tuned, launch.has_gemm) == ("Add", 0.5, True, False)
    assert (launch.registers, launch.spill_bytes, launch.static_shared_bytes) == (24, 8, 512)
    args, kwargs = launch.arguments()
    run_ptx(*args, **kwargs)
    assert kwargs["args"][1].tolist() == [11, 10, 10, 11, 10, 10, 11, 10]
    assert not kwargs["args"][3].array.any()
    arrays = launch.arrays(data=True)
    assert (arrays["x"] == 1.5).all()
    assert np.shares_memory(arrays["out"], arrays["halves"])
