"""Manual stages keep each reader of a configuration register with its own setter."""

import itertools
import random

import pytest
from ascend_programs import REGISTERS, VALUES, If, Inner, Program, Raw, Read, Set, Task

import tilelang
import tilelang.ascend.language as T

CROSSING = "Manual schedule constraints are infeasible: a register read would cross a physical overwrite"
NO_SCHEDULE = "Manual schedule constraints are infeasible; check per-pipe source order"
FALLBACK = "stays in logical order"
CALL = "T.call_extern('int32', 'foreign')"

# Each body is made from `S()`, a setter of the next value, and `R()`, a reader.
BODIES = {
    "S R S R": lambda S, R: [S(), R(), S(), R()],
    "S R": lambda S, R: [S(), R()],
    "guarded": lambda S, R: [S(), R(), If("i % 2 == 0", [S()]), R()],
    "if-else": lambda S, R: [S(), R(), If("i % 2 == 0", [S()], [S()]), R()],
    "if-else task": lambda S, R: [S(), R(), Task([If("i % 2 == 0", [S()], [S()])]), R()],
    "S [R] S [R]": lambda S, R: [S(), Inner([R()], 4), S(), Inner([R()], 4)],
    "call in a bound": lambda S, R: [S(), Inner([R()], CALL), S(), Inner([R()], 4)],
    "call in a guard": lambda S, R: [S(), Inner([If(f"{CALL} > 0", [R()])]), S(), Inner([R()], 4)],
    "S R S R [S]": lambda S, R: [S(), R(), S(), R(), Inner([S()])],
    "S R S R [call]": lambda S, R: [S(), R(), S(), R(), Inner([Raw(f"T.evaluate({CALL})")])],
    "S R S R break": lambda S, R: [S(), R(), S(), R(), Inner([If("i == 2", [Raw("T.loop_break()")]), R()])],
    "S [S R] S [R]": lambda S, R: [S(), Inner([S(), R()]), S(), Inner([R()])],
    "R S S R": lambda S, R: [R(), S(), S(), R()],
}


def program(register, body, stages, trips=4):
    values = itertools.islice(itertools.cycle(VALUES[register]), 1, None)
    items = BODIES[body](lambda: Set(register, next(values)), lambda: Read(register))
    return Program(list(zip(map(int, stages.split()), items, strict=True)), trips)


@pytest.mark.parametrize("register", REGISTERS)
@pytest.mark.parametrize(
    "body, stages, order",
    [
        *(("S R S R", stages, [0, 1, 2, 3]) for stages in ("0 0 1 1", "0 0 3 3", "12 12 20 20", "5 5 4 4")),
        ("S R", "0 1", [1, 0]),
        ("S R", "1 0", [0, 1]),
        ("if-else task", "0 0 3 3", [0, 1, 2, 3]),
        ("S [R] S [R]", "4 4 5 5", [0, 1, 2, 3]),
        ("S R S R [S]", "4 4 5 5 5", [0, 1, 2, 3, 4]),
        ("S [S R] S [R]", "0 0 3 3", [0, 1, 2, 3]),
        ("R S S R", "0 0 0 0", [0, 1, 2, 3]),
    ],
)
def test_feasible_stages_keep_their_order_and_their_values(register, body, stages, order):
    assert program(register, body, stages).schedule()["issue_order"] == order
    for trips in (1, 5):
        loop = program(register, body, stages, trips)
        assert loop.replay() == loop.meaning()


@pytest.mark.parametrize("register", REGISTERS)
@pytest.mark.parametrize(
    "body, stages, words",
    [
        ("S R S R", "4 5 5 5", [CROSSING]),
        ("S R", "0 2", [CROSSING, "in stage 0", "in stage 2"]),
        ("guarded", "4 4 5 5", [NO_SCHEDULE, FALLBACK, "the setter in stage 4", "the setter in stage 5"]),
        ("if-else", "0 0 3 3", [NO_SCHEDULE, FALLBACK]),
        ("call in a bound", "4 4 5 5", [NO_SCHEDULE, FALLBACK]),
        ("call in a guard", "4 4 5 5", [NO_SCHEDULE, FALLBACK]),
        ("S R S R [call]", "4 4 5 5 5", [NO_SCHEDULE, FALLBACK]),
        ("S R S R break", "4 4 5 5 5", [NO_SCHEDULE, FALLBACK]),
        ("R S S R", "0 0 1 1", [NO_SCHEDULE, "in each round"]),
        ("R S S R", "3 3 4 4", [NO_SCHEDULE, "in stage 3"]),
    ],
)
def test_infeasible_stages_are_refused_with_their_statements(register, body, stages, words):
    with pytest.raises(tilelang.tvm.error.InternalError) as refusal:
        tilelang.lower(program(register, body, stages).function, target="ascend")
    assert isinstance(refusal.value, RuntimeError)
    assert len({place.line for place, _ in refusal.value.notes}) >= 2
    for each in words:
        assert each in str(refusal.value)


@pytest.mark.parametrize("register", REGISTERS)
def test_a_whole_inner_loop_precedes_the_next_stages_setter(register):
    assert (1, 2, 0, 1) in program(register, "S [R] S [R]", "4 4 5 5").schedule()[
        "register_phase_dependencies"
    ]


