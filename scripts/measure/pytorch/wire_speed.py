"""The fastest ways we know to move pageable memory in PyTorch.

As in the Rust example, destinations and staging buffers exist before the clock starts.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle

import torch
from tensordict import TensorDict
from torch import Tensor

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.harness.timing import Arm, compare, cores
from measure.pytorch.threads import Threaded, only, python_threads, two_cases
from measure.pytorch.tutorial import MIB, buffers, one_gibibyte

# Host tensors that travel in one copy, and their place on the device.
Parcel = tuple[list[Tensor], Tensor]
Slot = tuple[Tensor, torch.cuda.Event]


def parcels(hosts: list[Tensor], device: Tensor, size: int) -> list[Parcel]:
    """Cuts large tensors, and groups small ones, into about `size` bytes."""
    pieces = [piece for host in hosts for piece in host.split(size // 4)]
    step = max(1, size // 4 // len(pieces[0]))
    groups = [pieces[start : start + step] for start in range(0, len(pieces), step)]
    places = device.split([sum(map(len, group)) for group in groups])
    return list(zip(groups, places, strict=True))


def ring(count: int, size: int) -> list[Slot]:
    return [(torch.empty(size // 4, pin_memory=True), torch.cuda.Event()) for _ in range(count)]


def send(work: list[Parcel], slots: list[Slot]) -> None:
    for index, (group, place) in enumerate(work):
        pinned, sent = slots[index % len(slots)]
        staged = pinned[: len(place)]
        sent.synchronize()
        if len(group) == 1:
            staged.copy_(group[0])
        else:
            torch.cat(group, out=staged)
        place.copy_(staged, non_blocking=True)
        sent.record()


def fetch(work: list[Parcel], slots: list[Slot]) -> None:
    for index in range(len(work) + len(slots)):
        pinned, landed = slots[index % len(slots)]
        if index >= len(slots):
            group, place = work[index - len(slots)]
            landed.synchronize()
            for host, part in zip(group, pinned[: len(place)].split(len(group[0])), strict=True):
                host.copy_(part)
        if index < len(work):
            place = work[index][1]
            pinned[: len(place)].copy_(place, non_blocking=True)
            landed.record()


def pipelines(
    move: Callable[[list[Parcel], list[Slot]], None],
    hosts: list[Tensor],
    device: Tensor,
) -> list[Arm]:
    """Rings that are filled by PyTorch's threads, and rings on Python threads."""
    arms = []
    large = device.nbytes > 64 * MIB
    for size in [4 * MIB, 16 * MIB, 32 * MIB] if large else [MIB, 2 * MIB, 4 * MIB]:
        work = partial(move, parcels(hosts, device, size), ring(4, size))
        label = f"Pipelined, {size // MIB} MiB pieces"
        arms.append(Arm(f"pageable_ring_{size // MIB}", label, "pinning", work))
    if large:
        everything, threads = parcels(hosts, device, 4 * MIB), min(16, cores())
        shares = [everything[start::threads] for start in range(threads)]
        rings, pool = [ring(2, 4 * MIB) for _ in shares], python_threads()

        def on_threads() -> None:
            list(pool.map(move, shares, rings))

        label = f"Pipelined on {threads} Python threads"
        arms.append(Threaded("pageable_threads", label, "pinning", on_threads, threads=1))
    else:
        for threads in [1, 4]:
            label = f"One staging buffer, set_num_threads({threads})"
            arms.append(Arm(f"pageable_staged_{threads}", label, "pinning", work, threads))
    return arms


def pin_and_send(hosts: list[Tensor], places: list[Tensor]) -> None:
    """PyTorch's pool keeps each pinned copy until it has been sent, and then uses it again."""
    for host, place in zip(hosts, places, strict=True):
        place.copy_(host.pin_memory(), non_blocking=True)


