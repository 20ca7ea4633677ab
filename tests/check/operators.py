"""As races.py, through PyTorch's real dispatcher. It needs PyTorch, and no GPU.

The fake driver's device memory is host memory, so CPU tensors can lie in it. A few operators are
given CPU kernels that launch on the fake driver, through kernel.c.
"""

import ctypes
import os
import subprocess
import sys
import warnings

import torch
from driver import (
    BYTES,
    FIXED,
    READ,
    TOUCHES,
    N,
    call,
    device,
    down,
    join,
    kernel,
    launch,
    made,
    pinned,
    start,
    stream,
    sync,
    up,
)

start()
a, b = stream(), stream()
current, free = [a], []


def tensor(address):
    return torch.frombuffer((ctypes.c_float * N).from_address(address), dtype=torch.float32)


def empty():
    address = free.pop() if free else device()
    report = ctypes.CDLL(None)["_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"]
    report(ctypes.c_size_t(address), ctypes.c_size_t(BYTES), 0, 0, 1)
    return tensor(address)


subprocess.run(
    [
        "cc",
        "-shared",
        "-fPIC",
        __file__.replace("operators.py", "kernel.c"),
        "-o",
        "kernel.so",
        "-lcuda",
        "-L" + os.environ["LD_LIBRARY_PATH"].split(":")[0],
    ],
    check=True,
)
native = ctypes.CDLL("./kernel.so")
values = (ctypes.c_size_t * 2)(0, ctypes.addressof(TOUCHES))
pointers = (ctypes.c_size_t * 2)(ctypes.addressof(values), ctypes.addressof(values) + 8)
# A `PyMethodDef` that takes keywords.
method = (ctypes.c_void_p * 4)(
    ctypes.cast(b"kernel", ctypes.c_void_p), ctypes.cast(native.kernel, ctypes.c_void_p), 3
)
ctypes.pythonapi.PyCFunction_NewEx.restype = ctypes.py_object


def run(result=None, given=0, *reads):
    values[0], TOUCHES[: 1 + 3 * len(reads)] = (
        given,
        [len(reads), *(word for one in reads for word in (*one, READ))],
    )
    plan = kernel("listed", (".u64 a", ".u64 a")), current[0], ctypes.addressof(pointers)
    (ctypes.c_size_t * 3).in_dll(native, "planned")[:] = plan
    return result


warnings.simplefilter("ignore")
kernels = torch.library.Library("aten", "IMPL")
for name, plan in {
    "fill_.Scalar": lambda self, _: run(self, self.data_ptr()),
    "neg": lambda _: run(empty()),
    "neg.out": lambda _, out: run(out),
    "index_select": lambda self, *_: run(empty(), self.data_ptr(), (self.data_ptr() + 64, 4)),
    "_foreach_neg_": lambda _: run(),
    "__rshift__.Scalar": lambda *_: run(empty()),
    "split_with_sizes_copy.out": lambda *_, out: run(),
}.items():
    kernels.impl(
        name, ctypes.pythonapi.PyCFunction_NewEx(method, ctypes.py_object(plan), None), "CPU"
    )
x = empty()


def switch(is_ordered=False):
    if is_ordered:
        join(b, a)
    current[0] = b


def result_of_another_stream():
    """missing_wait"""
    y = x.neg()  # 1
    switch(FIXED)
    y[5:].neg()  # 2


def two_halves():
    """missing_wait"""
    x[N // 2 :].fill_(1)  # 1
    switch()
    (x[: N // 2] if FIXED else x[: N // 2 + 1]).neg()  # 2


def columns():
    """overwritten_in_use"""
    matrix = x.view(-1, 64)
    matrix[:, :32].fill_(1)  # 1
    switch()
    matrix.t()[32 if FIXED else 31 :].fill_(2)  # 2


def other_types():
    """overwritten_in_use"""
    x.view(torch.bfloat16)[:100].neg()  # 1
    switch()
    x.view(torch.int64)[25 if FIXED else 24 :].fill_(0)  # 2


def given_as_out():
    """missing_wait"""
    y = empty()
    torch.neg(x, out=y)  # 1
    switch()
    (x if FIXED else y).neg()  # 2


def lists():
    """missing_wait"""
    y = empty()
    torch._foreach_neg_([x[:10], y])  # 1
    switch()
    (x[10:] if FIXED else y).neg()  # 2


def block_reused():
    """memory_reused"""
    x.neg()  # 1
    free.append(x.data_ptr())
    switch(FIXED)
    tensor(device()).neg()  # 2


def within_a_hook():
    """missing_wait"""

    def pack(saved):
        y = x.neg()  # 1
        switch(FIXED)
        y.neg()  # 2
        return saved

    with torch.autograd.graph.saved_tensors_hooks(pack, lambda saved: saved):
        torch.ones(3, requires_grad=True).sin()


def shifts_only_read():
    """overwritten_in_use"""
    x >> 1  # 1
    switch()
    x >> 2 if FIXED else x.fill_(0)  # 2


def list_given_as_out():
    """missing_wait"""
    y = empty()
    torch.split_with_sizes_copy(x, [N], out=[y])  # 1
    switch()
    (x if FIXED else y).neg()  # 2


def long_capture():
    """missing_wait"""
    call("cuStreamBeginCapture_v2", a, 0)
    for _ in range(5000):
        launch("opaque", a, 0)
    x.fill_(1)
    graph = ctypes.c_size_t()
    call("cuStreamEndCapture", a, ctypes.byref(graph))
    call("cuGraphLaunch", made("cuGraphInstantiateWithFlags", graph, 0), a)  # 1
    down(pinned(), x.data_ptr(), a if FIXED else b)  # 2


def table_of_a_gather():
    """overwritten_in_use"""
    x.index_select(0, torch.tensor([1]))  # 1
    up(x.data_ptr(), pinned(), b, 64 if FIXED else 65)  # 2


def workers_of_a_parallel_operator():
    """early_read"""
    torch.set_num_threads(8)
    host = pinned()
    down(host, x.data_ptr(), a)  # 1
    if FIXED:
        sync(a)
    tensor(ctypes.addressof(host)).sum()  # 2


def odd_tensors_are_passed_over():
    """missing_wait"""
    with torch._subclasses.FakeTensorMode():
        torch.ones(3) + 1
    torch.ones(3, device="meta") + 1
    torch.eye(3).to_sparse() * 2
    torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]) * 2
    torch.func.vmap(torch.sin)(torch.ones(2, 3))
    torch.jit.CompilationUnit("def f(x):\n  return x.sin() + torch.cat([x, x])[0]\n").f(
        torch.ones(2)
    )
    torch.ones(3, requires_grad=True).sin().sum().backward()
    x.fill_(1)  # 1
    switch(FIXED)
    x.neg()  # 2


def after_long_on_one_stream():
    """missing_wait"""
    for _ in range(5000):
        launch("opaque", a, 0)
    switch(True)
    x[N // 2 :].fill_(1)  # 1
    current[0] = a
    (x[: N // 2] if FIXED else x).neg()  # 2


def just_before_a_second_stream():
    """missing_wait"""
    y = empty()
    for _ in range(5000):
        x.fill_(1)  # 1
    down(pinned(), (y if FIXED else x).data_ptr(), b)  # 2


globals()[sys.argv[1]]()
