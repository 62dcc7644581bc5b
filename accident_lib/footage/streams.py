"""Opening a video file with FFmpeg, and reading its packets and frames."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import av
import numpy as np

from accident_lib.errors import ClipError

# FFmpeg's names. Playlists and concat scripts are left out: they would read other files or the network.
RAW = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe", "mpjpeg")  # no time stamps
BROADCAST = ("mpegts", "mpeg", "dhav")  # no header, so they can be joined end to end, and their clock may jump
CONTAINERS = ",".join([*RAW, *BROADCAST, "mov,matroska,avi,flv,asf,ogg,mxf,ivf,nut,yuv4mpegpipe,gif"])


@contextmanager
def open_stream(file: str, threads: int) -> Iterator[av.VideoStream]:
    """The first video stream. 0 `threads` means every core."""
    options = {"protocol_whitelist": "file", "format_whitelist": CONTAINERS}
    try:
        container = av.open(f"file:{file}", container_options=options)
    except av.FFmpegError as error:
        raise ClipError(f"not a readable video ({error.strerror})") from None
    with container:
        streams = video_streams(container)
        if not streams or streams[0].cctx is None:
            raise ClipError("no video stream")
        streams[0].cctx.thread_type = "AUTO"
        streams[0].cctx.thread_count = threads
        yield streams[0]


def video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Cover art is none."""
    return [each for each in container.streams.video if av.stream.Disposition.attached_pic not in each.disposition]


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


def promised_seconds(stream: av.VideoStream) -> float:
    """How long the header says that the stream is; 0 if it does not say."""
    container = input_of(stream)
    if container.format.name in BROADCAST + RAW:
        return 0.0
    if container.format.name == "avi" and stream.frames:
        return stream.frames * float(stream.time_base)
    if stream.duration:
        return stream.duration * float(stream.time_base)
    if tagged := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):  # Matroska
        return 3600 * int(tagged[1]) + 60 * int(tagged[2]) + float(tagged[3])
    # The container's length may be its sound track's.
    return (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0.0


def orientation_of(frame: av.VideoFrame) -> tuple[bool, bool, bool]:
    """FFmpeg's display matrix maps (x, y) to (ax + cy, bx + dy)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, False, False
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
