"""The best ways that we know to get ordinary f32 to the GPU as bf16."""

from functools import partial

import torch

from harness import Arm, Recording, cores
from processes import Threaded, python_threads
from tutorial import MIB, one_gibibyte
from wire_speed import Parcel, Slot, ring, send


def narrowing(recording: Recording) -> None:
    floats, pool = one_gibibyte(), python_threads()
    expected = floats.cuda().bfloat16()
    device = torch.empty_like(expected)

    def work_of(size: int) -> list[Parcel]:
        pieces = (whole.split(size * MIB // 4) for whole in (floats, device))
        return [([piece], place) for piece, place in zip(*pieces, strict=True)]

    def slots_of(count: int, size: int) -> list[Slot]:
        # Copying f32 into a slot of bf16 narrows it.
        return [
            (pinned.view(torch.bfloat16), sent) for pinned, sent in ring(count, size * MIB // 2)
        ]

    def through_the_pool(work: list[Parcel]) -> None:
        for [piece], place in work:
            pinned = torch.empty(len(piece), dtype=torch.bfloat16, pin_memory=True)
            place.copy_(pinned.copy_(piece), non_blocking=True)

    arms = [
        Arm(
            "pageable_copy",
            "copy_(), which narrows first",
            "pageable",
            partial(device.copy_, floats),
        )
    ]
    for size in [8, 32]:
        label = f"Into PyTorch's pinned pool, {size} MiB at a time"
        work = partial(through_the_pool, work_of(size))
        arms.append(Arm(f"pageable_pool_{size}", label, "pinning", work))
    for size in [32, 64]:
        label = f"Into a pinned ring, {size} MiB at a time"
        arms.append(
            Arm(
                f"pageable_ring_{size}",
                label,
                "pinning",
                partial(send, work_of(size), slots_of(3, size)),
            )
        )
    threads = min(16, cores())
    shares = [work_of(4)[start::threads] for start in range(threads)]
    rings = [slots_of(2, 4) for _ in shares]
    label = f"Into rings on {threads} Python threads"
    arms.append(
        Threaded(
            "pageable_threads", label, "pinning", lambda: list(pool.map(send, shares, rings)), 1
        )
    )
    recording.compare(
        "bf16_1GiB",
        "PyTorch: time to upload 1 GiB of f32 as bf16",
        floats.nbytes,
        arms,
        lambda _: bool(torch.equal(device, expected)),
        wipe=device.zero_,
        patience=1,
        settled=True,
    )


def where_types_change(recording: Recording) -> None:
    """Converting on the GPU needs room there for the bytes as they were sent."""
    images, spare = torch.ones(32 * MIB, dtype=torch.uint8).pin_memory(), {}
    for non_blocking in [False, True]:
        torch.cuda.reset_peak_memory_stats()
        floats = images.to("cuda", torch.float32, non_blocking=non_blocking)
        spare[non_blocking] = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        del floats
    recording.claim(
        "blocking_converts_on_the_cpu",
        "A blocking .to() changes the type on the CPU, and a non-blocking one on the GPU",
        "holds" if spare[False] == 0 and spare[True] >= images.nbytes else "fails",
        f"temporary bytes on the GPU: {spare[False]} blocking, {spare[True]} non-blocking",
    )
