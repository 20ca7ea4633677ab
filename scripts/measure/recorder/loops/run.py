"""Runs one loop, with no profiler and no marks. Usage: run.py NAME"""

import sys
from itertools import islice

from measure.recorder.loops import language, others  # noqa: F401
from measure.recorder.loops.models import LOOPS, turn_on_the_gpu

__all__ = ["LOOPS"]

if __name__ == "__main__":
    loop = LOOPS[sys.argv[1]]
    with turn_on_the_gpu():
        for _ in islice(loop.kind(loop.model, False), 14):
            pass