@pytest.mark.parametrize("register", REGISTERS)
def test_a_reader_in_an_earlier_stage_sees_the_entry_value_first(register):
    loop = program(register, "S R", "1 0")
    ((first, *later),) = loop.replay()[0].values()
    assert all(each != first for each in later)


@pytest.mark.parametrize("first, second", [("hf32", "direction"), ("direction", "hf32")])
def test_two_registers_that_need_opposite_orders(first, second):
    one, other = (list(VALUES[each])[1] for each in (first, second))
    both = Task([Set(second, other), Set(first, one)])
    loop = Program([(4, both), (4, Read(first)), (5, Set(first, one)), (5, Read(first))])
    with pytest.raises(RuntimeError, match=NO_SCHEDULE) as refusal:
        loop.schedule()
    assert "the HF32 mode" in str(refusal.value) and "the MMAD direction" in str(refusal.value)


def test_a_variable_keeps_logical_order():
    body = [(0, "x = i + 10"), (0, "Y[0, i] = x"), (3, "x = i + 100"), (3, "Y[0, i + 4] = x")]
    with pytest.raises(RuntimeError, match=NO_SCHEDULE) as refusal:
        Program([(stage, Raw(text)) for stage, text in body]).schedule()
    assert "`x`, which is a variable" in str(refusal.value)


@pytest.mark.parametrize("stages", [(0, 0), (0, 1), (6, 10), (1, 0)])
def test_setters_of_two_registers_keep_source_order(stages):
    staged = [(stages[0], Set("hf32", "nearest_even")), (stages[1], Set("direction", "n"))]
    product = "T.gemm(a, b, T.alloc_l0c((16, 16), 'float32'), transpose_B=True, clear_accum=True)"
    assert Program(staged, after=product).schedule()["issue_order"] == [0, 1]


def test_one_uncertain_register_leaves_the_others_their_phases():
    padded = [(0, Set("pad", 1)), (0, Read("pad")), (3, Set("pad", 2)), (3, Read("pad"))]
    loop = Program([*padded, (3, If("i == 1", [Set("atomic", "add_int32")])), (3, Read("atomic"))])
    assert loop.replay() == loop.meaning()


def test_a_setter_goes_to_every_core_that_reads_its_register():
    @T.prim_func
    def main(X: T.Tensor((16, 16), "float32"), Y: T.Tensor((2, 16, 16), "float32")):
        with T.Kernel(1):
            result, tile = T.alloc_l0c((16, 16), "float32"), T.alloc_shared((16, 16), "float32")
            T.set_atomic("max")
            T.ascend_set_copy_pad_value(1.0, "float32")
            T.set_mmad_direction("n")
            T.copy(X, tile, data_select=True)
            T.copy(result, Y[0, :, :])
            T.copy(tile, Y[1, :, :])

    cube, vector = tilelang.lower(main).kernel_source.split("ASC_IS_AIV")
    assert "asc_set_atomic_max_float()" in cube and "asc_set_atomic_max_float()" in vector
    assert "asc_set_copy_pad_val" in vector and "asc_set_copy_pad_val" not in cube
    assert "asc_set_mmad_direction" not in cube + vector


def random_item(rng, registers, depth=0):
    register = rng.choice(registers)
    setter = lambda: Set(register, rng.choice(list(VALUES[register])))  # noqa: E731
    condition = rng.choice(["i % 2 == 0", "i == 0", "i > 1"])
    kind = rng.random()
    if kind < 0.36:
        return setter()
    if kind < 0.76 or depth == 2:
        return Read(register)
    inner = [random_item(rng, registers, depth + 1) for _ in range(rng.randint(1, 2))]
    if kind < 0.84:
        return If(condition, inner)
    if kind < 0.9:
        return Task([If(condition, [setter()], [setter()] * rng.randint(0, 1))])
    return Inner(inner, rng.choice([1, 2, 3]))


def random_program(rng):
    """Stages come in runs, as they do in real loops; independent ones would nearly always be infeasible."""
    registers = rng.sample(REGISTERS, rng.choice([1, 1, 2, 4]))
    staged, stage = [], 0
    for _ in range(rng.randint(2, 7)):
        stage = rng.choice([0, 1, 1, 2, 5]) if rng.random() < 0.4 else stage
        staged.append((stage, random_item(rng, registers)))
    return Program(staged, rng.choice([1, 2, 3, 6]))


@pytest.mark.parametrize("batch", range(4))
def test_every_accepted_schedule_means_what_logical_order_does(batch):
    staggered = refused = 0
    for seed in range(150 * batch, 150 * (batch + 1)):
        loop = random_program(random.Random(seed))
        try:
            replayed = loop.replay(seed)
        except tilelang.CompileError as refusal:
            assert "Manual schedule constraints are infeasible" in str(refusal), seed
            assert len({stage for stage, _ in loop.staged}) > 1, seed
            refused += 1
            continue
        assert replayed == loop.meaning(), "\n".join(loop.lines)
        staggered += len({stage for stage, _ in loop.staged}) > 1
    assert staggered > 25 and refused > 5
