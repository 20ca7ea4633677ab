"""Programs with one race each, between the lines marked 1 and 2. Usage: races.py NAME [fixed]

A docstring gives the kind of race. With `fixed`, there is none.
"""

import ctypes
import mmap
import os
import signal
import socket
import sys
import threading
from ctypes import addressof, byref, c_size_t

from driver import (
    BYTES,
    FIXED,
    N,
    call,
    cube,
    cuda,
    device,
    down,
    host_function,
    join,
    made,
    pinned,
    record,
    start,
    stream,
    sync,
    up,
)

start()
a, b, host, x, y = stream(), stream(), pinned(), device(), device()
libc = ctypes.CDLL(None)


def sync_if_fixed():
    if FIXED:
        sync(a)


def join_if_fixed():
    if FIXED:
        join(b, a)


def refill():
    """source_overwritten"""
    up(x, host, a)  # 1
    assert host[5] == host[N - 1]
    sync_if_fixed()
    host[N - 1] = 1  # 2


def event_recorded_too_early():
    """early_read"""
    early = record(a)
    down(host, x, a)  # 1
    call("cuEventSynchronize", record(a) if FIXED else early)
    return host[0]  # 2


def query_that_failed():
    """early_read"""
    down(host, x, a)  # 1
    done = c_size_t(record(a))
    while cuda.cuEventQuery(done) and FIXED:
        pass
    return host[0]  # 2


def tables_on_one_page():
    """source_overwritten"""
    up(x, host, a, 64)  # 1
    host[16:32] = range(16)
    host[16 if FIXED else 15] = 7  # 2
    assert host[17:32] == list(range(1, 16))


def read_beside_a_download():
    """early_read"""
    down(byref(host, 64), x, a, 64)  # 1
    host[15] = host[32] = 3
    return host[32 if FIXED else 31]  # 2


def busy_page():
    """source_overwritten"""
    up(x, host, a, 64)  # 1
    for _ in range(100):
        ctypes.memset(byref(host, 64), 0, 4000)
    host[16 if FIXED else 0] = 7
    sync(a)


def columns():
    """source_overwritten"""
    rows = (c_size_t * 16)(0, 0, 1, addressof(host), 0, 0, 1024, 0, 0, 2, 0, x, 0, 512, 512, 8)
    call("cuMemcpy2DAsync_v2", rows, a)  # 1
    host[3 * 256 + (128 if FIXED else 127)] = 1  # 2


def written_to_a_file():
    """early_read"""
    down(host, x, a)  # 1
    sync_if_fixed()
    assert os.write(os.memfd_create("saved"), host) == BYTES  # 2


def written_by_stdio():
    """early_read"""
    libc.fopen.restype = c_size_t
    file = c_size_t(libc.fopen(b"/dev/null", b"w"))
    down(host, x, a)  # 1
    sync_if_fixed()
    assert libc.fwrite(host, c_size_t(4), c_size_t(N), file) == N  # 2


def received_into_the_source():
    """source_overwritten"""
    ours, theirs = socket.socketpair()
    theirs.send(bytes(4096 if FIXED else 4097))
    up(x, byref(host, 4096), a, 4096)  # 1
    assert ours.recvmsg_into([bytearray(0), host])[0] >= 4096  # 2


def thread_that_blocks_signals():
    """source_overwritten"""

    def refill():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        host[0] = 1  # 2

    up(x, host, a)  # 1
    sync_if_fixed()
    thread = threading.Thread(target=refill)
    thread.start()
    thread.join()


def registered_block_of_malloc():
    """early_read"""
    libc.malloc.restype = c_size_t
    block = (ctypes.c_float * N).from_address(libc.malloc(c_size_t(BYTES << 8)))
    call("cuMemHostRegister_v2", block, BYTES << 8, 0)
    down(block, x, a)  # 1
    sync_if_fixed()
    return block[0]  # 2


def unregistered_in_flight():
    """freed_in_flight"""
    block = (ctypes.c_char * BYTES).from_buffer(mmap.mmap(-1, BYTES))
    call("cuMemHostRegister_v2", block, BYTES, 0)
    up(x, block, a)  # 1
    sync_if_fixed()
    call("cuMemHostUnregister", block)  # 2
    block[0] = 1


