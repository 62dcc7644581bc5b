"""The one video reader: in order, by presentation time, upright and with square pixels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import av
import cv2
import numpy as np
from av.video.reformatter import VideoReformatter

from accident_lib.errors import ClipError

MAX_SECONDS = 3 * 3600
MAX_PIXELS = 8192 * 4320
MAX_FRAMES = 1_000_000
# Playlists and concat scripts are left out: they would read other files or the network.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dhav,h264,hevc,m4v,mjpeg,ivf,nut,yuv4mpegpipe"
PLAIN_LUMA = {"yuv420p", "yuvj420p", "yuv422p", "yuvj422p", "yuv444p", "yuvj444p"}
MAX_WAITING_PACKETS = 2000
REORDERING = 34  # frames: no codec stores one this far from its turn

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

    def frames(self, indices: Iterable[int] | None = None) -> Iterator[Frame]:
        """One frame for each distinct index, in order. A neighbour, with its own time, replaces a damaged frame."""
        wanted = list(range(len(self.times))) if indices is None else sorted(set(indices))
        converter, served, last = VideoReformatter(), 0, None
        with open_stream(self.file) as stream:
            for index, raw in self._numbered(self._decode(stream, wanted)):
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


@contextmanager
def open_stream(file: str) -> Iterator[av.VideoStream]:
    options = {"protocol_whitelist": "file", "format_whitelist": CONTAINERS}
    try:
        container = av.open(f"file:{file}", container_options=options)
    except av.FFmpegError as error:
        raise ClipError(f"not a readable video ({error.strerror})") from None
    with container:
        streams = [
            each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition
        ]
        if not streams or streams[0].cctx is None:
            raise ClipError("no video stream")
        streams[0].cctx.thread_type = "AUTO"
        streams[0].cctx.thread_count = decoder_threads
        yield streams[0]


def input_of(stream: av.VideoStream) -> av.container.InputContainer:
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container


def packets(stream: av.VideoStream) -> Iterator[av.Packet]:
    """As far as the file goes: `scan` marks one that ends early."""
    try:
        yield from (packet for packet in input_of(stream).demux(stream) if packet.size)
    except (av.InvalidDataError, av.EOFError):
        return


def decode(
    stream: av.VideoStream, batch: Iterable[av.Packet | None], only_references: bool = False
) -> Iterator[av.VideoFrame]:
    """None drains the decoder. Only H.264's non-reference frames are certain to be needed by no other frame."""
    stream.cctx.skip_frame = "NONREF" if only_references and stream.cctx.name == "h264" else "DEFAULT"
    for packet in batch:
        try:
            frames = stream.cctx.decode(packet)
        except av.FFmpegError:
            continue  # a damaged packet costs its own frame
        for frame in frames:
            frame.time_base = stream.time_base
            yield frame


def scan(file: str) -> Video:
    """Read one frame and every packet's time stamp. Headers lie, so they only serve to refuse or mark a file."""
    with open_stream(file) as stream:
        promised = promised_seconds(stream)
        start = max(0, stream.start_time or 0) * float(stream.time_base)  # Matroska promises an end, not a length
        check_limits(stream.cctx.width * stream.cctx.height, promised - start, 0)
        first = next(decode(stream, chain(packets(stream), [None])), None)
        if first is None:
            raise ClipError("no frame decodes")
        has_pts = first.pts is not None and stream.container.format.name != "avi"
        pixel_aspect, tick = float(stream.sample_aspect_ratio or 1), float(stream.time_base)
        rate = float(stream.guessed_rate or 25)
    with open_stream(file) as stream:
        stamps: list[Any] = []
        cut_short = False
        for packet in packets(stream):
            cut_short = packet.is_corrupt
            if not packet.is_discard:
                stamps.append(packet.pts if has_pts else packet.dts)
                check_limits(0, 0, len(stamps))
    stored = np.array([stamp for stamp in stamps if stamp is not None]) * tick
    if len(stored) > REORDERING and (stored[REORDERING:] < stored[:-REORDERING]).any():
        raise ClipError("its clock restarts, as in joined recordings: remux it with `ffmpeg -i IN -c copy OUT.mkv`")
    known = np.unique(stored)
    times = known if len(known) > 1 else np.arange(len(stamps)) / rate
    origin = (first.pts or 0) * tick if has_pts else float(times[0])
    times = np.round(times[times >= origin] - origin, 6)
    if len(times) < 2:
        raise ClipError("only one frame")
    duration = round(float(times[-1] + np.median(np.diff(times))), 6)
    check_limits(first.width * first.height, duration, 0)
    orientation = orientation_of(first)
    size = round(first.width * pixel_aspect), first.height
    width, height = size[::-1] if orientation[0] else size
    truncated = cut_short or promised > origin + duration + 1
    return Video(file, width, height, duration, times, origin, orientation, has_pts, first.interlaced_frame, truncated)


def promised_seconds(stream: av.VideoStream) -> float:
    container = input_of(stream)
    if container.format.name == "avi" and stream.frames:
        return stream.frames * float(stream.time_base)
    if stream.duration:
        return stream.duration * float(stream.time_base)
    if tagged := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska
        return 3600 * int(tagged[1]) + 60 * int(tagged[2]) + float(tagged[3])
    # The container's length may be its sound track's.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def check_limits(pixels: int, seconds: float, frames: int) -> None:
    if pixels > MAX_PIXELS:
        raise ClipError("larger than the limit of 8192x4320 pixels: scale it down")
    if seconds > MAX_SECONDS or frames > MAX_FRAMES:
        raise ClipError(f"timed beyond the limit of {MAX_SECONDS // 3600} hours or {MAX_FRAMES:,} frames: split it")


def orientation_of(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """FFmpeg's display matrix maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)


def write_video(
    file: str, images: Iterable[np.ndarray], fps: int, codec: str = "libx264", container: str = "mp4", **options: str
) -> None:
    """Encode RGB images with even sides. `options` go to the encoder."""
    with av.open(f"file:{file}", "w", format=container) as output:
        stream: Any = output.add_stream(codec, rate=fps, options=options)
        for index, image in enumerate(images):
            if index == 0:
                stream.cctx.height, stream.cctx.width = image.shape[:2]
            output.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        output.mux(stream.encode())
