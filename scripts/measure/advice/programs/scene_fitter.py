"""Every step lists all the pixels that the masks allow, on the CPU, to sample a few.

The fix is to draw pixels at random and redraw those that the masks reject.
https://github.com/nerfstudio-project/nerfstudio/pull/2585
"""

import torch
from parts import loop
from torch import nn

masks = torch.rand(24, 512, 512) < 0.7
photos = torch.rand(24, 512, 512, 3, device="cuda")
frequencies = torch.randn(3, 256, device="cuda") / 16
model = nn.Sequential(nn.Linear(256, 4096), nn.ReLU())
for _ in range(4):
    model.extend([nn.Linear(4096, 4096, device="cuda"), nn.ReLU()])
model.append(nn.Linear(4096, 3)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def step(number: int) -> None:
    allowed = torch.nonzero(masks)  # fault
    pixels = allowed[torch.randint(len(allowed), (4096,))].cuda()
    colours = model((pixels.float() @ frequencies).sin().bfloat16())
    optimizer.zero_grad()
    nn.functional.mse_loss(colours.float(), photos[pixels.unbind(dim=1)]).backward()
    optimizer.step()


loop(step, steps=12, warm_up=3)
