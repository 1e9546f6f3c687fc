"""Whatever a user calls things, and however a file is saved, the kernel is the same."""

import json
import os
import re
import subprocess
import sys
from keyword import iskeyword
from runpy import run_path

import numpy as np
import pytest

import tilelang
import tilelang.language as T

HOSTILE = [
    'a"b',
    "a'b $(touch ran) `touch ran`",
    "two\nlines\r#error injected",
    "*/ // \\",
    "100% %s %n %d",
    "??/",
    "größe 名前 😀",
    "-o other",
    "@flags",
]

PROGRAM = '''\
import tilelang
import tilelang.language as T


def make(name="n", message="größe"):
    n = T.dynamic(name.replace(" ", "_").replace("\\n", "_").replace("\\r", "_"))  # Blanks part names.

    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        """Doubles, à la carte."""
        with T.Kernel(T.ceildiv(n, 32), threads=32, name=name) as block:
            größe = T.alloc_shared((32,), "float32")
            T.copy(x[block * 32],
                   größe)
            T.device_assert(n > 0, message)
            for i in T.Parallel(32):
                y[block * 32 + i] = größe[i] * \\
                    len("éé")

    return main
'''
X = np.arange(40, dtype=np.float32)


@pytest.fixture(params=["c", "cuda -arch=sm_80"])
def target(request, monkeypatch):
    """One for each printer."""
    monkeypatch.setenv("TILELANG_SIMULATE", "1")
    return request.param


def shape_of(source):
    """The source without its strings, and with its identifiers numbered in order."""
    names = {}
    source = re.sub(r'"(?:[^"\\\n]|\\.)*"', "text", source)
    return re.sub(r"[A-Za-z_]\w*", lambda name: f"${names.setdefault(name[0], len(names))}", source)


def saved(folder, name, data=None):
    (path := folder / f"{name.replace('/', '|')}.py").write_bytes(data or PROGRAM.encode())
    return path


def test_names_and_messages_change_only_names_and_strings(tmp_path, target):
    def source(text):
        return tilelang.lower(run_path(str(saved(tmp_path, text)))["make"](text, text), target).kernel_source

    for text in HOSTILE:
        assert source(text).isascii() and shape_of(source(text)) == shape_of(source("plain")), text


def test_hostile_names_reach_no_command_line(tmp_path, run, monkeypatch):
    text = " ".join(HOSTILE)
    (folder := tmp_path / text.replace("/", "|")).mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(folder))
    (scratch := folder.with_name(HOSTILE[1])).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    main = run_path(str(saved(folder, text)))["make"](text, text)
    np.testing.assert_array_equal(run(main, X, out_idx=1), 2 * X)
    assert set(tmp_path.iterdir()) == {folder, scratch}


def test_a_message_is_printed_as_it_is_written(run, capfd):
    message = " ".join(HOSTILE)

    @T.prim_func
    def main(x: T.Tensor((40,), "float32")):
        with T.Kernel(1, threads=1):
            T.print(x[3], msg=message + "\0end")

    run(main, X)
    assert re.fullmatch(rf"msg='{re.escape(message)}\\0end' .* value=3.000000\n", capfd.readouterr().out)


@pytest.mark.parametrize(
    "name", ["int", "exp", "max", "norm", "sqrtf", "memcpy", "atomicAdd", "cudaMalloc", "uint3", "clock"]
)
def test_a_kernel_may_have_the_name_of_something_built_in(tmp_path, run, name):
    main = run_path(str(saved(tmp_path, "k")))["make"](name)
    np.testing.assert_array_equal(run(main, X, out_idx=1), 2 * X)


def test_a_variable_may_have_any_name_that_the_generated_code_uses(tmp_path, run, target):
    def program(names):
        lines = "".join(
            f"        {name} = x[{n % 40}]\n        total += {name}\n" for n, name in enumerate(names)
        )
        text = f"""import tilelang.language as T
@T.prim_func
def main(x: T.Tensor((40,), "float32"), y: T.Tensor((40,), "float32"), rounds: T.int32):
    with T.Kernel(1, threads=32):
        total = T.alloc_var("float32")
{lines}
        for _ in T.serial(rounds):
            for _i in T.Parallel(40):
                y[_i] = T.max(T.exp(x[_i] * 0) * total, T.cast(T.sqrt(x[_i]), "float16"))
"""
        return run_path(str(saved(tmp_path, f"k{len(names)}", text.encode())))["main"]

    plain = tilelang.lower(program([]), target)
    text = plain.kernel_source + b"".join(plain._native.headers.values()).decode()
    words = set(re.findall(r"\b[A-Za-z_]\w*", re.sub("//.*", "", text)))
    names = sorted(name for name in words - {"T", "x", "y", "rounds", "total", "_"} if not iskeyword(name))
    assert len(names) > 200
    assert (run(program(names), X, 1, out_idx=1) == sum(n % 40 for n in range(len(names)))).all()


