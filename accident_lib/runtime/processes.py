"""Processes of ours end with their owner, even when it dies by `kill -9`.

`python -m accident_lib.runtime.processes COMMAND…` gives another program that property.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import psutil

# Children are killed rather than waited for. Python's tracker then frees their semaphores, and need not warn of it.
QUIET_TRACKER = "ignore:resource_tracker:UserWarning"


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


def start_child(owner: int) -> None:
    from loky import process_executor

    # loky would take a child that grows by 300 MB for a leak and retire it, with its loaded models and its workers.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the owner decides what Ctrl-C does
    end_with(owner)


class Child:
    """One process that runs functions for this one. It needs no `__main__` guard in the user's script."""

    def __init__(self) -> None:
        from loky import ProcessPoolExecutor

        if QUIET_TRACKER not in sys.warnoptions:
            sys.warnoptions.append(QUIET_TRACKER)
        self.started = time.time_ns()
        # Our matrices are small, and the cores are shared out by clip: more threads only cost time.
        threads = {"OPENBLAS_NUM_THREADS": os.environ.get("OPENBLAS_NUM_THREADS", "1")}
        self.pool = ProcessPoolExecutor(1, initializer=start_child, initargs=(os.getpid(),), env=threads)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future[Any]:
        """The result raises `BrokenProcessPool` if the process dies."""
        return self.pool.submit(function, *args)

    def kill(self) -> None:
        """With all that it has started."""
        self.pool.shutdown(kill_workers=True)


def dies_with_parent(command: list[str]) -> list[str]:
    return [sys.executable, "-m", "accident_lib.runtime.processes", *command]


if __name__ == "__main__":
    GRACE = 20.0  # for a server to release its GPUs
    end_with(os.getppid(), GRACE)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        sys.exit(subprocess.Popen(sys.argv[1:]).wait())
    finally:
        stop_children(GRACE)
