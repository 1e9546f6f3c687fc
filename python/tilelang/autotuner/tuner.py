"""`AutoTuner` and `@tilelang.autotune`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from tilelang._lazy import lazy_property
from tilelang._runtime import devices
from tilelang._traceable import KernelFunction, is_being_traced, new_handle
from tilelang.autotuner._candidate import Candidate
from tilelang.autotuner._executors import Executor, Processes
from tilelang.autotuner._history import Config, Observer
from tilelang.autotuner._search import Search
from tilelang.autotuner.capture import get_autotune_inputs, set_autotune_inputs
from tilelang.autotuner.param import AutotuneResult, CompileArgs, ProfileArgs
from tilelang.jit import JITImpl
from tilelang.jit._keys import Keys, is_large_tensor, key_of
from tilelang.jit._styles import Eager
from tilelang.jit.kernel import JITKernel
from tilelang.language import PrimFunc, dtype

__all__ = ["AutoTuneImpl", "AutoTuner", "AutotuneResult", "CompileArgs", "ProfileArgs", "autotune"]

_Configs = Iterable[Config] | Callable[..., Iterable[Config]]


def _split(function: Callable[..., Any], config: Config) -> tuple[dict[str, Any], dict[str, Any]]:
    """A configuration's arguments, and its own `pass_configs`."""
    arguments = dict(config)
    if "pass_configs" not in config or "pass_configs" in inspect.signature(function).parameters:
        return arguments, {}
    return arguments, arguments.pop("pass_configs") or {}


def _refuse_unknown_keys(function: Callable[..., Any], configs: list[Config]) -> None:
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return
    if unknown := {name for config in configs for name in config} - {*parameters, "pass_configs"}:
        name = getattr(function, "__name__", function)
        raise ValueError(f"the configurations set {sorted(unknown)}, which `{name}` does not take")


def _layout(value: Any) -> Any:
    """Of a tensor. It is text, which is the quickest to make a key of."""
    return f"{value.shape} {value.dtype}" if hasattr(value, "shape") else value


