"""When a collision happened in a CCTV clip, where in the frame, and what kind it was.

    import accident_lib
    print(accident_lib.predict("crash.mp4"))

Times are seconds from the first frame. Points and boxes (x1, y1, x2, y2) are fractions of the upright
picture, y down. Sizes are (width, height) in pixels. Colour images are RGB. docs/library.md maps the package.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from accident_lib.runtime import import_times

if TYPE_CHECKING:
    from accident_lib.clips import Clip, load_clip
    from accident_lib.errors import RunError
    from accident_lib.pipeline.api import predict, run, score, sweep
    from accident_lib.predictions import Answer
    from accident_lib.stage import Stage

__all__ = ["TYPES", "Answer", "Clip", "RunError", "Stage", "load_clip", "predict", "run", "score", "sweep"]

TYPES = ("head-on", "rear-end", "sideswipe", "single", "t-bone")
FORMAT_VERSION = 1  # of runs and caches; see docs/outputs.md

# Imported on first use, so that a worker process loads only what its task needs.
EXPORTS = {
    "Answer": "accident_lib.predictions",
    "Clip": "accident_lib.clips",
    "RunError": "accident_lib.errors",
    "Stage": "accident_lib.stage",
    "load_clip": "accident_lib.clips",
    "predict": "accident_lib.pipeline.api",
    "run": "accident_lib.pipeline.api",
    "score": "accident_lib.pipeline.api",
    "sweep": "accident_lib.pipeline.api",
}

import_times.start_recording()


def __getattr__(name: str) -> Any:
    if name not in EXPORTS:
        raise AttributeError(f"module 'accident_lib' has no attribute '{name}'")
    return getattr(import_module(EXPORTS[name]), name)


def __dir__() -> list[str]:
    return __all__
