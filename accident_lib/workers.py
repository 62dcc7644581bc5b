"""Per-clip work on every core, or on a Ray cluster.

A recipe runs in a thread of the notebook, where models and the cache live, and hands decoding and other
heavy work to `in_worker`. Each worker is a process of its own, so a crash or a hang costs one clip.
"""

import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextvars import ContextVar, copy_context
from functools import cache
from queue import LifoQueue
from typing import Any, TypeVar

import cv2

from accident_lib import settings, video
from accident_lib.errors import WorkerError
from accident_lib.runtime import edits, extras, pickling
from accident_lib.runtime.processes import Child

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 300.0  # for any task, plus a second for each million pixels of its video
cores_per_task = ContextVar("cores_per_task", default=0)  # 0 outside `for_each`
setting_up = threading.Lock()


def perform(task: bytes, cores: int, import_path: list[str]) -> Any:
    video.decoder_threads = cores
    cv2.setNumThreads(1)
    sys.path[:] = import_path or sys.path
    function, args = pickle.loads(task)
    return function(*args)


class LocalWorkers:
    def __init__(self, count: int) -> None:
        self.count = count or settings.cores()
        self.idle: LifoQueue[Child | None] = LifoQueue()
        for _ in range(self.count):
            self.idle.put(None)  # started when first needed

    def run(self, task: bytes, cores: int, patience: float) -> Any:
        worker = self.idle.get()
        import_path = [os.path.abspath(folder) for folder in sys.path]
        try:
            if worker and worker.started < edits.last_edit:
                worker.kill()
                worker = None
            for _ in range(2):  # the first death may be the machine's doing rather than the clip's
                worker = worker or Child()
                try:
                    return worker.submit(perform, task, cores, import_path).result(patience)
                except BrokenProcessPool:
                    worker = None
                except TimeoutError:
                    worker.kill()
                    worker = None
                    raise WorkerError(f"no result after {patience:.0f} s") from None
            raise WorkerError("the decoder crashed")
        finally:
            self.idle.put(worker)


class RayWorkers:
    def __init__(self, address: str, count: int) -> None:
        extras.require(["ray"], "RAY_ADDRESS")
        import ray

        ray.init(address, log_to_driver=False, logging_level="ERROR", ignore_reinit_error=True)
        self.count = count or max(1, int(ray.cluster_resources().get("CPU", 1)))
        self.slots = threading.Semaphore(self.count)  # so that time in Ray's queue does not count as a hang
        self.perform = ray.remote(perform).options(max_retries=3)

    def run(self, task: bytes, cores: int, patience: float) -> Any:
        import ray

        with self.slots:
            pending = self.perform.remote(task, 1, [])
            try:
                return ray.get(pending, timeout=patience)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.WorkerCrashedError:
                raise WorkerError("the decoder crashed") from None
            except ray.exceptions.GetTimeoutError:
                ray.cancel(pending, force=True)
                raise WorkerError(f"no result after {patience:.0f} s") from None


@cache
def start_workers(ray_address: str, count: int) -> LocalWorkers | RayWorkers:
    return RayWorkers(ray_address, count) if ray_address else LocalWorkers(count)


def workers() -> LocalWorkers | RayWorkers:
    with setting_up:
        return start_workers(settings.variable("RAY_ADDRESS"), settings.count("WORKERS", 0))


def note_edits() -> None:
    """Look for edited code, unless this is in the middle of a `for_each`."""
    if not cores_per_task.get():
        edits.take_note()


def in_worker(function: Callable[..., Result], *args: Any) -> Result:
    """`function(*args)` in another process. It may be a notebook's function, with the parameters that it uses."""
    note_edits()
    pixels = sum(arg.pixels for arg in args if isinstance(arg, video.Video))
    cores = cores_per_task.get() or settings.cores()
    return workers().run(pickling.dumps((function, args)), cores, PATIENCE_SECONDS + pixels / 1e6)


def progress_bar(title: str, total: int, unit: str = "clip") -> Any:
    from tqdm import tqdm

    style = settings.variable("ACCIDENT_PROGRESS")
    if not style:
        from tqdm import auto

        return auto.tqdm(desc=title, total=total, unit=unit)
    # In a chain, where a notebook's own output goes unseen.
    interval = 0.1 if os.isatty(2) else 30
    return tqdm(desc=title, total=total, unit=unit, file=sys.__stderr__, mininterval=interval, disable=style == "off")


def say(message: str) -> None:
    """Tell the user now, from any thread, wherever the progress bar is."""
    from tqdm import tqdm

    tqdm.write(message, sys.__stderr__ if settings.variable("ACCIDENT_PROGRESS") == "terminal" else sys.stderr)


def for_each(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    title: str,
    at_once: int = 0,
    progress: Callable[[], str] | None = None,
    seconds: Callable[[Item], float] | None = None,
) -> Iterator[tuple[Item, Result]]:
    """Yield (item, function(item)) as each finishes, under one progress bar. `at_once` bounds the memory.

    The bar counts clips, or else each item's `seconds` of video.
    """
    note_edits()
    context = copy_context()  # a new thread would start without the caller's settings
    context.run(cores_per_task.set, max(1, settings.cores() // max(1, min(len(items), workers().count))))
    steps = [round(seconds(item)) if seconds else 1 for item in items]
    bar = progress_bar(title, sum(steps), "s" if seconds else "clip")
    threads = ThreadPoolExecutor(at_once or workers().count + 2)
    try:
        futures = {threads.submit(context.copy().run, function, item): place for place, item in enumerate(items)}
        for future in as_completed(futures):
            if progress:
                bar.set_postfix_str(progress(), refresh=False)
            bar.update(steps[futures[future]])
            yield items[futures[future]], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        bar.close()
