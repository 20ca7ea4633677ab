"""The label of each window is looked up with pandas' iloc, a row at a time.

The fix is to put the labels in a NumPy array once and index that.
https://github.com/braindecode/braindecode/pull/89
"""

import numpy as np
import pandas as pd
import torch
from parts import loop
from torch import nn

rng = np.random.default_rng(0)
windows = torch.randn(8192, 8, 512, device="cuda", dtype=torch.bfloat16)
metadata = pd.DataFrame({"subject": "s01", "target": rng.integers(4, size=len(windows))})
model = nn.Sequential(nn.Linear(512, 4096), nn.ELU())
for _ in range(3):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.ELU()])
model.append(nn.Linear(4096, 4)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def step(number: int) -> None:
    picks = rng.integers(len(windows), size=768)
    labels = [metadata.iloc[pick]["target"] for pick in picks]  # fault
    targets = torch.from_numpy(np.array(labels)).cuda()
    logits = model(windows[torch.from_numpy(picks).cuda()]).mean(dim=1)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits.float(), targets).backward()
    optimizer.step()


loop(step, steps=15, warm_up=3)
