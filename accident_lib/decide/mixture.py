"""Mixtures of Gaussians, one for each clip, and the answer with the best expected score under them."""

from dataclasses import dataclass

import numpy as np

CLIMB_STEPS = 12


def overlap(gap: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """The Gaussian density of a gap. The last axis holds the dimensions: one for a time, two for a point."""
    density = np.ones(1)
    for axis in range(gap.shape[-1]):  # several times faster than reducing over so short an axis
        own = variance[..., axis]
        density = density * np.exp(-0.5 * gap[..., axis] ** 2 / own) / np.sqrt(2 * np.pi * own)
    return density


def shares(weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to 1 over the last axis; zeros stay zeros."""
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


@dataclass(frozen=True)
class Mixture:
    weights: np.ndarray  # (clips, parts)
    means: np.ndarray  # (clips, parts, dimensions)
    variances: np.ndarray  # like means

    def parts_at(self, places: np.ndarray, blur: np.ndarray | float = 0.0) -> np.ndarray:
        """(clips, places, dimensions) to each part's weighted density there: (clips, places, parts)."""
        gaps = places[:, :, None] - self.means[:, None]
        return self.weights[:, None] * overlap(gaps, self.variances[:, None] + np.square(blur))

    def density(self, places: np.ndarray) -> np.ndarray:
        return np.maximum(self.parts_at(places).sum(-1), 1e-9)

    def expected_score(self, places: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
        """What answering each place earns on average, when the score is a bell as wide as `tolerance`."""
        return self.parts_at(places, tolerance).sum(-1) * np.prod(np.sqrt(2 * np.pi) * tolerance)

    def best(self, tolerance: np.ndarray, starts: int = 12) -> np.ndarray:
        """(clips, dimensions): the peak of the expected score, by mean shift from the best of the tallest parts."""
        heights = self.weights / np.sqrt(self.variances + tolerance**2).prod(-1)
        tallest = np.take_along_axis(self.means, np.argsort(-heights, kind="stable")[:, :starts, None], axis=1)
        place = tallest[np.arange(len(tallest)), self.expected_score(tallest, tolerance).argmax(1)]
        precisions = 1 / (self.variances + tolerance**2)
        for _ in range(CLIMB_STEPS):
            pull = self.parts_at(place[:, None], tolerance)[:, 0, :, None] * precisions
            place = place + (pull * (self.means - place[:, None])).sum(1) / np.maximum(pull.sum(1), 1e-300)
        return place

    def drawn_to(self, prior: "Mixture") -> "Mixture":
        """Each part moved to the mean of its product with the prior."""
        gaps = prior.means[:, None] - self.means[:, :, None]
        variances = prior.variances[:, None] + self.variances[:, :, None]
        parts = shares(prior.weights[:, None] * overlap(gaps, variances))
        slope = (parts[:, :, None] @ (gaps / variances))[:, :, 0]
        return Mixture(self.weights, self.means + self.variances * slope, self.variances)

    def scaled(self, factor: np.ndarray) -> "Mixture":
        return Mixture(self.weights * factor[:, None], self.means, self.variances)

    def __add__(self, other: "Mixture") -> "Mixture":
        return Mixture(*(np.concatenate(pair, axis=1) for pair in zip(vars(self).values(), vars(other).values())))
