import sys

import torch
from prefetcher import prefetched

weights = torch.rand(4096, 4096, device="cuda")
host = torch.rand(4096, 4096)
if "prefetch" in sys.argv:
    batches = prefetched([host.pin_memory()] * 30)
else:
    batches = (host.cuda() for _ in range(30))
for batch in batches:
    (batch @ weights).relu()
torch.cuda.synchronize()
