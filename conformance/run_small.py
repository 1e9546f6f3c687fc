"""Runs one of TileLang's examples at a small size, and times nothing. Start it with `tilewright run`.

Usage: run_small.py EXAMPLE SIZES CALL [ARGUMENT ...]. SIZES replaces the right side of each `M, N, K = ...`.
If CALL is not empty it stands for the example's main block, which otherwise gets the arguments.
"""

import re
import sys
from pathlib import Path

import tilelang.profiler

tilelang.profiler.do_bench = tilelang.profiler.Profiler.do_bench = lambda *args, **kwargs: 1.0

path, sizes, call = sys.argv[1:4]
source = Path(path).read_text()
if sizes:
    source = re.sub(r"(?m)^( *M, N, K = )\d.*", rf"\g<1>{sizes}", source)
sys.argv[:4] = [path]
sys.path.insert(0, str(Path(path).parent))
example = {"__name__": "example" if call else "__main__", "__file__": path}
exec(compile(source, path, "exec"), example)
exec(call, example)
