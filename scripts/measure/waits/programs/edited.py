"""Runs a loop with some of its marked edits made. Usage: edited.py FILE NAME LINES...

Each of LINES is one run, and lists its lines with commas. `-` is none.
"""

import re
import sys
from pathlib import Path

file, name, *runs = sys.argv[1:]
for numbers in runs:
    lines = Path(file).read_text("utf-8").splitlines()
    for at in (int(number) - 1 for number in numbers.split(",") if number != "-"):
        lines[at] = re.sub(r"\S.*# (?:value, )?or: ", "", lines[at])
    sys.argv = [file, name]
    exec(compile("\n".join(lines), file, "exec"), {"__name__": "__main__"})
