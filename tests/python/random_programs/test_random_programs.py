"""Random combinations of tile operations, shapes and thread counts, against NumPy."""

import os
import runpy

import numpy as np
import pytest
from program_writer import OUTPUTS, SOURCE_SHAPE, ProgramWriter

# `make fuzz` asks for more.
SEEDS = range(*map(int, os.environ.get("TILEWRIGHT_TEST_SEEDS", "0:60").split(":")))


def put(slot, tile):
    tile = np.atleast_2d(tile)
    slot[: tile.shape[0], : tile.shape[1]] = tile


@pytest.mark.parametrize("seed", SEEDS)
def test_agrees_with_numpy(run, seed, tmp_path):
    program = ProgramWriter(seed)
    path = tmp_path / "program.py"
    path.write_text(program.source())
    defined = runpy.run_path(str(path))
    src = np.random.default_rng(seed).integers(-3, 4, SOURCE_SHAPE)
    padded = np.pad(src, ((0, 128), (0, 128))).astype(np.float64)

    def take(row, column, shape):
        return padded[row : row + shape[0], column : column + shape[1]].copy()

    want = np.full((OUTPUTS, 64, 64), -777, np.float32)
    got = want.copy()
    defined["reference"](src, want, take, put)
    run(defined["kernel"], src.astype(program.dtype), got)
    np.testing.assert_array_equal(got, want, err_msg=program.source())
