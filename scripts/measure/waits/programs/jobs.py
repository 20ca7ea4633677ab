"""Whole jobs on libraries, with the user's own waits marked. Their steps are not timed."""

import sys
import tempfile
from typing import Any

import torch
from parts import batch, model, turn

kept: list[Any] = []


def llama() -> Any:
    from transformers import LlamaConfig, LlamaForCausalLM

    shape = LlamaConfig(vocab_size=512, hidden_size=256, intermediate_size=512, num_hidden_layers=2)
    return LlamaForCausalLM(shape).cuda()


def lightning() -> None:
    import pytorch_lightning as pl

    staging = batch()

    class Job(pl.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.head = torch.nn.Linear(2048, 8)

        def training_step(self, labels: torch.Tensor, number: int) -> torch.Tensor:
            staging[0] = number
            features = model(staging.cuda(non_blocking=True))
            loss = torch.nn.functional.cross_entropy(self.head(features), labels)
            kept.append(loss.item())  # value, or: kept.append(loss.detach())
            return loss

        def configure_optimizers(self) -> Any:
            return torch.optim.SGD(self.parameters(), 0.01)

    labels = torch.utils.data.DataLoader(torch.randint(8, (64 * 30,)), 64, pin_memory=True)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    with turn():
        pl.Trainer(max_epochs=1, devices=1, **quiet).fit(Job(), labels)


def trainer() -> None:
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Watch(TrainerCallback):
        def on_step_end(self, *_: Any, model: Any = None, **__: Any) -> None:
            torch.cuda.synchronize()  # or: pass
            norm = model.lm_head.weight.detach().norm()
            kept.append(norm.item())  # value, or: kept.append(norm)

    rows = [{"input_ids": row, "labels": row} for row in torch.randint(512, (120, 64))]
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            per_device_train_batch_size=4,
            num_train_epochs=1,
            save_strategy="no",
            disable_tqdm=True,
        )
        job = Trainer(llama(), settings, train_dataset=rows, callbacks=[Watch()])
        with turn():
            job.train()


def generate() -> None:
    from transformers import LogitsProcessorList

    banned, network = torch.zeros(512).pin_memory(), llama().eval()

    def ban(tokens: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        banned[tokens.shape[1]] = -1e9
        mask = banned.cuda()  # or: mask = banned.cuda(non_blocking=True)
        kept.append(scores.max().item())  # value, or: kept.append(scores.max())
        return scores + mask

    with turn():
        prompt = torch.ones(1, 8, dtype=torch.long, device="cuda")
        network.generate(
            prompt,
            min_new_tokens=30,
            max_new_tokens=30,
            logits_processor=LogitsProcessorList([ban]),
        )


if __name__ == "__main__":
    globals()[sys.argv[1]]()
