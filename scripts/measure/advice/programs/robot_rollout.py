"""Normal checks its arguments and samples, and each check reads a result back from the GPU.

The fix is to call Normal.set_default_validate_args(False).
https://github.com/leggedrobotics/rsl_rl/pull/69
"""

import torch
from parts import loop
from torch import nn
from torch.distributions import Normal

actor = nn.Sequential(nn.Linear(256, 4096), nn.ELU(), nn.Linear(4096, 4096), nn.ELU())
actor.append(nn.Linear(4096, 32)).to("cuda", torch.bfloat16)
spread = torch.full((32,), 0.5, device="cuda")
dynamics = torch.randn(32, 256, device="cuda", dtype=torch.bfloat16) / 8
start = torch.randn(4096, 256, device="cuda", dtype=torch.bfloat16)
log_probs = torch.empty(24, 4096, device="cuda")


@torch.no_grad()
def step(number: int) -> None:
    state = start
    for tick in range(len(log_probs)):
        mean = actor(state).float()
        policy = Normal(mean, spread)  # fault
        action = policy.rsample()
        log_prob = policy.log_prob(action)  # fault
        log_probs[tick] = log_prob.sum(dim=-1)
        state = torch.addmm(state, action.bfloat16(), dynamics, beta=0.9)


loop(step, steps=20)
