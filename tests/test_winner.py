import json
import re

import numpy as np
import pytest
import torch
from footage import (
    SERVED,
    clock,
    competition,
    images_of,
    number_in,
    numbered,
    recording,
    run_cells,
    run_stages,
    stage_of,
    worked_example,
)
from torchvision.models.detection import retinanet_resnet50_fpn_v2

from accident_lib.devtools.fake_server import asked_for, scripted_server, texts_of
from accident_lib.errors import RunError
from accident_lib.models import detector
from accident_lib.pictures import labelled
from accident_lib.vlm.frames import visual_tokens

STAGES = ["stage1_scan", "stage2_time", "stage3_point", "type_rule"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run stages against a script. Returns the answers and the requests that it got."""

    def run(data, stages=STAGES, script=worked_example, **parameters):
        bodies = []
        with scripted_server(recording(script, bodies)) as endpoint:
            monkeypatch.setenv("ENDPOINT", endpoint)
            return list(run_stages(data, tmp_path / "out", stages, **SERVED | parameters).values()), bodies

    return run


def test_the_worked_example_and_what_a_changed_alpha_asks(run, tmp_path):
    data = competition(tmp_path / "data", ["highway", "city_street"])
    answers, bodies = run(data)
    assert [answer.values for answer in answers] == [[5.525, 0.25, 0.75, "rear-end"], [5.525, 0.25, 0.75, "t-bone"]]
    assert sum("is a highway" in json.dumps(body) for body in bodies) == 1
    assert run(data, alpha=0.34)[1] == []  # 5.51 s is still frame 55
    assert [(stage_of(body), number_in(images_of(body)[0])) for body in run(data, alpha=1.0)[1]] == [(3, 65)] * 2


def test_the_prompts_keep_to_the_winners_code(run, tmp_path):
    _, bodies = run(competition(tmp_path / "data", ["signalized_intersection"]))
    first, second, third = map(texts_of, bodies)
    assert (
        "How many vehicles" in first[0] and "common types are t-bone (" in first[0] and '{"accident_time"' in first[0]
    )
    assert "lone vehicle" in second[0] and not re.search(r"\d", second[0])  # the first time is not given away
    assert not "".join(first[1:] + second[1:]).strip() and "Point to" in third[-1]


def test_stages_run_in_another_order(run, tmp_path):
    answers, bodies = run(clock(tmp_path / "a.mp4"), ["stage1_scan", "stage3_point", "stage2_time"])
    assert answers[0].values == [5.525, 0.25, 0.75, "t-bone"]
    assert number_in(images_of(bodies[1])[0]) == 50


def test_every_burned_in_time_is_true_and_stage_3_has_none(run, tmp_path):
    size, fps = (320, 180), 7
    _, bodies = run(clock(tmp_path / "a.mp4", 12, fps, size))
    for body in bodies:
        for image in images_of(body):
            index = number_in(image)
            options = {
                other: labelled(numbered(index, size), f"t={other / fps:.2f}s", 0.9) for other in range(12 * fps)
            }
            options[None] = numbered(index, size)
            best = min(options, key=lambda other: np.abs(options[other][:30].astype(int) - image[:30]).sum())
            assert best == (None if stage_of(body) == 3 else index)
    assert [len(images_of(body)) for body in bodies] == [48, 15, 1]


def sighting(at, otherwise):
    """Reports a crash if it is shown one, and otherwise makes one up, as models do."""

    def answer(body):
        seen = any(abs(number_in(image) / 4 - at) < 0.3 for image in images_of(body))
        time = at if seen else otherwise(asked_for(body)["accident_time"])
        return json.dumps({"accident_time": time, "center_x": 0.5, "center_y": 0.5, "type": "single"})

    return answer


@pytest.mark.parametrize(("seconds", "at"), [(50, 5), (50, 44), (100, 5), (100, 50), (300, 140)])
@pytest.mark.parametrize("otherwise", [lambda span: span["minimum"] + 1, lambda _: -1])
def test_a_crash_anywhere_in_a_long_clip_is_found(run, tmp_path, seconds, at, otherwise):
    answers, bodies = run(clock(tmp_path / "a.mp4", seconds, 4), STAGES[:1], sighting(at, otherwise))
    assert (answers[0].time, answers[0].status) == (at, "ok")
    assert {number_in(image) for body in bodies for image in images_of(body)} == set(range(seconds * 4))


def test_of_two_passes_a_time_that_only_the_second_could_see_wins_as_in_the_paper(run, tmp_path):
    answers, _ = run(clock(tmp_path / "a.mp4", 50, 4), STAGES[:1], sighting(5, lambda _: 36))
    assert answers[0].time == 36


def test_a_request_is_refitted_to_the_context_and_says_so(run, tmp_path):
    answers, bodies = run(clock(tmp_path / "a.mp4", 8, 4, (640, 640)), STAGES[:1], context_tokens=8000)
    images = images_of(bodies[0])
    assert len(images) == 32 and 5000 < sum(visual_tokens(image.shape[:2]) for image in images) < 8000
    assert answers[0].trace["exchanges"][0]["refitted_from"] == {"frames": 32, "size": [640, 640]}


def test_unusable_replies_fall_back_with_their_reason_and_too_many_fail(run, tmp_path):
    file = clock(tmp_path / "a.mp4")
    answers, _ = run(file, script=lambda _: '{"accident_time": -1, "point": [-1, -1]}', max_fallback_share=1.0)
    assert answers[0].values == [3.5, 0.5, 0.5, "rear-end"]
    assert all(f"{stage}: no usable" in answers[0].status for stage in STAGES[:3])
    with pytest.raises(RunError, match="1 of 1 clips fell back"):
        run(file)


def test_the_ensemble_blends_and_refuses_an_unmatched_run(run, tmp_path):
    file, second = clock(tmp_path / "a.mp4"), tmp_path / "second.csv"
    second.write_text("path,accident_time,center_x,center_y,type\na.mp4,7,0.1,0.9,single")
    assert run(file, [STAGES[0], "ensemble"], second_source=second)[0][0].values == [5.2, 0.55, 0.45, "t-bone"]
    second.write_text(second.read_text().replace("type", "type,status") + ",20_stage1_scan: the decoder crashed")
    [unblended], _ = run(file, [STAGES[0], "ensemble"], second_source=second, max_fallback_share=1.0)
    assert (unblended.time, unblended.status) == (5, "ensemble: the second run has no answer")
    second.write_text(second.read_text().replace("a.mp4", "b.mp4"))
    with pytest.raises(RunError, match="no row for 1 of 1 clips: a.mp4"):
        run(file, [STAGES[0], "ensemble"], second_source=second)


def test_the_snap_detects_only_its_window_doubles_it_once_and_caches(tmp_path, monkeypatch):
    seen = []

    def vehicles_in_frame_20(self, images):
        seen.extend(numbers := [number_in(image) for image in images])
        found = [("car", 0.9, [0.6, 0.4, 0.8, 0.6]), ("bus", 0.1, [0, 0, 1, 1])]
        return [[("person", 0.9, [0, 0, 1, 1]), *(found if number == 20 else [])] for number in numbers]

    monkeypatch.setattr(detector.Detector, "_run", vehicles_in_frame_20)
    file = clock(tmp_path / "a.mp4")  # the guess is frame 35
    assert run_stages(file, tmp_path, ["bbox_snap"])["a.mp4"].x == 0.6
    assert run_stages(file, tmp_path, ["bbox_snap"], delta_snap=0.05)["a.mp4"].x == 0.5
    assert sorted(seen) == list(range(15, 56))


def test_retinanet_runs_from_a_local_file_and_a_bad_one_is_an_error(tmp_path):
    torch.manual_seed(0)
    weights = retinanet_resnet50_fpn_v2().state_dict()
    weights["head.classification_head.cls_logits.bias"].view(-1, 91)[:, 3] = 4  # a car at every anchor
    torch.save(weights, tmp_path / "weights.pth")
    options = {
        "detector": "retinanet",
        "detector_side": 160,
        "window_frames": 0,
        "detector_weights": tmp_path / "weights.pth",
    }
    assert run_stages(clock(tmp_path / "a.mp4"), tmp_path, ["bbox_snap"], **options)["a.mp4"].trace["boxes"]
    with pytest.raises(RunError, match="Cannot load the detector"):
        run_cells(
            "bbox_snap",
            source=tmp_path / "data",
            out=tmp_path / "bad",
            **options | {"detector_weights": tmp_path / "a.mp4"},
        )
    assert not (tmp_path / "bad/predictions.csv").exists()
