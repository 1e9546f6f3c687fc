"""Our Python parser against Python's own, and on text that is still being typed."""

import ast
import random
import sysconfig
import tokenize
from pathlib import Path

import pytest

from tilelang._core import parse_python

OPERATORS = dict(
    zip(
        [
            "Add",
            "Sub",
            "Mult",
            "MatMult",
            "Div",
            "Mod",
            "Pow",
            "LShift",
            "RShift",
            "BitOr",
            "BitXor",
            "BitAnd",
        ]
        + ["FloorDiv", "And", "Or", "Invert", "Not", "UAdd", "USub", "Eq", "NotEq", "Lt", "LtE", "Gt", "GtE"]
        + ["Is", "IsNot", "In", "NotIn"],
        "+,-,*,@,/,%,**,<<,>>,|,^,&,//,and,or,~,not,+,-,==,!=,<,<=,>,>=,is,is not,in,not in".split(","),  # noqa: SIM905
        strict=True,
    )
)
IGNORED_FIELDS = {"ctx", "kind", "type_comment", "type_ignores", "simple", "level"}
WITHOUT_SPANS = {"Module", "arguments", "comprehension", "withitem", "match_case", "Word"}


def word(text):
    return "Word", None, text, "None", {}


def from_ast(node, spans=True):
    """Places inside f-strings differ between versions of Python, so they are left out."""
    if node is None:
        return None
    kind = type(node).__name__
    if isinstance(node, str) or kind in OPERATORS:
        return word(OPERATORS.get(kind, node))
    text, constant, fields = "." * getattr(node, "level", 0), None, {}
    for name, value in ast.iter_fields(node):
        if kind in ("Constant", "MatchSingleton") and name == "value":
            constant = value
        elif name in IGNORED_FIELDS or value is None or value == []:
            continue
        elif name == "op":
            text = OPERATORS[type(value).__name__]
        elif name in ("conversion", "is_async"):
            text = "" if value <= 0 else chr(value) if name == "conversion" else "async"
        elif isinstance(value, str) and name != "asname":
            text += value
        else:
            items = value if isinstance(value, list) else [value]
            fields[name] = [from_ast(item, spans and kind != "JoinedStr") for item in items]
    has_span = spans and kind not in WITHOUT_SPANS
    span = (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset) if has_span else None
    return kind, span, text, ascii(constant) if not isinstance(constant, int) else hex(constant), fields


def from_ours(node, spans=True):
    if node is None:
        return None
    kind, span, text, constant, children = node
    fields = {}
    for name, child in children:
        fields.setdefault(name, []).append(from_ours(child, spans and kind != "JoinedStr"))
    span = span if spans and kind not in WITHOUT_SPANS else None
    return kind, span, text, ascii(constant) if not isinstance(constant, int) else hex(constant), fields


def assert_agrees(text):
    tree, errors = parse_python(text)
    assert errors == []
    ours, theirs = from_ours(tree)[4].get("body", []), from_ast(ast.parse(text))[4].get("body", [])
    differing = [want[1] for got, want in zip(ours, theirs, strict=True) if got != want]
    assert not differing


LIBRARY = Path(sysconfig.get_path("stdlib"))
MODULES = sorted([*LIBRARY.glob("*.py"), *LIBRARY.glob("asyncio/*.py"), *LIBRARY.glob("email/*.py")])
# The time for one file grows as the square of its length.
EXAMPLES = [
    path for path in sorted(Path(__file__).parents[3].glob("examples/*.py")) if path.stat().st_size < 10_000
]


@pytest.mark.parametrize("share", range(4))
def test_agrees_on_the_standard_library(share):
    for path in MODULES[share::4]:
        with tokenize.open(path) as file:
            text = file.read()
        if "\\N{" not in text:  # We have no table of character names.
            assert_agrees(text)


