"""Keeps each loop's trace and marked lines, and its step before and after the advice is followed."""

import gzip
import shutil
import tempfile
import tomllib
from functools import partial
from pathlib import Path

from measure.harness.cases import case
from measure.harness.commands import diagnose, faults, python, run
from measure.harness.recording import Recording

HERE = Path(__file__).parent / "programs"
# By program, each text and what a reader of the advice put in its place.
FOLLOWED = tomllib.loads((HERE.parent / "followed.toml").read_text("utf-8"))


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
    source = file.read_text("utf-8")
    keep_step(f"{name}/before", "As it stands", source, recording)
    for old, new in FOLLOWED[name]:
        source = source.replace(old, new)
    keep_step(f"{name}/after", "With the advice followed", source, recording)


for name in FOLLOWED:
    # They take turns on the GPU.
    case(name, at_once=8)(partial(follow, name))
