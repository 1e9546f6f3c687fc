"""The C functions of `tilelang.quantize`, whose forms for the CPU and for a GPU must give the same bits."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tilelang
import tilelang.language as T
from tilelang import quantize

COUNT = 64
SCALES = np.float16([0.1, -3.3])
PLAIN = [(out, bits, signed) for out in ("float16", "int8") for bits in (1, 2, 4) for signed in (False, True)]


@pytest.fixture(params=["c", "cuda -arch=sm_80"])
def decode(request, monkeypatch):
    """Runs decoders in one kernel, each with its row of `packed`, its `operands` and a count."""
    monkeypatch.setenv("TILELANG_SIMULATE", "1")

    def decode(decoders, packed, numbers=SCALES, integers=(0, 0)):
        numbers, integers = np.float16(numbers), np.uint8(integers)

        @T.prim_func
        def main(
            x: T.Tensor((len(packed), 32), T.uint8),
            floats: T.Tensor(numbers.shape, T.float16),
            zeros: T.Tensor((2,), T.uint8),
            y: T.Tensor((len(packed), 2 * COUNT), T.uint8),
        ):
            with T.Kernel(1, threads=1):
                T.import_source("".join({each["c_source"]: None for each, _ in decoders}))
                for row, (each, operands) in enumerate(decoders):
                    places = T.address_of(x[row, 0]), T.address_of(y[row, 0])
                    T.call_extern("handle", each["func_name"], *places, *operands(floats, zeros))

        rows = np.stack([np.resize(np.asarray(each).view(np.uint8), 32) for each in packed])
        results = np.zeros((len(packed), 2 * COUNT), np.uint8)
        tilelang.compile(main, target=request.param)(rows, numbers, integers, results)
        return results

    return decode


def weights(bits, out):
    fields = np.random.default_rng(bits).permutation(COUNT) % 2**bits
    return fields, quantize.interleave_weight(
        quantize.general_compress(torch.tensor(fields), bits), bits, out
    )


def test_every_width_and_sign(decode):
    forms = [(*form, COUNT) for form in PLAIN] + [("float16", 4, True, 11), ("int8", 2, True, 21)]
    decoders = [
        (quantize.get_lop3_intrin_group(out, "int" if signed else "uint", bits), lambda *_, n=count: [n])
        for out, bits, signed, count in forms
    ]
    results = decode(decoders, [weights(bits, out)[1] for out, bits, *_ in forms])
    for (out, bits, signed, count), row in zip(forms, results, strict=True):
        want = weights(bits, out)[0]
        if signed:
            want = 2 * want - 1 if bits == 1 else want - 2 ** (bits - 1) + ((bits, out) == (4, "int8"))
        assert row.tobytes() == want[:count].astype(out).tobytes().ljust(2 * COUNT, b"\0"), (
            out,
            bits,
            signed,
        )


def test_two_bits_to_int4(decode):
    fields, packed = weights(2, "int4")
    (row,) = decode([(quantize.get_lop3_intrin_group("int4", "uint", 2), lambda *_: [COUNT])], [packed])
    assert row[: COUNT // 2].tolist() == (fields[::2] | fields[1::2] << 4).tolist()


@pytest.mark.parametrize("bits", [2, 4])
def test_scales_and_zeros_round_as_float16_does(decode, bits):
    zeros, integers = np.float16([2.7, 6e-8]), (0x31, 0x23)
    fields, packed = weights(bits, "float16")
    decoders, wanted = [], []
    for scope in ("local", "warp"):
        half = np.arange(COUNT) // (COUNT // 2) * (scope == "warp")
        scale, zero = SCALES.astype(float)[half], zeros.astype(float)[half]
        whole = np.array(integers)[half] >> bits & 2**bits - 1 if scope == "warp" else integers[0]
        offsets = [1] * (scope == "warp")
        for mode, want, more in [
            ("", fields * scale, lambda f, z, o=offsets: o),
            ("original", np.float16(fields - zero) * scale, lambda f, z, o=offsets: [T.address_of(f[2]), *o]),
            ("rescale", fields * scale - zero, lambda f, z, o=offsets: [T.address_of(f[2]), *o]),
            ("quantized", (fields - whole) * scale, lambda f, z, o=offsets: [T.address_of(z[0]), *o * 3]),
        ]:
            each = quantize.get_lop3_intrin_group(
                "float16", "uint", bits, "int8", True, bool(mode), mode, scope
            )
            decoders.append((each, lambda f, z, more=more: [T.address_of(f[0]), *more(f, z), COUNT]))
            wanted.append(np.float16(want))
    results = decode(decoders, [packed] * len(decoders), [*SCALES, *zeros], integers)
    np.testing.assert_array_equal(results.view(np.uint16), np.stack(wanted).view(np.uint16))


def test_float4_to_bfloat16(decode):
    codes = np.random.default_rng(0).permutation(COUNT).reshape(-1, 4) % 16
    # Where the sign, the two bits of the exponent and the digit of each of four values are.
    places = np.array([[15, 8, 7, 6], [12, 5, 4, 3], [9, 2, 1, 0], [14, 11, 10, 13]])
    halfwords = ((codes[..., None] >> np.arange(3, -1, -1) & 1) << places).sum((1, 2)).astype(">u2")
    (row,) = decode([(quantize.get_mxfp_intrin_group(use_twiddling=True), lambda *_: [8])], [halfwords])
    assert row.tobytes() == codes.astype(np.uint8).view(ml_dtypes.float4_e2m1fn).astype("bfloat16").tobytes()


def test_a_gpu_decodes_in_pairs_and_keeps_its_producer():
    decoder = quantize.get_lop3_intrin_group("float16")

    @T.prim_func
    def main(x: T.Tensor((256, 32), T.uint8), y: T.Tensor((64, 64))):
        with T.Kernel(1, threads=128):
            T.import_source(decoder["c_source"])
            packed, a = T.alloc_shared((64, 32), T.uint8), T.alloc_shared((64, 64), T.float16)
            mine, halves = T.alloc_local((16,), T.uint8), T.alloc_local((32,), T.float16)
            c, thread = T.alloc_fragment((64, 64), T.float32), T.get_thread_binding()
            T.clear(c)
            for k in T.Pipelined(4, num_stages=2):
                T.copy(x[k * 64, 0], packed)
                T.copy(packed[thread // 2, thread % 2 * 16], mine)
                T.call_extern("handle", decoder["func_name"], mine.data, halves.data, 32)
                T.copy(halves, a[thread // 2, thread % 2 * 32])
                T.gemm(a, a, c)
            T.copy(c, y)

    ptx = tilelang.compile(main, target="cuda -arch=sm_90a").ptx
    assert "cp.async.bulk.tensor" in ptx and "cvt.rn.f16" not in ptx
    assert ptx.count("lop3.b32") == ptx.count("sub.rn.f16x2") == 16
