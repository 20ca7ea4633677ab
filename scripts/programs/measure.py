"""Times the candle loop and the server in programs/, checks both, and writes programs.json.

It needs `inflight`, and release builds of `candle-training` and `gpu-server`, on PATH.
"""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "scripts/peers"))

from harness import CODE, Arm, Recording, folder_to_fill  # noqa: E402

# xtask has the same list.
FOLDERS = ["programs/candle/src", "programs/server/src", "scripts/programs"]
CODE["programs"] = [ROOT / "scripts/peers/harness.py"]
for source in FOLDERS:
    CODE["programs"] += sorted(
        file for file in (ROOT / source).rglob("*") if file.suffix in (".py", ".rs")
    )
FEEDS = [
    Arm("plain", "Tensor::from_vec", "pageable", list),
    Arm("plain-tracked", "The same, with tracking", "pageable", list),
    Arm("loader", "A Loader, with tracking", "pinned", list),
    Arm("loader-untracked", "A Loader, tracking off", "pinned", list),
]
SERVERS = ["awaited", "awaited-untracked", "blocking"]
THREADS = {1: [1, 2], 256: [2, 4, 8]}
BATCH = 512


def run(*command: object) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    if done.returncode != 0:
        raise SystemExit(f"error: {' '.join(words)} failed:\n{done.stderr}")
    print(*words, done.stdout, end="", flush=True)
    return done.stdout


def time_candle(recording: Recording) -> None:
    agreed = []
    for side in 128, 32:
        samples, losses = {}, set()
        for arm in FEEDS:
            times, loss = run("candle-training", arm.name, side).splitlines()
            samples[arm.name] = [1000 * int(time) for time in re.findall(r"\d+", times)]
            losses.add(loss)
        title = f"A step of candle, on {BATCH} images of {side} by {side} pixels"
        recording.keep(f"candle_{side}", title, BATCH * 3 * side * side, FEEDS, samples)
        agreed.append(len(losses) == 1)
    evidence = f"The first and last losses agreed at {sum(agreed)} of {len(agreed)} sizes"
    verdict = "holds" if all(agreed) else "fails"
    recording.claim("same_losses", "Every way of feeding candle trains alike", verdict, evidence)


def time_server(recording: Recording) -> None:
    """Each way is shown with the number of threads that gave it the most replies."""
    for clients, counts in THREADS.items():
        for way in SERVERS:
            said = [run("gpu-server", way, clients, 1, threads) for threads in counts]
            rate, _, slow = max([int(one) for one in re.findall(r"\d+(?= )", it)] for it in said)
            name, label = f"server_{clients}/{way}", f"{way}, with {clients} clients"
            recording.value(f"{name}/rate", f"Replies a second, {label}", rate, "count")
            recording.value(f"{name}/p99", f"99th percentile, {label}", 1000 * slow, "nanoseconds")


def check(recording: Recording) -> None:
    commands = [["candle-training", way, "32"] for way in ("loader", "loader-untracked")]
    commands += [["gpu-server", way, "256", "1"] for way in SERVERS[:2]]

    def status(command: list[str]) -> int:
        return subprocess.run(["inflight", "check", "--", *command], timeout=120).returncode

    with ThreadPoolExecutor() as pool:
        passed = list(pool.map(status, commands)).count(0)
    verdict = "holds" if passed == len(commands) else "fails"
    evidence = f"{passed} of {len(commands)} runs passed: each program, with tracking on and off"
    recording.claim("no_races", "inflight check finds no race in either program", verdict, evidence)


def main() -> None:
    # Before the arguments, so that xtask's --help finds out.
    for program in "inflight", "candle-training", "gpu-server":
        if not shutil.which(program):
            raise SystemExit(f"error: {program} is not on PATH")
    folder, recording = folder_to_fill(__doc__), Recording()
    time_candle(recording)
    time_server(recording)
    check(recording)
    recording.write(folder, "programs", "candle 0.11, and tokio")


if __name__ == "__main__":
    main()
