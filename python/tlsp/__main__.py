"""`tlsp` and `python -m tlsp`."""

from __future__ import annotations

import argparse
import os
import sys

from tlsp import _native


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="tlsp", description="The TileLang language server, on stdio.", allow_abbrev=False
    )
    parser.add_argument("--target", default="cuda", help="for kernels that name none: cuda (default) or c")
    parser.add_argument("-v", "--verbose", action="store_true", help="log each message on stderr")
    parser.add_argument(
        "--execute", action="store_true", help="on save, run a file that the sandbox cannot follow"
    )
    parser.add_argument("--execute-timeout", type=int, default=60, metavar="SECONDS", help="60 by default")
    parser.add_argument("--no-estimates", action="store_true", help="do not estimate the time of kernels")
    # Editors add flags of their own, such as --stdio.
    options, _ = parser.parse_known_args()
    # By its path, since `-m` would import from the working folder, which has the user's files.
    estimator = [
        sys.executable,
        "-B",
        os.path.join(os.path.dirname(os.path.abspath(__file__)), "_estimate.py"),
    ]
    _native.become(
        "serve",
        target=options.target,
        verbose=options.verbose,
        python=options.execute and sys.executable,
        estimator=None if options.no_estimates else estimator,
        seconds=str(options.execute_timeout),
    )


if __name__ == "__main__":
    main()
