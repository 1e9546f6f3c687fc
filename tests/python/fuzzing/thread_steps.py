"""The steps of a random program that each thread takes for itself. They write no barriers."""

from formulas import Buffer
from scaffold import Scaffold


class ThreadSteps(Scaffold):
    def per_thread(self):
        """Threads work on variables of their own and on a shared board, which then becomes a tile."""
        if not self.everyone:
            return
        source = self.tile()
        self.board = self.allocate(
            (self.threads,), self.pick(["int32", "int32", "int16", "float32"]), "shared"
        )
        self.own = Buffer(self.fresh("own"), (4,), self.pick(["int32", "float32", "int8"]), "local")
        self.variables = [self.fresh("a"), self.fresh("b")]
        self.say(
            f"{self.own.name} = T.alloc_local((4,), '{self.own.dtype}')", f"T.fill({self.board.name}, 1)"
        )
        if self.chance(0.5):
            place = f"me * {self.pick([4, 4, 3])}"
            self.say(
                f"T.copy({self.input_for((64,), self.own.dtype).name}[{place}:{place} + 4], {self.own.name})"
            )
        else:
            self.say(f"T.clear({self.own.name})")
        formulas = self.formulas([("me", self.threads)])
        first = formulas.whole_of(source, formulas.element(source))
        for name, value in zip(self.variables, (first, "me"), strict=True):
            self.say(f"{name} = T.alloc_var('int32', {value})")
        self.thread_block(0, together=True, lonely=False, count=self.random.randint(1, 4))
        mine = f"{self.board.name}[me]"
        total = " + ".join([f"T.int32({mine})", *self.variables, f"T.int32({self.own.name}[me % 4])"])
        self.say(f"{mine} = ({total}) % 7 - 3")
        self.keep(self.board)

    def of_thread(self, sees_board=True):
        formulas = self.formulas([("me", self.threads)], scalars=self.variables * 2)
        formulas.buffers = [*formulas.buffers[-2:], self.own] + [self.board] * sees_board
        return formulas

    def thread_block(self, depth, together, lonely, count=None):
        """In a `lonely` block threads are at different iterations, so it writes nothing that they share."""
        kinds = [self.assign] * 3 + [self.store_own] * 2 + [self.fold_own]
        if not lonely:
            kinds += [self.store_shared] * 2 + [self.count, self.tally]
        if together and self.threads % 32 == 0:
            kinds += [self.shuffle]
        if depth < 2:
            kinds += [self.thread_branch, self.thread_loop] * 3
        for _ in range(count or self.random.randint(1, 2)):
            self.pick(kinds)(depth, together, lonely)

    def assign(self, *_):
        self.say(f"{self.pick(self.variables)} = {self.of_thread().whole(self.pick([1, 2]))} % 101 - 30")

    def store_own(self, *_):
        formulas = self.of_thread()
        if self.chance(0.7):
            self.say(f"{self.own.name}[{formulas.index(4)}] = {formulas.whole(1)} % 7")
            return
        formulas.loops.append(("lane", 4))
        formulas.buffers.remove(self.own)
        with self.under(f"for lane in T.{self.pick(['vectorized', 'unroll', 'serial'])}(4):"):
            self.say(f"{self.own.name}[lane] = {formulas.whole(1)} % 7")

    def fold_own(self, *_):
        total, own = self.fresh("own"), self.own.name
        self.say(f"{total} = T.alloc_local((1,), '{self.own.dtype}')")
        if self.chance(0.5):
            self.say(f"T.cummax({own}, {own}, dim=0, reverse={self.chance(0.5)})")
        self.say(f"T.reduce_{self.pick(['sum', 'min', 'absmax'])}({own}, {total}, dim=0)")
        self.say(f"{self.pick(self.variables)} = T.int32({total}[0])")

    def store_shared(self, *_):
        n = self.threads
        place = self.pick(["me", f"{n - 1} - me", f"(me * 11 + bx + 3) % {n}"])
        self.say(f"{self.board.name}[{place}] = {self.of_thread(sees_board=False).whole(1)} % 7")

    def count(self, *_):
        if self.board.dtype == "int16":
            return self.store_shared()
        formulas = self.of_thread(sees_board=False)
        place = f"{formulas.whole(0)} % {self.threads}"
        self.say(f"T.atomic_add({self.board.name}[{place}], {formulas.whole(0)} % 3)")

    def shuffle(self, *_):
        name, given = self.random.sample(self.variables, 2)
        forms = [
            "shfl_xor({}, 5)",
            "shfl_down({}, 3)",
            "shfl_up({}, 2)",
            "shfl_sync({}, 7)",
            "warp_reduce_max({})",
        ]
        self.say(f"{name} = T.{self.pick(forms).format(given)}")

    def thread_branch(self, depth, together, lonely):
        bound = self.pick([1, 16, 32, 40, 64])
        tests = [f"me < {bound}", f"me >= {bound}", "me % 2 == 0", self.of_thread().condition()]
        uniform = self.chance(0.3)
        with self.under(f"if {self.formulas().condition() if uniform else self.pick(tests)}:"):
            self.thread_block(depth + 1, together and uniform, lonely)
        # Nothing orders the two sides of a branch, so only one of them may use what threads share.
        if self.chance(0.4):
            name = self.pick(self.variables)
            self.say("else:", f"    {name} = {name} // 2 + me")

    def thread_loop(self, depth, together, lonely):
        counter, uniform = self.fresh("k"), self.chance(0.35)
        trips = self.pick(["2", "3", "bx + 1"]) if uniform else f"{self.of_thread().whole(1)} % 5"
        outside = self.scalars
        with self.under(f"for {counter} in T.serial({trips}):"):
            if uniform:
                self.scalars = [*outside, counter]
            else:
                self.say(
                    f"if {self.of_thread().whole(0)} % 4 == {counter}:",
                    f"    {self.pick(['break', 'continue'])}",
                )
            self.say(f"{self.variables[1]} += {counter} + 1")
            self.thread_block(depth + 1, together and uniform, lonely or not uniform)
        self.scalars = outside

    def tally(self, *_):
        """Threads that are at different iterations update the board, each in a place of its own."""
        counter, formulas = self.fresh("k"), self.of_thread(sees_board=False)
        mine = f"{self.board.name}[(me * 11 + bx + 3) % {self.threads}]"
        with self.under(f"for {counter} in T.serial({self.pick(['4', f'{formulas.whole(0)} % 5'])}):"):
            self.say(f"if {formulas.whole(0)} % 4 == {counter}:", f"    {self.pick(['break', 'continue'])}")
            self.say(f"{mine} += {counter} + 1", f"{mine} = T.int32({mine}) % 7")

    def strided(self):
        """Threads share out the elements of a tile by hand."""
        source = self.tile(lambda tile: len(tile.shape) == 2)
        if not self.everyone or not source:
            return
        rows, columns = source.shape
        result = self.allocate(source.shape, source.dtype, small=source.storage.small)
        with self.under(f"for e in T.serial(me, {rows * columns}, {self.threads}):"):
            row, column = f"e // {columns}", f"e % {columns}"
            self.say(f"{result.at([row, column])} = {source.at([f'{rows - 1} - {row}', column])}")
        self.keep(result)
