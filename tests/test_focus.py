import json
import re
from itertools import pairwise

import cv2
import numpy as np
import pandas as pd
import pytest
from footage import SERVED, clock, holds, images_of, parts_of, recording, run_cells, run_stages

from accident_lib import TYPES
from accident_lib.clips import Clip
from accident_lib.devtools.fake_server import asked_for, default_reply, scripted_server
from accident_lib.predictions import Answer, read_predictions, read_summary, write_predictions
from accident_lib.stage import read_clips
from accident_lib.tables import BOX_COLUMNS, read_answers
from accident_lib.video import fit, write_video
from accident_lib.vlm.frames import FrameSpec, visual_tokens


def marked_clip(file, size, seconds, fps, time, point):
    """A grey picture in which a magenta square appears."""
    plain = np.full((size[1], size[0], 3), 110, np.uint8)
    marked, (x, y), reach = plain.copy(), np.multiply(point, size).round().astype(int), round(0.015 * max(size))
    marked[y - reach : y + reach, x - reach : x + reach] = (255, 0, 255)
    write_video(
        str(file), (marked if index >= time * fps else plain for index in range(seconds * fps)), fps, preset="ultrafast"
    )
    return file


def marker_in(image):
    rows, columns = np.nonzero((image[..., 0] > 180) & (image[..., 1] < 70))
    if not len(rows):
        return None
    corners = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    return (1000 * corners / (image.shape[1::-1] * 2)).round().astype(int).tolist()


