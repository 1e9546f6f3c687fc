"""What an editor is told about a file. Nothing here runs the analysed text, except to compare with it."""

import inspect
import random
import re
import runpy
import textwrap
from collections import Counter, namedtuple
from pathlib import Path

import pytest

import tilelang.language as T
from tilelang import _core
from tilelang._backends.cuda.chips import CHIPS

ROOT = Path(__file__).parents[3]
ERROR, WARNING, INFORMATION = range(3)
Problem = namedtuple("Problem", "severity code span message notes edits")
Result = namedtuple("Result", "mode hints problems kernels")

IMPORTS = "import tilelang\nimport tilelang.language as T\n"
MATMUL = (
    IMPORTS
    + """
@tilelang.jit
def matmul(A, B, block=64, dtype=T.float16):
    M, N, K = T.const("M, N, K")
    A: T.Tensor((M, K), dtype)
    B: T.Tensor((K, N), dtype)
    C = T.empty((M, N), dtype)
    with T.Kernel(T.ceildiv(N, block), T.ceildiv(M, block), threads=128) as (bx, by):
        a = T.alloc_shared((block, 32), dtype)
        b = T.alloc_shared((32, block), dtype)
        c = T.alloc_fragment((block, block), T.float32)
        T.clear(c)
        for k in T.Pipelined(T.ceildiv(K, 32), num_stages=2):
            T.copy(A[by * block, k * 32], a)
            T.copy(B[k * 32, bx * block], b)
            T.gemm(a, b, c)
        for i, j in T.Parallel(block, block):
            c[i, j] = T.max(c[i, j], 0)
        T.copy(c, C[by * block, bx * block])
    return C
"""
)
CALL = "matmul.compile(M=256, N=512, K=128)\n"


def document(text, files=None, ir_spans=True):
    return _core.Document(text, "/my project/main.py", (files or {}).get, ir_spans)


def analyze(text, **options):
    mode, hints, problems, kernels = document(text, **options).analyze()
    labels = {line: label for line, _, label in hints}
    return Result(mode, labels, [Problem(*problem) for problem in problems], kernels)


def position(text, part):
    before = text[: text.index(part)]
    return before.count("\n") + 1, len(before.rpartition("\n")[2].encode())


def hint(text, part, **options):
    return analyze(text, **options).hints[position(text, part)[0]]


def kernel_with(body, before=""):
    head = '@T.prim_func\ndef main(A: T.Tensor((64,), "float32")):\n    with T.Kernel(1, threads=64):\n'
    return IMPORTS + before + head + textwrap.indent(textwrap.dedent(body), " " * 8) + "\n"


def marked(text, problem):
    line, column, _, end = problem.span
    return text.splitlines()[line - 1].encode()[column:end].decode()


# ---- The two drivers ---------------------------------------------------------------------------------

EXAMPLES = [path for path in sorted(ROOT.glob("examples/*.py")) if "T.Kernel" in path.read_text()]
CASES = [
    path
    for path in sorted(ROOT.glob("tests/python/cases/**/*.py"))
    if path.parent.name not in ("ascend", "blackwell") and "REFUSED" not in path.read_text()
]


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_cases_trace_to_the_same_ir(path):
    expected = runpy.run_path(str(path))["kernel"]().script()
    assert document(path.read_text()).traced()["kernel"] == expected


