"""Sums of products of narrow integers, whose signs NVRTC loses if it chooses `dp2a` or `dp4a` itself."""

import itertools

import numpy as np
import pytest

import tilelang
import tilelang.language as T

ROWS = 32
WORDS = np.random.default_rng(0).integers(-(2**31), 2**31, ROWS, dtype=np.int32)
BYTES = np.random.default_rng(1).integers(-128, 128, (ROWS, 4), dtype=np.int8)


@pytest.fixture(params=["sm_80", "sm_100a"])
def build(request, monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    return lambda func: tilelang.compile(func, out_idx=-1, target=f"cuda -arch={request.param}")


def field(word, first, bits):
    return word << (32 - first - bits) >> (32 - bits)


@pytest.mark.parametrize("weights", [None, (3, 5, -7, 9)])
@pytest.mark.parametrize(("terms", "bits"), [(2, 4), (2, 8), (2, 12), (4, 4), (4, 8)])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_signed_fields_of_a_word(build, weights, terms, bits, dtype):
    @T.prim_func
    def main(w: T.Tensor(ROWS, "int32"), x: T.Tensor((ROWS, 4), "int8"), y: T.Tensor(ROWS, dtype)):
        with T.Kernel(1, threads=ROWS):
            t = T.get_thread_binding()
            y[t] = sum(
                T.cast(field(w[t], 32 // terms * k, bits), dtype)
                * (weights[k] if weights else T.cast(x[t, k], dtype))
                for k in range(terms)
            )

    want = sum(
        field(WORDS, 32 // terms * k, bits) * (weights[k] if weights else BYTES[:, k]) for k in range(terms)
    )
    np.testing.assert_array_equal(build(main)(WORDS, BYTES), want)


def test_dp4a_of_unpacked_nibbles(build):
    @T.prim_func
    def main(w: T.Tensor(ROWS, "int32"), x: T.Tensor((ROWS, 4), "int8"), y: T.Tensor(ROWS, "int32")):
        with T.Kernel(1, threads=ROWS):
            t = T.get_thread_binding()
            unpacked = T.alloc_local(4, "int8")
            for k in T.unroll(4):
                unpacked[k] = field(w[t], 8 * k, 4)
            y[t] = 0
            T.dp4a(unpacked[0], x[t, 0], y[t])

    want = sum(field(WORDS, 8 * k, 4) * BYTES[:, k] for k in range(4))
    np.testing.assert_array_equal(build(main)(WORDS, BYTES), want)


@pytest.mark.parametrize(("left", "right"), list(itertools.product(["int8", "uint8"], repeat=2)))
def test_dp4a_of_words_is_one_instruction(build, left, right):
    @T.prim_func
    def main(a: T.Tensor((ROWS, 4), left), b: T.Tensor((ROWS, 4), right), y: T.Tensor(ROWS, "int32")):
        with T.Kernel(1, threads=ROWS):
            t = T.get_thread_binding()
            row, column = T.alloc_local(4, left), T.alloc_local(4, right)
            for k in T.vectorized(4):
                row[k] = a[t, k]
                column[k] = b[t, k]
            y[t] = 7
            T.dp4a(row[0], column[0], y[t])

    a, b = WORDS.view(left).reshape(ROWS, 4), BYTES.view(right)
    kernel = build(main)
    np.testing.assert_array_equal(kernel(a, b), 7 + (a.astype(int) * b).sum(1))
    opcodes = [
        line.split()[0].partition(".")[0] for line in kernel._ptx().decode().splitlines() if line.strip()
    ]
    assert opcodes.count("dp4a") == 1
    assert not {"prmt", "bfi", "bfe", "or"} & set(opcodes)
