"""What a checked program must still be able to do. Usage: habits.py NAME"""

import ctypes
import faulthandler
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time

from driver import (
    ATOMIC,
    BYTES,
    READ,
    TENSOR_MAP,
    WRITE,
    N,
    call,
    cuda,
    device,
    down,
    kernel,
    made,
    pinned,
    record,
    start,
    stream,
    sync,
    touch,
    up,
)

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def in_flight():
    start()
    on, host = stream(), pinned()
    down(host, device(), on)
    return on, host


def race():
    return in_flight()[1][0]


def echo_and_fail():
    sync(in_flight()[0])
    print(sys.stdin.read(), sys.argv[2:])
    sys.exit(7)


def crash_with_early_handler():
    faulthandler.enable()
    race()
    ctypes.string_at(8)


def crash_with_late_handler():
    _, host = in_flight()
    faulthandler.enable()
    print(host[0], flush=True)
    ctypes.string_at(8)


def crash_with_no_handler():
    in_flight()
    ctypes.string_at(8)


def own_handlers():
    _, host = in_flight()
    for number in signal.SIGSEGV, signal.SIGTRAP:
        signal.signal(number, lambda number, _: print("handled", number))
    subprocess.run(["true"], check=True)
    for number in signal.SIGSEGV, signal.SIGTRAP:
        signal.raise_signal(number)
    return host[0]


def killed():
    race()
    os.kill(os.getpid(), signal.SIGKILL)


def interrupted():
    race()
    signals = []
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, lambda number, _: signals.append(number))
    print("ready", flush=True)
    deadline = time.monotonic() + 60
    while not signals and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.6)
    print(signals)


def forks():
    on, host = in_flight()
    sync(on)
    if os.fork() == 0:
        os._exit(int(host[0] == 1))
    assert os.wait()[1] == 0


def ranks():
    for _ in range(2):
        if os.fork() == 0:
            race()
            os._exit(0)
        os.wait()
    subprocess.run([sys.executable, __file__, "race"], check=True)


def repeats():
    start()
    on, host, x = stream(), pinned(), device()
    for step in range(50):
        up(x, host, on)
        host[0] = step


