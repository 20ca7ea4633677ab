"""A loop that makes each batch while the GPU waits. Usage: train.py [fixed]"""

import sys

import numpy
import torch

layers = [torch.nn.Linear(4096, 4096) for _ in range(4)]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
random = numpy.random.default_rng(0)


def get_batch() -> torch.Tensor:
    return torch.from_numpy(random.standard_normal((256, 4096), "f4"))


def train_step(batch: torch.Tensor) -> torch.Tensor:
    loss = model(batch.repeat(16, 1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


if "fixed" not in sys.argv:
    # ANCHOR: in_turn
    for _ in range(30):
        batch = get_batch()
        loss = train_step(batch.cuda())
        print(loss.item())
    # ANCHOR_END: in_turn
else:
    # ANCHOR: meanwhile
    batch = get_batch()
    for _ in range(30):
        loss = train_step(batch.cuda())  # only queues the kernels
        batch = get_batch()  # while they run
        print(loss.item())
    # ANCHOR_END: meanwhile
