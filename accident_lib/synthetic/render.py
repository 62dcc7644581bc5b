"""A pinhole camera, a road and flat-shaded vehicles, in RGB or grey. Points are (..., 3) metres, z up."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from accident_lib.synthetic.traffic import LANE, Road, on_bend
from accident_lib.synthetic.vehicles import Vehicle
from accident_lib.video import Size

GRASS, PAVEMENT, ASPHALT = (104, 134, 82), (172, 168, 158), (88, 90, 96)
WHITE, YELLOW, SHADOW = (226, 226, 220), (226, 190, 80), (46, 48, 56)
LUMA = np.array([0.299, 0.587, 0.114])
SUBPIXEL_BITS = 4
ROAD_REACH = 240  # metres either way
Polygons = list[tuple[np.ndarray, list[float]]]  # corners in fixed point, and a colour


@dataclass(frozen=True)
class Camera:
    position: tuple[float, float, float]
    target: tuple[float, float, float]
    zoom: float  # the focal length, in picture widths
    size: Size

    @cached_property
    def matrix(self) -> np.ndarray:
        """(3, 3): from a point's offset from the camera to homogeneous pixels."""
        forward = np.subtract(self.target, self.position) / np.linalg.norm(np.subtract(self.target, self.position))
        right = np.cross(forward, (0, 0, 1)) / np.hypot(*forward[:2])
        focal = self.zoom * self.size[0]
        lens = np.array([[focal, 0, self.size[0] / 2], [0, focal, self.size[1] / 2], [0, 0, 1]])
        return lens @ [right, np.cross(forward, right), forward]

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 2); NaN behind the camera."""
        seen = ((points - self.position).reshape(-1, 3) @ self.matrix.T).reshape(points.shape)
        return seen[..., :2] / np.where(seen[..., 2:] > 1, seen[..., 2:], np.nan)


@dataclass(frozen=True)
class Light:
    sun: tuple[float, float, float] = (-0.35, -0.45, 0.82)  # towards it
    brightness: float = 1.0
    shadow: float = 1.0  # 0 under cloud
    glint: float = 0.0  # how much a face's brightness swings as it turns and moves
    grey: bool = False

    def colours(self, rgb: np.ndarray | tuple[int, int, int]) -> np.ndarray:
        """(..., 3), or (..., 1) for a grey picture."""
        lit = np.multiply(rgb, self.brightness)
        return (lit @ LUMA)[..., None] if self.grey else lit


def fixed_point(pixels: np.ndarray) -> np.ndarray:
    return (np.fmin(np.fmax(pixels, -2e4), 2e4) * 2**SUBPIXEL_BITS).astype(np.int32)


def paint(image: np.ndarray, polygons: Polygons) -> None:
    for corners, colour in polygons:
        cv2.fillConvexPoly(image, corners, colour, cv2.LINE_AA, SUBPIXEL_BITS)


def lifted(places: np.ndarray, height: float | np.ndarray = 0.0) -> np.ndarray:
    return np.stack(np.broadcast_arrays(places.real, places.imag, height), -1)


def strip(start: float, end: float, side: float, width: float, dash: float = 6, period: float = 6) -> np.ndarray:
    """(pieces, 4) complex corners of a band along x."""
    corners = np.array([0, dash, dash, 0]) + 1j * (side + width / 2 * np.array([-1, -1, 1, 1]))
    return np.arange(start, end, period)[:, None] + corners


@cache
def grain() -> np.ndarray:
    """(1024, 1024) noise with a deviation of 1, to cut pieces from."""
    return np.random.default_rng(0).standard_normal((1024, 1024), np.float32)


def mottle(size: Size, cell: float, random: np.random.Generator) -> np.ndarray:
    """(height, width) noise with blots of about `cell` pixels."""
    width, height = (min(512, int(side / cell) + 2) for side in size)
    left, top = random.integers(512, size=2)
    return cv2.resize(grain()[top : top + height, left : left + width], size)


def draw_road(camera: Camera, road: Road, light: Light, roughness: float, random: np.random.Generator) -> np.ndarray:
    """The empty scene: (height, width, 3), or (height, width, 1) in grey."""
    ground = light.colours(GRASS)
    image = np.full((*camera.size[::-1], len(ground)), ground, np.uint8)
    start = road.stop_line if road.junction else 0
    reach = min(ROAD_REACH, 2 / abs(road.bend)) if road.bend else ROAD_REACH
    bands = [(strip(0, reach, 0, 2 * road.half_width + 7), PAVEMENT)]
    bands += [(strip(0, reach, 0, 2 * road.half_width + 1), ASPHALT), (strip(start, reach, 0, 0.25), YELLOW)]
    lines = [strip(start, reach / 2, side * LANE, 0.12, 3, 8) for side in range(1 - road.lanes, road.lanes) if side]
    lines += [strip(start, reach, side * road.half_width, 0.12) for side in (-1, 1)]
    if road.junction:
        lines += [
            strip(start - 3.5, start, side, 0.45, 2.6) for side in np.arange(0.5 - road.half_width, road.half_width)
        ]
    arms = np.array([1, 1j, -1, -1j] if road.junction else [1, -1])[:, None, None]
    for band, colour in [*bands, (np.concatenate(lines), WHITE)]:
        pixels = camera.pixels(lifted(on_bend(band * arms, road.bend))).reshape(-1, 4, 2)
        shown = (pixels.max(1) > 0).all(1) & (pixels.min(1) < camera.size).all(1)
        shade = light.colours(colour).tolist()
        paint(image, [(corners, shade) for corners in fixed_point(pixels[shown])])
    texture = 1 + roughness * (mottle(camera.size, 3, random) + mottle(camera.size, random.uniform(8, 60), random))
    return (image * texture[..., None]).clip(0, 255).astype(np.uint8)


def vehicle_polygons(vehicle: Vehicle, camera: Camera, light: Light) -> list[tuple[Polygons, Polygons]]:
    """For each frame, the vehicle's shadow and its visible faces."""
    drawn: list[tuple[Polygons, Polygons]] = [([], [])] * len(vehicle.place)
    hull = vehicle.posed(vehicle.build.corners)
    outline = camera.pixels(hull)
    frames = np.flatnonzero((outline.max(1) > 0).all(1) & (outline.min(1) < camera.size).all(1))
    if not len(frames):
        return drawn
    faces, normals, colours = vehicle.build.faces
    corners = vehicle.posed(faces.reshape(-1, 3))[frames].reshape(len(frames), -1, 4, 3)
    normals = normals @ vehicle.rotation[frames]
    pixels = camera.pixels(corners)
    diagonals = pixels[:, :, 2:] - pixels[:, :, :2]
    area = (diagonals[..., 0, 1] * diagonals[..., 1, 0] - diagonals[..., 0, 0] * diagonals[..., 1, 1]) / 2
    shown = area > 1.0  # square pixels; a face that looks away has a negative area
    phase = np.arange(len(faces)) + 7 * vehicle.heading[frames, None] + 0.6 * abs(vehicle.place[frames, None] - 99)
    lit = (0.68 + 0.38 * np.maximum(normals @ light.sun, -0.2)) * (1 + light.glint * np.sin(phase))
    shades = light.colours(colours) * lit[..., None]
    pixels = fixed_point(pixels)

    cast = hull[frames] - hull[frames][..., 2:] * np.divide(light.sun, light.sun[2]) * light.shadow
    shadows = fixed_point(camera.pixels(cast * (1, 1, 0)))
    dark = light.colours(SHADOW).tolist()
    for number, frame in enumerate(frames):
        visible = list(zip(pixels[number, shown[number]], shades[number, shown[number]].tolist()))
        drawn[frame] = [(cv2.convexHull(shadows[number]), dark)], visible
    return drawn
