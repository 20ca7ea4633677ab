"""Talks to the `inflight check` that this process runs under."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import socket
import sysconfig

FOLDER, TEST = "INFLIGHT_AGENT_FOLDER", "INFLIGHT_AGENT_TEST"


def is_running() -> bool:
    is_other_tool = "INFLIGHT_AGENT_WINDOW" in os.environ or "INFLIGHT_AGENT_WAITS" in os.environ
    return FOLDER in os.environ and not is_other_tool and hasattr(ctypes.CDLL(None), "inflight_next_test")


def program() -> str:
    found = shutil.which("inflight", path=sysconfig.get_path("scripts")) or shutil.which("inflight")
    if not found:
        raise FileNotFoundError("the program `inflight` is not on PATH")
    return found


def begin(test: str) -> None:
    """Races count as this test's from now on. All of the last one's are decided first."""
    os.environ[TEST] = test.encode(errors="replace").decode().replace("\0", " ")
    ctypes.CDLL(None).inflight_next_test()


def end(sources: dict[str, str] | None = None) -> str:
    """The races since `begin`, as text. It is empty if there are none."""
    question = {"test": os.environ.get(TEST, ""), "sources": sources or {}}
    begin("")
    # A socket's path must be short, and the folder's need not be.
    folder = os.open(os.environ[FOLDER], os.O_RDONLY)
    try:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(f"/proc/self/fd/{folder}/socket")
            line.sendall(json.dumps(question).encode())
            line.shutdown(socket.SHUT_WR)
            with line.makefile("rb") as answer:
                return str(json.load(answer)).rstrip()
    finally:
        os.close(folder)