def threads_share_pages():
    """Each has its own floats in every page, and waits for its own copies."""
    context, host = start(), pinned()

    def work(first):
        call("cuCtxSetCurrent", context)
        on, x, null = stream(), device(), os.memfd_create("null")
        own = (ctypes.c_float * 8).from_buffer(host, 4 * first)
        for step in range(300):
            ctypes.memmove(own, (ctypes.c_float * 8)(step), 32)
            up(x, own, on, 32)
            down(own, x, on, 32)
            sync(on)
            assert own[0] == step and os.pwrite(null, own, 0) == 32
        done.append(first)

    done = []
    threads = [threading.Thread(target=work, args=(8 * index,)) for index in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert len(done) == 4


def thread_for_each_job():
    context, host, x = start(), pinned(), device()

    def job():
        call("cuCtxSetCurrent", context)
        up(x, host, 2, 4)
        sync(2)

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(4000):
        thread = threading.Thread(target=job)
        thread.start()
        thread.join()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 20_000


def clears_the_temporary_folder():
    sync(in_flight()[0])
    shutil.rmtree(os.environ["INFLIGHT_AGENT_FOLDER"])
    time.sleep(1.5)


def interrupted_in_its_own_group():
    os.setpgid(0, 0)
    interrupted()


def never_waits():
    start()
    on, host, x = stream(), pinned(), device()
    for index in range(5000):
        up(x, ctypes.byref(host, 4 * index), on, 4)


def two_readers():
    start()
    x = device()
    for _ in range(2):
        touch(stream(), [x], (x, BYTES, READ))
    if "dies" in sys.argv:
        os._exit(0)


def through_a_tensor_map():
    start()
    x = device()
    touch(stream(), [x], (x, BYTES, TENSOR_MAP))
    down(pinned(), x, stream())


def meet_at_a_flag():
    start()
    flag, data = device(), device()
    for how in READ, WRITE:
        kernel(f"listed{how}", (".u64 a",) * 3)
    for how in READ, WRITE:
        touch(stream(), [flag, data], (flag, 4, ATOMIC), (data, BYTES, how), name=f"listed{how}")


def long_on_one_stream():
    start()
    on, x = stream(), device()
    for _ in range(100):
        touch(on, [x], (x, BYTES, WRITE))
    assert cuda.fake_patched_modules() == 0


def event_handle_is_reused():
    start()
    on, host = stream(), pinned()
    destroyer = threading.Thread(target=call, args=("cuEventDestroy_v2", record(on)))
    destroyer.start()
    time.sleep(0.1)
    up(device(), host, on)
    sent = record(on)
    destroyer.join()
    call("cuEventSynchronize", sent)
    host[0] = 1


def only_starts():
    start()


def profiler_finalizes():
    _, host = in_flight()
    ctypes.CDLL(None).cuptiFinalize()
    return host[0]


def profiler_finalizes_unseen():
    in_flight()
    cuda.cuptiFinalize()


def start_a_racing_child():
    """After a clean run of its own, in each way that loses the agent's variables."""
    sync(in_flight()[0])
    words = [sys.executable, "-B", __file__, "race"]
    bare = {"LD_LIBRARY_PATH": os.environ["LD_LIBRARY_PATH"]}
    c_words = [word.encode() for word in words]
    how = sys.argv[2]
    if how == "env":
        subprocess.run(
            ["env", "-i", f"LD_LIBRARY_PATH={bare['LD_LIBRARY_PATH']}", *words], check=True
        )
    elif how == "own_preload":
        subprocess.run(words, env=bare | {"LD_PRELOAD": "libm.so.6"}, check=True)
    elif how == "spawn":
        os.waitpid(os.posix_spawn(words[0], words, bare), 0)
    elif how == "execle":
        entries = (ctypes.c_char_p * 2)(f"LD_LIBRARY_PATH={bare['LD_LIBRARY_PATH']}".encode())
        ctypes.CDLL(None).execle(c_words[0], *c_words, b"and", b"more", None, entries)
    elif how == "system":
        os.environ.clear()
        os.environ.update(bare)
        os.system(" ".join(words))
    elif how == "background":
        os.system(f"(sleep 0.5; {' '.join(words)}) &")
    else:
        subprocess.run(words, env=os.environ | {"CUDA_INJECTION64_PATH": "other.so"}, check=True)


def loses_the_preload():
    os.environ["LD_PRELOAD"] = ""
    os.system(f"{sys.executable} -B {__file__} race")


def leaves_a_process_running():
    sync(in_flight()[0])
    os.system("sleep 8 >/dev/null 2>&1 &")


def only_a_graph_built_by_hand():
    on, _ = in_flight()
    graph = made("cuGraphCreate", 0)
    made("cuGraphAddEmptyNode", graph, 0, 0)
    call("cuGraphLaunch", made("cuGraphInstantiateWithFlags", graph, 0), on)
    sync(on)


def known_writer(host, size):
    ctypes.memset(host, 1, size)


def two_writers():
    start()
    on, host = stream(), pinned()
    up(device(), host, on)
    known_writer(host, int(sys.argv[2]))
    if sys.argv[3:]:
        host[int(sys.argv[3])] = 2
    sync(on)


def known_upload(x, on):
    up(x, (ctypes.c_float * N)(), on)


def two_uploads():
    start()
    on, x = stream(), device()
    up(x, (ctypes.c_float * N)(), on)
    known_upload(x, on)
    down(pinned(BYTES), x, stream())


def many_lines():
    """Each is a race of its own, unless one wait would remove them all."""
    start()
    on, x = stream(), device()
    names = {"up": up, "x": x, "on": on, "sync": sync, "hosts": [pinned(4096) for _ in range(700)]}
    uploads = [f"up(x, hosts[{at}], on, 4096)" for at in range(700)]
    writes = [f"hosts[{at}][0] = 1" for at in range(700)]
    pairs = [f"{upload}\n{writes[at]}" for at, upload in enumerate(uploads)]
    lines = uploads + writes if "together" in sys.argv else pairs
    exec(compile("\n".join(lines), "many.py", "exec"), names)


def reads_too_early():
    start()
    on, x, host = stream(), device(), pinned()
    ctypes.memset(host, 1 if "same" in sys.argv else 0, BYTES)
    call("cuMemsetD8Async", x, 1, BYTES, on)
    down(host, x, on)
    print(sys.stdin.read(), host[0] != 0)
    sync(on)


def many_streams():
    start()
    x, host = device(), (ctypes.c_float * 1)()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for index in range(8000):
        up(x + 4 * index, host, stream(), 4)
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    assert grown < 60_000, grown
    os._exit(0)


globals()[sys.argv[1]]()
