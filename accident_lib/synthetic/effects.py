"""What makes footage hard to read: lamps at night, debris and dust, things in the way, and a poor camera."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from accident_lib.synthetic.render import Camera, Light, Polygons, fixed_point, grain, lifted, mottle
from accident_lib.synthetic.vehicles import Vehicle

Random = np.random.Generator
GRAVITY = 9.8
GLOW_SHRINK = 4  # glows are drawn this much smaller, and enlarged


@dataclass(frozen=True)
class Conditions:
    """The defaults are a clear day and a perfect camera."""

    light: Light = Light()
    roughness: float = 0.025  # of the ground, as a share of its brightness
    glare: float = 0.0  # metres: the radius of a lit lamp's halo
    wet: bool = False  # the road mirrors the lamps
    rain: int = 0  # streaks in the picture
    obstacles: int = 0  # poles, wires, signs and trees in front
    debris: int = 0  # pieces
    dust: float = 0.0  # grey levels
    contrast: float = 1.0
    blur: float = 0.0  # pixels
    noise: float = 0.0  # grey levels
    shake: float = 0.0  # pixels
    jpeg: int = 0  # quality; 0 for none
    jitter: float = 0.0  # seconds by which frames are taken off their stamps
    skips: float = 0.0  # the chance that a frame follows lost ones, with no gap in the stamps

    @classmethod
    def draw(cls, random: Random, grey: bool) -> "Conditions":
        def sometimes(chance: float, low: float, high: float) -> float:
            return random.uniform(low, high) * (random.random() < chance)

        night = random.random() < 0.3
        sun = np.array([*random.normal(0, 0.5, 2), 0.8])
        brightness = random.uniform(0.25, 0.8) if night else random.uniform(0.75, 1.35)
        shadow = float(not night and random.random() < 0.5)
        return cls(
            Light(tuple(sun / np.linalg.norm(sun)), brightness, shadow, random.uniform(0, 0.25), grey),
            roughness=random.uniform(0.01, 0.09),
            glare=random.uniform(0.2, 0.8) * night,
            wet=random.random() < 0.4,
            rain=int(sometimes(0.08, 20, 150)),
            obstacles=int(sometimes(0.7, 1, 9)),
            debris=int(sometimes(0.5, 2, 20)),
            dust=sometimes(0.35, 15, 70),
            contrast=random.uniform(0.55, 1.1),
            blur=random.uniform(0.4, 1.1) + sometimes(0.25, 0, 1),
            noise=sometimes(0.6, 1, 5),
            shake=sometimes(0.12, 0.3, 2),
            jpeg=int(sometimes(0.3, 12, 50)),
            jitter=sometimes(0.45, 0.003, 0.016),
            skips=sometimes(0.15, 0.03, 0.15),
        )


def blobs(camera: Camera, points: np.ndarray, radius: np.ndarray | float, level: np.ndarray, tall: float) -> np.ndarray:
    """Glows at (..., 3) points, `radius` metres wide and `tall` times as high.

    They are (..., 5): x, y, half width and half height in pixels, and grey levels.
    """
    width = radius * camera.zoom * camera.size[0] / np.linalg.norm(points - camera.position, axis=-1)
    x, y = np.moveaxis(camera.pixels(points), -1, 0)
    return np.stack(np.broadcast_arrays(x, y, width, tall * width, level), -1)


def lamp_glows(vehicle: Vehicle, camera: Camera, conditions: Conditions) -> np.ndarray:
    """(frames, blobs, 5): the pool of light ahead, the lamps' reflections and their halos."""
    nose, side = vehicle.build.length / 2, 0.35 * vehicle.build.width
    lamps = vehicle.posed(np.array([(end * nose, each * side, 0.7) for end in (1, -1) for each in (1, -1)]))
    view = np.array(camera.position) - vehicle.origin
    view /= np.linalg.norm(view, axis=1, keepdims=True)
    facing = np.vecdot(view, vehicle.rotation[:, 0])[:, None] * (1, 1, -1, -1)
    level = np.clip(2 * facing + 0.4, 0, 1) * (255, 255, 130, 130)
    pool = vehicle.posed(np.array([(nose + 4.5, 0, 0)])) * (1, 1, 0)
    parts = [blobs(camera, pool, 2.6, np.array(55 * conditions.glare + 10), abs(view[:, 2:]) + 0.1)]
    if conditions.wet:
        parts.append(blobs(camera, lamps * (1, 1, -1.8), 0.3, 0.5 * level, 4))
    return np.concatenate([*parts, blobs(camera, lamps, conditions.glare * (0.3 + level / 350), level, 1)], 1)


