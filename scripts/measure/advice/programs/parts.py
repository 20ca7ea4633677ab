"""What the loops share. Each prints its mean step in nanoseconds."""

import fcntl
import time
from collections.abc import Callable

import torch


def loop(step: Callable[[int], object], steps: int = 30, warm_up: int = 5) -> None:
    torch.cuda.synchronize()
    # Processes take turns on the GPU, and start up side by side.
    with open(torch.__file__, "rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for number in range(warm_up + steps):
            if number == warm_up:
                torch.cuda.synchronize()
                start = time.perf_counter_ns()
            step(number)
        torch.cuda.synchronize()
        print((time.perf_counter_ns() - start) // steps)
        # A loader's workers have the file open too, so closing it is not enough.
        fcntl.flock(turn, fcntl.LOCK_UN)
