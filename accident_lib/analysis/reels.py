"""Reels: stretches of a clip with every frame of the source, for the report's player.

A reel plays at an even rate, so that its frame n is on screen at (n + 0.5) / rate seconds in every browser. The true
times are in a script beside it, as a page opened from disk may load scripts but not JSON.
"""

import io
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from accident_lib.clips import Clip
from accident_lib.errors import ClipError
from accident_lib.files import write_bytes, write_text
from accident_lib.footage.streams import open_stream, packets
from accident_lib.runtime.sources import digest
from accident_lib.video import Video, fit_even, write_video
from accident_lib.workers import in_worker

MARGIN = 2.0  # seconds on either side of a moment
SHORT_CLIP = 60.0  # seconds. Up to this, a clip that needs no encoding is one reel
LONGEST_SIDE = 720  # pixels, of a reel that is encoded

NumberedPackets = list[tuple[int, av.Packet]]  # in the order of decoding, each with its frame's index


class Reel(NamedTuple):
    content: bytes  # an MP4 file
    rate: Fraction  # frames a second
    frames: range  # indices in the source


def frames_near(video: Video, moments: Sequence[float]) -> np.ndarray:
    """(frames,) whether each is within the margin of a moment."""
    wanted = np.zeros(len(video.times), bool)
    for moment in moments:
        wanted[video.index_at(moment - MARGIN) : video.index_at(moment + MARGIN) + 1] = True
    return wanted


def unbroken(wanted: np.ndarray) -> list[range]:
    """
    >>> unbroken(np.array([True, True, False, True]))
    [range(0, 2), range(3, 4)]
    """
    edges = np.flatnonzero(np.diff(wanted, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def rate_of(video: Video, frames: range) -> Fraction:
    seconds = float(video.times[frames[-1]] - video.times[frames[0]])
    return Fraction((len(frames) - 1) / seconds).limit_denominator(1001) if seconds > 0 else Fraction(1)


def groups_of_pictures(video: Video, stream: av.VideoStream) -> Iterator[NumberedPackets]:
    """From each key frame up to the next."""
    tick = float(stream.time_base or 0)
    group: NumberedPackets = []
    for packet in packets(stream):
        if packet.is_keyframe and group:
            yield group
            group = []
        group.append((video.index_at((packet.pts or 0) * tick - video.origin), packet))
    if group:
        yield group


def rewrap(video: Video, stream: av.VideoStream, numbered: NumberedPackets) -> Reel | None:
    """None unless the packets are a key frame and each frame after it, once."""
    first, opening = numbered[0]
    frames = range(first, first + len(numbered))
    if not opening.is_keyframe or sorted(index for index, _ in numbered) != list(frames):
        return None
    rate = rate_of(video, frames)
    delay = max(turn - (index - first) for turn, (index, _) in enumerate(numbered))  # decoding must precede showing
    content = io.BytesIO()
    with av.open(content, "w", format="mp4") as output:
        copy = output.add_stream_from_template(stream)
        for turn, (index, packet) in enumerate(numbered):
            packet.stream = copy
            packet.time_base = 1 / rate
            packet.pts = index - first
            packet.dts = turn - delay
            packet.duration = 1
            output.mux(packet)
    return Reel(content.getvalue(), rate, frames)


def copied_reels(video: Video, wanted: np.ndarray) -> list[Reel]:
    """Without decoding, so at full size and at little cost. Empty unless a browser shows the source as we read it."""
    if video.counted or video.interlaced or video.truncated or any(video.orientation) or not video.has_pts:
        return []
    with open_stream(video.file, 1) as stream:
        if stream.codec_context.name != "h264" or stream.codec_context.pix_fmt not in ("yuv420p", "yuvj420p"):
            return []
        stretches: list[NumberedPackets] = [[]]
        for group in groups_of_pictures(video, stream):
            if any(wanted[index] for index, _ in group):
                stretches[-1] += group
            elif stretches[-1]:
                stretches.append([])
        try:
            reels = [rewrap(video, stream, stretch) for stretch in stretches if stretch]
        except av.FFmpegError:  # MP4 cannot hold these packets; encoding gives the same frames
            return []
    return [reel for reel in reels if reel] if all(reels) else []


def encoded_reel(video: Video, frames: range) -> Reel:
    size = fit_even(video.size, LONGEST_SIDE)
    images = (frame.rgb(size) for frame in video.frames(frames))
    rate = rate_of(video, frames)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "reel.mp4")
        write_video(str(file), images, rate, preset="ultrafast", crf="27", g="30", threads="1")
        return Reel(file.read_bytes(), rate, frames)


def make_reels(video: Video, moments: Sequence[float]) -> list[Reel]:
    near = frames_near(video, moments)
    copied = copied_reels(video, near | (video.duration <= SHORT_CLIP))
    return copied or [encoded_reel(video, frames) for frames in unbroken(near)]


def cut(clip: Clip, moments: Sequence[float], folder: Path) -> Path:
    """The script that lists a clip's reels. Its name stands for their content, so the folder is its own cache."""
    name = digest((clip.digest, sorted(set(moments)), MARGIN, SHORT_CLIP, LONGEST_SIDE))[:24]
    script = folder / f"{name}.js"
    if script.exists():
        return script
    if not os.path.exists(clip.file):
        raise ClipError("the video has moved")
    listed = []
    for number, reel in enumerate(in_worker(make_reels, clip, moments)):
        file = folder / f"{name}-{number}.mp4"
        write_bytes(file, reel.content)
        times = clip.times[reel.frames].round(4).tolist()
        listed.append({"file": file.name, "rate": float(reel.rate), "first": reel.frames.start, "times": times})
    write_text(script, f"document.currentScript.reels = {json.dumps(listed)};\n")  # last, as it marks them done
    return script
