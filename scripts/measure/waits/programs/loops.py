"""Loops that are correct as they stand."""

import sys
from typing import Any

import torch
from parts import batch, loop, model, work

main, side = torch.cuda.current_stream(), torch.cuda.Stream()
kept: list[Any] = []


def logged_loss() -> None:
    staging = batch()

    # ANCHOR: logged_loss
    def step(number: int) -> None:
        work(1.0)
        staging.fill_(number)
        x = staging.to("cuda", non_blocking=True)
        torch.cuda.synchronize()  # or: pass
        loss = model(x).mean()
        kept.append(loss.item())  # value, or: kept.append(loss)

    # ANCHOR_END: logged_loss
    loop(step)


def only_the_log_guards() -> None:
    staging = batch()

    def step(number: int) -> None:
        work(0.5)
        staging[0] = number
        loss = model(staging.cuda(non_blocking=True)).mean()
        kept.append(f"{loss:.3f}")  # value, or: kept.append(loss)

    loop(step)


def blocking_uploads() -> None:
    shards, labels = [batch(value) for value in range(4)], torch.arange(64)

    def step(number: int) -> None:
        work(1.5)
        x = shards[number % 4].cuda()  # or: x = shards[number % 4].cuda(non_blocking=True)
        y = (labels + number).cuda()  # or: y = (labels + number).cuda(non_blocking=True)
        kept.append(torch.nn.functional.cross_entropy(model(x), y))

    loop(step)


def sources_used_again() -> None:
    x, scale, shift = batch().cuda(), batch()[0].pin_memory(), torch.zeros(4096).pin_memory()

    def step(number: int) -> None:
        y = model(x)
        y *= scale.cuda()  # or: y *= scale.cuda(non_blocking=True)
        scale.fill_(number)
        shift.fill_(number)
        y += shift[:2048].cuda()  # or: y += shift[:2048].cuda(non_blocking=True)
        work(0.5)

    loop(step)


def results_read_now_and_later() -> None:
    x = batch().cuda()

    def step(_: int) -> None:
        y = model(x)
        early = y[:8].cpu()  # or: early = y[:8].to("cpu", non_blocking=True)
        late = y[8:].cpu()  # or: late = y[8:].to("cpu", non_blocking=True)
        kept.append(early.sum() + late.sum())
        work(1.0)

    loop(step)


def download_read_a_step_late() -> None:
    x, hosts = batch().cuda(), [torch.zeros(64, 2048).pin_memory() for _ in range(2)]
    done = [torch.cuda.Event() for _ in hosts]

    def step(number: int) -> None:
        own, other = number % 2, 1 - number % 2
        hosts[own].copy_(model(x))  # or: hosts[own].copy_(model(x), non_blocking=True)
        done[own].record()
        done[other].synchronize()  # or: pass
        kept.append(hosts[other].sum())
        work(1.5)

    loop(step)


def ring_with_an_extra_wait() -> None:
    ring, sent = [batch(), batch()], [torch.cuda.Event(), torch.cuda.Event()]

    def step(number: int) -> None:
        slot = number % 2
        sent[slot].synchronize()  # or: pass
        ring[slot][:8] = number
        work(1.2)
        x = ring[slot].cuda(non_blocking=True)
        sent[slot].record()
        model(x)
        main.synchronize()  # or: pass

    loop(step)


def ring_alone() -> None:
    ring, sent = [batch(), batch()], [torch.cuda.Event(), torch.cuda.Event()]

    def step(number: int) -> None:
        sent[number % 2].synchronize()  # or: pass
        ring[number % 2][:8] = number
        model(ring[number % 2].cuda(non_blocking=True))
        sent[number % 2].record()

    loop(step)


def streams_ordered_through_the_host() -> None:
    host, x, result = batch(), batch().cuda(), torch.zeros(64, 2048).pin_memory()

    def step(_: int) -> None:
        with torch.cuda.stream(side):
            x.copy_(host, non_blocking=True)
        side.synchronize()  # or: pass
        result.copy_(model(x), non_blocking=True)
        main.synchronize()  # or: pass
        work(0.5)

    loop(step)


