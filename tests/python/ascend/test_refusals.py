"""Wrong tasks, placements and dealings between cores are refused at a line of the kernel."""

import pytest
from ascend_programs import traced

import tilelang

HEADING = """import tilelang.layout, tilelang.ascend.language as T
@T.prim_func
def main(X: T.Tensor((16, 16), "float32"), Y: T.Tensor((4, 16, 16), "float32"), n: T.int32):
  with T.MixedKernel(1) as (_, sid):
    ub, other = T.alloc_shared((16, 16), "float32"), T.alloc_shared((16, 16), "float32")
    l1, l0a = T.alloc_l1((16, 16), "float32"), T.alloc_l0a((16, 16), "float32")
    l0c = T.alloc_l0c((16, 16), "float32")
"""
RING = "for i in T.Pipelined(4, num_stages=2): T.copy(X, ub); T.copy(ub, other); T.copy(other, Y[i, :, :])"

REFUSALS = {
    "a task on two pipes": ("ascend-task", "with T.Task(): T.copy(X, l1); T.copy(l1, l0a)"),
    "a task on two cores": ("ascend-task", "with T.Task(): T.copy(X, l1); T.copy(X, ub)"),
    "a load and a fill in one task": ("ascend-task", "with T.Task(): T.copy(X, ub); T.fill(ub, 0)"),
    "a load and a move in one task": ("ascend-task", "with T.Task(): T.copy(X, ub); T.copy(ub, other)"),
    "a branch of a task on another pipe": (
        "ascend-task",
        "with T.PerCoreTask(), T.Task():\n  T.copy(X, l1)\n  if n > 0: T.copy(l1, l0a)",
    ),
    "alternatives on two pipes": (
        "ascend-task",
        "with T.PerCoreTask():\n  if n > 0: T.copy(X, ub)\n  else: T.copy(ub, Y[sid, :, :])",
    ),
    "a condition in UB for the cube core": ("ascend-scalar", "T.copy(X, ub)\nif ub[0, 0] > 0: T.copy(X, l1)"),
    "an extent in UB for the cube core": (
        "ascend-scalar",
        "T.copy(X, ub)\nfor i in T.serial(T.int32(ub[0, 0])): T.copy(X, l1)",
    ),
    "versions that run into the next buffer": (
        "ascend-address",
        f"T.annotate_buffer_versions({{ub: 2, other: 1}})\n"
        f"T.annotate_buffer_addresses({{ub: 0, other: 1024}})\n{RING}",
    ),
    "versions that run out of the memory": (
        "ascend-capacity",
        f"T.annotate_buffer_versions({{ub: 2}})\nT.annotate_buffer_addresses({{ub: 247 << 10}})\n{RING}",
    ),
    "the padding of a fractal in the next buffer": (
        "ascend-address",
        "low = T.alloc_l1((1, 16), 'float32')\nT.annotate_buffer_addresses({low: 0, l1: 512})\n"
        "T.copy(X[:1, :], low); T.copy(X, l1)",
    ),
    "an address that threads need": (
        "ascend-capacity",
        "T.annotate_buffer_addresses({ub: 230 << 10})\nwith T.SimtVF(): T.fill(ub, 1)",
    ),
    "two addresses for one storage": (
        "ascend-address",
        "T.annotate_buffer_addresses({ub: 0, T.reshape(ub, (256,)): 32})\nT.copy(X, ub)",
    ),
    "a copy from the middle of 32 bytes": ("ascend-copy", "T.copy(ub[0, 1:9], Y[sid, 0, :8])"),
    "a part of a fractal from L0C": (
        "ascend-copy",
        "T.annotate_layout({ub: tilelang.layout.make_ascend_l0c_layout(ub)})\nT.copy(l0c[:, :9], ub[:, :9])",
    ),
    "half a register": (
        "ascend-simd",
        "with T.SimdVF(): half = T.alloc_var('float32x32', 1); ub[0, 0] = T.extract_lane(half, 3)",
    ),
    "a short vector for C code without threads": (
        "ascend-scope",
        "with T.SimdVF(): T.evaluate(T.call_extern('int32', 'use', T.Broadcast(1.0, 4)))",
    ),
    "a register across an operation on tiles": (
        "unsupported",
        "with T.SimdVF(): v = T.simd.vld(ub[0, 0]); T.copy(ub, other); T.simd.vsts(other[0, 0], v)",
    ),
    "PTO's own vectors": ("unsupported", "with T.SimdVF(): T.vmi.vload(ub[0, 0])"),
    "a matrix of any size": ("run-time-tile-size", "T.alloc_buffer((n, 16), 'float32', 'shared.l1')"),
    "a tile whose size is data": ("not-a-host-value", "T.alloc_shared((T.int32(X[0, 0]),), 'float32')"),
    "a fill of an accumulator": ("ascend-memory", "T.clear(l0c)"),
    "a fragment without threads": ("ascend-scope", "T.clear(T.alloc_fragment((16,), 'float32'))"),
    "no versions": ("bad-argument", "T.annotate_buffer_versions({ub: 0})"),
    "an unknown clock": ("bad-argument", "T.annotate_buffer_versions({ub: (2, 'sometimes')})"),
    "a flag by hand that may be any of ours": (
        "ascend-flags",
        "T.copy(l0c, ub); T.copy(ub, Y[sid, :, :])\n"
        "T.ascend_sync_inter_arrive('PIPE_FIX', n)\nT.ascend_sync_inter_wait('PIPE_FIX', n)",
    ),
}


@pytest.mark.parametrize("what", REFUSALS)
def test_it_is_refused(what):
    code, body = REFUSALS[what]
    source = HEADING + "".join(f"    {line}\n" for line in body.split("\n"))
    with pytest.raises(tilelang.CompileError) as refusal:
        tilelang.lower(traced(source), target="ascend")
    assert refusal.value.code == code and refusal.value.place.line >= 4, refusal.value
