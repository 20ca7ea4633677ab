"""The best ways that we know to get ordinary f32 to the GPU as bf16."""

from functools import partial

import torch

from measure.harness.cases import case
from measure.harness.recording import Recording
from measure.harness.timing import Arm, compare, cores
from measure.pytorch.threads import Threaded, only, python_threads, two_cases
from measure.pytorch.tutorial import MIB, one_gibibyte
from measure.pytorch.wire_speed import Parcel, Slot, ring, send


def narrowing(threaded: bool, recording: Recording) -> None:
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
    compare(
        recording,
        "bf16_1GiB",
        "PyTorch: time to upload 1 GiB of f32 as bf16",
        floats.nbytes,
        only(arms, threaded),
        lambda _: bool(torch.equal(device, expected)),
        wipe=device.zero_,
        patience=1,
        settled=True,
    )


two_cases("bf16_1GiB", narrowing)


@case("where_types_change")
def where_types_change(recording: Recording) -> None:
    """Converting on the GPU needs room there for the bytes as they were sent."""
    images = torch.ones(32 * MIB, dtype=torch.uint8).pin_memory()
    recording.value("sent_bytes", "Bytes sent", images.nbytes, "bytes")
    for name, non_blocking in ("blocking", False), ("non_blocking", True):
        torch.cuda.reset_peak_memory_stats()
        floats = images.to("cuda", torch.float32, non_blocking=non_blocking)
        spare = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
        recording.value(f"spare_{name}", f"Temporary bytes on the GPU, {name}", spare, "bytes")
        del floats
