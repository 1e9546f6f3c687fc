"""A `T.WSSchedule` gives the kernel the roles that it names, and changes no value."""

import warnings

import numpy as np
import pytest
from chips import SM_80, SM_90, SM_100, product, small_numbers

import tilelang
import tilelang.language as T

ACQUIRE, COMMIT = T.WSSync.producer_acquire, T.WSSync.producer_commit
WAIT, RELEASE = T.WSSync.consumer_wait, T.WSSync.consumer_release


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


def named(name):
    return {"annotations": {T.WSID: name}}


def compiled(func, target, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*schedule is not followed")
        return tilelang.compile(func, out_idx=-1, target=target, **options)


def two_products(steps=5, late=0, registers=(40, 160), **changes):
    """(Q K') V, with a loader in the first warp and a warp group for the rest. `changes` replace steps."""
    loading = [ACQUIRE("k"), "keys", COMMIT("k"), ACQUIRE("v"), "values", COMMIT("v")]
    first = [WAIT("k"), "scores", RELEASE("k")]
    second = [WAIT("v", late), "sum", RELEASE("v", late)]
    # With a later stage, the last iteration's second product comes between the first and its conversion.
    multiplying = [*first, *second, "convert"] if late else [*first, "convert", *second]
    inner = {"load": changes.get("load", loading), "math": changes.get("math", multiplying)}
    outer = {"load": ["loop"], "math": changes.get("root", ["start", "loop", "finish"])}

    @T.prim_func
    def main(
        Q: T.Tensor((64, 32), T.float16),
        K: T.Tensor((320, 32), T.float16),
        V: T.Tensor((320, 32), T.float16),
        Out: T.Tensor((64, 32)),
    ):
        with T.Kernel(1, threads=128):
            q, k, v = (T.alloc_shared((64, 32), T.float16) for _ in range(3))
            s, p = T.alloc_fragment((64, 64), T.float32), T.alloc_fragment((64, 64), T.float16)
            total = T.alloc_fragment((64, 32), T.float32)
            thread = T.get_thread_binding()
            roles = [
                T.WSRole("load", warps_lo=0, warps_hi=1, max_nreg=registers[0]),
                T.WSRole("math", warps_lo=4, warps_hi=8, max_nreg=registers[1]),
            ]
            pipelines = [T.WSPipeline("k", [k], 3), T.WSPipeline("v", [v], 2)]
            scopes = [T.WSScope("loop", inner), T.WSScope(T.WSScope.ROOT, outer)]
            T.annotate_ws_schedule(T.WSSchedule(8, roles, pipelines, scopes))
            with T.ws_op("start"):
                for column in T.serial(16):
                    q[thread // 2, thread % 2 * 16 + column] = Q[thread // 2, thread % 2 * 16 + column]
                T.clear(total)
            for step in T.Pipelined(steps, num_stages=2, **named("loop")):
                row = step * 64
                T.copy(K[row, 0], k, **named("keys"))
                T.copy(V[row, 0], v, **named("values"))
                T.gemm(q, k, s, transpose_B=True, clear_accum=True, **named("scores"))
                for i, j in T.Parallel(64, 64, **named("convert")):
                    p[i, j] = s[i, j] + step
                if step != 2:
                    T.gemm(p, v, total, **named("sum"))
            T.copy(total, Out, **named("finish"))

    return main


def check_two_products(kernel, steps=5):
    q, k, v = small_numbers(np.float16, (64, 32), (320, 32), (320, 32))
    scores = (product(q, k.T) + np.arange(320) // 64) * (np.arange(320) // 64 != 2)
    np.testing.assert_array_equal(kernel(q, k, v), product(scores[:, : 64 * steps], v[: 64 * steps]))


@pytest.mark.parametrize(("steps", "late"), [(5, 0), (5, 1), (1, 1), (0, 1)])
def test_a_loader_feeds_a_warp_group(steps, late):
    kernel = compiled(two_products(steps, late), SM_90)
    check_two_products(kernel, steps)
    assert kernel.launches()[0].block == (256, 1, 1)
    source = kernel.get_kernel_source()
    assert "set_registers<40, 0>" in source and "set_registers<160, 1>" in source
    assert steps == 0 or "k_empty" in source and "tma_load" in source


@pytest.mark.parametrize("target", ["c", SM_80])
def test_a_target_without_roles_runs_the_kernel_as_it_is_written(target):
    check_two_products(compiled(two_products(late=1), target))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"root": ["start", "loop"]}, "no role runs `finish`"),
        ({"root": ["start", "loop", "end"]}, "has the step `end`, but nothing in that scope has the name"),
        ({"load": ["keys", ACQUIRE("v"), "values", COMMIT("v")]}, "uses `k` here|which version of `k`"),
        ({"load": [ACQUIRE("k"), "keys", ACQUIRE("k")]}, "does not take and hand on `k` by turns"),
        (
            {
                "load": [ACQUIRE("k"), "keys", COMMIT("k"), "convert", ACQUIRE("v"), "values", COMMIT("v")],
                "math": [WAIT("k"), "scores", RELEASE("k"), WAIT("v"), "sum", RELEASE("v")],
            },
            "`load` writes `p` and `math` reads it, but no pipeline hands it over",
        ),
        ({"registers": (40, 0)}, "every role needs a `max_nreg`"),
    ],
)
def test_a_schedule_that_cannot_be_followed_costs_only_speed(changes, words):
    with pytest.warns(tilelang.PerformanceWarning, match=f"the warp schedule is not followed: .*({words})"):
        kernel = tilelang.compile(two_products(**changes), out_idx=-1, target=SM_90)
    check_two_products(kernel)


