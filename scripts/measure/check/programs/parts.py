"""What the racy programs share. Run as `FILE NAME [fixed]`, each prints `right` or `wrong`.

None is rigged to go wrong, so most are right by luck.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

FIXED = "fixed" in sys.argv[2:]
N = 1 << 20
# Two ranks can share one GPU if they pass for two hosts.
NCCL = {
    "SOCKET_IFNAME": "lo",
    "NET": "Socket",
    "NET_PLUGIN": "none",
    "MNNVL_ENABLE": "0",
    "NVLS_ENABLE": "0",
    "RAS_ENABLE": "0",
}
NCCL |= {f"{way}_DISABLE": "1" for way in ("IB", "P2P", "SHM")}


def on_gpu(*shape: int, value: float = 1.0) -> Tensor:
    tensor = torch.full(shape or (N,), float(value), device="cuda")
    torch.cuda.synchronize()
    return tensor


def pinned(*shape: int, value: float = 1.0) -> Tensor:
    return torch.full(shape or (N,), float(value)).pin_memory()


def holds(tensor: Tensor, value: float) -> bool:
    torch.cuda.synchronize()
    return bool((tensor == value).all())


def in_place(host: Tensor) -> Tensor:
    """The same pinned memory, as a tensor that kernels can be given."""
    view = {"shape": host.shape, "typestr": "<f4", "data": (host.data_ptr(), False), "version": 3}
    return torch.as_tensor(type("View", (), {"__cuda_array_interface__": view})(), device="cuda")


def kernel(source: str) -> Callable[..., None]:
    """From `NAME(PARAMETERS) { BODY }`, in which `i` is the thread. It uses the current stream."""
    import cupy

    body = source.replace("{", "{ size_t i = blockIdx.x * 256 + threadIdx.x;", 1)
    compiled = cupy.RawKernel(f'extern "C" __global__ void {body}', source.split("(")[0])
    compiled.compile()

    def launch(threads: int, *arguments: Tensor | int) -> None:
        words = [one.data_ptr() if isinstance(one, Tensor) else one for one in arguments]
        with cupy.cuda.Stream.from_external(torch.cuda.current_stream()):
            compiled((-(-threads // 256),), (min(threads, 256),), tuple(words))

    return launch


def on_two_ranks(body: Callable[[int], bool]) -> bool:
    if "RANK" in os.environ:
        rank, store = int(os.environ["RANK"]), torch.distributed.FileStore(os.environ["STORE"], 2)
        torch.distributed.init_process_group(
            "nccl", store=store, rank=rank, world_size=2, device_id=torch.device("cuda", 0)
        )
        is_right = body(rank)
        torch.cuda.synchronize()
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
        sys.exit(0 if is_right else 9)
    with tempfile.TemporaryDirectory() as folder:
        shared = (
            os.environ
            | {f"NCCL_{name}": value for name, value in NCCL.items()}
            | {"STORE": f"{folder}/store"}
        )
        ranks = [
            subprocess.Popen(
                [sys.executable, *sys.argv],
                env=shared | {"RANK": rank, "NCCL_HOSTID": f"host-{rank}"},
            )
            for rank in "01"
        ]
        statuses = {rank.wait() for rank in ranks}
    if not statuses <= {0, 9}:
        sys.exit(f"the ranks ended with {statuses}")
    return statuses == {0}


def run(programs: dict[str, Any]) -> None:
    print("right" if programs[sys.argv[1]]() else "wrong")
