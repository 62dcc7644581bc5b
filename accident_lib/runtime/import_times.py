"""When each module was imported, and when it was last reloaded. Python itself keeps no record of either."""

import sys
import time

first: dict[str, int] = {}  # module name: nanoseconds since the epoch
last: dict[str, int] = {}


class Recorder:
    """An import finder that finds nothing. Python asks it at every import and at every reload."""

    @staticmethod
    def find_spec(name: str, *_: object) -> None:
        last[name] = time.time_ns()
        first.setdefault(name, last[name])


def start_recording() -> None:
    """Modules that are already loaded count as imported now."""
    if Recorder not in sys.meta_path:
        for name in list(sys.modules):
            Recorder.find_spec(name)
        sys.meta_path.insert(0, Recorder)
