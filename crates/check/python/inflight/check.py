"""Talks to the `inflight check` that this process runs under."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import socket
import sysconfig

FOLDER, TEST = "INFLIGHT_AGENT_FOLDER", "INFLIGHT_AGENT_TEST"
# Taken now, since a test may empty the environment or forbid sockets.
_folder, _socket = os.environ.get(FOLDER, ""), socket.socket
_test = ""


def is_running() -> bool:
    is_other_tool = "INFLIGHT_AGENT_WINDOW" in os.environ or "INFLIGHT_AGENT_WAITS" in os.environ
    return (
        FOLDER in os.environ
        and not is_other_tool
        and hasattr(ctypes.CDLL(None), "inflight_next_test")
    )


def program() -> str:
    found = shutil.which("inflight", path=sysconfig.get_path("scripts")) or shutil.which("inflight")
    if not found:
        raise FileNotFoundError("the program `inflight` is not on PATH")
    return found


def begin(test: str) -> None:
    """Races count as this test's from now on. All of the last one's are decided first."""
    global _test
    _test = os.environ[TEST] = test.encode(errors="replace").decode().replace("\0", " ")
    ctypes.CDLL(None).inflight_next_test()


def end(sources: dict[str, str] | None = None) -> str:
    """The races since `begin`, or why they are unknown, as text. It is empty if there are none."""
    question = {"test": _test, "sources": sources or {}}
    begin("")
    try:
        return ask(json.dumps(question).encode()).rstrip()
    except (OSError, ValueError) as error:
        return f"inflight check did not answer, so there may be races: {error}"


def ask(question: bytes) -> str:
    # A socket's path must be short, and the folder's need not be.
    folder = os.open(_folder, os.O_RDONLY)
    try:
        with _socket(socket.AF_UNIX) as line:
            # The program may have set a default timeout.
            line.settimeout(None)
            line.connect(f"/proc/self/fd/{folder}/socket")
            line.sendall(question)
            line.shutdown(socket.SHUT_WR)
            with line.makefile("rb") as answer:
                return str(json.load(answer))
    finally:
        os.close(folder)
