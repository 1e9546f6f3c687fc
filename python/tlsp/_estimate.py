"""The child process in which `tlsp` has a program's time estimated. It gets generated code, never Python.

It reads an `ide::Build` as JSON, and prints a line of JSON: what to show at each `T.Kernel`, or "no NVRTC".
"""

from __future__ import annotations

import json
import os
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tilelang.simulator import Estimate


def _shown(estimate: Estimate, line: int, file: str) -> dict[str, Any]:
    from tilelang.simulator import _estimate_text as text

    detail = [text.headline(estimate), *text.summary(estimate), *text.caveats(estimate)]
    return {
        "line": line,
        "label": text.verdict(estimate),
        "detail": "\n".join(detail),
        "advice": [(each.line if each.file == file else 0, each.text) for each in estimate.advice],
    }


def _answer(build: dict[str, Any]) -> list[dict[str, Any]] | str:
    from tilelang import _core
    from tilelang._backends.cuda import estimates, nvrtc
    from tilelang._backends.cuda.arch import built_for, sm_of
    from tilelang._errors import ToolchainError
    from tilelang.simulator._estimate import joined
    from tilelang.simulator._gpus import usual_gpu

    try:
        nvrtc.find()
    except ToolchainError:
        return "no NVRTC"
    source, arch = build["source"].encode(), built_for(build["arch"])
    built = nvrtc.build(source, _core.cuda_headers(), arch, build["fast_math"], [])
    native = SimpleNamespace(
        plan=_core.Plan.from_bytes(bytes(build["plan"])),
        kernels=[(symbol, tuple(threads), shared, []) for symbol, threads, shared, _ in build["kernels"]],
    )
    artifact: Any = SimpleNamespace(_native=native, _name=build["kernels"][0][0])
    whole = estimates.estimate(artifact, built, [], usual_gpu(sm_of(arch)))
    lines = {symbol: line for symbol, _, _, line in build["kernels"]}
    by_line: dict[int, list[Estimate]] = {}
    for part in whole.parts or [whole]:
        by_line.setdefault(lines[part.kernel], []).append(part)
    return [_shown(joined(parts), line, build["file"]) for line, parts in by_line.items() if line]


def main() -> None:
    os.nice(19)  # Before the imports, which are much of the work.
    os.environ["TILELANG_DISABLE_CACHE"] = "1"  # No program will ask for a kernel that is half typed.
    answer: list[dict[str, Any]] | str
    try:
        answer = _answer(json.loads(sys.stdin.buffer.read()))
    except Exception as error:
        print(f"tlsp: no estimate: {error}", file=sys.stderr)
        answer = []
    print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
