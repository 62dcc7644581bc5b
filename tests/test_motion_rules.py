"""The tracker on footage whose motion is known, and the cues on tracks that are written down."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib.motion import cues
from accident_lib.motion.candidates import FORESHORTENING, box_around, meeting_angles
from accident_lib.motion.frames import TICK, distinct_frames, working_size
from accident_lib.motion.sites import Sites
from accident_lib.motion.tracker import POINT, track_points
from accident_lib.motion.tracks import BLOCK, MARGIN, Tracks, affinity, chunks, embedding
from accident_lib.synthetic import augment
from accident_lib.video import scan

SIZE = (640, 360)
TIMES = np.arange(40) * TICK - 2  # things happen at tick 20
velocities = st.complex_numbers(min_magnitude=30, max_magnitude=200)


def texture(height, width, seed):
    return cv2.resize(
        np.random.default_rng(seed).integers(40, 200, (height // 6, width // 6, 3), np.uint8), (width, height)
    )


def passing_block(fps, speed=100):
    road, block = texture(360, 640, 0) // 2 + 40, texture(48, 72, 1)
    for index in range(3 * fps):
        image, left = road.copy(), 50 + round(speed * index / fps)
        image[150:198, left : left + 72] = block
        yield image


def tracked(file, images, fps):
    augment.save_copy(file, images, fps)
    video = scan(str(file))
    return next(chunks(track_points(video, 300), working_size(video)))


@pytest.mark.parametrize("change", [iter, augment.shaken, augment.flickering, augment.clocked, augment.noisy])
@pytest.mark.parametrize("fps", [5, 25])
def test_points_follow_what_moves_and_nothing_else(tmp_path, fps, change):
    tracks = tracked(tmp_path / "clip.mp4", change(passing_block(fps)), fps)
    solid = tracks.on_vehicle > 0.5
    middle = 86 + 100 * TICK * tracks.tick[solid] + 174j
    assert len(np.unique(tracks.tick[solid])) >= 24
    assert np.quantile(abs(tracks.place[solid] - middle), 0.97) < 55
    assert np.median(abs(tracks.motion[solid] - 100)) < 6


def test_repeated_frames_are_dropped_and_their_times_evened_out(tmp_path):
    augment.save_copy(tmp_path / "25.mp4", passing_block(25), 25)
    augment.save_copy(tmp_path / "30.mp4", augment.replayed(scan(str(tmp_path / "25.mp4")), 30), 30)
    times = [time for time, _ in distinct_frames(scan(str(tmp_path / "30.mp4")))]
    assert len(times) == 75
    assert np.diff(times)[20:] == pytest.approx(0.04, abs=0.012)  # the file's own gaps are 0.033 and 0.067


def test_a_cut_ends_every_track(tmp_path):
    images = [image if index < 15 else 255 - image[::-1] for index, image in enumerate(passing_block(10))]
    tracks = tracked(tmp_path / "clip.mp4", images, 10)
    before, after = (set(tracks.points["track"][tracks.tick == tick]) for tick in (13, 17))
    assert before and after and not before & after


def written(*paths):
    """Tracks of 4x4 points around each path of places."""
    grid = (np.arange(-12, 13, 8)[:, None] + 1j * np.arange(-12, 13, 8)).ravel()
    places = np.concatenate([path[:, None] + grid for path in paths], axis=1)
    points = np.zeros((len(places) - 1, places.shape[1]), POINT)
    points["track"], points["place"] = np.arange(places.shape[1]), places[:-1]
    points["velocity"], points["travel"] = np.diff(places, axis=0) / TICK, places[1:] - places[0]
    return Tracks.of(list(points), SIZE)


def kinked(before, after, place=320 + 180j):
    return place + np.where(TIMES < 0, before, after) * TIMES


@given(velocities, st.floats(-0.5, 0.5), st.floats(-0.2, 0.2))
def test_smooth_steering_and_braking_are_no_jolt(velocity, steering, braking):
    path = 320 + 180j + np.cumsum(velocity * np.exp((braking + 1j * steering) * TIMES)) * TICK
    assert cues.jolt(written(path)).max() < 0.07


@given(velocities, st.sampled_from([0, 1j, -1j, -0.5]))
def test_a_dead_stop_or_a_sharp_turn_is_a_jolt_at_its_moment(velocity, factor):
    tracks = written(kinked(velocity, velocity * factor))
    by_tick = np.bincount(tracks.tick, cues.jolt(tracks)) / 16
    assert by_tick[20] > 0.3 and not by_tick[:16].any() and not by_tick[28:].any()
    assert cues.rest(tracks)[tracks.tick == 25].all() == (factor == 0)


def test_only_vehicles_on_a_collision_course_approach():
    def approach(*paths):
        tracks = written(*paths)
        return cues.approach(tracks)[tracks.tick == 17].mean()

    assert approach(kinked(100, 0), kinked(100j, 0)) > 0.7
    assert approach(kinked(100, 100), kinked(100, 100, 350 + 180j)) == 0  # in convoy
    assert approach(kinked(100, 100), kinked(-100, -100, 320 + 260j)) == 0  # in opposite lanes
    assert approach(kinked(-100, -100, 220 + 180j), kinked(100, 100, 420 + 180j)) == 0  # parting


def test_scattered_points_are_clutter():
    tracks = written(kinked(100, 100))
    tracks.points["velocity"] *= np.exp(2j * np.pi * np.random.default_rng(0).random(len(tracks.tick)))
    assert cues.clutter(tracks).mean() > 0.9 > 0.1 > cues.clutter(written(kinked(100, 100))).mean()


def test_a_vehicle_that_follows_another_is_no_stranger():
    def strangeness(leader):
        tracks = written(kinked(100, 100, 150 + 180j), leader)
        return cues.stranger(tracks)[(tracks.tick == 35) & (tracks.points["track"] < 16)].mean()

    assert strangeness(kinked(100, 100, 470 + 180j)) < 0.3 < 0.9 < strangeness(kinked(-100, -100, 130 + 180j))


@pytest.mark.parametrize("degrees", [60, 90, 180])
def test_the_box_holds_both_vehicles_and_the_angle_is_the_road_s(degrees):
    heading = np.exp(1j * np.radians(degrees))
    other = 100 * (heading.real + 1j * heading.imag / FORESHORTENING)
    tracks = written(kinked(100, 0, 305 + 180j), kinked(other, 0, 320 + 180j - other * 0.15), kinked(90, 90, 320 + 50j))
    x1, y1, x2, y2 = box_around(tracks, 20, 305 + 180j, cues.jolt(tracks) + cues.approach(tracks))
    for centre in (305 + 180j, 320 + 180j - other * 0.15):
        assert x1 < centre.real / 640 < x2 and y1 < centre.imag / 360 < y2
    assert y1 > 0.35  # not the passer-by
    angles, shares = meeting_angles(tracks, 20, 312 + 180j, tracks.velocity(0.3, 0.8))
    assert np.average(angles, weights=shares) == pytest.approx(degrees, abs=12)


def test_peaks_come_best_first_and_share_out_the_evidence():
    tracks = written(kinked(100, 100j, 100 + 100j), kinked(40, 0, 500 + 250j))
    jolt = cues.jolt(tracks)
    sites = Sites.of(tracks, jolt, 40)
    evidence = sites.during(jolt, 40, -0.1, 0.2)
    ticks, places, strengths = zip(*sites.peaks(evidence, 1, 120))
    assert ticks == pytest.approx((20, 20), abs=1) and places == pytest.approx((100 + 100j, 500 + 250j), abs=20)
    assert strengths[0] > strengths[1] and sum(strengths) == pytest.approx(evidence.sum())


@given(st.lists(st.tuples(st.complex_numbers(max_magnitude=600), velocities), min_size=1, max_size=8))
def test_kinship_is_one_minus_the_squared_distance(points):
    embeddings = embedding(*np.array(points).T)
    plain = np.maximum(1 - ((embeddings[:, None] - embeddings) ** 2).sum(2), 0)
    assert affinity(embeddings, embeddings) == pytest.approx(plain, abs=1e-3)


@given(st.integers(0, 2500))
def test_stretches_own_each_tick_once_and_stay_short(count):
    def point(tick):
        return np.array([(tick, 0, 0, 0, 0, 0)], POINT)

    owned = []
    for tracks in chunks(map(point, range(count)), SIZE):
        assert tracks.ticks <= BLOCK + 2 * MARGIN
        assert (tracks.points["track"] == tracks.start + tracks.tick).all()
        owned += tracks.points["track"][tracks.own].tolist()
    assert owned == list(range(count))
