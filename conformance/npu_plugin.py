"""Lets upstream's Ascend tests run in the pipe simulator: a tensor on "npu" is a CPU tensor."""

import sys
import types

import torch


class NpuIsCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        def moved(value):
            return "cpu" if isinstance(value, str) and value == "npu" else value

        return function(*map(moved, args), **{name: moved(value) for name, value in (kwargs or {}).items()})


def refuse(*_args, **_kwargs):
    raise NotImplementedError("this test walks TVM's IR")


def pytest_configure(config):
    torch.Tensor.npu = torch.Tensor.clone
    torch.npu = types.SimpleNamespace(synchronize=lambda: None)
    mode = NpuIsCpu()
    mode.__enter__()
    config.add_cleanup(lambda: mode.__exit__(None, None, None))
    # The helpers that every test file imports import these, though many tests never call them.
    walkers = sys.modules["tvm.tirx.stmt_functor"] = types.ModuleType("tvm.tirx.stmt_functor")
    walkers.ir_transform = walkers.post_order_visit = refuse