def from_the_pixels(body):
    """It knows only what the request shows, and gives no log-probabilities."""
    boxes = [marker_in(image) for image in images_of(body)]
    times = [float(time) for part in parts_of(body)[:-1] for time in re.findall(r"t=([\d.]+)s", part.get("text", ""))]
    first = next((number for number, box in enumerate(boxes) if box), None)
    box = [-1] * 4 if first is None else boxes[first]
    seen = {
        "collision": "no" if first is None else "yes",
        "accident_time": times[first] if times and first is not None else -1,
        "point": [(box[0] + box[2]) // 2, (box[1] + box[3]) // 2],
        "bbox_2d": box,
        "type": "sideswipe",
    }
    return json.dumps({name: seen[name] for name in asked_for(body)})


def candidate(time, x, y, probability):
    box, types = [x - 0.04, y - 0.04, x + 0.04, y + 0.04], dict.fromkeys(TYPES, 0.2)
    return {"time": time, "x": x, "y": y, "box": box, "strength": 1.0, "probability": probability, "types": types}


@pytest.fixture
def focus(tmp_path, monkeypatch):
    """Focus and decide, after motion or on the given candidates."""

    def run(file, candidates=None, script=from_the_pixels, **parameters):
        answers = run_stages(file, tmp_path, ["motion"] if candidates is None else [])
        source, bodies = tmp_path / ("motion" if candidates is None else "data"), []
        if candidates is not None:
            table = source / "predictions.csv"
            given = {path: answer.but(evidence={"candidates": candidates}) for path, answer in answers.items()}
            write_predictions(table, given, read_summary(table))
        with scripted_server(recording(script, bodies)) as endpoint:
            monkeypatch.setenv("ENDPOINT", endpoint)
            run_cells("focus", source=source, out=tmp_path / "focus", **SERVED | parameters)
        run_cells("decide", source=tmp_path / "focus", out=tmp_path / "decide")
        return read_predictions(tmp_path / "decide/predictions.csv")[file.name], bodies

    return run


def tokens_in(bodies):
    return sum(visual_tokens(image.shape[:2]) for body in bodies for image in images_of(body))


WRONG = [
    candidate(1.0, 0.5, 0.2, 0.9),
    candidate(8.0, 0.7, 0.5, 0.05),
    candidate(2, 0.3, 0.7, 0.03),
    candidate(9, 0.5, 0.5, 0.02),
]
CASES = {
    "top left corner": ((1280, 720), 10, 30, 4.3, (0.016, 0.028), None),
    "bottom right corner": ((1280, 720), 10, 30, 6.1, (0.984, 0.972), None),
    "portrait": ((720, 1280), 10, 15, 3.4, (0.8, 0.3), None),
    "4K": ((3840, 2160), 3, 10, 1.7, (0.31, 0.64), None),
    "all candidates wrong": ((640, 360), 30, 50, 17.34, (0.1, 0.9), WRONG),
    "a wrong candidate on the aftermath": ((640, 360), 20, 25, 5.0, (0.7, 0.5), [candidate(15.0, 0.7, 0.5, 0.95)]),
    "a candidate whose crop cuts the marker": ((640, 360), 10, 25, 5.0, (0.5, 0.5), [candidate(5.2, 0.645, 0.5, 0.9)]),
    "two minutes": ((426, 240), 120, 15, 77.8, (0.6, 0.2), WRONG),
    "from the first frame": ((640, 360), 5, 25, 0.0, (0.4, 0.6), []),
}


@pytest.mark.parametrize("name", CASES)
def test_the_pixels_lead_back_to_the_true_time_and_point(name, focus, tmp_path):
    size, seconds, fps, time, point, candidates = CASES[name]
    answer, bodies = focus(marked_clip(tmp_path / "a.mp4", size, seconds, fps, time, point), candidates)
    assert answer.time == pytest.approx(time, abs=1 / fps + 1e-6)
    assert np.hypot(answer.x - point[0], answer.y - point[1]) < 0.01
    assert answer.type == "sideswipe" and answer.status == "ok" and not answer.is_guess
    assert len(bodies) <= 12 and tokens_in(bodies) <= 12000


def test_b9_a_crash_that_motion_missed_is_no_longer_reported_as_none(focus, tmp_path):
    answer, _ = focus(marked_clip(tmp_path / "a.mp4", (640, 360), 6, 10, 3.0, (0.3, 0.6)))
    assert read_predictions(tmp_path / "motion/predictions.csv")["a.mp4"].evidence["confidence"] == 0
    assert answer.time == 3.0 and answer.status == "ok" and answer.evidence["confidence"] > 0.5


def test_it_stops_early_when_a_lead_is_certain(focus, tmp_path):
    file = marked_clip(tmp_path / "a.mp4", (640, 360), 10, 10, 1.0, (0.5, 0.2))
    _, bodies = focus(file, WRONG)
    assert [
        list(asked_for(body))[0]
        for body in bodies
        if "accident_time" not in asked_for(body) or len(asked_for(body)) > 1
    ] == ["collision", "bbox_2d"]


def test_a_pin_shows_no_repeats_and_lets_a_later_frame_be_chosen(focus, tmp_path):
    def early_at_first(body):
        said = json.loads(from_the_pixels(body))
        return json.dumps(said | ({"accident_time": said["accident_time"] - 0.3} if "collision" in said else {}))

    images = [np.full((360, 640, 3), 110, np.uint8) for _ in range(60)]
    for number, image in enumerate(images):
        image[150:170, 200 + 4 * number : 220 + 4 * number] = 250
        image[200:220, 310:330] = (255, 0, 255) if number >= 30 else 110
    write_video(str(tmp_path / "a.mp4"), (image for image in images for _ in "abc"), 30, crf="10")
    answer, bodies = focus(tmp_path / "a.mp4", [candidate(2.9, 0.5, 0.55, 0.9)], early_at_first)
    pins = [images_of(body) for body in bodies if list(asked_for(body)) == ["accident_time"]]
    assert answer.time == pytest.approx(3.0) and pins
    assert all(cv2.absdiff(one, other).max() > 50 for images in pins for one, other in pairwise(images))


def test_one_refused_request_costs_only_itself(focus, tmp_path):
    def no_boxes(body):
        return (400, "flagged") if "bbox_2d" in asked_for(body) else from_the_pixels(body)

    answer, _ = focus(marked_clip(tmp_path / "a.mp4", (640, 360), 10, 10, 1.1, (0.5, 0.2)), WRONG, no_boxes)
    assert (answer.time, answer.type) == (1.1, "sideswipe") and "moderation" in answer.status and not answer.fell_back


@pytest.mark.parametrize(("budget", "requests"), [(2000, 12), (5000, 12), (12000, 5)])
def test_the_budget_holds_whatever_the_model_says(budget, requests, focus, tmp_path):
    file = marked_clip(tmp_path / "a.mp4", (1280, 720), 20, 10, 1.0, (0.5, 0.2))
    for name, script in {"yes": default_reply, "no": lambda body: default_reply(body).replace("yes", "no")}.items():
        _, bodies = focus(file, WRONG, script, token_budget=budget, max_requests=requests, model=name)
        assert 2 <= len(bodies) <= requests and tokens_in(bodies) <= budget


def test_log_probabilities_become_the_verdict(focus, tmp_path):
    def hesitant(body):
        before, _, after = default_reply(body).partition("yes")
        others = [{"token": "yes", "logprob": np.log(0.35)}, {"token": "no", "logprob": np.log(0.15)}]
        tokens = [{"token": before, "logprob": 0}, others[0] | {"top_logprobs": others}, {"token": after, "logprob": 0}]
        return 200, json.dumps(
            {"choices": [{"message": {"content": default_reply(body)}, "logprobs": {"content": tokens}}]}
        )

    answer, _ = focus(marked_clip(tmp_path / "a.mp4", (640, 360), 10, 10, 1.0, (0.5, 0.2)), WRONG, hesitant)
    assert answer.evidence["candidates"][0]["verdict"] == pytest.approx(0.7)


def unhelpful(body):
    """It sees nothing in the glance and denies every lead."""
    return '{"accident_time": -1, "collision": "no"}'


def test_on_real_clips_a_sequence_holds_the_collision_and_enlarges_it(shared, tmp_path, monkeypatch):
    with scripted_server(unhelpful) as endpoint:
        monkeypatch.setenv("ENDPOINT", endpoint)
        answers = run_stages(shared / "cctv", tmp_path, ["motion", "focus"], **SERVED)
    labels, gains = read_answers(shared / "cctv/metadata-real.csv").set_index("path"), {}
    for clip in read_clips(tmp_path / "focus/predictions.csv"):
        truth = labels.loc[clip.path]
        for exchange in answers[clip.path].trace["exchanges"][:4]:
            frames = FrameSpec.from_record(exchange["shots"])
            start, end = clip.times[[frames.indices[0], frames.indices[-1]]]
            if start <= truth.accident_time <= end and holds(frames.box, (truth.center_x, truth.center_y)):
                crop, box = np.reshape(frames.box, (2, 2)), truth[BOX_COLUMNS].to_numpy(float).reshape(2, 2)
                shown = np.prod(np.minimum(crop[1], box[1]) - np.maximum(crop[0], box[0])) / np.prod(crop[1] - crop[0])
                in_stage_1 = np.prod(box[1] - box[0]) * visual_tokens(fit(clip.size, 960))
                gains.setdefault(clip.path, shown * visual_tokens(frames.size) / in_stage_1)
    narrow = {path: round(float(gain), 1) for path, gain in gains.items() if labels.x2[path] - labels.x1[path] < 0.15}
    print(f"held in {len(gains)} of {len(labels)} clips; tokens on a narrow collision, over Stage 1's: {narrow}")
    assert len(gains) >= 0.92 * len(labels) and min(narrow.values()) >= 3


def test_focus_sends_a_fifteenth_of_the_tokens_of_vlm(shared, tmp_path, monkeypatch):
    """Dry runs on every fifth benchmark clip's size and length. Nothing is decoded: requests are only data."""
    run_stages(clock(tmp_path / "a.mp4"), tmp_path, [])
    monkeypatch.setenv("ACCIDENT_DRY_RUN", "yes")
    stages = {"stage1_scan": "stage1", "stage2_time": "stage2", "stage3_point": "stage3", "focus": "focus"}
    *winner, ours = (
        run_cells(stage, source=tmp_path / "data", out=tmp_path / stage, **SERVED)[name]
        for stage, name in stages.items()
    )

    def cost(recipe, clip):
        before = Answer(
            clip.duration / 3,
            0.5,
            0.5,
            "single",
            evidence={"candidates": [candidate(clip.duration / 3, 0.5, 0.5, 0.9)]},
        )
        exchanges = recipe(clip, before).trace["exchanges"]
        return np.array([sum(each["usage"]["visual_tokens"] for each in exchanges), len(exchanges)])

    costs = []
    for row in pd.read_csv(shared / "benchmark/test_metadata.csv")[::5].itertuples():
        clip = Clip(
            "", row.width, row.height, row.duration, np.linspace(0, row.duration, row.no_frames + 1, endpoint=False)
        )
        costs.append([sum(cost(recipe, clip) for recipe in winner), cost(ours, clip)])
    (of_vlm, _), (of_focus, _) = means = np.mean(costs, 0)
    print(f"(tokens, requests) of vlm and focus: {means.round(1).tolist()}")
    assert of_focus <= of_vlm / 15