@pytest.mark.parametrize(
    "path", [path for path in EXAMPLES if path.stem != "gpt2"], ids=lambda path: path.stem
)
def test_examples_trace_to_the_same_ir(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    module = runpy.run_path(str(path))
    text = path.read_text().partition("if __name__")[0]
    kernels = analyze(text).kernels
    assert kernels
    for name in kernels:
        parameters = inspect.signature(module[name]).parameters.values()
        arguments = {p.name: 128 for p in parameters if p.default is p.empty}
        expected = getattr(module[name], "get_tir", module[name])(**arguments).script()
        assert document(f"{text}\n{name}(**{arguments})\n").traced()[name] == expected


def test_the_librarys_helpers_trace_to_the_same_ir(tmp_path):
    body = """
        tile, total = T.alloc_shared((32, 32), T.float16), T.alloc_local(8, T.float32)
        left, right = T.alloc_local(8, T.float16), T.alloc_local(8, T.float16)
        T.annotate_layout({tile: intrinsics.make_mma_swizzle_layout(tile)})
        T.import_source(quantize.get_lop3_intrin_group("float16")["c_source"])
        emitter = T.TensorCoreIntrinEmitter("float16", "float16", "float32", False, True, 2, 1, 16, 16)
        tiles = T.PersistentTileScheduler(3, 5, num_workers=4)
        tiles.init(0)
        while tiles.valid():
            emitter.ldmatrix_a(left, tile, tiles.m_idx % 2)
            emitter.mma(left, right, total)
            tiles.next_tile()
        A[0] = quantize._tir_packed_to_signed_convert()(4, T.uint8(A[1]), 1, "float32")
    """
    text = kernel_with(body, "from tilelang import intrinsics, quantize\n")
    (path := tmp_path / "helpers.py").write_text(text)
    assert document(text).traced()["main"] == runpy.run_path(str(path))["main"].script()


def test_every_name_of_the_language_is_known():
    text = IMPORTS + "def f():\n" + "".join(f"    T.{name}\n" for name in T.__all__)
    problems = analyze(
        text + "    T.nothing\n    @T.prim_func\n    def main(): pass\n    return main\n"
    ).problems
    assert [p.message for p in problems if p.severity == ERROR] == ["AttributeError: there is no `T.nothing`"]


@pytest.mark.parametrize(
    "expression",
    [
        "-7 // 2 + -7 % 3 + 2**5 - (1 << 3 | 1)",
        "sum(x * y for x, y in zip([1, 2, 3], range(4, 7)) if x != 2)",
        "max(len('a,b,c'.split(',')), min([9, 4], key=lambda x: -x))",
        "{**{'a': 1}, 'b': 5}.get('b', 0) + sorted({3: 0, 2: 0})[-1] + [1, 2, 3, 4][::-2][1]",
        "int(math.ceil(math.log2(100))) + (37).bit_length() + round(2.5) + round(250, -2) + math.gcd(12, 18)",
        "len(f'{3}x{(1, 2)}'.upper().replace('X', '--')) if 1 < 2 <= 2 and 'a' in 'cab' else 0",
        "functools.reduce(lambda a, b: a * b, list(itertools.product([2, 3], [5]))[1])",
        "T.float16.bits + T.dtype('int8').bytes + tilelang.next_power_of_2(33)",
    ],
)
def test_python_means_what_it_does_in_cpython(expression):
    before = "import functools, itertools, math\n"
    names = {}
    exec(f"{IMPORTS}{before}n = {expression}", names)
    text = kernel_with('x = T.alloc_local((n,), "int8")', f"{before}n = {expression}\n")
    assert hint(text, "x = T") == f"⟨({names['n']},) int8 @local⟩"


def test_layouts_and_imported_macros_trace_to_the_same_ir(tmp_path, monkeypatch):
    helper = "import tilelang.language as L\n@L.macro\ndef bump(x: L.Ref, by):\n    x += by\n"
    text = kernel_with(
        """\
        f = T.alloc_fragment((64,), "float32")
        T.annotate_layout({f: T.Fragment((64,), forward_thread_fn=lambda i: 63 - i)})
        v = T.alloc_var("float32", init=1)
        while v < 4 and not A[0] > 2:
            add(v, 2 if A[1] > 0 else 3)
        T.fill(f, 1)
        T.copy(f, A)""",
        "from bump_helper import bump as add\n",
    )
    (tmp_path / "bump_helper.py").write_text(helper)
    (tmp_path / "main.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    opened = document(text, {"/my project/bump_helper.py": helper})
    assert opened.traced()["main"] == runpy.run_path(str(tmp_path / "main.py"))["main"].script()
    assert "   63   62   61" in opened.hover(*position(text, "f = "))
    assert opened.definition(*position(text, "add(v")) == ("/my project/bump_helper.py", 3, 4)


# ---- Hints and arguments -----------------------------------------------------------------------------


def test_the_five_hints():
    text = MATMUL + CALL
    assert analyze(text)[::2] == ("full", [])
    assert hint(text, "A: T") == "⟨(256, 128) float16 @global⟩"
    assert hint(text, "with T") == "⟨grid (8, 4), threads=128⟩"
    assert hint(text, "for k") == "⟨pipelined, stages=2⟩"
    assert hint(text, "c = T") == "⟨(64, 64) float32⟩ mma C, 32 regs"
    assert hint(text, "a = T") == "⟨(64, 32) float16⟩ swizzle 64B"
    assert hint(text, "T.clear") == "⟨fill: c⟩"
    assert hint(text, "T.copy(A") == "⟨copy: cp.async 16B⟩"
    assert hint(text, "T.gemm") == "⟨gemm: mma.sync.m16n8k16⟩"
    assert hint(text, "for i, j") == "⟨parallel: mma C, 32 per thread⟩"
    assert hint(text, "def matmul") == "⟨line 23: K=128, M=256, N=512⟩"
    assert hint(text + for_chip(90), "T.copy(A") == "⟨copy: TMA load⟩"
    assert hint(text + for_chip(90), "b = T") == "⟨(32, 64) float16⟩ swizzle 128B"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_hints_of_a_line_fit_into_what_vs_code_shows(path):
    lengths = Counter()
    for line, _, label in document(path.read_text()).analyze()[1]:
        lengths[line] += len(label)
    assert 0 < max(lengths.values()) <= 43


def test_a_layout_survives_the_shortening_of_its_hint():
    shape = "(2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2)"
    text = kernel_with(f's = T.alloc_fragment({shape}, "bfloat16")\nT.clear(s)\nT.copy(s, A)')
    text = text.replace("(64,)", shape)
    assert re.fullmatch(r"⟨\(2,2,2,.*…⟩ 1 reg", hint(text, "s = T"))
    assert shape in document(text).hover(*position(text, "s = T"))


def test_a_role_has_only_its_own_threads_and_registers():
    text = kernel_with("""
        low = T.alloc_fragment((128, 64), "float32")
        high = T.alloc_fragment((128, 64), "float32")
        if T.get_thread_binding() < 128:
            T.fill(low, 1)
            T.copy(low, A)
        else:
            T.fill(high, 2)
            T.copy(high, A)""")
    text = text.replace("threads=64", "threads=256").replace("(64,)", "(128, 64)")
    assert hint(text, "high = T") == "⟨(128, 64) f32⟩ 64 regs, threads 128–255"
    assert "On 128 threads, from 128 on" in document(text).hover(*position(text, "high = T"))
    assert "Fragments: 64 registers" in document(text).hover(*position(text, "with T"))


@pytest.mark.parametrize(
    ("more", "shape"),
    [
        ("", "(M, K)"),
        ("S = 8\n# <typecheck> M=S * 4, K=64\n" + CALL, "(32, 64)"),
        (
            "import torch\ndef run(n=96):\n    a = torch.randn(n, 2 * n).half()\n    matmul(a, a.T)\n",
            "(96, 192)",
        ),
        ("# <typecheck> kernel=other, M=1\n" + CALL, "(256, 128)"),
    ],
)
def test_where_arguments_come_from(more, shape):
    assert hint(MATMUL + more, "A: T") == f"⟨{shape} float16 @global⟩"


def test_the_directive_names_the_target():
    text = MATMUL.replace("jit", "jit(target='cuda')") + CALL
    assert hint(text + "# <typecheck> target=c\n", "with T") == "⟨grid (8, 4)⟩"
    assert analyze(text + "# <typecheck> target=metal\n").mode == "partial"
    assert analyze(text + "# <typecheck> M=1 N=2\n").problems[0].message.startswith("cannot parse")


def test_a_kernel_whose_arguments_cannot_be_guessed_shows_its_shapes_as_written():
    text = MATMUL.replace("@tilelang.jit\ndef matmul(", "if False:\n  @tilelang.jit\n  def matmul(")
    assert analyze(text).mode == "static"
    assert hint(text, "a = T") == "⟨(block, 32) dtype @shared.dyn⟩"
    assert hint(text, "T.copy(A") == "copy ptr((block, 32)) ⇒ ⟨(block, 32) dtype⟩"


def test_a_constant_that_must_be_known_gets_an_example():
    result = analyze(MATMUL.replace("(32, block)", "(K, block)").replace("(block, 32)", "(block, K)"))
    assert (result.mode, [p[:2] for p in result.problems]) == ("full", [(INFORMATION, "missing-argument")])


def test_a_half_typed_line_costs_only_its_own_hint():
    whole = analyze(MATMUL + CALL).hints
    result = analyze(MATMUL.replace("T.clear(c)", "T.copy(a, ") + CALL)
    del whole[position(MATMUL, "T.clear")[0]]
    assert (result.mode, result.hints, [p.code for p in result.problems]) == ("tracer", whole, ["syntax"])


def test_without_spans_the_labels_are_the_tracers():
    assert analyze(MATMUL + CALL, ir_spans=False).mode == "tracer"
    assert hint(MATMUL + CALL, "T.clear", ir_spans=False) == "⟨clear: c⟩"
    assert hint(MATMUL + CALL, "for i, j", ir_spans=False) == "⟨parallel (64, 64)⟩"


def test_a_file_as_people_save_it():
    text = (MATMUL + CALL).replace("    ", "\t").replace("\n", "\r\n").replace("block", "größe")
    text = "\ufeff" + text.replace(" as T", " as L").replace("T.", "L.")
    assert analyze(text) == analyze(MATMUL + CALL)


# ---- Diagnostics -------------------------------------------------------------------------------------


def test_all_errors_at_once_with_their_columns():
    text = MATMUL.replace("(32, block)", "(16, block)").replace("T.clear(c)", "'😀'; T.claer(c)") + CALL
    text = text.replace("c[i, j], 0", "c[i, j], zero")
    assert [(p.code, marked(text, p)) for p in analyze(text).problems] == [
        ("attribute-error", "T.claer"),
        ("gemm-depth", "T.gemm(a, b, c)"),
        ("name-error", "zero"),
    ]


def test_a_failed_pass_keeps_the_layouts():
    text = (
        MATMUL.replace(", 32)", ", 1024)").replace("(32,", "(1024,") + "matmul.compile(M=256, N=512, K=4096)"
    )
    result = analyze(text)
    assert (result.mode, [p[:2] for p in result.problems]) == ("partial", [(ERROR, "shared-memory-limit")])
    assert "mma C" in hint(text, "c = T")


def test_a_tile_read_before_it_is_written():
    text = MATMUL.replace("T.clear(c)", "pass") + CALL
    assert [(p.code, marked(text, p)) for p in analyze(text).problems] == [
        ("unwritten-tile", "T.gemm(a, b, c)")
    ]
    assert analyze(text.replace("(a, b, c)", "(a, b, c, clear_accum=k == 0)")).problems == []


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("A[i // 2] = i", "(i=0) and (i=1) both write `A[0]`"),
        ("A[0] += 1", "(i=0) and (i=1) both write `A[0]`"),
        ("s[i + 1] = 0", "is 64 when i=63"),
        ("A[0] = 1", None),
        ("A[63 - i] = i", None),
        ("if i % 2 == 0: A[i // 2] = i", None),
        ("if i < 63: s[i + 1] = 0", None),
    ],
)
def test_races_and_bounds_come_with_an_example(statement, words):
    text = kernel_with(f's = T.alloc_shared((64,), "float32")\nfor i in T.Parallel(64):\n    {statement}')
    assert [words in p.message for p in analyze(text).problems] == ([True] if words else [])


