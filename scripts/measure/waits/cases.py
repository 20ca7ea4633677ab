"""Keeps each report, and what came of making each marked edit."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure.harness.cases import case
from measure.harness.commands import check, python, run, side_by_side
from measure.harness.recording import Recording

HERE = Path(__file__).parent / "programs"
REPEATS = 5
os.environ["OMP_NUM_THREADS"] = "1"

# A program's file and name, and its marked lines, each with whether it reads a value.
Program = tuple[str, str, dict[int, bool]]


def programs() -> Iterator[Program]:
    for file in "jobs.py", "loops.py":
        marks: dict[str, dict[int, bool]] = {}
        for number, line in enumerate((HERE / file).read_text("utf-8").splitlines(), 1):
            if defined := re.match(r"def (\w+)", line):
                name = defined[1]
            if marked := re.search(r"# (value, )?or: ", line):
                marks.setdefault(name, {})[number] = bool(marked[1])
        yield from ((file, name, lines) for name, lines in marks.items())


def find_truth(file: str, name: str, line: int, is_value: bool, recording: Recording) -> None:
    command = python("edited.py", file, name, str(line))
    report = json.loads(check(command, HERE, must_end=False)[0])
    found = {
        "is_value": is_value,
        "status": report["status"],
        "races": len(report["races"]) + len(report["possible_races"]),
    }
    recording.outputs[f"edited/{name}/{file}:{line}"] = json.dumps(found)


@case("judged")
def judge(recording: Recording) -> None:
    def one(program: Program) -> None:
        file, name, _ = program
        report = run(["inflight", "waits", "--json", "--", *python(file, name)], HERE).stdout
        recording.outputs[f"judged/{name}"] = json.dumps(json.loads(report), separators=(",", ":"))

    # Savings come from times, which other programs would disturb as they start.
    side_by_side(one, programs(), at_once=5)


@case("timed")
def time_edits(recording: Recording) -> None:
    def one(program: Program) -> None:
        file, name, lines = program
        runs = {"-": "-", **{str(line): str(line) for line in lines}}
        runs["all"] = ",".join(map(str, lines))
        # Reading an event's time fails once its wait is gone.
        done = run(
            python("edited.py", file, name, *[*runs.values()] * REPEATS), HERE, statuses=None
        )
        times = [int(word) for word in done.stdout.split()]
        for at, (key, edits) in enumerate(runs.items() if done.returncode == 0 else []):
            label = "As it stands" if edits == "-" else f"With no wait at line {edits}"
            recording.samples(f"{name}/{key}", label, "kernel", times[at :: len(runs)])

    side_by_side(one, (program for program in programs() if program[0] == "loops.py"))


for file, name, lines in programs():
    for line, is_value in lines.items():
        case(f"edited/{name}/{line}", at_once=16)(partial(find_truth, file, name, line, is_value))
