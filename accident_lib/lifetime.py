"""Processes of ours end with their owner, even when it dies by `kill -9`.

`python -m accident_lib.lifetime COMMAND…` gives another program that property.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil


def stop_children(grace: float = 0.0) -> None:
    children = psutil.Process().children(recursive=True)
    for stop, seconds in ((psutil.Process.terminate, grace), (psutil.Process.kill, 0.0)):
        for child in children:
            with suppress(psutil.NoSuchProcess):
                stop(child)
        _, children = psutil.wait_procs(children, timeout=seconds)


def end_with(owner: int, grace: float = 0.0) -> None:
    """When `owner` is gone, stop this process's children, giving them `grace` seconds, and exit."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(owner)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        stop_children(grace)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def tethered(command: list[str]) -> list[str]:
    return [sys.executable, "-m", "accident_lib.lifetime", *command]


if __name__ == "__main__":
    GRACE = 20.0  # for a server to release its GPUs
    end_with(os.getppid(), GRACE)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        sys.exit(subprocess.Popen(sys.argv[1:]).wait())
    finally:
        stop_children(GRACE)
