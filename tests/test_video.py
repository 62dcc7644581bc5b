import os
import resource
import shutil
import subprocess
import sys
import time
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from footage import clock, number_in, numbered, run_stages
from hypothesis import given
from hypothesis import strategies as st

import accident_lib
from accident_lib import video, workers
from accident_lib.clips import Clip, load_clip
from accident_lib.errors import ClipError, RunError
from accident_lib.predictions import read_summary
from accident_lib.video import scan
from accident_lib.workers import in_worker

FRAMES, SIZE = 40, (192, 108)


def encode(file, codec="libx264", container="mp4", pixels="yuv420p", size=SIZE, stamps=None, options=None, **quirks):
    """The clock at 10 fps, or at `stamps` (tenths of a second), as other tools save it."""
    stamps = range(FRAMES) if stamps is None else stamps
    with av.open(str(file), "w", format=container) as output:
        sound = output.add_stream("aac", rate=8000) if quirks.get("sound") else None
        cover = output.add_stream("mjpeg") if quirks.get("cover") else None
        if cover:
            cover.cctx.width, cover.cctx.height, cover.cctx.pix_fmt = 64, 64, "yuvj420p"
            cover.disposition = av.stream.Disposition.attached_pic
        stream = output.add_stream(codec, rate=10, options=options or {})
        images = [np.rot90(numbered(index, size), -quirks.get("rotation", 0) // 90) for index in range(len(stamps))]
        stream.cctx.height, stream.cctx.width = images[0].shape[:2]
        stream.cctx.pix_fmt = pixels
        if "rotation" in quirks:
            stream.set_display_rotation(quirks["rotation"])
        if "aspect" in quirks:
            stream.cctx.sample_aspect_ratio = quirks["aspect"]
        if cover:
            output.mux(cover.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        for image, stamp in zip(images, stamps):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            frame.pts, frame.time_base = stamp, Fraction(1, 10)
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 80000), np.float32), "fltp", "mono")
            silence.sample_rate = 8000
            output.mux([*sound.encode(silence), *sound.encode()])
    return file


SAME_FOOTAGE = {
    "plain": {},
    "many key frames": {"options": {"g": "7"}},
    "open groups of pictures": {"options": {"x264-params": "open-gop=1:keyint=8:bframes=3:b-adapt=0"}},
    "late start": {"stamps": range(500, 500 + FRAMES)},
    "a start five hours late in MKV": {"container": "matroska", "stamps": range(180000, 180000 + FRAMES)},
    "late start in TS": {"container": "mpegts", "stamps": range(500, 500 + FRAMES)},
    "rotated 90": {"rotation": 90},
    "rotated 180": {"rotation": 180},
    "rotated 270": {"rotation": 270},
    "wide pixels": {"size": (96, 108), "aspect": Fraction(2)},
    "interlaced": {"options": {"x264-params": "tff=1"}},
    "10-bit": {"pixels": "yuv420p10le"},
    "grey": {"pixels": "gray"},
    "H.265": {"codec": "libx265", "options": {"x265-params": "log-level=none:keyint=10"}},
    "VP9 in WebM": {"codec": "libvpx-vp9", "container": "webm"},
    "MPEG-4 in AVI": {"codec": "mpeg4", "container": "avi"},
    "H.264 in AVI": {"container": "avi"},
    "MJPEG in MOV": {"codec": "mjpeg", "container": "mov", "pixels": "yuvj420p"},
    "MKV, which has no frame count": {"container": "matroska"},
    "longer sound first": {"sound": True, "container": "matroska"},
    "cover art first": {"cover": True},
    "GIF": {"codec": "gif", "container": "gif", "pixels": "gray"},
    "raw H.264": {"container": "h264"},
    "raw H.265": {"codec": "libx265", "container": "hevc", "options": {"x265-params": "log-level=none"}},
    "MPEG-PS, where small frames have no stamp": {"container": "mpeg"},
    "a clock that wraps": {"container": "mpegts", "stamps": range(954420, 954420 + FRAMES)},
    "a clock that jumps a minute in TS": {"container": "mpegts", "stamps": [*range(20), *range(620, 640)]},
    "a clock that jumps four hours": {"stamps": [*range(20), *range(144020, 144040)]},
}


@pytest.mark.parametrize("name", SAME_FOOTAGE)
def test_the_same_footage_reads_the_same_whatever_its_extension_says(name, tmp_path):
    clip = scan(str(encode(tmp_path / "clip.mp4", **SAME_FOOTAGE[name])))
    assert (clip.size, clip.duration, clip.truncated) == (SIZE, pytest.approx(4), False)
    assert clip.times == pytest.approx(np.arange(FRAMES) / 10, abs=1e-3)
    assert [number_in(frame.grey(SIZE)) for frame in clip.frames()] == list(range(FRAMES))
    assert [number_in(frame.rgb()) for frame in clip.frames([39, 3, 17, 22])] == [3, 17, 22, 39]
    assert next(clip.frames()).grey(SIZE)[10, 10] == pytest.approx(90, abs=4)


