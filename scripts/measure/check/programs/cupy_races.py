"""CuPy programs with one race each, at the marked line. They are run as those of parts.py are."""

import sys

import cupy
import cupyx

FIXED = "fixed" in sys.argv[2:]
N = 1 << 20
first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
host, x, y = cupyx.zeros_pinned(N, "f4"), cupy.ones(N, "f4"), cupy.zeros(N, "f4")
cupy.cuda.Device().synchronize()


def join_if_fixed() -> None:
    if FIXED:
        second.wait_event(first.record())


def holds(array: cupy.ndarray, value: float) -> bool:
    cupy.cuda.Device().synchronize()
    return bool((array.get() == value).all())


def source_refilled() -> bool:
    x.set(host, stream=first)
    if FIXED:
        first.synchronize()
    host[:] += 1  # race
    return holds(x, 0)


def result_read_early() -> bool:
    x.get(stream=first, out=host, blocking=FIXED)
    return bool(host[-1] == 1)  # race


def kernel_before_upload() -> bool:
    cupy.sqrt(y)
    x.set(host, stream=first)
    join_if_fixed()
    with second:
        return holds(cupy.sqrt(x), 0)  # race


def pool_block_reused() -> bool:
    with first:
        temporary = x * 2
    second.wait_event(first.record())
    with second:
        cupy.add(temporary, 1, out=y)
    del temporary
    if FIXED:
        first.wait_event(second.record())
    with first:
        x * 3  # race
    return holds(y, 3)


def interleaved_views() -> bool:
    y[::2] * 2, y[: N // 2] * 2
    with first:
        x[1::2] += 1
    with second:
        doubled = (x[::2] if FIXED else x[: N // 2]) * 2  # race
    return holds(doubled[1], 2 if FIXED else 4)


def raw_kernels() -> bool:
    source = "(float* from, float* to) { to[threadIdx.x] = from[threadIdx.x] + 1; }"
    kernel = cupy.RawKernel(f'extern "C" __global__ void step{source}', "step")
    z = cupy.empty(256, "f4")
    with first:
        kernel((1,), (256,), (x, y))
    join_if_fixed()
    with second:
        kernel((1,), (256,), (y, z))  # race
    return holds(z, 3)


if __name__ == "__main__":
    print("right" if globals()[sys.argv[1]]() else "wrong")
