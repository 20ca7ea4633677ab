"""CuPy programs with one race each, at the marked line. Usage: cupy_races.py NAME [fixed]"""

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


def source_refilled() -> None:
    x.set(host, stream=first)
    if FIXED:
        first.synchronize()
    host[:] += 1  # race


def result_read_early() -> None:
    x.get(stream=first, out=host, blocking=FIXED)
    print(host[-1])  # race


def kernel_before_upload() -> None:
    x.set(host, stream=first)
    join_if_fixed()
    with second:
        cupy.sqrt(x)  # race


def pool_block_reused() -> None:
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


def interleaved_views() -> None:
    with first:
        x[1::2] += 1
    with second:
        cupy.exp(x[::2] if FIXED else x[: N // 2])  # race


def raw_kernels() -> None:
    source = "(float* from, float* to) { to[threadIdx.x] = from[threadIdx.x] + 1; }"
    kernel = cupy.RawKernel(f'extern "C" __global__ void step{source}', "step")
    with first:
        kernel((1,), (256,), (x, y))
    join_if_fixed()
    with second:
        kernel((1,), (256,), (y, cupy.empty(256, "f4")))  # race


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    cupy.cuda.Device().synchronize()
