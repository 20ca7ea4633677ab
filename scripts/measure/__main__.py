"""Records whatever is stale on this GPU, and leaves one archive. Run it again to resume."""

import argparse
import contextlib
import hashlib
import json
import os
import signal
import sys
import tarfile
import time
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from measure.harness import kit, suite

REFERENCE, PARTS = "reference", "partial"


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("record", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, stale or not")
    parser.add_argument("--minutes", type=float, default=24 * 60, help="stop after this long")
    parser.add_argument("--out", type=Path, default=Path("results"), metavar="DIR")
    runs = parser.add_mutually_exclusive_group()
    for run in "second", "third":
        words = f"make the {run} run, on another host than the reference"
        runs.add_argument(f"--{run}", dest="run", action="store_const", const=run, help=words)
    parser.set_defaults(run=REFERENCE)
    return parser.parse_args()


def run_example(name: str, folder: Path) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    os.execvp("inflight", ["inflight", "run", "--require-gpu", "--out", str(folder), name])


def run_until(deadline: float, work: Callable[[], None]) -> None:
    """Leaves nothing running that `work` started, however it ends."""

    def in_its_own_group() -> None:
        os.setsid()
        work()

    process = get_context("fork").Process(target=in_its_own_group)
    process.start()
    try:
        process.join(deadline - time.monotonic())
    finally:
        process.kill()
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.join()


def is_done(path: Path, stamp: dict[str, Any]) -> bool:
    """By this code on this model of GPU, and with nothing that spoiled it."""
    if not path.is_file():
        return False
    found = json.loads(path.read_bytes())
    return (
        found["fingerprint"] == stamp["fingerprint"]
        and found.get("measured", {}).items() <= stamp["measured"].items()
        and found["machine"]["gpu"] in (stamp["machine"]["gpu"], None)
        and all(one["state"] != "spoils" for one in found.get("conditions", []))
    )


def pack(out: Path, folders: list[Path], stamps: dict[str, dict[str, Any]]) -> Path:
    archive = out.with_name(f"{out.name}.tar.gz")
    with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
        for folder in folders:
            for name, stamp in stamps.items():
                if is_done(folder / f"{name}.json", stamp):
                    for path in filter(Path.exists, [folder / f"{name}.json", folder / name]):
                        tar.add(path, path.relative_to(out))
    return archive


def main() -> None:
    asked, plan = options(), kit.read_plan()
    deadline, out = time.monotonic() + 60 * asked.minutes, asked.out.resolve()
    folders = {run: out if run == REFERENCE else out / run for run in plan.runs}
    folder = folders[asked.run]
    for name in set(asked.names) - set(plan.runs[asked.run]):
        raise SystemExit(f"error: the {asked.run} run has no recording named {name}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"error: cannot write to {folder}: {error.strerror}") from error
    kit.use_its_programs()
    here = {"machine": kit.machine(), "measured": kit.ask("versions")}
    stamps = {name: here | {"fingerprint": one} for name, one in plan.fingerprints.items()}
    names = asked.names or plan.stale[asked.run]
    if asked.run == REFERENCE and plan.gpu not in (here["machine"]["gpu"], None):
        print(f"The book's GPU is {plan.gpu}. To move it to this one, all must be recorded here.")
        names = asked.names or plan.runs[REFERENCE]

    def left() -> list[str]:
        return [name for name in names if not is_done(folder / f"{name}.json", stamps[name])]

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        for name in left():
            if (start := time.monotonic()) >= deadline:
                break
            print(f"== {name}", flush=True)
            # The cases of one recording must share their code and their machine.
            key = [stamps[name] | {"machine": here["machine"].get("gpu_id")}, plan.files]
            parts = folder / PARTS / hashlib.sha256(json.dumps(key).encode()).hexdigest()[:16]
            record = partial(suite.record, name, folder, parts, stamps[name], folder == out)
            example = partial(run_example, name, folder)
            run_until(deadline, record if name in plan.suites else example)
            print(f"== {name}: {time.monotonic() - start:.0f} s", flush=True)

    archive = pack(out, list(folders.values()), stamps)
    print(f"Wrote {archive}. In the checkout, run: cargo xtask record --from {archive.name}")
    if left():
        raise SystemExit(f"Not recorded yet: {' '.join(left())}. Run this again to go on.")


if __name__ == "__main__":
    main()
