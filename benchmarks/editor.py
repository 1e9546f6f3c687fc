"""Keystroke to fresh hints through the protocol, and the server's memory.

Usage: editor.py [FILE ...]. Without files it joins our GEMM and attention examples into one.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).parent.parent / "examples"
KEYSTROKES = 200
EDITS = 10_000
OPEN_FILES = 50


class Server:
    def __init__(self, cache: str) -> None:
        environment = {**os.environ, "TLSP_CACHE_DIR": cache, "TILELANG_ENABLE_DATA_RACE_CHECK": "1"}
        command = [sys.executable, "-m", "tlsp"]
        self.process = subprocess.Popen(
            command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self.request("initialize", capabilities={})

    def send(self, message: dict[str, Any]) -> None:
        assert self.process.stdin
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def request(self, method: str, **params: Any) -> Any:
        assert self.process.stdout
        self.send({"id": 1, "method": method, "params": params})
        while True:
            length = int(self.process.stdout.readline().split()[1])
            reply = json.loads(self.process.stdout.read(length + 2))
            if "result" in reply or "error" in reply:
                return reply["result"]

    def hints(self, uri: str) -> list[Any]:
        everything = {"start": {"line": 0, "character": 0}, "end": {"line": 10**6, "character": 0}}
        return list(self.request("textDocument/inlayHint", textDocument={"uri": uri}, range=everything))

    def open(self, uri: str, text: str) -> None:
        item = {"uri": uri, "version": 0, "text": "# 0\n" + text}
        self.send({"method": "textDocument/didOpen", "params": {"textDocument": item}})
        assert any("Fragment(" in hint["label"] for hint in self.hints(uri)), f"{uri} has no layout hints"

    def keystroke(self, uri: str, version: int) -> float:
        """Each text is new, so nothing comes from the cache."""
        comment = {"start": {"line": 0, "character": 2}, "end": {"line": 0, "character": 99}}
        change = {
            "textDocument": {"uri": uri, "version": version},
            "contentChanges": [{"range": comment, "text": str(version)}],
        }
        started = time.perf_counter()
        self.send({"method": "textDocument/didChange", "params": change})
        assert self.hints(uri)
        return (time.perf_counter() - started) * 1e3

    def megabytes(self) -> float:
        return (
            int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) / 1024
        )


def main() -> None:
    two_kernels = "".join((EXAMPLES / name).read_text() for name in ("gemm.py", "attention.py"))
    files = {"GEMM and attention": ("untitled:both", two_kernels)}
    files |= {path.name: (path.resolve().as_uri(), path.read_text()) for path in map(Path, sys.argv[1:])}
    with tempfile.TemporaryDirectory() as cache:
        server = Server(cache)
        for name, (uri, text) in files.items():
            server.open(uri, text)
            times = [server.keystroke(uri, version) for version in range(1, KEYSTROKES + 1)]
            median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
            print(f"{name}: keystroke to hints, median {median:.1f} ms, 95th percentile {slow:.1f} ms")

        for number in range(OPEN_FILES):
            server.open(f"untitled:{number}", two_kernels)
        print(f"{OPEN_FILES} more files open: {server.megabytes():.1f} MB")
        server.open("untitled:edited", (EXAMPLES / "gemm.py").read_text())
        for version in range(1, EDITS + 1):
            server.keystroke("untitled:edited", version)
            if version in (EDITS // 10, EDITS):
                print(f"after {version} edits: {server.megabytes():.1f} MB")
        server.process.terminate()
        server.process.wait()


if __name__ == "__main__":
    main()
