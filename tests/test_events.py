"""Saying when there is no crash, finding every one, scoring that, and saving something to show."""

import json
import subprocess
import sys
from itertools import pairwise

import av
import numpy as np
import pandas as pd
import pytest
from conftest import make
from footage import SERVED, run_cells
from hypothesis import given
from hypothesis import strategies as st

import accident_lib
from accident_lib import Answer, RunError, load_clip
from accident_lib.devtools.fake_server import default_reply, scripted_server
from accident_lib.motion import stretches
from accident_lib.pipeline.event_scores import hits
from accident_lib.pipeline.events import Event, EventRule
from accident_lib.pipeline.run_folder import remove_run
from accident_lib.tables import read_all_labels, read_answers, read_labels
from accident_lib.video import scan, write_video

HEADER = "path,accident_time,center_x,center_y,type\n"
RULE = EventRule(0.5, 5.0)


def with_candidates(pairs):
    place = {"x": 0.5, "y": 0.5, "box": [0.4, 0.4, 0.6, 0.6], "types": {"t-bone": 1.0}}
    candidates = [place | {"time": time, "confidence": confidence} for time, confidence in pairs]
    return Answer(0, 0.5, 0.5, "single", evidence={"candidates": candidates})


def test_a_second_impact_and_a_weak_candidate_are_no_events():
    events = RULE.events(with_candidates([(100, 0.9), (12, 0.8), (10, 0.95), (50, 0.3)]))
    assert [(event.time, event.confidence) for event in events] == [(10, 0.95), (100, 0.9)]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 100).map(lambda share: share / 100)), max_size=12))
def test_events_lie_apart_and_leave_no_probable_candidate_out(pairs):
    times = [event.time for event in RULE.events(with_candidates(pairs))]
    assert all(later - earlier > RULE.gap for earlier, later in pairwise(times))
    for time, confidence in pairs:
        assert confidence < RULE.threshold or any(abs(time - each) <= RULE.gap for each in times)


def test_a_crash_is_found_only_once():
    events = [Event(time, 0.5, 0.5, "single", confidence, ()) for time, confidence in [(9, 0.6), (11, 0.9), (40, 0.7)]]
    assert hits(events, [10, 70]) == [(0.9, True), (0.7, False), (0.6, False)]


def test_labels_may_say_none_or_give_a_clip_several_rows(tmp_path):
    file = tmp_path / "labels.csv"
    rows = "a.mp4,1,.5,.5,single\nb.mp4,,,,None\nc.mp4,3,.5,.5,t-bone\nc.mp4,1:10,.5,.5,t-bone\nd.mp4,-,-,-,no crash\n"
    file.write_text(HEADER + rows)
    assert read_all_labels(file)["type"].tolist() == ["single", "none", "t-bone", "t-bone", "none"]
    assert read_labels(file).index.tolist() == ["a.mp4"]
    with pytest.raises(RunError, match="is a duplicate"):
        read_answers(file)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.mp4,1,.5,.5,single\na.mp4,,,,none", "both a crash and"),
        ("a.mp4,1,.5,.5,single\na.mp4,1.0,.5,.5,single", "is a duplicate"),
        ("a.mp4,,,,single", "is not a finite number"),
    ],
)
def test_contradictory_labels_are_refused(tmp_path, rows, cause):
    (tmp_path / "labels.csv").write_text(HEADER + rows)
    with pytest.raises(RunError, match=cause):
        read_all_labels(tmp_path / "labels.csv")


@pytest.fixture(scope="module")
def own(drawn, tmp_path_factory):
    """A folder with a quiet clip and a recording of two crashes, and its labels."""
    folder = tmp_path_factory.mktemp("own")
    (folder / "clips").mkdir()
    labels = read_answers(drawn / "metadata-real.csv").set_index("type")
    images = []
    rows = []
    for kind in ("t-bone", "head-on"):
        label = labels.loc[kind]
        video = scan(str(drawn / label.path))
        fps = round(1 / np.diff(video.times).mean())
        rows.append(f"two.mp4,{label.accident_time + len(images) / fps},{label.center_x},{label.center_y},{kind}\n")
        images += [frame.rgb((640, 360)) for frame in video.frames()]
        images += images[-1:] * 3 * fps
    write_video(str(folder / "clips/two.mp4"), images, fps, preset="veryfast")
    write_video(str(folder / "clips/=quiet.mp4"), images[: 2 * fps], fps, preset="veryfast")
    (folder / "labels.csv").write_text(HEADER + "".join(rows) + "=quiet.mp4,,,,none\n")
    return folder


