"""Programs for `inflight diagnose` to record. Usage: loops.py NAME"""

import ctypes
import gc
import itertools
import os
import queue
import signal
import subprocess
import sys
import threading
import time

from driver import call, cube, cuda, device, down, pinned, start, stream, sync, up

start()
on, x, host = stream(), device(), pinned()


def step():
    up(x, host, on)
    time.sleep(0.01)
    cube(x, x, on, 32)
    for _ in range(3):
        cube(x, x, on, 32, name="_Z4cubePfS_mj")
    sync(on)


def pauses(count=12):
    time.sleep(0.2)
    for _ in range(count):
        step()
    print("its own output")


def for_ever():
    for number in itertools.count():
        step()
        if number == 40:
            print("running", flush=True)


def outlasts_the_recording():
    pauses(80)
    sys.stdin.readline()
    sys.exit(7)


def killed():
    pauses()
    time.sleep(1)
    os.kill(os.getpid(), signal.SIGKILL)


def forks():
    pauses(6)
    if os.fork() == 0:
        sys.exit()
    os.wait()
    pauses(6)


def ranges():
    """Takes the two functions that it needs as NVTX's headers do."""
    slots = (ctypes.c_size_t * 16)()
    table = (ctypes.c_size_t * 16)(*(ctypes.addressof(slots) + 8 * at for at in range(16)))

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, *[ctypes.POINTER(ctypes.c_size_t)] * 2)
    def find(module, out, size):
        out[0] = ctypes.addressof(table)
        ctypes.cast(size, ctypes.POINTER(ctypes.c_uint))[0] = 16
        return module == 1

    exports = (ctypes.c_size_t * 2)(16, ctypes.cast(find, ctypes.c_void_p).value)
    give = ctypes.CFUNCTYPE(ctypes.c_size_t, ctypes.c_uint)(lambda _: ctypes.addressof(exports))
    ctypes.CDLL(os.environ["NVTX_INJECTION64_PATH"]).InitializeInjectionNvtx2(give)
    push, pop = (ctypes.CFUNCTYPE(ctypes.c_int)(slots[at]) for at in (9, 11))
    for number in range(8):
        push(f"batch {number}".encode())
        for _ in range(3):
            step()
        pop()


def launcher():
    time.sleep(1)
    for name in "profiles_itself", "for_ever":
        subprocess.run([sys.executable, "-B", __file__, name], check=False)


def saves_at_the_end():
    pauses()
    time.sleep(1)
    down(host, x, on)


def exits_at_once():
    for _ in range(12):
        up(x, host, on)
        sync(on)
    os._exit(0)


def killed_at_once():
    up(x, host, on)
    os.kill(os.getpid(), signal.SIGKILL)


def reuses_descriptors():
    pauses(6)
    os.closerange(3, 256)
    files = [os.open(f"own-{number}", os.O_WRONLY | os.O_CREAT) for number in range(8)]
    pauses(6)
    time.sleep(0.3)
    assert all(os.fstat(file).st_size == 0 for file in files)


def loses_its_folder():
    pauses()
    os.rmdir("out")
    os.symlink("/dev/full", "out")


def no_work():
    call("cuCtxSynchronize")


def profiles_itself():
    pauses(2)
    ctypes.CDLL(None).cuptiSubscribe(ctypes.byref(ctypes.c_size_t()), 8, 0)


def profiles_itself_unseen():
    pauses(2)
    time.sleep(0.3)
    cuda.cuptiActivityDisable(10)
    pauses(120)


def repeat(work):
    time.sleep(0.2)
    for _ in range(20):
        work()
        cube(x, x, on, 32)
        cube(x, x, on, 32, name="_Z4cubePfS_mj")
        sync(on)


def collects():
    kept = [[] for _ in range(300_000)]

    def collect():
        gc.collect()

    repeat(collect)
    return kept


def computes():
    def total():
        return sum(range(2_000_000))

    repeat(total)


def shares_the_gil():
    def hold():
        while True:
            sum(range(1_000_000))

    threading.Thread(target=hold, daemon=True).start()
    # Even on a busy machine, the other thread then gets to take the GIL.
    repeat(lambda: time.sleep(0.002))


def waits_for_a_thread():
    asked, made = queue.Queue(), queue.Queue()

    def make():
        while asked.get():
            sum(range(2_000_000))
            made.put(1)

    threading.Thread(target=make, daemon=True).start()
    repeat(lambda: (asked.put(1), made.get()))


globals()[sys.argv[1]]()
