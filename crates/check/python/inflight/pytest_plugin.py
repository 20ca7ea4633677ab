"""Fails each test that has a race. It does nothing without `--inflight` or `inflight check`."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

from inflight import check


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("inflight")
    group.addoption("--inflight", action="store_true", help="fail each test that has a CUDA race")
    group.addoption("--inflight-suppressions", metavar="FILE", help="leave out the races that match a line of this file")
    group.addoption("--inflight-out", metavar="DIR", help="also write races.json and races.html here")


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """The checker must be in a process from its start, so pytest starts again under it."""
    if check.is_running():
        config.pluginmanager.register(Checker())
    elif config.getoption("inflight"):
        if check.FOLDER in os.environ:
            raise pytest.UsageError("--inflight: the checker could not be loaded into this process")
        given = {name: config.getoption(f"inflight_{name}") for name in ("suppressions", "out")}
        options = [f"--{name}={value}" for name, value in given.items() if value]
        words = getattr(sys, "orig_argv", ["", "-m", "pytest", *config.invocation_params.args])[1:]
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.stop_global_capturing()
        try:
            os.execv(check.program(), ["inflight", "check", "--for-pytest", *options, "--", sys.executable, *words])
        except OSError as error:
            raise pytest.UsageError(f"--inflight: {error}") from error


class Checker:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        check.begin(nodeid)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.when == "setup" and report.passed:
            return
        races = check.end()
        if report.when != "teardown":
            check.begin(f"the teardown of {item.nodeid}")
        if races and report.failed:
            report.sections.append(("inflight check", races))
        elif races:
            report.outcome, report.longrepr = "failed", races
