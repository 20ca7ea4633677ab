"""Times each program's ways in turn, on every core and on two, and keeps each report."""

import os
import re
from collections import defaultdict
from functools import partial
from statistics import median

from measure.harness.cases import case
from measure.harness.commands import ROOT, Command, check, run
from measure.harness.recording import Recording

FEEDS = {
    "plain": ("Tensor::from_vec", "pageable"),
    "loader": ("A Loader", "pinned"),
    "loader-untracked": ("A Loader, tracking off", "pinned"),
    "resident": ("No uploads at all", "kernel"),
}
SERVERS = {
    "blocking": ("spawn_blocking", "pageable"),
    "round-trip": ("A round trip", "pinned"),
    "awaited": ("Two transfers", "pinned"),
    "awaited-untracked": ("Two transfers, tracking off", "pinned"),
}
THREADS = {1: "1,2", 256: "2,4,8"}
BATCH = 512
# For each side of an image: the epochs, and the steps in each.
LENGTHS = {128: ("7", "50"), 32: ("15", "100")}


def keep_to(cores: int | None) -> str:
    """Confines this process and its children. Returns the ending of the figure's name."""
    if cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    return f"_on_{cores}" if cores else ""


def numbers(line: str) -> list[int]:
    return [int(word) for word in re.findall(r"\b\d+\b", line)]


def time_candle(side: int, cores: int | None, recording: Recording) -> None:
    figure, moved = f"candle_{side}{keep_to(cores)}", BATCH * 3 * side * side
    title = f"A step of candle, on {BATCH} images of {side} by {side} pixels"
    recording.figure(figure, title + f", with {cores} cores" * bool(cores))
    feeds = list(FEEDS)[:2] if cores else list(FEEDS)
    said = run(["candle-training", ",".join(feeds), str(side), *LENGTHS[side]]).stdout
    for feed in feeds:
        label, role = FEEDS[feed]
        epochs = [line for line in said.splitlines() if line.startswith(f"{feed}:")]
        times, cpu = ([1000 * numbers(line)[at] for line in epochs] for at in (0, 1))
        recording.samples(f"{figure}/{feed}", label, role, times, moved)
        recording.value(f"cpu/{figure}/{feed}", label, median(cpu), "nanoseconds")
        if feed != "resident" and not cores:
            recording.outputs[f"losses/{side}/{feed}"] = " ".join(one.split()[-1] for one in epochs)


def time_server(clients: int, cores: int | None, recording: Recording) -> None:
    figure = f"server_{clients}{keep_to(cores)}"
    title = f"Time for each reply, with {clients} client{'s' * (clients > 1)}"
    recording.figure(figure, title + f" and {cores} cores" * bool(cores))
    seconds = "0.08" if clients == 1 else "0.16"
    command = ["gpu-server", ",".join(SERVERS), str(clients), seconds]
    said = run([*command, str(cores or THREADS[clients]), "7"]).stdout
    recording.outputs[figure] = said
    for way, (label, role) in SERVERS.items():
        rounds = defaultdict(list)
        for line in said.splitlines():
            if line.split()[0] == way:
                threads, rate, _, slow, cpu = numbers(line)
                rounds[threads].append((rate, slow, cpu))
        # Each way has the number of threads that suits it best.
        best = max(rounds.values(), key=median_rate)
        recording.samples(f"{figure}/{way}", label, role, [10**9 // one[0] for one in best])
        recording.value(f"rate/{figure}/{way}", label, median_rate(best), "count")
        for at, name in (1, "p99"), (2, "cpu"):
            ns = 1000 * median(one[at] for one in best)
            recording.value(f"{name}/{figure}/{way}", label, ns, "nanoseconds")


def median_rate(rounds: list[tuple[int, int, int]]) -> float:
    return median(rate for rate, _, _ in rounds)


def keep_report(name: str, command: Command, recording: Recording) -> None:
    recording.outputs[name] = check(command, ROOT, "--provoke")[0]


for command in [
    *(["candle-training", way, "32"] for way in ("loader", "loader-untracked")),
    *(["gpu-server", way, "256", "1"] for way in SERVERS if way != "blocking"),
]:
    name = f"clean/{command[0]}/{command[1]}"
    case(name, at_once=5)(partial(keep_report, name, command))
for cores in None, 2:
    for side in LENGTHS:
        case(f"candle/{side}/{cores}", is_repeated=not cores)(partial(time_candle, side, cores))
    for clients in THREADS:
        name = f"server/{clients}/{cores}"
        case(name, is_repeated=not cores)(partial(time_server, clients, cores))
