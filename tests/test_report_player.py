"""The report's player, its address and labelling, in a browser."""

import csv
import json
import shutil

import cv2
import numpy as np
import pytest
from conftest import make
from test_analysis import finished
from test_report import MARKUP, browser, names, page  # noqa: F401

from accident_lib.analysis.reels import copied_reels, frames_near, make_reels
from accident_lib.analysis.report import write_report
from accident_lib.clips import load_clip
from accident_lib.decide.inputs import calibration_labels
from accident_lib.pipeline.presets import plan
from accident_lib.pipeline.run_folder import write_plan
from accident_lib.predictions import Answer
from accident_lib.stage import Stage, start_run
from accident_lib.tables import read_all_labels
from accident_lib.video import write_video
from accident_lib.vlm.frames import FrameSpec

# ruff: noqa: F811
BITS = 12
ODD_NAME = '=odd, "name" <b>#1.mp4'
VIDEOS = {  # frames a second, seconds and codec. A browser cannot play MPEG-4, so those reels are encoded
    "long.mp4": (10, 100, "libx264"),
    "quiet.mp4": (25, 12, "mpeg4"),
    ODD_NAME: (30, 8, "libx264"),
}
CANDIDATES = {  # seconds and confidence; the first is the answer
    "long.mp4": [(50.0, 0.9), (20.0, 0.8), (85.0, 0.1)],
    "quiet.mp4": [(3.0, 0.05), (10.0, 0.02)],
    ODD_NAME: [(4.0, 0.95)],
}


def numbered_frame(number):
    """Its number is in binary bars."""
    bars = np.array([255 * (number >> bit & 1) for bit in range(BITS)], np.uint8)
    return np.broadcast_to(bars.repeat(16)[None, :, None], (108, 16 * BITS, 3)).copy()


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    for name, (fps, seconds, codec) in VIDEOS.items():
        write_video(str(folder / name), map(numbered_frame, range(fps * seconds)), fps, codec, g="25")
    return folder


def reported(out, footage, candidates=CANDIDATES):
    """The address of the report of a run that found these candidates."""
    steps = plan("motion", [{"data": str(footage)}], out)
    write_plan(out, "motion", steps)
    answers = {}
    for name, own in candidates.items():
        place = {"x": 0.5, "y": 0.5, "box": [0.4, 0.4, 0.6, 0.6]}
        listed = [{"time": time, "confidence": sure, "probability": sure, **place} for time, sure in own]
        answers[name] = Answer(own[0][0], 0.5, 0.5, "single", evidence={"candidates": listed, "confidence": own[0][1]})
    start_run(steps[0].parameters["out"], [load_clip(footage / name) for name in candidates], answers, 1.0)
    for step in steps[1:-1]:
        Stage(step.parameters["source"], step.parameters["out"]).save(answers)
    last = Stage(steps[-1].parameters["source"], steps[-1].parameters["out"])
    last.save_submission(str(out / "submission.csv"), event_rule={"threshold": 0.5, "gap": 5.0})
    return write_report(out).as_uri()