def test_an_unknown_value_is_not_an_error():
    result = analyze(kernel_with("A[0] = weights.scale\nT.clear(A)", "import weights\n"))
    assert (result.mode, [p[:2] for p in result.problems]) == ("tracer", [(INFORMATION, "unknown-value")])


def test_shapes_that_do_not_broadcast():
    text = IMPORTS + "a = T.alloc_shared((16, 64), d)\nb = T.alloc_shared((16, 32), d)\nc = a + b\n"
    assert "shape mismatch (16, 64) vs (16, 32) (broadcast incompatible)" in str(analyze(text).problems)


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "x = [0] * 10**12",
        "x = 'a' * 10**12",
        "x = 2**10**10",
        "def f(): return f() + f()\nf()",
        "def f(): return " + "[" * 30 + "f()" + " for i in [1]]" * 30 + "\nf()",
        "x = ()\nwhile True: x = (x, x)",
        "x = [[i for i in range(9999)] for j in range(9999)]",
    ],
)
def test_endless_work_runs_into_the_budget(code):
    result = analyze(f"{MATMUL}{code}\n{CALL}")
    assert result.hints == analyze(MATMUL + "\n" * (code.count("\n") + 1) + CALL).hints
    assert {p[:2] for p in result.problems} == {(INFORMATION, "budget")}