@pytest.mark.parametrize(
    "text",
    [
        "x = a if b else lambda p, /, q=1, *r, s, t=2, **u: (yield)\n",
        "a[1:2, ::3, ...], *b = c = -d ** -e @ f; g: int = "
        "0x_ff + 1_0.5e-3j + 10**30 + 123456789012345678901\n",
        "with (a as b, c as (d, e),): pass\nwith (a, b) as c, (d): pass\nwith (a): pass\n",
        "f'{a!r:>{w}} {{b}} {c = } {d[1:2]:x}' 'tail' rf'\\{e}'\n",
        "b'\\x00\\777\\q' rb'\\n'; '\\u00e9\\U0001F600\\\n'; '''a\\'''' \"\"\n",
        "match = 1\nmatch match, 2:\n case [1, *r] | {'k': -1+2j, **z} if r: pass\n"
        " case A.B(x, y=None) as w,: pass\n",
        "async def f():\n\tasync with a as b: await c\n"
        "\treturn {k: v async for k, v in d if (n := k)}, {*e}\n",
        "from ... a.b import (c as d, e,)\nfrom . import *\nimport f.g as h, i\n",
        "größe = '😀' + 名前  # comment\nif a:\n    b\n\n  # stray\nelif c: d\nelse:\n    \\\n e\n".replace(
            "\\\n ", ""
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid")
def test_agrees_on_rare_forms(text):
    assert_agrees(text)


@pytest.mark.parametrize(
    "change",
    [lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\r"), lambda t: "\ufeff" + t, str.rstrip],
)
def test_how_a_file_was_saved_changes_nothing(change):
    text = EXAMPLES[0].read_text()
    assert from_ours(parse_python(change(text))[0]) == from_ours(parse_python(text)[0])


@pytest.mark.parametrize(
    "text",
    [
        "f(a=1, b)",
        "1 = x",
        "x = 012",
        "def f(a=1, b): pass",
        "a b",
        "if x:",
        "x = 'a",
        "  x",
        "x\n  y",
        "f'{a'",
        "a ? b",
        "try: pass",
    ],
)
def test_reports_what_python_refuses(text):
    with pytest.raises(SyntaxError):
        ast.parse(text)
    assert parse_python(text)[1]


def statements(node, path=()):
    """Each statement's line, with the lines of those that it is nested in."""
    for name, child in node[4]:
        if (
            name in ("body", "orelse")
            and child[0] not in ("Error", "Constant")
            and node[0] not in ("IfExp", "Lambda")
        ):
            yield (*path, child[1][0])
            yield from statements(child, (*path, child[1][0]))


@pytest.mark.parametrize(
    "typed", ["T.copy(a, ", "x = A[i,", "y = 'abc", "z = (1 +", "T.", "for i in T.Parallel(", '"""', "q)"]
)
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_a_half_typed_line_costs_only_itself(path, typed):
    text = path.read_text()
    if typed == '"""':
        text = text.replace('"""', "'''")
    lines = text.splitlines()
    for statement in ast.walk(ast.parse(text)):
        if isinstance(statement, ast.Assign | ast.For | ast.With | ast.Return):
            before, after = lines[: statement.lineno - 1], lines[statement.lineno - 1 :]
            tree, errors = parse_python("\n".join([*before, " " * statement.col_offset + typed, *after]))
            assert [line for line, _, _ in errors] == [statement.lineno]
            assert list(statements(tree)) == list(
                statements(parse_python("\n".join([*before, "", *after]))[0])
            )


def test_a_broken_statement_keeps_its_names_and_its_block():
    tree = from_ours(parse_python("a, b = T.alloc(\nfor i in T.serial(:\n    x = 1\ny = 2\n")[0])
    first, loop, last = tree[4]["body"]
    assert [name[2] for name in first[4]["targets"]] == ["a", "b"]
    assert (loop[0], loop[2], loop[4]["body"][0][0], last[0]) == ("Error", "for", "Assign", "Assign")


@pytest.mark.parametrize(
    "text",
    [
        "(" * 100_000,
        "-" * 100_000 + "1",
        "1+" * 100_000 + "1",
        "a" + ".b" * 100_000,
        "x = (\n" * 20_000,
        "f'{" * 5000,
    ]
    + ["".join(" " * depth + "if x:\n" for depth in range(2000))],
    ids=range(7),
)
def test_absurd_nesting_is_an_error(text):
    assert parse_python(text)[1]


@pytest.mark.filterwarnings("ignore:invalid")
def test_damage_never_crashes_it():
    rng = random.Random(0)
    text = EXAMPLES[0].read_text()
    for _ in range(1500):
        start = rng.randrange(len(text))
        damaged = (
            text[:start]
            + rng.choice(["", "(", "]", "'", "f'{", "\n", ":", "\\", "\t", "@"])
            + text[start + rng.randrange(30) :]
        )
        try:
            ast.parse(damaged)
        except SyntaxError:
            assert parse_python(damaged)[0][0] == "Module"
        else:
            assert parse_python(damaged)[1] == []