def test_odd_dimensions(tmp_path):
    clip = scan(str(encode(tmp_path / "odd.mp4", size=(191, 107), pixels="yuv444p")))
    assert clip.size == (191, 107)
    assert number_in(clip.picture(1.7)) == 17


def test_variable_frame_rate_goes_by_presentation_time(tmp_path):
    clip = scan(str(encode(tmp_path / "variable.mp4", stamps=[0, 1, 2, 10, 11, 30, 31, 32])))
    assert clip.times == pytest.approx([0, 0.1, 0.2, 1, 1.1, 3, 3.1, 3.2])
    assert [number_in(clip.picture(time)) for time in (0.9, 2.9, 99)] == [3, 5, 7]


def test_a_wrong_frame_count_in_the_header_is_ignored(tmp_path):
    file = encode(tmp_path / "liar.avi", codec="mpeg4", container="avi")
    data = bytearray(file.read_bytes())
    for place in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        data[place : place + 4] = (7).to_bytes(4, "little")
    file.write_bytes(data)
    assert len(scan(str(file)).times) == FRAMES


@pytest.fixture(scope="module")
def long_clock(tmp_path_factory):
    return scan(str(clock(tmp_path_factory.mktemp("clock") / "long.mp4", seconds=100, g="60")))


@given(st.sets(st.integers(0, 999), min_size=1, max_size=12))
def test_any_set_of_frames_comes_back_exactly(long_clock, indices):
    assert [(number_in(frame.grey(SIZE)), frame.time) for frame in long_clock.frames(indices)] == [
        (index, pytest.approx(index / 10)) for index in sorted(indices)
    ]


def test_decoding_stops_when_it_has_the_frames(long_clock, monkeypatch):
    decoded, decode = [], video.decode
    monkeypatch.setattr(video, "decode", lambda *a, **k: (decoded.append(each) or each for each in decode(*a, **k)))
    list(long_clock.frames([5]))
    assert 0 < len(decoded) < 15


@pytest.mark.parametrize("options", [{"container": "matroska", "sound": True}, {"container": "avi", "codec": "mpeg4"}])
def test_a_truncated_clip_is_used_as_far_as_it_decodes(options, tmp_path):
    file = encode(tmp_path / "cut", stamps=range(400), **options)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    clip = load_clip(file)
    assert clip.truncated and not clip.problem and 5 < clip.duration < 30
    assert number_in(clip.picture(3)) == 30


@pytest.mark.parametrize("lengths", [(40, 40), (8, 30), (30, 5, 12)])
def test_joined_recordings_are_read_one_after_the_other(lengths, tmp_path):
    parts = [encode(tmp_path / "part.ts", container="mpegts", stamps=range(length)).read_bytes() for length in lengths]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    clip = scan(str(tmp_path / "joined.ts"))
    assert clip.times == pytest.approx(np.arange(sum(lengths)) / 10) and not clip.truncated
    assert [number_in(frame.grey(SIZE)) for frame in clip.frames()] == [n for length in lengths for n in range(length)]
    assert number_in(clip.picture(lengths[0] / 10 + 0.3)) == 3
    assert f"breaks {len(lengths) - 1} time" in clip.notes[0]


def frame_folder(folder):
    folder.mkdir(parents=True)
    for index in range(FRAMES):
        cv2.imwrite(str(folder / f"cam2_{index + 1}.png"), numbered(index))
    return folder


NO_RATE = {
    "MJPEG": lambda file: encode(file, "mjpeg", "mjpeg", "yuvj420p"),
    "H.265": lambda file: encode(file, "libx265", "hevc", options={"x265-params": "log-level=none:vui-timing-info=0"}),
    "numbered frames": frame_folder,
}


@pytest.mark.parametrize("name", NO_RATE)
def test_footage_with_no_frame_rate_takes_the_user_s_and_never_a_guess(name, tmp_path):
    file = NO_RATE[name](tmp_path / "clip")
    assert "frame_rate=" in load_clip(file).problem
    clip = load_clip(file, frame_rate=8)
    assert (clip.size, clip.duration) == (SIZE, 5) and number_in(clip.picture(2)) == 16
    assert clip.digest != load_clip(file, frame_rate=10).digest  # or a model's replies would be reused


def test_the_frame_rate_reaches_only_the_clips_that_lack_one_and_the_run_says_what_it_left_out(tmp_path):
    frames = frame_folder(tmp_path / "clips/frames")
    encode(tmp_path / "clips/raw.264", container="h264")
    with av.open(str(tmp_path / "clips/two.mkv"), "w") as output:
        streams = [output.add_stream("mpeg4", rate=10) for _ in "ab"]
        for stream in streams:
            for index in range(10):
                output.mux(stream.encode(av.VideoFrame.from_ndarray(numbered(index), format="rgb24")))
            output.mux(stream.encode())
    (tmp_path / "clips/camera.xyz").touch()
    with pytest.raises(RunError, match="frames .unreadable: it holds no frame rate"):
        run_stages(frames.parent, tmp_path / "out", [])
    answers = run_stages(frames.parent, tmp_path / "out", [], frame_rate=20, guess_time_share=1)
    assert {path: answer.time for path, answer in answers.items()} == {"frames": 2, "raw.264": 4, "two.mkv": 1}
    left_out, streams = read_summary(tmp_path / "out/data/predictions.csv")["notes"]
    assert "Left out 1" in left_out and "camera.xyz" in left_out and "two.mkv (only the first of its 2" in streams


