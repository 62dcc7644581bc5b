"""Per-clip work on every core, or on a Ray cluster.

A recipe runs in a thread of the notebook, where models and the cache live, and hands decoding and other
heavy work to `in_worker`. Each worker is a process of its own, so a crash or a hang costs one clip.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from queue import LifoQueue
from typing import Any, TypeVar

import cloudpickle
import cv2

from accident_lib import settings, video
from accident_lib.errors import ClipError, RunError
from accident_lib.lifetime import end_with

Item = TypeVar("Item")
Result = TypeVar("Result")

PATIENCE_SECONDS = 300.0  # for any task, plus a second for each million pixels of its video
this_thread = threading.local()  # .share: the cores that one task may use
setting_up = threading.Lock()


def start_worker(owner: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the notebook decides what Ctrl-C does
    end_with(owner)


def perform(task: bytes, cores: int) -> Any:
    video.decoder_threads = cores
    cv2.setNumThreads(1)
    function, args = cloudpickle.loads(task)
    return function(*args)


class LocalWorkers:
    def __init__(self) -> None:
        self.count = settings.count("WORKERS", settings.cores())
        self.idle: LifoQueue[tuple[ProcessPoolExecutor, int] | None] = LifoQueue()
        for _ in range(self.count):
            self.idle.put(None)  # started when first needed

    def run(self, task: bytes, cores: int, patience: float) -> Any:
        worker = self.idle.get()
        try:
            for _ in range(2):  # the first death may be the machine's doing rather than the clip's
                worker = pool, pid = worker or self._start()
                try:
                    return pool.submit(perform, task, cores).result(patience)
                except BrokenProcessPool:
                    worker = None
                except TimeoutError:
                    os.kill(pid, signal.SIGKILL)
                    worker = None
                    raise ClipError(f"no result after {patience:.0f} s") from None
            raise ClipError("the decoder crashed")
        finally:
            self.idle.put(worker)

    def _start(self) -> tuple[ProcessPoolExecutor, int]:
        pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), start_worker, (os.getpid(),))
        return pool, pool.submit(os.getpid).result()


class RayWorkers:
    def __init__(self, address: str) -> None:
        try:
            import ray
        except ImportError:
            raise RunError("RAY_ADDRESS is set but Ray is not installed: pip install ray") from None
        ray.init(address, log_to_driver=False, logging_level="ERROR", ignore_reinit_error=True)
        self.count = settings.count("WORKERS", max(1, int(ray.cluster_resources().get("CPU", 1))))
        self.slots = threading.Semaphore(self.count)  # so that time in Ray's queue does not count as a hang
        self.perform = ray.remote(perform).options(max_retries=3)

    def run(self, task: bytes, cores: int, patience: float) -> Any:
        import ray

        with self.slots:
            pending = self.perform.remote(task, 1)
            try:
                return ray.get(pending, timeout=patience)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.WorkerCrashedError:
                raise ClipError("the decoder crashed") from None
            except ray.exceptions.GetTimeoutError:
                ray.cancel(pending, force=True)
                raise ClipError(f"no result after {patience:.0f} s") from None


@cache
def start_workers(ray_address: str) -> LocalWorkers | RayWorkers:
    return RayWorkers(ray_address) if ray_address else LocalWorkers()


def workers() -> LocalWorkers | RayWorkers:
    with setting_up:
        return start_workers(settings.variable("RAY_ADDRESS"))


def in_worker(function: Callable[..., Result], *args: Any) -> Result:
    """`function(*args)` in another process. It may be a notebook's function, with the parameters that it uses."""
    pixels = sum(len(arg.times) * arg.width * arg.height for arg in args if isinstance(arg, video.Video))
    cores = getattr(this_thread, "share", settings.cores())
    return workers().run(cloudpickle.dumps((function, args)), cores, PATIENCE_SECONDS + pixels / 1e6)


def for_each(
    function: Callable[[Item], Result], items: Sequence[Item], title: str, at_once: int = 0
) -> Iterator[tuple[Item, Result]]:
    """Yield (item, function(item)) as each finishes, under one progress bar. `at_once` bounds the memory."""
    from tqdm import auto, tqdm

    def share_cores() -> None:
        this_thread.share = max(1, settings.cores() // min(len(items), workers().count))

    if settings.variable("ACCIDENT_TERMINAL"):  # under Make, where the notebook's own output goes unseen
        interval = 0.1 if os.isatty(2) else 30
        bar = tqdm(desc=title, total=len(items), unit="clip", file=sys.__stderr__, mininterval=interval)
    else:
        bar = auto.tqdm(desc=title, total=len(items), unit="clip")
    threads = ThreadPoolExecutor(max(at_once, workers().count + 2), initializer=share_cores)
    try:
        futures = {threads.submit(function, item): item for item in items}
        for future in as_completed(futures):
            bar.update()
            yield futures[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        bar.close()
