"""Fails each test that has a race. It does nothing without `--inflight` or `inflight check`."""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Generator
from typing import Any

import pytest

from inflight import check


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("inflight")
    group.addoption("--inflight", action="store_true", help="fail each test that has a CUDA race")
    group.addoption(
        "--inflight-suppressions",
        metavar="FILE",
        help="leave out the races that match a line of this file",
    )
    group.addoption(
        "--inflight-out", metavar="DIR", help="also write races.json and races.html here"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if check.is_running():
        config.pluginmanager.register(Checker())
    elif config.getoption("inflight") and not config.getoption("help"):
        if check.FOLDER in os.environ:
            raise pytest.UsageError("--inflight: the checker could not be loaded into this process")
        try:
            return start_again(config)
        except OSError as error:
            raise pytest.UsageError(f"--inflight: {error}") from error
    return None


def start_again(config: pytest.Config) -> int:
    """The checker must be in a process from its start."""
    given = {name: config.getoption(f"inflight_{name}") for name in ("suppressions", "out")}
    options = [f"--{name}={value}" for name, value in given.items() if value]
    command = [check.program(), "check", "--for-pytest", *options, "--", sys.executable]
    invocation = config.invocation_params
    words = ["-m", "pytest", *map(str, invocation.args)]
    if capture := config.pluginmanager.getplugin("capturemanager"):
        capture.stop_global_capturing()
    sys.stdout.flush()
    if words[2:] == sys.argv[1:] and hasattr(sys.modules["__main__"], "__file__"):
        # A conftest.py may have left the folder that the arguments are relative to.
        os.chdir(invocation.dir)
        os.execv(command[0], command + getattr(sys, "orig_argv", ["", *words])[1:])
    # A program that calls pytest.main() must neither be replaced nor run twice.
    if invocation.plugins:
        raise pytest.UsageError(
            "--inflight cannot pass on the plugins given to pytest.main(). "
            "Run this program under `inflight check --` instead."
        )
    return subprocess.run(command + words, cwd=invocation.dir).returncode


class Checker:
    is_in_call = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        check.begin(nodeid)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Generator[None, Any, None]:
        # Subtests make reports meanwhile, which do not end the test.
        self.is_in_call = True
        yield
        self.is_in_call = False

    # Outermost, so that xfail cannot hide a race that fails the run.
    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if self.is_in_call or (report.when == "setup" and report.passed):
            return
        races = check.end()
        if report.when != "teardown":
            check.begin(f"the teardown of {item.nodeid}")
        if not races:
            return
        if not report.failed:
            report.outcome, report.longrepr = "failed", races
            vars(report).pop("wasxfail", None)
        elif hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("inflight check", races)
        else:
            report.longrepr = f"{report.longrepr}\n\n{races}"
