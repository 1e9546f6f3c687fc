"""Prints `docs/reference.md` from the table of operations. `make format` runs it."""

from __future__ import annotations

from tilelang import _core

_HEADING = """\
# Reference

Every operation of `tilelang.language`, imported as `T`. [The language](language.md) has the rules.
`make format` writes this page from the compiler's table of operations.
"""
_PREFIXES = ("", "ascend.", "ascend.simd.")


def _row(parameters: str, doc: str, names: list[str]) -> str:
    first, *others = names
    also = f" Also {', '.join(f'`{name}`' for name in others)}." if others else ""
    return "| {} | {} |".format(
        *(cell.replace("|", r"\|") for cell in (f"`{first}({parameters})`", doc + also))
    )


def text() -> str:
    families: dict[str, dict[tuple[str, str], list[str]]] = {}
    for prefix in _PREFIXES:
        for name, operation in _core.operations(prefix).items():
            if name[0] == "_" and name[1] != "_":
                continue
            alike = families.setdefault(operation._family, {})
            spelling = f"T.{prefix.removeprefix('ascend.')}{name}"
            alike.setdefault((operation.parameters, operation.doc), []).append(spelling)
    lines = [_HEADING.rstrip()]
    for title, operations in families.items():
        lines += ["", f"## {title}", "", "| Operation | What it does |", "|---|---|"]
        lines += [_row(*key, names) for key, names in operations.items()]
    return "\n".join(lines)


if __name__ == "__main__":
    print(text())