def thrown(times: np.ndarray, start: complex, velocity: complex, count: int, random: Random) -> np.ndarray:
    """(frames, count, 3): pieces that fly from a crash at time 0, land and slide to rest. NaN before it."""
    since = np.where(times > 0, times, np.nan)[:, None]
    speeds = velocity * random.uniform(0.2, 1.2, count) + random.normal(0, 2.5, (count, 2)) @ (1, 1j)
    height = np.maximum(0.7 + random.uniform(0, 4, count) * since - GRAVITY / 2 * since**2, 0)
    return lifted(start + speeds * (1 - np.exp(-1.3 * since)) / 1.3, height)


def debris_polygons(pieces: np.ndarray, camera: Camera, light: Light, random: Random) -> list[Polygons]:
    """For each frame."""
    shapes = random.normal(0, 0.13, (pieces.shape[1], 3, 3))
    pixels = camera.pixels(pieces[:, :, None] + shapes)
    shades = light.colours(random.uniform(20, 250, (pieces.shape[1], 1)) * np.ones(3)).tolist()
    return [list(zip(fixed_point(each), shades)) if np.isfinite(each).all() else [] for each in pixels]


def add_glows(image: np.ndarray, glows: np.ndarray) -> np.ndarray:
    """Brighten by (blobs, 5) soft ellipses."""
    height, width = image.shape[:2]
    glows = glows[(glows[:, 4] > 5) & (abs(glows[:, 0] / width - 0.5) < 0.7) & (abs(glows[:, 1] / height - 0.5) < 0.7)]
    if not len(glows):
        return image
    x, y, wide, tall, level = glows.T.astype(np.float32)[..., None]
    columns, rows = (np.arange(side // GLOW_SHRINK, dtype=np.float32) * GLOW_SHRINK + 1.5 for side in (width, height))
    across = np.exp(-np.minimum(((columns - x) / (wide + 2)) ** 2, 20))
    down = np.exp(-np.minimum(((rows - y) / (tall + 2)) ** 2, 20))
    glow = cv2.resize(cv2.convertScaleAbs((1.5 * level * down).T @ across), (width, height))
    return cv2.add(image, cv2.merge([glow] * image.shape[2])).reshape(image.shape)


def foreground(camera: Camera, conditions: Conditions, random: Random) -> tuple[np.ndarray, np.ndarray]:
    """A mask of what hides the road, and a grey picture of it."""
    mask = np.zeros(camera.size[::-1], np.uint8)
    for _ in range(conditions.obstacles):
        x, y = (random.random(2) * camera.size).astype(int).tolist()
        wide, tall = (random.uniform(0.02, 0.12, 2) * camera.size[0]).astype(int).tolist()
        kind = random.random()
        if kind < 0.45:
            cv2.line(mask, (x, y + 2 * tall), (x + wide // 6, y - 3 * tall), 1, int(random.integers(2, 11)))
        elif kind < 0.65:
            cv2.line(mask, (x - 6 * wide, y), (x + 6 * wide, y + tall - wide), 1, int(random.integers(1, 8)))
        elif kind < 0.8:
            cv2.putText(mask, "CAM 07 12:48:31", (x - 80, y), cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.4, 0.9), 1, 2)
        else:
            cv2.ellipse(mask, (x, y), (wide, tall // 2), 0, 0, 360, 1, -1)
    shade = 110 + 45 * mottle(camera.size, 90, random) + 14 * mottle(camera.size, 4, random)
    return mask, cv2.convertScaleAbs(shade, alpha=conditions.light.brightness)


def filmed(image: np.ndarray, conditions: Conditions, random: Random) -> np.ndarray:
    """Through the rain, the lens, the sensor and the codec."""
    height, width = image.shape[:2]
    if conditions.rain:
        starts = random.random((conditions.rain, 1, 2)) * (width, height)
        cv2.polylines(image, list((starts + np.array([[0, 0], [2, 10]])).astype(np.int32)), False, (170, 170, 170))
    if conditions.shake:
        shift = np.column_stack([np.eye(2), random.normal(0, conditions.shake, 2)])
        image = cv2.warpAffine(image, shift, (width, height), borderMode=cv2.BORDER_REPLICATE)
    if conditions.blur:
        image = cv2.GaussianBlur(image, (3, 3) if conditions.blur < 0.9 else (5, 5), conditions.blur)
    if conditions.noise or conditions.contrast != 1:
        left, top = random.integers(256, size=2)
        noise = sensor_noise(width, height)[top : top + height, left : left + width]
        noise = cv2.merge([noise] * (image.size // noise.size))
        lift = 90 * conditions.light.brightness * (1 - conditions.contrast) - 4 * conditions.noise
        image = cv2.addWeighted(image, conditions.contrast, noise, conditions.noise / 32, lift)
    if conditions.jpeg:
        packed = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, conditions.jpeg])[1]
        image = np.asarray(cv2.imdecode(packed, cv2.IMREAD_UNCHANGED))
    return image


@cache
def sensor_noise(width: int, height: int) -> np.ndarray:
    """uint8 about 128 with a deviation of 32, larger than the picture by 256 pixels."""
    return cv2.convertScaleAbs(np.resize(grain(), (height + 256, width + 256)), alpha=32, beta=128)
