"""Measures only the workloads on which the book compares the library with PyTorch."""

import tempfile
from functools import partial

import tensordict
import torch

import load_model
import send_less
import wire_speed
from harness import Recording, folder_to_fill
from processes import measure

VERSIONS = f"PyTorch {torch.__version__} and TensorDict {tensordict.__version__}"


def measure_all(recording: Recording, *, from_disk: bool) -> None:
    for workload, has_threaded_arms in [*wire_speed.WORKLOADS, (send_less.narrowing, True)]:
        measure(recording, workload)
        if has_threaded_arms:
            measure(recording, workload, threaded=True)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.safetensors"
        measure(recording, partial(load_model.generate, path))
        measure(recording, partial(load_model.cached, path))
        measure(recording, partial(load_model.cached, path), threaded=True)
        if from_disk:
            measure(recording, partial(load_model.cold, path))


def main() -> None:
    folder, recording = folder_to_fill(__doc__), Recording()
    measure_all(recording, from_disk=False)
    recording.write(folder, "pytorch", VERSIONS)


if __name__ == "__main__":
    main()
