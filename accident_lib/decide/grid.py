"""The cells on which a time or a point has its probabilities, and the answer with the best expected score."""

from dataclasses import dataclass

import numpy as np

from accident_lib.metrics import SIGMA_X, SIGMA_Y, bell

TIME_STEP = 0.25  # seconds
POINT_CELLS = 25  # across and down
NARROWEST = 0.6  # in cells: a narrower bell would no longer keep its mean on the grid
BATCH_CELLS = 100_000
CLIMB_STEPS = 3


def shares(weights: np.ndarray) -> np.ndarray:
    """Scaled to sum to 1 over the last axis; zeros stay zeros."""
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


@dataclass(frozen=True)
class Grid:
    """Even cells from 0, along one axis for times and two for points. Probabilities are (clips, cells)."""

    shape: tuple[int, ...]
    step: float
    tolerance: tuple[float, ...]  # the score's sigma along each axis

    @property
    def centres(self) -> np.ndarray:
        """(cells, axes)"""
        return (np.indices(self.shape).reshape(len(self.shape), -1).T + 0.5) * self.step

    def cell_of(self, places: np.ndarray) -> np.ndarray:
        """(clips, axes) to (clips,)."""
        return np.asarray(np.ravel_multi_index(tuple((places / self.step).astype(int).T), self.shape, mode="clip"))

    def bells(self, places: np.ndarray, sigma: np.ndarray | tuple[float, ...]) -> np.ndarray:
        """(..., axes) to (..., cells): a Gaussian of height 1 around each place."""
        sigmas = np.broadcast_to(sigma, places.shape)
        product = np.ones((*places.shape[:-1], 1))
        for axis, size in enumerate(self.shape):
            along = bell((np.arange(size) + 0.5) * self.step - places[..., axis, None], sigmas[..., axis, None])
            product = (product[..., None] * along[..., None, :]).reshape(*places.shape[:-1], -1)
        return product

    def kernels(self, places: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """(..., axes) to (..., cells): where the truth lies if each claim is right."""
        inside = places.clip(0, np.array(self.shape) * self.step)
        return shares(self.bells(inside, np.maximum(sigma, NARROWEST * self.step)))

    def expected_score(self, posterior: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(clips,): what answering each clip's place earns on average."""
        return np.einsum("cz,cz->c", posterior, self.bells(places, self.tolerance))

    def expected_scores(self, posterior: np.ndarray) -> np.ndarray:
        """(clips, cells): what answering each cell would earn."""
        from scipy.ndimage import gaussian_filter

        sigmas = np.array(self.tolerance) / self.step
        blurred = gaussian_filter(posterior.reshape(-1, *self.shape), (0, *sigmas), mode="constant")
        return blurred.reshape(posterior.shape) * np.prod(np.sqrt(2 * np.pi) * sigmas)

    def best(self, posterior: np.ndarray) -> np.ndarray:
        """(clips, axes): the peak of the expected score. Mean shift finds it within the best cell."""
        places = self.centres[self.expected_scores(posterior).argmax(1)]
        for _ in range(CLIMB_STEPS):
            places = shares(posterior * self.bells(places, self.tolerance)) @ self.centres
        return places


class TypeGrid:
    """The five types as cells, with the same calls. A place is a row of five, with a 1 for the type."""

    def cell_of(self, places: np.ndarray) -> np.ndarray:
        return places.argmax(1)

    def expected_score(self, posterior: np.ndarray, places: np.ndarray) -> np.ndarray:
        return posterior[np.arange(len(places)), self.cell_of(places)]

    def best(self, posterior: np.ndarray) -> np.ndarray:
        return np.eye(posterior.shape[1])[posterior.argmax(1)]


POINT_GRID = Grid((POINT_CELLS, POINT_CELLS), 1 / POINT_CELLS, (SIGMA_X, SIGMA_Y))
TYPE_GRID = TypeGrid()


def time_grid(durations: np.ndarray) -> Grid:
    return Grid((int(np.ceil(durations.max() / TIME_STEP)),), TIME_STEP, (1.0,))


def any_time(durations: np.ndarray) -> np.ndarray:
    """(clips, cells): even over each clip, and 0 past its end."""
    return shares(np.arange(time_grid(durations).shape[0]) * TIME_STEP < durations[:, None])


def batches(rows: np.ndarray, durations: np.ndarray) -> list[np.ndarray]:
    """These rows in groups of like duration, so that one long clip does not give all the others its grid."""
    rows = rows[np.argsort(durations[rows], kind="stable")]
    cells = np.maximum(durations[rows] / TIME_STEP, POINT_CELLS**2)
    starts_anew = np.diff(cells.cumsum() // BATCH_CELLS) + np.diff(np.log2(cells) // 1)
    return np.split(rows, np.flatnonzero(starts_anew) + 1) if len(rows) else []


def thinned(rows: np.ndarray, durations: np.ndarray, most_seconds: float) -> np.ndarray:
    """An even sample of these rows, with about this much footage at most."""
    return rows[:: max(1, int(np.ceil(durations[rows].sum() / most_seconds)))]
