import math
from itertools import pairwise

import pytest
from footage import holds
from hypothesis import given
from hypothesis import strategies as st

from accident_lib.predictions import Answer
from accident_lib.vlm import focus as zoom
from accident_lib.vlm import winner
from accident_lib.vlm.frames import TOKENS_AROUND_A_FRAME, FrameSpec, visual_tokens

shares = st.floats(0, 1)
boxes = st.tuples(shares, shares, shares, shares).map(lambda v: (min(v[::2]), min(v[1::2]), max(v[::2]), max(v[1::2])))
sizes = st.tuples(st.integers(120, 4096), st.integers(120, 4096))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (5, 40, [40, 0.4, 0.8, "single"]),  # the second lies beyond the first pass
        (5, 25, [5, 0.2, 0.2, "t-bone"]),  # the first lies before the second pass
        (20, 30, [25, 0.3, 0.5, "t-bone"]),  # both are in the overlap
    ],
)
def test_merge(first, second, expected):
    merged = winner.merge(Answer(first, 0.2, 0.2, "t-bone"), (0, 32), Answer(second, 0.4, 0.8, "single"), (18, 50))
    assert merged.values == expected


@given(st.floats(0.1, 10800))
def test_passes_cover_a_clip_of_any_length(duration):
    spans = winner.passes(duration, 32)
    assert spans[0][0] == 0 and spans[-1][1] == pytest.approx(duration)
    assert all(later[0] <= earlier[1] + 1e-6 for earlier, later in pairwise(spans))
    assert all(end - start <= 32 + 1e-6 for start, end in spans)


def test_the_dense_window_keeps_its_centre_and_its_frames_near_the_start():
    dense = winner.with_centre(winner.window(10, [-2, 2], 30, 4, 12), 10)
    assert (len(set(dense)), dense[0], dense[-1]) == (12, 8, 12) and 10 in dense
    assert len(winner.window(1, [-2, 2], 30, 4, 12)) == 12
    assert winner.window(20, [-8, 4], 30, 0.5, 4) == [12, 16, 20, 24]


def test_the_two_snap_rules_differ_and_a_long_move_is_cancelled():
    truck, car = (0.52, 0.1, 1.0, 0.9), (0.36, 0.45, 0.44, 0.55)
    assert winner.snapped((0.5, 0.5), [truck, car], "nearest_centre", 0.2) == (0.44, 0.5)
    assert winner.snapped((0.5, 0.5), [truck, car], "smallest_move", 0.2) == (0.52, 0.5)
    assert winner.snapped((0.1, 0.5), [truck, car], "nearest_centre", 0.2) == (0.1, 0.5)


@given(shares, shares, st.lists(boxes, max_size=4), st.sampled_from(winner.SNAP_RULES), shares)
def test_a_snap_stays_put_or_lands_in_a_box_nearby(x, y, boxes, rule, delta):
    point = winner.snapped((x, y), boxes, rule, delta)
    assert point == (x, y) or (math.dist(point, (x, y)) <= delta and any(holds(box, point) for box in boxes))


@given(st.integers(1, 200), sizes, st.integers(200, 100_000))
def test_a_refit_fits_and_still_starts_at_the_first_frame(frames, size, room):
    shots = FrameSpec(list(range(frames)), size).fitted(room)
    assert shots.tokens + TOKENS_AROUND_A_FRAME * len(shots.indices) <= room
    assert shots.indices[0] == 0 and shots.size <= size
    assert len(shots.indices) == frames or visual_tokens(shots.size) < 100  # frames go only when they cannot shrink


@given(boxes, sizes)
def test_a_crop_is_inside_the_frame_and_holds_its_box(box, size):
    crop = zoom.crop_around(box, size, 2.2, 0.3, 1.6)
    assert 0 <= crop[0] < crop[2] <= 1 and 0 <= crop[1] < crop[3] <= 1
    assert holds(crop, box[:2]) and holds(crop, box[2:])