def copy_each(sources: list[Tensor], destinations: list[Tensor]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination.copy_(source, non_blocking=True)


def upload_arms(hosts: list[Tensor], device: Tensor) -> list[Arm]:
    places = list(device.split(len(hosts[0])))
    arms = [
        Arm("pageable_copy", "copy_()", "pageable", partial(copy_each, hosts, places)),
        Arm(
            "pageable_pin",
            "pin_memory(), then copy_()",
            "pinning",
            partial(pin_and_send, hosts, places),
        ),
    ]
    for size in [size for size in [4, 16] if hosts[0].nbytes > 2 * size * MIB]:
        pieces = [list(whole.split(size * MIB // 4)) for whole in (hosts[0], device)]
        label = f"pin_memory() on {size} MiB pieces"
        arms.append(
            Arm(f"pageable_pieces_{size}", label, "pinning", partial(pin_and_send, *pieces))
        )
    return arms + pipelines(send, hosts, device)


def upload(
    name: str, what: str, make: Callable[[], list[Tensor]], threaded: bool, recording: Recording
) -> None:
    hosts = make()
    expected = torch.cat([host.cuda() for host in hosts])
    device, arms = torch.empty_like(expected), list[Arm]()
    batch = TensorDict({str(index): host for index, host in enumerate(hosts)})
    for threads in [0, 4] if len(hosts) > 1 else []:
        work = partial(batch.to, "cuda", non_blocking_pin=True, num_threads=threads)
        label = f"TensorDict, num_threads={threads}"
        arms.append(Threaded(f"pageable_tensordict_{threads}", label, "pinning", work))

    def verify(moved: TensorDict | None) -> bool:
        found = device if moved is None else torch.cat([moved[str(i)] for i in range(len(hosts))])
        return bool(torch.equal(found, expected))

    arms, title = only(upload_arms(hosts, device) + arms, threaded), f"PyTorch: uploading {what}"
    compare(
        recording,
        name,
        title,
        device.nbytes,
        arms,
        verify,
        wipe=device.zero_,
        patience=1,
        settled=True,
    )


@case("upload_cold_38MB", is_repeated=True)
def upload_cold(recording: Recording) -> None:
    """Each run takes the next of many batches, which no cache still holds, after a pause."""
    batches = list(torch.cat(buffers(309)).split(256 * 3 * 224 * 224 // 4)[:32])
    device = torch.empty_like(batches[0], device="cuda")
    turns, turn = cycle(range(len(batches))), 0
    slots = {size: ring(4, size * MIB) for size in [2, 4, 8]}
    work = {size: [parcels([batch], device, size * MIB) for batch in batches] for size in slots}
    pieces, places = [list(batch.split(MIB)) for batch in batches], list(device.split(MIB))

    def pause() -> None:
        nonlocal turn
        turn = next(turns)
        time.sleep(0.003)

    def pipelined(size: int) -> None:
        send(work[size][turn], slots[size])

    arms = [
        Arm("pageable_copy", "copy_()", "pageable", lambda: device.copy_(batches[turn])),
        Arm(
            "pageable_pin",
            "pin_memory(), then copy_()",
            "pinning",
            lambda: pin_and_send([batches[turn]], [device]),
        ),
        Arm(
            "pageable_pieces_4",
            "pin_memory() on 4 MiB pieces",
            "pinning",
            lambda: pin_and_send(pieces[turn], places),
        ),
    ]
    for size in slots:
        label = f"Pipelined, {size} MiB pieces"
        arms.append(Arm(f"pageable_ring_{size}", label, "pinning", partial(pipelined, size)))
    compare(
        recording,
        "upload_cold_38MB",
        "PyTorch: uploading 38 MB that no cache holds",
        device.nbytes,
        arms,
        lambda _: bool(torch.equal(device.cpu(), batches[turn])),
        wipe=device.zero_,
        prepare=pause,
        patience=1.5,
        settled=True,
    )


@case("upload_each_1000x4KB", is_repeated=True)
def upload_each(recording: Recording) -> None:
    hosts = buffers(1000, 1000)
    devices = [torch.empty_like(host, device="cuda") for host in hosts]
    expected = torch.cat(hosts).cuda()
    pinned, landing = torch.empty(len(expected), pin_memory=True), torch.empty_like(expected)
    parts = list(landing.split(len(hosts[0])))

    def packed() -> None:
        torch.cat(hosts, out=pinned)
        landing.copy_(pinned, non_blocking=True)
        torch._foreach_copy_(devices, parts)

    arms = [
        Arm("pageable_copy", "copy_()", "pageable", partial(copy_each, hosts, devices)),
        Arm(
            "pageable_foreach",
            "_foreach_copy_()",
            "pageable",
            lambda: torch._foreach_copy_(devices, hosts, True),
        ),
    ]
    for threads in [1, cores()]:
        label = f"cat(), one upload, _foreach_copy_(), set_num_threads({threads})"
        arms.append(Arm(f"pageable_packed_{threads}", label, "pinning", packed, threads))
    compare(
        recording,
        "upload_each_1000x4KB",
        "PyTorch: uploading 1000 × 4 KB to separate buffers",
        expected.nbytes,
        arms,
        lambda _: bool(torch.equal(torch.cat(devices), expected)),
        wipe=lambda: torch._foreach_zero_(devices),
        patience=1,
        settled=True,
    )


def download(threaded: bool, recording: Recording) -> None:
    data = buffers(100)
    device, hosts = torch.cat(data).cuda(), [torch.zeros_like(tensor) for tensor in data]
    places = list(device.split(len(hosts[0])))
    # With a slot for every buffer, all are queued before the first is copied out.
    queue_all = partial(fetch, parcels(hosts, device, 4 * MIB), ring(len(hosts), 4 * MIB))
    arms = [
        Arm("pageable_copy", "copy_()", "pageable", partial(copy_each, places, hosts)),
        Arm("pageable_queued", "All queued, then copied out in turn", "pinning", queue_all),
        *pipelines(fetch, hosts, device),
    ]
    compare(
        recording,
        "download_100x4MB",
        "PyTorch: downloading 100 × 4 MB",
        device.nbytes,
        only(arms, threaded),
        lambda _: all(map(torch.equal, hosts, data)),
        wipe=lambda: [host.zero_() for host in hosts],
        patience=1,
        settled=True,
    )


case("upload_1x4MB", is_repeated=True)(
    partial(upload, "upload_1x4MB", "4 MB", partial(buffers, 1), False)
)
UPLOADS: list[tuple[str, str, Callable[[], list[Tensor]]]] = [
    ("upload_1000x4KB", "1000 × 4 KB", partial(buffers, 1000, 1000)),
    ("upload_100x4MB", "100 × 4 MB", partial(buffers, 100)),
    ("upload_1000x4MB", "1000 × 4 MB", partial(buffers, 1000)),
    ("upload_1x1GiB", "1 GiB", lambda: [one_gibibyte()]),
]
for name, what, make in UPLOADS:
    two_cases(name, partial(upload, name, what, make))
two_cases("download_100x4MB", download)
