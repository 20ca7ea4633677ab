"""Measures `inflight diagnose -- COMMAND`, and writes recorder.json and recorder/.

It needs `inflight` and `slow-loops` on PATH.
"""

import gzip
import hashlib
import json
import re
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts/peers"))

import language  # noqa: E402, F401
import others  # noqa: E402, F401
from harness import CODE, Arm, Recording, folder_to_fill  # noqa: E402
from kit import LOOPS  # noqa: E402

# xtask has the same list.
FOLDERS = ["crates/agent/src", "crates/races/src", "crates/trace/src", "scripts/loops"]
CODE["recorder"] = [ROOT / "scripts/peers/harness.py"]
for source in FOLDERS:
    CODE["recorder"] += sorted(
        file for file in (ROOT / source).rglob("*") if file.suffix in (".py", ".rs")
    )
PATIENCE_S, AT_ONCE = 200, 12
ARMS = {
    "alone": "Alone",
    "recorded": "Under inflight diagnose",
    "profiled": "Under torch.profiler, with no stacks",
}


@dataclass
class Run:
    diagnosis: Any
    trace: bytes
    # What the command printed, with the recorder's own messages.
    said: str


def python(file: str, *arguments: str) -> list[str]:
    return [sys.executable, "-B", f"scripts/loops/{file}", *arguments]


def run(command: list[str]) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE_S)
    if done.returncode != 0:
        raise SystemExit(f"error: {' '.join(command)} failed:\n{done.stderr}")
    return done


def diagnose(command: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        done = run(["inflight", "diagnose", "--json", "--out", folder, "--", *command])
        [trace] = Path(folder).glob("*.json.gz")
        return Run(json.loads(done.stdout), trace.read_bytes(), done.stderr)


def totals(trace: bytes) -> dict[str, float]:
    """The microseconds of kernels and of copies, from the first round on."""
    events = json.loads(trace)["traceEvents"]
    start = min((one["ts"] for one in events if one["name"] == "round"), default=0)
    return {
        kind: sum(one["dur"] for one in events if one.get("cat") == cat and one["ts"] >= start)
        for kind, cat in [("kernels", "kernel"), ("copies", "gpu_memcpy")]
    }


def time_arm(loop: str, arm: str) -> tuple[list[int], bytes]:
    command, trace = python("overhead.py", loop), b""
    if arm == "recorded":
        recorded = diagnose(command)
        said, trace = recorded.said, gzip.decompress(recorded.trace)
    else:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.json")
            said = run(command + [str(path)] * (arm == "profiled")).stdout
            trace = path.read_bytes() if path.exists() else b""
    return json.loads(re.findall(r"^\[\d.*\]$", said, re.M)[-1]), trace


def measure_overhead(recording: Recording) -> None:
    """A process is slow or fast as a whole, so each arm gets two."""
    turns = [(loop, arm) for loop in ("training", "launching") for arm in 2 * list(ARMS)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        results = list(zip(turns, pool.map(lambda turn: time_arm(*turn), turns), strict=True))
    slowdown = {}
    for loop, title in ("training", "Three steps of ResNet-50"), ("launching", "Ten small steps"):
        samples = {
            arm: [one for turn, (times, _) in results if turn == (loop, arm) for one in times]
            for arm in ARMS
        }
        arms = [Arm(arm, label, "kernel", list) for arm, label in ARMS.items()]
        recording.keep(loop, title, 0, arms, samples)
        for arm in "recorded", "profiled":
            ratio = statistics.median(samples[arm]) / statistics.median(samples["alone"])
            recording.value(f"slowdown/{loop}/{arm}", f"Slowdown of {loop}, {arm}", ratio, "ratio")
            slowdown[loop, arm] = ratio
    ours = slowdown["training", "recorded"]
    claim(recording, "is_light", "It slows ResNet-50 by under 3%", ours < 1.03, f"ratio {ours:.3f}")
    ours, theirs = slowdown["launching", "recorded"], slowdown["launching", "profiled"]
    statement = "It slows a loop of short kernels less than torch.profiler does"
    claim(recording, "is_lighter", statement, ours < theirs, f"{ours:.2f} against {theirs:.2f}")

    traces = {turn: trace for turn, (_, trace) in results}
    recorded, profiled = (totals(traces["training", arm]) for arm in ("recorded", "profiled"))
    for kind in recorded:
        ratio = recorded[kind] / profiled[kind]
        statement = f"Its total time of {kind} is within 2% of torch.profiler's"
        claim(recording, f"{kind}_agree", statement, abs(ratio - 1) <= 0.02, f"ratio {ratio:.3f}")


def claim(recording: Recording, name: str, statement: str, holds: bool, evidence: str) -> None:
    print(f"{statement}: {evidence}", flush=True)
    recording.claim(name, statement, "holds" if holds else "fails", evidence)


def names_its_line(diagnosis: Any) -> bool:
    """Some line must be named. In a file with marked lines, one of those must."""
    if diagnosis["cause"] == "none":
        return True
    line = diagnosis["findings"][0]["evidence"]["line"] or ""
    files = [
        ((ROOT / file).read_text("utf-8").splitlines(), int(number))
        for file, number in re.findall(r"(scripts/\S+):(\d+)", line)
    ]
    return any(
        lines[number - 1].endswith(" fault") or not any(one.endswith(" fault") for one in lines)
        for lines, number in files
    )


def score(recording: Recording, group: str, what: str, runs: list[tuple[str, Run, Any]]) -> None:
    """Each run comes with its name, and the causes that are right for it."""
    wrong = [
        f"{name} ({one.diagnosis['cause']})"
        for name, one, causes in runs
        if one.diagnosis["cause"] not in causes or not names_its_line(one.diagnosis)
    ]
    evidence = f"{len(runs) - len(wrong)} of {len(runs)}" + f". Wrong: {', '.join(wrong)}" * bool(
        wrong
    )
    claim(
        recording, f"right_in_{group}", f"It names the first cause in {what}", not wrong, evidence
    )


def main() -> None:
    folder, recording = folder_to_fill(__doc__), Recording()
    (folder / "recorder").mkdir(exist_ok=True)
    for name, command in {
        "rust": ["slow-loops", "pageable_upload"],
        "rust_fixed": ["slow-loops", "pageable_upload", "fixed"],
        "pytorch": python("train.py"),
        "pytorch_fixed": python("train.py", "fixed"),
    }.items():
        trace = diagnose(command).trace
        (folder / "recorder" / f"recorder-{name}.json.gz").write_bytes(trace)
        recording.outputs[f"recorder/{name}"] = hashlib.sha256(trace).hexdigest()

    rust = (ROOT / "scripts/loops/rust/src/main.rs").read_text("utf-8")
    causes = re.findall(r'"(\w+)" => \1', rust)
    runs = [(cause, diagnose(["slow-loops", cause]), [cause]) for cause in causes]
    score(recording, "rust", "each cudarc loop", runs)
    runs = [("jax_upload", diagnose(python("jax_upload.py")), ["pageable_upload"])]
    score(recording, "jax", "a JAX loop that uploads from NumPy", runs)
    measure_overhead(recording)
    with ThreadPoolExecutor(AT_ONCE // 2) as pool:
        found = pool.map(lambda name: diagnose(python("run.py", name)), LOOPS)
        runs = [(name, one, LOOPS[name].causes) for name, one in zip(LOOPS, found, strict=True)]
    score(recording, "pytorch", "each PyTorch loop, with no step marks", runs)
    recording.write(folder, "recorder", f"PyTorch {version('torch')}, JAX {version('jax')}")


if __name__ == "__main__":
    main()
