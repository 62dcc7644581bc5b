"""A clip: a video with its name in the dataset, its metadata and a digest of its content."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from accident_lib import settings
from accident_lib.cache import cached
from accident_lib.errors import ClipError, WorkerError
from accident_lib.files import file_digest, stamp
from accident_lib.footage.folders import frame_files
from accident_lib.runtime.sources import digest
from accident_lib.video import Video, scan
from accident_lib.workers import in_worker


def layout_name(text: str) -> str:
    """
    >>> layout_name("Grade-separated intersection")
    'grade_separated_intersection'
    """
    return "_".join(text.lower().replace("-", " ").split())


@dataclass(frozen=True, eq=False)
class Clip(Video):
    path: str = ""
    digest: str = ""
    metadata: dict[str, str] = field(default_factory=dict)  # never labels
    problem: str = ""  # why it cannot be read
    worth_retrying: bool = False  # the problem may be the machine's rather than the file's

    @property
    def scene_layout(self) -> str:
        """Like "grade_separated_intersection"; empty where the dataset does not say."""
        return layout_name(self.metadata.get("scene_layout", ""))

    def cache_key(self) -> str:
        """All but the file's place, so that moving a dataset keeps its results."""
        return digest(vars(self) | {"file": "" if self.digest else self.file, "times": self.times.tobytes()})

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Clip":
        return replace(cls(**record), times=np.array(record["times"]))


def content_digest(video: Video) -> str:
    """Times that the file does not hold count too: a model's reply at one frame rate is wrong at another."""
    place = Path(video.file)
    if not video.counted:
        return file_digest(place)
    files = frame_files(place) if place.is_dir() else [place]
    return digest([list(map(file_digest, files)), video.times.tobytes()])


def measure(file: str, file_stamp: list[Any], frame_rate: float) -> dict[str, Any]:
    """`file_stamp` is here to key the cache: a replaced file is measured again."""
    if not file_stamp or file_stamp[0] == 0:
        raise ClipError("the file is empty" if file_stamp else "the file is missing")
    video = scan(file, frame_rate)
    return vars(video) | {"digest": content_digest(video)}


def listed_clip(path: str, metadata: dict[str, str]) -> Clip:
    """A clip known from its table alone."""
    return Clip("", 0, 0, float(metadata.get("duration") or 0), np.zeros(0), path=path, metadata=metadata)


def load_clip(
    file: str | Path, path: str = "", metadata: dict[str, str] | None = None, frame_rate: float = 0.0
) -> Clip:
    """Measure a video file, or a folder of numbered frames, in a worker.

    One that cannot be read comes back with its `problem`. `frame_rate` is for footage that has none of its own.
    """
    file = settings.resolve(file)
    try:
        record = cached(in_worker, measure, str(file), stamp(file), float(frame_rate))
    except ClipError as error:
        listed = listed_clip(path or file.name, metadata or {})
        return replace(listed, problem=f"unreadable: {error}", worth_retrying=isinstance(error, WorkerError))
    return Clip.from_record(record | {"path": path or file.name, "metadata": metadata or {}})
