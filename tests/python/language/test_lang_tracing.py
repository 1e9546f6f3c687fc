"""Finding the source, reporting places, and keeping traces apart."""

import subprocess
import sys
import threading
import traceback
from runpy import run_path

import pytest

import tilelang
import tilelang.language as T

PROGRAM = '''\
import tilelang.language as T

def make(größe):
    @T.prim_func
    def main(eingabe: "T.Tensor((größe,), 'float32')"):
        """Text at a
lesser indent."""
        with T.Kernel(1):
            # A comment.
            eingabe[
0] = 1
            "名前"; eingabe[0, größe] = 2
    return main
'''


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("    ", "\t").encode(),
    ],
    ids=["plain", "crlf-bom", "tabs"],
)
def test_an_error_shows_its_line_however_the_file_is_saved(tmp_path, save):
    path = tmp_path / "my kernels" / "größe.py"
    path.parent.mkdir()
    path.write_bytes(save(PROGRAM))
    with pytest.raises(tilelang.CompileError) as caught:
        run_path(str(path))["make"](8)
    lines = str(caught.value).splitlines()
    assert lines[0] == f"{path}:12: `eingabe` has shape (8,), so it takes 1 index, not 2"
    assert lines[1] == '    "名前"; eingabe[0, größe] = 2'
    has_columns = sys.version_info >= (3, 11)
    assert lines[2] == (" " * 12 + "^" * 17 if has_columns else " " * 4 + "^" * 29)
    assert lines[3] == f"{path}:5: note: declared here"


def test_a_python_exception_points_at_the_users_line():
    with pytest.raises(ZeroDivisionError) as caught:

        @T.prim_func
        def main(a: T.Tensor(4)):
            with T.Kernel(1):
                a[0] = 1 // 0

    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.name, last.line) == (__file__, "main", "a[0] = 1 // 0")
    with pytest.raises(tilelang.CompileError, match="must be inside"):
        T.get_thread_binding()


def test_a_function_without_source_is_refused():
    with pytest.raises(tilelang.CompileError, match="cannot find the source of `main`"):
        exec("@T.prim_func\ndef main(a: T.Tensor(4)): pass", {"T": T})


def test_a_parameter_needs_a_type(refused):
    with refused("parameter-type", "`b`"):

        @T.prim_func
        def main(
            a: T.Tensor(4),
            b,  # here
        ):
            pass


def storing(value, pause=lambda: None):
    @T.prim_func
    def main(a: T.Tensor(4, T.int32)):
        with T.Kernel(1):
            for i in T.Parallel(4):
                pause()
                a[i] = value

    return main.script()


def test_a_trace_may_start_inside_another():
    inner = []
    assert storing(1, lambda: inner.append(storing(2))) == storing(1)
    assert inner == [storing(2)]


def test_threads_trace_at_the_same_time():
    meeting = threading.Barrier(4, timeout=30)
    scripts = {}
    threads = [
        threading.Thread(target=lambda v=v: scripts.update({v: storing(v, meeting.wait)})) for v in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert scripts == {v: storing(v) for v in range(4)}


def test_deep_nesting_is_refused(refused):
    @T.macro
    def nest(a, depth):
        if a[0] > depth:  # noqa: SIM102
            if a[1] > depth:  # here
                nest(a, depth + 1)

    with refused("nesting-too-deep", "100"):

        @T.prim_func
        def main(a: T.Tensor(4)):
            with T.Kernel(1):
                for _ in T.serial(2):
                    for _ in T.serial(2):
                        nest(a, 0)


def test_importing_the_language_loads_no_array_library():
    code = "import sys, tilelang.language; print(sorted({'numpy', 'torch'} & set(sys.modules)))"
    root = tilelang.__path__[0].removesuffix("tilelang")
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True).strip() == "[]"


def test_the_names_of_tvm_that_kernels_use():
    from tvm import DataType, te, tirx

    assert DataType("float16").bits == 16
    assert tirx.const(3, "uint8").dtype == "uint8"
    assert isinstance(tirx.Select(te.var("n") > 0, 1, 2), tirx.PrimExpr)
    with pytest.raises(AttributeError, match="not built on TVM"):
        tilelang.tvm.IRModule  # noqa: B018
