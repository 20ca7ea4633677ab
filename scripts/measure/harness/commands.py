"""Runs the programs that a case measures."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[3]
PATIENCE_S = 400
Command = list[str]
Item = TypeVar("Item")
Result = TypeVar("Result")


def python(*arguments: str) -> Command:
    return [Path(sys.executable).name, *arguments]


def scratch() -> Path:
    """A folder that lasts as long as the suite runs."""
    return Path(os.environ["MEASURE_SCRATCH"])


def run(
    command: Command, folder: Path = ROOT, *, statuses: tuple[int, ...] | None = (0,)
) -> subprocess.CompletedProcess[str]:
    """Any other status than these ends the case, since that is no result either way."""
    limited = ["timeout", "--foreground", "--kill-after=5", str(PATIENCE_S), *command]
    done = subprocess.run(limited, cwd=folder, capture_output=True, text=True, errors="replace")
    if statuses is not None and done.returncode not in statuses:
        raise SystemExit(f"error: {' '.join(command)} failed:\n{done.stderr[-4000:]}")
    return done


def check(
    command: Command, folder: Path = ROOT, *options: str, must_end: bool = True
) -> tuple[str, str]:
    """The races.json of `inflight check`, and what the command printed."""
    with tempfile.TemporaryDirectory() as out:
        done = run(
            ["inflight", "check", *options, "--out", out, "--", *command], folder, statuses=None
        )
        report = json.loads(Path(out, "races.json").read_bytes())
    if must_end and (report["status"] != 0 or report["failures"]):
        raise SystemExit(f"error: {' '.join(command)} did not run to its end:\n{done.stderr}")
    return json.dumps(report, separators=(",", ":")), done.stdout


def diagnose(command: Command, folder: Path) -> tuple[bytes, str]:
    """The trace of `inflight diagnose`, and what the command printed."""
    with tempfile.TemporaryDirectory() as out:
        done = run(["inflight", "diagnose", "--json", "--out", out, "--", *command], folder)
        [trace] = Path(out).glob("*.json.gz")
        return gzip.decompress(trace.read_bytes()), done.stderr


def faults(source: Path) -> str:
    """The places of the lines whose comment ends in `fault`."""
    lines = enumerate(source.read_text("utf-8").splitlines(), 1)
    return " ".join(f"{source.name}:{number}" for number, line in lines if line.endswith(" fault"))


def side_by_side(
    work: Callable[[Item], Result], items: Iterable[Item], at_once: int = 16
) -> list[Result]:
    """For programs that take turns on the GPU, but are slow to start."""
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))
