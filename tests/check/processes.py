"""Memory that two processes share. Usage: processes.py NAME [fixed]"""

import ctypes
import os
import subprocess
import sys
import time

from driver import BYTES, FIXED, call, device, down, made, pinned, start, stream, sync, up

start()
on, x, host = stream(), device(), pinned()


def child_reads_late():
    child = os.fork()
    if child == 0:
        time.sleep(0.3)
        os._exit(int(host[7] == 1))
    if FIXED:
        os.waitpid(child, 0)
    down(host, x, on)
    sync(on)
    FIXED or os.waitpid(child, 0)


def child_reads_early():
    reading, writing = os.pipe()
    down(host, x, on)
    if os.fork() == 0:
        os.read(reading, 1)
        os._exit(int(os.write(os.memfd_create("saved"), host) != BYTES))
    if FIXED:
        sync(on)
    os.write(writing, b".")
    assert os.wait()[1] == 0


class Handle(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 8)]


def importer():
    shared = made("cuIpcOpenMemHandle_v2", Handle.from_buffer_copy(os.read(0, 64)), 0)
    down(host, shared, on)
    if FIXED:
        sync(on)
    os.write(1, b".")
    os.read(0, 1)
    sync(on)


def acknowledged_early():
    handle = Handle()
    up(x, host, on)
    call("cuIpcGetMemHandle", ctypes.byref(handle), x)
    sync(on)
    words = [sys.executable, "-B", __file__, "importer", *sys.argv[2:]]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as other:
        other.stdin.write(bytes(handle))
        other.stdout.read(1)
        up(x, host, on)


globals()[sys.argv[1]]()
