"""Times each loop with and without its fault, and traces it as docs/diagnose.md says to.

Usage, from scripts/: python3 -m measure.recorder.loops.profiled FOLDER [NAME...].
Then score.py reads that folder.
"""

import gzip
import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import torch

from measure.recorder.loops import language, others  # noqa: F401
from measure.recorder.loops.models import LOOPS, Steps, turn_on_the_gpu

WARM_UPS, TIMED, AT_ONCE = 5, 10, 5


def mean_step_us(steps: Steps) -> float:
    ends = []
    for count in WARM_UPS, TIMED:
        for _ in islice(steps, count):
            pass
        torch.cuda.synchronize()
        ends.append(time.perf_counter())
    return (ends[1] - ends[0]) / TIMED * 1e6


def record(name: str, folder: Path) -> None:
    loop = LOOPS[name]
    plan = torch.profiler.schedule(wait=3, warmup=2, active=5, repeat=1)
    with turn_on_the_gpu():
        fixed_us = mean_step_us(loop.kind(loop.model, True))
        steps = loop.kind(loop.model, False)
        times = {"causes": loop.causes, "step_us": mean_step_us(steps), "fixed_us": fixed_us}
        with torch.profiler.profile(schedule=plan, with_stack=True) as profiler:
            for _ in islice(steps, 10):
                profiler.step()

    with tempfile.TemporaryDirectory() as scratch:
        profiler.export_chrome_trace(f"{scratch}/trace.json")
        trace = gzip.compress(Path(scratch, "trace.json").read_bytes(), 6)
    (folder / f"{name}.json.gz").write_bytes(trace)
    (folder / f"{name}.times").write_text(json.dumps(times), "utf-8")
    print(name, times, flush=True)


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    folder, spawning = Path(sys.argv[1]), multiprocessing.get_context("spawn")
    folder.mkdir(parents=True, exist_ok=True)
    # Each in a new process, since a profiler that has been attached goes on slowing the host.
    with ProcessPoolExecutor(AT_ONCE, spawning, max_tasks_per_child=1) as pool:
        runs = {name: pool.submit(record, name, folder) for name in sys.argv[2:] or LOOPS}
    failures = [f"{name}: {run.exception()!r}" for name, run in runs.items() if run.exception()]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