def pool_frees_on_another_stream():
    """freed_in_flight"""
    block = made("cuMemAllocAsync", BYTES, b)
    join(a, b)
    up(block, host, a)  # 1
    join_if_fixed()
    call("cuMemFreeAsync", block, b)  # 2


def host_function_on_another_stream():
    """early_read"""
    down(host, x, a)  # 1
    host_function(a if FIXED else b, lambda: host[0])  # 2
    sync(b)
    sync(a)


def host_function_fills_the_source():
    """source_overwritten"""
    for _ in range(2):
        host_function(a, lambda: ctypes.memset(host, 0, BYTES))
        up(x, host, a)  # 1
    sync_if_fixed()
    host[0] = 1  # 2
    sync(a)


def graph_input():
    """source_overwritten"""
    call("cuStreamBeginCapture_v2", a, 0)
    up(x, host, a)
    graph = c_size_t()
    call("cuStreamEndCapture", a, byref(graph))
    host[0] = 1
    call("cuGraphLaunch", made("cuGraphInstantiateWithFlags", graph, 0), a)  # 1
    sync_if_fixed()
    host[0] = 2  # 2


def kernel_before_upload():
    """missing_wait"""
    up(x, host, a)  # 1
    join_if_fixed()
    cube(x, y, b)  # 2


def blocking_pageable_upload():
    """missing_wait"""
    call("cuMemcpyHtoD_v2", x, host if FIXED else bytes(BYTES), BYTES)  # 1
    cube(x, y, b)  # 2


def upload_of_a_download():
    """missing_wait"""
    down(host, x, a)  # 1
    join_if_fixed()
    up(y, host, b)  # 2


def write_learnt_afterwards():
    """missing_wait"""
    z = device()
    cube(x, y, a)  # 1
    cube(x if FIXED else y, z, b)  # 2
    call("cuCtxSynchronize")


def in_place_teaches_nothing_of_inputs():
    """overwritten_in_use"""
    z = device()
    cube(z, z, a)
    sync(a)
    cube(x, y, a)  # 1
    cube(x, z if FIXED else y, b)  # 2
    call("cuCtxSynchronize")


def second_half_of_a_typed_buffer():
    """missing_wait"""
    up(x + BYTES // 2, host, a, BYTES // 2)  # 1
    cube(x, y, b, N // 2 if FIXED else N, name="_Z4cubePKfPfmj")  # 2


def one_kernel_twice_with_no_size():
    """missing_wait"""
    z = device()
    cube(x, y, a, 32)  # 1
    if FIXED:
        join(b, a)
    cube(y, z, b, 32)  # 2
    call("cuCtxSynchronize")


def graph_on_two_streams():
    """missing_wait"""
    call("cuStreamBeginCapture_v2", a, 0)
    up(x, host, a)
    graph = c_size_t()
    call("cuStreamEndCapture", a, byref(graph))
    executable = made("cuGraphInstantiateWithFlags", graph, 0)
    call("cuGraphLaunch", executable, a)
    call("cuGraphLaunch", executable, b)  # 1
    down(pinned(), x, b if FIXED else a)  # 2


def seed_set_before_a_capture():
    """overwritten_in_use"""
    name = "_ZN2at6native4cubeINS0_11FillFunctorIlEEEE" if FIXED else "cube"
    y = device(512)
    cube(x, y, a, 1, name=name)  # 1
    call("cuStreamBeginCapture_v2", a, 0)
    call("cuStreamEndCapture", a, byref(c_size_t()))
    up(y, host, b, 8)  # 2


def unmapped_in_use():
    """freed_in_flight"""
    block = (ctypes.c_char * BYTES).from_buffer(mmap.mmap(-1, BYTES))
    call("cuMemMap", block, BYTES, 0, 1, 0)
    cube(addressof(block), y, a)  # 1
    sync_if_fixed()
    call("cuMemUnmap", block, BYTES)  # 2


globals()[sys.argv[1]]()
