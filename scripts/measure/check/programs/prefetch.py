"""A prefetcher with a race in it. It usually prints the right total."""

import torch

# ANCHOR: loop
batches = [torch.full((1 << 20,), float(n)).pin_memory() for n in range(8)]
main, side = torch.cuda.current_stream(), torch.cuda.Stream()
total = torch.zeros((), device="cuda")
for host in batches:
    with torch.cuda.stream(side):
        batch = host.to("cuda", non_blocking=True)
    main.wait_stream(side)
    total += batch.mean()
print(total.item())
# ANCHOR_END: loop
