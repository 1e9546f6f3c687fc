"""Preparing quantised weights with PyTorch."""

from __future__ import annotations

from typing import Any

__all__ = ["gen_quant4", "general_compress", "interleave_weight"]


def _interleaved_positions(bits: int, target_dtype: str) -> list[int]:
    """The bit at which each element of a group starts, so that one mask can take several at once."""
    if (bits, target_dtype) == (2, "int4"):
        return [n // 8 * 2 + n % 8 * 4 for n in range(16)]
    if bits not in (1, 2, 4) or target_dtype not in ("float16", "int8"):
        raise ValueError(
            "only 1, 2 or 4 bits are interleaved for float16 or int8, and 2 for int4; "
            f"got {bits} for {target_dtype}"
        )
    if target_dtype == "float16":
        return [(n // 2 + n % 2 * 4) * bits for n in range(8)]
    if bits == 1:
        return [n // 4 + (0, 8, 4, 12)[n % 4] for n in range(16)]
    per_word = 32 // bits
    return [n // per_word * 32 + n % per_word // 4 * bits + n % 4 * 8 for n in range(16)]


def general_compress(lowprecision_weight: Any, source_bits: int = 4, storage_dtype: Any = None) -> Any:
    """Packs the last axis into bytes, the first element lowest."""
    import torch

    fields = lowprecision_weight.to(torch.int32).unflatten(-1, (-1, 8 // source_bits)) & (
        (1 << source_bits) - 1
    )
    packed = (fields << torch.arange(0, 8, source_bits, device=fields.device)).sum(-1).to(torch.int8)
    return packed if storage_dtype is None else packed.to(storage_dtype)


def interleave_weight(qweight: Any, nbits: int = 4, target_dtype: str = "float16") -> Any:
    """Reorders packed weights for the functions of `get_lop3_intrin_group`; gives int8."""
    import torch

    positions = _interleaved_positions(nbits, target_dtype)
    shifts = torch.arange(0, 8, nbits, device=qweight.device)
    fields = (
        (qweight.view(torch.uint8).unsqueeze(-1) >> shifts).flatten(-2).unflatten(-1, (-1, len(positions)))
    )
    order = sorted(range(len(positions)), key=positions.__getitem__)
    return general_compress(fields[..., order].flatten(-2), nbits)


def gen_quant4(k: int, n: int, groupsize: int = -1) -> tuple[Any, Any, Any, Any]:
    """Random float16 weights of shape (k, n), and their 4-bit form with a scale for each group of rows.

    Gives the weights, a `Linear` layer with their rounded values, the scales, and the integers.
    """
    import torch

    weights = torch.randn(k, n, dtype=torch.float16, device="cpu")
    groups = weights.view(-1, k if groupsize == -1 else groupsize, n)
    scales = groups.abs().amax(1, keepdim=True) / 8
    levels = (groups / scales).round().int().clamp(-8, 8)
    layer = torch.nn.Linear(k, n, bias=False)
    layer.weight.data = (levels.half() * scales).view(k, n).t()
    return weights, layer, scales.view(-1, n), levels.view(k, n)