def test_damaged_files_never_break_the_analysis():
    rng = random.Random(5)
    texts = [path.read_text() for path in CASES] + [MATMUL + CALL]
    for _ in range(400):
        text = rng.choice(texts)
        start, source = rng.randrange(len(text)), rng.randrange(len(text))
        text = text[:start] + text[source : source + rng.randrange(8)] + text[start + rng.randrange(12) :]
        assert "internal" not in [p.code for p in analyze(text).problems], text


# ---- Questions about a place -------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("with T", ["Shared memory: 16384 of 166912 bytes", "32 registers", "at most 9, limited by shared"]),
        ("c = T", ["Fragment([64, 64] -> [32], replicate: 1, thread: 128, forward_thread: "]),
        ("block, 32)", ["block = 64"]),
        ("K, 32)", ["K = 128"]),
        ("def matmul", ["From the call from line 23: K=128, M=256, N=512", "Defaults: block, dtype"]),
        ("c = T", ["Decided by line 18: T.gemm(a, b, c)", "    0    0    1    1    2    2    3    3"]),
        ("T.copy(A", ["`A`: cp.async of 16 bytes; coalesced", "no bank conflicts"]),
        ("gemm(a", ["mma.sync.m16n8k16", "`a`: ldmatrix of 16 bytes; no bank conflicts", "T.gemm(A, B, C"]),
    ],
)
def test_hover_explains(part, words):
    shown = document(MATMUL + CALL).hover(*position(MATMUL, part))
    assert [each for each in words if each not in shown] == [], shown


