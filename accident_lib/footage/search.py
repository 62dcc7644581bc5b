"""Searching a folder for clips."""

import os
from pathlib import Path
from typing import NamedTuple

from accident_lib.files import RUN
from accident_lib.footage.folders import numbered

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".asf", ".3gp", ".ogv", ".mxf", ".gif"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".vob", ".dav"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)


class Found(NamedTuple):
    """Sorted paths from the folder that was searched."""

    clips: list[str]  # videos, and folders of numbered frames; just "." if the folder itself is one
    others: list[str]  # every other file


def search(place: Path) -> Found:
    """In and below a folder, and through links. Hidden names and our own runs hold no footage of the user's."""
    found = Found([], [])
    visited = {place.resolve()}
    for folder, subfolders, names in os.walk(place, followlinks=True):
        here = Path(folder).relative_to(place)
        wanted = [name for name in subfolders if name[0] != "." and not Path(folder, name, RUN).exists()]
        subfolders.clear()
        for name in sorted(wanted, key=lambda name: (Path(folder, name).is_symlink(), name)):
            if (target := Path(folder, name).resolve()) not in visited:  # a link may lead in a circle
                visited.add(target)
                subfolders.append(name)
        names = [name for name in names if name[0] != "."]
        videos = [name for name in names if Path(name).suffix.lower() in VIDEO_SUFFIXES]
        frames = [] if videos else numbered(names)  # beside videos, they are thumbnails
        found.clips.extend((here / name).as_posix() for name in (["."] if frames else videos))
        found.others.extend((here / name).as_posix() for name in set(names) - {*videos, *frames})
    if "." in found.clips and len(found.clips) > 1:  # it cannot be both a clip and a folder of clips
        found.clips.remove(".")
        found.others.extend(numbered(os.listdir(place)))
    return Found(sorted(found.clips), sorted(found.others))
