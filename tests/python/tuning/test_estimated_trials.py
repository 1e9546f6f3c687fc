"""Searches that the timing model ranks or orders. What it says is compared, and never pinned."""

import json
import math
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from misbehaving import search

import tilelang.language as T
from tilelang._backends.cuda import estimates
from tilelang._runtime import devices
from tilelang.autotuner import AutoTuner, AutotuneResult, InProcess, Processes, Trial, _estimates, _runner
from tilelang.autotuner import set_autotune_inputs as inputs

HOPPER = "cuda -arch=sm_90a"
ROUNDS = [{"rounds": 200}, {"rounds": 1}, {"rounds": 40}]


def wasting(rounds=1, amount=1, n=256):
    """It adds `amount`, after some rounds of work that change nothing."""

    @T.prim_func
    def main(x: T.Tensor(n), y: T.Tensor(n)):
        with T.Kernel(n // 128, threads=128) as block:
            at = block * 128 + T.get_thread_binding()
            waste = T.alloc_var(T.float32, x[at])
            for _ in T.serial(rounds):
                waste = T.sin(waste)
            y[at] = x[at] + amount + T.min(T.abs(waste), 0)

    return main


def tuner(configs, kernel=wasting, **options):
    return AutoTuner(kernel, configs).set_compile_args(-1, HOPPER).set_profile_args(0, 0, **options)


@pytest.fixture(params=["simulated", "no GPU"])
def without_gpu(request, monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", str(int(request.param == "simulated")))
    monkeypatch.setattr(devices, "gpus", lambda: [])
    monkeypatch.setattr(_runner, "do_bench", lambda *args, **options: pytest.fail("something was timed"))


@pytest.fixture
def simulated(monkeypatch):
    monkeypatch.setenv("TILELANG_SIMULATE", "1")


@pytest.mark.parametrize("executor", [InProcess(), Processes(1)], ids=["threads", "processes"])
def test_without_a_gpu_estimates_rank_and_values_are_checked(without_gpu, executor, tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path))
    configs, records = [*ROUNDS, {"rounds": 0, "amount": 2}], []
    result = tuner(configs, ref_prog=lambda x: x + 1).run(executor=executor, on_trial=records.append)
    assert [trial.status for trial in result.trials] == ["ok", "ok", "ok", "wrong"]
    assert [trial.config["rounds"] for trial in result.trials.ranked()] == [1, 40, 200, 0]
    assert result.latency == pytest.approx(result.kernel.estimate().seconds * 1e3)
    assert result.ref_latency is None and result.trials[1].checked
    named = result, result.kernel, result.trials[0]
    assert {each.estimated_for for each in named} == {records[0]["estimated_for"]} == {"H100"}
    assert result.kernel.get_tuner_result()["estimated_for"] == "H100"
    assert "estimated ms on the H100" in str(result.trials)
    assert not [*tmp_path.glob("*/tuning/*")]

    result.save_to_disk(tmp_path)
    loaded = AutotuneResult.load_from_disk(tmp_path)
    assert (loaded.estimated_for, loaded.trials) == ("H100", result.trials)


def test_unchecked_kernels_are_never_run(without_gpu, monkeypatch):
    monkeypatch.setattr(_runner.Runner, "run", lambda *args: pytest.fail("a kernel was run"))
    result = tuner(ROUNDS, skip_check=True).run(executor=InProcess())
    assert result.config["rounds"] == 1 and not result.trials[1].checked


def test_the_values_of_a_large_input_count_if_they_steer_the_kernel(simulated):
    def counting(extra):
        @T.prim_func
        def main(counts: T.Tensor(1 << 19, T.int32), y: T.Tensor(32)):
            with T.Kernel(1, threads=32):
                total = T.alloc_var(T.float32, T.get_thread_binding())
                for _ in T.serial(counts[extra]):
                    total = T.sin(total)
                y[T.get_thread_binding()] = total

        return main

    counts = np.zeros(1 << 19, np.int32)
    counts[0] = 500
    with inputs(counts):
        slow, fast = (
            tuner([{"extra": 0}, {"extra": 1}], counting, skip_check=True).run(executor=Processes(1)).trials
        )
    assert slow.latency > 2 * fast.latency


def test_kernels_that_cannot_be_estimated_are_still_tuned_in_the_simulator(simulated, monkeypatch, caplog):
    monkeypatch.setattr(estimates, "estimate", lambda *args: 1 / 0)
    result = tuner(ROUNDS[1:]).run(executor=InProcess())
    assert result.estimated_for is None and result.latency and "says nothing of a GPU" in caplog.text


def test_a_posed_gpu_is_the_one_estimated(tmp_path):
    (script := tmp_path / "tune.py").write_text(
        f"import sys, tilelang; sys.path.append({str(Path(__file__).parent)!r})\n"
        "from test_estimated_trials import ROUNDS, wasting\n"
        "jitted = tilelang.jit(out_idx=-1)(wasting)\n"
        "kernel = tilelang.autotune(jitted, configs=ROUNDS[:2], ref_prog=lambda x: x + 1)()\n"
        "print(kernel.config, kernel.estimated_for)\n"
    )
    command = [sys.executable, "-m", "tilelang._cli", "run", "--arch", "sm_89", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "{'rounds': 1} RTX 4090\n", done.stderr


def test_a_timer_takes_the_most_promising_first(simulated, monkeypatch):
    """The simulator plays the GPU, and is held back until the estimates have come."""
    take = _estimates.MostPromisingFirst._take

    def take_later(order):
        deadline = time.monotonic() + 60
        while math.inf in order._waiting.values() and time.monotonic() < deadline:
            time.sleep(0.01)
        return take(order)

    monkeypatch.setattr(_estimates, "lacks_gpu", lambda *args: False)
    monkeypatch.setattr(_estimates.MostPromisingFirst, "_take", take_later)
    records = []
    result = tuner(ROUNDS, skip_check=True).run(executor=Processes(1), on_trial=records.append)
    assert [record["index"] for record in records] == [1, 2, 0]
    assert result.estimated_for is None and "estimated" not in str(result.trials)


def test_a_timer_waits_for_no_estimate():
    order = _estimates.MostPromisingFirst([4, 5, 6])
    assert order.at_turn(0) == 4
    order.rate(4, lambda: pytest.fail("it has been timed already"))
    order.rate(6, lambda: 9.0)
    assert [order.at_turn(turn) for turn in (0, 1, 2)] == [4, 6, 5]


def test_a_result_of_the_first_format_opens_as_measured(tmp_path):
    trial = {"config": {"tile": 64}, "status": "slow", "latency": 2.0, "checked": True}
    trial |= {"error": None, "compile_seconds": 0.5}
    fields = {"latency": 2.0, "config": {"tile": 64}, "ref_latency": 3.0, "libcode": "code"}
    text = json.dumps({"format": "tilewright-tuning 1", **fields, "trials": [trial]})
    (tmp_path / "result.json").write_text(text)
    loaded = AutotuneResult.load_from_disk(tmp_path)
    assert {name: getattr(loaded, name) for name in fields} == fields
    assert loaded.trials == (Trial(**trial),) and loaded.estimated_for is None


def test_the_journal_keeps_its_first_format(tmp_path, monkeypatch):
    monkeypatch.setenv("TILELANG_CACHE_DIR", str(tmp_path))
    search([{}], executor=InProcess())
    (journal,) = tmp_path.glob("*/tuning/*")
    record = json.loads(journal.read_text().splitlines()[1])
    assert record["format"] == "tilewright-trials 1"
    assert [*record["trial"]] == ["status", "latency", "checked", "error", "compile_seconds"]
