"""Keeps each report and log whole. compute-sanitizer is tried if it is on PATH."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure.harness.cases import case
from measure.harness.commands import ROOT, Command, check, python, run, scratch, side_by_side
from measure.harness.recording import Recording

HERE = Path(__file__).parent / "programs"
WORKLOADS = ["compiled_with_graphs", "training", "decoding", "ddp", "fsdp_with_offload", "jax_loop"]
SANITIZERS = {
    "torch_sanitizer": ["env", "TORCH_CUDA_SANITIZER=1"],
    "compute_sanitizer": [
        "compute-sanitizer",
        *("--track-stream-ordered-races", "all", "--report-api-errors", "no"),
        *("--show-backtrace", "no", "--print-limit", "3"),
    ],
}
untimed = partial(case, at_once=16)
os.environ |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "2"}


def racy_programs() -> Iterator[tuple[str, Command, str]]:
    """Each one's name and command, and the place that is marked as its race."""
    for group, file, start in [
        ("pytorch", "torch_races.py", python("torch_races.py")),
        ("cupy", "cupy_races.py", python("cupy_races.py")),
        ("rust", "rust/src/main.rs", ["race-programs"]),
    ]:
        name = ""
        for number, line in enumerate((HERE / file).read_text("utf-8").splitlines(), 1):
            if defined := re.match(r"(?:def|fn) (\w+)", line):
                name = defined[1]
            if re.search(r"(#|//) race$", line):
                yield f"{group}/{name}", [*start, name], f"{file}:{number}"


def clean_programs() -> Iterator[tuple[str, Command]]:
    yield from ((f"workloads/{name}", python("workloads.py", name)) for name in WORKLOADS)
    yield from ((name, [*command, "fixed"]) for name, command, _ in racy_programs())
    snippets = (ROOT / "crates/diagnose/snippets/pytorch.py").read_text("utf-8")
    for name in re.findall(r"^def (\w+)", snippets, re.M):
        yield f"snippets/{name}", python("-m", "measure.check.programs.snippets", name)


def keep_report(name: str, command: Command, recording: Recording) -> None:
    recording.outputs[name] = check(command, HERE)[0]


def check_racy(name: str, command: Command, marked: str, recording: Recording) -> None:
    keep_report(f"racy/{name}", command, recording)
    recording.outputs[f"marked/{name}"] = marked


def check_example(name: str, recording: Recording) -> None:
    command = ["inflight", "run", "--quick", "--out", name, name]
    recording.outputs[f"clean/examples/{name}"] = check(command, scratch())[0]


def show(name: str, command: Command, recording: Recording) -> None:
    recording.outputs[f"shown/{name}"], recording.outputs[f"printed/{name}"] = check(command, HERE)


def sanitize(tool: str, name: str, command: Command, recording: Recording) -> None:
    done = run(SANITIZERS[tool] + command, HERE, statuses=None)
    # A frame of a stack says where this machine keeps things.
    log = re.sub(r"^ +File .*\n(    .*\n)*", "", done.stdout + done.stderr, flags=re.M)
    recording.outputs[f"{tool}/{name}"] = re.sub(r"(?<!\w)/[\w./-]+/", "", log)


def time_workload(name: str, recording: Recording) -> None:
    """A process is slow or fast as a whole, so the arms that are compared each get two."""
    arms = {
        "alone": ("Alone", list[str]()),
        "checked": ("Under inflight check", ["inflight", "check", "--"]),
        "sanitized": ("Under TORCH_CUDA_SANITIZER", SANITIZERS["torch_sanitizer"]),
    }

    def rounds(arm: str) -> list[int]:
        statuses = None if arm == "sanitized" else (0,)
        done = run(arms[arm][1] + python("workloads.py", name), HERE, statuses=statuses)
        return list(json.loads(done.stdout.splitlines()[-1])) if done.returncode == 0 else []

    turns = ["alone", "checked", "checked", "alone", "sanitized"]
    times = list(zip(turns, side_by_side(rounds, turns), strict=True))
    recording.figure(name, f"A round of {name}")
    for arm, (label, _) in arms.items():
        if samples := [one for turn, each in times if turn == arm for one in each]:
            recording.samples(f"{name}/{arm}", label, "kernel", samples)


@untimed("wrong")
def count_wrong_answers(recording: Recording) -> None:
    wrong = run(python("offloaded_cache.py", "slow"), HERE).stdout.split()
    for cache, count in zip(("ordinary", "offloaded"), wrong, strict=True):
        label = f"Wrong of 10, with the {cache} cache"
        recording.value(f"wrong/{cache}", label, int(count), "count")


for name, command in {
    "offloaded_cache": python("offloaded_cache.py"),
    "prefetch": python("prefetch.py"),
    "prefetch_fixed": python("prefetch.py", "fixed"),
}.items():
    untimed(f"shown/{name}")(partial(show, name, command))
for name in "prefetch", "wire_speed":
    untimed(f"clean/examples/{name}")(partial(check_example, name))
for name, command in clean_programs():
    untimed(f"clean/{name}")(partial(keep_report, f"clean/{name}", command))
for name, command, marked in racy_programs():
    untimed(f"racy/{name}")(partial(check_racy, name, command, marked))
    for tool, start in SANITIZERS.items():
        if shutil.which(start[0]) and (tool != "torch_sanitizer" or name.startswith("pytorch/")):
            untimed(f"{tool}/{name}")(partial(sanitize, tool, name, command))
for name in "training", "decoding":
    case(name)(partial(time_workload, name))
