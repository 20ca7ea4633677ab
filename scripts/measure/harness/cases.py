"""A case is a function that fills a recording. Each runs in a new process, with CUDA untouched."""

from collections.abc import Callable
from dataclasses import dataclass

from measure.harness.recording import Recording

Measure = Callable[[Recording], None]


@dataclass(frozen=True)
class Case:
    name: str
    measure: Measure
    at_once: int
    is_repeated: bool


CASES: list[Case] = []


def case(name: str, *, at_once: int = 1, is_repeated: bool = False) -> Callable[[Measure], Measure]:
    """Adds a case to the suite whose folder it is in.

    Untimed cases can run `at_once` at a time. One that `is_repeated` is in the other runs too.
    """

    def register(measure: Measure) -> Measure:
        if any(other.name == name for other in CASES):
            raise ValueError(f"two cases are named {name}")
        CASES.append(Case(name, measure, at_once, is_repeated))
        return measure

    return register
