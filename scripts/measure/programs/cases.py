"""Keeps what each program printed, and each report."""

import re
from functools import partial

from measure.harness.cases import case
from measure.harness.commands import Command, check, run
from measure.harness.recording import Recording

FEEDS = [
    ("plain", "Tensor::from_vec", "pageable"),
    ("plain-tracked", "The same, with tracking", "pageable"),
    ("loader", "A Loader, with tracking", "pinned"),
    ("loader-untracked", "A Loader, tracking off", "pinned"),
]
SERVERS = ["awaited", "awaited-untracked", "blocking"]
THREADS = {1: [1, 2], 256: [2, 4, 8]}
BATCH = 512


def time_candle(side: int, recording: Recording) -> None:
    figure, moved = f"candle_{side}", BATCH * 3 * side * side
    recording.figure(figure, f"A step of candle, on {BATCH} images of {side} by {side} pixels")
    for feed, label, role in FEEDS:
        times, losses = run(["candle-training", feed, str(side)]).stdout.splitlines()
        samples = [1000 * int(time) for time in re.findall(r"\d+", times)]
        recording.samples(f"{figure}/{feed}", label, role, samples, moved)
        recording.outputs[f"losses/{side}/{feed}"] = losses


def time_server(clients: int, recording: Recording) -> None:
    for way in SERVERS:
        for threads in THREADS[clients]:
            said = run(["gpu-server", way, str(clients), "1", str(threads)]).stdout
            recording.outputs[f"server_{clients}/{way}/{threads}"] = said


def keep_report(name: str, command: Command, recording: Recording) -> None:
    recording.outputs[name] = check(command)[0]


for side in 128, 32:
    case(f"candle_{side}")(partial(time_candle, side))
for clients in THREADS:
    case(f"server_{clients}")(partial(time_server, clients))
for command in [
    *(["candle-training", way, "32"] for way in ("loader", "loader-untracked")),
    *(["gpu-server", way, "256", "1"] for way in SERVERS[:2]),
]:
    name = f"clean/{command[0]}/{command[1]}"
    case(name, at_once=4)(partial(keep_report, name, command))
