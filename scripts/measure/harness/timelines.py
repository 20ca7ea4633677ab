"""Timelines of a lesson's numbered lines, made as the Rust harness makes them."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

Timeline = dict[str, Any]
# The roles of lines that queue work. Any other line only takes the host's time.
QUEUED = ("kernel", "pinned", "pageable")
NUMBERED = re.compile(r"^( +)(\S.*)  # (\d+)$", re.M)
SPARE_EVENTS = 64


def traced(lesson: str) -> str:
    """With each numbered line inside `call`, which its globals must supply."""
    return NUMBERED.sub(lambda m: f"{m[1]}with call({m[3]}, {m[2]!r}): {m[2]}", lesson)


def timed_event() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def align_clocks() -> tuple[torch.cuda.Event, int]:
    """One moment on both clocks: the middle of the tightest of several brackets."""
    brackets = []
    for event in [timed_event() for _ in range(9)]:
        torch.cuda.synchronize()
        before = time.perf_counter_ns()
        event.record()
        event.synchronize()
        brackets.append((time.perf_counter_ns() - before, before, event))
    width, before, event = min(brackets, key=lambda one: one[0])
    return event, before + width // 2


class Tracer:
    def __init__(self) -> None:
        self.roles: dict[int, str] = {}
        self.spare: list[torch.cuda.Event] = []
        self.made: list[tuple[dict[str, Any], Any, list[torch.cuda.Event]]] = []

    @contextmanager
    def call(self, number: int, text: str) -> Iterator[None]:
        role, stream = self.roles.get(number, "host"), torch.cuda.current_stream()
        events = [self.spare.pop() for _ in range(2 * (role in QUEUED))]
        for event in events[:1]:
            event.record(stream)
        start = time.perf_counter_ns()
        yield
        end = time.perf_counter_ns()
        for event in events[1:]:
            event.record(stream)
        span = {"call": text, "number": number, "role": role, "start_ns": start, "end_ns": end}
        self.made.append((span, stream, events))

    def trace(self, run: Callable[[], Any], roles: dict[int, str]) -> tuple[Timeline, Any]:
        """`roles` has those of the lines that queue work or wait. Also returns what `run` did."""
        self.roles, self.made = roles, []
        self.spare = [timed_event() for _ in range(SPARE_EVENTS)]
        origin, origin_ns = align_clocks()
        result = run()
        torch.cuda.synchronize()
        spans = [span | {"lane": "host"} for span, _, _ in self.made]
        for span, stream, events in self.made:
            if events:
                start, end = (origin_ns + round(origin.elapsed_time(one) * 1e6) for one in events)
                lane = "main" if stream == torch.cuda.current_stream() else "side"
                spans.append(span | {"lane": lane, "start_ns": start, "end_ns": max(start, end)})
        first = min(span["start_ns"] for span in spans)
        for span in spans:
            span |= {"start_ns": span["start_ns"] - first, "end_ns": span["end_ns"] - first}
        return {"lanes": sorted({span["lane"] for span in spans}), "spans": spans}, result


def length(timeline: Timeline) -> int:
    return int(max(span["end_ns"] for span in timeline["spans"]))
