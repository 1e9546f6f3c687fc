"""The outcomes of one search, each passed on to the journal, the log, the progress bar and `on_trial`."""

from __future__ import annotations

import dataclasses
import json
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilelang.autotuner._journal import Journal
from tilelang.autotuner._trials import Status, Trial

Config = Mapping[str, Any]
Observer = Callable[[dict[str, Any]], Any]

_MOST_CHARACTERS = 2048
_TILELANG_STATUS = {"ok": "ok", "slow": "ok", "not built": "compile_error", "timeout": "timeout"}
_log = logging.getLogger("tilelang.autotuner")


class History:
    """Configurations are known by their place in `configs`."""

    def __init__(
        self, configs: Sequence[Config], timeout: float, drops_early: bool, observer: Observer | None
    ) -> None:
        from tqdm.auto import tqdm  # `tilelang.pytorch` imports this module, and shows no progress.

        self._configs = configs
        self._timeout = timeout
        self._drops_early = drops_early
        self._observer = observer
        self._has_told_of_limits = False
        self.progress = tqdm(desc="tuning", total=len(configs), disable=None, leave=False)
        self.journal = Journal()
        self.keys: dict[int, str] = {}
        self.trials: dict[int, Trial] = {}
        self.unwritten: dict[int, int] = {}
        """How many elements of its results each left as they were. It is counted only without a reference."""
        self.recalled: set[int] = set()
        self.last_failure: BaseException | None = None
        self.best: float | None = None

    def ranked(self) -> list[int]:
        timed = {index: trial.latency for index, trial in self.trials.items() if trial.latency is not None}
        return sorted(timed, key=timed.__getitem__)

    def improve(self, latency: float) -> None:
        self.best = min(self.best or latency, latency)

    def recall(self, index: int, key: str) -> bool:
        """Whether an earlier search ran this trial, under limits that were no tighter than today's."""
        self.keys[index] = key
        try:
            record = self.journal.earlier[key]
            trial = Trial(dict(self._configs[index]), **record["trial"])
            had_less_time = trial.status == "timeout" and not 0 < self._timeout <= record["timeout"]
        except (KeyError, TypeError):
            return False
        # A full disk or a lack of memory passes, and nothing tells it from a mistake in the kernel.
        may_pass = trial.status in ("not built", "failed")
        if had_less_time or may_pass or (trial.status == "slow" and not self._drops_early):
            return False
        self.recalled.add(index)
        if isinstance(record.get("unwritten"), int):
            self.unwritten[index] = record["unwritten"]
        self._note(index, trial)
        return True

    def forget_recalled(self) -> list[int]:
        forgotten, self.recalled = sorted(self.recalled), set()
        self.journal.earlier.clear()
        self.progress.update(-len(forgotten))
        for index in forgotten:
            del self.trials[index]
        self.best = next((self.trials[index].latency for index in self.ranked()), None)
        return forgotten

    def _note(self, index: int, trial: Trial) -> None:
        if trial.latency is not None:
            self.improve(trial.latency)
            which = "best estimate" if trial.estimated_for else "best"
            self.progress.set_postfix_str(f"{which} {self.best:.4g} ms", refresh=False)
        self.progress.update(index not in self.trials)
        self.trials[index] = trial

    def _store(self, index: int, trial: Trial) -> None:
        self._note(index, trial)
        if index in self.keys and not trial.estimated_for:  # A journal holds only what was measured.
            fields = {
                name: value for name, value in vars(trial).items() if name not in ("config", "estimated_for")
            }
            record = {"config": repr(trial.config), "timeout": self._timeout, "trial": fields}
            self.journal.add(self.keys[index], {**record, "unwritten": self.unwritten.get(index)})

    def amend(self, index: int, **changes: Any) -> None:
        self._store(index, dataclasses.replace(self.trials[index], **changes))

    def finish(self, index: int, status: Status, **fields: Any) -> None:
        self._store(index, trial := Trial(dict(self._configs[index]), status, **fields))
        self.tell_observer(_TILELANG_STATUS.get(status, "benchmark_error"), index, trial)

    def fail(self, index: int, status: Status, error: BaseException, compile_seconds: float = 0) -> None:
        if not str(getattr(error, "code", "")).endswith("-limit"):
            _log.warning("skipping %s: %s", self._configs[index], error)
        elif not self._has_told_of_limits:
            self._has_told_of_limits = True
            _log.warning(
                "dropping configurations that cannot fit, such as %s: %s", self._configs[index], error
            )
        self.last_failure = error
        self.finish(index, status, error=str(error)[:_MOST_CHARACTERS], compile_seconds=compile_seconds)

    def tell_observer(self, status: str, index: int | None = None, trial: Trial | None = None) -> None:
        if self._observer is None:
            return
        checked = "passed" if trial and trial.checked else "not_run"
        try:
            self._observer(
                {
                    "status": status,
                    "index": index,
                    "config": trial and json.loads(json.dumps(trial.config)),
                    "latency_ms": trial and trial.latency,
                    "validation": "unknown" if status in ("timeout", "benchmark_error") else checked,
                    "error": trial and trial.error,
                    **({"estimated_for": trial.estimated_for} if trial and trial.estimated_for else {}),
                }
            )
        except Exception:
            self._observer = None
            _log.warning("`on_trial` failed, and is not called again in this search", exc_info=True)
