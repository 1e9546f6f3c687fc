"""Valid values for the kernels' tensors: indices that are in range, and exponents that do not overflow."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

# Gives values on the host, which are repeated until they fill a tensor of that shape.
Recipe = Callable[[Sequence[int]], torch.Tensor]
_PERIOD = 1_000_003  # A prime, so no two tiles are alike. Drawing gigabytes would take too long.


class Pointers(NamedTuple):
    """Each element is the address of a float16 tensor of this shape."""

    shape: tuple[int, ...]


def normal(deviation: float) -> Recipe:
    return lambda shape: torch.randn(_PERIOD) * deviation


def one_of(values: Sequence[float]) -> Recipe:
    return lambda shape: torch.tensor(values)[torch.randint(len(values), (_PERIOD,))]


def repeated(values: Sequence[float]) -> Recipe:
    return lambda shape: torch.tensor(values)


def _pages(shape: Sequence[int]) -> torch.Tensor:
    return torch.randperm(math.prod(shape))


def _earlier_tokens(shape: Sequence[int]) -> torch.Tensor:
    """Distinct tokens for each query. Where it has too few before it, the rest are masked ones."""
    _, queries, _, chosen = shape
    query = torch.arange(queries)[:, None]
    return (torch.arange(chosen) * 7919 + query) % (query + 1).clamp(min=chosen)


def _falling(length: int, each: int = 1) -> Recipe:
    """The logarithm of a decay, summed along a chunk of that length."""
    return repeated([-2 * (1 + n // each) / length for n in range(length * each)])


_PAIRS = [low | high << 2 for high in range(4) for low in range(high)]  # Where 2:4 sparsity keeps its two.


def _sparsity(shape: Sequence[int]) -> torch.Tensor:
    return sum(one_of(_PAIRS)(shape) << shift for shift in (0, 4, 8, 12))


_BY_TYPE = {"bool": one_of([0, 1]), "uint8": one_of(range(256)), "int8": one_of(range(-128, 128))}
_GATES = {"G": _falling(64, each=32)}
_EXACT_SUMS = {"X": one_of([-1, 0, 0, 1]), "Y": repeated([0])}  # 16-bit sums would depend on their order.

_RECIPES: dict[str, dict[str, Recipe | Pointers]] = {
    "sparse_mla": {"Indices": _earlier_tokens},
    "sparse_mla_bwd": {"Indices": _earlier_tokens, "Lse": repeated([1])},
    "gqa_decode": {"mask": one_of([0, 1])},
    "mla_paged": {"block_table": _pages, "cache_seqlens": repeated(range(8192, 8448, 2))},
    "gqa_varlen": dict.fromkeys(["cu_seqlens_q", "cu_seqlens_k"], repeated(range(0, 16385, 2048))),
    "indexer_fp8": {"CuSeqLenKS": repeated([0]), "CuSeqLenKE": repeated(range(4097, 8193))},
    "grouped_ptr": {
        "A_ptrs": Pointers((256, 4096)),
        "B_ptrs": Pointers((4096, 4096)),
        "C_ptrs": Pointers((256, 4096)),
        "batch_tile_offsets": repeated([0, 1, 3]),
    },
    "mxfp4": {"Scale": one_of(range(4))},
    "gemm_sp": {"E": _sparsity},
    "gemm_sp_80": {"E": _sparsity},
    "grouped_gemm": {
        "batch_sizes": repeated([64, 128]),
        **dict.fromkeys(["batch_offsets", "batch_padded_offsets"], repeated([0, 64])),
    },
    # Each expert has 32 blocks of tokens, and one more that is all padding.
    "moe_routed": {
        "input": normal(0.05),
        "group_sizes": repeated([4096]),
        "group_offsets": repeated(range(0, 8 * 4096, 4096)),
        "group_padded_offsets": repeated(range(0, 8 * 4224, 4224)),
        "group_idx_for_bx": repeated([block // 33 for block in range(264)]),
    },
    "mamba_scan": {"dA_cumsum": _falling(256)},
    "gdn_delta_h": {**_GATES, "K": normal(0.05), "W": normal(0.05)},
    "gdn_chunk_o": _GATES,
    "gdn_wy": _GATES,
    "topk": {"topk_indices": repeated([-1])},
    "fma2_f16": {"X": normal(0.2)},
    "atomic_f16": _EXACT_SUMS,
    "atomic_bf16": _EXACT_SUMS,
}


def _filled(seed: str, shape: Sequence[int], dtype: str, recipe: Recipe) -> torch.Tensor:
    torch.default_generator.manual_seed(zlib.crc32(seed.encode()))
    count = math.prod(shape)
    values = recipe(shape).flatten()[:count].to(getattr(torch, dtype))
    as_bytes = values.view(torch.uint8).to("cuda").repeat(-(-count // len(values)))
    return as_bytes.view(values.dtype)[:count].view(shape)


def tensors_for(kernel: str, described: Mapping[str, Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    """The same values at every call, even in outputs. A tensor that a table points to is `TABLE[n]`."""
    tensors = {}
    for name, each in described.items():
        shape, dtype = each["shape"], each["dtype"]
        usual = normal(0.5) if "float" in dtype else _BY_TYPE.get(dtype)
        recipe = _RECIPES.get(kernel, {}).get(name, usual)
        if recipe is None:
            raise KeyError(f"`{name}` may hold indices, so it needs a recipe in {__file__}")
        if isinstance(recipe, Pointers):
            names = [f"{name}[{n}]" for n in range(shape[0])]
            tensors |= {each: _filled(each, recipe.shape, "float16", normal(0.5)) for each in names}
            recipe = repeated([tensors[each].data_ptr() for each in names])
        tensors[name] = _filled(name, shape, dtype, recipe)
    return tensors


def is_table(kernel: str, name: str) -> bool:
    return isinstance(_RECIPES.get(kernel, {}).get(name), Pointers)
