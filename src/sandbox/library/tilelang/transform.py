from tilelang.transform.pass_config import PassConfigKey


def apply_simplify(stmt, inline_let=False):
    return stmt


def simplify_prim_func(func):
    return func
