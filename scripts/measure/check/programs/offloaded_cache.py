"""Generates with the offloaded cache of transformers. With `slow`, it counts wrong answers."""

import sys

import torch
from transformers import LlamaConfig, LlamaForCausalLM

shape = LlamaConfig(hidden_size=512, intermediate_size=1024, num_hidden_layers=4)
model = LlamaForCausalLM(shape).cuda().eval()


def scores(prompt: torch.Tensor, cache: str | None) -> torch.Tensor:
    options = {"output_logits": True, "return_dict_in_generate": True}
    result = model.generate(prompt, max_new_tokens=4, cache_implementation=cache, **options)
    return torch.cat(result.logits)


if "slow" in sys.argv:
    for layer in model.model.layers:
        layer.register_forward_pre_hook(lambda *_: torch.cuda._sleep(10_000_000))
    prompts = torch.randint(1000, (10, 2, 48), device="cuda")
    for cache in None, "offloaded":
        same = (torch.allclose(scores(one, cache), scores(one, None), atol=1e-3) for one in prompts)
        print(len(prompts) - sum(same))
else:
    scores(torch.randint(1000, (2, 48), device="cuda"), "offloaded")
