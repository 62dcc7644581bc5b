"""What the judge learns from: views of candidates with their right answers, and altered copies of them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from accident_lib import TYPES
from accident_lib.motion import views
from accident_lib.motion.frames import TICK
from accident_lib.motion.sites import Peak
from accident_lib.motion.tracker import as_pairs
from accident_lib.motion.tracks import Tracks
from accident_lib.motion.views import View

HIT_SECONDS = 0.9  # a candidate this near to first contact, and near the box, is the crash
HIT_PIXELS = 45.0  # beyond the box's corners


class Truth(NamedTuple):
    """A row for each candidate. The last four fields mean something only for a crash."""

    crash: np.ndarray  # bool
    proposed: np.ndarray  # bool: by the cues, rather than placed at the label
    delay: np.ndarray  # seconds from the candidate to first contact
    centre: np.ndarray  # complex pixels from the candidate to the middle of the box
    size: np.ndarray  # complex pixels: width + i height
    type: np.ndarray  # an index into TYPES


class Examples(NamedTuple):
    views: View
    truth: Truth

    @classmethod
    def of(cls, pairs: Iterable[tuple[View, tuple]]) -> "Examples":
        seen, truths = zip(*pairs)
        return cls(views.stacked(seen), Truth(*map(np.array, zip(*truths))))

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        seen, truths = zip(*parts)
        return cls(View(*map(np.concatenate, zip(*seen))), Truth(*map(np.concatenate, zip(*truths))))

    def rows(self, index: np.ndarray) -> "Examples":
        return Examples(View(*(part[index] for part in self.views)), Truth(*(part[index] for part in self.truth)))


def labelled_views(
    tracks: Tracks, proposals: Iterable[Peak], label: Mapping[str, Any] | None
) -> Iterator[tuple[View, tuple]]:
    """Each proposal with its row of `Truth`, and one more view at the label itself. No label means no crash."""
    if label is None:
        yield from (
            (views.view_of(tracks, tick, place), (False, True, 0.0, 0j, 1 + 1j, 0)) for tick, place, _ in proposals
        )
        return
    width, height = tracks.size
    centre = complex(label["center_x"] * width, label["center_y"] * height)
    size = complex(max((label["x2"] - label["x1"]) * width, 4), max((label["y2"] - label["y1"]) * height, 4))
    contact = label["accident_time"] / TICK - tracks.start
    spots = [(tick, place, True) for tick, place, _ in proposals]
    if round(contact) in range(tracks.ticks)[tracks.own]:
        spots.append((round(contact), centre, False))
    for tick, place, proposed in spots:
        delay = (contact - tick) * TICK
        hit = abs(delay) <= HIT_SECONDS and abs(centre - place) <= abs(size) / 2 + HIT_PIXELS
        yield (
            views.view_of(tracks, tick, place),
            (hit, proposed, delay, centre - place, size, TYPES.index(label["type"])),
        )


def other_lenses(count: int, random: np.random.Generator) -> np.ndarray:
    """(count, 2, 2): how the picture changes with the camera's zoom and height, and a step round the scene."""
    angle = random.normal(0, 0.25, count)
    squash = random.uniform(1, 2.2, count)  # of the ground, up the picture
    turn = np.array([[np.cos(angle), -np.sin(angle) * squash], [np.sin(angle) / squash, np.cos(angle)]])
    zoom = np.exp(random.normal(0.05, 0.2, count) + np.array([[0], [1]]) * random.normal(0, 0.15, count))
    return (zoom[:, None] * turn).transpose(2, 0, 1).astype(np.float32)


def through(lenses: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(count, ...) complex vectors, each row through its own lens."""
    pairs = as_pairs(vectors).reshape(len(lenses), -1, 2) @ lenses.mT
    return pairs.view(np.complex64).reshape(vectors.shape)


def worn(velocity: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Real points are lost sooner and wander more than those on drawn vehicles, and footage may end close by."""
    count, tracks, ticks = velocity.shape
    tick = np.arange(ticks)
    loss = random.uniform(0, 0.6, (count, 1, 1)) ** 2
    cut = random.integers(ticks, size=(count, tracks, 1))
    luck = random.random((count, tracks, 1))
    lost = (luck < loss) & (tick > cut) | (luck > 1 - loss) & (tick < cut)
    start, end = random.integers(-3 * ticks, ticks // 2 - 4, (2, count, 1, 1))
    lost |= (tick < start) | (tick[::-1] < end)
    wander = random.standard_normal((*velocity.shape, 2), np.float32).view(np.complex64)[..., 0]
    wander *= random.random((count, 1, 1), np.float32) ** 2 * (0.06 * abs(velocity) + 2)
    return (velocity + wander) * ((velocity != 0) & ~lost)


def altered(examples: Examples, random: np.random.Generator) -> tuple[dict[str, np.ndarray], Truth]:
    """The network's inputs and their truth, as another camera and another tracker's luck might have given them."""
    seen, truth = examples
    count, tracks = seen.place.shape
    if random.random() < 0.5:
        seen = views.mirrored(seen)
        truth = truth._replace(centre=-truth.centre.conj())
    lenses = other_lenses(count, random)
    nudge = (random.normal(0, 0.15, (count, 2)) @ (1, 1j)) * (abs(truth.size) * ~truth.proposed + 60)
    shift = round(random.triangular(-views.SPARE - 0.4, 0, views.SPARE + 0.4))

    rank = np.arange(tracks) * np.exp(random.normal(0, 0.5, (count, tracks))) + 1e3 * (seen.place == 0)  # padding last
    chosen = np.arange(count)[:, None], np.argsort(rank)[:, : views.TRACKS]
    velocity = seen.velocity[chosen]
    standing = abs(velocity) < views.SEEN * 1.5  # a lens must not shrink these to "not seen"
    seen = View(
        worn(np.where(standing, velocity, through(lenses, velocity)), random),
        through(lenses, seen.place[chosen] - nudge[:, None]),
        through(lenses, seen.traffic - nudge[:, None, None] * (1, 0) * (seen.traffic != 0)),
        through(lenses * np.eye(2, dtype=np.float32), seen.corners - nudge[:, None]),
    )
    sides = np.linalg.norm(lenses * as_pairs(truth.size)[:, None], axis=2)
    centre = through(lenses, truth.centre - nudge)
    truth = truth._replace(delay=truth.delay - shift * TICK, centre=centre, size=sides @ (1, 1j))
    return views.network_inputs(seen, shift), truth
