from tilelang import _core
from tilelang._core import dtype as DataType
from tilelang.math import cdiv, next_power_of_2

__version__ = "0.1.16"


class JITImpl:
    def __init__(self, function, options):
        self.function = function
        self.options = options
        _core.note_options(function, options)

    def __call__(self, /, *arguments, **named):
        return _core.note_call(self.function, self.options, *arguments, **named)

    compile = get_tir = get_kernel_source = __call__


def jit(func=None, **options):
    return (lambda func: JITImpl(func, dict(options))) if func is None else JITImpl(func, options)


def compile(func, out_idx=None, execution_backend=None, target=None, *others, **options):
    _core.note_options(func, {"target": target, **options})
    return _unknown()


def lower(func, target=None, **options):
    return compile(func, target=target)


def autotune(func=None, *, configs, **options):
    def decorate(function):
        function.options["configs"] = configs
        return function

    return decorate if func is None else decorate(func)


def __getattr__(name):
    if name == "PassConfigKey":
        from tilelang.transform.pass_config import PassConfigKey

        return PassConfigKey
    if name in ("Layout", "Fragment"):
        from tilelang import layout

        return getattr(layout, name)
