"""The repetition penalty is a Python loop that tests and sets GPU scores one at a time.

The fix is to gather the scores, change them together and scatter them back.
https://github.com/huggingface/transformers/issues/8596
"""

import torch
from parts import loop
from torch import nn

embed = nn.Embedding(16000, 4096, device="cuda", dtype=torch.bfloat16)
body = nn.Sequential()
for _ in range(16):
    body.extend([nn.Linear(4096, 4096, device="cuda", dtype=torch.bfloat16), nn.GELU()])
head = nn.Linear(4096, 16000, device="cuda", dtype=torch.bfloat16)
stories = torch.randint(16000, (4, 2048), device="cuda")


def penalise(scores: torch.Tensor, recent: torch.Tensor, penalty: float) -> None:
    for row, tokens in enumerate(recent.tolist()):
        for token in set(tokens):
            factor = penalty if scores[row, token] < 0 else 1 / penalty  # fault
            scores[row, token] *= factor  # fault


@torch.no_grad()
def step(number: int) -> None:
    context = stories[:, number : number + 768]
    scores = head(body(embed(context)).mean(dim=1)).float()
    penalise(scores, context[:, -96:], 1.3)
    stories[:, number + 768] = torch.multinomial(scores.softmax(dim=-1), 1)[:, 0]


loop(step, steps=12, warm_up=3)
