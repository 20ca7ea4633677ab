"""Times rounds of a loop, and prints their nanoseconds. Each round is an NVTX range.

Usage: overhead.py NAME [TRACE]. torch.profiler then records them into TRACE.
"""

import contextlib
import json
import sys
import time
from itertools import islice
from typing import Any

import torch

from measure.recorder.loops.language import decodes_a_token
from measure.recorder.loops.models import (
    Steps,
    Trainer,
    image_model,
    images,
    language_model,
    tokens,
    turn_on_the_gpu,
)

ROUNDS = 6


def training() -> Steps:
    trainer, host = Trainer(image_model("resnet50")), images().cpu().pin_memory()
    while True:
        yield trainer.step(host.cuda(non_blocking=True)).item()


def generating() -> Steps:
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = language_model("llama", 8).bfloat16().eval()
    while True:
        yield model.generate(tokens(1, 32), min_new_tokens=16, max_new_tokens=16, do_sample=False)


def one_round(steps: Steps, count: int) -> int:
    start = time.perf_counter_ns()
    list(islice(steps, count))
    torch.cuda.synchronize()
    return time.perf_counter_ns() - start


def main() -> None:
    loops = {
        "training": (training(), 3),
        "generating": (generating(), 1),
        "launching": (decodes_a_token("transformer", False), 10),
    }
    (steps, count), times = loops[sys.argv[1]], []
    profiler: Any = torch.profiler.profile() if sys.argv[2:] else contextlib.nullcontext()
    with turn_on_the_gpu():
        one_round(steps, 2 * count)
        with profiler:
            for _ in range(ROUNDS):
                with torch.cuda.nvtx.range("round"):
                    times.append(one_round(steps, count))
    for path in sys.argv[2:]:
        profiler.export_chrome_trace(path)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