def test_a_run_writes_a_row_for_each_crash_and_is_scored_on_them(own, tmp_path):
    out = tmp_path / "run"
    out.mkdir()
    (out / "events.csv").write_text("mine")
    finished = accident_lib.run("motion", own / "clips", out)
    events = pd.read_csv(out / "events.csv")
    assert " ".join(events) == "path accident_time center_x center_y type confidence x1 y1 x2 y2"
    truth = read_all_labels(own / "labels.csv").loc["two.mp4", "accident_time"]
    assert events["path"].tolist() == ["two.mp4"] * 2
    assert events["accident_time"].tolist() == pytest.approx(truth.tolist(), abs=0.5)
    assert len(finished.table) == 2 and "1 of 2 clips probably holds a crash" in str(finished)
    scores = accident_lib.score(out, own / "labels.csv")
    assert (scores["precision"], scores["recall"], scores["false_alarms_per_hour"]) == (1, 1, 0)

    with pytest.raises(RunError, match="scored with their run"):
        accident_lib.score(out / "events.csv", own / "labels.csv")

    (tmp_path / "half.csv").write_text(
        "".join((own / "labels.csv").read_text().splitlines(True)[:2]) + "=quiet.mp4,,,,none"
    )
    scores = accident_lib.score(out, tmp_path / "half.csv")
    seconds = sum(scan(str(file)).duration for file in own.glob("clips/*"))
    assert (scores["precision"], scores["clips"]) == (0.5, 1)
    assert scores["false_alarms_per_hour"] == pytest.approx(3600 / seconds)

    assert not any(accident_lib.run("motion", own / "clips", out, event_threshold=1.0).events.values())
    assert pd.read_csv(out / "events.csv").empty
    remove_run(out)
    assert [file.read_text() for file in out.glob("events*")] == ["mine"]


def test_a_saved_video_shows_each_event_at_the_rate_of_its_source(own, tmp_path):
    result = accident_lib.predict(own / "clips/two.mp4")
    assert "2 probable crashes" in str(result) and "00:03." in str(result)
    with av.open(result.save(tmp_path / "crash.mp4")) as saved, av.open(own / "clips/two.mp4") as source:
        stream, rate = saved.streams.video[0], source.streams.video[0].average_rate
        assert (stream.cctx.name, stream.cctx.pix_fmt, stream.average_rate) == ("h264", "yuv420p", rate)
        images = [frame.to_ndarray(format="rgb24") for frame in saved.decode(stream)]
    assert len(images) / rate == pytest.approx(12, abs=1)
    x1, y1, x2, _ = (np.array(result.events[0].box) * [640, 360, 640, 360]).round().astype(int)
    first, at_contact = (images[index][y1, x1:x2].mean(0) for index in (0, round(3 * rate)))
    assert at_contact[0] - at_contact[2] > 60 > first[0] - first[2]  # a yellow edge
    with pytest.raises(RunError, match="is the clip itself"):
        result.save(own / "clips/two.mp4")


def test_the_shell_command_lists_events_and_saves_only_clips_that_have_some(own, tmp_path):
    command = [sys.executable, "-m", "accident_lib", "predict", own / "clips", "--json", "--save", tmp_path / "shown"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert sorted(len(json.loads(line)["events"]) for line in done.stdout.splitlines()) == [0, 2]
    assert [file.name for file in tmp_path.glob("shown/*")] == ["two.mp4.events.mp4"]


@pytest.mark.parametrize(("verdict", "count"), [("yes", 2), ("no", 0)])
def test_under_focus_a_believed_model_confirms_or_clears_each_event(own, tmp_path, monkeypatch, verdict, count):
    def script(body):
        said = json.loads(default_reply(body))
        return json.dumps(said | dict.fromkeys(said.keys() & {"collision"}, verdict))

    accident_lib.run("motion", own / "clips/two.mp4", tmp_path)
    with scripted_server(script) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        stage = run_cells("focus", source=tmp_path / "11_motion", out=tmp_path / "focus", **SERVED)["stage"]
    candidates = stage.after["two.mp4"].evidence["candidates"]
    assert sum(each["verdict"] is not None for each in candidates) >= 2
    assert len(RULE.events(stage.after["two.mp4"])) == count


def test_analysis_draws_the_curve_of_events(own, tmp_path):
    accident_lib.run("motion", own / "clips", tmp_path / "run")
    make("analysis", RUNS=tmp_path / "run", LABELS=own / "labels.csv", OUT=tmp_path / "analysis")
    assert (tmp_path / "analysis/events.pdf").exists()
    curve = pd.read_csv(tmp_path / "analysis/events.csv").set_index("threshold")
    assert curve["recall"][0.5] == 1 and curve["recall"].is_monotonic_decreasing


def test_stretches_find_what_one_pass_finds_and_are_cached_apart(own, tmp_path, monkeypatch):
    clip = load_clip(own / "clips/two.mp4")
    whole = accident_lib.predict(clip.file).events
    monkeypatch.setattr(stretches, "SECONDS", clip.duration / 4)  # so that they meet at about the first crash
    monkeypatch.setattr(stretches, "BEFORE", 3.0)
    parts = stretches.stretches(clip)
    assert len({part.cache_key() for part in parts}) == 4
    last = next(parts[-1].frames())
    assert last.time == 0 and (last.rgb() == next(clip.frames([parts[-1].first_index])).rgb()).all()
    in_parts = accident_lib.predict(clip.file, cache=tmp_path / "other").events
    assert [event.time for event in in_parts] == pytest.approx([event.time for event in whole], abs=0.3)
