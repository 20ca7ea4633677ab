"""Runs programs with and without races under `inflight check` and its peers, and writes check.json.

It needs `inflight` and `race-programs` on PATH. compute-sanitizer is tried if it is there too.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.append(str(HERE.parent / "peers"))

from harness import CODE, Arm, Recording, folder_to_fill  # noqa: E402

# xtask has the same list.
FOLDERS = ["crates/agent/src", "crates/races/src", "crates/diagnose/snippets", "scripts/check"]
CODE["check"] = [ROOT / "scripts/peers/harness.py"]
for source in FOLDERS:
    CODE["check"] += sorted(
        file for file in (ROOT / source).rglob("*") if file.suffix in (".py", ".rs")
    )
RACE_STATUS, PATIENCE_S, AT_ONCE = 3, 120, 14
WORKLOADS = ["training", "decoding", "ddp", "fsdp_with_offload", "compiled_with_graphs", "jax_loop"]
LIBRARY_EXAMPLES = ["prefetch", "wire_speed"]
MOST_SLOWDOWN = {"training": 1.15, "decoding": 1.4}
TORCH_SANITIZER = ["env", "TORCH_CUDA_SANITIZER=1"]
COMPUTE_SANITIZER = ["compute-sanitizer", "--track-stream-ordered-races", "all"]
COMPUTE_SANITIZER += ["--report-api-errors", "no"]
Command = list[str]
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Program:
    command: Command
    file: str
    line: int


def python(file: str, *arguments: str) -> Command:
    return [sys.executable, "-B", file, *arguments]


def programs() -> Iterable[Program]:
    for file, start in {
        "torch_races.py": python("torch_races.py"),
        "cupy_races.py": python("cupy_races.py"),
        "rust/src/main.rs": ["race-programs"],
    }.items():
        name = ""
        for number, line in enumerate((HERE / file).read_text("utf-8").splitlines(), 1):
            if defined := re.match(r"(?:def|fn) (\w+)", line):
                name = defined[1]
            if re.search(r"(#|//) race$", line):
                yield Program([*start, name], file, number)


def run(command: Command) -> subprocess.CompletedProcess[str]:
    settings = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "2"}
    # Or the report would link to a served book.
    settings.pop("CARGO_MANIFEST_DIR", None)
    limited = ["timeout", "--kill-after=5", str(PATIENCE_S), *command]
    return subprocess.run(limited, cwd=HERE, env=settings, capture_output=True, text=True)


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(work, items))


def check(command: Command) -> dict[str, Any]:
    """Stops if the program or the check failed, since that is no result either way."""
    with tempfile.TemporaryDirectory() as folder:
        done = run(["inflight", "check", "--out", folder, "--", *command])
        print(f"== {' '.join(command)}\n{done.stderr}", flush=True)
        path = Path(folder) / "races.json"
        report: dict[str, Any] = json.loads(path.read_text("utf-8")) if path.exists() else {}
    if report.get("status") != 0 or report["failures"]:
        raise SystemExit(f"error: {' '.join(command)} did not run to its end under the check")
    return report


def is_found(program: Program) -> bool:
    sides = (race[side] for race in check(program.command)["races"] for side in ("first", "second"))
    places = (place for side in sides for place in side["stack"])
    return any(one["file"].endswith(program.file) and one["line"] == program.line for one in places)


def count_races(recording: Recording) -> None:
    racy = list(programs())
    in_torch = [one for one in racy if one.file == "torch_races.py"]
    found = each(is_found, racy)
    recording.value("races/programs", "Programs with a race", len(racy), "count")
    recording.value("races/found", "Found by inflight check", sum(found), "count")
    missed = [one.command[-1] for one, was in zip(racy, found, strict=True) if not was]
    evidence = f"{sum(found)} of {len(racy)}, needs 90%. Missed: {', '.join(missed) or 'none'}"
    verdict = "holds" if sum(found) >= 0.9 * len(racy) else "fails"
    recording.claim("finds_races", "It finds nine races in ten, at their line", verdict, evidence)

    recording.value("races/in_pytorch", "Of the programs, in PyTorch", len(in_torch), "count")
    said = each(lambda one: run(TORCH_SANITIZER + one.command).stderr, in_torch)
    count = sum("CSAN detected a possible data race" in text for text in said)
    recording.value("races/torch_sanitizer", "Found by TORCH_CUDA_SANITIZER", count, "count")
    if shutil.which(COMPUTE_SANITIZER[0]):
        said = each(lambda one: run(COMPUTE_SANITIZER + one.command).stdout, racy)
        count = sum(bool(re.search(r"ERROR SUMMARY: [1-9]", text)) for text in said)
        recording.value("races/compute_sanitizer", "Found by compute-sanitizer", count, "count")

    with tempfile.TemporaryDirectory() as folder:
        clean = [[*one.command, "fixed"] for one in racy]
        clean += [python("workloads.py", name) for name in WORKLOADS]
        snippets = (ROOT / "crates/diagnose/snippets/pytorch.py").read_text("utf-8")
        clean += [python("snippets.py", name) for name in re.findall(r"^def (\w+)", snippets, re.M)]
        clean += [["inflight", "run", "--quick", "--out", folder, one] for one in LIBRARY_EXAMPLES]
        alarms = sum(len(report["races"]) for report in each(check, clean))
    recording.value("races/clean_programs", "Programs with none", len(clean), "count")
    recording.value("races/false_alarms", "Races reported in those", alarms, "count")
    evidence = f"{alarms} in {len(clean)} programs, needs 0"
    verdict = "fails" if alarms else "holds"
    recording.claim("no_false_alarms", "It finds no race in a correct program", verdict, evidence)
    recording.figures.append({"id": "races", "title": "Races found", "kind": "values"})


def time_workload(recording: Recording, name: str) -> None:
    """A process is slow or fast as a whole, so the arms that are compared each get two."""
    starts = {"alone": [], "checked": ["inflight", "check", "--"], "sanitized": TORCH_SANITIZER}
    samples: dict[str, list[int]] = {arm: [] for arm in starts}
    turns = ["alone", "checked", "checked", "alone", "sanitized"]
    runs = each(lambda arm: run(starts[arm] + python("workloads.py", name)), turns)
    for arm, done in zip(turns, runs, strict=True):
        if done.returncode in (0, RACE_STATUS):
            samples[arm] += json.loads(done.stdout.splitlines()[-1])
        elif arm == "sanitized":
            print(f"PyTorch's sanitizer did not finish {name}:\n{done.stderr[-2000:]}")
        else:
            raise SystemExit(f"error: {name} failed:\n{done.stderr}")
    labels = ["Alone", "Under inflight check", "Under TORCH_CUDA_SANITIZER"]
    arms = [Arm(arm, label, "kernel", list) for arm, label in zip(starts, labels, strict=True)]
    recording.keep(
        name, f"A round of {name}", 0, [arm for arm in arms if samples[arm.name]], samples
    )
    slowdown = statistics.median(samples["checked"]) / statistics.median(samples["alone"])
    recording.value(f"slowdown/{name}", f"Slowdown of {name}", slowdown, "ratio")
    most = MOST_SLOWDOWN[name]
    verdict, evidence = "holds" if slowdown <= most else "fails", f"ratio {slowdown:.2f}"
    recording.claim(
        f"{name}_is_quick", f"It slows {name} by {most} times or less", verdict, evidence
    )


def keep_reports(recording: Recording) -> None:
    check_it = ["inflight", "check", "--"]
    commands = {
        "prefetch": check_it + python("prefetch.py"),
        "prefetch_fixed": check_it + python("prefetch.py", "fixed"),
        "offloaded_cache": check_it + python("offloaded_cache.py"),
    }
    for name, done in zip(commands, each(run, commands.values()), strict=True):
        # What it said while the program ran, it says again at the end.
        report = re.search(
            r"^(Race 1:|Not followed:|inflight check: No).*", done.stderr, re.M | re.S
        )
        if not report:
            raise SystemExit(f"error: {name} gave no report:\n{done.stderr}")
        recording.outputs[name] = f"{done.stdout}\n{report[0]}".lstrip()
    wrong = run(python("offloaded_cache.py", "slow")).stdout.split()
    for cache, count in zip(("ordinary", "offloaded"), wrong, strict=True):
        recording.value(
            f"wrong/{cache}", f"Wrong of 10, with the {cache} cache", int(count), "count"
        )


def main() -> None:
    folder, recording = folder_to_fill(__doc__), Recording()
    for program in "inflight", "race-programs":
        if not shutil.which(program):
            raise SystemExit(f"error: {program} is not on PATH")
    count_races(recording)
    keep_reports(recording)
    for name in MOST_SLOWDOWN:
        time_workload(recording, name)
    versions = f"PyTorch {version('torch')}, transformers {version('transformers')}"
    recording.write(folder, "check", versions)


if __name__ == "__main__":
    main()
