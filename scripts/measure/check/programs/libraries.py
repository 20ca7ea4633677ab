"""Three libraries, used as their documentation says. Usage: libraries.py NAME [fixed]

Each prints how many of its results are wrong. With `fixed`, the first two avoid their race.
"""

import sys
import tempfile

import torch

FIXED = "fixed" in sys.argv


def checkpoints() -> list[bool]:
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

    model, right = torch.nn.Linear(1024, 1024).cuda(), []
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(5):
        stager, folder = DefaultStager(StagingOptions()), tempfile.TemporaryDirectory()
        where = {"checkpoint_id": folder.name, "no_dist": True}
        model(torch.randn(64, 1024, device="cuda")).square().mean().backward()
        # ANCHOR: checkpoints
        optimizer.step()
        if FIXED:
            torch.cuda.synchronize()
        saving = dcp.async_save(model.state_dict(), async_stager=stager, **where)
        saving.upload_completion.result()
        # ANCHOR_END: checkpoints
        saved = {name: torch.zeros(one.shape) for name, one in model.state_dict().items()}
        dcp.load(saved, **where)
        right.append(torch.equal(saved["weight"], model.weight.cpu()))
    return right


def graph_batches() -> list[bool]:
    from torch_geometric.data import Data
    from torch_geometric.loader import DataLoader, PrefetchLoader

    graphs, means = [Data(x=torch.full((512, 256), float(n))) for n in range(20)], []
    # ANCHOR: graph_batches
    for batch in PrefetchLoader(DataLoader(graphs), torch.device("cuda")):
        if FIXED:
            batch.record_stream(torch.cuda.current_stream())
        means.append(batch.x.mean())
    # ANCHOR_END: graph_batches
    return [mean.item() == n for n, mean in enumerate(means)]


def replies() -> list[bool]:
    import transformers as hf

    torch.manual_seed(0)
    shape = hf.LlamaConfig(
        vocab_size=512,
        hidden_size=256,
        intermediate_size=512,
        num_hidden_layers=2,
        num_attention_heads=4,
    )
    model = hf.LlamaForCausalLM(shape).cuda().eval()
    greedy = hf.GenerationConfig(max_new_tokens=8, do_sample=False, eos_token_id=-1, pad_token_id=0)
    prompts = [torch.randint(3, 512, (10 + 5 * n,)).tolist() for n in range(8)]
    alone = [
        model.generate(torch.tensor([one]).cuda(), greedy)[0, len(one) :].tolist()
        for one in prompts
    ]
    model.set_attn_implementation("paged|sdpa")
    batching = hf.ContinuousBatchingConfig(
        block_size=32, num_blocks=64, max_batch_tokens=128, use_cuda_graph=False
    )
    # ANCHOR: replies
    results = model.generate_batch(
        prompts, generation_config=greedy, continuous_batching_config=batching
    )
    # ANCHOR_END: replies
    replies = {len(one.prompt_ids): one.generated_tokens for one in results.values()}
    return [replies.get(len(prompt)) == reply for prompt, reply in zip(prompts, alone, strict=True)]


right = globals()[sys.argv[1]]()
print(f"{right.count(False)} of {len(right)} are wrong")
