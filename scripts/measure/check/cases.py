"""Keeps each report and log whole. compute-sanitizer is tried if it is on PATH."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure.harness.cases import case
from measure.harness.commands import ROOT, Command, check, python, run, scratch, side_by_side
from measure.harness.recording import Recording

HERE = Path(__file__).parent / "programs"
TIMED = ["compiled_streams", "training", "decoding"]
WORKLOADS = [*TIMED, "compiled_with_graphs", "ddp", "fsdp_with_offload", "jax_loop"]
PROVOKED_RUNS = 5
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
    for group, file in [
        ("pytorch", "torch_races.py"),
        ("kernels", "kernel_races.py"),
        ("processes", "process_races.py"),
        ("cupy", "cupy_races.py"),
        ("rust", "rust/src/main.rs"),
    ]:
        name, start = "", ["race-programs"] if group == "rust" else python(file)
        for number, line in enumerate((HERE / file).read_text("utf-8").splitlines(), 1):
            if defined := re.match(r"(?:def|fn) (\w+)", line):
                name = defined[1]
            if re.search(r"(#|//) race$", line):
                yield f"{group}/{name}", [*start, name], f"{file}:{number}"


def clean_programs() -> Iterator[tuple[str, Command]]:
    yield from ((f"workloads/{name}", python("workloads.py", name)) for name in WORKLOADS)
    yield from ((name, [*command, "fixed"]) for name, command, _ in racy_programs())
    for name in re.findall(r"^def (\w+)", (HERE / "no_races.py").read_text("utf-8"), re.M):
        yield f"lookalikes/{name}", python("no_races.py", name)
    snippets = (ROOT / "crates/diagnose/snippets/pytorch.py").read_text("utf-8")
    for name in re.findall(r"^def (\w+)", snippets, re.M):
        yield f"snippets/{name}", python("-m", "measure.check.programs.snippets", name)


def keep_report(name: str, command: Command, recording: Recording) -> None:
    recording.outputs[name], printed = check(command, HERE, must_end=False)
    if printed.split()[-1:] == ["wrong"]:
        recording.outputs[f"spoiled/{name}"] = printed


def with_edits(report: str, command: Command) -> str | None:
    """The report of a copy of the program, with every suggested line added."""
    edits = [edit for race in json.loads(report)["races"] for edit in race["edits"]]
    if not edits:
        return None
    with tempfile.TemporaryDirectory() as folder:
        for file in HERE.glob("*.py"):
            lines = file.read_text("utf-8").splitlines()
            for edit in reversed(sorted(edits, key=lambda edit: edit["line"])):
                if edit["file"] == file.name:
                    lines.insert(edit["line"] - 1, edit["text"])
            Path(folder, file.name).write_text("\n".join(lines), "utf-8")
        done = run(["inflight", "check", "--", *command], Path(folder), statuses=None)
    return f"{done.returncode} {done.stdout.strip()}"


def check_racy(name: str, command: Command, marked: str, recording: Recording) -> None:
    repeated = python("repeat.py", str(PROVOKED_RUNS), *command[command[0] != "race-programs" :])
    report, printed = check(repeated, HERE, "--provoke", must_end=False)
    recording.outputs |= {
        f"racy/{name}": report,
        f"provoked/{name}": printed,
        f"marked/{name}": marked,
    }
    if outcome := with_edits(report, command):
        recording.outputs[f"edited/{name}"] = outcome


def check_example(name: str, recording: Recording) -> None:
    command = ["inflight", "run", "--quick", "--out", name, name]
    recording.outputs[f"clean/examples/{name}"] = check(command, scratch())[0]


def show_prefetch(recording: Recording) -> None:
    report, printed = check(python("prefetch.py"), HERE, "--provoke")
    recording.outputs |= {"shown/prefetch_provoked": report, "printed/prefetch_provoked": printed}


def count_wrong(name: str, how: str, recording: Recording) -> None:
    command = python("libraries.py", name, *(["fixed"] if how == "fixed" else []))
    if how == "alone":
        printed = run(command, HERE).stdout
    else:
        recording.outputs[f"shown/{name}_{how}"], printed = check(command, HERE, "--provoke")
    wrong, _, total = printed.splitlines()[-1].split()[:3]
    recording.value(f"{name}/{how}", f"Wrong, {how}", int(wrong), "count")
    if how == "alone":
        recording.value(f"{name}/all", "In all", int(total), "count")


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

    turns = ["alone", "checked", "checked", "alone", *["sanitized"] * (name == "decoding")]
    times = list(zip(turns, side_by_side(rounds, turns), strict=True))
    recording.figure(name, f"A round of {name.replace('_', ' ')}")
    for arm, (label, _) in arms.items():
        if samples := [one for turn, each in times if turn == arm for one in each]:
            recording.samples(f"{name}/{arm}", label, "kernel", samples)


# Those that compile take minutes, so they start first.
for name, command, marked in sorted(racy_programs(), key=lambda one: "compiled" not in one[0]):
    untimed(f"racy/{name}")(partial(check_racy, name, command, marked))
    for tool, start in SANITIZERS.items():
        if shutil.which(start[0]) and name.startswith("pytorch/"):
            untimed(f"{tool}/{name}")(partial(sanitize, tool, name, command))
for name in "checkpoints", "graph_batches", "replies":
    for how in ["provoked", "alone", *["fixed"] * (name != "replies")]:
        untimed(f"libraries/{name}/{how}")(partial(count_wrong, name, how))
untimed("shown/prefetch_provoked")(show_prefetch)
for name in "prefetch", "wire_speed":
    untimed(f"clean/examples/{name}")(partial(check_example, name))
for name, command in clean_programs():
    untimed(f"clean/{name}")(partial(keep_report, f"clean/{name}", command))
for name in TIMED:
    case(name)(partial(time_workload, name))
