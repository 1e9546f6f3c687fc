"""The pytest side of `suite.py`: logs each outcome as it happens, so that a crash loses only its own test."""

import faulthandler
import json
import sys
from pathlib import Path

import pytest
from suite import matches, read_log


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path)
    parser.addoption("--seconds", type=float)
    parser.addoption("--leave-out", action="append", default=[])


def pytest_configure(config):
    config.pluginmanager.register(Recorder(config.option))


class Recorder:
    def __init__(self, options):
        self.options = options

    def write(self, test, outcome, why=""):
        with self.options.outcomes.open("a") as log:
            print(json.dumps([test, outcome, why]), file=log)

    def record(self, report):
        if isinstance(report.longrepr, tuple):
            why = report.longrepr[2]
        elif crash := getattr(report.longrepr, "reprcrash", None):
            why = crash.message
        else:
            why = str(report.longrepr or "").rpartition("\nE ")[2]
        self.write(report.nodeid, report.outcome, " ".join(why.split())[:400])

    def pytest_collectreport(self, report):
        if not report.passed:
            self.record(report)

    def pytest_collection_modifyitems(self, items):
        done = read_log(self.options.outcomes)
        items[:] = [
            item
            for item in items
            if item.nodeid not in done
            and not any(matches(pattern, item.nodeid.partition("[")[0]) for pattern in self.options.leave_out)
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item):
        self.write(item.nodeid, "stopped", "crashed, or ran out of time")
        # A signal handler would not run while a kernel does.
        faulthandler.dump_traceback_later(self.options.seconds, exit=True, file=sys.__stderr__)
        try:
            return (yield)
        finally:
            faulthandler.cancel_dump_traceback_later()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.record(report)
