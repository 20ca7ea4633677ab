"""The kit that `cargo xtask kit` packed: its plan, its programs, and the machine that it is on."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure.harness.commands import ROOT


@dataclass
class Plan:
    # The model that the book's reference was made on.
    gpu: str | None
    # The hash of each file of the kit.
    files: dict[str, str]
    fingerprints: dict[str, str]
    suites: list[str]
    # By run, all that it has, and what of that is to be recorded.
    runs: dict[str, list[str]]
    stale: dict[str, list[str]]


def read_plan() -> Plan:
    """Stops if a file is not as it was packed, since its fingerprint would then be untrue."""
    if not (ROOT / "plan.json").is_file():
        raise SystemExit("error: this runs from a kit. Make one with `cargo xtask kit`.")
    plan = Plan(**json.loads((ROOT / "plan.json").read_bytes()))
    for file, expected in plan.files.items():
        path = ROOT / file
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != expected:
            raise SystemExit(f"error: {file} is not as it was packed. Make a new kit.")
    added = (str(one.relative_to(ROOT)) for one in (ROOT / "scripts").rglob("*.py"))
    for file in set(added) - set(plan.files):
        raise SystemExit(f"error: {file} was not packed. Unpack the kit into an empty folder.")
    return plan


def use_its_programs() -> None:
    folders = [ROOT / "bin", Path(sys.executable).parent, os.environ["PATH"]]
    os.environ["PATH"] = os.pathsep.join(map(str, folders))


def ask(*arguments: str) -> Any:
    done = subprocess.run(["inflight", *arguments], stdout=subprocess.PIPE)
    if done.returncode != 0:
        raise SystemExit("error: nothing was recorded.")
    return json.loads(done.stdout)


def machine() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        said = ask("run", "machine", "--require-gpu", "--quick", "--json", "--out", folder)
    return dict(said["machine"])
