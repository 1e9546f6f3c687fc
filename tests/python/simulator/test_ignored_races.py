"""Going on past a race that the user knows of."""

import numpy as np
import pytest
from ptx_sources import run_cuda

import tilelang
import tilelang.language as T
from tilelang import simulator


@pytest.fixture(autouse=True)
def simulate(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


@tilelang.jit(target="cuda", pass_configs={"tl.disable_data_race_check": True})
def helper(races):
    @T.prim_func
    def count(A: T.Tensor((2,), "int32")):
        with T.Kernel(4, threads=1):
            A[0] += 1
            if races == 2:
                A[1] += 1

    return count


def line_of_first_race():
    with pytest.raises(simulator.Fault, match="TILELANG_IGNORE_RACES=test_ignored_races.py:") as report:
        helper(2)(np.zeros(2, np.int32))
    return report.value.places[0][1]


@pytest.mark.parametrize(
    "place", [helper, "count", "count_kernel", "test_ignored_races.py", __file__ + ":1-99"]
)
def test_a_whole_kernel(place):
    a = np.zeros(2, np.int32)
    with simulator.ignore_races(place):
        helper(2)(a)
    assert a.min() >= 1
    assert line_of_first_race()


def test_a_line_leaves_other_races_to_be_found(monkeypatch):
    line = line_of_first_race()
    monkeypatch.setenv("TILELANG_IGNORE_RACES", f"other_kernel, test_ignored_races.py:{line},")
    helper(1)(np.zeros(2, np.int32))
    with pytest.raises(simulator.Fault, match=r"two accesses to `A\[1\]`"):
        helper(2)(np.zeros(2, np.int32))


@pytest.mark.parametrize("place", ["coun", "ignored_races.py", "test_ignored_races.py:1"])
def test_other_places_hide_nothing(place):
    with simulator.ignore_races(place):
        assert line_of_first_race()


def test_the_loser_may_read_what_is_not_yet_written_but_may_not_stray():
    body = "__shared__ int s[64]; s[t] = t; out[t + shift] = s[63 - t];"
    out = np.zeros(64, np.int32)
    with simulator.ignore_races("k"):
        run_cuda("int* out, int shift", body, out, np.int32(0), block=64)
        assert (out[32:] == np.arange(31, -1, -1)).all()
        with pytest.raises(simulator.Fault, match="out-of-bounds"):
            run_cuda("int* out, int shift", body, out, np.int32(1), block=64)


@pytest.mark.parametrize("place, error", [("kernel.py:x", ValueError), ("", ValueError), (3, TypeError)])
def test_a_place_that_makes_no_sense_is_refused(place, error):
    with pytest.raises(error, match="kernel.py:31"), simulator.ignore_races(place):
        pass
