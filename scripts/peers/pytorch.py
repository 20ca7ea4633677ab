"""Measures the book's workloads in PyTorch, and writes pytorch.json."""

import leads
import lessons
import loaders
import send_less
import symptoms
import tutorial
from harness import Recording, folder_to_fill
from processes import measure


def main() -> None:
    folder, recording = folder_to_fill(__doc__), Recording()
    lessons.run(recording)
    for workload in [
        symptoms.measure,
        loaders.measure,
        tutorial.one_tensor,
        tutorial.gibibyte,
        tutorial.small_tensors,
        tutorial.synergies,
        tutorial.tensordict,
        send_less.where_types_change,
    ]:
        measure(recording, workload)
    leads.measure_all(recording, from_disk=True)
    recording.write(folder, "pytorch", leads.VERSIONS)


if __name__ == "__main__":
    main()
