"""Each expert finds its tokens with a mask, which reads from the GPU twice an expert.

The fix is to group the tokens by expert, with one read of the counts a layer.
https://github.com/jingyaogong/minimind/pull/837
"""

import torch
from parts import loop
from torch import nn


def make_expert() -> nn.Module:
    up = nn.Linear(1024, 2048, bias=False, device="cuda", dtype=torch.bfloat16)
    down = nn.Linear(2048, 1024, bias=False, device="cuda", dtype=torch.bfloat16)
    return nn.Sequential(up, nn.SiLU(), down)


routers = [nn.Linear(1024, 32, device="cuda", dtype=torch.bfloat16) for _ in range(3)]
layers = [[make_expert() for _ in range(32)] for _ in routers]
tokens = torch.randn(16384, 1024, device="cuda", dtype=torch.bfloat16)


@torch.no_grad()
def step(number: int) -> None:
    hidden = tokens
    for router, experts in zip(routers, layers, strict=True):
        weights, chosen = router(hidden).softmax(dim=-1).topk(2)
        mixed = hidden.clone()
        for index, expert in enumerate(experts):
            mask = chosen == index
            if mask.any():  # fault
                rows, slots = torch.where(mask)  # fault
                output = expert(hidden[rows]) * weights[rows, slots][:, None]
                mixed.index_add_(0, rows, output)
        hidden = mixed


loop(step, steps=12, warm_up=3)
