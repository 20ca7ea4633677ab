"""`%load_ext inflight` shows each race in the cell that has it."""

from __future__ import annotations

import linecache
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from inflight import check

ELSEWHERE = """This kernel does not run under the checker. To check every cell, start it so:
    inflight check -- jupyter lab
Or begin a cell with %%inflight_check, which checks it as a program of its own."""


def check_alone(_: str, cell: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "cell.py")
        # The magic is the cell's first line.
        script.write_text("\n" + cell, "utf-8")
        command = [check.program(), "check", "--", sys.executable, str(script)]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(done.stdout.decode(errors="replace"), end="")


def load(shell: Any) -> None:
    shell.register_magic_function(check_alone, "cell", "inflight_check")
    if not check.is_running():
        print(ELSEWHERE)
        return
    sent, runs = set[str](), [0]

    def before(*_: object) -> None:
        runs[0] += 1
        check.begin(f"run {runs[0]} of a cell")

    def after(*_: object) -> None:
        if not runs[0]:
            return
        cells = {name for name in list(linecache.cache) if "ipykernel_" in name or name.startswith("<ipython-input")} - sent
        sent.update(cells)
        if races := check.end({name: "".join(linecache.getlines(name)) for name in cells}):
            print(races, file=sys.stderr)

    shell.events.register("pre_run_cell", before)
    shell.events.register("post_run_cell", after)
