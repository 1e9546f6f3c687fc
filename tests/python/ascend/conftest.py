import collections
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import tilelang
from tilelang._backends.cpu import cxx

# Huawei's rule: for the tag of each kind of function in `declarations.h`, those of the functions it may call.
SIMT, SIMD = ({tag, "on_any_vf", "anywhere"} for tag in ("on_simt", "on_simd"))
MAY_CALL = {"on_core": {"on_core", "anywhere"}, "on_any_vf": {"on_any_vf", "anywhere"}}
MAY_CALL |= {"starts_simt": SIMT, "on_simt": SIMT, "starts_simd": SIMD, "on_simd": SIMD}


def tags_of(symbol, declared):
    """GCC leaves a template's tag out of its symbol. A kernel has no tag, and runs on the core."""
    if symbol.startswith("_Z") and (length := re.match(r"_Z(N5tl_vf|N2tl)?(\d+)", symbol)):
        end = length.end() + int(length[2])
        if symbol[end] == "I" and length[1]:
            return {"on_core" if length[1] == "N2tl" else "on_any_vf"}
        if symbol[end] == "I":
            return declared[symbol[length.end() : end]]
    found = re.search(r"B\d+(on_core|on_any_vf|on_sim[td]|starts_sim[td]|anywhere)", symbol)
    return {found[1] if found else "on_core"}


def forbidden_calls(assembly, declared):
    caller = ""
    for label, callee in re.findall(r"^(\w+):|^\s+(?:callq?|bl)\s+(_Z\w+)", assembly, re.MULTILINE):
        caller = label or caller
        if callee and not any(tags_of(callee, declared) & MAY_CALL[tag] for tag in tags_of(caller, declared)):
            yield caller, callee


@pytest.fixture(autouse=True)
def simulating(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


@pytest.fixture(scope="session")
def check_source(tmp_path_factory):
    """Has the C++ compiler check a kernel's text against declarations of Huawei's interface."""
    folder = tmp_path_factory.mktemp("toolkit")
    shutil.copy(Path(__file__).parent / "toolkit" / "declarations.h", folder)
    names = ["c_api/asc_simd", "utils/debug/asc_assert", "utils/debug/asc_printf", "utils/std/cmath"]
    for name in (*names, *(f"simt_api/asc_{each}" for each in ("bf16", "fp16", "fp8", "simt"))):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.h").write_text('#include "declarations.h"\n')
    expanded = subprocess.check_output(
        [*cxx.find_compiler(), "-E", "-xc++", folder / "declarations.h"], text=True
    )
    declared = collections.defaultdict(set)
    for tag, name in re.findall(r'abi_tag\("(\w+)"\)\)\)[^;(]*?(\w+) *\(', expanded):
        declared[name].add(tag)

    def check(kernel, source=None):
        source = source or kernel.kernel_source
        for name, text in kernel.artifact._native.headers.items():
            (folder / name).write_bytes(text)
        # The functions of vector scopes are only named, so the compiler must be told to emit them.
        text = re.sub(r"(__sim[td]_vf__.*) inline ", r"\1 ", source)
        command = [
            *cxx.find_compiler(),
            "-std=c++20",
            "-S",
            "-o-",
            "-w",
            "-fno-builtin",
            f"-I{folder}",
            "-xc++",
            "-",
        ]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr + source
        assert not [*forbidden_calls(done.stdout, declared)]

    return check


@pytest.fixture
def run(check_source):
    """Compiles a function, checks its source, and calls it in the pipe simulator."""

    def run(func, *args, out_idx=-1, pass_configs=None):
        run.kernel = tilelang.compile(func, out_idx=out_idx, target="ascend", pass_configs=pass_configs)
        check_source(run.kernel)
        return run.kernel(*args)

    return run
