"""Writes a random program from a seed: tile operations and per-thread code, under run-time control flow.

The steps aim at programs that have one exact meaning. The interpreter decides whether they do.
"""

import contextlib

from instruction_steps import InstructionSteps
from thread_steps import ThreadSteps

SWITCHES = ["tl.disable_tma_lower", "tl.disable_warp_specialized", "tl.disable_wgmma"]
SWITCHES += ["tirx.disable_vectorize", "tl.disable_shared_memory_reuse"]


class Program(InstructionSteps, ThreadSteps):
    def __init__(self, seed):
        super().__init__(seed)
        kernels = self.pick([1] * 15 + [2])
        for _ in range(kernels):
            self.begin_kernel()
            last = self.load()
            self.steps(self.random.randint(1, 4 // kernels))
            for tile in self.unused(self.tiles) or [last]:
                output, _ = self.write_out(tile)
            self.inputs += [output] * output.small
        self.switches = {name: True for name in SWITCHES if self.chance(0.04)}

    def source(self):
        dynamic = [f'{name} = T.dynamic("{name}")' for name in self.sizes if name.startswith("n")]
        head = [
            "import tilelang.language as T",
            f"SIZES = {self.sizes}",
            f"SWITCHES = {self.switches}",
            *dynamic,
        ]
        return "\n".join([*head, "@T.prim_func", f"def kernel({', '.join(self.params)}):", *self.lines, ""])

    def unused(self, tiles):
        return list({tile.storage: tile for tile in tiles if not tile.storage.used}.values())

    def steps(self, count):
        kinds = [self.elementwise] * 3 + [self.update, self.gemm, self.reduce, self.move, self.per_thread] * 2
        kinds += [self.load, self.patch, self.transpose, self.view, self.scan, self.reducer, self.scatter]
        kinds += [self.scalar, self.round_trip, self.strided, self.narrow, self.run_time_part, self.flags]
        kinds += [self.shift, self.piecewise, self.add_tile, self.pairs, self.cache_hint]
        if self.depth < 2:
            kinds += [self.branch, self.loop, self.pipeline, self.pipelined_product]
            kinds += [self.sparse_product, self.four_bit_product, self.convolution]
            kinds += [self.pipelined_product] * 3 * self.round + [self.some_warps] * self.everyone
        for _ in range(count):
            self.pick(kinds)()

    @contextlib.contextmanager
    def scope(self, *headings, counter=None):
        """What is made inside is gone afterwards, so it is first mixed into a tile from outside."""
        outer_tiles, outer_scalars = list(self.tiles), self.scalars
        outer = [tile.storage for tile in outer_tiles]
        self.depth += 1
        with self.under(*headings):
            if counter:
                self.counters.append(counter)
                self.scalars = [*self.scalars, counter, counter]
            start = len(self.lines) - self.top
            yield
            for tile in self.unused(self.tiles):
                if tile.storage not in outer:
                    self.mix(self.pick(outer_tiles[-2:]), tile)
            if len(self.lines) - self.top == start:
                self.say("pass")
        if counter:
            self.counters.pop()
        self.depth -= 1
        self.tiles, self.scalars = outer_tiles, outer_scalars

    def mix(self, result, given):
        with self.over(result.shape) as loops:
            formulas = self.formulas(loops, without=result)
            target = result.at([name for name, _ in loops])
            terms = formulas.whole_of(result, target), formulas.whole_of(given, formulas.element(given))
            self.say(f"{target} = ({terms[0]} * 2 + {terms[1]}) % 7")
        result.storage.used = False

    def branch(self):
        with self.scope(f"if {self.formulas().condition()}:"):
            self.steps(self.pick([1, 1, 2]))
        if self.chance(0.3):
            with self.scope("else:"):
                self.steps(1)

    def trips(self):
        known = self.pick([0, 1, 2, 3, 3, 4, 5])
        forms = [lambda: known] * 3 + [lambda: self.scalar_param(known), lambda: "bx + 2"]
        forms += [lambda: f"{self.formulas().whole(0)} % 5"]
        return self.pick([*forms * 2, lambda: f"{self.formulas().scrambled(self.formulas().whole(0))} % 5"])()

    def loop(self):
        counter, kind = (
            self.fresh("k"),
            self.pick(["serial", "serial", "unroll", "while", "stepped", "Persistent"]),
        )
        heading = f"for {counter} in T.{kind}({2 if kind == 'unroll' else self.trips()}):"
        if kind == "stepped":
            bounds = self.pick(["bx, 5, 2", "3, 0, -1", f"{self.trips()}, -1, -2"])
            heading = f"for {counter} in T.serial({bounds}):"
        if kind == "Persistent":
            heading = f"for {counter}, _ in T.Persistent([3, 2], {self.grid[0] + 1}, bx):"
        if kind == "while":
            self.say(f"{counter}_next = T.alloc_var('int32', 0)")
            heading = f"while {counter}_next < {self.pick(['2', '3', 'bx + 1'])}:"
        with self.scope(heading, counter=counter):
            if kind == "while":
                self.say(f"{counter} = {counter}_next", f"{counter}_next += 1")
            if self.chance(0.25):
                jump = self.pick(["break", "continue"] * 3 + ["T.thread_return()"] * self.everyone)
                self.say(f"if {self.formulas().condition()}:", f"    {jump}")
            self.steps(self.pick([1, 1, 2]))

    def pipelined(self):
        counter = self.fresh("k")
        heading = (
            f"for {counter} in T.Pipelined({self.trips()}, num_stages={self.pick([0, 1, 2, 2, 3, 3, 4])}):"
        )
        return self.scope(heading, counter=counter)

    def pipeline(self):
        with self.pipelined():
            if self.chance(0.2):
                self.steps(1)
            shape = self.shape()
            self.keep(self.fetch(self.allocate(shape, self.dtype(shape), "shared")))
            self.steps(self.pick([0, 1, 1, 2]))

    def pipelined_product(self):
        depth, dtype, total = self.plan_product()
        self.say(f"T.clear({total.name})")
        with self.pipelined():
            if self.chance(0.3):
                self.small_load(total.shape[0])
            with (
                self.scope(f"if {self.formulas().condition()}:")
                if self.chance(0.2)
                else contextlib.nullcontext()
            ):
                self.multiply(depth, dtype, total, self.pick([False] * 4 + [f"{self.counters[-1]} == 0"]))
            self.steps(self.chance(0.3))
        self.keep(total)

    def some_warps(self):
        first = self.random.randrange(0, self.threads, 32)
        with self.scope(f"if me >= {first} and me < {first + self.pick([32, 64, 128])}:"):
            self.everyone = False
            self.steps(self.pick([1, 2]))
        self.everyone = True
