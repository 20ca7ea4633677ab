"""Keeps each loop's trace and marked lines, and its step before and after the advised edit."""

import gzip
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from measure.advice.followed import EDITS
from measure.harness.cases import case
from measure.harness.commands import diagnose, faults, python, run
from measure.harness.recording import Recording

HERE = Path(__file__).parent / "programs"


def keep_step(name: str, label: str, source: str, recording: Recording) -> None:
    """An edit that breaks the program leaves no time, and so counts as a miss."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "parts.py", folder)
        Path(folder, "edited.py").write_text(source, "utf-8")
        done = run(python("edited.py"), Path(folder), statuses=None)
    if done.returncode == 0:
        recording.value(name, label, int(done.stdout.split()[-1]), "nanoseconds")


def follow(name: str, recording: Recording) -> None:
    file = HERE / f"{name}.py"
    trace, _ = diagnose(python(file.name), HERE)
    recording.trace(f"advice/{name}", gzip.compress(trace, mtime=0))
    recording.outputs[f"marked/{name}"] = faults(file)
    source = re.sub(r" +# .*fault$", "", file.read_text("utf-8"), flags=re.M)
    keep_step(f"{name}/before", "As it stands", source, recording)
    for old, new in EDITS[name]:
        if source.count(old) != 1:
            raise SystemExit(f"error: {file.name} does not have this once: {old}")
        source = source.replace(old, new)
    keep_step(f"{name}/after", "With the advice followed", source, recording)


for name in EDITS:
    # They take turns on the GPU.
    case(name, at_once=8)(partial(follow, name))