def test_a_record_from_before_clocks_were_mended_still_loads(tmp_path):
    record = vars(load_clip(clock(tmp_path / "a.mp4", 2)))
    clip = Clip.from_record({name: value for name, value in record.items() if name not in ("counted", "notes")})
    assert number_in(clip.picture(1.2)) == 12


def test_real_odd_files_get_their_right_answers(shared, tmp_path):
    answers = run_stages(shared / "odd_files", tmp_path, ["motion"], frame_rate=12)
    answers["a_raw.mjpeg"] = accident_lib.predict(shared / "odd_files/a_raw.mjpeg", frame_rate=10).answer
    right = {"a": (3.8, 0.56, 0.26), "b": (4.3, 0.46, 0.33), "c": (1.45, 0.61, 0.55)}
    assert len(answers) == 12
    for name, answer in answers.items():
        assert (answer.time, answer.status) == (pytest.approx(right[name[0]][0], abs=0.3), "ok"), name
        assert (answer.x, answer.y) == pytest.approx(right[name[0]][1:], abs=0.07) and answer.type == "t-bone", name


def test_files_that_are_no_clip_say_why(tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("not a video\n" * 100)
    (tmp_path / "playlist.mp4").write_text(f"ffconcat version 1.0\nfile {clock(tmp_path / 'other.mp4').name}\n")
    encode(tmp_path / "still.mp4", stamps=[0])
    with av.open(str(tmp_path / "sound.mp4"), "w") as output:
        stream, frame = output.add_stream("aac", rate=8000), av.AudioFrame("fltp", "mono", 8000)
        frame.sample_rate, _ = 8000, frame.planes[0].update(bytes(frame.planes[0].buffer_size))
        output.mux([*stream.encode(frame), *stream.encode()])
    causes = {"empty": "empty", "text": "not a readable", "playlist": "not a readable", "still": "one frame"}
    for name, cause in (causes | {"sound": "no video stream", "absent": "missing"}).items():
        assert cause in load_clip(tmp_path / f"{name}.mp4").problem


def test_clips_past_the_limits_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    encode(tmp_path / "long.mp4", stamps=range(0, 36000 * 4, 5000))
    encode(tmp_path / "huge.mov", codec="mjpeg", container="mov", pixels="yuvj420p", size=(8400, 4400), stamps=[0, 1])

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    for name, cause in (("long.mp4", "limit of 3 hours"), ("huge.mov", "limit of 8192x4320")):
        code = "import sys; from accident_lib.video import scan; scan(sys.argv[1])"
        command, one_thread = [sys.executable, "-c", code, tmp_path / name], os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        assert cause in subprocess.run(command, preexec_fn=cap, env=one_thread, capture_output=True, text=True).stderr


def test_a_replaced_file_is_another_clip_even_with_the_same_size_and_time_stamp(tmp_path):
    file, other = clock(tmp_path / "a.mp4", 2), clock(tmp_path / "b.mp4", 3)
    file.write_bytes(file.read_bytes().ljust(other.stat().st_size, b"\0"))
    assert file.stat().st_size == other.stat().st_size
    first, stat = load_clip(file), file.stat()
    shutil.copyfile(other, file)
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert load_clip(file).digest == load_clip(other).digest != first.digest


def test_a_crash_or_a_hang_costs_only_its_own_task(monkeypatch):
    with pytest.raises(ClipError, match="crashed"):
        in_worker(os._exit, 1)
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 1.0)
    with pytest.raises(ClipError, match="no result"):
        in_worker(time.sleep, 600)
    monkeypatch.undo()
    assert in_worker(abs, -2) == 2


def test_motion_gives_the_same_answer_in_any_format(drawn, tmp_path):
    original = scan(str(drawn / "real_videos/t-bone.mp4"))
    images = [frame.rgb() for frame in original.frames()]
    fps, folder = round(len(images) / original.duration), tmp_path / "clips"
    folder.mkdir()
    shutil.copy(original.file, folder / "original.mp4")
    video.write_video(str(folder / "a.mkv"), images, fps, "libx265", "matroska", preset="ultrafast", crf="20")
    video.write_video(str(folder / "b.webm"), images, fps, "libvpx-vp9", "webm", deadline="realtime", b="2M")
    video.write_video(str(folder / "c.avi"), images, fps, "mpeg4", "avi", b="4M")
    video.write_video(
        str(folder / "repeated.ts"), (image for image in images for _ in "ab"), 2 * fps, container="mpegts"
    )
    answers = run_stages(folder, tmp_path, ["motion"])
    expected = answers.pop("original.mp4")
    assert len(answers) == 4
    for answer in answers.values():
        assert (answer.time, answer.type) == (pytest.approx(expected.time, abs=0.11), expected.type)
        assert (answer.x, answer.y) == pytest.approx((expected.x, expected.y), abs=0.03)
