"""Pictures of tracks, evidence and candidates."""

from collections.abc import Mapping, Sequence

import cv2
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from accident_lib import pictures, plots
from accident_lib.motion.frames import TICK
from accident_lib.motion.sites import Sites
from accident_lib.motion.tracker import as_pairs
from accident_lib.motion.tracks import Tracks, ticks_in
from accident_lib.video import Video, fit

TRAIL = 0.6  # seconds


def trails(video: Video, tracks: Tracks, ticks: Sequence[int]) -> list[np.ndarray]:
    """Frames with the recent path of every vehicle's points. The hue is the heading."""
    images = []
    for frame in video.frames(video.indices_at((tracks.start + tick) * TICK for tick in ticks)):
        image, age = frame.rgb(tracks.size), ticks_in(frame.time) - tracks.start - tracks.tick
        rows = (age > 0) & (age <= ticks_in(TRAIL)) & (tracks.on_vehicle > 0.2)
        starts, steps = tracks.place[rows], tracks.points["velocity"][rows] * TICK
        colours = 255 * plt.get_cmap("hsv")(np.angle(steps) / (2 * np.pi) % 1)[:, :3]
        ends = np.stack([as_pairs(starts), as_pairs(starts + steps)], 1).round().astype(int)
        for (start, end), colour in zip(ends.tolist(), colours.tolist()):
            cv2.line(image, start, end, colour, 1, cv2.LINE_AA)
        images.append(pictures.labelled(image, f"{frame.time:.1f} s"))
    return images


def show_evidence(sites: Sites, factors: Mapping[str, np.ndarray], offset: float = 0.0) -> Figure:
    """At each tick's best site: the evidence, and each cue's factor in it. `offset` seconds are added to the times."""
    logs = np.log10(list(factors.values()))
    order = np.argsort(logs.sum(0))
    best = np.full((len(logs), sites.tracks.ticks), np.nan)
    best[:, sites.tick[order]] = logs[:, order]  # the last written is the best
    start = offset + sites.tracks.start * TICK
    end = start + sites.tracks.ticks * TICK
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(plots.PAGE, 3.2), layout="none")
    figure.subplots_adjust(0.11, 0.12, 0.98, 0.97, hspace=0.08)
    top.plot(start + (np.arange(best.shape[1]) + 0.5) * TICK, best.sum(0), ".-")
    top.set_ylabel("log10 evidence")
    bottom.imshow(best, cmap="RdBu_r", vmin=-2.5, vmax=2.5, aspect="auto", extent=(start, end, len(best) - 0.5, -0.5))
    bottom.set_yticks(range(len(best)), list(factors))
    bottom.set_xlabel("Time (s). Red speaks for a collision, blue against")
    return figure


def boxed(video: Video, candidates: Sequence[Mapping]) -> list[np.ndarray]:
    """Each candidate's frame with its box, in their order."""
    size = fit(video.size, 480)
    images = []
    for picture, each in zip(video.pictures([video.index_at(each["time"]) for each in candidates], size), candidates):
        kind = max(each["types"], key=each["types"].get)
        caption = f"{each['time']:.1f} s, p = {each['probability']:.2f}, {kind}"
        images.append(pictures.labelled(pictures.boxed(picture, each["box"]), caption))
    return images
