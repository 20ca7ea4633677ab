"""Keeps what each cell prints, under the name of its command."""

from functools import partial

from measure.harness.cases import case
from measure.harness.commands import ROOT, python, run, scratch
from measure.harness.recording import Recording

CHECKED = ["scripts/measure/check/programs/prefetch.py", "programs/prefetcher.py"]


def keep_output(words: str, recording: Recording) -> None:
    tool, *arguments = words.split()
    folder = scratch() / words
    folder.mkdir()
    for file in *CHECKED, "assets/notebook/uploading.py":
        lines = (ROOT / file).read_text("utf-8").splitlines(keepends=True)
        # As the notebook saves it, so that the lines' numbers agree.
        saved = "".join(line for line in lines if "# ANCHOR" not in line)
        (folder / file.rsplit("/")[-1]).write_text(saved, "utf-8")
    done = run(["inflight", tool, "--", *python(*arguments)], folder, statuses=(0, 3))
    recording.outputs[words] = done.stdout + done.stderr


for words in "check prefetch.py", "check prefetcher.py":
    case(words, at_once=2)(partial(keep_output, words))
for words in "diagnose uploading.py", "diagnose uploading.py prefetch", "waits uploading.py":
    case(words)(partial(keep_output, words))
