"""Loops over images, tables and simulations, each with one fault or none."""

import itertools
import math

import numpy
import torch
from torch import Tensor, nn

from measure.recorder.loops.models import (
    Steps,
    Trainer,
    as_graph,
    image_model,
    images,
    loop,
    prefetched,
)


@loop("none", "resnext50_32x4d")
def training(name: str, _: bool) -> Steps:
    trainer = Trainer(image_model(name))
    for batch in prefetched(itertools.repeat(images().cpu().pin_memory())):
        yield trainer.step(batch)


def mix_up(pixels: numpy.ndarray) -> numpy.ndarray:
    return numpy.clip(0.7 * pixels + 0.3 * pixels[::-1], 0, 255).astype(numpy.uint8)


@loop("host_work", "wide_resnet50_2")
def augments_in_numpy(name: str, is_fixed: bool) -> Steps:
    trainer, pixels = Trainer(image_model(name)), numpy.ones((128, 3, 112, 112), numpy.uint8)
    while True:
        small = torch.from_numpy(pixels if is_fixed else mix_up(pixels)).cuda()
        yield trainer.step(nn.functional.interpolate(small.float(), 224)).item()


class Scans:
    def __init__(self, passes: int) -> None:
        self.passes = passes

    def __len__(self) -> int:
        return 1 << 16

    def __getitem__(self, index: int) -> Tensor:
        for _ in range(self.passes):
            numpy.fft.fft2(numpy.ones((128, 128)))
        return torch.zeros(3, 56, 56, dtype=torch.uint8)


@loop("slow_loader", "resnet34")
def starves_its_workers(name: str, is_fixed: bool) -> Steps:
    trainer, scans = Trainer(image_model(name)), Scans(0 if is_fixed else 8)
    for small in torch.utils.data.DataLoader(scans, 128, num_workers=2, pin_memory=True):
        yield trainer.step(nn.functional.interpolate(small.cuda(non_blocking=True).float(), 224))


@loop("pageable_upload", "r3d_18")
def classifies_clips(name: str, is_fixed: bool) -> Steps:
    model, host = image_model(name).bfloat16().eval(), torch.rand(48, 3, 16, 112, 112)
    clips = (host.cuda() for _ in itertools.count())
    for batch in prefetched(itertools.repeat(host.pin_memory())) if is_fixed else clips:
        with torch.no_grad():
            model(batch.bfloat16())
        yield None


@loop("launch_bound", "springs")
def simulates(name: str, is_fixed: bool) -> Steps:
    state = torch.rand(256, 64, device="cuda")

    def roll_out() -> None:
        for _ in range(50):
            force = state.roll(1, 1) - state
            state.copy_((state + 0.01 * force.sin()).clamp(-1, 1))

    step = as_graph(roll_out) if is_fixed else roll_out
    while True:
        yield step()


@loop("pinning_in_step", "resnet34")
def pins_each_batch(name: str, is_fixed: bool) -> Steps:
    model, host = image_model(name).bfloat16().eval(), torch.rand(256, 3, 224, 224)
    torch.set_num_threads(1)
    pinned = host.pin_memory()
    for batch in prefetched(pinned if is_fixed else host.pin_memory() for _ in itertools.count()):
        with torch.no_grad():
            best = model(batch.bfloat16()).max().item()
        yield best


@loop("pageable_download host_work", "resnet50")
def averages_weights_on_the_cpu(name: str, is_fixed: bool) -> Steps:
    trainer, batch = Trainer(image_model(name)), images()
    weights = [one.detach() for one in trainer.model.parameters()]
    averages = [one.to("cuda" if is_fixed else "cpu", copy=True) for one in weights]
    while True:
        trainer.step(batch)
        for average, weight in zip(averages, weights, strict=True):
            average.lerp_(weight.to(average.device), 0.01)
        yield None


@loop("many_small_copies", "narrow")
def sends_each_feature(name: str, is_fixed: bool) -> Steps:
    width = 2048
    layers = [nn.Linear(400, width), *(nn.Linear(width, width) for _ in range(6))]
    model, table = nn.Sequential(*layers).cuda(), torch.rand(400, 2048)
    columns = list(table.clone())
    while True:
        batch = table.cuda() if is_fixed else torch.stack([one.cuda() for one in columns])
        with torch.no_grad():
            model(batch.t())
        yield None


@loop("scalar_readbacks", "power_method")
def checks_convergence(name: str, is_fixed: bool) -> Steps:
    size = 12288
    matrix, vector = torch.rand(size, size, device="cuda"), torch.rand(size, device="cuda")
    while True:
        for _ in range(40):
            product = matrix @ vector
            scale = product.dot(vector).sqrt()
            vector = product / scale
            if not is_fixed and (scale < 1e-9 or scale.isnan()):
                break
        yield None


def reward(actions: list[list[float]]) -> float:
    return sum(math.sin(one) * math.exp(-abs(one)) for row in actions for one in row * 4)


@loop("host_work", "resnet18")
def rewards_in_python(name: str, is_fixed: bool) -> Steps:
    model, frames = image_model(name).bfloat16().eval(), images(384).bfloat16()
    while True:
        with torch.no_grad():
            actions = model(frames)[:, :64].float().tolist()
        yield None if is_fixed else reward(actions)


@loop("needless_sync", "resnet50")
def waits_after_each_layer(name: str, is_fixed: bool) -> Steps:
    model, batch = image_model(name).bfloat16().eval(), images().bfloat16()
    for module in [] if is_fixed else model.modules():
        module.register_forward_pre_hook(lambda *_: torch.cuda.current_stream().synchronize())
    while True:
        with torch.no_grad():
            model(batch)
        yield None
