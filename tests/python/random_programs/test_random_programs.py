"""Random programs of tile operations, of per-thread code, and of threads that meet, against NumPy."""

import os
import runpy

import numpy as np
import pytest
from block_programs import CACHE, BlockProgram, tables
from thread_programs import TABLE, ThreadProgram
from tile_programs import OUTPUTS, SOURCE_SHAPE, TileProgram

# `make fuzz` asks for more.
SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_TEST_SEEDS", "0:60").split(":")))
FAMILIES = os.environ.get("TILEWRIGHT_TEST_FAMILIES", "").split() or BlockProgram.FAMILIES


def load(program, folder):
    path = folder / "program.py"
    path.write_text(program.source())
    return runpy.run_path(str(path))


def put(slot, tile):
    tile = np.atleast_2d(tile)
    slot[: tile.shape[0], : tile.shape[1]] = tile


@pytest.mark.parametrize("seed", SEEDS)
def test_tile_program(run, seed, tmp_path):
    program = TileProgram(seed)
    defined = load(program, tmp_path)
    src = np.random.default_rng(seed).integers(-3, 4, SOURCE_SHAPE)
    padded = np.pad(src, ((0, 128), (0, 128))).astype(np.float64)

    def take(row, column, shape):
        return padded[row : row + shape[0], column : column + shape[1]].copy()

    want = np.full((OUTPUTS, 64, 64), -777, np.float32)
    got = want.copy()
    defined["reference"](src, want, take, put)
    run(defined["kernel"], src.astype(program.dtype), got)
    np.testing.assert_array_equal(got, want, err_msg=program.source())


@pytest.mark.parametrize("seed", SEEDS)
def test_thread_program(run, seed, tmp_path):
    program = ThreadProgram(seed)
    defined = load(program, tmp_path)
    table = np.random.default_rng(seed).integers(-20, 20, TABLE)
    want = [defined["reference"](table, block) for block in range(2)]
    got = run(defined["kernel"], table.astype(np.int32), out_idx=1)
    np.testing.assert_array_equal(got, want, err_msg=program.source())


@pytest.mark.parametrize("seed", SEEDS)
def test_block_program(run, seed, tmp_path):
    defined = load(BlockProgram(seed, FAMILIES), tmp_path)
    arguments = *tables(seed), np.arange(1, CACHE + 1)
    got = run(defined["kernel"], *(each.astype(np.int32) for each in arguments), out_idx=3)
    np.testing.assert_array_equal(got, defined["reference"](*arguments), err_msg=str(tmp_path / "program.py"))
