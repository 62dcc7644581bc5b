"""The motion notebook, run once on a folder of varied clips."""

import os
import shutil
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pytest
from footage import run_cells, run_stages

from accident_lib import TYPES
from accident_lib.errors import RunError
from accident_lib.metrics import score
from accident_lib.pipeline.notebooks import defaults, notebooks
from accident_lib.predictions import to_table
from accident_lib.synthetic import augment
from accident_lib.synthetic.scenes import Scene
from accident_lib.tables import read_answers
from accident_lib.video import resize, scan

CRASH = Scene("t-bone", seed=4, impact=2.4, duration=5.0)
QUIET = Scene(None, seed=3, highway=True, bend=0.006, distance=50, duration=5.0)
BEND = replace(QUIET, seed=2)  # two cars pass where the road turns back on itself in the picture, as a crash would
SCENES = {
    "plain": CRASH,
    "4_fps": replace(CRASH, fps=4),
    "50_fps": replace(CRASH, fps=50),
    "portrait": replace(CRASH, size=(360, 640)),
    "brief": replace(CRASH, impact=0.6, duration=1.3),
    "distant": Scene("rear-end", seed=5, highway=True, distance=100),
}
NUISANCES = {
    "shaken": augment.shaken,
    "flickering": augment.flickering,
    "rainy": augment.rainy,
    "clocked": augment.clocked,
}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motion")

    def save(name, images, fps=15):
        augment.save_copy(folder / f"clips/{name}.mp4", images, fps)

    for name, scene in SCENES.items():
        scene.write(folder / f"clips/{name}.mp4")
    crash, quiet, plain = list(CRASH.images()), list(QUIET.images()), scan(str(folder / "clips/plain.mp4"))
    for name, change in NUISANCES.items():
        save(name, change(crash))
        save(f"quiet_{name}", change(quiet))
    save("bend", augment.shaken(BEND.images()))
    save("quiet", quiet)
    save("quiet_cut", chain(quiet[:40], augment.mirrored(quiet[40:])))
    save("repeated", augment.resampled(plain, 50), 50)
    save("replayed", chain(crash, augment.resampled(plain, 30)))
    save("padded", augment.padded(augment.resampled(plain, 4), 4, 30), 30)
    save("mirrored", augment.mirrored(crash))
    save("late", augment.resampled(plain, 15, start=-57.6))  # the impact falls where two chunks meet
    save("4k", (resize(image, (3840, 2160)) for image in islice(crash, 21, 54, 3)), 5)
    save("still", crash[:1] * 20)
    save("two_frames", crash[:2], 50)
    save("speck", (resize(image, (16, 8)) for image in crash))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CACHE", str(folder / "cache"))
        found = run_stages(folder / "clips", folder / "out", ["motion"], skipped=(), example="still.mp4")
    return {path.removesuffix(".mp4"): answer for path, answer in found.items()}


def assert_finds(answer, scene, time=None, mirrored=False):
    label = scene.label()
    assert answer.time == pytest.approx(time or scene.impact, abs=0.35)
    assert (1 - answer.x if mirrored else answer.x, answer.y) == pytest.approx(
        (label["center_x"], label["center_y"]), abs=0.07
    )


@pytest.mark.parametrize("name", [*SCENES, *NUISANCES])
def test_the_crash_is_found(answers, name):
    assert_finds(answers[name], SCENES.get(name, CRASH))


def test_the_answer_follows_the_footage(answers):
    assert_finds(answers["mirrored"], CRASH, mirrored=True)
    assert_finds(answers["4k"], CRASH, time=1.0)
    assert_finds(answers["padded"], CRASH)
    assert_finds(answers["replayed"], CRASH)
    assert all(abs(each["time"] - 9.8) > 1 for each in answers["replayed"].evidence["candidates"])
    assert_finds(answers["late"], CRASH, time=60.0)
    assert answers["late"].evidence["candidates"][0]["probability"] > 0.9  # not found twice
    assert answers["repeated"].values[:3] == pytest.approx(answers["plain"].values[:3], abs=0.03)
    assert {answers[name].type for name in ("plain", "mirrored", "repeated", "late", "50_fps")} == {"t-bone"}


