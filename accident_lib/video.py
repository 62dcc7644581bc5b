"""The one video reader: in order, by presentation time, upright and with square pixels."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any, Self

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from accident_lib.errors import ClipError
from accident_lib.footage import clocks
from accident_lib.footage.folders import frame_files, read_frame
from accident_lib.footage.streams import (
    decode,
    input_of,
    open_stream,
    orientation_of,
    packets,
    promised_seconds,
    video_streams,
)

MAX_SECONDS = 3 * 3600
MAX_PIXELS = 8192 * 4320
MAX_FRAMES = 1_000_000
PLAIN_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}
MAX_WAITING_PACKETS = 2000

Size = tuple[int, int]
Box = tuple[float, float, float, float]
WHOLE_FRAME: Box = (0.0, 0.0, 1.0, 1.0)

decoder_threads = 0  # 0: every core. A worker lowers it to its share.


def fit(size: Size, longest: float) -> Size:
    """Shrink to a longest side, never enlarging.

    >>> fit((1920, 1080), 960), fit((320, 240), 960)
    ((960, 540), (320, 240))
    """
    scale = min(1.0, longest / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fit_even(size: Size, longest: float = MAX_PIXELS) -> Size:
    """`fit`, with the even sides that a video encoder needs."""
    width, height = (max(2, side // 2 * 2) for side in fit(size, longest))
    return width, height


def resize(image: np.ndarray, size: Size) -> np.ndarray:
    """Halving first avoids aliasing at a tenth of the cost of INTER_AREA."""
    while image.shape[1] >= 2 * size[0] and image.shape[0] >= 2 * size[1]:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2))
    return cv2.resize(image, size, interpolation=cv2.INTER_CUBIC if size[0] > image.shape[1] else cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Frame:
    """A decoded frame. Nothing is converted until `grey` or `rgb` is called."""

    index: int
    time: float
    raw: av.VideoFrame
    video: "Video"
    converter: VideoReformatter

    def grey(self, size: Size, antialias: bool = True) -> np.ndarray:
        """(height, width) uint8, full range. Without `antialias` the resize is plain bilinear."""
        luma: np.ndarray
        direct = self.raw.format.name in PLAIN_LUMA
        if direct:
            plane = self.raw.planes[0]
            luma = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: self.raw.height, : self.raw.width]
        else:
            luma = self.converter.reformat(self.raw, format="gray", dst_color_range="JPEG", threads=1).to_ndarray()
        small = (resize if antialias else cv2.resize)(self._upright(luma), size)
        if direct and "j" not in self.raw.format.name and self.raw.color_range != 2:  # 16-235
            return cv2.addWeighted(small, 255 / 219, small, 0, -16 * 255 / 219)
        return small

    def rgb(self, size: Size | None = None, box: Box = WHOLE_FRAME) -> np.ndarray:
        """(height, width, 3) uint8 of `box`, cut at full resolution and then resized."""
        image = self._upright(self.converter.reformat(self.raw, format="rgb24", threads=1).to_ndarray())
        height, width = image.shape[:2]
        left, top = min(round(box[0] * width), width - 1), min(round(box[1] * height), height - 1)
        crop = image[top : max(top + 1, round(box[3] * height)), left : max(left + 1, round(box[2] * width))]
        return resize(crop, size or self.video.size)

    def _upright(self, image: np.ndarray) -> np.ndarray:
        if self.raw.interlaced_frame:
            image = image[::2]  # one field: the other shows a later instant
        transpose, mirror, flip = self.video.orientation
        image = cv2.transpose(image) if transpose else image
        image = cv2.flip(image, 1) if mirror else image
        return cv2.flip(image, 0) if flip else image


@dataclass(frozen=True, eq=False)
class Video:
    file: str
    width: int
    height: int
    duration: float
    times: np.ndarray  # (frames,) seconds
    origin: float = 0.0  # the first frame's time on the container's clock
    orientation: tuple[bool, bool, bool] = (False, False, False)  # transpose, mirror, flip
    has_pts: bool = True  # AVI and raw streams only have decoding times
    interlaced: bool = False
    truncated: bool = False
    counted: bool = False  # its stamps are missing or mended, so a frame's number comes from counting
    notes: list[str] = field(default_factory=list)  # what the user should know of how it is read

    @property
    def size(self) -> Size:
        return self.width, self.height

    @property
    def pixels(self) -> int:
        """In all frames together: a measure of the cost of decoding."""
        return len(self.times) * self.width * self.height

    def index_at(self, time: float) -> int:
        """The frame nearest to a time."""
        after = min(int(np.searchsorted(self.times, time)), len(self.times) - 1)
        return after - 1 if after and time - self.times[after - 1] <= self.times[after] - time else after

    def indices_at(self, times: Iterable[float]) -> list[int]:
        return sorted({self.index_at(time) for time in times})

    def first(self, seconds: float) -> Self:
        """The opening of a long video, for illustrations."""
        return replace(self, times=self.times[self.times <= seconds], duration=min(seconds, self.duration))

    def picture(self, time: float, longest: int = 960) -> np.ndarray:
        """The RGB image at a time, shrunk to a longest side."""
        return self.pictures([self.index_at(time)], fit(self.size, longest))[0]

    def pictures(self, indices: Sequence[int], size: Size) -> list[np.ndarray]:
        """The RGB image for each index, in the order given, from one pass."""
        images = {frame.index: frame.rgb(size) for frame in self.frames(indices)}
        return [images[index] for index in indices]

    def frames(self, indices: Iterable[int] | None = None, deblock: bool = True) -> Iterator[Frame]:
        """One frame for each distinct index, in order. A neighbour, with its own time, replaces a damaged frame.

        Without `deblock`, decoding is a fifth quicker, and leaves faint seams that only shrinking hides.
        """
        wanted = list(range(len(self.times))) if indices is None else sorted(set(indices))
        converter = VideoReformatter()
        served = 0
        last = None
        with closing(self._read(wanted, deblock)) as numbered:
            for index, raw in numbered:
                last = (float(self.times[min(index, len(self.times) - 1)]), raw)
                while served < len(wanted) and wanted[served] <= index:
                    yield Frame(wanted[served], *last, self, converter)
                    served += 1
                if served == len(wanted):
                    return
        for index in wanted[served:]:
            if last is None:
                raise ClipError(f"nothing decodes near {self.times[index]:.2f} s")
            yield Frame(index, *last, self, converter)

    def _read(self, wanted: list[int], deblock: bool) -> Generator[tuple[int, av.VideoFrame], None, None]:
        """The wanted frames that decode, and perhaps others, each with its index."""
        if os.path.isdir(self.file):
            files = frame_files(Path(self.file))
            yield from ((index, raw) for index in wanted if index < len(files) and (raw := read_frame(files[index])))
            return
        with open_stream(self.file, decoder_threads) as stream:
            if not deblock:
                stream.cctx.options = {"skip_loop_filter": "all"}
            decoded = self._decode(stream, wanted)
            yield from enumerate(decoded) if self.counted else self._numbered(decoded)

    def _numbered(self, frames: Iterator[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        index, origin = -1, self.origin if self.has_pts else None
        for raw in frames:
            stamp = raw.pts if self.has_pts else raw.dts
            if stamp is None or not raw.time_base:
                index += 1
            else:
                time = stamp * float(raw.time_base)
                origin = time if origin is None else origin
                index = self.index_at(time - origin)
            yield index, raw

    def _decode(self, stream: av.VideoStream, wanted: list[int]) -> Iterator[av.VideoFrame]:
        """Decode the wanted frames and what they depend on. Packets wait until a wanted one needs them."""
        if not self.has_pts or self.interlaced or len(wanted) in (0, len(self.times)):
            yield from decode(stream, chain(packets(stream), [None]))
            return
        tick, container, unsent = float(stream.time_base), input_of(stream), set(wanted)
        if self.times[wanted[0]] > 60 and container.format.name.startswith(("mov", "matroska")):
            # These two index their key frames. The margin covers frames that are stored ahead of their turn.
            container.seek(int((self.origin + self.times[wanted[0]] - 5) / tick), stream=stream)
        waiting: list[av.Packet] = []
        for packet in packets(stream):
            index = -1 if packet.pts is None else self.index_at(packet.pts * tick - self.origin)
            if packet.is_keyframe and waiting and 0 < index <= min(unsent):
                yield from decode(stream, [None])
                stream.cctx.flush_buffers()
                waiting = []
            if index not in unsent or abs((packet.pts or 0) * tick - self.origin - self.times[index]) > 1e-3:
                waiting.append(packet)
                if len(waiting) > MAX_WAITING_PACKETS:
                    yield from decode(stream, waiting, only_references=True)
                    waiting = []
                continue
            yield from decode(stream, waiting, only_references=True)
            yield from decode(stream, [packet])
            waiting = []
            unsent.remove(index)
            if not unsent:
                break
        yield from decode(stream, [None])


def scan(file: str, frame_rate: float = 0.0) -> Video:
    """Read one frame and every packet's time stamp. Headers lie, so they only serve to refuse or mark a file.

    `file` may be a folder of numbered frames. `frame_rate` is used only if the footage has no rate of its own.
    """
    if os.path.isdir(file):
        return scan_folder(file, frame_rate)
    with open_stream(file, decoder_threads) as stream:
        check_limits(stream.cctx.width * stream.cctx.height, 0, 0)
        first = next(decode(stream, chain(packets(stream), [None])), None)
        if first is None:
            raise ClipError("no frame decodes")
        container = stream.container.format.name
        promised = promised_seconds(stream)
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        rate = float(stream.cctx.framerate or frame_rate)  # FFmpeg's other rates are 25 if it does not know
        streams = len(video_streams(input_of(stream)))
    with open_stream(file, decoder_threads) as stream:
        stamps = clocks.read_stamps(stream, MAX_FRAMES)
    check_limits(0, 0, len(stamps.shown))
    clock = clocks.clock_of(stamps, first, container, rate)
    duration = clocks.duration_of(clock.times)
    check_limits(first.width * first.height, duration, 0)
    orientation = orientation_of(first)
    size = round(first.width * pixel_aspect), first.height
    width, height = size[::-1] if orientation[0] else size
    return Video(
        file,
        width,
        height,
        duration,
        clock.times,
        clock.origin,
        orientation,
        clock.has_pts,
        first.interlaced_frame,
        truncated=stamps.cut_short or promised > max(clock.origin, 0) + duration + clock.skipped + 1,
        counted=clock.counted,
        notes=clock.notes + [f"only the first of its {streams} video streams is read"] * (streams > 1),
    )


def scan_folder(folder: str, frame_rate: float) -> Video:
    files = frame_files(Path(folder))
    if not files:
        raise ClipError("a folder with no numbered frames")
    times = clocks.evenly_spaced(len(files), frame_rate)
    first = read_frame(files[0])
    if first is None:
        raise ClipError(f"its first frame, {files[0].name}, is not a readable image")
    check_limits(first.width * first.height, times[-1], len(files))
    return Video(folder, first.width, first.height, clocks.duration_of(times), times, has_pts=False, counted=True)


def check_limits(pixels: int, seconds: float, frames: int) -> None:
    if pixels > MAX_PIXELS:
        raise ClipError("larger than the limit of 8192x4320 pixels: scale it down")
    if seconds > MAX_SECONDS or frames > MAX_FRAMES:
        raise ClipError(f"timed beyond the limit of {MAX_SECONDS // 3600} hours or {MAX_FRAMES:,} frames: split it")


def write_video(
    file: str,
    images: Iterable[np.ndarray],
    fps: int | Fraction,
    codec: str = "libx264",
    container: str = "mp4",
    **options: str,
) -> None:
    """Encode RGB images with even sides. `options` go to the encoder."""
    with av.open(f"file:{file}", "w", format=container) as output:
        stream: Any = output.add_stream(codec, rate=fps, options=options)
        for index, image in enumerate(images):
            if index == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        output.mux(stream.encode())
