"""Runs the cases of one suite that are not done yet. Once all are, it writes the recording."""

import importlib
import json
import os
import pkgutil
import shutil
import tempfile
import time
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import groupby
from multiprocessing import connection, get_context
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from measure.harness.cases import CASES, Case
from measure.harness.recording import Recording

TITLES = {"torch": "PyTorch", "tensordict": "TensorDict", "jax": "JAX"}


def write(path: Path, fields: dict[str, Any]) -> None:
    unfinished = path.with_suffix(".unfinished")
    unfinished.write_text(json.dumps(fields), "utf-8")
    unfinished.replace(path)


def part_of(case: Case, parts: Path) -> Path:
    return parts / f"{case.name.replace('/', '-')}.part"


def measure(case: Case, parts: Path) -> None:
    recording, start = Recording(parts / "traces"), time.monotonic()
    case.measure(recording)
    write(part_of(case, parts), asdict(recording) | {"folder": None})
    print(f"  {case.name}: {time.monotonic() - start:.1f} s", flush=True)


def measure_all(cases: list[Case], parts: Path) -> None:
    """Forking spares each the import of PyTorch, and none inherits another's pools or threads."""
    for at_once, group in groupby(cases, lambda case: case.at_once):
        running: list[BaseProcess] = []
        for case in group:
            while len(running) >= at_once:
                connection.wait([one.sentinel for one in running], timeout=0.1)
                running = [one for one in running if one.is_alive()]
            running.append(get_context("fork").Process(target=measure, args=(case, parts)))
            running[-1].start()
        for one in running:
            one.join()


def joined(parts: list[dict[str, Any]]) -> dict[str, Any]:
    figures = {one["id"]: one for part in parts for one in part["figures"]}
    lists = "series", "values", "races", "timelines"
    return {
        **{key: [one for part in parts for one in part[key]] for key in lists},
        "figures": list(figures.values()),
        "outputs": {name: text for part in parts for name, text in part["outputs"].items()},
    }


def record(name: str, folder: Path, parts: Path, stamp: dict[str, Any], is_reference: bool) -> None:
    """`stamp` has the fingerprint, the machine, and the versions that the binary gave."""
    suite = importlib.import_module(f"measure.{name}")
    try:
        packages = [f"{TITLES.get(one, one)} {version(one)}" for one in suite.PACKAGES]
        for module in pkgutil.iter_modules(suite.__path__):
            importlib.import_module(f"measure.{name}.{module.name}")
    except ImportError as error:
        raise SystemExit(f"error: {name} needs the Python package {error.name}") from error
    cases = [one for one in CASES if is_reference or one.is_repeated]
    parts.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MEASURE_SCRATCH"] = scratch
        measure_all([one for one in cases if not part_of(one, parts).exists()], parts)
    if failed := [one.name for one in cases if not part_of(one, parts).exists()]:
        raise SystemExit(f"error: these cases of {name} failed: {', '.join(failed)}")

    if (parts / "traces").exists():
        shutil.copytree(parts / "traces", folder / name, dirs_exist_ok=True)
    fields = {
        "format": 1,
        "example": name,
        **stamp,
        "measured": {one: stamp["measured"][one] for one in suite.MEASURES},
        "date": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "workload": {"description": " and ".join(packages)},
    }
    done = [json.loads(part_of(one, parts).read_bytes()) for one in cases]
    write(folder / f"{name}.json", fields | joined(done))
    shutil.rmtree(parts)
