"""`tilewright run`. Posing lasts for a whole process, so each check runs in another."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import tilelang

PROGRAM = Path(__file__).with_name("written_for_a_gpu.py")


def tilewright_run(*arguments, cwd=None):
    environment = {**os.environ, "PYTHONPATH": str(Path(tilelang.__file__).parents[1])}
    command = [sys.executable, "-m", "tilelang._cli", "run", *arguments]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("options", [[], ["--simulate", "--arch", "sm_80"]], ids=["cpu", "simulator"])
def test_a_program_for_a_gpu_passes_its_own_tests(options):
    done = tilewright_run(*options, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", PROGRAM)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stderr.count("timings are not a GPU's") == 1


def test_a_script_gets_its_arguments_neighbours_and_exit_status(tmp_path):
    (folder := tmp_path / "my scripts").mkdir()
    (folder / "neighbour.py").write_text("STATUS = 7")
    (folder / "main.py").write_text(
        "import sys, torch, neighbour\n"
        "print(__name__, sys.argv[1:], torch.cuda.get_device_capability())\n"
        "sys.exit(neighbour.STATUS)"
    )
    done = tilewright_run("--arch", "sm_89", folder / "main.py", "--arch", "-m", "x")
    assert (done.returncode, done.stdout) == (7, "__main__ ['--arch', '-m', 'x'] (8, 9)\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "name a script"), (["absent.py"], "no file"), (["--arch", "sm_1", "x"], "sm_80")],
)
def test_a_wrong_command_line_is_explained(arguments, words):
    done = tilewright_run(*arguments)
    assert done.returncode == 2 and words in done.stderr
