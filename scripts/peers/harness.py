"""Times arms as the Rust harness does, and writes a recording in the same format."""

import argparse
import hashlib
import json
import math
import os
import platform
import random
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
LESSONS = sorted(HERE.parents[1].glob("examples/*/lesson.py"))
OVERLAP_LESSON = HERE.parents[1] / "examples/stream_overlap/lesson.py"
TRACE_SCRIPTS, REMEDY_SCRIPTS = sorted(HERE.glob("trace*.py")), sorted(HERE.glob("remed*.py"))
# The code behind each recording. xtask has the same lists.
CODE = {
    "pytorch": [*sorted(set(HERE.glob("*.py")) - {*TRACE_SCRIPTS, *REMEDY_SCRIPTS}), *LESSONS],
    "traces": [HERE / "harness.py", *TRACE_SCRIPTS, OVERLAP_LESSON],
    "remedies": [HERE / "harness.py", *REMEDY_SCRIPTS],
}
QUOTES = '"' * 3
MIN_SAMPLES = 6
# A settled arm has run so often, or for so many seconds, and then gives so many samples in a row.
SETTLING_RUNS, SETTLING_TIME, IN_A_ROW = 3, 0.06, 3
Samples = dict[str, list[int]]


@dataclass
class Arm:
    name: str
    label: str
    role: str
    work: Callable[[], Any]
    # PyTorch's CPU threads while this arm runs. None means all the cores.
    threads: int | None = None


def cores() -> int:
    return len(os.sched_getaffinity(0))


def folder_to_fill(description: str | None) -> Path:
    """Reads --out, and stops if there is no GPU to measure or nowhere to write."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("target/inflight"), metavar="DIR")
    folder: Path = parser.parse_args().out
    # Unlike is_available(), this leaves CUDA untouched for the lessons.
    if torch.cuda.device_count() == 0:
        raise SystemExit("error: PyTorch sees no GPU. Check that nvidia-smi works.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"error: cannot write to {folder}: {error.strerror}") from error
    return folder


def fingerprint(name: str) -> str:
    """Hashes the scripts and lessons, less remarks and messages. xtask does the same."""
    kept = []
    for file in CODE[name]:
        in_docstring = False
        for line in file.read_text("utf-8-sig").splitlines():
            code = line.split("  # ")[0].rstrip()
            if in_docstring or code.lstrip().startswith(QUOTES):
                in_docstring ^= code.count(QUOTES) == 1
            elif code.lstrip().startswith("raise SystemExit("):
                kept.append(code.split("(")[0])
            elif code and not code.lstrip().startswith("#"):
                kept.append(code)
    return hashlib.sha256("\0".join(kept).encode()).hexdigest()[:32]


def sample(arm: Arm, prepare: Callable[[], Any]) -> tuple[int, Any]:
    prepare()
    torch.cuda.synchronize()
    start = time.perf_counter_ns()
    result = arm.work()
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start, result


def take_turn(arm: Arm, prepare: Callable[[], Any], *, settled: bool) -> list[int]:
    torch.set_num_threads(arm.threads or cores())
    start = time.monotonic()
    for _ in range(SETTLING_RUNS if settled else 0):
        if time.monotonic() - start < SETTLING_TIME:
            sample(arm, prepare)
    return [sample(arm, prepare)[0] for _ in range(IN_A_ROW if settled else 1)]


class Recording:
    def __init__(self) -> None:
        self.series: list[dict[str, Any]] = []
        self.values: list[dict[str, Any]] = []
        self.claims: list[dict[str, Any]] = []
        self.figures: list[dict[str, Any]] = []
        self.outputs: dict[str, str] = {}

    def compare(
        self,
        figure: str,
        title: str,
        moved: int,
        arms: list[Arm],
        verify: Callable[[Any], bool],
        *,
        wipe: Callable[[], Any] = lambda: None,
        patience: float = 2.0,
        prepare: Callable[[], Any] = lambda: None,
        settled: bool = False,
    ) -> Samples:
        """Checks each arm once, then times them all in shuffled rounds."""
        for arm in arms:
            print(f"{figure}: checking {arm.name}", flush=True)
            torch.set_num_threads(arm.threads or cores())
            wipe()
            if not verify(sample(arm, prepare)[1]):
                raise SystemExit(f"error: {figure}/{arm.name} delivered wrong data")
        samples: Samples = {arm.name: [] for arm in arms}
        shuffler, start = random.Random(0), time.monotonic()
        for done in range(0, 201, IN_A_ROW if settled else 1):
            if done >= MIN_SAMPLES and time.monotonic() - start > patience:
                break
            for arm in shuffler.sample(arms, len(arms)):
                samples[arm.name] += take_turn(arm, prepare, settled=settled)
        self.keep(figure, title, moved, arms, samples)
        return samples

    def keep(self, figure: str, title: str, moved: int, arms: list[Arm], samples: Samples) -> None:
        self.figures.append({"id": figure, "title": title, "kind": "times"})
        for arm in arms:
            print(f"  {arm.name:32}{statistics.median(samples[arm.name]) / 1e6:10.3f} ms")
            self.series.append(
                {
                    "name": f"{figure}/{arm.name}",
                    "label": arm.label,
                    "role": arm.role,
                    "bytes": moved,
                    "samples_ns": samples[arm.name],
                }
            )

    def value(self, name: str, label: str, value: float, unit: str) -> None:
        self.values.append({"name": name, "label": label, "value": value, "unit": unit})

    def claim(self, name: str, statement: str, verdict: str, evidence: str) -> None:
        self.claims.append(
            {
                "id": name,
                "statement": statement,
                "basis": "observed",
                "verdict": verdict,
                "evidence": evidence,
            }
        )

    def claim_slower(self, name: str, statement: str, slow: list[int], fast: list[int]) -> None:
        """Judges by the sign test's 95% interval for the ratio, round by round."""
        ratios = sorted(a / b for a, b in zip(slow, fast, strict=True))
        count, outside = len(ratios), 0
        while sum(math.comb(count, k) for k in range(outside + 2)) / 2**count <= 0.025:
            outside += 1
        low, high = ratios[outside], ratios[-1 - outside]
        verdict = "holds" if low > 1 else "fails" if high < 1 else "unclear"
        interval = f"95% interval {low:.2f} to {high:.2f}"
        evidence = f"ratio {statistics.median(ratios):.2f} ({interval}), needs above 1"
        self.claim(name, statement, verdict, evidence)

    def write(self, folder: Path, name: str, description: str) -> None:
        recording = {
            "format": 1,
            "example": name,
            "fingerprint": fingerprint(name),
            "date": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
            "machine": {
                "gpu": torch.cuda.get_device_name(),
                "cores": cores(),
                "memory_bytes": os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"),
                "os": f"{platform.system().lower()} {platform.machine()}",
            },
            "workload": {"description": description},
            "series": self.series,
            "values": self.values,
            "claims": self.claims,
            "figures": self.figures,
            "outputs": self.outputs,
        }
        partial, path = folder / f"{name}.partial", folder / f"{name}.json"
        partial.write_text(json.dumps(recording), "utf-8")
        partial.replace(path)
        print(f"Wrote {path}")
