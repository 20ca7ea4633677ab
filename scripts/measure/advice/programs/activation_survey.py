"""MeanMetric checks each value for NaN, which reads a result back from the GPU.

The fix is to make the metrics with nan_strategy="disable".
https://github.com/Lightning-AI/torchmetrics/pull/2943
"""

import torch
from parts import loop
from torch import nn
from torchmetrics import MeanMetric

layers = [nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(16)]
meters = [[MeanMetric().to("cuda") for _ in range(2)] for _ in layers]
batches = torch.randn(4, 4096, 4096, device="cuda", dtype=torch.bfloat16)


@torch.no_grad()
def step(number: int) -> None:
    hidden = batches[number % len(batches)]
    for layer, pair in zip(layers, meters, strict=True):
        hidden = nn.functional.gelu(layer(hidden))
        for meter, value in zip(pair, (hidden.mean(), hidden.amax()), strict=True):
            meter.update(value)  # fault


loop(step)
