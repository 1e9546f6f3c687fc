"""A configuration that has been traced and lowered."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from tilelang import _backends, _core
from tilelang._errors import CompileError
from tilelang._lazy import lazy_property
from tilelang._runtime import posed
from tilelang._runtime.options import outputs_of
from tilelang._runtime.params import KernelParam
from tilelang.autotuner._evaluator import Signature
from tilelang.autotuner._journal import digest
from tilelang.autotuner._programs import Generated, Program, WholeKernel
from tilelang.autotuner._values import can_be_sent
from tilelang.autotuner.param import CompileArgs
from tilelang.language import PrimFunc


class Candidate:
    """`compile` gives the kernel that the user gets if this one wins."""

    def __init__(self, function: PrimFunc, options: CompileArgs, compile: Callable[[], Any]) -> None:
        self.function = function
        self.compile = compile
        self.target = _backends.resolve(options.target, function._ir)
        self.backend = _backends.backend_of(self.target)
        self._options = dataclasses.replace(options, target=self.target)
        params = [KernelParam._of(param) for param in function.params]
        outputs = outputs_of(function, options.out_idx)
        self._inputs = [param for position, param in enumerate(function.params) if position not in outputs]
        inputs = [KernelParam._of(param) for param in self._inputs]
        self.signature = Signature(
            inputs, repr((params, outputs)), bool(outputs), self.backend.takes_gpu_tensors
        )
        o = self._options
        try:
            self._artifact = _backends.lower(function, o.target, o.out_idx, o.pass_configs, o.compile_flags)
        except CompileError as error:
            # Under `tilewright run --cpu-only`, the CPU may cope with anything but a limit of the chip.
            if not posed.sm or posed.lowers_for_chip or error.code.endswith("-limit"):
                raise

    @lazy_property
    def key(self) -> str:
        """Holds the generated code, so it changes with whatever the kernel was made from, and little else."""
        if posed.sm:
            return ""
        made = self._artifact
        code = re.sub(rb"(?m)^\s*#line .*\n", b"", made._source)
        options = [self.target, made._flags, made._options.fast_math]
        parts = [self.function.script(), self.signature.text, code, made._native.headers, options]
        return digest([*parts, *made._user_files()])

    def can_run_elsewhere(self, inputs: Sequence[Any]) -> bool:
        """An address means nothing in another process."""
        takes_address = any(
            isinstance(value, int) and (isinstance(param, _core.Buffer) or param.dtype == "handle")
            for param, value in zip(self._inputs, inputs, strict=False)
        )
        return all(map(can_be_sent, inputs)) and not takes_address and not self.function._ir.makes_addresses

    def program(self, is_whole: bool, needs_simulator: bool) -> Program:
        if is_whole:
            return WholeKernel(
                functools.partial(self._options.compile_program, self.function), needs_simulator
            )
        return Generated(self._artifact, needs_simulator)
