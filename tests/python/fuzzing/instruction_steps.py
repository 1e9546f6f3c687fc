"""The steps of a random program that aim at one instruction of a GPU, and sometimes just miss it."""

from tile_steps import TileSteps

SPARSE = [("float16", "float32")] * 3 + [("bfloat16", "float32"), ("int8", "int32"), ("float32", "float32")]


class InstructionSteps(TileSteps):
    def add_tile(self):
        """Vector atomics, or TMA's."""
        dtype = self.pick(["float32", "float32", "float16", "bfloat16", "int32"])
        rows, columns = self.extent(), self.pick([8, 16, 32, 64, self.extent()])
        tile = self.allocate((rows, columns), dtype, self.pick(["shared", "shared", "fragment"]))
        self.compute(tile, self.tile())
        result = self.tensor("out", (2 * rows - self.pick([0, 1]), columns + self.pick([0, 0, 8, 3])), dtype)
        row = self.pick([0, f"bx * {rows}", "bx * 3 - 2", f"{self.formulas().whole(0)} % 5 - 1"])
        lanes = self.pick([0, 0, 0, 2, 4])
        if lanes and columns % lanes == 0:
            with self.under(f"for i, j in T.Parallel({rows}, {columns // lanes}):"):
                place = ["i", f"j * {lanes}"]
                self.say(f"T.atomic_addx{lanes}({result.at(place)}, {tile.at(place)})")
        else:
            place = result.at([row, self.pick([0, 0, 8, 1])])
            self.say(f"T.atomic_add({place}, {tile.name}, use_tma={self.chance(0.6)})")

    def pairs(self):
        """Packed arithmetic, by name or from a plain loop."""
        dtype = self.pick(["float16", "float16", "bfloat16", "float32"])
        shape = (self.extent(), 2 * self.extent())
        a, b = (self.fetch(self.allocate(shape, dtype)) for _ in range(2))
        result = self.allocate(shape, dtype, small=False)
        if self.chance(0.5):
            x, y, z = (tile.at(["i", "2 * j : 2 * j + 2"]) for tile in (a, b, result))
            value = f"T.{self.pick(['add2', 'sub2', 'mul2', 'max2', 'min2'])}({x}, {y})"
            value = self.pick([value, f"T.abs2({value})", f"T.fma2({value}, {x}, {y})"])
            shape = (shape[0], shape[1] // 2)
        else:
            x, y, z = (tile.at("ij") for tile in (a, b, result))
            value = self.pick([f"{x} * {y} - {x}", f"T.max({x} + {y}, -{y})", f"T.fma({x}, {y}, T.abs({x}))"])
        with self.under(f"for i, j in T.Parallel{shape}:"):
            self.say(f"{z} = {value}")
        self.keep(result)

    def accumulator(self, dtype):
        shape = self.pick([64, 64, 128, self.extent()]), self.pick([16, 32, 64, self.extent()])
        total = self.allocate(shape, dtype, "fragment", small=False)
        self.say(f"T.clear({total.name})")
        return total

    def words(self, shape, dtype, choices):
        """A shared tile, each of whose elements is one of three."""
        tile = self.allocate(shape, dtype, "shared")
        with self.over(shape) as loops:
            which = f"({self.formulas(loops).whole(0)} + i + 2 * j) % 3"
            first, second, third = choices
            self.say(f"{tile.at('ij')} = {first} if {which} == 0 else {second} if {which} == 1 else {third}")
        return tile.name

    def sparse_product(self):
        dtype, wide = self.pick(SPARSE)
        total, depth = self.accumulator(wide), self.pick([16, 32, 64, 64, 128])
        m, n = total.shape
        halves = dtype == "float32"
        with self.pipelined():
            a, transpose_a = self.operand((m, depth // 2), dtype, fetched=0.8, in_registers=0.15)
            b, transpose_b = self.operand((depth, n), dtype, fetched=0.9, in_registers=0)
            choices = (0x4E44, 0x44EE, 0x4EE4) if halves else (0x4E98, 0x1DC4, 0x76EB)
            e = self.words((m, depth // (8 if halves else 16)), "int16", choices)
            self.say(f"T.gemm_sp({a}, {e}, {b}, {total.name}, {transpose_a}, False, {transpose_b})")
        self.keep(total)

    def four_bit_product(self):
        dtype = self.pick(["int4", "uint4", "float4_e2m1fn", "float4_e2m1fn"])
        scaled = "float" in dtype
        total = self.accumulator("float32" if scaled else "int32")
        depth = self.pick([64, 128] + [32, 40] * (not scaled))
        with self.pipelined():
            a, b = (self.fetch(self.allocate((rows, depth), dtype, "shared")).name for rows in total.shape)
            if scaled:
                choices = 0x38403038, 0x40380038, 0x38383C40
                scales = ", ".join(self.words((rows, depth // 64), "uint32", choices) for rows in total.shape)
                how = "k_start=0, sf_a_granularity_k=16, sf_b_granularity_k=16"
                self.say(f"T.mma_gemm_blockscaled({a}, {b}, {total.name}, {scales}, transpose_B=True, {how})")
            else:
                self.say(f"T.gemm({a}, {b}, {total.name}, transpose_B=True)")
        self.keep(total)

    def convolution(self):
        total, depth = self.accumulator("float32"), self.pick([16, 32, 64])
        image = self.tensor(
            "src", (self.pick([1, 3]), 7, self.pick([5, 8]), self.pick([16, 32, 48, 8])), "float16"
        )
        window, stride, dilation, padding = (
            self.pick(n) for n in ([1, 2, 3], [1, 1, 2], [1, 1, 2], [0, 1, 2])
        )
        with self.pipelined():
            patches = self.allocate((total.shape[0], depth), "float16", "shared")
            steps = f"{self.pick(['bx', 'by'])}, {self.counters[-1]}"
            if min(patches.shape) > 1:
                geometry = f"{window}, {stride}, {dilation}, {padding}"
                self.say(f"T.im2col({image.name}, {patches.name}, {steps}, {geometry})")
            else:
                self.fetch(patches)
            b, transposed = self.operand((depth, total.shape[1]), "float16", fetched=0.9, in_registers=0)
            self.say(f"T.gemm({patches.name}, {b}, {total.name}, transpose_B={transposed})")
        self.keep(total)

    def small_load(self, rows):
        """In a pipelined loop: a tile with rows too short for TMA, such as scales."""
        dtype, columns = self.pick(["int8", "float16", "int32"]), self.pick([1, 2, 2, 4])
        tile, step = self.allocate((rows, columns), dtype, "shared"), self.counters[-1]
        if self.chance(0.5):
            source, (row, column) = self.tensor("src", (8 * rows, columns), dtype), (f"{step} * {rows}", 0)
        else:
            source, (row, column) = (
                self.tensor("src", (rows + 8, 16), dtype),
                ("bx * 8", f"{step} * {columns}"),
            )
        if self.chance(0.5):
            self.say(f"T.copy({source.at([row, column])}, {tile.name})")
        else:
            with self.under(f"for i, j in T.Parallel{tile.shape}:"):
                self.say(f"{tile.at('ij')} = {source.at([f'{row} + i', f'{column} + j'])}")
        self.keep(tile)

    def cache_hint(self):
        if self.inputs:
            element = self.formulas().element(self.pick(self.inputs))
            self.say(f"T.{self.pick(['prefetch_l1', 'prefetch_l2', 'prefetchu_l1'])}({element})")