WAYS_TO_SAVE = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "trailing blanks": lambda text: re.sub(r"(?<!\\)\n", " \t\n", text).encode(),
    "form feeds": lambda text: text.replace("\n\n", "\n\f\n").encode(),
    "other scripts": lambda text: text.replace("größe", "размер名").replace("à", "\u2028\x85").encode(),
    "decomposed": lambda text: text.replace("größe", "gro\u0308ße").encode(),
    "latin-1": lambda text: text.replace("import tilelang\n", "# -*- coding: latin-1 -*-\n").encode(
        "latin-1"
    ),
    "cp1252": lambda text: text.replace("import tilelang\n", "# vim: fileencoding=cp1252\n").encode("cp1252"),
    "gb18030": lambda text: text.replace("import tilelang\n", "#coding:gb18030\n").encode("gb18030"),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
def test_a_file_means_the_same_however_it_is_saved(tmp_path, way):
    def views(data):
        path = saved(tmp_path, "k", data)
        command = [sys.executable, "-m", "tlsp.analyzer", "--once", path]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        analysis = json.loads(subprocess.check_output(command, env=environment))
        source = tilelang.lower(run_path(str(path))["make"](), "cuda -arch=sm_80").kernel_source
        hints = [(hint["line"], hint["kind"]) for hint in analysis["hints"]]
        return analysis["meta"]["mode"], analysis["diagnostics"], hints, shape_of(source)

    clean = views(PROGRAM.encode())
    assert clean[:2] == ("full", []) and views(WAYS_TO_SAVE[way](PROGRAM)) == clean


FACTORY = """import tilelang.language as T
def make():
    @T.prim_func
    def main(y: T.Tensor((4,), "int32")):
        with T.Kernel(1, threads=1):
            y[0] = y[1] + 2
    return main
"""


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("+", "-", True),
        ("2", "2.0", True),
        ("+ 2", "+   2  # Two.", False),
        ("return main", "return (", False),
    ],
)
def test_a_file_that_is_saved_while_it_runs_never_gives_another_kernel(tmp_path, old, new, matters):
    (path := tmp_path / "factory.py").write_text(FACTORY)
    make = run_path(str(path))["make"]
    path.write_text(FACTORY.replace(old, new) + "\n")
    if matters:
        with pytest.raises(tilelang.CompileError, match="has not changed since it was run"):
            make()
    else:
        assert "y[1] + 2" in make().script()


NOTEBOOK = """
import json, sys
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in json.load(sys.stdin):
    shell.run_cell(cell, store_history=True).raise_error()
"""


def test_kernels_in_the_cells_of_a_notebook(tmp_path):
    check = "print(tilelang.compile(make(), out_idx=1, target='c')(np.ones(3, 'float32'))[0])"
    wrong = PROGRAM.replace("größe[i]", "größe[i, i]")
    cells = [
        "import numpy as np",
        f"%env SOME=1\n{PROGRAM}\n{check}",
        PROGRAM.replace("éé", "ééé").replace("\n", "\r\n"),
        check,
        f"{PROGRAM.replace('éé', 'é')}\n%time {check}",
        f"\n\n{PROGRAM}\n{check}",
        f"{wrong}\ntry: make()\nexcept tilelang.CompileError as error: print(error)",
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "IPYTHONDIR": str(tmp_path)}
    command = [sys.executable, "-c", NOTEBOOK]
    output = subprocess.check_output(command, input=json.dumps(cells), env=environment, text=True)
    assert re.findall(r"^\d\.0$", output, re.MULTILINE) == ["2.0", "3.0", "1.0", "2.0"]
    assert re.search(r":17: `größe` has shape .*\n    y\[block \* 32 \+ i\] = größe\[i, i\]", output)
