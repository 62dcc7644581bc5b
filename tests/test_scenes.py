from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib import TYPES
from accident_lib.dataset import find_dataset
from accident_lib.errors import RunError
from accident_lib.synthetic.crashes import crash
from accident_lib.synthetic.physics import STEP, Body, collide
from accident_lib.synthetic.scenes import Scene, draw_demo, random_scene
from accident_lib.synthetic.traffic import Road
from accident_lib.synthetic.vehicles import Build, clearance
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


ANGLES = {"head-on": (110, 180), "rear-end": (0, 30), "t-bone": (30, 150)}  # degrees between the two headings


@pytest.mark.parametrize("kind", [*ANGLES, "sideswipe"])
def test_two_vehicles_first_touch_at_time_0_as_their_type_says(kind):
    gaps = []
    for seed in range(40):
        vehicles, involved = crash(np.array([-0.3, 0]), kind, Road(seed % 2 == 0), False, np.random.default_rng(seed))
        gaps.append(clearance(vehicles[0], vehicles[1:involved])[0])
        angle = np.degrees(abs(np.angle(np.exp(1j * (vehicles[0].heading[1] - vehicles[1].heading[1])))))
        assert not 65 < angle < 145 if kind == "sideswipe" else ANGLES[kind][0] <= angle <= ANGLES[kind][1]
    earlier, at_contact = np.transpose(gaps)
    assert abs(at_contact).max() < 0.05 and (earlier > 0).mean() >= 0.85  # a few have begun to graze


def test_a_collision_keeps_momentum_and_loses_energy_and_the_wrecks_stop():
    car = Build("car", 4.4, 1.8, 1.5, 1.4, 0)
    truck = Build("truck", 10, 2.5, 3.4, 9.0, 0)
    bodies = [Body(car, -3.45 + 3j, 0, 15), Body(truck, 0, np.pi / 2, 5j)]
    masses = np.array([1.4, 9.0])
    icy = [replace(body, braking=0, grip=(0, 0)) for body in bodies]
    places, headings = collide(icy, [], 1, 0.2, 0.5)
    after = (places[:, -1] - places[:, -2]) / STEP
    assert masses @ after == pytest.approx(masses @ (15, 5j), abs=0.01)
    assert masses @ abs(after) ** 2 < 0.7 * masses @ (15**2, 5**2)
    assert headings[1, -1] < np.pi / 2 - 0.05  # hit ahead of its middle, the truck turns away
    places, _ = collide(bodies, [], 6, 0.2, 0.5)
    assert abs(places[:, -1] - places[:, -20]).max() < 0.01


def test_a_barrier_holds_a_car():
    car = Body(Build("car", 4.4, 1.8, 1.5, 1.4, 0), 0, 0.5, 20 * np.exp(0.5j), braking=1)
    assert collide([car], [(-99 + 2.2j, 99 + 2.2j)], 2, 0.2, 0.3)[0].imag.max() < 2.2
    assert collide([car], [], 2, 0.2, 0.3)[0].imag.max() > 10


@given(seeds, st.booleans(), st.booleans())
def test_ordinary_traffic_and_near_misses_never_touch(seed, highway, varied):
    vehicles = Scene(None, seed=seed, highway=highway, impact=1.5, duration=3, varied=varied).vehicles
    assert len(vehicles) > 2
    assert all(clearance(vehicles[number], vehicles[:number]).min() > 0 for number in range(1, len(vehicles)))


def test_training_scenes_cover_every_type_place_and_condition():
    scenes = [random_scene(seed) for seed in range(150)]
    assert len({(scene.type, scene.highway) for scene in scenes}) == 12
    labels = [scene.label() for scene in scenes if scene.type]
    widths = [label["x2"] - label["x1"] for label in labels]
    assert 0 < min(widths) < 0.03 and max(widths) > 0.4
    assert any(scene.conditions.glare and scene.conditions.wet for scene in scenes)
    assert any(np.max(abs(np.array(scene.vehicles[0].roll))) > 1.5 for scene in scenes[:40] if scene.type)  # a rollover
    assert next(scenes[0].images()).shape == scenes[0].size[::-1]


def test_an_unknown_type_is_refused():
    with pytest.raises(RunError, match="Did you mean 't-bone'"):
        Scene("tbone")
