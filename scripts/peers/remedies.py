"""Plants each fault of the symptom index, tries its PyTorch remedy, and writes remedies.json."""

import signal
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch

import remedy_errors  # noqa: F401
import remedy_memory  # noqa: F401
import remedy_slow  # noqa: F401
import remedy_wrong_data  # noqa: F401
from harness import Recording, folder_to_fill
from remedy_kit import REMEDIES

PATIENCE_S = 40


def trouble(name: str, fixed: bool) -> float:
    signal.alarm(PATIENCE_S)
    return REMEDIES[name].trouble(fixed)


def in_a_new_process(name: str, *, fixed: bool) -> float:
    """So that every try begins with empty pools, and a failed capture spoils no other."""
    with ProcessPoolExecutor(1, get_context("fork")) as process:
        return process.submit(trouble, name, fixed).result()


def main() -> None:
    folder, recording = folder_to_fill(__doc__), Recording()
    for name, remedy in REMEDIES.items():
        try:
            before, after = (in_a_new_process(name, fixed=fixed) for fixed in (False, True))
        except Exception as error:
            traceback.print_exc()
            recording.claim(name, remedy.statement, "skipped", f"it raised {type(error).__name__}")
            continue
        verdict = "holds" if before > 0 and after <= remedy.most_left * before else "fails"
        evidence = f"from {before:.0f} to {after:.0f}, needs at most {remedy.most_left:.0%} left"
        print(f"{name:32}{verdict:6}{evidence}", flush=True)
        recording.value(f"{name}/planted", "As planted", before, remedy.unit)
        recording.value(f"{name}/fixed", "As fixed", after, remedy.unit)
        recording.claim(name, remedy.statement, verdict, evidence)
    recording.write(folder, "remedies", f"PyTorch {torch.__version__}")


if __name__ == "__main__":
    main()