def streams_ordered_twice() -> None:
    host = batch()

    def step(_: int) -> None:
        work(1.0)
        with torch.cuda.stream(side):
            x = host.cuda(non_blocking=True)
        side.synchronize()  # or: pass
        main.wait_stream(side)
        x.record_stream(main)
        model(x)
        torch.cuda.synchronize()  # or: pass

    loop(step)


def wait_stands_in_for_record_stream() -> None:
    host = batch()

    def step(_: int) -> None:
        with torch.cuda.stream(side):
            x = host.cuda(non_blocking=True)
        main.wait_stream(side)
        kept.append(model(x).max().item())  # value, or: kept.append(model(x).max())
        work(0.8)

    loop(step)


def hidden_reads() -> None:
    x = batch().cuda()

    def step(_: int) -> None:
        y = model(x)
        kept.append(1 if y.isnan().any() else 0)  # value, or: kept.append(y.isnan().any())
        kept.append(y[y > 0].sum())  # value, or: kept.append((y * (y > 0)).sum())
        kept.append(y[0].gt(0).nonzero())  # value, or: kept.append(y[0].gt(0))
        kept.append(y.argmax(1).tolist())  # value, or: kept.append(y.argmax(1))
        kept.append(y[0].cpu().numpy())  # value, or: kept.append(y[0].clone())
        work(1.0)

    loop(step)


def constants_made_in_the_step() -> None:
    x = batch().cuda()

    # ANCHOR: constants
    def step(n: int) -> None:
        y = model(x)
        y *= torch.tensor(n, device="cuda")  # or: y *= torch.tensor(n).cuda(non_blocking=True)
        work(1.5)

    # ANCHOR_END: constants
    loop(step)


def pinned_afresh_in_each_step() -> None:
    rows = torch.ones(2048, 2048, dtype=torch.half)

    def step(_: int) -> None:
        loss = model(rows.pin_memory().cuda(non_blocking=True)).mean()
        kept.append(float(loss))  # value, or: kept.append(loss)

    loop(step)


def graph_with_a_pinned_input() -> None:
    host, x, graph = batch(), batch().cuda(), torch.cuda.CUDAGraph()
    model(x)
    with torch.cuda.graph(graph):
        x.copy_(host, non_blocking=True)
        model(x)

    def step(number: int) -> None:
        host[0] = number
        graph.replay()
        main.synchronize()  # or: pass
        work(0.5)

    loop(step)


def timed_by_events() -> None:
    x, (start, end) = batch().cuda(), (torch.cuda.Event(enable_timing=True) for _ in range(2))

    def step(_: int) -> None:
        torch.cuda.synchronize()  # or: pass
        start.record()
        model(x)
        end.record()
        end.synchronize()  # or: pass
        kept.append(start.elapsed_time(end))

    loop(step)


def cache_emptied_in_each_step() -> None:
    x, history = batch().cuda(), torch.zeros(2, 64, 2048).pin_memory()

    def step(n: int) -> None:
        y = model(x)
        history[n % 2].copy_(y)  # or: history[n % 2].copy_(y, non_blocking=True)
        del y
        torch.cuda.empty_cache()  # or: pass
        work(1.0)

    loop(step)


def evaluation_beside_training() -> None:
    x, shared, score = batch().cuda(), batch()[:64].cuda(), torch.zeros(1).pin_memory()

    def step(_: int) -> None:
        shared.copy_(model(x))
        torch.cuda.synchronize()  # or: pass
        with torch.cuda.stream(side):
            score.copy_(shared.sum(), non_blocking=True)
        side.synchronize()  # or: pass
        kept.append(score.clone())
        work(0.5)
        main.synchronize()  # or: pass

    loop(step)


def in_cupy() -> None:
    import cupy
    import cupyx

    own, host = cupy.cuda.Stream(non_blocking=True), cupyx.zeros_pinned((4096, 1024), "f4")
    x = cupy.zeros(host.shape, "f4")

    def step(number: int) -> None:
        with own:
            host[0] = number
            x.set(host, stream=own)
            own.synchronize()  # or: pass
            y = cupy.sin(x)
            work(0.3)
            kept.append(float(y[0, 0]))  # value, or: kept.append(y[0, 0].copy())

    loop(step)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
