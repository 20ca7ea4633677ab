"""Each batch of text is tokenised in the training loop.

The fix is to tokenise all the examples once, before training.
https://github.com/stanford-oval/genienlp/pull/47
"""

import random
import string

import torch
from parts import loop
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from torch import nn
from transformers import PreTrainedTokenizerFast

words = ["".join(random.choices(string.ascii_lowercase, k=7)) for _ in range(3000)]
reviews = [[" ".join(random.choices(words, k=300)) for _ in range(64)] for _ in range(4)]
stars = torch.randint(5, (4, 64), device="cuda")
pieces = Tokenizer(models.BPE())
pieces.pre_tokenizer = pre_tokenizers.Whitespace()
pieces.train_from_iterator(words, trainers.BpeTrainer(vocab_size=8000, show_progress=False))
tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, model_max_length=256)
model = nn.Sequential(nn.Embedding(8000, 2048, device="cuda"))
for _ in range(3):
    model.extend([nn.Linear(2048, 2048, device="cuda"), nn.GELU()])
model.append(nn.Linear(2048, 5)).to("cuda", torch.bfloat16)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)


def step(number: int) -> None:
    texts = reviews[number % 4]
    batch = tokenizer(texts, truncation=True, return_tensors="pt")  # fault
    logits = model(batch["input_ids"].cuda()).mean(dim=1)
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits.float(), stars[number % 4]).backward()
    optimizer.step()


loop(step, steps=12, warm_up=3)
