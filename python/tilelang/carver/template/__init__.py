"""Operations for which tilings can be recommended."""

from __future__ import annotations

import abc
import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any, TypeVar

from tilelang.carver import _programs, _tiled, _tilings
from tilelang.carver import arch as _arch
from tilelang.carver.arch import CUDA, TileDevice
from tilelang.carver.roller import Hint
from tilelang.language import dtype as _dtype

__all__ = ["BaseTemplate", "ConvTemplate", "ElementwiseTemplate", "FlashAttentionTemplate", "GEMVTemplate"]
__all__ += ["GeneralReductionTemplate", "MatmulTemplate"]

_Self = TypeVar("_Self", bound="BaseTemplate")
_kernels: Any = _programs
_tiled_kernels: Any = _tiled


def _bytes(dtype: str) -> float:
    return _dtype(dtype).bits / 8


def _stream(shape: Sequence[int], reduced: Sequence[bool], dtype: str) -> _tilings.Space:
    return _tilings.streams(shape, reduced, functools.partial(_tiled_kernels.stream, shape, reduced, dtype))


def _check_extents(*extents: int) -> None:
    if not extents or min(map(operator.index, extents)) < 1:
        raise ValueError(f"a template's extents must be positive, but are {list(extents)}")


class BaseTemplate(abc.ABC):
    _arch: TileDevice | None = None

    @abc.abstractmethod
    def _space(self, arch: CUDA) -> _tilings.Space: ...

    @abc.abstractmethod
    def equivalent_function(self) -> Any:
        """A plain `T.prim_func` that computes the operation into its last parameter."""

    @property
    def arch(self) -> TileDevice:
        return self._arch or _arch.auto_infer_current_arch()

    def with_arch(self: _Self, arch: TileDevice) -> _Self:
        self._arch = arch
        return self

    def has_arch(self) -> bool:
        return self._arch is not None

    def is_volta_arch(self) -> bool:
        return _arch.is_volta_arch(self.arch)

    def is_ampere_arch(self) -> bool:
        return _arch.is_ampere_arch(self.arch)

    def is_cdna_arch(self) -> bool:
        return _arch.is_cdna_arch(self.arch)

    def get_hardware_aware_configs(self, arch: TileDevice | None = None, topk: int = 10) -> list[Hint]:
        device = arch or self.arch
        if not isinstance(device, CUDA):
            raise NotImplementedError('tilings are recommended only for GPUs; use `.with_arch(CUDA("cuda"))`')
        from tilelang.carver import _ranking  # Most programs import this package only to describe a GPU.

        return _ranking.best(self._space(device), device, topk)

    def recommend_hints(self, topk: int = 10) -> list[Hint]:
        """Tilings that fit the device, by their estimated time. Each takes a build."""
        return self.get_hardware_aware_configs(topk=topk)

    def params_as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    class_attributes = property(params_as_dict)


@dataclasses.dataclass
class MatmulTemplate(BaseTemplate):
    M: int
    N: int
    K: int
    trans_A: bool = False
    trans_B: bool = True
    in_dtype: str = "float16"
    out_dtype: str = "float16"
    accum_dtype: str = "float16"
    with_bias: bool = False

    def __post_init__(self) -> None:
        _check_extents(self.M, self.N, self.K)

    def _space(self, arch: CUDA) -> _tilings.Space:
        kernel = functools.partial(_tiled_kernels.gemm, self)
        return _tilings.gemms(arch, self.M, self.N, self.K, _bytes(self.in_dtype), kernel)

    def equivalent_function(self) -> Any:
        a, b = (-1 if self.trans_A else 1), (-1 if self.trans_B else 1)
        shapes = (self.M, self.K)[::a], (self.K, self.N)[::b], (self.M, self.N)
        return _kernels.contraction(self, shapes, self.K, lambda at, k: ((at[0], k)[::a], (k, at[1])[::b]))


@dataclasses.dataclass
class GEMVTemplate(BaseTemplate):
    N: int
    K: int
    trans_B: bool = True
    in_dtype: str = "float16"
    out_dtype: str = "float16"
    accum_dtype: str = "float16"
    with_bias: bool = False

    def __post_init__(self) -> None:
        _check_extents(self.N, self.K)

    def _space(self, arch: CUDA) -> _tilings.Space:
        order = 1 if self.trans_B else -1
        shape, reduced = [1, *(self.N, self.K)[::order]], [False, *(False, True)[::order]]
        return _stream(shape, reduced, self.in_dtype)

    def equivalent_function(self) -> Any:
        return MatmulTemplate(M=1, **self.params_as_dict()).equivalent_function()


