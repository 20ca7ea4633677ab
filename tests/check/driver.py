"""The fake driver's functions, with as little as possible between them and a program's lines."""

import ctypes
import functools
import sys
from ctypes import byref, c_size_t, c_uint, c_void_p

N = 1 << 16
BYTES = 4 * N
FIXED = "fixed" in sys.argv[2:]
cuda = ctypes.CDLL("libcuda.so")


def call(name, *arguments):
    words = [c_size_t(one) if isinstance(one, int) else one for one in arguments]
    status = getattr(cuda, name)(*words)
    assert status == 0, f"{name} gave {status}"


def made(name, *arguments):
    handle = c_size_t()
    call(name, byref(handle), *arguments)
    return handle.value


def start():
    call("cuInit", 0)
    context = made("cuDevicePrimaryCtxRetain", 0)
    call("cuCtxSetCurrent", context)
    return context


def stream():
    return made("cuStreamCreate", 1)


def device(size=BYTES):
    return made("cuMemAlloc_v2", size)


def pinned(size=BYTES):
    return (ctypes.c_float * (size // 4)).from_address(made("cuMemHostAlloc", size, 0))


def sync(on):
    call("cuStreamSynchronize", on)


def record(on):
    event = made("cuEventCreate", 2)
    call("cuEventRecord", event, on)
    return event


def join(waiter, awaited):
    call("cuStreamWaitEvent", waiter, record(awaited), 0)


def up(to, host, on, size=BYTES):
    call("cuMemcpyHtoDAsync_v2", to, host, size, on)


def down(host, source, on, size=BYTES):
    call("cuMemcpyDtoHAsync_v2", host, source, size, on)


@functools.cache
def kernel(name, parameters):
    declared = ", ".join(f".param {one}" for one in parameters)
    module = made("cuModuleLoadData", f".entry {name}({declared}) {{}}".encode())
    return made("cuModuleGetFunction", module, name.encode())


def launch(name, on, *values, blocks=N // 256):
    values = [c_size_t(one) if isinstance(one, int) else one for one in values]
    kinds = {4: ".u32 a", 8: ".u64 a"}
    sizes = map(ctypes.sizeof, values)
    function = kernel(name, tuple(kinds.get(size, f".b8 a[{size}]") for size in sizes))
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    call("cuLaunchKernel", function, blocks, 1, 1, 256, 1, 1, 0, on, pointers, 0)


def cube(x, y, on, count=N, name="cube", passes=1):
    launch(name, on, x, y, count, c_uint(passes))


READ, WRITE, ATOMIC, TENSOR_MAP = range(4)
TOUCHES = (c_size_t * 1000)()


def touch(on, given, *touches, name="listed"):
    """A kernel that is given those values, and touches each start and size in each way."""
    words = [len(touches), *(word for one in touches for word in one)]
    TOUCHES[: len(words)] = words
    launch(name, on, *given, ctypes.addressof(TOUCHES))


def captured(on, work):
    call("cuStreamBeginCapture_v2", on, 0)
    work()
    graph = c_size_t()
    call("cuStreamEndCapture", on, byref(graph))
    return made("cuGraphInstantiateWithFlags", graph, 0)


HostFunction = ctypes.CFUNCTYPE(None, c_void_p)
KEPT = []


def host_function(on, work):
    KEPT.append(HostFunction(lambda _: work()))
    call("cuLaunchHostFunc", on, KEPT[-1], 0)