def test_shake_cuts_exposure_rain_and_clocks_are_not_crashes(answers):
    quiet = [answer.evidence["confidence"] for name, answer in answers.items() if name.startswith("quiet")]
    assert len(quiet) == 6 and max(quiet) < 0.3
    assert answers["bend"].evidence["confidence"] < 0.65
    assert min(answers[name].evidence["confidence"] for name in ("plain", *NUISANCES)) > 0.8


@pytest.mark.parametrize("name", ["still", "two_frames", "speck"])
def test_a_clip_with_nothing_to_follow_is_a_result(answers, name):
    assert answers[name].evidence == {"candidates": [], "confidence": 0}
    assert answers[name].status.endswith("no sign of a collision")


def test_candidates_keep_the_contract(answers):
    for answer in answers.values():
        candidates = answer.evidence["candidates"]
        chances = [each["probability"] for each in candidates]
        assert (answer.status == "ok") == bool(candidates) and len(chances) <= 6 and sum(chances) < 1
        assert chances == sorted(chances, reverse=True)
        for each in candidates:
            x1, y1, x2, y2 = each["box"]
            assert 0 <= x1 < each["x"] < x2 <= 1 and 0 <= y1 < each["y"] < y2 <= 1 and each["strength"] > 0
            assert 0 < each["confidence"] <= answer.evidence["confidence"] <= 1
            assert tuple(each["types"]) == TYPES and sum(each["types"].values()) == pytest.approx(1)
        for each in candidates[:1]:
            assert answer.values[:3] == pytest.approx([each["time"], each["x"], each["y"]], abs=1e-4)


def test_the_demo_scores_well(drawn, tmp_path):
    found = run_stages(drawn, tmp_path, ["motion"])
    scores = score(to_table(found), read_answers(drawn / "metadata-real.csv"))
    assert min(scores["T"], scores["S"]) > 0.8 and scores["C"] >= 0.8
    assert found["real_videos/t-bone.mp4"].type == "t-bone"


def test_a_changed_cue_or_judge_setting_does_not_read_the_video_again(drawn, tmp_path):
    file = shutil.copy(drawn / "real_videos/t-bone.mp4", tmp_path)
    [first] = run_stages(file, tmp_path, ["motion"]).values()
    os.remove(file)
    changed = {"source": tmp_path / "data", "out": tmp_path / "again"}
    [again] = run_cells("motion", **changed, reach=30.0, judge_power=1.0)["stage"].after.values()
    assert (
        again.status == "ok" and again.time == pytest.approx(first.time, abs=0.3) and again.evidence != first.evidence
    )
    with pytest.raises(RunError, match="not a readable video"):
        run_cells("motion", **changed, most_points=200)


@pytest.mark.parametrize(
    "bad",
    [
        {"powers": {"jolt": 1.0}},
        {"most_candidates": 0},
        {"reach": -1.0},
        {"delay": -3},
        {"layout_odds": {"highway": {"tbone": 1}}},
        {"windows": dict.fromkeys(defaults(notebooks()["motion"])["windows"], [0.2, 0.2, 1])},
        {"judge": "absent.onnx"},
    ],
)
def test_bad_parameters_are_refused(drawn, tmp_path, bad):
    with pytest.raises(RunError, match=next(iter(bad))):
        run_stages(drawn, tmp_path, ["motion"], **bad)


def test_real_crashes_are_found_and_rank_above_ordinary_traffic(shared, tmp_path):
    found = run_stages(shared / "cctv/real_videos", tmp_path / "crashes", ["motion"])  # a plain folder: no metadata
    labels = read_answers(shared / "cctv/metadata-real.csv")
    scores = score(to_table({f"real_videos/{path}": answer for path, answer in found.items()}), labels)
    assert scores["T"] >= 0.92 and scores["S"] >= 0.82 and scores["C"] >= 0.68
    quiet = run_stages(shared / "cctv/no_crash", tmp_path / "quiet", ["motion"])
    lowest_fifth = np.quantile([answer.evidence["confidence"] for answer in found.values()], 0.2)
    assert max(answer.evidence["confidence"] for answer in quiet.values()) < lowest_fifth
