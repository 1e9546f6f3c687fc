"""The CuTe algebra and the plans for tensor memory, against enumeration."""

import itertools
import math
import random

import pytest

import tilelang
from tilelang import _core, _ffi_api, tvm
from tilelang.layout import Layout, SwizzleMode, cute, make_wgmma_swizzled_layout

parse = cute.Layout.parse


def values(layout):
    return [layout(x) for x in range(cute.size(layout))]


def random_layout(rng, gaps=(1, 1, 1, 2, 3)):
    """Injective, with its modes in any order and some of them nested."""
    modes, below = [], 1
    for _ in range(rng.randint(1, 4)):
        extent, stride = rng.choice([1, 2, 2, 3, 4]), below * rng.choice(gaps)
        modes.append(cute.make_layout(extent, stride))
        below = stride * extent
    rng.shuffle(modes)
    return cute.make_layout([cute.make_layout(modes[:2]), *modes[2:]] if rng.random() < 0.5 else modes)


@pytest.mark.parametrize("seed", range(4))
def test_laws(seed):
    rng = random.Random(seed)
    for a in (random_layout(rng) for _ in range(60)):
        image = values(a)
        assert parse(str(a)) == a
        assert values(cute.coalesce(a)) == values(cute.flatten(a)) == image
        assert cute.cosize(a) == max(image) + 1
        assert [cute.left_inverse(a)(y) for y in image] == list(range(len(image)))
        run = next(y for y in itertools.count() if y not in image)
        assert [image[x] for x in values(cute.right_inverse(a))] == list(range(run))

        filled = sorted(values(cute.make_layout([a, cute.complement(a, 500)])))
        assert filled == list(range(len(filled))) and len(filled) >= 500
        assert values(cute.Layout.from_tilelang(a.to_tilelang())) == image


def test_composition_is_right_or_refused():
    rng, composed = random.Random(0), 0
    for _ in range(1500):
        a, b = random_layout(rng), cute.make_layout(rng.randint(1, 12), rng.randint(0, 6))
        if cute.cosize(b) > cute.size(a):
            continue
        try:
            result = cute.composition(a, b)
        except tilelang.CompileError:
            continue
        composed += 1
        assert values(result) == [a(x) for x in values(b)]
    assert composed > 300


def test_tilings():
    rng = random.Random(0)
    for _ in range(60):
        block, tiler = random_layout(rng, gaps=[1]), random_layout(rng)
        expected = [x + cute.size(block) * y for y in values(tiler) for x in values(block)]
        whole = cute.logical_product(block, tiler)
        assert values(whole) == values(cute.tiled_product(block, tiler)) == expected
        assert sorted(values(cute.blocked_product(block, tiler))) == sorted(expected)
        assert values(cute.logical_divide(whole, cute.make_layout(cute.size(block)))) == expected


def test_symbolic_layouts_agree_with_their_instances():
    n, s = tvm.tirx.Var("n", "int32"), tvm.tirx.Var("s", "int32")
    known = tvm.arith.Analyzer()
    known.bind(n, 6)
    known.bind(s, 7)

    def divided(n, s):
        return cute.logical_divide(cute.make_layout((4, n), (s, 100)), cute.make_layout(2))

    assert [int(known.simplify(divided(n, s)(x))) for x in range(24)] == values(divided(6, 7))


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda: cute.make_layout((2, 3), (1,)), "not nested alike"),
        (lambda: cute.make_layout((2, 0)), "must be positive"),
        (lambda: cute.make_layout((2**40, 2**40, 2)), "beyond 64 bits"),
        (lambda: parse("(2,3:(1,2)"), "expected `,` at character 5"),
        (lambda: parse("(" * 1000), "less nesting"),
        (lambda: parse("(2,3):(1,2)")((1, 1, 1)), "not a coordinate"),
        (lambda: cute.composition(parse("(4,3):(3,1)"), parse("3:3")), "do not divide"),
        (lambda: cute.complement(parse("(4,2):(1,2)"), 16), "overlap"),
        (lambda: cute.left_inverse(parse("(4,2):(1,2)")), "no left inverse"),
        (
            lambda: cute.restrict(parse("((4,4)):((1,8))"), [tvm.ir.Range(2, 6)]),
            "no layout is the 4 elements",
        ),
        (lambda: cute.Swizzle(3, 0, 3).recast(8, 16), "cut apart"),
    ],
)
def test_refusals(misuse, complaint):
    with pytest.raises(tilelang.CompileError, match=complaint):
        misuse()


