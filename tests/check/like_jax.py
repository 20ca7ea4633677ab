"""A loop that waits as JAX does, with no CUDA call. The test supplies the package `jax`."""

import ctypes
import os
import subprocess

from driver import cube, device, start, stream
from jax._src.api import block_until_ready, device_get

# The agent knows JAX by a library that is loaded from this folder.
os.makedirs("jaxlib", exist_ok=True)
subprocess.run(["cc", "-shared", "-o", "jaxlib/xla.so", "-x", "c", os.devnull], check=True)
ctypes.CDLL(os.path.abspath("jaxlib/xla.so"))
start()
on, x = stream(), device()
for _ in range(12):
    cube(x, x, on, 32)
    block_until_ready()
    cube(x, x, on, 32, name="_Z4cubePfS_mj")
    device_get()