@dataclasses.dataclass
class ConvTemplate(BaseTemplate):
    """NHWC images, and `F` filters of `K` by `K`, with the stride `S`, dilation `D` and padding `P`."""

    N: int
    C: int
    H: int
    W: int
    F: int
    K: int
    S: int
    D: int
    P: int
    in_dtype: str = "float16"
    out_dtype: str = "float16"
    accum_dtype: str = "float16"
    with_bias: bool = False

    def __post_init__(self) -> None:
        _check_extents(self.N, self.C, self.F, self.K, self.S, self.D)
        _check_extents(*self._output())

    def _output(self) -> tuple[int, ...]:
        reach = self.D * (self.K - 1) + 1 - 2 * self.P
        return self.N, (self.H - reach) // self.S + 1, (self.W - reach) // self.S + 1, self.F

    def _space(self, arch: CUDA) -> _tilings.Space:
        images, rows, columns, filters = self._output()
        depth = self.K * self.K * self.C
        dtypes = self.in_dtype, self.out_dtype, self.accum_dtype
        return MatmulTemplate(images * rows * columns, filters, depth, False, False, *dtypes)._space(arch)

    def equivalent_function(self) -> Any:
        def indices(at: Sequence[Any], k: Any) -> tuple[Any, Any]:
            y, x, channel = k // (self.K * self.C), k // self.C % self.K, k % self.C
            row, column = (place * self.S + tap * self.D - self.P for place, tap in ((at[1], y), (at[2], x)))
            return (at[0], row, column, channel), (y, x, channel, at[3])

        shapes = (self.N, self.H, self.W, self.C), (self.K, self.K, self.C, self.F), self._output()
        return _kernels.contraction(self, shapes, self.K * self.K * self.C, indices)


@dataclasses.dataclass
class ElementwiseTemplate(BaseTemplate):
    """Adds one to each element."""

    shape: Sequence[int]
    dtype: str = "float16"

    def __post_init__(self) -> None:
        _check_extents(*self.shape)

    def _space(self, arch: CUDA) -> _tilings.Space:
        return _stream(self.shape, [False] * len(self.shape), self.dtype)

    def equivalent_function(self) -> Any:
        return _kernels.reduction(self.shape, [False] * len(self.shape), self.dtype, addend=1)


@dataclasses.dataclass
class GeneralReductionTemplate(BaseTemplate):
    """`structure` has an "S" for each axis that stays, and an "R" for each that is summed."""

    structure: Sequence[str]
    shape: Sequence[int]
    dtype: str = "float16"

    def __post_init__(self) -> None:
        _check_extents(*self.shape)
        if len(self.structure) != len(self.shape) or {each.upper() for each in self.structure} - {"S", "R"}:
            raise ValueError(f'`structure` needs an "S" or an "R" for each axis, but is {self.structure!r}')

    def _reduced(self) -> list[bool]:
        return [each.upper() == "R" for each in self.structure]

    def _space(self, arch: CUDA) -> _tilings.Space:
        return _stream(self.shape, self._reduced(), self.dtype)

    def equivalent_function(self) -> Any:
        return _kernels.reduction(self.shape, self._reduced(), self.dtype)


@dataclasses.dataclass
class FlashAttentionTemplate(BaseTemplate):
    """A hint's `block` is a tile of the scores: queries by keys."""

    batch_size: int = 1
    num_heads: int = 1
    head_dim: int = 1
    seq_length: int = 1
    seq_kv_length: int = 1
    is_causal: bool = False
    in_dtype: str = "float16"
    out_dtype: str = "float16"
    accum_dtype: str = "float16"

    def __post_init__(self) -> None:
        _check_extents(self.batch_size, self.num_heads, self.head_dim, self.seq_length, self.seq_kv_length)

    def _space(self, arch: CUDA) -> _tilings.Space:
        sizes = self.seq_length, self.seq_kv_length, self.head_dim
        kernel = functools.partial(_tiled_kernels.attention, self)
        return _tilings.gemms(arch, *sizes, _bytes(self.in_dtype), kernel, is_attention=True)

    def equivalent_function(self) -> Any:
        return _kernels.attention(self)
