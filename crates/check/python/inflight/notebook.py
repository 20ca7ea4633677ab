"""`%load_ext inflight` shows each race in the cell that has it."""

from __future__ import annotations

import itertools
import linecache
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from inflight import check

ELSEWHERE = """This kernel does not run under the checker. To check every cell, start it so:
    inflight check -- jupyter lab
Or begin a cell with %%inflight_check, which checks it as a program of its own."""


def check_alone(options: str, cell: str) -> None:
    """Checks this cell as a program of its own. It takes the options of `inflight check`."""
    # The cell imports what the notebook can, though its file is elsewhere.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "cell.py")
        # The magic is the cell's first line.
        script.write_text("\n" + cell, "utf-8")
        command = [sys.executable, str(script)]
        if check.is_running():
            # Checkers do not nest. The kernel's is asked only after the file is gone.
            CELLS.scripts[str(script)] = "\n" + cell
            if options.strip():
                print("The options are ignored, since this kernel has a checker.", file=sys.stderr)
        else:
            command = [check.program(), "check", *shlex.split(options), "--", *command]
        done = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    print(done.stdout.decode(errors="replace").replace(str(script), script.name), end="")


class Cells:
    def __init__(self) -> None:
        self.sent, self.runs = set[str](), itertools.count(1)
        self.scripts: dict[str, str] = {}
        self.running: object = None

    def before(self, info: object) -> None:
        # A magic such as %%capture runs a cell within the cell, and may hide what that prints.
        if self.running is None:
            self.running = info
            # All of a server's kernels share one checker.
            check.begin(f"run {next(self.runs)} of a cell in process {os.getpid()}")

    def after(self, result: Any) -> None:
        if self.running is None or (result and result.info is not self.running):
            return
        self.running = None
        names = set(linecache.cache) - self.sent
        cells = {one for one in names if "ipykernel_" in one or one.startswith("<ipython-input")}
        self.sent |= cells
        sources = self.scripts | {name: "".join(linecache.getlines(name)) for name in cells}
        self.scripts = {}
        if races := check.end(sources):
            print(races, file=sys.stderr)


CELLS = Cells()
EVENTS = {"pre_run_cell": CELLS.before, "post_run_cell": CELLS.after}


def load(shell: Any) -> None:
    shell.register_magic_function(check_alone, "cell", "inflight_check")
    if not check.is_running():
        print(ELSEWHERE)
        return
    for event, handler in EVENTS.items():
        shell.events.register(event, handler)


def unload(shell: Any) -> None:
    if check.is_running():
        CELLS.after(None)
        for event, handler in EVENTS.items():
            shell.events.unregister(event, handler)
