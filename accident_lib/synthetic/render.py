"""How a drawn scene looks: a pinhole camera, a road and flat-shaded cars. Points are (..., 3) metres, z up."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from accident_lib.synthetic.traffic import HALF_ROAD, LANE, LENGTH, STOP_LINE, WIDTH, on_bend
from accident_lib.video import Size

Colour = tuple[int, int, int]
GRASS, PAVEMENT, ASPHALT = (104, 134, 82), (172, 168, 158), (88, 90, 96)
WHITE, YELLOW, GLASS, TYRE = (226, 226, 220), (226, 190, 80), (44, 58, 74), (24, 24, 26)
SUN = np.array([-0.35, -0.45, 0.82])
SUBPIXEL_BITS = 4
ROAD_REACH = 400  # metres either way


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
        focal, (width, height) = self.zoom * self.size[0], self.size
        lens = np.array([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]])
        return lens @ [right, np.cross(forward, right), forward]

    def pixels(self, points: np.ndarray) -> np.ndarray:
        """(..., 2); NaN behind the camera."""
        seen = (points - self.position) @ self.matrix.T
        return seen[..., :2] / np.where(seen[..., 2:] > 1, seen[..., 2:], np.nan)


def fill(image: np.ndarray, polygons: np.ndarray, colours: np.ndarray | Colour) -> None:
    """Paint (polygons, corners, 2) pixels in order."""
    shown = np.isfinite(polygons).all((1, 2))
    fixed = np.round(polygons[shown] * 2**SUBPIXEL_BITS).astype(np.int32)
    for polygon, colour in zip(fixed, np.broadcast_to(colours, (len(polygons), 3))[shown].tolist()):
        cv2.fillConvexPoly(image, polygon, colour, cv2.LINE_AA, SUBPIXEL_BITS)


def lifted(places: np.ndarray, height: float | np.ndarray = 0.0) -> np.ndarray:
    return np.stack(np.broadcast_arrays(places.real, places.imag, height), -1)


def strip(start: float, end: float, side: float, width: float, dash: float = 4, period: float = 4) -> np.ndarray:
    """(pieces, 4) complex corners of a band along x."""
    corners = np.array([0, dash, dash, 0]) + 1j * (side + width / 2 * np.array([-1, -1, 1, 1]))
    return np.arange(start, end, period)[:, None] + corners


def draw_road(camera: Camera, junction: bool, bend: float, random: np.random.Generator) -> np.ndarray:
    """The empty scene, drawn at twice the size and halved."""
    large = Camera(camera.position, camera.target, camera.zoom, (2 * camera.size[0], 2 * camera.size[1]))
    image = np.full((*large.size[::-1], 3), GRASS, np.uint8)
    start, reach = (STOP_LINE if junction else 0), min(ROAD_REACH, 2 / abs(bend)) if bend else ROAD_REACH
    markings = [(strip(start, reach, side, 0.12), YELLOW) for side in (-0.15, 0.15)]
    markings += [(strip(start, reach, side * LANE, 0.14, 3, 8), WHITE) for side in (-1, 1)]
    markings += [(strip(start, reach, side * (HALF_ROAD - 0.1), 0.14), WHITE) for side in (-1, 1)]
    if junction:
        markings += [(strip(start - 3.5, start, side, 0.5, 2.6), WHITE) for side in np.arange(-6.5, 7)]
        markings += [(strip(start, start + 1, HALF_ROAD / 2, HALF_ROAD, 0.4), WHITE)]
    surfaces = [(strip(0, reach, 0, 2 * HALF_ROAD + 7), PAVEMENT), (strip(0, reach, 0, 2 * HALF_ROAD + 1), ASPHALT)]
    for band, colour in surfaces + markings:
        for arm in (1, 1j, -1, -1j) if junction else (1, -1):
            fill(image, large.pixels(lifted(on_bend(band * arm, bend))), colour)
    ground = large.matrix @ np.column_stack([(1, 0, 0), (0, 1, 0), np.negative(large.position)])
    texture = np.ones(image.shape[:2], np.float32)
    for grain, depth in ((0.12, 0.035), (0.7, 0.02), (5.0, 0.03)):  # metres, share of the brightness
        tile = random.normal(0, depth, (256, 256)).astype(np.float32)
        texture += cv2.warpPerspective(tile, ground * (grain, grain, 1), large.size, borderMode=cv2.BORDER_WRAP)
    for side in (-1, 1):
        for arm in (1, -1):
            foot = on_bend(arm * strip(start + 2 * junction, reach, side * (HALF_ROAD + 1), 0), bend)
            fill(image, large.pixels(lifted(foot, np.array([0.4, 0.4, 0.75, 0.75]))), (206, 210, 216))
            post = foot[:, :1] + np.array([0, 0.2, 0.2, 0])
            fill(image, large.pixels(lifted(post, np.array([0, 0, 0.75, 0.75]))), (70, 72, 78))
    textured = np.clip(image * texture[..., None], 0, 255).astype(np.uint8)
    return cv2.resize(textured, camera.size, interpolation=cv2.INTER_AREA)


def block(low: tuple[float, ...], high: tuple[float, ...]) -> np.ndarray:
    """(5, 4, 3): the right, front, left, back and top of a block between two (back, front, half width, z) levels."""
    floor, top = (
        np.array([(back, -half, z), (front, -half, z), (front, half, z), (back, half, z)])
        for back, front, half, z in (low, high)
    )
    walls = [[floor[side], floor[(side + 1) % 4], top[(side + 1) % 4], top[side]] for side in range(4)]
    return np.array([*walls, top])


def patch(face: np.ndarray, left: float, right: float, low: float, high: float) -> np.ndarray:
    """A part of a face, in fractions of its sides."""
    across, up = np.array([[left], [right], [right], [left]]), np.array([[low], [low], [high], [high]])
    return (face[0] + across * (face[1] - face[0])) * (1 - up) + (face[3] + across * (face[2] - face[3])) * up


def car_model() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Faces in drawing order, their outward normals, and their colours, which are -1 where the paint shows."""
    nose, half = LENGTH / 2, WIDTH / 2
    body = block((-nose, nose, half, 0.25), (0.05 - nose, nose - 0.12, half - 0.04, 0.88))
    cabin = block((-1.65, 1.0, half - 0.06, 0.88), (-1.15, 0.3, half - 0.24, 1.45))
    paint = (-1, -1, -1)
    parts = [(face, paint) for face in (*body, *cabin)]
    for side in (0, 2):
        parts += [(patch(body[side], at, at + 0.15, -0.35, 0.55), TYRE) for at in (0.12, 0.73)]
        parts += [(patch(body[side], at, at + 0.06, -0.08, 0.28), PAVEMENT) for at in (0.165, 0.775)]
        parts += [(patch(cabin[side], at, at + 0.42, 0.1, 0.88), GLASS) for at in (0.06, 0.52)]
    for end, lamp in ((1, (255, 250, 215)), (3, (200, 30, 30))):
        parts += [(patch(body[end], at, at + 0.2, 0.55, 0.85), lamp) for at in (0.05, 0.75)]
        parts += [(patch(body[end], 0.3, 0.7, 0.15, 0.5), TYRE), (patch(cabin[end], 0.06, 0.94, 0.08, 0.92), GLASS)]
    faces = np.array([face for face, _ in parts])
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 3] - faces[:, 0])
    return faces, normals / np.linalg.norm(normals, axis=1, keepdims=True), np.array([colour for _, colour in parts])


FACES, NORMALS, COLOURS = car_model()


def posed(points: np.ndarray, place: complex, heading: float) -> np.ndarray:
    return lifted((points[..., 0] + 1j * points[..., 1]) * np.exp(1j * heading) + place, points[..., 2])


def draw_car(image: np.ndarray, camera: Camera, place: complex, heading: float, paint: Colour) -> None:
    centre = camera.pixels(lifted(np.array(place)))
    if not (abs(centre / camera.size - 0.5) < 0.9).all():
        return
    faces, normals = posed(FACES, place, heading), posed(NORMALS, 0, heading)
    shadow = (faces[4] - SUN * 0.7) * (1, 1, 0)
    fill(image, camera.pixels(shadow[None]), (46, 48, 56))
    facing = ((camera.position - faces[:, 0]) * normals).sum(1) > 0
    light = 0.68 + 0.38 * np.maximum(normals @ SUN, -0.2)
    colours = np.where(COLOURS < 0, paint, COLOURS) * light[:, None]
    fill(image, camera.pixels(faces[facing]), colours[facing])