@pytest.fixture(scope="module")
def run(footage, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHE", str(tmp_path_factory.mktemp("cache")))
        reported(out, footage)
    return out


@pytest.fixture
def report(page, run):
    page.set_default_timeout(10_000)
    page.goto((run / "report.html").as_uri())
    return page


def open_card(page, text):
    page.locator("article", has_text=text).locator(".open").click()
    page.wait_for_selector("#clock:not(:empty)")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def glimpse(page):
    """The clock, and the number that the picture's own pixels show."""
    page.wait_for_function("film.readyState >= 2 && !film.seeking")
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    image = cv2.imdecode(np.frombuffer(page.locator("#film").screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
    height, width = image.shape
    number = sum(int(image[height // 8, int((bit + 0.5) * width / BITS)] > 128) << bit for bit in range(BITS))
    return page.inner_text("#clock"), number


def on_screen(page):
    """A busy browser paints a frame some time after it has found it, so a mismatch must last to count."""
    for _ in range(20):
        clock, number = glimpse(page)
        if clock.endswith(f"frame {number}"):
            break
        page.wait_for_timeout(100)
    return clock, number


def downloaded(page, file):
    with page.expect_download() as download:
        page.click("#download")
    assert download.value.suggested_filename == "labels.csv"
    download.value.save_as(file)
    return list(csv.reader(file.read_text().splitlines()))[1:]


def test_h264_is_copied_from_the_key_frame_before_a_moment_and_a_short_clip_whole(footage):
    long, short = (load_clip(footage / name) for name in ("long.mp4", ODD_NAME))
    [reel] = copied_reels(long, frames_near(long, [50.0]))
    assert 455 < reel.frames.start <= 480 and 520 < reel.frames.stop <= 545
    assert [reel.frames for reel in make_reels(short, [1.0])] == [range(240)]


def test_each_event_has_a_card_and_a_quiet_clip_is_called_a_guess(report):
    assert names(report) == [ODD_NAME, "long.mp4", "long.mp4", "quiet.mp4"]
    assert report.locator(".finding").all_inner_texts() == [
        "Probable crash at 00:04.0.",
        "Probable crash 2 of 2 at 00:50.0.",
        "Probable crash 1 of 2 at 00:20.0.",
        "No probable crash was found. This answer is only a best guess.",
    ]
    assert "2 of 3 clips probably hold a crash" in report.inner_text("header")


@pytest.mark.parametrize(("card", "fps", "start", "candidate"), [("2 of 2", 10, 50, 85), ("quiet.mp4", 25, 3, 10)])
def test_the_player_shows_the_sources_frames_with_their_true_times(report, card, fps, start, candidate):
    def frame(number):
        return f"{number / fps:.3f} s, frame {number}", number

    open_card(report, card)
    assert report.locator("#film").bounding_box()["width"] > 800
    assert on_screen(report) == frame(start * fps) and report.is_visible("#marks .ring")
    press(report, "h")
    assert not report.is_visible("#marks .ring")
    press(report, "ArrowRight")
    assert on_screen(report) == frame(start * fps + 1)
    press(report, "Shift+ArrowLeft", "ArrowLeft", "ArrowLeft")
    assert on_screen(report) == frame((start - 1) * fps - 1)
    press(report, "]", "]")
    assert on_screen(report) == frame(candidate * fps)
    press(report, "Space")
    report.wait_for_function(f"parseFloat(clock.textContent) > {candidate + 0.2}")
    press(report, "Space")
    clock, number = on_screen(report)
    assert number > candidate * fps and (clock, number) == frame(number) and report.evaluate("film.paused")
    press(report, "Escape")
    assert report.locator("article", has_text=card).locator(".open:focus").count() == 1
    report.locator("article", has_text=card).locator(".tick").last.click()
    report.wait_for_selector("#clock:not(:empty)")
    assert on_screen(report) == frame(candidate * fps)


def test_the_address_holds_the_filters_the_card_and_the_frame(report):
    report.select_option("#sort", "Name")
    report.select_option("select[name=Finding]", "best guess")
    report.reload()
    assert names(report) == ["quiet.mp4"] and report.input_value("#sort") == "Name"
    report.go_back()
    assert len(names(report)) == 4 and report.input_value("select[name=Finding]") == ""

    open_card(report, "1 of 2")
    press(report, "ArrowRight")
    report.wait_for_url("**t=20.1")
    report.reload()
    assert on_screen(report) == ("20.100 s, frame 201", 201)
    report.go_back()
    assert not report.is_visible("#player")

    report.fill("#search", " quiet ")
    assert names(report) == ["quiet.mp4"]
    report.fill("#search", "ok")
    assert names(report) == []
    report.click("#clear")
    assert len(names(report)) == 4
    report.goto(report.url.split("#")[0] + "#card=gone.mp4")
    assert "gone.mp4" in report.inner_text("#unknown")


def test_labels_by_mouse_and_keyboard_survive_a_reload_and_are_scored(report, run, tmp_path):
    open_card(report, "odd")
    area = report.locator("#stage").bounding_box()
    report.mouse.move(area["x"] + 0.7 * area["width"], area["y"] + 0.6 * area["height"])
    report.mouse.down()
    report.mouse.move(area["x"] + 0.5 * area["width"], area["y"] + 0.2 * area["height"])
    report.mouse.up()
    press(report, "Shift+ArrowRight", "t", "5", "l", "Shift+K", "x", "z")
    for key in "aax":
        press(report, "n", key)
    press(report, "Escape")
    report.reload()

    rows = downloaded(report, tmp_path / "labels.csv")
    assert [row[0] for row in rows] == ["long.mp4", "long.mp4", "quiet.mp4", f"./{ODD_NAME}"]
    labels = read_all_labels(tmp_path / "labels.csv")
    assert labels["type"].tolist() == ["single", "single", "none", "t-bone"]
    assert labels.loc["long.mp4", "accident_time"].tolist() == [20, 50]
    numbers = labels.loc[ODD_NAME].drop(["path", "type"]).tolist()
    assert numbers == pytest.approx([5, 0.61, 0.4, 0.51, 0.19, 0.71, 0.61], abs=0.003)
    make("score", PRED=run, LABELS=tmp_path / "labels.csv", OUT=tmp_path)
    score = json.loads((tmp_path / "score.json").read_text())
    assert (score["C"], score["crashes"], score["recall"]) == (0, 3, 1) and 0 < score["T"] < 1
    fitted = calibration_labels(Stage(run / "32_decide", tmp_path / "stage"), str(tmp_path / "labels.csv"))
    assert fitted["type"].to_dict() == {ODD_NAME: "t-bone"}

    make("report", RUNS=run, LABELS=tmp_path / "labels.csv", OUT=tmp_path / "again")
    report.goto((tmp_path / "again/report.html").as_uri())
    assert "truth: no crash" in report.locator("article", has_text="quiet.mp4").inner_text()


def test_a_clip_is_none_only_when_all_its_cards_are_cleared_and_a_missed_crash_can_be_added(report, tmp_path):
    open_card(report, "1 of 2")
    report.click("#none")
    report.click("#close")
    assert report.is_disabled("#download") and "left to judge in 1 clip" in report.inner_text("#labelled")
    open_card(report, "2 of 2")
    press(report, "x", "Escape")
    assert [row[4] for row in downloaded(report, tmp_path / "labels.csv")] == ["none"]

    open_card(report, "2 of 2")
    report.click("#moments >> text=85.00 s")
    report.click("#add")
    report.click("#add")
    assert "already has a crash" in report.inner_text("#message")
    report.fill("#time", "500")
    press(report, "Enter")
    assert "must be between" in report.inner_text("#message")
    report.click("#close")
    assert [row[1] for row in downloaded(report, tmp_path / "labels.csv")] == ["85"]


def test_labels_outlast_a_new_run_and_stay_apart_from_another_video_of_that_name(report, footage, tmp_path):
    open_card(report, "1 of 2")
    press(report, "a")
    (tmp_path / "other").mkdir()
    shutil.copy(footage / "quiet.mp4", tmp_path / "other/long.mp4")
    report.goto(reported(tmp_path / "theirs", tmp_path / "other", {"long.mp4": [(3.0, 0.9)]}))
    assert report.is_disabled("#download")

    report.goto(reported(tmp_path / "new", footage, {"long.mp4": [(70.0, 0.9)]}))
    open_card(report, "long.mp4")
    press(report, "a", "Escape")
    assert [row[1] for row in downloaded(report, tmp_path / "labels.csv")] == ["20", "70"]


def test_a_browser_that_cannot_store_says_so_and_still_downloads(report, tmp_path):
    report.evaluate("() => { Storage.prototype.setItem = () => { throw new DOMException('', 'QuotaExceededError') } }")
    open_card(report, "quiet.mp4")
    press(report, "a")
    assert "cannot keep your labels" in report.inner_text("#player .storage")
    press(report, "Escape")
    assert [row[:2] for row in downloaded(report, tmp_path / "labels.csv")] == [["quiet.mp4", "3"]]


def test_a_full_size_trace_leaves_the_page_small_and_usable(page, drawn, tmp_path):
    shots = FrameSpec(list(range(128)), (960, 540)).record()
    exchange = {"shots": shots, "prompt": "frame " * 2000, "reply": MARKUP + "x" * 20_000, "usage": {}}
    answer = {"trace": {"exchanges": [exchange] * 10}}
    file = write_report(finished(tmp_path, "vlm", drawn / "metadata-real.csv", answer=answer, limit=1))
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(file.as_uri())
    page.click("summary")

    assert file.stat().st_size < 100_000 and page.locator("img").count() == 0
    assert page.inner_text("details p").endswith("x… (the trace has the rest)")
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    open_card(page, ".mp4")
    press(page, "a")
    assert page.inner_text("#state").startswith("Your label")
    assert page.evaluate("byId('player').scrollWidth <= byId('player').clientWidth")
