"""Keeps what each lesson prints."""

import io
import runpy
import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import torch  # noqa: F401  Once here, and not in each case.

from measure.harness.cases import case
from measure.harness.commands import ROOT
from measure.harness.recording import Recording


def keep_output(lesson: Path, recording: Recording) -> None:
    sys.argv = [str(lesson)]
    with redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(lesson), run_name="__main__")
    recording.outputs[lesson.parent.name] = output.getvalue()


for lesson in sorted(ROOT.glob("examples/*/lesson.py")):
    case(f"lessons/{lesson.parent.name}")(partial(keep_output, lesson))
