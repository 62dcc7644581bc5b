"""Short, small videos of a clip's moments, for the report."""

import os
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from accident_lib.clips import Clip
from accident_lib.errors import ClipError
from accident_lib.files import write_bytes
from accident_lib.runtime.sources import digest
from accident_lib.video import Video, fit_even, write_video
from accident_lib.workers import in_worker

SECONDS, FPS, LONGEST_SIDE = 3.0, 8, 480


def span_around(time: float, duration: float) -> tuple[float, float]:
    """The start and end of an excerpt, slid inside the clip.

    >>> span_around(5, 30), span_around(0.5, 30), span_around(99, 30), span_around(1, 2)
    ((3.5, 6.5), (0.0, 3.0), (27.0, 30.0), (0.0, 2.0))
    """
    start = max(0.0, min(time - SECONDS / 2, duration - SECONDS))
    return round(start, 2), round(min(start + SECONDS, float(duration)), 2)


def encode_spans(video: Video, spans: list[tuple[float, float]]) -> list[bytes]:
    """An MP4 file for each span, from one pass over the video."""
    size = fit_even(video.size, LONGEST_SIDE)
    wanted = [[video.index_at(time) for time in np.arange(start, end, 1 / FPS)] or [0] for start, end in spans]
    images = iter(video.pictures(sum(wanted, []), size))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{number}.mp4") for number in range(len(spans))]
        for file, indices in zip(files, wanted):
            write_video(str(file), islice(images, len(indices)), FPS, preset="veryfast", crf="27", threads="1")
        return [file.read_bytes() for file in files]


def cut(clip: Clip, spans: list[tuple[float, float]], folder: Path) -> list[Path]:
    """A file's name stands for its content, so the folder is its own cache."""
    files = {span: folder / f"{digest((clip.digest, span, FPS, LONGEST_SIDE))[:24]}.mp4" for span in spans}
    if missing := [span for span, file in files.items() if not file.exists()]:
        if not os.path.exists(clip.file):
            raise ClipError("the video has moved")
        for span, content in zip(missing, in_worker(encode_spans, clip, missing)):
            write_bytes(files[span], content)
    return [files[span] for span in spans]
