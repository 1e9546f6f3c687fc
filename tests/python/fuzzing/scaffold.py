"""The state of a random program while it is written: its parameters, scopes and live tiles."""

import contextlib
import math
import random

from formulas import FLOATS, INTEGERS, PACKED, TINY, Buffer, Formulas

ODD_EXTENTS = [1, 2, 3, 4, 5, 7, 8, 8, 12, 16, 16, 17, 20, 24, 32, 32, 40, 48, 64]
ROUND_EXTENTS = [16, 32, 32, 64, 64, 64]
ODD_THREADS = [1, 8, 32, 32, 48, 64, 64, 96, 96, 128, 128, 160, 192, 224, 256, 384]


class Scaffold:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        # The fast paths of a GPU need round sizes, which chance alone would seldom give.
        self.round = self.chance(0.35)
        self.params, self.sizes, self.lines = [], {}, []
        self.inputs = []
        self.indent = 1
        self.names = 0

    def chance(self, probability):
        return self.random.random() < probability

    def fresh(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def say(self, *lines):
        self.lines += ["    " * self.indent + line for line in lines]

    @contextlib.contextmanager
    def under(self, *headings):
        for heading in headings:
            self.say(heading)
            self.indent += 1
        yield
        self.indent -= len(headings)

    def extent(self):
        return self.pick(ROUND_EXTENTS if self.round else ODD_EXTENTS)

    def shape(self):
        rank = self.pick([2] * 8 + [1, 3])
        return (self.pick([2, 3]),) * (rank == 3) + tuple(self.extent() for _ in range(min(rank, 2)))

    def dtype(self, shape, like=None):
        families = [FLOATS] * 5 + [INTEGERS] * 3 + [TINY]
        choices = [like] if like and self.chance(0.6) else self.pick(families)
        return self.pick([each for each in choices if each not in PACKED or shape[-1] % 2 == 0] or ["int8"])

    def size(self, value, chance=0.25):
        """`value`, perhaps known only at run time."""
        if not self.chance(chance):
            return str(value)
        self.sizes[name := self.fresh("n")] = value
        return name

    def scalar_param(self, value):
        self.sizes[name := self.fresh("s")] = value
        self.params.append(f"{name}: T.int32")
        return name

    def tensor(self, stem, shape, dtype):
        packed = dtype in PACKED
        shape = (*shape[:-1], shape[-1] + shape[-1] % 2 * packed)
        tensor = Buffer(self.fresh(stem), shape, dtype, "global")
        extents = ", ".join(self.size(n) for n in shape)
        if len(shape) == 2 and not packed and self.chance(0.15):
            strides = f"{self.size(shape[1] + self.pick([1, 8, 16]), 0.5)}, 1"
            self.params.append(f"{tensor.name}: T.StridedTensor(({extents}), ({strides}), '{dtype}')")
        else:
            self.params.append(f"{tensor.name}: T.Tensor(({extents},), '{dtype}')")
        return tensor

    def input_for(self, shape, dtype):
        """A tensor from which tiles of that shape can be taken."""
        known = [each for each in self.inputs if each.dtype == dtype and len(each.shape) == len(shape)]
        if known and self.chance(0.5):
            return self.pick(known)
        ragged = [0, 0, 0, -8, 16] if self.round else [0, 0, 1, -1, 3, -5, 8]
        extents = [max(1, n * self.pick([1, 2, 3, 3]) + self.pick(ragged)) for n in shape]
        if self.chance(0.02):
            # Only a copy reads an empty tensor, so that no index is taken modulo zero.
            extents[self.random.randrange(len(extents))] = 0
            return self.tensor("src", extents, dtype)
        self.inputs.append(self.tensor("src", extents, dtype))
        return self.inputs[-1]

    def begin_kernel(self):
        self.threads = self.pick([128, 128, 128, 256, 64] if self.round else ODD_THREADS)
        self.grid = self.pick([1, 1, 2, 2, 3]), self.pick([1, 1, 1, 2])
        blocks = self.scalar_param(self.grid[0]) if self.chance(0.15) else self.grid[0]
        self.indent = 1
        rows = self.pick([2, 4, 8]) if self.threads >= 8 and self.chance(0.1) else 1
        threads = (self.threads // rows, rows) if rows > 1 else self.threads
        self.say(f"with T.Kernel({blocks}, {self.grid[1]}, threads={threads}) as (bx, by):")
        self.indent = 2
        self.say(
            "me = T.get_thread_binding()"
            + f" + T.get_thread_binding(1) * {self.threads // rows}" * (rows > 1)
        )
        if self.chance(0.1):
            self.say(f"T.use_swizzle({self.pick([2, 3])})")
        self.top = len(self.lines)
        self.tiles = []
        self.scalars = ["bx", "by", "bx"] + [self.scalar_param(self.pick([0, 1, 2, 3]))] * self.chance(0.3)
        self.counters = []
        self.depth = 0
        self.everyone = True

    def allocate(self, shape, dtype, scope=None, small=True):
        scope = scope or self.pick(["fragment", "shared"])
        tile = Buffer(self.fresh("t"), tuple(shape), dtype, scope, small)
        lines = [f"{tile.name} = T.alloc_{scope}({tile.shape}, '{dtype}')"]
        if len(shape) == 2 and dtype not in PACKED and self.everyone and self.chance(0.08):
            lines.append(f"T.annotate_layout({{{tile.name}: {self.layout_for(tile)}}})")
        if self.chance(0.8):
            self.lines[self.top : self.top] = [" " * 8 + line for line in lines]
            self.top += len(lines)
        else:
            self.say(*lines)
        return tile

    def layout_for(self, tile):
        rows, columns = tile.shape
        if tile.scope == "shared":
            forms = ["[j, i]", f"[i * {columns + self.pick([1, 8])} + j]", f"[i, (j + i) % {columns}]"]
            return f"T.Layout({tile.shape}, lambda i, j: {self.pick(forms)})"
        flat = self.pick([f"(i * {columns} + j)", f"(j * {rows} + i)"])
        run = self.pick([n for n in (1, 2, 4) if rows * columns % n == 0])
        threads = math.gcd(self.threads, rows * columns // run)
        place = f"({flat} // {run} % {threads}, {flat} // {run * threads} * {run} + {flat} % {run})"
        return f"T.Fragment({tile.shape}, forward_fn=lambda i, j: {place})"

    def keep(self, tile):
        """Later steps may read it, and unless one does it goes to an output."""
        tile.storage.used = False
        self.tiles = [each for each in self.tiles if each is not tile] + [tile]
        return tile

    def tile(self, suits=lambda tile: True):
        """One of the latest tiles that suit, or None."""
        found = [each for each in self.tiles if suits(each)][-3:]
        if not found:
            return None
        tile = self.pick(found + [each for each in found if not each.storage.used] * 2)
        tile.storage.used = True
        return tile

    def formulas(self, loops=(), without=None, scalars=()):
        others = [each for each in self.tiles if not without or each.storage is not without.storage]
        return Formulas(
            self.random, list(loops), self.scalars + list(scalars), others[-3:] + self.inputs[-1:]
        )

    @contextlib.contextmanager
    def over(self, shape):
        """A parallel loop. Gives each axis's variable with its extent."""
        loops = list(zip("hij"[-len(shape) :], shape, strict=True))
        headings = [f"for {', '.join(name for name, _ in loops)} in T.Parallel{tuple(shape)}:"]
        if len(shape) == 2 and self.chance(0.2):
            kinds = self.pick([("Parallel", "Parallel"), ("Parallel", "serial"), ("serial", "Parallel")])
            headings = [f"for {name} in T.{kind}({n}):" for (name, n), kind in zip(loops, kinds, strict=True)]
        with self.under(*headings):
            yield loops

    def part_of(self, tile, extents=None):
        """A slice of a tile, and its shape."""
        extents = extents or [
            self.pick([n, n, max(1, n // 2), self.random.randint(1, n)]) for n in tile.shape
        ]
        slices = []
        for n, extent in zip(tile.shape, extents, strict=True):
            start = self.pick([0, n - extent, self.random.randint(0, n - extent)])
            if n >= 2 * extent and self.chance(0.25):
                start = f"{self.pick(self.counters + self.scalars)} % {n // extent} * {extent}"
            slices.append(f"{start}:{start} + {extent}")
        return f"{tile.name}[{', '.join(slices)}]", tuple(extents)
