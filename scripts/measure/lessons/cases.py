"""The figures of a chapter's PyTorch version are drawn from the run whose output it shows."""

import itertools
from collections.abc import Callable
from functools import partial

import torch

from measure.harness.cases import case
from measure.harness.commands import ROOT
from measure.harness.recording import Recording
from measure.harness.timelines import length
from measure.lessons.running import Lesson

SWITCHES = ["pinned", "not waiting", "side stream", "guarded"]
# The edit that each chapter's "Try this" asks for.
EDITS = {
    "pinned_vs_paged": ("LEN = 1_000_000", "LEN = 1_000"),
    "non_blocking": (
        "non_blocking=True) for tensor in tensors]",
        "non_blocking=i % 10 > 0) for i, tensor in enumerate(tensors)]",
    ),
    "early_read": ("1_000_000, 8_000_000", "1_000_000, 0"),
    "source_overwritten": ("1 << 18, 8_000_000", "1 << 18, 0"),
    "cross_stream": ("main.wait_stream(side)  # 3", "side.wait_stream(main)  # 3"),
}


def pinned_vs_paged(lesson: Lesson, recording: Recording) -> None:
    roles = ["pageable", "pinned", "pinning", "pinning", "pinning"]
    lesson.keep_times(recording, "upload", "Time to upload a million floats", roles)


def non_blocking(lesson: Lesson, recording: Recording) -> None:
    roles = ["pageable", "pageable", "pinned", "pageable"]
    lesson.keep_times(recording, "many", "Time to upload 1000 small tensors", roles)


def early_read(lesson: Lesson, recording: Recording) -> None:
    result, ways = lesson["result"], list(lesson["ways"].items())
    for figure, title, rows in [
        ("read", "Reading a download", slice(2)),
        ("hidden", "Three ways to hide the race", slice(2, None)),
    ]:
        lesson.keep_races(recording, figure, title, rows)
        runs = {}
        for label, way in ways[rows]:
            copy = "pageable" if "pageable" in label else "pinned"
            roles = {1: "kernel", 2: copy, 3: "host" if "sleep" in label else "waiting"}
            runs[label] = (partial(way, result), roles)
        lesson.keep_timelines(recording, f"{figure}_timeline", title, dict(runs))
    roles = {1: "pinned", 3: "kernel", 4: "kernel", 5: "waiting"}
    waits = {
        f"wait for the {what}": (partial(lesson["wait_for"], result, what), roles)
        for what in ("event", "stream", "device")
    }
    lesson.keep_timelines(recording, "waits", "Three waits for one download", dict(waits))


def source_overwritten(lesson: Lesson, recording: Recording) -> None:
    for figure, title, rows, wait in [
        ("refill", "Refilling the source of an upload", slice(3), 3),
        ("pool", "Returning the source to a pool", slice(3, None), 6),
    ]:
        lesson.keep_races(recording, figure, title, rows)
        runs = {}
        for label, (source, way) in list(lesson["ways"].items())[rows]:
            copy = "pinned" if source.is_pinned() else "pageable"
            runs[label] = (partial(way, source), {1: "kernel", 2: copy, wait: "waiting"})
        lesson.keep_timelines(recording, f"{figure}_timeline", title, dict(runs))


def cross_stream(lesson: Lesson, recording: Recording) -> None:
    early = {1: "kernel", 2: "pinned", 4: "kernel"}
    soon = {1: "pinned", 3: "kernel", 4: "kernel", 7: "pinned"}
    for figure, title, rows, roles in [
        ("too_early", "A kernel that uses an upload on another stream", slice(2), early),
        ("too_soon", "An upload into memory that a kernel still needs", slice(2, None), soon),
    ]:
        lesson.keep_races(recording, figure, title, rows)
        runs = {label: (way, roles) for label, way in list(lesson["ways"].items())[rows]}
        lesson.keep_timelines(recording, f"{figure}_timeline", title, runs)


def prefetch(lesson: Lesson, recording: Recording) -> None:
    recording.figure("busy", "Share of the time for which the GPU is busy", "values")
    for name, (label, share) in zip(
        ["starved", "pinned", "run_ahead", "two_streams"], lesson["results"].items(), strict=True
    ):
        recording.value(f"busy/{name}", label.capitalize(), share, "fraction", "kernel")
    torch.set_num_threads(1)
    plain = {2: "pageable", 3: "kernel", 4: "waiting"}
    pinned = plain | {1: "pinning", 2: "pinned"}
    ahead = {1: "waiting", 2: "pinning", 3: "pinned", 5: "kernel"}
    two = {1: "waiting", 2: "pinning", 4: "pinned", 7: "kernel"}
    for figure, title, cycles, ways in [
        ("in_turn", "A loop that waits", "LONG", {"one stage at a time": plain, "pinned": pinned}),
        ("run_ahead", "A loop that runs ahead", "LONG", {"running ahead": ahead}),
        ("two_streams", "A loop on two streams", "LONG", {"two streams": two}),
        ("no_gain", "The same loop, with a short kernel", "SHORT", {"two streams": two}),
    ]:
        runs = {
            label: (partial(lesson["loops"][label], lesson["order"][:6], lesson[cycles]), roles)
            for label, roles in ways.items()
        }
        lesson.keep_timelines(recording, figure, title, dict(runs), runs=3)


def three_switches(lesson: Lesson, recording: Recording) -> None:
    recording.figure("total", "Time for the four steps")
    for switches in itertools.product([False, True], repeat=4):
        name = "".join(str(int(on)) for on in switches)
        label = ", ".join(itertools.compress(SWITCHES, switches)) or "plain"
        copy = "pinned" if switches[0] else "pageable"
        run, roles = partial(lesson["four_steps"], *switches), {1: "waiting", 3: copy, 8: "kernel"}
        runs = [lesson.tracer.trace(run, roles) for _ in range(12)][1:]
        timelines = [timeline for timeline, _ in runs]
        recording.samples(f"total/{name}", label, copy, [length(one) for one in timelines])
        recording.race(f"wrong/{name}", label, 4, [lesson["count_wrong"](one) for _, one in runs])
        recording.timeline(f"loop/{name}", label, sorted(timelines, key=length)[len(runs) // 2])


FIGURES: list[Callable[[Lesson, Recording], None]] = [
    pinned_vs_paged,
    non_blocking,
    early_read,
    source_overwritten,
    cross_stream,
    prefetch,
    three_switches,
]


def run(name: str, recording: Recording) -> None:
    lesson = Lesson(name)
    recording.outputs[name] = lesson.printed
    for keep_figures in FIGURES:
        if keep_figures.__name__ == name:
            keep_figures(lesson, recording)


def try_this(name: str, recording: Recording) -> None:
    recording.outputs[f"try/{name}"] = Lesson(name, EDITS[name]).printed


for path in sorted(ROOT.glob("examples/*/lesson.py")):
    case(path.parent.name)(partial(run, path.parent.name))
for name in EDITS:
    case(f"try/{name}")(partial(try_this, name))
