"""Nested tuples of indices and basis vectors."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from tilelang import _core

PyIntTuple = Any  # An integer, an expression, a `ScaledBasis`, or a tuple of these.
IntTupleLike = Any  # The same, with lists or `IntTuple`s in it.
ModeLike = int | Sequence[int]


class ScaledBasis:
    """A step of `value` along one axis of a coordinate. A longer `mode` names an axis within that one."""

    def __init__(self, value: PyIntTuple, mode: ModeLike) -> None:
        self.value = value
        self.mode = tuple(map(operator.index, mode if isinstance(mode, Sequence) else [mode]))
        if len(self.mode) > 64 or not all(0 <= axis < 64 for axis in self.mode):
            raise ValueError(f"a basis vector names axes from 0 to 63, not {mode}")

    def __mul__(self, other: IntTupleLike) -> PyIntTuple:
        return _core.cute.multiply(self, other)

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScaledBasis) and bool(_core.cute.same(self, other))

    def __hash__(self) -> int:
        return hash((self.value, self.mode))

    def __repr__(self) -> str:
        return str(_core.cute.text(self))


def E(mode: ModeLike) -> ScaledBasis:
    """A step of one along an axis."""
    return ScaledBasis(1, mode)


class IntTuple:
    """A tuple with arithmetic: sums go item by item, and what is missing counts as 0."""

    def __init__(self, plain: PyIntTuple) -> None:
        self._plain = plain

    @staticmethod
    def parse(text: str) -> IntTuple:
        return from_python(_core.cute.parse_tuple(text))

    def __add__(self, other: IntTupleLike) -> IntTuple:
        return from_python(_core.cute.add(self, other))

    def __mul__(self, other: IntTupleLike) -> IntTuple:
        return from_python(_core.cute.multiply(self, other))

    __radd__ = __add__
    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, IntTuple) and bool(_core.cute.same(self, other))

    def __hash__(self) -> int:
        return hash(self._plain)

    def __repr__(self) -> str:
        return str(_core.cute.text(self))


class IntTupleConst(IntTuple):
    value = property(lambda self: self._plain)


class IntTuplePrimExpr(IntTuple):
    value = property(lambda self: self._plain)


class IntTupleScaledBasis(IntTuple):
    value = property(lambda self: from_python(self._plain.value))
    basis = property(lambda self: list(self._plain.mode))


class IntTupleTuple(IntTuple):
    fields = property(lambda self: [from_python(item) for item in self._plain])


def from_python(value: IntTupleLike) -> IntTuple:
    plain = _core.cute.normalised(value)
    kinds = {int: IntTupleConst, ScaledBasis: IntTupleScaledBasis, tuple: IntTupleTuple}
    return kinds.get(type(plain), IntTuplePrimExpr)(plain)


def to_python(t: IntTupleLike) -> PyIntTuple:
    """As nested tuples, with constants as integers."""
    return _core.cute.normalised(t)


def flatten_to_tuple(value: IntTupleLike) -> tuple[PyIntTuple, ...]:
    """The leaves, in order."""
    plain = to_python(value)
    return (
        tuple(leaf for item in plain for leaf in flatten_to_tuple(item))
        if isinstance(plain, tuple)
        else (plain,)
    )


def product(shape: IntTupleLike) -> PyIntTuple:
    return _core.cute.product(shape)


def congruent(a: IntTupleLike, b: IntTupleLike) -> bool:
    """Whether both are nested alike."""
    return bool(_core.cute.congruent(a, b))


def compatible(a: IntTupleLike, b: IntTupleLike) -> bool:
    """Whether every coordinate of the shape `a` is one of `b`."""
    return bool(_core.cute.compatible(a, b))