def test_hover_sees_strided_accesses():
    text = kernel_with(
        's = T.alloc_shared((2048,), "float32")\nfor i in T.Parallel(64):\n    s[i * 32] = A[i]'
    )
    assert "32-way bank conflicts" in document(text).hover(*position(text, "for i"))


def test_text_from_the_file_stays_text():
    text = MATMUL.replace("T.gemm(a, b, c)", "T.gemm(a, b, c)  # ``` <b>") + CALL
    assert "````text\nThe layout of `c`" in document(text).hover(*position(text, "c = T"))


def test_hover_lists_the_configs_that_cannot_fit():
    text = MATMUL.replace(
        "@tilelang.jit", "@tilelang.autotune(configs=[{'n': n} for n in (32, 1024)])\n@tilelang.jit"
    )
    text = (
        text.replace("block=64", "n, block=64")
        .replace("(block, 32)", "(block, n)")
        .replace("(32, block)", "(n, block)")
    )
    assert "1 of the 2 configurations checked cannot be compiled:\nn=1024\n" in document(text).hover(4, 3)


def test_completion_signature_and_definition():
    text = MATMUL.replace("T.clear(c)", "T.gemm(a, f(b, ','), T.")
    line, column = position(text, "T.\n")
    opened = document(text)
    assert {"copy", "float16", "prim_func"} <= set(opened.complete(line, column + 2))
    assert "transpose_B=" in opened.complete(line, column)
    assert opened.parameter(line, column) == "C"
    assert opened.definition(*position(text, "b, c)"))[1:] == position(text, "b = T")


def for_chip(sm):
    return f'# <typecheck> target="cuda -arch=sm_{sm}"\n'


def test_questions_about_the_gpu_are_answered_for_the_target():
    asking = MATMUL.replace("block=64", "block=32 * (torch.cuda.get_device_capability()[0] - 4)")
    text = "import torch\n" + asking + CALL
    line = position(text, "c = T.alloc")[0]
    assert analyze(text).hints[line].startswith("⟨(128, 128)")
    assert analyze(text + for_chip(100)).hints[line].startswith("⟨(192, 192)")
    insisting = "    assert torch.cuda.get_device_properties(0).multi_processor_count == 132\n    M, N, K ="
    text = "import torch\n" + MATMUL.replace("    M, N, K =", insisting) + CALL
    assert analyze(text)[::2] == ("full", [])
    assert [problem.code for problem in analyze(text + for_chip(80)).problems] == ["assertion-error"]


@pytest.mark.parametrize("arch", CHIPS)
def test_the_editor_describes_each_card_as_python_does(arch):
    asking = "".join(
        f"    assert torch.cuda.get_device_properties(0).{field} == {value!r}\n"
        for field, value in vars(CHIPS[arch]).items()
    )
    text = "import torch\n" + MATMUL.replace("    M, N, K =", asking + "    M, N, K =") + CALL
    assert analyze(text + for_chip(int(arch[3:])))[::2] == ("full", [])
    other = 90 if arch == "sm_80" else 80
    assert [problem.code for problem in analyze(text + for_chip(other)).problems] == ["assertion-error"]


