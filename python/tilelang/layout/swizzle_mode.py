"""The swizzles of shared memory that the copy engine and the tensor cores know."""

from __future__ import annotations

import enum

__all__ = ["SwizzleMode"]


class SwizzleMode(enum.Enum):
    """The value is the number of address bits that are permuted."""

    NONE = 0
    SWIZZLE_32B = 1
    SWIZZLE_64B = 2
    SWIZZLE_128B = 3

    @staticmethod
    def from_ordinal(ordinal: int) -> SwizzleMode:
        return SwizzleMode(int(ordinal))

    def is_none(self) -> bool:
        return self is SwizzleMode.NONE

    def is_swizzle_32b(self) -> bool:
        return self is SwizzleMode.SWIZZLE_32B

    def is_swizzle_64b(self) -> bool:
        return self is SwizzleMode.SWIZZLE_64B

    def is_swizzle_128b(self) -> bool:
        return self is SwizzleMode.SWIZZLE_128B

    def wgmma_layout_type(self) -> int:
        """The code in a `wgmma` descriptor."""
        return -self.value % 4

    def tcgen05_layout_type(self) -> int:
        """The code in a `tcgen05` descriptor."""
        return 2 * self.wgmma_layout_type()

    def swizzle_atom_size(self) -> int:
        """The span in pieces of 16 bytes."""
        return 1 << self.value

    def swizzle_byte_size(self) -> int:
        """The span in bytes; 1 without a swizzle."""
        return 1 if self.is_none() else 16 << self.value

    def smem_alignment(self) -> int:
        """The bytes after which the pattern repeats, and to which a tile must be aligned."""
        return 128 << self.value
