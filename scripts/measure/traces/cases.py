"""Keeps each loop's steps with no profiler, and its trace."""

import gzip
import json
import runpy
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice, pairwise, product
from pathlib import Path
from typing import Any

import torch
import torchvision

from measure.harness.cases import case
from measure.harness.commands import ROOT
from measure.harness.recording import Recording
from measure.traces.loops import Batches, train

# docs/diagnose.md lists the models that the diagnosis was developed on.
UNSEEN_MODELS = ["densenet121", "mobilenet_v3_large", "squeezenet1_1"]
PLANTED = [
    [],
    ["slow_loader"],
    ["pinning_in_step"],
    ["pageable_upload"],
    ["pageable_download"],
    ["scalar_readbacks"],
    ["many_small_copies"],
    ["copy_not_overlapped"],
    ["slow_loader", "scalar_readbacks"],
    ["pageable_upload", "pageable_download"],
]
STORY = ["slow_loader", "pageable_upload", "scalar_readbacks"]
PUZZLES = [["pageable_download"], [], ["many_small_copies"]]
WARM_UPS, TIMED, TRACED = 6, 11, 4
LONGEST_KERNEL_NAME = 80
# The rest are large, or name the machine.
ARGUMENTS = {"device", "stream", "correlation", "bytes", "name", "labels", "sort_index"}

Loop = Callable[[], Iterator[object]]


def timed(loop: Loop) -> list[int]:
    ends = []
    for _ in islice(loop(), WARM_UPS + TIMED):
        ends.append(torch.cuda.Event(enable_timing=True))
        ends[-1].record()
    torch.cuda.synchronize()
    return [round(start.elapsed_time(end) * 1e6) for start, end in pairwise(ends[WARM_UPS - 1 :])]


def is_detail(event: dict[str, Any]) -> bool:
    """Most of a file: arrows, queries, and operators that only say who made a call."""
    if event.get("cat") == "cuda_runtime":
        return "Attribute" in event["name"]
    return event.get("cat") in {"ac2g", "fwdbwd", "cpu_op"} and "pin_memory" not in event["name"]


def traced(loop: Loop, *, for_readers: bool) -> bytes:
    plan = torch.profiler.schedule(wait=2, warmup=2, active=TRACED, repeat=1)
    with torch.profiler.profile(schedule=plan) as profiler:
        for _ in islice(loop(), 4 + TRACED):
            profiler.step()
    torch.cuda.synchronize()
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        whole = json.loads(Path(folder, "trace.json").read_bytes())
    events = [event for event in whole["traceEvents"] if for_readers or not is_detail(event)]
    for event in events:
        event["args"] = {key: event["args"][key] for key in ARGUMENTS & set(event.get("args", {}))}
        if event.get("cat") == "kernel":
            event["name"] = event["name"][:LONGEST_KERNEL_NAME]
    gpus = [{"id": gpu["id"], "name": gpu["name"]} for gpu in whole.get("deviceProperties", [])]
    kept = {"deviceProperties": gpus, "traceEvents": events}
    return gzip.compress(json.dumps(kept, separators=(",", ":")).encode(), mtime=0)


def overlap_loops() -> dict[str, Loop]:
    lesson = runpy.run_path(str(ROOT / "examples/stream_overlap/lesson.py"))
    sources = {"pageable": lesson["pageable"], "pinned": lesson["pageable"].pin_memory()}

    def repeat(source: torch.Tensor, stream: torch.cuda.Stream) -> Iterator[object]:
        # The default, as in the lesson. The training loops change it.
        torch.set_float32_matmul_precision("highest")
        while True:
            yield lesson["copy_then_compute"](source, stream)

    return {
        f"overlap/{memory}_{stream}": partial(repeat, sources[memory], lesson[stream])
        for memory, stream in product(sources, ["main", "side"])
    }


def training_loops() -> dict[str, Loop]:
    data = Batches()
    models = {
        name: torchvision.models.get_model(name).cuda() for name in [*UNSEEN_MODELS, "resnet18"]
    }
    cases = [(f"planted/{name}", name, faults) for name, faults in product(UNSEEN_MODELS, PLANTED)]
    cases += [("story", "resnet18", STORY[fixed:]) for fixed in range(len(STORY) + 1)]
    loops: dict[str, Loop] = {
        f"{group}/{'+'.join(faults) or 'healthy'}": partial(train, models[name], data, faults)
        for group, name, faults in cases
    }
    for number, faults in enumerate(PUZZLES, 1):
        loops[f"puzzle/{number}"] = partial(train, models["resnet18"], data, faults)
    return loops


@case("traces")
def measure(recording: Recording) -> None:
    loops = overlap_loops() | training_loops()
    # All are timed first, since a profiler that has been attached may go on slowing the host.
    for name, loop in loops.items():
        recording.samples(name, "", "host", timed(loop))
    for name, loop in loops.items():
        recording.trace(name, traced(loop, for_readers=not name.startswith("planted/")))
