"""Scores `inflight diagnose` on what profiled.py wrote. Usage: score.py FOLDER [NAME...]"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

WORTH_FIXING, CLOSE = 0.05, 0.2


def diagnose(trace: Path) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        command = ["inflight", "diagnose", "--json", "--out", scratch, str(trace)]
        return json.loads(subprocess.check_output(command))


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    folder = Path(sys.argv[1])
    names = sys.argv[2:] or sorted(file.stem for file in folder.glob("*.times"))
    right = slow = close = called_fine = 0
    for name in names:
        times = json.loads((folder / f"{name}.times").read_bytes())
        step, fixed = times["step_us"], times["fixed_us"]
        is_slow = times["causes"] != ["none"] and fixed <= (1 - WORTH_FIXING) * step
        causes = times["causes"] if is_slow else ["none"]
        found = diagnose(folder / f"{name}.json.gz")
        fixes = (one["untraced_step_us"] for one in found["findings"] if one["id"] in causes)
        predicted = next(fixes, found["untraced_step_us"])
        is_right, is_close = found["cause"] in causes, abs(predicted / fixed - 1) <= CLOSE
        right, slow, close = right + is_right, slow + is_slow, close + (is_slow and is_close)
        called_fine += is_slow and found["cause"] == "none"
        print(
            f"{name:46}{found['cause']:20}{'' if is_right else causes[0]:20}"
            f"{step / 1e3:7.1f} ms, fixed {fixed / 1e3:6.2f}, predicted {predicted / 1e3:6.2f}",
            "" if is_close else "(out)",
        )
    print(f"The right first cause: {right} of {len(names)}")
    print(f"Of {slow} slow loops, {close} predicted within 20%, and {called_fine} given no cause")


if __name__ == "__main__":
    main()
