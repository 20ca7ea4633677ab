"""A Triton kernel takes the sequence length as a constexpr, so each new length compiles it.

The fix is to pass the length as an ordinary argument.
https://github.com/sgl-project/sglang/pull/40371
"""

import os
import tempfile

import torch
import triton
import triton.language as tl
from parts import loop
from torch import nn

folder = tempfile.TemporaryDirectory()
os.environ["TRITON_CACHE_DIR"] = folder.name


@triton.jit
def add_positions(out: tl.tensor, table: tl.tensor, length: tl.constexpr) -> None:
    row = tl.program_id(0)
    columns = tl.arange(0, 4096)
    place = out + row * 4096 + columns
    tl.store(place, tl.load(place) + tl.load(table + (row % length) * 4096 + columns))


embed = nn.Embedding(8000, 4096, device="cuda", dtype=torch.bfloat16)
positions = torch.randn(1024, 4096, device="cuda", dtype=torch.bfloat16)
model = nn.Sequential()
for _ in range(8):
    model.extend([nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16), nn.SiLU()])
prompts = torch.randint(8000, (16, 1024), device="cuda")


@torch.no_grad()
def step(number: int) -> None:
    length = 400 + number * 37 % 300
    hidden = embed(prompts[:, :length])
    add_positions[(len(prompts) * length,)](hidden, positions, length)  # fault
    model(hidden)


loop(step, steps=10, warm_up=2)
