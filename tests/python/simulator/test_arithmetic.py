"""Single instructions and NVIDIA's maths library, against Python's exact numbers and NumPy."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from ptx_sources import run_cuda

from tilelang.simulator import run_ptx

COUNT = 1024
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


def evaluate(code, result_dtype, *inputs):
    """Runs PTX that computes `d` from `a`, `b`, `c` and `e`, once for each element."""
    out = np.zeros(len(inputs[0]), result_dtype)
    arrays = dict(zip("dabce", (out, *inputs), strict=False))

    def access(name):
        width = 8 * arrays[name].itemsize
        move = f"st.global.b{width} [at], d" if name == "d" else f"ld.global.b{width} {name}, [at]"
        return f"ld.param.u64 at, [{name}_]; mad.wide.u32 at, i, {width // 8}, at; {move};"

    ptx = f""".version 8.0 .target sm_90 .address_size 64
        .entry k({", ".join(f".param .u64 {name}_" for name in arrays)}) {{
          .reg .b32 i, lane; .reg .b64 at; .reg .pred p, q;
          {"".join(f".reg .b{max(16, 8 * array.itemsize)} {name};" for name, array in arrays.items())}
          mov.u32 i, %ctaid.x; mov.u32 lane, %tid.x; mad.lo.u32 i, i, 32, lane;
          {"".join(map(access, list(arrays)[1:]))} {code}; {access("d")}
        }}"""
    run_ptx(ptx, "k", grid=len(out) // 32, block=32, args=list(arrays.values()))
    return out


def integers(dtype, seed):
    """Of every magnitude, with many edge cases."""
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    values = random.integers(limits.min, limits.max, COUNT, dtype, endpoint=True)
    values >>= random.integers(0, limits.bits, COUNT, dtype)
    values[::3] = random.choice(
        np.array([limits.min, limits.max, 0, 1, limits.min and -1], dtype), len(values[::3])
    )
    return values


def integer_dtype(name):
    return np.dtype(f"{'i' if name[0] == 's' else 'u'}{int(name[1:]) // 8}")


def wrapped(values, dtype):
    return np.array([int(value) % 2 ** (8 * dtype.itemsize) for value in values], np.uint64).astype(dtype)


def truncated(a, b):
    return int(Fraction(a, b)) if b else -1


INTEGER_OPERATIONS = {
    "add.{} d, a, b": lambda a, b, c, bits: a + b,
    "sub.{} d, a, b": lambda a, b, c, bits: a - b,
    "mul.lo.{} d, a, b": lambda a, b, c, bits: a * b,
    "mad.hi.{} d, a, b, c": lambda a, b, c, bits: (a * b >> bits) + c,
    "div.{} d, a, b": lambda a, b, c, bits: truncated(a, b),
    "rem.{} d, a, b": lambda a, b, c, bits: a - truncated(a, b) * b if b else -1,
    "min.{} d, a, b": lambda a, b, c, bits: min(a, b),
    "max.{} d, a, b": lambda a, b, c, bits: max(a, b),
    "sad.{} d, a, b, c": lambda a, b, c, bits: abs(a - b) + c,
    "setp.le.{0} p, a, b; selp.{0} d, a, c, p": lambda a, b, c, bits: a if a <= b else c,
    "setp.ne.{0} p, a, c; setp.gt.and.{0} p|q, a, b, !p; selp.{0} d, 1, 2, q": (
        lambda a, b, c, bits: 1 if a <= b and a == c else 2
    ),
    "cvt.u32.{0} lane, b; and.b32 lane, lane, 127; shr.{0} d, a, lane": lambda a, b, c, bits: a >> (b & 127),
}


@pytest.mark.parametrize("name", ["u16", "s16", "u32", "s32", "u64", "s64"])
def test_integer_arithmetic(name):
    dtype = integer_dtype(name)
    inputs = [integers(dtype, seed) for seed in range(3)]
    for code, reference in INTEGER_OPERATIONS.items():
        expected = [reference(*map(int, values), 8 * dtype.itemsize) for values in zip(*inputs, strict=True)]
        actual = evaluate(code.format(name), dtype, *inputs)
        np.testing.assert_array_equal(actual, wrapped(expected, dtype), code)


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def bytes_of(value):
    return [value >> 8 * i & 255 for i in range(4)]


def permuted(a, b, c):
    source = bytes_of(a) + bytes_of(b)
    picks = [(source[c >> 4 * i & 7], c >> 4 * i & 8) for i in range(4)]
    return sum((255 * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(picks))


def signed_field(a, b, c):
    return signed(signed(a, 32) >> (b & 255), c & 255) if c & 255 else 0


WORD_OPERATIONS = {
    "shl.b32 d, a, b": lambda a, b, c: a << min(b, 32),
    "shf.l.wrap.b32 d, a, b, c": lambda a, b, c: (b << 32 | a) << c % 32 >> 32,
    "shf.r.clamp.b32 d, a, b, c": lambda a, b, c: (b << 32 | a) >> min(c, 32),
    "bfe.u32 d, a, b, c": lambda a, b, c: (a >> (b & 255)) % 2 ** (c & 255),
    "bfe.s32 d, a, b, c": signed_field,
    "bfi.b32 d, a, b, 5, 9": lambda a, b, c: b & ~(511 << 5) | (a & 511) << 5,
    "bmsk.clamp.b32 d, a, b": lambda a, b, c: 2 ** min(b, 32) - 1 << min(a, 32),
    "szext.wrap.s32 d, a, b": lambda a, b, c: signed(a, b % 32) if b % 32 else 0,
    "prmt.b32 d, a, b, c": permuted,
    "prmt.b32.f4e d, a, b, c": lambda a, b, c: (b << 32 | a) >> 8 * (c & 3),
    "lop3.b32 d, a, b, c, (0xf0 & 0xcc) | 0xaa": lambda a, b, c: a & b | c,
    "popc.b32 d, a": lambda a, b, c: a.bit_count(),
    "clz.b32 d, a": lambda a, b, c: 32 - a.bit_length(),
    "brev.b32 d, a": lambda a, b, c: int(f"{a:032b}"[::-1], 2),
    "bfind.s32 d, a": lambda a, b, c: max(signed(a, 32), ~signed(a, 32)).bit_length() - 1,
    "fns.b32 d, a, 0, 2": lambda a, b, c: ([i for i in range(32) if a >> i & 1] + [-1, -1])[1],
    "abs.s32 d, a": lambda a, b, c: abs(signed(a, 32)),
    "add.sat.s32 d, a, b": lambda a, b, c: min(max(signed(a, 32) + signed(b, 32), -(2**31)), 2**31 - 1),
    "mul24.hi.s32 d, a, b": lambda a, b, c: signed(a, 24) * signed(b, 24) >> 16,
    "add.cc.u32 d, a, b; addc.u32 d, c, 0": lambda a, b, c: c + (a + b >> 32),
    "sub.cc.u32 d, a, b; subc.u32 d, c, 0": lambda a, b, c: c - (a < b),
    "mad.lo.cc.u32 d, a, b, c; madc.hi.u32 d, a, b, 0": lambda a, b, c: a * b + c >> 32,
    "dp4a.s32.u32 d, a, b, c": lambda a, b, c: (
        c + sum(map(lambda x, y: signed(x, 8) * y, bytes_of(a), bytes_of(b)))
    ),
    "cvt.sat.u8.s32 d, a": lambda a, b, c: min(max(signed(a, 32), 0), 255),
    "cvt.s8.u32 d, a": lambda a, b, c: signed(a, 8),
    "cvt.pack.sat.u16.s32 d, 7, a": lambda a, b, c: 7 << 16 | min(max(signed(a, 32), 0), 65535),
}


@pytest.mark.parametrize("code", WORD_OPERATIONS)
def test_word_operations(code):
    dtype = np.dtype(np.uint32)
    inputs = [integers(dtype, seed) for seed in range(3)]
    expected = [WORD_OPERATIONS[code](*map(int, values)) for values in zip(*inputs, strict=True)]
    np.testing.assert_array_equal(evaluate(code, dtype, *inputs), wrapped(expected, dtype))


ROUND = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


def rounded(exact, dtype, mode):
    """The float that a fraction rounds to."""
    limits = ml_dtypes.finfo(dtype)
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, limits.minexp) - limits.nmant)
    value = ROUND[mode](exact / step) * step
    if abs(value) <= float(limits.max):
        return float(value)
    inward = mode in ("rz", "rm" if value > 0 else "rp")
    return (float(limits.max) if inward else math.inf) * (1 if value > 0 else -1)


def finite(dtype, seed):
    """Half from the whole range and half near one, where sums cancel and tie."""
    random = np.random.default_rng(seed)
    with np.errstate(invalid="ignore"):
        values = np.frombuffer(random.bytes(COUNT * np.dtype(dtype).itemsize), dtype).astype(np.float64)
    values[::2] = random.standard_normal(COUNT // 2)
    return np.where(np.isfinite(values) & (values != 0), values, 1).astype(dtype)


def fractions(array):
    return [Fraction(value) for value in array.astype(object if array.dtype.kind in "iu" else float)]


@pytest.mark.parametrize("name", FLOATS)
def test_float_arithmetic_rounds_once(name):
    dtype, narrow = FLOATS[name], name.endswith("16")
    inputs = [finite(dtype, seed) for seed in range(3)]
    operations = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "fma": lambda a, b, c: a * b + c,
    }
    for opcode, exact in (operations if narrow else {**operations, "div": operator.truediv}).items():
        used = inputs[: 3 if opcode == "fma" else 2]
        results = list(map(exact, *map(fractions, used)))
        for mode in ["rn"] if narrow else ROUND:
            operands = ", ".join("abc"[: len(used)])
            actual = evaluate(f"{opcode}.{mode}.{name} d, {operands}", dtype, *used)
            np.testing.assert_array_equal(
                actual.astype(float), [rounded(x, dtype, mode) for x in results], opcode
            )
        if narrow:
            pairs = evaluate(
                f"{opcode}.rn.{name}x2 d, {operands}", np.uint32, *(x.view(np.uint32) for x in used)
            )
            assert pairs.tobytes() == actual.tobytes()


@pytest.mark.parametrize("source", ["f64", "f32", "f16", "bf16", "s64", "u64", "s32", "u16"])
@pytest.mark.parametrize("target", FLOATS)
def test_conversions_to_float(source, target):
    values = finite(FLOATS[source], 0) if source in FLOATS else integers(integer_dtype(source), 0)
    for mode in ROUND:
        actual = evaluate(f"cvt.{mode}.{target}.{source} d, a", FLOATS[target], values)
        expected = [rounded(value, FLOATS[target], mode) for value in fractions(values)]
        np.testing.assert_array_equal(actual.astype(float), expected, mode)


@pytest.mark.parametrize("source", ["f64", "f32", "f16"])
@pytest.mark.parametrize("target", ["s8", "u16", "s32", "u32", "s64", "u64"])
def test_conversions_to_integer_saturate(source, target):
    values, limits = finite(FLOATS[source], 0), np.iinfo(integer_dtype(target))
    values[:4] = [0.5, 1.5, -2.5, 2.5]
    for mode, to_integer in ROUND.items():
        expected = [min(max(to_integer(value), limits.min), limits.max) for value in fractions(values)]
        assert evaluate(f"cvt.{mode}i.{target}.{source} d, a", limits.dtype, values).tolist() == expected


@pytest.mark.parametrize(
    ("name", "dtype"), [("e4m3", ml_dtypes.float8_e4m3fn), ("e5m2", ml_dtypes.float8_e5m2)]
)
def test_float8(name, dtype):
    every = np.arange(256, dtype=np.uint8)
    halves = evaluate(f"cvt.rn.f16x2.{name}x2 d, a", np.uint32, every.view(np.uint16))
    np.testing.assert_array_equal(halves.view(np.float16), every.view(dtype).astype(np.float16))

    low, high, largest = finite(np.float32, 0), finite(np.float32, 1), float(ml_dtypes.finfo(dtype).max)
    pairs = evaluate(f"cvt.rn.satfinite.{name}x2.f32 d, a, b", np.uint16, high, low)
    assert pairs.tobytes() == np.stack([low, high], 1).clip(-largest, largest).astype(dtype).tobytes()


@pytest.mark.parametrize(
    ("code", "bits"),
    [
        ("min.f32 d, 0f7FC00000, 1.0", 0x3F800000),
        ("min.NaN.f32 d, 0fFFC00000, 1.0", 0x7FFFFFFF),
        ("min.f32 d, 0.0, -0.0", 0x80000000),
        ("max.f32 d, -0.0, 0.0", 0),
        ("mul.f32 d, 0f7F800000, 0.0", 0x7FFFFFFF),
        ("add.ftz.f32 d, 0f00000001, 0f00800000", 0x00800000),
        ("mul.ftz.f32 d, 0f80800000, 0.5", 0x80000000),
        ("add.sat.f32 d, 0.75, 0.75", 0x3F800000),
        ("div.approx.f32 d, 0f7F000000, 0f7F000000", 0),
        ("copysign.f32 d, -1.0, 2.0", 0xC0000000),
        ("cvt.sat.f32.f32 d, 0f7FC00000", 0),
        ("cvt.rzi.s32.f32 d, 0f7FC00000", 0),
        ("cvt.rzi.s32.f64 d, 0d7FF8000000000000", 0x80000000),
        ("cvt.rni.f32.f32 d, 2.5", 0x40000000),
        ("cvt.rna.tf32.f32 d, 0f3F801000", 0x3F802000),
        ("cvt.rn.f16x2.f32 d, 1.0, 0f7F800000", 0x3C007C00),
        ("cvt.rn.relu.satfinite.bf16x2.f32 d, -1.0, 0f7F800000", 0x00007F7F),
        ("neg.f16x2 d, 0x3C00BC00", 0xBC003C00),
        ("set.ltu.u32.f16x2 d, 0x7FFF3C00, 0", 0xFFFF0000),
        ("setp.ne.f32 p, 0f7FC00000, 1.0; selp.b32 d, 1, 0, p", 0),
        ("testp.subnormal.f32 p, 0f00000001; selp.b32 d, 1, 0, p", 1),
        ("slct.u32.f32 d, 1, 2, -0.0", 1),
    ],
)
def test_special_values(code, bits):
    assert evaluate(code, np.uint32, np.zeros(32, np.uint32))[0] == bits


MATHS = {
    "sin(x)": math.sin,
    "tan(x)": math.tan,
    "atan2(x, 0.25)": lambda x: math.atan2(x, 0.25),
    "exp(x)": math.exp,
    "expm1(x)": math.expm1,
    "log(x)": math.log,
    "log1p(x)": math.log1p,
    "log2(x)": math.log2,
    "pow(x, x)": lambda x: x**x,
    "tanh(x)": math.tanh,
    "sinh(x)": math.sinh,
    "asinh(x)": math.asinh,
    "erf(x)": math.erf,
    "erfc(x)": math.erfc,
    "tgamma(x)": math.gamma,
    "cbrt(x)": np.cbrt,
    "fmod(x, 0.375)": lambda x: math.fmod(x, 0.375),
    "hypot(x, 3)": lambda x: math.hypot(x, 3),
    "rsqrt(x)": lambda x: x**-0.5,
    "round(x)": lambda x: math.floor(x + 0.5),
    "cos(ldexp(x, 40))": lambda x: math.cos(x * 2**40),
}


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_maths_library(name, dtype):
    x = np.random.default_rng(0).uniform(0.01, 8, 256).astype(dtype)
    y = np.zeros((len(MATHS), 256), dtype)
    suffix = "f" if dtype is np.float32 else ""
    body = "".join(
        f"y[{row} * 256 + t] = {call.replace('(', suffix + '(')};" for row, call in enumerate(MATHS)
    )
    run_cuda(f"{name}* in, {name}* y", f"const {name} x = in[t]; {body}", x, y, block=256)
    for actual, (call, reference) in zip(y, MATHS.items(), strict=True):
        expected = [reference(value) for value in x.tolist()]
        np.testing.assert_allclose(actual, expected, rtol=8 * np.finfo(dtype).eps, err_msg=call)
