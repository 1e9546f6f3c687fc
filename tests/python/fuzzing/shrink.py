"""Makes a failing program smaller, for as long as it fails in the same way."""

import ast
import re

SHRUNK = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.IfExp, ast.Call, ast.Subscript)


def kernel_of(tree):
    return next(node for node in tree.body if isinstance(node, ast.FunctionDef))


def statement_edits(tree):
    """Each edit is a list, a position in it, and what replaces the item there. Later statements go first."""
    for node in ast.walk(kernel_of(tree)):
        for block in (getattr(node, field, None) for field in ("body", "orelse")):
            for position in reversed(range(len(block))) if isinstance(block, list) else ():
                statement = block[position]
                yield (
                    block,
                    position,
                    [ast.Pass()] * (len(block) == 1 and not isinstance(statement, ast.Pass)),
                )
                if isinstance(statement, ast.If):
                    yield block, position, statement.body
                if isinstance(statement, ast.For) and isinstance(statement.target, ast.Name):
                    yield block, position, ast.parse(f"{statement.target.id} = 0").body + statement.body


def simpler(node):
    operands = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    if isinstance(node, ast.Subscript):
        return [ast.Constant(1)] * isinstance(node.ctx, ast.Load)
    if isinstance(node, ast.Call):
        is_scalar = re.fullmatch(
            r"T\.(u?int\d+|b?float\d+|cast|min|max|abs|floor|ceil\w*|trunc\w*)", ast.unparse(node.func)
        )
        return node.args * bool(is_scalar)
    return [ast.Constant(1), *(each for each in operands if not isinstance(each, ast.Constant))]


def with_fewer_statements(source):
    tree = ast.parse(source)
    for block, position, replacement in statement_edits(tree):
        before = list(block)
        block[position : position + 1] = replacement
        yield ast.unparse(tree)
        block[:] = before


def with_simpler_expressions(source):
    text = source.encode()
    starts = [0, 0, *(match.end() for match in re.finditer(b"\n", text))]
    for statement in kernel_of(ast.parse(source)).body:
        for node in ast.walk(statement):
            for each in simpler(node) if isinstance(node, SHRUNK) else ():
                first, end = (
                    starts[node.lineno] + node.col_offset,
                    starts[node.end_lineno] + node.end_col_offset,
                )
                yield ast.unparse(
                    ast.parse(b"%b(%b)%b" % (text[:first], ast.unparse(each).encode(), text[end:]))
                )


def with_less_around(source):
    """Without what nothing uses, without switches, and with sizes that are known."""
    tree = ast.parse(source)
    kernel = kernel_of(tree)
    used = {
        node.id for statement in kernel.body for node in ast.walk(statement) if isinstance(node, ast.Name)
    }
    kernel.args.args = [each for each in kernel.args.args if each.arg in used]
    used |= {node.id for node in ast.walk(kernel.args) if isinstance(node, ast.Name)}
    settings = {node.targets[0].id: node for node in tree.body if isinstance(node, ast.Assign)}
    sizes = {name: size for name, size in ast.literal_eval(settings["SIZES"].value).items() if name in used}
    settings["SIZES"].value = ast.parse(repr(sizes), mode="eval").body
    tree.body = [
        node
        for node in tree.body
        if node not in [settings[n] for n in settings if n.islower() and n not in used]
    ]
    yield ast.unparse(tree)
    yield re.sub(r"SWITCHES = .*", "SWITCHES = {}", source)
    for name, size in sizes.items():
        if name in settings:
            yield re.sub(
                rf"\b{name}\b(?!')", str(size), source.replace(ast.unparse(settings[name]) + "\n", "")
            )


def shrink(source, still_fails):
    source, before = ast.unparse(ast.parse(source)), None
    rejected = set()
    while source != before:
        before = source
        for candidates in (with_fewer_statements, with_less_around, with_simpler_expressions):
            # After a success it goes on from the same position, since what lies before was just tried.
            position = 0
            while position < len(tries := list(candidates(source))):
                for candidate in tries[position:]:
                    if len(candidate) < len(source) and candidate not in rejected and still_fails(candidate):
                        source = candidate
                        break
                    rejected.add(candidate)
                    position += 1
    return source + "\n"
