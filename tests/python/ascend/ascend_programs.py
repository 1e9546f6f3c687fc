"""Loops of setters and readers of the configuration registers, and their meaning."""

import itertools
import linecache
from dataclasses import dataclass, field

import numpy as np

import tilelang
from tilelang import _core
from tilelang._backends.ascend import toolchain
from tilelang._runtime import host

REGISTERS = ("hf32", "direction", "pad", "atomic")
VALUES = {
    "hf32": {"off": "None", "nearest_zero": "'nearest_zero'", "nearest_even": "'nearest_even'"},
    "direction": {"m": "'m'", "n": "'n'"},
    "pad": {number: f"{number}, 'int32'" for number in range(7)},
    "atomic": {"none": "", **{f"{op}_int32": f"'{op}', 'int32'" for op in ("add", "max", "min")}},
}
AT_ENTRY = {"hf32": "off", "direction": "m", "pad": 0, "atomic": "none"}
SETTERS = {"hf32": "set_hf32_mode", "direction": "set_mmad_direction", "pad": "ascend_set_copy_pad_value"}
CUBE = ("hf32", "direction")
_serial = itertools.count()


@dataclass
class Set:
    register: str
    value: object


@dataclass
class Read:
    """A product, a padded load or a store, whichever reads the register."""

    register: str
    line: int = 0


@dataclass
class Raw:
    text: str


@dataclass
class If:
    """The condition is on `i`, the iteration."""

    condition: str
    then: list
    otherwise: list = field(default_factory=list)


@dataclass
class Task:
    body: list


@dataclass
class Inner:
    body: list
    trips: object = 2


def traced(source):
    """The `main` that the text defines."""
    name = f"<ascend program {next(_serial)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    names = {}
    exec(compile(source, name, "exec"), names)
    return names["main"]


def flattened(items):
    for item in items:
        yield item
        yield from flattened(
            getattr(item, "body", []) + getattr(item, "then", []) + getattr(item, "otherwise", [])
        )


class Program:
    """`staged` has (stage, item) in source order. Readers share no buffer, so only registers order them."""

    def __init__(self, staged, trips=4, after="pass"):
        self.staged, self.trips = staged, trips
        self.readers = [each for each in flattened([item for _, item in staged]) if isinstance(each, Read)]
        self.lines = [
            "import tilelang.ascend.language as T",
            "@T.prim_func",
            f"def main(X: T.Tensor((5,), 'int32'), Y: T.Tensor(({len(self.readers) + 1}, 8), 'int32')):",
            "  with T.Kernel(1):",
            "    a, b = T.alloc_l0a((16, 16), 'float32'), T.alloc_l0b((16, 16), 'float32')",
            "    x = T.alloc_var('int32')",
        ]
        for n, reader in enumerate(self.readers):
            tile = "l0c((16, 16), 'float32')" if reader.register in CUBE else "shared((8,), 'int32')"
            self.lines.append(f"    t{n} = T.alloc_{tile}")
            if reader.register == "atomic":
                self.lines.append(f"    with T.SimtVF(32): T.clear(t{n})")
        self.lines.append(f"    for i in T.Pipelined({trips}, annotations={{'enable_offset': True}}):")
        for stage, item in staged:
            self.write(3, f"with T.Stage({stage}):", [item])
        self.lines.append(f"    {after}")
        self.function = traced("\n".join(self.lines) + "\n")

    def write(self, depth, heading, items):
        self.lines.append("  " * depth + heading)
        for item in items:
            if isinstance(item, If):
                self.write(depth + 1, f"if {item.condition}:", item.then)
                if item.otherwise:
                    self.write(depth + 1, "else:", item.otherwise)
            elif isinstance(item, Task):
                self.write(depth + 1, "with T.Task():", item.body)
            elif isinstance(item, Inner):
                self.write(depth + 1, f"for _ in T.serial({item.trips}):", item.body)
            else:
                self.lines.append("  " * (depth + 1) + self.statement(item))

    def statement(self, item):
        if isinstance(item, Raw):
            return item.text
        if isinstance(item, Set):
            name = SETTERS.get(item.register, "set_atomic_none" if item.value == "none" else "set_atomic")
            return f"T.{name}({VALUES[item.register][item.value]})"
        item.line = len(self.lines) + 1
        n = next(n for n, each in enumerate(self.readers) if each is item)
        if item.register in CUBE:
            return f"T.gemm(a, b, t{n}, transpose_B=True, clear_accum=True)"
        return (
            f"T.copy(X, t{n}[:5], data_select=True)" if item.register == "pad" else f"T.copy(t{n}, Y[{n}, :])"
        )

    def meaning(self):
        """What each reader's line sees, and the last values, when all runs in logical order."""
        state, seen = dict(AT_ENTRY), {reader.line: [] for reader in self.readers}

        def run(items, i):
            for item in items:
                if isinstance(item, Set):
                    state[item.register] = item.value
                elif isinstance(item, Read):
                    seen[item.line].append([state[each] for each in self.registers_of(item)])
                elif isinstance(item, If):
                    run(item.then if eval(item.condition, {"i": i}) else item.otherwise, i)
                elif not isinstance(item, Raw):
                    run(item.body * getattr(item, "trips", 1), i)

        for i in range(self.trips):
            run([item for _, item in sorted(self.staged, key=lambda each: each[0])], i)
        return seen, {register: state[register] for register in self.registers_read(seen)}

    @staticmethod
    def registers_of(reader):
        return CUBE if reader.register in CUBE else (reader.register,)

    def registers_read(self, seen):
        """A register that nothing reads need not be set."""
        return {
            register for reader in self.readers if seen[reader.line] for register in self.registers_of(reader)
        }

    def replay(self, seed=0):
        """The same from the simulator."""
        rows = []
        tensors = np.zeros(5, np.int32), np.zeros((len(self.readers) + 1, 8), np.int32)
        simulate(tilelang.compile(self.function), *tensors, seed=seed, readings=rows)
        named = [(core, line, dict(zip(REGISTERS, values, strict=True))) for _, core, line, *values in rows]
        seen = {
            reader.line: [
                [values[each] for each in self.registers_of(reader)]
                for _, line, values in named
                if line == reader.line
            ]
            for reader in self.readers
        }
        last = {core: values for core, line, values in named if line == 0}
        return seen, {
            each: last["AIC" if each in CUBE else "AIV0"][each] for each in self.registers_read(seen)
        }

    def schedule(self):
        return tilelang.ascend.report_schedules(self.function, None)[-1]


def simulate(kernel, *arguments, **options):
    native = kernel.artifact._native
    return _core.Executable.in_simulator(native.plan, host, toolchain.launcher(native, **options)).call(
        *arguments
    )


def handshakes(kernel):
    return _core.ascend.handshakes(kernel.artifact._native)


def fault_without(kernel, handshake, half, arguments):
    """The kind of fault when the handshake's calls whose names end so are left out, or None."""
    try:
        simulate(kernel, *(each.copy() for each in arguments), without=(handshake, half))
    except tilelang.simulator.Fault as fault:
        return fault.kind
    return None
