"""`Layout` and `Fragment`. The algebra itself is in C++."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from tilelang import _core

Index = Any  # A Python integer or a symbolic expression.
_Self = TypeVar("_Self", bound="Layout")


def _as_list(given: Any) -> list[Index]:
    return list(given) if isinstance(given, (list, tuple)) else [given]


def _positive(value: Any, name: str) -> int:
    count = operator.index(value)
    if count < 1:
        raise ValueError(f"`{name}` must be at least 1, not {count}")
    return count


def _evaluate(expressions: Sequence[Index], variables: Sequence[Index], indices: Iterable[Index]) -> Any:
    values = list(indices)
    if len(values) != len(variables):
        raise ValueError(f"this layout takes {len(variables)} indices, not {len(values)}")
    return _core.LayoutMap.substitute(expressions, variables, values)


class Layout:
    """Maps the indices of an element to its place. `forward_fn` gives one coordinate or a list of them."""

    _map: Any

    def __init__(self, shape: Sequence[Index], forward_fn: Callable[..., Any]) -> None:
        self._map = _core.LayoutMap.trace(shape, 1, lambda indices, _: (_as_list(forward_fn(*indices)), None))

    @classmethod
    def _wrap(cls: type[_Self], layout_map: Any) -> _Self:
        layout = cls.__new__(cls)
        layout._map = layout_map
        return layout

    def get_input_shape(self) -> Any:
        return self._map.shape

    def get_output_shape(self) -> Any:
        return self._map.output_shape

    def get_forward_vars(self) -> Any:
        return self._map.vars

    def get_forward_index(self) -> Any:
        return self._map.outputs

    def get_linearized_forward_index(self) -> Index:
        """The outputs as one row-major offset."""
        return self._map.linearized

    index = forward_index = property(get_forward_index)
    input_size = property(get_input_shape)
    forward_vars = property(get_forward_vars)

    def map_forward_index(self, indices: Iterable[Index]) -> Any:
        return _evaluate(self._map.outputs, self._map.vars, indices)

    def map_linearized_forward_index(self, indices: Iterable[Index]) -> Index:
        return _evaluate([self._map.linearized], self._map.vars, indices)[0]

    def __call__(self, *indices: Index) -> Any:
        return self.map_forward_index(indices)

    def inverse(self) -> Layout:
        """From a place back to the element. A fragment's takes (register, thread) and adds the replica."""
        return Layout._wrap(self._map.inverse())

    def is_equal(self, other: Layout) -> bool:
        """Whether both have one shape and put every element in the same place."""
        return isinstance(other, Layout) and bool(self._map.is_equal(other._map))

    def reshape(self: _Self, shape: Sequence[Index], rescale_num: int = 1, rescale_den: int = 1) -> _Self:
        """The same bits in another shape. The element width goes from `rescale_num` to `rescale_den`."""
        return self._wrap(self._map.reshaped(shape, int(rescale_num), int(rescale_den)))

    def repeat(self, dim: int, factor: int) -> Layout:
        """`factor` copies along `dim`. If there are several, a new first output holds the copy's number."""
        rank, axis = len(self._map.shape), operator.index(dim)
        if not -rank <= axis < rank:
            raise ValueError(f"`dim` is {axis}, but the layout has {rank} axes")
        copies = _positive(factor, "factor")
        return self if copies == 1 else Layout._wrap(self._map.repeated(axis % rank, copies))

    def expand(self: _Self, leading_shape: int | Sequence[int]) -> _Self:
        """New first axes, passed through as new first outputs."""
        leading = [_positive(extent, "leading_shape") for extent in _as_list(leading_shape)]
        return self._wrap(self._map.expanded(leading)) if leading else self

    def __repr__(self) -> str:
        return repr(self._map)


class Fragment(Layout):
    """Maps an element, and with `replicate` a replica number, to a thread and a register.

    Give `forward_fn`, which returns both, or `forward_thread_fn` and optionally `forward_index_fn`.
    Without registers, each thread numbers its elements in row-major order.
    """

    def __init__(
        self,
        shape: Sequence[Index],
        forward_fn: Callable[..., Any] | None = None,
        forward_thread_fn: Callable[..., Any] | None = None,
        replicate: int = 1,
        forward_index_fn: Callable[..., Any] | None = None,
    ) -> None:
        replicas = _positive(replicate, "replicate")

        def place(indices: tuple[Index, ...], replica: Index) -> tuple[list[Index], Index]:
            arguments = (*indices, replica) if replicas > 1 else indices
            if forward_fn is not None:
                thread, registers = forward_fn(*arguments)
            elif forward_thread_fn is not None:
                thread = forward_thread_fn(*arguments)
                registers = forward_index_fn(*indices) if forward_index_fn else None
            else:
                raise TypeError("a Fragment needs `forward_fn` or `forward_thread_fn`")
            return [] if registers is None else _as_list(registers), thread

        self._map = _core.LayoutMap.trace(shape, replicas, place)

    @property
    def thread(self) -> Index:
        return self._map.thread

    forward_thread = thread

    @property
    def replicate_size(self) -> int:
        return int(self._map.replicas)

    def get_thread_size(self) -> int:
        return int(self._map.thread_extent)

    def get_forward_vars(self) -> Any:
        """The index variables, after the replica's if there are replicas."""
        return (self._map.replica, *self._map.vars) if self._map.replicas > 1 else self._map.vars

    def map_forward_thread(self, indices: Iterable[Index]) -> Any:
        """The thread for one value of each of `get_forward_vars()`."""
        return _evaluate([self._map.thread], self.get_forward_vars(), indices)

    def repeat(  # type: ignore[override]
        self, repeats: Sequence[int], repeat_on_thread: bool = False, lower_dim_first: bool = True
    ) -> Fragment:
        """A grid of copies, in further registers or with `repeat_on_thread` in further threads."""
        counts = [_positive(count, "repeats") for count in repeats]
        return self._wrap(self._map.tiled(counts, bool(repeat_on_thread), bool(lower_dim_first)))

    def replicate(self, replicate: int) -> Fragment:
        """Replicas of the whole, on further threads."""
        return self._wrap(self._map.replicated(_positive(replicate, "replicate")))

    def condense_rep_var(self) -> Fragment:
        """Without the replicas that repeat another one's thread."""
        return self._wrap(self._map.without_idle_replicas())


class PartialFragment(Fragment):
    """The layout of a reducer. Each `combine` consecutive replicas are addends; beyond those come copies."""

    def __init__(
        self,
        shape: Sequence[Index],
        forward_fn: Callable[..., Any] | None = None,
        forward_thread_fn: Callable[..., Any] | None = None,
        replicate: int = 1,
        forward_index_fn: Callable[..., Any] | None = None,
        combine: int | None = None,
    ) -> None:
        Fragment.__init__(self, shape, forward_fn, forward_thread_fn, replicate, forward_index_fn)
        self._combine = replicate if combine is None else _positive(combine, "combine")
        if replicate % self._combine != 0:
            raise ValueError(f"`combine` must divide `replicate`, but they are {combine} and {replicate}")

    @property
    def combine_size(self) -> int:
        return getattr(self, "_combine", self.replicate_size)

    @staticmethod
    def from_fragment(fragment: Fragment) -> PartialFragment:
        """Takes all of its replicas as addends."""
        return PartialFragment._wrap(fragment._map)

    def as_post_collective(self) -> Fragment:
        """The layout once the addends are combined and each replica has the total."""
        return Fragment._wrap(self._map)
