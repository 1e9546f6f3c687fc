"""Making and comparing PyTorch tensors for tests and benchmarks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

from tilelang.language.dtypes import dtype as _dtype

__all__ = ["TensorSupplyType", "fp8_remove_negative_zeros_", "get_tensor_supply", "is_float8_dtype"]
__all__ += ["map_torch_type", "torch_assert_close"]


class TensorSupplyType(Enum):
    """How to fill a tensor. `Auto` is uniform for floats and small whole numbers otherwise."""

    Integer = 1
    Uniform = 2
    Normal = 3
    Randn = 4
    Zero = 5
    One = 6
    Auto = 7


def map_torch_type(intype: Any) -> Any:
    """The PyTorch dtype that stores a TileLang one."""
    return _dtype(intype).as_torch()


def is_float8_dtype(dtype: Any) -> bool:
    return _dtype(dtype).startswith("float8")


def fp8_remove_negative_zeros_(tensor: Any) -> None:
    import torch

    tensor.view(torch.uint8)[tensor.float() == 0] = 0


def _extents(param: Any, sizes: Mapping[str, int]) -> list[int]:
    if not getattr(param, "shape", None):
        raise ValueError(f"no value can be made up for the scalar `{param.name}`; pass the inputs yourself")
    for extent in param.shape:
        if not hasattr(extent, "value") and not isinstance(extent, int) and str(extent) not in sizes:
            raise ValueError(
                f"the size `{extent}` of `{param.name}` is dynamic; give its value or pass the inputs"
            )
    return [sizes[str(extent)] if str(extent) in sizes else int(extent) for extent in param.shape]


def get_tensor_supply(
    supply_type: TensorSupplyType = TensorSupplyType.Integer,
    device: str | None = None,
    sizes: Mapping[str, int] | None = None,
) -> Callable[[Any], Any]:
    """A function from one of a kernel's `params` to a tensor for it. `sizes` gives dynamic extents."""
    import torch

    where = device or ("cuda" if torch.cuda.is_available() else "cpu")

    def supply(param: Any) -> Any:
        values = torch.empty(_extents(param, sizes or {}), device=where)
        dtype = map_torch_type(param.dtype)
        if supply_type in (TensorSupplyType.Zero, TensorSupplyType.One):
            values.fill_(supply_type is TensorSupplyType.One)
        elif supply_type is TensorSupplyType.Integer or not dtype.is_floating_point:
            values.random_(-2 if dtype.is_signed else 0, 2 if dtype is torch.bool else 3)
        elif supply_type in (TensorSupplyType.Normal, TensorSupplyType.Randn):
            values.normal_()
        else:
            values.uniform_(-1, 1)
        return values.to(dtype)

    return supply


def torch_assert_close(
    tensor_a: Any,
    tensor_b: Any,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    max_mismatched_ratio: float = 1e-3,
    verbose: bool = False,
    equal_nan: bool = True,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    base_name: str = "LHS",
    ref_name: str = "RHS",
) -> None:
    """Like `torch.testing.assert_close`, but a share of the elements may differ."""
    import torch

    checks = {"shape": True, "device": check_device, "dtype": check_dtype, "layout": check_layout}
    properties = {n: (getattr(tensor_a, n), getattr(tensor_b, n)) for n, wanted in checks.items() if wanted}
    if check_stride:
        properties["strides"] = tensor_a.stride(), tensor_b.stride()
    for name, (first, second) in properties.items():
        if first != second:
            raise AssertionError(f"{base_name} has the {name} {first}, but {ref_name} has {second}")

    got, want = tensor_a.double(), tensor_b.to(tensor_a.device).double()
    wrong = ~torch.isclose(got, want, rtol=rtol, atol=atol, equal_nan=equal_nan)
    count, allowed = int(wrong.sum()), int(got.numel() * max_mismatched_ratio)
    summary = f"{count} of {got.numel()} elements of {base_name} differ from {ref_name}, and {allowed} may"
    if verbose:
        print(summary)
    if count > allowed:
        at = tuple(wrong.nonzero()[0].tolist())
        raise AssertionError(f"{summary}; the first, at {at}, is {got[at].item()} against {want[at].item()}")