ROLES = (
    IMPORTS
    + """
@T.prim_func
def relay(A: T.Tensor((256, 64), T.float16), B: T.Tensor((256, 64), T.float16)):
    with T.Kernel(1, threads=256):
        tile = T.alloc_shared((64, 64), T.float16)
        full, free = T.alloc_barrier(128), T.alloc_barrier(128)
        for k in T.serial(4):
            with T.ws(0):
                T.barrier_wait(full, k % 2)
                for i, j in T.Parallel(64, 64):
                    B[k * 64 + i, j] = tile[i, j]
                T.barrier_arrive(free)
        for k in T.serial(4):
            with T.ws(1):
                T.barrier_wait(free, (k + 1) % 2)
                T.tma_copy(A[k * 64, 0], tile, barrier=full)
                T.barrier_arrive(full)
"""
)


def test_hover_says_who_arrives_at_a_barrier_and_who_waits():
    shown = document(ROLES).hover(*position(ROLES, "T.barrier_wait(full"))
    arrivals = "  line 18: the bytes of a TMA copy from threads 128 to 255\n  line 19: threads 128 to 255"
    assert f"`full` takes 128 arrivals.\nArrivals:\n{arrivals}\nWaits:\n  line 11: threads 0 to 127" in shown


def test_roles_get_a_chip_that_has_their_instructions_and_no_false_alarm():
    assert analyze(ROLES)[::2] == ("full", [])
    assert "On sm_90" in document(ROLES).hover(*position(ROLES, "with T.Kernel"))
    assert [problem.code for problem in analyze(ROLES + for_chip(80)).problems] == ["missing-instruction"]
    forgetful = ROLES.replace("T.tma_copy(A[k * 64, 0], tile, barrier=full)", "pass")
    assert [problem.code for problem in analyze(forgetful).problems] == ["unwritten-tile"]


@pytest.mark.parametrize(
    ("change", "part", "words"),
    [
        (("block=64", "block=32"), "T.gemm", "no wgmma: "),
        (("K=128", "K=132"), "T.copy(A", "no TMA: "),
        (("threads=128", "threads=1024"), "for k in", "no producer: "),
    ],
)
def test_hover_says_why_hoppers_paths_were_not_taken(change, part, words):
    text = MATMUL + CALL + for_chip(90)
    assert words not in document(text).hover(*position(text, part))
    text = text.replace(*change)
    assert words in document(text).hover(*position(text, part))


def test_a_kernel_on_a_path_not_taken_gets_anothers_arguments_as_examples():
    first = MATMUL.replace("block=64", "block")
    both = first + first.removeprefix(IMPORTS).replace("matmul", "other")
    assert (
        hint(both + "(matmul if True else other).compile(block=48)\n", "def other") == "⟨example: block=48⟩"
    )


def test_an_ascend_kernel_gets_the_compilers_checks():
    text = """
import tilelang.ascend.language as T

@T.prim_func
def main(Y: T.Tensor((8,), T.float32)):
    with T.Kernel(1):
        y = T.alloc_shared((8,), T.float32)
        for i in T.serial(8):
            y[i + 1] = 0
        T.copy(y, Y)
"""
    assert [problem.code for problem in analyze(text).problems] == ["out-of-bounds", "unwritten-edge"]


def test_constant_parameters_and_plain_context_managers_trace_to_the_same_ir(tmp_path):
    text = IMPORTS + textwrap.dedent("""
        @T.prim_func
        def scale(A: T.Tensor(32), factor: 2.5, bias: None):
            with T.Kernel(1, threads=32), T.ws_op("all"):
                for i in T.Parallel(32):
                    A[i] = A[i] * factor + (bias or 1)
    """)
    (path := tmp_path / "main.py").write_text(text)
    function = runpy.run_path(path)["scale"]
    assert len(function.params) == 1 and "2.5" in function.script()
    assert document(text).traced() == {"scale": function.script()}


def test_a_guessed_raise_in_the_library_is_no_error():
    text = MATMUL.replace("T.clear(c)", "T.clear(c); T.WSPipeline('p', [a], depth=os.cpu_count())")
    assert all(problem.severity != ERROR for problem in analyze("import os\n" + text + CALL).problems)
