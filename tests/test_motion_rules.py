"""The tracker on footage whose motion is known, and the cues on tracks that are written down."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from accident_lib.motion import cues
from accident_lib.motion.candidates import distinct
from accident_lib.motion.frames import TICK, distinct_frames, levelled, pictures, working_size
from accident_lib.motion.recording import packed, unpacked
from accident_lib.motion.replays import first_shown, slow_motion, watched
from accident_lib.motion.sites import Sites
from accident_lib.motion.tracker import POINT, track_points
from accident_lib.motion.tracks import BLOCK, MARGIN, Tracks, chunks, embedding
from accident_lib.motion.views import BEFORE, TRACKS, mirrored, network_inputs, stacked, view_of
from accident_lib.synthetic import augment
from accident_lib.video import scan

SIZE = (640, 360)
TIMES = np.arange(40) * TICK - 2  # things happen at tick 20
velocities = st.complex_numbers(min_magnitude=30, max_magnitude=200)


def texture(height, width, seed):
    return cv2.resize(
        np.random.default_rng(seed).integers(40, 200, (height // 6, width // 6, 3), np.uint8), (width, height)
    )


def passing_block(fps, speed=100, shade=1):
    road, block = texture(360, 640, 0) // 2 + 40, texture(48, 72, 1) // shade
    for index in range(3 * fps):
        image, left = road.copy(), 50 + round(speed * index / fps)
        image[150:198, left : left + 72] = block
        yield image


def noisy(images):
    random = np.random.default_rng(0)
    for image in images:
        noise = 8 * random.standard_normal(image.shape[:2], np.float32)
        yield (image + noise[..., None]).round().clip(0, 255).astype(np.uint8)


def tracked(file, images, fps):
    augment.save_copy(file, images, fps)
    video = scan(str(file))
    return next(chunks(track_points(pictures(video), 300), working_size(video)))


@pytest.mark.parametrize("change", [iter, augment.shaken, augment.flickering, augment.clocked, noisy])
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
    augment.save_copy(tmp_path / "30.mp4", augment.resampled(scan(str(tmp_path / "25.mp4")), 30), 30)
    times = [time for time, _ in distinct_frames(scan(str(tmp_path / "30.mp4")))]
    assert len(times) == 75
    assert np.diff(times)[20:] == pytest.approx(0.04, abs=0.012)  # the file's own gaps are 0.033 and 0.067


def test_padding_and_freezes_do_not_make_a_steady_vehicle_stop(tmp_path):
    images = list(passing_block(30, speed=120))
    frozen = images[:40] + images[39:40] * 15 + images[55:]
    for name, footage in {"padded": augment.padded(passing_block(4, speed=120), 4, 30), "frozen": frozen}.items():
        tracks = tracked(tmp_path / f"{name}.mp4", footage, 30)
        speeds = [np.median(tracks.points["velocity"][tracks.tick == tick].real) for tick in range(8, 26)]
        assert speeds == pytest.approx([120] * 18, abs=9), name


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


def test_a_vehicle_that_follows_another_is_not_off_lane():
    def strangeness(leader):
        tracks = written(kinked(100, 100, 150 + 180j), leader)
        return cues.off_lane(tracks)[(tracks.tick == 35) & (tracks.points["track"] < 16)].mean()

    assert strangeness(kinked(100, 100, 470 + 180j)) < 0.3 < 0.9 < strangeness(kinked(-100, -100, 130 + 180j))


def test_a_view_holds_the_near_tracks_first_and_a_sample_of_all_traffic():
    far = [kinked(-90, -90, 60 * number + 20j) for number in range(3, 9)]
    view = view_of(written(kinked(100, 0), *far), 20, 320 + 180j)
    inputs = network_inputs(stacked([view]))
    near = abs(view.place[:TRACKS]) < 20
    assert near.sum() == 16 and near[:24].sum() > 12
    assert inputs["velocity"][0, near, :BEFORE] == pytest.approx(np.tile([100, 0], (16, BEFORE, 1)), abs=0.01)
    assert 0 < abs(inputs["velocity"][0, near, BEFORE:]).max() < 0.01  # standing, but seen
    assert {round(speed) for speed in view.traffic[:, 1].real} >= {-90}


def test_mirroring_or_shifting_a_view_is_like_viewing_mirrored_or_later_tracks():
    def inputs(path, place, tick=20, change=lambda views: views, shift=0):
        found = network_inputs(change(stacked([view_of(written(path), tick, place)])), shift)
        return np.concatenate([found[name][0, :16].mean(0).ravel() for name in ("velocity", "place", "corners")])

    path = kinked(100 + 30j, -40j, 200 + 100j)
    assert inputs(path, 210 + 90j, change=mirrored) == pytest.approx(inputs(640 - path.conj(), 430 + 90j), abs=0.01)
    for shift in (-3, 2):
        assert inputs(path, 210 + 90j, shift=shift) == pytest.approx(inputs(path, 210 + 90j, 20 + shift), abs=0.01)


def test_packed_points_come_back_across_minutes_and_empty_ticks():
    tracks = written(kinked(100 + 30j, -40j))
    seen = [tracks.points[tracks.tick == tick % 50] for tick in range(700)]
    back = list(unpacked(packed(seen)))
    assert list(map(len, back)) == list(map(len, seen))
    given, back = np.concatenate(seen), np.concatenate(back)
    assert (back["track"] == given["track"]).all()
    assert abs(back["place"] - given["place"]).max() < 0.4 and abs(back["velocity"] - given["velocity"]).max() < 0.1


def test_a_replay_is_traced_to_its_original_and_another_vehicle_is_no_replay():
    def replays_in(images):
        replays = []
        greys = ((index * TICK, cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)) for index, image in enumerate(images))
        list(watched(levelled(greys), replays))
        return replays

    replays = replays_in([*passing_block(10), *passing_block(20)])
    assert first_shown(1.5, replays) is None and first_shown(6.0, replays) == pytest.approx(1.5, abs=0.2)
    [(start, end)] = slow_motion(replays)
    assert 2.4 < start < 4 and end > 8.5
    assert not list(slow_motion([(time, time - 2.4) for time in np.arange(3, 9, 0.3)]))  # a blinking light
    assert not replays_in([*passing_block(10), *passing_block(10, shade=3)])


def test_each_event_is_one_candidate_even_if_its_replay_is_stronger():
    def candidate(time, x, strength):
        return {"time": time, "x": x, "y": 0.5, "strength": strength}

    crash, echo, replay, elsewhere = (
        candidate(*each) for each in [(2, 0.5, 5), (2.4, 0.5, 4), (14, 0.5, 9), (14, 0.9, 1)]
    )
    replays = [(time, (time - 10) / 2) for time in np.arange(10, 20, 0.3)]
    assert list(distinct([echo, crash, replay, elsewhere], replays, SIZE, 1, 120)) == [crash, elsewhere]
    assert list(distinct([echo, crash, replay], [], SIZE, 1, 120)) == [replay, crash]


def test_peaks_come_best_first_and_share_out_the_evidence():
    tracks = written(kinked(100, 100j, 100 + 100j), kinked(40, 0, 500 + 250j))
    jolt = cues.jolt(tracks)
    sites = Sites.of(tracks, jolt, 40)
    evidence = sites.during(jolt, 40, -0.1, 0.2)
    ticks, places, strengths = zip(*sites.peaks(evidence, 1, 120))
    assert ticks == pytest.approx((20, 20), abs=1) and places == pytest.approx((100 + 100j, 500 + 250j), abs=20)
    assert strengths[0] > strengths[1] and sum(strengths) == pytest.approx(evidence.sum())


@given(st.integers(0, 400), st.integers(0, 2), st.integers(0, 1000))
def test_the_sum_over_neighbours_is_that_over_every_pair(count, lag, seed):
    random = np.random.default_rng(seed)
    tick = np.sort(random.integers(3, size=count))
    place, velocity, shift = random.normal(0, 40, (3, count, 2)) @ (1, 1j)
    here = embedding(place + 200, np.where(random.random(count) < 0.1, np.nan, velocity))
    sought = embedding(place + 200 + 3 * lag * shift, velocity) if lag else None
    values = random.random((count, 2))
    distances = (((here if sought is None else sought)[:, None] - here) ** 2).sum(2)
    weights = np.nan_to_num(np.maximum(1 - distances, 0)) * (tick[:, None] + lag == tick) * np.isfinite(here[:, -1:])
    sums = Tracks(None, tick, 3, (640, 360), 0, slice(None)).neighbour_sum(values, here, sought, lag)
    assert sums == pytest.approx(weights @ values, abs=1e-3)


@given(st.integers(0, 2500))
def test_chunks_own_each_tick_once_and_stay_short(count):
    def point(tick):
        return np.array([(tick, 0, 0, 0, 0, 0)], POINT)

    owned = []
    for tracks in chunks(map(point, range(count)), SIZE):
        assert tracks.ticks <= BLOCK + 2 * MARGIN
        assert (tracks.points["track"] == tracks.start + tracks.tick).all()
        owned += tracks.points["track"][tracks.own].tolist()
    assert owned == list(range(count))
