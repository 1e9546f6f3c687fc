"""`@tilelang.autotune`."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from tilelang.autotuner._tuner import Config, Trials, set_autotune_inputs
from tilelang.jit import JITImpl
from tilelang.jit._keys import key_of
from tilelang.jit._styles import Eager

Configs = Sequence[Config] | Callable[..., Sequence[Config]]


def _without_contents(value: Any) -> Any:
    return (tuple(value.shape), str(value.dtype)) if hasattr(value, "shape") else value


class Autotuned:
    """A `@tilelang.jit` function whose tunable arguments are searched for, unless one is given."""

    def __init__(
        self, function: JITImpl, configs: Configs, trials: Trials, unspecialized: Collection[str]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._signature = inspect.signature(function)
        self._configs = configs
        self._trials = trials
        self._unspecialized = unspecialized
        self._chosen: dict[Hashable, Config] = {}
        self._variants: dict[str, JITImpl] = {}

    def _candidates(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Config]:
        if not callable(self._configs):
            return list(self._configs)
        takes_arguments = inspect.signature(self._configs).parameters
        return list(self._configs(*args, **kwargs) if takes_arguments else self._configs())

    def _bound(self, method: str, config: Config) -> functools.partial[Any]:
        """A method of the function, with a configuration's arguments and its own `pass_configs`."""
        function, arguments = self._function, dict(config)
        if "pass_configs" not in self._signature.parameters and (more := arguments.pop("pass_configs", None)):
            function = self._variants.setdefault(repr(more), function._with_pass_configs(more))
        return functools.partial(getattr(function, method), **arguments)

    def _search(self, candidates: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        inputs: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        style = (
            self._function._styled(args, {**kwargs, **self._bound("compile", candidates[0]).keywords})
            if candidates
            else None
        )
        given = self._signature.bind_partial(
            *args, **{k: v for k, v in kwargs.items() if k in self._signature.parameters}
        )
        if isinstance(style, Eager) and all(name in given.arguments for name in style.types):
            # Copies, since a kernel may write to its arguments.
            values = [given.arguments[name] for name in style.types]
            inputs = set_autotune_inputs(
                [v.detach().clone() if hasattr(v, "clone") else copy.copy(v) for v in values]
            )
        with inputs:
            return self._trials.search(
                lambda config: self._bound("compile", config)(*args, **kwargs), candidates
            ).config

    def _config(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        given = {**dict(zip(self._signature.parameters, args, strict=False)), **kwargs}
        key = key_of(
            tuple((n, _without_contents(given[n])) for n in sorted(given) if n not in self._unspecialized)
        )
        if key is None or key not in self._chosen:
            candidates = self._candidates(args, kwargs)
            supplied = any(name in given for config in candidates for name in config)
            self._chosen[key] = {} if supplied else self._search(candidates, args, kwargs)
        return self._chosen[key]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._bound("__call__", self._config(args, kwargs))(*args, **kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> Any:
        """The fastest kernel. After a search it has `config`, `latency` and `ref_latency`."""
        return self._bound("compile", self._config(args, kwargs))(*args, **kwargs)

    def get_tir(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._bound("get_tir", self._config(args, kwargs))(*args, **kwargs)

    def get_kernel_source(self, /, *args: Any, **kwargs: Any) -> str:
        return str(self.compile(*args, **kwargs).get_kernel_source())


def autotune(
    func: JITImpl | None = None,
    *,
    configs: Configs,
    do_not_specialize: Collection[str] | None = None,
    **options: Any,
) -> Any:
    """Goes on top of `@tilelang.jit`. `configs` is a list of dicts, or a function of the call's arguments.

    With `ref_prog`, each configuration is checked against it (`rtol`, `atol`, `max_mismatched_ratio`,
    `manual_check_prog`, `skip_check`) on inputs from `supply_prog` or `supply_type`. Each is timed for
    `warmup` and then `rep` milliseconds. Arguments named in `do_not_specialize` start no new search.
    """
    trials = Trials(**options)

    def decorate(function: JITImpl) -> Autotuned:
        if not isinstance(function, JITImpl):
            raise TypeError("`@tilelang.autotune` must be on top of `@tilelang.jit`")
        return Autotuned(function, configs, trials, do_not_specialize or ())

    return decorate if func is None else decorate(func)
