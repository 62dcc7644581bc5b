from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.dataset import find_dataset
from accident_lib.errors import RunError
from accident_lib.synthetic.scenes import Scene, draw_demo
from accident_lib.synthetic.traffic import crashing_cars, touch
from accident_lib.tables import read_answers
from accident_lib.video import scan

seeds = st.integers(0, 10_000)


def test_the_demo_is_a_labelled_dataset_with_one_clip_of_each_type(drawn):
    dataset = find_dataset(drawn)
    labels = read_answers(dataset.labels_file())
    assert sorted(labels["type"]) == sorted(TYPES)
    for label in labels.itertuples():
        video = scan(str(dataset.file(label.path)))
        assert (video.size, len(video.times)) == ((int(label.width), int(label.height)), int(label.no_frames))
        assert 1 < label.accident_time < video.duration - 2
        assert 0 < label.x1 < label.center_x < label.x2 < 1 and 0 < label.y1 < label.center_y < label.y2 < 1


def test_drawing_again_gives_the_same_bytes_and_leaves_nothing_else(drawn, tmp_path):
    draw_demo(tmp_path)
    files = sorted(file.relative_to(tmp_path) for file in tmp_path.rglob("*") if file.is_file())
    assert len(files) == 6
    assert all((tmp_path / file).read_bytes() == (drawn / file).read_bytes() for file in files)


@pytest.mark.parametrize("kind", TYPES)
def test_the_box_fits_the_cars_at_impact(kind):
    scene = Scene(kind, seed=3, traffic=0, impact=2, duration=3, fps=1, highway=True, distance=90, bend=0.004)
    *_, at_impact = scene.images()
    empty = np.median([*replace(scene, impact=300).images()], axis=0)
    rows, columns = np.nonzero(abs(at_impact - empty).max(2) > 40)
    drawn_box = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
    label = scene.label()
    assert drawn_box == pytest.approx(
        np.array([label[name] for name in ("x1", "y1", "x2", "y2")]) * (640, 360, 640, 360), abs=6
    )


@given(st.sampled_from([kind for kind in TYPES if kind != "single"]), st.booleans(), seeds)
def test_two_cars_touch_keep_their_momentum_lose_energy_and_stop(kind, fast, seed):
    cars = crashing_cars(np.array([-1e-4, 0, 1e-4, 20, 21]), kind, fast, np.random.default_rng(seed))
    before, after, _, finally_ = np.diff([car.place for car in cars]).T * 1e4
    assert touch(*cars, margin=0.2)
    assert after.sum() == pytest.approx(before.sum(), abs=0.01)
    assert np.linalg.norm(after) < np.linalg.norm(before) and abs(after - before).min() > 1
    assert not finally_.any()


@given(seeds, st.booleans())
def test_ordinary_cars_never_touch(seed, highway):
    cars = Scene(None, seed=seed, highway=highway, duration=3).cars
    assert len(cars) > 3
    assert not any(touch(one, other, margin=0) for number, one in enumerate(cars) for other in cars[:number])


def test_an_unknown_type_is_refused():
    with pytest.raises(RunError, match="Did you mean 't-bone'"):
        Scene("tbone")