@pytest.mark.parametrize(("columns", "mode"), [(8, 0), (48, 1), (96, 2), (192, 3)])
def test_swizzles_are_recovered(columns, mode):
    buffer = tvm.tirx.decl_buffer((16, columns), "float16")
    layout = make_wgmma_swizzled_layout(buffer)
    assert cute.ComposedLayout.from_tilelang(layout, buffer).swizzle.to_swizzle_mode() is SwizzleMode(mode)
    found = cute.ComposedLayout.from_tilelang(layout)
    for index in itertools.product(range(16), range(0, columns, 7)):
        plain = found.layout(index)
        assert layout.map_linearized_forward_index(index) == plain ^ (plain >> 6 & (1 << mode) - 1) << 3
    assert cute.ComposedLayout.from_tilelang(Layout((6,), lambda i: i * 5 % 6)) is None


def test_the_analyzer_refuses_near_misses():
    known = tvm.arith.Analyzer()
    t, r, free = (tvm.tirx.Var(name, "int32") for name in "trf")
    known.bind(t, tvm.ir.Range(0, 32))
    known.bind(r, tvm.ir.Range(1, 9))
    assert known.can_prove_equal((t * 8 + r - 1) // 8, t)
    assert known.can_prove_equal(t // 4 * 4 + t % 4, t)
    assert known.can_prove(t + r < 40)
    assert not known.can_prove_equal((t * 8 + r) // 8, t)
    assert not known.can_prove_equal(t % 31, t)
    assert not known.can_prove_equal(free % 32, free)
    assert not known.can_prove_equal(t // 4 + t % 4 * 8, t)
    assert not known.can_prove(t + r < 39)


# The datapaths, width and registers of one repetition, and where lane t has its register j.
ATOMS = {
    "32dp32b": (32, 1, 1, lambda t, j: (t, 0)),
    "16dp64b": (16, 2, 1, lambda t, j: (t // 4 + 8 * (t % 2), t // 2 % 2)),
    "16dp128b": (16, 4, 2, lambda t, j: (t // 4 + 8 * j, t % 4)),
    "16dp256b": (16, 8, 4, lambda t, j: (t // 4 + 8 * (j // 2), 2 * (t % 4) + j % 2)),
}


@pytest.mark.parametrize("atom", ATOMS)
@pytest.mark.parametrize(
    ("tile", "per_warp", "run", "starts", "warpgroups", "packed"),
    [
        ("(128,16):(1@0,1@1)", 32, 16, [0], 2, 1),
        ("(16,128):(1@1,1@0)", 32, 16, [0], 1, 2),
        ("(128,24):(1@0,1@1)", 32, 24, [0], 3, 1),
        ("(128,12):(1@0,1@1)", 32, 12, [0], 1, 1),
        ("((16,4),16):((1@0,32@0),1@1)", 16, 16, [0], 2, 1),
        ("(64,(8,2)):(1@0,(1@1,64@0))", 32, 8, [0], 1, 1),
        ("(3,128,8):(20@1,1@0,1@1)", 32, 8, [0, 20, 40], 1, 1),
        ("(2,128,4):(4@1,1@0,1@1)", 32, 8, [0], 1, 1),
    ],
)
def test_each_register_holds_the_cell_that_the_instruction_gives_it(
    atom, tile, per_warp, run, starts, warpgroups, packed
):
    height, width, registers, place = ATOMS[atom]
    repetitions, spare = divmod(run, width * packed * warpgroups)
    plan = _core.cute.expand_tcgen05_layout(atom, parse(tile), 128 * warpgroups, packed)
    if height > per_warp or spare or (height == 16 and repetitions.bit_count() != 1):
        assert plan is None
        return
    plan = _ffi_api.Tcgen05CopyPlan(*plan)
    extents = len(starts), per_warp // height, repetitions, registers, packed
    expected = {}
    for thread in range(128 * warpgroups):
        for value, (issue, upper, n, j, partner) in enumerate(itertools.product(*map(range, extents))):
            datapath, column = place(thread % 32, j)
            column += (thread // 128 * repetitions + n) * width
            expected[thread, value] = (
                datapath + thread % 128 // 32 * 32 + 16 * upper,
                starts[issue] + column * packed + partner,
            )
    assert dict(zip(values(plan.fragment), values(parse(tile)), strict=True)) == expected
    assert [parse(tile)(x) for x in values(plan.rest_domain)] == [(0, start) for start in starts]
    assert (plan.num_chunks_each_wg, plan.vals_per_issue) == (repetitions, math.prod(extents[1:]))


@pytest.mark.parametrize(
    "tile", ["(64,8):(1@0,1@1)", "(256,8):(1@0,1@1)", "(128,8,2):(1@0,1@1,4@1)", "(128,8):(1@0,0)"]
)
def test_tiles_that_no_atom_covers(tile):
    for atom in ATOMS:
        meta = getattr(_ffi_api, f"get_tcgen05_meta_st_{atom}")()
        assert _ffi_api.ExpandTcgen05Layout(meta, parse(tile), 128) is None
    with pytest.raises(tilelang.CompileError, match="whole warpgroups"):
        _ffi_api.ExpandTcgen05Layout(meta, parse(tile), 96)
