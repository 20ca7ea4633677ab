"""Keeps each loop's trace, with the causes and the lines that would be right for it."""

import gzip
import json
import re
import tempfile
from functools import partial
from pathlib import Path

from measure.harness.cases import case
from measure.harness.commands import Command, diagnose, faults, python, run, side_by_side
from measure.harness.recording import Recording
from measure.recorder.loops.run import LOOPS

HERE = Path(__file__).parent / "loops"
RUST = HERE / "rust/src/main.rs"
ARMS = {
    "alone": "Alone",
    "recorded": "Under inflight diagnose",
    "profiled": "Under torch.profiler, with no stacks",
}


def module(name: str, *arguments: str) -> Command:
    return python("-m", f"measure.recorder.loops.{name}", *arguments)


def keep_trace(name: str, command: Command, recording: Recording) -> None:
    recording.trace(f"recorder/{name}", gzip.compress(diagnose(command, HERE)[0], mtime=0))


def keep_scored(
    name: str, command: Command, causes: list[str], source: Path | None, recording: Recording
) -> None:
    keep_trace(name, command, recording)
    recording.outputs[f"causes/{name}"] = " ".join(causes)
    if source:
        recording.outputs[f"marked/{name}"] = faults(source)


def time_arm(loop: str, arm: str) -> tuple[list[int], bytes]:
    command, trace = module("overhead", loop), b""
    if arm == "recorded":
        trace, said = diagnose(command, HERE)
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            said = run(command + [str(path)] * (arm == "profiled")).stdout
            trace = path.read_bytes() if path.exists() else b""
    return json.loads(re.findall(r"^\[\d.*\]$", said, re.M)[-1]), trace


def keep_totals(arm: str, trace: bytes, recording: Recording) -> None:
    """From the first round on. The profiler's trace is too large to keep."""
    events = json.loads(trace)["traceEvents"]
    start = min((one["ts"] for one in events if one["name"] == "round"), default=0)
    for kind, category in ("kernels", "kernel"), ("copies", "gpu_memcpy"):
        us = sum(one["dur"] for one in events if one.get("cat") == category and one["ts"] >= start)
        recording.value(f"total/{kind}/{arm}", f"All {kind}, {arm}", 1000 * us, "nanoseconds")


@case("overhead")
def overhead(recording: Recording) -> None:
    """A process is slow or fast as a whole, so each arm gets two."""
    titles = {
        "training": "Three steps of ResNet-50",
        "generating": "Sixteen tokens from generate",
        "launching": "Ten small steps",
    }
    turns = [(loop, arm) for loop in titles for arm in 2 * list(ARMS)]
    results = list(zip(turns, side_by_side(lambda turn: time_arm(*turn), turns), strict=True))
    for loop, title in titles.items():
        recording.figure(loop, title)
        for arm, label in ARMS.items():
            times = [one for turn, (each, _) in results if turn == (loop, arm) for one in each]
            recording.samples(f"{loop}/{arm}", label, "kernel", times)


@case("totals")
def totals(recording: Recording) -> None:
    """One at a time, since a copy slows while other programs load the host's memory."""
    for arm in "recorded", "profiled":
        keep_totals(arm, time_arm("training", arm)[1], recording)


for name, command in {
    "rust": ["slow-loops", "pageable_upload"],
    "rust_fixed": ["slow-loops", "pageable_upload", "fixed"],
    "pytorch": python("train.py"),
    "pytorch_fixed": python("train.py", "fixed"),
}.items():
    case(name)(partial(keep_trace, name, command))
for cause in re.findall(r'"(\w+)" => \1', RUST.read_text("utf-8")):
    name = f"rust/{cause}"
    case(name)(partial(keep_scored, name, ["slow-loops", cause], [cause], RUST))
name, source = "jax/upload", HERE / "jax_upload.py"
case(name)(partial(keep_scored, name, python(source.name), ["pageable_upload"], source))
for puzzle in ["epochs"], ["epochs", "fixed"], ["monitored"], ["replies"]:
    name = "_".join(puzzle)
    case(name, at_once=8)(partial(keep_trace, name, module("puzzles", *puzzle)))
for name, loop in LOOPS.items():
    keep = partial(keep_scored, f"pytorch/{name}", module("run", name), loop.causes, None)
    # They take turns on the GPU.
    case(f"pytorch/{name}", at_once=8)(keep)