def test_three_roles_pass_results_through_tensor_memory():
    @T.prim_func
    def main(A: T.Tensor((640, 96), T.float16), C: T.Tensor((640, 128))):
        with T.Kernel(2, threads=128) as block:
            a, held = T.alloc_shared((128, 32), T.float16), T.alloc_fragment((128, 128), T.float32)
            total = T.alloc_tmem((128, 128), T.float32)
            tile = T.alloc_var("int32", block)
            roles = [
                T.WSRole(name, warps_lo=first, warps_hi=end)
                for name, first, end in [("load", 0, 1), ("mma", 1, 2), ("store", 4, 8)]
            ]
            steps = {
                "load": [ACQUIRE("a"), "copy", COMMIT("a")],
                "mma": [WAIT("a", 1), "gemm", RELEASE("a", 1)],
            }
            tiles = {
                "load": ["steps"],
                "mma": [ACQUIRE("total"), "steps", COMMIT("total")],
                "store": [WAIT("total"), "take", RELEASE("total"), "put"],
            }
            root = {role.name: ["tiles"] for role in roles}
            scopes = [T.WSScope("steps", steps), T.WSScope("tiles", tiles), T.WSScope(T.WSScope.ROOT, root)]
            pipelines = [T.WSPipeline("a", [a], 2), T.WSPipeline("total", [total], 2)]
            T.annotate_ws_schedule(T.WSSchedule(8, roles, pipelines, scopes))
            with T.ws_op("tiles"):
                while tile < 5:
                    row = tile * 128
                    for k in T.serial(3, **named("steps")):
                        T.copy(A[row, k * 32], a, **named("copy"))
                        T.gemm(a, a, total, transpose_B=True, clear_accum=k == 0, **named("gemm"))
                    T.copy(total, held, **named("take"))
                    T.copy(held, C[row, 0], **named("put"))
                    tile += 2

    kernel = compiled(main, SM_100)
    (a,) = small_numbers(np.float16, (5, 128, 96))
    np.testing.assert_array_equal(kernel(a.reshape(640, 96)), product(a, a.swapaxes(1, 2)).reshape(640, 128))
    # The MMA's warp waits for its tiles and for room for its result, but never for an MMA.
    assert kernel.ptx.count("tcgen05.commit") >= 2 and "_done" not in kernel.get_kernel_source()


def test_a_schedule_that_contradicts_itself_is_refused():
    with pytest.raises(ValueError, match="'key', which is not a pipeline"):
        two_products(load=[ACQUIRE("key")])
