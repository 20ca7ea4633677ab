"""Runs one loop, with no profiler and no marks. Usage: run.py NAME"""

import fcntl
import sys
from itertools import islice

import language  # noqa: F401
import others  # noqa: F401
import torch
from kit import LOOPS

if __name__ == "__main__":
    loop = LOOPS[sys.argv[1]]
    torch.cuda.synchronize()
    # Processes take turns on the GPU, and start up side by side.
    with open(__file__, "rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        for _ in islice(loop.kind(loop.model, False), 14):
            pass
        torch.cuda.synchronize()
        fcntl.flock(turn, fcntl.LOCK_UN)
