"""`tlsp` and `python -m tlsp`."""

from __future__ import annotations

import argparse

from tlsp import _native


def main() -> None:
    parser = argparse.ArgumentParser(prog="tlsp", description="The TileLang language server, on stdio.")
    parser.add_argument("--target", default="cuda", help="for kernels that name none: cuda (default) or c")
    parser.add_argument("-v", "--verbose", action="store_true", help="log each message on stderr")
    # Editors add flags of their own, such as --stdio.
    options, others = parser.parse_known_args()
    if "--execute" in others:
        parser.error("--execute is not supported yet; files are analysed without running them")
    _native.become("serve", target=options.target, verbose=options.verbose)


if __name__ == "__main__":
    main()
