"""`python -m tlsp.analyzer`: one file's analysis as JSON, or a worker that answers a line at a time."""

from __future__ import annotations

import argparse

from tlsp import _native


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tlsp.analyzer", description=__doc__)
    parser.add_argument("--once", metavar="PATH", help="analyse this file and exit")
    parser.add_argument("--target", default="cuda", help="for kernels that name none")
    parser.add_argument("--kernel", metavar="NAME", help="compile only this kernel")
    parser.add_argument("--kwargs", metavar="JSON", help="arguments that override the source's")
    options = parser.parse_args()
    command = "worker" if options.once is None else "once"
    _native.become(
        command, path=options.once, target=options.target, kernel=options.kernel, kwargs=options.kwargs
    )


if __name__ == "__main__":
    main()
