"""Shows the races of `inflight check` where they happen: in a test, or in a notebook's cell."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    from inflight import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from inflight import notebook

    notebook.unload(shell)
