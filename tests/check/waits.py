"""Loops whose waits are marked with their verdicts. Usage: waits.py NAME"""

import ctypes
import os
import sys
import time

from driver import BYTES, call, cube, device, down, join, pinned, start, stream, sync, up

start()
on, side, x, y, staging, result = stream(), stream(), device(), device(), pinned(), pinned()
number = ctypes.c_float()


def two_waits_look_alike(step):
    staging[0] = step
    up(x, staging, on)
    sync(on)  # needless
    cube(x, y, on)
    down(result, y, on)
    sync(on)  # guards
    return result[0]


def either_will_do(step):
    staging[0] = step
    up(x, staging, on)
    cube(x, y, on)
    sync(on)  # needless
    call("cuCtxSynchronize")  # needless


def logging_guards_the_staging_buffer(step):
    staging[0] = step
    up(x, staging, on)
    cube(x, y, on)
    down(ctypes.byref(number), y, on, 4)  # guards


def value_and_needless_copies(_):
    up(x, staging, on)
    cube(x, y, on)
    down(result, y, on)
    down(ctypes.byref(number), y, on, 4)  # value


def value_or_wait(step):
    staging[0] = step
    up(x, staging, on)
    sync(on)  # needless
    down(ctypes.byref(number), y, on, 4)  # value


def between_streams(_):
    join(side, on)
    call("cuMemsetD8Async", x, 0, BYTES, side)
    sync(side)  # guards
    cube(x, y, on)


def only_when_timed(_):
    cube(x, y, on)
    if "INFLIGHT_AGENT_WINDOW" in os.environ:
        sync(on)  # undecided


def value_beside_work_that_is_not_followed(step):
    for index in range(0 if step else 5000):
        up(x, ctypes.byref(staging, 4 * index), on, 4)
    down(ctypes.byref(number), y, on, 4)  # undecided


for step in range(20):
    globals()[sys.argv[1]](step)
    time.sleep(0.002)
call("cuCtxSynchronize")
