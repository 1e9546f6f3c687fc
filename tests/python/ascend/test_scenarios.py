"""Each function under scenarios/ runs in the pipe simulator, and as plain Python on NumPy arrays.

Its parameters name the tensors and tiles that it wants.
"""

import contextlib
import inspect
from types import SimpleNamespace

import numpy as np
import pytest
from ascend_programs import simulate
from scenarios import cores, lifetimes, orders, versions

import tilelang
import tilelang.ascend.language as T

TILES = {
    **dict.fromkeys(("a", "b"), ("shared", (64,))),
    **dict.fromkeys(("left", "right"), ("l1", (16, 16))),
    "left0": ("l0a", (16, 16)),
    "right0": ("l0b", (16, 16)),
    "total": ("l0c", (16, 16)),
    "square": ("shared", (16, 16)),
}
UB_BYTES = 248 << 10
ORDERS = 4


def scenarios_of(*modules):
    found = [each for module in modules for _, each in inspect.getmembers(module, inspect.isfunction)]
    return pytest.mark.parametrize("scenario", found, ids=lambda each: each.__name__)


class Tile(np.ndarray):
    __hash__ = object.__hash__  # Annotations have tiles as keys.


class Sequential:
    """What the operations mean when they run one by one."""

    Pipelined = serial = Parallel = staticmethod(lambda *bounds, **hints: range(*bounds))
    Stage = Task = PerCoreTask = SimtVF = SimdVF = staticmethod(lambda *_, **__: contextlib.nullcontext())
    alloc_var = staticmethod(lambda dtype, value: value)
    reshape = staticmethod(np.reshape)
    view = staticmethod(lambda tile, shape, dtype="float32": tile.view(dtype).reshape(shape))
    min, int32 = min, int

    def __init__(self):
        def register_at(start):
            return np.lib.stride_tricks.as_strided(start, (64,), (4,))

        self.copy = lambda source, destination: np.copyto(destination, source)
        self.fill = np.copyto
        self.simd = SimpleNamespace(
            vld=lambda at: register_at(at).copy(), vsts=lambda at, value: np.copyto(register_at(at), value)
        )

    @staticmethod
    def gemm(a, b, c, transpose_B, clear_accum):
        c[:] = a @ b.T + (0 if clear_accum else c)

    def __getattr__(self, name):
        assert name.startswith(("annotate_", "assume_")), name
        return lambda *_, **__: None


def tensors():
    random = np.random.default_rng(0)
    shapes = {"X": (8, 64), "Y": (16, 64), "M": (8, 16, 16), "R": (8, 16, 16)}
    return {
        **{name: random.integers(0, 10, shape).astype(np.float32) for name, shape in shapes.items()},
        "n": 3,
    }


def call(function, wanted, given, allocate):
    function(*(allocate(*TILES[name]) if name in TILES else given[name] for name in wanted))


def meaning(scenario):
    wanted, given = inspect.signature(scenario).parameters, tensors()
    for sid in range(1 + ("sid" in wanted)):
        names = {**given, "T": Sequential(), "sid": sid}
        call(scenario, wanted, names, lambda scope, shape: np.full(shape, np.nan, np.float32).view(Tile))
    return given


def compiled(scenario, room=None):
    """With `room`, only that many bytes of UB are left for the scenario."""
    wanted = inspect.signature(scenario).parameters

    @T.prim_func
    def main(
        X: T.Tensor((8, 64)),
        Y: T.Tensor((16, 64)),
        M: T.Tensor((8, 16, 16)),
        R: T.Tensor((8, 16, 16)),
        n: T.int32,
    ):
        with T.MixedKernel(1, sids=1 + ("sid" in wanted)) as (_, sid):
            if room:
                ballast = T.alloc_shared(((UB_BYTES - room) // 4,), "float32")
                ballast[0] = R[0, 0, 0]
            names = {"T": T, "X": X, "Y": Y, "M": M, "R": R, "n": n, "sid": sid}
            call(
                T.macro(scenario),
                wanted,
                names,
                lambda scope, shape: getattr(T, f"alloc_{scope}")(shape, "float32"),
            )
            if room:
                R[0, 0, 0] = ballast[0]

    return tilelang.compile(main, target="ascend")


def check(scenario, kernel):
    want = meaning(scenario)
    assert not any(np.isnan(each).any() for each in want.values()), "the scenario reads what it never wrote"
    assert any(not np.array_equal(want[name], each) for name, each in tensors().items())
    for order in range(ORDERS):
        got = tensors()
        simulate(kernel, *got.values(), seed=order)
        np.testing.assert_equal(got, want)


@scenarios_of(versions, orders, lifetimes, cores)
def test_it_means_what_it_would_in_order(scenario, check_source):
    check(scenario, kernel := compiled(scenario))
    check_source(kernel)


@scenarios_of(lifetimes)
def test_with_room_for_one_tile_it_is_right_or_refused(scenario):
    try:
        kernel = compiled(scenario, room=64 * 4)
    except tilelang.CompileError as refusal:
        assert refusal.code == "ascend-capacity" and scenario.__name__ not in lifetimes.APART, refusal
    else:
        check(scenario, kernel)