def _jitted(function: JITImpl, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Candidate:
    options = CompileArgs(**function._compile_options())
    return Candidate(function.get_tir(*args, **kwargs), options, lambda: function.compile(*args, **kwargs))


class AutoTuner:
    """Tunes `fn`, which takes a configuration's entries by keyword and gives a `T.prim_func` or a kernel."""

    def __init__(self, fn: Callable[..., Any], configs: _Configs) -> None:
        self.fn = fn
        self.configs = configs if callable(configs) else list(configs)
        self.compile_args = CompileArgs()
        self.profile_args = ProfileArgs()

    @classmethod
    def from_kernel(cls, kernel: Callable[..., Any], configs: _Configs) -> AutoTuner:
        return cls(kernel, configs)

    def set_compile_args(
        self, out_idx: Any = None, target: Any = None, execution_backend: str | None = None, **options: Any
    ) -> AutoTuner:
        """Takes the options of `tilelang.compile`. They override those of a `@tilelang.jit`."""
        self.compile_args = CompileArgs(out_idx, execution_backend, target, **options)
        return self

    def set_profile_args(self, *args: Any, **options: Any) -> AutoTuner:
        """Takes the fields of `ProfileArgs`."""
        self.profile_args = ProfileArgs(*args, **options)
        return self

    def _trace(self, config: Config) -> Candidate:
        arguments, more = _split(self.fn, config)
        given = {name: value for name, value in vars(self.compile_args).items() if value is not None}
        given["pass_configs"] = {**given.get("pass_configs", {}), **more}
        if isinstance(self.fn, JITImpl):
            return _jitted(self.fn._with_options(given), (), arguments)
        made = self.fn(**arguments)
        if isinstance(made, PrimFunc):
            options = CompileArgs(**given)
            return Candidate(made, options, lambda: options.compile_program(made))
        return Candidate(
            made.prim_func, CompileArgs(target=made.target, **made._lower.keywords), lambda: made
        )

    def run(
        self,
        warmup: float | None = None,
        rep: float | None = None,
        timeout: float | None = None,
        use_pipeline: bool = False,
        enable_grouped_compile: bool = False,
        group_compile_size: int = 2,
        benchmark_devices: Collection[int] | None = None,
        benchmark_multi_gpu: bool = False,
        early_stop: bool = True,
        early_stop_factor: float = 2.0,
        on_trial: Observer | None = None,
        executor: Executor | None = None,
    ) -> AutotuneResult:
        """Runs the trials that are not stored. `on_trial` gets a dict for the outcome of each.

        `benchmark_devices` is short for `executor=Processes(gpus=...)`, and `benchmark_multi_gpu` for all.
        The options that pipeline or group compilations only shorten TileLang's, and change nothing here.
        """
        if benchmark_devices or benchmark_multi_gpu:
            if executor is not None:
                raise ValueError("give either `executor` or the GPUs to time on, not both")
            executor = Processes(gpus=list(benchmark_devices or range(len(devices.gpus()))))
        given = {"warmup": warmup, "rep": rep, "timeout": timeout}
        changes: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        options = dataclasses.replace(self.profile_args, **changes)
        configs = list(self.configs() if callable(self.configs) else self.configs)
        factor = early_stop_factor if early_stop else None
        search = Search(configs, self._trace, options, executor, factor, on_trial)
        _refuse_unknown_keys(self.fn, configs)
        return search.run()

    def __call__(self) -> AutotuneResult:
        return self.run()


class AutoTuneImpl(KernelFunction):
    """A `@tilelang.jit` function whose tunable arguments are searched for, unless one is given."""

    def __init__(
        self,
        jit_impl: JITImpl,
        configs: _Configs,
        options: ProfileArgs,
        unspecialized: Collection[str],
        early_stop_factor: float | None,
        executor: Executor | None = None,
    ) -> None:
        if not isinstance(jit_impl, JITImpl):
            raise TypeError("`@tilelang.autotune` must be on top of `@tilelang.jit`")
        functools.update_wrapper(self, jit_impl, updated=())
        self.jit_impl = jit_impl
        self.configs = configs if callable(configs) else list(configs)
        self._parameters = jit_impl.signature.parameters
        self._positional = [n for n, p in self._parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._defaults = {n: p.default for n, p in self._parameters.items() if p.default is not p.empty}
        self._options = options
        self._unspecialized = [unspecialized] if isinstance(unspecialized, str) else unspecialized
        self._early_stop_factor = early_stop_factor
        self._executor = executor
        self._handle = new_handle(self)
        self._keys = Keys(vars(jit_impl)["__wrapped__"], ())
        self._tuner_cache: dict[Hashable, tuple[JITImpl, dict[str, Any], dict[str, Any]]] = {}
        self._variants: dict[str, JITImpl] = {}

    def _candidates(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Config]:
        if not callable(self.configs):
            return list(self.configs)
        takes_arguments = inspect.signature(self.configs).parameters
        return list(self.configs(*args, **kwargs) if takes_arguments else self.configs())

    def _variant(self, config: Config) -> tuple[JITImpl, dict[str, Any]]:
        arguments, more = _split(self.jit_impl, config)
        if not more:
            return self.jit_impl, arguments
        variant = self.jit_impl._with_options({"pass_configs": more})
        return self._variants.setdefault(repr(more), variant), arguments

    def _untried(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[tuple[JITImpl, dict[str, Any]]]:
        given = {**dict(zip(self._parameters, args, strict=False)), **kwargs}
        for config in self._candidates(args, kwargs):
            function, arguments = self._variant({n: v for n, v in config.items() if given.get(n) is None})
            yield function, {**kwargs, **arguments}

    def _with(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], tuned: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A call with the `tuned` arguments in place of any that it gave, by position or by name."""
        kwargs = {**kwargs, **tuned}
        if tuned.keys().isdisjoint(names := self._positional[: len(args)]):
            return args, kwargs
        first = [kwargs.pop(name) if name in tuned else args[at] for at, name in enumerate(names)]
        return (*first, *args[len(names) :]), kwargs

    def _search(self, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> AutotuneResult:
        def trace(config: Config) -> Candidate:
            function, arguments = self._variant(config)
            return _jitted(function, *self._with(args, kwargs, arguments))

        search = Search(configs, trace, self._options, self._executor, self._early_stop_factor)
        _refuse_unknown_keys(self.jit_impl, configs)
        style = self.jit_impl._styled(*self._with(args, kwargs, self._variant(configs[0])[1]))
        given = {**dict(zip(self._parameters, args, strict=False)), **kwargs}
        inputs: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
        has_inputs = get_autotune_inputs() is not None or self._options.supply_prog
        if not has_inputs and isinstance(style, Eager) and all(name in given for name in style.types):
            inputs = set_autotune_inputs([given[name] for name in style.types])
        with inputs:
            return search.run()

    @lazy_property
    def _run_time_types(self) -> dict[str, Any]:
        return {} if self.jit_impl._is_factory() else self.jit_impl._eager().types

    def _what_matters(self, name: str, value: Any) -> Any:
        """Of an argument, to the search."""
        if name in self._run_time_types:
            return None if isinstance(self._run_time_types[name], dtype) else _layout(value)
        if type(value) is int:
            return value
        if is_large_tensor(value):
            return _layout(value)
        return value if callable(self.configs) else self._keys.visible_part(name, value)

    def _choose(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], given: dict[str, Any]
    ) -> tuple[JITImpl, dict[str, Any], dict[str, Any]]:
        """The function to call, its tuned arguments, and the attributes that the search gives its kernel."""
        configs = self._candidates(args, kwargs)
        tunable = {name for config in configs for name in config}
        fixed = {name for name in tunable if given.get(name) is not None and name not in self._unspecialized}
        has_seed = any(name in given and name in tunable for name in self._unspecialized)
        if fixed and not has_seed and tunable <= {*self._defaults, *given, "pass_configs"}:
            return self.jit_impl, {}, {}
        rest = [{n: v for n, v in config.items() if n not in fixed} for config in configs]
        found = self._search([*{repr(config): config for config in rest}.values()], args, kwargs)
        attributes = {
            name: getattr(found, name)
            for name in ("config", "latency", "ref_latency", "trials", "estimated_for")
        }
        return *self._variant(found.config or {}), attributes

    def _tuned(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = {**dict(zip(self._positional, args, strict=False)), **kwargs}
        named = {**self._defaults, **given}
        facts = [
            (n, self._what_matters(n, named[n]), n in given and n not in self._run_time_types)
            for n in sorted(named)
            if n not in self._unspecialized
        ]
        key = key_of((*facts, *args[len(self._positional) :], devices.simulating()))
        if key is None or (chosen := self._tuner_cache.get(key)) is None:
            self._tuner_cache[key] = chosen = self._choose(args, kwargs, given)
        function, arguments, attributes = chosen
        args, kwargs = self._with(args, kwargs, arguments)
        result = getattr(function, method)(*args, **kwargs)
        # The winner may have been dropped and compiled again, or be for other unspecialised arguments.
        if isinstance(result, JITKernel) and result.config is None:
            vars(result).update(attributes)
        return result

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._tuned("compile" if kwargs.pop("__return_kernel", False) else "_call", args, kwargs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_being_traced():
            from tilelang.pytorch._graph import call

            return call(self._handle, args, kwargs)
        return self._call(*args, **kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> Any:
        """The fastest kernel. A search gives it `config`, `latency`, `estimated_for` and `ref_latency`."""
        return self._tuned("compile", args, kwargs)

    def get_tir(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._tuned("get_tir", args, kwargs)

    def get_kernel_source(self, /, *args: Any, **kwargs: Any) -> str:
        return str(self._tuned("get_kernel_source", args, kwargs))


def autotune(
    func: JITImpl | None = None,
    *,
    configs: _Configs,
    timeout: float = 100,
    do_not_specialize: Collection[str] | None = None,
    early_stop: bool = True,
    early_stop_factor: float = 2.0,
    executor: Executor | None = None,
    **options: Any,
) -> Any:
    """Goes on top of `@tilelang.jit`. `configs` is a list of dicts, or a function of the call's arguments.

    With `ref_prog`, each configuration is checked against it (`rtol`, `atol`, `max_mismatched_ratio`,
    `manual_check_prog`, `skip_check`) on inputs from `supply_prog` or `supply_type`. Each is timed for
    `warmup` and then `rep` milliseconds, unless a first look finds it `early_stop_factor` times the best.
    Arguments named in `do_not_specialize` start no new search, and a tuned one is searched for even if
    it is given. `executor` says where the trials run. Without a GPU, CUDA kernels are ranked by their
    estimated time instead.
    """
    decorate = functools.partial(
        AutoTuneImpl,
        configs=configs,
        options=ProfileArgs(timeout=timeout, **options),
        unspecialized=do_not_specialize or (),
        early_stop_factor=early_stop_factor if early_stop else None,
        executor=executor,
    )
    return decorate if func is None else decorate(func)
