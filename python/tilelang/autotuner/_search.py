"""The search. It goes in rounds: some configurations are built on all workers, then timed on all devices.

So no compiler disturbs a timing, and only one round's kernels are ever in memory. Without a GPU, the
workers that build CUDA kernels estimate their time, and the others only check their values.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from typing import Any, TypeVar

from tilelang import env
from tilelang._backends.cuda import CUDA
from tilelang._errors import CompileError
from tilelang._runtime import posed
from tilelang.autotuner import _estimates
from tilelang.autotuner._candidate import Candidate
from tilelang.autotuner._evaluator import Evaluator, Signature, tolerance_of
from tilelang.autotuner._executors import Executor, InProcess
from tilelang.autotuner._history import Config, History, Observer
from tilelang.autotuner._journal import Journal, digest
from tilelang.autotuner._pool import NoWorkers, Worker, WorkerDied
from tilelang.autotuner._programs import Program
from tilelang.autotuner._trials import Status, Trials
from tilelang.autotuner._values import Tolerance, without_contents
from tilelang.autotuner._vote import Verdict, vote
from tilelang.autotuner._workers import Workers
from tilelang.autotuner.capture import get_autotune_inputs
from tilelang.autotuner.param import AutotuneResult, ProfileArgs
from tilelang.jit.kernel import JITKernel

_Result = TypeVar("_Result")

_JOBS_PER_WORKER = 8  # In a round. Workers idle at its end, for about one job.
_log = logging.getLogger("tilelang.autotuner")


@dataclasses.dataclass
class _Entry:
    """A configuration in the round that is under way."""

    index: int
    signature: Signature
    program: Program
    seconds: float
    built: Any = None


def _error_of(job: Future[Any]) -> BaseException | None:
    if isinstance(error := job.exception(), NoWorkers):
        raise error
    return error


def _source_of(kernel: JITKernel) -> str | None:
    """Under `tilewright run`, a kernel can run on the CPU although it has no CUDA source."""
    try:
        return kernel.get_kernel_source()
    except CompileError:
        return None


class Search:
    def __init__(
        self,
        configs: Sequence[Config],
        trace: Callable[[Config], Candidate],
        options: ProfileArgs,
        executor: Executor | None,
        early_stop_factor: float | None,
        observer: Observer | None = None,
    ) -> None:
        if not configs:
            raise ValueError("there are no configurations to tune")
        for config in configs:
            if not isinstance(config, Mapping):
                raise TypeError(f"each configuration must be a dict, but one is {config!r}")
        if not isinstance(executor, Executor | None):
            raise TypeError(f"`executor` must be `Processes()`, `Ray()` or `InProcess()`, not {executor!r}")
        if early_stop_factor is not None and not early_stop_factor >= 1:
            raise ValueError(f"`early_stop_factor` must be at least 1, not {early_stop_factor}")
        self._configs = configs
        self._trace = trace
        self._options = options
        self._executor = executor
        self._early_stop_factor = early_stop_factor
        self._observer = observer
        self._has_reference = options.ref_prog is not None and not options.skip_check
        self._evaluator: Evaluator | None = None
        self._signatures: dict[int, str] = {}
        self._cleanup = contextlib.ExitStack()
        self._lacks_gpu = False
        self._gpu: str | None = None
        """The timing model's, for CUDA kernels that it can estimate."""
        self._estimate_failure: BaseException | None = None

    @property
    def _estimated_for(self) -> str | None:
        return self._gpu if self._lacks_gpu else None

    @property
    def _runs_kernels(self) -> bool:
        """Estimated ones run only to be checked, and without a stand-in only against a reference."""
        votes = _estimates.has_stand_in() and not self._options.skip_check
        return not self._estimated_for or self._has_reference or votes

    def run(self) -> AutotuneResult:
        o, count = self._options, len(self._configs)
        self._history = history = History(
            self._configs, o.timeout, bool(self._early_stop_factor), self._observer
        )
        with self._cleanup, history.progress:
            self._try(range(count))
            if history.recalled and not self._is_journal_valid():
                self._try(history.forget_recalled())
            if not history.ranked() and self._estimate_failure and _estimates.has_stand_in():
                self._do_without_estimates(self._estimate_failure)
                self._try(range(count))
            if not history.ranked():
                failure = history.last_failure
                raise RuntimeError(
                    f"none of the {count} configurations works; the last: {failure}"
                ) from failure
            if len(history.recalled) == len(history.keys):
                history.tell_observer("cache_hit")
            while (
                o.ref_prog is None and not o.skip_check and self._runs_kernels and self._is_winner_outvoted()
            ):
                pass
        return self._result(history.ranked()[0])

    def _evaluator_of(self, signature: Signature) -> Evaluator:
        if self._evaluator is None or self._evaluator.signature != signature:
            self._evaluator = None  # Frees the old inputs first.
            self._evaluator = Evaluator(self._options, signature)
        return self._evaluator

    def _workers_for(self, executor: Executor | None, sample: Candidate, most: int) -> Workers:
        return Workers(
            executor,
            sample,
            lambda: self._evaluator_of(sample.signature).inputs,
            most,
            self._options.timeout,
            self._lacks_gpu,
        )

    def _do_without_estimates(self, why: object) -> None:
        self._gpu = None
        _log.warning(
            "ranking by the time taken on this CPU, which says nothing of a GPU, for want of estimates: %s",
            why,
        )

    def _begin(self, first: Candidate) -> None:
        self._lacks_gpu = _estimates.lacks_gpu(first, self._executor)
        self._gpu = _estimates.gpu_of(first) if first.backend is CUDA else None
        if self._lacks_gpu and (obstacle := _estimates.obstacle_under_run()):
            self._do_without_estimates(obstacle)
        elif self._lacks_gpu:
            _log.warning("with no GPU to time on, ranking by the estimated time on the %s", self._gpu)
        self._workers = self._cleanup.enter_context(
            self._workers_for(self._executor, first, len(self._configs))
        )
        if self._lacks_gpu or _estimates.has_stand_in() or env._is_on("TILELANG_AUTO_TUNING_DISABLE_CACHE"):
            return
        o = self._options
        inputs = [without_contents(each) for each in get_autotune_inputs() or ()]
        functions = [
            getattr(f, "__qualname__", f is None) for f in (o.ref_prog, o.supply_prog, o.manual_check_prog)
        ]
        check = [o.skip_check, o.rtol, o.atol, o.max_mismatched_ratio, o.supply_type]
        timing = [self._workers.local_device or self._workers.timers.device, o.warmup, o.rep, o.backend]
        self._history.journal = Journal(
            [first.function.__name__, first.signature.text, inputs, functions, check, timing]
        )

    # ---- The rounds ----------------------------------------------------------------------------------------

    def _try(self, indices: Iterable[int]) -> None:
        entries = self._entries(indices)
        for first in entries:
            timers = self._workers.timers.size if self._runs_kernels else 0
            size = _JOBS_PER_WORKER * max(timers, self._workers.builders.size)
            self._run_round(itertools.chain([first], itertools.islice(entries, size - 1)))

    def _entries(self, indices: Iterable[int]) -> Iterator[_Entry]:
        """Those that are still to be tried, lowered."""
        for index in indices:
            started = time.thread_time()
            try:
                candidate = self._trace(self._configs[index])
                key = candidate.key
            except Exception as error:
                self._history.fail(index, "not built", error)
                continue
            seconds = time.thread_time() - started
            if not self._history.keys:
                self._begin(candidate)
            self._signatures[index] = candidate.signature.text
            if not self._history.recall(index, key):
                program = self._workers.program_of(candidate, self._runs_kernels)
                yield _Entry(index, candidate.signature, program, seconds)

    def _run_round(self, entries: Iterable[_Entry]) -> None:
        built: dict[Signature, list[_Entry]] = {}
        for job, entry in [(self._workers.build(entry.program), entry) for entry in entries]:
            if error := _error_of(job):
                self._history.fail(entry.index, "not built", error, entry.seconds)
                if posed.sm and not self._runs_kernels:  # The CPU may still be able to run it.
                    self._estimate_failure = error
                continue
            entry.built, seconds = job.result()
            entry.seconds += seconds
            built.setdefault(entry.signature, []).append(entry)
        for signature, alike in built.items():
            rank = self._estimate if self._estimated_for else self._time
            rank(self._evaluator_of(signature), {entry.index: entry for entry in alike})

    def _check(self, evaluator: Evaluator, entry: _Entry, worker: Worker) -> str | None:
        ran = evaluator.check(worker, entry.program, entry.built)
        if not ran.fault:
            self._history.unwritten[entry.index] = ran.unwritten
        return ran.fault

    def _note(self, entry: _Entry, job: Future[Any]) -> None:
        """The job gives what is wrong with the results, or else a status and the milliseconds."""
        history, index, seconds = self._history, entry.index, entry.seconds
        if error := _error_of(job):
            died, late = isinstance(error, WorkerDied), isinstance(error, TimeoutError)
            history.fail(index, "crashed" if died else "timeout" if late else "failed", error, seconds)
        elif isinstance(outcome := job.result(), str):
            history.fail(index, "wrong", AssertionError(outcome), seconds)
        else:
            facts = {"checked": self._has_reference, "estimated_for": self._estimated_for}
            history.finish(index, outcome[0], latency=outcome[1], compile_seconds=seconds, **facts)

    def _estimate(self, evaluator: Evaluator, entries: Mapping[int, _Entry]) -> None:
        assert self._gpu
        estimator = evaluator.estimator(self._gpu, is_final=True)

        def estimate(entry: _Entry, worker: Worker) -> tuple[Status, float]:
            try:
                return "ok", estimator(worker, entry.program, entry.built)
            except (RuntimeError, TimeoutError) as error:
                self._estimate_failure = error
                raise type(error)(f"its time could not be estimated: {error}") from None

        def check(entry: _Entry, outcome: object, worker: Worker) -> object:
            return self._check(evaluator, entry, worker) or outcome

        workers = self._workers
        jobs = [
            (each, workers.builders.submit(functools.partial(estimate, each))) for each in entries.values()
        ]
        for entry, job in jobs:
            if self._runs_kernels and not _error_of(job):
                self._note(entry, workers.timers.submit(functools.partial(check, entry, job.result())))
            else:
                self._note(entry, job)

    def _order_of(self, evaluator: Evaluator, entries: Mapping[int, _Entry]) -> _estimates.MostPromisingFirst:
        """The workers that build are idle while a GPU times, so their estimates delay nothing.

        They would disturb times that are taken by the host's clock, or by a thread of their own process.
        """
        order, workers = _estimates.MostPromisingFirst(entries), self._workers
        is_harmless = workers.are_processes and self._options.backend != "wall"
        if self._gpu and is_harmless and len(entries) > 1:
            estimator = evaluator.estimator(self._gpu, is_final=False)

            def rate(entry: _Entry, worker: Worker) -> None:
                order.rate(entry.index, lambda: estimator(worker, entry.program, entry.built))

            for entry in entries.values():
                workers.builders.submit(functools.partial(rate, entry))
        return order

    def _time(self, evaluator: Evaluator, entries: Mapping[int, _Entry]) -> None:
        history, timers, order = self._history, self._workers.timers, self._order_of(evaluator, entries)

        def measure(turn: int, worker: Worker) -> str | tuple[Status, float]:
            if fault := self._check(evaluator, entries[order.at_turn(turn)], worker):
                return fault
            factor = self._early_stop_factor
            latency, is_rough = evaluator.time(
                worker, factor * history.best if factor and history.best else None
            )
            history.improve(latency)  # The next job may start before this one is noted.
            return "slow" if is_rough else "ok", latency

        turns = {timers.submit(functools.partial(measure, turn)): turn for turn in range(len(entries))}
        for job in turns if timers.size == 1 else as_completed(turns):
            _error_of(job)  # Waits, since a turn gets its trial only as it starts.
            self._note(entries[order.at_turn(turns[job])], job)

    # ---- The winner ----------------------------------------------------------------------------------------

    def _run_again(self, candidate: Candidate, use: Callable[[Worker, Program, Any], _Result]) -> _Result:
        """A kernel that ran well before is no danger, so no process is started for it alone."""
        with contextlib.ExitStack() as cleanup:
            workers = self._workers
            if not workers.is_timing:
                workers = cleanup.enter_context(self._workers_for(InProcess(), candidate, 1))
            program = workers.program_of(candidate)
            built, _ = workers.build(program).result()
            return workers.timers.submit(lambda worker: use(worker, program, built)).result()

    def _is_journal_valid(self) -> bool:
        """Its keys cannot tell that the reference has changed, or a missing compiler has been installed."""
        if not (ranked := self._history.ranked()):
            return False
        if not self._has_reference or ranked[0] not in self._history.recalled:
            return True
        candidate = self._trace(self._configs[ranked[0]])
        evaluator = self._evaluator_of(candidate.signature)
        try:
            fault = self._run_again(candidate, evaluator.check).fault
        except (RuntimeError, TimeoutError) as error:
            fault = str(error)
        if fault:
            _log.info("searching again, since %s no longer works: %s", self._configs[ranked[0]], fault)
        return not fault

    def _outputs_of(self, index: int) -> list[Any]:
        candidate = self._trace(self._configs[index])
        return self._run_again(candidate, self._evaluator_of(candidate.signature).results)

    def _unwritten_by(self, index: int) -> int:
        """A stored trial need not have the count."""
        if index not in self._history.unwritten:
            candidate = self._trace(self._configs[index])
            check = self._evaluator_of(candidate.signature).check
            self._history.unwritten[index] = self._run_again(candidate, check).unwritten
            self._history.amend(index)
        return self._history.unwritten[index]

    def _incomplete(self, alike: list[int], tolerance: Tolerance) -> dict[int, str]:
        """Those that leave more unwritten than another does, and differ from it. They get no vote."""
        fullest = min(alike, key=self._unwritten_by)
        suspects = [index for index in alike if self._unwritten_by(index) > self._unwritten_by(fullest)]
        theirs = self._outputs_of(fullest) if suspects else []
        return {
            index: f"it leaves elements unwritten that {self._configs[fullest]} writes: {fault}"
            for index in suspects
            if (fault := tolerance.fault_in(self._outputs_of(index), theirs))
        }

    def _is_winner_outvoted(self) -> bool:
        """With no reference, by the other configurations."""
        history = self._history
        winner = history.ranked()[0]
        alike = [index for index in history.ranked() if self._signatures[index] == self._signatures[winner]]
        if len(alike) == 1:
            return False
        tolerance = tolerance_of(self._options)
        try:
            verdict = Verdict(self._incomplete(alike, tolerance))
            if not verdict.wrong and history.trials[winner].checked:
                return False
            if not verdict.wrong:
                verdict = vote(winner, alike[1:], self._outputs_of, tolerance)
        except (RuntimeError, TimeoutError) as error:
            verdict = Verdict(doubt=str(error))
        for index, fault in verdict.wrong.items():
            _log.warning("skipping %s: %s", self._configs[index], fault)
            history.amend(index, status="wrong", latency=None, error=fault)
        advice = "pass `ref_prog` to say which is right, or `skip_check=True` if they may differ"
        if verdict.is_dispute:
            config = self._configs[winner]
            raise RuntimeError(
                f"{config} is the fastest, but others contradict it ({verdict.doubt}); {advice}"
            )
        if verdict.doubt:
            _log.warning(
                "%s wins, but no other confirms it (%s); %s", self._configs[winner], verdict.doubt, advice
            )
        elif not verdict.wrong:
            history.amend(winner, checked=True)
        return bool(verdict.wrong)

    def _reference_latency(self, candidate: Candidate) -> float | None:
        """It is timed in this process, so it is left out unless the kernels were timed here too."""
        if self._options.ref_prog is None or self._estimated_for or not self._workers.local_device:
            return None
        journal, key = self._history.journal, digest(["reference", candidate.signature.text])
        if not isinstance(latency := journal.earlier.get(key, {}).get("latency"), float):
            latency = self._evaluator_of(candidate.signature).time_here(self._options.ref_prog)
            journal.add(key, {"latency": latency})
        return latency

    def _result(self, winner: int) -> AutotuneResult:
        trials = Trials(trial for _, trial in sorted(self._history.trials.items()))
        candidate, latency = self._trace(self._configs[winner]), trials[winner].latency
        kernel, reference = candidate.compile(), self._reference_latency(candidate)
        kernel.update_tuner_result(latency, dict(self._configs[winner]), reference, self._estimated_for)
        kernel.trials = trials
        source = _source_of(kernel)
        return AutotuneResult(
            latency, kernel.config, reference, source, kernel.prim_func, kernel, trials, self._estimated_for
        )
