"""As races.py, for kernels whose bytes only a measurement shows."""

import ctypes
import sys
from ctypes import addressof, c_size_t

from driver import (
    ATOMIC,
    BYTES,
    FIXED,
    READ,
    WRITE,
    N,
    call,
    captured,
    device,
    down,
    pinned,
    start,
    stream,
    sync,
    touch,
    up,
)

start()
a, b, host, x, y = stream(), stream(), pinned(), device(), device()
ROW = BYTES // 64


def scatter(on, *rows):
    touch(on, [x], *((x + row * ROW, ROW, WRITE) for row in rows))


def row_of_a_scatter():
    """missing_wait"""
    scatter(a, 25, 29)
    sync(a)
    scatter(a, 5, 9)  # 1
    down(host, x + (7 if FIXED else 9) * ROW, b, ROW)  # 2


def rows_of_two_scatters():
    """overwritten_in_use"""
    scatter(a, 1, 3, 5)  # 1
    scatter(b, 0, 2, 4 if FIXED else 5)  # 2


def one_byte_in_common():
    """overwritten_in_use"""
    touch(a, [x], (x + 100, 1001, READ))  # 1
    up(x + (1101 if FIXED else 1100), host, b, 50)  # 2


def once_after_many_launches():
    """missing_wait"""
    for _ in range(6000):
        touch(a, [x, y], (x, BYTES, READ), (y, BYTES, WRITE))  # 1
    down(host, x if FIXED else y, b)  # 2


def through_a_table_of_addresses():
    """missing_wait"""
    z = device()
    touch(a, [y], (y, 8, READ), (x, BYTES, WRITE))  # 1
    down(host, z if FIXED else x, b)  # 2


def atomics_against_a_read():
    """missing_wait"""
    touch(a, [x], (x, 4, ATOMIC))  # 1
    touch(b, [x], (x, 4, ATOMIC if FIXED else READ))  # 2


def pinned_slot_refilled():
    """source_overwritten"""
    touch(a, [addressof(host)], (addressof(host) + BYTES // 2, BYTES // 2, READ))  # 1
    host[0] = 1
    host[N // 2 - (1 if FIXED else 0)] = 2  # 2


def pinned_result_read_early():
    """early_read"""
    touch(a, [addressof(host)], (addressof(host), 4, READ if FIXED else WRITE))  # 1
    return host[0]  # 2


def replay_of_a_scatter():
    """missing_wait"""
    graph = captured(a, lambda: scatter(a, 5, 9))
    call("cuGraphLaunch", graph, a)  # 1
    down(host, x + (7 if FIXED else 9) * ROW, b, ROW)  # 2


def leftover_in_padding():
    """missing_wait"""
    up(x, host, a)  # 1
    touch(b, [(c_size_t * 3)(0, y, x)], (y if FIXED else x, 4, READ))  # 2


def block_of_pytorchs_allocator():
    """memory_reused"""
    report = ctypes.CDLL(None)["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
    report(c_size_t(x), c_size_t(ROW), 0, 0, 1)
    touch(a, [x], (x, ROW, READ))  # 1
    report(c_size_t(x), ctypes.c_long(-ROW), 0, 0, 1)
    other = x + (ROW if FIXED else 0)
    report(c_size_t(other), c_size_t(ROW), 0, 0, 1)
    up(other, host, b, ROW)  # 2


globals()[sys.argv[1]]()
