"""The steps of a random program that are tile operations. Each leaves its result among the live tiles."""

import math

from formulas import INTEGERS, PACKED, TINY, Buffer, converts_plainly
from scaffold import Scaffold

BITS = {"int8": 8, "uint8": 8, "int16": 16, "uint16": 16, "int32": 32, "uint32": 32, "int4": 4, "uint4": 4}
PRODUCTS = [("float16", "float32")] * 6 + [("bfloat16", "float32")] * 3 + [("int8", "int32")] * 2
PRODUCTS += [("float32", "float32")] * 2 + [("float16", "float16"), ("float8_e4m3fn", "float32")]
PRODUCTS += [("float64", "float64"), ("uint8", "int32"), ("float8_e5m2", "float32"), ("int4", "int32")]


class TileSteps(Scaffold):
    def fetch(self, tile):
        dtype = self.dtype(tile.shape, tile.dtype) if self.chance(0.4) else tile.dtype
        source = self.input_for(tile.shape, dtype if converts_plainly(dtype, tile.dtype) else tile.dtype)
        origin = []
        for n in tile.shape:
            moving = [f"{name} * {n}" for name in self.counters[-1:] * 3 + ["bx", "by"]]
            stray = [1, 3, "bx * 3 - 2", f"bx * {n} + 1", f"{self.formulas().whole(0)} % 3 * {n}"]
            origin.append(self.pick([0, n, *moving] + stray * self.chance(0.2 if self.round else 0.6)))
        if self.chance(0.3):
            origin = [f"{start}:{start} + {n}" for start, n in zip(origin, tile.shape, strict=True)]
        hints = ["", f", coalesced_width={self.pick([1, 2, 4])}", ", disable_tma=True"]
        hints += [", eviction_policy='evict_first'"]
        self.say(f"T.copy({source.at(origin)}, {tile.name}{self.pick(hints) if self.chance(0.1) else ''})")
        if source.dtype not in TINY and self.chance(0.04):
            self.lines.insert(self.top, f"        T.annotate_safe_value({{{source.name}: 2}})")
            self.top += 1
        return tile

    def load(self):
        shape = self.shape()
        return self.keep(self.fetch(self.allocate(shape, self.dtype(shape))))

    def compute(self, result, source, in_place=False):
        with self.over(result.shape) as loops:
            formulas = self.formulas(loops, without=result)
            target = result.at([name for name, _ in loops])
            value = formulas.value_for(
                result, source, target if source is result else formulas.element(source)
            )
            if in_place and source is not result:
                value = formulas.value_for(result, result, target) if self.chance(0.2) else value
            if in_place and self.chance(0.4):
                self.say(f"if {formulas.condition()}:", f"    {target} = {value}")
            else:
                self.say(f"{target} = {value}")
        return result

    def elementwise(self):
        source = self.tile()
        shape = self.pick([source.shape] * 5 + [source.shape[::-1], self.shape(), self.shape()])
        result = self.allocate(shape, self.dtype(shape, source.dtype), small=self.chance(0.6))
        self.keep(self.compute(result, source))

    def narrow(self):
        """Values that a narrow float must round, ties among them."""
        source = self.tile()
        result = self.allocate(source.shape, self.pick(["float16", "bfloat16"] * 2 + TINY[:2]), small=False)
        with self.over(result.shape) as loops:
            formulas, names = self.formulas(loops, without=result), [name for name, _ in loops]
            whole = f"{formulas.whole_of(source, source.at(names))} % 9 * {self.pick([37, 259, 1031])} + j"
            self.say(
                f"{result.at(names)} = T.{self.pick(['float32', 'float32', 'float64', 'int32'])}({whole})"
            )
        self.keep(result)

    def update(self):
        result = self.tile()
        source = self.tile(lambda tile: tile.storage is not result.storage) if self.chance(0.5) else None
        self.keep(self.compute(result, source or result, in_place=True))

    def small(self, suits=lambda tile: True):
        """A tile whose sums are exact."""
        source = self.tile(suits) or self.load()
        if source.storage.small and source.dtype not in TINY and suits(source):
            return source
        shape = source.shape if suits(source) else (self.extent(), self.extent())
        return self.compute(self.allocate(shape, self.pick(["float32", "float16", "int32", "int8"])), source)

    def move(self):
        source = self.tile()
        part, shape = self.pick([(source.name, source.shape), self.part_of(source)])
        dtype = self.dtype(shape, source.dtype)
        if "float" in source.dtype and "float" not in dtype and (not source.storage.small or dtype[0] == "u"):
            dtype = "float32"
        result = self.allocate(
            shape, dtype, small=source.storage.small and converts_plainly(source.dtype, dtype)
        )
        self.say(f"T.copy({part}, {result.name})")
        self.keep(result)

    def patch(self):
        """Overwrites part of a tile."""
        result = self.tile()
        part, shape = self.part_of(result)
        kind = self.pick(["fill", "copy", "fetch"])
        if kind == "fill":
            self.say(f"T.fill({part}, {self.pick([0, 1, 2, 'bx + 1'])})")
        elif kind == "copy":
            given = self.compute(
                self.allocate(shape, self.dtype(shape, result.dtype) if result.dtype[0] != "u" else "uint8"),
                result,
            )
            self.say(f"T.copy({given.name}, {part})")
        else:
            self.fetch(Buffer(part, shape, result.dtype, result.scope))
        self.keep(result)

    def shift(self):
        """Copies part of a tile over another part, which it may overlap."""
        tile = self.tile(lambda tile: tile.dtype not in PACKED)
        if tile:
            source, shape = self.part_of(tile)
            self.say(f"T.copy({source}, {self.part_of(tile, shape)[0]})")
            self.keep(tile)

    def piecewise(self):
        """A loop takes a tile through a smaller one, and puts the pieces down in the opposite order."""
        source = self.tile(lambda tile: tile.dtype not in PACKED)
        if not source:
            return
        axis, counter = self.random.randrange(len(source.shape)), self.fresh("k")
        count = self.pick([n for n in (1, 2, 2, 3, 4, 4) if source.shape[axis] % n == 0])
        shape = [n // count if each == axis else n for each, n in enumerate(source.shape)]
        small = source.storage.small
        piece, result = (self.allocate(each, source.dtype, small=small) for each in (shape, source.shape))

        def part(tile, place):
            starts = [f"{place} * {n}" if each == axis else 0 for each, n in enumerate(shape)]
            return tile.at([f"{start}:{start} + {n}" for start, n in zip(starts, shape, strict=True)])

        with self.under(f"for {counter} in T.{self.pick(['serial', 'unroll'])}({count}):"):
            self.say(f"T.copy({part(source, counter)}, {piece.name})")
            self.say(f"T.copy({piece.name}, {part(result, f'({count - 1} - {counter})')})")
        self.keep(result)

    def run_time_part(self):
        """Overwrites as much of a tile as a value known only at run time says, perhaps nothing."""
        result = self.tile()
        axis = self.random.randrange(len(result.shape))
        extents = list(result.shape)
        length = extents[axis] = self.fresh("x")
        self.say(f"{length} = ({self.formulas(without=result).whole(0)} * 5 + 3) % {result.shape[axis] + 1}")
        part = result.at([f"0:{n}" for n in extents])
        kind = self.pick(["fill", "fetch", "loop"])
        if kind == "fill":
            self.say(f"T.fill({part}, 2)")
        elif kind == "fetch":
            source = self.input_for(result.shape, result.dtype)
            starts = [self.pick([0, 2, "bx * 8"]) for _ in extents]
            slices = [f"{a}:{a} + {n}" for a, n in zip(starts, extents, strict=True)]
            self.say(f"T.copy({source.at(slices)}, {part})")
        else:
            names = "hij"[-len(extents) :]
            with self.under(f"for {', '.join(names)} in T.Parallel({', '.join(map(str, extents))}):"):
                self.say(
                    f"{result.at(names)} = (T.int32({result.at(names)}) + j) % 3"
                    if result.storage.small
                    else f"{result.at(names)} = j % 3"
                )
        self.keep(result)

    def flags(self):
        """A tile of bools, which then chooses between values."""
        source = self.tile()
        mask = self.allocate(source.shape, "bool")
        with self.over(mask.shape) as loops:
            self.say(f"{mask.at([name for name, _ in loops])} = {self.formulas(loops).condition()}")
        with self.over(source.shape) as loops:
            flag = self.formulas(loops).element(mask)
            place = source.at([name for name, _ in loops])
            self.say(f"{place} = T.if_then_else({flag}, {place}, 1)")
        self.keep(source)

    def transpose(self):
        source = self.tile(
            lambda tile: len(tile.shape) == 2 and tile.scope == "shared" and min(tile.shape) > 1
        )
        if source and source.dtype not in PACKED:
            result = self.allocate(source.shape[::-1], source.dtype, "shared", source.storage.small)
            self.say(f"T.transpose({source.name}, {result.name})")
            self.keep(result)

    def view(self):
        source = self.tile()
        count, dtype = math.prod(source.shape), source.dtype
        other = self.pick(list(BITS))
        if dtype in BITS and count * BITS[dtype] % BITS[other] == 0 and self.chance(0.6):
            count, dtype = count * BITS[dtype] // BITS[other], other
            source.storage.small = False
        columns = self.pick(
            [n for n in range(1, count + 1) if count % n == 0 and (n % 2 == 0 or dtype not in PACKED)]
        )
        shape = self.pick([(count,), (count // columns, columns), (count // columns, columns)])
        if count > 8192:
            return
        view = Buffer(self.fresh("v"), shape, dtype, source.scope, owner=source.storage)
        self.say(f"{view.name} = T.view({source.name}, {shape}, '{dtype}')")
        self.keep(view)

    def wide_type(self, source):
        if "float" in source.dtype:
            return self.pick(["float32"] * 4 + ["float16"] * (source.dtype == "float16") + ["float64"])
        return self.pick(["int32"] * 4 + ["int64", source.dtype])

    def reduce(self):
        source = self.small()
        part, shape = self.pick([(source.name, source.shape)] * 2 + [self.part_of(source)])
        dim = self.random.randrange(len(shape))
        result = self.allocate(shape[:dim] + shape[dim + 1 :] or (1,), self.wide_type(source), small=False)
        kinds = ["sum", "sum", "max", "min", "abssum", "absmax"]
        kind = self.pick(kinds + ["bitand", "bitor", "bitxor"] * (source.dtype in INTEGERS))
        clear = self.chance(0.7)
        if not clear:
            self.fetch(result)
        self.say(f"T.reduce_{kind}({part}, {result.name}, dim={dim}, clear={clear})")
        self.keep(result)

    def scan(self):
        source = self.small(lambda tile: len(tile.shape) <= 2)
        result = self.allocate(source.shape, self.wide_type(source), small=False)
        options = f"dim={self.random.randrange(len(source.shape))}, reverse={self.chance(0.3)}"
        if self.chance(0.3):
            self.say(f"T.copy({source.name}, {result.name})")
            source = result
        self.say(f"T.{self.pick(['cumsum', 'cumsum', 'cummax'])}({source.name}, {result.name}, {options})")
        self.keep(result)

    def reducer(self):
        source = self.small()
        extent = self.pick([*source.shape, self.extent(), 1])
        result = self.allocate((extent,), self.pick(["float32", "int32"]), "fragment", small=False)
        name, kind = self.fresh("r"), self.pick(["sum", "sum", "max", "min"])
        self.say(
            f"{name} = T.alloc_reducer({result.shape}, '{result.dtype}', '{kind}')", f"T.reducer_init({name})"
        )
        with self.over(source.shape) as loops:
            formulas = self.formulas(loops)
            place = formulas.index(extent, self.pick(loops))
            guards = [f"if {formulas.condition()}:"] if kind == "sum" and self.chance(0.3) else []
            with self.under(*guards):
                self.say(f"T.reducer_update({name}[{place}], {source.at([name for name, _ in loops])})")
        self.say(f"T.finalize_reducer({name}, {result.name})")
        self.keep(result)

    def scatter(self):
        """Atomic updates at places that depend on data, of a shared tile or of a tensor."""
        source = self.small()
        kind = self.pick(["add", "add", "max", "min"])
        dtype = self.pick(["int32", "float32", "int64"] + ["float16"] * (math.prod(source.shape) < 100))
        if self.chance(0.5):
            result = self.fetch(self.allocate(self.shape()[-2:], dtype, "shared", small=False))
        else:
            result = self.tensor("out", self.pick([source.shape, self.shape()]), dtype)
        if result.scope == "global" and len(result.shape) == len(source.shape) and self.chance(0.6):
            origin = result.at([self.pick([0, 0, "bx"]) for _ in result.shape])
            self.say(f"T.atomic_{kind}({origin}, {source.name})")
            return
        with self.over(source.shape) as loops:
            place = self.formulas(loops).element(result)
            self.say(f"T.atomic_{kind}({place}, T.{dtype}({source.at([name for name, _ in loops])}))")
        if result.scope == "shared":
            self.keep(result)

    def plan_product(self):
        m, n, k = self.extent(), self.extent(), self.extent()
        if self.round and self.chance(0.6):
            m = self.pick([64, 64, 128])
        dtype, total = self.pick(
            [pair for pair in PRODUCTS if pair[0] not in PACKED or not (m % 2 or n % 2 or k % 2)]
        )
        scope = self.pick(["fragment"] * 7 + ["shared"])
        return k, dtype, self.allocate((m, n), total, scope, small=False)

    def operand(self, shape, dtype, fetched, in_registers):
        transposed = self.chance(0.35)
        shape = shape[::-1] if transposed else shape
        larger = tuple(n * self.pick([1, 2]) for n in shape) if self.chance(0.15) else shape
        tile = self.allocate(larger, dtype, "fragment" if self.chance(in_registers) else "shared")
        if self.chance(fetched):
            self.fetch(tile)
        else:
            self.compute(tile, self.tile())
        if self.chance(0.1):
            self.keep(tile)
        return tile.name if larger == shape else self.part_of(tile, shape)[0], transposed

    def multiply(self, depth, dtype, total, clear):
        m, n = total.shape
        a, transpose_a = self.operand((m, depth), dtype, fetched=0.6, in_registers=0.25)
        b, transpose_b = self.operand((depth, n), dtype, fetched=0.85, in_registers=0.05)
        policy = "T.GemmWarpPolicy." + self.pick(["Square", "Square", "FullRow", "FullCol"])
        self.say(f"T.gemm({a}, {b}, {total.name}, {transpose_a}, {transpose_b}, {policy}, {clear})")

    def gemm(self):
        depth, dtype, total = self.plan_product()
        clear = self.pick([True, False, "bx == 0"])
        if clear is not True:
            self.fetch(total)
        self.multiply(depth, dtype, total, clear)
        self.keep(total)

    def scalar(self):
        name = self.fresh("x")
        tile = self.tile()
        value = self.formulas().whole_of(tile, self.formulas().element(tile))
        if self.chance(0.3):
            self.say(f"{name}_read = {value}", f"{name} = ({name}_read * 40503 + 70000) * 65599")
            name = f"({name} % 5 % 4)"
        else:
            self.say(f"{name} = {value} % 4")
        self.scalars = [*self.scalars, name]
        self.keep(tile)

    def write_out(self, tile):
        """Each block has its own part of a new tensor, which may be cut short. Gives the part's origin."""
        counts = (
            [self.grid[0] * self.grid[1]] if len(tile.shape) == 1 else [1, *self.grid][-len(tile.shape) :]
        )
        blocks = (
            [f"(bx * {self.grid[1]} + by)"] if len(tile.shape) == 1 else ["0", "bx", "by"][-len(tile.shape) :]
        )
        cuts = [0, 0, 0, 0, 8] if self.round else [0, 0, 0, 1, 3, -2]
        shape = [max(1, n * count - self.pick(cuts)) for n, count in zip(tile.shape, counts, strict=True)]
        dtype = self.dtype(tile.shape, tile.dtype) if self.chance(0.5) else tile.dtype
        if "float" in tile.dtype and "float" not in dtype:
            dtype = "float16"
        if dtype in PACKED and tile.shape[-1] % 2:
            dtype = "float32"
        output = self.tensor("out", shape, dtype)
        origin = [f"{block} * {n}" for block, n in zip(blocks, tile.shape, strict=True)]
        if self.chance(0.75):
            self.say(f"T.copy({tile.name}, {output.at(origin)})")
        else:
            with self.over(tile.shape) as loops:
                names = [name for name, _ in loops]
                place = output.at([f"{start} + {name}" for start, name in zip(origin, names, strict=True)])
                self.say(f"{place} = {tile.at(names)}")
        tile.storage.used = True
        output.small = tile.storage.small and converts_plainly(tile.dtype, dtype)
        return output, origin

    def round_trip(self):
        """Reads back what the block wrote to global memory."""
        tile = self.tile()
        output, origin = self.write_out(tile)
        result = self.allocate(tile.shape, output.dtype, small=output.small)
        self.say(f"T.copy({output.at(origin)}, {result.name})")
        self.keep(result)
