"""Runs a lesson, and keeps what it printed, its results and its timelines."""

import io
import re
import sys
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from typing import Any

from measure.harness.commands import ROOT
from measure.harness.recording import Recording
from measure.harness.timelines import Tracer, length, traced

RUNS = 5
# What to run, and the roles of its lines.
Way = tuple[Callable[[], Any], dict[int, str]]


def slug(label: str) -> str:
    return re.sub(r"\W+", "_", label)


class Lesson:
    """Making one runs it. `edit` is a pair of texts, of which the second replaces the first."""

    def __init__(self, name: str, edit: tuple[str, str] = ("", "")) -> None:
        path = ROOT / "examples" / name / "lesson.py"
        text = path.read_text("utf-8-sig")
        if edit[0] not in text:
            raise SystemExit(f"error: {path} no longer has {edit[0]!r}")
        sys.argv, self.tracer = [str(path)], Tracer()
        self.globals: dict[str, Any] = {"__name__": "__main__", "call": lambda *_: nullcontext()}
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(traced(text.replace(*edit)), path, "exec"), self.globals)
        self.printed = output.getvalue()
        self.globals["call"] = self.tracer.call

    def __getitem__(self, name: str) -> Any:
        return self.globals[name]

    def keep_times(self, recording: Recording, figure: str, title: str, roles: list[str]) -> None:
        recording.figure(figure, title)
        for (label, seconds), role in zip(self["results"].items(), roles, strict=True):
            times = [round(one * 1e9) for one in seconds]
            recording.samples(f"{figure}/{slug(label)}", label.capitalize(), role, times)

    def keep_races(self, recording: Recording, figure: str, title: str, rows: slice) -> None:
        recording.figure(figure, title, "races")
        for label, wrong in list(self["results"].items())[rows]:
            recording.race(f"{figure}/{slug(label)}", label.capitalize(), self["LEN"], wrong)

    def keep_timelines(
        self, recording: Recording, figure: str, title: str, ways: dict[str, Way], runs: int = RUNS
    ) -> None:
        """Of each way, the run of median length."""
        recording.figure(figure, title, "timelines")
        for label, way in ways.items():
            timelines = sorted((self.tracer.trace(*way)[0] for _ in range(runs)), key=length)
            recording.timeline(f"{figure}/{slug(label)}", label.capitalize(), timelines[runs // 2])
