import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt

MEASUREMENT = re.compile(r"([\d.]+) (us|ms|of \d+)\b")


def run(*command: str) -> str:
    """In a process of its own, which gives its memory back."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    print(done.stdout)
    return done.stdout


def measurements(output: str) -> list[tuple[str, float, str]]:
    found = []
    for line in output.splitlines():
        start = 0
        for match in MEASUREMENT.finditer(line):
            heading = line.split(":")[0] + ":" if start else ""
            label = " ".join((heading + line[start : match.start()]).split())
            found.append((label, float(match[1]), match[2]))
            start = match.end()
    return found


def compare(file: str, gpu: str, recorded: str, axis: str) -> None:
    """Runs a lesson, and plots its numbers beside those that the book recorded."""
    yours, ours = measurements(run(sys.executable, file)), measurements(recorded)
    if len(yours) != len(ours):
        print(f"That is not the output that the book has, so there is no plot:\n{recorded}")
        return
    _, plot = plt.subplots(figsize=(8, 1.2 + 0.55 * len(ours)), layout="constrained")
    for shift, name, colour, rows in (-0.2, "Yours", "#0072B2", yours), (0.2, gpu, "#999", ours):
        places, values = [row + shift for row in range(len(rows))], [row[1] for row in rows]
        bars = plot.barh(places, values, 0.38, color=colour, label=name)
        plot.bar_label(bars, [f"{value:g} {unit}" for _, value, unit in rows], padding=3)
    every = [value for _, value, _ in yours + ours]
    if min(every) > 0 and max(every) > 100 * min(every):
        plot.set_xscale("log")
    plot.set_yticks(range(len(yours)), [label for label, _, _ in yours])
    plot.invert_yaxis()
    plot.margins(x=0.2)
    plot.set_xlabel(axis)
    plot.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    plt.show()


def inflight(tool: str, file: str, *arguments: str) -> None:
    if shutil.which("inflight"):
        run("inflight", tool, "--", sys.executable, file, *arguments)
    else:
        print("`inflight` is not installed. See the cell that installs it.")


def install_inflight(published: str) -> None:
    wheels = [str(path) for path in Path().glob("inflight_cuda-*.whl")] or [published]
    if not shutil.which("inflight") and wheels[0]:
        run(sys.executable, "-m", "pip", "install", "--quiet", wheels[0])
    if not shutil.which("inflight"):
        print("This copy of the notebook has no address for `inflight`. To build it, run")
        print("`pip wheel .` in the book's checkout, on Linux with Rust. Put the wheel")
        print("that it makes beside this notebook, and run this cell again.")
